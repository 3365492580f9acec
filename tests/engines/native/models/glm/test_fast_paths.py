"""The optimisations of the native GLM preserve the documented number of correct digits."""

import numpy as np
import pytest
from flint import ctx

from harness.casefile.reader import build_case
from harness.engines.native.engine import fit_native
from harness.engines.native.linalg.extended_precision import multiply_vector_extended
from harness.engines.native.linalg.slices import multiply_vector_exactly
from harness.engines.native.models.glm import separation
from harness.engines.native.models.glm.likelihood import merge_equal_responses
from harness.formula.prepare import build_prepared_model

from support import to_plain_values

ROW_COUNT = 70_000  # enough to start from a sample
LONG_DOUBLE = np.longdouble


def fit_case(**keys):
    return fit_native(build_prepared_model(build_case(keys).models[""]))


def fit_in_long_doubles(x, y, mean, variance):
    """Return coefficients and standard errors by Newton's method, for a canonical link."""
    centres = np.append(0, x[1:].mean(axis=1).round())
    x, beta = x.astype(LONG_DOUBLE) - centres[:, None], np.zeros(len(x), LONG_DOUBLE)
    for _ in range(9):
        mu = mean(beta @ x)
        information = (x * variance(mu)) @ x.T
        inverse = np.linalg.inv(information.astype(float)).astype(LONG_DOUBLE)
        inverse += inverse @ (np.eye(len(x)) - information @ inverse)
        beta += inverse @ (x * (y - mu)).sum(axis=1)
    uncentring = np.eye(len(x), dtype=LONG_DOUBLE)
    uncentring[0] -= centres
    return uncentring @ beta, np.sqrt((uncentring @ inverse @ uncentring.T).diagonal())


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("kind", ["plain", "years", "collinear", "sorted", "rare level"])
def test_large_fit_has_twelve_correct_digits(family, kind):
    rng = np.random.default_rng(1)
    a, b = rng.normal(size=(2, ROW_COUNT))
    eta = 0.3 * a - 0.2 * b
    if family == "binomial":
        mean, variance = lambda eta: 1 / (1 + np.exp(-eta)), lambda mu: mu * (1 - mu)
        y = rng.binomial(1, mean(eta))
    else:
        mean, variance, y = np.exp, lambda mu: mu, rng.poisson(np.exp(eta))
    if kind == "years":
        a = 2000 + a
    if kind == "collinear":
        b = a + 5e-3 * b
    if kind == "sorted":
        a, b, y = (column[y.argsort()] for column in (a, b, y))
    if kind == "rare level":  # the sample contains no row of this level
        b = (np.arange(ROW_COUNT) % 310 == 5) * 1.0
    values = to_plain_values(
        fit_case(data={"y": y, "a": a, "b": b}, formula="y ~ a + b", family=family)
    )
    exact = fit_in_long_doubles(np.array([np.ones(ROW_COUNT), a, b]), y, mean, variance)
    for name, expected in zip(("coefficients", "std_errors"), exact, strict=True):
        np.testing.assert_allclose(list(values[name].values()), expected.astype(float), 5e-13)


def test_large_fit_without_coefficients_has_the_offset_deviance():
    data = {"y": np.ones(ROW_COUNT), "o": np.ones(ROW_COUNT)}
    values = to_plain_values(fit_case(data=data, formula="y ~ 0 + offset(o)", family="poisson"))
    assert values["deviance"] == pytest.approx(2 * ROW_COUNT * (np.e - 2), rel=1e-13)


def test_probability_near_one_keeps_error_bounds_small():
    data = {"x": [1, 2, 3, 4, 5, 6, 7, 8, 400], "y": [0, 0, 1, 0, 1, 0, 1, 1, 1]}
    result = fit_case(data=data, formula="y ~ x", family="quasibinomial")
    assert "t_values" not in result.undefined_reasons
    assert np.max(result.quantities["coefficients"].rounding_error) < 1e-6


@pytest.mark.parametrize("family", ["binomial", "poisson(sqrt)", "Gamma", "gaussian(log)"])
def test_null_deviance_equals_the_intercept_only_deviance(family):
    data = {"x": [1, 2, 3, 4, 5], "y": [0.2, 0.1, 0.6, 0.5, 0.9], "w": [10, 20, 10, 30, 10]}
    case = {"data": data, "family": family, "weights": "w"}
    null = to_plain_values(fit_case(formula="y ~ x", **case))["null_deviance"]
    assert null == to_plain_values(fit_case(formula="y ~ 1", **case))["deviance"]


def test_group_of_zeros_is_detected_without_a_linear_program(monkeypatch):
    monkeypatch.delattr(separation, "_solve_separation_program")
    data = {"g": list("aaabbbccc"), "y": [1, 4, 2, 0, 0, 0, 3, 5, 9]}
    coefficients = fit_case(data=data, formula="y ~ g", family="poisson").quantities["coefficients"]
    assert coefficients.undefined_mask.tolist() == [False, True, False]
    assert coefficients.values[2] == pytest.approx(np.log(17 / 7), rel=1e-15)


@pytest.mark.parametrize(
    "family", ["binomial", "binomial(cloglog)", "poisson", "Gamma(log)", "gaussian(log)"]
)
@pytest.mark.parametrize("centre", [0, 2000])
@pytest.mark.parametrize("slope", [0.3, 4])  # The steeper gives probabilities within 1e-40 of 1.
def test_short_precision_gives_the_same_doubles_as_full_precision(family, centre, slope):
    rng = np.random.default_rng(2)
    x = rng.normal(size=80).round(3)
    if family.startswith("binomial"):
        y = rng.binomial(1, -np.expm1(-np.exp(slope * x)))
    else:
        y = 1 + rng.poisson(np.exp(slope * x / 4))
    case = {"data": {"x": (centre + x).round(3), "y": y}, "formula": "y ~ x", "family": family}
    # Only the default statistics allow the short precision.
    short, full = (to_plain_values(fit_case(**case, also=also)) for also in (["mse"], ["mae"]))
    np.testing.assert_equal(short, {name: each for name, each in full.items() if name != "mae"})


@pytest.mark.parametrize("is_sorted", [False, True])
def test_extended_gradient_is_far_more_accurate_than_doubles(is_sorted):
    rng = np.random.default_rng(4)
    columns = rng.normal(size=(3, 300_000)) * np.array([[1e-30], [1], [1e30]]) + [[0], [5], [0]]
    vector = rng.normal(size=300_000)
    arguments = columns, np.abs(columns).max(axis=1), np.sort(vector) if is_sorted else vector
    with ctx.workprec(300):
        errors = multiply_vector_extended(*arguments) - multiply_vector_exactly(*arguments)
    assert (np.abs(errors.astype(float)) < 1e-21 * (np.abs(columns) @ np.abs(vector))).all()


@pytest.mark.parametrize(
    ("y", "weights", "expected"),
    [
        ([2, 0, 2, 3], [1, 2, 3, 1], ([0, 2, 3], [2, 4, 1])),
        ([2, 0, 2, 3], [1, 0.1, 3, 1], None),
        ([2, 0.5, 2, 3], [1, 1, 1, 1], None),
        ([2, -1, 2, 3], [1, 1, 1, 1], None),
        ([2, 2, 2, 1e15], [1, 1, 1, 1], None),
    ],
)
def test_doubles_are_merged_only_if_no_sum_is_rounded(y, weights, expected):
    merged = merge_equal_responses(np.array(y, float), np.array(weights, float))
    assert tuple(each.tolist() for each in merged) == (expected or (y, weights))

"""Compares the native `lm` with exact rational arithmetic, to the last bit."""

from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.casefile.reader import build_case
from harness.engines.native.engine import fit_native
from harness.engines.native.linalg import accumulators, slices
from harness.engines.native.linalg.slices import compute_cross_products
from harness.formula.prepare import build_prepared_model

from support import (
    SAMPLE_DATA,
    evaluate_in_r,
    get_engine_values,
    to_plain_values,
    verify_with_live_r,
)


def fit_case(**keys):
    return fit_native(build_prepared_model(build_case(keys).models[""]))


def compute_exact_root(fraction):
    with localcontext(prec=60):
        return float((Decimal(fraction.numerator) / fraction.denominator).sqrt())


def fit_with_fractions(x, y, w):
    """Solve the normal equations by Gauss-Jordan elimination. `x` has a row per column."""
    p = len(x)
    system = np.hstack([(x * w) @ x.T, np.eye(p, dtype=int).astype(object)])
    for i in range(p):
        system[i] /= system[i, i]
        for k in set(range(p)) - {i}:
            system[k] -= system[k, i] * system[i]
    inverse = system[:, p:]
    beta = inverse @ ((x * w) @ y)
    residuals = y - beta @ x
    variance = (w @ residuals**2) / (np.count_nonzero(w) - p)
    leverage_complements = (1 - w * (x * (inverse @ x)).sum(axis=0)).astype(float)
    return {
        "coefficients": beta.astype(float).tolist(),
        "std_errors": [compute_exact_root(variance * factor) for factor in inverse.diagonal()],
        "residual_mse": float(variance),
        "mse": float((w @ residuals**2) / w.sum()),
        "residuals": residuals.astype(float),
        "loocv_mse": np.average(
            (residuals.astype(float) / leverage_complements) ** 2, weights=w.astype(float)
        ),
    }


def assert_exact(values, exact):
    for name in ("coefficients", "std_errors"):
        assert list(values[name].values()) == exact[name]
    assert (values["residual_mse"], values["mse"]) == (exact["residual_mse"], exact["mse"])
    assert values["loocv_mse"] == pytest.approx(exact["loocv_mse"], rel=2e-15, abs=0)


def to_decimal_fractions(values):
    return np.array([Fraction(repr(value)) for value in np.asarray(values, float).tolist()])


def to_binary_fractions(values):
    return np.vectorize(Fraction, otypes=[object])(values)


@pytest.mark.parametrize("syntax", ["I", "poly"])
def test_tenth_degree_polynomial_is_exact(syntax):
    rng = np.random.default_rng(1)
    x, y = rng.uniform(-9, -3, 80).round(9), rng.uniform(0.7, 0.9, 80).round(4)
    terms = (
        " + ".join(f"I(x^{k})" for k in range(1, 11))
        if syntax == "I"
        else "poly(x, 10, raw = TRUE)"
    )
    result = fit_case(data={"x": x, "y": y}, formula=f"y ~ {terms}", tol=1e-12)
    exact = fit_with_fractions(
        np.array([to_decimal_fractions(x) ** k for k in range(11)]),
        to_decimal_fractions(y),
        to_decimal_fractions(np.ones(80)),
    )
    assert result.condition_number > 1e8
    assert_exact(to_plain_values(result), exact)
    assert (to_plain_values(result)["residuals"] == exact["residuals"]).all()


def test_weights_offsets_and_ratios_use_exact_decimals():
    x, y, z, w = (to_decimal_fractions(SAMPLE_DATA[name]) for name in "xyzw")
    result = fit_case(data=SAMPLE_DATA, formula="y/x ~ I(1/x) + x:z + offset(z/3)", weights="w/7")
    assert_exact(
        to_plain_values(result),
        fit_with_fractions(np.array([x**0, 1 / x, x * z]), y / x - z / 3, w / 7),
    )


def test_repeating_fraction_and_zero_results_are_exact():
    assert to_plain_values(fit_case(data={"y": [0.2, 0.4, 0.6]}, formula="y ~ 1"))["mse"] == 8 / 300
    line = to_plain_values(
        fit_case(data={"y": [0.3, 0.6, 0.9], "x": [0.1, 0.2, 0.3]}, formula="y ~ x")
    )
    assert (line["sse"], line["coefficients"]) == (0, {"(Intercept)": 0, "x": 3})


@pytest.mark.parametrize("kind", ["normal", "wide", "collinear", "outlier", "weighted"])
def test_large_data_fit_is_exact_for_its_doubles(kind, monkeypatch):
    monkeypatch.setattr(accumulators, "MAX_DECIMAL_CELLS", 0)
    monkeypatch.setattr(slices, "_ROWS_PER_SUM", slices.BLOCK_SIZE)  # two chunks, on two threads
    rng, n = np.random.default_rng(2), 2100
    x = rng.normal(size=(2, n))
    if kind == "wide":
        x *= 10.0 ** rng.integers(-30, 30, (2, n))
    if kind == "collinear":
        x[1] = 1e3 + x[0] + 1e-3 * x[1]
    if kind == "outlier":
        x[0, 7] = 1e7
    y, offset = x.sum(axis=0) + rng.normal(size=n), rng.normal(size=n)
    w = rng.lognormal(0, 3, n) * (rng.random(n) > 0.1) if kind == "weighted" else np.ones(n)
    data = {"y": y, "a": x[0], "b": x[1], "o": offset, "w": w}
    weights = "w" if kind == "weighted" else None
    values = to_plain_values(fit_case(data=data, formula="y ~ a + b + offset(o)", weights=weights))
    exact = fit_with_fractions(
        to_binary_fractions(np.vstack([np.ones(n), x])),
        to_binary_fractions(y) - to_binary_fractions(offset),
        to_binary_fractions(w),
    )
    assert_exact(values, exact)
    np.testing.assert_allclose(
        values["residuals"],
        exact["residuals"],
        4e-16,
        1e-19 * np.median(abs(y)) + 1e-31 * abs(y).max(),
    )


def sliced_product_to_fractions(part):
    integers = sum(
        sums.astype(object) * Fraction(1, 2 ** (22 * k)) for k, sums in enumerate(part.sums)
    )
    return (
        integers
        * to_binary_fractions(2.0**part.left_exponents)[:, None]
        * to_binary_fractions(2.0**part.right_exponents)
    )


MAGNITUDES = st.floats(-1e100, 1e100).map(lambda value: value if abs(value) > 1e-100 else 0.0)


@given(st.lists(st.tuples(MAGNITUDES, MAGNITUDES, st.floats(1e-9, 1e9)), min_size=1), st.booleans())
def test_sliced_products_are_exact(table, is_weighted):
    columns, w = np.array(table).T[:2].copy(), np.array(table).T[2].copy()
    total = np.zeros((2, 2), dtype=object)
    for part in compute_cross_products(
        columns, abs(columns).max(axis=1), w if is_weighted else None
    ):
        total += sliced_product_to_fractions(part)
    exact = to_binary_fractions(columns)
    assert (total == (exact * to_binary_fractions(w) if is_weighted else exact) @ exact.T).all()


def test_sums_of_maximum_slices_do_not_round():
    largest = 2.0**21 - 2.0**-30
    columns = np.full((1, 300_000), largest)
    parts = compute_cross_products(columns, np.array([largest]), None)
    total = sum(sliced_product_to_fractions(part)[0, 0] for part in parts)
    assert total == 300_000 * Fraction(largest) ** 2


@pytest.mark.live_r
def test_large_fit_agrees_in_every_engine():
    rng, n = np.random.default_rng(3), 30_000
    data = {"x": rng.normal(size=n), "g": rng.integers(0, 30, n), "w": rng.integers(0, 4, n)}
    data["y"] = data["x"] + rng.normal(size=n)
    case = {"formula": "y ~ poly(x, 2) + factor(g)", "weights": "w", "folds": np.arange(n) % 3}
    assert verify_with_live_r(data=data, test=data, **case).verdict == "agree"


@pytest.mark.live_r
@pytest.mark.parametrize(
    "case",
    [
        {"formula": "y ~ 0"},
        {"formula": "y ~ 0 + I(0 * x)"},
        {"formula": "I(0 * y) ~ x"},
        {"formula": "y ~ x", "subset": [3]},
        {"formula": "y ~ x * z * g", "subset": "1:5"},
        {"formula": "y ~ x + I(x == 15)"},
        {"formula": "y ~ I(x + 1e4 * (x == 15))"},
        {"formula": "y ~ x + h", "weights": "w * (h == 'u')"},
        {"formula": "y ~ x", "subset": "m > 1", "offset": "z", "folds": [1, 2] * 8},
        {"formula": "y ~ x", "subset": "-c(1, 2)", "weights": SAMPLE_DATA["w"], "folds": "g"},
        {"formula": "y ~ h + hv", "data": SAMPLE_DATA | {"hv": SAMPLE_DATA["z"]}},
        {"formula": "y ~ I(x / (0.1 + 0.2 - 0.3))"},
    ],
    ids=lambda case: case["formula"],
)
def test_degenerate_fits_agree(case):
    result = verify_with_live_r(**{"data": SAMPLE_DATA} | case)
    assert result.verdict == "agree", (result.errors, result.differences)


def test_column_aliased_only_by_tolerance_gives_a_warning():
    def get_notes(term):
        return " ".join(fit_case(data=SAMPLE_DATA, formula=f"y ~ x + {term}").notes)

    assert "not truly collinear" in get_notes("I(x + z * 1e-9)")
    assert get_notes("I(x/3)") == "aliased, so without a coefficient: I(x/3)"


@pytest.mark.live_r
def test_cv_mse_rebuilds_the_spline_basis_in_each_fold():
    loop = """mean(unlist(lapply(1:4, function(k) {
      fit <- lm(y ~ splines::ns(x, 3), d[fold != k, ])
      (d$y[fold == k] - predict(fit, d[fold == k, ]))^2 })))"""
    fold = [1, 2, 3, 4] * 4
    expected = evaluate_in_r(
        f"d <- data.frame(x, y); {loop}", x=SAMPLE_DATA["x"], y=SAMPLE_DATA["y"], fold=fold
    )
    actual = get_engine_values(
        verify_with_live_r(data=SAMPLE_DATA, formula="y ~ ns(x, 3)", folds=fold)
    )["cv_mse"]
    assert actual == pytest.approx(expected[0], rel=1e-12)


def test_loocv_mse_equals_cv_mse_with_one_fold_per_row():
    values = to_plain_values(
        fit_case(data=SAMPLE_DATA, formula="y ~ x + g", weights="w", folds=list(range(16)))
    )
    assert values["loocv_mse"] == values["cv_mse"]

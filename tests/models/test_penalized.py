"""Cases with `penalty`: their settings, the three engines, and users' engines."""

import sys

import numpy as np
import pytest

import harness
from harness.errors import InvalidInputError

from penalized_support import DATA, RESPONSES, build_keys, fit_exactly, generate_data
from support import evaluate_in_r, get_cause_texts, get_engine_values, verify_with_live_r

WIDE = {
    f"x{index}": column
    for index, column in enumerate(np.random.default_rng(2).normal(size=(30, 12)).round(2))
}
CONFIGURATIONS = {
    "one lambda": {
        "penalty": {"alpha": 0.5, "lambda": 0.03},
        "weights": "w",
        "offset": "o",
        "folds": "fold",
        "test": DATA,
        "predict": DATA,
        "also": "all",
    },
    "own path": {"penalty": {"nlambda": 30}, "weights": "w", "folds": "fold", "test": DATA},
    "ridge path with an unpenalised column": {
        "penalty": {"alpha": 0, "factors": np.array([0, 1, np.inf, 2]), "nlambda": 8},
        "offset": "o",
    },
    "degenerate columns": {
        "terms": "a + b + I(2 * a) + I(0 * b + 1) + poly(c, 2) + factor(fold) - 1",
        "penalty": {"lambda": [0.01, 0.3, 0.1]},
        "folds": "fold",
    },
    "two rows a fold": {
        "penalty": {"lambda": [0.2, 0.02], "standardize": False},
        "folds": np.arange(43) // 2,
    },
}


def assert_agrees(keys, **options):
    report = harness.verify(**keys, r="live", **options)
    report.assert_agrees()
    assert not any("lost digits" in note for note in report.cases[0].fits[0].notes)
    return report.cases[0]


@pytest.mark.live_r
@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize("name", CONFIGURATIONS)
def test_engines_agree(family, name):
    assert_agrees(build_keys(family, **CONFIGURATIONS[name]))


@pytest.mark.live_r
@pytest.mark.parametrize("alpha", [0, 0.5, 1])
def test_engines_agree_with_more_columns_than_rows(alpha):
    penalty = {"alpha": alpha, "nlambda": 20}
    assert_agrees({"data": WIDE, "formula": "x0 ~ .", "penalty": penalty, "folds": [1, 2, 3] * 4})


@pytest.mark.live_r
def test_r_gives_the_converged_and_the_default_call_of_cv_glmnet():
    result = assert_agrees(build_keys(folds="fold"))
    inputs = {"x": np.column_stack([DATA[name] for name in "abcd"]), "y": DATA["y"]}
    call = "glmnet::cv.glmnet(x, y, foldid = fold + 1{})$cvm"
    default, converged = (
        evaluate_in_r(call.format(control), fold=DATA["fold"], **inputs)
        for control in ("", ", control = list(thresh = 1e-24)")
    )
    as_printed = result.fits[0].engine_results["r"].as_printed["cv_error_path"]
    np.testing.assert_allclose(as_printed.values, default, rtol=1e-13)
    np.testing.assert_allclose(get_engine_values(result)["cv_error_path"], converged, rtol=1e-10)


@pytest.mark.live_r
def test_engines_agree_on_a_long_path_with_a_duplicated_column():
    keys = {
        "data": "datasets::trees",
        "formula": "Volume ~ poly(Girth, 3) + Height + I(2 * Height)",
    }
    assert_agrees(keys | {"penalty": {}, "folds": np.arange(31) % 10})


@pytest.mark.live_r
def test_default_path_of_another_length_is_noted():
    penalty = {"factors": {"wt": 0}}
    result = assert_agrees({"data": "datasets::mtcars", "formula": "mpg ~ .", "penalty": penalty})
    assert any("its path has" in note for note in result.fits[0].notes)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"penalty": {"alpha": 2}}, r"`alpha` must be from 0 \(ridge\) to 1 \(lasso\)"),
        ({"penalty": {"lambda": [1, -1]}}, "`lambda` must be from 0 to 1e100, but a value is -1"),
        ({"penalty": {"lambda": [1, None]}}, "a value is missing"),
        ({"penalty": {"lambda": "big"}}, "`lambda`|'lambda'"),
        ({"penalty": {"lambda": np.arange(1001)}}, "too many values of lambda"),
        ({"penalty": {"lamda": 1}}, "lamda"),
        ({"penalty": "lasso"}, "`penalty`"),
        ({"penalty": {"standardize": "maybe"}}, "must be true or false"),
        ({"penalty": {"lambda": 1, "nlambda": 5}}, "which `lambda` replaces"),
        ({"penalty": {"nlambda": 2.5}}, "an integer, 3 or more"),
        ({"penalty": {"factors": [1, 1]}}, "has 2 values for 4 columns"),
        ({"penalty": {"factors": {"e": 1}}}, "not a penalised column"),
        ({"penalty": {"factors": {"a": -1}}}, "`factors` must be 0 or more"),
        ({"penalty": {"factors": [0, 0, 0, 0]}}, "penalty factor of 0 or Inf"),
        ({"penalty": {"factors": [1, "high", 1, 1]}}, "not a number"),
        ({"terms": "a"}, "2 or more columns"),
        ({"data": DATA | {"y": np.ones(43)}}, "the response is 1 in every row"),
        ({"folds": np.arange(43) % 2}, "needs 3 or more"),
        ({"predict": DATA}, "no meaning for a path"),
        ({"vcov": "HC1"}, "no meaning in a case with `penalty`"),
        ({"also": "coefficients"}, "only for a case with a single `lambda`"),
        ({"penalty": {"lambda": 1}, "also": "lambdas"}, "a list of `lambda` values"),
    ],
)
def test_invalid_setting_is_refused(keys, expected):
    with pytest.raises(InvalidInputError, match=expected):
        fit_exactly(build_keys(**keys))


@pytest.mark.parametrize("family", ["Gamma", "binomial(probit)", "quasipoisson"])
def test_other_family_is_refused(family):
    with pytest.raises(InvalidInputError, match="does not support the family"):
        fit_exactly(build_keys() | {"family": family})


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("weights", "is_minimum"), [((0.25, 0.75), True), ((0.5, 0.6), False), ((1.5, -0.5), False)]
)
def test_duplicated_columns_accept_any_minimum_and_nothing_else(weights, is_minimum):
    exact = fit_exactly(build_keys(penalty={"lambda": 0.1}))[1]["coefficients"].values

    def fit(problem):
        first, second = exact[1] * np.array(weights)
        return {"coefficients": [exact[0], first, *exact[2:], second]}

    fit.models = ["penalized"]
    keys = build_keys(terms="a + b + c + d + I(a)", penalty={"lambda": 0.1})
    result = verify_with_live_r(**keys, engines=fit, in_process=True)
    assert result.verdict == ("agree" if is_minimum else "differ"), get_cause_texts(result)


@pytest.mark.live_r
@pytest.mark.subprocess
def test_program_receives_the_penalty(write):
    source = """
import json, sys
for request in map(json.loads, sys.stdin):
    penalty = request.get("penalty")
    assert penalty is None or (penalty["alpha"], penalty["standardize"]) == (0.5, True)
    values = {"lambdas": penalty["lambda"]} if penalty else {"n": 5}
    print(json.dumps({"models": ["penalized"], "values": values}), flush=True)
"""
    engine = f"exec:{sys.executable} {write('engine.py', source)}"
    result = assert_agrees(build_keys(penalty={"alpha": 0.5, "lambda": [1, 2]}), engines=engine)
    assert [each.compared_counts for each in result.fits[0].coverage.values()] == [{"lambdas": 2}]


@pytest.mark.live_r
@pytest.mark.parametrize("library", ["sklearn", "glum"])
@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize(
    "penalty",
    [
        {"alpha": 0.5, "lambda": 0.05},
        {"alpha": 0, "nlambda": 5},
        {"factors": [1, 2, 3, 1], "nlambda": 5},
    ],
)
def test_adapter_matches_glmnet(library, family, penalty):
    pytest.importorskip(library, exc_type=ImportError)
    offset = None if family == "binomial" else "o"
    keys = build_keys(family, penalty=penalty, weights="w", offset=offset, folds="fold")
    result = assert_agrees(keys | {"data": generate_data(60)}, engines=library, in_process=True)
    assert get_engine_values(result, library).keys() & {"coefficients", "coefficient_path"}


@pytest.mark.live_r
@pytest.mark.parametrize(("factor", "exit_status"), [(1, 0), (1 + 2e-7, 1)])
def test_rounding_bound_includes_the_storage_of_a_large_response(factor, exit_status):
    def fit(problem):
        return {"coefficients": [9999999.1166667, factor * 2888888.8888889, 0]}

    fit.models = ["penalized"]
    report = harness.verify(
        data={"y": [10000000, 9999999.1], "x": [3e-7, 0], "u": [3, 5]},
        formula="y ~ x + u",
        penalty={"alpha": 1, "lambda": 0.025, "factors": {"x": 0.5}},
        engines=fit,
        in_process=True,
        r="live",
    )
    assert report.exit_status == exit_status

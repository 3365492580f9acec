"""Subset selection in the three engines, and in an external one."""

import itertools

import numpy as np
import pandas as pd
import pytest

import harness
from harness.casefile.reader import build_case
from harness.engines.native.engine import fit_native
from harness.errors import InvalidInputError
from harness.formula.prepare import build_prepared_model

from support import evaluate_in_r, get_cause_texts, get_engine_values, verify_with_live_r

METHODS = ("exhaustive", "forward", "backward")
MTCARS = {"data": "datasets::mtcars"}
FOLDS = [1, 2, 3, 4] * 8


def generate_data(seed, row_count=30, column_count=7):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(row_count, column_count)) + 2 * generator.normal(size=(row_count, 1))
    data = pd.DataFrame(x.round(2)).add_prefix("x")
    return data.assign(y=(x[:, 0] - x[:, 1] + generator.normal(size=row_count)).round(2))


def prepare_selection(**keys):
    (model,) = build_case({"formula": "y ~ .", "selection": {}} | keys).models.values()
    return build_prepared_model(model)


@pytest.mark.parametrize("seed", range(8))
def test_exhaustive_search_equals_enumeration(seed):
    prepared = prepare_selection(data=generate_data(seed))
    x, y = prepared.design.x, prepared.design.y
    expected = [
        min(
            np.linalg.lstsq(x[:, [0, *columns]], y)[1][0]
            for columns in itertools.combinations(range(1, 8), size)
        )
        for size in range(1, 8)
    ]
    assert fit_native(prepared).quantities["subset_rss"].values == pytest.approx(expected, 1e-11)


@pytest.mark.live_r
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "keys",
    [
        {"formula": "mpg ~ .", "folds": FOLDS, "test": "datasets::mtcars"},
        {"formula": "mpg ~ 0 + wt + hp + factor(cyl)"},
        {"formula": "mpg ~ wt + hp + qsec + drat", "weights": "carb - 1", "folds": FOLDS},
        {"formula": "mpg ~ wt + I(2 * wt) + hp + I(wt + hp) + qsec + I(0 * am)", "folds": FOLDS},
        {"formula": "mpg ~ .", "subset": "hp > 170"},
        {"formula": "I(2 * wt + 1) ~ wt + hp + qsec"},
    ],
    ids=["validated", "no intercept", "weighted", "dependent", "wide", "perfect"],
)
def test_engines_agree(method, keys):
    result = verify_with_live_r(**MTCARS, **keys, selection={"method": method})
    assert result.verdict == "agree", (result.errors, result.differences)
    assert not result.fits[0].reference.quantities["subset_rss"].is_undefined


@pytest.mark.live_r
def test_forward_search_misses_the_best_subset_of_mtcars():
    rss = {
        method: get_engine_values(
            verify_with_live_r(**MTCARS, formula="mpg ~ .", selection={"method": method})
        )["subset_rss"][2]
        for method in METHODS[:2]
    }
    assert rss == pytest.approx({"exhaustive": 169.28593, "forward": 176.62052})


def verify_returned(returned, **keys):
    def fit(problem):
        return returned

    fit.models = ["selection"]
    return harness.verify(**MTCARS | keys, engines=fit, in_process=True, r="live")


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("slopes", "exit_status"),
    [
        ((-5.344472, 0), 0),
        ((0, -2.672236), 0),
        ((-2.672236, -1.336118), 1),
        ((0, 0), 1),
        ((np.nan, np.nan), 1),
    ],
)
def test_coefficients_at_a_tie_must_be_those_of_one_subset(slopes, exit_status):
    report = verify_returned(
        {"subset_coefficients": [[37.285126, *slopes, 0]]},
        formula="mpg ~ wt + I(2 * wt) + hp",
        selection={"max_size": 1},
    )
    assert report.exit_status == exit_status


def build_nearly_perfect_case(last_response):
    data = {"y": [0, 5.1081081081, 1.6554054054, last_response], "x": [10.8, 0, 7.3, 7]}
    return {"data": data | {"h": ["hi", "lo"] * 2}, "formula": "y ~ h + x", "selection": {}}


@pytest.mark.live_r
@pytest.mark.parametrize("last_response", [1.79729729729, 1.797297297, 1.7972973, 1.7973])
def test_cancellation_in_leaps_is_not_a_difference(last_response):
    result = verify_with_live_r(**build_nearly_perfect_case(last_response))
    assert result.verdict == "agree", result.differences
    assert not any(each.undefined_reason for each in result.fits[0].reference.quantities.values())


@pytest.mark.live_r
@pytest.mark.parametrize("name", ["subset_rss", "subset_cp", "subset_bic"])
@pytest.mark.parametrize("last_response", [1.79729729729, 1.8])
@pytest.mark.parametrize(("factor", "exit_status"), [(1, 0), (1.01, 1), (np.inf, 1)])
def test_error_in_a_nearly_perfect_fit_is_detected(name, last_response, factor, exit_status):
    keys = build_nearly_perfect_case(last_response)
    exact = fit_native(prepare_selection(**keys)).quantities[name].values
    report = verify_returned({name: exact * [1, factor]}, **keys)
    assert report.exit_status == exit_status


PATH = pd.DataFrame(
    {"Intercept": [37.285126, 37.22727], "wt": [-5.344472, -3.877831], "hp": [0, -0.03177295]}
)


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("returned", "exit_status"),
    [
        ({"subset_coefficients": PATH}, 0),
        ({"subset_coefficients": PATH.T}, 0),
        ({"subset_coefficients": PATH[["hp", "wt", "Intercept"]].to_dict("list")}, 0),
        ({"subset_coefficients": PATH.to_numpy().T}, 0),
        ({"subset_coefficients": PATH[:1]}, 1),
        ({"subset_coefficients": PATH[["wt", "hp"]]}, 1),
        ({"subset_coefficients": [1.0, 2.0]}, 3),
        ({"subset_rss": [278.32194, 195.04775]}, 0),
        ({"subset_rss": [278.32194]}, 1),
        ({"subset_rss": [278.32194, 195.04775, 1]}, 1),
        ({"subset_rss": []}, 1),
    ],
)
def test_external_path_is_compared_whole(returned, exit_status):
    report = verify_returned(returned, formula="mpg ~ wt + hp", selection={})
    assert report.exit_status == exit_status
    assert "subset_" in report.to_text(verbose=True)
    assert "subset_coefficients" in report.to_html()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"selection": {"method": "forwards"}}, "unknown selection method"),
        ({"selection": {"max_size": 1.5}}, "whole number"),
        ({"selection": {"nvmax": 3}}, "nvmax"),
        ({"family": "poisson"}, "has no meaning"),
        ({"formula": "y ~ x0"}, "at least 2 columns"),
        ({"formula": "y ~ x0 + x1 + offset(x2)"}, "ignores an offset"),
        ({"data": generate_data(0, 100, 60)}, "too many subsets"),
        ({"data": generate_data(0, 20, 30)}, "too many subsets"),
    ],
)
def test_invalid_selection_is_refused(keys, message):
    with pytest.raises(InvalidInputError, match=message):
        prepare_selection(**{"data": generate_data(0)} | keys)


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("name", "code", "phrase"),
    [
        ("subset_rss", "summary(search(mtcars, 'forward'))$rss", "the forward search"),
        (
            "subset_cp",
            "(summary(search(mtcars))$rss + 2 * 1:4 * sigma(lm(mpg ~ ., mtcars))^2) / 32",
            "ISLR's",
        ),
        ("subset_bic", "sapply(1:4, function(k) BIC(refit(mtcars, mtcars, k)))", "of R's lm"),
        ("subset_cv_mse", "colMeans(errors(function(training) training))", "mean of the folds"),
        (
            "subset_cv_mse",
            "colSums(errors(function(training) mtcars) * c(table(folds))) / 32",
            "selected on all the rows",
        ),
    ],
)
def test_other_convention_is_named(name, code, phrase):
    folds = [index % 5 for index in range(32)]
    definitions = """
        mtcars <- datasets::mtcars
        search <- function(d, m = "exhaustive") leaps::regsubsets(mpg ~ ., d, nvmax = 4, method = m)
        refit <- function(d, searched, k) {
          lm(reformulate(names(coef(search(searched), k))[-1], "mpg"), d)
        }
        errors <- function(get_searched) outer(0:4, 1:4, Vectorize(function(fold, k) {
          training <- mtcars[folds != fold, ]
          fit <- refit(training, get_searched(training), k)
          mean((mtcars$mpg - predict(fit, mtcars))[folds == fold]^2)
        }))
    """
    returned = {name: evaluate_in_r(definitions + code, folds=folds)}
    report = verify_returned(returned, formula="mpg ~ .", selection={"max_size": 4}, folds=folds)
    (cause,) = get_cause_texts(report.cases[0]) or [report.to_text()]
    assert phrase in cause


@pytest.mark.live_r
def test_size_beyond_the_rank_is_named():
    report = verify_returned(
        {"subset_rss": [278.32194, 195.04775, 195.04775]},
        formula="mpg ~ wt + hp + I(2 * wt)",
        selection={},
    )
    (cause,) = get_cause_texts(report.cases[0])
    assert "returns 3 sizes, and leaps returns sizes 1 to 2, as no more columns" in cause


@pytest.mark.live_r
@pytest.mark.parametrize(("factor", "is_named"), [(1, True), (1.1, False)])
def test_fit_of_another_subset_is_named(factor, is_named):
    intercept, slope = evaluate_in_r("coef(lm(mpg ~ hp, datasets::mtcars))")
    report = verify_returned(
        {"subset_coefficients": [[intercept], [0], [factor * slope]]},
        formula="mpg ~ wt + hp",
        selection={"max_size": 1},
    )
    (cause,) = get_cause_texts(report.cases[0])
    assert ("is the fit of hp at size 1, whose SSE is 1.608" in cause) == is_named


@pytest.mark.live_r
def test_expected_coefficients_of_reordered_columns_are_explained():
    formula = "mpg ~ drat + qsec + I(drat + qsec) + wt"
    code = f"""
        capture.output(fit <- suppressWarnings(leaps::regsubsets({formula}, datasets::mtcars)))
        coef(fit, 1)[["I(drat + qsec)"]]
    """
    expect = {"subset_coefficients": {"I(drat + qsec) @ size 1": evaluate_in_r(code).item()}}
    result = verify_with_live_r(**MTCARS, formula=formula, selection={}, expect=expect)
    assert "coef() on a regsubsets fit" in get_cause_texts(result)[0]


DEPENDENT_CASES = {
    "leaps misses the best subset": (
        "y ~ s + x + g",
        "exhaustive",
        {"y": [1, 0, 6], "x": [1, 1.00004, 1.00002], "s": [0, 12, 3], "g": list("aba")},
    ),
    "leaps omits a size": ("y ~ bs(u, df = 4)", "exhaustive", {"y": [2, 0, 4], "u": [0, 2, 48]}),
    "leaps drops a nearly dependent column": (
        "y ~ z + I(x^2) + x",
        "backward",
        {"y": [1, 2, 1, 0], "x": [1.00011, 1.00007, 1, 1], "z": [3, 3, 7, 0]},
    ),
    "leaps cannot order two tiny SSEs": (
        "y ~ h + z + x",
        "exhaustive",
        {"y": [5.25, 0, 0.5675676, 5.439189], "x": [0.4, 11.5, 10.3, 0], "z": [-4, 7, 6, 4]}
        | {"h": list("abab")},
    ),
    "x is a tiny part of s": (
        "y ~ I(x * z) + x + z + g + s",
        "exhaustive",
        {
            "y": [0, 2, 3, 4, 41, 49, 7, 74, 9],
            "x": [0, 3.9e-7, 1.37e-6, 1.08e-6, 2.5e-7, 0, 1e-8, 3.1e-7, 7.2e-7],
            "z": [3, 9, 2, 6, -2, 3, 5, 2, 5],
            "s": [4.99999975, 11.00000014, 4.00000112, 8.00000083, 0, 4.99999975, 6.99999976,
                  4.00000006, 7.00000047],
            "g": list("ccabecaab"),
        },
    ),
}  # fmt: skip


@pytest.mark.live_r
@pytest.mark.parametrize("name", DEPENDENT_CASES)
def test_engines_agree_on_dependent_columns(name):
    formula, method, data = DEPENDENT_CASES[name]
    result = verify_with_live_r(data=data, formula=formula, selection={"method": method})
    assert result.verdict == "agree", (result.errors, result.differences)


@pytest.mark.live_r
def test_wrong_subset_of_leaps_is_noted_and_the_exact_value_is_compared():
    formula, _, data = DEPENDENT_CASES["leaps misses the best subset"]
    keys = {"data": data, "formula": formula, "selection": {}}
    report = verify_returned({"subset_rss": [12.5, 0]}, **keys)
    assert report.exit_status == 0
    assert "prints subset_rss[size 1] as 16.96153846" in "".join(report.cases[0].fits[0].notes)
    assert verify_returned({"subset_rss": [12.6, 0]}, **keys).exit_status == 1


@pytest.mark.live_r
@pytest.mark.parametrize("column_count", [7, 16])
def test_column_on_a_tiny_scale_does_not_abort_the_search_in_r(column_count):
    data = generate_data(0, 40, column_count)
    result = verify_with_live_r(data=data.assign(x2=data.x2 * 1e-11), formula="y ~ .", selection={})
    assert result.verdict == "agree", (result.errors, result.differences)
    assert "by default: it prints subset_rss" in "".join(result.fits[0].notes)


@pytest.mark.live_r
def test_fold_without_a_varying_column_is_a_fit_error_in_r():
    data = {"y": [0, 2], "x": [0, 2], "fold": [1, 2]}
    result = verify_with_live_r(data=data, formula="y ~ x + I(x > 1)", selection={}, folds="fold")
    assert any("R cannot fit this model: regsubsets" in str(error) for error in result.errors)

"""The model-based and robust correlations of the coefficients, in engines and reports."""

import json
import math

import numpy as np
import pandas as pd
import pytest

import harness
from harness.casefile.writer import serialize_case
from harness.errors import InvalidInputError
from harness.fuzzing.generate_lm import ALL_VCOVS
from harness.runner.recording import record_case

from support import (
    SAMPLE_DATA,
    evaluate_in_r,
    get_cause_texts,
    get_engine_values,
    get_invalid_case_message,
    verify_with_live_r,
)

pytestmark = pytest.mark.live_r

CORRELATION_STATISTICS = ["correlations", "robust_correlations"]
MTCARS_CASE = {"data": "datasets::mtcars", "formula": "mpg ~ wt + hp + qsec"}
COUNT_DATA = SAMPLE_DATA | {
    "n": [0, 3, 1, 0, 9, 2, 0, 2, 4, 0, 17, 1, 0, 4, 6, 0],
    "fold": [1, 2, 3, 4] * 4,
}
WIDE_CASE = {
    "data": {"y": np.sin(np.arange(602)).tolist(), "g": [f"g{i // 2}" for i in range(602)]},
    "formula": "y ~ g",
}


def verify_agreement(also=CORRELATION_STATISTICS, **case):
    result = verify_with_live_r(also=also, **case)
    assert result.verdict == "agree", (result.errors, result.differences)
    return result


def list_undefined_pairs(result, name):
    exact = result.fits[0].reference.quantities[name]
    return [label for index, label in enumerate(exact.labels) if exact.is_undefined_at(index)]


def compute_correlation_matrix(problem, *, weighted=True):
    x = np.asarray(problem.X)
    weights = problem.weights if weighted and problem.weights is not None else 1
    covariance = np.linalg.inv((x.T * weights) @ x)
    std_errors = np.sqrt(np.diag(covariance))
    return pd.DataFrame(
        covariance / np.outer(std_errors, std_errors), problem.X.columns, problem.X.columns
    )


def test_correlations_match_r_in_value_and_order():
    values = get_engine_values(verify_agreement(**MTCARS_CASE, weights="cyl", vcov="HC3"))
    fit = "lm(mpg ~ wt + hp + qsec, datasets::mtcars, weights = cyl)"
    matrices = (
        f"summary({fit}, correlation = TRUE)$correlation",
        f"cov2cor(sandwich::vcovHC({fit}))",
    )
    for name, matrix in zip(CORRELATION_STATISTICS, matrices, strict=True):
        expected = evaluate_in_r(f"local({{m <- {matrix}; m[lower.tri(m)]}})")
        assert list(values[name].values()) == pytest.approx(expected, rel=1e-10)
        assert list(values[name])[2:4] == ["(Intercept) & qsec", "wt & hp"]


@pytest.mark.parametrize("vcov", ALL_VCOVS, ids=str)
@pytest.mark.parametrize("family", [None, "quasipoisson"])
def test_robust_correlations_agree_for_every_vcov(vcov, family):
    case = {"family": family} if family else {}
    result = verify_agreement(
        data=COUNT_DATA, formula="n ~ x + z + h", weights="k", vcov=vcov, **case
    )
    assert len(list_undefined_pairs(result, "robust_correlations")) < 6


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("y", "gaussian"),
        ("b", "binomial(probit)"),
        ("n", "poisson"),
        ("n", "negative.binomial"),
        ("y", "Gamma(log)"),
        ("y", "inverse.gaussian(log)"),
        ("y", None),
    ],
)
def test_aliased_column_keeps_its_index_with_zero_weights(response, family):
    case = {"formula": f"{response} ~ x + I(2 * x) + z"} | ({"family": family} if family else {})
    result = verify_agreement(
        data=COUNT_DATA | {"w": [0, 1, 2, 1] * 4}, weights="w", vcov="HC1", **case
    )
    for engine_name in ("native", "statsmodels", "r"):
        for name in CORRELATION_STATISTICS:
            is_missing = list(
                map(math.isnan, get_engine_values(result, engine_name)[name].values())
            )
            assert is_missing == [False, True, False, True, False, True]
            assert not list_undefined_pairs(result, name)


@pytest.mark.parametrize("rows", [8, 4000])
@pytest.mark.parametrize("family", ["gaussian", None])
def test_orthogonal_columns_have_no_correlation(rows, family):
    index = np.arange(rows)
    data = {
        "y": np.sin(index).tolist(),
        "u": (index % 2 - 0.5).tolist(),
        "v": (index // 2 % 2).tolist(),
    }
    case = {"family": family} if family else {}
    values = get_engine_values(verify_agreement(data=data, formula="y ~ u + v", vcov="HC0", **case))
    assert list(values["correlations"].values()) == pytest.approx([0, -(0.5**0.5), 0], abs=1e-14)


def test_only_the_pairs_of_an_infinite_estimate_are_undefined():
    data = COUNT_DATA | {"ash": [g == "ash" for g in SAMPLE_DATA["g"]]}
    result = verify_agreement(data=data, formula="n ~ x + ash", family="poisson", vcov="HC0")
    for name in CORRELATION_STATISTICS:
        assert list_undefined_pairs(result, name) == ["(Intercept) & ashTRUE", "x & ashTRUE"]


def test_zero_robust_variance_leaves_its_pairs_undefined():
    data = {"y": [1, 2, 4, 3, 8], "g": list("abbcc")}
    result = verify_agreement(data=data, formula="y ~ g", vcov="HC0")
    assert list_undefined_pairs(result, "correlations") == []
    assert list_undefined_pairs(result, "robust_correlations") == [
        "(Intercept) & gb",
        "(Intercept) & gc",
    ]


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ 0", "I(2 * x) ~ x"])
def test_correlations_of_a_degenerate_model_are_undefined(formula):
    quantities = (
        verify_agreement(data=SAMPLE_DATA, formula=formula, vcov="HC1").fits[0].reference.quantities
    )
    assert all(quantities[name].is_undefined for name in CORRELATION_STATISTICS)


def test_expect_accepts_the_unconverged_value_that_r_prints():
    call = "glm(am ~ mpg + qsec, binomial('cauchit'), datasets::mtcars)"
    printed = float(evaluate_in_r(f"suppressWarnings(cov2cor(vcov({call})))[3, 1]")[0])
    case = {"data": "datasets::mtcars", "formula": "am ~ mpg + qsec", "family": "binomial(cauchit)"}
    result = verify_agreement([], **case, expect={"correlations": {"(Intercept) & qsec": printed}})
    assert abs(get_engine_values(result)["correlations"]["(Intercept) & qsec"] - printed) > 5e-5
    assert any("matches what R prints" in note for note in result.fits[0].notes)


def test_unused_levels_change_what_r_prints_for_two_clusterings():
    factors, vcov = {"g": ["ash", "Birch", "cedar"]}, {"type": "HC1", "cluster": ["g", "fold"]}
    case = {"data": COUNT_DATA, "formula": "y ~ x", "subset": "g != 'cedar'", "factors": factors}
    result = verify_agreement(**case, vcov=vcov)
    assert "robust_correlations" in result.fits[0].engine_results["r"].as_printed
    assert any("unused levels" in n and "robust_correlations" in n for n in result.fits[0].notes)


def test_correlations_are_computed_only_when_requested_by_name():
    assert not set(CORRELATION_STATISTICS) & set(
        get_engine_values(verify_agreement("all", **MTCARS_CASE, vcov="HC1"))
    )
    assert "add `vcov`" in get_invalid_case_message(
        verify_with_live_r(**MTCARS_CASE, expect={"robust_correlations": [0.5]})
    )


def test_recording_is_invalidated_by_another_vcov(write):
    case = {"data": SAMPLE_DATA, "formula": "y ~ x + z", "also": CORRELATION_STATISTICS}
    path = write("a.yaml", serialize_case(case | {"vcov": "HC3"}))
    record_case(harness.verify(path, r="live").cases[0], "r")
    assert harness.verify(path, r="recorded").agrees
    path.write_text(serialize_case({"data": SAMPLE_DATA, "formula": "y ~ x + z", "vcov": "HC0"}))
    record_case(harness.verify(path, r="live").cases[0], "r")
    path.write_text(serialize_case(case | {"vcov": "HC0"}))
    assert harness.verify(path, r="recorded").cases[0].exit_status == 3


@pytest.mark.subprocess
def test_column_limit_applies_to_every_kind_of_request():
    assert "301, and the limit is 300" in get_invalid_case_message(
        verify_with_live_r(**WIDE_CASE, also="correlations")
    )
    result = verify_with_live_r(**WIDE_CASE, engines=lambda problem: {"correlations": np.eye(301)})
    assert "the limit is 300" in str(result.errors[0])
    with pytest.raises(InvalidInputError, match="the limit is 300"):
        harness.explain(**WIDE_CASE).check(0.5, "correlations")


def test_long_table_is_truncated_to_the_mismatched_pairs():
    case = {"data": "datasets::mtcars", "formula": "mpg ~ ."}
    report = harness.verify(**case, expect={"correlations": {"am & gear": 0.5}}, r="live")
    text = report.to_text(verbose=True)
    assert "expected 0.5" in text
    assert "drat & vs" not in text
    values = json.loads(report.to_json())["cases"][0]["engines"]["r"]["values"]
    assert len(values["correlations"]) == 55


SHAPES = {
    "DataFrame": lambda m: m,
    "DataFrame in another order": lambda m: m.iloc[[2, 0, 3, 1], ::-1],
    "matrix": lambda m: m.to_numpy(),
    "lists": lambda m: m.to_numpy().tolist(),
    "vector": lambda m: m.to_numpy()[np.triu_indices(4, 1)],
    "dict": lambda m: {f"{a} & {b}": m[a][b] for a in m for b in m if a < b},
}


@pytest.mark.subprocess
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("weighted", [True, False])
def test_engine_correlations_are_compared_in_every_supported_shape(shape, weighted):
    def run_engine(problem):
        return {
            "correlations": SHAPES[shape](compute_correlation_matrix(problem, weighted=weighted))
        }

    result = verify_with_live_r(**MTCARS_CASE, weights="cyl", engines=run_engine)
    assert result.verdict == ("agree" if weighted else "differ"), result.errors


@pytest.mark.subprocess
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m * 2, "a diagonal that is not 1"),
        (lambda m: m.iloc[1:], "the wrong shape"),
        (lambda m: np.eye(3), "return 6 values by pair"),
        (lambda m: {"wt & hp": 0.1, "hp & wt": 0.1}, "a name twice"),
        (lambda m: m.iloc[1:, 1:], "gives no value for '(Intercept) & wt'"),
        (lambda m: {}, "gives no value"),
    ],
)
def test_malformed_engine_correlations_are_rejected(change, message):
    result = verify_with_live_r(
        **MTCARS_CASE, engines=lambda p: {"correlations": change(compute_correlation_matrix(p))}
    )
    assert result.verdict != "agree"
    assert message in str([*map(str, result.errors), *get_cause_texts(result)])


@pytest.mark.subprocess
@pytest.mark.parametrize("shape", [lambda m: m, np.asarray])
def test_pairs_of_an_absorbed_coefficient_are_not_required(shape):
    def run_engine(problem):
        return {
            "correlations": shape(compute_correlation_matrix(problem).iloc[1:, 1:]),
            "absorbed": "(Intercept)",
        }

    assert verify_with_live_r(**MTCARS_CASE, engines=run_engine).verdict == "agree"


@pytest.mark.parametrize(
    ("name", "matrix", "cause"),
    [
        ("correlations", "vcov(fit)", "covariances in place of correlations"),
        ("robust_correlations", "sandwich::vcovHC(fit)", "covariances in place of correlations"),
        ("robust_correlations", "cov2cor(vcov(fit))", "not robust ones"),
        ("robust_correlations", "cov2cor(sandwich::vcovHC(fit, 'HC2'))", "HC2 in place of HC3"),
        ("correlations", "cov2cor(vcov(update(fit, weights = NULL)))", "weights"),
    ],
)
def test_diagnosis_names_the_cause_of_a_wrong_correlation(name, matrix, cause):
    fit = "fit <- lm(mpg ~ wt + hp + qsec, datasets::mtcars, weights = cyl)"
    value = float(evaluate_in_r(f"local({{{fit}; {matrix}[3, 2]}})")[0])
    result = verify_with_live_r(
        **MTCARS_CASE, weights="cyl", vcov="HC3", expect={name: {"wt & hp": value}}
    )
    assert cause in get_cause_texts(result)[0]


def test_lesson_checks_a_submitted_correlation():
    lesson = harness.explain(data=SAMPLE_DATA, formula="y ~ x + z")
    value = get_engine_values(
        verify_agreement("correlations", data=SAMPLE_DATA, formula="y ~ x + z")
    )["correlations"]
    assert str(lesson.check(value["x & z"], "correlations[x & z]")).startswith("Right")
    assert "correlation for x & z" in str(lesson.check(0.99, "correlations[x & z]"))

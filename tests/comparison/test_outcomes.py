"""Each value that an external engine returns is matched, mismatched or skipped with a reason."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import harness

from support import (
    SAMPLE_DATA,
    evaluate_in_r,
    fit_lm_qr,
    get_cause_texts,
    get_engine_values,
    verify_with_live_r,
)

pytestmark = pytest.mark.live_r

LINE = {"data": {"x": [1, 2, 3, 5], "y": [2.1, 3.9, 6.2, 9.7]}, "formula": "y ~ x"}
PERFECT = {"data": {"x": [1, 2, 3, 4], "y": [3, 1, -1, -3]}, "formula": "y ~ x"}
SATURATED = {"data": {"x": [1, 2], "y": [0.3, 0.7]}, "formula": "y ~ x"}
ZERO_GROUP = {
    "data": {"y": [3, 5, 2, 7, 9, 6, 0, 0, 0], "g": list("aaabbbccc")},
    "formula": "y ~ g",
    "family": "poisson",
}
ZERO_BASELINE = {**ZERO_GROUP, "factors": {"g": list("cab")}}
SEPARATED = {
    "data": {"x": [1, 2, 3, 4, 5, 6], "y": [0, 0, 0, 1, 1, 1]},
    "formula": "y ~ x",
    "family": "binomial",
    "predict": {"x": [0, 3.5, 9]},
}
QUASI = {**ZERO_GROUP, "formula": "y ~ 1", "family": "quasipoisson"}
UNDERDISPERSED = {"data": {"y": [4, 5, 4, 5]}, "formula": "y ~ 1", "family": "negative.binomial"}
FINITE = [math.log(10 / 3), math.log(2.2)]


def make_engine(values, name="port"):
    def fit(problem):
        return values

    fit.families, fit.__name__ = "all", name
    return fit


def run_engine(case, values, **options):
    return harness.verify(**case, engines=make_engine(values), in_process=True, **options)


def get_coverage(report):
    return report.to_dict()["cases"][0]["engines"]["port"]["coverage"]


@pytest.mark.parametrize(
    ("case", "statistic", "valid", "invalid"),
    [
        (ZERO_GROUP, "coefficients", [*FINITE, -21], [*FINITE, 21]),
        (ZERO_GROUP, "coefficients", [*FINITE, -math.inf], [*FINITE, -1]),
        (ZERO_GROUP, "std_errors", [0.316228, 0.381385, 9e3], [0.316228, 0.381385, 1e-9]),
        (SEPARATED, "coefficients", [-165, 47], [165, -47]),
        (SEPARATED, "t_values", [-4e-4, 4e-4], [4e-4, -4e-4]),
        (SEPARATED, "p_values", [0.9997, 1], [0.4998, 0.5]),
        (SEPARATED, "conf_low", [-8e5, -2e5], [-170, 45]),
        (SEPARATED, "conf_high", [8e5, 2e5], [-160, 49]),
        (SEPARATED, "predictions", [1e-9, 0.7, 1], [1, 0.7, 1e-9]),
        (ZERO_BASELINE, "coefficients", [-20, 20 + FINITE[0], 20 + sum(FINITE)], [-20, 70, 9]),
        (SEPARATED, "coefficients", [-70, 20], [-500, 20]),
        (SEPARATED, "prediction_se", [1e-9, 5e3, 0], [7e5, 5e3, 0]),
        ({**SEPARATED, "test": {"x": [0, 9], "y": [1, 1]}}, "test_mse", 0.5, 0.1),
        ({**SEPARATED, "test": {"x": [0, 9], "y": [1, 1]}}, "test_mae", 0.5, 1),
        ({**PERFECT, "versus": "y ~ 1"}, "nested_p_value", 0, 1),
        ({**PERFECT, "versus": "y ~ 1"}, "nested_statistic", 1e30, 2),
        (QUASI, "aic", math.nan, -12345),
        (QUASI, "log_likelihood", math.nan, -20),
        (UNDERDISPERSED, "theta", 1e6, 1e-6),
        (PERFECT, "t_values", [4e15, -math.inf], [4e15, 4e15]),
        (PERFECT, "p_values", [0, 1e-31], [1, 1]),
        (PERFECT, "f_statistic", 1e31, 0),
        (PERFECT, "f_p_value", 0, 1),
        (PERFECT, "anova_p", [0], [0.5]),
        (PERFECT, "aic", -270, 270),
        (PERFECT, "log_likelihood", math.inf, -math.inf),
        ({**PERFECT, "vcov": "HC1"}, "robust_std_errors", [1e-16, 0], [1, 0]),
        (SATURATED, "residual_mse", math.inf, 0),
        (SATURATED, "std_errors", [math.nan, math.inf], [0.1, 0.1]),
        (SATURATED, "t_values", [0, math.nan], [3, 3]),
        ({**LINE, "formula": "y ~ 1"}, "f_statistic", math.nan, 2),
    ],
)
def test_undefined_value_is_checked_against_what_is_known(case, statistic, valid, invalid):
    engines = [make_engine({statistic: valid}, "valid"), make_engine({statistic: invalid}, "wrong")]
    result = verify_with_live_r(**case, engines=engines, in_process=True)
    assert [(each.statistic, each.off) for each in result.differences] == [(statistic, ("wrong",))]
    assert result.fits[0].coverage["valid"].compared_counts[statistic]
    assert (
        result.fits[0].reference.quantities[statistic].undefined_reason
        in get_cause_texts(result)[0]
    )


@pytest.mark.parametrize(
    "case", [ZERO_GROUP, ZERO_BASELINE, SEPARATED], ids=["zeros", "baseline", "split"]
)
@pytest.mark.filterwarnings("ignore")
def test_real_library_satisfies_the_limits_of_a_separated_fit(case):
    def port(problem):
        family = sm.families.Binomial() if case is SEPARATED else sm.families.Poisson()
        fit = sm.GLM(problem.y, problem.X, family).fit(tol=1e-12)
        low, high = fit.conf_int().to_numpy().T
        table = {"coefficients": fit.params, "std_errors": fit.bse, "t_values": fit.tvalues}
        return table | {"p_values": fit.pvalues, "conf_low": low, "conf_high": high}

    port.families = "all"
    report = harness.verify(**case, engines=port, in_process=True)
    assert report.agrees, report
    assert get_coverage(report)["skipped"] == []


def test_mismatch_on_an_undefined_value_shows_in_every_report():
    report = run_engine(ZERO_GROUP, {"coefficients": [*FINITE, 21], "aic": 1})
    for text in (report.to_text(verbose=True), report.to_html(), report.to_junit()):
        assert "contradicts the limit" in text
    assert report.to_dict()["cases"][0]["differences"][1]["values"]["port"] == 21


def test_undefined_value_outside_the_domain_of_its_statistic_is_a_mismatch():
    leverages = [1 / 3] * 6 + [0.2] * 3
    assert get_coverage(run_engine(ZERO_GROUP, {"hat_values": leverages}))["compared"] == 6
    (result,) = run_engine(ZERO_GROUP, {"hat_values": [*leverages[:8], 1e12]}).cases
    assert get_cause_texts(result) == ["port gives a value outside the range of hat_values, 0 to 1"]


def test_value_of_which_nothing_is_known_is_skipped_with_the_reason():
    case = {"data": {"y": [1, 2, 4, 7, 5], "g": list("aaaab")}, "formula": "y ~ g"}
    cooks = get_engine_values(verify_with_live_r(**case, also=["cooks_distance"]))["cooks_distance"]
    coverage = get_coverage(run_engine(case, {"cooks_distance": [*cooks[:4], 0.3]}))
    reason = "undefined, as the row has leverage 1"
    skipped = [{"statistic": "cooks_distance", "count": 1, "reason": reason}]
    assert coverage == {"compared": 4, "skipped": skipped}


def test_value_that_only_r_cannot_give_is_compared_with_the_exact_one():
    case = {"data": "datasets::ChickWeight", "formula": "weight ~ Time + Chick"}
    exact = get_engine_values(verify_with_live_r(**case))["coefficients"]
    assert get_coverage(run_engine(case, {"coefficients": exact}))["compared"] == len(exact)
    wrong = exact | {"Chick^40": exact["Chick^40"] + 1}
    (difference,) = run_engine(case, {"coefficients": wrong}).cases[0].differences
    assert difference.element == "Chick^40"


def test_expected_value_may_be_what_r_prints_for_an_undefined_one():
    case = {"data": "datasets::ChickWeight", "formula": "weight ~ Time + Chick"}
    printed = evaluate_in_r(
        "coef(lm(weight ~ Time + Chick, datasets::ChickWeight))[['Chick^30']]"
    ).item()
    for expected, verdict in [(printed, "agree"), (printed + 0.1, "differ")]:
        result = verify_with_live_r(
            **case, expect={"coefficients": {"Chick^30": f"about {expected:.3f}"}}
        )
        assert result.verdict == verdict
    assert result.differences[0].values["r"] == pytest.approx(printed)


@pytest.mark.parametrize(("deviance", "exit_status"), [(0.0874286, 0), (-999, 1)])
def test_deviance_of_lm_is_compared_and_inapplicable_statistics_are_listed(deviance, exit_status):
    values = {"deviance": deviance, "dispersion": -1, "robust_std_errors": [1e9, 1e9]}
    report = run_engine(LINE, values | {"pearson_residuals": "oops"})
    assert report.exit_status == exit_status
    coverage = get_coverage(report)
    assert coverage["compared"] == 1
    counts = {each["statistic"]: each["count"] for each in coverage["skipped"]}
    assert counts == {"dispersion": 1, "robust_std_errors": 2, "pearson_residuals": 1}
    assert "it needs `vcov`" in report.to_text()
    assert "deviance" in report.to_html()


@pytest.mark.parametrize(("slope", "exit_status"), [({"z": -50}, 1), ({}, 0)])
def test_returned_value_is_compared_although_listed_as_absorbed(slope, exit_status):
    case = {"data": SAMPLE_DATA, "formula": "y ~ x + z"}
    coefficients = {
        "x": get_engine_values(verify_with_live_r(**case))["coefficients"]["x"],
        **slope,
    }
    report = run_engine(case, {"coefficients": coefficients, "absorbed": ["(Intercept)", "z"]})
    assert report.exit_status == exit_status
    (skipped,) = get_coverage(report)["skipped"]
    assert skipped["count"] == 2 - len(slope)
    assert "absorbs (Intercept), z" in skipped["reason"]
    assert "gives no value" not in report.to_text()


@pytest.mark.parametrize("formula", ["y ~ x + size + g", "y ~ g + x + size", "y ~ size + g + x"])
@pytest.mark.parametrize(("scale", "verdict"), [(1, "agree"), (1.1, "differ")])
def test_regressor_collinear_with_absorbed_effects_is_aliased(formula, scale, verdict):
    data = pd.DataFrame({"y": SAMPLE_DATA["y"], "x": SAMPLE_DATA["x"], "g": SAMPLE_DATA["g"]})
    data["size"] = data.g.map({"ash": 1, "Birch": 4, "cedar": 6})
    within = data[["y", "x"]].groupby(data.g).transform(lambda column: column - column.mean())
    slopes = {"x": scale * within.x @ within.y / (within.x @ within.x), "size": math.nan}
    values = {"coefficients": slopes, "absorbed": ["(Intercept)", "g"]}
    (result,) = run_engine({"data": data, "formula": formula}, values).cases
    assert result.verdict == verdict
    assert [each.element for each in result.differences] == ["x"] * (scale != 1)


@pytest.mark.parametrize("intercept", ["Intercept", "const"])
def test_coefficients_may_have_patsys_names(intercept):
    case = {"data": SAMPLE_DATA, "formula": "y ~ log(x) + h"}
    exact = list(get_engine_values(verify_with_live_r(**case))["coefficients"].values())
    names = [intercept, "np.log(x)", "C(h)[T.v]"]
    assert run_engine(case, {"coefficients": dict(zip(names, exact, strict=True))})
    assert not run_engine(case, {"coefficients": dict(zip(names[::-1], exact, strict=True))})


def test_column_named_like_an_intercept_keeps_its_name():
    case = {"data": {"y": SAMPLE_DATA["y"], "const": SAMPLE_DATA["x"]}, "formula": "y ~ const"}
    intercept, slope = get_engine_values(verify_with_live_r(**case))["coefficients"].values()
    assert run_engine(case, {"coefficients": {"const": slope, "Intercept": intercept}})


@pytest.mark.parametrize(("options", "exit_status"), [({}, 0), ({"rtol": 1e-10}, 1)])
def test_tolerance_is_against_the_exact_value_and_not_what_r_prints(options, exit_status):
    site = pd.Categorical(list("aaabbbccc"), list("abcdef"))
    data = pd.DataFrame({"x": range(9), "y": [2, 1, 4, 6, 5, 9, 7, 8, 13], "site": site})
    case = {"data": data, "formula": "y ~ x", "vcov": {"type": "HC1", "cluster": "site"}}
    printed = (
        verify_with_live_r(**case)
        .fits[0]
        .engine_results["r"]
        .as_printed["robust_std_errors"]
        .values
    )
    report = run_engine(case, {"robust_std_errors": printed}, **options)
    assert report.exit_status == exit_status
    assert "port " + ("gives" if exit_status else "matches") + " what R prints" in report.to_text()


def test_every_returned_value_is_counted_once():
    report = harness.verify(
        data=SAMPLE_DATA, formula="y ~ x + g", engines=fit_lm_qr, in_process=True
    )
    coverage = report.to_dict()["cases"][0]["engines"]["fit_lm_qr"]["coverage"]
    assert coverage == {"compared": 5 + 3 * 4 + 16, "skipped": []}


def make_regression_data(start, step):
    rng = np.random.default_rng(3)
    index, z = np.arange(40), rng.normal(size=40).round(2)
    return {
        "t": start + step * index,
        "z": z,
        "y": (30 + index + 3 * z + rng.normal(0, 2, 40)).round(1),
        "count": rng.poisson(np.exp(1 + index / 30)) * (index % 4 > 0),
        "g": np.where(index % 4, "a", "b"),
        "event": (z + rng.normal(size=40) > 0) & (index % 4 > 0),
    }


@pytest.mark.parametrize(("start", "step"), [(0, 1), (1_700_000_000, 600)], ids=["small", "unix"])
@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("y ~ t + z", None),
        ("y ~ t + z", "Gamma(log)"),
        ("count ~ t + z + g", "poisson"),
        ("event ~ t + z + g", "binomial"),
    ],
)
def test_one_percent_error_in_any_defined_statistic_is_a_mismatch(start, step, formula, family):
    data = make_regression_data(start, step)
    case = {"data": data, "formula": formula, "family": family, "vcov": "HC1", "also": "all"}
    case |= {"predict": data, "test": data, "versus": formula.replace(" + z", "")}
    exact = verify_with_live_r(**case).fits[0].reference.quantities
    defined = {name: each for name, each in exact.items() if not each.is_undefined}

    def make_values(factor):
        scaled = (
            replace(each, values=np.where(each.undefined_mask, np.nan, each.values * factor))
            for each in defined.values()
        )
        return {each.statistic.name: each.to_json() for each in scaled}

    engines = [make_engine(make_values(1), "valid"), make_engine(make_values(1.01), "wrong")]
    result = verify_with_live_r(**case, engines=engines, in_process=True)
    assert len(defined) > 40
    assert {each.statistic: each.off for each in result.differences} == dict.fromkeys(
        defined, ("wrong",)
    )


@pytest.mark.parametrize(("factor", "verdict"), [(1, "agree"), (1.1, "differ")])
def test_type2_test_that_car_refuses_is_compared_with_the_exact_value(factor, verdict):
    case = {"data": SAMPLE_DATA, "formula": "y ~ x + z"}
    f_values = get_engine_values(verify_with_live_r(**case, also=["type2_f"]))["type2_f"]
    scaled = {**case, "formula": "I(y / 1e6) ~ x + z"}
    report = run_engine(scaled, {"type2_f": [factor * value for value in f_values.values()]})
    assert "car::Anova refuses" in report.to_text()
    assert report.cases[0].verdict == verdict

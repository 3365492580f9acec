"""Every family and link in all three engines, and fits that have no finite maximum."""

import math

import numpy as np
import pytest

import harness

from support import (
    SAMPLE_DATA,
    evaluate_in_r,
    get_engine_values,
    get_invalid_case_message,
    verify_with_live_r,
)

GLM_DATA = SAMPLE_DATA | {
    "count": [3, 1, 4, 9, 2, 6, 12, 5, 17, 3, 11, 22, 8, 14, 31, 10],
    "hits": [1, 2, 1, 3, 2, 4, 3, 5, 3, 6, 5, 7, 6, 5, 8, 7],
    "misses": [7, 9, 5, 8, 4, 7, 6, 4, 5, 5, 3, 6, 4, 2, 5, 3],
    "claim": [0, 1.4, 0, 2.6, 0.8, 3.9, 0, 5.2, 4.4, 9.7, 2.1, 7.5, 0, 6.1, 12.5, 8],
}
FAMILIES = {
    "cbind(hits, misses)": [
        *(f"binomial({link})" for link in ("logit", "probit", "cauchit", "cloglog", "log")),
        "quasibinomial",
    ],
    "count": [
        *(f"{name}({link})" for name in ("poisson", "quasipoisson") for link in ("log", "sqrt")),
        "poisson(identity)",
        "negative.binomial",
        "negative.binomial(link = sqrt)",
        "negative.binomial(2)",
    ],
    "y": [
        *(f"{n}({link})" for n in ("gaussian", "Gamma") for link in ("identity", "log", "inverse")),
        *(f"inverse.gaussian({link})" for link in ("1/mu^2", "inverse", "identity", "log")),
        "tweedie(2.5, 0)",
        "tweedie(1.5, 0.25)",
    ],
    "claim": ["tweedie(var.power = 1.5, link.power = 0)", "tweedie(1, 0)"],
}
RESPONSE_FAMILY_PAIRS = [
    (response, family) for response, families in FAMILIES.items() for family in families
]


def assert_agrees(**case):
    result = verify_with_live_r(**{"data": GLM_DATA} | case)
    assert result.verdict == "agree", (result.errors, result.differences)
    return result


@pytest.mark.live_r
@pytest.mark.parametrize(("response", "family"), RESPONSE_FAMILY_PAIRS)
def test_engines_agree_for_every_family_and_link(response, family):
    result = assert_agrees(formula=f"{response} ~ x + h + I(2 * x)", family=family, weights="w")
    reference_values = get_engine_values(result)
    for engine in ("statsmodels", "r"):
        for name in ("coefficients", "std_errors", "deviance"):
            assert get_engine_values(result, engine)[name] == pytest.approx(
                reference_values[name], rel=1e-9, nan_ok=True
            )


@pytest.mark.live_r
@pytest.mark.parametrize(
    "options",
    [
        {"offset": "log(k) / 9", "subset": "x > 2"},
        {"right": "0 + x + h"},
        {"right": "m + g + offset(z / 20)"},
        {"right": "1"},
        {"right": "0 + offset(x / 9)"},
        {"right": "ns(x, 2)", "test": GLM_DATA, "folds": [1, 2, 3, 4] * 4, "weights": "w + 1"},
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("response", "family"),
    [("cbind(hits, misses)", "binomial"), ("count", "negative.binomial"), ("y", "Gamma(log)")],
)
def test_engines_agree_for_each_glm_argument(response, family, options):
    options = dict(options)
    assert_agrees(formula=f"{response} ~ {options.pop('right', 'x')}", family=family, **options)


@pytest.mark.live_r
def test_binomial_response_forms_give_the_same_fit():
    def fit_response(response, **options):
        case = {"formula": f"{response} ~ x", "family": "binomial", "test": GLM_DATA}
        values = get_engine_values(assert_agrees(**case, **options))
        return [*values["coefficients"].values(), values["aic"], values["test_mse"]]

    assert (
        fit_response("b") == fit_response("as.numeric(b)") == fit_response('ifelse(b, "yes", "no")')
    )
    assert fit_response("g") == fit_response('I(g != "ash")')
    assert fit_response("cbind(hits, misses)") == fit_response(
        "hits / (hits + misses)", weights="hits + misses"
    )
    assert_agrees(formula="cbind(hits * w, misses * w) ~ x", family="quasibinomial")


@pytest.mark.parametrize(
    ("formula", "family", "phrase"),
    [
        ("k ~ x", "binomial", "from 0 to 1, but it is 2 in row 2"),
        ("z ~ x", "poisson", "of zero or more, but it is -1 in row 13"),
        ("claim ~ x", "Gamma", "above zero, but it is 0 in row 1"),
        ("cbind(hits, z) ~ x", "binomial", "negative in row 13"),
        ("g ~ x", "poisson", "must be numbers"),
        ("y ~ x", "poison", "did you mean 'poisson'"),
        ("y ~ x", "Gamma(link = lgo)", "did you mean 'log'"),
        ("y ~ x", "Gamma(system('ls'))", "cannot read"),
        ("count ~ x", "negative.binomial(-1)", "above zero"),
    ],
)
def test_invalid_family_or_response_is_rejected(formula, family, phrase):
    assert phrase in get_invalid_case_message(
        verify_with_live_r(data=GLM_DATA, formula=formula, family=family)
    )


def test_key_of_another_kind_or_short_start_is_rejected():
    case = {"data": GLM_DATA, "formula": "y ~ x"}
    assert "no meaning" in get_invalid_case_message(verify_with_live_r(**case, start=[0, 0]))
    assert "no meaning" in get_invalid_case_message(
        verify_with_live_r(**case, family="Gamma", tol=1e-9)
    )
    assert "each of (Intercept), x" in get_invalid_case_message(
        verify_with_live_r(**case, family="Gamma", start=1)
    )


@pytest.mark.live_r
def test_r_fit_failure_suggests_start():
    case = {
        "data": "datasets::rock",
        "formula": "perm ~ area + shape + peri",
        "family": "inverse.gaussian",
    }
    result = verify_with_live_r(**case)
    assert result.exit_status == 3
    assert "please supply starting values" in str(result.errors[0])
    assert "`start`" in result.errors[0].hint
    assert verify_with_live_r(**case, start=[1e-5, 0, 0, 0]).verdict == "agree"


@pytest.mark.live_r
def test_r_fit_failure_in_a_fold_is_reported_as_a_refit():
    data = {"y": [6, 3, 6, 0], "x": [3, 7, 0, 2], "w": [2, 3, 5, 1], "fold": [2, 3, 1, 1]}
    family = "negative.binomial(link = identity)"
    result = verify_with_live_r(
        data=data, formula="y ~ x", family=family, weights="w", folds="fold"
    )
    assert result.exit_status == 3
    assert "R cannot fit this model: in a refit" in str(result.errors[0])


@pytest.mark.live_r
@pytest.mark.parametrize("step", [1.0, 5.0])
def test_engines_agree_on_a_gamma_response_spanning_many_magnitudes(step):
    x = step * np.arange(20)
    y = np.exp(x) * np.resize([0.5, 1.2, 2, 0.8], 20)
    result = verify_with_live_r(
        data={"x": x, "y": y}, formula="y ~ x", family="Gamma(log)", also="anova_f"
    )
    assert result.verdict == "agree"
    null_deviance = -2 * np.log(y / y.mean()).sum()
    assert get_engine_values(result, "statsmodels")["null_deviance"] == pytest.approx(null_deviance)


@pytest.mark.live_r
def test_engines_agree_on_nearly_collinear_columns():
    data = {"y": [2, 3, 4, 8, 0], "x": [1, 10005660, 10004640, 10007640, 6]}
    data["z"] = [1, 1, 0.999, 1.01, 1]
    assert (
        verify_with_live_r(data=data, formula="y ~ x + scale(z) + x:z", family="gaussian").verdict
        == "agree"
    )


@pytest.mark.live_r
def test_engines_agree_on_an_aliased_column_with_an_all_zero_group():
    data = {"y": [3, 0, 1, 1], "g": list("aaab"), "b": [False, True, False, False]}
    result = verify_with_live_r(data=data, formula="y ~ g:b", family="quasipoisson")
    assert result.verdict == "agree"
    assert get_engine_values(result, "r")["mse"] == pytest.approx(0.5)


@pytest.mark.live_r
def test_maximum_on_the_boundary_is_unverified():
    data = {"y": [0, 0, 0, 1, 5, 9], "x": [1, 2, 3, 4, 5, 6]}
    result = verify_with_live_r(
        data=data, formula="y ~ x", family="poisson(identity)", start=[1, 1]
    )
    assert result.exit_status == 3
    assert "no maximum with every mean inside" in str(result.errors[0])


SEPARATED_DATA = {
    "y": [0, 1, 0, 1, 1, 0, 0, 0, 0, 1, 0, 1],
    "x": [1, 2, 4, 3, 6, 5, 2, 7, 4, 8, 1, 3],
    "g": list("aaaaaabbbccc"),
}


@pytest.mark.live_r
@pytest.mark.parametrize(
    "family",
    ["binomial", "binomial(probit)", "binomial(cloglog)", "quasipoisson", "tweedie(1.4, 0)"],
)
def test_the_finite_part_of_a_separated_fit_is_compared(family):
    case = {"data": SEPARATED_DATA, "formula": "y ~ x + g", "family": family}
    result = assert_agrees(**case)
    coefficients = result.fits[0].reference.quantities["coefficients"]
    assert coefficients.undefined_mask.tolist() == [False, False, True, False]
    assert "no finite estimate" in coefficients.undefined_reason
    subset_values = get_engine_values(assert_agrees(**case, subset='g != "b"'))
    assert get_engine_values(result)["coefficients"]["x"] == subset_values["coefficients"]["x"]
    assert get_engine_values(result)["deviance"] == subset_values["deviance"]
    assert verify_with_live_r(**case, expect={"coefficients": {"x": 0.9}}).verdict == "differ"


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("data", "formula"),
    [
        ("MASS::road", "I(fuel > 104.5) ~ temp + rural + deaths + drivers + popden"),
        ("carData::Leinhardt", "oil ~ income + region + infant"),
        ("MASS::gehan", "treat ~ factor(pair) + cens + time"),
    ],
)
def test_separation_is_detected_in_real_data(data, formula):
    result = assert_agrees(data=data, formula=formula, family="binomial")
    assert "separation" in result.fits[0].reference.quantities["coefficients"].undefined_reason


@pytest.mark.live_r
def test_a_large_coefficient_is_not_separation():
    data = {"y": [0, 0, 0, 1, 0, 1, 1, 1], "x": [-9, -5, -1, -1e-4, 1e-4, 1, 5, 9]}
    result = assert_agrees(data=data, formula="y ~ x", family="binomial")
    assert not result.fits[0].reference.quantities["coefficients"].undefined_reason
    assert get_engine_values(result)["coefficients"]["x"] > 9


@pytest.mark.live_r
def test_a_fold_with_no_finite_estimate_has_no_mse():
    case = {"data": SEPARATED_DATA, "formula": "y ~ x + g", "family": "binomial"}
    assert (
        "cv_mse" in assert_agrees(**case, folds=[1, 2, 3] * 4).fits[0].reference.undefined_reasons
    )


@pytest.mark.live_r
def test_theta_is_infinite_without_overdispersion():
    result = assert_agrees(formula="hits ~ x", family="negative.binomial")
    assert "infinite" in result.fits[0].reference.undefined_reasons["theta"]
    poisson = get_engine_values(assert_agrees(formula="hits ~ x", family="poisson"))
    assert get_engine_values(result)["coefficients"] == poisson["coefficients"]


@pytest.mark.live_r
def test_model_without_coefficients_keeps_all_residual_df():
    assert (
        get_engine_values(assert_agrees(formula="count ~ 0", family="gaussian"))["df_residual"]
        == 16
    )


@pytest.mark.live_r
def test_probability_of_one_under_the_log_link_is_a_boundary_maximum():
    result = verify_with_live_r(
        data={"y": [1, 0], "g": ["a", "b"]}, formula="y ~ g", family="binomial(log)"
    )
    assert "no maximum with every mean inside" in str(result.errors[0])


@pytest.mark.live_r
def test_dispersion_is_undefined_without_residual_df():
    result = assert_agrees(data={"y": [3130]}, formula="y ~ 1", family="inverse.gaussian")
    assert "dispersion" in result.fits[0].reference.undefined_reasons


@pytest.mark.live_r
def test_a_saturated_fit_keeps_its_standard_errors():
    result = assert_agrees(data={"y": [4, 9], "g": ["a", "b"]}, formula="y ~ g", family="poisson")
    assert get_engine_values(result)["std_errors"]["gb"] == pytest.approx(
        math.sqrt(1 / 4 + 1 / 9), 1e-15
    )
    assert get_engine_values(result)["deviance"] == 0


EARLY_STOPPING_CASE = {
    "data": "MASS::menarche",
    "formula": "cbind(Menarche, Total - Menarche) ~ Age",
}
EARLY_STOPPING_CASE |= {"family": "binomial(cloglog)"}
R_COEFFICIENT_TABLE_CODE = (
    "coef(summary(glm(cbind(Menarche, Total - Menarche) ~ Age, binomial(cloglog), MASS::menarche)))"
)


@pytest.mark.live_r
def test_expect_accepts_r_default_output_and_report_shows_both_values():
    printed = evaluate_in_r(R_COEFFICIENT_TABLE_CODE)[1, 2]
    report = harness.verify(**EARLY_STOPPING_CASE, r="live", expect={"t_values": {"Age": printed}})
    assert report.agrees
    r = report.to_dict()["cases"][0]["engines"]["r"]
    assert r["as_printed"]["t_values"]["Age"] == printed
    assert abs(r["values"]["t_values"]["Age"] - printed) > 1e-4
    assert "matches what R prints by default" in report.to_text()
    assert (
        verify_with_live_r(
            **EARLY_STOPPING_CASE, expect={"t_values": {"Age": printed + 0.01}}
        ).verdict
        == "differ"
    )


@pytest.mark.live_r
@pytest.mark.subprocess
def test_engine_may_match_default_or_converged_fit_but_not_a_mixture():
    printed, converged = (
        evaluate_in_r(R_COEFFICIENT_TABLE_CODE)[:, 2],
        list(get_engine_values(verify_with_live_r(**EARLY_STOPPING_CASE))["t_values"].values()),
    )

    def get_verdict(t_values):
        def fit(problem):
            return {"t_values": t_values}

        fit.families = "all"
        return verify_with_live_r(**EARLY_STOPPING_CASE, engines=fit).verdict

    assert (get_verdict(printed), get_verdict(converged)) == ("agree", "agree")
    assert get_verdict([printed[0], converged[1]]) == "differ"


@pytest.mark.live_r
def test_r_warnings_appear_in_the_report():
    result = assert_agrees(formula="hits / (hits + misses) ~ x", family="binomial")
    assert any("non-integer #successes" in note for note in result.fits[0].notes)


@pytest.mark.live_r
@pytest.mark.subprocess
def test_engine_receives_only_its_declared_families():
    def fit(problem):
        assert (problem.family.name, problem.family.link) == ("binomial", "probit")
        return {
            "sse": problem.weights
            @ (problem.y - np.average(problem.y, weights=problem.weights)) ** 2
        }

    case = {"data": GLM_DATA, "formula": "cbind(hits, misses) ~ 1", "family": "binomial(probit)"}
    assert "fit" in verify_with_live_r(**case, engines=fit).declined
    fit.families = ["binomial"]
    assert "fit" in assert_agrees(**case, engines=fit).fits[0].engine_results

"""ANOVA tables, VIFs, robust errors and profile intervals, in all three engines."""

import numpy as np
import pytest

from harness.engines.statsmodels.convergence import find_optimum
from harness.engines.statsmodels.statistics import profile
from harness.fuzzing.example_generator import get_exclusion_reason
from harness.statistics.definition import StatisticGroup
from harness.statistics.topics import terms

from support import PROJECT_ROOT, SAMPLE_DATA, evaluate_in_r, get_engine_values, verify_with_live_r

pytestmark = pytest.mark.live_r

TERM_GROUPS = [value for value in vars(terms).values() if isinstance(value, StatisticGroup)]
TERM_STATISTICS = [statistic.name for group in TERM_GROUPS for statistic in group.statistics]
R_GROUPS = PROJECT_ROOT / "harness/engines/r/code/groups"
COLUMNS = {name: SAMPLE_DATA[name] for name in "ykxzgh"}
SEPARATED_DATA = SAMPLE_DATA | {
    "n": [0, 3, 1, 0, 5, 2, 0, 2, 4, 0, 7, 1, 0, 4, 6, 0]
}  # n is 0 for ash


def verify_agreement(formula, also=TERM_STATISTICS, data=SAMPLE_DATA, **case):
    result = verify_with_live_r(data=data, formula=formula, also=also, **case)
    assert result.verdict == "agree", (result.errors, result.differences)
    return result


def get_undefined_reasons(result):
    quantities = result.fits[0].reference.quantities
    return {
        name: quantity.undefined_reason
        for name, quantity in quantities.items()
        if name in TERM_STATISTICS and quantity.undefined_reason
    }


@pytest.mark.parametrize("family", [None, "quasipoisson", "Gamma(log)", "negative.binomial"])
@pytest.mark.parametrize(
    ("formula", "keys"),
    [
        ("k ~ h * x + m", {"weights": "w", "offset": "log(y)", "vcov": "HC1", "level": 0.8}),
        ("k ~ 0 + h + poly(x, 2)", {"subset": "y > 5", "vcov": {"type": "HC2", "cluster": "g"}}),
    ],
)
def test_term_statistics_agree_with_weights_offsets_and_missing_rows(family, formula, keys):
    result = verify_agreement(formula, **keys, **({"family": family} if family else {}))
    assert all("dispersion is fixed" in reason for reason in get_undefined_reasons(result).values())


@pytest.mark.parametrize(
    ("vcov", "call"),
    [
        *((kind, f"vcovHC(fit, '{kind}')") for kind in ("HC0", "HC1", "HC2", "HC3")),
        ({"cluster": "g"}, "vcovCL(fit, g)"),
        ({"type": "HC3", "cluster": "g"}, "vcovCL(fit, g, type = 'HC3')"),
        ({"type": "HC0", "cluster": ["g", "y"]}, "vcovCL(fit, list(g, y), type = 'HC0')"),
        ({"type": "NeweyWest", "lag": 2}, "NeweyWest(fit, 2, prewhite = FALSE)"),
        ({"type": "NeweyWest", "lag": 40}, "NeweyWest(fit, 40, prewhite = FALSE)"),
    ],
)
def test_robust_errors_match_a_direct_sandwich_call(vcov, call):
    result = verify_agreement("y ~ x + I(2 * x) + h", [], weights="k", vcov=vcov)
    code = f"fit <- lm(y ~ x + h, weights = k); unname(sqrt(diag(sandwich::{call})))"
    errors = get_engine_values(result)["robust_std_errors"]
    assert np.isnan(errors.pop("I(2 * x)"))
    assert list(errors.values()) == pytest.approx(evaluate_in_r(code, **COLUMNS), rel=1e-10)


@pytest.mark.parametrize(
    ("family", "name", "call"),
    [
        (None, "type2_ss", "car::Anova(lm(k ~ x + g + I(g == 'ash') + h))[c(1, 2, 4), 1]"),
        ("quasipoisson", "type2_f", "car::Anova(fit, test.statistic = 'F')[c(1, 2, 4), 3]"),
        ("quasipoisson", "type2_p", "car::Anova(fit)[c(1, 2, 4), 3]"),
        ("quasipoisson", "anova_p", "anova(fit, test = 'F')[c(2, 3, 5), 6]"),
    ],
)
def test_anova_with_an_aliased_term_matches_a_direct_r_call(family, name, call):
    formula = "k ~ x + g + I(g == 'ash') + h"
    result = verify_agreement(formula, [name], **({"family": family} if family else {}))
    refit_code = "fit <- update(fit, etastart = predict(fit))"  # which converges fully
    expected = evaluate_in_r(
        f"fit <- glm({formula}, quasipoisson); {refit_code}; {call}", **COLUMNS
    )
    assert [get_engine_values(result)[name][term] for term in "xgh"] == pytest.approx(
        expected, rel=1e-5
    )
    assert "nothing is left to test" in get_undefined_reasons(result)[name]


@pytest.mark.parametrize(
    ("formula", "keys", "name", "reason"),
    [
        ("y ~ x + I(2 * x)", {}, "type3_ss", "aliased"),
        ("y ~ x + I(2 * x)", {}, "vif", "aliased"),
        ("y ~ x + I(2 * x) + h", {"offset": "z"}, "type2_ss", "forgets lm's `offset`"),
        ("y ~ x", {}, "vif", "fewer than two terms"),
        ("y ~ 1", {}, "type2_p", "no term"),
        ("I(y / 1e6) ~ x + z", {}, "type2_f", "rescale"),
        ("I(x + z) ~ x + z", {"vcov": "HC0"}, "robust_t_values", "perfect"),
        ("y ~ x + I(x > 14.5)", {"vcov": "HC3"}, "robust_std_errors", "leverage 1"),
        ("y ~ x + g", {"vcov": {"type": "HC2", "cluster": "g"}}, "robust_p_values", "leverage 1"),
        ("y ~ g", {"vcov": {"cluster": "g"}}, "robust_std_errors", "zero up to rounding"),
        ("y ~ x", {"vcov": "HC2", "weights": "w"}, "robust_std_errors", "wrong rows"),
        ("y ~ 0 + x + h", {"family": "Gamma"}, "anova_p", "family's range"),
    ],
)
def test_statistic_that_r_cannot_compute_is_undefined(formula, keys, name, reason):
    assert reason in get_undefined_reasons(verify_agreement(formula, **keys))[name]


def test_first_term_without_an_intercept_is_tested_against_the_empty_model():
    result = verify_agreement("y ~ 0 + h + x", ["anova_p"], family="gaussian")
    assert not get_undefined_reasons(result)
    squares = get_engine_values(verify_agreement("y ~ 0 + h + x", []))["anova_ss"]
    assert get_engine_values(result)["anova_deviance"] == pytest.approx(squares, rel=1e-14)


def test_finite_coefficients_and_term_tests_stay_defined_under_separation():
    result = verify_agreement("n ~ g + x", data=SEPARATED_DATA, family="poisson", vcov="HC0")
    exact = result.fits[0].reference.quantities
    for name in ("profile_low", "robust_std_errors"):
        assert exact[name].undefined_mask.tolist() == [True, True, True, False]
    assert exact["vif"].is_undefined
    assert not exact["type2_deviance"].undefined_reason


def test_profile_endpoints_are_exact_and_confint_is_kept_as_printed():
    result = verify_agreement("k ~ x", ["profile_low"], family="poisson", level=0.9)
    low = get_engine_values(result)["profile_low"]["x"]
    deviance_increase = "deviance(glm(k ~ offset(b * x), poisson, epsilon = 1e-14)) - deviance(fit)"
    code = f"""fit <- glm(k ~ x, poisson)
    c({deviance_increase} - qchisq(0.9, 1), confint(fit, level = 0.9)[2])"""
    error, printed = evaluate_in_r(code, b=low, **COLUMNS)
    assert abs(error) < 1e-10
    for engine in ("statsmodels", "r"):
        assert get_engine_values(result, engine)["profile_low"]["x"] == pytest.approx(
            low, rel=1e-10
        )
    assert result.fits[0].engine_results["r"].as_printed["profile_low"].values[1] == printed != low


def test_r_submodels_are_fully_converged():
    result = verify_agreement(
        "k ~ x + z + h", ["anova_p", "type2_p", "type3_p"], family="Gamma(log)"
    )
    for name in ("anova_deviance", "type2_deviance", "type3_deviance"):
        assert get_engine_values(result, "r")[name] == pytest.approx(
            get_engine_values(result)[name], abs=1e-12
        )


@pytest.mark.parametrize(
    "keys",
    [{"vcov": "HC3"}, {"family": "poisson", "vcov": {"type": "HC2", "cluster": "site"}}],
)
def test_term_statistics_agree_on_large_data(keys):
    generator = np.random.default_rng(1)
    x, z = generator.normal(size=(2, 4100))
    y = generator.poisson(np.exp(0.1 * x))
    data = {"y": y, "x": x + 50, "z": z, "site": np.arange(len(x)) % 100}
    result = verify_agreement("y ~ x * z", data=data, **keys)
    assert all("dispersion is fixed" in reason for reason in get_undefined_reasons(result).values())


def test_profile_endpoint_takes_at_most_five_fits(monkeypatch):
    fits = []
    monkeypatch.setattr(
        profile, "find_optimum", lambda *arguments: fits.append(1) or find_optimum(*arguments)
    )
    result = verify_agreement("k ~ x + z", ["profile_low"], family="poisson")
    assert not get_undefined_reasons(result)
    assert 6 <= len(fits) <= 6 * 5


def test_hc2_matrix_root_handles_eigenvalues_made_complex_by_rounding():
    code = """groups <- new.env(); source(path, local = TRUE)
    x <- rbind(c(1, 1e-14, 0.1), c(-1e-14, 1, 0.2), c(0, 0, 0.5))
    root <- matrix_power(x, -0.5)
    c(is.complex(eigen(x)$values), max(abs(root %*% root %*% x - diag(3))))"""
    is_complex, error = evaluate_in_r(code, path=str(R_GROUPS / "robust.R"))
    assert is_complex
    assert error < 1e-12


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("success", ["b", "!b"])
def test_fitted_probability_near_one_leaves_other_statistics_defined(link, success):
    data = {"x": [*range(1, 12), 14 if link == "cloglog" else 150]}
    data["b"] = [digit == "1" for digit in "000010101111"]
    keys = {"family": f"binomial({link})", "vcov": "HC1", "versus": f"{success} ~ 1"}
    result = verify_agreement(f"{success} ~ x", ["dffits"], data, **keys)
    exact = result.fits[0].reference.quantities
    assert not [
        n for n in ("robust_std_errors", "nested_p_value", "dffits") if exact[n].undefined_reason
    ]
    assert exact["deviance"].rounding_error < 1e-6


def test_profile_endpoint_outside_the_range_of_r_link_is_undefined():
    # At the upper end the last row, a failure, would have a probability within 1e-20 of 1.
    data = {"x": [-2, -1, 0, 1, 2] * 2 + [100], "y": [0, 1] * 5 + [0], "w": [1] * 10 + [0.001]}
    result = verify_agreement("y ~ x", ["profile_low"], data, family="quasibinomial", weights="w")
    exact = result.fits[0].reference.quantities
    assert exact["profile_high"].undefined_mask.tolist() == [False, True]
    assert not exact["profile_low"].undefined_reason


def test_profile_endpoint_is_found_where_the_deviance_increases_abruptly():
    code = """groups <- new.env(); source(path, local = TRUE)
    first_root(function(share) share + expm1(600 * share) / exp(324) - 1.64, -1.64)"""
    fraction = evaluate_in_r(code, path=str(R_GROUPS / "profile.R")).item()
    assert fraction + np.exp(600 * fraction - 324) == pytest.approx(1.64, rel=1e-9)


def test_error_names_versus_when_r_cannot_fit_it():
    data = {"y": [10, 9, 4, 4, 4], "x": [0, 6, 9, 2, 2], "u": [33, 24, 51, 66, 0]}
    data |= {"g": list("cccca"), "h": ["hi", "lo", "hi", "hi", "hi"]}
    case = {"formula": "y ~ x + u + g:h", "versus": "y ~ x + u", "family": "inverse.gaussian"}
    result = verify_with_live_r(data=data, **case)
    (error,) = result.errors
    assert "R cannot fit this model: for `versus`" in error.message
    assert get_exclusion_reason(result, ()) == "R cannot fit them"


def test_r_minimum_working_weight_is_within_the_rounding_bound():
    # The last row's working weight is zero, but its x is so large that R's floor matters.
    data = {"x": [i * 1e-6 for i in range(11)] + [0.02], "y": [int(c) for c in "000010101111"]}
    verify_agreement("y ~ x", [], data, family="binomial")

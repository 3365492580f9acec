"""On Unix times and raw powers of years, well-defined values stay defined and the engines agree."""

import numpy as np
import pytest

from support import get_engine_values, verify_with_live_r

pytestmark = pytest.mark.live_r

UNIX_TIME = 1_700_000_000
INDEX = np.arange(40)
NOISE = np.random.default_rng(0).normal(size=40).round(2)
COUNTS = np.random.default_rng(1).poisson(np.exp(1 + INDEX / 10))
GROUPS = list("abcd") * 10
RESPONSES = {
    None: (INDEX / 10 + np.roll(NOISE, 7) / 1000).round(6),
    "gaussian": (INDEX / 10 + np.roll(NOISE, 7) / 1000).round(6),
    "poisson": COUNTS,
    "Gamma(log)": COUNTS + 0.5,
    "binomial": (np.roll(NOISE, 3) + INDEX / 20 > 1).astype(int),
}
SHIFT_INVARIANT = [
    "dffits",
    "studentized_residuals",
    "cooks_distance",
    "breusch_pagan",
    "nested_p_value",
    "anova_p",
    "vif",
    "aic",
]


def get_undefined_reasons(result):
    quantities = result.fits[0].reference.quantities
    return {
        name: quantity.undefined_reason
        for name, quantity in quantities.items()
        if quantity.undefined_reason
    }


@pytest.mark.parametrize("family", RESPONSES)
def test_shifting_a_predictor_to_unix_time_changes_no_statistic(family):
    centred, shifted = (
        verify_with_live_r(
            data={"t": origin + 60 * INDEX, "z": NOISE, "y": RESPONSES[family]},
            formula="y ~ t + z",
            versus="y ~ t",
            family=family,
            also=SHIFT_INVARIANT,
        )
        for origin in (0, UNIX_TIME)
    )
    assert shifted.verdict == "agree", (shifted.errors, shifted.differences)
    assert get_undefined_reasons(shifted) == get_undefined_reasons(centred)
    for name in SHIFT_INVARIANT:
        assert name not in get_undefined_reasons(shifted)
        assert get_engine_values(shifted)[name] == pytest.approx(
            get_engine_values(centred)[name], rel=1e-9
        )


def test_poisson_trend_on_unix_time_agrees_with_robust_errors():
    data = {"t": UNIX_TIME + 60 * INDEX, "z": NOISE, "y": COUNTS}
    also = ["hat_values", "vif", "anova_p"]
    result = verify_with_live_r(
        data=data, formula="y ~ t + z", family="poisson", vcov="HC1", also=also
    )
    assert result.verdict == "agree", result.differences


@pytest.mark.parametrize("family", [None, "gaussian"])
def test_unix_time_response_with_small_noise_is_neither_perfect_nor_constant(family):
    data = {"x": INDEX, "y": (UNIX_TIME + np.roll(NOISE, 5) / 20_000).round(6)}
    result = verify_with_live_r(data=data, formula="y ~ x", family=family)
    assert not get_undefined_reasons(result)
    assert get_engine_values(result)["sigma"] == pytest.approx(NOISE.std() / 20_000, rel=0.1)


def test_exact_line_in_doubles_is_a_perfect_fit():
    result = verify_with_live_r(data={"x": NOISE, "y": NOISE / 3 + 0.1}, formula="y ~ x")
    assert "perfect" in get_undefined_reasons(result)["t_values"]


def test_only_the_outlier_of_an_exact_line_has_undefined_dffits():
    data = {"t": UNIX_TIME + 60 * INDEX, "y": 2.0 * INDEX + (INDEX == 7)}
    dffits = (
        verify_with_live_r(data=data, formula="y ~ t", also="dffits")
        .fits[0]
        .reference.quantities["dffits"]
    )
    assert np.flatnonzero(dffits.undefined_mask).tolist() == [7]
    assert "no residual variance" in dffits.undefined_reason


def test_dffits_is_defined_at_a_leverage_near_1():
    case = {"formula": "deaths ~ poly(drivers, 2) * ns(fuel, df = 3)", "family": "gaussian(log)"}
    result = verify_with_live_r(data="MASS::road", **case, also="dffits")
    assert "dffits" not in get_undefined_reasons(result)
    assert get_engine_values(result)["dffits"][4] == pytest.approx(492.368, rel=1e-5)


def test_type_2_and_3_tests_of_raw_powers_match_orthogonal_polynomials():
    data = {"year": 1980 + INDEX, "g": GROUPS, "y": NOISE + INDEX / 20}
    raw, orthogonal = (
        verify_with_live_r(
            data=data, formula=f"y ~ poly(year, 3{option}) + g", also=["type2_f", "type3_f"]
        )
        for option in (", raw = TRUE", "")
    )
    assert raw.verdict == "agree", raw.differences
    expected = list(get_engine_values(orthogonal)["type2_f"].values())
    assert list(get_engine_values(raw, "r")["type2_f"].values()) == pytest.approx(
        expected, rel=1e-6
    )


def test_r_has_robust_errors_where_sandwich_cannot_invert_the_cross_products():
    data = {"t": UNIX_TIME + INDEX, "z": NOISE, "y": COUNTS, "g": GROUPS}
    vcov = {"type": "HC2", "cluster": "g"}
    result = verify_with_live_r(data=data, formula="y ~ t + z", family="poisson", vcov=vcov)
    assert result.verdict == "agree", result.differences
    assert np.isfinite(list(get_engine_values(result, "r")["robust_std_errors"].values())).all()


def test_robust_tests_of_a_nearly_perfect_glm_agree():
    x, z, noise = np.random.default_rng(2).normal(size=(3, 9000)).round(3)
    data = {"x": x, "z": z, "y": np.exp(1 + 0.3 * x - 0.2 * z + 1e-9 * noise)}
    result = verify_with_live_r(data=data, formula="y ~ x + z", family="Gamma(log)", vcov="HC1")
    assert result.verdict == "agree"

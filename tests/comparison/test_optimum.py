"""A mismatch between built-in engines has status 3 only for a reason that holds on the data."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from harness.engines.statsmodels.engine import StatsmodelsEngine

from support import SAMPLE_DATA, get_engine_values, verify_with_live_r

pytestmark = pytest.mark.live_r

# Cases that `fuzz` generated, each with the reason for its status 3, if any.
DEGENERATE_FITS = json.loads(Path(__file__).with_name("degenerate_fits.json").read_bytes())
SEVERAL_OPTIMA = {
    "data": {
        "x": [0.0, 0.1, 0.1, 0.9, -0.6, -1.1, -0.2, 2.0, -0.3, -0.9],
        "z": [-0.9, 0.2, 1.2, -0.7, 0.2, 0.3, 0.5, 0.2, 1.1, 0.7],
        "y": [0.33, 139.01, 0.08, 0.09, 8.6, 1.58, 0.67, 1.62, 4.27, 0.47],
    },
    "formula": "y ~ x + z",
    "family": "inverse.gaussian(log)",
}


def inject_fault(monkeypatch, statistic, change):
    begin = StatsmodelsEngine.start_fit

    def begin_with_fault(engine, prepared):
        result = begin(engine, prepared)()
        quantity = result.quantities[statistic]
        faulty = {statistic: replace(quantity, values=change(quantity.values))}
        return lambda: replace(result, quantities={**result.quantities, **faulty})

    monkeypatch.setattr(StatsmodelsEngine, "start_fit", begin_with_fault)


def test_several_stationary_points_are_unverified_until_start_selects_one():
    result = verify_with_live_r(**SEVERAL_OPTIMA)
    assert result.exit_status == 3
    (error,) = result.errors
    assert "several stationary points" in error.message
    start = json.loads(re.search(r"\[.*\]", error.hint)[0])
    assert verify_with_live_r(**SEVERAL_OPTIMA, start=start).verdict == "agree"


def test_another_optimum_in_r_does_not_excuse_a_fault_in_statsmodels(monkeypatch):
    inject_fault(monkeypatch, "std_errors", lambda values: values * 1.01)
    assert verify_with_live_r(**SEVERAL_OPTIMA).exit_status == 1


@pytest.mark.parametrize("family", ["Gamma(log)", "inverse.gaussian(log)", "gaussian(log)"])
@pytest.mark.parametrize(
    ("statistic", "change"),
    [
        ("coefficients", lambda values: values * 1.001),
        ("coefficients", lambda values: values * 100),
        ("coefficients", lambda values: np.append(values[:-1], np.nan)),
        ("deviance", lambda values: values * 1.01),
        ("anova_deviance", lambda values: values * 1.01),
        ("anova_deviance", lambda values: values * np.nan),
    ],
)
def test_a_fault_in_statsmodels_is_a_difference(monkeypatch, family, statistic, change):
    inject_fault(monkeypatch, statistic, change)
    result = verify_with_live_r(
        data=SAMPLE_DATA, formula="y ~ x + z", family=family, also="anova_deviance"
    )
    assert result.exit_status == 1, result.errors


def test_a_redundant_column_that_rounding_hides_is_unverified():
    generator = np.random.default_rng(0)
    large, small = generator.integers(10**6, 10**9, 12), generator.integers(1, 100, 12)
    data = {"a": large, "b": large + small, "c": small, "y": generator.normal(size=12).round(2)}
    result = verify_with_live_r(data=data, formula="y ~ a + b + c", family="gaussian")
    assert result.exit_status == 3
    assert "c is collinear with the earlier columns" in result.errors[-1].message


@pytest.mark.parametrize("name", DEGENERATE_FITS)
def test_degenerate_fits_agree_or_have_a_reason(name):
    reason = DEGENERATE_FITS[name]["reason"]
    result = verify_with_live_r(**DEGENERATE_FITS[name]["case"])
    assert result.exit_status == (3 if reason else 0), (result.errors, result.differences)
    assert reason in "".join(error.message for error in result.errors)


@pytest.mark.parametrize("name", ["slow scoring", "slow scoring with large responses"])
def test_r_reaches_the_optimum_where_scoring_is_slow(name):
    result = verify_with_live_r(**DEGENERATE_FITS[name]["case"])
    expected = get_engine_values(result)["coefficients"]
    actual = get_engine_values(result, "r")["coefficients"]
    assert actual == pytest.approx(expected, rel=1e-10, abs=0, nan_ok=True)


@pytest.mark.parametrize("statistic", ["deviance", "residuals", "pearson_residuals"])
@pytest.mark.parametrize(
    "name",
    ["saturated Tweedie fit with separated zeros", "weighted Tweedie fit with zeros at R's floor"],
)
def test_error_within_four_decimals_is_a_difference_under_separation(name, statistic):
    case = DEGENERATE_FITS[name]["case"]
    exact = verify_with_live_r(**case).fits[0].reference.quantities[statistic].values
    is_changed = np.arange(len(exact)) == min(1, len(exact) - 1)  # Row 2 is not separated.

    def verify_with_error(error):
        def fit_with_error(problem):
            return {statistic: np.squeeze(exact + error * is_changed).tolist()}

        fit_with_error.families = ["tweedie"]
        return verify_with_live_r(**case, engines=fit_with_error, in_process=True)

    assert verify_with_error(1e-7).verdict == "agree"
    assert [each.statistic for each in verify_with_error(4e-5).differences] == [statistic]


@pytest.mark.parametrize(
    ("family", "y"),
    [
        ("gaussian", [0, 0, 0, 0, 0]),
        ("gaussian", [2, 4, 6, 8, 10]),
        ("gaussian(log)", [1, 1, 1, 1, 1]),
        ("Gamma(log)", [1, 1, 1, 1, 1]),
        ("quasipoisson", [1, 1, 1, 1, 1]),
        ("poisson", [1, 1, 1, 1, 1]),
        ("tweedie(1.5, 0)", [1, 1, 1, 1, 1]),
        ("gaussian(log)", [1 + 1e-12, 1, 1 - 3e-12, 1 + 2e-12, 1]),
        ("quasibinomial", [0.5 + 1e-12, 0.5, 0.5 - 3e-12, 0.5, 0.5]),
    ],
)
def test_perfect_glm_fit_agrees(family, y):
    result = verify_with_live_r(data={"x": [1, 2, 3, 4, 5], "y": y}, formula="y ~ x", family=family)
    assert (result.verdict, result.errors) == ("agree", ())

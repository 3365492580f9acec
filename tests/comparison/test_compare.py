"""The harness can fail: each deliberately wrong engine is caught, and blamed."""

import math
from dataclasses import replace

import numpy as np
import pytest

import harness
from harness.casefile.reader import build_case
from harness.comparison.results import CaseResult, FitResult
from harness.engines.native.engine import NativeEngine
from harness.engines.r.engine import LiveREngine
from harness.engines.statsmodels.engine import StatsmodelsEngine
from harness.statistics.catalogue import STATISTICS
from harness.statistics.definition import Axis

from support import (
    SAMPLE_DATA,
    evaluate_in_r,
    fit_lm_qr,
    get_cause_texts,
    get_engine_values,
    get_invalid_case_message,
    to_plain_values,
    verify_with_live_r,
)

FULL = {
    "data": SAMPLE_DATA,
    "formula": "y ~ x + h + m",
    "test": SAMPLE_DATA,
    "folds": [1, 1, 2, 2] * 4,
}
ALWAYS = list(build_case(FULL).models[""].statistics)
ENGINES = {"native": NativeEngine, "statsmodels": StatsmodelsEngine, "r": LiveREngine}


@pytest.fixture
def inject_fault(monkeypatch):
    """Makes one of our own engines wrong."""

    def spoil(engine, change):
        original_start_fit = ENGINES[engine].start_fit

        def begin(self, prepared):
            answer = original_start_fit(self, prepared)()
            values = to_plain_values(answer)
            change(values)
            quantities = {
                name: replace(
                    answer.quantities[name],
                    values=np.array(list(v.values()) if isinstance(v, dict) else v, float, ndmin=1),
                    labels=tuple(v) if isinstance(v, dict) else (),
                )
                for name, v in values.items()
            }
            return lambda: replace(answer, quantities=quantities)

        monkeypatch.setattr(ENGINES[engine], "start_fit", begin)

    return spoil


def shift_statistic(name, by):
    def change(values):
        if STATISTICS[name].axis is Axis.NONE:
            values[name] += by
        else:
            values[name][-1 if name == "residuals" else list(values[name])[-1]] += by

    return change


@pytest.mark.live_r
@pytest.mark.parametrize(("error", "verdict"), [(2.6e-5, "differ"), (2.4e-5, "agree")])
def test_engines_with_opposite_errors_are_compared_with_each_other(inject_fault, error, verdict):
    inject_fault("statsmodels", shift_statistic("aic", error))
    inject_fault("r", shift_statistic("aic", -error))
    assert verify_with_live_r(**FULL).verdict == verdict


@pytest.mark.live_r
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ALWAYS)
def test_error_in_fourth_decimal_is_a_difference(inject_fault, engine, name):
    inject_fault(engine, shift_statistic(name, 1e-4))
    result = verify_with_live_r(**FULL)
    (difference,) = result.differences
    assert (result.verdict, result.exit_status) == ("differ", 1)
    assert (difference.statistic, difference.outlier, difference.additional_count) == (
        name,
        engine,
        0,
    )
    assert difference.off == (("statsmodels", "r") if engine == "native" else (engine,))
    assert difference.gap == pytest.approx(1e-4)
    elements = {"number": "", "by row": "row 16"}
    assert difference.element == elements.get(STATISTICS[name].axis.value, "m")


@pytest.mark.live_r
@pytest.mark.parametrize("name", ALWAYS)
@pytest.mark.parametrize("fault", ["dropped", "NaN"])
def test_dropped_or_nan_statistic_is_a_difference(inject_fault, name, fault):
    inject_fault(
        "statsmodels", shift_statistic(name, math.nan) if fault == "NaN" else lambda v: v.pop(name)
    )
    (difference,) = verify_with_live_r(**FULL).differences
    assert (difference.statistic, difference.outlier, difference.gap) == (
        name,
        "statsmodels",
        math.inf,
    )
    assert (difference.values["statsmodels"] is None) == (fault == "dropped")


@pytest.mark.live_r
@pytest.mark.parametrize(
    "change",
    [
        lambda values: values["coefficients"].pop("x"),
        lambda values: values["coefficients"].pop("I(2 * x)"),
        lambda values: values["coefficients"].update(extra=math.nan),
        lambda values: values["coefficients"].update({"I(2 * x)": 0.0}),
        lambda values: values.update(coefficients=dict(reversed(values["coefficients"].items()))),
        lambda values: values.update(anova_ss={"z": values["anova_ss"]["x"]}),
        lambda values: values.update(residuals=values["residuals"][:-1]),
        lambda values: values["anova_ss"].update({"I(2 * x)": 0.0}),
    ],
)
def test_wrong_names_order_or_length_is_a_difference(inject_fault, change):
    inject_fault("r", change)
    (difference,) = verify_with_live_r(data=SAMPLE_DATA, formula="y ~ x + I(2 * x)").differences
    assert difference.off == ("r",)


@pytest.mark.live_r
@pytest.mark.parametrize("unit", [1, 1e-3, 1e-9, 1e9])
@pytest.mark.parametrize("level", [0, 1e6])
def test_wrong_denominator_is_diagnosed_at_any_scale(inject_fault, unit, level):
    inject_fault("r", lambda values: values.update(mse=values["sse"] / (values["n"] - 1)))
    result = verify_with_live_r(
        observed=[(level + y) * unit for y in SAMPLE_DATA["y"]], predicted=level * unit
    )
    assert get_cause_texts(result) == ["R matches SSE divided by n - 1"]


@pytest.mark.live_r
def test_every_pair_is_compared(inject_fault):
    inject_fault("r", shift_statistic("mse", 4e-5))
    inject_fault("statsmodels", shift_statistic("mse", -3e-5))
    (difference,) = verify_with_live_r(**FULL).differences
    assert (difference.off, difference.outlier) == (("r",), "r")
    assert difference.gap == pytest.approx(7e-5)


@pytest.mark.live_r
def test_there_is_no_outlier_when_all_differ(inject_fault):
    inject_fault("r", shift_statistic("mse", 1))
    inject_fault("statsmodels", shift_statistic("mse", -1))
    (difference,) = verify_with_live_r(**FULL).differences
    assert (difference.off, difference.outlier, difference.gap) == (
        ("statsmodels", "r"),
        None,
        pytest.approx(2),
    )


@pytest.mark.live_r
def test_the_worst_row_is_shown_and_the_rest_counted(inject_fault):
    def change(values):
        values["residuals"][:3] += [0.1, 0.3, 0.2]

    inject_fault("r", change)
    (difference,) = verify_with_live_r(**FULL).differences
    assert (difference.element, difference.additional_count) == ("row 3", 2)  # row 2 is incomplete


@pytest.mark.live_r
def test_compared_count_does_not_depend_on_the_verdict(inject_fault):
    case = {"observed": [1, 2, 4], "predicted": 2}
    assert verify_with_live_r(**case).fits[0].compared_count == 3 * (4 + 3)
    inject_fault("r", shift_statistic("mse", 1))
    assert verify_with_live_r(**case).fits[0].compared_count == 3 * (4 + 3)


def test_a_result_that_compared_nothing_is_not_a_pass():
    assert CaseResult(None, "a").verdict == "unverified"
    assert CaseResult(None, "a", fits=[FitResult("", {})]).exit_status == 3
    assert not harness.Report([])


@pytest.mark.live_r
def test_large_value_rule_is_reported(inject_fault):
    inject_fault("r", shift_statistic("sse", 1))
    result = verify_with_live_r(observed=[1e6, -1e6], predicted=0)
    assert result.verdict == "agree"
    assert result.fits[0].notes == ("the guard for huge values (10 digits) was used for sse",)


@pytest.mark.live_r
def test_an_undefined_statistic_is_not_compared_but_cannot_be_expected():
    case = {"data": {"y": [3, 5, 7, 9], "x": [1, 2, 3, 4]}, "formula": "y ~ x"}
    assert "perfect" in verify_with_live_r(**case).fits[0].reference.undefined_reasons["aic"]
    assert verify_with_live_r(**case, expect={"aic": "NA"}).verdict == "agree"
    (difference,) = verify_with_live_r(**case, expect={"aic": -250}).differences
    assert "undefined" in difference.causes[0].text


@pytest.mark.live_r
def test_expect_is_checked_against_every_engine(inject_fault):
    case = {"observed": [1, 2], "predicted": {"A": 0, "B": 1}}
    assert (
        verify_with_live_r(**case, expect={"mse": {"A": 2.5, "B": 0.5}, "n": 2}).verdict == "agree"
    )
    (difference,) = verify_with_live_r(**case, expect={"residuals": {"B": [0, 3]}}).differences
    assert (difference.element, difference.gap, len(difference.off)) == ("row 2", 2, 3)
    inject_fault("r", shift_statistic("mse", 3e-5))
    (difference,) = verify_with_live_r(**case, expect={"mse": {"A": 2.49997}}).differences
    assert difference.off == ("r",)


@pytest.mark.live_r
def test_expected_coefficients_by_name_spacing_or_position():
    case = {"data": {"y": [1, 3, 5, 8], "x": [0, 1, 2, 3]}, "formula": "y ~ I(x + 0) + x"}
    for expected in ({"I(x+0)": 2.3, "x": "NA"}, [0.8, 2.3, "NA"]):
        assert verify_with_live_r(**case, expect={"coefficients": expected}).verdict == "agree"
    (difference,) = verify_with_live_r(**case, expect={"coefficients": {"x": 0}}).differences
    assert (difference.element, difference.gap) == ("x", math.inf)
    assert "no 'z'" in get_invalid_case_message(
        verify_with_live_r(**case, expect={"coefficients": {"z": 0}})
    )


KNOWN = {"engine": "statsmodels", "statistics": ["aic"], "reason": "it does not count sigma"}


@pytest.mark.live_r
def test_a_known_difference_passes_and_covers_only_itself(inject_fault):
    aic = get_engine_values(verify_with_live_r(**FULL))["aic"]
    inject_fault("statsmodels", shift_statistic("aic", -2))
    result = verify_with_live_r(**FULL, known=KNOWN, expect={"aic": aic})
    assert (result.verdict, result.exit_status) == ("known", 0)
    assert [difference.known for difference in result.differences] == [KNOWN["reason"]]
    assert verify_with_live_r(**FULL, known=KNOWN, expect={"aic": aic - 2}).verdict == "differ"
    assert verify_with_live_r(**FULL, known=KNOWN | {"engine": "r"}).verdict == "differ"
    assert (
        verify_with_live_r(**FULL, known=KNOWN | {"statistics": ["aic", "bic"]}).verdict == "differ"
    )
    inject_fault("r", shift_statistic("aic", 1))
    assert verify_with_live_r(**FULL, known=KNOWN).verdict == "differ"


@pytest.mark.live_r
def test_a_known_difference_fails_once_it_is_gone(inject_fault):
    assert "no longer differs in aic" in verify_with_live_r(**FULL, known=KNOWN).outdated[0]
    inject_fault("r", shift_statistic("aic", 1))
    assert verify_with_live_r(**FULL, known=[KNOWN, KNOWN | {"engine": "r"}]).verdict == "differ"


@pytest.mark.live_r
def test_a_known_difference_of_an_absent_engine_is_noted():
    result = verify_with_live_r(**FULL, known=KNOWN | {"engine": "mine:fit"})
    assert result.verdict == "agree"
    assert "did not take part" in result.notes[-1]


@pytest.mark.live_r
@pytest.mark.subprocess
def test_external_engine_may_omit_only_aliased_values():
    case = {"data": SAMPLE_DATA, "formula": "y ~ x + I(2 * x)"}
    exact = get_engine_values(verify_with_live_r(**case))
    kept = {name: exact["coefficients"][name] for name in ("x", "(Intercept)")}
    anova = [exact["anova_ss"]["x"], 0]
    assert (
        verify_with_live_r(
            **case, engines=lambda _: {"coefficients": kept, "anova_ss": anova}
        ).verdict
        == "agree"
    )
    for wrong in (
        {"coefficients": {"x": kept["x"]}},
        {"anova_ss": [anova[0], 1]},
        {"anova_ss": [0, 0]},
    ):
        assert verify_with_live_r(**case, engines=lambda _, wrong=wrong: wrong).verdict == "differ"
    assert (
        verify_with_live_r(**case, engines=fit_lm_qr).fits[0].compared_count
        > verify_with_live_r(**case).fits[0].compared_count
    )


@pytest.mark.live_r
@pytest.mark.parametrize("exact", [0, -7, 7])
def test_engine_with_larger_of_two_opposite_errors_is_reported(inject_fault, exact):
    inject_fault("r", shift_statistic("residuals", -3e-5))
    inject_fault("statsmodels", shift_statistic("residuals", 4e-5))
    # At zero the small-value guard applies, so both miss.
    (difference,) = verify_with_live_r(observed=[1, exact], predicted=0).differences
    assert difference.off == (("statsmodels",) if exact else ("statsmodels", "r"))


def test_one_of_two_engines_is_no_outlier(inject_fault):
    inject_fault("statsmodels", shift_statistic("mse", 1))
    result = harness.verify(observed=[1, 2], predicted=0, r="recorded").cases[0]
    assert (result.verdict, result.differences[0].outlier) == ("unverified", None)


@pytest.mark.live_r
def test_large_value_rule_is_reported_for_a_single_element(inject_fault):
    inject_fault("r", shift_statistic("residuals", 0.01))
    assert (
        "used for residuals" in verify_with_live_r(observed=[1, 1e9], predicted=0).fits[0].notes[0]
    )


@pytest.mark.live_r
def test_extra_expected_value_is_invalid_input():
    result = verify_with_live_r(observed=[1, 2], predicted=0, expect={"residuals": [1, 2, 3]})
    assert "more values" in get_invalid_case_message(result)


@pytest.mark.live_r
@pytest.mark.subprocess
def test_expect_reports_largest_gap_and_ignores_omitted_statistics(inject_fault):
    inject_fault("r", shift_statistic("mse", 1))
    case = {"observed": [1, 2], "predicted": 0, "engines": lambda _: {"n": 2}}
    (_, missed) = verify_with_live_r(**case, expect={"mse": 2}).differences
    assert (missed.gap, missed.off) == (1.5, ("native", "statsmodels", "r"))
    assert missed.rounding_bound_ratio > 1e9


@pytest.mark.live_r
def test_an_expected_element_of_an_undefined_statistic_is_named():
    case = {"data": {"y": [3, 5, 7], "x": [1, 2, 3]}, "formula": "y ~ x"}
    assert verify_with_live_r(**case, expect={"t_values": {"x": 1}}).differences[0].element == "x"


@pytest.mark.live_r
def test_known_entry_is_outdated_even_if_every_engine_has_one(inject_fault):
    inject_fault("r", shift_statistic("aic", 1))
    result = verify_with_live_r(**FULL, known=[KNOWN | {"engine": engine} for engine in ENGINES])
    assert [line.split()[1] for line in result.outdated] == ["native", "statsmodels"]


def test_case_is_unverified_if_any_part_is():
    mixed = [harness.InvalidInputError("a"), harness.VerificationError("b")]
    assert CaseResult(None, "a", errors=mixed).verdict == "unverified"
    fits = [FitResult("A", {}, [], compared_count=3), FitResult("B", {}, [])]
    assert CaseResult(None, "a", fits=fits).verdict == "unverified"


@pytest.mark.live_r
@pytest.mark.parametrize(("value", "verdict"), [("NA", "agree"), (0.5, "differ")])
def test_one_undefined_element_can_be_expected_only_as_na(value, verdict):
    data = {"y": [1, 2, 4, 7, 5], "g": list("aaaab")}  # The last row has leverage 1.
    cooks = [*evaluate_in_r("cooks.distance(lm(y ~ g))[1:4]", **data).tolist(), value]
    assert (
        verify_with_live_r(data=data, formula="y ~ g", expect={"cooks_distance": cooks}).verdict
        == verdict
    )

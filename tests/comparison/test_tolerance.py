import pytest

import harness
from harness.engines.statsmodels.registry import StatsmodelsHandler

from support import (
    CASES_DIRECTORY,
    SAMPLE_DATA,
    fit_lm_qr,
    get_cause_texts,
    get_invalid_case_message,
    verify_with_live_r,
)


def create_scaled_engine(factor, name="residual_mse"):
    def fit(problem):
        values = fit_lm_qr(problem)
        return values | {name: values[name] * factor}

    return fit


def verify_engine(engine, **keys):
    return verify_with_live_r(
        data=SAMPLE_DATA, formula="y ~ x + g", engines=engine, in_process=True, **keys
    )


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("factor", "options", "verdict"),
    [
        (1 + 1e-9, {}, "agree"),
        (1 + 1e-9, {"rtol": 1e-10}, "differ"),
        (1 + 1e-11, {"rtol": 1e-10}, "agree"),
        (1.01, {}, "differ"),
        (1.01, {"rtol": 0.02}, "agree"),
        (1.01, {"rtol": 0.005}, "differ"),
        (1.01, {"atol": 1}, "agree"),
        (float("nan"), {"atol": 1e9}, "differ"),
        (1.01, {"tolerance": {"rtol": 0.02}}, "agree"),
        (1.01, {"tolerance": {"rtol": 0.02, "statistics": "sse"}}, "differ"),
        (1.01, {"tolerance": {"rtol": 0.02, "engine": "other:thing"}}, "differ"),
        (1.01, {"tolerance": {"rtol": 0.02, "engine": "lib.py:fit"}, "rtol": 1e-9}, "agree"),
        (1.01, {"tolerance": [{"rtol": 1, "statistics": "residual_mse"}, {"rtol": 1e-9}]}, "agree"),
    ],
)
def test_a_tolerance_tightens_and_loosens(factor, options, verdict):
    assert verify_engine(create_scaled_engine(factor), **options).verdict == verdict


@pytest.mark.live_r
@pytest.mark.parametrize("step", [1, -1], ids=["in order", "reversed"])
@pytest.mark.parametrize(
    ("engine_rtol", "statistic_rtol", "verdict"), [(1e-9, 0.02, "agree"), (0.02, 1e-9, "differ")]
)
def test_statistic_tolerance_overrides_engine_tolerance(engine_rtol, statistic_rtol, verdict, step):
    entries = [
        {"engine": "fit", "rtol": engine_rtol},
        {"statistics": "residual_mse", "rtol": statistic_rtol},
    ]
    assert verify_engine(create_scaled_engine(1.01), tolerance=entries[::step]).verdict == verdict


@pytest.mark.live_r
def test_the_report_shows_the_tolerance():
    report = harness.verify(
        data=SAMPLE_DATA,
        formula="y ~ x",
        engines=create_scaled_engine(1 + 1e-9),
        in_process=True,
        rtol=1e-10,
    )
    for text in (report.to_text(), report.to_markdown(), report.to_junit(), report.to_html()):
        assert "beyond the tolerance rtol=1e-10, atol=0" in text
    assert "is off by more than rounding explains" in get_cause_texts(report.cases[0])[0]
    (case,) = report.to_dict()["cases"]
    assert case["engines"]["fit"]["tolerance"]["sse"] == {"rtol": 1e-10, "atol": 0}
    assert case["notes"] == ["fit is held to the tolerance rtol=1e-10, atol=0"]


@pytest.mark.live_r
def test_a_loose_tolerance_covers_expect_for_the_engine_alone():
    assert (
        verify_engine(
            create_scaled_engine(1.01, "df_residual"), rtol=0.1, expect={"df_residual": 12}
        ).verdict
        == "agree"
    )
    assert verify_engine(fit_lm_qr, rtol=0.1, expect={"df_residual": 12.5}).verdict == "differ"


@pytest.mark.live_r
def test_tolerance_does_not_apply_to_builtin_engines(monkeypatch):
    compute_statistics = StatsmodelsHandler.compute_statistics
    monkeypatch.setattr(
        StatsmodelsHandler,
        "compute_statistics",
        lambda *arguments: compute_statistics(*arguments) | {"n": 17},
    )
    result = verify_engine(fit_lm_qr, rtol=1, tolerance={"atol": 5})
    assert [(d.statistic, d.off) for d in result.differences] == [("n", ("statsmodels",))]


@pytest.mark.parametrize(
    ("tolerance", "message"),
    [
        ({"engine": "statsmodels", "rtol": 1}, "is built in"),
        ({"engine": "R", "rtol": 1}, "is built in"),
        ({"statistics": "mse"}, "needs `rtol` or `atol`"),
        (1e-8, "needs `rtol` or `atol`"),
        ({"rtol": -1}, "0 or more"),
        ({"rtol": "1%"}, "finite number"),
        ({"rtoll": 1}, "did you mean 'rtol'"),
        ({"rtol": 1, "statistics": "msee"}, "did you mean 'mse'"),
    ],
)
def test_a_bad_tolerance_is_refused(tolerance, message):
    assert message in get_invalid_case_message(verify_engine((), tolerance=tolerance))


@pytest.mark.parametrize("size", [-1, float("nan"), float("inf"), "1"])
def test_a_bad_option_is_refused(size):
    with pytest.raises(harness.InvalidInputError, match="finite number"):
        harness.verify(CASES_DIRECTORY / "tutorials/leaf.yaml", atol=size)


@pytest.mark.live_r
@pytest.mark.parametrize(("factor", "verdict"), [(1.001, "known"), (999, "differ"), (1, "differ")])
def test_a_known_difference_may_be_bounded(factor, verdict):
    known = {"engine": "fit", "statistics": "residual_mse", "reason": "last digit", "rtol": 0.01}
    result = verify_engine(create_scaled_engine(factor), known=known)
    assert result.verdict == verdict
    assert bool(result.outdated) == (factor == 1)
    assert [bool(d.exceeded_bound) for d in result.differences] == [factor == 999] * (factor != 1)

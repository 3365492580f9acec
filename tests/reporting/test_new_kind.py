"""Reports and lessons for a kind of model, or a statistic, that has no module of its own here."""

from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

import harness
from harness.errors import InvalidInputError
from harness.models.spec import InferenceOptions, ModelSpec
from harness.reporting.explanation import Explanation
from harness.reporting.table_layouts import build_table_layouts
from harness.statistics.capabilities import Capability
from harness.statistics.catalogue import GROUP_BY_STATISTIC, STATISTICS
from harness.statistics.definition import Axis, StatisticDefinition, StatisticGroup
from harness.teaching.display_names import format_statistic_name

from support import CASES_DIRECTORY, SAMPLE_DATA, fit_lm_qr


@dataclass(frozen=True, eq=False)
class CustomSpec(ModelSpec):
    name = "custom"
    capabilities = frozenset({Capability.RESIDUALS, Capability.COEFFICIENTS, Capability.COVARIANCE})

    @classmethod
    def read_settings(cls, reader):
        return cls()

    def get_inference_options(self):
        return InferenceOptions(coefficients_use_t=False)


def fit_with_bias(problem):
    return {"coefficients": fit_lm_qr(problem)["coefficients"] + 1}


@pytest.fixture(scope="module")
def custom_result():
    """Return the failing result of an `lm`, relabelled and restricted to a `CustomSpec`."""
    (result,) = harness.verify(
        data=SAMPLE_DATA, formula="y ~ x", engines=fit_with_bias, in_process=True
    ).cases
    model = replace(result.case.models[""], spec=CustomSpec())
    (fit,) = result.fits
    engine_results = {
        engine: replace(
            each, quantities={n: q for n, q in each.quantities.items() if n in model.statistics}
        )
        for engine, each in fit.engine_results.items()
    }
    fit = replace(fit, engine_results=engine_results, references={})
    return replace(result, case=replace(result.case, models={"": model}), fits=(fit,))


@pytest.mark.live_r
def test_explain_rejects_a_kind_without_a_lesson(custom_result):
    with pytest.raises(InvalidInputError, match="`explain` does not support custom models"):
        Explanation(custom_result.case)


@pytest.mark.live_r
def test_every_report_format_shows_the_difference(custom_result):
    report = harness.Report([custom_result])
    failure = ElementTree.fromstring(report.to_junit()).find(".//failure")
    for text in (
        report.to_text(verbose=True),
        report.to_markdown(),
        report.to_html(),
        failure.text,
    ):
        assert "coefficients[" in text
        assert "residual MSE" not in text
    assert report.to_dict()["cases"][0]["differences"][0]["statistic"] == "coefficients"


@pytest.mark.live_r
def test_table_headings_follow_the_inference_options(custom_result):
    text = harness.Report([custom_result]).to_text(verbose=True)
    assert "Pr(>|z|)" in text
    assert "t value" not in text


@pytest.mark.live_r
@pytest.mark.parametrize("script_limit", [0, 1])
def test_run_page_omits_the_lesson_and_the_script(custom_result, monkeypatch, script_limit):
    monkeypatch.setattr("harness.reporting.html.run_page.MAX_SCRIPTS", script_limit)
    html = harness.Report([replace(custom_result, path=Path("custom.yaml"))]).to_html()
    assert "Reproduce it" in html
    assert "Python that gives" not in html
    assert "<summary>Lesson" not in html
    assert "r-parity explain" not in html


@pytest.mark.live_r
def test_statistic_without_a_layout_gets_a_table_for_its_axis(custom_result, monkeypatch):
    statistic = StatisticDefinition("shrinkage", "Estimate / unpenalised one", Axis.COEFFICIENT)
    monkeypatch.setitem(STATISTICS, "shrinkage", statistic)
    monkeypatch.setitem(GROUP_BY_STATISTIC, "shrinkage", StatisticGroup("penalty", (statistic,)))
    layouts = build_table_layouts(custom_result.case.models[""])
    assert layouts["penalty, by coefficient"] == {"shrinkage": "shrinkage"}


def test_new_statistic_is_displayed_by_its_catalogue_title(monkeypatch):
    statistic = StatisticDefinition("worst_e", "Largest absolute error", title="maximum error")
    monkeypatch.setitem(STATISTICS, "worst_e", statistic)
    assert format_statistic_name("worst_e") == "maximum error"


def test_explain_prints_the_catalogue_definition_of_an_untaught_statistic(cli):
    output = cli("explain", CASES_DIRECTORY / "tutorials/leaf.yaml", "--statistic", "mae").stdout
    assert "Asked for: the mean absolute error is 0." in output
    assert output.endswith(f" g. Definition: {STATISTICS['mae'].definition}.\n")

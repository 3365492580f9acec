"""Reports count the cases on which each external engine was checked, and `require` enforces it."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest

import harness

from support import fit_lm_qr

TABLE = "data: {x: [1, 2, 3, 4, 5], z: [0, 1, 1, 0, 2], y: [1, 0, 3, 2, 6]}\n"
ENGINE = """
    import harness, numpy as np

    def fit(problem):
        if problem.X.shape[1] > 2:
            raise harness.Unsupported("one predictor only")
        return {"coefficients": np.linalg.lstsq(problem.X, problem.y)[0]}
"""


@pytest.fixture
def cases(write):
    return {
        "simple": write("cases/simple.yaml", TABLE + "formula: y ~ x"),
        "multiple": write("cases/multiple.yaml", TABLE + "formula: y ~ x + z"),
        "poisson": write("cases/poisson.yaml", TABLE + "formula: y ~ x\nfamily: poisson"),
    }


def simple_fit(problem):
    if problem.X.shape[1] > 2:
        raise harness.Unsupported("one predictor only")
    return {"coefficients": fit_lm_qr(problem)["coefficients"]}


@pytest.mark.live_r
def test_every_report_counts_checked_declined_and_not_offered_cases(cases):
    report = harness.verify(cases.values(), engines=simple_fit, in_process=True)
    assert report.exit_status == 0
    summary = "1 case checked, 1 declined, 1 not offered (2 values compared)"
    for text in (report.to_text(), report.to_html(), report.to_markdown(), report.to_junit()):
        assert summary in text
    assert "simple_fit was not offered this case: its `families`" in report.to_text()
    counts = {"checked": 1, "declined": 1, "not_offered": 1, "failed": 0}
    assert report.to_dict()["engines"] == {"simple_fit": counts}
    assert [case["not_offered"] for case in report.to_dict()["cases"]] == [[], [], ["simple_fit"]]


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("engines", "skipped"),
    [([simple_fit], ["multiple", "poisson"]), ([simple_fit, fit_lm_qr], ["poisson"])],
)
def test_junit_skips_a_case_that_checked_no_external_engine(cases, engines, skipped):
    report = harness.verify(cases.values(), engines=engines, in_process=True)
    suite = ElementTree.fromstring(report.to_junit()).find("testsuite")
    assert [test.get("name") for test in suite.findall("testcase[skipped]")] == skipped
    assert suite.get("skipped") == str(len(skipped))


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("names", "required", "exit_status", "message"),
    [
        (["simple"], "coefficients", 0, "1 agree"),
        (["simple"], ["coefficients", "hat_values"], 3, "did not return `hat_values`"),
        (["simple"], "model_matrix", 3, "did not return `model_matrix`"),
        (["simple", "multiple"], "coefficients", 3, "declined: one predictor only"),
        (["simple", "poisson"], "coefficients", 3, "was not offered"),
        (["simple"], "null_deviance", 2, "applies to none of these cases"),
    ],
)
def test_require_fails_unless_the_statistic_is_returned(
    cases, names, required, exit_status, message
):
    paths = [cases[name] for name in names]
    report = harness.verify(paths, engines=simple_fit, require=required, in_process=True)
    assert report.exit_status == exit_status
    assert message in report.to_text()


@pytest.mark.live_r
def test_require_ignores_a_case_to_which_the_statistic_does_not_apply(cases):
    assert harness.verify(cases.values(), engines=fit_lm_qr, require="r_squared", in_process=True)


@pytest.mark.live_r
def test_require_is_not_excused_by_a_baseline(cases, tmp_path):
    def fit(problem):
        return fit_lm_qr(problem) if problem.X.shape[1] == 2 else 1 / 0

    paths = [cases["simple"], cases["multiple"]]
    options = {"engines": fit, "baseline": tmp_path / "baseline.json", "in_process": True}
    assert harness.verify(paths, **options, update_baseline=True)
    assert harness.verify(paths, **options, require="sse").exit_status == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [({"require": "mse"}, "none is named"), ({"require": "msee", "engines": fit_lm_qr}, "'mse'")],
)
def test_invalid_require_is_refused(cases, options, message):
    with pytest.raises(harness.InvalidInputError, match=message):
        harness.verify(cases["simple"], **options)


@pytest.mark.subprocess
@pytest.mark.usefixtures("cases")
def test_pytest_counts_cases_and_applies_parity_require(write, tmp_path):
    def run_pytest(*arguments):
        command = [sys.executable, "-m", "pytest", "-q", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    write("port.py", ENGINE)
    write("pytest.ini", "[pytest]\nparity_cases = cases\nparity_engine = port:fit\n")
    output = run_pytest()
    assert "1 passed, 2 skipped" in output
    assert "port:fit: 1 case checked, 1 declined, 1 not offered" in output
    assert "2 failed, 1 passed" in run_pytest("-o", "parity_require=coefficients")

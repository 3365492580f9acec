"""The JSON and JUnit reports contain every difference and error that sets the exit status."""

from xml.etree import ElementTree

import pytest

import harness

from support import CASES_DIRECTORY

pytestmark = pytest.mark.live_r

CASE = {"observed": [1, 4], "predicted": 2, "in_process": True}


def fit_incorrectly(problem):
    return {"mse": 3.0, "sse": 6.0, "n": 2}


def raise_unsupported(problem):
    raise harness.Unsupported


def raise_value_error(problem):
    raise ValueError("no")


def test_json_lists_every_difference_and_the_values_of_each_engine():
    (case,) = harness.verify(**CASE, engines=fit_incorrectly).to_dict()["cases"]
    assert case["engines"]["fit_incorrectly"]["values"] == {"mse": 3, "sse": 6, "n": 2}
    assert case["engines"]["r"]["values"]["mse"] == pytest.approx(2.5)
    differences = [(d["statistic"], d["off"], d["gap"], d["known"]) for d in case["differences"]]
    assert differences == [
        ("mse", ["fit_incorrectly"], pytest.approx(0.5), None),
        ("sse", ["fit_incorrectly"], pytest.approx(1), None),
    ]


@pytest.mark.parametrize(
    ("options", "status", "failures", "errors"),
    [
        ({}, 0, 0, 0),
        ({"engines": fit_incorrectly}, 1, 1, 0),
        ({"expect": {"mse": "x"}}, 2, 0, 1),
        ({"engines": raise_value_error}, 3, 0, 1),
        ({"engines": raise_unsupported}, 3, 0, 1),  # an error of the run, whose one case agrees
    ],
)
def test_json_and_junit_reflect_the_exit_status(options, status, failures, errors):
    report = harness.verify(**CASE, **options)
    assert report.to_dict()["exit_status"] == report.exit_status == status
    (suite,) = ElementTree.fromstring(report.to_junit())
    assert (int(suite.get("failures")), int(suite.get("errors"))) == (failures, errors)


def test_recording_notice_appears_only_for_recorded_results():
    live = harness.verify(**CASE, engines=fit_incorrectly)
    assert "R was not run" not in live.to_text()
    assert (
        "R was not run"
        in harness.verify(CASES_DIRECTORY / "tutorials/leaf.yaml", r="recorded").to_text()
    )

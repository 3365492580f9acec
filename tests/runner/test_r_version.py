"""The definitions are those of the R that answers, here from recordings of R 4.5 and R 4.6."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import harness
from harness.engines.r.session import RSession

from support import get_cause_texts, get_engine_values

MEASURES = ("standardized_residuals", "studentized_residuals", "dffits")
CAUSE_BY_VERSION = {"4.5": "the definition before R 4.6", "4.6": "the definition in R 4.6"}
VERSION_PAIRS = [("4.5", "4.6"), ("4.6", "4.5")]


@pytest.fixture
def case_path(tmp_path):
    return shutil.copytree(Path(__file__).with_name("two-versions"), tmp_path / "c") / "gamma.yaml"


def verify_recorded(path, *versions, **options):
    return harness.verify(path, r="recorded", r_versions=versions, **options).cases[0]


def read_r_measures(path, version):
    values = get_engine_values(verify_recorded(path, version, also="dffits"), "r")
    return {name: values[name] for name in MEASURES}


@pytest.mark.parametrize("versions", [(), ("4.5",), ("4.6",), *VERSION_PAIRS])
def test_engines_follow_the_first_r(case_path, versions):
    result = verify_recorded(case_path, *versions, also="dffits")
    assert result.verdict == "agree"
    expected = read_r_measures(case_path, (*versions, "4.6")[0])["dffits"]
    assert get_engine_values(result)["dffits"] == pytest.approx(expected)
    notes = " ".join(result.fits[0].notes)
    assert ("defines this result differently" in notes) == (len(versions) == 2)
    assert "it prints standardized_residuals" not in notes


def test_r_4_6_reverses_dffits_under_a_decreasing_link(case_path):
    before, after = (read_r_measures(case_path, each)["dffits"] for each in ("4.5", "4.6"))
    assert (np.sign(before) == -np.sign(after)).all()


@pytest.mark.parametrize(("version", "other"), VERSION_PAIRS)
@pytest.mark.parametrize("has_second_r", [False, True])
def test_engine_with_the_other_definition_gets_that_cause(case_path, version, other, has_second_r):
    """The case does not request the measures: the engine adds them by returning them."""
    own_values, other_values = (read_r_measures(case_path, each) for each in (version, other))
    versions = [version, other][: 1 + has_second_r]

    def verify_engine(values):
        def fit(problem):
            return values

        fit.families = "Gamma"
        return verify_recorded(case_path, *versions, engines=fit, in_process=True)

    right, wrong = verify_engine(own_values), verify_engine(other_values)
    assert (right.verdict, wrong.verdict) == ("agree", "differ")
    assert {each.statistic for each in wrong.differences} == set(MEASURES)
    causes = get_cause_texts(wrong)
    assert causes
    assert all(CAUSE_BY_VERSION[other] in text and "either" not in text for text in causes)
    assert right.case.models[""].r_version == tuple(map(int, version.split(".")))


@pytest.mark.parametrize(("version", "other"), VERSION_PAIRS)
def test_expected_values_of_the_other_definition_get_that_cause(case_path, version, other):
    values = read_r_measures(case_path, other)["studentized_residuals"].round(6).tolist()
    case_path.write_text(f"{case_path.read_text()}expect:\n  studentized_residuals: {values}\n")
    assert verify_recorded(case_path, other).verdict == "agree"
    assert verify_recorded(case_path, version, other).verdict == "agree"
    result = verify_recorded(case_path, version)
    assert result.verdict == "differ"
    assert CAUSE_BY_VERSION[other] in get_cause_texts(result)[0]


@pytest.mark.live_r
def test_plain_glm_does_not_wait_for_the_version(case_path, monkeypatch):
    assert not harness.verify(case_path, r="live").cases[0].case.models[""].r_version
    monkeypatch.setattr(RSession, "get_version", lambda _: pytest.fail("R's version was read"))
    assert not harness.explain(case_path).case.models[""].r_version

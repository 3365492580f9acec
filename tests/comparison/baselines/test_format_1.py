"""`format_1/parity.json` was written by a release that used format 1. Never regenerate it."""

import json
import runpy
import shutil
from pathlib import Path

import pytest

import harness
from harness.comparison.settings import Settings
from harness.fuzzing.search import FuzzSearch

pytestmark = pytest.mark.live_r

FIXTURE = Path(__file__).with_name("format_1")
ENGINE = "faulty_port.py:fit"
BASELINE = Path("parity.json")
fit = runpy.run_path(FIXTURE / "faulty_port.py")["fit"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURE, tmp_path / "project"))


def verify(engine=ENGINE, path="cases", **options):
    return harness.verify(path, engines=engine, baseline=BASELINE, in_process=True, **options)


def fuzz(engine=ENGINE, **options):
    settings = Settings("live", engines=(engine,), in_process=True, baseline=BASELINE, **options)
    search = FuzzSearch(settings, 0)
    list(search.find_failures(search.generate_examples(20), Path("found")))
    return search.exit_status


def read_record():
    (record,) = json.loads(BASELINE.read_text())["engines"].values()
    return record


def test_format_1_passes_and_is_not_rewritten():
    verify().assert_agrees()
    assert fuzz() == 0
    assert BASELINE.read_text() == (FIXTURE / BASELINE).read_text()


def test_format_1_values_are_pinned_on_ill_conditioned_data():
    report = verify(lambda problem: fit(problem, sse_factor=1.02), "cases/unix_time.yaml")
    assert [each.statistic for each in report.cases[0].differences if not each.known] == ["sse"]


def test_a_cause_may_have_been_renamed():
    text = BASELINE.read_text()
    assert "zero weights counted" in text
    BASELINE.write_text(text.replace("zero weights counted", "an earlier name"))
    verify().assert_agrees()
    assert fuzz() == 0


def test_an_update_migrates_only_what_it_runs():
    original = read_record()
    assert verify(path="cases/line.yaml", update_baseline=True)
    assert json.loads(BASELINE.read_text())["r_parity_baseline"] == 2
    record = read_record()
    assert list(record["compared"]) == ["cases/line.yaml"]
    assert record["cases"]["cases/unix_time.yaml"] == original["cases"]["cases/unix_time.yaml"]
    assert record["fuzz"] == original["fuzz"]
    verify().assert_agrees()
    assert fuzz(update_baseline=True) == 0
    assert "fuzz" not in read_record()
    assert fuzz() == 0

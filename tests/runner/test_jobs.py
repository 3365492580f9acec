"""A suite that is shared between processes gives the report of a single process."""

import json
import os
import pickle
import shutil
from dataclasses import replace

import pytest

import harness
from harness.runner import jobs
from harness.runner.result_pickling import serialize_result

from support import CASES_DIRECTORY

pytestmark = [pytest.mark.live_r, pytest.mark.subprocess]

CASE_COUNT = 60
ENGINE = """
import os

import numpy as np

import harness


def fit(problem):
    with open("pids", "a") as file:
        print(os.getpid(), file=file)
    last = problem.y[-1]
    if last % 11 == 0:
        raise harness.Unsupported("a multiple of 11")
    if last % 13 == 0:
        raise ValueError("a multiple of 13")
    beta = np.linalg.lstsq(problem.X, problem.y)[0]
    errors = problem.y - problem.X @ beta
    return {"coefficients": beta, "residual_mse": np.var(errors, ddof=1 + (last % 7 > 0))}
"""


@pytest.fixture
def suite(write, tmp_path, monkeypatch):
    for index in range(CASE_COUNT):
        formula = "y ~ absent" if index % 17 == 16 else "y ~ x"
        data = f"{{x: [1, 2, 3, 4, 6], y: [2, 1, 4, 3, {index + 10}]}}"
        write(f"suite/{index:02}.yaml", f"data: {data}\nformula: {formula}\n")
    write("mine.py", ENGINE)
    monkeypatch.chdir(tmp_path)
    return "suite"


@pytest.fixture
def job_results(monkeypatch):
    """Makes every suite long enough to fork, and lists the names of the cases that forks return."""
    monkeypatch.setattr(jobs, "_SAMPLE_SECONDS", 0)
    monkeypatch.setattr(jobs, "_MIN_JOB_SECONDS", 1e-9)
    names, receive = [], jobs.Worker.receive

    def receive_and_record(worker, timeout):
        if "result" in (reply := receive(worker, timeout)):
            names.append(pickle.loads(reply["result"]).name)
        return reply

    monkeypatch.setattr(jobs.Worker, "receive", receive_and_record)
    return names


def render_without_times(report):
    def drop_times(pairs):
        return {key: value for key, value in pairs if key != "seconds"}

    return str(report), json.loads(report.to_json(), object_pairs_hook=drop_times)


@pytest.mark.parametrize("r_mode", ["live", "recorded"])
def test_bundled_cases_give_the_same_report(job_results, r_mode):
    expected = harness.verify(r=r_mode, jobs=1)
    assert not job_results
    actual = harness.verify(r=r_mode, jobs=3)
    assert render_without_times(actual) == render_without_times(expected)
    assert len(job_results) > 0.6 * len(actual.cases)


def test_pickled_results_render_the_same_pages():
    report = harness.verify(CASES_DIRECTORY / "numerics", also="all", engines="sklearn")
    copy = replace(report, cases=[pickle.loads(serialize_result(each)) for each in report.cases])
    assert (copy.to_html(), copy.to_junit()) == (report.to_html(), report.to_junit())


def test_engine_outcomes_and_baseline_are_the_same(suite, job_results, tmp_path):
    outputs = []
    for job_count in (1, 3):
        options = {"engines": "mine:fit", "jobs": job_count}
        report = harness.verify(suite, **options)
        harness.verify(suite, baseline="accepted.json", update_baseline=True, **options)
        accepted = harness.verify(suite, baseline="accepted.json", **options)
        baseline = shutil.move("accepted.json", tmp_path / f"{job_count}.json").read_text()
        outputs.append((render_without_times(report), render_without_times(accepted), baseline))
    assert outputs[0] == outputs[1]
    assert {case.verdict for case in report.cases} == {"agree", "differ", "invalid", "unverified"}
    assert len(job_results) > 3 * CASE_COUNT / 2


def test_external_engine_runs_in_one_process_by_default(suite, job_results, tmp_path):
    harness.verify(suite, engines="mine:fit")
    assert len(set((tmp_path / "pids").read_text().split())) == 1


def test_default_occupies_every_core(suite, job_results, monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 6)
    harness.verify(suite)
    assert len(job_results) > CASE_COUNT / 2


def test_cases_of_a_crashed_job_are_still_verified(suite, job_results, monkeypatch):
    def serialize_or_crash(result):
        return os._exit(9) if result.name > "40" else serialize_result(result)

    expected = render_without_times(harness.verify(suite, jobs=1))
    monkeypatch.setattr(jobs, "serialize_result", serialize_or_crash)
    assert render_without_times(harness.verify(suite, jobs=2)) == expected
    assert job_results and max(job_results) <= "40"


def test_job_whose_r_does_not_start_returns_nothing(suite, job_results, monkeypatch, no_r):
    expected = render_without_times(harness.verify(suite, jobs=1))
    session = harness.runner.runner.get_shared_session()
    assert session.is_available()
    for name, value in no_r.items():
        monkeypatch.setenv(name, value)
    assert render_without_times(harness.verify(suite, jobs=2)) == expected
    assert not job_results


def test_large_cases_stay_in_the_first_process(suite, job_results, monkeypatch):
    monkeypatch.setattr(jobs, "_MAX_JOB_CELLS", 10)
    assert len(harness.verify(suite, jobs=2).cases) == CASE_COUNT
    assert not job_results


def test_job_count_must_be_positive(cli, suite):
    with pytest.raises(harness.InvalidInputError, match="`jobs` must be an integer >= 1, not 0"):
        harness.verify(suite, jobs=0)
    assert cli("run", suite, "--jobs", "0").returncode == 2
    assert "60 cases: 57 agree" in cli("run", suite, "--jobs", "2").stdout

"""Updates of one baseline at the same time keep each other's entries."""

import json
import subprocess
import sys

import pytest

from harness.comparison.settings import Settings
from harness.fuzzing.search import FuzzSearch
from harness.runner.runner import Runner

CASE = "data: {x: [1, 2, 3, 5], y: [2.1, 3.9, 6.2, 9.7]}\nformula: y ~ x\n"
UPDATER = """
import sys
from pathlib import Path
from harness.comparison.baselines.baseline import Baseline
from harness.comparison.baselines.records import CaseRecord
from harness.comparison.settings import Settings

path = Path(sys.argv[1])
settings = Settings(engines=("port:fit",), baseline=path, update_baseline=True)
baseline = Baseline.from_settings(settings)
print(flush=True)
sys.stdin.read()
for index in range(50):
    with baseline.update_file():
        record = baseline.get_record("port:fit")
        record.cases[f"python:{sys.argv[2]}{index}"] = CaseRecord(compared_counts={"n": 1})
        baseline.set_record("port:fit", record)
"""


def return_wrong_n(problem):
    return {"n": 99}


def return_wrong_sse(problem):
    return {"sse": -1}


@pytest.mark.live_r
def test_runs_that_start_before_the_others_save_keep_every_entry(write, tmp_path):
    path = tmp_path / "parity.json"

    def create_settings(engine):
        return Settings(engines=(engine,), in_process=True, baseline=path, update_baseline=True)

    runs = [(return_wrong_n, "a"), (return_wrong_n, "b"), (return_wrong_sse, "a")]
    runners = [(Runner(create_settings(engine)), name) for engine, name in runs]
    search = FuzzSearch(create_settings(return_wrong_n), seed=0)
    for runner, name in runners:
        assert not runner.finish_run([runner.run_case(write(f"{name}.yaml", CASE))])
    list(search.find_failures(search.generate_examples(1), tmp_path / "found"))
    first, second = json.loads(path.read_text())["engines"].values()
    assert (list(first["cases"]), list(second["cases"])) == (["a.yaml", "b.yaml"], ["a.yaml"])
    assert list(first["seeds"]) == ["0"]


@pytest.mark.subprocess
def test_processes_are_serialized_and_leave_no_other_file(tmp_path):
    path = tmp_path / "new/parity.json"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [sys.executable, "-c", UPDATER, path]
    with (
        subprocess.Popen([*command, "a"], **pipes) as first,
        subprocess.Popen([*command, "b"], **pipes) as second,
    ):
        for process in (first, second):
            process.stdout.readline()
        for process in (first, second):
            process.stdin.close()
    assert (first.returncode, second.returncode) == (0, 0)
    (record,) = json.loads(path.read_text())["engines"].values()
    assert len(record["compared"]) == 100
    assert list(path.parent.iterdir()) == [path]

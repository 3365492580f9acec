"""A failure of R never gives a false pass or leaves a process running."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness.comparison.settings import Settings
from harness.engines.r.session import RSession, get_shared_session
from harness.errors import VerificationError
from harness.runner.runner import Runner

from support import (
    CASES_DIRECTORY,
    LEAF_CASE_YAML,
    evaluate_in_r,
    get_engine_values,
    list_descendant_pids,
    verify_with_live_r,
    wait_for_process_exit,
    wait_until,
)


def build_request(code):
    return {"task": "evaluate", "code": code, "values": {}, "folder": "."}


@pytest.fixture
def session():
    session = RSession()
    yield session
    session.close()


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("code", "phrase"),
    [
        ("quit(save = 'no')", "R quit with status 0"),
        ("tools::pskill(Sys.getpid(), 11)", "killed by signal 11"),
        ("repeat {}", "timed out"),
        ("stop('no')", "R stopped with an error: no"),
    ],
)
def test_failing_request_does_not_affect_other_requests(session, code, phrase):
    before, failing, after = (
        session.submit(build_request(c), 2 if c == code else 60) for c in ("1", code, "2")
    )
    assert "value" in after()
    assert "value" in before()
    with pytest.raises(VerificationError, match=phrase):
        failing()


@pytest.mark.live_r
def test_a_crash_does_not_lose_the_large_reply_before_it(session):
    large = session.submit(build_request("runif(1e6)"), 60)
    session.submit(build_request("tools::pskill(Sys.getpid(), 9)"), 60)
    assert wait_for_process_exit(session.worker.process.pid)
    assert "value" in large()


@pytest.mark.live_r
def test_prompts_do_not_hang_and_warnings_stay_with_their_request(session):
    first = session.submit(build_request("par(ask = TRUE); plot(1); warning('w'); readline()"), 60)
    assert first()["warnings"] == ["w"]
    assert "warnings" not in session.submit(build_request("1"), 60)()


@pytest.mark.live_r
def test_expression_state_does_not_leak_to_the_next_request():
    evaluate_in_r("options(digits = 3, mine = 1); left <<- 1; library(splines); 1")
    probe = "c(getOption('digits'), is.null(getOption('mine')), exists('left'), exists('ns'))"
    assert evaluate_in_r(probe).tolist() == [7, 1, 0, 0]


@pytest.mark.live_r
def test_tutorial_expression_equals_residual_mse():
    leaf = Runner(Settings("live")).run_case(CASES_DIRECTORY / "tutorials/leaf.yaml")
    data = {name: column.values for name, column in leaf.case.models[""].data.columns.items()}
    code = "mod = lm(weight~thickness); n = length(weight); sum(residuals(mod)^2)/(n-2)"
    (r_value,) = evaluate_in_r(code, **data)
    assert round(r_value, 4) == 1.0123
    assert r_value == pytest.approx(get_engine_values(leaf)["residual_mse"], rel=1e-13)


@pytest.mark.live_r
def test_worker_killed_during_a_suite_leaves_one_case_unverified(monkeypatch):
    session, start_case = get_shared_session(), Runner.start_case
    session.get_version()

    def signal_and_start_case(runner, case):
        if number := {"2": signal.SIGSTOP, "4": signal.SIGKILL}.get(case.result.name):
            os.kill(session.worker.process.pid, number)
        return start_case(runner, case)

    monkeypatch.setattr(Runner, "start_case", signal_and_start_case)
    cases = ({"name": str(index), "observed": [1, index], "predicted": 0} for index in range(6))
    results = list(Runner(Settings("auto")).run(cases))
    assert sorted(result.verdict for result in results) == ["agree"] * 5 + ["unverified"]


@pytest.mark.live_r
def test_hung_worker_times_out_and_killed_idle_worker_is_restarted():
    case = {"observed": [1, 2], "predicted": 0}
    assert verify_with_live_r(**case).verdict == "agree"
    os.kill(stopped_pid := get_shared_session().worker.process.pid, signal.SIGSTOP)
    assert "timed out" in str(verify_with_live_r(**case, timeout=0.5).errors[0])
    assert wait_for_process_exit(stopped_pid)
    assert verify_with_live_r(**case).verdict == "agree"
    get_shared_session().worker.process.kill()
    get_shared_session().worker.process.wait()
    assert verify_with_live_r(**case).verdict == "agree"


def test_start_up_files_are_ignored(cli, write, tmp_path):
    profile = 'options(contrasts = c("contr.sum", "contr.poly")); file.create("ran"); quit()'
    write(".Rprofile", profile)
    write(".Renviron", f"R_PROFILE_USER={tmp_path}/.Rprofile")
    write("fit.R", "lm(weight ~ group, PlantGrowth)")
    names = ["R_PROFILE", "R_PROFILE_USER"]
    environment = dict.fromkeys(names, tmp_path / ".Rprofile") | {
        "R_ENVIRON_USER": tmp_path / ".Renviron"
    }
    assert cli("run", "--r", "live", CASES_DIRECTORY / "factors", **environment).returncode == 0
    assert cli("import", "fit.R", **environment).returncode == 0
    assert not (tmp_path / "ran").exists()


HANGING_ENGINE_SOURCE = """
import ctypes, pathlib, subprocess
def fit(problem):
    subprocess.Popen(["sleep", "99"])
    pathlib.Path("busy").touch()
    ctypes.PyDLL(None).sleep(99)  # in C, holding the GIL
"""


@pytest.mark.subprocess
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.parametrize(
    "command", ["run leaf.yaml --engine hang:fit --json out", "import hang.R --out out"]
)
def test_interrupted_command_exits_nonzero_and_terminates_its_children(
    write, tmp_path, command, number
):
    write("leaf.yaml", LEAF_CASE_YAML)
    write("hang.py", HANGING_ENGINE_SOURCE)
    write("hang.R", "file.create('busy'); repeat {}")
    process = subprocess.Popen([sys.executable, "-m", "harness", *command.split()], cwd=tmp_path)
    wait_until((tmp_path / "busy").exists)
    children = list_descendant_pids(process.pid)
    process.send_signal(number)
    assert process.wait(30) == (-9 if number == signal.SIGKILL else 130)
    assert children
    assert all(map(wait_for_process_exit, children))
    if "--json" in command:
        report = json.loads((tmp_path / "out").read_text())
        assert report["exit_status"] == (3 if number == signal.SIGKILL else 130)
    else:
        assert not (tmp_path / "out").exists()


@pytest.mark.subprocess
def test_hung_worker_exits_when_its_parent_is_killed(tmp_path):
    code = f"file.create('{tmp_path}/busy'); repeat {{}}"
    program = (
        "from harness.engines.r.session import RSession; "
        f"RSession().submit({build_request(code)!r}, 99)()"
    )
    parent = subprocess.Popen([sys.executable, "-c", program])
    wait_until((tmp_path / "busy").exists)
    worker, watchdog = list_descendant_pids(parent.pid)
    temporary_directory = (
        Path(f"/proc/{worker}/environ").read_text().split("TMPDIR=")[1].split("\0")[0]
    )
    parent.kill()
    parent.wait()
    assert wait_for_process_exit(worker)
    assert wait_for_process_exit(watchdog)
    assert not Path(temporary_directory).exists()


@pytest.mark.subprocess
def test_concurrent_runs_both_succeed(tmp_path):
    command = [
        sys.executable,
        "-m",
        "harness",
        "run",
        "--r",
        "live",
        "--json",
        tmp_path / "out.json",
    ]
    runs = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [run.wait(200) for run in runs] == [0, 0]
    assert json.loads((tmp_path / "out.json").read_text())["exit_status"] == 0


def test_interrupted_install_in_a_path_with_a_space_is_repaired(cli, write, tmp_path, no_r):
    home = no_r["R_PARITY_HOME"] = tmp_path / "my cache"
    command = [sys.executable, "-m", "harness", "install-r"]
    process = subprocess.Popen(command, env=os.environ | no_r)
    wait_until(lambda: any(home.glob("r-*/conda-meta/*.json")), 600)
    process.kill()
    process.wait()
    doctor = cli("doctor", **no_r)
    assert doctor.returncode == 3
    assert "unfinished: r-parity install-r" in doctor.output
    assert cli("run", "--r", "live", "-k", "leaf", **no_r).returncode == 3
    second_install = cli("install-r", **no_r)
    assert "MB to download" in second_install.output
    assert "100%" in second_install.output
    assert cli("run", "--r", "live", "-k", "leaf", **no_r).returncode == 0
    assert "already installed" in cli("install-r", **no_r).output
    write("tiny/DESCRIPTION", "Package: tiny\nVersion: 1.0\n")
    write("tiny/NAMESPACE", "export(twice)\n")
    write("tiny/R/twice.R", "twice <- function(x) 2 * x\n")
    assert "tiny is installed" in cli("install-r", "--package", "./tiny", **no_r).output
    write("a.Rmd", "```{r}\nd <- tiny::twice(cars)\nlm(dist ~ speed, d)\n```\n")
    imported = cli("import", "a.Rmd", **no_r)
    assert (imported.returncode, "verified" in imported.stdout) == (0, True)
    shutil.rmtree(home)

"""Features that need no live R work without POSIX-only system calls."""

import ast
import json
import os
import shutil
import subprocess
import sys

import pytest

from support import CASES_DIRECTORY, PROJECT_ROOT

POSIX_ONLY = {
    "os": "fork forkpty register_at_fork killpg setsid setpgid getpgid pread pwrite wait wait4 "
    "WNOHANG O_NONBLOCK O_NOFOLLOW mkfifo getuid geteuid chown nice sched_getaffinity",
    "signal": "SIGKILL SIGALRM SIGCHLD SIGHUP SIGPIPE SIGQUIT SIGUSR1 SIGUSR2 alarm setitimer "
    "pthread_sigmask pthread_kill",
    "select": "poll epoll",
    "socket": "send_fds recv_fds AF_UNIX",
}
MODULES = ["fcntl", "resource", "termios", "pty", "pwd", "grp"]
KEYWORDS = ["pass_fds", "start_new_session", "preexec_fn", "process_group"]

# Libraries that choose their calls by the platform's name are imported beforehand.
WITHOUT_POSIX = f"""
import asyncio, click._termui_impl, importlib, platformdirs, pyarrow, subprocess, sys, uuid
import filelock, multiprocessing.connection, pandas, statsmodels.regression.linear_model
for module, names in {POSIX_ONLY}.items():
    for name in names.split():
        vars(importlib.import_module(module)).pop(name, None)
sys.modules.update(dict.fromkeys({MODULES}))
# Without sched_getaffinity, os defines one count as the other.
importlib.import_module("os").process_cpu_count = importlib.import_module("os").cpu_count
# shutil chooses its calls on import, by this set, which is empty without POSIX.
importlib.import_module("os").supports_dir_fd.clear()
importlib.reload(importlib.import_module("shutil"))
def popen(self, *arguments, original=subprocess.Popen.__init__, **options):
    assert not set(options) & set({KEYWORDS})
    original(self, *arguments, **options)
subprocess.Popen.__init__ = popen
sys.platform = "win32"
from harness.cli import main
main()
"""


@pytest.fixture
def run_without_posix(tmp_path, monkeypatch):
    monkeypatch.setenv("R_PARITY_HOME", str(tmp_path / "cache"))
    for file in CASES_DIRECTORY.glob("tutorials/leaf.*"):
        shutil.copy(file, tmp_path)

    def run(*arguments, encoding="cp1252"):
        command = [sys.executable, "-P", "-c", WITHOUT_POSIX, *arguments]
        environment = os.environ | {"PYTHONIOENCODING": encoding}
        completed = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, encoding=encoding
        )
        assert "internal error" not in completed.stdout + completed.stderr
        return completed

    return run


@pytest.mark.subprocess
@pytest.mark.parametrize("options", [[], ["--r", "recorded", "--engine", "numpy"]])
def test_recorded_run_agrees_without_posix(run_without_posix, tmp_path, options):
    completed = run_without_posix("run", "leaf.yaml", "--json", "run.json", *options)
    assert completed.returncode == 0, completed.stderr
    (case,) = json.loads((tmp_path / "run.json").read_text())["cases"]
    assert (case["verdict"], case["engines"]["r"]["source"]) == ("agree", "recorded")
    assert set(options[3:]) < set(case["engines"])


@pytest.mark.parametrize("command", ["explain", "export --to python", "export --to r"])
def test_output_is_unchanged_without_posix(run_without_posix, cli, command):
    arguments = [*command.split(), "leaf.yaml"]
    completed = run_without_posix(*arguments, encoding="utf-8")
    assert (completed.returncode, completed.stdout) == (0, cli(*arguments).stdout)


def test_exported_script_is_utf_8_in_a_cp1252_locale(run_without_posix, write):
    write("a.yaml", "formula: größe ~ x\ndata: {größe: [1, 2, 4, 3], x: [1, 2, 3, 4]}")
    completed = run_without_posix("export", "a.yaml", "--to", "python")
    assert "'größe': [1, 2, 4, 3]" in completed.stdout.encode("cp1252").decode()


def test_explain_prints_to_a_cp1252_console(run_without_posix):
    completed = run_without_posix("explain", "leaf.yaml")
    assert (completed.returncode, "1.0123 g²" in completed.stdout) == (0, True)


@pytest.mark.subprocess
@pytest.mark.parametrize(
    "command", ["install-r", "doctor", "run leaf.yaml --r live", "run leaf.yaml", "import a.R"]
)
def test_command_that_needs_live_r_says_what_works_instead(run_without_posix, tmp_path, command):
    (tmp_path / "leaf.r.json").unlink()
    (tmp_path / "a.R").write_text("lm(dist ~ speed, cars)")
    completed = run_without_posix(*command.split())
    output = " ".join((completed.stdout + completed.stderr).split())
    assert completed.returncode == 3
    assert "`r-parity install-r` inside WSL (without it, `explain`, `export`" in output
    assert not (tmp_path / "cache").exists()


def test_posix_calls_are_confined_to_posix_module():
    banned = {f"{module}.{name}" for module, names in POSIX_ONLY.items() for name in names.split()}
    banned |= {*MODULES, *KEYWORDS, "select.select"}

    def collect_names(node):
        match node:
            case ast.Attribute(value=ast.Name(id=module), attr=name):
                return {f"{module}.{name}"}
            case ast.Import(names=aliases):
                return {alias.name for alias in aliases}
            case ast.ImportFrom(module=module, names=aliases):
                return {module, *(f"{module}.{alias.name}" for alias in aliases)}
            case ast.keyword(arg=name):
                return {name}
        return set()

    calling_modules = {
        file.relative_to(PROJECT_ROOT).as_posix()
        for file in (PROJECT_ROOT / "harness").rglob("*.py")
        if any(collect_names(node) & banned for node in ast.walk(ast.parse(file.read_bytes())))
    }
    assert calling_modules == {"harness/processes/posix.py"}

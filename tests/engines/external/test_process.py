"""External engines run in a worker process, so their faults cannot end or corrupt a run."""

import ctypes
import json
import os
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest

import harness
from harness.comparison.settings import Settings
from harness.fuzzing.search import FuzzSearch

from support import (
    CASES_DIRECTORY,
    LEAF_CASE_YAML,
    SAMPLE_DATA,
    fit_lm_qr,
    get_engine_values,
    verify_with_live_r,
)

LINE_CASE = {"data": SAMPLE_DATA, "formula": "y ~ x"}
# Each engine fails on the leaf case, which has 10 rows, and is correct on the others.
FAULTY_ENGINES_SOURCE = """
import ctypes, os

def fail_on_leaf_case(fault):
    return lambda problem: fault() if len(problem.y) == 10 else {"n": len(problem.y)}

def deadlock():
    mutex = ctypes.create_string_buffer(64)
    for _ in range(2):
        ctypes.PyDLL(None).pthread_mutex_lock(mutex)

call_os_exit = fail_on_leaf_case(lambda: os._exit(0))
call_c_exit = fail_on_leaf_case(lambda: ctypes.CDLL(None).exit(0))
segfault = fail_on_leaf_case(lambda: ctypes.string_at(0))
hang_in_c = fail_on_leaf_case(deadlock)
"""


def get_reported_mse(engine, **case):
    """Return the value that `engine` reports as its MSE."""
    result = verify_with_live_r(**LINE_CASE, engines=engine, **case)
    assert not result.errors
    return get_engine_values(result, engine if isinstance(engine, str) else engine.__name__)["mse"]


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [
        ("call_os_exit", "quit with status 0"),
        ("call_c_exit", "quit with status 0"),
        ("segfault", "killed by signal 11"),
        ("hang_in_c", "timed out after 2 s"),
    ],
)
def test_crash_affects_one_case_and_appears_in_every_report(
    cli, write, tmp_path, name, expected_message
):
    write("eng.py", FAULTY_ENGINES_SOURCE)
    write("cases/b.yaml", LEAF_CASE_YAML)
    for other in "ac":
        write(f"cases/{other}.yaml", "data: {x: [1, 2, 4], y: [1, 3, 4]}\nformula: y ~ x")
    report_formats = ["json", "junit", "html", "markdown"]
    reports = [f"--{report_format}=out.{report_format}" for report_format in report_formats]
    completed = cli("run", "cases", f"--engine=eng:{name}", "--timeout=2", *reports)
    assert completed.returncode == 3
    cases = json.loads((tmp_path / "out.json").read_text())["cases"]
    assert [case["verdict"] for case in cases] == ["agree", "unverified", "agree"]
    assert f"eng:{name}" in cases[2]["engines"]
    assert all(
        expected_message in (tmp_path / f"out.{report_format}").read_text()
        for report_format in report_formats
    )


@pytest.mark.live_r
@pytest.mark.subprocess
@pytest.mark.parametrize(
    ("code", "expected_message"),
    [("os._exit(0)", "quit with status 0"), ("time.sleep(99)", "timed out")],
)
def test_crash_on_import_leaves_every_case_unverified(
    write, monkeypatch, tmp_path, code, expected_message
):
    monkeypatch.setattr("harness.engines.external.session._IMPORT_TIMEOUT_SECONDS", 2)
    import_log = tmp_path / "tries"
    file = write("eng.py", f"import os, time\nprint(file=open({str(import_log)!r}, 'a'))\n{code}")
    report = harness.verify(CASES_DIRECTORY / "weights", engines=f"{file}:fit", timeout=1)
    assert {case.verdict for case in report.cases} == {"unverified"}
    assert f"while being imported, it {expected_message}" in report.to_text()
    assert import_log.read_text() == "\n"


@pytest.mark.live_r
@pytest.mark.subprocess
@pytest.mark.parametrize("in_process", [False, True])
def test_engine_named_by_path_imports_its_sibling_modules(write, in_process):
    code = "import early\ndef fit(_):\n import late\n return {'mse': early.N + late.N + %d}"
    names = []
    for directory, number in (("old", 1), ("new", 2)):
        write(f"{directory}/early.py", f"N = {100 * number}")
        write(f"{directory}/late.py", f"N = {10 * number}")
        names.append(f"{write(f'{directory}/json.py', code % number)}:fit")
    result = verify_with_live_r(**LINE_CASE, engines=names, in_process=in_process)
    assert [get_engine_values(result, name)["mse"] for name in names] == [111, 222]


@pytest.mark.live_r
@pytest.mark.subprocess
def test_source_edit_between_calls_takes_effect(write):
    helper = write("helper.py", "N = 1")
    code = "import helper\ndef fit(_): return {'mse': helper.N}"
    name = f"{write('eng.py', code)}:fit"
    assert get_reported_mse(name) == 1
    helper.write_text("N = 2")
    assert get_reported_mse(name) == 2


SETTING = 1


@pytest.mark.live_r
@pytest.mark.subprocess
def test_engine_sees_current_closures_and_globals(monkeypatch):
    for number in (2, 3):
        monkeypatch.setitem(globals(), "SETTING", number)
        assert get_reported_mse(lambda _, tens=10 * number: {"mse": tens + SETTING}) == 11 * number


@pytest.mark.live_r
@pytest.mark.subprocess
@pytest.mark.parametrize("unpicklable", [threading.Lock(), ctypes.CDLL(None)])
def test_unpicklable_engine_runs_in_worker(unpicklable, capsys):
    def fit(problem):
        print(type(unpicklable).__name__)
        return os._exit(0) if len(problem.y) == 10 else fit_lm_qr(problem)

    report = harness.verify(CASES_DIRECTORY / "tutorials", engines=fit)
    assert [case.verdict for case in report.cases if case.verdict != "agree"] == ["unverified"]
    assert type(unpicklable).__name__ in capsys.readouterr().out


@pytest.mark.live_r
@pytest.mark.subprocess
def test_global_referenced_only_by_formula_resolves():
    def fit(problem):
        import statsmodels.formula.api as smf

        return {"sse": smf.ols("y ~ np.log(x)", problem.data).fit().ssr}

    harness.verify(data=SAMPLE_DATA, formula="y ~ log(x)", engines=fit).assert_agrees()


@pytest.mark.subprocess
def test_script_runs_without_main_guard(write, tmp_path):
    script = """
        import harness
        def fit(problem): return {"n": len(problem.y)}
        engines = [fit, "script:fit"]
        harness.verify(observed=[1, 2], predicted=0, engines=engines).assert_agrees()
        print(__name__)
    """
    command = [sys.executable, write("script.py", script)]
    output = subprocess.check_output(command, cwd=tmp_path, text=True, timeout=60)
    assert output.split() == ["script", "__main__"]


@pytest.mark.live_r
@pytest.mark.subprocess
def test_engine_output_is_forwarded_after_crash(capsys):
    def fit(problem):
        print("é" * 100_000)
        ctypes.CDLL(None).puts(b"from C")
        os.write(2, b"\x80 last words")
        os.abort()

    assert verify_with_live_r(**LINE_CASE, engines=fit).verdict == "unverified"
    printed = capsys.readouterr()
    assert printed.out == "é" * 100_000 + "\nfrom C\n"
    assert "last words" in printed.err


@pytest.mark.live_r
@pytest.mark.subprocess
def test_problem_is_identical_in_worker_and_in_process():
    def fit(problem):
        parts = [problem, problem.test, *(part for pair in problem.folds for part in pair)]
        sums = [p.X.to_numpy().sum() + p.y @ p.weights + p.data["g"].cat.codes.sum() for p in parts]
        problem.y[:] = problem.data.loc[:, "x"] = 0
        return {"mse": sum(sums)}

    case = {"data": SAMPLE_DATA, "formula": "y ~ poly(x, 2) + g + log(m + 1)", "weights": "w"}
    case |= {"test": SAMPLE_DATA, "folds": [1, 2] * 8, "engines": fit}
    worker_result, in_process_result = (
        verify_with_live_r(**case, in_process=flag) for flag in (False, True)
    )
    assert get_engine_values(worker_result, "fit") == get_engine_values(in_process_result, "fit")


@pytest.mark.live_r
@pytest.mark.subprocess
def test_engine_defined_types_are_converted_to_plain_types():
    def fit(problem):
        class Number:
            lock = threading.Lock()

            def __float__(self):
                return 16.0

        values = fit_lm_qr(problem)
        coefficients = pd.Series(values["coefficients"], problem.X.columns, dtype=object)
        return {"n": Number(), "coefficients": coefficients[::-1], "sse": np.array(values["sse"])}

    harness.verify(**LINE_CASE, engines=fit).assert_agrees()
    result = verify_with_live_r(**LINE_CASE, engines=lambda _: threading.Event())
    assert "Event, not a dict" in str(result.errors[0])


@pytest.mark.live_r
def test_in_process_engine_runs_in_caller_process():
    assert get_reported_mse(lambda _: {"mse": os.getpid()}, in_process=True) == os.getpid()


@pytest.mark.live_r
@pytest.mark.subprocess
def test_fuzz_saves_crashing_example(monkeypatch, tmp_path):
    monkeypatch.setattr(
        "harness.fuzzing.shrink._MAX_ATTEMPTS", 2
    )  # Each attempt needs a new process.
    search = FuzzSearch(Settings("live", engines=(lambda _: os._exit(0),)), seed=0)
    result = next(search.find_failures(search.generate_examples(100), tmp_path)).result
    assert "quit with status 0" in str(result.errors[0])
    assert result.path.exists()

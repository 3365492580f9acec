"""An engine behaves as it would in the caller of `verify`, at the time of each call."""

import ctypes
import os
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import sklearn
from sklearn.cluster import KMeans
from sklearn.linear_model import LinearRegression
from threadpoolctl import threadpool_limits

import harness

from support import SAMPLE_DATA, get_engine_values, verify_with_live_r

pytestmark = pytest.mark.subprocess

LINE_CASE = {"data": SAMPLE_DATA, "formula": "y ~ x"}


def get_mse(engine):
    result = verify_with_live_r(**LINE_CASE, engines=engine, timeout=30)
    assert not result.errors
    return get_engine_values(result, getattr(engine, "__name__", "engine"))["mse"]


def fit_least_squares(problem, rcond=None):
    return {"coefficients": np.linalg.lstsq(problem.X, problem.y, rcond)[0]}


class CallableEngine:
    def __call__(self, problem):
        return fit_least_squares(problem)


class Regressor:
    def fit(self, x, y):
        self.beta = np.linalg.lstsq(np.c_[np.ones(len(x)), x], y)[0]

    def predict(self, x):
        return self.beta[0] + x @ self.beta[1:]


@pytest.mark.live_r
@pytest.mark.parametrize(
    "engine",
    [
        fit_least_squares,
        partial(fit_least_squares, rcond=1e-12),
        CallableEngine(),
        CallableEngine().__call__,
        Regressor,
        "harness.engines.libraries.numpy:fit",
    ],
)
def test_engine_sees_library_patch_only_while_active(engine):
    verdicts = [verify_with_live_r(**LINE_CASE, engines=engine).verdict]
    with mock.patch("numpy.linalg.lstsq", return_value=(np.ones(2), np.ones(1), 2, None)):
        verdicts.append(verify_with_live_r(**LINE_CASE, engines=engine).verdict)
    verdicts.append(verify_with_live_r(**LINE_CASE, engines=engine).verdict)
    assert verdicts == ["agree", "differ", "agree"]


@pytest.mark.live_r
@pytest.mark.parametrize("engine", [LinearRegression, "sklearn.linear_model:LinearRegression"])
def test_engine_sees_patched_method_of_installed_class(engine, monkeypatch):
    assert verify_with_live_r(**LINE_CASE, engines=engine).verdict == "agree"
    monkeypatch.setattr(LinearRegression, "predict", lambda self, x: np.zeros(len(x)))
    assert verify_with_live_r(**LINE_CASE, engines=engine).verdict == "differ"


@pytest.mark.live_r
def test_engine_inherits_environment_working_directory_and_thread_state(monkeypatch, write):
    def fit(problem):
        parts = os.environ["FACTOR"], Path("factor").read_text()
        return {"mse": sum(map(int, parts)) + sklearn.get_config()["working_memory"]}

    for factor in (1, 2):
        monkeypatch.setenv("FACTOR", str(100 * factor))
        monkeypatch.chdir(write(f"{factor}/factor", str(10 * factor)).parent)
        with sklearn.config_context(working_memory=factor):
            assert get_mse(fit) == 111 * factor


@pytest.mark.live_r
def test_engine_inherits_random_state():
    random.seed(1)
    assert get_mse(lambda _: {"mse": random.random()}) == random.Random(1).random()


@pytest.mark.live_r
def test_engine_mutations_do_not_persist_between_calls():
    calls = []

    def fit(problem):
        calls.append(problem)
        return {"mse": len(calls)}

    assert [get_mse(fit), get_mse(fit), len(calls)] == [1, 1, 0]


def test_pytest_engine_sees_patch_from_conftest(write, tmp_path):
    write("cases/line.yaml", "data: {x: [1, 2, 4], y: [1, 3, 4]}\nformula: y ~ x")
    write("port.py", "OFFSET = 0\ndef fit(problem): return {'n': len(problem.y) + OFFSET}")
    write("conftest.py", "import port\nport.OFFSET = 1")
    command = [sys.executable, "-m", "pytest", "--parity-cases=cases", "--parity-engine=port:fit"]
    completed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert completed.returncode == 1
    assert "differ in n" in completed.stdout


@pytest.mark.live_r
def test_installed_library_is_preloaded_after_first_call(write, monkeypatch):
    log = write("imports.log", "")
    library = write("site-packages/slow_library.py", f"print(file=open({str(log)!r}, 'a'))")
    monkeypatch.syspath_prepend(library.parent)

    def fit(problem):
        import slow_library

        return {"mse": len(slow_library.__name__)}

    assert [get_mse(fit) for _ in range(4)] == [12] * 4
    del sys.modules["slow_library"]
    assert log.read_text() == "\n" * 2  # by the first worker, and then by this process


@pytest.mark.live_r
def test_openmp_and_blas_work_in_the_worker_after_the_caller_used_them(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    points = np.random.default_rng(0).normal(size=(2000, 50))

    def fit(problem):
        KMeans(2, n_init=1, random_state=0).fit(points)
        return {"mse": os.getpid() * np.isfinite(points @ points.T).all()}

    with threadpool_limits(2):
        assert get_mse(fit) != fit(None)["mse"] != get_mse(fit)


def test_engine_can_use_joblib_after_caller_used_it(write):
    script = """
        import harness
        from joblib import Parallel, delayed

        def fit(problem):
            return {"n": sum(Parallel(2)(delayed(abs)(-1) for _ in range(3)))}

        fit(None)
        harness.verify(observed=[1, 2, 3], predicted=0, engines=fit, timeout=30).assert_agrees()
        print(fit(None))
    """
    command = [sys.executable, write("script.py", script)]
    completed = subprocess.run(command, capture_output=True, text=True)
    assert (completed.returncode, completed.stdout) == (0, "{'n': 3}\n"), completed.stderr


@pytest.fixture
def thread_pool():
    """A pool whose only thread is running, as polars' threads are after its first query."""
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        yield pool


@pytest.mark.live_r
def test_engine_can_use_thread_pool_of_caller(thread_pool):
    def fit(problem):
        return thread_pool.submit(fit_least_squares, problem).result()

    assert verify_with_live_r(**LINE_CASE, engines=fit).verdict == "agree"
    with mock.patch("numpy.linalg.lstsq", return_value=[np.ones(2)]):
        assert verify_with_live_r(**LINE_CASE, engines=fit).verdict == "differ"


def deadlock_holding_gil():
    mutex = ctypes.create_string_buffer(64)
    for _ in range(2):
        ctypes.PyDLL(None).pthread_mutex_lock(mutex)


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (partial(os._exit, 0), "quit with status 0"),
        (partial(ctypes.string_at, 0), "killed by signal 11"),
        (partial(time.sleep, 99), "timed out"),
        (deadlock_holding_gil, "timed out"),
        (threading.Event().wait, "timed out"),
    ],
)
def test_fault_affects_one_case_when_caller_has_threads(thread_pool, write, fault, message):
    def fit(problem):
        if len(problem.y) == 4:
            fault()
        return {"n": thread_pool.submit(len, problem.y).result()}

    paths = [
        write(f"{count}.yaml", f"observed: {list(range(count))}\npredicted: 0")
        for count in (3, 4, 5)
    ]
    report = harness.verify(paths, engines=fit, timeout=2)
    assert [case.verdict for case in report.cases] == ["agree", "unverified", "agree"]
    assert message in str(report.cases[1].errors[0])

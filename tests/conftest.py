import os
import subprocess
import sys
import textwrap

import pytest
from hypothesis import HealthCheck, settings

from harness.engines.r.session import RSession

settings.register_profile(
    "quick", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("quick"), max_examples=5000)
settings.load_profile(os.environ.get("R_PARITY_PROFILE", "quick"))

INITIAL_SYS_PATH = tuple(sys.path)
MARKER_BY_FIXTURE = frozendict(cli="subprocess", pytester="subprocess", browser="browser")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("parity"):
            item.add_marker("live_r")
        for fixture in MARKER_BY_FIXTURE.keys() & set(getattr(item, "fixturenames", ())):
            item.add_marker(MARKER_BY_FIXTURE[fixture])


@pytest.fixture(autouse=True)
def require_live_r_marker(request, monkeypatch):
    """Fails a test of the fast tier that sends R a request."""
    if not any(map(request.node.get_closest_marker, ["live_r", "subprocess", "browser"])):
        monkeypatch.setattr(RSession, "submit", lambda *_: pytest.fail("mark this test `live_r`"))


@pytest.fixture(autouse=True)
def isolate_sys_path(monkeypatch):
    """An in-process engine adds the working directory, whose `harness` is not the wheel's."""
    monkeypatch.setattr(sys, "path", list(INITIAL_SYS_PATH))


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        path.write_bytes(content)
        return path

    return write


@pytest.fixture
def cli(tmp_path):
    """Runs the real command in the test's directory. No outcome may be a traceback."""

    def run(*arguments, **environment):
        process = subprocess.run(
            [sys.executable, "-P", "-m", "harness", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | {key: str(value) for key, value in environment.items()},
            capture_output=True,
            text=True,
            timeout=300,
        )
        process.output = process.stdout + process.stderr
        assert "Traceback" not in process.output
        assert "internal error" not in process.output
        return process

    return run


@pytest.fixture
def no_r(tmp_path):
    """The environment of a machine on which no R starts."""
    return {"R_PARITY_HOME": str(tmp_path / "empty-cache"), "R_HOME": str(tmp_path / "no-r")}

import shutil
from contextlib import contextmanager

import pytest

from harness.comparison.settings import Settings
from harness.engines.r.discovery import find_installations
from harness.importer import pipeline, r_process
from harness.importer.pipeline import import_script
from harness.importer.r_process import execute_script
from harness.importer.source_parser import read_source
from harness.runner.runner import Runner

from support import PROJECT_ROOT


@pytest.fixture
def run_import(write, tmp_path):
    """Return a function that saves `code` as the file `name`, and imports it."""

    def run(code, name="script.R", timeout=120):
        return import_script(write(name, code), tmp_path / "out", Runner(Settings("live")), timeout)

    return run


@pytest.fixture
def verify_statements(run_import):
    """Return a function that imports `statements`, and maps each to its printed result or None."""

    def verify(setup_code, statements, warning_count=0):
        imported = run_import("\n".join([setup_code.replace("\n", "; "), *statements]))
        assert [str(each) for each in (*imported.warnings[warning_count:], *imported.errors)] == []
        assert [result.verdict for result in imported.results if result.exit_status] == []
        by_line = {printed.line: printed for printed in imported.tutorial.printed_results}
        return {code: by_line.get(line) for line, code in enumerate(statements, 2)}

    return verify


@pytest.fixture
def inject_events(monkeypatch):
    """Return a function that adds `events` to those that R reports in later imports."""

    def inject(*events):
        encoded = [{key: [value] for key, value in event.items()} for event in events]

        @contextmanager
        def execute_with_events(*args, **kwargs):
            with execute_script(*args, **kwargs) as execution:
                execution.events[-1:-1] = encoded
                yield execution

        monkeypatch.setattr(pipeline, "execute_script", execute_with_events)

    return inject


@pytest.fixture
def execute_code(write, tmp_path):
    """Return a function that runs R code, without verifying it, and returns its execution."""

    def execute(code):
        source = read_source(write("script.R", code))
        with execute_script(source, tmp_path, find_installations()[0], 120) as execution:
            return execution

    return execute


@pytest.fixture
def add_r_file(tmp_path, monkeypatch):
    """Return a function that makes later imports use a copy of the R package with `code` added."""

    def add(code):
        for directory in ("importer/rpackage", "engines/r/code"):
            shutil.copytree(PROJECT_ROOT / "harness" / directory, tmp_path / directory)
        package_directory = tmp_path / "importer/rpackage"
        (package_directory / "R/zzz.R").write_text(code + "\n")
        monkeypatch.setattr(r_process, "_R_CODE_DIRECTORY", package_directory)

    return add

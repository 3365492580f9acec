"""Applies a baseline to the tests that call `r.check`."""

import os
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from harness.comparison.baselines.baseline import CHECKS_KEY
from harness.comparison.baselines.file import (
    BASELINE_FORMAT_VERSION,
    read_baseline,
    write_baseline,
)
from harness.comparison.baselines.records import CaseRecord, EngineRecord
from harness.errors import HarnessError, escape_control_characters, format_list
from harness.processes.posix import lock_for_update
from harness.pytest_plugin.unchecked import is_test_selection
from harness.rcheck.baseline import UPDATE_HINT, CheckBaseline


class CheckBaselinePlugin:
    """Reads the baseline at `path`. With `is_updating`, it stores the checks of passing tests.

    Under xdist, each worker merges its own tests into the file.
    """

    def __init__(self, path: Path, *, is_updating: bool, missing_ok: bool) -> None:
        self._path, self._is_updating = path, is_updating
        self._recorded = self._read_tests(missing_ok=missing_ok or is_updating)
        self._outcomes: dict[str, CaseRecord] = {}
        self._collected_keys: set[str] = set()
        self._errors: list[str] = []
        self.test_baseline = CheckBaseline(CaseRecord(), is_updating)  # of the running test

    def format_key(self, module: Path, test: str) -> str:
        """Return the key of `test` in `module`, which is the same in every checkout."""
        return f"{Path(os.path.relpath(module, self._path.parent)).as_posix()}::{test}"

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected_keys.add(self._get_item_key(item))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        recorded = self._recorded.get(self._get_item_key(item), CaseRecord())
        self.test_baseline = CheckBaseline(recorded, self._is_updating)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        yield
        baseline = self.test_baseline
        if not self._is_updating and (messages := [*baseline.find_outdated_entries()]):
            message = escape_control_characters("\n".join([*messages, UPDATE_HINT]))
            pytest.fail(message, pytrace=False)
        if self._is_updating and baseline.current != baseline.recorded:
            self._outcomes[self._get_item_key(item)] = baseline.current

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._errors += getattr(node, "workeroutput", {}).get("r_parity_errors", [])

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        is_partial = is_test_selection(session.config) or session.config.option.collectonly
        missing_keys = [] if is_partial else self._find_missing_tests()
        if missing_keys and not self._is_updating:
            self._errors.append(
                f"{self._path.name} lists {format_list(missing_keys, 10)}: the test was deleted "
                f"or renamed; {UPDATE_HINT}"
            )
        elif missing_keys or self._outcomes:
            try:
                self._write_tests(self._outcomes | dict.fromkeys(missing_keys, CaseRecord()))
            except HarnessError as error:
                self._errors.append(str(error))
        getattr(session.config, "workeroutput", {})["r_parity_errors"] = self._errors
        if self._errors and not session.exitstatus:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for error in dict.fromkeys(self._errors):
            terminalreporter.write_line(
                escape_control_characters(f"ERROR r-parity: {error}"), red=True
            )
        if not self._errors and (tests := self._read_tests(missing_ok=True)):
            count = sum(len(test.differences) for test in tests.values())
            terminalreporter.write_line(
                f"r-parity: Accepted in {self._path.name}: differences of r.check {count:,}"
            )

    def _get_item_key(self, item: pytest.Item) -> str:
        return self.format_key(item.path, item.nodeid.partition("::")[2])

    def _find_missing_tests(self) -> list[str]:
        """Return the recorded tests whose module is gone, or was collected without them."""
        modules = {key.partition("::")[0] for key in self._collected_keys}
        return [
            key
            for key in sorted(self._recorded.keys() - self._collected_keys)
            if (module := key.partition("::")[0]) in modules
            or not (self._path.parent / module).exists()
        ]

    def _read_tests(self, *, missing_ok: bool) -> dict[str, CaseRecord]:
        records = read_baseline(self._path, missing_ok=missing_ok)
        return records.get(CHECKS_KEY, EngineRecord()).cases

    def _write_tests(self, tests: dict[str, CaseRecord]) -> None:
        with lock_for_update(self._path):
            records = read_baseline(self._path, missing_ok=True)
            records.setdefault(CHECKS_KEY, EngineRecord()).cases.update(tests)
            # The engines' entries are copied as they are, so they keep their format.
            is_format_1 = any(record.is_format_1 for record in records.values())
            write_baseline(self._path, records, 1 if is_format_1 else BASELINE_FORMAT_VERSION)

"""`import` shows its progress on a terminal, and nowhere else."""

import io
import sys

import pytest

from harness.cli.status_line import open_status_line
from harness.comparison.settings import Settings
from harness.importer.pipeline import import_script
from harness.runner.runner import Runner


@pytest.mark.live_r
def test_each_statement_and_case_is_reported(write, tmp_path):
    script, steps = write("a.R", "fit <- lm(mpg ~ wt, mtcars)\n\ncoef(fit)\n"), []
    import_script(script, tmp_path / "out", Runner(Settings("live")), 120, steps.append)
    expected = ["Running line 1", "Running line 3", "Verifying case 1 of 1"]
    assert [step for step in steps if step in expected] == expected


@pytest.mark.parametrize(("is_terminal", "expected"), [(True, "\r\x1b[Kstep\r\x1b[K"), (False, "")])
def test_status_line_is_written_only_to_terminal(monkeypatch, is_terminal, expected):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    with open_status_line() as show_status:
        show_status("step")
    assert stream.getvalue() == expected

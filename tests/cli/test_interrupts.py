"""A signal ends the command, wherever its handler happens to run."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.subprocess

SOURCE = """
import signal, sys, threading
from harness.cli.interrupts import install_signal_handlers

class Finalized:
    def __del__(self):
        {statement}

install_signal_handlers()
try:
    Finalized()
    threading.Event().wait({timeout})
except KeyboardInterrupt:
    sys.exit(130)
"""


def run_finalizer(statement, timeout):
    command = [sys.executable, "-c", SOURCE.format(statement=statement, timeout=timeout)]
    return subprocess.run(command, capture_output=True, text=True)


def test_signal_during_a_finalizer_still_interrupts():
    process = run_finalizer("signal.raise_signal(signal.SIGTERM)", timeout=30)
    assert (process.returncode, process.stderr) == (130, "")


def test_other_exception_in_a_finalizer_is_still_printed():
    process = run_finalizer("1 / 0", timeout=0)
    assert process.returncode == 0
    assert "ZeroDivisionError" in process.stderr

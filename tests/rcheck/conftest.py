import pytest

from harness.comparison.settings import Settings
from harness.rcheck.checker import Checker


@pytest.fixture
def make_checker(tmp_path):
    """Return a factory for a module's `Checker`, in the mode "live", "recorded" or "record"."""

    def build_checker(mode, module=tmp_path / "test_mine.py"):
        settings = Settings("recorded" if mode == "recorded" else "live")
        return Checker(settings, module, "test_it", is_recording=mode == "record")

    return build_checker


@pytest.fixture
def record_check(make_checker):
    """Return a function that runs a check against live R, and records it if it passes."""

    def run_and_record(actual, code, /, **inputs):
        checker = make_checker("record")
        checker.check(actual, code, **inputs)
        checker.save_recording()

    return run_and_record

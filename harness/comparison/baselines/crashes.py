"""Normalizes an engine's failure message, so that the same crash is recognized in a later run."""

import re

from harness.errors import HarnessError, to_single_line

MAX_MESSAGE_LENGTH = 300

_LOCATION = re.compile(r" \(at [^()]*\)$|(?<![\w.])(?:/[^/\s'\"]+)+/|0x[0-9a-f]{6,}")
# A line number, a duration or a pivot varies between machines. An exit status or `x2` does not.
_VARYING_NUMBER = re.compile(r"(?<![\w.])(?<!status )(?<!signal )\d[\d.]*(?:e[-+]?\d+)?")
_EXCEPTION = re.compile(r"\b\w*(?:Error|Exception|Warning)\b.*")


def normalize_crash_message(error: HarnessError) -> str:
    """Return the message of `error` without directories, line numbers or addresses."""
    return _LOCATION.sub("", to_single_line(error.message))[:MAX_MESSAGE_LENGTH]


def get_crash_signature(message: str) -> str:
    """Return `message` without varying numbers, or r-parity's wording before an exception."""
    exception = _EXCEPTION.search(message)
    return _VARYING_NUMBER.sub("", exception[0] if exception else message)

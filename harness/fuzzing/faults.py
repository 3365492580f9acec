"""The faults in one result, named so that faults with one cause are grouped across examples."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.comparison.baselines.crashes import normalize_crash_message
from harness.comparison.results import CaseResult, collect_rule_names
from harness.engines.protocol import NATIVE_ENGINE_NAME
from harness.fuzzing.example_generator import get_exclusion_reason


class Fault(NamedTuple):
    """A crash, or one cause of a difference."""

    engine: str  # "" for an error in a built-in engine
    names: tuple[str, ...]  # of its cause; several if the data cannot distinguish them
    statistic: str | None = None  # None for a crash
    is_unexplained: bool = False

    @property
    def is_crash(self) -> bool:
        return self.statistic is None

    def has_same_cause(self, other: Fault) -> bool:
        return self.engine == other.engine and not set(self.names).isdisjoint(other.names)


def find_faults(result: CaseResult, external_engines: Sequence[str]) -> Iterator[Fault]:
    """Yield the faults in `result`, excluding gaps that any double-precision method may have."""
    if get_exclusion_reason(result, external_engines):
        return
    for error in result.errors:
        engine = next((name for name, crash in result.crashes.items() if crash is error), "")
        cause = result.crashes[engine].cause if engine else error
        yield Fault(engine, (truncate_crash_message(normalize_crash_message(cause)),))
    for difference in (each for each in result.differences if each.rounding_bound_ratio > 1):
        statistic = difference.statistic
        for engine in difference.off:
            if engine in (external_engines or set(difference.values) - {NATIVE_ENGINE_NAME}):
                rule_names = collect_rule_names(
                    each for each in difference.causes if each.engine == engine
                )
                yield from (Fault(engine, names, statistic) for names in rule_names)
                if not rule_names:
                    names = (format_unexplained_cause(statistic),)
                    yield Fault(engine, names, statistic, is_unexplained=True)


def format_unexplained_cause(statistic: str) -> str:
    """Return the name of an unexplained difference in `statistic`, as format 1 stores it."""
    return f"no known mistake, in {statistic}"


def truncate_crash_message(message: str) -> str:
    """Return `message` up to its first number or quotation, which may depend on the data."""
    return re.split(r"""(?<![\w`])[-\d'"(\[{]""", message)[0].rstrip(" :,")

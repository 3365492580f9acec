"""The contents of a baseline."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


@dataclass(frozen=True)
class AcceptedDifference:
    """An accepted difference in one statistic of one case.

    Attributes:
        cause: The diagnosis, for readers of the file. It is never matched.
        mistakes: The names of the mistakes that reproduce the difference.
        values: The engine's mismatched values by label. A scalar has the label "".
        noise: By label, how far the engine's own rounding errors can move a value, where that
            exceeds the bound for a stable method.
    """

    cause: str
    rule_names: tuple[str, ...]
    values: Mapping[str, float]
    noise: Mapping[str, float] = field(default_factory=dict)


class Digest(NamedTuple):
    """A fixed-size summary of all the gaps in one statistic.

    Attributes:
        checksum: A weighted sum of the gaps.
        relative_gap: The largest gap over the largest reference value; infinite if an element
            is mismatched and not finite.
        noise: How far the engine's own rounding errors can move `checksum`.
    """

    checksum: float
    relative_gap: float
    noise: float = 0.0


@dataclass
class CaseRecord:
    """One engine's outcome on one case. Each mapping is by statistic.

    Attributes:
        differences: The accepted differences.
        crash: The message of an accepted crash.
        compared: The number of compared values. It is None in a record from format 1.
        inexact: Statistics that agreed, but with a gap beyond rounding.
    """

    differences: dict[str, AcceptedDifference] = field(default_factory=dict)
    crash: str | None = None
    compared_counts: dict[str, int] | None = None
    inexact: dict[str, Digest] = field(default_factory=dict)


@dataclass
class ExampleRecord:
    """One engine's outcome on one fuzz example, as in `CaseRecord`. It is empty if all agreed."""

    differences: dict[str, Digest] = field(default_factory=dict)
    crash: str | None = None
    inexact: dict[str, Digest] = field(default_factory=dict)


@dataclass
class SeedRecord:
    """One engine's outcomes on the examples of one seed.

    Attributes:
        examples: By the fingerprint of the example.
        mistakes: The names of the mistakes that were diagnosed in them.
    """

    examples: dict[str, ExampleRecord] = field(default_factory=dict)
    rule_names: set[str] = field(default_factory=set)


class FirstOccurrence(NamedTuple):
    """The first fuzz example with a cause, which is all that format 1 recorded of it."""

    seed: int
    example: int


@dataclass
class EngineRecord:
    """All that a baseline holds for one engine.

    Attributes:
        cases: By case key.
        seeds: Fuzz outcomes, by seed.
        fuzz_causes: Format 1's fuzz outcomes by cause, until an update runs their seed again.
        is_format_1: Whether it was read from a file of format 1, which omits agreeing cases.
    """

    cases: dict[str, CaseRecord] = field(default_factory=dict)
    seeds: dict[int, SeedRecord] = field(default_factory=dict)
    fuzz_causes: dict[str, FirstOccurrence] = field(default_factory=dict)
    is_format_1: bool = False

"""A case's assertions about its results: `expect`, `known` and `tolerance`."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from harness.errors import UNKNOWN_LOCATION, SourceLocation
from harness.statistics.agreement import ExpectedValue, Tolerance
from harness.statistics.model_matrix import MODEL_MATRIX


def is_builtin_engine(name: str) -> bool:
    """Return whether `name`, in a case, refers to native, statsmodels or R."""
    return bool(re.fullmatch(r"native|statsmodels|[rR](-\d.*)?", name))


class Expectation(NamedTuple):
    """One number under `expect`."""

    label: str  # of the model
    statistic: str
    element: str | int | None  # a coefficient or term, or an index in a list
    expected: ExpectedValue
    location: SourceLocation = UNKNOWN_LOCATION


class KnownDifference(NamedTuple):
    """An entry under `known`."""

    engine: str
    statistics: tuple[str, ...]
    reason: str
    location: SourceLocation = UNKNOWN_LOCATION
    bound: Tolerance | None = None  # the largest accepted gap from the exact value


class ToleranceOverride(NamedTuple):
    """An entry under `tolerance`. It applies only to external engines."""

    engine: str  # "" for each of them
    statistics: tuple[str, ...]  # none for all
    tolerance: Tolerance


@dataclass(frozen=True)
class CaseAssertions:
    """All the assertions of one case."""

    expect: tuple[Expectation, ...] = ()
    known: tuple[KnownDifference, ...] = ()
    tolerances: tuple[ToleranceOverride, ...] = ()

    @property
    def statistics(self) -> set[str]:
        """The statistics that the assertions name, which must therefore be computed."""
        known = {name for each in self.known for name in each.statistics} - {MODEL_MATRIX.name}
        return known | {each.statistic for each in self.expect}

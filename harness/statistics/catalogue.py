"""Every statistic, by group. The case reader, schema, engines, reports and docs all read this."""

from collections.abc import Collection

from harness.discovery import import_submodules
from harness.errors import (
    UNKNOWN_LOCATION,
    InvalidInputError,
    SourceLocation,
    format_suggestion,
    quote_text,
)
from harness.statistics.definition import REGISTERED_GROUPS, Axis, StatisticDefinition

import_submodules("harness.statistics.topics")

GROUPS = tuple(sorted(REGISTERED_GROUPS, key=lambda group: group.is_on_request))
GROUP_BY_STATISTIC = {statistic.name: group for group in GROUPS for statistic in group.statistics}
# In the order of a report: the headlines, the other single numbers, and then the tables.
STATISTICS = {
    statistic.name: statistic
    for statistic in sorted(
        (statistic for group in GROUPS for statistic in group.statistics),
        key=lambda statistic: (not statistic.title, list(Axis).index(statistic.axis)),
    )
}
_STATISTICS_IN_ALL = frozenset(
    name for name in STATISTICS if not GROUP_BY_STATISTIC[name].is_excluded_from_all
)


def find_statistic(name: str, location: SourceLocation = UNKNOWN_LOCATION) -> StatisticDefinition:
    """Return the statistic `name`. Raises `InvalidInputError` at `location` if it is unknown."""
    if name not in STATISTICS:
        raise InvalidInputError(
            f"unknown statistic {quote_text(name)}", format_suggestion(name, STATISTICS), location
        )
    return STATISTICS[name]


def resolve_statistic_names(
    words: Collection[str], location: SourceLocation = UNKNOWN_LOCATION
) -> frozenset[str]:
    """Return the statistics that the `words` of `also` request. `all` omits the largest ones."""
    names = frozenset(find_statistic(word, location).name for word in words if word != "all")
    return names | _STATISTICS_IN_ALL if "all" in words else names

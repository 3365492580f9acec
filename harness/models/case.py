"""A case in memory: the models to fit, and the assertions about them."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from harness.data.table import Column, Contrasts, NumericColumn, Table
from harness.errors import UNKNOWN_LOCATION, SourceLocation
from harness.models.assertions import CaseAssertions
from harness.models.registry import ModelKind
from harness.models.spec import DEFAULT_TOL, ModelSpec
from harness.models.vcov import Vcov
from harness.statistics.catalogue import GROUP_BY_STATISTIC, GROUPS, STATISTICS
from harness.statistics.definition import StatisticDefinition, StatisticGroup

DEFAULT_LEVEL = 0.95
_GROUPS_BY_TRIGGER_KEY = frozendict(
    (key, [group for group in GROUPS if key in group.trigger_keys])
    for key in {key for group in GROUPS for key in group.trigger_keys}
)


@cache
def _list_kind_statistics(
    kind: ModelKind, requested_groups: frozenset[StatisticGroup]
) -> list[StatisticDefinition]:
    """Return the statistics of `kind` in the default groups and in `requested_groups`."""
    groups = requested_groups.union(group for group in GROUPS if not group.is_on_request)
    return [
        statistic
        for name, statistic in STATISTICS.items()
        if GROUP_BY_STATISTIC[name] in groups and kind.supports(statistic)
    ]


class SourceExpression(NamedTuple):
    """A formula or an R expression as the user wrote it."""

    text: str
    location: SourceLocation = UNKNOWN_LOCATION


@dataclass(frozen=True, eq=False)
class Model:
    """One fit that a case asks for: R's arguments, and the statistics to compute from it."""

    data: Table
    formula: SourceExpression
    spec: ModelSpec
    weights: SourceExpression | NumericColumn | None = None
    offset: SourceExpression | NumericColumn | None = None
    subset: SourceExpression | NumericColumn | None = None
    tol: float = DEFAULT_TOL
    contrasts: Mapping[str, Contrasts] = field(default_factory=dict)
    test: Table | None = None
    folds: Column | None = None
    predict: Table | None = None  # new rows, which need no response
    level: float = DEFAULT_LEVEL  # of every interval
    vcov: Vcov | None = None
    hypothesis: tuple[str, ...] | None = None  # linear equations in the coefficients
    versus: SourceExpression | None = None  # the formula of a nested model
    also: frozenset[str] = frozenset()  # the statistics asked for by name
    label: str = ""  # which of a case's several predictions this is
    path: Path | None = None  # of the case file, beside which R's results may be recorded
    key_locations: Mapping[str, SourceLocation] = field(default_factory=dict)  # of the case's keys
    # The major and minor version of the R whose definitions apply. Empty means those before 4.6.
    r_version: tuple[int, ...] = ()
    omitted_statistics: frozenset[str] = frozenset()  # that R does not give, or that are not needed

    def get_key_location(self, key: str) -> SourceLocation:
        """Return the location of `key` in the case, or else that of the formula."""
        return self.key_locations.get(key, self.formula.location)

    @property
    def kind(self) -> ModelKind:
        """The class of `spec`."""
        return type(self.spec)

    def has_setting(self, key: str) -> bool:
        """Return whether the case gives `key`, or its spec has a setting of that name."""
        if key == "level":
            return self.level != DEFAULT_LEVEL
        return getattr(self, key, None) is not None or self.spec.has_setting(key)

    def supports(self, statistic: StatisticDefinition) -> bool:
        """Return whether `statistic` applies to this model, asked for or not."""
        return self.spec.supports(statistic) and not self.describe_unmet_requirement(statistic)

    def describe_unmet_requirement(self, statistic: StatisticDefinition) -> str:
        """Return what the case lacks for a `statistic` of its kind; empty if it lacks nothing."""
        if statistic.name in self.omitted_statistics:
            return "a test for which R gives it"
        key = statistic.required_setting
        missing_key = f"`{key}`" if key and not self.has_setting(key) else ""
        return self.spec.describe_unmet_requirement(statistic) or missing_key

    @cached_property
    def statistics(self) -> dict[str, StatisticDefinition]:
        """The statistics to compute. Requesting one, by name or by its key, requests its group."""
        requested_groups = {
            GROUP_BY_STATISTIC[name] for name in self.also if self.supports(STATISTICS[name])
        }
        for key, groups in _GROUPS_BY_TRIGGER_KEY.items():
            if self.has_setting(key):
                requested_groups.update(groups)
        return {
            statistic.name: statistic
            for statistic in _list_kind_statistics(self.kind, frozenset(requested_groups))
            if not self.describe_unmet_requirement(statistic)
        }

    @cached_property
    def groups(self) -> tuple[StatisticGroup, ...]:
        """The groups of `statistics`."""
        used = {GROUP_BY_STATISTIC[name] for name in self.statistics}
        return tuple(group for group in GROUPS if group in used)

    @property
    def depends_on_r_version(self) -> bool:
        """Whether versions of R define any of `statistics` differently."""
        return self.spec.depends_on_r_version(self.statistics)

    def with_r_version(self, version: str) -> Model:
        """Return the model under the definitions of R `version`, such as "4.6.1"."""
        r_version = tuple(map(int, version.split(".")[:2]))
        return self if r_version == self.r_version else replace(self, r_version=r_version)

    def with_statistics(self, names: Iterable[str]) -> Model:
        """Return the model with the statistics `names` requested too."""
        also = self.also.union(names)
        return self if also == self.also else replace(self, also=also)


@dataclass(frozen=True, eq=False)
class Case:
    """The content of one case file."""

    name: str
    # One model under the label "", or several named predictions.
    models: Mapping[str, Model]
    path: Path | None = None
    about: str = ""
    source: str = ""
    units: str = ""
    assertions: CaseAssertions = field(default_factory=CaseAssertions)
    # R's data sets that the case names, as R gave them.
    datasets: Mapping[str, Table] = field(default_factory=dict)

    def with_statistics(self, names: Collection[str]) -> Case:
        """Return the case with the statistics `names` requested of each model too."""
        models = {label: model.with_statistics(names) for label, model in self.models.items()}
        return replace(self, models=models)

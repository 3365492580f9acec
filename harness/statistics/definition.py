"""The definition of a statistic, and the conditions under which one is undefined."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property
from string.templatelib import Template

from harness.statistics.capabilities import Capability

UNIT_INTERVAL, NON_NEGATIVE = (0.0, 1.0), (0.0, math.inf)  # common values of `domain`


class Axis(Enum):
    """What a statistic has one value for."""

    NONE = "number"
    COEFFICIENT = "by coefficient"
    TERM = "by term"
    PAIR = "by pair of coefficients"
    NEW_ROW = "by new row"
    ROW = "by row"
    NAME = "by name"  # any labels, which each engine gives
    LAMBDA = "by lambda"
    SIZE = "by size"
    LAMBDA_COEFFICIENT = "by lambda and coefficient"
    SIZE_COEFFICIENT = "by size and coefficient"

    @property
    def step_name(self) -> str:
        """What is numbered from 1 along a path of fits; empty if this is no axis of a path."""
        return _STEP_NAMES.get(self, "")


_STEP_NAMES = frozendict(
    dict.fromkeys((Axis.LAMBDA, Axis.LAMBDA_COEFFICIENT), "lambda")
    | dict.fromkeys((Axis.SIZE, Axis.SIZE_COEFFICIENT), "size")
)
_INDEXED_AXES = frozenset({Axis.NONE, Axis.NEW_ROW, Axis.ROW, Axis.LAMBDA, Axis.SIZE})


class StatisticRole(Enum):
    """What a statistic is in its table, where other code must know."""

    COEFFICIENT_P_VALUE = auto()  # the two-sided probability of a coefficient's t or z
    INTERVAL_LOWER_BOUND = auto()  # of an interval
    SUM_OF_SQUARES = auto()  # of a term


class UndefinedCondition(Enum):
    """A fact about a fit that leaves some statistics undefined. The native engine decides each."""

    NO_RESIDUAL_DF = "there are no residual degrees of freedom"
    NO_DISPERSION = "no residual degrees of freedom are left to estimate the variance"
    NO_TERM = "the model has no term to test"
    CONSTANT_RESPONSE = "the response is constant"
    PERFECT_FIT = "the fit is perfect up to rounding"
    FULL_LEVERAGE = "a row has leverage 1, so the other rows cannot predict it"
    NO_LIKELIHOOD = "R gives this family no likelihood"
    INFINITE_LIKELIHOOD = (
        "R's likelihood is infinite for fractional counts or zero Gaussian weights"
    )
    INFINITE_THETA = "the counts vary no more than a Poisson's, so theta is infinite"


@dataclass(frozen=True, eq=False)
class StatisticDefinition:
    """One entry of the catalogue.

    Attributes:
        name: Its name in case files and reports.
        definition: One line that defines it, for the docs.
        axis: What it has one value for.
        unit_power: Scaling the response of an `lm` by k scales the statistic by k to this power.
        undefined_if: The conditions that leave it undefined. The first that holds is reported.
        required_setting: A case key or a family without which it is not computed.
        required_capabilities: What a kind of model must provide. Its group's are added.
        title: The label of a headline statistic, which every report shows.
        role: Its role in its table, where other code depends on that.
        anova_type: 1, 2 or 3 for a column of an analysis of variance.
        display_name: What a sentence calls one of its values, if not the words of `name`.
        r_code: The R expression that `export` writes and `import` evaluates, over the
            placeholders `FIT`, `OBSERVED`, `PREDICTED` and `WEIGHTS`. The last three refer to the
            hold-out rows if `required_setting` is "test", to the held-out rows of all folds if it
            is "folds", and otherwise to the training rows.
        python_code: The same for exported scripts and notebooks, which also bind
            `WEIGHTS_ARGUMENT`. `FIT` is a statsmodels result. It may use `np`, `pd`, `stats` and
            the functions of `harness.codegen.helpers`. A kind's code generator can override either
            template; a statistic with no code from either source is reported as untranslated.
        domain: The bounds that a value must respect even where it is undefined.
    """

    name: str
    definition: str
    axis: Axis = Axis.NONE
    unit_power: int = 0
    undefined_if: tuple[UndefinedCondition, ...] = ()
    required_setting: str = ""
    required_capabilities: frozenset[Capability] = frozenset()
    title: str = ""
    role: StatisticRole | None = None
    anova_type: int = 0
    display_name: str = ""
    r_code: Template | None = None
    python_code: Template | None = None
    domain: tuple[float, float] = (-math.inf, math.inf)

    @cached_property
    def is_named(self) -> bool:
        """Whether its values are matched by name, rather than by index."""
        return self.axis not in _INDEXED_AXES

    @cached_property
    def is_coefficient_path(self) -> bool:
        """Whether it has a value for each coefficient at each step of a path."""
        return self.axis in (Axis.LAMBDA_COEFFICIENT, Axis.SIZE_COEFFICIENT)


@dataclass(frozen=True, eq=False)
class StatisticGroup:
    """Statistics that are computed and recorded together."""

    name: str
    statistics: tuple[StatisticDefinition, ...]
    is_on_request: bool = False  # computed only if the case or a user's engine asks for it
    is_excluded_from_all: bool = False  # too large for `also: all` or its keys to request it
    keys: tuple[str, ...] = ()  # the case keys that it reads, beyond those of the model
    r_packages: tuple[str, ...] = ()

    @cached_property
    def trigger_keys(self) -> tuple[str, ...]:
        """The case keys whose presence requests the group."""
        return (
            () if self.is_excluded_from_all else tuple(key for key in self.keys if key != "level")
        )

    def list_statistics_using(self, key: str) -> tuple[StatisticDefinition, ...]:
        """Return the statistics that depend on the case key `key`, one of the group's `keys`."""
        if key == "level":
            return (
                tuple(
                    each
                    for each in self.statistics
                    if each.role is StatisticRole.INTERVAL_LOWER_BOUND
                )
                or self.statistics
            )
        return tuple(each for each in self.statistics if each.required_setting == key)


REGISTERED_GROUPS: list[StatisticGroup] = []


def register_group(
    name: str,
    capabilities: Collection[Capability],
    statistics: Iterable[StatisticDefinition],
    *,
    on_request: bool = False,
    by_name_only: bool = False,
    keys: tuple[str, ...] = (),
    r_packages: tuple[str, ...] = (),
) -> StatisticGroup:
    """Add a group to the catalogue, and return it. Its `statistics` all require `capabilities`."""
    members = tuple(
        replace(each, required_capabilities=each.required_capabilities.union(capabilities))
        for each in statistics
    )
    REGISTERED_GROUPS.append(
        StatisticGroup(name, members, on_request, by_name_only, keys, r_packages)
    )
    return REGISTERED_GROUPS[-1]

"""Subset selection, as `leaps::regsubsets` does it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from harness import limits
from harness.errors import InvalidInputError, SourceLocation, format_suggestion, quote_text
from harness.models.registry import register_kind
from harness.models.spec import (
    FORMULA_KEYS,
    CaseKey,
    ModelSpec,
    Setting,
    SettingsReader,
    TrainingData,
)
from harness.statistics.capabilities import Capability

METHODS = ("exhaustive", "forward", "backward")
DEFAULT_MAX_SIZE = 8
_PROPERTIES = frozendict(method={"enum": list(METHODS)}, max_size={"type": "integer", "minimum": 1})


@register_kind
@dataclass(frozen=True, eq=False)
class SelectionSpec(ModelSpec):
    """A case with `formula` and `selection`.

    Attributes:
        selection: The `method`, and `max_size`, which does not count the intercept.
    """

    selection: frozendict[str, Setting]

    name = "selection"
    description = "a case with `selection`"
    selector_keys = frozenset({"formula", "selection"})
    shared_keys = FORMULA_KEYS - {"offset"}
    case_keys = frozendict(
        selection=CaseKey(
            "Selects a subset of the columns for each size: `{method: forward, max_size: 8}`",
            {"type": "object", "properties": dict(_PROPERTIES), "additionalProperties": False},
        )
    )
    capabilities = frozenset({Capability.SUBSET_SEARCH})
    example = frozendict(formula="y ~ x + z + h", selection={"method": "forward", "max_size": 2})
    default_tol = 5e-10  # leaps' tolerance for a linear dependency
    iteration_count = 10

    @classmethod
    def read_settings(cls, reader: SettingsReader) -> Self:
        settings = reader.read_mapping("selection", _PROPERTIES)
        method = settings.read_text("method").lower() if "method" in settings else METHODS[0]
        if method not in METHODS:
            raise InvalidInputError(
                f"unknown selection method {quote_text(method)}",
                format_suggestion(method, METHODS),
                settings.get_location("method"),
            )
        max_size = settings.read_number("max_size") if "max_size" in settings else DEFAULT_MAX_SIZE
        if not (max_size >= 1 and float(max_size).is_integer()):
            raise InvalidInputError(
                f"`max_size` must be a whole number >= 1, not {max_size:g}",
                "give the number of columns in the largest subset, without the intercept",
                settings.get_location("max_size"),
            )
        return cls(frozendict(method=method, max_size=int(max_size)))

    @property
    def method(self) -> str:
        return str(self.selection["method"])

    @property
    def max_size(self) -> int:
        max_size = self.selection["max_size"]
        assert isinstance(max_size, int)
        return max_size

    @property
    def r_packages(self) -> tuple[str, ...]:
        return ("leaps",)

    def check_training_data(
        self, data: TrainingData, fold_count: int, locate_key: Callable[[str], SourceLocation]
    ) -> None:
        location, row_count = locate_key("selection"), data.columns.shape[1]
        if len(data.columns) > len(data.names) + 1:
            hint = "subtract it from the response instead, as in `I(y - z) ~ ...`"
            raise InvalidInputError("regsubsets ignores an offset", hint, locate_key("formula"))
        candidate_count = len(data.names) - data.has_intercept
        if candidate_count < 2:
            message = f"`selection` needs at least 2 columns to select from, not {candidate_count}"
            raise InvalidInputError(message, "add predictors to the formula", location)
        limits.MAX_SELECTION_COLUMNS.check(candidate_count, location)
        max_size = min(self.max_size, candidate_count, row_count)
        limits.MAX_SUBSET_SIZE.check(max_size, location)
        if self.method == "exhaustive":
            # The bound that prunes the search is zero for a set of as many columns as rows.
            is_pruned = candidate_count <= min(limits.MAX_PRUNED_SEARCH_COLUMNS, row_count - 2)
            limit = limits.MAX_PRUNED_SUBSETS if is_pruned else limits.MAX_UNPRUNED_SUBSETS
            limit.check(sum(math.comb(candidate_count, k + 1) for k in range(max_size)), location)

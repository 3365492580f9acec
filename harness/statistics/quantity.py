"""A statistic's values for one fit. Whatever its shape, a quantity is a labelled vector."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from harness.data.codec import Json, numbers_from_json, numbers_to_json
from harness.data.table import FloatArray, IntArray, Mask
from harness.statistics.definition import Axis, StatisticDefinition

PATH_LABEL_SEPARATOR = " @ "


@dataclass(slots=True, eq=False)
class Quantity:
    """A statistic's values. NaN is an aliased coefficient, or what an engine could not compute.

    It is never modified. It is not `frozen` only because that triples the time to create one.
    """

    statistic: StatisticDefinition
    values: FloatArray  # one-dimensional, even for a single number
    labels: tuple[str, ...] = ()  # of coefficients or terms; rows are matched by index

    @staticmethod
    def from_values(
        statistic: StatisticDefinition, values: ArrayLike, labels: Sequence[str] = ()
    ) -> Quantity:
        """Return a quantity for a number or sequence. Only a named axis keeps `labels`.

        A coefficient path may be a matrix with a row per step, whose columns `labels` name.
        """
        vector = np.array(values, dtype=float, ndmin=1, copy=None)
        if vector.ndim == 2 and statistic.is_coefficient_path:
            vector, labels = vector.ravel(), build_path_labels(statistic, labels, vector.size)
        return Quantity(statistic, vector, tuple(labels) if statistic.is_named else ())

    def __float__(self) -> float:
        return float(self.values.item())

    def to_dict(self) -> dict[str, float]:
        """Return the values by label."""
        return dict(zip(self.labels, self.values.tolist(), strict=True))

    def find_extra_values(self, other: Quantity) -> dict[str, float]:
        """Return the values whose labels `other` does not have."""
        known, pairs = set(other.labels), zip(self.labels, self.values, strict=False)
        return {label: float(value) for label, value in pairs if label not in known}

    def has_layout_of(self, other: Quantity) -> bool:
        """Return whether `other` has the same length and labels."""
        return len(self.values) == len(other.values) and self.labels == other.labels

    def align_to(self, other: Quantity) -> tuple[FloatArray, Mask | bool]:
        """Return the values in the order of `other`, with NaN where absent, and that mask."""
        if self.has_layout_of(other):
            return self.values, False
        if not self.statistic.is_named:
            return np.full(len(other.values), math.nan), True
        indices = find_label_indices(other.labels, self.labels)
        return np.append(self.values, math.nan)[indices], indices < 0

    def align_steps_to(self, other: Quantity) -> tuple[FloatArray, Mask | bool]:
        """Like `align_to`, but paths of different lengths are aligned from their first step."""
        if self.statistic.is_named or not self.statistic.axis.step_name:
            return self.align_to(other)
        indices = np.minimum(np.arange(len(other.values)), len(self.values))
        return np.append(self.values, math.nan)[indices], indices == len(self.values)

    def get_aligned_value(self, other: Quantity, index: int) -> float | None:
        """Return the value for the element at `index` of `other`, or None if it is absent."""
        values, is_absent = self.align_steps_to(other)
        is_absent = is_absent if isinstance(is_absent, bool) else is_absent[index]
        return None if is_absent else float(values[index])

    def to_json(self, *, keep_infinities: bool = True) -> Json:
        """Return a number, a mapping by label, or a list by row. NaN becomes null."""
        numbers = numbers_to_json(self.values, keep_infinities=keep_infinities)
        if self.statistic.is_named:
            return dict(zip(self.labels, numbers, strict=True))
        return numbers[0] if self.statistic.axis is Axis.NONE else numbers

    @staticmethod
    def from_json(statistic: StatisticDefinition, stored: Json) -> Quantity:
        """Return the quantity in `stored`. Raises `TypeError` or `KeyError` if it is malformed."""
        if statistic.is_named:
            return Quantity(statistic, numbers_from_json(dict.values(stored)), tuple(stored))
        numbers = [stored] if statistic.axis is Axis.NONE else stored
        return Quantity(statistic, numbers_from_json(numbers))


class ValidRange(NamedTuple):
    """Bounds on undefined values.

    Attributes:
        lower: The lower bounds, with NaN where none is known.
        upper: The upper bounds. One below its lower bound admits no number.
        violation: For values that constrain each other, a predicate that describes an engine
            whose values are outside the bounds.
    """

    lower: FloatArray | float = math.nan
    upper: FloatArray | float = math.nan
    violation: str = ""


@dataclass(slots=True, eq=False)
class ReferenceQuantity(Quantity):
    """The native engine's values, with their rounding bounds and what is undefined."""

    # A bound on the error of a sound double-precision method: for all values, or for each.
    rounding_error: FloatArray | float = 0.0
    undefined_reason: str = ""  # why some or all of the values are undefined
    undefined_mask: Mask | bool = False  # True for all of them
    row_indices: IntArray | None = None  # for values by row: each one's row in its table, from 0
    # The undefined values that are exact all the same, as it is only R that cannot give them.
    exact_only_mask: Mask | bool = False
    # The range of the other undefined values. They can depend on each other, so it takes them all.
    get_valid_range: Callable[[FloatArray], ValidRange] = lambda _: ValidRange()
    # A further error of R's own method, where that is less stable, as is one based on inv(X'X).
    r_method_error: FloatArray | float = 0.0
    is_external_only: bool = False  # no built-in engine gives the statistic

    @property
    def is_undefined(self) -> bool:
        """Whether it is undefined as a whole."""
        return self.undefined_mask is True

    @property
    def max_rounding_error(self) -> FloatArray | float:
        """The bound on the error of a sound method or of R's, whichever is used."""
        # Where `rounding_error` is infinite, the further error can be NaN.
        bound: FloatArray = np.fmax(self.rounding_error, self.rounding_error + self.r_method_error)
        return bound

    def reorder(self, order: IntArray, labels: tuple[str, ...]) -> ReferenceQuantity:
        """Return the elements at the indices `order`, under the new `labels`."""

        def take(values: Any) -> Any:
            return values[order] if np.ndim(values) else values

        per_element = (
            "values",
            "rounding_error",
            "undefined_mask",
            "exact_only_mask",
            "r_method_error",
        )
        return replace(
            self,
            labels=labels,
            get_valid_range=lambda actual: ValidRange(
                *map(take, self.get_valid_range(actual[np.argsort(order)]))
            ),
            **{name: take(getattr(self, name)) for name in per_element},
        )

    def get_label(self, index: int) -> str:
        """Return the name of the element at `index`, for a report; empty for a scalar."""
        if self.row_indices is not None:
            return f"row {self.row_indices[index] + 1}"
        if self.labels:
            return self.labels[index]
        step_name = self.statistic.axis.step_name
        return step_name and f"{step_name} {index + 1}"

    def is_undefined_at(self, index: int) -> bool:
        """Return whether the value at `index` is undefined."""
        return bool(_get_element(self.undefined_mask, index))

    def get_rounding_error(self, index: int) -> float:
        """Return the bound on the rounding error of the value at `index`."""
        return float(_get_element(self.rounding_error, index))


def _get_element(values: FloatArray | Mask | float, index: int) -> float:
    """Return `values` at `index`, where a single value stands for every index."""
    array = np.asarray(values)
    return float(array.item(index if array.size > 1 else 0))


type Quantities = Mapping[str, Quantity]


def build_path_labels(
    statistic: StatisticDefinition, names: Sequence[str], value_count: int
) -> tuple[str, ...]:
    """Return `value_count` labels for a path of the coefficients `names`, as in `wt @ size 2`."""
    steps = range(1, value_count // max(len(names), 1) + 1)
    infix = PATH_LABEL_SEPARATOR + statistic.axis.step_name
    return tuple(f"{name}{infix} {step}" for step in steps for name in names)


def find_label_indices(
    labels: Iterable[Hashable], available_labels: Iterable[Hashable]
) -> IntArray:
    """Return the index of each of `labels` in `available_labels`, or -1 if it is absent."""
    index_by_label = {label: i for i, label in enumerate(available_labels)}
    return np.array([index_by_label.get(label, -1) for label in labels], dtype=np.intp)


def deduplicate_names(names: Iterable[str]) -> tuple[str, ...]:
    """Return `names` made unique: R can repeat a name, and the second becomes `name #2`."""
    counts: dict[str, int] = {}
    distinct = []
    for name in names:
        counts[name] = counts.get(name, 0) + 1
        distinct.append(name if counts[name] == 1 else f"{name} #{counts[name]}")
    return tuple(distinct)

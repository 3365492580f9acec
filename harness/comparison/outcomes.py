"""Decides the outcome of each value that an engine gives: matched, mismatched or skipped.

No other module excludes a value from comparison. The reference says what is known of each value,
and the functions here say what follows for one engine.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum, auto
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from harness.data.table import FloatArray, IntArray, Mask
from harness.engines.protocol import EngineResult, ReferenceResult
from harness.statistics.agreement import (
    MAX_ABSOLUTE_GAP,
    Tolerance,
    check_agreement,
    is_rounded_to_six_digits,
)
from harness.statistics.quantity import Quantity, ReferenceQuantity


class ValueOutcome(IntEnum):
    """The result of comparing one value with the reference."""

    MATCHED = auto()
    MISMATCHED = auto()
    UNDEFINED = auto()  # skipped: nothing is known of the value
    ABSORBED = auto()  # skipped: the engine absorbs the term, and gave no value for it
    LOST_DIGITS = auto()  # skipped: a built-in engine's own method is too inexact on this data


type ValueOutcomes = NDArray[np.int_]


@dataclass(frozen=True)
class ReferenceElements:
    """Selected elements of a reference quantity.

    Attributes:
        quantity: The reference.
        indices: The selected elements. One past the quantity's end is a label that it lacks.
        r_quantities: R's values of the same statistic, converged and as printed.
    """

    quantity: ReferenceQuantity
    indices: IntArray
    r_quantities: Sequence[Quantity] = ()

    def _select[Scalar: np.generic](self, values: ArrayLike, fill: Scalar) -> NDArray[Scalar]:
        size = len(self.quantity.values)
        padded = np.empty(size + 1, fill.dtype)
        padded[:size], padded[size] = values, fill
        return padded.take(self.indices, mode="clip")

    def _select_bounds(self, bounds: ArrayLike) -> FloatArray:
        """Select `bounds`, with zero for NaN and the largest double for infinity."""
        return np.minimum(np.fmax(self._select(bounds, np.float64(0)), 0), np.finfo(float).max)

    @cached_property
    def values(self) -> FloatArray:
        return self._select(self.quantity.values, np.float64(math.nan))

    @cached_property
    def rounding_error(self) -> FloatArray:
        return self._select_bounds(self.quantity.rounding_error)

    @cached_property
    def max_rounding_error(self) -> FloatArray:
        return self._select_bounds(self.quantity.max_rounding_error)

    @cached_property
    def is_undefined(self) -> Mask:
        return self._select(self.quantity.undefined_mask, np.bool_(self.quantity.is_undefined))

    @cached_property
    def is_exact_only(self) -> Mask:
        return self._select(self.quantity.exact_only_mask, np.False_)

    def get_valid_range(self, actual: FloatArray) -> tuple[FloatArray, FloatArray, str]:
        """Return the `ValidRange` fields of these elements, for an engine's `actual` values."""
        values = self.quantity.values.copy()
        is_inside = self.indices < len(values)
        values[self.indices[is_inside]] = actual[is_inside]
        lower, upper, violation = self.quantity.get_valid_range(values)
        return (
            self._select(lower, np.float64(math.nan)),
            self._select(upper, np.float64(math.nan)),
            violation,
        )

    def is_outside_domain(self, actual: FloatArray) -> Mask:
        """Return which of the `actual` values the statistic can never have."""
        lower, upper = self.quantity.statistic.domain
        return (actual < lower - MAX_ABSOLUTE_GAP) | (actual > upper + MAX_ABSOLUTE_GAP)

    @cached_property
    def r_values(self) -> list[FloatArray]:
        aligned = (each.align_to(self.quantity)[0] for each in self.r_quantities)
        return [self._select(values, np.float64(math.nan)) for values in aligned]

    @cached_property
    def is_na_in_r(self) -> Mask:
        return np.any([np.zeros(len(self.indices)), *map(np.isnan, self.r_values)], axis=0)


def define_exact_only_values(reference: ReferenceResult) -> ReferenceResult:
    """Return the reference for external engines, in which what only R cannot give is defined."""
    changed = {}
    for name, quantity in reference.quantities.items():
        if quantity.exact_only_mask is not False:
            undefined = np.asarray(
                quantity.undefined_mask & np.logical_not(quantity.exact_only_mask)
            )
            undefined = np.broadcast_to(undefined, quantity.values.shape)
            reason = quantity.undefined_reason if undefined.any() else ""
            changed[name] = replace(
                quantity, undefined_reason=reason, undefined_mask=bool(reason) and undefined
            )
    return (
        replace(reference, quantities={**reference.quantities, **changed}) if changed else reference
    )


def _is_match(actual: FloatArray, reference: ReferenceElements) -> Mask:
    exact, zero_threshold = reference.values, reference.rounding_error
    is_match = check_agreement(actual, exact, zero_threshold).is_match
    return is_match | is_rounded_to_six_digits(actual, exact, reference.max_rounding_error)


def classify_builtin_values(actual: FloatArray, reference: ReferenceElements) -> ValueOutcomes:
    """Return the outcome of each of statsmodels' or R's `actual` values.

    A value whose error is within the bound on rounding is no fault of any code, and confirms
    nothing either. Where the bound exceeds the value itself, that includes NaN.
    """
    exact, bound = reference.values, reference.max_rounding_error
    with np.errstate(invalid="ignore"):
        gap = np.where(np.isnan(actual), np.abs(exact), np.abs(actual - exact))
        # `bound` has the largest double for infinity, and only that covers an infinite gap.
        is_rounding = np.minimum(gap, np.finfo(float).max) <= bound
    outcomes = np.full(len(actual), int(ValueOutcome.MISMATCHED))
    is_lost = is_rounding & (bound > 0) & ~(np.isnan(actual) & (exact == 0))
    outcomes[is_lost] = ValueOutcome.LOST_DIGITS
    outcomes[_is_match(actual, reference)] = ValueOutcome.MATCHED
    outcomes[reference.is_undefined] = ValueOutcome.UNDEFINED
    return outcomes


def find_absorbed(result: EngineResult, layout: Quantity) -> Mask:
    """Return which elements of `layout` belong to the terms that `result` absorbs."""
    if absorbed := result.absorbed.get(layout.statistic.axis):
        return np.array([label in absorbed for label in layout.labels], bool)
    return np.zeros(len(layout.values), bool)


def is_skipped(result: EngineResult, reference: ReferenceQuantity, index: int) -> bool:
    """Return whether the value at `index` in an engine's `result` is given but not compared."""
    if (quantity := result.quantities.get(reference.statistic.name)) is None:
        return False
    elements = ReferenceElements(reference, np.array([index]))
    actual = quantity.align_to(reference)[0][[index]]
    if result.is_external:
        is_absorbed = find_absorbed(result, reference)[[index]]
        outcomes = classify_external_values(actual, is_absorbed, elements, None)
    else:
        outcomes = classify_builtin_values(actual, elements)
    return outcomes[0] not in (ValueOutcome.MATCHED, ValueOutcome.MISMATCHED)


def classify_external_values(
    actual: FloatArray, is_absorbed: Mask, reference: ReferenceElements, tolerance: Tolerance | None
) -> ValueOutcomes:
    """Return the outcome of each of an external engine's `actual` values.

    Args:
        actual: The engine's values, with NaN for one that it omitted.
        is_absorbed: The elements that the engine lists under `absorbed`, and so may omit.
        reference: What is known of the same elements.
        tolerance: The user's own rule of agreement, if any.
    """
    if tolerance:
        is_match = tolerance.is_within(actual, reference.values)
    else:
        is_match = _is_match(actual, reference)
    if reference.is_exact_only.any():
        is_match |= reference.is_exact_only & reference.is_na_in_r & ~np.isfinite(actual)
    outcomes = np.where(is_match, ValueOutcome.MATCHED, ValueOutcome.MISMATCHED)
    if reference.is_undefined.any():
        of_undefined = _classify_undefined_values(actual, reference, tolerance)
        outcomes = np.where(reference.is_undefined, of_undefined, outcomes)
    return np.where(is_absorbed & np.isnan(actual), ValueOutcome.ABSORBED, outcomes)


def _classify_undefined_values(
    actual: FloatArray, reference: ReferenceElements, tolerance: Tolerance | None
) -> ValueOutcomes:
    """An undefined value matches if it is R's own, or lies in its valid range."""
    is_equal = (
        tolerance.is_within
        if tolerance
        else lambda first, second: check_agreement(first, second).is_match
    )
    lower, upper, violation = reference.get_valid_range(actual)
    is_r_value = np.zeros(len(actual), bool)
    for r_values in reference.r_values:
        is_same = is_equal(actual, r_values)
        # Values that constrain each other cannot be taken partly from R's solution.
        is_r_value |= is_same[reference.is_undefined].all() if violation else is_same
    is_in_range = (lower <= upper) & is_equal(actual, actual.clip(lower, upper)) & ~np.isnan(actual)
    return np.select(
        [
            is_r_value | (reference.is_na_in_r & ~np.isfinite(actual)),
            reference.is_outside_domain(actual),
            (np.isnan(actual) & (not violation)) | np.isnan(lower) | np.isnan(upper),
            is_in_range,
        ],
        [
            ValueOutcome.MATCHED,
            ValueOutcome.MISMATCHED,
            ValueOutcome.UNDEFINED,
            ValueOutcome.MATCHED,
        ],
        ValueOutcome.MISMATCHED,
    )

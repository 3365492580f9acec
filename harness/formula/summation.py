"""The sums and means in a formula, whose last bit can decide a comparison such as `x > mean(x)`.

They are correctly rounded. R on x86-64 nearly always agrees, as it adds with 11 extra bits. R on a
platform without those may not, so `shift_sums` gives the other outcomes of such a comparison.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from fractions import Fraction
from typing import Any

import numpy as np
from flint import arb

from harness.data.summation import sum_accurately
from harness.data.table import FloatArray

_RELATIVE_SHIFT = 2.0**-50  # of the sum of magnitudes: moves a mean by 4 to 8 units in its last bit
_OVERFLOW_SCALE = 2**64

type SumShifts = dict[float, int]  # by sum, the direction of its shift: -1, 0 or 1

_SHIFTS: ContextVar[SumShifts | None] = ContextVar("sum_shifts", default=None)


@contextmanager
def shift_sums(shifts: SumShifts) -> Iterator[SumShifts]:
    """Within the context, move each sum in `shifts` by a rounding error in its direction.

    Any other sum whose mean equals one of its values, up to rounding, is added to `shifts` with 0.
    """
    with _SHIFTS.set(shifts):
        yield shifts


def _divide_sum(values: FloatArray, divisor: int) -> float:
    """Return the double nearest to the sum of `values` divided by `divisor`."""
    total, remainder = sum_accurately(values)
    if not math.isfinite(total):
        is_overflow = np.isfinite(values).all()
        return (
            _divide_sum(values / _OVERFLOW_SCALE, divisor) * _OVERFLOW_SCALE
            if is_overflow
            else total
        )
    if (shifts := _SHIFTS.get()) is not None:
        shift = float(np.abs(values * _RELATIVE_SHIFT).sum())
        is_exact = (values == np.rint(values)).all()
        if not is_exact and np.abs(values - total / len(values)).min() <= shift / len(values):
            remainder += shifts.setdefault(total, 0) * shift
    return float((Fraction(total) + Fraction(remainder)) / divisor) if divisor else math.nan


def compute_column_sums(values: Any, divisor: int = 1) -> Any:
    """Return the column sums of `values`, which are doubles or balls, divided by `divisor`."""
    if values.dtype == object:
        return values.sum(axis=0, keepdims=True) / arb(divisor)
    return np.apply_along_axis(lambda column: [_divide_sum(column, divisor)], 0, values)


def compute_column_means(values: Any) -> Any:
    """Return the column means of `values`, which are doubles or balls."""
    return compute_column_sums(values, len(values))

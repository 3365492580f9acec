"""Sums of doubles in about twice double precision, with the same result on every platform."""

import math
from collections.abc import Iterable

import numpy as np

from harness.data.table import FloatArray

_MAX_FSUM_LENGTH = 200  # Above this, NumPy's passes are faster than `math.fsum`.
_BLOCK_LENGTH = 16_384  # A block and its parts fit in the CPU cache.
_MAX_MAGNITUDE = 2.0**960  # Larger values may overflow when they are split or summed.


def split_summands(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return high and low parts that add up to `values`. Any sum of the high parts is exact.

    This is the extraction of Rump, Ogita and Oishi (2008), "Accurate floating-point summation".
    """
    magnitude = max(values.max(initial=0), -values.min(initial=0))
    if not magnitude < _MAX_MAGNITUDE:
        return values, np.zeros(len(values))
    shift = math.ldexp(1.0, math.frexp(magnitude)[1] + (len(values) + 1).bit_length())
    high = values + shift
    high -= shift
    return high, values - high


def sum_accurately(values: FloatArray) -> tuple[float, float]:
    """Return the double nearest to the sum of `values`, and the remainder of the sum."""
    terms = values.ravel()
    with np.errstate(all="ignore"):
        if len(terms) > _MAX_FSUM_LENGTH:
            starts = range(0, len(terms), _BLOCK_LENGTH)
            blocks = (split_summands(terms[start : start + _BLOCK_LENGTH]) for start in starts)
            terms = np.array([part.sum() for parts in blocks for part in parts])
        try:
            total = math.fsum(summands := terms.tolist())
        except OverflowError, ValueError:  # The sum overflows, or has both infinities.
            return float(terms.sum()), 0.0
    return total, math.fsum([-total, *summands]) if math.isfinite(total) else 0.0


def sum_arrays(arrays: Iterable[FloatArray]) -> FloatArray:
    """Return the elementwise sum of one or more `arrays`, with Kahan's compensation."""
    total = next(remaining := iter(arrays))
    compensation = np.zeros_like(total)
    for array in remaining:
        term = array - compensation
        total, previous = total + term, total
        compensation = (total - previous) - term
    return total

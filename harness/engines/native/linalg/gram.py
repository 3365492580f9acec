"""The cross-products G = Z'WZ, where Z is X and then the response minus any offset.

The solver reads a small G as balls, and a large one as a `MultiprecisionMatrix`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from flint import arb
from numpy.typing import NDArray

from harness.data.table import BallArray, FloatArray, IntArray
from harness.engines.native.linalg.balls import ZERO, build_powers_of_two
from harness.engines.native.linalg.multiprecision_matrix import (
    MultiprecisionMatrix,
    accumulate_digits,
)
from harness.engines.native.linalg.slices import SLICE_BITS, SlicedProduct

NORM_BITS = 10  # With column norms near 2^10, G just fills its first digit.


class ScaledGram(NamedTuple):
    """G with column j of Z multiplied by 2^`exponents[j]`, to a squared norm below 2^21."""

    matrix: MultiprecisionMatrix
    exponents: IntArray
    radius: arb  # the largest radius of an entry
    column_error: float = 0.0  # a bound on any change to a column of Z, relative to its norm


class Gram(Protocol):
    """G, in the representation that is cheapest for its source to produce."""

    @property
    def squared_norms(self) -> BallArray:
        """The diagonal of G, which is each column's squared norm."""

    @property
    def balls(self) -> BallArray:
        """All entries of G, as balls."""

    def scale_columns(self, digit_count: int) -> ScaledGram:
        """Return G scaled, to `digit_count` digits. A column whose norm may be zero is zero."""


@dataclass(frozen=True)
class BallGram:
    """G stored as an array of balls."""

    balls: BallArray

    @property
    def squared_norms(self) -> BallArray:
        return self.balls.diagonal()

    def scale_columns(self, digit_count: int) -> ScaledGram:
        exponents = _choose_scale_exponents(self.squared_norms)
        scales = np.where(self.squared_norms > ZERO, build_powers_of_two(exponents), ZERO)
        scaled = scales[:, None] * self.balls * scales
        radius = max(ball.rad() for ball in scaled.flat)
        return ScaledGram(MultiprecisionMatrix.from_balls(scaled, digit_count), exponents, radius)


@dataclass(frozen=True)
class SlicedGram:
    """G as the exact sum of `parts`, whose last column is the offset if `has_offset`."""

    parts: list[SlicedProduct]
    has_offset: bool

    @cached_property
    def squared_norms(self) -> BallArray:
        indices = np.arange(len(self.parts[0].left_exponents))
        squared_norms = self._compute_entries(indices, indices)
        if self.has_offset:
            squared_norms[-2] += (
                squared_norms[-1] - 2 * self._compute_entries(indices[-2:-1], indices[-1:])[0]
            )
        return squared_norms[: len(indices) - self.has_offset]

    @cached_property
    def balls(self) -> BallArray:
        indices = np.arange(len(self.parts[0].left_exponents))
        entries = self._compute_entries(indices[:, None], indices)
        return subtract_offset(subtract_offset(entries, 0), 1) if self.has_offset else entries

    def scale_columns(self, digit_count: int) -> ScaledGram:
        exponents, is_used = _choose_scale_exponents(self.squared_norms), self.squared_norms > ZERO
        terms = self._generate_terms(np.append(exponents, exponents[-1:][: self.has_offset]))
        sums, exponent = accumulate_digits(terms, digit_count)
        if self.has_offset:
            sums = subtract_offset(subtract_offset(sums, 1), 2)
        sums[:, ~is_used] = sums[:, :, ~is_used] = 0
        matrix = MultiprecisionMatrix.from_digit_sums(sums, exponent, digit_count)
        return ScaledGram(matrix, exponents, ZERO)

    def _compute_entries(self, rows: IntArray, columns: IntArray) -> BallArray:
        return np.asarray(sum((part.to_balls(rows, columns) for part in self.parts), ZERO))

    def _generate_terms(self, exponents: IntArray) -> Iterator[tuple[FloatArray, IntArray]]:
        for part in self.parts:
            unit_exponents = (part.left_exponents + exponents)[:, None] + (
                part.right_exponents + exponents
            )
            for level, sums in enumerate(part.sums):
                # An int64 needs two doubles to be represented exactly.
                high = sums.astype(float)
                yield high, unit_exponents - SLICE_BITS * level
                if (low := sums - high.astype(np.int64)).any():
                    yield low.astype(float), unit_exponents - SLICE_BITS * level


def _choose_scale_exponents(squared_norms: BallArray) -> IntArray:
    exponents = np.zeros(len(squared_norms), np.intp)
    for index in np.flatnonzero(squared_norms > ZERO):
        mantissa, exponent = squared_norms[index].mid().man_exp()
        exponents[index] = NORM_BITS - int(mantissa.bit_length() + exponent) // 2
    return exponents


def subtract_offset(array: NDArray[Any], axis: int) -> NDArray[Any]:
    """Replace the response and the offset, last on `axis` of `array`, by their difference."""
    leading, response, offset = np.split(array, [-2, -1], axis)
    return np.concatenate([leading, response - offset], axis)

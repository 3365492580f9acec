"""Arbitrary-precision matrices that are stored in NumPy arrays and multiplied by BLAS.

A `MultiprecisionMatrix` is written in base 2^22, with one matrix of doubles for each digit:

    M = 2^(22 exponent) (D0 + D1 / 2^22 + D2 / 2^44 + ...)

The digits lie within ±2^21, so BLAS multiplies two of them without rounding, as in `slices`. The
product of two matrices is then long multiplication, truncated to the larger digit count. Its last
two columns are computed as one, in rounded doubles. All entries have the same exponent, so each
one's error is relative to the largest entry. There are no error bounds: the caller must verify the
result.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from flint import arb

from harness.data.table import BallArray, FloatArray, IntArray, Mask
from harness.data.threads import map_in_threads, split_range
from harness.engines.native.linalg.extended_precision import DoubleDouble
from harness.engines.native.linalg.slices import (
    BLOCK_SIZE,
    SLICE_BITS,
    STRIP_SIZE,
    add_integers_in_place,
    join_digits,
)
from harness.formula.precision import doubles_to_balls

_BASE = 2**SLICE_BITS
_CARRY_DIGITS = 2  # an int64 spans this many digits beyond the first


@dataclass(frozen=True)
class MultiprecisionMatrix:
    """The digits D0, D1, ... of a matrix, and the exponent of D0 in base 2^22."""

    digits: FloatArray  # indexed by digit, row and column
    exponent: int

    @staticmethod
    def from_digit_sums(sums: IntArray, exponent: int, digit_count: int) -> MultiprecisionMatrix:
        """Return the matrix whose unnormalised digits are `sums`, the first at `exponent`.

        Carries are propagated, leading zeros are dropped, and `digit_count` digits are kept.
        """
        digits = np.empty((len(sums) + _CARRY_DIGITS, *sums.shape[1:]))
        for rows in _split_rows(sums):
            _propagate_carries(sums[:, rows], digits[:, rows])
        return MultiprecisionMatrix(digits, exponent + _CARRY_DIGITS)._normalize(digit_count)

    @staticmethod
    def from_balls(balls: BallArray, digit_count: int) -> MultiprecisionMatrix:
        """Return the midpoints of `balls` to `digit_count` digits.

        The largest midpoint should not be far below 1.
        """
        unit = arb(_BASE) ** digit_count
        integers = [int((ball.mid() * unit).mid().floor().unique_fmpz()) for ball in balls.flat]
        remainder = np.array(integers, object).reshape(balls.shape)
        sums = np.empty(
            (max(map(abs, integers)).bit_length() // SLICE_BITS + 1, *balls.shape), np.int64
        )
        for index in reversed(range(1, len(sums))):
            sums[index], remainder = remainder & (_BASE - 1), remainder >> SLICE_BITS
        sums[0] = remainder
        return MultiprecisionMatrix.from_digit_sums(sums, len(sums) - 1 - digit_count, digit_count)

    @staticmethod
    def from_blocks(
        first: MultiprecisionMatrix,
        corner: MultiprecisionMatrix,
        second: MultiprecisionMatrix,
    ) -> MultiprecisionMatrix:
        """Return the block matrix [[`first`, `corner`], [0, `second`]]."""
        exponent = max(first.exponent, corner.exponent, second.exponent)
        (digit_count, first_size, second_size) = corner.digits.shape
        digits = np.zeros((digit_count, first_size + second_size, first_size + second_size))
        digits[:, :first_size, :first_size], digits[:, first_size:, first_size:] = (
            first._align_digits(exponent),
            second._align_digits(exponent),
        )
        digits[:, :first_size, first_size:] = corner._align_digits(exponent)
        return MultiprecisionMatrix(digits, exponent)

    @property
    def T(self) -> MultiprecisionMatrix:
        return MultiprecisionMatrix(self.digits.transpose(0, 2, 1), self.exponent)

    def __getitem__(self, block: tuple[slice | Mask, slice | Mask]) -> MultiprecisionMatrix:
        return MultiprecisionMatrix(self.digits[:, block[0]][:, :, block[1]], self.exponent)

    def __neg__(self) -> MultiprecisionMatrix:
        return MultiprecisionMatrix(-self.digits, self.exponent)

    def __sub__(self, other: MultiprecisionMatrix) -> MultiprecisionMatrix:
        exponent = max(self.exponent, other.exponent)
        sums = (self._align_digits(exponent) - other._align_digits(exponent)).astype(np.int64)
        return MultiprecisionMatrix.from_digit_sums(sums, exponent, len(sums))

    def __matmul__(self, other: MultiprecisionMatrix) -> MultiprecisionMatrix:
        """Return the product. It is faster if `self` is triangular."""
        digit_count = max(len(self.digits), len(other.digits))
        (_, row_count, inner_size), column_count = self.digits.shape, other.digits.shape[2]
        assert inner_size <= BLOCK_SIZE  # or else BLAS would round
        last = digit_count - 2  # the level that is summed in doubles
        right = other.with_digit_count(digit_count).digits
        # Digit i of `self` multiplies `stacked[i]`: digits of `other`, then the sum of the rest.
        stacked, right_tail = [], right[-1]
        for index in reversed(range(last + 1)):
            right_tail = right[index] + right_tail / _BASE
            stacked.append(np.concatenate([*right[:index], right_tail], axis=1))
        digits = np.zeros((digit_count + _CARRY_DIGITS, row_count, column_count))
        is_large = min(row_count, column_count) > STRIP_SIZE

        def multiply_strip(rows: slice) -> None:
            left, inner = self.digits[:, rows], slice(None)
            if is_large:
                if not len(used := np.flatnonzero(left.any(axis=(0, 1)))):
                    return
                left = left[:, :, inner := slice(used[0], used[-1] + 1)]
            sums = np.zeros((digit_count, left.shape[1], column_count), np.int64)
            tail, operands = np.zeros(sums.shape[1:]), list(left)
            if len(left) == digit_count:
                operands[last] = left[last] + left[-1] / _BASE
            for index, (digit, right_digits) in enumerate(zip(operands, stacked, strict=False)):
                shape = len(digit), last + 1 - index, column_count
                products = (digit @ right_digits[inner]).reshape(shape).transpose(1, 0, 2)
                add_integers_in_place(sums[index:last], products[:-1])
                tail += products[-1]
            sums[last] = integers = np.rint(tail)
            sums[-1] = (tail - integers) * _BASE
            _propagate_carries(sums, digits[:, rows])

        strips = split_range(slice(0, row_count), STRIP_SIZE if is_large else BLOCK_SIZE)
        map_in_threads(multiply_strip, strips)
        exponent = self.exponent + other.exponent + _CARRY_DIGITS
        return MultiprecisionMatrix(digits, exponent)._normalize(digit_count)

    def sum_squares_by_row(self) -> BallArray:
        """Return the exact sum of squares of each row."""
        digit_count, row_count, _ = self.digits.shape
        by_row = self.digits.transpose(1, 0, 2)
        sums = np.zeros((2 * digit_count - 1, row_count), np.int64)
        for index, products in enumerate((by_row @ by_row.transpose(0, 2, 1)).transpose(1, 2, 0)):
            add_integers_in_place(sums[index : index + digit_count], products)
        unit = arb(_BASE) ** (2 * self.exponent + 1 - len(sums))
        return np.asarray(doubles_to_balls(join_digits(list(sums))) * unit)

    def apply_mask(self, is_kept: Mask) -> MultiprecisionMatrix:
        """Return the matrix with zero wherever `is_kept` is false."""
        return self if is_kept.all() else MultiprecisionMatrix(self.digits * is_kept, self.exponent)

    def with_digit_count(self, digit_count: int) -> MultiprecisionMatrix:
        """Return the matrix truncated or zero-padded to `digit_count` digits."""
        zeros = np.zeros((max(0, digit_count - len(self.digits)), *self.digits.shape[1:]))
        digits = np.concatenate([self.digits, zeros]) if len(zeros) else self.digits[:digit_count]
        return MultiprecisionMatrix(digits, self.exponent)

    def extract_diagonal(self) -> BallArray:
        """Return the diagonal as balls of radius zero."""
        return np.asarray(
            MultiprecisionMatrix(self.digits.diagonal(0, 1, 2)[:, None], self.exponent).to_balls()[
                0
            ]
        )

    def bound_norm(self) -> arb:
        """Return an upper bound on the Frobenius norm."""
        return self._join_norms(np.sqrt(np.einsum("dij,dij->d", self.digits, self.digits)))

    def bound_row_norm_sum(self) -> arb:
        """Return an upper bound on the sum of the norms of the rows."""
        return self._join_norms(np.sqrt(np.einsum("dij,dij->di", self.digits, self.digits)).sum(1))

    def _join_norms(self, digit_norms: FloatArray) -> arb:
        terms = enumerate((digit_norms * (1 + 1e-9)).tolist())
        return arb(sum(norm * arb(_BASE) ** (self.exponent - index) for index, norm in terms))

    def to_balls(self) -> BallArray:
        """Return the entries as balls. This creates an object per entry, so it is slow."""
        unit = arb(_BASE) ** (self.exponent + 1 - len(self.digits))
        return np.asarray(doubles_to_balls(join_digits(list(self.digits.astype(np.int64)))) * unit)

    def to_double_double(self, exponents: IntArray) -> DoubleDouble:
        """Return the matrix times 2^`exponents`, rounded to twice double precision."""
        high, low = np.zeros((2, *self.digits.shape[1:]))
        for rows in _split_rows(self.digits):
            for index, digit in enumerate(self.digits[:, rows]):
                term = digit * 2.0 ** (-SLICE_BITS * index)
                total = high[rows] + term
                low[rows] += term - (total - high[rows])
                high[rows] = total
        exponents = exponents + SLICE_BITS * self.exponent
        return DoubleDouble(np.ldexp(high, exponents), np.ldexp(low, exponents))

    def _normalize(self, digit_count: int) -> MultiprecisionMatrix:
        """Return the matrix with `digit_count` digits, of which the first is not zero."""
        first = next((i for i, digit in enumerate(self.digits) if digit.any()), len(self.digits))
        trimmed = MultiprecisionMatrix(self.digits[first:], self.exponent - first)
        return trimmed.with_digit_count(digit_count)

    def _align_digits(self, exponent: int) -> FloatArray:
        """Return the digits shifted to start at `exponent`, which is at least `self.exponent`."""
        zeros = np.zeros((min(exponent - self.exponent, len(self.digits)), *self.digits.shape[1:]))
        return (
            np.concatenate([zeros, self.digits])[: len(self.digits)] if len(zeros) else self.digits
        )


def _split_rows(digits: FloatArray | IntArray) -> list[slice]:
    """Return slices of the rows of a matrix's `digits` that fit in the CPU cache."""
    return split_range(slice(0, digits.shape[1]), 1 + 16_000 // max(1, digits.shape[2]))


def _propagate_carries(sums: IntArray, digits: FloatArray) -> None:
    """Write the normalised form of `sums` to `digits`, which has `_CARRY_DIGITS` more in front."""
    carry = np.zeros(sums.shape[1:], np.int64)
    for index in reversed(range(len(digits))):
        if index >= _CARRY_DIGITS:
            carry += sums[index - _CARRY_DIGITS]
        carry += _BASE // 2
        np.subtract(carry & (_BASE - 1), _BASE // 2, out=digits[index])
        carry >>= SLICE_BITS


def accumulate_digits(
    terms: Iterable[tuple[FloatArray, IntArray]], fraction_digit_count: int
) -> tuple[IntArray, int]:
    """Sum `values * 2^exponents` over `terms`, to `fraction_digit_count` digits after the point.

    Returns:
        The digit sums and their exponent, for `MultiprecisionMatrix.from_digit_sums`.
    """
    digits_by_position: dict[int, FloatArray] = {}
    for values, exponents in terms:
        remainder = np.ldexp(
            values, exponents + SLICE_BITS * (shift := -int(exponents.max()) // SLICE_BITS)
        )
        digits_by_position.setdefault(0, np.zeros(remainder.shape))
        if not (max_magnitude := max(remainder.max(), -remainder.min())):
            continue
        first = int(np.frexp(max_magnitude)[1]) // SLICE_BITS
        remainder *= 2.0 ** (-SLICE_BITS * first)
        for position in range(first - shift, -fraction_digit_count - 1, -1):
            integers = np.rint(remainder)
            remainder -= integers
            digits_by_position[position] = np.add(
                integers, digits_by_position.get(position, 0), out=integers
            )
            if not remainder.any():
                break
            remainder *= _BASE
    exponent = max(digits_by_position)
    sums = np.zeros((exponent + fraction_digit_count + 1, *digits_by_position[0].shape), np.int64)
    for position, digit in digits_by_position.items():
        sums[exponent - position] = digit
    return sums, exponent

"""Exact products of large matrices of doubles, at the speed of BLAS (the Ozaki scheme).

Scaled by a power of two, a double is a sum of a few 22-bit integers, s0 + s1/2^22 + s2/2^44. Over
2,048 rows the products of such slices sum to at most 2^53, so BLAS adds them without rounding.
Three slices represent most rows; a row with a much smaller value is deferred to a pass with more.

The scheme is from Ozaki, Ogita, Oishi and Rump (2012), "Error-free transformations of matrix
multiplication by using fast routines of matrix multiplication", Numerical Algorithms 59.
"""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from flint import arb

from harness.data.table import BallArray, FloatArray, IntArray, Mask
from harness.data.threads import map_in_threads, split_range
from harness.engines.native.linalg.balls import build_powers_of_two

SLICE_BITS = 22
BLOCK_SIZE = 2040  # Rows 2,048 doubles apart would compete for the same cache sets.
STRIP_SIZE = 128  # the number of rows of a triangular matrix that a product takes together
_ROWS_PER_SUM = 128 * BLOCK_SIZE  # well below what overflows an int64
_SLICE_BASE = 2.0**SLICE_BITS
_MIN_THREADED_CELLS = 500_000
_BLOCK_COLUMN_COUNT = 96  # With fewer, NumPy's overhead for each call outweighs the cache misses.


class SlicedProduct(NamedTuple):
    """Entry (i, j) is exactly the sum over k of sums[k][i, j] * 2^(e - 22k).

    Here e is `left_exponents[i] + right_exponents[j]`.
    """

    sums: list[IntArray]
    left_exponents: IntArray
    right_exponents: IntArray
    span_bits: int  # the largest number of bits that a column's slices cover

    def to_balls(self, rows: IntArray, columns: IntArray) -> BallArray:
        """Return the entries at the indices `rows` and `columns`, which broadcast as in NumPy."""
        left = build_powers_of_two(self.left_exponents - SLICE_BITS * (len(self.sums) - 1))
        right = build_powers_of_two(self.right_exponents)
        return np.asarray(
            left[rows]
            * join_digits([level_sums[rows, columns] for level_sums in self.sums])
            * right[columns]
        )


def join_digits(digits: Sequence[IntArray]) -> BallArray:
    """Return the Python integers whose digits in base 2^22 are `digits`."""
    integers = digits[0].astype(object)
    for digit in digits[1:]:
        integers = (integers << SLICE_BITS) + digit
    return integers


def compute_slice_exponents(max_magnitudes: FloatArray) -> IntArray:
    """Return the exponents of two that scale each of `max_magnitudes` to just under 2^21."""
    return np.asarray(np.minimum(SLICE_BITS - 1 - np.frexp(max_magnitudes)[1], 1000), dtype=np.intp)


def map_row_chunks[Result](
    process_chunk: Callable[[slice], Result], columns: FloatArray
) -> list[Result]:
    """Return the results of `process_chunk` for each chunk of the rows of the design `columns`.

    The chunks do not depend on the number of threads, so neither do the results.
    """
    row_count = columns.shape[1]
    is_large = columns.size > _MIN_THREADED_CELLS or row_count > _ROWS_PER_SUM
    chunk_count = 2 * math.ceil(row_count / (2 * _ROWS_PER_SUM)) if is_large else 1
    chunk_size = max(1, math.ceil(row_count / chunk_count))
    return map_in_threads(process_chunk, split_range(slice(0, row_count), chunk_size))


def split_into_blocks(chunk: slice, columns: FloatArray) -> list[slice]:
    """Return the rows of `chunk` in blocks, of several `BLOCK_SIZE` each if `columns` are few."""
    multiple = _BLOCK_COLUMN_COUNT // max(1, len(columns))
    return split_range(chunk, BLOCK_SIZE * min(4, max(1, multiple)))


def map_row_blocks(
    process_block: Callable[[FloatArray], FloatArray], columns: FloatArray, output_count: int
) -> FloatArray:
    """Return `process_block` of each block of `columns`, joined as `output_count` new columns."""
    joined = np.empty((output_count, columns.shape[1]))

    def process_chunk(chunk: slice) -> None:
        for rows in split_into_blocks(chunk, columns):
            joined[:, rows] = process_block(columns[:, rows])

    map_row_chunks(process_chunk, columns)
    return joined


def multiply_columns(multipliers: FloatArray, columns: FloatArray) -> FloatArray:
    """Return `multipliers @ columns` in doubles, on several cores if `columns` is large."""
    if columns.size <= _MIN_THREADED_CELLS:
        return np.asarray(multipliers @ columns)
    product = np.empty((*multipliers.shape[:-1], columns.shape[1]))
    map_row_chunks(
        lambda rows: np.matmul(multipliers, columns[:, rows], out=product[..., rows]), columns
    )
    return product


def compute_cross_products(
    columns: FloatArray, max_magnitudes: FloatArray, weights: FloatArray | None
) -> list[SlicedProduct]:
    """Return parts that sum exactly to `columns @ (columns * weights).T`.

    `max_magnitudes` bounds the absolute values in each of `columns`.
    """

    def multiply_chunk(rows: slice) -> list[SlicedProduct]:
        chunk = columns[:, rows]
        if weights is None:
            return [_multiply_sliced([chunk], [max_magnitudes])]
        parts: list[SlicedProduct] = []
        for operand in _split_weighted_columns(chunk, weights[rows]):
            operand_magnitudes = np.maximum(operand.max(axis=1), -operand.min(axis=1))
            if operand_magnitudes.any() or not parts:
                parts.append(
                    _multiply_sliced([chunk, operand], [max_magnitudes, operand_magnitudes])
                )
        return parts

    return [part for parts in map_row_chunks(multiply_chunk, columns) for part in parts]


def _split_weighted_columns(columns: FloatArray, weights: FloatArray) -> FloatArray:
    """Return two matrices that sum exactly to `columns * weights`."""
    weighted = np.empty((2, *columns.shape))
    for column, rounded, rounding_error in zip(columns, *weighted, strict=True):
        for start in range(0, len(column), 8 * BLOCK_SIZE):  # in pieces that stay in the cache
            rows = slice(start, start + 8 * BLOCK_SIZE)
            rounded[rows], rounding_error[rows] = two_product(column[rows], weights[rows])
    return weighted


def multiply_vector_exactly(
    columns: FloatArray, max_magnitudes: FloatArray, vector: FloatArray
) -> BallArray:
    """Return `columns @ vector` exactly. `max_magnitudes` bounds each of `columns`."""

    def multiply_chunk(rows: slice) -> SlicedProduct:
        operands = [columns[:, rows], vector[None, rows]]
        return _multiply_sliced(operands, [max_magnitudes, np.abs(operands[1]).max(axis=1)])

    total = np.full(len(columns), arb(0))
    for part in map_row_chunks(multiply_chunk, columns) if len(columns) else ():
        total += part.to_balls(np.arange(len(columns)), np.zeros(1, np.intp))
    return total


def two_sum(a: FloatArray, b: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return `a + b` rounded, and its exact rounding error (Knuth's TwoSum)."""
    total = a + b
    rounded_b = total - a
    return total, (a - (total - rounded_b)) + (b - rounded_b)


def two_product(a: FloatArray, b: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return `a * b` rounded, and its exact rounding error (Dekker's TwoProduct)."""

    def split_halves(values: FloatArray) -> tuple[FloatArray, FloatArray]:
        scaled = values * (2.0**27 + 1)
        high = scaled - (scaled - values)
        return high, values - high

    (a_high, a_low), (b_high, b_low), rounded = split_halves(a), split_halves(b), a * b
    return rounded, (a_high * b_high - rounded) + a_high * b_low + a_low * b_high + a_low * b_low


def _multiply_sliced(operands: list[FloatArray], max_magnitudes: list[FloatArray]) -> SlicedProduct:
    """Return the product of the first of `operands` with the last, which may be the same."""
    exponents = [compute_slice_exponents(magnitudes) for magnitudes in max_magnitudes]
    max_deferred_fraction, max_slice_count = 0.15 / len(max_magnitudes[0]), 0
    levels: list[IntArray] = []
    while row_count := operands[0].shape[1]:
        row_blocks = split_into_blocks(slice(0, row_count), operands[0])
        slicers = [
            _Slicer(*item, max_deferred_fraction, row_blocks[0].stop)
            for item in zip(operands, exponents, strict=True)
        ]
        left, right = slicers[0], slicers[-1]
        products = np.empty((len(left.buffer), len(right.buffer)))
        sums, is_deferred = np.zeros(products.shape, np.int64), np.zeros(row_count, bool)
        for rows in row_blocks:
            is_inexact = is_deferred[rows]
            blocks = [slicer.slice_block(rows, is_inexact) for slicer in slicers]
            blocks[0][:, is_inexact.nonzero()[0]] = 0
            for part in split_range(slice(0, len(is_inexact)), BLOCK_SIZE):
                np.matmul(blocks[0][:, part], blocks[-1][:, part].T, out=products)
                add_integers_in_place(sums, products)
        # A double has at most four slices that are not zero, so a level stays within an int64.
        for (i, left_level), (j, right_level) in product(
            enumerate(left.levels), enumerate(right.levels)
        ):
            if i + j == len(levels):
                levels.append(np.zeros((len(max_magnitudes[0]), len(max_magnitudes[-1])), np.int64))
            level_rows = levels[i + j][left_level.columns]
            level_rows[:, right_level.columns] += sums[
                left_level.buffer_rows, right_level.buffer_rows
            ]
            levels[i + j][left_level.columns] = level_rows
        operands = [operand[:, is_deferred.nonzero()[0]] for operand in operands]
        max_deferred_fraction = 0
        max_slice_count = max(max_slice_count, len(left.levels))
    return SlicedProduct(levels, -exponents[0], -exponents[-1], SLICE_BITS * max_slice_count)


def add_integers_in_place(sums: IntArray, integers: FloatArray) -> None:
    """Add the integer-valued doubles `integers` to `sums`, without a converted copy."""
    np.add(sums, integers, out=sums, dtype=np.int64, casting="unsafe")


class _SliceLevel(NamedTuple):
    """The k-th slice of every column that needs at least k slices."""

    columns: slice | IntArray
    buffer_rows: slice  # their rows in the buffer
    finished: slice | IntArray  # the positions in `columns` that have no further slice
    unfinished: slice | IntArray


class _Slicer:
    """Splits blocks of `columns` into 22-bit integer slices, in a buffer of `row_count` rows."""

    def __init__(
        self, columns: FloatArray, exponents: IntArray, max_deferred_fraction: float, row_count: int
    ) -> None:
        self.columns, self.scales = columns, np.ldexp(1.0, exponents)[:, None]
        sample = columns[:, :: 1 + columns.shape[1] // BLOCK_SIZE]
        slice_counts = _count_required_slices(sample * self.scales, max_deferred_fraction)
        buffer_row_count = 0
        self.levels = []
        for level in range(slice_counts.max()):
            is_last = slice_counts[slice_counts > level] == level + 1
            buffer_rows = slice(
                buffer_row_count, buffer_row_count := buffer_row_count + len(is_last)
            )
            self.levels.append(
                _SliceLevel(
                    _mask_to_index(slice_counts > level),
                    buffer_rows,
                    _mask_to_index(is_last),
                    _mask_to_index(~is_last),
                )
            )
        self.buffer, self.remainder = (
            np.empty((buffer_row_count, row_count)),
            np.empty((len(slice_counts), row_count)),
        )

    def slice_block(self, rows: slice, is_inexact: Mask) -> FloatArray:
        """Return the slices of the block `rows`, level by level.

        Sets `is_inexact` for the rows that those slices do not represent exactly.
        """
        block = self.columns[:, rows]
        slices = self.buffer[:, : len(is_inexact)]
        remainder = np.multiply(block, self.scales, out=self.remainder[:, : len(is_inexact)])
        for _, buffer_rows, finished, unfinished in self.levels:
            integers = np.rint(remainder, out=slices[buffer_rows])
            if (is_truncated := integers[finished] != remainder[finished]).any():
                is_inexact |= is_truncated.any(axis=0)
            remainder = remainder[unfinished]
            remainder -= integers[unfinished]
            remainder *= _SLICE_BASE
        return slices


def _mask_to_index(mask: Mask) -> slice | IntArray:
    """Return the indices of `mask`, as a slice if they are contiguous, since that avoids a copy."""
    indices = np.flatnonzero(mask)
    first = int(indices[0]) if len(indices) else 0
    return slice(first, first + len(indices)) if mask[first:][: len(indices)].all() else indices


def _count_required_slices(scaled: FloatArray, max_deferred_fraction: float) -> IntArray:
    """Return the number of slices that each column of `scaled` needs.

    Up to `max_deferred_fraction` of the rows may need more.
    """
    slice_counts = np.ones(len(scaled), dtype=np.intp)
    while True:
        scaled = (scaled - np.rint(scaled)) * _SLICE_BASE
        needs_more = np.count_nonzero(scaled, axis=1) > max_deferred_fraction * scaled.shape[1]
        if not needs_more.any():
            return slice_counts
        slice_counts += needs_more

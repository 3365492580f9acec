"""The cross-products of many columns to over 100 bits, in a fraction of the time of exact ones.

Each row is multiplied by the root of its weight, so that G = YY' is symmetric. With its columns
scaled to norms near 2^25, Y is cut into slices and a remainder, as in `slices`:

    Y = H + R        H = A0 + A1 / 2^22 + A2 / 2^44        G = HH' + YR' + RY' - RR'

HH' is exact. BLAS squares a matrix in half the time of a general product, so it is built from
squares, as in Karatsuba's multiplication: AB' + BA' = (A + B)(A + B)' - AA' - BB'. The terms in R
are computed in doubles, on the rows where R is not zero, and their error bound is G's radius.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, reduce
from itertools import combinations
from operator import iadd

import numpy as np
from flint import arb

from harness.data.table import BallArray, FloatArray, IntArray, Mask
from harness.data.threads import split_range
from harness.engines.native.linalg.balls import ZERO, build_powers_of_two
from harness.engines.native.linalg.gram import NORM_BITS, Gram, ScaledGram
from harness.engines.native.linalg.multiprecision_matrix import MultiprecisionMatrix
from harness.engines.native.linalg.slices import (
    BLOCK_SIZE,
    SLICE_BITS,
    add_integers_in_place,
    map_row_chunks,
    two_product,
    two_sum,
)
from harness.formula.design import Design

_SLICED_NORM_BITS = 25  # The squared norm is then below 2^51, so A0's products are exact.
_SHIFT_BITS = 2 * (_SLICED_NORM_BITS - NORM_BITS)  # from that scale of G to `ScaledGram`'s
_CACHED_COLUMN_COUNT = 8  # the number of columns of a block that fit in the CPU cache
_MAX_TERM_COUNT = 255  # in one rounded product, whose error bound is proportional to it
_ROOT_ERROR = 2.0**-102  # the relative error of an entry of Y, if there are weights or an offset
_ALL = slice(None)
_MAX_SQUARE = 1e200  # Beyond this or its reciprocal, the error terms may underflow.


class RoundedGram:
    """The G of `design`, from `slice_count` slices. `balls` is from `compute_exact_gram`.

    It must not be used unless `is_in_range`.
    """

    def __init__(
        self, design: Design, slice_count: int, compute_exact_gram: Callable[[], Gram]
    ) -> None:
        self._design, self._slice_count = design, slice_count
        self._compute_exact_gram = compute_exact_gram
        x, y, weights = design.x.T, design.y_minus_offset, design.weights_or_ones
        x_squares = (
            np.vecdot(x, x) if design.weights is None else np.einsum("ij,ij,j->i", x, x, weights)
        )
        squares = np.append(x_squares, (y * y) @ weights)
        self._is_used = np.append(design.max_magnitudes[: len(x)] > 0, y.any())
        magnitudes = np.append(squares[self._is_used], weights[weights > 0])
        self.is_in_range = bool(((magnitudes < _MAX_SQUARE) & (magnitudes > 1 / _MAX_SQUARE)).all())
        self._exponents = -(np.frexp(squares)[1] // 2).astype(np.intp)
        is_rounded = design.weights is not None or design.offset is not None
        self.column_error = _ROOT_ERROR * is_rounded

    @cached_property
    def squared_norms(self) -> BallArray:
        matrix, radius = self._product
        errors = arb(0, radius + 8 * self.column_error * 4**NORM_BITS)
        scales = build_powers_of_two(-2 * (self._exponents + NORM_BITS))
        norms = (matrix.extract_diagonal() + errors) * scales
        return np.asarray(np.where(self._is_used, norms, ZERO))

    @cached_property
    def balls(self) -> BallArray:
        return self._compute_exact_gram().balls

    def scale_columns(self, digit_count: int) -> ScaledGram:
        matrix, radius = self._product
        return ScaledGram(
            matrix.with_digit_count(min(digit_count, len(matrix.digits))),
            self._exponents + NORM_BITS,
            radius,
            self.column_error,
        )

    @cached_property
    def _product(self) -> tuple[MultiprecisionMatrix, arb]:
        """G with its columns scaled as in `ScaledGram`, and the radius of its entries."""
        sums, radii = zip(*map_row_chunks(self._multiply_chunk, self._design.columns), strict=True)
        total, exponent = reduce(iadd, sums), -(_SHIFT_BITS // SLICE_BITS)
        matrix = MultiprecisionMatrix.from_digit_sums(total, exponent, len(total) + 1)
        return matrix, sum(map(arb, radii)) / 2**_SHIFT_BITS

    def _multiply_chunk(self, chunk: slice) -> tuple[IntArray, float]:
        size, count = len(self._exponents), self._slice_count
        sums, tail = np.zeros((2 * count + 1, size, size), np.int64), np.zeros((size, size))
        remainder_squares, addition_count = np.zeros(size), 0
        for scaled, parts, is_used in self._generate_blocks(chunk):
            # Dummy variables need only one slice. Selecting columns pays if it excludes many.
            columns = [np.flatnonzero(mask) if mask.mean() < 0.8 else _ALL for mask in is_used]
            *slices, remainder = (part[index] for part, index in zip(parts, columns, strict=True))
            _add_slice_products(sums, slices, columns)
            if not (rows := remainder.any(axis=0)).all():
                scaled, remainder = (each.compress(rows, axis=1) for each in (scaled, remainder))
            if pieces := split_range(slice(0, scaled.shape[1]), _MAX_TERM_COUNT):
                products = (remainder[:, each] @ scaled[:, each].T for each in pieces)
                tail[columns[-1]] += reduce(iadd, products)
            remainder_squares[columns[-1]] += np.einsum("ij,ij->i", remainder, remainder)
            nonzero_count = min(_MAX_TERM_COUNT, np.count_nonzero(remainder, axis=1).max(initial=0))
            addition_count = max(addition_count, nonzero_count + len(pieces)) + 1
        # R is in units of the last slice. Its terms go into the integer digits from that level on.
        tail = (tail + tail.T) / 2**SLICE_BITS
        for level_sums in sums[count - 2 : -1]:
            add_integers_in_place(level_sums, integers := np.rint(tail))
            tail -= integers
            if not tail.any():
                break
            tail *= 2**SLICE_BITS
        # Adding a zero does not round, so an entry's error grows only with R's other terms.
        unit = 2.0 ** (SLICE_BITS * (1 - count))
        remainder_norm = unit * float(np.sqrt(remainder_squares.max()))
        rounding = (int(addition_count) + 4) * 2.0 ** (_SLICED_NORM_BITS + 2 - 53)
        radius = remainder_norm * (rounding + 2 * remainder_norm) + 2.0 ** (
            SLICE_BITS * (1 - 2 * count)
        )
        bits = _SHIFT_BITS % SLICE_BITS
        for level in reversed(range(len(sums) - 1)):
            sums[level + 1] += (sums[level] & (2**bits - 1)) << (SLICE_BITS - bits)
            sums[level] >>= bits
        return sums, radius

    def _generate_blocks(self, chunk: slice) -> Iterator[tuple[FloatArray, FloatArray, Mask]]:
        """Yield Y, its slices followed by R, and whether each of those may be nonzero by column."""
        design, size = self._design, len(self._exponents)
        scales = np.ldexp(1.0, self._exponents + _SLICED_NORM_BITS)[:, None]
        buffer = np.zeros((self._slice_count + 2, size, min(BLOCK_SIZE, chunk.stop - chunk.start)))
        strips = split_range(slice(0, size - 1), _CACHED_COLUMN_COUNT)
        depths = np.zeros(size, np.intp)  # the number of parts that may be nonzero, by column
        for rows in split_range(chunk, BLOCK_SIZE):
            block = buffer[:, :, : rows.stop - rows.start]
            roots = None if design.weights is None else _compute_roots(design.weights[rows])
            for strip in (*strips, slice(size - 1, size)):
                high, low = design.columns[strip, rows], None
                if strip.stop == size and design.offset is not None:
                    high, low = (
                        part * scales[strip] for part in two_sum(high, -design.offset[rows])
                    )
                else:
                    high = high * scales[strip]
                if roots is not None:
                    cross_terms = high * roots[1] + (0 if low is None else low * roots[0])
                    high, low = two_product(high, roots[0])
                    low += cross_terms
                block[0, strip] = high
                depth = _cut_slices(high, low, block[1:, strip])
                block[1 + depth : 1 + depths[strip.start], strip] = 0
                depths[strip] = depth
            yield block[0], block[1:], np.arange(self._slice_count + 1)[:, None] < depths


def _compute_roots(weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the square roots of `weights` rounded, and their rounding errors."""
    roots = np.sqrt(weights)
    squares, errors = two_product(roots, roots)
    return roots, (weights - squares - errors) / np.where(roots > 0, 2 * roots, 1)


def _cut_slices(high: FloatArray, low: FloatArray | None, out: FloatArray) -> int:
    """Write the slices of `high + low`, then the remainder, to `out`. Both operands are destroyed.

    Returns:
        The number of parts written. The others are zero.
    """
    for level, integers in enumerate(out[:-1]):
        if level:
            if low is None and not high.any():
                return level
            high *= 2**SLICE_BITS
            low = None if low is None else low * 2**SLICE_BITS
        high -= np.rint(high if low is None else high + low, out=integers)
    out[-1] = high if low is None else high + low
    return len(out)


def _add_slice_products(
    sums: IntArray, slices: list[FloatArray], columns: list[IntArray | slice]
) -> None:
    """Add the product of `slices` i and j, which have only their `columns`, to `sums[i + j]`."""
    squares = [_square_exactly(operand) for operand in slices]

    def add_block(i: int, j: int, products: IntArray) -> None:
        rows = columns[i]
        is_plain = isinstance(rows, slice) or isinstance(columns[j], slice)
        sums[i + j][rows if is_plain else np.array(rows)[:, None], columns[j]] += products

    for level, square in enumerate(squares):
        add_block(level, level, square)
    for i, j in combinations(range(len(slices)), 2):
        if len(slices[i]) == len(slices[j]):
            products = _square_exactly(slices[i] + slices[j])
            products -= squares[i]
            products -= squares[j]
            add_block(i, j, products)
        else:
            # By the Cauchy-Schwarz inequality, these sums are below 2^53.
            products = (slices[i] @ slices[j].T).astype(np.int64)
            add_block(i, j, products)
            add_block(j, i, products.T)


def _square_exactly(integers: FloatArray) -> IntArray:
    """Return `integers @ integers.T`. No partial sum exceeds the largest diagonal entry."""
    square = integers @ integers.T
    if square.diagonal().max(initial=0) < 2**53:
        return np.asarray(square, np.int64)
    first, second = np.array_split(integers, 2, axis=1)
    return _square_exactly(first) + _square_exactly(second)

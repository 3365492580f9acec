"""Sums and products of doubles in extended precision, for values computed row by row."""

import math
from typing import NamedTuple

import numpy as np
from flint import arb

from harness.data.summation import sum_accurately
from harness.data.table import BallArray, FloatArray
from harness.data.threads import split_range
from harness.engines.native.linalg.balls import build_powers_of_two, round_to_doubles
from harness.engines.native.linalg.slices import (
    BLOCK_SIZE,
    SLICE_BITS,
    add_integers_in_place,
    compute_slice_exponents,
    map_row_blocks,
    map_row_chunks,
    two_product,
)
from harness.formula.precision import doubles_to_balls


def sum_extended(values: FloatArray) -> arb:
    """Return the sum of `values`, accumulated in about twice double precision, as a ball."""
    total, remainder = sum_accurately(values)
    return arb(total) + arb(remainder)


class DoubleDouble(NamedTuple):
    """A matrix in twice double precision: the nearest doubles, and their rounding errors."""

    high: FloatArray
    low: FloatArray

    @staticmethod
    def from_balls(balls: BallArray) -> DoubleDouble:
        """Return `balls` rounded to twice double precision."""
        high = round_to_doubles(balls)
        return DoubleDouble(high, round_to_doubles(balls - doubles_to_balls(high)))


class ExtendedProduct:
    """Computes `matrix @ block` with 21 extra bits, by multiplying the leading slices exactly.

    `max_magnitudes` bounds the absolute values in each row of a block.
    """

    def __init__(self, matrix: DoubleDouble, max_magnitudes: FloatArray) -> None:
        self.scales = np.ldexp(1.0, compute_slice_exponents(max_magnitudes))[:, None]
        self.scaled_matrix, low = (part / self.scales.T for part in matrix)
        free_bits = 53 - SLICE_BITS - math.ceil(math.log2(len(max_magnitudes) + 1))
        unit_exponents = (
            np.frexp(np.abs(self.scaled_matrix).max(axis=1, keepdims=True))[1] - free_bits
        )
        leading = np.ldexp(np.rint(np.ldexp(self.scaled_matrix, -unit_exponents)), unit_exponents)
        self.split_matrix = np.concatenate([leading, self.scaled_matrix - leading + low])

    def __call__(self, block: FloatArray) -> FloatArray:
        remainder = block * self.scales
        leading = np.rint(remainder)
        remainder -= leading
        split_products, product = self.split_matrix @ leading, self.scaled_matrix @ remainder
        product += split_products[len(product) :]
        product += split_products[: len(product)]
        return np.asarray(product)


def multiply_vector_extended(
    columns: FloatArray, max_magnitudes: FloatArray, vector: FloatArray
) -> BallArray:
    """Like `multiply_vector_exactly`, with only the 21 extra bits of `ExtendedProduct`."""
    exponents = compute_slice_exponents(max_magnitudes)
    vector_exponent = compute_slice_exponents(np.abs(vector).max(keepdims=True))
    scales, vector_scale = np.ldexp(1.0, exponents)[:, None], np.ldexp(1.0, vector_exponent)

    def multiply_chunk(chunk: slice) -> BallArray:
        exact, tail = np.zeros(len(columns), np.int64), np.zeros(len(columns))
        for rows in split_range(chunk, BLOCK_SIZE):
            remainder, scaled_vector = columns[:, rows] * scales, vector[rows] * vector_scale
            leading, leading_vector = np.rint(remainder), np.rint(scaled_vector)
            remainder -= leading
            add_integers_in_place(exact, leading @ leading_vector)
            tail += leading @ (scaled_vector - leading_vector) + remainder @ scaled_vector
        return np.array([exact.astype(object), tail], object)

    parts = np.concatenate(map_row_chunks(multiply_chunk, columns))
    return np.asarray((build_powers_of_two(-exponents - vector_exponent) * parts).sum(axis=0))


class CompensatedProduct:
    """Computes a one-row `matrix @ block` in twice double precision.

    It is five times slower than `ExtendedProduct`.
    """

    def __init__(self, matrix: BallArray) -> None:
        self.high, self.low = DoubleDouble.from_balls(matrix)

    def __call__(self, block: FloatArray) -> FloatArray:
        products, product_errors = two_product(block, self.high.T)
        total = np.zeros(block.shape[1])
        compensation = product_errors.sum(axis=0) + self.low @ block
        for term in products:
            # Knuth's two-sum: the rounding error of each addition goes to `compensation`.
            new_total = total + term
            rounded_term = new_total - total
            compensation += (total - (new_total - rounded_term)) + (term - rounded_term)
            total = new_total
        return np.asarray(total + compensation)


def compute_linear_combination(multipliers: BallArray, columns: FloatArray) -> FloatArray:
    """Return `multipliers @ columns`, accurate to about the last bit despite cancellation."""
    return np.asarray(map_row_blocks(CompensatedProduct(multipliers[None]), columns, 1)[0])

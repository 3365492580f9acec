"""Sums over a design's rows: of exact decimals on small data, and of sliced doubles on large."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np
from flint import arb

from harness.data.table import BallArray, FloatArray
from harness.data.threads import split_range
from harness.engines.native.linalg.balls import ONE, ZERO, round_to_doubles
from harness.engines.native.linalg.decimal_design import DecimalDesign
from harness.engines.native.linalg.error_bounds import ErrorBounds
from harness.engines.native.linalg.extended_precision import (
    CompensatedProduct,
    DoubleDouble,
    ExtendedProduct,
    sum_extended,
)
from harness.engines.native.linalg.gram import BallGram, Gram, SlicedGram, subtract_offset
from harness.engines.native.linalg.slices import (
    STRIP_SIZE,
    SlicedProduct,
    compute_cross_products,
    map_row_chunks,
    split_into_blocks,
)
from harness.engines.native.linalg.solution import LeastSquaresSolution
from harness.formula.design import Design
from harness.formula.precision import column_to_balls, doubles_to_balls

MAX_DECIMAL_CELLS = 20_000
_MAX_DOUBLE_CELLS = 400  # Slices represent doubles exactly too, and beyond this they are faster.
HIGH_LEVERAGE = 0.9
_MAX_PLAIN_CONDITION_NUMBER = 1e3
_MAX_CANCELLATION_RATIO = 1e3


class ResidualSummary(NamedTuple):
    """The residuals of a least-squares fit, and their leave-one-out statistics."""

    residuals: FloatArray
    press: arb  # Σw(e / (1 - h))²
    min_leverage_complement: float  # the smallest 1 - h, where h is a row's leverage


class RowAccumulator(Protocol):
    """The sums over a design's rows that a fit needs."""

    @property
    def span_bits(self) -> int:
        """The exponent range between a column's largest and smallest values."""

    def compute_gram(self) -> Gram:
        """Return the cross-products at the working precision."""

    def summarize_residuals(
        self, solution: LeastSquaresSolution, bounds: ErrorBounds
    ) -> ResidualSummary:
        """Return the residuals and the PRESS of `solution`, whose error bounds are `bounds`."""
        ...


def is_small_design(design: Design) -> bool:
    """Return whether `design` is small enough to process as exact decimals, in ball arithmetic."""
    table = design.frame.table
    max_cell_count = MAX_DECIMAL_CELLS if table.has_decimal_literals else _MAX_DOUBLE_CELLS
    return max(table.row_count, len(design.y)) * len(design.columns) <= max_cell_count


def create_row_accumulator(design: Design) -> RowAccumulator:
    """Return the accumulator that suits the size of `design`."""
    return DecimalAccumulator(design) if is_small_design(design) else SlicedAccumulator(design)


def _measure_span_bits(values: FloatArray) -> int:
    exponents = np.frexp(values)[1]
    return int(exponents.max() - exponents.min())


def _summarize_exact_residuals(
    residuals: BallArray, variance_factors: BallArray, weights: BallArray | None
) -> ResidualSummary:
    """Summarise `residuals` in balls. `variance_factors` are the leverages per unit weight."""
    leverage_complements = ONE - (
        variance_factors if weights is None else weights * variance_factors
    )
    deleted_residuals = residuals / leverage_complements
    press = deleted_residuals @ (
        deleted_residuals if weights is None else weights * deleted_residuals
    )
    return ResidualSummary(
        round_to_doubles(residuals), press, min(map(float, leverage_complements.tolist()))
    )


class DecimalAccumulator:
    """Accumulates small data, reading each value as the decimal that the user wrote."""

    decimal_design: DecimalDesign  # at the precision of the last call of `compute_gram`

    def __init__(self, design: Design) -> None:
        self.design = design
        self.span_bits = _measure_span_bits(design.columns[len(design.names) :])
        self.span_bits += 0 if design.weights is None else _measure_span_bits(design.weights)

    def compute_gram(self) -> Gram:
        self.decimal_design = DecimalDesign.from_design(self.design)
        gram = self.decimal_design.compute_gram()
        return BallGram(
            gram if self.design.offset is None else subtract_offset(subtract_offset(gram, 0), 1)
        )

    def summarize_residuals(
        self, solution: LeastSquaresSolution, bounds: ErrorBounds
    ) -> ResidualSummary:
        multipliers = solution.transform
        if self.design.offset is not None:
            multipliers = np.vstack([multipliers, -multipliers[-1]])
        orthogonal = self.decimal_design.combine_columns(multipliers.T)
        return _summarize_exact_residuals(
            *solution.evaluate_orthogonal_rows(orthogonal), self.decimal_design.weights
        )


class SlicedAccumulator:
    """Accumulates large data, exactly for its double-precision values."""

    def __init__(self, design: Design) -> None:
        self.design = design

    @cached_property
    def parts(self) -> list[SlicedProduct]:
        design = self.design
        return compute_cross_products(design.columns, design.max_magnitudes, design.weights)

    @property
    def span_bits(self) -> int:
        weights = self.design.weights
        span_bits = max(0, max((part.span_bits for part in self.parts), default=0) - 53)
        return span_bits + (0 if weights is None else _measure_span_bits(weights))

    def compute_gram(self) -> Gram:
        return SlicedGram(self.parts, self.design.offset is not None)

    def summarize_residuals(
        self, solution: LeastSquaresSolution, bounds: ErrorBounds
    ) -> ResidualSummary:
        """Compute each row in doubles, with extended precision where terms cancel."""
        design, column_count = self.design, len(self.design.names)
        residual_transform = solution.residual_transform
        if design.offset is not None:
            residual_transform = np.append(residual_transform, -ONE)
        multipliers = DoubleDouble.from_balls(residual_transform[None])
        compute_block_residuals: Callable[[FloatArray], FloatArray] = ExtendedProduct(
            multipliers, design.max_magnitudes
        )
        if bounds.term_magnitude > _MAX_CANCELLATION_RATIO * math.sqrt(bounds.sse):
            compute_block_residuals = CompensatedProduct(residual_transform[None])
        compute_block_basis = build_basis_product(solution, design, bounds)
        residuals, leverage = np.empty(len(design.y)), np.empty(len(design.y))

        def process_chunk(chunk: slice) -> arb:
            """Fill in `residuals` and `leverage`, and return the PRESS of the ordinary rows."""
            for rows in split_into_blocks(chunk, design.columns):
                block = design.columns[:, rows]
                residuals[rows] = compute_block_residuals(block)[0]
                basis = compute_block_basis(block[:column_count])
                np.einsum("ij,ij->j", basis, basis, out=leverage[rows])
            weights = 1.0 if design.weights is None else design.weights[chunk]
            leverage[chunk] *= weights
            squares = weights * (residuals[chunk] / (1 - leverage[chunk])) ** 2
            squares[leverage[chunk] > HIGH_LEVERAGE] = 0
            return sum_extended(squares)

        press = sum(map_row_chunks(process_chunk, design.columns), ZERO)
        if not len(high_leverage_rows := np.flatnonzero(leverage > HIGH_LEVERAGE)):
            return ResidualSummary(residuals, press, 1 - HIGH_LEVERAGE)
        high_leverage_weights = design.weights_or_ones[high_leverage_rows]
        exact_rows = solution.evaluate_rows(
            design.columns[:, high_leverage_rows], high_leverage_weights
        )
        exact = _summarize_exact_residuals(*exact_rows, doubles_to_balls(high_leverage_weights))
        residuals[high_leverage_rows] = exact.residuals
        return ResidualSummary(residuals, press + exact.press, exact.min_leverage_complement)


def build_basis_product(
    solution: LeastSquaresSolution, design: Design, bounds: ErrorBounds
) -> Callable[[FloatArray], FloatArray]:
    """Return a function that maps a block of the X of `design` to the basis of `solution`.

    It uses extended precision if the condition number in `bounds` is large.
    """
    basis_transform, column_count = solution.compute_rounded_basis_transform(), len(design.names)
    # Even orthogonal columns add 1 each to the condition number.
    if bounds.condition_number > max(_MAX_PLAIN_CONDITION_NUMBER, 10 * column_count):
        return ExtendedProduct(basis_transform, design.max_magnitudes[:column_count])
    return partial(_multiply_triangular, basis_transform.high)


def _multiply_triangular(matrix: FloatArray, block: FloatArray) -> FloatArray:
    """Return `matrix @ block`, where `matrix` has some of the rows of a lower-triangular matrix."""
    product, (row_count, column_count) = np.empty((len(matrix), block.shape[1])), matrix.shape
    for rows in split_range(slice(0, row_count), STRIP_SIZE):
        used = slice(rows.stop + column_count - row_count)
        np.matmul(matrix[rows, used], block[used], out=product[rows])
    return product


def compute_weighted_sum(values: BallArray | FloatArray, design: Design) -> arb:
    """Return the sum of `values`, weighted by the row weights of `design`."""
    if values.dtype != object:
        return sum_extended(values * design.weights_or_ones)
    return (
        values.sum()
        if design.frame.weights is None
        else values @ column_to_balls(design.frame.weights)
    )


def compute_total_weight(design: Design) -> arb:
    """Return the sum of the weights of `design`, or its row count if it has none."""
    if design.weights is None:
        return arb(len(design.y))
    return compute_weighted_sum(
        np.full(len(design.y), ONE if is_small_design(design) else 1.0), design
    )

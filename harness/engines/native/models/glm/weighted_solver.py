"""Factorises X'WX for a GLM, in doubles where that is accurate enough.

On large data the working weights are doubles, and 12 digits are guaranteed. If the centred columns
are far from collinear, their cross-products in doubles keep about 14 digits, at a tenth of the cost
of exact ones. Any other design uses the exact sums.
"""

import math

import numpy as np
from flint import arb, ctx
lazy from scipy.linalg import lapack

from harness.data.summation import sum_arrays
from harness.data.table import BallArray, FloatArray, Mask, NumericColumn
from harness.engines.native.linalg.accumulators import create_row_accumulator, is_small_design
from harness.engines.native.linalg.balls import ZERO, to_ball_vector
from harness.engines.native.linalg.decimal_design import DecimalDesign, has_only_literal_columns
from harness.engines.native.linalg.elementwise import Vector
from harness.engines.native.linalg.gram import BallGram
from harness.engines.native.linalg.slices import BLOCK_SIZE, map_row_chunks, split_into_blocks
from harness.engines.native.linalg.solution import LeastSquaresSolution
from harness.engines.native.linalg.solver import (
    MAX_UNBLOCKED_COLUMNS,
    SHORT_PRECISION_BITS,
    set_initial_precision,
    solve_gram,
    solve_with_adaptive_precision,
)
from harness.formula.design import Design
from harness.formula.precision import doubles_to_balls

_MIN_EIGENVALUE = 1e-8  # the smallest eigenvalue is a lower bound on every relative pivot
_MAX_WIDE_ROW_COUNT = 20_000  # With fewer, a ball for each entry of G costs more than slicing.
_MAX_INFLATION = 300  # the sum of the variance inflation factors, each minus 1


def compute_weighted_basis(
    design: Design, weights: Vector | None, tol: float, aliased: Mask
) -> tuple[BallArray, Mask]:
    """Return a basis transform that is accurate enough for optimisation, and the kept columns.

    Args:
        design: The model matrix.
        weights: Replace the weights of `design`, unless None.
        tol: The tolerance for aliasing a column.
        aliased: Columns to exclude regardless of their pivots.
    """
    # A computed column can be zero as decimals, and yet not as doubles.
    if weights is None and (not is_small_design(design) or has_only_literal_columns(design)):
        gram = compute_rounded_cross_products(design.x.T, design.weights)
        transform, inflation = _invert_cholesky_factor(gram)
        if inflation * max(_MIN_EIGENVALUE, 2 * tol * tol) < 1:
            set_initial_precision()
            return doubles_to_balls(transform), ~aliased
    weighted = design if weights is None else _replace_weights(design, weights)
    solution = solve_with_adaptive_precision(create_row_accumulator(weighted), tol, aliased)
    return solution.compute_basis_transform(), solution.kept_columns


def solve_decimal_rows(
    rows: DecimalDesign | None,
    weights: Vector,
    aliased: Mask,
    *,
    allow_short_precision: bool = False,
) -> LeastSquaresSolution | None:
    """Like `solve_weighted`, on `rows` that are already in balls, with one of `weights` for each.

    The result is None if there are no such rows, or if they must be read at a higher precision.
    With `allow_short_precision`, the precision is left at `SHORT_PRECISION_BITS` if that suffices.
    """
    if rows is None or not len(weights):
        return None
    size, midpoints = len(aliased), to_ball_vector(list(map(arb.mid, weights.tolist())))

    def solve_to_bits(required_bits: int) -> LeastSquaresSolution | None:
        gram = np.full((size + 1, size + 1), ZERO)
        gram[:size, :size] = rows._replace(weights=midpoints).compute_gram(size)[:, :size]
        solution = solve_gram(BallGram(gram), 0, aliased)
        return solution if solution.is_accurate(required_bits) else None

    if allow_short_precision and size < MAX_UNBLOCKED_COLUMNS and not aliased.any():
        ctx.prec = SHORT_PRECISION_BITS
        if (solution := solve_to_bits(0)) and solution.kept_columns.all():
            return solution
    return solve_to_bits(set_initial_precision(int(np.ptp(np.frexp(weights.astype(float))[1]))))


def solve_weighted(
    design: Design, weights: Vector, aliased: Mask, *, require_exact: bool
) -> LeastSquaresSolution:
    """Return the factorisation of X'WX. Its entries for the response are meaningless.

    Args:
        design: The model matrix.
        weights: Replace the weights of `design`.
        aliased: Columns to exclude.
        require_exact: Use exact sums even where doubles would give 12 digits.
    """
    is_wide = len(aliased) >= MAX_UNBLOCKED_COLUMNS and len(design.y) < _MAX_WIDE_ROW_COUNT
    can_use_doubles = not (require_exact or aliased.any() or is_wide or is_small_design(design))
    solution = _solve_in_doubles(design, weights) if can_use_doubles else None
    return solution or solve_with_adaptive_precision(
        create_row_accumulator(_replace_weights(design, weights)), 0, aliased
    )


def compute_rounded_cross_products(
    columns: FloatArray, weights: FloatArray | None, centres: FloatArray | None = None
) -> FloatArray:
    """Return the cross-products of `columns` minus `centres`, under `weights`, in doubles.

    Rows are summed by blocks, which fit in the CPU cache and limit the rounding error of each sum.
    """
    if columns.shape[1] <= BLOCK_SIZE and centres is None:
        return np.asarray((columns if weights is None else columns * weights) @ columns.T)

    def multiply_block(rows: slice) -> FloatArray:
        block = columns[:, rows] if centres is None else columns[:, rows] - centres[:, None]
        if weights is not None:
            if weights[rows].min() < 0:
                return np.asarray(block * weights[rows] @ block.T)
            block = block * np.sqrt(weights[rows])
        return np.asarray(block @ block.T)  # BLAS computes only half of a square.

    def multiply_chunk(chunk: slice) -> FloatArray:
        return sum_arrays(map(multiply_block, split_into_blocks(chunk, columns)))

    return sum_arrays(map_row_chunks(multiply_chunk, columns))


def _solve_in_doubles(design: Design, weights: FloatArray) -> LeastSquaresSolution | None:
    """Return the solution from cross-products in doubles, or None if that may lose digits."""
    x, centres = design.x.T, np.zeros(len(design.names))
    if design.has_intercept:
        sample_rows = slice(None, None, 1 + len(design.y) // BLOCK_SIZE)
        sample_weights = weights[sample_rows]
        centres[1:] = x[1:, sample_rows] @ sample_weights / (sample_weights.sum() or 1)
    centred = compute_rounded_cross_products(x, weights, centres)
    centred = (centred + centred.T) / 2
    if not _invert_cholesky_factor(centred)[1] - len(centred) < _MAX_INFLATION:
        return None
    set_initial_precision()
    gram = doubles_to_balls(np.pad(centred, (0, 1)))
    for _ in range(2):  # Undo the centring, first of the rows and then of the columns.
        gram = (gram + np.outer(doubles_to_balls(np.append(centres, 0)), gram[0])).T
    solution = solve_gram(BallGram(gram), 0)
    return solution if solution.kept_columns.all() and solution.is_accurate(64) else None


def _invert_cholesky_factor(gram: FloatArray) -> tuple[FloatArray, float]:
    """Return the inverse of the lower factor of `gram`, and the sum of the inflation factors.

    The sum is infinite if `gram` is singular or a norm is extreme. Its reciprocal is a lower bound
    on the smallest eigenvalue at unit column norms.
    """
    if not len(gram):
        return gram, 0.0
    factor, status = lapack.dpotrf(gram, lower=True)
    if status or not all(1e-200 < square < 1e200 for square in gram.diagonal().tolist()):
        return factor, math.inf
    inverse = lapack.dtrtri(factor, lower=True)[0]
    return inverse, float((inverse * inverse @ gram.diagonal()).sum())


def _replace_weights(design: Design, weights: Vector) -> Design:
    """Return the X of `design` with `weights` and a zero response.

    The solver requires weights of radius zero, so balls are replaced by their midpoints.
    """
    values, zeros = weights.astype(float), NumericColumn(np.zeros(len(weights)))
    if weights.dtype == object:
        midpoints = to_ball_vector([weight.mid() for weight in weights.tolist()])
        return design.with_weights(NumericColumn(values, compute_precise=lambda: midpoints), zeros)
    # A weight this small has no effect, but would make the exact sums take many more passes.
    values[values < 2.0**-100 * values.max()] = 0
    return design.with_weights(
        NumericColumn(values, compute_precise=lambda: doubles_to_balls(values)), zeros
    )

"""Removes fixed effects from columns, with no matrix of dummy variables.

The normal equations of the effects are diagonal in the effect with the most levels, which is
eliminated. What remains, the Schur complement, is factorised if it is small, and otherwise solved
by conjugate gradients. That solve is in doubles. Iterative refinement then repeats it on the level
sums of the true residuals, so the result is as precise as the columns: doubles, or balls.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import linalg, sparse
lazy from scipy.sparse.linalg import LinearOperator, cg

from harness.data.table import FloatArray, IntArray
from harness.engines.native.linalg.balls import ZERO
from harness.engines.native.linalg.elementwise import Vector
from harness.errors import VerificationError
from harness.formula.fixed_effects import FixedEffect
from harness.formula.precision import doubles_to_balls

# Added to the scaled diagonal, as the effects are collinear. Refinement removes its bias.
_RIDGE = 1e-11
# Refinement ends with a correction below this fraction of the column, and leaves far less.
_LAST_DOUBLE_CORRECTION, _LAST_BALL_CORRECTION = 1e-9, 1e-20
_MAX_REFINEMENTS = 50
_MAX_FACTORIZED_LEVELS = 2_000
_MAX_DENSE_LEVELS = 200  # in all; with so few, building sparse matrices takes most of the time
# In forming the Schur complement. Levels with more links make conjugate gradients converge sooner.
_MAX_PRODUCTS_PER_ROW = 5
_NEGLIGIBLE_PRODUCT_COUNT = 1_000_000


class Absorption(NamedTuple):
    """The regression of some columns on the fixed effects.

    Attributes:
        residuals: The columns after the within transformation, one in each row.
        estimates: For each effect, an array with a row for each column and a value for each level.
        norms: The weighted norm of each original column.
    """

    residuals: Vector
    estimates: list[Vector]
    norms: FloatArray


def sum_by_level(codes: IntArray, columns: Vector) -> Vector:
    """Return the sums of each row of `columns` over the consecutive `codes`."""
    if columns.dtype != object:
        return np.array([np.bincount(codes, column) for column in columns], ndmin=2)
    sums = np.full((codes.max() + 1, len(columns)), ZERO)
    np.add.at(sums, codes, columns.T)
    return sums.T


def absorb_effects(
    effects: Sequence[FixedEffect], columns: Vector, weights: Vector | None
) -> Absorption:
    """Regress each row of `columns` on `effects`, with positive `weights` of the same type.

    Raises `VerificationError` if the refinement does not converge.
    """
    is_exact = columns.dtype == object
    doubles = np.asarray(columns, float)
    double_weights = None if weights is None else np.asarray(weights, float)
    norms = np.sqrt(np.vecdot(doubles, doubles if weights is None else doubles * double_weights))
    estimates = [np.zeros((len(columns), each.level_count), columns.dtype) for each in effects]
    if not effects:
        return Absorption(columns, estimates, norms)
    equations, residuals = _NormalEquations(effects, double_weights), columns.copy()
    limits = norms * (_LAST_BALL_CORRECTION if is_exact else _LAST_DOUBLE_CORRECTION)
    for _ in range(_MAX_REFINEMENTS):
        weighted = residuals if weights is None else residuals * weights
        sums = [np.asarray(sum_by_level(each.codes, weighted), float) for each in effects]
        corrections = equations.solve(sums, limits)
        for effect, total, correction in zip(effects, estimates, corrections, strict=True):
            correction = doubles_to_balls(correction) if is_exact else correction
            total += correction
            for column, by_level in zip(residuals, correction, strict=True):
                column -= by_level.take(effect.codes, mode="clip")
        # The squared norm of the correction to each column.
        if np.all(np.abs(sum(map(np.vecdot, sums, corrections, strict=True))) <= limits**2):
            return Absorption(residuals, estimates, norms)
    raise VerificationError(
        "the fixed effects do not converge", "look for weights of very different sizes"
    )


def _factorize_matrix(matrix: FloatArray) -> Callable[[FloatArray, float], FloatArray]:
    """Return a direct solver for `matrix`, which ignores its second argument, the tolerance."""
    factors = linalg.lu_factor(matrix)
    return lambda vector, _: linalg.lu_solve(factors, vector, check_finite=False)


class _NormalEquations:
    """D'WD for the dummy variables D of `effects`, scaled to a unit diagonal."""

    cross: Any  # the blocks between the largest effect and the others, dense or sparse

    def __init__(self, effects: Sequence[FixedEffect], weights: FloatArray | None) -> None:
        self.scales = [np.bincount(effect.codes, weights) ** -0.5 for effect in effects]
        self.order = sorted(range(len(effects)), key=lambda index: -effects[index].level_count)
        largest, *others = self.order
        if not others:
            return
        values = np.ones(len(effects[0].codes)) if weights is None else weights
        is_dense = sum(map(len, self.scales)) <= _MAX_DENSE_LEVELS

        def build_block(row: int, column: int) -> Any:
            if is_dense:
                scales = np.outer(self.scales[row], self.scales[column])
                cells = np.ravel_multi_index(
                    (effects[row].codes, effects[column].codes), scales.shape
                )
                return np.bincount(cells, values, scales.size).reshape(scales.shape) * scales
            if row == column:
                return sparse.eye_array(effects[row].level_count, format="csr")
            indices = tuple(effects[index].codes.astype(np.int32) for index in (row, column))
            block = sparse.csr_array((values, indices))
            block.data *= self.scales[row].repeat(np.diff(block.indptr))
            block.data *= self.scales[column][block.indices]
            return block

        cross_blocks = [build_block(largest, index) for index in others]
        remainder_blocks = [[build_block(i, j) for j in others] for i in others]
        if is_dense:
            self.cross, remainder = np.hstack(cross_blocks), np.block(remainder_blocks)
            remainder += _RIDGE * np.eye(len(remainder))
            self.solve_schur = _factorize_matrix(remainder - self.cross.T @ self.cross)
        else:
            self.cross = sparse.hstack(cross_blocks, format="csr")
            remainder = sparse.block_array(remainder_blocks)
            self.solve_schur = self._build_schur_solver(
                remainder + _RIDGE * sparse.eye_array(remainder.shape[0]), len(values)
            )

    def _build_schur_solver(
        self, remainder: sparse.sparray, row_count: int
    ) -> Callable[[FloatArray, float], FloatArray]:
        cross, transposed = self.cross, self.cross.T
        product_count = np.square(np.diff(cross.indptr), dtype=float).sum()
        if (
            cross.shape[1] <= _MAX_FACTORIZED_LEVELS
            and product_count <= _MAX_PRODUCTS_PER_ROW * row_count + _NEGLIGIBLE_PRODUCT_COUNT
        ):
            return _factorize_matrix(remainder.toarray() - (transposed @ cross).toarray())
        schur = LinearOperator(
            remainder.shape, lambda x: remainder @ x - transposed @ (cross @ x), dtype=float
        )
        solve = partial(cg, schur, rtol=_RIDGE)
        return lambda vector, limit: solve(vector, atol=1e-6 * limit)[0]

    def solve(self, sums: Sequence[FloatArray], limits: FloatArray) -> list[FloatArray]:
        """Return estimates for the level `sums`. Each column's error is far below its `limits`."""
        largest, *others = (sums[index] * self.scales[index] for index in self.order)
        if others:
            right_sides = np.hstack(others) - largest @ self.cross
            solved = np.array(list(map(self.solve_schur, right_sides, limits, strict=True)))
            largest -= (self.cross @ solved.T).T
            others = np.hsplit(
                solved, np.cumsum([each.shape[1] for each in others[:-1]], dtype=int)
            )
        by_index = dict(zip(self.order, [largest, *others], strict=True))
        return [by_index[index] * scales for index, scales in enumerate(self.scales)]

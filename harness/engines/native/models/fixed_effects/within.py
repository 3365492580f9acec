"""One weighted least-squares or two-stage fit, after the within transformation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from flint import arb

from harness.data.table import BallArray, FloatArray, IntArray
from harness.engines.native.linalg.absorption import absorb_effects
from harness.engines.native.linalg.balls import (
    ONE,
    ZERO,
    compute_square_roots,
    matmul,
    to_arb_matrix,
    to_ball_array,
)
from harness.engines.native.linalg.elementwise import Vector
from harness.engines.native.linalg.extended_precision import DoubleDouble, ExtendedProduct
from harness.engines.native.linalg.gram import BallGram, SlicedGram
from harness.engines.native.linalg.slices import compute_cross_products, map_row_blocks
from harness.engines.native.linalg.solver import solve_gram
from harness.formula.fixed_effects import FixedEffect

_get_midpoints = np.frompyfunc(arb.mid, 1, 1)


def invert_matrix(matrix: BallArray) -> BallArray:
    """Return the inverse of the square `matrix`, with radii of zero."""
    inverse = to_ball_array(to_arb_matrix(matrix).inv()) if len(matrix) else matrix
    return np.asarray(_get_midpoints(inverse))


class WithinColumns:
    """Columns with the fixed effects removed, and their exact weighted cross-products.

    Args:
        effects: The fixed effects.
        columns: One column in each row, as doubles or balls. The last is the response.
        weights: The weights, of the same type; None for equal weights.
    """

    def __init__(
        self, effects: Sequence[FixedEffect], columns: Vector, weights: Vector | None
    ) -> None:
        self.weights = weights
        self.values, self.estimates, self.norms = absorb_effects(effects, columns, weights)
        if columns.dtype == object:
            weighted = self.values if weights is None else self.values * weights
            gram = matmul(weighted, self.values.T)
        else:
            parts = compute_cross_products(self.values, self._max_magnitudes, weights)
            gram = SlicedGram(parts, has_offset=False).balls
        self.gram: BallArray = _get_midpoints(gram)

    @cached_property
    def _max_magnitudes(self) -> FloatArray:
        return np.asarray(np.maximum(self.values.max(axis=1), -self.values.min(axis=1)))

    def select_independent(self, indices: IntArray, tol: float) -> IntArray:
        """Return the `indices` of the columns that are not aliased, from the left.

        A column is aliased if the effects leave less than `tol` of its norm, or if earlier columns
        leave less than `tol` of that.
        """
        within_norms = np.array(compute_square_roots(self.gram.diagonal()[indices]))
        is_absorbed = within_norms <= tol * self.norms[indices]
        gram = BallGram(self.gram[np.ix_([*indices, -1], [*indices, -1])])
        return indices[solve_gram(gram, tol, is_absorbed).kept_columns]

    def regress(self, indices: IntArray) -> BallArray:
        """Return multipliers that give each column's fitted values from the columns `indices`."""
        multipliers = np.full(self.gram.shape, ZERO)
        inverse = invert_matrix(self.gram[np.ix_(indices, indices)])
        multipliers[:, indices] = matmul(self.gram[:, indices], inverse)
        return multipliers

    def sum_squares(self, multipliers: BallArray) -> arb:
        """Return the weighted sum of squares of `multipliers @ values`."""
        return abs((multipliers @ self.gram @ multipliers).mid())

    def combine(self, multipliers: BallArray) -> Vector:
        """Return the matrix `multipliers @ values`, in extended precision for doubles."""
        if self.values.dtype == object:
            return matmul(multipliers, self.values)
        product = ExtendedProduct(DoubleDouble.from_balls(multipliers), self._max_magnitudes)
        return map_row_blocks(product, self.values, len(multipliers))


@dataclass(frozen=True)
class WithinSolution:
    """The fit of the response of `columns`. All multipliers are over those columns.

    Attributes:
        columns: The transformed columns.
        kept_indices: The regressors that are not aliased.
        regressors: The multipliers that give each of them, or its first-stage fitted values.
        uses_fitted_regressors: The residuals are the second stage's own, not those of the model.
    """

    columns: WithinColumns
    kept_indices: IntArray
    regressors: BallArray
    uses_fitted_regressors: bool = False

    @staticmethod
    def from_regressors(columns: WithinColumns, indices: IntArray) -> WithinSolution:
        """Return the least-squares fit to the independent columns `indices`."""
        identity = np.where(np.eye(len(columns.gram), dtype=bool), ONE, ZERO)
        return WithinSolution(columns, indices, identity[indices])

    @cached_property
    def cross_products(self) -> BallArray:
        """The products of the regressors with every column."""
        return matmul(self.regressors, self.columns.gram)

    @cached_property
    def bread(self) -> BallArray:
        """The unscaled covariance matrix of the coefficients."""
        return invert_matrix(matmul(self.cross_products, self.regressors.T))

    @cached_property
    def coefficients(self) -> BallArray:
        return np.asarray(_get_midpoints(self.bread @ self.cross_products[:, -1]))

    @cached_property
    def residual_multipliers(self) -> BallArray:
        """The multipliers of y - Xβ, which are the residuals."""
        multipliers = np.full(len(self.columns.gram), ZERO)
        if self.uses_fitted_regressors and len(self.regressors):
            multipliers -= self.coefficients @ self.regressors
        else:
            multipliers[self.kept_indices] = -self.coefficients
        multipliers[-1] = ONE
        return multipliers

    @cached_property
    def residuals(self) -> Vector:
        return np.asarray(self.columns.combine(self.residual_multipliers[None])[0])

    @cached_property
    def sse(self) -> arb:
        return self.columns.sum_squares(self.residual_multipliers)

    @cached_property
    def effect_estimates(self) -> list[Vector]:
        """The estimates of each effect's levels, in no particular normalisation."""
        multipliers = np.asarray(self.residual_multipliers, self.columns.values.dtype)
        return [multipliers @ estimates for estimates in self.columns.estimates]

"""Least squares from the cross-products G = Z'WZ, where Z is X and then the response.

In doubles, solving from G is unstable, because it squares the condition number. Here G is
exact and every number is a ball, a midpoint with a proven radius (Johansson 2017, "Arb", IEEE
Transactions on Computers 66), so a loss of digits is detected, and more precision recovers them.

The method is Gram-Schmidt, done on G alone: find the unit upper-triangular T for which the columns
of ZT are orthogonal, so that T'GT is diagonal. This is the LDL' factorisation with T = inv(L')
(Golub and Van Loan, "Matrix Computations", chapter 4). The diagonal entries are the *pivots*.

For y ~ x with x = 0, 1, 2 and y = 1, 1, 4:

        3  3  6          1 -1 -1/2
    G = 3  5  9      T = 0  1 -3/2      pivots = 3, 2, 3/2
        6  9 18          0  0  1

T's last column is (-β, 1), so the line is 1/2 + 3/2 x, and the last pivot is the SSE. Any other
pivot is the squared norm of that column's residual on the earlier columns. As in `lm`, a column
is aliased when that is below tol² times its own squared norm.

`solver` chooses the precision, and `blocked_solution` eliminates by blocks for many columns.
"""

import math
from functools import cached_property

import numpy as np
from flint import arb

from harness.data.table import BallArray, FloatArray, Mask
from harness.engines.native.linalg.balls import ONE, ZERO, matmul, to_ball_vector
from harness.engines.native.linalg.extended_precision import DoubleDouble
from harness.engines.native.linalg.gram import Gram, subtract_offset
from harness.formula.precision import doubles_to_balls

_PIVOT_BITS = 110


class LeastSquaresSolution:
    """T and the pivots of `gram`. A column is aliased if its pivot is below its threshold."""

    squared_norms: BallArray  # G's diagonal
    transform: BallArray
    pivots: BallArray
    pivot_reciprocals: BallArray  # of X's pivots; zero for an aliased column
    kept_columns: Mask

    def __init__(self, gram: Gram, thresholds: BallArray) -> None:
        self._gram, self.squared_norms = gram, gram.squared_norms
        self.transform, self.pivots, reciprocals = factorize_ldl(gram.balls, thresholds)
        self.pivot_reciprocals = reciprocals[:-1]
        self.kept_columns = np.array(
            [value is not ZERO for value in self.pivot_reciprocals], dtype=bool
        )

    @property
    def gram(self) -> BallArray:
        """The cross-products G, as balls."""
        return self._gram.balls

    @cached_property
    def residual_transform(self) -> BallArray:
        """The vector (-β, 1), with zero for an aliased coefficient."""
        return self.transform[:, -1]

    def compute_variance_factors(self) -> BallArray:
        """Return the diagonal of inv(X'WX)."""
        factors: BallArray = np.square(self.transform[:-1, :-1]) @ self.pivot_reciprocals
        return factors

    def compute_sequential_squares(self) -> BallArray:
        """Return the reduction of the SSE from adding each column in order."""
        squares: BallArray = (
            np.square(self.gram[-1, :-1] @ self.transform[:-1, :-1]) * self.pivot_reciprocals
        )
        return squares

    def compute_basis_transform(self) -> BallArray:
        """Return the matrix that maps X to an orthonormal basis, with a row per kept column."""
        roots = np.array(
            [value.sqrt() for value in self.pivot_reciprocals[self.kept_columns]], object
        )
        rows: BallArray = self.transform[:-1, :-1].T[self.kept_columns] * roots[:, None]
        return rows

    def compute_rounded_basis_transform(self) -> DoubleDouble:
        """Return `compute_basis_transform()` in twice double precision, for large data."""
        return DoubleDouble.from_balls(self.compute_basis_transform())

    def evaluate_rows(
        self, columns: FloatArray, weights: FloatArray
    ) -> tuple[BallArray, BallArray]:
        """Return the residuals and the leverages per unit weight of some rows.

        Args:
            columns: Those rows, in the layout of `Design.columns`.
            weights: Their weights, which `BlockedSolution` uses for scaling.
        """
        z = doubles_to_balls(columns)
        z = subtract_offset(z, 0) if len(z) > len(self.squared_norms) else z
        return self.evaluate_orthogonal_rows(matmul(self.transform.T, z))

    def evaluate_orthogonal_rows(self, orthogonal: BallArray) -> tuple[BallArray, BallArray]:
        """Like `evaluate_rows`, where `orthogonal` is the transpose of those rows of ZT."""
        return orthogonal[-1], self.pivot_reciprocals @ (orthogonal[:-1] * orthogonal[:-1])

    def compute_unexplained_fractions(self) -> list[float]:
        """Return the fraction of each column's norm that earlier columns do not explain."""
        pairs = zip(self.pivots[:-1], self.squared_norms, strict=False)
        return [
            math.sqrt(pivot / squared_norm) if pivot > ZERO else 0.0
            for pivot, squared_norm in pairs
        ]

    def is_accurate(self, bits: int) -> bool:
        """Return whether each pivot's radius is below 2^-`bits` of its column's squared norm.

        A pivot that is not zero must also have `_PIVOT_BITS` of relative accuracy.
        """
        tolerance = arb(2) ** -bits
        return all(
            (pivot.rad() <= squared_norm.mid() * tolerance or not squared_norm > ZERO)
            and (pivot.rel_accuracy_bits() >= _PIVOT_BITS or not pivot > ZERO)
            for pivot, squared_norm in zip(self.pivots, self.squared_norms, strict=True)
        )


def factorize_ldl(gram: BallArray, thresholds: BallArray) -> tuple[BallArray, BallArray, BallArray]:
    """Return T, the pivots and their reciprocals for `gram`.

    The reciprocal is zero for a pivot below its entry in `thresholds`. The loops use lists, which
    are faster than arrays at this size.
    """
    size, columns, pivots, reciprocals = len(gram), [], [], []
    # For each earlier column: its column of T, its inner products with all columns, 1 / pivot.
    earlier: list[tuple[list[arb], list[arb], arb]] = []
    for column_index, (inner_products, threshold) in enumerate(
        zip(gram.tolist(), thresholds.tolist(), strict=True)
    ):
        column = [ZERO] * size
        column[column_index] = ONE
        for index, (earlier_column, earlier_products, reciprocal) in enumerate(earlier):
            if reciprocal is not ZERO:
                multiplier = earlier_products[column_index] * reciprocal
                for i in range(index + 1):
                    column[i] -= multiplier * earlier_column[i]
                for i in range(column_index, size):
                    inner_products[i] -= multiplier * earlier_products[i]
        pivot = inner_products[column_index]
        reciprocal = ONE / pivot if pivot > ZERO and not pivot < threshold else ZERO
        earlier.append((column, inner_products, reciprocal))
        columns += column
        pivots.append(pivot)
        reciprocals.append(reciprocal)
    return (
        to_ball_vector(columns).reshape(size, size).T,
        to_ball_vector(pivots),
        to_ball_vector(reciprocals),
    )

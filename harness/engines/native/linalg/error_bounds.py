"""Bounds on the rounding errors of a backward-stable least-squares fit in double precision.

Householder QR is backward stable: its result is exact for data whose every column is perturbed by
a fraction u of its norm (Higham, "Accuracy and Stability of Numerical Algorithms", 2nd edition,
chapter 20). We take u = 4ε(p + √n), since rounding errors add up like a random walk. To first
order, perturbing X by dX and y by dy changes the residuals r and the coefficients β by

    dr = (I - H)(dy - dX β) - pinv(X)' dX' r
    dβ = pinv(X)(dy - dX β) + inv(X'X) dX' r

The first term of each is at most u(|y| + Σ|βj||xj|): the magnitude of the terms that cancel in the
residuals. The second is at most uκ|r|, where κ = Σ|xj|√vj is the condition number of X with its
columns scaled, and vj is a diagonal entry of inv(X'X). Their sum bounds |dr|, and times √vj it
bounds |dβj|. Each group of statistics propagates these two bounds to its own values.

For example, with years near 2000 and their squares as columns, κ is about 1e5, so 5 of a double's
16 digits may be lost by any correct program.

The bounds decide what counts as zero, and whether a difference is rounding or a defect. They are
for the worst case, so they never decide that a value is undefined. That requires a sum of squares
below the data's `resolution`: the error of merely storing the terms as doubles or as 15 digits.
"""

import math
import sys

import numpy as np

from harness.data.table import FloatArray
from harness.formula.design import Design

MIN_PROBABILITY = 1e-300  # below this, doubles themselves lose digits
RELATIVE_RESOLUTION = 16 * sys.float_info.epsilon  # above the RMS error of 15 significant digits


class ErrorBounds:
    """The rounding bounds of one fit.

    `backward_error` is u, `condition_number` is κ, and `unscaled_std_errors` are the √vj.

    Args:
        row_count: The number of rows.
        column_norms: The weighted norm of each column of X, and then of the response.
        beta: The coefficients, with zero for an aliased column.
        unscaled_std_errors: The √vj, with zero for an aliased column.
        sse: The weighted sum of squared residuals.
        offset_norm: The weighted norm of the offset.
        min_backward_error: A lower limit for u.
        iteration_error: A bound on |dr| from an iteration that stops short of the solution.
    """

    def __init__(
        self,
        row_count: int,
        column_norms: FloatArray,
        beta: FloatArray,
        unscaled_std_errors: FloatArray,
        sse: float,
        offset_norm: float = 0.0,
        min_backward_error: float = 0.0,
        iteration_error: float = 0.0,
    ) -> None:
        self.beta, self.unscaled_std_errors, self.sse = beta, unscaled_std_errors, sse
        self.column_norms = column_norms
        self.backward_error = max(min_backward_error, estimate_backward_error(row_count, len(beta)))
        self.condition_number = max(1.0, float(column_norms[:-1] @ unscaled_std_errors))
        term_magnitude = column_norms[-1] + np.abs(beta) @ column_norms[:-1] + 2 * offset_norm
        self.term_magnitude = float(term_magnitude)  # of the terms that cancel in the residuals
        self.resolution = RELATIVE_RESOLUTION * self.term_magnitude  # of the residuals' norm
        self.data_error = self.backward_error * self.term_magnitude + iteration_error
        self.residual_error = (
            self.data_error + self.backward_error * self.condition_number * math.sqrt(sse)
        )
        self.coefficient_errors = unscaled_std_errors * self.residual_error

    def bound_squares_error(self, squares: float, total_squares: float = 0.0) -> float:
        """Return a bound on the error of `squares`, which is a part of the sum `total_squares`."""
        norm_error = self.data_error + self.backward_error * self.condition_number * math.sqrt(
            total_squares
        )
        return 2 * math.sqrt(squares) * norm_error + norm_error * norm_error

    def bound_prediction_error(self, design: Design) -> float:
        """Return a bound on the error of any one prediction for the rows of `design`."""
        return bound_linear_predictor_error(
            design, self.beta, self.coefficient_errors, self.backward_error
        )

    @property
    def sse_error(self) -> float:
        """The SSE's bound. The second term of dr is orthogonal to r, so only its square counts."""
        return self.bound_squares_error(self.sse) + (self.residual_error - self.data_error) ** 2


def bound_reciprocal_error(relative_error: FloatArray) -> FloatArray:
    """Bound the relative error of 1 / x from the `relative_error` of x; infinite if x may be 0."""
    return np.where(relative_error < 1, relative_error / (1 - relative_error), math.inf)


def estimate_backward_error(row_count: int, column_count: int) -> float:
    """Return u for a model matrix with `row_count` rows and `column_count` columns."""
    return 4 * sys.float_info.epsilon * (column_count + math.sqrt(row_count))


def bound_linear_predictor_error(
    design: Design, beta: FloatArray, coefficient_errors: FloatArray, backward_error: float
) -> float:
    """Return a bound on the error of y - Xβ in any row of `design`.

    Args:
        design: The rows.
        beta: The coefficients.
        coefficient_errors: A bound on the error of each coefficient.
        backward_error: The relative error of each term in the sum.
    """
    x_magnitudes = design.max_magnitudes[: len(beta)]
    term_magnitude = x_magnitudes @ np.abs(beta) + design.max_magnitudes[len(beta) :].sum()
    return float(x_magnitudes @ coefficient_errors + backward_error * term_magnitude)

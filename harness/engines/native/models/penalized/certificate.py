"""Refines approximate solutions, and proves their optimality conditions in ball arithmetic.

Let H be the Hessian on the active columns, scaled to a unit diagonal by D, and let r be the
residual of their stationarity conditions. The smallest eigenvalue of H is at least 1 / t, where t
is the trace of its inverse, so the minimum on these columns is within t|r / D| of the midpoint, in
the norm scaled by D. A factor of 4 covers the rounding of H and of its factor, and the change of a
GLM's weights, which is below exp(0.1) while no linear predictor moves by more than 0.1.

If the signs hold throughout that ball, and no other column's score exceeds its threshold, this is
the minimum of the whole convex problem. A condition that holds with equality to within the radius
is a tie, and its coefficient is zero.
"""

import math
import sys
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack
lazy from scipy import linalg, optimize

from harness.data.table import FloatArray, IntArray, Mask
from harness.engines.native.linalg.double_balls import DoubleBall
from harness.engines.native.models.penalized.active_set import (
    Iterate,
    Quadratic,
    UncertifiedFitError,
    solve_factored,
)
from harness.engines.native.models.penalized.losses import Loss

_MAX_RELATIVE_RADIUS = 1e-15
_MAX_REFINEMENTS = 30
_TIE_TOLERANCE = 1e-10  # An iterative method in doubles cannot resolve a smaller slack.
_SUPPORT_TOLERANCE = 1e-6  # for an element of a unit null vector
_SOLVER_ERROR = 1e-13  # the backward error of a converged iterative method in doubles


class Candidate(NamedTuple):
    """A solution in doubles, with the quadratic that approximates the loss at `expansion_point`."""

    iterate: Iterate
    quadratic: Quadratic
    expansion_point: FloatArray


class Penalties(NamedTuple):
    """The weights of abs(b) and of b² / 2, by column and by each of `lambdas`."""

    lambdas: FloatArray
    lasso: DoubleBall
    ridge: DoubleBall
    is_free: Mask  # The other columns are fixed at zero.


class SolutionSet(NamedTuple):
    """All minima: one of them plus any combination of `directions` that respects `signs`."""

    directions: FloatArray  # a column for each; the row of a unique coefficient is zero
    signs: FloatArray  # zero where a coefficient may have either sign


@dataclass(frozen=True)
class Solutions:
    """Certified minima. Each matrix has a row for each coefficient and a column for each lambda.

    Attributes:
        coefficients: Balls that contain the minima.
        errors: A bound on the error of a converged method in doubles.
        is_borderline: Where rounding can decide whether such a method's coefficient is zero.
        solution_sets: For each lambda, the other minima, or None if the minimum is unique.
    """

    coefficients: DoubleBall
    errors: FloatArray
    is_borderline: Mask
    solution_sets: list[SolutionSet | None]

    @staticmethod
    def concatenate(parts: list[Solutions]) -> Solutions:
        """Return the solutions of all `parts`, in order."""
        return Solutions(
            DoubleBall.concatenate([part.coefficients for part in parts], axis=1),
            np.hstack([part.errors for part in parts]),
            np.hstack([part.is_borderline for part in parts]),
            [each for part in parts for each in part.solution_sets],
        )


def certify_solutions(
    loss: Loss,
    penalties: Penalties,
    candidates: list[Candidate],
    response_scale: float,
    uncentered_shifts: FloatArray,
    center: float,
) -> Solutions:
    """Return the minima near `candidates`, or raise `UncertifiedFitError`.

    Args:
        loss: The smooth part of the objective.
        penalties: The penalty of each candidate.
        candidates: A solution in doubles for each lambda.
        response_scale: The size of the response, in the norm of the Hessian.
        uncentered_shifts: The mean that the basis removed from each column, in its units.
        center: The mean that it removed from the response, on the scale of the link.
    """
    iterates = [candidate.iterate for candidate in candidates]
    b = DoubleBall.of(np.column_stack([each.coefficients for each in iterates]))
    expansion_points = np.column_stack([each.expansion_point for each in candidates])
    diagonals = np.abs(np.column_stack([each.quadratic.hessian.diagonal() for each in candidates]))
    is_free, is_kinked = penalties.is_free[:, None], penalties.lasso.high > 0
    norms = np.where(is_free, np.sqrt(diagonals + penalties.ridge.high), 1.0)
    scales = response_scale + (np.sqrt(diagonals) * np.abs(b.high)).sum(axis=0)
    signs, is_active = np.sign(b.high), np.zeros(b.high.shape, bool)
    variances = np.zeros(b.high.shape)  # the diagonal of the inverse of the scaled H

    def install(index: int, active: IntArray, factor: FloatArray | None) -> None:
        if factor is None:
            raise UncertifiedFitError(penalties.lambdas[index])
        iterates[index] = Iterate(b.high[:, index], active, factor)
        is_active[:, index], variances[:, index] = False, 0
        if len(active):
            inverse = lapack.dtrtri(factor, lower=True)[0]
            is_active[active, index] = True
            variances[active, index] = (inverse**2).sum(axis=0) * norms[active, index] ** 2

    # A larger ridge term only lowers the inverse, so that at a nearby smaller lambda bounds it.
    source, ridge_sizes = None, penalties.ridge.high.sum(axis=0)
    for index, (iterate, quadratic, _) in reversed(list(enumerate(candidates))):
        if (
            source is not None
            and iterate.active is iterates[source].active
            and quadratic.hessian is candidates[source].quadratic.hessian
            and ridge_sizes[source] <= ridge_sizes[index] <= 3 * ridge_sizes[source]
        ):
            is_active[:, index] = is_active[:, source]
            variances[:, index] = variances[:, source] * (norms[:, index] / norms[:, source]) ** 2
        else:
            install(source := index, iterate.active, iterate.factor)
    loss_scores = loss.compute_scores(b)
    for _ in range(_MAX_REFINEMENTS):
        scores = loss_scores - penalties.ridge * b
        residuals = (scores - penalties.lasso.scale(signs)).scale(1.0 * is_active)
        size, noise = (
            np.linalg.norm(part / norms, axis=0) for part in (residuals.high, residuals.radius)
        )
        traces, active_counts = variances.sum(axis=0), is_active.sum(axis=0)
        distances = 4 * traces * (size + noise)
        radii = is_active * distances / norms
        slacks = penalties.lasso - scores.scale(np.sign(scores.high))
        slack_radii = slacks.radius + 2 * norms * np.sqrt(active_counts) * distances
        is_pending = size > np.maximum(noise, 1e-24 * scales / traces)
        if is_pending.any():
            steps = np.zeros(b.high.shape)
            for index in np.flatnonzero(is_pending).tolist():
                _, active, factor = iterates[index]
                steps[active, index] = solve_factored(factor, residuals.high[active, index])
            b = (b + steps).with_radius(0.0)
            loss_scores = loss.update_scores(loss_scores, b, steps)
            continue
        # Doubles can misjudge a condition that nearly holds with equality.
        is_leaving = is_active & is_kinked & (signs * b.high < -radii)
        is_entering = is_free & ~is_active & (slacks.high < -slack_radii)
        has_changed = False
        for index in np.flatnonzero((is_leaving | is_entering).any(axis=0)).tolist():
            active = iterates[index].active
            if (is_kept := ~is_leaving[active, index]).all():
                column = np.argmin(np.where(is_entering[:, index], slacks.high[:, index], math.inf))
                active, signs[column, index] = (
                    np.append(active, column),
                    np.sign(scores.high[column, index]),
                )
            else:
                active = active[is_kept]
            # A dependent column cannot enter. It is accepted below only as a tie.
            if (new_factor := candidates[index].quadratic.factorize(active)) is not None:
                install(index, active, new_factor)
                has_changed = True
        if not has_changed:
            break
        b = b.scale(1.0 * is_active)
        loss_scores = loss.compute_scores(b)
    else:
        raise UncertifiedFitError(penalties.lambdas[is_pending.argmax()])
    relative_slacks = slacks.high / (np.sqrt(diagonals) * scales)
    is_inactive = is_free & ~is_active
    hessian_errors = sys.float_info.epsilon * active_counts * (active_counts + loss.row_count + 8)
    drifts = (np.abs(b.high - expansion_points) + radii).sum(axis=0) if loss.row_count else 0.0
    is_proved = (
        (distances <= _MAX_RELATIVE_RADIUS * scales)
        & (traces * hessian_errors < 0.25)
        & (drifts < 0.1)
        & ~(is_leaving | (is_inactive & ~(relative_slacks > -_TIE_TOLERANCE))).any(axis=0)
    )
    if not is_proved.all():
        raise UncertifiedFitError(penalties.lambdas[is_proved.argmin()])
    is_tied = is_inactive & (relative_slacks < _TIE_TOLERANCE)
    signs = np.where(is_tied, np.sign(scores.high), signs) * is_kinked
    solution_sets = [
        _find_solution_set(candidate.quadratic, iterate, tied, norm, sign) if tied.any() else None
        for candidate, iterate, tied, norm, sign in zip(
            candidates, iterates, is_tied.T, norms.T, signs.T, strict=True
        )
    ]
    removed_means = abs(center) + uncentered_shifts @ np.abs(b.high)
    storage_errors = sys.float_info.epsilon * np.sqrt(diagonals[0]) * removed_means
    eta_errors = (_SOLVER_ERROR * scales + 4 * storage_errors) * np.sqrt(np.maximum(traces, 1))
    errors = eta_errors * np.sqrt(np.maximum(variances, 1)) / norms
    errors *= np.where(is_free, 1, _SOLVER_ERROR)  # glmnet starts a ridge path at about 1e-36.
    is_borderline = is_tied | (is_active & (np.abs(b.high) <= errors))
    return Solutions(b.with_radius(radii), errors, is_borderline, solution_sets)


def _find_solution_set(
    quadratic: Quadratic, iterate: Iterate, is_tied: Mask, norms: FloatArray, signs: FloatArray
) -> SolutionSet | None:
    """Return the minima that use the tied columns; None if `iterate` is the only one."""
    tied, active = np.flatnonzero(is_tied), iterate.active
    cross_products = quadratic.hessian[np.ix_(active, tied)]
    projections = solve_factored(iterate.factor, cross_products)
    unexplained = quadratic.hessian[np.ix_(tied, tied)] - cross_products.T @ projections
    unexplained += np.diag(quadratic.ridge[tied])
    eigenvalues, vectors = np.linalg.eigh(unexplained / np.outer(norms[tied], norms[tied]))
    null = vectors[:, eigenvalues < _TIE_TOLERANCE]
    null[np.abs(null) < _SUPPORT_TOLERANCE] = 0
    if 0 < null.shape[1] < len(tied):
        # A tied coefficient can leave zero only towards its sign. Find those that cannot at all.
        count, dimension = null.shape
        limits = [(0, abs(sign)) for sign in signs[tied]]
        movements = optimize.linprog(
            np.append(np.zeros(dimension), -np.ones(count)),
            np.hstack([-signs[tied, None] * null, np.eye(count)]),
            np.zeros(count),
            bounds=[(None, None)] * dimension + limits,
        ).x[dimension:]
        null = null @ linalg.null_space(null[(signs[tied] != 0) & (movements < 0.5)], 1e-6)
    if not null.size:
        return None
    directions = np.zeros((len(norms), null.shape[1]))
    directions[tied] = null / norms[tied, None]
    directions[active] = -projections @ directions[tied]
    directions[np.abs(directions) * norms[:, None] < _SUPPORT_TOLERANCE] = 0
    return SolutionSet(directions, signs)

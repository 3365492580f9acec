"""Refines a double-precision optimum until its error is far below a double's last bit.

Each step is Newton's, with the gradient computed exactly and the Hessian in doubles. An inexact
Hessian only slows the steps, and does not move the point at which the gradient is zero. So each
step gains about as many digits as a double has. This is iterative refinement (Higham, "Accuracy
and Stability of Numerical Algorithms", 2nd edition, chapters 12 and 25).

On small data every row is computed in balls. On large data the rows' terms are doubles, and only
the sums that cancel use extended precision, which leaves at least 12 digits.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from flint import arb, ctx

from harness.data.table import BallArray, FloatArray
from harness.engines.native.linalg.balls import (
    ONE,
    ZERO,
    matmul,
    round_to_doubles,
    to_ball_vector,
)
from harness.engines.native.linalg.extended_precision import multiply_vector_extended
from harness.engines.native.linalg.row_subset import RowSubset
from harness.engines.native.linalg.slices import multiply_columns, multiply_vector_exactly
from harness.engines.native.linalg.solver import SHORT_PRECISION_BITS
from harness.engines.native.models.glm.likelihood import GlmState
from harness.engines.native.models.glm.optimizer import GlmOptimizer
from harness.errors import VerificationError
from harness.formula.precision import doubles_to_balls
from harness.models.families import Family

_MAX_ITERATIONS = 30
_MAX_CANCELLATION_RATIO = 100
_MIN_ACCURATE_BITS = 64
# Step sizes, relative to the largest η.
_TRIAL_RADIUS = 1e-29  # sufficient, unless a coefficient or a residual is near zero
_BALL_TOLERANCE, _DOUBLE_TOLERANCE = 1e-44, 1e-14


class GlmRowSubset(RowSubset):
    """Selected rows of a design, on which the likelihood of a GLM is evaluated."""

    def evaluate_state(self, family: Family, beta: BallArray, theta: arb) -> GlmState:
        """Return the model of `family` on these rows, at the parameters `beta` and `theta`."""
        eta = self.combine_columns(to_ball_vector([*beta, ZERO, ONE][: len(self.design.columns)]))
        return GlmState(
            family, self.y, self.weights, eta, theta if self.decimal_design else float(theta)
        )

    def compute_gradient(self, state: GlmState, *, is_first_step: bool) -> BallArray:
        """Return the gradient of the log-likelihood at `state` with respect to the coefficients.

        On large data, a first step needs no exact sums: if X is so nearly collinear that they
        matter, that step is too long to be the last.
        """
        if self.decimal_design:
            return self.decimal_design.multiply_vector(state.scores)[: self.column_count]
        x = self.columns[: self.column_count]
        max_magnitudes = self.design.max_magnitudes[: self.column_count]
        multiply = multiply_vector_extended if is_first_step else multiply_vector_exactly
        return multiply(x, max_magnitudes, state.scores)

    def build_optimizer(self, family: Family, basis_transform: BallArray) -> GlmOptimizer:
        """Return a double-precision optimizer for `family`, in the basis of `basis_transform`."""
        design, multipliers = self.design, basis_transform.astype(float)
        basis = multiply_columns(multipliers, design.x.T[:, self.rows])
        if self.decimal_design and basis.size:
            terms = np.abs(multipliers) @ design.max_magnitudes[: self.column_count]
            if (terms > _MAX_CANCELLATION_RATIO * np.abs(basis).max(axis=1)).any():
                basis = round_to_doubles(matmul(basis_transform, self.columns[: self.column_count]))
        y, w = design.y[self.rows], design.weights_or_ones[self.rows]
        return GlmOptimizer(
            family, basis, y, w, y * 0 if design.offset is None else design.offset[self.rows]
        )


class Estimate(NamedTuple):
    """The maximum-likelihood parameters, and the model evaluated at them."""

    beta: BallArray  # with zero for an aliased column
    theta: arb  # infinite for a family that has none
    state: GlmState  # on the sample's rows
    is_short_precision: bool = False  # whether `state` is accurate at `SHORT_PRECISION_BITS`


def maximize_likelihood(
    sample: GlmRowSubset,
    family: Family,
    basis_transform: BallArray,
    initial_eta: FloatArray | None,
    *,
    allow_short_precision: bool = False,
) -> Estimate:
    """Return the maximum-likelihood estimate.

    Args:
        sample: The rows of positive weight.
        family: The family and its link.
        basis_transform: Maps X to a well-conditioned basis of its kept columns.
        initial_eta: A linear predictor to start from.
        allow_short_precision: Accept an estimate that is accurate at `SHORT_PRECISION_BITS`.

    Raises:
        SeparationError: There is no finite estimate.
        VerificationError: The iteration does not converge to a valid optimum.
    """
    optimizer = sample.build_optimizer(family, basis_transform)
    coefficients, approximate, information = optimizer.find_optimum(initial_eta)
    has_theta = family.estimates_theta and approximate.has_theta
    if information is None or has_theta:
        information = _compute_information(optimizer, approximate, has_theta)
    inverse = _invert_information(information)
    beta = doubles_to_balls(coefficients) @ basis_transform + ZERO
    theta = arb(repr(family.theta)) if family.theta else arb(approximate.theta)
    scale = np.abs(approximate.eta).max() + (0 if family.link_power else 1) or 1
    # A bound on the change of each coefficient in a step of size 1.
    coefficient_scales = (
        4
        * scale
        * math.sqrt(optimizer.weights.sum())
        * np.abs(basis_transform.astype(float)).sum(axis=0)
    )

    def build_estimate(step_size: float) -> Estimate:
        """Use `step_size` for the radii, so that the ball of an exact zero contains zero."""
        midpoints = [ball.mid() for ball in beta]
        balls = to_ball_vector(
            list(map(arb, midpoints, (step_size * coefficient_scales).tolist(), strict=True))
        )
        state = sample.evaluate_state(
            family, balls if sample.is_exact else to_ball_vector(midpoints), theta
        )
        return Estimate(balls, theta, state)

    # The first step only approaches the optimum, and the second may confirm it.
    can_finish_early = allow_short_precision and _is_far_from_response(approximate)
    short_precision_step_count = 2 if can_finish_early else 1
    tolerance = _BALL_TOLERANCE if sample.is_exact else _DOUBLE_TOLERANCE
    radius, previous_step_size = _TRIAL_RADIUS if sample.is_exact else 0.0, math.inf
    for iteration in range(_MAX_ITERATIONS):
        is_short_precision = sample.is_exact and iteration < short_precision_step_count
        with ctx.workprec(SHORT_PRECISION_BITS if is_short_precision else ctx.prec):
            current = build_estimate(radius)
            beta_gradient = sample.compute_gradient(current.state, is_first_step=not iteration)
            gradient = [*(basis_transform @ beta_gradient)]
            gradient += [current.state.compute_theta_score() * theta] if has_theta else []
        steps = inverse @ to_ball_vector(gradient).astype(float)
        step = steps[: len(basis_transform)]
        theta_step = steps[-1] * approximate.theta if has_theta else 0.0
        step_size = max(
            np.abs(multiply_columns(step, optimizer.basis)).max() / scale,
            abs(theta_step) / approximate.theta,
        )
        is_within_radius = iteration > 0 and step_size < radius
        if is_within_radius and _has_relative_accuracy(current):
            return current._replace(is_short_precision=is_short_precision)
        beta, theta = beta + doubles_to_balls(step) @ basis_transform, theta + float(theta_step)
        is_stalled, previous_step_size = previous_step_size <= step_size < 1e-11, step_size
        if radius and (is_within_radius or is_stalled):
            # FLINT drops the digits far below a radius, which limits the accuracy of a step.
            radius, previous_step_size = 0, math.inf
        elif not radius and (is_stalled or step_size < tolerance):
            return build_estimate(max(step_size, _BALL_TOLERANCE))
    raise VerificationError(
        f"the likelihood is too flat to maximise in {_MAX_ITERATIONS} Newton steps",
        "simplify the model",
    )


def _is_far_from_response(state: GlmState) -> bool:
    """Return whether no row's deviance, which cancels as μ nears y, loses half of 128 bits."""
    thresholds = 1e-8 * (1 + np.abs(state.y))
    return not (state.has_theta or np.count_nonzero(np.abs(state.response_residuals) < thresholds))


def _has_relative_accuracy(estimate: Estimate) -> bool:
    """Return whether no coefficient or residual is so near zero that it needs another step."""
    values = [*estimate.beta, *estimate.state.response_residuals]
    return bool(min(map(arb.rel_accuracy_bits, values)) >= _MIN_ACCURATE_BITS)


def _invert_information(information: FloatArray) -> FloatArray:
    try:
        return np.asarray(np.linalg.inv(information), float)
    except np.linalg.LinAlgError:
        return np.asarray(np.linalg.pinv(information, rtol=1e-18), float)


def _compute_information(
    optimizer: GlmOptimizer, approximate: GlmState, has_theta: bool
) -> FloatArray:
    """Return the negative Hessian. With `has_theta`, log theta is last, by finite differences."""
    information = optimizer.compute_information(approximate.observed_information)
    if has_theta:
        information = np.pad(information, (0, 1))
        low, high = (
            replace(approximate, theta=approximate.theta * (1 + shift)) for shift in (-1e-3, 1e-3)
        )
        information[-1, :-1] = information[:-1, -1] = (
            optimizer.basis @ (low.scores - high.scores) / 2e-3
        )
        information[-1, -1] = (
            approximate.theta * float(low.compute_theta_score() - high.compute_theta_score()) / 2e-3
        )
    return information

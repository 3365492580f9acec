"""Profile-likelihood intervals, found by root finding rather than by interpolation.

Fix one coefficient at b and fit the others. An endpoint of the interval is the b at which the
deviance has increased by z² times the dispersion. The square root of that increase is nearly linear
in b, so Newton's method on it finds the endpoint in doubles. The deviance is stationary in the
other coefficients, so their errors are of second order, and one more step with the exact deviance
doubles the number of correct digits.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from flint import arb

from harness.data.table import BallArray, FloatArray
from harness.engines.native.bounded_values import BoundedArray, ComputedStatistics
from harness.engines.native.linalg.balls import round_to_double, round_to_doubles
from harness.engines.native.linalg.elementwise import sum_to_ball, to_doubles
from harness.engines.native.models.glm.fit import GlmFit
from harness.engines.native.models.glm.likelihood import GlmState
from harness.engines.native.models.glm.links import MEAN_BOUNDARY_MARGIN
from harness.engines.native.models.glm.optimizer import GlmOptimizer, SeparationError
from harness.engines.native.models.glm.refinement import GlmRowSubset
from harness.engines.native.undefined_reasons import merge_undefined_reasons
from harness.engines.term_tests import build_fixed_theta_model
from harness.errors import VerificationError
from harness.formula.precision import doubles_to_balls
from harness.formula.prepare import PreparedModel
from harness.models.kinds.glm import GlmSpec
from harness.statistics.definition import UndefinedCondition

_MAX_ITERATIONS = 40
_RELATIVE_TOLERANCE = 1e-9  # of the distance to the endpoint; the exact step squares it
_MAX_WALD_MULTIPLE = 1000  # the search limit, in half-widths of the Wald interval
_MIN_COMPLEMENT = 1e-11  # of 1 - probability, at which a double keeps five digits
_NO_ENDPOINT_REASON = (
    "the deviance never rises far enough that way with every mean inside the family's range, and "
    "within what R's links can hold"
)


def compute_profile_intervals(fit: GlmFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the profile-likelihood interval of each coefficient of `fit`."""
    endpoints, errors = np.full((2, 2, len(fit.design.names)), math.nan)
    reason, undefined_mask = fit.undefined_coefficients
    defined_columns = np.flatnonzero(fit.solution.kept_columns & np.logical_not(undefined_mask))
    if (
        len(defined_columns)
        and fit.dispersion.exact > 0
        and UndefinedCondition.PERFECT_FIT not in fit.conditions
    ):
        profiler = _Profiler.from_fit(fit)
        for column in defined_columns.tolist():
            for i, side in enumerate((-1, 1)):
                endpoints[i, column], errors[i, column] = profiler.find_endpoint(column, side)
    return {
        name: BoundedArray(
            endpoint,
            error,
            (),
            *merge_undefined_reasons(
                (reason, undefined_mask),
                (_NO_ENDPOINT_REASON, fit.kept_columns & np.isnan(endpoint)),
            ),
        )
        for name, endpoint, error in zip(
            ("profile_low", "profile_high"), endpoints, errors, strict=True
        )
    }


@dataclass(frozen=True)
class _Profiler:
    """Profiles a fit on its active rows, in a basis orthonormal under the working weights."""

    fit: GlmFit
    sample: GlmRowSubset
    basis_transform: BallArray
    optimizer: GlmOptimizer  # whose offset is the linear predictor at the optimum
    deviance_increase: arb  # from the optimum to an endpoint

    @staticmethod
    def from_fit(fit: GlmFit) -> _Profiler:
        sample = GlmRowSubset(fit.design, fit.active_rows)
        basis_transform = fit.solution.compute_basis_transform()
        model = build_fixed_theta_model(fit.model, float(fit.estimate.theta))
        family = GlmSpec.narrow(model.spec).family
        optimizer = replace(
            sample.build_optimizer(family, basis_transform), offset=to_doubles(fit.state.eta)
        )
        z = arb(repr(fit.model.level)).erfinv() * arb(2).sqrt()
        return _Profiler(fit, sample, basis_transform, optimizer, z * z * fit.dispersion.exact)

    def find_endpoint(self, column: int, side: int) -> tuple[float, float]:
        """Return the endpoint for `column` and its rounding bound, or NaN if there is none.

        `side` is -1 for the lower endpoint and 1 for the upper.
        """
        fit, multipliers = self.fit, round_to_doubles(self.basis_transform[:, column])
        # The first of these axes changes the coefficient, and the others do not.
        axes = np.linalg.qr(multipliers[:, None], mode="complete").Q.T
        axes[0] *= side * np.sign(axes[0] @ multipliers)
        if (solution := self._solve_displacement(axes @ self.optimizer.basis)) is None:
            return math.nan, math.nan
        displacement, slope = solution
        beta = fit.coefficients + doubles_to_balls(displacement @ axes) @ self.basis_transform
        beta = np.array([ball.mid() for ball in beta], object)
        deviance = sum_to_ball(
            self.sample.evaluate_state(fit.family, beta, fit.estimate.theta).deviances
        )
        slope *= side / np.linalg.norm(multipliers)
        endpoint = beta[column] - (deviance - fit.deviance.exact - self.deviance_increase) / slope
        increase_error = (
            float(self.deviance_increase / fit.dispersion.exact) * fit.dispersion.rounding_error
        )
        endpoint_error = (2 * fit.deviance.rounding_error + increase_error) / abs(slope)
        return round_to_double(endpoint), fit.error_bounds.coefficient_errors[
            column
        ] + endpoint_error

    def _solve_displacement(self, basis: FloatArray) -> tuple[FloatArray, float] | None:
        """Return the endpoint's coordinates in `basis` and the deviance's slope along its first
        row.

        The result is None if there is no endpoint.
        """
        target = math.sqrt(self.deviance_increase)
        min_deviance = round_to_double(self.fit.deviance.exact)
        noise = 1e-13 * min_deviance / target**2  # of the deviance in doubles
        lower, upper, distance, free_coefficients = 0.0, math.inf, target, np.zeros(len(basis) - 1)
        for _ in range(_MAX_ITERATIONS):
            offset = self.optimizer.offset + distance * basis[0]
            try:
                constrained = replace(self.optimizer, basis=basis[1:], offset=offset)
                free_coefficients, state, _ = constrained.find_optimum(
                    offset + free_coefficients @ basis[1:]
                )
            except VerificationError, SeparationError:
                distance = (lower + distance) / 2
                continue
            root = math.sqrt(max(state.deviances.sum() - min_deviance, 0))
            slope = -2 * float(basis[0] @ state.scores)
            step = (target - root) * 2 * root / slope if slope > 0 and root else math.inf
            has_converged = abs(step) < distance * (_RELATIVE_TOLERANCE + noise)
            if (has_converged or root < target) and _exceeds_r_link_range(state):
                break
            if has_converged:
                return np.append(distance, free_coefficients), slope
            lower, upper = (distance, upper) if root < target else (lower, distance)
            if lower > _MAX_WALD_MULTIPLE * target:
                break
            distance = min(distance + step, 4 * distance)
            distance = distance if lower < distance < upper else (lower + upper) / 2
        return None


def _exceeds_r_link_range(state: GlmState) -> bool:
    """Return whether a mean is so far from its response that R loses its deviance or weight."""
    family, y, (mu, complement, *_) = state.family, state.y, state.mean
    if family.link_power or family.var_power == 0:
        return False
    is_too_high = (
        (y < 1) & (complement < _MIN_COMPLEMENT)
        if family.is_binomial
        else mu * _MIN_COMPLEMENT > y.max()
    )
    return bool((is_too_high | (y > 0) & (mu < MEAN_BOUNDARY_MARGIN)).any())

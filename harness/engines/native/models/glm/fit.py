"""A `glm` at its exact optimum, or at its limit where there is no finite optimum.

At the optimum a GLM is a weighted least-squares problem, with the expected information as its
weights. So the linear solver gives its standard errors, and the linear bounds its rounding errors.

Where rows are separated, their means go to their responses and their weights to zero. The limit is
then the fit to the other rows. A coefficient that those rows do not determine has no finite value.
"""

import math
import sys
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from flint import arb

from harness.data.table import BallArray, Column, FloatArray, Mask, NumericColumn
from harness.engines.native.bounded_values import BoundedArray, BoundedScalar
from harness.engines.native.linalg import elementwise
from harness.engines.native.linalg.balls import (
    ONE,
    ZERO,
    compute_square_roots,
    round_to_double,
    round_to_doubles,
)
from harness.engines.native.linalg.elementwise import Vector, sum_to_ball
from harness.engines.native.linalg.error_bounds import RELATIVE_RESOLUTION, ErrorBounds
from harness.engines.native.linalg.row_subset import RowSubset
from harness.engines.native.models.base import PredictedMeans
from harness.engines.native.models.glm.likelihood import GlmState, merge_equal_responses
from harness.engines.native.models.glm.links import (
    MAX_LOG_MEAN,
    MEAN_BOUNDARY_MARGIN,
    apply_inverse_link,
)
from harness.engines.native.models.glm.optimizer import SeparationError
from harness.engines.native.models.glm.refinement import Estimate, GlmRowSubset, maximize_likelihood
from harness.engines.native.models.glm.weighted_solver import (
    compute_weighted_basis,
    solve_decimal_rows,
    solve_weighted,
)
from harness.engines.native.models.least_squares import (
    LeastSquaresFit,
    PearsonInfluence,
    WorkingResiduals,
)
from harness.errors import VerificationError, format_list
from harness.formula.design import Design
from harness.models.case import Model
from harness.models.families import Family
from harness.models.kinds.glm import PEARSON_INFLUENCE_VERSION, GlmSpec
from harness.statistics.agreement import MAX_ABSOLUTE_GAP
from harness.statistics.definition import UndefinedCondition
from harness.statistics.topics.fit import DEVIANCE, ERRORS, SUMMARY

# The error allowed to a converged iterative fit, relative to the magnitude of its terms.
CONVERGENCE_TOLERANCE = 1e-11
# Convergence does not depend on the basis, so collinearity amplifies its error at most by this.
_MAX_CONVERGENCE_AMPLIFICATION = 1e3
# Under separation, programs stop with a deviance about this much above its limit.
_LIMIT_DEVIANCE_ERROR = 1e-6
# Under separation, programs stop with this relative error in the other rows. A cauchit is slower.
_LIMIT_ERROR = 2e-8
_CAUCHIT_LIMIT_ERROR = 1e-5
_MAX_FLOOR_ERROR = 1e-5  # caps one variance's bound, because it also widens all the others
# Under separation, the R and statsmodels engines stop at a step of this weighted norm.
_MAX_DRIFT_STEP = 3e-6
_MAX_CLIPPED_MEAN = 1e-15  # a mean that has reached its floor of ε is at most this
_MIN_MEAN = 1e-13  # below about this mean, R's inverse links return their floor of 2e-16
# These groups refit nothing, and cancel no digits beyond those that the fit has checked.
_SHORT_PRECISION_GROUPS = frozenset({ERRORS, SUMMARY, DEVIANCE})


@dataclass(frozen=True)
class GlmFit(LeastSquaresFit):
    """The exact fit of a `glm`. `solution` is that of X under R's working weights."""

    family: Family
    sample: GlmRowSubset  # the data of `active_rows`
    estimate: Estimate
    active_rows: Mask  # the rows of positive weight that are not separated
    unaliased_columns: Mask

    mean_margin = MEAN_BOUNDARY_MARGIN
    no_prediction_reason = (
        "the fit has no finite estimate, so some predictions depend on where a program stops"
    )

    @classmethod
    def from_design(cls, model: Model, design: Design) -> Self:
        spec = GlmSpec.narrow(model.spec)
        active, initial_eta = design.weights_or_ones > 0, None
        if spec.start is not None and len(spec.start) == len(design.names):
            initial_eta = design.x @ spec.start.values + (design.y - design.y_minus_offset)
        basis_transform, unaliased = compute_weighted_basis(
            design, None, model.tol, np.zeros(len(design.names), bool)
        )
        kept = unaliased
        while True:
            sample = GlmRowSubset(design, active)
            try:
                if active.any():
                    estimate = maximize_likelihood(
                        sample,
                        spec.family,
                        basis_transform,
                        None if initial_eta is None else initial_eta[active],
                        allow_short_precision=_SHORT_PRECISION_GROUPS.issuperset(model.groups),
                    )
                else:
                    beta = np.full(sample.column_count, ZERO)
                    theta = arb(spec.family.theta or math.inf)
                    estimate = Estimate(
                        beta, theta, sample.evaluate_state(spec.family, beta, theta)
                    )
                break
            except SeparationError as separation:
                active[np.flatnonzero(active)] = ~separation.rows
                remaining_weights = _fill_inactive_rows(
                    GlmRowSubset(design, active).weights, active
                )
                basis_transform, kept = compute_weighted_basis(
                    design, remaining_weights, model.tol, ~unaliased
                )
        information = estimate.state.expected_information
        # 1 - leverage can cancel any number of digits.
        has_leverage = "hat_values" in model.statistics or model.vcov is not None
        solution = solve_decimal_rows(
            sample.decimal_design,
            information,
            ~kept,
            allow_short_precision=estimate.is_short_precision,
        ) or solve_weighted(
            design, _fill_inactive_rows(information, active), ~kept, require_exact=has_leverage
        )
        fit = cls(model, design, solution, spec.family, sample, estimate, active, unaliased)
        if fit.is_separated and not fit._can_r_reach_limit():
            reason, _ = fit.undefined_coefficients
            message = f"{reason}; R's floor on the means keeps it too far from that limit"
            raise VerificationError(
                message, "merge or leave out those rows, or choose another link"
            )
        return fit

    @property
    def state(self) -> GlmState:
        """The model evaluated at the optimum, on the active rows."""
        return self.estimate.state

    @cached_property
    def rounded_state(self) -> GlmState:
        """`state` in doubles, which is sufficient for the error bounds."""
        if not self.sample.is_exact:
            return self.state
        y, w = self.design.y[self.active_rows], self.design.weights_or_ones[self.active_rows]
        return GlmState(
            self.family, y, w, round_to_doubles(self.state.eta), float(self.estimate.theta)
        )

    @cached_property
    def response_residuals(self) -> FloatArray:
        """The response minus its mean, on the active rows."""
        return elementwise.to_doubles(self.state.response_residuals)

    @property
    def kept_columns(self) -> Mask:
        return self.unaliased_columns

    @property
    def coefficients(self) -> BallArray:
        return self.estimate.beta

    @cached_property
    def separated_rows(self) -> Mask:
        """The mask of the rows that are fitted only in the limit."""
        return (self.design.weights_or_ones > 0) & ~self.active_rows

    @cached_property
    def is_separated(self) -> bool:
        return bool(np.count_nonzero(self.separated_rows))

    @cached_property
    def free_directions(self) -> FloatArray:
        """A basis, by columns, of the coefficient changes that affect only separated rows."""
        directions = round_to_doubles(
            self.solution.transform[:-1, :-1][:, self.kept_columns & ~self.solution.kept_columns]
        )
        effects = np.abs(directions) * self.design.max_magnitudes[: len(directions), None]
        is_significant = effects > self._direction_tolerance * effects.max(axis=0, initial=0)
        return np.where(is_significant, directions, 0.0)

    @cached_property
    def _direction_tolerance(self) -> float:
        """The relative error that rounding the model matrix can cause in `free_directions`."""
        return min(1e-9, 100 * RELATIVE_RESOLUTION * self.error_bounds.condition_number)

    @cached_property
    def undefined_coefficients(self) -> tuple[str, Mask | bool]:
        if not self.is_separated:
            return super().undefined_coefficients
        infinite = np.asarray(self.free_directions.any(axis=1))
        terms = (
            term or "the intercept"
            for term, is_infinite in zip(self.design.column_terms, infinite, strict=True)
            if is_infinite
        )
        cause = "separation" if self.family.is_binomial else "a group of zeros"
        reason = (
            f"there is no finite estimate ({cause}): the fit to {self.separated_rows.sum():,} of "
            f"the rows keeps improving as estimates diverge for {format_list(dict.fromkeys(terms))}"
        )
        return reason, infinite | super().undefined_coefficients[1]

    @cached_property
    def error_bounds(self) -> ErrorBounds:
        mu, complement, slope = self.rounded_state.mean
        # Rounding the response or its mean is equivalent to perturbing η in proportion to
        # `eta_magnitudes`. A probability near 1 has a negligible weight, so its effect is capped.
        mu = np.minimum(mu, 1e5 * complement) if self.family.is_binomial else mu
        eta_magnitudes = np.abs(mu / slope) + np.abs(self.rounded_state.eta)
        response_norm = math.sqrt(self.rounded_state.expected_information @ eta_magnitudes**2)
        bounds = self._build_error_bounds(response_norm, round_to_double(self._chi2))
        condition_number = bounds.condition_number
        convergence_error = CONVERGENCE_TOLERANCE * min(
            condition_number, _MAX_CONVERGENCE_AMPLIFICATION
        )
        if self.is_separated:
            is_cauchit = self.family.link == "cauchit"
            convergence_error = _CAUCHIT_LIMIT_ERROR if is_cauchit else _LIMIT_ERROR
        variance_error, iteration_error = self._bound_floor_errors()
        # The relative error of a variance is at most uκ.
        return ErrorBounds(
            len(self.design.y),
            *(bounds.column_norms, bounds.beta, bounds.unscaled_std_errors, bounds.sse),
            min_backward_error=max(convergence_error, variance_error) / condition_number,
            iteration_error=iteration_error,
        )

    def _bound_floor_errors(self) -> tuple[float, float]:
        """Bound the effects of R's floor on the means: on any variance, and on the other rows.

        Let δi bound a row's working weight at the floor, and let hi = xi' inv(X'WX) xi. These rows
        add at most Σδi hi times X'WX to it, which bounds the relative error of any variance. Their
        working residuals are at most 1, so their scores change √W η by at most Σδi √hi. Under
        separation, the step that a program no longer takes adds to that.
        """
        if not (self.is_separated or self._is_floored.any()):
            return 0.0, 0.0
        weights, is_floored = self.design.weights_or_ones, self.separated_rows.copy()
        is_floored[self.active_rows] = self._is_floored
        floors = np.full(len(weights), 32 * sys.float_info.epsilon)
        if 1 < (power := self.family.var_power or 1.0) < 2:  # The weight is μ ** (2 - power).
            floors[self.separated_rows] = _MAX_CLIPPED_MEAN ** (2 - power)
        floors = (floors * weights)[is_floored]
        transform = round_to_doubles(self.solution.compute_basis_transform())
        factors = np.square(self.design.x[is_floored] @ transform.T).sum(axis=1)
        last_step = _MAX_DRIFT_STEP * math.sqrt(weights.min(where=weights > 0, initial=1))
        return (
            min(float(floors @ factors), _MAX_FLOOR_ERROR),
            float(floors @ np.sqrt(factors)) + last_step * self.is_separated,
        )

    @cached_property
    def mean_error_bounds(self) -> FloatArray:
        """A bound on the rounding error of the mean, for each active row."""
        weights, bounds = self.rounded_state.expected_information, self.error_bounds
        eta_errors = np.minimum(
            bounds.bound_prediction_error(self.design), bounds.residual_error / np.sqrt(weights)
        )
        mu, _, slope = self.rounded_state.mean
        mean_errors = np.abs(slope) * eta_errors + bounds.backward_error * np.abs(mu)
        return np.asarray(mean_errors + _MIN_MEAN * self._is_floored)

    @cached_property
    def _is_floored(self) -> Mask:
        """The active rows whose mean is so near 0 or 1 that R has few digits of the distance."""
        mu, complement, _ = self.rounded_state.mean
        boundary_distance = np.minimum(mu, complement) if self.family.is_binomial else mu
        return np.asarray((boundary_distance < 1e-9) & (not self.family.link_power))

    @cached_property
    def _residual_at_floor(self) -> FloatArray:
        """For each row, the deviance residual of a zero response at the smallest mean R allows."""
        power = min(1.99, max(1.0, self.family.var_power or 1.0))
        min_mean = _MIN_MEAN if self.family.is_binomial else sys.float_info.epsilon
        if self.family.link == "cauchit" or self.family.link_power:
            min_mean = 1e-8  # These means tend to 0 so slowly that dμ/dη reaches R's floor first.
        deviances: FloatArray = (
            2 * self.design.weights_or_ones * min_mean ** (2 - power) / (2 - power)
        )
        return np.sqrt(deviances)

    @property
    def _deviance_at_floor(self) -> float:
        """The deviance of the separated rows at the smallest mean R allows."""
        return float(np.sum(self._residual_at_floor[self.separated_rows] ** 2))

    def _can_r_reach_limit(self) -> bool:
        """Return whether the separated rows' deviance at R's floor is within the tolerance."""
        # The R engine then scales up the coefficients itself.
        is_rescaled_by_r = self.family.is_binomial and not self.active_rows.any()
        return is_rescaled_by_r or self._deviance_at_floor < MAX_ABSOLUTE_GAP / 2

    def expand_scaled_residuals(
        self, values: FloatArray, rounding_error: FloatArray
    ) -> BoundedArray:
        """Like `expand_to_all_rows`, for `values` divided by a variance that may be near zero."""
        expanded = all_values, errors, *_ = self.expand_to_all_rows(values, rounding_error)
        if not (self.is_separated or self._is_floored.any()):
            return expanded
        is_at_boundary = self.separated_rows.copy()
        is_at_boundary[self.active_rows] = self._is_floored & (
            np.abs(self.response_residuals) < 1e-9
        )
        floor = self._residual_at_floor * is_at_boundary
        reason = "R keeps a mean above 2e-16, which is not near enough to its limit here"
        return BoundedArray(
            all_values, np.maximum(errors, 2 * floor), (), reason, floor > MAX_ABSOLUTE_GAP / 2
        )

    @cached_property
    def pearson_error_bounds(self) -> FloatArray:
        """A bound on the rounding error of each active row's Pearson residual."""
        state, absolute_residuals = self.rounded_state, np.abs(self.response_residuals)
        amplification = 1 + absolute_residuals * np.abs(state.log_variance_derivative)
        first_order: FloatArray = (
            np.sqrt(state.weights / state.variance) * self.mean_error_bounds * amplification
        )
        if not self._is_floored.any():
            return first_order
        # At the floor the perturbation is not small, so the first-order bound is far too large.
        max_errors = np.where(
            absolute_residuals < 1e-9, self._residual_at_floor[self.active_rows], math.inf
        )
        return np.where(self._is_floored, np.fmin(first_order, max_errors), first_order)

    @cached_property
    def deviance_error_bounds(self) -> FloatArray:
        """A bound on the cancellation error in each active row's deviance."""
        state, power = self.rounded_state, self.family.var_power
        if power is None:
            terms = 1 + state.y + (state.theta if state.has_theta else 0)
        else:
            terms = np.abs(state.mean.mu) ** (2 - power) * (power != 0)
        return np.asarray(32 * sys.float_info.epsilon * state.weights * terms)

    def expand_to_all_rows(self, values: FloatArray, rounding_error: FloatArray) -> BoundedArray:
        """Expand `values` and `rounding_error` from the active rows to all rows.

        An inactive row gets the value zero, which for a separated row is its limit.
        """
        if len(values) == len(self.active_rows):
            return BoundedArray(values, rounding_error)
        all_values = np.zeros(len(self.active_rows))
        errors = np.where(self.separated_rows, MAX_ABSOLUTE_GAP, 0.0)
        all_values[self.active_rows], errors[self.active_rows] = values, rounding_error
        return BoundedArray(all_values, errors)

    @cached_property
    def _limit_error(self) -> float:
        """The deviance that the separated rows still have when a program stops iterating."""
        if not self.is_separated:
            return 0.0
        if self.family.link != "cauchit":
            # The deviance of a zero response grows at most in proportion to its mean.
            return (
                _LIMIT_DEVIANCE_ERROR
                + self._deviance_at_floor * _MAX_CLIPPED_MEAN / sys.float_info.epsilon
            )
        weights = self.design.weights_or_ones[self.separated_rows]
        return _CAUCHIT_LIMIT_ERROR * max(10.0, float(weights.sum()))

    def _build_bounded_sum(self, exact: arb, rounding_error: float) -> BoundedScalar:
        is_zero = round_to_double(exact) <= 0
        return BoundedScalar(ZERO if is_zero else exact, rounding_error + self._limit_error)

    @cached_property
    def sse(self) -> BoundedScalar:
        residual_error = self.mean_error_bounds
        error = self.rounded_state.weights @ (
            residual_error * (2 * np.abs(self.response_residuals) + residual_error)
        )
        return self._build_bounded_sum(sum_to_ball(self._weighted_squares), error)

    @cached_property
    def _weighted_squares(self) -> Vector:
        return (
            self.state.apply_weights(self.state.response_residuals) * self.state.response_residuals
        )

    @cached_property
    def pearson_squares(self) -> Vector:
        """Each active row's contribution to Pearson's χ²."""
        return np.asarray(self._weighted_squares / self.state.variance)

    @cached_property
    def _chi2(self) -> arb:
        return sum_to_ball(self.pearson_squares)

    @cached_property
    def pearson_chi2(self) -> BoundedScalar:
        residual_error = math.sqrt(self.pearson_error_bounds @ self.pearson_error_bounds)
        return self._build_bounded_sum(
            self._chi2,
            residual_error * (2 * math.sqrt(round_to_double(self._chi2)) + residual_error),
        )

    @cached_property
    def deviance(self) -> BoundedScalar:
        exact = self.state.deviance
        return self._build_bounded_sum(
            exact,
            self.error_bounds.bound_squares_error(abs(round_to_double(exact)))
            + self.deviance_error_bounds.sum(),
        )

    @property
    def deviance_resolution(self) -> float:
        row_errors = float(self.deviance_error_bounds.sum())
        return super().deviance_resolution + row_errors + self._limit_error

    @property
    def dispersion(self) -> BoundedScalar:
        is_estimated = self.family.estimates_dispersion
        return self.pearson_chi2.divide(self.df_residual) if is_estimated else BoundedScalar(ONE)

    @property
    def log_likelihood(self) -> BoundedScalar:
        if not self.family.has_likelihood:
            return BoundedScalar(arb("nan"))
        trials = self.design.frame.trials
        if trials is None or trials.max() <= 1:
            trials = self.design.weights_or_ones
        exact = self.state.compute_log_likelihood(trials[self.active_rows])
        (deviance, error) = self.deviance
        if self.family.extra_parameter_count and not self.family.estimates_theta:
            error *= float(self.total_weight + self.n) / (round_to_double(deviance) or 1)
        return BoundedScalar(
            exact, error + self.error_bounds.backward_error * abs(round_to_double(exact))
        )

    @property
    def parameter_count(self) -> int:
        return self.rank + self.family.extra_parameter_count

    @property
    def bic_row_count(self) -> int:
        """For a `glm`, R counts the rows of weight zero."""
        return len(self.design.y)

    @property
    def nested_test_deviance(self) -> BoundedScalar:
        """Deviances at two estimates of theta are not comparable, but likelihoods are."""
        if not self.family.estimates_theta:
            return self.deviance
        log_likelihood, error = self.log_likelihood
        return BoundedScalar(-2 * log_likelihood, 2 * error)

    @property
    def has_mean_floor(self) -> bool:
        return not self.family.link_power

    @property
    def is_studentized_by_sigma(self) -> bool:
        return self.family.name not in ("binomial", "poisson")

    @property
    def pearson_influence(self) -> PearsonInfluence | None:
        if self.model.r_version < PEARSON_INFLUENCE_VERSION:
            return None
        return PearsonInfluence(self.pearson_squares, self.pearson_chi2, self.family.link_direction)

    @property
    def stored_response(self) -> Column:
        """`glm` sets a proportion to zero where its weight is zero."""
        design = self.design
        is_proportion = self.family.is_binomial and design.frame.trials is None
        if is_proportion and not design.weights_or_ones.all():
            return NumericColumn(design.y * (design.weights_or_ones > 0))
        return design.frame.response

    def compute_scaled_residuals(self) -> tuple[BoundedArray, BoundedArray]:
        """Return the deviance residuals and the Pearson residuals of all training rows."""
        state = self.state
        if self.sample.is_exact:
            pearson = np.sign(self.response_residuals) * compute_square_roots(self.pearson_squares)
        else:
            pearson = state.response_residuals * np.sqrt(state.weights / state.variance)
        roots = np.sqrt(np.maximum(elementwise.to_doubles(state.deviances), 0))
        # The square root of a deviance near zero keeps only half of its digits.
        errors = self.deviance_error_bounds
        root_errors = self.pearson_error_bounds + np.fmin(np.sqrt(errors), errors / roots)
        return (
            self.expand_scaled_residuals(np.sign(pearson) * roots, root_errors),
            self.expand_scaled_residuals(pearson, self.pearson_error_bounds),
        )

    def compute_working_residuals(self) -> WorkingResiduals:
        deviance, pearson = self.compute_scaled_residuals()
        arrays = deviance.values, pearson.values, deviance.rounding_error, pearson.rounding_error
        return WorkingResiduals(
            self.active_rows,
            self.state.expected_information,
            self.state.deviances,
            *(np.asarray(array)[self.active_rows] for array in arrays),
        )

    def compute_weights_and_scores(self, all_rows: RowSubset) -> tuple[Vector, Vector]:
        weights, scores = all_rows.weights * 0, all_rows.weights * 0
        weights[self.active_rows] = self.state.expected_information
        scores[self.active_rows] = self.state.scores
        return weights, scores

    @property
    def residuals(self) -> BoundedArray:
        residuals = self.expand_to_all_rows(self.response_residuals, self.mean_error_bounds)
        if (unweighted := self.design.weights_or_ones == 0).any():
            all_residuals = elementwise.to_doubles(self.compute_residuals(self.design))
            error = np.where(
                unweighted, self.bound_prediction_error(self.design), residuals.rounding_error
            )
            return BoundedArray(np.where(unweighted, all_residuals, residuals.values), error)
        return residuals

    @cached_property
    def null_deviance(self) -> BoundedScalar | None:
        """The deviance with only any intercept and offset; None if that model has no valid fit."""
        sample = self.sample
        if self.is_separated:
            sample = GlmRowSubset(self.design, self.design.weights_or_ones > 0)
        try:
            exact = (
                self._evaluate_null_model_at_mean(sample) or self._fit_null_model(sample)
            ).deviance
        except SeparationError:
            return BoundedScalar(ZERO, _LIMIT_DEVIANCE_ERROR)
        except VerificationError:
            return None
        return self._build_bounded_sum(
            exact,
            self.error_bounds.backward_error * abs(round_to_double(exact))
            + self.deviance.rounding_error,
        )

    def _evaluate_null_model_at_mean(self, sample: GlmRowSubset) -> GlmState | None:
        """Return the intercept-only fit in closed form, as the mean response.

        The result is None without an intercept, with an offset, or if that mean is near the
        boundary of the link's range.
        """
        if not self.design.has_intercept or self.design.offset is not None:
            return None
        y, weights = merge_equal_responses(sample.y, sample.weights)
        mean = sum_to_ball(weights * y) / self.total_weight
        is_probability = self.family.is_binomial or self.family.link_power is None
        if not (float(mean) > 1e-100 and (float(mean) < 0.999 or not is_probability)):
            return None
        means = np.full(len(y), mean if sample.is_exact else float(mean))
        family = replace(self.family, link="identity", link_power=1.0)
        return GlmState(family, y, weights, means, self.state.theta)

    def _fit_null_model(self, sample: GlmRowSubset) -> GlmState:
        theta = self.estimate.theta
        family = (
            replace(self.family, name="poisson")
            if self.family.name == "negative.binomial" and not self.state.has_theta
            else replace(self.family, theta=float(theta) if self.state.has_theta else None)
        )
        basis_transform = np.full((int(self.design.has_intercept), sample.column_count), ZERO)
        basis_transform[:, :1] = 1 / self.total_weight.sqrt()
        return sample.evaluate_state(
            self.family, maximize_likelihood(sample, family, basis_transform, None).beta, theta
        )

    @cached_property
    def conditions(self) -> set[UndefinedCondition]:
        family, y, weights = self.family, self.design.y, self.design.weights_or_ones
        is_perfect = math.sqrt(abs(round_to_double(self._chi2))) <= self.error_bounds.resolution
        truth_by_condition = {
            UndefinedCondition.NO_RESIDUAL_DF: not self.df_residual,
            UndefinedCondition.NO_DISPERSION: family.estimates_dispersion and not self.df_residual,
            UndefinedCondition.NO_TERM: self.rank == self.design.has_intercept,
            UndefinedCondition.PERFECT_FIT: family.estimates_dispersion and is_perfect,
            UndefinedCondition.NO_LIKELIHOOD: not family.has_likelihood,
            UndefinedCondition.INFINITE_LIKELIHOOD: (
                family.name == "gaussian" and not weights.all()
            )
            or (
                family.name == "poisson"
                and (np.abs(y - np.rint(y)) > 1e-7 * np.maximum(1, y)).any()
            ),
            UndefinedCondition.INFINITE_THETA: family.estimates_theta and not self.state.has_theta,
        }
        return {condition for condition, is_true in truth_by_condition.items() if is_true}

    def evaluate_state(self, rows: Design) -> GlmState:
        """Evaluate the fit on `rows`. Only the mean is valid, and only where `is_predictable`."""
        return GlmRowSubset.from_all_rows(rows).evaluate_state(
            self.family, self.coefficients, self.estimate.theta
        )

    def is_predictable(self, rows: Design) -> Mask:
        """Return the mask of `rows` whose linear predictor is free of diverging coefficients."""
        effects = np.abs(rows.x @ self.free_directions)
        magnitudes = np.abs(rows.x) @ np.abs(self.free_directions)
        return np.asarray((effects <= self._direction_tolerance * magnitudes).all(axis=1))

    def predict_means(self, rows: Design) -> PredictedMeans:
        """A separated training row has its limit: its response, at an infinite η."""
        eta = self.compute_linear_predictor(rows)
        mean = apply_inverse_link(eta, self.family)
        eta, mu, slope = map(elementwise.to_doubles, (eta, mean.mu, mean.slope))
        if self.family.link == "log":
            mu, slope = np.where(eta > MAX_LOG_MEAN, np.inf, [mu, slope])
        if self.is_separated:
            eta, mu, slope = np.where(self.is_predictable(rows), [eta, mu, slope], np.nan)
            if rows is self.design:
                eta = np.where(self.separated_rows, np.where(rows.y > 0, np.inf, -np.inf), eta)
                mu = np.where(self.separated_rows, rows.y, mu)
        return PredictedMeans(eta, mu, slope)

    def get_ranking_scores(self, means: PredictedMeans) -> FloatArray:
        """Probabilities near 1 lose their order in doubles, so they are ranked by η."""
        return np.clip(means.eta, -1e300, 1e300) if self.family.link_power is None else means.mu

    def compute_residuals(self, rows: Design) -> Vector:
        residuals = self.evaluate_state(rows).response_residuals
        if self.is_separated:
            zeros = residuals * 0
            residuals = np.where(self.is_predictable(rows), residuals, zeros + math.nan)
            residuals = (
                np.where(self.separated_rows, zeros, residuals)
                if rows is self.design
                else residuals
            )
        return residuals

    def bound_prediction_error(self, rows: Design) -> float:
        mu, _, slope = map(elementwise.to_doubles, self.evaluate_state(rows).mean)
        errors = np.abs(slope) * self.error_bounds.bound_prediction_error(
            rows
        ) + self.error_bounds.backward_error * np.abs(mu)
        return float(np.nanmax(errors, initial=0)) + self._limit_error


def _fill_inactive_rows(values: Vector, active: Mask) -> Vector:
    if len(values) == len(active):
        return values
    all_values = np.full(len(active), elementwise.to_constant_like(values, 0))
    all_values[active] = values
    return all_values

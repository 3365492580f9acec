"""Maximises the likelihood in doubles; `refinement` then adds the remaining digits.

The coefficients here are those of an orthonormal basis of X, so the conditioning of X has no
effect. The first steps are Fisher scoring, as in R, so that both reach the same local maximum if
there are several. Near the optimum they are Newton steps, which converge quadratically for any
link.

On large data each step is a pass over all rows. So the iteration starts from the optimum of every
31st row, evaluates the deviance only if a step could increase it, and reuses its last Hessian.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import lapack
lazy from scipy.optimize import brentq

from harness.data.table import FloatArray, Mask
from harness.engines.native.linalg.slices import multiply_columns
from harness.engines.native.models.glm.likelihood import GlmState
from harness.engines.native.models.glm.links import apply_link, compute_boundary_directions
from harness.engines.native.models.glm.separation import (
    find_rows_separated_along,
    find_separated_rows,
)
from harness.engines.native.models.glm.weighted_solver import compute_rounded_cross_products
from harness.errors import VerificationError
from harness.models.families import Family

_MAX_ITERATIONS = 200
_TYPICAL_ITERATIONS = 6  # after these, each step is tested as a separating direction
_LARGE_DATA_CHECK_ITERATIONS = (10, 20, 40)  # when the linear program checks for separation
_SMALL_DATA_CHECK_ITERATIONS = (30, 40)  # later, as steps cost much less than the program
_LARGE_ROW_COUNT = 2000  # above this, the linear program is expensive
_SAMPLE_STRIDE = 31  # a prime, so rarely a multiple of a period in the rows
_MAX_THETA = 1e9
_MAX_LOG_MEAN_STEP = 16


class Iterate(NamedTuple):
    """The coefficients of the basis at one iteration, and the model evaluated there."""

    coefficients: FloatArray
    state: GlmState
    information: FloatArray | None = None  # observed; accurate enough for further steps


class SeparationError(Exception):
    """There is no finite optimum, because the rows in the mask `rows` are separated."""

    def __init__(self, rows: Mask) -> None:
        self.rows = rows


@dataclass(frozen=True)
class GlmOptimizer:
    """Maximises the likelihood of one model, on its rows of positive weight."""

    family: Family
    basis: FloatArray  # a row for each kept column
    y: FloatArray
    weights: FloatArray
    offset: FloatArray

    def find_optimum(self, initial_eta: FloatArray | None) -> Iterate:
        """Return the optimum, starting from the linear predictor `initial_eta` if it is valid.

        Raises:
            SeparationError: There is no finite optimum.
            VerificationError: No optimum has every mean in the family's range.
        """
        theta = self.family.theta or math.inf
        optimum = self._iterate_to_optimum(
            (initial_eta is None and self._start_from_sample(theta))
            or self._find_valid_start(initial_eta, theta)
        )
        for _ in range(_MAX_ITERATIONS if self.family.estimates_theta else 0):
            previous_theta, theta = optimum.state.theta, _estimate_theta(optimum.state)
            optimum = self._iterate_to_optimum(
                self._evaluate_coefficients(optimum.coefficients, theta)
            )
            if math.isclose(theta, previous_theta, rel_tol=1e-7):
                break
        return optimum

    def compute_information(self, weights: FloatArray) -> FloatArray:
        """Return the cross-products of the basis under `weights`."""
        return compute_rounded_cross_products(self.basis, weights)

    def _evaluate_coefficients(self, coefficients: FloatArray, theta: float) -> Iterate:
        eta = multiply_columns(coefficients, self.basis) + self.offset
        return Iterate(coefficients, GlmState(self.family, self.y, self.weights, eta, theta))

    def _start_from_sample(self, theta: float) -> Iterate | None:
        """Return the optimum of a sample of the rows, which saves most iterations.

        The result is None if the data is small or the sample is not representative.
        """
        if len(self.y) < _SAMPLE_STRIDE * max(_LARGE_ROW_COUNT, 100 * len(self.basis)):
            return None
        arrays = (
            array[..., ::_SAMPLE_STRIDE].copy()
            for array in (self.basis, self.y, self.weights, self.offset)
        )
        sample = GlmOptimizer(self.family, *arrays)
        try:
            sample_optimum = sample._iterate_to_optimum(
                sample._find_valid_start(None, theta), is_trial=True
            )
        except VerificationError, SeparationError:
            return None
        start = self._evaluate_coefficients(sample_optimum.coefficients, theta)
        is_representative = (
            np.abs(start.state.eta).max() < 3 * np.abs(sample_optimum.state.eta).max()
        )
        return start if is_representative and start.state.is_in_range() else None

    def _find_valid_start(self, initial_eta: FloatArray | None, theta: float) -> Iterate:
        """Return the first valid start of: `initial_eta`, a fit to the response, a constant."""
        y, w, family = self.y, self.weights, self.family
        initial_means = (w * y + 0.5) / (w + 1) if family.is_binomial else np.where(y == 0, 0.1, y)

        def generate_predictors() -> Iterator[FloatArray | None]:
            yield initial_eta
            yield apply_link(initial_means, family)
            yield apply_link(np.full(len(y), np.average(initial_means, weights=w)), family)

        for eta in generate_predictors():
            if eta is not None and np.isfinite(eta).all():
                weights = GlmState(family, y, w, eta, theta).expected_information
                target = self.basis @ (weights * (eta - self.offset))
                start = self._evaluate_coefficients(
                    _solve_with_fallback(self.compute_information(weights), target), theta
                )
                if start.state.is_in_range():
                    return start
        raise VerificationError(
            "no coefficients were found that put every mean in the family's range", _RANGE_HINT
        )

    def _iterate_to_optimum(self, current: Iterate, *, is_trial: bool = False) -> Iterate:
        """Iterate from `current` to convergence.

        With `is_trial`, stop after a few iterations, and skip the final check for separation.
        """
        is_near_optimum, is_large, step_size = False, len(self.y) > _LARGE_ROW_COUNT, math.inf
        check_iterations = (
            _LARGE_DATA_CHECK_ITERATIONS if is_large else _SMALL_DATA_CHECK_ITERATIONS
        )
        for iteration in range(check_iterations[0] if is_trial else _MAX_ITERATIONS):
            state, is_stale = current.state, current.information is not None
            gradient = self.basis @ state.scores
            information, step = current.information, None
            if is_near_optimum or state.is_slope_variance:
                if information is None:
                    information = self.compute_information(state.observed_information)
                step = _solve_if_definite(information, gradient)
            if step is None:
                information = None
                step = _solve_with_fallback(
                    self.compute_information(state.expected_information), gradient
                )
            eta_step = multiply_columns(step, self.basis)
            max_eta_step, previous_step_size = float(np.abs(eta_step).max()), step_size
            step_size = max_eta_step / (np.abs(state.eta).max() + self._eta_scale)
            # Once the steps are small and shrinking fast, the costly information hardly changes.
            information = (
                information if is_large and step_size < min(1e-3, previous_step_size / 30) else None
            )
            has_converged = step_size < (1e-11 if is_stale else 1e-8)
            if iteration >= _TYPICAL_ITERATIONS and step_size > 1e-3:
                self._check_step_for_separation(current, step)
            if iteration in check_iterations or (
                has_converged and self._has_vanishing_weight(state)
            ):
                self._check_separation(
                    current, is_last=has_converged or iteration >= check_iterations[-1]
                )
            candidate = self._apply_step(current, step, eta_step)
            if has_converged:
                # Steps also shrink as a mean nears its boundary, in proportion to the distance.
                if not self._apply_step(current, 10 * step, 10 * eta_step).state.is_in_range():
                    break
                return candidate._replace(information=information)
            # If dμ/dη = V, a step below 0.5 changes no weight twofold, so it lowers the deviance.
            is_safe = (
                max_eta_step < 0.5
                if state.is_slope_variance
                else is_near_optimum and step_size < 1e-5
            )
            if not (is_safe and candidate.state.is_in_range()):
                deviance = state.deviances.sum()
                if (accepted := self._search_line(current, step, eta_step, deviance)) is None:
                    break
                candidate = accepted
                is_near_optimum = is_near_optimum or gradient @ step < 1e-3 * deviance
            current = candidate._replace(information=information)
        if not is_trial:
            self._check_separation(current, is_last=True)
        raise VerificationError(
            "the likelihood has no maximum with every mean inside the family's range, so each "
            "program prints wherever it stops",
            _RANGE_HINT,
        )

    def _apply_step(self, current: Iterate, step: FloatArray, eta_step: FloatArray) -> Iterate:
        state = GlmState(
            self.family, self.y, self.weights, current.state.eta + eta_step, current.state.theta
        )
        return Iterate(current.coefficients + step, state)

    @property
    def _eta_scale(self) -> float:
        """The minimum scale of η in the convergence test; negligible if η has units."""
        return np.finfo(float).tiny if self.family.link_power else 1.0

    def _search_line(
        self, current: Iterate, step: FloatArray, eta_step: FloatArray, deviance: float
    ) -> Iterate | None:
        """Halve `step` until it stays in range and does not increase `deviance`; else None."""
        # Under the log link, a long step can lower the deviance and yet overflow the variance.
        step_ratio = eta_step.max() / _MAX_LOG_MEAN_STEP if self.family.link_power == 0 else 0
        initial_halvings = max(0, math.frexp(step_ratio)[1])
        for halvings in range(initial_halvings, initial_halvings + 30):
            candidate = self._apply_step(current, step / 2**halvings, eta_step / 2**halvings)
            if candidate.state.is_in_range():
                deviance_increase = candidate.state.deviances.sum() - deviance
                state = current.state
                if deviance_increase <= 0 or deviance_increase <= 1e-9 * (
                    deviance + np.abs(state.scores * state.eta).sum()
                ):
                    return candidate
        return None

    @cached_property
    def _directions(self) -> FloatArray:
        return compute_boundary_directions(self.y, self.family)

    def _has_vanishing_weight(self, state: GlmState) -> bool:
        """Return whether a boundary row's weight is negligible, so steps can falsely converge."""
        weights = state.expected_information
        is_negligible = weights < 1e-13 * weights.max()
        return bool(is_negligible.any() and self._directions[is_negligible].any())

    def _check_step_for_separation(self, current: Iterate, step: FloatArray) -> None:
        """Raise `SeparationError` if `current` or `step` is a separating direction."""
        if not self._directions.any():
            return
        if (self._directions * (current.coefficients @ self.basis) > 0).all():
            raise SeparationError(np.ones(len(self.y), bool))
        if (rows := find_rows_separated_along(step, self.basis, self._directions)).any():
            raise SeparationError(rows)

    def _check_separation(self, current: Iterate, *, is_last: bool) -> None:
        """Raise `SeparationError` if a linear program finds separated rows."""
        directions = self._directions
        if not directions.any():
            return
        self._check_step_for_separation(current, current.coefficients)
        if len(directions) > _LARGE_ROW_COUNT:
            # Only rows with a small residual are candidates. A later check finds any others.
            directions = directions * (
                np.abs(current.state.response_residuals) < (0.1 if is_last else 1e-3)
            )
        if (rows := find_separated_rows(self.basis, directions)).any():
            raise SeparationError(rows)


_RANGE_HINT = (
    "choose a link that keeps the mean in range, such as the logit or the log, or give `start`"
)


def _solve_if_definite(matrix: FloatArray, target: FloatArray) -> FloatArray | None:
    if not len(target):
        return target
    _, solution, status = lapack.dposv(matrix, target)
    return solution if not status and math.isfinite(solution @ solution) else None


def _solve_with_fallback(matrix: FloatArray, target: FloatArray) -> FloatArray:
    solution = _solve_if_definite(matrix, target)
    if solution is None:
        matrix, target = (np.nan_to_num(array, posinf=0, neginf=0) for array in (matrix, target))
        return np.asarray(np.linalg.lstsq(matrix, target)[0])
    return solution


def _estimate_theta(state: GlmState) -> float:
    """Return the best theta for the means of `state`; infinite without overdispersion."""

    def compute_score(log_theta: float) -> float:
        return float(replace(state, theta=math.exp(log_theta)).compute_theta_score())

    excess_variance = state.weights @ (state.response_residuals**2 - state.y)
    if excess_variance <= 1e-12 * (state.weights @ state.y) or not state.y.any():
        return math.inf
    low = high = math.log(state.weights @ state.mean.mu**2 / excess_variance)
    while compute_score(low) < 0:
        low -= 1
    while compute_score(high) > 0:
        if (high := high + 1) > math.log(_MAX_THETA):
            return math.inf
    return math.exp(brentq(compute_score, low, high, xtol=1e-13))

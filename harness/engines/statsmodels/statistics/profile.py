"""Profile-likelihood intervals, from statsmodels' fits with one coefficient fixed.

A `distance` is a coefficient's displacement from its estimate, in half-widths of Wald's interval.
"""

import math
from bisect import bisect
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy import special

from harness.data.table import FloatArray
from harness.engines.statsmodels.convergence import find_optimum
from harness.engines.statsmodels.models.base import ComputedStatistics
from harness.errors import VerificationError
from harness.formula.prepare import PreparedModel
lazy from harness.engines.statsmodels.models.glm import GlmFit

_MAX_ITERATIONS = 50
_MAX_DISTANCE = 1000
_BRACKET_TOLERANCE = 1e-5
_SECANT_TOLERANCE = 1e-12  # The secant's error is about the product of the last two errors.
_FIT_ERRORS = (VerificationError, ValueError)  # numpy's LinAlgError is a ValueError.


def compute_profile_intervals(fit: GlmFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the bounds for each coefficient of `fit`, with NaN where none is found."""
    results, bounds = fit.results, np.full((2, fit.rank), math.nan)
    z = special.ndtri((1 + fit.model.level) / 2)
    for column in range(fit.rank):
        for bound_index, sign in enumerate((-1, 1)):
            wald_margin = sign * z * results.bse[column]
            with suppress(*_FIT_ERRORS):
                distance = _solve_for_distance(_build_profile(fit, column, wald_margin), z)
                bounds[bound_index, column] = results.params[column] + wald_margin * distance
    return {
        "profile_low": fit.expand_to_all_coefficients(bounds[0]),
        "profile_high": fit.expand_to_all_coefficients(bounds[1]),
    }


def _build_profile(fit: GlmFit, column: int, wald_margin: float) -> Callable[[float], float]:
    """Return the root of the increase in scaled deviance, as a function of `column`'s distance."""
    results, glm = fit.results, fit.results.model
    eta, covariance = glm.predict(results.params, which="linear"), results.normalized_cov_params
    # To first order, the other coefficients move in proportion to their covariance with this one.
    direction = glm.exog @ covariance[column] * (wald_margin / covariance[column, column])
    weights = glm.family.weights(results.mu)
    is_separated = np.isin(glm.endog, (0, 1)) & ~(weights > 1e-7)
    information = np.nan_to_num(glm.var_weights * weights) * direction**2
    if not information[is_separated].sum() < information.sum() / 2:
        raise ValueError(f"coefficient {column} has no finite estimate, because of separation")
    other_columns = np.delete(glm.exog, column, axis=1)
    basis = other_columns @ np.linalg.inv(np.linalg.qr(other_columns, mode="r"))
    solutions = {0.0: np.zeros(basis.shape[1])}

    def evaluate_profile(distance: float) -> float:
        profile_eta, start = eta + distance * direction, _interpolate_params(solutions, distance)
        if not _is_in_range(fit, profile_eta + basis @ start):
            return math.nan
        if basis.size:
            constrained_glm = type(glm)(
                glm.endog,
                basis,
                glm.family,
                profile_eta,
                var_weights=glm.var_weights,
                hasconst=False,
            )
            solutions[distance] = find_optimum(constrained_glm, fit.family, start)
            profile_eta += basis @ solutions[distance]
        deviance = glm.family.deviance(glm.endog, glm.family.fitted(profile_eta), glm.var_weights)
        return float(np.sqrt(np.maximum(deviance - fit.deviance, 0) / results.scale))

    return evaluate_profile


def _interpolate_params(solutions: dict[float, FloatArray], distance: float) -> FloatArray:
    """Interpolate `solutions` at `distance`, which keeps the means in range, or extrapolate."""
    distances = sorted(solutions)
    if len(distances) == 1:
        return solutions[0.0]
    index = min(max(bisect(distances, distance), 1), len(distances) - 1)
    low, high = distances[index - 1 : index + 1]
    return solutions[low] + (solutions[high] - solutions[low]) * (distance - low) / (high - low)


def _is_in_range(fit: GlmFit, eta: FloatArray) -> bool:
    """Return whether `eta` gives means in the family's range. statsmodels would clip others."""
    family = fit.family
    if family.is_binomial and (fit.results.family.fitted(eta) > 1).any():
        return False
    allows_any_sign = not family.link_power or (
        family.var_power == 0 and family.link_power in (1, -1)
    )
    return allows_any_sign or bool((eta > 0).all())


def _solve_for_distance(evaluate_profile: Callable[[float], float], z: float) -> float:
    """Return the smallest distance at which `evaluate_profile` equals `z`, or NaN.

    The profile is nearly linear and each evaluation costs a fit, so this takes secant steps. It
    bisects where a fit fails, or where a step converges slowly or leaves the bracket.
    """
    lower, upper, distance = 0.0, math.inf, 1.0
    previous_distance, previous_error = 0.0, -z
    for _ in range(_MAX_ITERATIONS):
        error = math.nan
        with suppress(*_FIT_ERRORS):
            error = evaluate_profile(distance) - z
        if not math.isfinite(error):
            distance = (lower + distance) / 2
            continue
        step = np.divide(error * (distance - previous_distance), error - previous_error)
        secant = distance - step
        if abs(error * previous_error) < _SECANT_TOLERANCE:
            return float(secant) if math.isfinite(secant) else distance
        lower, upper = (distance, upper) if error < 0 else (lower, distance)
        if lower > _MAX_DISTANCE:
            break
        is_slow = math.isfinite(upper) and abs(error) > abs(previous_error) / 2
        previous_distance, previous_error = distance, error
        limit = upper if math.isfinite(upper) else 4 * lower
        distance = float(secant) if lower < secant < limit and not is_slow else (lower + limit) / 2
    # A mean near 0 or 1 makes the profile too noisy for the errors to reach the tolerance.
    return (lower + upper) / 2 if upper - lower < _BRACKET_TOLERANCE else math.nan

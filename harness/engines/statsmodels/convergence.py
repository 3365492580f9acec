"""Runs statsmodels' GLM to convergence.

statsmodels' IRLS stops early, as R's does, and never shortens a step that leaves the family's
range. So it supplies only the initial estimate, and Newton steps on statsmodels' score and Hessian
follow. A concave likelihood has one maximum, and needs only the Newton steps.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import lapack
lazy from scipy.optimize import brentq

from harness.data.table import FloatArray
from harness.errors import VerificationError
from harness.models.families import Family

_MAX_ITERATIONS = 300
_STEP_FRACTIONS = [0.5**halvings for halvings in range(30)]
_MIN_RELATIVE_WEIGHT = 1e-8  # below this, the information can be numerically singular


class _Iterate(NamedTuple):
    params: FloatArray
    eta: FloatArray
    mu: FloatArray
    deviance: float  # infinite if a mean is outside the family's range


def find_optimum(glm: Any, family: Family, start: FloatArray | None) -> FloatArray:
    """Return the parameters that maximise the likelihood of `glm`, whose family is `family`.

    The iteration begins at `start`, or at a computed estimate if that is None. Raises
    `VerificationError` if it does not converge.
    """
    current = _find_start(glm, family) if start is None else _evaluate_params(glm, family, start)
    x, y, ones = glm.exog, glm.endog, np.ones(len(glm.endog))
    is_zero_or_one = (y == 0) | (y == 1)
    is_canonical = family.link == "logit" or (family.link == "log" and family.var_power == 1)
    link, variance = glm.family.link, glm.family.variance
    max_drift_norm = 3e-6 * math.sqrt(min(1, glm.var_weights.min()))
    previous_drift, previous_step_norm = 0.0, math.inf
    for _ in range(_MAX_ITERATIONS):
        params, eta, mu, deviance = current
        residuals = y - mu
        # The model's `score_factor` and `hessian_factor` would each compute these and `mu` again.
        derivatives, variances = link.deriv(mu), variance(mu)
        score_factors = glm.var_weights / (derivatives * variances)
        weights = curvatures = score_factors / derivatives
        if not is_canonical:
            relative_slopes = link.deriv2(mu) / derivatives + variance.deriv(mu) / variances
            curvatures = weights * (1 + residuals * relative_slopes)
        may_drift = is_zero_or_one & (np.abs(residuals) < 1e-3)
        if may_drift_count := np.count_nonzero(may_drift):
            # statsmodels clips a mean at 2e-16, so its derivatives are wrong on rows beyond that.
            is_clipped = may_drift & (np.abs(residuals) <= 1e-15) & ((y == 0) | family.is_binomial)
            score_factors[is_clipped] = weights[is_clipped] = curvatures[is_clipped] = 0
        score = (score_factors * residuals).dot(x)
        if not math.isfinite(sum(score.tolist()) + ones.dot(weights) + ones.dot(curvatures)):
            break
        step = _solve_weighted(x, curvatures, weights, score)
        step_sizes = np.abs(x.dot(step))
        step_norm = math.sqrt(weights.dot(step_sizes * step_sizes))
        # Unless η has units, rounding a mean moves it by about an epsilon, even if it is zero.
        scale = math.sqrt(weights.dot(eta * eta + (not family.link_power)) + abs(deviance))
        # With no finite estimate the steps stay large, but only on rows of negligible weight.
        # Steps that shrink are converging to a finite estimate, however small those rows' weights.
        drift = step_sizes[may_drift].max() if may_drift_count else 0.0
        is_drifting = drift > max(0.01, 0.8 * previous_drift) and step_norm < max_drift_norm
        previous_drift = drift
        if (
            is_drifting
            or step_norm <= 1e-14 * scale
            or previous_step_norm <= step_norm < 1e-8 * scale
        ):
            return params
        if _has_concave_likelihood(family) and step_sizes.max() < 1e-8:
            return np.asarray(params + step)  # The next step would be about this one's square.
        for fraction in _STEP_FRACTIONS:
            current = _evaluate_params(glm, family, params + fraction * step)
            # Rounding may raise the deviance near the optimum. Elsewhere an increase is a failure.
            if current.deviance <= deviance + 1e-9 * scale**2 * (
                fraction > 1e-3 or step_norm < 1e-3 * scale
            ):
                previous_step_norm = step_norm
                break
        else:
            break
    raise _build_convergence_error()


def _solve_weighted(
    x: FloatArray, curvatures: FloatArray, weights: FloatArray, target: FloatArray
) -> FloatArray:
    """Solve X'WX b = `target`, where W is `curvatures`, or `weights` if that is not definite."""
    _, solution, status = lapack.dposv((x.T * curvatures).dot(x), target)
    if status or weights.min() < _MIN_RELATIVE_WEIGHT * weights.max():
        information = (x.T * (weights if status else curvatures)).dot(x)
        solution = np.linalg.lstsq(information, target, rcond=1e-15)[0]
    return np.asarray(solution)


def _has_concave_likelihood(family: Family) -> bool:
    """Return whether the log-likelihood of `family` is concave for all coefficients."""
    if family.is_binomial:
        return family.link in ("logit", "probit", "cloglog")
    return family.link == "log" and (family.var_power is None or 1 <= family.var_power <= 2)


def _find_start(glm: Any, family: Family) -> _Iterate:
    """Return statsmodels' IRLS estimate if it lowers the deviance, or else its starting point.

    Like R, it starts from the response, so that both find the same local maximum.
    """
    starts = _generate_feasible_starts(glm, family)
    if (first := next(starts, None)) is None:
        raise _build_convergence_error()
    if _has_concave_likelihood(family):  # Newton steps reach the maximum faster than IRLS.
        mean = glm.var_weights @ glm.endog / glm.var_weights.sum()
        if first.deviance <= glm.family.deviance(glm.endog, mean, glm.var_weights):
            return first
        return min([first, *starts], key=lambda start: start.deviance)
    with suppress(ValueError, np.linalg.LinAlgError):
        results = glm.fit(first.params, maxiter=15, tol=1e-4, scale=1.0, wls_method="qr")
        if (irls := _evaluate_params(glm, family, results.params)).deviance <= first.deviance:
            return irls
    return first


def _generate_feasible_starts(glm: Any, family: Family) -> Iterator[_Iterate]:
    """Yield the fits to means near the response and to a constant mean, where they are valid."""
    y, weights = glm.endog, glm.var_weights
    adjusted_y = (
        (weights * y + 0.5) / (weights + 1) if family.is_binomial else np.where(y == 0, 0.1, y)
    )
    for mu in (adjusted_y, np.full(len(y), weights @ adjusted_y / weights.sum())):
        working_weights, eta = weights * glm.family.weights(mu), glm.family.link(mu) - glm.offset
        if np.isfinite(target := (working_weights * eta).dot(glm.exog)).all():
            params = _solve_weighted(glm.exog, working_weights, working_weights, target)
            if (start := _evaluate_params(glm, family, params)).deviance < math.inf:
                yield start


def _build_convergence_error() -> VerificationError:
    return VerificationError("the fit did not converge", "give `start`, or choose another link")


def _evaluate_params(glm: Any, family: Family, params: FloatArray) -> _Iterate:
    eta = glm.exog.dot(params) + glm.offset
    mu = glm.family.fitted(eta)
    deviance = float(glm.family.deviance(glm.endog, mu, glm.var_weights))
    max_mean, mean_limit = mu.max(), 1e15 * glm.endog.max()
    is_outside = (
        math.isnan(deviance)
        or (family.is_binomial and max_mean > 1)
        or (family.link_power and family.var_power != 0 and mu.min() < 0)
        or (family.link_power not in (None, 0, 1, -1) and eta.min() <= 0)
        or (max_mean > mean_limit and (mu[glm.endog > 0] > mean_limit).any())
    )
    return _Iterate(params, eta, mu, math.inf if is_outside else deviance)


def estimate_theta(y: FloatArray, mu: FloatArray, weights: FloatArray) -> float:
    """Return the maximum-likelihood theta for counts `y` with means `mu` and `weights`.

    It is infinite without overdispersion. statsmodels' GLM cannot estimate it.
    """

    def compute_score(log_theta: float) -> float:
        theta = math.exp(log_theta)
        log_terms = special.digamma(y + theta) - special.digamma(theta) - np.log1p(mu / theta)
        return float(weights @ (log_terms + (mu - y) / (mu + theta)))

    if weights @ ((y - mu) ** 2 - y) <= 1e-12 * (weights @ y) or not y.any():
        return math.inf
    upper = next((bound for bound in range(-18, 22, 2) if compute_score(bound) < 0), None)
    return (
        math.inf if upper is None else math.exp(brentq(compute_score, upper - 2, upper, xtol=1e-13))
    )

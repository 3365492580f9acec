"""Each family's variance, deviance and likelihood, from their definitions.

See McCullagh and Nelder, "Generalized Linear Models", 2nd edition, chapter 2.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from flint import arb

from harness.data.table import FloatArray
from harness.engines.native.linalg import elementwise
from harness.engines.native.linalg.balls import ONE, ZERO, to_ball_vector
from harness.engines.native.linalg.elementwise import Vector, sum_to_ball
from harness.engines.native.models.glm.links import (
    InverseLinkValues,
    apply_inverse_link,
    compute_relative_curvature,
    is_always_in_range,
)
from harness.models.families import Family

_MAX_EXACT_INTEGER = 2**53


@dataclass(frozen=True)
class GlmState:
    """The model at one value of its parameters, row by row, in doubles or in balls."""

    family: Family
    y: Vector
    weights: Vector  # the prior weights, all positive
    eta: Vector
    theta: arb | float  # of a negative binomial; any other family's is infinite

    @cached_property
    def mean(self) -> InverseLinkValues:
        """The mean and its derivatives, at `eta`."""
        return apply_inverse_link(self.eta, self.family)

    @cached_property
    def _has_unit_balls(self) -> bool:
        return self.weights.dtype == object and self.weights.tolist() == [ONE] * len(self.weights)

    def apply_weights(self, values: Vector) -> Vector:
        """Return `values` times the prior weights."""
        return values if self._has_unit_balls else np.asarray(self.weights * values)

    @property
    def has_theta(self) -> bool:
        """Whether `theta` is finite, so that the variance is a negative binomial's."""
        return not math.isinf(float(self.theta))

    @cached_property
    def _variance_power(self) -> arb | float:
        """The mean's exponent in the variance; 1 for a negative binomial with infinite theta."""
        power = self.family.var_power
        return elementwise.to_decimal_like(self.y, 1.0 if power is None else power)

    def is_in_range(self) -> bool:
        """Return whether the link and the family allow every mean. The state must hold doubles."""
        if is_always_in_range(self.family):
            return bool(np.isfinite(self.eta).all())
        mu, complement, _ = self.mean
        is_valid = np.isfinite(mu)
        if self.family.link_power not in (None, 0, 1, -1):
            is_valid &= self.eta > 0
        if self.family.var_power != 0:
            is_valid &= (mu > 0) & ((complement > 0) | (not self.family.is_binomial))
        return bool(is_valid.all())

    @cached_property
    def response_residuals(self) -> Vector:
        """The response minus its mean, without cancellation for a probability near 1."""
        mu, complement, _ = self.mean
        if self.family.is_binomial:
            return np.asarray(self.y * complement - self._failures * mu)
        return np.asarray(self.y - mu)

    @cached_property
    def _failures(self) -> Vector:
        return np.asarray(elementwise.to_constant_like(self.y, 1) - self.y)

    @cached_property
    def variance(self) -> Vector:
        """The variance function V(μ)."""
        mu, complement, slope = self.mean
        if self.is_slope_variance:
            return slope
        if self.family.is_binomial:
            return np.asarray(mu * complement)
        return (
            np.asarray(mu + mu * mu / self.theta)
            if self.has_theta
            else elementwise.power(mu, self._variance_power)
        )

    @cached_property
    def log_variance_derivative(self) -> Vector:
        """The derivative d log V / dμ."""
        mu, complement, _ = self.mean
        if self.family.is_binomial:
            return np.asarray(1 / mu - 1 / complement)
        if self.has_theta:
            return np.asarray(1 / mu + 1 / (mu + self.theta))
        return np.asarray(self._variance_power / mu if self.family.var_power != 0 else mu * 0)

    @cached_property
    def is_slope_variance(self) -> bool:
        """Whether dμ/dη equals V(μ), as in logistic and Poisson regression."""
        if self.family.is_binomial:
            return self.family.link == "logit"
        return self.family.link == "log" and self.family.var_power == 1

    @cached_property
    def _score_factors(self) -> Vector:
        return self.apply_weights(self.mean.slope / self.variance)

    def _apply_score_factors(self, values: Vector) -> Vector:
        if self.is_slope_variance:
            return self.apply_weights(values)
        return np.asarray(self._score_factors * values)

    @cached_property
    def scores(self) -> Vector:
        """The derivative of each row's log-likelihood by η, at dispersion 1."""
        return self._apply_score_factors(self.response_residuals)

    @cached_property
    def expected_information(self) -> Vector:
        """Each row's Fisher information about η, which is R's working weight."""
        return self._apply_score_factors(self.mean.slope)

    @property
    def observed_information(self) -> Vector:
        """The negative second derivative of each row's log-likelihood by η, in doubles."""
        if self.is_slope_variance or self.family.link_power == 1 - (
            self.family.var_power or math.nan
        ):
            return self.expected_information  # The link is canonical.
        curvature = compute_relative_curvature(self.eta, self.family)
        curvature = curvature - self.mean.slope * self.log_variance_derivative
        return np.asarray(self.expected_information - self.scores * curvature)

    @cached_property
    def deviances(self) -> Vector:
        """Each row's contribution to the deviance."""
        y = self.y
        residuals = self.response_residuals
        mu, complement, _ = self.mean
        p = self._variance_power
        if self.family.is_binomial:
            half_deviances = elementwise.compute_x_log_ratio(
                y, mu, residuals
            ) + elementwise.compute_x_log_ratio(self._failures, complement, -residuals)
        elif self.has_theta:
            half_deviances = elementwise.compute_x_log_ratio(
                y, mu, residuals
            ) - elementwise.compute_x_log_ratio(y + self.theta, mu + self.theta, residuals)
        elif p == 0:
            half_deviances = residuals * residuals / 2
        elif p == 1:
            half_deviances = elementwise.compute_x_log_ratio(y, mu, residuals) - residuals
        elif p == 2:
            half_deviances = residuals / mu - elementwise.compute_log_ratio(y, mu, residuals)
        elif p == 3:
            half_deviances = residuals * residuals / (2 * y * mu * mu)
        else:
            y_powers, is_positive = y * 0, elementwise.to_doubles(y) > 0
            y_powers[is_positive] = elementwise.power(y[is_positive], 2 - p)
            half_deviances = y_powers / ((1 - p) * (2 - p)) - elementwise.power(mu, 1 - p) * (
                y / (1 - p) - mu / (2 - p)
            )
        return self.apply_weights(half_deviances + half_deviances)

    @cached_property
    def deviance(self) -> arb:
        return sum_to_ball(self.deviances)

    def compute_theta_score(self) -> arb:
        """Return the derivative of the log-likelihood with respect to theta."""
        mu, theta = self.mean.mu, self.theta
        is_exact = self.y.dtype == object
        y, w = merge_equal_responses(self.y, self.weights) if is_exact else (self.y, self.weights)
        digamma_differences = elementwise.digamma(y + theta) - elementwise.digamma(
            y[:1] * 0 + theta
        )
        terms = elementwise.log1p(mu / theta) + self.response_residuals / (mu + theta)
        if not is_exact:  # The terms cancel, so they are subtracted row by row.
            return sum_to_ball(w * (digamma_differences - terms))
        return sum_to_ball(w * digamma_differences) - sum_to_ball(self.apply_weights(terms))

    def _sum_log_responses(self) -> arb:
        if self._has_unit_balls:
            return self.y.prod().log()
        return sum_to_ball(self.weights * elementwise.log(self.y))

    def compute_log_likelihood(self, trials: FloatArray) -> arb:
        """Return the log-likelihood as R's `logLik` defines it. Only a binomial uses `trials`."""
        y, w, (mu, complement, _) = self.y, self.weights, self.mean
        deviance = self.deviance
        match self.family.name:
            case "gaussian":
                n = len(y)
                log_weights = ZERO if self._has_unit_balls else sum_to_ball(elementwise.log(w))
                return (log_weights - n * ((2 * arb.pi() * deviance / n).log() + 1)) / 2
            case "inverse.gaussian":
                n = sum_to_ball(w)
                normal_terms = n * ((2 * arb.pi() * deviance / n).log() + 1)
                return -(normal_terms + 3 * self._sum_log_responses()) / 2
            case "Gamma":
                n = sum_to_ball(w)
                shape = n / deviance
                gamma_terms = n * (shape * shape.log() - shape - shape.lgamma())
                return gamma_terms - self._sum_log_responses() - shape * deviance / 2
            case "binomial":
                # R rounds the counts, and any weight beyond the trials multiplies a row's term.
                trial_counts, proportions = np.rint(trials), y.astype(float, copy=False)
                if ((trial_counts == trials) & ((proportions == 0) | (proportions == 1))).all():
                    return -deviance / 2  # The saturated likelihood is 1.
                successes = np.rint(trials * proportions)
                terms = elementwise.compute_x_log(successes, mu) + elementwise.compute_x_log(
                    trial_counts - successes, complement
                )
                if (has_both_outcomes := (successes > 0) & (successes < trial_counts)).any():
                    n, k = (
                        y[has_both_outcomes] * 0 + counts[has_both_outcomes]
                        for counts in (trial_counts, successes)
                    )
                    terms[has_both_outcomes] += (
                        elementwise.log_gamma(n + 1)
                        - elementwise.log_gamma(k + 1)
                        - elementwise.log_gamma(n - k + 1)
                    )
                return sum_to_ball(w / trials * terms)
        # That of the saturated model, whose means are the responses, minus half the deviance.
        y, w = merge_equal_responses(y, w)
        theta, ones = self.theta, np.full(len(y), elementwise.to_constant_like(y, 1))
        terms = elementwise.compute_x_log_ratio(y, ones, y - ones) - elementwise.log_gamma(y + ones)
        if self.has_theta:
            terms += elementwise.log_gamma(y + theta) - elementwise.log_gamma(y[:1] * 0 + theta)
            terms -= y * elementwise.log(y + theta) + elementwise.log1p(y / theta) * theta
        else:
            terms -= y
        return sum_to_ball(w * terms) - deviance / 2


def merge_equal_responses(y: Vector, weights: Vector) -> tuple[Vector, Vector]:
    """Return the distinct `y` and the sum of `weights` for each, if `y` are counts.

    Other data is returned unchanged, because merging it would cost more than it saves. So are
    doubles with fractional `weights`, whose sums would be rounded.
    """
    if y.dtype != object:
        if not (len(y) and 0 <= y.min() <= y.max() < len(y)):
            return y, weights
        counts = y.astype(np.intp)
        if not (np.array_equal(counts, y) and np.array_equal(np.rint(weights), weights)):
            return y, weights
        sums = np.bincount(counts, weights)
        return np.flatnonzero(sums).astype(float), sums[sums != 0]
    if not all(map(arb.is_integer, y.tolist())):
        return y, weights
    totals: defaultdict[float, arb] = defaultdict(arb)
    for count, weight in zip(y.astype(float).tolist(), weights.tolist(), strict=True):
        totals[count] += weight
    if max(map(abs, totals), default=0) >= _MAX_EXACT_INTEGER:
        return y, weights
    return to_ball_vector(list(map(arb, totals))), to_ball_vector(list(totals.values()))

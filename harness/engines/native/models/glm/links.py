"""The link functions and their inverses, between the linear predictor η and the mean μ."""

from typing import NamedTuple

import numpy as np
from scipy import special

from harness.data.table import FloatArray
from harness.engines.native.linalg import elementwise
from harness.engines.native.linalg.elementwise import Vector
from harness.models.families import Family

# R's links keep a mean and its slope about this far from 0, and a probability as far from 1.
MEAN_BOUNDARY_MARGIN = 1e-13
MAX_LOG_MEAN = 700  # e to this power is nearly the largest double
# Beyond these, a probability is nearer to 0 or 1 than 1e-130, and its weight would soon underflow.
_ETA_LIMITS = frozendict(
    {
        "logit": (-300, 300),
        "probit": (-25, 25),
        "cloglog": (-300, 5.7),
        "log": (-300, MAX_LOG_MEAN),
    }
)


class InverseLinkValues(NamedTuple):
    """The mean of each row, and its derivative with respect to η."""

    mu: Vector
    complement: Vector  # 1 - μ, without cancellation
    slope: Vector  # dμ/dη


def apply_inverse_link(eta: Vector, family: Family) -> InverseLinkValues:
    """Return the means for `eta` under the link of `family`; NaN where the link has none."""
    if family.link in _ETA_LIMITS:
        rounded_eta, (low, high) = eta.astype(float, copy=False), _ETA_LIMITS[family.link]
        if np.count_nonzero(is_out_of_range := (rounded_eta < low) | (rounded_eta > high)):
            eta = np.where(is_out_of_range, eta * 0 + rounded_eta.clip(low, high), eta)
    one = elementwise.to_constant_like(eta, 1)
    match family.link:
        case "logit":
            odds = elementwise.exp(eta)
            complement = one / (one + odds)
            mu = odds * complement
            return InverseLinkValues(mu, complement, mu * complement)
        case "probit":
            density = elementwise.exp(-eta * eta / 2) / (2 * elementwise.get_pi_like(eta)) ** 0.5
            return InverseLinkValues(*elementwise.compute_normal_tails(eta), density)
        case "cauchit":
            density = one / ((one + eta * eta) * elementwise.get_pi_like(eta))
            return InverseLinkValues(
                elementwise.cauchy_cdf(eta), elementwise.cauchy_cdf(-eta), density
            )
        case "cloglog":
            hazard = elementwise.exp(eta)
            survival = elementwise.exp(-hazard)
            return InverseLinkValues(-elementwise.expm1(-hazard), survival, hazard * survival)
        case "log":
            mu = elementwise.exp(eta)
            complement = -elementwise.expm1(eta) if family.is_binomial else one - mu
            return InverseLinkValues(mu, complement, mu)
        case "identity":
            return InverseLinkValues(eta, one - eta, np.full(len(eta), one))
        case "inverse":
            mu = one / eta
            return InverseLinkValues(mu, one - mu, -mu * mu)
    assert family.link_power is not None
    exponent = 1 / elementwise.to_decimal_like(eta, family.link_power)
    mu = elementwise.power(eta, exponent)
    return InverseLinkValues(mu, one - mu, mu * exponent / eta)


def compute_relative_curvature(eta: FloatArray, family: Family) -> FloatArray | float:
    """Return d²μ/dη² at `eta` under the link of `family`, as a multiple of dμ/dη."""
    match family.link:
        case "logit":
            return np.tanh(-eta / 2)
        case "probit":
            return -eta.clip(*_ETA_LIMITS["probit"])
        case "cauchit":
            return -2 * eta / (1 + eta * eta)
        case "cloglog":
            return -np.expm1(eta.clip(*_ETA_LIMITS["cloglog"]))
        case "log" | "identity":
            return float(family.link == "log")
    assert family.link_power is not None
    return (1 / family.link_power - 1) / eta


def is_always_in_range(family: Family) -> bool:
    """Return whether every finite η gives a mean that `family` allows."""
    return family.link_power is None or (family.link == "log" and not family.is_binomial)


def apply_link(mu: FloatArray, family: Family) -> FloatArray:
    """Return η for the means `mu` under the link of `family`, in doubles."""
    quantile = {
        "logit": special.logit,
        "probit": special.ndtri,
        "cauchit": lambda p: np.tan(np.pi * (p - 0.5)),
        "cloglog": lambda p: np.log(-np.log1p(-p)),
        "log": np.log,
    }.get(family.link, lambda mean: mean**family.link_power)
    return np.asarray(quantile(mu))


def compute_boundary_directions(y: FloatArray, family: Family) -> FloatArray:
    """Return the sign of the infinite η at which the mean of `family` equals each of `y`.

    The result is 0 for a response that no infinite η fits.
    """
    power = family.link_power
    zero_direction = -1.0 if not power else 1.0 if power < 0 else 0.0
    return np.where(y == 0, zero_direction, np.where((y == 1) & (power is None), 1.0, 0.0))

"""Finds why another program can miss the native estimate: other optima, or invalid starts."""

import math
from contextlib import suppress
from dataclasses import replace

import numpy as np
from flint import arb

from harness.data.table import FloatArray
from harness.engines.native.linalg.balls import round_to_double, round_to_doubles
from harness.engines.native.linalg.elementwise import to_doubles
from harness.engines.native.models.glm.fit import GlmFit
from harness.engines.native.models.glm.likelihood import GlmState
from harness.engines.native.models.glm.links import apply_link
from harness.engines.native.models.glm.optimizer import GlmOptimizer, SeparationError
from harness.engines.native.models.glm.refinement import GlmRowSubset
from harness.engines.term_tests import build_fixed_theta_model
from harness.errors import VerificationError
from harness.formula.precision import doubles_to_balls
from harness.models.families import Family
from harness.models.kinds.glm import GlmSpec
from harness.statistics.agreement import MAX_ABSOLUTE_GAP, SIX_DIGIT_RTOL

_START_COUNT = 60
_STATIONARY_TOLERANCE = 1e-9  # of the score statistic, relative to χ² or the deviance
_MIN_SEPARATION = 1e3  # the deviance gap between two points, relative to the score statistic


def has_unique_optimum(family: Family) -> bool:
    """Return whether the log-likelihood is concave in the parameters, whatever the data."""
    if family.estimates_theta:
        return False
    if family.is_binomial:
        return family.link in ("logit", "probit", "cloglog", "log", "identity")
    power, variance_power = family.link_power, family.var_power
    if power is None or variance_power is None:
        return power == 0
    # Each row's log-likelihood is y η^a / (1 - p) - η^b / (2 - p), up to a constant.
    if power == 0:
        return 1 <= variance_power <= 2
    a, b = (1 - variance_power) / power, (2 - variance_power) / power
    return (a - 1) * power <= 0 and (b - 1) * power >= 0


def evaluate_point(fit: GlmFit, coefficients: FloatArray, theta: float) -> GlmState:
    """Evaluate the model at `coefficients` on all rows of positive weight, in doubles."""
    design, rows = fit.design, fit.design.weights_or_ones > 0
    exact = GlmRowSubset(design, rows).evaluate_state(
        fit.family, doubles_to_balls(coefficients), arb(theta)
    )
    weights = design.weights_or_ones[rows]
    return GlmState(fit.family, design.y[rows], weights, to_doubles(exact.eta), theta)


def is_other_stationary_point(fit: GlmFit, point: GlmState) -> bool:
    """Return whether the score is zero at `point`, and `point` is not the optimum of `fit`."""
    if has_unique_optimum(fit.family) or not point.is_in_range():
        return False
    x = fit.design.x[fit.design.weights_or_ones > 0][:, fit.kept_columns]
    root_weights = np.sqrt(point.expected_information)
    residuals = (
        np.sign(point.mean.slope)
        * point.response_residuals
        * np.sqrt(point.weights / point.variance)
    )
    if not np.isfinite(root_weights @ residuals):
        return False
    score_statistic = float(np.square(residuals @ np.linalg.qr(x * root_weights[:, None]).Q).sum())
    # On separated rows the score only tends to zero.
    scale = max(residuals @ residuals, point.deviances.sum())
    tolerance = _STATIONARY_TOLERANCE * scale + MAX_ABSOLUTE_GAP * fit.is_separated
    if not (score_statistic <= tolerance and _is_theta_stationary(point)):
        return False
    deviance = round_to_double(fit.deviance.exact)
    gap = abs(point.deviances.sum() - deviance)
    min_gap = _MIN_SEPARATION * score_statistic + SIX_DIGIT_RTOL * deviance
    return bool(gap > min_gap + fit.deviance.rounding_error)


def _is_theta_stationary(point: GlmState) -> bool:
    if not point.family.estimates_theta:
        return True
    if not point.has_theta:
        return bool(point.weights @ (point.response_residuals**2 - point.y) <= 0)
    return bool(
        abs(float(point.compute_theta_score() * point.theta))
        <= SIX_DIGIT_RTOL * point.weights.sum()
    )


def find_optimal_deviances(fit: GlmFit) -> list[float]:
    """Return the distinct deviances of the local optima of `fit`'s model, in ascending order."""
    return _search_from_many_starts(_build_optimizer(fit))


def find_profile_deviances(fit: GlmFit, column: int, coefficient: float) -> list[float]:
    """Like `find_optimal_deviances`, with the coefficient of `column` fixed at `coefficient`."""
    optimizer = _build_optimizer(fit)
    multipliers = round_to_doubles(fit.solution.compute_basis_transform()[:, column])
    # The first axis moves the coefficient, and the others do not.
    axes = np.linalg.qr(multipliers[:, None], mode="complete").Q.T
    basis = axes @ optimizer.basis
    distance = (coefficient - round_to_double(fit.coefficients[column])) / (axes[0] @ multipliers)
    offset = optimizer.offset + distance * basis[0]
    return _search_from_many_starts(replace(optimizer, basis=basis[1:], offset=offset))


def is_first_step_out_of_range(fit: GlmFit) -> bool:
    """Return whether glm()'s first scoring step, from the response, gives some invalid mean."""
    optimizer = fit.sample.build_optimizer(fit.family, fit.solution.compute_basis_transform())
    y, w, theta = optimizer.y, optimizer.weights, float(fit.estimate.theta)
    means = (w * y + 0.5) / (w + 1) if fit.family.is_binomial else np.where(y == 0, 0.1, y)
    start = GlmState(fit.family, y, w, apply_link(means, fit.family), theta)
    root_weights = np.sqrt(start.expected_information)
    target = (
        start.eta - optimizer.offset + start.response_residuals / start.mean.slope
    ) * root_weights
    step = np.linalg.lstsq((optimizer.basis * root_weights).T, np.nan_to_num(target))[0]
    return not replace(start, eta=step @ optimizer.basis + optimizer.offset).is_in_range()


def is_unweighted_mean_out_of_range(fit: GlmFit) -> bool:
    """Return whether some row of weight zero has a mean outside the family's range."""
    design = fit.design
    eta = to_doubles(fit.evaluate_state(design).eta)
    return not GlmState(fit.family, design.y, design.weights_or_ones, eta, math.inf).is_in_range()


def is_offset_out_of_range(fit: GlmFit) -> bool:
    """Return whether a linear predictor of the offset alone gives some invalid mean."""
    design = fit.design
    eta = np.zeros(len(design.y)) if design.offset is None else design.offset
    return not GlmState(fit.family, design.y, design.weights_or_ones, eta, math.inf).is_in_range()


def _build_optimizer(fit: GlmFit) -> GlmOptimizer:
    """Return an optimizer for the active rows, with theta fixed and the optimum as its offset."""
    family = GlmSpec.narrow(
        build_fixed_theta_model(fit.model, float(fit.estimate.theta)).spec
    ).family
    optimizer = fit.sample.build_optimizer(family, fit.solution.compute_basis_transform())
    return replace(optimizer, offset=to_doubles(fit.state.eta))


def _search_from_many_starts(optimizer: GlmOptimizer) -> list[float]:
    """Each start fits the link of the response under random, very unequal weights."""
    family, y, basis, offset = optimizer.family, optimizer.y, optimizer.basis, optimizer.offset
    if has_unique_optimum(family) or not basis.size:
        return []
    generator, deviances = np.random.default_rng(0), []
    means = np.clip(y, 0.05, 0.95) if family.is_binomial else np.where(y == 0, 0.1, y)
    target = np.nan_to_num(apply_link(means, family)) - offset
    initial_etas = [None, offset]
    for _ in range(_START_COUNT):
        weights = generator.lognormal(sigma=2, size=len(y))
        step = np.linalg.lstsq((basis * weights).T, target * weights)[0] @ basis
        candidates = (offset + step / 2**halvings for halvings in range(8))
        points = (
            GlmState(family, y, optimizer.weights, eta, family.theta or math.inf)
            for eta in candidates
        )
        initial_etas += [point.eta for point in points if point.is_in_range()][:1]
    for initial_eta in initial_etas:
        with suppress(VerificationError, SeparationError):
            deviances.append(float(optimizer.find_optimum(initial_eta).state.deviances.sum()))
    distinct: list[float] = []
    for deviance in sorted(deviances):
        if not distinct or deviance - distinct[-1] > SIX_DIGIT_RTOL * abs(deviance) + 1e-12:
            distinct.append(deviance)
    return distinct

"""The measures of fit, the estimates of the effects and the tests of the instruments."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from flint import arb
from scipy import special

from harness.data.table import BallArray
from harness.engines.native.bounded_values import BoundedArray, BoundedScalar, ComputedStatistics
from harness.engines.native.linalg.balls import round_to_double
from harness.engines.native.linalg.elementwise import to_doubles
from harness.engines.native.linalg.error_bounds import MIN_PROBABILITY
from harness.engines.native.models.fixed_effects.fit import FixedEffectsFit
from harness.engines.native.models.fixed_effects.inference import (
    compute_coefficient_table,
    compute_covariance,
)
from harness.engines.native.models.fixed_effects.within import WithinSolution
from harness.engines.small_sample import normalize_effects
from harness.formula.fixed_effects import FixedEffect
from harness.formula.prepare import PreparedModel
from harness.models.kinds.fixed_effects import FixedEffectsSpec

_NO_DF_REASON = "the test's own regression has no residual degrees of freedom"


def compute_summary(fit: FixedEffectsFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the `summary` group of `fit`. fixest's AIC does not count σ as a parameter."""
    variance, (likelihood, error) = fit.deviance.divide(fit.df_residual), fit.log_likelihood
    parameter_count = fit.n - fit.df_residual
    return {
        "residual_mse": variance,
        "sigma": variance.sqrt(),
        "df_residual": BoundedArray(fit.df_residual),
        "log_likelihood": fit.log_likelihood,
        "aic": BoundedScalar(2 * parameter_count - 2 * likelihood, 2 * error),
        "bic": BoundedScalar(arb(fit.n).log() * parameter_count - 2 * likelihood, 2 * error),
        **compute_coefficient_table(fit, compute_covariance(fit, prepared, is_robust=False)),
    }


def _compute_unexplained_fraction(fit: FixedEffectsFit, total_squares: arb) -> BoundedScalar:
    """fixest takes the second stage's own residuals, and ivreg those of the observed regressors."""
    is_fixest = not FixedEffectsSpec.narrow(fit.model.spec).is_ivreg
    squares = replace(fit.solution, uses_fitted_regressors=is_fixest).sse
    error = 2 * fit.error_bounds.bound_squares_error(float(max(squares, total_squares)))
    return BoundedScalar(squares, error).divide(total_squares)


def compute_r_squared(fit: FixedEffectsFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return R² and adjusted R².

    Without an intercept or effects ivreg does not centre the response. fixest does, and then
    multiplies the unexplained fraction by n / (n - 1).
    """
    has_constant = fit.design.has_intercept or bool(fit.design.effects)
    total_squares = fit.total_squares * (fit.n - 1) / (fit.n - has_constant)
    if FixedEffectsSpec.narrow(fit.model.spec).is_ivreg and not has_constant:
        total_squares, df_total = fit.solution.columns.gram[-1, -1], fit.n
    else:
        df_total = fit.n - 1
    fraction = _compute_unexplained_fraction(fit, total_squares)
    adjusted = fraction.divide(arb(fit.df_residual) / df_total)
    return {
        name: BoundedScalar(1 - each.exact, each.rounding_error)
        for name, each in (("r_squared", fraction), ("adj_r_squared", adjusted))
    }


def compute_within_r_squared(fit: FixedEffectsFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the `within` group of `fit`."""
    within_squares = fit.solution.columns.gram[-1, -1]
    fraction, error = _compute_unexplained_fraction(fit, within_squares)
    reason = "" if fit.rank else "the model has no regressor"
    if fit.is_negligible(within_squares):
        reason = "the fixed effects explain the response"
    return {"within_r_squared": BoundedArray(round_to_double(1 - fraction), error, reason=reason)}


def compute_effect_estimates(fit: FixedEffectsFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the `effects` group of `fit`."""
    effects, bounds = fit.design.effects, fit.error_bounds
    estimates = np.concatenate(normalize_effects(effects, fit.solution.effect_estimates))
    magnitudes = fit.design.max_magnitudes[fit.solution.kept_indices]
    error = len(effects) * fit.row_error + bounds.coefficient_errors @ magnitudes
    is_identified = len(effects) < 3 or _is_determined_by_first_row(effects)
    reason = "" if is_identified else "the effects need more references than one each"
    labels = fit.design.list_effect_labels()
    return {"fixed_effect_estimates": BoundedArray(to_doubles(estimates), error, labels, reason)}


def _is_determined_by_first_row(effects: Sequence[FixedEffect]) -> bool:
    """Return whether rows with one unknown level lead from the first row's levels to all others."""
    is_known = [np.arange(effect.level_count) == effect.codes[0] for effect in effects]
    while True:
        pairs = list(zip(is_known, (effect.codes for effect in effects), strict=True))
        unknown_counts = np.sum([~known[codes] for known, codes in pairs], axis=0)
        if not (unknown_counts == 1).any():
            return not unknown_counts.any()
        for known, codes in pairs:
            known[codes[unknown_counts == 1]] = True


def compute_instrument_tests(fit: FixedEffectsFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the `instruments` group of `fit`, all of which assume iid errors."""
    columns, endogenous = fit.solution.columns, fit.design.endogenous_indices
    exogenous = np.setdiff1d(fit.solution.kept_indices, endogenous)
    excluded_count = len(fit.instrument_indices) - len(exogenous)
    sargan_df, hausman_df = excluded_count - len(endogenous), fit.df_residual - len(endogenous)
    fitted, restricted = columns.regress(fit.instrument_indices), columns.regress(exogenous)
    first_stages, first_stage_df = [], fit.df_residual - sargan_df
    for index in endogenous:
        explained = columns.sum_squares(fitted[index] - restricted[index])
        unexplained = columns.gram[index, index] - columns.sum_squares(fitted[index])
        variance = unexplained / first_stage_df * excluded_count
        first_stages.append(_divide_squares(fit, explained, variance, columns.norms[index])[:2])
    values, errors = np.array(first_stages, float).T
    hausman = BoundedArray(math.nan, reason="the first stages' residuals are collinear")
    indices = np.append(fit.instrument_indices, endogenous)
    if hausman_df <= 0:
        hausman = BoundedArray(math.nan, reason=_NO_DF_REASON)
    elif len(columns.select_independent(indices, fit.model.tol)) == len(indices):
        hausman = _compute_wu_hausman(fit, fitted[endogenous], hausman_df)
    sargan = BoundedArray(math.nan, reason="the model is exactly identified")
    if sargan_df:
        sargan = _compute_sargan(fit, fitted)
    return {
        "first_stage_f": BoundedArray(
            values, errors, fit.design.endogenous_names, _NO_DF_REASON * (first_stage_df <= 0)
        ),
        "wu_hausman": hausman,
        "wu_hausman_p": _compute_upper_tail(
            partial(special.fdtrc, len(endogenous), hausman_df), hausman
        ),
        "sargan": sargan,
        "sargan_p": _compute_upper_tail(partial(special.chdtrc, sargan_df), sargan),
    }


def _divide_squares(fit: FixedEffectsFit, squares: arb, variance: arb, norm: float) -> BoundedArray:
    """Return `squares / variance`, both of which are left when a column of `norm` cancels."""
    bounds, ratio = fit.error_bounds, round_to_double(squares / variance)
    root_error = (
        2 * bounds.backward_error * bounds.condition_number * norm / np.sqrt(float(variance))
    )
    return BoundedArray(ratio, root_error * (2 * np.sqrt(abs(ratio)) + abs(ratio) + root_error))


def _compute_wu_hausman(fit: FixedEffectsFit, first_stages: BallArray, df: int) -> BoundedArray:
    ols = WithinSolution.from_regressors(fit.solution.columns, fit.solution.kept_indices)
    regressors = np.vstack([ols.regressors, first_stages])
    sse = replace(ols, regressors=regressors, uses_fitted_regressors=True).sse
    if fit.is_negligible(sse):
        return BoundedArray(math.nan, reason="the test's own regression fits perfectly")
    variance = sse / df * len(first_stages)
    return _divide_squares(fit, ols.sse - sse, variance, fit.error_bounds.term_magnitude)


def _compute_sargan(fit: FixedEffectsFit, fitted: BallArray) -> BoundedArray:
    """Both packages centre the residuals, so that without an intercept it can be negative."""
    solution, residual_sum = fit.solution, fit.sum_weighted(fit.solution.residuals)
    mean_squares = residual_sum * residual_sum / fit.total_weight
    explained = solution.columns.sum_squares(solution.residual_multipliers @ fitted)
    variance = (solution.sse - mean_squares) / fit.n
    return _divide_squares(fit, explained - mean_squares, variance, fit.error_bounds.term_magnitude)


def _compute_upper_tail(tail: np.ufunc | partial[float], statistic: BoundedArray) -> BoundedArray:
    p, max_p = (
        tail(np.maximum(statistic.values - shift, 0)) for shift in (0, statistic.rounding_error)
    )
    return BoundedArray(p, max_p - p + 1e-13 * p + MIN_PROBABILITY, reason=statistic.reason)

"""The `summary` group: the residual variance, the likelihood and the coefficient table."""

import math
import sys

import numpy as np
from flint import arb
from scipy import special

from harness.data.table import FloatArray
from harness.engines.native.bounded_values import BoundedArray, BoundedScalar, ComputedStatistics
from harness.engines.native.linalg.balls import ZERO, round_to_double, round_to_doubles
from harness.engines.native.linalg.error_bounds import MIN_PROBABILITY
from harness.engines.native.models.base import LinearPredictorFit
from harness.engines.native.models.least_squares import LeastSquaresFit
from harness.formula.prepare import PreparedModel

_TAIL_ERROR = 1e-13  # relative, of SciPy's distribution functions


def compute_coefficients(fit: LinearPredictorFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return only `coefficients` of the `summary` group, for a `fit` with no covariance."""
    beta = np.where(fit.kept_columns, round_to_doubles(fit.coefficients), math.nan)
    return {"coefficients": BoundedArray(beta, fit.coefficient_errors)}


def compute_summary(fit: LeastSquaresFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the `summary` group of `fit`, or only `coefficients` if nothing else is requested."""
    if fit.model.statistics.keys() == {"coefficients"}:
        return compute_coefficients(fit, prepared)
    variance = fit.deviance.divide(fit.df_residual)
    likelihood, error = fit.log_likelihood
    return {
        "residual_mse": variance,
        "sigma": variance.sqrt(),
        "df_residual": BoundedArray(fit.df_residual),
        "log_likelihood": BoundedScalar(likelihood, error),
        "aic": BoundedScalar(2 * fit.parameter_count - 2 * likelihood, 2 * error),
        "bic": BoundedScalar(
            arb(fit.bic_row_count).log() * fit.parameter_count - 2 * likelihood, 2 * error
        ),
        **_compute_coefficient_table(fit),
    }


def _compute_coefficient_table(fit: LeastSquaresFit) -> ComputedStatistics:
    bounds, dispersion, estimates = fit.error_bounds, fit.dispersion, fit.coefficients
    critical_value = compute_critical_value(fit)
    rows, exact_critical_value = [], arb(critical_value)
    columns = estimates.tolist(), fit.variance_factors.tolist(), fit.solution.kept_columns.tolist()
    for estimate, factor, is_kept in zip(*columns, strict=True):
        # FLINT's division loses accuracy for a large radius, as a GLM's can be on large data.
        estimate = estimate.mid() if estimate != ZERO else ZERO
        std_error = (dispersion.exact * factor).sqrt()
        margin = std_error * exact_critical_value
        row = estimate, std_error, estimate / std_error, estimate - margin, estimate + margin
        rows.append(list(map(round_to_double, row)) if is_kept else [math.nan] * 5)
    beta, std_errors, t, low, high = np.array(rows).reshape(-1, 5).T.copy()
    std_errors_error = (
        bounds.unscaled_std_errors * dispersion.sqrt().rounding_error
        + std_errors * bounds.backward_error * bounds.condition_number
    )
    t_error = (bounds.coefficient_errors + np.abs(t) * std_errors_error) / std_errors
    interval_error = bounds.coefficient_errors + critical_value * std_errors_error
    return {
        "coefficients": BoundedArray(beta, bounds.coefficient_errors),
        "std_errors": BoundedArray(std_errors, std_errors_error),
        "t_values": BoundedArray(t, t_error),
        "p_values": compute_two_sided_p(t, t_error, fit.test_df),
        "conf_low": BoundedArray(low, interval_error),
        "conf_high": BoundedArray(high, interval_error),
    }


def compute_critical_value(fit: LeastSquaresFit) -> float:
    """Return the half-width, in standard errors, of an interval of `fit` at the case's `level`."""
    tail, df = (1 - fit.model.level) / 2, fit.interval_df
    return -float(special.ndtri(tail) if math.isinf(df) else special.stdtrit(df, tail))


def compute_two_sided_p(t: FloatArray, t_error: FloatArray, df: float) -> BoundedArray:
    """Return the two-sided p-values of `t` on `df` degrees of freedom, which may be infinite.

    The tail probability is convex in |t|, so its error is largest when |t| decreases by `t_error`.
    """
    finite_error = np.minimum(np.fmax(t_error, 0), sys.float_info.max)
    magnitudes = np.array([np.abs(t), np.abs(t) - finite_error])
    p, max_p = 2 * (special.ndtr(-magnitudes) if math.isinf(df) else special.stdtr(df, -magnitudes))
    return BoundedArray(p, max_p - p + _TAIL_ERROR * p + MIN_PROBABILITY)

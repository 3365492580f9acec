"""The decomposition of the response's sum of squares by `lm`, and its leave-one-out MSE."""

import math

import numpy as np
from scipy import special

from harness.engines.native.bounded_values import BoundedArray, BoundedScalar, ComputedStatistics
from harness.engines.native.linalg.balls import ZERO, round_to_double
from harness.engines.native.linalg.error_bounds import MIN_PROBABILITY
from harness.engines.native.models.lm.fit import LinearFit
from harness.formula.prepare import PreparedModel


def compute_sums_of_squares(fit: LinearFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return R², the F test, the sequential sums of squares and the leave-one-out MSE of `fit`."""
    bounds, sse, by_term = fit.error_bounds, fit.sse.exact, fit.squares_by_term
    n, df, model_df = fit.n, fit.df_residual, fit.rank - fit.design.has_intercept
    explained = sum(by_term.values(), ZERO)
    total = round_to_double(explained + sse)
    explained_error = (
        bounds.bound_squares_error(round_to_double(explained), total)
        + bounds.backward_error * total
        + bounds.sse_error
    )
    r_squared = BoundedScalar(explained / (explained + sse), explained_error / (total or 1))
    adjusted = 1 - (1 - r_squared.exact) * (n - fit.design.has_intercept) / df
    f = round_to_double(explained / model_df / (sse / df))
    f_error = (f * bounds.sse_error + explained_error * df) / (bounds.sse or 1)
    p = float(special.fdtrc(model_df, df, f))
    max_p, min_p = special.fdtrc(model_df, df, [max(0.0, f - f_error), f + f_error])
    p_error = max_p - min_p + 1e-13 * p + MIN_PROBABILITY
    squares = [round_to_double(value) for value in by_term.values()]
    squares_error = [bounds.bound_squares_error(value, total) for value in squares]
    return {
        "r_squared": r_squared,
        "adj_r_squared": BoundedScalar(adjusted, r_squared.rounding_error * n / max(1, df)),
        "f_statistic": BoundedArray(f, f_error),
        "f_p_value": BoundedArray(p, p_error),
        "anova_ss": BoundedArray(np.array(squares), np.array(squares_error), tuple(by_term)),
        "loocv_mse": _compute_loocv_mse(fit),
    }


def _compute_loocv_mse(fit: LinearFit) -> BoundedArray:
    """Each residual is e / (1 - h), so the highest leverage h determines the rounding bound."""
    bounds, summary = fit.error_bounds, fit.residual_summary
    mse = round_to_double(summary.press / fit.total_weight)
    rmse = math.sqrt(mse)
    rmse_error = (
        bounds.residual_error / math.sqrt(fit.total_weight)
        + bounds.backward_error * bounds.condition_number * rmse
    ) / max(summary.min_leverage_complement, bounds.backward_error)
    return BoundedArray(mse, 2 * rmse * rmse_error + rmse_error * rmse_error)

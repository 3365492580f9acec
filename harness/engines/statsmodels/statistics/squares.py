"""The decomposition of a linear model's sum of squares, and its leave-one-out errors."""

import numpy as np
from scipy import special

from harness.engines.statsmodels.least_squares import fit_least_squares
from harness.engines.statsmodels.models.base import ComputedStatistics
from harness.formula.prepare import PreparedModel
lazy from harness.engines.statsmodels.models.lm import LinearFit

_REFIT_THRESHOLD = 1e-3  # Below this value of 1 - h, e / (1 - h) loses digits.


def compute_sums_of_squares(fit: LinearFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return R², the F test, the sequential sums of squares and the leave-one-out MSE of `fit`."""
    results = fit.results
    term_ss: dict[str, float] = {}
    for column, effect in zip(fit.kept_indices.tolist(), fit.effects.tolist(), strict=True):
        if (term := fit.design.column_terms[column]) is not None:
            term_ss[term] = term_ss.get(term, 0.0) + effect * effect
    # statsmodels subtracts the SSE from the total, which cancels when R² is near 0.
    explained_ss = sum(term_ss.values())
    f_statistic = np.divide(explained_ss, results.df_model) / results.mse_resid
    return {
        "r_squared": np.divide(explained_ss, explained_ss + results.ssr),
        "adj_r_squared": results.rsquared_adj,
        "f_statistic": f_statistic,
        "f_p_value": special.fdtrc(results.df_model, results.df_resid, f_statistic),
        "anova_ss": term_ss,
        "loocv_mse": _compute_press(fit) / fit.design.weights_or_ones.sum(),
    }


def _compute_press(fit: LinearFit) -> float:
    """Return the weighted sum of the squared leave-one-out errors of `fit`."""
    model = fit.results.model
    one_minus_hat = 1 - np.einsum("ij,ji->i", model.wexog, model.pinv_wexog)
    loo_errors = fit.results.wresid / one_minus_hat
    # With a leverage of 1 the statistic is undefined, so no refit is needed.
    if one_minus_hat.min() > 1e-15 and len(loo_errors) > model.rank:
        for row in np.flatnonzero(one_minus_hat < _REFIT_THRESHOLD):
            other_rows = np.arange(len(loo_errors)) != row
            refit = fit_least_squares(model.wexog[other_rows], model.wendog[other_rows])
            loo_errors[row] = model.wendog[row] - model.wexog[row] @ refit.params
    return float(loo_errors @ loo_errors)

"""Each row's leverage and influence.

statsmodels' `OLSInfluence` ignores weights and refits for each row, and its `GLMInfluence` has
other definitions than R's. So these are computed from the residuals and the weighted model matrix.
"""

import math

import numpy as np

from harness.data.table import FloatArray
from harness.engines.statsmodels.models.base import ComputedStatistics
from harness.engines.statsmodels.models.regression import RegressionFit
from harness.formula.prepare import PreparedModel
from harness.models.kinds.glm import PEARSON_INFLUENCE_VERSION

_HIGH_LEVERAGE = 0.99


def compute_influence(fit: RegressionFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the influence measures of `fit` by row, with NaN for a row of weight zero."""
    results, active_rows = fit.results, fit.design.weights_or_ones > 0
    residuals, pearson = fit.get_influence_residuals()
    family = fit.model.spec.response_family
    uses_pearson = family is not None and fit.model.r_version >= PEARSON_INFLUENCE_VERSION
    direction = family.link_direction if family and uses_pearson else 1
    if uses_pearson:
        residuals = pearson
    hat, one_minus_hat, corrections = _compute_leverages(fit, pearson)
    residuals, pearson = residuals + corrections, pearson + corrections
    deviance, squares = residuals @ residuals, residuals * residuals
    if uses_pearson and not fit.studentizes_by_sigma:
        loo_variance = np.ones(len(residuals))
    elif fit.rank:
        loo_variance = (deviance - squares / one_minus_hat) / (results.df_resid - 1)
    else:  # With no coefficient, R estimates σ from all rows.
        loo_variance = deviance / len(residuals)
    studentized = np.sign(residuals) * np.sqrt(squares + hat * pearson * pearson / one_minus_hat)
    if fit.studentizes_by_sigma:
        studentized /= np.sqrt(loo_variance)
    measures = {
        "hat_values": hat,
        "standardized_residuals": residuals / np.sqrt(results.scale * one_minus_hat),
        "studentized_residuals": studentized,
        "cooks_distance": (pearson / one_minus_hat) ** 2 * hat / (results.scale * fit.rank),
        "dffits": direction * residuals * np.sqrt(hat / loo_variance) / one_minus_hat,
    }
    expanded = np.full((len(measures), len(active_rows)), math.nan)
    expanded[:, active_rows] = list(measures.values())
    return dict(zip(measures, expanded, strict=True))


def _compute_leverages(
    fit: RegressionFit, residuals: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the leverages h, 1 - h, and a correction to add to the Pearson `residuals`.

    Where h is near 1, both 1 - h and the residual cancel. The hat matrix H gives them from the
    other rows instead, since HH = H and H @ residuals = 0.
    """
    active_rows = fit.design.weights_or_ones > 0
    hat = fit.working_weights * fit.compute_row_variance_factors(fit.design)[active_rows]
    one_minus_hat, corrections = 1 - hat, np.zeros(len(hat))
    if not (is_high := hat > _HIGH_LEVERAGE).any():
        return hat, one_minus_hat, corrections
    basis = np.linalg.qr(fit.results.model.exog * np.sqrt(fit.working_weights)[:, None]).Q
    for index in np.flatnonzero(is_high):
        hat_row = basis @ basis[index]
        hat[index] = hat_row[index]
        corrections[index] = -(hat_row @ residuals) / hat[index]
        hat_row[index] = 0
        one_minus_hat[index] = hat_row @ hat_row / hat[index]
    return hat, one_minus_hat, corrections

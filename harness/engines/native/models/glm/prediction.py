"""Predictions of `glm` for new rows, with standard errors by the delta method."""

import numpy as np

from harness.engines.native.bounded_values import ComputedStatistics
from harness.engines.native.models.glm.fit import GlmFit
from harness.engines.native.statistics.prediction import (
    NewRowPredictions,
    compute_link_scale_errors,
)
from harness.formula.prepare import PreparedModel


def compute_predictions(fit: GlmFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the `prediction` group of `fit` for the new rows of `prepared`."""
    predictions = NewRowPredictions(fit, prepared)
    eta, mu, slope = predictions.means
    eta_error, se, se_error = compute_link_scale_errors(fit, predictions.rows, eta)
    slope = np.abs(slope)
    # This bounds |d²μ/dη²| / |dμ/dη| for every link.
    curvature = 1 + np.abs(eta) + (3 / np.abs(eta) if fit.family.link_power else 0)
    curvature = np.nan_to_num(curvature, posinf=0) * (fit.family.link != "identity")
    mu_error = slope * eta_error + fit.error_bounds.backward_error * np.abs(mu) + fit.mean_margin
    se_error = slope * (se_error + se * curvature * eta_error) + se * fit.mean_margin
    return {
        "predictions": predictions.expand_to_table(mu, mu_error),
        "prediction_se": predictions.expand_to_table(slope * se, se_error),
    }

"""Predictions of `lm` for new rows, with confidence and prediction intervals."""

import math

import numpy as np

from harness.engines.native.bounded_values import ComputedStatistics
from harness.engines.native.linalg.balls import round_to_double
from harness.engines.native.models.lm.fit import LinearFit
from harness.engines.native.statistics.prediction import (
    NewRowPredictions,
    compute_link_scale_errors,
)
from harness.engines.native.statistics.summary import compute_critical_value
from harness.formula.prepare import PreparedModel


def compute_predictions(fit: LinearFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the `prediction` group of `fit` for the new rows of `prepared`."""
    predictions = NewRowPredictions(fit, prepared)
    mu, expand = predictions.means.mu, predictions.expand_to_table
    mu_error, se, se_error = compute_link_scale_errors(fit, predictions.rows, mu)
    critical_value = compute_critical_value(fit)
    response_se = np.hypot(se, math.sqrt(abs(round_to_double(fit.dispersion.exact))))
    mean_error = mu_error + critical_value * se_error
    response_error = mean_error + critical_value * fit.dispersion.sqrt().rounding_error
    return {
        "predictions": expand(mu, mu_error),
        "prediction_se": expand(se, se_error),
        "mean_low": expand(mu - critical_value * se, mean_error),
        "mean_high": expand(mu + critical_value * se, mean_error),
        "prediction_low": expand(mu - critical_value * response_se, response_error),
        "prediction_high": expand(mu + critical_value * response_se, response_error),
    }

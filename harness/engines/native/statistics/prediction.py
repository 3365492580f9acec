"""Fitted values, and predictions for the rows of a case's `predict` table."""

import math
from typing import NamedTuple

import numpy as np

from harness.data.table import FloatArray
from harness.engines.native.bounded_values import BoundedArray, ComputedStatistics
from harness.engines.native.linalg.balls import round_to_double
from harness.engines.native.linalg.elementwise import to_doubles
from harness.engines.native.linalg.row_subset import RowSubset
from harness.engines.native.models.base import PredictiveFit
from harness.engines.native.models.least_squares import LeastSquaresFit
from harness.engines.native.undefined_reasons import merge_undefined_reasons
from harness.formula.design import Design
from harness.formula.prepare import PreparedModel


class NewRowPredictions:
    """The means that `fit` predicts for the complete rows of the `predict` table of `prepared`."""

    def __init__(self, fit: PredictiveFit, prepared: PreparedModel) -> None:
        assert prepared.new_rows is not None and prepared.model.predict is not None
        self.rows = prepared.new_rows
        self.means = fit.predict_means(self.rows)
        self._table_row_count = prepared.model.predict.row_count
        self._no_mean_reason = "the link gives the new row no mean"
        if fit.no_prediction_reason and np.isnan(self.means.eta).any():
            self._no_mean_reason = fit.no_prediction_reason

    def expand_to_table(self, values: FloatArray, errors: FloatArray | float) -> BoundedArray:
        """Return `values` and their `errors` by table row, undefined for an incomplete row."""
        all_values = np.full(self._table_row_count, math.nan)
        all_errors = np.zeros(self._table_row_count)
        is_incomplete = np.ones(self._table_row_count, bool)
        indices = self.rows.frame.row_indices
        all_values[indices], all_errors[indices], is_incomplete[indices] = values, errors, False
        reason, mask = merge_undefined_reasons(
            ("the new row has a missing value", is_incomplete),
            ("the value is too large for a double", np.isinf(all_values)),
            (self._no_mean_reason, np.isnan(all_values)),
        )
        return BoundedArray(
            all_values, np.where(mask, 0.0, all_errors), reason=reason, undefined_mask=mask
        )


class LinkScaleErrors(NamedTuple):
    """By row: the rounding bound of η, the standard error of η, and that value's rounding bound."""

    eta_error: FloatArray
    se: FloatArray
    se_error: FloatArray


def compute_fitted_values(fit: PredictiveFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the means that `fit` predicts for its training rows."""
    error = fit.residuals.rounding_error + fit.mean_margin
    return {"fitted": BoundedArray(fit.predict_means(fit.design).mu, error)}


def compute_point_predictions(fit: PredictiveFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the predictions of `fit` for the new rows of `prepared`, without standard errors."""
    predictions = NewRowPredictions(fit, prepared)
    error = fit.bound_prediction_error(predictions.rows) + fit.mean_margin
    return {"predictions": predictions.expand_to_table(predictions.means.mu, error)}


def compute_link_scale_errors(
    fit: LeastSquaresFit, rows: Design, eta: FloatArray
) -> LinkScaleErrors:
    """Return the standard errors and rounding bounds of `eta`, the linear predictor of `rows`."""
    bounds, column_count = fit.error_bounds, len(fit.kept_columns)
    x = RowSubset.from_all_rows(rows).columns[:column_count]
    unscaled_se = np.sqrt(np.maximum(to_doubles(fit.compute_row_variance_factors(x, rows)), 0))
    sigma = math.sqrt(abs(round_to_double(fit.dispersion.exact)))
    # A basis such as poly's is rounded in proportion to its magnitude on the training rows.
    x_errors = bounds.backward_error * np.maximum(
        np.abs(rows.x), fit.design.max_magnitudes[:column_count]
    )
    eta_error = unscaled_se * bounds.residual_error + x_errors @ np.abs(bounds.beta)
    eta_error += bounds.backward_error * np.abs(eta)
    unscaled_se_error = (
        unscaled_se * bounds.backward_error * bounds.condition_number
        + x_errors @ bounds.unscaled_std_errors
    )
    se_error = sigma * unscaled_se_error + unscaled_se * fit.dispersion.sqrt().rounding_error
    return LinkScaleErrors(eta_error, sigma * unscaled_se, se_error)

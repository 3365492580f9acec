"""Squared and absolute prediction errors, on the training rows and on held-out rows."""

import math
from collections.abc import Iterable

import numpy as np

from harness.engines.native.bounded_values import BoundedArray, BoundedScalar, ComputedStatistics
from harness.engines.native.linalg.accumulators import compute_total_weight, compute_weighted_sum
from harness.engines.native.linalg.balls import ZERO, round_to_double
from harness.engines.native.models.base import PredictiveFit
from harness.formula.design import Design
from harness.formula.prepare import PreparedModel


def compute_training_errors(fit: PredictiveFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the `errors` group: the residuals of `fit` and the statistics of their squares."""
    mse = fit.sse.divide(fit.total_weight)
    return {
        "mse": mse,
        "rmse": mse.sqrt(),
        "n": BoundedArray(fit.n),
        "sse": fit.sse,
        "residuals": fit.residuals,
    }


def compute_validation_errors(fit: PredictiveFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the MSE of `fit` on the hold-out rows and the folds that `prepared` has."""
    computed: ComputedStatistics = {}
    if prepared.test is not None:
        computed["test_mse"] = _compute_pooled_mse([(fit, prepared.test)])
    if prepared.fold_count:
        computed["cv_mse"] = _compute_pooled_mse(
            (fit.refit(training), held_out) for training, held_out in prepared.iterate_splits()
        )
    return computed


def compute_absolute_errors(fit: PredictiveFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the mean absolute error of `fit` on the training and hold-out rows of `prepared`."""
    return {
        name: _compute_mae(fit, rows)
        for name, rows in (("mae", prepared.design), ("test_mae", prepared.test))
        if rows is not None
    }


def _compute_pooled_mse(splits: Iterable[tuple[PredictiveFit, Design]]) -> BoundedArray:
    sse, total_weight, max_error = ZERO, ZERO, 0.0
    for fit, held_out in splits:
        residuals = fit.compute_residuals(held_out)
        sse += compute_weighted_sum(residuals * residuals, held_out)
        total_weight += compute_total_weight(held_out)
        max_error = max(max_error, fit.bound_prediction_error(held_out))
    mse = round_to_double(sse / total_weight)
    return BoundedArray(mse, 2 * math.sqrt(mse) * max_error + max_error * max_error)


def _compute_mae(fit: PredictiveFit, rows: Design) -> BoundedScalar:
    # A row of weight zero does not count, even if the fit has no prediction for it.
    magnitudes = np.where(rows.weights_or_ones > 0, np.abs(fit.compute_residuals(rows)), 0)
    return BoundedScalar(
        compute_weighted_sum(magnitudes, rows) / compute_total_weight(rows),
        fit.bound_prediction_error(rows),
    )

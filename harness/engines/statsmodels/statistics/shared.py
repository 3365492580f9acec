"""The calculators that need only coefficients and predictions, and so serve every kind of model."""

import math
from collections.abc import Iterable

import numpy as np

from harness.data.table import FloatArray
from harness.engines.statsmodels.models.base import Calculator, ComputedStatistics, StatsmodelsFit
from harness.engines.statsmodels.statistics.classification import compute_classification_scores
from harness.formula.design import Design
from harness.formula.prepare import PreparedModel
from harness.statistics.definition import StatisticGroup
from harness.statistics.topics.fit import ERRORS, SUMMARY, VALIDATION
from harness.statistics.topics.observations import CLASSIFICATION, FITTED_VALUES, PREDICTION, SCORES


def expand_to_new_rows(prepared: PreparedModel, **statistics: FloatArray) -> ComputedStatistics:
    """Return `statistics` of `prepared.new_rows`, with NaN for each incomplete row of `predict`."""
    assert prepared.model.predict is not None and prepared.new_rows is not None
    expanded = np.full((len(statistics), prepared.model.predict.row_count), math.nan)
    expanded[:, prepared.new_rows.frame.row_indices] = list(statistics.values())
    return dict(zip(statistics, expanded, strict=True))


def _compute_training_errors(fit: StatsmodelsFit, prepared: PreparedModel) -> ComputedStatistics:
    weights = fit.design.weights_or_ones
    mse = fit.sse / weights.sum()
    return {
        "mse": mse,
        "rmse": math.sqrt(mse),
        "n": float(np.count_nonzero(weights)),
        "sse": fit.sse,
        "residuals": fit.compute_residuals(fit.design),
    }


def _compute_absolute_errors(fit: StatsmodelsFit, prepared: PreparedModel) -> ComputedStatistics:
    return {
        name: float(np.average(np.abs(fit.compute_residuals(rows)), weights=rows.weights))
        for name, rows in (("mae", prepared.design), ("test_mae", prepared.test))
        if rows is not None
    }


def _get_coefficients(fit: StatsmodelsFit, prepared: PreparedModel) -> ComputedStatistics:
    return {"coefficients": fit.coefficients}


def _compute_fitted_values(fit: StatsmodelsFit, prepared: PreparedModel) -> ComputedStatistics:
    return {"fitted": fit.predict_means(fit.design)}


def _compute_predictions(fit: StatsmodelsFit, prepared: PreparedModel) -> ComputedStatistics:
    assert prepared.new_rows is not None
    return expand_to_new_rows(prepared, predictions=fit.predict_means(prepared.new_rows))


def _compute_validation_errors(fit: StatsmodelsFit, prepared: PreparedModel) -> ComputedStatistics:
    computed: ComputedStatistics = {}
    if prepared.test is not None:
        computed["test_mse"] = _compute_pooled_mse([(fit, prepared.test)])
    if prepared.fold_count:
        computed["cv_mse"] = _compute_pooled_mse(
            (fit.from_design(fit.model, training), held_out)
            for training, held_out in prepared.iterate_splits()
        )
    return computed


def _compute_pooled_mse(splits: Iterable[tuple[StatsmodelsFit, Design]]) -> float:
    sse = total_weight = 0.0
    for fit, held_out in splits:
        sse += float(held_out.weights_or_ones @ fit.compute_residuals(held_out) ** 2)
        total_weight += held_out.weights_or_ones.sum()
    return sse / total_weight


SHARED_CALCULATORS = frozendict[StatisticGroup, Calculator[StatsmodelsFit]](
    {
        ERRORS: _compute_training_errors,
        SCORES: _compute_absolute_errors,
        CLASSIFICATION: compute_classification_scores,
        SUMMARY: _get_coefficients,
        FITTED_VALUES: _compute_fitted_values,
        PREDICTION: _compute_predictions,
        VALIDATION: _compute_validation_errors,
    }
)

"""The AUC and the misclassification rate, which statsmodels does not provide."""

import numpy as np

from harness.data.table import FloatArray
from harness.engines.statsmodels.models.base import ComputedStatistics, StatsmodelsFit
from harness.formula.design import Design
from harness.formula.prepare import PreparedModel
from harness.statistics.topics.observations import TIE_TOLERANCE


def compute_classification_scores(
    fit: StatsmodelsFit, prepared: PreparedModel
) -> ComputedStatistics:
    """Return the AUC and error rate of `fit` on the training and hold-out rows of `prepared`."""
    computed: ComputedStatistics = {}
    # Without an estimated coefficient, the predictions have no rounding error from the fit.
    tie_tolerance = 0.0 if np.isnan(fit.coefficients).all() else TIE_TOLERANCE
    for prefix, rows in (("", prepared.design), ("test_", prepared.test)):
        if rows is None:
            continue
        error_rates = np.where(fit.predict_means(rows) > 0.5 + tie_tolerance, 1 - rows.y, rows.y)
        computed[f"{prefix}error_rate"] = np.average(error_rates, weights=rows.weights_or_ones)
        scores = fit.compute_ranking_scores(rows)
        computed[f"{prefix}auc"] = _compute_auc(scores, rows, tie_tolerance)
    return computed


def _compute_auc(scores: FloatArray, rows: Design, tie_tolerance: float) -> float:
    """Integrate the ROC curve of `scores` by the trapezoidal rule, with a decreasing threshold."""
    order = np.argsort(-scores)
    scores, weights = scores[order], rows.weights_or_ones
    min_gaps = tie_tolerance * np.maximum(1, np.abs(scores[:-1]))
    is_vertex = np.append(-np.diff(scores) > min_gaps, True)
    true_positive_rates, false_positive_rates = (
        np.append(0, counts[order].cumsum()[is_vertex]) / counts.sum()
        for counts in (weights * rows.y, weights * (1 - rows.y))
    )
    heights = true_positive_rates[1:] + true_positive_rates[:-1]
    return float(np.diff(false_positive_rates) @ heights / 2)

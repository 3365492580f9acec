"""The AUC and the error rate of predictions of a binary response.

A binomial row of weight w and proportion y counts as wy successes and w(1 - y) failures.
"""

import math

import numpy as np

from harness.data.summation import split_summands
from harness.data.table import FloatArray
from harness.engines.native.bounded_values import BoundedArray, ComputedStatistics
from harness.engines.native.models.base import PredictiveFit
from harness.formula.design import Design
from harness.formula.prepare import PreparedModel
from harness.statistics.topics.observations import TIE_TOLERANCE

_NOT_BINARY_REASON = "the response is not 0 or 1"


def compute_classification_scores(
    fit: PredictiveFit, prepared: PreparedModel
) -> ComputedStatistics:
    """Return the AUC and error rate of `fit` on the training and hold-out rows of `prepared`."""
    computed: ComputedStatistics = {}
    for prefix, rows in (("", prepared.design), ("test_", prepared.test)):
        if rows is not None:
            computed[f"{prefix}auc"], computed[f"{prefix}error_rate"] = _compute_auc_and_error_rate(
                fit, rows
            )
    return computed


def _compute_auc_and_error_rate(
    fit: PredictiveFit, rows: Design
) -> tuple[BoundedArray, BoundedArray]:
    family, active_rows = fit.model.spec.response_family, rows.weights_or_ones > 0
    y, weights = rows.y[active_rows], rows.weights_or_ones[active_rows]
    if not (family and family.is_binomial) and not np.isin(y, (0, 1)).all():
        return (BoundedArray(math.nan, reason=_NOT_BINARY_REASON),) * 2
    means = fit.predict_means(rows)
    mu = means.mu[active_rows]
    if np.isnan(mu).any():
        return (BoundedArray(math.nan, reason=fit.no_prediction_reason),) * 2
    score = fit.get_ranking_scores(means)[active_rows]
    successes, failures = weights * y, weights * (1 - y)
    tie_tolerance = TIE_TOLERANCE * fit.has_estimated_means
    summation_error = 1e-14 * math.sqrt(len(y))

    def compute_error_rate(tolerance: float) -> float:
        return math.fsum(np.where(mu > 0.5 + tolerance, failures, successes)) / math.fsum(weights)

    # Rounding affects only predictions whose distance is within a factor 10 of the tie tolerance.
    is_borderline = (mu > 0.5 + tie_tolerance / 10) & (mu <= 0.5 + tie_tolerance * 10)
    rate = BoundedArray(
        compute_error_rate(tie_tolerance),
        weights[is_borderline].sum() / weights.sum() + summation_error,
    )
    if not (successes.any() and failures.any()):
        return BoundedArray(math.nan, reason="the rows are all successes or all failures"), rate
    order = score.argsort()
    ranked = score[order], successes[order], failures[order]
    borderline_fraction = (
        _compute_pair_fractions(*ranked, tie_tolerance * 10)[1]
        - _compute_pair_fractions(*ranked, tie_tolerance / 10)[1]
    )
    concordant, tied = _compute_pair_fractions(*ranked, tie_tolerance)
    return BoundedArray(concordant + tied / 2, abs(borderline_fraction) + summation_error), rate


def _compute_pair_fractions(
    score: FloatArray, successes: FloatArray, failures: FloatArray, tie_tolerance: float
) -> tuple[float, float]:
    """Return the concordant and the tied fractions of all pairs of a success and a failure.

    The rows must be sorted by `score`.
    """
    is_higher = np.diff(score) > tie_tolerance * np.maximum(1, np.abs(score[1:]))
    starts = np.flatnonzero(np.append(True, is_higher))
    # Without the split, a running total of fractional weights would lose digits.
    success_parts, failure_parts = (
        [np.add.reduceat(part, starts) for part in split_summands(counts)]
        for counts in (successes, failures)
    )
    group_successes, group_failures = np.add(*success_parts), np.add(*failure_parts)
    cumulative_failures = np.add(*map(np.cumsum, failure_parts))
    pair_count = group_successes.sum() * cumulative_failures[-1]
    concordant_count = (group_successes[1:] * cumulative_failures[:-1]).sum()
    tied_count = (group_successes * group_failures).sum()
    return float(concordant_count / pair_count), float(tied_count / pair_count)

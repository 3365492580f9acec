"""Generalised variance inflation factors (Fox and Monette 1992, JASA 87).

A term's GVIF is det(V) det(C). V is its block of the inverse of X'WX, and C its block of X'WX after
any intercept is projected out. If the other terms are orthogonal to it, V is the inverse of C.
"""

import numpy as np
from flint import arb_mat

from harness.engines.native.bounded_values import BoundedArray, ComputedStatistics
from harness.engines.native.linalg.balls import round_to_double
from harness.engines.native.models.least_squares import LeastSquaresFit
from harness.engines.native.statistics.anova import compute_covariance_block
from harness.engines.term_tests import build_column_mask
from harness.formula.prepare import PreparedModel


def compute_variance_inflation(fit: LeastSquaresFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the GVIF in `fit` of each term of `prepared`."""
    labels, gram = prepared.terms.labels, fit.solution.gram
    if reason := _find_undefined_reason(fit, labels):
        return {"vif": BoundedArray(np.full(len(labels), np.nan), labels=labels, reason=reason)}
    if fit.design.has_intercept:
        gram = gram - np.outer(gram[0], gram[0]) / gram[0, 0]
    values = np.empty(len(labels))
    for index, label in enumerate(labels):
        term_columns = build_column_mask(fit.design, frozenset([label]))
        centred = arb_mat(gram[:-1, :-1][np.ix_(term_columns, term_columns)].tolist())
        values[index] = round_to_double(
            compute_covariance_block(fit.solution, term_columns).det() * centred.det()
        )
    # car divides determinants of the coefficients' correlations, whose condition is about the sum
    # of the single columns' factors.
    column_inflation_sum = sum(map(float, (fit.variance_factors * gram.diagonal()[:-1])))
    error = values * 4 * fit.error_bounds.backward_error * fit.error_bounds.condition_number
    r_error = values * 4 * np.finfo(float).eps * fit.rank * column_inflation_sum
    return {"vif": BoundedArray(values, error, labels, r_method_error=r_error)}


def _find_undefined_reason(fit: LeastSquaresFit, labels: tuple[str, ...]) -> str:
    if len(labels) < 2:
        return "car::vif refuses a model with fewer than two terms"
    if not fit.kept_columns.all():
        return "car::vif refuses a model with aliased coefficients"
    return "" if fit.solution.kept_columns.all() else fit.undefined_coefficients[0]

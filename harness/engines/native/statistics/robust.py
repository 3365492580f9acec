"""Robust standard errors, with the small-sample factors of R's sandwich package.

Row i changes the estimate by its *influence*, inv(X'WX) x u, where u is its score: for `lm`, its
weight times its residual. Each variance is a sum of squares of sums of influences: over single rows
(White 1980), over clusters (Liang and Zeger 1986), or over each window of lag + 1 rows, which
gives Bartlett's weights (Newey and West 1987). So no matrix has two dimensions of size n.
"""

import math
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from harness.data.table import CategoricalColumn, FloatArray, IntArray
from harness.engines.native.bounded_values import BoundedArray, ComputedStatistics
from harness.engines.native.linalg import elementwise
from harness.engines.native.linalg.balls import matmul, round_to_doubles
from harness.engines.native.linalg.elementwise import Vector
from harness.engines.native.linalg.error_bounds import bound_reciprocal_error
from harness.engines.native.linalg.extended_precision import ExtendedProduct
from harness.engines.native.linalg.row_subset import RowSubset
from harness.engines.native.linalg.slices import map_row_blocks
from harness.engines.native.models.least_squares import LeastSquaresFit
from harness.engines.native.statistics.correlations import compute_correlations
from harness.engines.native.statistics.newey_west import (
    UndefinedCovarianceError,
    choose_lag,
    prewhiten,
    sum_windows,
)
from harness.engines.native.statistics.summary import compute_two_sided_p
from harness.engines.native.undefined_reasons import merge_undefined_reasons
from harness.formula.prepare import PreparedModel
from harness.models.vcov import NEWEY_WEST, Vcov

_MIN_LEVERAGE_COMPLEMENT = math.sqrt(sys.float_info.epsilon)  # sandwich warns below this
_FULL_LEVERAGE_REASON = "a row or a cluster has leverage 1, and HC2 and HC3 divide by 1 - leverage"
_ZERO_WEIGHTS_REASON = (
    "with weights of zero, sandwich's HC2 and HC3 take leverages from the wrong rows; leave those "
    "rows out with `subset`"
)
_ZERO_VARIANCE_REASON = "the robust variance is negative, or zero up to rounding"
_SUM_RESOLUTION = 1e-12  # relative, of the sums of scores, which are in doubles on large data


class _Variances(NamedTuple):
    values: Vector
    amplification: float  # the factor from the residuals' errors to those of the standard errors


@dataclass(frozen=True)
class _Scores:
    """The scores of all rows, in balls on small data. An inactive row has weight and score 0."""

    basis: Vector  # a row for each kept column, orthonormal under the weights
    to_coefficients: Vector
    weights: Vector  # a glm's working weights
    scores: Vector


def compute_robust_tests(fit: LeastSquaresFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the robust standard errors, t values and p-values of `fit` for the case's `vcov`."""
    variances, std_errors = compute_robust_covariance(fit, prepared, full_matrix=False)
    t = round_to_doubles(fit.coefficients / elementwise.sqrt(variances))
    df = fit.df_residual if fit.model.spec.get_inference_options().robust_tests_use_t else math.inf

    def bound_t_error(std_error_bound: FloatArray | float) -> FloatArray:
        amplification = 1 + bound_reciprocal_error(np.asarray(std_error_bound / std_errors.values))
        numerator_error = fit.error_bounds.coefficient_errors + np.abs(t) * std_error_bound
        return np.asarray(numerator_error * amplification / std_errors.values)

    t_error = bound_t_error(std_errors.rounding_error)
    r_t_error = bound_t_error(std_errors.rounding_error + std_errors.r_method_error)
    p, r_p = compute_two_sided_p(t, t_error, df), compute_two_sided_p(t, r_t_error, df)
    return {
        "robust_std_errors": std_errors,
        "robust_t_values": std_errors._replace(
            values=t, rounding_error=t_error, r_method_error=r_t_error - t_error
        ),
        "robust_p_values": std_errors._replace(
            values=p.values,
            rounding_error=p.rounding_error,
            r_method_error=r_p.rounding_error - p.rounding_error,
        ),
    }


def compute_robust_correlations(
    fit: LeastSquaresFit, prepared: PreparedModel
) -> ComputedStatistics:
    """Return the correlations of the coefficients of `fit` for the case's `vcov`."""
    covariance, std_errors = compute_robust_covariance(fit, prepared, full_matrix=True)
    values, r_values = (
        compute_correlations(
            covariance,
            fit,
            np.divide(bound, std_errors.values),
            std_errors.reason,
            std_errors.undefined_mask,
        )
        for bound in (std_errors.rounding_error, std_errors.r_method_error)
    )
    return {"robust_correlations": values._replace(r_method_error=r_values.rounding_error)}


def compute_robust_covariance(
    fit: LeastSquaresFit, prepared: PreparedModel, *, full_matrix: bool
) -> tuple[Vector, BoundedArray]:
    """Return the covariance matrix, or its diagonal unless `full_matrix`, and standard errors."""
    vcov, column_count = prepared.model.vcov, len(fit.design.names)
    assert vcov is not None
    try:
        _check_vcov_defined(fit, vcov)
        rows = _compute_scores(fit)
        covariance, amplification = (
            _compute_newey_west_variances(fit, rows, vcov, full_matrix=full_matrix)
            if vcov.type == NEWEY_WEST
            else _compute_variances(
                rows, vcov, prepared.clusters, fit.rank, full_matrix=full_matrix
            )
        )
    except UndefinedCovarianceError as undefined:
        missing = np.full((column_count, column_count) if full_matrix else column_count, math.nan)
        return missing, BoundedArray(np.full(column_count, math.nan), reason=str(undefined))
    # sandwich counts rows of weight zero in its meat but not in its bread.
    covariance = (
        covariance * (elementwise.to_constant_like(covariance, fit.n) / len(fit.design.y)) ** 2
    )
    roots = elementwise.sqrt(covariance.diagonal() if full_matrix else covariance)
    std_errors = np.where(fit.kept_columns, elementwise.to_doubles(roots), math.nan)
    bounds, variance_error = fit.error_bounds, _bound_sandwich_error(fit, rows, amplification)
    error = amplification * bounds.coefficient_errors
    r_error = np.fmin(variance_error / std_errors, np.sqrt(variance_error))
    # sandwich's hat matrix and its autoregression solve normal equations too.
    if vcov.prewhite or (vcov.cluster and vcov.type in ("HC2", "HC3")):
        r_error += std_errors * sys.float_info.epsilon * bounds.condition_number**2
    resolution = bounds.resolution + amplification * _SUM_RESOLUTION * math.sqrt(bounds.sse)
    is_zero = fit.kept_columns & ~(std_errors > resolution * bounds.unscaled_std_errors)
    reason, undefined_mask = merge_undefined_reasons(
        fit.undefined_coefficients, (_ZERO_VARIANCE_REASON, is_zero)
    )
    return covariance, BoundedArray(
        std_errors, error, (), reason, undefined_mask, r_method_error=r_error
    )


def _check_vcov_defined(fit: LeastSquaresFit, vcov: Vcov) -> None:
    uses_leverage = vcov.type in ("HC2", "HC3")
    models_scores = vcov.type == NEWEY_WEST and (vcov.prewhite or vcov.lag is None)
    if fit.is_separated and (uses_leverage or models_scores or not fit.solution.kept_columns.any()):
        raise UndefinedCovarianceError(fit.undefined_coefficients[0])
    if not fit.rank or not fit.df_residual:
        raise UndefinedCovarianceError(
            "the model has no coefficient, or no residual degrees of freedom"
        )
    if uses_leverage and not vcov.cluster and fit.n < len(fit.design.y):
        raise UndefinedCovarianceError(_ZERO_WEIGHTS_REASON)


def _compute_scores(fit: LeastSquaresFit) -> _Scores:
    design, basis_transform = fit.design, fit.solution.compute_basis_transform()
    sample = RowSubset.from_all_rows(design)
    x = sample.columns[: sample.column_count]
    weights, scores = fit.compute_weights_and_scores(sample)
    if sample.is_exact:
        return _Scores(matmul(basis_transform, x), basis_transform.T, weights, scores)
    product = ExtendedProduct(
        fit.solution.compute_rounded_basis_transform(), design.max_magnitudes[: sample.column_count]
    )
    basis = map_row_blocks(product, x, len(basis_transform))
    return _Scores(basis, round_to_doubles(basis_transform.T), weights, scores)


def _compute_variances(
    rows: _Scores,
    vcov: Vcov,
    clusters: Sequence[CategoricalColumn],
    rank: int,
    *,
    full_matrix: bool,
) -> _Variances:
    sum_squares = partial(_sum_influence_squares, rows, full_matrix=full_matrix)
    n, contributions = len(rows.scores), rows.basis * rows.scores
    power = {"HC2": 1, "HC3": 2}.get(vcov.type, 0)  # of 1 - leverage, in the variance
    total: Vector = np.zeros((), contributions.dtype)
    min_complement = 1.0
    if power and not clusters:
        complements = 1 - rows.weights * (rows.basis * rows.basis).sum(axis=0)
        min_complement = _require_leverage_complement(elementwise.to_doubles(complements).min())
        contributions /= complements if power == 2 else elementwise.sqrt(complements)
    if not clusters:
        total = sum_squares(contributions)
    for sign, codes in _generate_groupings(clusters):
        order, cluster_count = np.argsort(codes, kind="stable"), int(codes.max()) + 1
        starts = codes[order].searchsorted(np.arange(cluster_count))
        sums = np.add.reduceat(contributions[:, order], starts, axis=1)
        if power:
            corrections, cluster_complement = _compute_leverage_corrections(
                rows, np.split(order, starts[1:]), power
            )
            total = total + sign * sum_squares(sums + corrections)
            min_complement = min(min_complement, cluster_complement)
        else:
            total = total + sign * sum_squares(sums) * cluster_count / (cluster_count - 1)
    if vcov.type == "HC1":
        total = total * (n - bool(clusters)) / (n - rank)
    amplification = 2 ** len(clusters) * math.sqrt(n / (n - rank)) / min_complement ** (power / 2)
    return _Variances(total, amplification)


def _compute_newey_west_variances(
    fit: LeastSquaresFit, rows: _Scores, vcov: Vcov, *, full_matrix: bool
) -> _Variances:
    contributions, lag = rows.basis * rows.scores, vcov.lag
    whitened, amplification = prewhiten(contributions, vcov.prewhite)
    if lag is None:
        x = fit.design.x[:, fit.kept_columns]
        lag = choose_lag(x, elementwise.to_doubles(rows.scores), contributions, vcov.prewhite)
    windows = sum_windows(whitened, lag)
    squares = _sum_influence_squares(rows, windows, full_matrix=full_matrix)
    return _Variances(squares / (lag + 1), amplification)


def _sum_influence_squares(rows: _Scores, sums: Vector, *, full_matrix: bool) -> Vector:
    """Return the sums of squares of the influences whose basis coordinates are `sums`.

    With `full_matrix`, return their cross-products too.
    """
    product = matmul if sums.dtype == object else np.matmul
    influences = product(rows.to_coefficients, sums)
    if full_matrix:
        return np.asarray(product(influences, influences.T))
    return np.asarray((influences * influences).sum(axis=1))


def _generate_groupings(clusters: Sequence[CategoricalColumn]) -> Iterator[tuple[int, IntArray]]:
    """Yield a sign and cluster codes for each intersection of `clusters`.

    The variances add up by inclusion and exclusion (Cameron, Gelbach and Miller 2011).
    """
    for size in range(1, len(clusters) + 1):
        for first, *others in combinations(clusters, size):
            codes = first.codes
            for other in others:
                codes = np.unique(codes * len(other.levels) + other.codes, return_inverse=True)[1]
            yield (-1) ** (size + 1), codes


def _compute_leverage_corrections(
    rows: _Scores, cluster_rows: Sequence[IntArray], power: int
) -> tuple[FloatArray, float]:
    """Return the HC2 or HC3 correction to each cluster's sum, and the smallest 1 - leverage.

    A cluster's scores u become g(ZZ'W)u, where Z is its rows of the basis and g(h) is
    (1 - h)^(-power/2). That is u + Z k(Z'WZ) Z'Wu with k(h) = (g(h) - 1) / h, whose matrix is
    small. Its eigenvalues are found in doubles, from the basis rounded once.
    """
    basis, weights, scores = map(elementwise.to_doubles, (rows.basis, rows.weights, rows.scores))
    corrections, min_complement = np.empty((len(basis), len(cluster_rows))), 1.0
    for i, row_indices in enumerate(cluster_rows):
        z = basis[:, row_indices]
        weighted = z * weights[row_indices]
        leverages, eigenvectors = np.linalg.eigh(weighted @ z.T)
        min_complement = min(min_complement, _require_leverage_complement(1 - leverages.max()))
        root = np.sqrt(1 - leverages)
        k = 1 / (root * (root + (power == 1)))
        corrections[:, i] = z @ (
            z.T @ (eigenvectors @ (k * (eigenvectors.T @ (weighted @ scores[row_indices]))))
        )
    return corrections, min_complement


def _require_leverage_complement(complement: float) -> float:
    if not complement > _MIN_LEVERAGE_COMPLEMENT:
        raise UndefinedCovarianceError(_FULL_LEVERAGE_REASON)
    return float(complement)


def _bound_sandwich_error(fit: LeastSquaresFit, rows: _Scores, amplification: float) -> FloatArray:
    """Return a bound on each variance's rounding error in R's product bread × meat × bread."""
    to_coefficients = elementwise.to_doubles(rows.to_coefficients)
    squares = elementwise.to_doubles(rows.scores) ** 2
    meat = np.sqrt([column**2 @ squares for column in fit.design.x.T])
    magnitudes = amplification * np.abs(to_coefficients @ to_coefficients.T) @ meat
    return np.asarray(
        sys.float_info.epsilon * (len(meat) + math.sqrt(len(squares))) * magnitudes**2
    )

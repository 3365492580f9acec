"""The covariance matrices of the coefficients, and the tests that follow from them."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from flint import acb_mat, arb
from scipy import special

from harness.data.table import BallArray, FloatArray, Mask
from harness.engines.native.bounded_values import BoundedArray, ComputedStatistics
from harness.engines.native.linalg.absorption import sum_by_level
from harness.engines.native.linalg.balls import (
    ZERO,
    matmul,
    round_to_doubles,
    to_arb_matrix,
    to_ball_array,
)
from harness.engines.native.models.fixed_effects.fit import FixedEffectsFit
from harness.engines.native.statistics.correlations import compute_correlations
from harness.engines.native.statistics.summary import compute_two_sided_p
from harness.engines.small_sample import SandwichTerm, build_small_sample_rule
from harness.formula.precision import doubles_to_balls
from harness.formula.prepare import PreparedModel
from harness.models.kinds.fixed_effects import FixedEffectsSpec
lazy from harness.engines.native.statistics.wald import compute_wald_statistics

_NO_VARIANCE_REASON = "the robust variance is not positive"
_MAX_EXACT_EIGENVECTORS = 30


class Covariance(NamedTuple):
    """A covariance matrix over the kept coefficients.

    Attributes:
        matrix: The matrix.
        std_errors: The roots of its diagonal.
        errors: A bound on the error of each standard error.
        test_df: The degrees of freedom of F, and in a linear model of t.
    """

    matrix: BallArray
    std_errors: BallArray
    errors: FloatArray
    test_df: float


def compute_meats(fit: FixedEffectsFit, terms: Sequence[SandwichTerm]) -> Iterator[BallArray]:
    """Yield the unscaled robust covariance matrix of `fit` for the clusters of each of `terms`."""
    solution, weights = fit.solution, fit.solution.columns.weights
    influences = solution.columns.combine(matmul(solution.bread, solution.regressors))
    influences *= solution.residuals if weights is None else solution.residuals * weights
    for term in terms:
        sums = influences if term.codes is None else sum_by_level(term.codes, influences)
        yield matmul(sums, sums.T) if sums.dtype == object else doubles_to_balls(sums @ sums.T)


def compute_covariance(
    fit: FixedEffectsFit, prepared: PreparedModel, *, is_robust: bool
) -> Covariance:
    """Return the iid covariance matrix of `fit`, or if `is_robust` the `vcov` of `prepared`."""
    rule = build_small_sample_rule(prepared, fit.rank, is_robust=is_robust)
    solution, bounds = fit.solution, fit.error_bounds
    errors = bounds.unscaled_std_errors * bounds.residual_error
    matrix = solution.bread * ((solution.sse if fit.eta is None else arb(fit.n - 1)) / rule.divisor)
    if is_robust and fit.rank:
        matrix = np.full(matrix.shape, ZERO)
        for meat, term in zip(compute_meats(fit, rule.terms), rule.terms, strict=True):
            matrix += meat * (arb(term.numerator) / term.denominator)
        if len(rule.terms) > 1 and not FixedEffectsSpec.narrow(fit.model.spec).is_ivreg:
            matrix, variance_error = _clip_eigenvalues(matrix)
            errors += variance_error / np.sqrt(round_to_doubles(matrix.diagonal()))
    std_errors = np.array([variance.sqrt() for variance in matrix.diagonal()], object)
    errors += round_to_doubles(std_errors) * bounds.backward_error * bounds.condition_number
    return Covariance(matrix, std_errors, errors, rule.test_df)


def _clip_eigenvalues(matrix: BallArray) -> tuple[BallArray, float]:
    """Return `matrix` with negative eigenvalues set to zero, and a bound on that step's error."""
    doubles = round_to_doubles(matrix)
    scales = np.sqrt(np.abs(doubles.diagonal()))
    scales[scales == 0] = 1
    if (
        not np.isfinite(doubles).all()
        or np.linalg.eigvalsh(doubles / np.outer(scales, scales))[0] >= 0
    ):
        return matrix, 0.0
    error = 16 * np.finfo(float).eps * float(np.abs(doubles).sum())
    if len(matrix) > _MAX_EXACT_EIGENVECTORS:
        values, vectors = np.linalg.eigh(doubles)
        return doubles_to_balls((vectors * values.clip(0)) @ vectors.T), error
    roots, basis = acb_mat(to_arb_matrix(matrix)).eig(right=True, algorithm="approx")
    clipped = np.diag([root.real if root.real > 0 else ZERO for root in roots])
    return to_ball_array((basis * to_arb_matrix(clipped) * basis.inv()).real), error


def compute_coefficient_table(
    fit: FixedEffectsFit, covariance: Covariance
) -> dict[str, BoundedArray]:
    """Return the estimates of `fit`, with their errors, tests and intervals under `covariance`."""
    beta, std_errors = fit.solution.coefficients, covariance.std_errors
    df = math.inf if fit.model.spec.response_family else covariance.test_df
    expand = fit.expand_to_all_coefficients
    critical_value = -float(special.stdtrit(df, (1 - fit.model.level) / 2))
    margins = std_errors * arb(critical_value)
    beta_error, error = expand(fit.error_bounds.coefficient_errors), expand(covariance.errors)
    values = beta, std_errors, beta / std_errors, beta - margins, beta + margins
    estimates, spreads, t, low, high = (expand(round_to_doubles(each)) for each in values)
    t_error = (beta_error + np.abs(t) * error) / spreads
    return {
        "coefficients": BoundedArray(estimates, beta_error),
        "std_errors": BoundedArray(spreads, error),
        "t_values": BoundedArray(t, t_error),
        "p_values": compute_two_sided_p(t, t_error, df),
        "conf_low": BoundedArray(low, beta_error + critical_value * error),
        "conf_high": BoundedArray(high, beta_error + critical_value * error),
    }


def _find_degenerate_errors(fit: FixedEffectsFit, covariance: Covariance) -> Mask:
    """Return which coefficients have a variance that is negative, or zero up to rounding."""
    is_degenerate = ~(round_to_doubles(covariance.std_errors) > covariance.errors)
    return np.asarray(fit.expand_to_all_coefficients(is_degenerate.astype(float)) == 1)


def compute_robust_tests(fit: FixedEffectsFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the `robust` group of `fit`."""
    covariance = compute_covariance(fit, prepared, is_robust=True)
    table = compute_coefficient_table(fit, covariance)
    return {
        f"robust_{name}": _mask_degenerate_errors(fit, covariance, table[name])
        for name in ("std_errors", "t_values", "p_values")
    }


def _mask_degenerate_errors(
    fit: FixedEffectsFit, covariance: Covariance, values: BoundedArray
) -> BoundedArray:
    mask = _find_degenerate_errors(fit, covariance)
    return values._replace(reason=_NO_VARIANCE_REASON, undefined_mask=mask)


def _expand_matrix(fit: FixedEffectsFit, matrix: BallArray) -> BallArray:
    expanded = np.full((len(fit.kept_columns),) * 2, arb(math.nan))
    expanded[np.ix_(fit.kept_columns, fit.kept_columns)] = matrix
    return expanded


def compute_wald_test(fit: FixedEffectsFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the `wald` group of `fit`, under the `vcov` of `prepared` if it has one."""
    assert prepared.restrictions is not None
    covariance = compute_covariance(fit, prepared, is_robust=prepared.model.vcov is not None)
    std_errors = compute_coefficient_table(fit, covariance)["std_errors"]
    return compute_wald_statistics(
        prepared.restrictions,
        fit.coefficients,
        fit.coefficient_errors,
        _expand_matrix(fit, covariance.matrix),
        _mask_degenerate_errors(fit, covariance, std_errors),
        covariance.test_df,
    )


def _compute_correlations(fit: FixedEffectsFit, covariance: Covariance) -> BoundedArray:
    errors = covariance.errors / round_to_doubles(covariance.std_errors)
    return compute_correlations(
        _expand_matrix(fit, covariance.matrix),
        fit,
        fit.expand_to_all_coefficients(errors),
        _NO_VARIANCE_REASON,
        _find_degenerate_errors(fit, covariance),
    )


def compute_model_correlations(fit: FixedEffectsFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the correlations of the coefficients of `fit`, from the iid covariance."""
    covariance = compute_covariance(fit, prepared, is_robust=False)
    return {"correlations": _compute_correlations(fit, covariance)}


def compute_robust_correlations(
    fit: FixedEffectsFit, prepared: PreparedModel
) -> ComputedStatistics:
    """Return the correlations of the coefficients of `fit`, from the `vcov` of `prepared`."""
    covariance = compute_covariance(fit, prepared, is_robust=True)
    return {"robust_correlations": _compute_correlations(fit, covariance)}

"""The correlations of the coefficients, and the variance inflation factors."""

import numpy as np
lazy from statsmodels.stats.moment_helpers import cov2corr

from harness.data.table import FloatArray, Mask
from harness.engines.statsmodels.models.base import ComputedStatistics
from harness.engines.statsmodels.models.regression import RegressionFit
from harness.engines.statsmodels.statistics.robust import compute_robust_covariance
from harness.formula.prepare import PreparedModel
from harness.statistics.pairs import build_pair_labels, extract_lower_triangle


def compute_correlations(fit: RegressionFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the correlations of the coefficients of `fit`, from its unscaled covariance."""
    return {"correlations": _convert_to_correlations(fit.results.normalized_cov_params, fit)}


def compute_robust_correlations(fit: RegressionFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the correlations of the coefficients of `fit`, from the `vcov` of `prepared`."""
    covariance = compute_robust_covariance(fit, prepared)
    return {"robust_correlations": _convert_to_correlations(covariance, fit)}


def _convert_to_correlations(covariance: FloatArray, fit: RegressionFit) -> dict[str, float]:
    """Return correlations by pair, NaN if aliased. The column scales in `covariance` cancel."""
    names, rank = fit.design.names, fit.rank
    matrix = np.full((len(names), len(names)), np.nan)
    matrix[np.ix_(fit.kept_indices, fit.kept_indices)] = cov2corr(covariance[:rank, :rank])
    return dict(zip(build_pair_labels(names), extract_lower_triangle(matrix).tolist(), strict=True))


def compute_vif(fit: RegressionFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the generalised VIF of each term of `prepared` in `fit`.

    statsmodels' `variance_inflation_factor` takes a single column, and no weights.
    """
    labels, first_index = prepared.terms.labels, int(fit.design.has_intercept)
    if len(labels) < 2 or fit.rank < len(fit.design.names):
        return {"vif": dict.fromkeys(labels, np.nan)}
    # This is a root of the centred X'WX. Its inverse, which car uses, loses twice as many digits.
    weights, _ = fit.compute_weights_and_scores()
    weighted_x = fit.design.x * fit.scales * np.sqrt(weights)[:, None]
    r_factor = np.asarray(np.linalg.qr(weighted_x, mode="r"))[first_index:, first_index:]
    column_terms = np.array(fit.design.column_terms[first_index:])

    def compute_log_determinant(column_mask: Mask) -> float:
        pivots = np.diagonal(np.linalg.qr(r_factor[:, column_mask], mode="r"))
        return float(2 * np.log(np.abs(pivots)).sum())

    full_log_determinant = compute_log_determinant(np.ones(len(column_terms), dtype=bool))
    return {
        "vif": {
            label: np.exp(
                compute_log_determinant(column_terms == label)
                + compute_log_determinant(column_terms != label)
                - full_log_determinant
            )
            for label in labels
        }
    }

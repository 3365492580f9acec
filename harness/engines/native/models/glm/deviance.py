"""The `deviance` group: the deviances, dispersion and scaled residuals of a `glm`."""

import math

from harness.engines.native.bounded_values import BoundedArray, BoundedScalar, ComputedStatistics
from harness.engines.native.linalg.error_bounds import RELATIVE_RESOLUTION
from harness.engines.native.models.glm.fit import CONVERGENCE_TOLERANCE, GlmFit
from harness.formula.prepare import PreparedModel

_NO_NULL_MODEL_REASON = "the null model has no mean within the family's range"


def compute_deviance_statistics(fit: GlmFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the deviances, dispersion, theta and scaled residuals of `fit`."""
    theta = fit.estimate.theta
    deviance_residuals, pearson_residuals = fit.compute_scaled_residuals()
    theta_tolerance = max(
        CONVERGENCE_TOLERANCE, RELATIVE_RESOLUTION * fit.error_bounds.condition_number
    )
    return {
        "deviance": fit.deviance,
        "null_deviance": fit.null_deviance or BoundedArray(math.nan, reason=_NO_NULL_MODEL_REASON),
        "df_null": BoundedArray(fit.n - fit.design.has_intercept),
        "dispersion": fit.dispersion,
        "pearson_chi2": fit.pearson_chi2,
        # The likelihood's curvature in theta decreases as theta grows.
        "theta": BoundedScalar(theta, theta_tolerance * float(theta) * (1 + float(theta)) ** 2),
        "deviance_residuals": deviance_residuals,
        "pearson_residuals": pearson_residuals,
    }

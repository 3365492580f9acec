"""statsmodels' least squares, refined to the accuracy of R's."""

from typing import Any

lazy from statsmodels.regression.linear_model import OLS, WLS, OLSResults, RegressionResults

from harness.data.table import FloatArray


def fit_least_squares(
    x: FloatArray, y: FloatArray, weights: FloatArray | None = None, *, has_intercept: bool = False
) -> Any:
    """Return statsmodels' results for `y` on the full-rank columns `x`, with any `weights`."""
    if weights is None:
        model, results_class = OLS(y, x, hasconst=has_intercept), OLSResults
    else:
        model, results_class = WLS(y, x, weights, hasconst=has_intercept), RegressionResults
    initial = model.fit()
    # A pseudoinverse is not backward stable. One refinement step makes it as accurate as R's QR.
    params = initial.params + model.pinv_wexog @ initial.wresid
    return results_class(model, params, normalized_cov_params=initial.normalized_cov_params)

"""The tests of constant variance and of serial correlation, as lmtest defines them.

They test the least-squares fit without any offset, even for a `glm`. statsmodels'
`het_breuschpagan` takes no weights, counts aliased columns, and rejects a model with no intercept.
"""

import numpy as np
from scipy import special
lazy from statsmodels.stats.stattools import durbin_watson

from harness.engines.statsmodels.models.base import ComputedStatistics
lazy from harness.engines.statsmodels.models.lm import LinearFit


def compute_residual_tests(fit: LinearFit) -> ComputedStatistics:
    """Return the Breusch-Pagan and Durbin-Watson statistics of `fit`, which has no offset."""
    residuals, row_count = fit.compute_residuals(fit.design), fit.results.nobs
    centered_squares = residuals * residuals - fit.sse / row_count
    auxiliary_fit = fit.from_response(fit.model, fit.design, centered_squares)
    explained_ss = np.square(auxiliary_fit.effects).sum()
    statistic = row_count * explained_ss / (centered_squares @ centered_squares)
    return {
        "breusch_pagan": statistic,
        "breusch_pagan_p": special.chdtrc(auxiliary_fit.rank - 1, statistic),
        "durbin_watson": durbin_watson(residuals),
    }

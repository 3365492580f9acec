"""The valid ranges of the likelihood and the F tests of a perfect `lm` fit."""

import math

import numpy as np
from scipy import special

from harness.engines.native.models.lm.fit import LinearFit
from harness.engines.native.valid_ranges import (
    F_TEST_SQUARES,
    LIKELIHOOD_SCALES,
    LeastSquaresValidRanges,
)
from harness.statistics.quantity import ValidRange

_P_VALUE_SQUARES = frozendict({"anova_p": "anova_ss", "type2_p": "type2_ss", "type3_p": "type3_ss"})


class LinearValidRanges(LeastSquaresValidRanges[LinearFit]):
    """Adds the ranges that follow from the Gaussian likelihood and the sums of squares."""

    def _get_perfect_fit_range(self, name: str) -> ValidRange:
        fit, max_variance = self.fit, self._max_sigma**2
        if scale := LIKELIHOOD_SCALES.get(name):
            weights = fit.design.weights_or_ones
            log_density = np.log(2 * math.pi * max_variance / fit.n) + 1
            bound = scale * (np.log(weights[weights > 0]).sum() - fit.n * log_density) / 2
            penalty = fit.parameter_count * max(2, math.log(fit.n))
            return (
                ValidRange(bound, math.inf) if scale > 0 else ValidRange(-math.inf, bound + penalty)
            )
        if name in ("f_statistic", "f_p_value"):
            squares = self.quantities["anova_ss"].values.sum(keepdims=True)
        elif source := (F_TEST_SQUARES | _P_VALUE_SQUARES).get(name):
            squares = self.quantities[source].align_to(self.quantities[name])[0]
        else:
            return super()._get_perfect_fit_range(name)
        min_f = squares / fit.rank / max_variance
        min_f = np.where(min_f > 1, min_f, math.nan)
        if name in ("f_statistic", *F_TEST_SQUARES):
            return ValidRange(min_f, math.inf * min_f)
        return ValidRange(0 * min_f, special.fdtrc(fit.rank, fit.df_residual, min_f))

"""The valid ranges of the statistics of a `glm` that has no finite estimate."""

import math
from functools import cached_property

import numpy as np
from scipy import special

from harness.data.table import FloatArray
from harness.engines.native.models.glm.fit import GlmFit
from harness.engines.native.valid_ranges import (
    UNKNOWN_RANGE,
    LeastSquaresValidRanges,
)
from harness.statistics.definition import UndefinedCondition
from harness.statistics.quantity import ValidRange
lazy from harness.engines.native.models.glm.divergence import Divergence

# A negative binomial is a Poisson to within 1% of its variance at this multiple of the mean.
_POISSON_THETA_FACTOR = 100


class GlmValidRanges(LeastSquaresValidRanges[GlmFit]):
    """Adds the ranges under separation and for an infinite theta."""

    @np.errstate(all="ignore")
    def get_range(
        self, name: str, condition: UndefinedCondition | None, actual: FloatArray
    ) -> ValidRange:
        if condition is None and self.fit.is_separated and name == "coefficients":
            return self._divergence.get_joint_range(actual)
        if condition is None and self.fit.is_separated:
            return self._get_divergence_range(name)
        if condition is UndefinedCondition.INFINITE_THETA:
            return ValidRange(_POISSON_THETA_FACTOR * self.fit.design.y.mean(), math.inf)
        return super().get_range(name, condition, actual)

    def _get_perfect_fit_range(self, name: str) -> ValidRange:
        return UNKNOWN_RANGE if self.fit.is_separated else super()._get_perfect_fit_range(name)

    @cached_property
    def _divergence(self) -> Divergence:
        return Divergence(self.fit)

    def _get_divergence_range(self, name: str) -> ValidRange:
        divergence = self._divergence
        min_std_errors, max_t = divergence.min_std_errors, divergence.max_t_values
        # The Wald interval grows faster than the estimate, and so covers zero.
        quantile = -special.ndtri((1 - self.fit.model.level) / 2)
        margin = np.where(quantile > max_t, (quantile - max_t) * min_std_errors, math.nan)
        match name:
            case "std_errors":
                return ValidRange(min_std_errors, math.inf * min_std_errors)
            case "t_values":
                lower, upper, _ = divergence.coefficient_range
                return ValidRange(np.where(lower > 0, 0, -max_t), np.where(upper < 0, 0, max_t))
            case "p_values":
                return ValidRange(2 * special.ndtr(-max_t), 1.0)
            case "conf_low":
                return ValidRange(-math.inf * margin, -margin)
            case "conf_high":
                return ValidRange(margin, math.inf * margin)
            case "predictions" | "prediction_se" if (rows := self.prepared.new_rows) is not None:
                bounds = np.full((2, len(self.quantities[name].values)), math.nan)
                get_range = (
                    divergence.get_mean_range
                    if name == "predictions"
                    else divergence.get_mean_error_range
                )
                bounds[:, rows.frame.row_indices] = get_range(rows)
                return ValidRange(bounds[0], bounds[1])
            case "test_mse" | "test_mae" if self.prepared.test is not None:
                return divergence.get_loss_range(self.prepared.test, 2 if name == "test_mse" else 1)
        return UNKNOWN_RANGE

"""The ranges in which an undefined statistic's values must lie.

A statistic is undefined because it tends to a limit, such as a diverging coefficient or the t value
of a perfect fit, or because R gives it no value. A correct program stops at some distance from
the limit, so the value has a range although it has no reference.
"""

import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np
from scipy import special

from harness.data.table import FloatArray
from harness.engines.native.linalg.balls import round_to_double
from harness.engines.native.models.base import NativeFit
from harness.engines.native.models.least_squares import LeastSquaresFit
from harness.formula.prepare import PreparedModel
from harness.statistics.definition import UndefinedCondition
from harness.statistics.quantity import ReferenceQuantity, ValidRange

# A perfect fit's residuals may be this many times the bound for QR, as with the normal equations.
_NOISE_FACTOR = 1e3
LIKELIHOOD_SCALES = frozendict({"log_likelihood": 1, "aic": -2, "bic": -2})
F_TEST_SQUARES = frozendict({"anova_f": "anova_ss", "type2_f": "type2_ss", "type3_f": "type3_ss"})
# Under NO_RESIDUAL_DF these are rounding noise over rounding noise, which can be any number.
_NOISE_RATIOS = ("standardized_residuals", "studentized_residuals", "cooks_distance", "dffits")
EMPTY_RANGE = ValidRange(math.inf, -math.inf)
UNKNOWN_RANGE = ValidRange(math.nan, math.nan)
# The limit of a nested test whose larger model fits perfectly, and the values near it.
_NESTED_LIMITS = frozendict(
    nested_statistic=(math.inf, ValidRange(1e6, math.inf)), nested_p_value=(0, ValidRange(0, 1e-3))
)


class ValidRanges[Fit: NativeFit]:
    """Computes ranges on demand, as only an external engine's values are checked against them.

    This base class knows no range. A kind of model that does overrides `get_range`.

    Args:
        fit: The exact fit.
        prepared: The model, with its new and hold-out rows.
        quantities: The fit's statistics by name. It is read only when a range is requested.
    """

    def __init__(
        self, fit: Fit, prepared: PreparedModel, quantities: Mapping[str, ReferenceQuantity]
    ) -> None:
        self.fit, self.prepared, self.quantities = fit, prepared, quantities

    def get_range(
        self, name: str, condition: UndefinedCondition | None, actual: FloatArray
    ) -> ValidRange:
        """Return the range of statistic `name`, which `condition` (if any) leaves undefined.

        `actual` has an engine's values of the statistic, which may constrain each other.
        """
        return UNKNOWN_RANGE


class LeastSquaresValidRanges[Fit: LeastSquaresFit](ValidRanges[Fit]):
    """The ranges that `lm` and `glm` have in common."""

    @np.errstate(all="ignore")
    def get_range(
        self, name: str, condition: UndefinedCondition | None, actual: FloatArray
    ) -> ValidRange:
        match condition:
            case None if name in _NESTED_LIMITS:
                limit, limit_range = _NESTED_LIMITS[name]
                return limit_range if float(self.quantities[name]) == limit else UNKNOWN_RANGE
            case UndefinedCondition.NO_LIKELIHOOD | UndefinedCondition.NO_TERM:
                return EMPTY_RANGE
            case UndefinedCondition.INFINITE_LIKELIHOOD:
                # Also valid: the finite likelihood that the density's formula extends to.
                values = self.quantities[name].values
                return ValidRange(values, values) if np.isfinite(values).all() else EMPTY_RANGE
            case UndefinedCondition.NO_RESIDUAL_DF | UndefinedCondition.NO_DISPERSION:
                return self._get_saturated_range(name)
            case UndefinedCondition.PERFECT_FIT:
                return self._get_perfect_fit_range(name)
        return UNKNOWN_RANGE

    def _get_saturated_range(self, name: str) -> ValidRange:
        """The variance is noise divided by zero, and a ratio to it is zero or not finite."""
        if name in LIKELIHOOD_SCALES:
            return self._get_perfect_fit_range(name)
        if name in _NOISE_RATIOS or name.startswith("robust_"):
            return UNKNOWN_RANGE
        is_ratio = name in ("t_values", "f_statistic", *F_TEST_SQUARES)
        return ValidRange(0.0, 0.0) if is_ratio else EMPTY_RANGE

    @cached_property
    def _max_sigma(self) -> float:
        """The largest residual standard error that is still rounding noise."""
        sigma = self.fit.deviance.sqrt()
        return _NOISE_FACTOR * (round_to_double(sigma.exact) + sigma.rounding_error)

    def _get_perfect_fit_range(self, name: str) -> ValidRange:
        """The variance tends to zero, so a test statistic diverges unless its effect is zero."""
        fit = self.fit
        max_std_errors = self._max_sigma * fit.error_bounds.unscaled_std_errors
        beta = self.quantities["coefficients"].values
        min_t = np.abs(beta) / max_std_errors
        min_t = np.where(min_t > 1, min_t, math.nan)
        match name.removeprefix("robust_"):
            case "std_errors":
                return ValidRange(0.0, max_std_errors)
            case "t_values":
                is_positive = beta > 0
                lower = np.where(is_positive, min_t, -math.inf * min_t)
                return ValidRange(lower, np.where(is_positive, math.inf * min_t, -min_t))
            case "p_values":
                return ValidRange(0 * min_t, 2 * special.stdtr(fit.df_residual, -min_t))
        return UNKNOWN_RANGE

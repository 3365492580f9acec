"""An ANOVA table of any type: the deviance reduction of each term, and its tests."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from flint import arb_mat
from scipy import special

from harness.data.table import FloatArray, Mask
from harness.engines.native.bounded_values import BoundedArray, BoundedScalar, ComputedStatistics
from harness.engines.native.linalg.balls import ONE, round_to_double
from harness.engines.native.linalg.error_bounds import MIN_PROBABILITY
from harness.engines.native.linalg.solution import LeastSquaresSolution
from harness.engines.native.models.least_squares import LeastSquaresFit
from harness.engines.term_tests import (
    TermTest,
)
from harness.statistics.definition import UndefinedCondition
from harness.statistics.topics.terms import TYPE3

_ALIASED_TERM_REASON = (
    "the other terms explain all of this term's columns, so nothing is left to test"
)
_TYPE3_ALIASED_REASON = "car::Anova refuses type III tests of a model with aliased coefficients"
_NO_OPTIMUM_REASON = (
    "a model with fewer terms has no best fit with every mean inside the family's range"
)
_FIXED_DISPERSION_REASON = "this family's dispersion is fixed, so the test is χ² and there is no F"


class DevianceReduction(NamedTuple):
    """The decrease in deviance and the increase in rank from adding a term."""

    deviance: BoundedScalar
    df: int
    failure_reason: str = _NO_OPTIMUM_REASON  # why `deviance` is NaN, if it is


@dataclass(frozen=True)
class AnovaTable:
    """The table for `reductions`, by term, in `fit`. Each property is one column."""

    fit: LeastSquaresFit
    reductions: dict[str, DevianceReduction]

    @property
    def deviances(self) -> BoundedArray:
        """The deviance reductions, which for `lm` are sums of squares; zero for an aliased term."""
        values = np.array(
            [round_to_double(reduction.deviance.exact) for reduction in self.reductions.values()]
        )
        errors = np.array(
            [reduction.deviance.rounding_error for reduction in self.reductions.values()]
        )
        if not self.reductions:
            return BoundedArray(values, reason=UndefinedCondition.NO_TERM.value)
        reason = next(iter(self.reductions.values())).failure_reason
        return BoundedArray(values, errors, tuple(self.reductions), reason, np.isnan(values))

    @property
    def sums_of_squares(self) -> BoundedArray:
        """`deviances`, but undefined for an aliased term."""
        return self._scale_deviances(BoundedScalar(ONE), per_df=False)

    @property
    def chi2(self) -> BoundedArray:
        """The likelihood-ratio statistics: `deviances` divided by the dispersion."""
        return self._scale_deviances(self.fit.dispersion, per_df=False)

    @property
    def f(self) -> BoundedArray:
        """The F statistics, which are undefined if the dispersion is fixed."""
        f = self._scale_deviances(self.fit.dispersion, per_df=True)
        is_fixed = math.isinf(self.fit.test_df)
        return f._replace(reason=_FIXED_DISPERSION_REASON, undefined_mask=True) if is_fixed else f

    @property
    def chi2_p(self) -> BoundedArray:
        return _compute_upper_tail(self.chi2, partial(special.chdtrc, self._df))

    @property
    def f_p(self) -> BoundedArray:
        return _compute_upper_tail(self.f, partial(special.fdtrc, self._df, self.fit.df_residual))

    @property
    def _df(self) -> FloatArray:
        return np.array([reduction.df for reduction in self.reductions.values()], dtype=float)

    def _scale_deviances(self, scale: BoundedScalar, *, per_df: bool) -> BoundedArray:
        unscaled, df = self.deviances, self._df
        if not self.reductions:
            return unscaled
        divisors = df if per_df else np.sign(df)
        pairs = zip(self.reductions.values(), divisors, strict=True)
        values = np.array(
            [
                round_to_double(reduction.deviance.exact / scale.exact / divisor)
                for reduction, divisor in pairs
            ]
        )
        errors = (unscaled.rounding_error / divisors + values * scale.rounding_error) / float(
            scale.exact
        )
        reason = unscaled.reason if np.any(unscaled.undefined_mask) else _ALIASED_TERM_REASON
        return BoundedArray(
            values, errors, unscaled.labels, reason, unscaled.undefined_mask | (df == 0)
        )


def _compute_upper_tail(
    statistic: BoundedArray, survival_function: Callable[[FloatArray], FloatArray]
) -> BoundedArray:
    value, error = np.asarray(statistic.values), statistic.rounding_error
    p = survival_function(value)
    p_range = survival_function(np.maximum(value - error, 0)) - survival_function(value + error)
    return statistic._replace(values=p, rounding_error=p_range + 1e-13 * p + MIN_PROBABILITY)


def build_refused_type3_table(tests: Sequence[TermTest]) -> ComputedStatistics:
    """Return the type III statistics of `tests` as undefined, for a model with aliased columns."""
    labels = tuple(test.label for test in tests)
    refused = BoundedArray(
        np.full(len(labels), np.nan), labels=labels, reason=_TYPE3_ALIASED_REASON
    )
    return {statistic.name: refused for statistic in TYPE3.statistics}


def compute_covariance_block(solution: LeastSquaresSolution, columns: Mask) -> arb_mat:
    """Return the block of inv(X'WX) from `solution` for the mask `columns`."""
    rows = solution.transform[:-1, :-1][columns]
    return arb_mat((rows * solution.pivot_reciprocals).tolist()) * arb_mat(rows.T.tolist())

"""R's `lm`, by statsmodels' OLS and WLS."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
from scipy import special
lazy from statsmodels.regression import linear_model

from harness.data.table import FloatArray, NumericColumn
from harness.engines.statsmodels.aliasing import find_unaliased_columns, scale_columns
from harness.engines.statsmodels.least_squares import fit_least_squares
from harness.engines.statsmodels.models.base import ComputedStatistics
from harness.engines.statsmodels.models.regression import RegressionFit, TermTester
from harness.engines.statsmodels.registry import STATSMODELS_HANDLERS, StatsmodelsHandler
from harness.engines.statsmodels.statistics.assumptions import compute_residual_tests
from harness.engines.statsmodels.statistics.regression import REGRESSION_CALCULATORS
from harness.engines.statsmodels.statistics.shared import expand_to_new_rows
from harness.engines.statsmodels.statistics.squares import compute_sums_of_squares
from harness.engines.term_tests import TermSet, TermTest, build_column_mask
from harness.formula.design import Design
from harness.formula.prepare import PreparedModel
from harness.models.case import Model
from harness.models.kinds.lm import LinearSpec
from harness.models.spec import DEFAULT_TOL
from harness.statistics.topics.fit import SQUARES
from harness.statistics.topics.observations import ASSUMPTIONS, PREDICTION


def import_linear_model() -> Any:
    """Import and return statsmodels' `linear_model` module, which takes most of a second."""
    return linear_model


@dataclass(frozen=True)
class LinearFit(RegressionFit):
    """statsmodels' OLS, or WLS if there are weights."""

    effects: FloatArray  # Q'y

    @classmethod
    def from_design(cls, model: Model, design: Design) -> Self:
        """Fit `design` without its zero-weight rows and aliased columns, and minus its offset."""
        x, y, weights = design.x, design.y_minus_offset, design.weights
        if weights is not None and not weights.all():
            x, y, weights = x[weights > 0], y[weights > 0], weights[weights > 0]
        kept_indices, r_factor = find_unaliased_columns(x, y, weights, model.tol)
        x, scales = scale_columns(x, kept_indices, r_factor)
        results = fit_least_squares(x, y, weights, has_intercept=design.has_intercept)
        return cls(model, design, results, kept_indices, scales, r_factor[: len(kept_indices), -1])

    @classmethod
    def from_response(cls, model: Model, design: Design, y: FloatArray) -> Self:
        """Fit `y` to the columns of `design` as lmtest does: with no offset, at the default tol."""
        model = replace(model, tol=DEFAULT_TOL)
        return cls.from_design(model, design.with_response(NumericColumn(y)))

    @cached_property
    def working_weights(self) -> FloatArray:
        weights = self.design.weights_or_ones
        return weights[weights > 0]

    @property
    def sse(self) -> float:
        return float(self.results.ssr)

    @property
    def deviance(self) -> float:
        return self.sse

    @property
    def log_likelihood(self) -> float:
        return float(self.results.llf)

    @property
    def parameter_count(self) -> int:
        return self.rank + 1  # R counts σ.

    @property
    def bic_row_count(self) -> int:
        return int(self.results.nobs)

    @property
    def studentizes_by_sigma(self) -> bool:
        return True

    def compute_residuals(self, rows: Design) -> FloatArray:
        return np.asarray(rows.y_minus_offset - rows.x @ self.beta)

    def get_influence_residuals(self) -> tuple[FloatArray, FloatArray]:
        return self.results.wresid, self.results.wresid

    def compute_weights_and_scores(self) -> tuple[FloatArray, FloatArray]:
        weights = self.design.weights_or_ones
        return weights, weights * self.compute_residuals(self.design)

    def build_term_tester(self, prepared: PreparedModel) -> TermTester:
        # The R factor has the data's sums of squares in few rows, so refits on it are fast.
        design = self.design
        whitened = np.vstack([design.x.T, design.y_minus_offset]) * np.sqrt(design.weights_or_ones)
        r_factor = np.asarray(np.linalg.qr(whitened.T, mode="r"))

        @cache
        def fit_submodel(terms: TermSet) -> tuple[FloatArray, int]:
            x, y = r_factor[:, :-1][:, build_column_mask(design, terms)], r_factor[:, -1]
            kept_indices, submodel_factor = find_unaliased_columns(x, y, None, self.model.tol)
            scaled_x, _ = scale_columns(x, kept_indices, submodel_factor)
            return fit_least_squares(scaled_x, y).resid, len(kept_indices)

        def compare_submodels(test: TermTest) -> tuple[float, int]:
            reduced_residuals, reduced_rank = fit_submodel(test.reduced_terms)
            full_residuals, full_rank = fit_submodel(test.full_terms)
            sum_of_squares = float(np.square(reduced_residuals - full_residuals).sum())
            return sum_of_squares, full_rank - reduced_rank

        return compare_submodels

    def compare_with_nested(self, reduced_fit: Self) -> tuple[float, float]:
        df = self.rank - reduced_fit.rank
        statistic = np.divide(reduced_fit.sse - self.sse, df) / self.results.scale
        return statistic, special.fdtrc(df, self.results.df_resid, statistic)


def _compute_prediction_intervals(fit: LinearFit, prepared: PreparedModel) -> ComputedStatistics:
    rows = prepared.new_rows
    assert rows is not None
    means, variance = fit.predict_means(rows), fit.results.scale
    std_errors = np.sqrt(variance * fit.compute_row_variance_factors(rows))
    mean_margin = fit.critical_value * std_errors
    prediction_margin = fit.critical_value * np.sqrt(std_errors * std_errors + variance)
    return expand_to_new_rows(
        prepared,
        predictions=means,
        prediction_se=std_errors,
        mean_low=means - mean_margin,
        mean_high=means + mean_margin,
        prediction_low=means - prediction_margin,
        prediction_high=means + prediction_margin,
    )


def _compute_assumption_tests(fit: LinearFit, prepared: PreparedModel) -> ComputedStatistics:
    if fit.design.offset is not None or fit.model.tol != DEFAULT_TOL:
        fit = fit.from_response(fit.model, fit.design, fit.design.y)
    return compute_residual_tests(fit)


STATSMODELS_HANDLERS.register(
    LinearSpec,
    StatsmodelsHandler(
        LinearFit,
        {
            **REGRESSION_CALCULATORS,
            SQUARES: compute_sums_of_squares,
            PREDICTION: _compute_prediction_intervals,
            ASSUMPTIONS: _compute_assumption_tests,
        },
    ),
)

"""R's `glm`, by statsmodels' GLM. R's conventions for it are applied only here."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

import numpy as np
from scipy import special
from scipy.linalg import blas, lapack
lazy from statsmodels.genmod.generalized_linear_model import GLM, GLMResults

from harness.data.table import FloatArray, Mask
from harness.engines.statsmodels.aliasing import (
    compute_r_factor,
    find_unaliased_columns,
    scale_columns,
)
from harness.engines.statsmodels.convergence import estimate_theta, find_optimum
from harness.engines.statsmodels.families import build_statsmodels_family
from harness.engines.statsmodels.models.base import ComputedStatistics
from harness.engines.statsmodels.models.lm import LinearFit
from harness.engines.statsmodels.models.regression import RegressionFit, TermTester
from harness.engines.statsmodels.registry import STATSMODELS_HANDLERS, StatsmodelsHandler
from harness.engines.statsmodels.statistics.assumptions import compute_residual_tests
from harness.engines.statsmodels.statistics.profile import compute_profile_intervals
from harness.engines.statsmodels.statistics.regression import REGRESSION_CALCULATORS
from harness.engines.statsmodels.statistics.shared import expand_to_new_rows
from harness.engines.term_tests import TermSet, TermTest, build_fixed_theta_model, select_terms
from harness.errors import VerificationError
from harness.formula.design import Design
from harness.formula.prepare import PreparedModel
from harness.models.case import Model
from harness.models.families import Family
from harness.models.kinds.glm import GlmSpec
from harness.statistics.topics.fit import DEVIANCE
from harness.statistics.topics.observations import ASSUMPTIONS, PREDICTION
from harness.statistics.topics.terms import PROFILE

_MAX_THETA_ITERATIONS = 200
_MIN_MEAN_DERIVATIVE = 1e-100


@dataclass(frozen=True)
class GlmFit(RegressionFit):
    """statsmodels' GLM at convergence."""

    family: Family
    theta: float  # infinite for a family that has none
    active_rows: Mask  # the rows of positive weight

    @classmethod
    def from_design(cls, model: Model, design: Design) -> Self:
        """Fit `design` without its zero-weight rows and aliased columns, with `var_weights`."""
        spec = GlmSpec.narrow(model.spec)
        family, active_rows = spec.family, design.weights_or_ones > 0
        x, weights = design.x[active_rows], design.weights_or_ones[active_rows]
        kept_indices, r_factor = find_unaliased_columns(
            x, design.y[active_rows], weights, model.tol
        )
        x, scales = scale_columns(x, kept_indices, r_factor)
        rank, theta, params = len(kept_indices), family.theta or math.inf, np.zeros(x.shape[1])
        # The search is over orthonormal columns, where Newton's equations are well conditioned.
        r_factor = r_factor[:rank, :rank] * scales if rank else np.eye(1)
        # Substitution is backward stable, and a product with the inverse is not.
        basis = blas.dtrsm(1.0, r_factor, x, side=1)
        start = None
        if spec.start and len(spec.start) == len(design.names) == rank:
            start = r_factor @ (spec.start.values / scales)
        for _ in range(_MAX_THETA_ITERATIONS):
            glm = _build_glm(basis, design, active_rows, family, theta)
            start = params = find_optimum(glm, family, start) if rank else params
            previous_theta = theta
            if family.estimates_theta:
                theta = estimate_theta(glm.endog, glm.predict(params), weights)
            if math.isclose(1 / theta, 1 / previous_theta, rel_tol=1e-12, abs_tol=1e-14):
                break
        if family.estimates_theta:
            glm = _build_glm(basis, design, active_rows, family, theta)
        # QR rejects a column of zeros, and the fit fails if it estimates a scale of zero.
        fitted = glm.fit(params, maxiter=1, wls_method="qr" if rank else "lstsq", scale=1.0)
        if family.estimates_dispersion and len(x) > rank:
            glm.scaletype = "X2"
        params, covariance = fitted.params, fitted.normalized_cov_params
        if rank:
            params, covariance = _transform_estimates(glm, params, r_factor)
            glm.exog = glm.data.exog = x  # A new model would compute the same rank again.
        scale = glm.estimate_scale(glm.mu)
        results = GLMResults(glm, params, covariance, scale, use_t=family.estimates_dispersion)
        return cls(model, design, results, kept_indices, scales, family, theta, active_rows)

    @cached_property
    def working_weights(self) -> FloatArray:
        # The family's `weights` method uses the mean, which is clipped near 0 and 1.
        derivatives = self.compute_mean_derivatives(self.design)[self.active_rows]
        if not self.family.link_power:  # The mean in the variance has this lower bound too.
            derivatives = np.maximum(derivatives, np.finfo(float).eps)
        weights = self.design.weights_or_ones[self.active_rows]
        variances = self.results.family.variance(self.results.mu)
        return np.asarray(weights * derivatives * derivatives / variances)

    @cached_property
    def sse(self) -> float:
        glm = self.results.model
        return float(glm.var_weights @ (glm.endog - self.results.mu) ** 2)

    @cached_property
    def deviance(self) -> float:
        return max(0.0, float(self.results.deviance))

    @property
    def null_deviance(self) -> float:
        """The deviance of R's null model, which has only any intercept and any offset."""
        glm = self.results.model
        if not self.design.has_intercept:
            mu = glm.family.fitted(glm.offset)
        elif self.design.offset is None:
            if (glm.endog == glm.endog[0]).all():  # A mean of exactly 0 would give 0 / 0.
                return 0.0
            mu = np.full(len(glm.endog), glm.var_weights @ glm.endog / glm.var_weights.sum())
        else:
            ones = np.ones((len(glm.endog), 1))
            null_glm = _build_glm(ones, self.design, self.active_rows, self.family, self.theta)
            mu = null_glm.predict(find_optimum(null_glm, self.family, None))
        return float(glm.family.deviance(glm.endog, mu, glm.var_weights))

    @property
    def log_likelihood(self) -> float:
        """R's value, in which weights are frequencies and the dispersion is deviance / n."""
        glm, mu, name = self.results.model, self.results.mu, self.family.name
        y, weights = glm.endog, glm.var_weights
        if not self.family.has_likelihood:
            return math.nan
        if name == "binomial":
            trials = self.design.frame.trials
            trials = weights if trials is None or trials.max() <= 1 else trials[self.active_rows]
            n, k = np.rint(trials), np.rint(trials * y)  # `binom.logpmf` takes ten times as long.
            terms = special.gammaln(n + 1) - (special.gammaln(k + 1) + special.gammaln(n - k + 1))
            terms = terms + special.xlogy(k, mu) + special.xlog1py(n - k, -mu)
            return float(weights / trials @ terms)
        if name == "gaussian":
            scale = self.deviance / len(y)
            return float(np.log(weights).sum() - len(y) * (np.log(2 * np.pi * scale) + 1)) / 2
        scale = self.deviance / weights.sum() if name in ("Gamma", "inverse.gaussian") else 1.0
        return float(glm.family.loglike(y, mu, freq_weights=weights, scale=np.float64(scale)))

    @property
    def parameter_count(self) -> int:
        return self.rank + self.family.extra_parameter_count

    @property
    def bic_row_count(self) -> int:
        return len(self.active_rows)

    @property
    def studentizes_by_sigma(self) -> bool:
        return self.family.name not in ("binomial", "poisson")

    def predict_means(self, rows: Design) -> FloatArray:
        return np.asarray(self.results.family.link.inverse(self.compute_linear_predictor(rows)))

    def compute_ranking_scores(self, rows: Design) -> FloatArray:
        if self.family.link_power is None:  # Probabilities near 1 lose their order in doubles.
            return self.compute_linear_predictor(rows)
        return self.predict_means(rows)

    def compute_mean_derivatives(self, rows: Design) -> FloatArray:
        """Return |dμ/dη| for `rows`, bounded below: for large |η| statsmodels gives NaN or 0."""
        derivatives = self.results.family.link.inverse_deriv(self.compute_linear_predictor(rows))
        return np.asarray(np.fmax(np.abs(derivatives), _MIN_MEAN_DERIVATIVE))

    def expand_to_all_rows(self, values: FloatArray) -> FloatArray:
        """Return `values`, which are by active row, with zero for each row of weight zero."""
        expanded = np.zeros(len(self.active_rows))
        expanded[self.active_rows] = values
        return expanded

    def get_influence_residuals(self) -> tuple[FloatArray, FloatArray]:
        return self.results.resid_deviance, self.results.resid_pearson

    def compute_weights_and_scores(self) -> tuple[FloatArray, FloatArray]:
        glm, params = self.results.model, self.results.params
        weights = glm.hessian_factor(params, scale=1.0, observed=False)
        scores = glm.score_factor(params, scale=1.0)
        return self.expand_to_all_rows(weights), self.expand_to_all_rows(scores)

    def build_term_tester(self, prepared: PreparedModel) -> TermTester:
        model = build_fixed_theta_model(self.model, self.theta)

        @cache
        def fit_submodel(terms: TermSet) -> tuple[float, int]:
            if terms == frozenset(self.design.column_terms):
                return self.deviance, self.rank
            try:
                submodel_fit = self.from_design(model, select_terms(prepared, terms))
            except VerificationError, ValueError:
                return math.nan, 0
            return submodel_fit.deviance, submodel_fit.rank

        def compare_submodels(test: TermTest) -> tuple[float, int]:
            reduced_deviance, reduced_rank = fit_submodel(test.reduced_terms)
            full_deviance, full_rank = fit_submodel(test.full_terms)
            return float(np.maximum(reduced_deviance - full_deviance, 0)), full_rank - reduced_rank

        return compare_submodels

    def compare_with_nested(self, reduced_fit: Self) -> tuple[float, float]:
        df = self.rank - reduced_fit.rank
        statistic: float = np.float64(reduced_fit.deviance - self.deviance)
        if self.family.estimates_dispersion:
            statistic = statistic / df / self.results.scale
            return statistic, special.fdtrc(df, self.results.df_resid, statistic)
        if self.family.estimates_theta:
            statistic = 2 * (self.log_likelihood - reduced_fit.log_likelihood)
        return statistic, special.chdtrc(df, statistic)


def _invert_triangular(upper: FloatArray) -> FloatArray:
    """Return the inverse of the upper triangular `upper`. Raises `LinAlgError` if singular."""
    inverse, status = lapack.dtrtri(upper)
    if status:
        raise np.linalg.LinAlgError("Singular matrix")
    return np.asarray(inverse)


def _transform_estimates(
    glm: Any, params: FloatArray, r_factor: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return `params` and their unscaled covariance, for the columns of `glm` times `r_factor`.

    On those columns statsmodels would invert R'R, which squares the condition number.
    """
    weighted_basis = glm.exog * np.sqrt(glm.weights)[:, None]
    covariance_root = _invert_triangular(compute_r_factor(weighted_basis) @ r_factor)
    return blas.dtrsv(r_factor, params), covariance_root @ covariance_root.T


def _build_glm(
    x: FloatArray, design: Design, active_rows: Mask, family: Family, theta: float
) -> Any:
    """Return statsmodels' model of the `active_rows` of `design`, on the columns `x`."""
    # Given an offset or weights, statsmodels imports pandas to test whether they are a Series.
    glm = GLM(
        design.y[active_rows],
        x,
        build_statsmodels_family(family, theta),
        None if design.offset is None else design.offset[active_rows],
        var_weights=None if design.weights is None else design.weights[active_rows],
        hasconst=False,
    )
    if design.offset is None:
        glm.offset = np.zeros(len(x))
    return glm


def _compute_deviance_statistics(fit: GlmFit, prepared: PreparedModel) -> ComputedStatistics:
    results = fit.results
    return {
        "deviance": fit.deviance,
        "null_deviance": fit.null_deviance,
        "df_null": results.nobs - fit.design.has_intercept,
        "dispersion": results.scale,
        "pearson_chi2": results.pearson_chi2,
        "theta": fit.theta,
        "deviance_residuals": fit.expand_to_all_rows(results.resid_deviance),
        "pearson_residuals": fit.expand_to_all_rows(results.resid_pearson),
    }


def _compute_prediction_errors(fit: GlmFit, prepared: PreparedModel) -> ComputedStatistics:
    rows = prepared.new_rows
    assert rows is not None
    link_errors = np.sqrt(fit.results.scale * fit.compute_row_variance_factors(rows))
    return expand_to_new_rows(
        prepared,
        predictions=fit.predict_means(rows),
        prediction_se=link_errors * fit.compute_mean_derivatives(rows),
    )


def _compute_assumption_tests(fit: GlmFit, prepared: PreparedModel) -> ComputedStatistics:
    design = fit.design
    # R sets a binomial response of weight zero to 0, unless it is written with cbind().
    is_proportion = fit.family.is_binomial and design.frame.trials is None
    y = design.y * fit.active_rows if is_proportion else design.y
    return compute_residual_tests(LinearFit.from_response(fit.model, design, y))


STATSMODELS_HANDLERS.register(
    GlmSpec,
    StatsmodelsHandler(
        GlmFit,
        {
            **REGRESSION_CALCULATORS,
            DEVIANCE: _compute_deviance_statistics,
            PREDICTION: _compute_prediction_errors,
            ASSUMPTIONS: _compute_assumption_tests,
            PROFILE: compute_profile_intervals,
        },
    ),
)

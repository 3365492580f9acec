"""Fixed effects and instruments: statsmodels' least squares on the transformed data.

The effects are removed by regression on their dummy variables: with a pseudoinverse if the matrix
is small, and otherwise with SciPy's LSMR.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, cast

import numpy as np
lazy from scipy import sparse, stats
lazy from scipy.sparse.linalg import LinearOperator, lsmr
lazy from statsmodels.genmod import families
lazy from statsmodels.stats import sandwich_covariance

from harness.data.table import FloatArray, IntArray
from harness.engines.small_sample import (
    build_small_sample_rule,
    count_effect_parameters,
    normalize_effects,
)
from harness.engines.statsmodels.aliasing import find_unaliased_columns
from harness.engines.statsmodels.least_squares import fit_least_squares
from harness.engines.statsmodels.models.base import ComputedStatistics, StatsmodelsFit
from harness.engines.statsmodels.registry import STATSMODELS_HANDLERS, StatsmodelsHandler
from harness.errors import ModelFitError
from harness.formula.design import Design
from harness.formula.fixed_effects import FixedEffectsDesign, as_fixed_effects_design
from harness.formula.prepare import PreparedModel
from harness.models.case import Model
from harness.models.kinds.fixed_effects import FixedEffectsSpec
from harness.statistics.pairs import build_pair_labels, extract_lower_triangle
from harness.statistics.topics.fit import DEVIANCE, SQUARES, SUMMARY
from harness.statistics.topics.fixed_effects import EFFECTS, INSTRUMENTS
from harness.statistics.topics.terms import ROBUST, ROBUST_CORRELATIONS
from harness.statistics.topics.wald import WALD
lazy from harness.engines.statsmodels.statistics.wald import compute_wald_statistics

_MAX_IRLS_STEPS = 100
_MAX_DENSE_MULTIPLICATIONS = 1_000_000  # rows times levels squared


def _build_dummy_solver(
    design: FixedEffectsDesign, root_weights: FloatArray, scales: FloatArray
) -> tuple[Any, Callable[[FloatArray], FloatArray]]:
    """Return the dummy variables times `root_weights` and `scales`, and a least-squares solver."""
    if len(root_weights) * len(scales) ** 2 <= _MAX_DENSE_MULTIPLICATIONS:
        dense = np.hstack([np.eye(each.level_count)[each.codes] for each in design.effects])
        dense *= np.outer(root_weights, scales)
        return dense, np.linalg.pinv(dense, rtol=1e-13).dot
    rows = np.arange(len(root_weights))
    blocks = [sparse.csr_array((root_weights, (rows, each.codes))) for each in design.effects]
    dummies = sparse.hstack(blocks, format="csr") @ sparse.diags_array(scales)
    operator = LinearOperator(dummies.shape, dummies.dot, dummies.T.dot, dtype=float)
    max_iterations = 10 * len(scales) + 100
    return dummies, lambda column: lsmr(operator, column, 0, 1e-15, 1e-15, 0, max_iterations)[0]


def remove_effects(
    design: FixedEffectsDesign, columns: FloatArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the residuals of each of `columns` on the effects, and the effects' estimates."""
    if not design.effects:
        return columns, np.zeros((0, columns.shape[1]))
    root_weights = np.sqrt(weights)
    scales = np.concatenate([np.bincount(each.codes, weights) ** -0.5 for each in design.effects])
    dummies, solve = _build_dummy_solver(design, root_weights, scales)
    residuals = columns.T * root_weights
    estimates = np.zeros((len(residuals), len(scales)))
    for column, total in zip(residuals, estimates, strict=True):
        for _ in range(2):  # The second solve is on a column that no longer has a large mean.
            norm = np.linalg.norm(column) or 1
            step = norm * solve(column / norm)
            column -= dummies @ step
            total += step * scales
    return (residuals / root_weights).T, estimates.T


def _compute_norms(columns: FloatArray, weights: FloatArray) -> FloatArray:
    return np.asarray(np.sqrt(weights @ columns**2))


def _regress(x: FloatArray, y: FloatArray, weights: FloatArray) -> tuple[Any, FloatArray]:
    """Return statsmodels' fit of `y` on `x` with columns of unit norm, and their scale factors."""
    scales = 1 / _compute_norms(x, weights)
    return fit_least_squares(x * scales if x.size else np.zeros((len(y), 1)), y, weights), scales


@dataclass(frozen=True)
class FixedEffectsFit(StatsmodelsFit):
    """The last weighted least-squares fit.

    Attributes:
        within: X, the instruments and the (working) response, with the effects removed.
        weights: The weights of that fit.
        kept_indices: The columns of X that are not aliased.
        instrument_indices: The exogenous regressors and the instruments that are not aliased.
        results: statsmodels' results for the kept columns, or for their first-stage fits.
        scales: The factor by which each of those columns was multiplied.
        effect_estimates: The estimates of all effects' levels, concatenated.
        family: statsmodels' family of a Poisson or logit model.
    """

    design: FixedEffectsDesign
    within: FloatArray
    weights: FloatArray
    kept_indices: IntArray
    instrument_indices: IntArray
    results: Any
    scales: FloatArray
    effect_estimates: FloatArray
    family: Any

    @classmethod
    def from_design(cls, model: Model, design: Design) -> Self:
        design, prior = as_fixed_effects_design(design), design.weights_or_ones
        columns = np.column_stack([design.x, design.instruments.x, design.y_minus_offset])
        within, estimates = remove_effects(design, columns, prior)
        is_varying = _compute_norms(within, prior) > model.tol * _compute_norms(columns, prior)
        is_varying[[*design.endogenous_indices, -1]] = False
        instruments = np.flatnonzero(is_varying)
        instruments = instruments[
            find_unaliased_columns(within[:, instruments], within[:, -1], prior, model.tol)[0]
        ]
        kept = np.union1d(instruments[instruments < len(design.names)], design.endogenous_indices)
        family = None
        if response_family := model.spec.response_family:
            family = families.Binomial() if response_family.is_binomial else families.Poisson()

        def solve(within: FloatArray, estimates: FloatArray, weights: FloatArray) -> Any:
            regressors = within[:, kept]
            for index in np.flatnonzero(np.isin(kept, design.endogenous_indices)):
                first_stage = _regress(within[:, instruments], regressors[:, index], weights)[0]
                regressors[:, index] = first_stage.fittedvalues
            results, scales = _regress(regressors, within[:, -1], weights)
            effects = estimates[:, -1] - estimates[:, kept] @ (results.params[: len(kept)] * scales)
            return cls(
                model, design, within, weights, kept, instruments, results, scales, effects, family
            )

        if family is None:
            return cast(Self, solve(within, estimates, prior))
        eta, size = family.link(family.starting_mu(design.y)), math.inf
        for _ in range(_MAX_IRLS_STEPS):
            means = family.fitted(eta)
            working_response = eta + (design.y - means) * family.link.deriv(means)
            columns[:, -1] = working_response - (design.y - design.y_minus_offset)
            weights = prior * family.weights(means)
            fit: Self = solve(*remove_effects(design, columns, weights), weights)
            step = fit.compute_linear_predictor(design) - eta
            if max(size, size := np.abs(step).max()) < 1e-6:
                return fit
            eta = eta + step / max(1, size / 5)
        raise ModelFitError("the fit does not converge", location=model.formula.location)

    def expand_to_all_coefficients(self, values: FloatArray) -> FloatArray:
        """Return `values` of the kept columns, with NaN for each aliased one."""
        expanded = np.full(len(self.design.names), math.nan)
        expanded[self.kept_indices] = values
        return expanded

    @property
    def coefficients(self) -> FloatArray:
        return self.expand_to_all_coefficients(self.results.params[: self.rank] * self.scales)

    @property
    def rank(self) -> int:
        return len(self.kept_indices)

    @property
    def df_residual(self) -> int:
        return len(self.design.y) - self.rank - count_effect_parameters(self.design.effects)

    @property
    def within_residuals(self) -> FloatArray:
        """The residuals of the last fit, from the observed regressors."""
        return np.asarray(self.within[:, -1] - self.within[:, : len(self.beta)] @ self.beta)

    @property
    def deviance(self) -> float:
        if self.family is None:
            return self.sse
        means = self.predict_means(self.design)
        return float(self.family.deviance(self.design.y, means, self.design.weights_or_ones))

    def split_effect_estimates(self) -> list[FloatArray]:
        """Return `effect_estimates` as one vector for each effect."""
        ends = np.cumsum([effect.level_count for effect in self.design.effects], dtype=int)
        return np.split(self.effect_estimates, ends)[:-1]

    def compute_linear_predictor(self, rows: Design) -> FloatArray:
        pairs = zip(self.design.effects, self.split_effect_estimates(), strict=True)
        effects = sum(estimates[effect.codes] for effect, estimates in pairs)
        return np.asarray(super().compute_linear_predictor(rows) + effects)

    def predict_means(self, rows: Design) -> FloatArray:
        if self.family is None:
            return rows.y - self.within_residuals
        return np.asarray(self.family.fitted(self.compute_linear_predictor(rows)))

    def compute_covariance(
        self, prepared: PreparedModel, *, is_robust: bool
    ) -> tuple[FloatArray, float]:
        """Return the iid or the robust matrix of all coefficients, and the df of their tests."""
        rule = build_small_sample_rule(prepared, self.rank, is_robust=is_robust)
        squares = len(self.design.y) - 1 if self.family else self.sse
        pseudoinverse = self.results.model.pinv_wexog[: self.rank] * self.scales[:, None]
        matrix = pseudoinverse @ pseudoinverse.T * np.divide(squares, rule.divisor)
        if is_robust and self.rank:
            influences = (pseudoinverse * np.sqrt(self.weights) * self.within_residuals).T
            matrix = sum(
                np.divide(numerator, denominator)
                * (
                    sandwich_covariance.S_white_simple(influences)
                    if codes is None
                    else sandwich_covariance.S_crosssection(influences, codes)
                )
                for codes, numerator, denominator in rule.terms
            )
            is_fixest = not FixedEffectsSpec.narrow(self.model.spec).is_ivreg
            if len(rule.terms) > 1 and is_fixest and np.isfinite(matrix).all():
                values, vectors = np.linalg.eigh(matrix)
                matrix = matrix - (vectors * values.clip(max=0)) @ vectors.T
        expanded = np.full((len(self.beta), len(self.beta)), math.nan)
        expanded[np.ix_(self.kept_indices, self.kept_indices)] = matrix
        return expanded, rule.test_df


def _compute_coefficient_table(
    fit: FixedEffectsFit, prepared: PreparedModel, *, is_robust: bool
) -> ComputedStatistics:
    covariance, df = fit.compute_covariance(prepared, is_robust=is_robust)
    df = math.inf if fit.family else df
    std_errors, prefix = np.sqrt(covariance.diagonal()), "robust_" * is_robust
    margins = std_errors * stats.t.isf((1 - fit.model.level) / 2, df)
    table: ComputedStatistics = {
        "std_errors": std_errors,
        "t_values": fit.beta / std_errors,
        "p_values": 2 * stats.t.sf(np.abs(fit.beta / std_errors), df),
        "conf_low": fit.beta - margins,
        "conf_high": fit.beta + margins,
    }
    if f"{prefix}correlations" in fit.model.statistics:
        correlations = extract_lower_triangle(covariance / np.outer(std_errors, std_errors))
        labels = build_pair_labels(fit.design.names)
        table["correlations"] = dict(zip(labels, correlations, strict=True))
    return {prefix + name: values for name, values in table.items()}


def _compute_wald_test(fit: FixedEffectsFit, prepared: PreparedModel) -> ComputedStatistics:
    assert prepared.restrictions is not None
    covariance, df = fit.compute_covariance(prepared, is_robust=fit.model.vcov is not None)
    kept = fit.kept_indices
    return compute_wald_statistics(
        prepared.restrictions, fit.beta, kept, covariance[np.ix_(kept, kept)], df
    )


def _compute_log_likelihood(fit: FixedEffectsFit) -> float:
    y, means, weights = fit.design.y, fit.predict_means(fit.design), fit.design.weights_or_ones
    if fit.family is None:
        return float(stats.norm.logpdf(y, means, np.sqrt(np.mean((y - means) ** 2))).sum())
    if isinstance(fit.family, families.Binomial):
        return float(stats.binom.logpmf(np.rint(weights * y), np.rint(weights), means).sum())
    return float(fit.family.loglike(y, means, weights))


def _compute_summary(fit: FixedEffectsFit, prepared: PreparedModel) -> ComputedStatistics:
    row_count, likelihood = len(fit.design.y), _compute_log_likelihood(fit)
    variance = np.divide(fit.deviance, fit.df_residual)
    return {
        "residual_mse": variance,
        "sigma": np.sqrt(variance),
        "df_residual": fit.df_residual,
        "log_likelihood": likelihood,
        "aic": 2 * (row_count - fit.df_residual) - 2 * likelihood,
        "bic": math.log(row_count) * (row_count - fit.df_residual) - 2 * likelihood,
        "coefficients": fit.coefficients,
        **_compute_coefficient_table(fit, prepared, is_robust=False),
    }


def _compute_r_squared(fit: FixedEffectsFit, prepared: PreparedModel) -> ComputedStatistics:
    is_ivreg, y = FixedEffectsSpec.narrow(fit.model.spec).is_ivreg, fit.design.y_minus_offset
    is_centered = fit.design.has_intercept or not is_ivreg
    squares = fit.sse if is_ivreg else fit.results.ssr
    fraction = squares / (fit.weights @ (y - is_centered * np.average(y, weights=fit.weights)) ** 2)
    if not (is_ivreg or fit.design.has_intercept or fit.design.effects):
        fraction *= np.divide(len(y), len(y) - 1)
    return {
        "r_squared": 1 - fraction,
        "adj_r_squared": 1 - fraction * np.divide(len(y) - is_centered, fit.df_residual),
        "within_r_squared": 1 - squares / fit.results.uncentered_tss,
    }


def _compute_effect_estimates(fit: FixedEffectsFit, prepared: PreparedModel) -> ComputedStatistics:
    estimates = np.concatenate(normalize_effects(fit.design.effects, fit.split_effect_estimates()))
    labels = fit.design.list_effect_labels()
    return {"fixed_effect_estimates": dict(zip(labels, estimates, strict=True))}


def _compute_instrument_tests(fit: FixedEffectsFit, prepared: PreparedModel) -> ComputedStatistics:
    within, weights, endogenous = fit.within, fit.weights, fit.design.endogenous_indices
    instruments, x = within[:, fit.instrument_indices], within[:, fit.kept_indices]
    exogenous = within[:, np.setdiff1d(fit.kept_indices, endogenous)]
    excluded_count = instruments.shape[1] - exogenous.shape[1]

    def compare_fits(restricted: FloatArray, full: FloatArray, y: FloatArray) -> float:
        small, large = (_regress(each, y, weights)[0].ssr for each in (restricted, full))
        df = fit.df_residual + fit.rank - full.shape[1]
        if df <= 0:
            return math.nan
        return float((small - large) / large * df / (full.shape[1] - restricted.shape[1]))

    first_stages = [
        _regress(instruments, within[:, i], weights)[0].fittedvalues for i in endogenous
    ]
    hausman = compare_fits(x, np.column_stack([x, *first_stages]), within[:, -1])
    residuals = fit.within_residuals
    total_squares = weights @ (residuals - np.average(residuals, weights=weights)) ** 2
    sargan = len(x) * (1 - _regress(instruments, residuals, weights)[0].ssr / total_squares)
    return {
        "first_stage_f": {
            name: compare_fits(exogenous, instruments, within[:, index])
            for name, index in zip(fit.design.endogenous_names, endogenous, strict=True)
        },
        "wu_hausman": hausman,
        "wu_hausman_p": stats.f.sf(hausman, len(endogenous), fit.df_residual - len(endogenous)),
        "sargan": sargan,
        "sargan_p": stats.chi2.sf(sargan, excluded_count - len(endogenous)),
    }


STATSMODELS_HANDLERS.register(
    FixedEffectsSpec,
    StatsmodelsHandler(
        FixedEffectsFit,
        {
            SUMMARY: _compute_summary,
            SQUARES: _compute_r_squared,
            DEVIANCE: lambda fit, _: {"deviance": fit.deviance},
            EFFECTS: _compute_effect_estimates,
            INSTRUMENTS: _compute_instrument_tests,
            WALD: _compute_wald_test,
            ROBUST: partial(_compute_coefficient_table, is_robust=True),
            ROBUST_CORRELATIONS: partial(_compute_coefficient_table, is_robust=True),
        },
    ),
)

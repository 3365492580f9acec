"""Computes the requested post-fit statistics with statsmodels' default call for each."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np
from patsy import PatsyError
lazy from statsmodels.stats import anova, diagnostic, outliers_influence, stattools

from harness.engines.external.problem import Problem
from harness.engines.libraries.adapter import StatisticValues
from harness.engines.libraries.limitations import (
    KnownLimitation,
    is_glm,
    is_ill_conditioned,
    is_saturated,
    translate_known_errors,
)
from harness.engines.libraries.patsy_formula import PatsyFormula, to_default_dataframe
from harness.errors import Unsupported
from harness.formula.prepare import PreparedModel
from harness.formula.terms import Terms
from harness.models.kinds.lm import LinearSpec
from harness.models.vcov import NEWEY_WEST


@dataclass(frozen=True)
class FormulaFit:
    """statsmodels' results for a model, and a function that repeats the fit."""

    prepared: PreparedModel
    formula: PatsyFormula
    results: Any
    refit: Callable[..., Any]  # takes a `PatsyFormula`, and further arguments of `fit`

    @property
    def is_lm(self) -> bool:
        return self.prepared.model.kind is LinearSpec

    @property
    def alpha(self) -> float:
        return 1 - self.prepared.model.level

    def build_formula(self, terms: Terms) -> PatsyFormula:
        return PatsyFormula(terms, self.prepared)


def compute_post_fit_statistics(fitted: FormulaFit) -> StatisticValues:
    """Return the statistics of each group that the model of `fitted` requests.

    A group that meets a known limitation of statsmodels is omitted, and does not affect the others.
    """
    values: StatisticValues = {}
    problem = Problem(fitted.prepared)
    for group in fitted.prepared.model.groups:
        limitations = _LIMITATIONS_BY_GROUP.get(group.name, ())
        with suppress(Unsupported), translate_known_errors("statsmodels", problem, *limitations):
            values |= (
                _CALCULATOR_BY_GROUP[group.name](fitted)
                if group.name in _CALCULATOR_BY_GROUP
                else {}
            )
    return values


def _compute_intervals(fitted: FormulaFit) -> StatisticValues:
    model, bounds = fitted.prepared.model, fitted.results.conf_int(fitted.alpha)
    is_unrequested = fitted.is_lm and not (
        model.has_setting("level") or model.also & {"conf_low", "conf_high"}
    )
    translate_names = fitted.formula.translate_to_r_names
    return (
        {}
        if is_unrequested
        else {"conf_low": translate_names(bounds[0]), "conf_high": translate_names(bounds[1])}
    )


def _compute_profile_intervals(fitted: FormulaFit) -> StatisticValues:
    """Return `conf_int`, which users take as the counterpart of R's `confint`."""
    bounds = _compute_intervals(fitted)
    return {"profile_low": bounds["conf_low"], "profile_high": bounds["conf_high"]}


def _compute_anova_table(fitted: FormulaFit, anova_type: int, **columns: str) -> StatisticValues:
    """Return `columns` of `anova_lm` by statistic. statsmodels has no such table for a GLM."""
    if not fitted.is_lm or not fitted.prepared.terms.terms:
        return {}
    table = anova.anova_lm(fitted.results, typ=anova_type)
    table = table.drop("Residual")
    by_term = {
        name: fitted.formula.translate_to_r_names(table[column]) for name, column in columns.items()
    }
    # Each raw power that replaces a poly() has its own row, which R's table does not.
    r_labels = {"(Intercept)", *fitted.prepared.terms.labels}
    has_r_labels = all(each.keys() <= r_labels for each in by_term.values())
    return by_term if has_r_labels else {}


def _create_anova_calculator(anova_type: int) -> Callable[[FormulaFit], StatisticValues]:
    columns = {
        f"type{anova_type}_ss": "sum_sq",
        f"type{anova_type}_f": "F",
        f"type{anova_type}_p": "PR(>F)",
    }
    return lambda fitted: _compute_anova_table(fitted, anova_type, **columns)


def _compute_vif(fitted: FormulaFit) -> StatisticValues:
    """Return the VIFs if every term has one column, as statsmodels has no generalised VIF."""
    model, labels = fitted.results.model, fitted.prepared.terms.labels
    variance_inflation_factor = import_module(
        "statsmodels.stats.outliers_influence"
    ).variance_inflation_factor
    spans = model.data.model_spec.term_name_slices
    spans = {term: span for term, span in spans.items() if term != "Intercept"}
    if any(span.stop - span.start != 1 for span in spans.values()) or len(spans) != len(labels):
        return {}
    if model.exog.shape[1] < 2:
        return {}
    factors = {
        term: variance_inflation_factor(model.exog, span.start) for term, span in spans.items()
    }
    return {"vif": fitted.formula.translate_to_r_names(factors)}


def _compute_influence(fitted: FormulaFit) -> StatisticValues:
    ols_influence_class = outliers_influence.OLSInfluence
    influence = (
        ols_influence_class(fitted.results) if fitted.is_lm else fitted.results.get_influence()
    )
    values = {
        "standardized_residuals": influence.resid_studentized,
        "hat_values": influence.hat_matrix_diag,
        "cooks_distance": influence.cooks_distance[0],
    }
    if fitted.is_lm and len(fitted.prepared.design.y) <= _MAX_REFIT_ROWS:
        values["studentized_residuals"] = influence.resid_studentized_external
        values["dffits"] = influence.dffits[0]
    return values


_MAX_REFIT_ROWS = 2000  # statsmodels fits the model again without each row


def _compute_predictions(fitted: FormulaFit) -> StatisticValues:
    """Return the predictions for the new rows. As in typical use, no offset is passed."""
    rows = fitted.prepared.new_rows
    assert rows is not None
    new_data = to_default_dataframe(rows.frame.table.take(rows.frame.row_indices))
    table = fitted.results.get_prediction(new_data).summary_frame(alpha=fitted.alpha)
    columns = {"predictions": 0, "prediction_se": 1}
    if fitted.is_lm:
        columns |= {"mean_low": 2, "mean_high": 3, "prediction_low": 4, "prediction_high": 5}
    return {name: table.iloc[:, column].to_numpy() for name, column in columns.items()}


def _compute_robust_statistics(fitted: FormulaFit) -> StatisticValues:
    vcov, clusters = fitted.prepared.model.vcov, fitted.prepared.clusters
    assert vcov is not None
    if len(clusters) > 2:  # statsmodels supports at most two-way clustering.
        return {}
    options: StatisticValues = {"cov_type": vcov.type}
    if vcov.type == NEWEY_WEST:
        options = {"cov_type": "HAC", "cov_kwds": {"maxlags": vcov.lag}}
    elif clusters:
        groups = np.column_stack([each.codes for each in clusters]).squeeze()
        options = {"cov_type": "cluster", "cov_kwds": {"groups": groups}}
    results = fitted.refit(fitted.formula, **options)
    columns = {"std_errors": results.bse, "t_values": results.tvalues, "p_values": results.pvalues}
    return {
        f"robust_{name}": fitted.formula.translate_to_r_names(each)
        for name, each in columns.items()
    }


def _compute_nested_test(fitted: FormulaFit) -> StatisticValues:
    """Return the test from `anova_lm` of both fits. statsmodels has no such test for GLMs."""
    nested_model = fitted.prepared.versus
    if nested_model is None or not fitted.is_lm or nested_model.design.offset is not None:
        return {}
    if not nested_model.design.names:  # statsmodels needs a term.
        return {}
    fits = fitted.results, fitted.refit(fitted.build_formula(nested_model.terms))
    table = anova.anova_lm(*sorted(fits, key=lambda results: -results.df_resid))
    return {"nested_statistic": table["F"].iloc[1], "nested_p_value": table["Pr(>F)"].iloc[1]}


def _compute_residual_tests(fitted: FormulaFit) -> StatisticValues:
    if not fitted.is_lm:
        return {}
    residuals, x = fitted.results.resid, fitted.results.model.exog
    values = {"durbin_watson": stattools.durbin_watson(residuals)}
    has_constant = ((np.ptp(x, axis=0) == 0) & (x[0] != 0)).any()
    if has_constant and x.shape[1] > 1:
        test = diagnostic.het_breuschpagan(residuals, x)
        values |= {"breusch_pagan": test[0], "breusch_pagan_p": test[1]}
    return values


_ANOVA_LIMITATIONS = (
    KnownLimitation(ValueError, "", is_saturated),
    KnownLimitation(ValueError, "asymptotically non-normal", is_ill_conditioned),
)
_LIMITATIONS_BY_GROUP = frozendict(
    {
        **dict.fromkeys(("squares", "anova", "type2", "type3"), _ANOVA_LIMITATIONS),
        # statsmodels takes square roots of the observed information's weights, some negative.
        "influence": (KnownLimitation(np.linalg.LinAlgError, "SVD did not converge", is_glm),),
        "robust": (
            KnownLimitation(ZeroDivisionError, "", is_saturated),
            KnownLimitation(np.linalg.LinAlgError, "", is_ill_conditioned),
        ),
        "prediction": (
            KnownLimitation(
                PatsyError, "outside the outermost knots", lambda problem: "bs(" in problem.formula
            ),
        ),
    }
)
_CALCULATOR_BY_GROUP: frozendict[str, Callable[[FormulaFit], StatisticValues]] = frozendict(
    {
        "summary": _compute_intervals,
        "squares": lambda fitted: _compute_anova_table(fitted, 1, anova_ss="sum_sq"),
        "anova": lambda fitted: _compute_anova_table(fitted, 1, anova_f="F", anova_p="PR(>F)"),
        "type2": _create_anova_calculator(2),
        "type3": _create_anova_calculator(3),
        "vif": _compute_vif,
        "fitted": lambda fitted: {"fitted": fitted.results.fittedvalues},
        "influence": _compute_influence,
        "prediction": _compute_predictions,
        "robust": _compute_robust_statistics,
        "profile": _compute_profile_intervals,
        "nested": _compute_nested_test,
        "assumptions": _compute_residual_tests,
    }
)

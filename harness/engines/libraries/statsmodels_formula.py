"""The `statsmodels-formula` engine: `smf.ols`, `smf.wls`, `smf.glm` and `smf.probit`."""

import warnings
from importlib import import_module
from typing import Any

import numpy as np
lazy from statsmodels.genmod import families
lazy from statsmodels.tools import eval_measures

from harness.data.table import CategoricalColumn
from harness.engines.external.problem import Problem
from harness.engines.libraries.limitations import (
    KnownLimitation,
    is_glm,
    is_ill_conditioned,
    is_separated,
    translate_known_errors,
)
from harness.engines.libraries.patsy_formula import PatsyFormula, to_default_dataframe
from harness.engines.libraries.statsmodels_post_fit import FormulaFit, compute_post_fit_statistics
from harness.engines.statsmodels.families import build_statsmodels_family
from harness.errors import Unsupported
from harness.formula.design import Design
from harness.formula.prepare import PreparedModel
from harness.models.families import Family
from harness.models.kinds.glm import GlmSpec
from harness.models.kinds.lm import LinearSpec
from harness.models.kinds.predictions import PredictionsSpec

# For each statistic, the attribute of statsmodels' results that contains it.
_COEFFICIENT_ATTRIBUTES = frozendict(
    {
        "coefficients": "params",
        "std_errors": "bse",
        "t_values": "tvalues",
        "p_values": "pvalues",
    }
)
_COMMON_ATTRIBUTES = frozendict(
    {
        "n": "nobs",
        "df_residual": "df_resid",
        "log_likelihood": "llf",
        "aic": "aic",
        "bic": "bic",
    }
)
_GLM_ATTRIBUTES = _COMMON_ATTRIBUTES | {
    "deviance": "deviance",
    "null_deviance": "null_deviance",
    "dispersion": "scale",
    "pearson_chi2": "pearson_chi2",
    "residuals": "resid_response",
    "deviance_residuals": "resid_deviance",
    "pearson_residuals": "resid_pearson",
}
_LM_ATTRIBUTES = _COMMON_ATTRIBUTES | {
    "residual_mse": "mse_resid",
    "sse": "ssr",
    "r_squared": "rsquared",
    "adj_r_squared": "rsquared_adj",
    "f_statistic": "fvalue",
}
_ATTRIBUTES_BY_FUNCTION = frozendict(
    ols=_LM_ATTRIBUTES, wls=_LM_ATTRIBUTES, glm=_GLM_ATTRIBUTES, probit=_COMMON_ATTRIBUTES
)
_LIMITATIONS = (
    # statsmodels' IRLS has no step halving, so it stops when a mean leaves the family's range.
    KnownLimitation(ValueError, "estimation infeasible", is_glm),
    KnownLimitation(ValueError, "The first guess on the deviance function", is_glm),
    KnownLimitation(np.linalg.LinAlgError, "", is_ill_conditioned),
    KnownLimitation(np.linalg.LinAlgError, "", is_separated),
)


def fit(prepared: PreparedModel) -> dict[str, Any]:
    """Return the statistics of `prepared` from statsmodels' formula API, with its defaults.

    Raises `Unsupported` if no function fits the model, or on a known limitation.
    """
    design, spec = prepared.design, prepared.model.spec
    if isinstance(spec, PredictionsSpec):
        return _score_predictions(design)
    if not design.names:
        raise Unsupported("statsmodels needs a term")
    formula = PatsyFormula(prepared.terms, prepared)
    match spec:
        case LinearSpec():
            function, options, fit_options = _build_lm_call(design)
        case GlmSpec():
            function, options, fit_options = _build_glm_call(design, spec.family)
        case _:
            raise Unsupported(f"the adapter has no call for {spec.name} models")
    data = to_default_dataframe(design.frame.table.take(design.frame.row_indices))

    def fit_formula(formula: PatsyFormula, **extra_options: Any) -> Any:
        return formula.build_model(function, data, **options).fit(**fit_options, **extra_options)

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        import_module("statsmodels.formula.api")  # Its import adds warning filters.
        warnings.simplefilter("ignore")
        with translate_known_errors(f"smf.{function}", Problem(prepared), *_LIMITATIONS):
            results = fit_formula(formula)
            values = {
                name: getattr(results, a) for name, a in _ATTRIBUTES_BY_FUNCTION[function].items()
            }
        for name, attribute in _COEFFICIENT_ATTRIBUTES.items():
            values[name] = formula.translate_to_r_names(getattr(results, attribute))
        values |= compute_post_fit_statistics(FormulaFit(prepared, formula, results, fit_formula))
    if isinstance(spec, GlmSpec) and spec.family.name == "negative.binomial":
        values["theta"] = 1 / results.family.alpha
    return values


def _score_predictions(design: Design) -> dict[str, float]:
    if design.weights is not None:
        raise Unsupported("statsmodels' eval_measures.mse takes no weights")
    return {name: getattr(eval_measures, name)(design.y, design.offset) for name in ("mse", "rmse")}


# The function's name, its keyword arguments, and those of `fit`.
type _Call = tuple[str, dict[str, Any], dict[str, Any]]


def _build_lm_call(design: Design) -> _Call:
    if design.offset is not None:
        raise Unsupported("smf.ols has no offset")
    return ("ols", {}, {}) if design.weights is None else ("wls", {"weights": design.weights}, {})


def _build_glm_call(design: Design, family: Family) -> _Call:
    weights, trials = design.weights, design.frame.trials
    if weights is not None and trials is not None:  # statsmodels counts the trials itself
        weights = weights / np.where(trials > 0, trials, 1)
    is_plain = weights is None and design.offset is None and np.isin(design.y, (0, 1)).all()
    is_labelled = isinstance(design.frame.variables[0], CategoricalColumn)
    if (family.name, family.link) == ("binomial", "probit") and is_plain and not is_labelled:
        return "probit", {}, {"disp": False}
    options = {"family": _build_family(family), "var_weights": weights, "offset": design.offset}
    return "glm", options, {"scale": "X2"} if family.name.startswith("quasi") else {}


def _build_family(family: Family) -> Any:
    """Return statsmodels' `family`. A theta or Tweedie link that R derives keeps its default."""
    if family.var_power and family.name == "tweedie" and family.link_power == 1 - family.var_power:
        return families.Tweedie(var_power=family.var_power)
    return build_statsmodels_family(
        family, 1.0 if family.estimates_theta else family.theta or np.inf
    )

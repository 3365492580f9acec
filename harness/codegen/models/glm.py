"""The code for a generalised linear model: `smf.glm` in Python, and `glm` or `glm.nb` in R."""

from collections.abc import Iterator

import numpy as np

from harness.codegen.datasets import format_python_literal
from harness.codegen.fit_code import FitCode, FitMethod
from harness.codegen.input_code import parenthesize_operand
from harness.codegen.r_regression import RRegressionScript
from harness.codegen.registry import CODE_GENERATORS
from harness.codegen.regression import RegressionCodeGenerator
from harness.codegen.statistic_code import (
    ScoredRows,
    StatisticCodeGenerator,
    StatisticExpression,
    build_expressions,
)
from harness.data.code_formatting import format_comment
from harness.engines.protocol import ReferenceResult
from harness.engines.statsmodels.families import generate_family_code
from harness.formula.prepare import PreparedModel
from harness.formula.r_translation import format_r_call
from harness.models.case import Model
from harness.models.families import Family
from harness.models.kinds.glm import PEARSON_INFLUENCE_VERSION, GlmSpec
from harness.statistics.code_template import Code
from harness.statistics.placeholders import DATA, FIT

_CONVERGENCE_FUNCTION = """\
# By default the fit stops early, which can change the last digits that R prints. A smaller
# epsilon would also change which columns are aliased, so it is restarted until it converges.
converged <- function(first, restarts = {restart_count}) {{
  fit <- first
  for (i in seq_len(restarts)) {{
    start <- replace(coef(fit), is.na(coef(fit)), 0)
    fit <- suppressWarnings(update(fit, start = start))
    if (isTRUE(all.equal(coef(fit)[start != 0], start[start != 0], tolerance = 1e-13))) break
  }}
  fit$call <- first$call
  fit
}}"""


def _get_family(model: Model) -> Family:
    return GlmSpec.narrow(model.spec).family


def _has_infinite_theta(reference: ReferenceResult) -> bool:
    """Return whether a negative binomial fit has degenerated to a Poisson fit."""
    theta = reference.quantities.get("theta")
    return theta is not None and theta.is_undefined


def _describe_poisson_limit(reference: ReferenceResult) -> str:
    return f"This is a Poisson fit: {reference.quantities['theta'].undefined_reason}."


class GlmFitCode(FitCode):
    """A fit by iteratively reweighted least squares."""

    has_offset_argument = True

    def build_constructor(self) -> tuple[str, list[Code]]:
        family, inputs = _get_family(self.model), self.inputs
        theta = family.theta or (np.inf if _has_infinite_theta(self.reference) else 1)
        arguments = [Code(t"family={generate_family_code(family, theta)}")]
        if inputs.offset:
            arguments.append(Code(t"offset={inputs.offset}"))
        if inputs.weights:
            arguments.append(Code(t"var_weights={inputs.weights}"))
        return "smf.glm", arguments

    def build_fit_options(self) -> dict[str, str]:
        family, options = _get_family(self.model), {}
        if family.estimates_dispersion:
            if family.name.startswith("quasi") or family.theta:
                options["scale='X2'"] = "R estimates the dispersion here; statsmodels would take 1."
            reason = "With an estimated dispersion R tests with t; statsmodels, with z."
            options["use_t=True"] = reason
        return options

    def generate_fit_methods(self) -> Iterator[FitMethod]:
        family, coefficients = _get_family(self.model), self.reference.quantities["coefficients"]
        estimates_theta = family.estimates_theta and not _has_infinite_theta(self.reference)
        helper = "fit_theta" if estimates_theta else ""
        # The default tolerance may suffice for this fit, and yet stop too early in a fold.
        if coefficients.undefined_reason or self.model.folds is None:
            yield FitMethod(helper)
        if coefficients.undefined_reason:
            yield FitMethod(helper, "tol=1e-13, maxiter=500")
        reason = "These are R's converged estimates. By default both programs stop a little early."
        for function in (helper, helper or "fit_scaled"):
            yield FitMethod(function, "tol_criterion='params', tol=1e-10, maxiter=500", reason)
        if self.design.names:
            estimates = np.nan_to_num(coefficients.values, posinf=0, neginf=0)
            start = format_python_literal(estimates[np.argsort(self.column_order)].tolist())
            reason = "statsmodels does not reach R's estimates by itself, so it starts from them."
            yield FitMethod(helper, f"start_params={start}, maxiter=1", reason)

    def generate_comments(self) -> Iterator[str]:
        family = _get_family(self.model)
        if self.inputs.offset:
            yield "A formula has no offset() here, and predict() must be given the offset again."
        if self.inputs.weights:
            yield "R's weights are var_weights. freq_weights would add degrees of freedom."
        yield from self.build_fit_options().values()
        if _has_infinite_theta(self.reference):
            yield _describe_poisson_limit(self.reference)
        elif family.name == "negative.binomial":
            yield "statsmodels' alpha is 1 / theta." + " R estimates it." * family.estimates_theta

    def generate_attribute_lines(self, rows_name: str) -> Iterator[Code]:
        if self.inputs.response.trials and self.model.weights is not None:
            trials = parenthesize_operand(self.inputs.response.trials).render({DATA: rows_name})
            comment = "# R's likelihood tells trials from weights"
            yield Code(t"{FIT}.trials = {trials}[{FIT}.fittedvalues.index]  {comment}")
        if _has_infinite_theta(self.reference):
            yield Code(t"{FIT}.theta = np.inf")
        if self.model.r_version >= PEARSON_INFLUENCE_VERSION:
            yield Code(t"{FIT}.pearson_influence = True  # rstandard() and others, as from R 4.6")


class GlmStatisticCodeGenerator(StatisticCodeGenerator):
    """The statistics of a `glm` or `glm.nb` fit."""

    summary_scalars = frozenset(
        {"deviance", "df_residual", "null_deviance", "df_null", "dispersion", "aic", "theta"}
    )
    has_link = True
    stops_early_in_r = True

    def __init__(self, fit: FitCode, versus: FitCode | None) -> None:
        super().__init__(fit, versus)
        self.comparison_statistic = "deviance"
        if _get_family(self.model).estimates_theta:
            self.comparison_function = "compare_likelihoods"
            self.comparison_statistic, self.comparison_scale = "log_likelihood", 2
            self.comparison_columns = "LR stat.", "Pr(Chi)"

    @property
    def summary_code(self) -> Code:
        has_no_aic = self.fit.reference.quantities["aic"].is_undefined
        return Code(t"glm_summary({FIT}{', has_aic=False' * has_no_aic})")

    def build_training_rows(self) -> ScoredRows:
        weights = self.inputs.weights and Code(t"{FIT}.model.var_weights")
        return ScoredRows(Code(t"{FIT}.model.endog"), Code(t"{FIT}.fittedvalues"), weights)

    def build_overrides(self) -> dict[str, StatisticExpression]:
        overrides = build_expressions(
            log_likelihood=t"log_lik({FIT})[0]",
            aic=t"aic({FIT})",
            bic=t"aic({FIT}, k=np.log({len(self.fit.design.y)}))",
        )
        if _get_family(self.model).theta:
            overrides |= build_expressions(theta=t"1 / {FIT}.family.alpha")
        return overrides


class GlmRScript(RRegressionScript):
    """A call of `glm` or `glm.nb`, restarted until it converges."""

    coefficient_settings = ("start",)

    def format_fit_call(self, prepared: PreparedModel, arguments: dict[str, str]) -> str:
        if _has_infinite_theta(self.reference):
            arguments = arguments | {"family": f'poisson(link = "{_get_family(self.model).link}")'}
        return format_r_call(prepared, arguments)

    def wrap_fit_call(self, call: str) -> str:
        return f"converged({call})"

    def format_training_rows(self) -> str:
        return "list(y = fit$y, predicted = fitted(fit), w = weights(fit))"

    def generate_setup_lines(self) -> Iterator[str]:
        yield from super().generate_setup_lines()
        diverges = self.reference.quantities["coefficients"].undefined_reason
        yield _CONVERGENCE_FUNCTION.format(restart_count=10 if diverges else 500)
        if _has_infinite_theta(self.reference):
            yield format_comment(_describe_poisson_limit(self.reference))

    def format_anova_test(self) -> str:
        family = _get_family(self.model)
        if family.estimates_theta:
            return ""
        return ', test = "F"' if family.estimates_dispersion else ', test = "Chisq"'

    def build_value_code(self) -> dict[str, str]:
        if _has_infinite_theta(self.reference):  # An infinite theta still counts as a parameter.
            return {"theta": "Inf", "aic": "AIC(fit) + 2", "bic": "BIC(fit) + log(nobs(fit))"}
        theta = _get_family(self.model).theta
        return {"theta": str(theta)} if theta else {}

    def build_table_code(self) -> dict[str, str]:
        level, tables = self.model.level, super().build_table_code()
        tables["conf_low"] = tables["conf_high"] = f"confint.default(fit, level = {level})"
        tables["profile_low"] = tables["profile_high"] = f"confint(fit, level = {level})"
        if _get_family(self.model).estimates_dispersion:
            tables["type2_f"] = 'car::Anova(fit, test.statistic = "F")'
            tables["type3_f"] = 'car::Anova(fit, type = 3, test.statistic = "F")'
        return tables


CODE_GENERATORS.register(
    GlmSpec, RegressionCodeGenerator(GlmFitCode, GlmStatisticCodeGenerator, GlmRScript)
)

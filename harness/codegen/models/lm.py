"""The code for a linear model: `smf.ols` or `smf.wls` in Python, and `lm` in R."""

from collections.abc import Iterator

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
from harness.formula.prepare import PreparedModel
from harness.formula.r_translation import format_r_call
from harness.models.kinds.lm import LinearSpec
from harness.statistics.code_template import Code
from harness.statistics.placeholders import DATA, FIT


class LinearFitCode(FitCode):
    """A least-squares fit."""

    has_offset_argument = False

    def build_constructor(self) -> tuple[str, list[Code]]:
        weights = self.inputs.weights
        arguments = [Code(t"weights={weights}")] if weights else []
        if not self.design.has_intercept:
            arguments.append(Code("hasconst=False"))
        return "smf.wls" if weights else "smf.ols", arguments

    def generate_fit_methods(self) -> Iterator[FitMethod]:
        yield FitMethod()
        reason = "The columns differ too much in size for the plain fit."
        yield FitMethod("fit_scaled", reason=reason)

    def generate_comments(self) -> Iterator[str]:
        if not self.design.has_intercept:
            yield "R measures R-squared about zero, even if the columns add up to a constant."


class LinearStatisticCodeGenerator(StatisticCodeGenerator):
    """The statistics of a least-squares fit, whose response has had any offset subtracted."""

    summary_scalars = frozenset(
        {"sigma", "df_residual", "r_squared", "adj_r_squared", "f_statistic", "f_p_value"}
    )
    comparison_statistic = "sse"

    @property
    def summary_code(self) -> Code:
        return Code(t"lm_summary({FIT})")

    @property
    def subtracted_offset(self) -> Code:
        return self.inputs.offset.bind({DATA: self.fitted_rows})

    def build_training_rows(self) -> ScoredRows:
        observed, predicted = Code(t"{FIT}.model.endog"), Code(t"{FIT}.fittedvalues")
        if self.inputs.offset:
            offset = parenthesize_operand(self.inputs.offset).bind({DATA: self.fitted_rows})
            observed, predicted = (Code(t"({each} + {offset})") for each in (observed, predicted))
        return ScoredRows(observed, predicted, self.inputs.weights and Code(t"{FIT}.model.weights"))

    def build_overrides(self) -> dict[str, StatisticExpression]:
        total_weight = t"{FIT}.model.weights.sum()" if self.inputs.weights else t"{FIT}.nobs"
        comment = "R counts sigma as a parameter"
        return build_expressions(
            mse=t"{FIT}.ssr / {total_weight}",
            rmse=t"np.sqrt({FIT}.ssr / {total_weight})",
            sse=t"{FIT}.ssr",
            residuals=t"{FIT}.resid",
            residual_mse=t"{FIT}.mse_resid",
            sigma=t"np.sqrt({FIT}.mse_resid)",
        ) | {
            "aic": StatisticExpression(Code(t"{FIT}.aic + 2"), comment=comment),
            "bic": StatisticExpression(Code(t"{FIT}.bic + np.log({FIT}.nobs)"), comment=comment),
        }


class LinearRScript(RRegressionScript):
    """A call of `lm`."""

    def format_fit_call(self, prepared: PreparedModel, arguments: dict[str, str]) -> str:
        return format_r_call(prepared, arguments)

    def format_training_rows(self) -> str:
        weights = "weights(fit)" if "weights" in self.arguments else "rep(1, nobs(fit))"
        return f"list(y = model.response(fit$model), predicted = fitted(fit), w = {weights})"


CODE_GENERATORS.register(
    LinearSpec, RegressionCodeGenerator(LinearFitCode, LinearStatisticCodeGenerator, LinearRScript)
)

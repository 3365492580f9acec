"""The lesson for an `lm`: the least-squares fit, its prediction MSE and its residual MSE."""

import keyword
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from harness.data.table import FloatArray
from harness.diagnosis.rules.arithmetic_errors import format_divisor_advice
from harness.formula.python_translation import format_number_literal
from harness.models.case import Case
from harness.models.kinds.lm import LinearSpec
from harness.teaching import fitting_steps, mse_steps, row_tables, snippets, validation_steps
from harness.teaching.document import (
    Block,
    FractionExpression,
    Lesson,
    MseDefinition,
    PlotBlock,
    Section,
    TermDefinition,
    build_result_equation,
)
from harness.teaching.formatting import format_decimal, join_with_and
from harness.teaching.lesson_fit import LessonFit, LessonFits
from harness.teaching.registry import LESSON_FIT_CLASSES

_MIN_RESIDUAL_PLOT_ROWS = 8


class LinearLessonFit(LessonFit):
    """An `lm` fit: a constant, a straight line or a multiple regression."""

    default_statistic = "residual_mse"

    @cached_property
    def constant_prediction(self) -> float | None:
        is_mean = self.design.names == ("(Intercept)",) and self.design.offset is None
        return self["coefficients"] if is_mean else None

    @cached_property
    def holdout_predictions(self) -> FloatArray | None:
        """The hold-out predictions; None if rounding error makes their MSE miss `test_mse`."""
        if (test := self.prepared.test) is None:
            return None
        errors = test.y_minus_offset - test.x @ np.nan_to_num(self.values("coefficients"))
        mse = np.average(errors**2, weights=test.weights_or_ones)
        return test.y - errors if abs(mse - self["test_mse"]) <= 1e-7 * mse else None

    def get_display_name(self, statistic: str) -> str:
        name = super().get_display_name(statistic)
        return "prediction MSE" if name == "MSE" and self.constant_prediction is None else name

    def format_divisor_advice(self, statistic: str) -> str:
        return format_divisor_advice(self, statistic) if statistic == "residual_mse" else ""

    def build_lesson(
        self, case: Case, fits: LessonFits, statistic_names: tuple[str, ...]
    ) -> Lesson:
        statistic_text = self.format_statistic_names(statistic_names)
        answer = [self.describe_statistic(name) for name in statistic_names]
        residual_note = ". R's word for it is “residual”."
        if self.constant_prediction is not None:
            question = (
                f"Which one number predicts {self.response_name} best? "
                f"Find it, and its {statistic_text}."
            )
            answer.insert(
                0, f"the best constant is {self.format_value('rmse', self.constant_prediction)}"
            )
            steps = [
                Section("Choose the constant", list(fitting_steps.build_constant_fit_blocks(self)))
            ]
            steps += mse_steps.build_mse_sections(fits, f" (read “y hat”){residual_note}")
            steps.append(fitting_steps.build_optimal_constant_section(self))
        else:
            question = fitting_steps.format_question(self, statistic_text)
            model, build_fit_blocks = (
                ("line", fitting_steps.build_line_fit_blocks)
                if self.is_line
                else ("model", fitting_steps.build_regression_blocks)
            )
            steps = [Section(f"Fit the {model}", list(build_fit_blocks(self)))]
            has_residual_plot = len(self.errors) >= _MIN_RESIDUAL_PLOT_ROWS and bool(
                self.loss_fractions.any()
            )
            steps += mse_steps.build_mse_sections(
                fits, residual_note, *[PlotBlock("errors", fits)] * has_residual_plot
            )
        steps.append(
            Section(f"Or divide by n − {self.rank}", list(_build_residual_mse_blocks(self)))
        )
        steps += validation_steps.build_validation_sections(self, statistic_names)
        steps.append(
            Section("Mind the units", list(mse_steps.build_unit_blocks(self, statistic_names)))
        )
        steps.append(
            Section(mse_steps.TOOL_DEFINITIONS_TITLE, list(_build_tool_definition_blocks(self)))
        )
        steps.append(
            Section(snippets.SECTION_TITLE, list(_build_script_blocks(case, self, statistic_names)))
        )
        plot = PlotBlock("squares", fits)
        return Lesson(
            question,
            row_tables.build_data_blocks(fits),
            plot,
            steps,
            f"{join_with_and(answer)}.",
        )


LESSON_FIT_CLASSES.register(LinearSpec, LinearLessonFit)


def _build_tool_definition_blocks(fit: LessonFit) -> Iterator[Block]:
    is_weighted, rank = fit.is_weighted, fit.rank
    yield (
        "Two tools can print different “MSE”s for one fit, and both be right: look at what "
        f"each divides by. Below, {mse_steps.describe_variables(fit)}, and fit is the fitted model."
    )
    statsmodels_code = f"fit.ssr / {'w.sum()' if is_weighted else 'fit.nobs'}"
    yield mse_steps.build_mse_definition(
        fit, {"R": snippets.format_r_mse(fit), "statsmodels": statsmodels_code}
    )
    # statsmodels counts rows of weight zero, so its other lines would print other values.
    has_no_zero_weights = fit.weights.all()
    if fit["df_residual"]:
        lines = {"R": "sigma(fit)^2"} | (
            {"statsmodels": "fit.mse_resid"} if has_no_zero_weights else {}
        )
        value = format_decimal(fit["residual_mse"])
        yield MseDefinition("residual MSE", f"SSE / (n − {rank})", value, lines)
    if fit.design.has_intercept and fit.design.offset is None and rank > 1 and has_no_zero_weights:
        total = fit.compute_total_sum_of_squares(is_centered=True)
        yield (
            "statsmodels has two more with “mse” in their names, and neither measures this "
            f"model's errors. Both start from the total sum of squares, {format_decimal(total)}, "
            "which is the SSE of predicting the mean for every row."
        )
        value = format_decimal(max(0, total - fit["sse"]) / (rank - 1))
        lines = {"statsmodels": "fit.mse_model"}
        yield MseDefinition("model mean square", f"(total − SSE) / {rank - 1}", value, lines)
        value = format_decimal(total / (fit["n"] - 1))
        lines = ({} if is_weighted else {"R": "var(y)"}) | {"statsmodels": "fit.mse_total"}
        yield MseDefinition("total mean square", "total / (n − 1)", value, lines)


def _build_residual_mse_blocks(fit: LessonFit) -> Iterator[Block]:
    row_count, rank, df = fit["n"], fit.rank, fit["df_residual"]
    model = "line" if fit.is_line else "model" if fit.constant_prediction is None else "constant"
    if fit.is_weighted:
        yield f"Write n for the number of rows with a weight above zero. Here n = {row_count:,.0f}."
    overfit_note = (
        f"The {model} was chosen to suit these very rows, so its errors tend to be too small. "
    )
    yield TermDefinition(
        overfit_note
        * bool(rank)
        + f"Each fitted number uses up one row's worth of information, and the "
        f"{model} has {rank}. What is left is called the ",
        "degrees of freedom",
        f": n − {rank} = {row_count:,.0f} − {rank} = {df:,.0f}.",
    )
    weight_clause = " in a row of weight 1" if fit.is_weighted else ""
    yield TermDefinition(
        "Dividing the SSE by that gives the ",
        "residual MSE",
        ". It estimates σ² (“sigma squared”), the variance of y about the true "
        f"{model}{weight_clause}.",
    )
    if df:
        steps = (
            FractionExpression("SSE", f"n − {rank}"),
            FractionExpression(format_decimal(fit["sse"]), f"{df:,.0f}"),
        )
        yield build_result_equation("residual MSE", *steps, value=fit["residual_mse"])
    else:
        yield f"Here {fit.describe_statistic('residual_mse')}."


def _build_script_blocks(
    case: Case, fit: LessonFit, statistic_names: tuple[str, ...]
) -> Iterator[Block]:
    code_by_statistic = {"mse": snippets.format_r_mse(fit), "residual_mse": "sigma(fit)^2"}
    yield from snippets.build_code_blocks(
        "R", snippets.generate_r_snippet(case, fit, statistic_names, code_by_statistic)
    )
    export_hint = "For this model in Python, use the command “r-parity export”."
    yield from snippets.build_code_blocks("Python", _generate_python_snippet(fit)) or [export_hint]


def _generate_python_snippet(fit: LessonFit) -> Iterator[str]:
    """Yield statsmodels code for `fit`, only for numeric columns on which `ols` matches R."""
    terms, design = fit.prepared.terms, fit.design
    names = [terms.names[0], *terms.labels]
    max_magnitudes = design.max_magnitudes[: len(design.names)]
    are_identifiers = all(
        snippets.IDENTIFIER_PATTERN.fullmatch(n) and not keyword.iskeyword(n) for n in names
    )
    if not (are_identifiers and design.names == ("(Intercept)", *terms.labels)):
        return
    is_ordinary_fit = not (fit.is_weighted or fit.reference.aliased) and design.offset is None
    is_short = len(names) * len(design.y) <= snippets.MAX_INLINE_CELLS
    if not (is_ordinary_fit and is_short) or max_magnitudes.max() > 1e5 * max_magnitudes.min():
        return
    yield from ("import pandas as pd", "import statsmodels.formula.api as smf", "")
    yield "d = pd.DataFrame({"
    for name, values in zip(names, [design.y, *design.x.T[1:]], strict=True):
        yield snippets.format_wrapped_cells(
            f'    "{name}": [', map(format_number_literal, values.tolist()), "],"
        )
    yield from ("})", f'fit = smf.ols("{names[0]} ~ {" + ".join(names[1:]) or 1}", d).fit()')
    yield "print(fit.params)"
    yield from snippets.format_annotated_line(fit, "mse", "print((fit.resid ** 2).mean())")
    yield from snippets.format_annotated_line(fit, "residual_mse", "print(fit.mse_resid)")

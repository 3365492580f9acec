"""The lesson for a case that supplies its predictions, so that no model is fitted."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from harness.data.table import Column, FloatArray
from harness.formula.python_translation import format_number_literal
from harness.models.case import Case
from harness.models.kinds.predictions import PredictionsSpec
from harness.teaching import document, fitting_steps, mse_steps, row_tables, snippets
from harness.teaching.document import Block, Lesson, PlotBlock, Section, TableBlock
from harness.teaching.formatting import join_with_and
from harness.teaching.lesson_fit import LessonFit, LessonFits, find_best_fits
from harness.teaching.registry import LESSON_FIT_CLASSES


class PredictionsLessonFit(LessonFit):
    """One set of a case's predictions, which is stored as the design's offset."""

    default_statistic, response_name = "mse", "value"

    @property
    def predicted(self) -> FloatArray:
        """The input values themselves, which avoids the rounding error of y - residuals."""
        assert self.design.offset is not None
        return self.design.offset

    @cached_property
    def predictors(self) -> dict[str, Column]:
        return {}

    @cached_property
    def constant_prediction(self) -> float | None:
        is_constant = len(self.predicted) > 1 and not np.ptp(self.predicted)
        return float(self.predicted[0]) if is_constant else None

    def build_lesson(
        self, case: Case, fits: LessonFits, statistic_names: tuple[str, ...]
    ) -> Lesson:
        displayed_fits = fits[: row_tables.MAX_DISPLAYED_MODELS]
        best_fits = find_best_fits(fits)
        statistic_text = self.format_statistic_names(statistic_names)
        question = f"How far off are these predictions? Find their {statistic_text}."
        answer = join_with_and(map(self.describe_statistic, statistic_names))
        steps = list(mse_steps.build_mse_sections(displayed_fits, " (read “y hat”)."))
        if len(fits) > 1:
            better = "better" if len(fits) == 2 else "best"
            ranked_fits = sorted(fits, key=lambda fit: fit["mse"])
            outcome = "tie" if best_fits[1:] else f"is {better}"
            conclusion = f"{join_with_and(fit.title for fit in best_fits)} {outcome}"
            question = f"Which model predicts {better}, by its {statistic_text}?"
            scores = (
                fit.describe_statistic("mse")
                for fit in ranked_fits[: row_tables.MAX_DISPLAYED_MODELS]
            )
            answer = f"{conclusion}: {join_with_and(scores)}"
            steps.append(
                Section("Compare the models", list(_build_ranking_blocks(ranked_fits, conclusion)))
            )
        steps += map(
            fitting_steps.build_optimal_constant_section,
            [fit for fit in fits if fit.constant_prediction is not None][:1],
        )
        steps.append(
            Section(
                "Mind the units", list(mse_steps.build_unit_blocks(best_fits[0], statistic_names))
            )
        )
        steps.append(
            Section(
                mse_steps.TOOL_DEFINITIONS_TITLE, list(_build_tool_definition_blocks(best_fits[0]))
            )
        )
        steps.append(Section(snippets.SECTION_TITLE, _build_script_blocks(displayed_fits)))
        aligned_fits = [
            fit for fit in displayed_fits if np.array_equal(fit.row_numbers, self.row_numbers)
        ]
        prediction_columns = [(fit.title or "predicted", fit.predicted) for fit in aligned_fits]
        data = row_tables.build_data_blocks(
            fits, [("observed", self.observed), *prediction_columns]
        )
        return Lesson(question, data, PlotBlock("crosses", displayed_fits), steps, f"{answer}.")


LESSON_FIT_CLASSES.register(PredictionsSpec, PredictionsLessonFit)


def _build_ranking_blocks(ranked_fits: LessonFits, conclusion: str) -> Iterator[Block]:
    mses = row_tables.build_numeric_column("MSE", [fit["mse"] for fit in ranked_fits], "key")
    yield TableBlock(
        [document.TableColumn("model", [fit.label for fit in ranked_fits], "label"), mses]
    )
    yield f"A lower MSE means closer predictions, so {conclusion}."
    worst = ranked_fits[-1]
    if (max_fraction := worst.loss_fractions.max()) > 0.5 and len(worst.loss_fractions) > 2:
        yield (
            f"Row {worst.row_numbers[worst.loss_fractions.argmax()]} alone makes "
            f"{max_fraction:.1%} of the SSE of {worst.title}. Squaring punishes a large error."
        )


def _build_tool_definition_blocks(fit: LessonFit) -> Iterator[Block]:
    names = mse_steps.describe_variables(fit)
    yield f"For predictions that are given, the tools all mean the same. Below, {names}."
    lines = {"R": snippets.format_r_mean("(y - y_hat)^2", "w" * fit.is_weighted)}
    lines |= {} if fit.is_weighted else {"statsmodels": "eval_measures.mse(y, y_hat)"}
    yield mse_steps.build_mse_definition(fit, lines)


def _build_script_blocks(fits: LessonFits) -> list[Block]:
    if sum(2 * len(fit.errors) for fit in fits) > snippets.MAX_INLINE_CELLS:
        return ["The data is too long to type. The command “r-parity export” writes the code."]
    return snippets.build_code_blocks(
        "R", _generate_snippet(fits, is_r=True)
    ) + snippets.build_code_blocks("Python", _generate_snippet(fits))


def _generate_snippet(fits: LessonFits, *, is_r: bool = False) -> Iterator[str]:
    def format_assignment(name: str, values: Iterable[float]) -> str:
        if is_r:
            return snippets.format_wrapped_cells(
                f"{name} <- c(", map(format_number_literal, map(float, values)), ")"
            )
        # Write values from 1e8 as floats, because an int64 array can overflow when squared.
        cells = (format_number_literal(v) if abs(v) < 1e8 else repr(v) for v in map(float, values))
        return snippets.format_wrapped_cells(f"{name} = np.array([", cells, "])")

    yield from () if is_r else ("import numpy as np", "")
    previous = None
    for number, fit in enumerate(fits, 1):
        suffix = fit.label if snippets.IDENTIFIER_PATTERN.fullmatch(fit.label) else number
        name = f"predicted_{suffix}" if fit.label else "predicted"
        yield from [""] * (number > 1)
        if previous is None or not np.array_equal(fit.row_numbers, previous.row_numbers):
            yield format_assignment("observed", fit.observed)
            yield from [format_assignment("w", fit.weights)] if fit.is_weighted else []
        yield format_assignment(name, fit.predicted)
        if is_r:
            line = snippets.format_r_mean(f"(observed - {name})^2", "w" * fit.is_weighted)
        elif fit.is_weighted:
            line = f"print(np.average((observed - {name}) ** 2, weights=w))"
        else:
            line = f"print(np.mean((observed - {name}) ** 2))"
        yield from snippets.format_annotated_line(fit, "mse", line)
        previous = fit

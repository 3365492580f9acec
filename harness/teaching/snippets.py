"""Short code snippets for lessons. `harness.codegen` generates complete scripts."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from harness.data.code_formatting import format_comment, format_wrapped_list
from harness.data.r_formatting import format_r_name
from harness.data.table import CategoricalColumn, Column, NumericColumn, Table
from harness.formula.r_translation import (
    build_r_arguments,
    format_r_call,
    format_r_library_calls,
    format_r_vector,
)
from harness.formula.tree import Name
from harness.models.case import Case
from harness.teaching.document import Block, CodeBlock
from harness.teaching.formatting import format_decimal
from harness.teaching.lesson_fit import LessonFit

SECTION_TITLE = "Do it on a computer"
_LINE_WIDTH = 64
MAX_INLINE_CELLS = 700
_R_CODE = frozendict(sse="deviance(fit)", residual_mse="deviance(fit) / df.residual(fit)")
IDENTIFIER_PATTERN = re.compile(r"[A-Za-z]\w*", re.ASCII)


def build_code_blocks(language: str, lines: Iterable[str]) -> list[Block]:
    """Return a list with one code block of `lines` in `language`; empty if there are no lines."""
    return [CodeBlock(language, text)] if (text := "\n".join(lines)) else []


def format_r_mse(fit: LessonFit, type_argument: str = "") -> str:
    """Return the R code for `mse` of `fit`. `type_argument` is appended to the `residuals` call."""
    return format_r_mean(
        f"residuals(fit{type_argument})^2", "weights(fit)" if fit.is_weighted else ""
    )


def format_r_mean(squares: str, weights: str, extra_arguments: str = "") -> str:
    """Return an R call of `mean` on `squares`, or of `weighted.mean` if `weights` is not empty."""
    return (
        f"weighted.mean({squares}, {weights}{extra_arguments})"
        if weights
        else f"mean({squares}{extra_arguments})"
    )


def format_annotated_line(fit: LessonFit, statistic: str, line: str) -> Iterator[str]:
    """Yield `line` after a comment with the value of `statistic`; nothing if that is undefined."""
    if statistic not in fit.reference.undefined_reasons:
        subject = fit.format_subject(statistic).removeprefix("the ")
        comment = f"{subject}: {format_decimal(fit[statistic])}"
        yield from ("", format_comment(comment), line)


def format_wrapped_cells(prefix: str, cells: Iterable[str], suffix: str) -> str:
    """Return `cells`, comma-separated and line-wrapped, between `prefix` and `suffix`."""
    return format_wrapped_list(
        prefix, cells, suffix, " " * (4 + len(prefix) - len(prefix.lstrip())), _LINE_WIDTH
    )


def _format_r_column(prefix: str, column: Column, suffix: str = "") -> str:
    double_column = (
        replace(column, is_integer=False) if isinstance(column, NumericColumn) else column
    )
    return format_r_vector(prefix, double_column, suffix, _LINE_WIDTH)


def _generate_r_data_frame(name: str, table: Table, fit: LessonFit, case: Case) -> Iterator[str]:
    columns = fit.prepared.select_used_columns(table)
    if dataset_names := [
        key for key, dataset in case.datasets.items() if dataset.columns is table.columns
    ]:
        yield f"{name} <- {dataset_names[0].removeprefix('datasets::')}"
    elif table.row_count * len(columns) > MAX_INLINE_CELLS:
        yield format_comment(
            f"First read the {table.row_count:,} rows into {name}, as with read.csv."
        )
    else:
        has_syntactic_names = all(format_r_name(key) == key for key in columns)
        yield f"{name} <- data.frame("
        for column_number, (key, column) in enumerate(columns.items(), 1):
            suffix = "," * (column_number < len(columns) or not has_syntactic_names)
            if (
                isinstance(column, CategoricalColumn)
                and format_r_name(key) == fit.prepared.terms.names[0]
            ):
                column = replace(column, is_factor=True)  # glm rejects a character response.
            yield _format_r_column(f"  {format_r_name(key)} = ", column, suffix)
        yield ")" if has_syntactic_names else "  check.names = FALSE\n)"


def build_r_setup(
    case: Case, fit: LessonFit, keys: tuple[str, ...]
) -> tuple[list[str], dict[str, str]]:
    """Return the lines of R that define the data, and the code of `data` and of each of `keys`."""
    model = fit.prepared.model
    lines = [
        *format_r_library_calls(fit.prepared.nodes),
        *_generate_r_data_frame("d", model.data, fit, case),
    ]
    arguments, vectors = build_r_arguments(model, keys)
    lines += [
        _format_r_column(f"{name} <- ", vector)
        if len(vector) <= MAX_INLINE_CELLS
        else format_comment(f"And set {name}.")
        for name, vector in vectors.items()
    ]
    return lines, {"data": "d"} | arguments


def generate_r_snippet(
    case: Case,
    fit: LessonFit,
    statistic_names: tuple[str, ...],
    code_by_statistic: dict[str, str],
    type_argument: str = "",
    setting_keys: tuple[str, ...] = (),
) -> Iterator[str]:
    """Yield the lines of R that define the data, fit the model and print its statistics.

    Args:
        case: The case, for the names of R's data sets.
        fit: The model to fit.
        statistic_names: The statistics that the question asks for.
        code_by_statistic: The R expression for each statistic to print.
        type_argument: Text to append to the arguments of `predict`.
        setting_keys: The settings of the model's spec that are arguments of R's call.
    """
    setup_lines, arguments = build_r_setup(
        case, fit, ("weights", "offset", "subset", *setting_keys)
    )
    yield from setup_lines
    yield from (f"fit <- {format_r_call(fit.prepared, arguments, _LINE_WIDTH - 7)}", "coef(fit)")
    on_request = {name: _R_CODE[name] for name in statistic_names if name in _R_CODE}
    lines = [
        line
        for statistic, code in (on_request | code_by_statistic).items()
        for line in format_annotated_line(fit, statistic, code)
    ]
    weights = arguments.get("weights", "")
    lines += _generate_r_validation(case, fit, statistic_names, weights, type_argument)
    yield from lines
    for name in statistic_names:
        if not {*format_annotated_line(fit, name, "")} <= {"", *lines}:
            yield from ("", format_comment(f"For {fit.format_subject(name)}, use r-parity export."))


def _generate_r_validation(
    case: Case, fit: LessonFit, statistic_names: tuple[str, ...], weights: str, type_argument: str
) -> Iterator[str]:
    """Yield R code for the validation MSEs where it is short. `export` handles the general case."""
    prepared, model = fit.prepared, fit.prepared.model
    if "loocv_mse" in statistic_names and not fit.is_weighted:
        yield from format_annotated_line(
            fit, "loocv_mse", "mean((residuals(fit) / (1 - hatvalues(fit)))^2)"
        )
    response = prepared.terms.variables[0]
    is_simple_response = isinstance(response, Name) or getattr(response, "function", "") in (
        "log",
        "sqrt",
    )
    if not is_simple_response or fit.response_name != prepared.terms.names[0]:
        return

    def format_response(table: str) -> str:
        is_name = isinstance(response, Name)
        return f"{table}${fit.response_name}" if is_name else f"with({table}, {fit.response_name})"

    if model.test is not None and prepared.test is not None:
        yield from ("", *_generate_r_data_frame("test", model.test, fit, case))
        yield f"errors <- {format_response('test')} - predict(fit, test{type_argument})"
        test_weights = f"with(test, {weights})" if prepared.test.weights is not None else ""
        extra_arguments = ", na.rm = TRUE" * bool(prepared.test.frame.dropped_row_count)
        yield from format_annotated_line(
            fit, "test_mse", format_r_mean("errors^2", test_weights, extra_arguments)
        )
    uses_all_rows = np.array_equal(fit.design.frame.row_indices, np.arange(model.data.row_count))
    can_refit = (
        uses_all_rows and model.subset is None and not isinstance(model.offset, NumericColumn)
    )
    is_short = not fit.is_weighted and model.data.row_count <= MAX_INLINE_CELLS
    if prepared.fold_indices is not None and can_refit and fit.predictors and is_short:
        yield from (
            "",
            format_wrapped_cells("fold <- c(", map(str, prepared.fold_indices + 1), ")"),
        )
        yield from ("predicted <- numeric(nrow(d))", "for (k in unique(fold)) {")
        yield "  refit <- update(fit, data = d[fold != k, ])"
        yield from (f"  predicted[fold == k] <- predict(refit, d[fold == k, ]{type_argument})", "}")
        yield from format_annotated_line(
            fit, "cv_mse", f"mean(({format_response('d')} - predicted)^2)"
        )

"""Evaluates a parsed expression over a table's columns, with R's semantics."""

import math
from collections.abc import Iterable

import numpy as np

from harness import limits
from harness.data.cell_patterns import TIMESTAMP_PATTERN
from harness.data.table import (
    CONTRAST_NAMES,
    NOT_A_NUMBER,
    CategoricalColumn,
    Column,
    NumericColumn,
    Table,
)
from harness.errors import format_suggestion, quote_text
from harness.formula.functions import FUNCTIONS, find_function
from harness.formula.operators import apply_binary_operators, apply_unary_operator
from harness.formula.precision import column_from_doubles
from harness.formula.tree import (
    Call,
    Constant,
    FormulaError,
    Name,
    Node,
    Number,
    OperatorChain,
    Parenthesized,
    String,
    UnaryOperation,
    deparse,
)

_CONSTANTS = frozendict(
    {
        **dict.fromkeys(["TRUE", "T"], NumericColumn(np.array([1.0]), "logical")),
        **dict.fromkeys(["FALSE", "F"], NumericColumn(np.array([0.0]), "logical")),
        "NA_real_": NumericColumn(np.array([math.nan])),
        "NaN": NumericColumn(np.array([NOT_A_NUMBER])),
        "NA": NumericColumn(np.array([math.nan]), "logical"),
        "Inf": NumericColumn(np.array([math.inf])),
        "pi": column_from_doubles(np.array([math.pi])),
    }
)


def evaluate_expression(node: Node, table: Table, training_column: Column | None = None) -> Column:
    """Return the value of `node` on `table`.

    Args:
        node: The expression.
        table: The columns that its names refer to.
        training_column: The value of `node` on the training rows. Its basis, if any, is reused.

    Raises:
        FormulaError: A name, function or operand is invalid.
        InvalidInputError: A column could not be read, or a size limit is exceeded.
    """
    with np.errstate(all="ignore"):
        if (
            isinstance(training_column, NumericColumn)
            and training_column.apply_basis
            and isinstance(node, Call)
        ):
            return training_column.apply_basis(_evaluate_arguments(node, table))
        return _evaluate_column(node, table)


def is_same_column(first: Column, second: Column) -> bool:
    """Return whether `first` and `second` have the same type and values, up to rounding error."""
    if isinstance(first, CategoricalColumn) or isinstance(second, CategoricalColumn):
        return (
            type(first) is type(second)
            and first.to_categorical().to_strings() == second.to_categorical().to_strings()
        )
    first_values, second_values = first.values.ravel("F"), second.values.ravel("F")
    if first_values.shape != second_values.shape or (first.kind == "logical") != (
        second.kind == "logical"
    ):
        return False
    absolute_tolerance = 1e-12 * np.abs(second_values[np.isfinite(second_values)]).max(initial=0)
    return bool(
        np.allclose(
            first_values, second_values, rtol=1e-12, atol=absolute_tolerance, equal_nan=True
        )
    )


def collect_within_cell_limit(columns: Iterable[Column]) -> list[Column]:
    """Return `columns` as a list.

    Raises `InvalidInputError` as soon as their total size exceeds `limits.MAX_MATRIX_CELLS`.
    """
    collected, cell_count = [], 0
    for column in columns:
        cell_count += column.values.size if isinstance(column, NumericColumn) else len(column)
        limits.MAX_MATRIX_CELLS.check(cell_count)
        collected.append(column)
    return collected


def _evaluate_column(node: Node, table: Table) -> Column:
    value = _evaluate_node(node, table)
    if not isinstance(value, NumericColumn | CategoricalColumn):
        raise FormulaError("this is not a column or a number", "remove it", node.span)
    return value


def _evaluate_node(node: Node, table: Table) -> object:
    try:
        match node:
            case Name(name) if name in table.columns:
                if node.is_predictor:
                    _reject_text_timestamps(node, table.get_column(name))
                return table.get_column(name)
            case Constant("NULL"):
                return None
            case Name(name) | Constant(name):
                if name not in _CONSTANTS:
                    message = f"the data has no column {quote_text(name)}"
                    raise FormulaError(message, format_suggestion(name, table.columns))
                return _CONSTANTS[name]
            case Number(number):
                return NumericColumn(np.array([number]), is_integer=node.is_integer)
            case String(text):
                return CategoricalColumn.from_strings([text])
            case Parenthesized(inner):
                return _drop_basis(_evaluate_column(inner, table))
            case UnaryOperation(operator, operand):
                return apply_unary_operator(operator, _evaluate_column(operand, table))
            case OperatorChain(first, rest):
                operators, nodes = zip(*rest, strict=True)
                left, *others = collect_within_cell_limit(
                    _evaluate_column(child, table) for child in (first, *nodes)
                )
                return apply_binary_operators(left, list(zip(operators, others, strict=True)))
            case Call():
                function = find_function(node)
                value = function.call(_evaluate_arguments(node, table))
                return value if function.is_stateful else _drop_basis(value)
    except FormulaError as error:
        error.span = error.span or node.span
        raise


def _reject_text_timestamps(node: Name, column: Column) -> None:
    """Raise `FormulaError` if `column` is mostly timestamps as text, which would become a factor.

    The data reader cannot reject them, because they are valid input for `as.Date`.
    """
    if isinstance(column, NumericColumn) or column.is_factor:
        return
    timestamps = list(filter(TIMESTAMP_PATTERN.fullmatch, column.levels))
    if 2 * len(timestamps) > len(column.levels):
        raise FormulaError(
            f"{quote_text(timestamps[0])} in {quote_text(node.name)} is a time written as text, "
            "not a number",
            f"write as.Date({deparse(node)}) for its day, or save it in one unit, such as seconds; "
            "if these are labels, name the column under `factors`",
        )


def _drop_basis(value: object) -> object:
    """Return `value` without its fitted basis.

    R reuses a basis only when its call is the whole variable, so not in `I(poly(x, 2))`.
    """
    if isinstance(value, NumericColumn) and value.apply_basis:
        return NumericColumn(value.values, value.kind, value.column_names, value.compute_precise)
    return value


def _evaluate_arguments(call: Call, table: Table) -> dict[str, object]:
    named, dots = find_function(call).match_arguments(call.arguments)
    arguments = {}
    for name, node in named.items():
        if name == "contr" and isinstance(node, Name):
            arguments[name] = _resolve_contrast_name(node)
        else:
            arguments[name] = _evaluate_node(node, table)
    # cbind() names a column after a bare name.
    names = [name or (node.name if isinstance(node, Name) else None) for name, node in dots]
    values = collect_within_cell_limit(_evaluate_column(node, table) for _, node in dots)
    return arguments | {"...": list(zip(names, values, strict=True))}


def _resolve_contrast_name(node: Name) -> object:
    """Return the contrasts that `node` names, as in `C(g, sum)` or `C(g, contr.sum)`."""
    if node.name in CONTRAST_NAMES:
        return CategoricalColumn.from_strings([f"contr.{node.name}"])
    if node.name.removeprefix("contr.") not in CONTRAST_NAMES:
        choices = [f"contr.{name}" for name in CONTRAST_NAMES]
        raise FormulaError(
            f"unknown contrasts {node.name}", format_suggestion(node.name, choices), node.span
        )
    return FUNCTIONS[node.name]

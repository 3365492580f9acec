"""Checks comparisons that mix labels and numeric codes.

`subset: smoke != 9` on a factor and `subset: smoke != "refused"` on a numeric column are both
constant, and would drop no row. The check runs once on a case's whole tables, because a fold or
new rows may lack a valid level.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.data.table import CategoricalColumn, Column, NumericColumn, Table
from harness.errors import InvalidInputError, format_list, format_suggestion, quote_text
from harness.formula.contrasts import generate_column_names
from harness.formula.evaluate import evaluate_expression
from harness.formula.functions import find_function
from harness.formula.functions.dates import as_date
from harness.formula.functions.elementwise import as_numeric
from harness.formula.tree import (
    Call,
    FormulaError,
    Node,
    OperatorChain,
    Span,
    collect_names,
    deparse,
    walk_tree,
)

_EQUALITY_OPERATORS = frozenset(["==", "!=", "%in%"])
_ORDER_OPERATORS = frozenset(["<", "<=", ">", ">="])
_NUMERIC_CONVERSIONS = frozenset(["as.numeric", "as.double", "as.integer"])
_MAX_LISTED_LEVELS = 30


class UnmatchedLevelError(FormulaError):
    """A column is compared with values that it can never equal."""


class _Comparison(NamedTuple):
    """A comparison whose `subject` reads a column. `other` is its operand on either side."""

    operator: str
    subject: Node
    other: Node
    is_other_constant: bool
    span: Span


def check_level_comparisons(expression: Node, tables: Sequence[Table]) -> list[str]:
    """Check each comparison in `expression`.

    Args:
        expression: A variable of the formula, or `subset`, `weights` or `offset`.
        tables: The case's tables, with the training data first.

    Returns:
        A warning for each valid comparison that is likely to confuse labels with codes.

    Raises:
        UnmatchedLevelError: No compared value is a level in any of `tables`, or a numeric column
            is compared with text that it can never equal.
    """
    warnings: list[str] = []
    for comparison in _find_comparisons(expression, tables[0]):
        subject = _try_evaluate(comparison.subject, tables[0])
        if isinstance(subject, CategoricalColumn):
            warnings += _check_categorical_comparison(comparison, tables)
        elif subject is not None and comparison.is_other_constant:
            _check_numeric_comparison(comparison, subject, tables[0])
            warnings += _find_level_index_warnings(comparison.subject, tables[0])
    return warnings


def _find_comparisons(expression: Node, table: Table) -> Iterator[_Comparison]:
    for node in walk_tree(expression):
        if not isinstance(node, OperatorChain):
            continue
        for index, (operator, right) in enumerate(node.rest):
            if operator not in _EQUALITY_OPERATORS and operator not in _ORDER_OPERATORS:
                continue
            left = OperatorChain(node.first, node.rest[:index]) if index else node.first
            for subject, other in ((left, right), (right, left)):
                if _reads_column(subject, table):
                    is_constant = not _reads_column(other, table)
                    yield _Comparison(operator, subject, other, is_constant, node.span)


def _check_categorical_comparison(comparison: _Comparison, tables: Sequence[Table]) -> list[str]:
    """Raise if no compared value is a level, and return a warning if only some constants are."""
    levels: dict[str, None] = {}
    values: dict[str, None] = {}
    is_numeric = False
    for table in tables:
        subject = _try_evaluate(comparison.subject, table)
        other = _try_evaluate(comparison.other, table)
        if not isinstance(subject, CategoricalColumn) or other is None:
            continue
        if comparison.operator in _ORDER_OPERATORS and not subject.is_ordered:
            return []  # `evaluate_expression` rejects the operator itself.
        if isinstance(other, NumericColumn):
            if other.kind == "date" or other.values.ndim > 1:
                return []
            is_numeric = True
        elif not comparison.is_other_constant:
            return []  # Two text columns may differ in every row.
        levels |= dict.fromkeys(subject.levels)
        values |= dict.fromkeys(other.to_categorical().drop_unused_levels().levels)
    unmatched = [value for value in values if value not in levels]
    if not levels or not unmatched:
        return []
    description = (
        f"{deparse(comparison.subject)} is compared with "
        f"{format_list(unmatched if is_numeric else map(quote_text, unmatched))}"
    )
    level_list = format_list(map(quote_text, levels), _MAX_LISTED_LEVELS)
    if len(unmatched) == len(values):
        hint = "compare it with one of those levels, in quotes, or remove the comparison"
        raise UnmatchedLevelError(
            f"{description}, but no compared value is one of its levels: {level_list}",
            hint if is_numeric else format_suggestion(unmatched[0], levels, hint),
            comparison.span,
        )
    if not comparison.is_other_constant:
        return []
    return [f"{description}, which no row can match; its levels are {level_list}"]


def _check_numeric_comparison(
    comparison: _Comparison, subject: NumericColumn, table: Table
) -> None:
    """Raise `UnmatchedLevelError` for a text constant that no value of `subject` can equal."""
    # `evaluate_expression` rejects `<` with text, and parses text that `==` compares with a date.
    operators = {"%in%"} if subject.kind == "date" else _EQUALITY_OPERATORS
    if comparison.operator not in operators:
        return
    other = _try_evaluate(comparison.other, table)
    if not isinstance(other, CategoricalColumn):
        return
    for text in other.drop_unused_levels().levels:
        value = _parse_value(text, subject)
        # R converts the number to text, so "10" equals 10 but "10.0" does not.
        if value is not None and subject.format_level(value) == text:
            continue
        name = deparse(comparison.subject)
        if text == "NA":
            hint = f"test for missing values with is.na({name})"
        elif subject.kind == "logical":
            hint = "compare it with TRUE or FALSE"
        elif subject.kind == "date":
            hint = "write the date as 2021-03-14"
        elif value is not None:
            hint = "write the number without quotes"
        else:
            hint = (
                "compare it with a number: if that is a value label in the data file, use its "
                "code, because the column was read as numbers"
            )
        type_name = {"number": "numeric", "logical": "logical", "date": "a date"}[subject.kind]
        raise UnmatchedLevelError(
            f"{name} is {type_name}, so it never equals the text {quote_text(text)}",
            hint,
            comparison.span,
        )


def _parse_value(text: str, column: NumericColumn) -> float | None:
    """Return `text` as a value of the type of `column`, or None if it is not one."""
    if column.kind == "logical":
        return {"TRUE": 1.0, "FALSE": 0.0}.get(text)
    convert = as_date if column.kind == "date" else as_numeric
    try:
        parsed = convert(CategoricalColumn.from_strings([text]))
    except FormulaError:
        return None
    return None if parsed.is_missing().any() and text != "NaN" else parsed.values.item()


def _find_level_index_warnings(subject: Node, table: Table) -> Iterator[str]:
    """Yield a warning for each call in `subject` that converts a factor to level indices."""
    for node in walk_tree(subject):
        if not (isinstance(node, Call) and node.function in _NUMERIC_CONVERSIONS):
            continue
        argument = find_function(node).match_arguments(node.arguments)[0]["x"]
        factor = _try_evaluate(argument, table)
        if not (isinstance(factor, CategoricalColumn) and factor.is_factor):
            continue
        indices = generate_column_names(len(factor.levels))
        if factor.levels != indices:
            pairs = map("{} = {}".format, indices, map(quote_text, factor.levels), strict=True)
            yield (
                f"{deparse(node)} gives level indices ({format_list(pairs)}), not the data's "
                f"codes; to select a level, compare {deparse(argument)} with its label"
            )


def _reads_column(node: Node, table: Table) -> bool:
    return any(name in table.columns for name in collect_names(node))


def _try_evaluate(node: Node, table: Table) -> Column | None:
    """Return the value of `node` on `table`, or None if it is invalid there.

    Building the model frame reports an invalid operand. New rows may lack the columns of `subset`.
    """
    try:
        return evaluate_expression(node, table)
    except FormulaError, InvalidInputError:
        return None

"""R's arithmetic, comparison and logical operators, with its rules for NA and for integers."""

import math
import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from harness import limits
from harness.data.table import (
    MAX_R_INTEGER,
    NOT_A_NUMBER,
    BallArray,
    CategoricalColumn,
    Column,
    FloatArray,
    NumericColumn,
    is_not_a_number,
)
from harness.formula.coercion import (
    are_integers,
    broadcast_lengths,
    build_logical_column,
    coerce_to_categorical,
    propagate_missing,
    require_numeric,
    require_scalar,
    require_vector,
)
from harness.formula.functions.dates import as_date
from harness.formula.precision import (
    apply_operation,
    column_to_balls,
    compute_integer_power,
    doubles_to_balls,
)
from harness.formula.tree import FormulaError

_COMPARISONS: frozendict[str, Callable[[Any, Any], Any]] = frozendict(
    {
        "==": operator.eq,
        "!=": operator.ne,
        "<": operator.lt,
        ">": operator.gt,
        "<=": operator.le,
        ">=": operator.ge,
    }
)
_ARITHMETIC: frozendict[str, Callable[[Any, Any], Any]] = frozendict(
    {
        "+": operator.add,
        "-": operator.sub,
        "*": operator.mul,
        "/": operator.truediv,
        "^": np.power,
        "%%": np.mod,
        "%/%": np.floor_divide,
    }
)


def apply_unary_operator(symbol: str, operand: Column) -> NumericColumn:
    """Return the result of the prefix operator `symbol` (`-`, `+` or `!`) on `operand`."""
    value = require_numeric(operand, symbol)
    if symbol == "!":
        return build_logical_column(value.values == 0, np.isnan(value.values))
    result = apply_operation(operator.neg if symbol == "-" else operator.pos, value)
    if are_integers(value):
        result = replace(result, values=_coerce_to_integers(result.values, symbol), is_integer=True)
    return replace(result, column_names=value.column_names)


def apply_binary_operators(first: Column, rest: list[tuple[str, Column]]) -> Column:
    """Apply each (operator, operand) pair of `rest` to `first`, left to right.

    Returns the final column. Raises `FormulaError` for an invalid operator or operand.
    """
    if all(symbol in _ARITHMETIC for symbol, _ in rest):
        return _apply_arithmetic(first, rest)
    result = first
    for symbol, right in rest:
        if symbol in _ARITHMETIC:
            result = _apply_arithmetic(result, [(symbol, right)])
        elif symbol in _COMPARISONS:
            result = _apply_comparison(symbol, result, right)
        elif symbol in _OTHER_OPERATIONS:
            result = _OTHER_OPERATIONS[symbol](result, right)
        else:
            raise FormulaError(f"{symbol} cannot be used inside an expression", "remove it")
    return result


def _apply_arithmetic(first: Column, rest: list[tuple[str, Column]]) -> NumericColumn:
    left = require_numeric(first, rest[0][0])
    steps = [(symbol, require_numeric(operand, symbol)) for symbol, operand in rest]
    operands = [left, *(operand for _, operand in steps)]
    broadcast_lengths(*operands)
    values, is_date, is_integer = left.values, left.kind == "date", are_integers(left)
    for symbol, operand in steps:
        is_date = _is_result_date(is_date, symbol, operand.kind == "date")
        is_integer = is_integer and are_integers(operand) and symbol not in ("/", "^")
        values = propagate_missing(
            _ARITHMETIC[symbol](values, operand.values), values, operand.values
        )
        if symbol == "%%":
            values = np.where(operand.values == 0, NOT_A_NUMBER, values)  # even for NA, as in R
        if is_integer:
            values = _coerce_to_integers(values, symbol)

    def compute_precise() -> BallArray:
        doubles, result = left.values, column_to_balls(left)
        for symbol, operand in steps:
            with np.errstate(all="ignore"):
                doubles = _ARITHMETIC[symbol](doubles, operand.values)
            result = _apply_precise_operator(result, symbol, operand, doubles)
        return result

    names = next((operand.column_names for operand in operands if operand.column_names), ())
    return NumericColumn(
        values, "date" if is_date else "number", names, compute_precise, is_integer=is_integer
    )


def _coerce_to_integers(values: FloatArray, symbol: str) -> FloatArray:
    """Return `values` as R integers, which have no NaN, infinity or negative zero.

    Raises `FormulaError` on overflow, where R gives NA and silently drops the row.
    """
    values = np.where(np.isfinite(values), values + 0.0, math.nan)
    if count := np.count_nonzero(np.abs(values) > MAX_R_INTEGER):
        raise FormulaError(
            f"integer overflow: R stores both sides of {symbol} as integers, and gives NA for the "
            f"{count} of {values.size} results that are beyond {MAX_R_INTEGER:,}",
            "wrap the first column in as.numeric(), here and in your R code",
        )
    return values


def _is_result_date(left_is_date: bool, symbol: str, right_is_date: bool) -> bool:
    allowed = {"+": not (left_is_date and right_is_date), "-": left_is_date}
    if (left_is_date or right_is_date) and not allowed.get(symbol):
        raise FormulaError(f"{symbol} is not defined for these dates", "wrap each in as.numeric()")
    return left_is_date != right_is_date


def _apply_precise_operator(
    left: BallArray, symbol: str, right: NumericColumn, doubles: FloatArray
) -> BallArray:
    if symbol in "+-*/" and np.isfinite(right.values).all():
        result: BallArray = _ARITHMETIC[symbol](left, column_to_balls(right))
        return result
    exponent = right.values.item() if symbol == "^" and right.values.size == 1 else math.nan
    if not exponent.is_integer():
        return doubles_to_balls(doubles)
    return np.asarray(compute_integer_power(left, int(exponent)))


def _apply_comparison(symbol: str, left: Column, right: Column) -> NumericColumn:
    broadcast_lengths(left, right)
    if any(
        isinstance(operand, NumericColumn) and operand.kind == "date" for operand in (left, right)
    ):
        left, right = (as_date(s) if isinstance(s, CategoricalColumn) else s for s in (left, right))
    if isinstance(left, NumericColumn) and isinstance(right, NumericColumn):
        is_missing = np.isnan(left.values) | np.isnan(right.values)
        return build_logical_column(_COMPARISONS[symbol](left.values, right.values), is_missing)
    operands = coerce_to_categorical(left, symbol), coerce_to_categorical(right, symbol)
    if (
        operands[0].is_factor
        and operands[1].is_factor
        and {*operands[0].levels} != {*operands[1].levels}
    ):
        raise FormulaError(
            "these factors have different levels", "compare them with as.character()"
        )
    levels = next((operand.levels for operand in operands if operand.is_ordered), None)
    if symbol in ("==", "!="):
        levels = tuple(dict.fromkeys(operands[0].levels + operands[1].levels))
    elif levels is None:
        raise FormulaError(f"{symbol} needs numbers or an ordered factor", "use ==, != or %in%")
    a, b = (operand.with_levels(levels).codes for operand in operands)
    return build_logical_column(_COMPARISONS[symbol](a, b), (a < 0) | (b < 0))


def _build_logical_operator(dominant_value: bool) -> Callable[[Column, Column], NumericColumn]:
    """Return `|` if `dominant_value` is True, and otherwise `&`.

    An operand equal to `dominant_value` determines the result, even if the other is NA.
    """

    def apply_operator(left: Column, right: Column) -> NumericColumn:
        broadcast_lengths(left, right)
        a, b = (
            require_numeric(side, "|" if dominant_value else "&").values for side in (left, right)
        )
        is_determined = (~np.isnan(a) & ((a != 0) == dominant_value)) | (
            ~np.isnan(b) & ((b != 0) == dominant_value)
        )
        return build_logical_column(
            is_determined == dominant_value, ~is_determined & (np.isnan(a) | np.isnan(b))
        )

    return apply_operator


def _test_membership(left: Column, right: Column) -> NumericColumn:
    left = left if isinstance(left, CategoricalColumn) else require_vector(left, "%in%")
    if isinstance(left, NumericColumn) and isinstance(right, NumericColumn):
        is_member = np.isin(left.values, right.values)
        # NA matches only NA, and NaN only NaN.
        nan_flags = is_not_a_number(right.values)[np.isnan(right.values)]
        return build_logical_column(
            is_member | (left.is_missing() & np.isin(is_not_a_number(left.values), nan_flags))
        )
    left, right = coerce_to_categorical(left, "%in%"), coerce_to_categorical(right, "%in%")
    is_member = ~left.with_levels(right.drop_unused_levels().levels).is_missing()
    return build_logical_column(is_member | (left.is_missing() & right.is_missing().any()))


def _build_sequence(left: Column, right: Column) -> NumericColumn:
    start, stop = (
        require_scalar(left, "each side of `:`"),
        require_scalar(right, "each side of `:`"),
    )
    if not abs(stop - start) < limits.MAX_MATRIX_CELLS.maximum // 10:
        raise FormulaError(
            f"the sequence {start:g}:{stop:g} is too long", "compare with < and > instead"
        )
    steps = np.arange(int(abs(stop - start) + 1e-10) + 1.0)
    is_integer = start.is_integer() and max(abs(start), abs(stop)) <= MAX_R_INTEGER
    return NumericColumn(start + steps if stop >= start else start - steps, is_integer=is_integer)


_OTHER_OPERATIONS = frozendict(
    {
        "&": _build_logical_operator(False),
        "|": _build_logical_operator(True),
        "%in%": _test_membership,
        ":": _build_sequence,
    }
)

"""Type checks and conversions for the operands of operators and the arguments of functions.

Each `description` parameter names the operator or argument in the error message.
"""

import math

import numpy as np

from harness.data.table import NOT_A_NUMBER, CategoricalColumn, FloatArray, Mask, NumericColumn
from harness.formula.tree import FormulaError


def require_numeric(value: object, description: str = "this") -> NumericColumn:
    """Return `value`, or raise `FormulaError` if it is not a numeric column."""
    if not isinstance(value, NumericColumn):
        hint = "use a numeric column, or compare labels with == or %in%"
        raise FormulaError(f"{description} needs numbers, not text or a factor", hint)
    return value


def require_vector(value: object, description: str) -> NumericColumn:
    """Return `value`, or raise `FormulaError` if it is not a one-dimensional numeric column."""
    column = require_numeric(value, description)
    if column.values.ndim == 1:
        return column
    raise FormulaError(f"{description} needs one column, not a matrix", "apply it to each column")


def coerce_to_categorical(value: object, description: str) -> CategoricalColumn:
    """Return text or a factor unchanged, and convert a numeric `value` as R's `factor` does."""
    return (
        value
        if isinstance(value, CategoricalColumn)
        else require_vector(value, description).to_categorical()
    )


def require_scalar(value: object, description: str) -> float:
    """Return `value` as a float, or raise `FormulaError` unless it is one non-missing number.

    Python numbers are accepted too, because parameters have them as defaults.
    """
    if isinstance(value, int | float):
        return float(value)
    if (
        not isinstance(value, NumericColumn)
        or value.values.size != 1
        or math.isnan(value.values.item())
    ):
        raise FormulaError(
            f"{description} must be a single number", "pass one number that is not NA"
        )
    return float(value.values.item())


def require_integer(value: object, description: str, minimum: int = 1, maximum: int = 1000) -> int:
    """Return `value` as an int, or raise `FormulaError` unless it is a whole number in range.

    `minimum` and `maximum` are inclusive.
    """
    number = require_scalar(value, description)
    if not minimum <= number <= maximum or not number.is_integer():
        raise FormulaError(
            f"{description} must be a whole number from {minimum} to {maximum}, got {number:g}",
            "pass a value in that range",
        )
    return int(number)


def require_boolean(value: object, description: str) -> bool:
    """Return `value` as a bool, or raise `FormulaError` unless it is one logical or number."""
    return bool(require_scalar(value, f"{description} (TRUE or FALSE)"))


def require_string(value: object, description: str) -> str:
    """Return `value` as a str, or raise `FormulaError` unless it is one non-missing string."""
    if isinstance(value, str):
        return value
    if not isinstance(value, CategoricalColumn) or len(value) != 1 or value.is_missing().any():
        raise FormulaError(f"{description} must be a single string", "put it in quotes")
    return value.levels[int(value.codes[0])]


def coerce_to_strings(value: object, description: str) -> list[str]:
    """Return the non-missing elements of `value`, formatted as by R's `as.character`."""
    return [
        text for text in coerce_to_categorical(value, description).to_strings() if text is not None
    ]


def build_logical_column(is_true: Mask, is_missing: Mask | bool = False) -> NumericColumn:
    """Return a logical column with the values `is_true`, and NA where `is_missing`."""
    return NumericColumn(np.where(is_missing, math.nan, is_true).astype(float), "logical")


def are_integers(*values: NumericColumn) -> bool:
    """Return whether R uses integer arithmetic for all `values`, as it does for logicals."""
    return all(value.is_integer or value.kind == "logical" for value in values)


def propagate_missing(result: FloatArray, *operands: FloatArray) -> FloatArray:
    """Return `result` with R's distinction between NA and NaN restored.

    A missing element takes the value of the first of `operands` that is missing at its index. If
    none is, as in 0/0, it is NaN.
    """
    is_missing = np.isnan(result)
    if not is_missing.any():
        return result
    fill_values: FloatArray = np.array(NOT_A_NUMBER)
    for operand in reversed(operands):
        fill_values = np.where(np.isnan(operand), operand, fill_values)
    return np.where(is_missing, fill_values, result)


def broadcast_lengths(*values: NumericColumn | CategoricalColumn) -> int:
    """Return the common length of `values`, or raise `FormulaError` if their shapes differ.

    Only a scalar is broadcast. R recycles any shorter vector, which is almost always a mistake.
    """
    shapes = {v.values.shape if isinstance(v, NumericColumn) else (len(v),) for v in values} - {
        (1,)
    }
    lengths = {shape[0] for shape in shapes}
    if len(lengths) > 1 or len(shapes) > 1:
        sizes = " and ".join("×".join(map(str, shape)) for shape in sorted(shapes))
        hint = "combine a column with a column or a single value; for a set of values use %in%"
        raise FormulaError(f"cannot combine vectors of sizes {sizes}", hint)
    return lengths.pop() if lengths else 1

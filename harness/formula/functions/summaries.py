"""Functions that reduce a column to summary values."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from harness.data.table import MAX_R_INTEGER, FloatArray, NumericColumn, is_not_a_number
from harness.formula.coercion import (
    are_integers,
    require_boolean,
    require_numeric,
    require_scalar,
    require_vector,
)
from harness.formula.functions.registry import register_function
from harness.formula.functions.vectors import concatenate
from harness.formula.precision import apply_operation, compute_sqrt
from harness.formula.summation import compute_column_means, compute_column_sums
from harness.formula.tree import FormulaError


def _compute_summary(
    summarise: Callable[[NumericColumn], NumericColumn],
    x: object,
    na_rm: object,
    *,
    keeps_nan: bool = True,
    empty_result: float = np.nan,
) -> NumericColumn:
    """Apply `summarise` to `x`, with R's handling of missing values under `na_rm`.

    With `keeps_nan`, NaN input gives NaN and not NA. `empty_result` is R's result for no values.
    """
    column = concatenate(require_numeric(x, "a summary"))
    assert isinstance(column, NumericColumn)
    missing_values = column.values[column.is_missing()]
    if len(missing_values) and not require_boolean(na_rm, "`na.rm`"):
        return NumericColumn(
            missing_values[:1]
            if keeps_nan and is_not_a_number(missing_values).all()
            else np.full(1, np.nan)
        )
    if len(missing_values) == len(column):
        return NumericColumn(
            np.array([empty_result]), is_integer=empty_result == 0 and are_integers(column)
        )
    return summarise(column.take(np.flatnonzero(~column.is_missing())))


def _restore_type(result: NumericColumn, x: object) -> NumericColumn:
    """Return `result` as a date if `x` is one, and convert a logical `result` to an integer."""
    is_date = require_numeric(x).kind == "date"
    return replace(result, kind="date" if is_date else "number", is_integer=are_integers(result))


def _compute_variance(values: Any) -> Any:
    squares = np.square(values - compute_column_means(values)).sum(keepdims=True)
    return squares / (len(values) - 1)


@register_function("mean")
def r_mean(x: object, trim: object = 0, na_rm: object = False) -> NumericColumn:
    """Return the mean of `x`. Raises `FormulaError` for a nonzero `trim`."""
    if require_scalar(trim, "`trim`"):
        raise FormulaError(
            "a trimmed mean is not supported", "write na.rm = TRUE if that was meant"
        )
    return _restore_type(
        _compute_summary(lambda column: apply_operation(compute_column_means, column), x, na_rm), x
    )


@register_function("var", "stats")
def r_var(x: object, y: object = None, na_rm: object = False) -> NumericColumn:
    """Return the sample variance of `x` (divisor n - 1). Raises `FormulaError` if `y` is passed."""
    if y is not None:
        raise FormulaError("var() of two columns is not supported", "pass one column")
    return _compute_summary(
        lambda column: apply_operation(_compute_variance, column),
        require_vector(x, "var()"),
        na_rm,
        keeps_nan=False,
    )


@register_function("sd", "stats")
def r_sd(x: object, na_rm: object = False) -> NumericColumn:
    """Return the sample standard deviation of `x`, skipping missing values if `na_rm`."""
    return apply_operation(
        compute_sqrt, r_var(concatenate(require_numeric(x, "sd()")), na_rm=na_rm)
    )


@register_function("median", "stats")
def median(x: object, na_rm: object = False) -> NumericColumn:
    """Return the median of `x`, skipping missing values if `na_rm`."""

    def compute_median(column: NumericColumn) -> NumericColumn:
        order = np.argsort(column.values)
        central = column.take(order[(len(order) - 1) // 2 : len(order) // 2 + 1])
        return central if len(central) == 1 else apply_operation(compute_column_means, central)

    result = _compute_summary(compute_median, x, na_rm, keeps_nan=False)
    return result if result.kind == "logical" else _restore_type(result, x)


def _compute_extreme(values: tuple[object, ...], na_rm: object, sign: int) -> NumericColumn:
    def select_extreme(column: NumericColumn) -> NumericColumn:
        return column.take((sign * column.values).argmax(0, keepdims=True))

    result = _compute_summary(
        select_extreme, concatenate(*values), na_rm, empty_result=-sign * np.inf
    )
    return _restore_type(result, values[0])


@register_function("min")
def r_min(*values: object, na_rm: object = False) -> NumericColumn:
    """Return the minimum of all `values`, skipping missing values if `na_rm`."""
    return _compute_extreme(values, na_rm, -1)


@register_function("max")
def r_max(*values: object, na_rm: object = False) -> NumericColumn:
    """Return the maximum of all `values`, skipping missing values if `na_rm`."""
    return _compute_extreme(values, na_rm, 1)


@register_function("range")
def r_range(*values: object, na_rm: object = False) -> object:
    """Return the minimum and the maximum of all `values`."""
    return concatenate(r_min(*values, na_rm=na_rm), r_max(*values, na_rm=na_rm))


@register_function("sum")
def r_sum(*values: object, na_rm: object = False) -> NumericColumn:
    """Return the sum of all `values`, skipping missing values if `na_rm`."""

    def compute_sum(column: NumericColumn) -> NumericColumn:
        result = apply_operation(compute_column_sums, column)
        fits_integer = abs(result.values.item()) <= MAX_R_INTEGER  # otherwise R returns a double
        return replace(result, is_integer=fits_integer and are_integers(column))

    return _compute_summary(compute_sum, concatenate(*values), na_rm, empty_result=0.0)


@register_function("length")
def length(x: object) -> NumericColumn:
    """Return the number of elements in `x`."""
    return NumericColumn(np.array([float(len(concatenate(x)))]), is_integer=True)


def compute_quantiles(values: FloatArray, probabilities: FloatArray) -> FloatArray:
    """Return the type 7 quantiles of `values` at `probabilities`.

    The rounding matches R's, because a knot or a break may have to equal a data value exactly.
    """
    ordered = np.sort(values)
    position = 1 + (len(ordered) - 1) * probabilities
    below, above = (ordered[side(position).astype(int) - 1] for side in (np.floor, np.ceil))
    fraction = position - np.floor(position)
    return np.asarray(np.where(below == above, below, (1 - fraction) * below + fraction * above))


@register_function("quantile", "stats")
def quantile(x: object, probs: object = None, na_rm: object = False) -> NumericColumn:
    """Return the quantiles of `x` at `probs`, by default the extremes and the quartiles."""
    probabilities = np.arange(5) / 4 if probs is None else require_vector(probs, "`probs`").values
    if not ((probabilities >= 0) & (probabilities <= 1)).all():
        raise FormulaError("`probs` must lie between 0 and 1", "write 0.25 for 25%")
    if require_vector(x, "quantile()").is_missing().any() and not require_boolean(na_rm, "`na.rm`"):
        raise FormulaError("the argument of quantile() has missing values", "add na.rm = TRUE")
    return _compute_summary(
        lambda column: NumericColumn(compute_quantiles(column.values, probabilities)), x, na_rm
    )

"""Functions that operate on each element of a column."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import reduce
from itertools import compress
from typing import Any

import numpy as np

from harness.data.number_format import DEFAULT_NUMBER_FORMAT
from harness.data.r_formatting import sort_labels
from harness.data.table import (
    MAX_R_INTEGER,
    NOT_A_NUMBER,
    CategoricalColumn,
    Column,
    FloatArray,
    Mask,
    NumericColumn,
)
from harness.formula.coercion import (
    are_integers,
    broadcast_lengths,
    build_logical_column,
    coerce_to_categorical,
    propagate_missing,
    require_boolean,
    require_integer,
    require_numeric,
    require_scalar,
)
from harness.formula.functions.registry import FUNCTIONS, register_function
from harness.formula.precision import apply_operation, column_from_doubles, column_to_balls
from harness.formula.tree import FormulaError

# NumPy uses R's name for each of these except `ceiling`.
_UNARY_FUNCTIONS = (
    "log2 log10 log1p exp expm1 sqrt sin cos tan asin acos atan "
    "sinh cosh tanh asinh acosh atanh floor ceiling trunc sign"
)
_NON_FINITE_VALUES = frozendict({"NaN": NOT_A_NUMBER, "Inf": np.inf, "-Inf": -np.inf})


def preserves_dimensions(name: str) -> bool:
    """Whether R's function `name` copies the dimensions of its first argument to its result."""
    return FUNCTIONS[name].implementation.__module__ == __name__ and not name.startswith("as.")


def _require_non_date(x: object, name: str) -> NumericColumn:
    if (column := require_numeric(x, f"{name}()")).kind == "date":
        raise FormulaError(f"{name}() is not defined for dates", "wrap the date in as.numeric()")
    return column


def _register_unary_function(name: str, ufunc: Callable[[FloatArray], FloatArray]) -> None:
    @register_function(name)
    def apply_function(x: Any) -> NumericColumn:
        x = _require_non_date(x, name)
        result = column_from_doubles(propagate_missing(ufunc(x.values), x.values))
        return replace(result, column_names=x.column_names)


for _name in _UNARY_FUNCTIONS.split():
    _register_unary_function(_name, np.ceil if _name == "ceiling" else getattr(np, _name))


@register_function("log")
def log(x: object, base: object = None) -> NumericColumn:
    """Return the logarithm of `x` to `base`. Bases 2 and 10 are exact on their integer powers."""
    x = _require_non_date(x, "log")
    values, radix = x.values, math.e if base is None else require_scalar(base, "the base")
    dedicated_log = {math.e: np.log, 2.0: np.log2, 10.0: np.log10}.get(radix)
    logs = dedicated_log(values) if dedicated_log else np.log(values) / np.log(radix)
    return replace(
        column_from_doubles(propagate_missing(logs, values)), column_names=x.column_names
    )


@register_function("atan2")
def atan2(y: object, x: object) -> NumericColumn:
    """Return the angle of each point (`x`, `y`), in radians."""
    y, x = require_numeric(y, "atan2()"), require_numeric(x, "atan2()")
    broadcast_lengths(y, x)
    return column_from_doubles(
        propagate_missing(np.arctan2(y.values, x.values), y.values, x.values)
    )


@register_function("abs")
def r_abs(x: object) -> NumericColumn:
    """Return the absolute value of `x`, preserving the integer type."""
    x = _require_non_date(x, "abs")
    return replace(
        apply_operation(np.abs, x), column_names=x.column_names, is_integer=are_integers(x)
    )


@register_function("round")
def r_round(x: object, digits: object = 0) -> NumericColumn:
    """Round `x` to `digits` decimals, to the nearer candidate as doubles and to even on a tie."""
    x = _require_non_date(x, "round")
    values, decimal_count = x.values, require_integer(digits, "`digits`", -22, 22)
    scale = 10.0**decimal_count
    low = np.floor(values * scale)
    below, above = low / scale, np.ceil(values * scale) / scale
    down, up = values - below, above - values
    nearest = np.where((down < up) | ((down == up) & (low % 2 == 0)), below, above)
    is_unchanged = np.isnan(values) | ((np.abs(values * scale) >= 1e15) & (decimal_count > 0))
    return NumericColumn(np.where(is_unchanged, values, nearest), "number", x.column_names)


@register_function("signif")
def signif(x: object, digits: object = 6) -> NumericColumn:
    """Round `x` to `digits` significant digits."""
    x = _require_non_date(x, "signif")
    values = x.values
    decimal_count = (
        require_integer(digits, "`digits`", 1, 15) - 1 - np.floor(np.log10(np.abs(values)))
    )
    scale = 10.0 ** np.abs(decimal_count)
    rounded = np.where(
        decimal_count > 0, np.rint(values * scale) / scale, np.rint(values / scale) * scale
    )
    return NumericColumn(
        np.where(np.isfinite(decimal_count), rounded, values), "number", x.column_names
    )


@register_function("I")
def as_is(x: object) -> object:
    """Return `x` unchanged. `I()` only prevents its operators being parsed as formula operators."""
    return x


@register_function("offset", "stats")
def offset(object: object) -> NumericColumn:
    """Return `object`, which must be numeric. Term expansion identifies the call as an offset."""
    return require_numeric(object, "offset()")


@register_function("is.na")
def is_na(x: object) -> NumericColumn:
    """Return a logical column that is TRUE where `x` is NA or NaN."""
    return build_logical_column(
        x.is_missing() if isinstance(x, CategoricalColumn) else np.isnan(require_numeric(x).values)
    )


@register_function("as.numeric")
@register_function("as.double")
def as_numeric(x: object) -> NumericColumn:
    """Return `x` as doubles: a factor's one-based level indices, or parsed text (NA if invalid)."""
    if isinstance(x, CategoricalColumn):
        parsed = [
            _NON_FINITE_VALUES.get(text, DEFAULT_NUMBER_FORMAT.parse_number(text))
            for text in map(str.strip, x.levels)
        ]
        lookup = np.array([*(range(1, len(x.levels) + 1) if x.is_factor else parsed), None], float)
        return NumericColumn(lookup[x.codes])
    return apply_operation(lambda values: values.ravel(order="F"), require_numeric(x))


@register_function("as.integer")
def as_integer(x: object) -> NumericColumn:
    """Truncate `x` towards zero. A value outside R's integer range becomes NA."""
    truncated = np.trunc(as_numeric(x).values)
    return NumericColumn(
        np.where(np.abs(truncated) <= MAX_R_INTEGER, truncated + 0.0, np.nan), is_integer=True
    )


@register_function("as.character")
def as_character(x: object) -> CategoricalColumn:
    """Return `x` as text, with R's number formatting."""
    text = coerce_to_categorical(x, "as.character()")
    return CategoricalColumn(text.codes, text.levels).with_levels(sort_labels(text.levels))


def _select_values(is_true: Mask, yes: NumericColumn, no: NumericColumn) -> NumericColumn:
    values = np.where(is_true, yes.values, no.values)
    return NumericColumn(
        values, compute_precise=lambda: np.where(is_true, column_to_balls(yes), column_to_balls(no))
    )


@register_function("ifelse")
def if_else(test: object, yes: object, no: object) -> Column:
    """Return `yes` where `test` is TRUE, `no` where it is FALSE, and NA where it is missing.

    As in R, a factor contributes its level indices.
    """
    test = require_numeric(test, "the test of ifelse()")
    columns = (
        branch if isinstance(branch, CategoricalColumn) else require_numeric(branch)
        for branch in (yes, no)
    )
    yes, no = branches = [as_integer(c) if getattr(c, "is_factor", False) else c for c in columns]
    if broadcast_lengths(test, yes, no) > len(test):
        raise FormulaError("the test of ifelse() is shorter than its results", "test a column")
    is_true, is_missing = test.values != 0, np.isnan(test.values)
    if isinstance(yes, NumericColumn) and isinstance(no, NumericColumn):
        result = _select_values(is_true, yes, no)
        result.values[is_missing] = np.nan
        # R's result has the type of the values that were actually chosen.
        selected = list(compress((yes, no), [(is_true & ~is_missing).any(), (~is_true).any()]))
        if all(branch.kind == "logical" for branch in selected):
            return replace(result, kind="logical")
        return replace(result, is_integer=are_integers(*selected))
    if any(
        isinstance(branch, NumericColumn) and not branch.is_missing().all() for branch in branches
    ):
        raise FormulaError(
            "ifelse() mixes text and numbers", "make both results text, or both numbers"
        )
    texts = [coerce_to_categorical(branch, "ifelse()") for branch in branches]
    levels = sort_labels(texts[0].levels + texts[1].levels)
    codes = np.where(is_true, *(text.with_levels(levels).codes for text in texts))
    return CategoricalColumn(np.where(is_missing, -1, codes), levels)


def _compute_parallel_extreme(
    compare: Callable[[FloatArray, FloatArray], Mask], arguments: Iterable[object], na_rm: object
) -> NumericColumn:
    columns = [require_numeric(argument, "pmin() or pmax()") for argument in arguments]
    broadcast_lengths(*columns)
    if len(columns) == 1:
        return columns[0]
    skips_missing = require_boolean(na_rm, "`na.rm`")

    def select_extreme(a: NumericColumn, b: NumericColumn) -> NumericColumn:
        is_a_missing, is_b_missing = np.isnan(a.values), np.isnan(b.values)
        is_a_forced = (
            (is_b_missing & ~is_a_missing) if skips_missing else (is_a_missing & ~is_b_missing)
        )
        return _select_values(compare(a.values, b.values) | is_a_forced, a, b)

    result = reduce(select_extreme, columns)
    return replace(result, column_names=columns[0].column_names, is_integer=are_integers(*columns))


@register_function("pmin")
def pmin(*values: object, na_rm: object = False) -> NumericColumn:
    """Return the elementwise minimum of `values`, skipping missing values if `na_rm`."""
    return _compute_parallel_extreme(np.less, values, na_rm)


@register_function("pmax")
def pmax(*values: object, na_rm: object = False) -> NumericColumn:
    """Return the elementwise maximum of `values`, skipping missing values if `na_rm`."""
    return _compute_parallel_extreme(np.greater, values, na_rm)

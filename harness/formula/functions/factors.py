"""Functions that create factors and set their contrasts."""

import math
from collections import Counter
from dataclasses import replace
from itertools import pairwise, product

import numpy as np

from harness.data.table import (
    CONTRAST_NAMES,
    CategoricalColumn,
    ContrastMatrix,
    Contrasts,
    FloatArray,
    NumericColumn,
)
from harness.errors import format_suggestion, quote_text
from harness.formula import coercion as check
from harness.formula.contrasts import (
    build_named_contrasts,
    check_contrast_matrix,
    generate_column_names,
    resize_contrasts,
)
from harness.formula.functions.registry import FormulaFunction, register_function
from harness.formula.tree import FormulaError

_MAX_INTERACTION_LEVELS = 1_000_000


@register_function("factor")
def factor(
    x: object, levels: object = None, labels: object = None, *, ordered: object = None
) -> CategoricalColumn:
    """Return `x` as a factor. A value not in `levels` becomes NA; equal `labels` merge levels."""
    if isinstance(x, NumericColumn) and x.is_integer and isinstance(levels, NumericColumn):
        x = replace(x, is_integer=levels.is_integer)  # R matches them by value, not as text
    result = check.coerce_to_categorical(x, "factor()").drop_unused_levels()
    if levels is not None:
        level_names = check.coerce_to_strings(levels, "`levels`")
        if len(set(level_names)) < len(level_names):
            duplicate = Counter(level_names).most_common(1)[0][0]
            raise FormulaError(f"`levels` lists {quote_text(duplicate)} twice", "list each once")
        result = result.with_levels(level_names)
    if labels is not None:
        result = _rename_levels(result, check.coerce_to_strings(labels, "`labels`"))
    is_ordered = (
        result.is_ordered if ordered is None else check.require_boolean(ordered, "`ordered`")
    )
    return CategoricalColumn(result.codes, result.levels, True, is_ordered)


def _rename_levels(column: CategoricalColumn, names: list[str]) -> CategoricalColumn:
    if len(names) == 1 < len(column.levels):
        names = [names[0] + number for number in generate_column_names(len(column.levels))]
    if len(names) != len(column.levels):
        message = f"there are {len(names)} labels for {len(column.levels)} levels"
        raise FormulaError(message, "give one for each level")
    return replace(column, levels=tuple(names)).merge_duplicate_levels()


@register_function("as.factor")
def as_factor(x: object) -> CategoricalColumn:
    """Return `x` as a factor. Unlike `factor`, it keeps unused levels and contrasts."""
    return x if isinstance(x, CategoricalColumn) and x.is_factor else factor(x)


@register_function("ordered")
def ordered_factor(x: object, levels: object = None, labels: object = None) -> CategoricalColumn:
    """Return `x` as an ordered factor, with `levels` and `labels` as in `factor`."""
    return factor(x, levels, labels, ordered=True)


@register_function("as.ordered")
def as_ordered(x: object) -> CategoricalColumn:
    """Return `x` unchanged if it is an ordered factor, and otherwise convert it to one."""
    return x if isinstance(x, CategoricalColumn) and x.is_ordered else factor(x, ordered=True)


@register_function("droplevels")
def drop_levels(x: object) -> CategoricalColumn:
    """Return the factor `x` without its unused levels."""
    return factor(_require_factor(x, "droplevels()"))


def _require_factor(x: object, description: str) -> CategoricalColumn:
    if not isinstance(x, CategoricalColumn):
        raise FormulaError(f"{description} needs a factor", "wrap the column in factor()")
    return as_factor(x)


@register_function("relevel", "stats")
def relevel(x: object, ref: object) -> CategoricalColumn:
    """Return the factor `x` with `ref`, a level or its one-based index, as the baseline."""
    column = _require_factor(x, "relevel()")
    if column.is_ordered:
        raise FormulaError("an ordered factor has no baseline", "use factor(x, levels = ...)")
    if isinstance(ref, CategoricalColumn):
        baseline = check.require_string(ref, "`ref`")
        if baseline not in column.levels:
            raise FormulaError(
                f"{quote_text(baseline)} is not a level", format_suggestion(baseline, column.levels)
            )
    else:
        baseline = column.levels[
            check.require_integer(ref, "an unquoted `ref`", 1, len(column.levels)) - 1
        ]
    return replace(column.with_levels(dict.fromkeys([baseline, *column.levels])), contrasts=None)


@register_function("interaction")
def interaction(
    *values: object, drop: object = False, sep: object = ".", lex_order: object = False
) -> CategoricalColumn:
    """Return a factor with one level per combination of `values`, with labels joined by `sep`.

    The first factor varies fastest, unless `lex_order`. `drop` removes the unused levels.
    """
    factors = [as_factor(value) for value in values]
    check.broadcast_lengths(*factors)
    if math.prod(len(column.levels) for column in factors) > _MAX_INTERACTION_LEVELS:
        raise FormulaError(
            f"this interaction has more than {_MAX_INTERACTION_LEVELS:,} levels",
            "cross fewer levels",
        )
    step = 1 if check.require_boolean(lex_order, "`lex.order`") else -1
    codes = np.zeros(1, dtype=np.intp)
    for column in factors[::step]:
        codes = np.where(
            (codes < 0) | (column.codes < 0), -1, codes * len(column.levels) + column.codes
        )
    combinations = product(*(column.levels for column in factors[::step]))
    names = tuple(
        check.require_string(sep, "`sep`").join(combination[::step]) for combination in combinations
    )
    crossed = CategoricalColumn(codes, names, True).merge_duplicate_levels()
    return crossed.drop_unused_levels() if check.require_boolean(drop, "`drop`") else crossed


@register_function("cut")
def cut(
    x: object,
    breaks: object,
    labels: object = None,
    include_lowest: object = False,
    right: object = True,
    dig_lab: object = 3,
    ordered_result: object = False,
) -> CategoricalColumn | NumericColumn:
    """Return a factor of the intervals that contain `x`, or their indices if `labels` is FALSE.

    `breaks` is either the interval endpoints or the number of intervals.
    """
    x = check.require_vector(x, "cut()")
    if x.kind != "number":
        raise FormulaError("cut() needs plain numbers", "wrap the column in as.numeric()")
    values, edges = x.values, _compute_breaks(x.values, check.require_vector(breaks, "`breaks`"))
    is_right = check.require_boolean(right, "`right`")
    is_closed = check.require_boolean(include_lowest, "`include.lowest`")
    codes = np.searchsorted(edges, values, side="left" if is_right else "right") - 1
    codes[codes >= len(edges) - 1] = -1
    if is_closed:
        codes[values == edges[0 if is_right else -1]] = 0 if is_right else len(edges) - 2
    if (
        isinstance(labels, NumericColumn)
        and labels.kind == "logical"
        and not check.require_boolean(labels, "`labels`")
    ):
        return NumericColumn(np.where(codes < 0, np.nan, codes + 1.0), is_integer=True)
    names = _format_interval_names(
        edges, check.require_integer(dig_lab, "`dig.lab`", 0, 22), is_right, is_closed
    )
    binned = CategoricalColumn(
        codes, names, True, check.require_boolean(ordered_result, "`ordered_result`")
    )
    if labels is not None and len(check.coerce_to_strings(labels, "`labels`")) != len(names):
        raise FormulaError(f"cut() makes {len(names)} intervals here", "give a label for each")
    return (
        binned
        if labels is None
        else _rename_levels(binned, check.coerce_to_strings(labels, "`labels`"))
    )


def _compute_breaks(values: FloatArray, breaks: NumericColumn) -> FloatArray:
    if len(breaks) > 1:
        edges = np.sort(breaks.values[~breaks.is_missing()])
        if len(edges) < 2 or (edges[1:] == edges[:-1]).any():
            raise FormulaError(
                "`breaks` must be two or more distinct values", "remove the duplicates"
            )
        return edges
    interval_count = check.require_integer(
        NumericColumn(np.trunc(breaks.values)), "the number of intervals", 2
    )
    low, high = np.nanmin(values, initial=np.inf), np.nanmax(values, initial=-np.inf)
    if not np.isfinite(high - low):
        raise FormulaError("cut() needs finite values", "give the breaks")
    # ?cut: the outer limits move out by a thousandth of the range.
    margin = (high - low or abs(low) or 1) / 1000
    if low == high:
        return np.linspace(low - margin, high + margin, interval_count + 1)
    edges = np.linspace(low, high, interval_count + 1)
    edges[[0, -1]] = low - margin, high + margin
    return edges


def _format_interval_names(
    edges: FloatArray, digits: int, is_right: bool, is_closed: bool
) -> tuple[str, ...]:
    for precision in range(digits, max(12, digits) + 1):
        texts = [f"{edge + 0:.{precision}g}".replace("inf", "Inf") for edge in edges]
        if len(set(texts)) == len(texts):
            break
    else:
        return tuple(f"Range_{number}" for number in generate_column_names(len(edges) - 1))
    if texts[0] == "-Inf" and texts[-1] == "Inf":
        texts[-1] = " Inf"  # R pads the infinite breaks to one width
    names = [f"({a},{b}]" if is_right else f"[{a},{b})" for a, b in pairwise(texts)]
    if is_closed:
        end = 0 if is_right else -1
        names[end] = f"[{names[end][1:-1]}]"
    return tuple(names)


def _register_contrasts(name: str) -> None:
    def build_contrast_matrix(n: object, base: object = 1) -> NumericColumn:
        is_count = isinstance(n, NumericColumn) and len(n) == 1
        levels = (
            generate_column_names(check.require_integer(n, "`n`", 2))
            if is_count
            else check.coerce_to_strings(n, "`n`")
        )
        if len(levels) < 2:
            raise FormulaError("contrasts need two or more levels", "give their number")
        coding = build_named_contrasts(
            name, levels, check.require_integer(base, "`base`", 1, len(levels)) - 1
        )
        return NumericColumn(coding.matrix, column_names=coding.names)

    implementation = (
        build_contrast_matrix if name == "treatment" else lambda n: build_contrast_matrix(n)
    )
    register_function(f"contr.{name}", "stats")(implementation)


for _name in CONTRAST_NAMES:
    _register_contrasts(_name)


@register_function("C", "stats")
def set_contrasts(
    object: object, contr: object = None, how_many: object = None, *, base: object = None
) -> CategoricalColumn:
    """Return the factor `object` coded by `contr`: a name, a contrast function or a matrix.

    `how_many` is the number of columns, and `base` the baseline of treatment contrasts.
    """
    column = _require_factor(object, "C()")
    level_count = len(column.levels)
    if level_count < 2:
        raise FormulaError("contrasts need two or more levels", "leave this factor out")
    contrasts: Contrasts
    if contr is None or isinstance(contr, CategoricalColumn):
        default = "contr.poly" if column.is_ordered else "contr.treatment"
        name = default if contr is None else check.require_string(contr, "`contr`")
        contrasts = name.removeprefix("contr.")
        if contrasts not in CONTRAST_NAMES or contrasts == name:
            choices = [f"contr.{contrast_name}" for contrast_name in CONTRAST_NAMES]
            raise FormulaError(
                f"unknown contrasts {quote_text(name)}", format_suggestion(name, choices)
            )
        if how_many is None and base is None:
            return replace(column, contrasts=contrasts)
    elif isinstance(contr, FormulaFunction):
        contrasts = contr.name.removeprefix("contr.")
    else:
        coefficients = check.require_numeric(contr)
        matrix = coefficients.values.reshape(len(coefficients), -1)
        contrasts = ContrastMatrix(
            matrix, coefficients.column_names or generate_column_names(matrix.shape[1])
        )
    if base is not None and not (isinstance(contrasts, str) and contrasts == "treatment"):
        raise FormulaError("`base` applies only to treatment contrasts", "remove it")
    if isinstance(contrasts, str):
        check.require_integer(level_count, "the number of levels")
        base_index = (
            check.require_integer(1 if base is None else base, "`base`", 1, level_count) - 1
        )
        contrasts = build_named_contrasts(contrasts, column.levels, base_index)
    check_contrast_matrix(contrasts, column)
    column_count = (
        level_count - 1
        if how_many is None
        else check.require_integer(how_many, "`how.many`", 1, level_count - 1)
    )
    return replace(column, contrasts=resize_contrasts(contrasts, column_count))

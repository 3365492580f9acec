"""Bases fitted to the training rows and reused on new rows: scale, poly, bs and ns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from math import comb
from operator import mul
from typing import Any

import numpy as np
lazy from scipy.interpolate import BSpline

from harness import limits
from harness.data.table import FloatArray, NumericColumn
from harness.formula.coercion import (
    broadcast_lengths,
    propagate_missing,
    require_boolean,
    require_integer,
    require_scalar,
    require_vector,
)
from harness.formula.contrasts import generate_column_names
from harness.formula.functions.registry import register_function
from harness.formula.functions.summaries import compute_quantiles
from harness.formula.precision import (
    apply_operation,
    column_from_doubles,
    compute_integer_power,
    compute_sqrt,
)
from harness.formula.summation import compute_column_means
from harness.formula.tree import FormulaError


def _attach_basis(
    apply_basis: Callable[[NumericColumn], NumericColumn], x: object
) -> NumericColumn:
    """Return `apply_basis(x)` as a column that can apply the same basis to new rows."""
    training_column = apply_basis(require_vector(x, "a basis"))
    return replace(
        training_column,
        apply_basis=lambda new_data: apply_basis(require_vector(new_data["x"], "a basis")),
    )


def _drop_missing(x: NumericColumn, description: str) -> NumericColumn:
    non_missing = x.take(np.flatnonzero(~x.is_missing()))
    if not len(non_missing) or not np.isfinite(non_missing.values).all():
        raise FormulaError(
            f"{description} needs finite values", "remove the infinite ones from the data"
        )
    return non_missing


@register_function("scale", is_stateful=True)
def r_scale(x: object, center: object = True, scale: object = True) -> NumericColumn:
    """Return `(x - center) / scale`. TRUE estimates a parameter from the training rows."""
    training = _drop_missing(require_vector(x, "scale()"), "scale()")

    def resolve_parameter(
        value: object, estimate: Callable[[], NumericColumn], identity: float
    ) -> NumericColumn:
        if isinstance(value, NumericColumn) and value.kind != "logical":
            require_scalar(value, "the centre or scale")
            return value
        return (
            estimate()
            if require_boolean(value, "the centre or scale")
            else NumericColumn(np.array([identity]))
        )

    def compute_scale(values: Any, center_value: Any) -> Any:
        return compute_sqrt(
            np.square(values - center_value).sum(keepdims=True) / max(1, len(values) - 1)
        )

    center_value = resolve_parameter(
        center, lambda: apply_operation(compute_column_means, training), 0.0
    )
    divisor = resolve_parameter(
        scale, lambda: apply_operation(compute_scale, training, center_value), 1.0
    )

    def apply_basis(new_data: NumericColumn) -> NumericColumn:
        result = apply_operation(lambda v, m, d: (v - m) / d, new_data, center_value, divisor)
        return replace(result, values=propagate_missing(result.values, new_data.values))

    return _attach_basis(apply_basis, x)


@register_function("poly", "stats", is_stateful=True)
def poly(x: object, *others: object, degree: object = 1, raw: object = False) -> NumericColumn:
    """Return polynomials in `x` and `others` up to `degree`.

    They are orthogonal on the training rows, or plain powers if `raw`.
    """
    variables = [require_vector(item, "poly()") for item in (x, *others)]
    if len(others) == 1 and len(variables[1]) == 1:
        degree = variables.pop()
    max_degree, is_raw = (
        require_integer(degree, "the degree", maximum=50),
        require_boolean(raw, "`raw`"),
    )
    if len({len(variable) for variable in variables}) > 1:
        raise FormulaError(
            "poly() of several columns needs `degree =`", "write poly(x, z, degree = 2)"
        )
    column_count = comb(max_degree + len(variables), max_degree) - 1
    limits.MAX_MATRIX_COLUMNS.check(column_count)
    limits.MAX_MATRIX_CELLS.check(column_count * broadcast_lengths(*variables))
    for variable in [] if is_raw else variables:
        if not np.isfinite(variable.values).all():
            hint = "remove those rows from the data, or write raw = TRUE"
            raise FormulaError("poly() does not accept missing or infinite values, as in R", hint)
        if max_degree >= (distinct_count := len(np.unique(variable.values))):
            raise FormulaError(
                f"the degree must be below the number of distinct values ({distinct_count}), "
                f"got {max_degree}",
                "lower it",
            )
    powers = _list_exponents(len(variables), max_degree)[1:]

    def compute_products(*arrays: Any) -> Any:
        training, new_data = arrays[: len(variables)], arrays[len(variables) :]
        univariate = [
            [compute_integer_power(values, d) for d in range(max_degree + 1)]
            if is_raw
            else _compute_orthogonal_polynomials(training_values, values, max_degree)
            for training_values, values in zip(training, new_data, strict=True)
        ]
        return np.column_stack(
            [reduce(mul, (s[d] for s, d in zip(univariate, item, strict=True))) for item in powers]
        )

    def apply_basis(new_data: Sequence[object]) -> NumericColumn:
        result = apply_operation(
            compute_products, *variables, *(require_vector(item, "poly()") for item in new_data)
        )
        return replace(result, column_names=tuple(".".join(map(str, p)) for p in powers))

    return replace(
        apply_basis(variables),
        apply_basis=lambda new_data: apply_basis(
            [new_data["x"], *(v for _, v in new_data["..."])][: len(variables)]
        ),
    )


def _list_exponents(variable_count: int, max_degree: int) -> list[tuple[int, ...]]:
    """Return every tuple of exponents with a sum up to `max_degree`, the first varying fastest."""
    exponents: list[tuple[int, ...]] = [()]
    for _ in range(variable_count):
        exponents = [
            (*p, d) for d in range(max_degree + 1) for p in exponents if sum(p) + d <= max_degree
        ]
    return exponents


def _compute_orthogonal_polynomials(training: Any, new_data: Any, max_degree: int) -> list[Any]:
    """Evaluate on `new_data` the polynomials orthonormal on `training`, by their recurrence."""
    row_count = len(training)
    x = (
        training if new_data is training else np.concatenate([training, new_data])
    ) - compute_column_means(training)
    columns = [compute_integer_power(x, 0)]
    previous, norm = x * 0, compute_sqrt(columns[0][:row_count].sum())
    current = columns[0] / norm
    for _ in range(max_degree):
        residual = (
            x - (x[:row_count] * np.square(current[:row_count])).sum()
        ) * current - previous * norm
        previous, norm = current, compute_sqrt(np.square(residual[:row_count]).sum())
        columns.append(current := residual / norm)
    return [column[-len(new_data) :] for column in columns]


def _compute_knots(
    x: Any, df: Any, knots: Any, boundary: Any, base_column_count: int
) -> tuple[FloatArray, FloatArray]:
    """Return the inner and boundary knots of a spline in `x`.

    `base_column_count` is the number of basis columns when there is no inner knot.
    """
    values = _drop_missing(require_vector(x, "a spline"), "a spline").values
    boundaries = np.array([values.min(), values.max()])
    if boundary is not None:
        boundaries = np.sort(require_vector(boundary, "`Boundary.knots`").values)
    inside = values[(values >= boundaries[0]) & (values <= boundaries[-1])]
    if len(boundaries) != 2 or not 0 < boundaries[1] - boundaries[0] < np.inf or not len(inside):
        raise FormulaError(
            "a spline needs two different boundary knots around the data", "give them"
        )
    inner_knots = np.empty(0)
    if knots is not None:
        inner_knots = np.sort(require_vector(knots, "`knots`").values)
    elif df is not None:
        knot_count = max(0, require_integer(df, "`df`") - base_column_count)
        inner_knots = _shift_boundary_knots(
            compute_quantiles(inside, np.linspace(0, 1, knot_count + 2)[1:-1]), boundaries
        )
    if not ((inner_knots >= boundaries[0]) & (inner_knots <= boundaries[1])).all():
        raise FormulaError(
            "a knot is outside the boundary knots", "move it, or give `Boundary.knots`"
        )
    limits.MAX_MATRIX_COLUMNS.check(len(inner_knots) + base_column_count)
    limits.MAX_MATRIX_CELLS.check((len(inner_knots) + base_column_count) * len(x))
    return inner_knots, boundaries


def _shift_boundary_knots(knots: FloatArray, boundaries: FloatArray) -> FloatArray:
    """Return `knots` with those that equal a boundary moved inwards, as R does.

    With tied data a quantile can equal a boundary. It moves an eighth of the distance to the
    nearest other knot, if there is one.
    """
    for boundary in boundaries:
        if (tied := knots == boundary).any() and not tied.all():
            nearest = knots[~tied][np.abs(knots[~tied] - boundary).argmin()]
            knots = np.where(tied, boundary + (nearest - boundary) / 8, knots)
    return knots


def _build_b_splines(inner_knots: FloatArray, boundaries: FloatArray, degree: int) -> Any:
    strictly_inside = inner_knots[(inner_knots > boundaries[0]) & (inner_knots < boundaries[1])]
    knots = np.concatenate(
        [[boundaries[0]] * (degree + 1), strictly_inside, [boundaries[1]] * (degree + 1)]
    )
    # A knot on a boundary adds a column of zeros on that side.
    shape = len(strictly_inside) + degree + 1, len(inner_knots) + degree + 1
    return BSpline(knots, np.eye(*shape, k=int((inner_knots == boundaries[0]).sum())), degree)


def _build_numbered_matrix(values: FloatArray) -> NumericColumn:
    return replace(column_from_doubles(values), column_names=generate_column_names(values.shape[1]))


@register_function("bs", "splines", is_stateful=True)
def bs(
    x: object,
    df: object = None,
    knots: object = None,
    degree: object = 3,
    intercept: object = False,
    boundary_knots: object = None,
) -> NumericColumn:
    """Return the B-spline basis of `x`. Without `knots`, `df` sets knots at training quantiles."""
    spline_degree, first_column = (
        require_integer(degree, "`degree`", 1, 20),
        int(not require_boolean(intercept, "`intercept`")),
    )
    inner_knots, boundaries = _compute_knots(
        x, df, knots, boundary_knots, spline_degree + 1 - first_column
    )
    splines = _build_b_splines(inner_knots, boundaries, spline_degree)
    upper_knot_count = int((inner_knots == boundaries[1]).sum())

    def apply_basis(new_data: NumericColumn) -> NumericColumn:
        columns = splines(new_data.values)
        if upper_knot_count:
            if spline_degree > 1 and (new_data.values > boundaries[1]).any():
                raise FormulaError(
                    "a knot is on the upper boundary, so R's bs() gives NaN for values beyond it",
                    "give `knots` inside the boundaries",
                )
            # From the upper boundary on, R's basis is a unit vector. It differs from the left
            # limit if more than `degree` inner knots equal that boundary.
            unit_index = columns.shape[1] - 1 - min(upper_knot_count, spline_degree)
            columns[new_data.values >= boundaries[1]] = np.arange(columns.shape[1]) == unit_index
        return _build_numbered_matrix(columns[:, first_column:])

    return _attach_basis(apply_basis, x)


@register_function("ns", "splines", is_stateful=True)
def ns(
    x: object,
    df: object = None,
    knots: object = None,
    intercept: object = False,
    boundary_knots: object = None,
) -> NumericColumn:
    """Return the natural cubic spline basis of `x`, which is linear beyond `boundary_knots`.

    It is the B-spline basis, projected to have a zero second derivative at both boundaries.
    """
    first_column = int(not require_boolean(intercept, "`intercept`"))
    inner_knots, boundaries = _compute_knots(x, df, knots, boundary_knots, 2 - first_column)
    if boundaries[1] in inner_knots or (knots is None and boundaries[0] in inner_knots):
        message = "a knot is on a boundary, as when most values are tied, and R's ns() fails"
        raise FormulaError(message, "give `knots` inside the boundaries")
    splines = _build_b_splines(inner_knots, boundaries, 3)
    null_space = np.linalg.qr(splines(boundaries, nu=2)[:, first_column:].T, mode="complete").Q[
        :, 2:
    ]

    def apply_basis(new_data: NumericColumn) -> NumericColumn:
        clipped = np.clip(new_data.values, *boundaries)
        columns = splines(clipped) + (new_data.values - clipped)[:, None] * splines(clipped, nu=1)
        return _build_numbered_matrix(columns[:, first_column:] @ null_space)

    return _attach_basis(apply_basis, x)

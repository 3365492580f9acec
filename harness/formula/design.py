"""The model matrix, with R's column order and names.

A term's columns are all the products of its variables' columns, the first variable changing
fastest: with g in a, b, c, the term `x:g` after `x` gives x:gb and x:gc.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from harness import limits
from harness.data.table import (
    BallArray,
    CategoricalColumn,
    Column,
    ContrastMatrix,
    Contrasts,
    FloatArray,
    IntArray,
    NumericColumn,
)
from harness.data.threads import map_in_threads, split_range
from harness.formula.contrasts import generate_column_names, resolve_contrasts
from harness.formula.frame import ModelFrame
from harness.formula.precision import column_to_balls, doubles_to_balls
from harness.formula.terms import Terms
from harness.formula.tree import FormulaError
from harness.statistics.quantity import deduplicate_names

_CELLS_PER_THREAD = 3_000_000


class TermComponent(NamedTuple):
    """One variable of a term, with its column names and, for a factor, its contrast matrix."""

    variable: Column
    names: tuple[str, ...]
    coding: FloatArray | None = None


@dataclass(eq=False)
class Design:
    """The model matrix, response and weights of one fit.

    Rows of weight zero and aliased columns are included.
    """

    frame: ModelFrame
    names: tuple[str, ...]
    column_terms: tuple[str | None, ...]  # each column's term label; None for the intercept
    has_intercept: bool
    term_components: list[list[TermComponent]]

    @cached_property
    def columns(self) -> FloatArray:
        """An array with one row per column of X, then the response, then the offset if any."""
        out = np.empty(
            (len(self.names) + 1 + bool(self.frame.offsets), len(self.frame.row_indices))
        )

        def fill_rows(rows: slice) -> None:
            self._fill_columns(out[:, rows], lambda numbers: numbers.values, np.asarray, rows)

        with np.errstate(all="ignore"):
            map_in_threads(fill_rows, _split_rows(out))
        return out

    def compute_precise_columns(self) -> BallArray:
        """Return `columns` as balls at the current working precision."""
        out = np.empty(self.columns.shape, dtype=object)
        with np.errstate(all="ignore"):
            self._fill_columns(out, column_to_balls, doubles_to_balls, slice(None))
        return out

    @cached_property
    def max_magnitudes(self) -> FloatArray:
        """The largest magnitude in each of `columns`."""
        chunks = [self.columns[:, rows] for rows in _split_rows(self.columns)]
        magnitudes = map_in_threads(lambda x: np.maximum(x.max(axis=1), -x.min(axis=1)), chunks)
        return np.asarray(reduce(np.maximum, magnitudes))

    @property
    def x(self) -> FloatArray:
        return self.columns[: len(self.names)].T

    @property
    def y(self) -> FloatArray:
        response: FloatArray = self.columns[len(self.names)]
        return response

    @property
    def offset(self) -> FloatArray | None:
        return self.columns[-1] if self.frame.offsets else None

    @property
    def weights(self) -> FloatArray | None:
        return None if self.frame.weights is None else self.frame.weights.values

    @cached_property
    def weights_or_ones(self) -> FloatArray:
        return np.ones(len(self.frame.row_indices)) if self.weights is None else self.weights

    @property
    def y_minus_offset(self) -> FloatArray:
        return self.y if self.offset is None else self.y - self.offset

    def take(self, rows: IntArray) -> Design:
        """Return the `rows` of this design. Its levels and bases are not recomputed."""
        frame = self.frame
        taken_frame = replace(
            frame,
            row_indices=frame.row_indices[rows],
            variables=[variable.take(rows) for variable in frame.variables],
            weights=None if frame.weights is None else frame.weights.take(rows),
            offsets=[offset.take(rows) for offset in frame.offsets],
            response=frame.response.take(rows),
            trials=None if frame.trials is None else frame.trials[rows],
        )
        components = [
            [each._replace(variable=each.variable.take(rows)) for each in term]
            for term in self.term_components
        ]
        return replace(self, frame=taken_frame, term_components=components)

    def with_weights(self, weights: NumericColumn, response: NumericColumn) -> Design:
        """Return this design with `weights` and `response` replaced, and no offset."""
        return replace(
            self, frame=replace(self.frame, weights=weights, response=response, offsets=[])
        )

    def with_response(self, response: Column) -> Design:
        """Return this design with `response` replaced, and no offset."""
        return replace(self, frame=replace(self.frame, response=response, offsets=[]))

    def _fill_columns(
        self,
        out: Any,
        convert_column: Callable[[NumericColumn], Any],
        convert_constants: Callable[[FloatArray], Any],
        rows: slice,
    ) -> None:
        """Write `columns[:, rows]` into `out`, as the number type that the converters return."""

        def iterate_columns(component: TermComponent) -> Iterator[Any]:
            if component.coding is None:
                assert isinstance(component.variable, NumericColumn)
                yield from convert_column(component.variable)[rows].reshape(out.shape[1], -1).T
            else:
                codes = as_factor(component.variable).codes[rows]
                yield from (by_level[codes] for by_level in convert_constants(component.coding).T)

        index = int(self.has_intercept)
        out[:index] = convert_constants(np.ones(1))
        for first, *others in self.term_components:
            start = index
            for column in iterate_columns(first):
                out[index] = column
                index += 1
            for component in others:
                partial_products, index = out[start:index].copy(), start
                for column in iterate_columns(component):
                    np.multiply(
                        partial_products, column, out=out[index : index + len(partial_products)]
                    )
                    index += len(partial_products)
        response = self.frame.response
        assert isinstance(response, NumericColumn)
        out[index] = convert_column(response)[rows].ravel()
        if self.frame.offsets:
            out[-1] = sum(convert_column(offset)[rows] for offset in self.frame.offsets)


def _split_rows(columns: FloatArray) -> list[slice]:
    row_count = max(1, columns.shape[1])
    return split_range(slice(0, row_count), _CELLS_PER_THREAD // len(columns))


def as_factor(variable: Column) -> CategoricalColumn:
    """Return a categorical `variable` unchanged, and a logical one with levels FALSE and TRUE."""
    if isinstance(variable, CategoricalColumn):
        return variable
    return CategoricalColumn(variable.values.ravel().astype(np.intp), ("FALSE", "TRUE"))


def _count_levels(variable: Column) -> int:
    """Return the number of levels of `variable`, or 0 if it is not coded as a factor."""
    if isinstance(variable, CategoricalColumn):
        return len(variable.levels)
    return 2 if variable.kind == "logical" else 0


def build_design(frame: ModelFrame, terms: Terms, contrasts: Mapping[str, Contrasts]) -> Design:
    """Return the layout of the model matrix. Its values are computed on first use.

    Args:
        frame: The variables, on the rows to use.
        terms: The expanded formula.
        contrasts: The declared contrasts, by variable name.

    Raises:
        FormulaError: A variable or its contrasts cannot be coded.
        InvalidInputError: The matrix would exceed a size limit.
    """
    _check_variables(frame, terms)
    # Without an intercept, the first factor is coded with one column per level.
    needs_full_coding = not terms.has_intercept
    term_components, names, term_labels = [], (["(Intercept)"] if terms.has_intercept else []), []
    for term, margins, label in zip(terms.terms, terms.margins, terms.labels, strict=True):
        components = []
        for index, uses_contrasts in zip(term, margins, strict=True):
            if needs_full_coding and _count_levels(frame.variables[index]):
                needs_full_coding = uses_contrasts = False
            try:
                name = terms.names[index]
                components.append(
                    _build_component(frame.variables[index], name, uses_contrasts, contrasts)
                )
            except FormulaError as error:
                error.span = terms.variables[index].span
                raise
        column_count = math.prod(len(component.names) for component in components)
        limits.MAX_MATRIX_COLUMNS.check(len(names) + column_count)
        combinations = product(*(component.names for component in reversed(components)))
        names += [":".join(reversed(combination)) for combination in combinations]
        term_labels += [label] * column_count
        term_components.append(components)
    limits.MAX_MATRIX_CELLS.check(len(frame.row_indices) * len(names))
    column_terms = (*([None] if terms.has_intercept else []), *term_labels)
    return Design(
        frame, deduplicate_names(names), column_terms, terms.has_intercept, term_components
    )


def _check_variables(frame: ModelFrame, terms: Terms) -> None:
    response, span = frame.response, terms.variables[0].span
    if not isinstance(response, NumericColumn):
        raise FormulaError(
            "the response must be numbers, not labels",
            "check the column, or add `family: binomial`",
            span,
        )
    if response.values.size != len(response):
        raise FormulaError("several responses are not supported", "give each its own case", span)
    for variable, node in zip(frame.variables[1:], terms.variables[1:], strict=True):
        if _count_levels(variable) == 1:
            message = "this factor has only one level in the rows used, which lm refuses"
            raise FormulaError(message, "leave it out of the formula and of a `.`", node.span)
        if (
            isinstance(variable, NumericColumn)
            and variable.kind == "logical"
            and variable.values.ndim > 1
        ):
            raise FormulaError("a matrix of TRUE and FALSE cannot be a term", "split it", node.span)


def _build_component(
    variable: Column, name: str, uses_contrasts: bool, contrasts: Mapping[str, Contrasts]
) -> TermComponent:
    if not _count_levels(variable):
        assert isinstance(variable, NumericColumn)
        column_count = variable.values.size // len(variable)
        suffixes = (
            ("",)
            if column_count == 1
            else variable.column_names or generate_column_names(column_count)
        )
        return TermComponent(variable, tuple(name + suffix for suffix in suffixes))
    factor = as_factor(variable)
    limits.MAX_MATRIX_COLUMNS.check(len(factor.levels) - 1)
    if uses_contrasts:
        coding = resolve_contrasts(factor, contrasts.get(name, factor.contrasts))
    else:
        coding = ContrastMatrix(np.eye(len(factor.levels)), factor.levels)
    return TermComponent(variable, tuple(name + suffix for suffix in coding.names), coding.matrix)

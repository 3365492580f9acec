"""Arranges a model frame as the samples or the table of a hypothesis test."""

import math
from dataclasses import dataclass, replace

import numpy as np

from harness import limits
from harness.data.table import CategoricalColumn, Column, NumericColumn
from harness.errors import InvalidInputError, quote_text
from harness.formula.design import Design
from harness.formula.frame import ModelFrame, build_training_frame, locate_formula_errors
from harness.formula.htest.inputs import HypothesisTest
from harness.formula.htest.validation import validate_test
from harness.formula.precision import apply_operation
from harness.formula.terms import Terms
from harness.formula.tree import Call, FormulaError
from harness.models.case import Model
from harness.models.kinds.htest import SIGNATURES, HtestSpec, Layout
from harness.statistics.topics.htest import HTEST

_MAX_MAGNITUDE = 1e70  # Welch's degrees of freedom take fourth powers.
_TABLE_LAYOUTS = (Layout.ONE_WAY_TABLE, Layout.TWO_WAY_TABLE)


@dataclass(eq=False)
class HtestDesign(Design):
    """A design with no columns, which holds `test`. Its response is the first numeric variable."""

    test: HypothesisTest


def get_test(design: Design) -> HypothesisTest:
    """Return the test in `design`. Raises `TypeError` for the design of another kind of model."""
    if not isinstance(design, HtestDesign):
        raise TypeError("expected the design of a hypothesis test")
    return design.test


def prepare_test(model: Model, spec: HtestSpec, terms: Terms) -> tuple[Model, Design]:
    """Return `model` without the statistics that R omits for its data, and its design.

    Raises `InvalidInputError` if R has no such test of the data, or if it exceeds a limit.
    """
    with locate_formula_errors(model.formula):
        layout = _find_layout(spec, terms)
        frame = build_training_frame(model, terms)
        if not len(frame.row_indices):
            hint = "check `subset`, and look for a column that is NA throughout"
            raise InvalidInputError("no complete rows are left in the data", hint)
        test = HypothesisTest(spec.function, spec.arguments, layout, r_version=model.r_version)
        if layout in _TABLE_LAYOUTS:
            response, test = _tabulate(test, frame, terms)
        else:
            response, test = _split_samples(test, frame, terms)
    with locate_formula_errors(model.formula._replace(location=model.get_key_location("htest"))):
        validate_test(test)
    frame = replace(frame, response=response, notes=[])
    omitted = frozenset(each.name for each in HTEST.statistics).difference(test.labels)
    return replace(model, omitted_statistics=omitted), HtestDesign(frame, (), (), False, [], test)


def _find_layout(spec: HtestSpec, terms: Terms) -> Layout:
    first = terms.variables[0] if terms.variables else None
    is_pair = terms.has_response and isinstance(first, Call) and first.function == "Pair"
    candidates = {
        (True, 0): [Layout.PAIRED if is_pair else Layout.ONE_SAMPLE],
        (True, 1): [Layout.GROUPS, Layout.ONE_WAY_TABLE] * (not is_pair),
        (True, 2): [Layout.TWO_WAY_TABLE] * (not is_pair),
        (False, 1): [Layout.ONE_WAY_TABLE],
        (False, 2): [Layout.TWO_VARIABLES, Layout.TWO_WAY_TABLE],
    }.get((terms.has_response, len(terms.terms)), [])
    is_additive = all(len(term) == 1 for term in terms.terms)
    is_plain = terms.has_intercept and not (terms.offsets or terms.has_response_on_rhs)
    layouts = SIGNATURES[spec.function].layouts
    layout = next((each for each in candidates if each in layouts), None)
    if layout is None or not (is_additive and is_plain):
        forms = ", or ".join(f"`{each.value}`" for each in layouts)
        raise FormulaError(f"{spec.function} does not take this formula", f"write {forms}")
    if spec.htest["arguments"].get("paired", is_pair) != is_pair:
        hint = "for a paired test write `Pair(a, b) ~ 1`, with a pair in each row; omit `paired`"
        raise FormulaError("`paired` contradicts this formula", hint)
    return layout


def _require_numbers(frame: ModelFrame, terms: Terms, index: int, width: int = 1) -> NumericColumn:
    """Return the variable at `index`, which must be `width` columns of finite numbers."""
    column, name = frame.variables[index], quote_text(terms.names[index])
    span = terms.variables[index].span
    if not isinstance(column, NumericColumn) or column.kind == "date":
        hint = "check the column, or convert a factor with as.numeric()"
        raise FormulaError(f"{name} must be numbers", hint, span)
    if column.values.size != len(column) * width:
        raise FormulaError(f"{name} has several columns", "for pairs, write Pair(a, b) ~ 1", span)
    magnitudes = np.abs(column.values).reshape(len(column), -1).max(axis=1)
    peak = magnitudes[row := int(magnitudes.argmax())]
    if peak > _MAX_MAGNITUDE or 0 < peak < 1 / _MAX_MAGNITUDE:
        raise FormulaError(
            f"{name} has the magnitude {peak:g} in "
            f"{frame.table.describe_row(frame.row_indices[row])}; values must be finite, and from "
            "1e-70 to 1e70 in scale",
            "fix or rescale the values, or leave the row out with `subset`",
            span,
        )
    return apply_operation(np.ravel, column) if width < column.values.ndim else column


def _require_factor(column: Column, terms: Terms, index: int) -> CategoricalColumn:
    if isinstance(column, NumericColumn) and column.values.ndim > 1:
        raise FormulaError("a matrix cannot be a factor", "split it", terms.variables[index].span)
    return column.to_categorical()


def _split_samples(
    test: HypothesisTest, frame: ModelFrame, terms: Terms
) -> tuple[NumericColumn, HypothesisTest]:
    """Return the response, and `test` with its samples."""
    if test.layout is Layout.PAIRED:
        pair = _require_numbers(frame, terms, 0, 2)
        samples = [
            apply_operation(lambda values: values[:, 0], pair),
            apply_operation(lambda values: values[:, 1], pair),
        ]
    elif test.layout is Layout.TWO_VARIABLES:
        samples = [_require_numbers(frame, terms, index) for (index,) in terms.terms]
    else:
        samples = [_require_numbers(frame, terms, 0)]
    response = samples[0]
    if test.layout is Layout.GROUPS:
        ((index,),) = terms.terms
        groups = _require_factor(frame.variables[index], terms, index)
        limits.MAX_HTEST_GROUPS.check(len(groups.levels))
        order = np.argsort(groups.codes.astype(np.int16), kind="stable")
        ends = np.bincount(groups.codes).cumsum()
        samples = [response.take(rows) for rows in np.split(order, ends[:-1])]
        test = replace(test, levels=(groups.levels,))
    return response, replace(test, samples=tuple(samples))


def _tabulate(
    test: HypothesisTest, frame: ModelFrame, terms: Terms
) -> tuple[NumericColumn, HypothesisTest]:
    """Return each row's count, and `test` with its table, as `xtabs` builds it."""
    counts = NumericColumn(np.ones(len(frame.row_indices)))
    if terms.has_response:
        counts = _require_numbers(frame, terms, 0)
        if counts.values[row := int(counts.values.argmin())] < 0:
            row_label = frame.table.describe_row(frame.row_indices[row])
            message = f"a count must be 0 or more, and is {counts.values[row]:g} in {row_label}"
            raise FormulaError(message, "to count rows, leave the left of ~ empty")
    factors = []
    for (index,) in terms.terms:
        column = frame.unfiltered_variables[index]
        keeps_unused_levels = isinstance(column, CategoricalColumn) and column.is_factor
        column = column.take(frame.row_indices) if keeps_unused_levels else frame.variables[index]
        factors.append(_require_factor(column, terms, index))
    shape = [len(each.levels) for each in factors]
    limits.MAX_HTEST_CELLS.check(math.prod(shape))
    cells = np.ravel_multi_index([each.codes for each in factors], shape)
    table = np.bincount(cells, counts.values, math.prod(shape)).astype(float).reshape(shape)
    if test.function == "fisher.test":
        table = np.rint(table)
    return counts, replace(test, table=table, levels=tuple(each.levels for each in factors))

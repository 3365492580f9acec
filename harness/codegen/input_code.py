"""Generates the Python for the inputs of a fit: variables, response, weights, offset and rows."""

import re
from ast import literal_eval
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from harness.codegen.datasets import format_python_literal, to_data_frame
from harness.codegen.helper_library import create_scope, suppress_warnings
from harness.codegen.variable_code import VariableTranslator, quote_column_name, strip_factor_calls
from harness.data.code_formatting import format_comment
from harness.data.table import CategoricalColumn, Column, NumericColumn
from harness.formula.parser import parse_expression
from harness.formula.prepare import PreparedModel, build_holdout_model
from harness.formula.tree import Call, Name, collect_names, deparse
from harness.models.case import SourceExpression
from harness.statistics.code_template import Code, join_code
from harness.statistics.placeholders import DATA, SUBSET

_COLUMN_SUBSCRIPT = re.compile(r"""\[('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")\]""")
_NEW_TABLE_KEYS = ("test", "new")
_MAX_INLINE_INDICES = 30


def _split_at_columns(code: Code) -> Iterator[tuple[str | None, str]]:
    """Yield each column name that `code` reads from `DATA`, and the text that follows it.

    The name is None for text that follows no column.
    """
    for previous, part in pairwise(("", *code.parts)):
        if isinstance(part, str):
            match = _COLUMN_SUBSCRIPT.match(part) if previous is DATA else None
            yield (literal_eval(match[1]), part[match.end() :]) if match else (None, part)


def _replace_columns(code: Code, format_column: Callable[[str], str]) -> str:
    return "".join(
        text if name is None else format_column(name) + text
        for name, text in _split_at_columns(code)
    )


def _find_first_column(code: Code) -> str:
    return next(name for name, _ in _split_at_columns(code) if name is not None)


def parenthesize_operand(code: Code) -> Code:
    """Return `code`, which is over `DATA`, in parentheses unless it is a column or one call."""
    is_atom = re.fullmatch(r"[\w.]+(\([^()]*\))?", _replace_columns(code, lambda _: "x"))
    return code if is_atom else Code(t"({code})")


def _to_patsy_term(code: Code) -> str:
    """Return `code`, which is over `DATA`, as a term of a patsy formula."""
    term = _replace_columns(code, quote_column_name)
    return term if parenthesize_operand(code) == code else f"I({term})"


class ResponseCode(NamedTuple):
    """The response as numbers, which for a binomial are proportions."""

    observed: Code
    left_side: str  # of the formula
    reason: str = ""  # why it differs from that of R's formula
    trials: Code = Code()  # for cbind(successes, failures)


class RowFilter(NamedTuple):
    """An expression that selects some rows of `DATA`."""

    code: Code
    reason: str = ""


class InputCode:
    """The code for a model's inputs, over the data frame `DATA`. An absent input has empty code.

    Attributes:
        tables: The columns of each table that the script needs, by key.
        table_names: The script's variable for each of those tables.
    """

    def __init__(
        self,
        prepared: PreparedModel,
        fold_column: str,
        *,
        translate: bool,
        has_offset_argument: bool,
    ) -> None:
        """Generate the code for the inputs of `prepared`.

        Args:
            prepared: The model.
            fold_column: The name for the column of fold labels.
            translate: If false, each variable becomes a column of precomputed values.
            has_offset_argument: If false, any offset is subtracted from the response.
        """
        self.prepared, self.model, self.frame = prepared, prepared.model, prepared.design.frame
        model, terms = prepared.model, prepared.terms
        tables = {"data": model.data, "test": model.test, "new": model.predict}
        self.variables = variables = VariableTranslator(
            prepared, {key: table for key, table in tables.items() if table}
        )
        self.fitted_rows = self.frame.row_indices[prepared.design.weights_or_ones > 0]
        self.fits_all_rows = np.array_equal(self.fitted_rows, np.arange(model.data.row_count))
        self.keeps_other_rows = variables.needs_all_rows and not self.fits_all_rows
        self.response = self._translate_response(translate)
        self.variable_expressions = {
            index: variables.to_patsy_expression(
                terms.variables[index], _NEW_TABLE_KEYS, translate=translate
            )
            for index in sorted({index for term in terms.terms for index in term})
        }
        offsets = [
            variables.to_frame_expression(terms.variables[index], _NEW_TABLE_KEYS)
            for index in terms.offsets
        ]
        offsets.append(self._translate_argument("offset", _NEW_TABLE_KEYS))
        self.offset = join_code(" + ", filter(None, offsets))
        if self.offset and not has_offset_argument:
            difference = Code(t"{self.response.observed} - {parenthesize_operand(self.offset)}")
            self.response = self.response._replace(
                left_side=_to_patsy_term(difference),
                reason="Least squares has no offset here, so it is taken from the response.",
            )
        self.has_test_weights = bool(model.test and build_holdout_model(model).weights)
        weights = self._translate_argument("weights", ("test",) * self.has_test_weights)
        trials = self.response.trials
        self.weights = (
            Code(t"{parenthesize_operand(weights)} * ({trials})")
            if weights and trials
            else weights or trials
        )
        self.clusters = variables.require_columns(model.vcov.cluster if model.vcov else ())
        self.fold_column = ""
        if model.folds is not None:
            (self.fold_column,) = variables.store_columns(fold_column, {"data": model.folds})
        self.tables: dict[str, dict[str, Column]] = dict(variables.columns)
        self._row_filters = self._find_row_filters()
        self.table_names = {key: key for key in self.tables}

    def _translate_argument(self, key: str, table_keys: tuple[str, ...]) -> Code:
        value = getattr(self.model, key)
        if isinstance(value, SourceExpression):
            return self.variables.to_frame_expression(parse_expression(value.text), table_keys)
        if value is None:
            return Code()
        return Code(t"{DATA}[{self.variables.store_columns(key, {'data': value})[0]!r}]")

    def _translate_response(self, translate: bool) -> ResponseCode:
        variables, values = self.variables, self.frame.variables[0]
        node = self.prepared.terms.variables[0]
        if isinstance(values, CategoricalColumn):
            is_column = isinstance(strip_factor_calls(node), Name)
            expression = variables.to_patsy_expression(node, ("test",), translate=is_column)
            name, failure = expression.code, format_python_literal(expression.levels[0])
            column = t"{DATA}[{name[2:-1] if name.startswith('Q(') else repr(name)}]"
            reason = "R takes the first level for a failure; patsy would take it for a success."
            return self._build_binary_response(Code(t"{column} != {failure}"), reason)
        if self.frame.trials is not None:
            if translate and isinstance(node, Call) and len(node.arguments) == 2:
                counts = [
                    variables.to_frame_expression(each.value, ("test",)) for each in node.arguments
                ]
            else:
                names = variables.store_columns(
                    "count", variables.evaluate_variable(node, ("test",))
                )
                counts = [Code(t"{DATA}[{name!r}]") for name in names]
            trials = Code(t"{counts[0]} + {parenthesize_operand(counts[1])}")
            proportion = Code(t"{parenthesize_operand(counts[0])} / ({trials})")
            reason = "As in R, the response is a proportion, and the trials are its weights."
            return ResponseCode(proportion, _to_patsy_term(proportion), reason, trials)
        code = variables.to_frame_expression(node, ("test",), translate=translate)
        if values.kind != "logical":
            return ResponseCode(code, _to_patsy_term(code))
        return self._build_binary_response(code, "patsy would make two columns of True and False.")

    def _build_binary_response(self, condition: Code, reason: str) -> ResponseCode:
        """Convert `condition` to 0 and 1, restoring the missing values that comparison loses."""
        node, operand = self.prepared.terms.variables[0], parenthesize_operand(condition)
        code = Code(t"1 * {operand}")
        holdout = self.variables.evaluate_variable(node, ("test",)).get("test")
        if self.keeps_other_rows or (holdout is not None and holdout.is_missing().any()):
            column = t"{DATA}[{_find_first_column(condition)!r}]"
            code = Code(t"{operand}.where({column}.notna()).astype(float)")
        return ResponseCode(code, _to_patsy_term(code), reason)

    def _find_row_filters(self) -> list[RowFilter]:
        """Return the filters that select R's rows: by condition if possible, or else by index."""
        subset, expected = self.model.subset, self.frame.row_indices
        if np.array_equal(expected, np.arange(self.model.data.row_count)):
            return []
        with suppress(Exception), suppress_warnings():  # A filter that raises is not R's subset.
            filters = []
            if isinstance(subset, SourceExpression):
                condition = self.variables.to_frame_expression(
                    parse_expression(subset.text), (), store=False
                )
                filters.append(RowFilter(Code(t"{DATA}[{condition}]")))
            if self.frame.dropped_row_count:
                code = Code(t"{DATA}.dropna(subset={self._list_incomplete_columns()!r})")
                reason = "R drops the rows in which one of the model's variables is missing."
                filters.append(RowFilter(code, reason))
            rows = to_data_frame(self.tables["data"])
            for row_filter in filters:
                rows = eval(row_filter.code.render(), create_scope() | {DATA.value: rows})
            if np.array_equal(rows.index, expected):
                return filters
        reason = "The rows that R uses, counting from 0"
        if isinstance(subset, SourceExpression):
            reason += f": {deparse(parse_expression(subset.text))}"
        else:
            reason += "."
        if len(expected) <= _MAX_INLINE_INDICES:
            return [RowFilter(Code(t"{DATA}.iloc[{expected.tolist()}]"), reason)]
        self.tables["subset"] = {"row": NumericColumn(expected.astype(float))}
        return [RowFilter(Code(t"{DATA}.iloc[{SUBSET}['row']]"), reason)]

    def _list_incomplete_columns(self) -> list[str]:
        arguments = (self.model.weights, self.model.offset)
        nodes = [
            parse_expression(each.text) for each in arguments if isinstance(each, SourceExpression)
        ]
        used = {n for node in [*self.prepared.terms.variables, *nodes] for n in collect_names(node)}
        columns = self.model.data.get_valid_columns().items()
        return self.variables.require_columns(
            name for name, column in columns if name in used and column.is_missing().any()
        )

    def generate_row_selection(self) -> tuple[list[str], str]:
        """Return the lines that select the subset's complete rows, and the result's variable."""
        lines, source = [], self.table_names["data"]
        for code, reason in self._row_filters:
            selection = code.render({DATA: source, SUBSET: self.table_names.get("subset", "")})
            lines += [*([format_comment(reason)] if reason else []), f"rows = {selection}"]
            source = "rows"
        return lines, source

    def generate_fit_row_selection(self) -> tuple[list[str], str]:
        """Return the lines that build the data frame for statsmodels, and its variable."""
        lines, source = self.generate_row_selection()
        if len(self.fitted_rows) < len(self.frame.row_indices):
            lines.append("# R does not count rows of weight zero; statsmodels would.")
            lines.append(f"rows = {source}[{self.weights.render({DATA: source})} > 0]")
        if self.keeps_other_rows:
            response = _find_first_column(self.response.observed)
            lines.append("# R computes the terms from all rows, and only then leaves some out.")
            lines.append(f"rows = only(rows, {self.table_names['data']}, response={response!r})")
        return lines, "rows" if lines else source

"""Translates each variable of a model to Python, and verifies the code against its R values.

A variable with no short translation becomes a precomputed column of the data.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import patsy

from harness.codegen.datasets import format_python_literal, to_data_frame, to_series
from harness.codegen.helper_library import create_scope, suppress_warnings
from harness.data.r_formatting import generate_unique_name
from harness.data.table import CategoricalColumn, Column, IntArray, NumericColumn, Table
from harness.formula.design import as_factor
from harness.formula.evaluate import evaluate_expression, is_same_column
from harness.formula.functions import find_function
from harness.formula.prepare import PreparedModel
from harness.formula.python_translation import (
    UntranslatableError,
    bind_call_arguments,
    format_patsy_term,
    quote_patsy_name,
    translate_to_python,
)
from harness.formula.tree import Call, Name, Node, OperatorChain, collect_names, deparse
from harness.statistics.code_template import Code
from harness.statistics.placeholders import DATA, Placeholder

# The functions of `helpers.terms`, with R's names for their parameters after `x`.
_HELPER_PARAMETERS = {
    "scale": ("center", "scale"),
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree", "intercept", "Boundary.knots"),
    "ns": ("df", "knots", "intercept", "Boundary.knots"),
    "cut": ("breaks", "labels", "include.lowest", "right"),
}
_AGGREGATING_FUNCTIONS = {
    *_HELPER_PARAMETERS,
    "mean",
    "median",
    "sd",
    "var",
    "min",
    "max",
    "sum",
    "length",
}
_RELABELLING_FUNCTIONS = {
    "factor",
    "as.factor",
    "ordered",
    "as.ordered",
    "relevel",
    "C",
    "droplevels",
}
_RELABELLING_FUNCTIONS |= {"as.character"}
# In a formula, a column of one of these names would shadow the function.
RESERVED_FORMULA_NAMES = frozenset(
    {"C", "I", "Q", "Sum", "Poly", "Helmert", "Treatment", "Intercept"}
    | {"np", "pd", "factor", "dummies", "float"}
)


@dataclass(frozen=True)
class VariableExpression:
    """The patsy code for one variable."""

    code: str
    values: pd.Series[Any] | None = None  # for a factor, the code's value on all rows
    levels: tuple[Any, ...] = ()  # those of the values that are R's levels, in R's order
    has_excluded_values: bool = False  # whether R makes some other values missing


class VariableTranslator:
    """Translates variables, and collects the columns that their code needs."""

    def __init__(self, prepared: PreparedModel, tables: Mapping[str, Table]) -> None:
        """`tables` has the training rows under "data", and any others under "test" and "new"."""
        self.prepared, self.tables = prepared, tables
        self.precomputed_variables: list[str] = []  # the R code of those that became columns
        self.columns: dict[str, dict[str, Column]] = {key: {} for key in tables}
        calls = {node.function for node in prepared.nodes if isinstance(node, Call)}
        self.needs_all_rows = not calls.isdisjoint(_AGGREGATING_FUNCTIONS)
        shadowing_names, column_names = (
            RESERVED_FORMULA_NAMES | (calls & _HELPER_PARAMETERS.keys()),
            tables["data"].columns,
        )
        shadowing_names |= {"len"} if "length" in calls else set()
        self.renamed_columns = {
            n: generate_unique_name(f"{n} column", column_names)
            for n in column_names
            if n in shadowing_names
        }
        self.frames = {
            key: to_data_frame(prepared.select_used_columns(table)).rename(
                columns=self.renamed_columns
            )
            for key, table in tables.items()
        }

    def require_columns(self, names: Iterable[str]) -> list[str]:
        """Keep the columns `names` in each table that has them, and return their script names."""
        existing_names = [name for name in names if name in self.tables["data"].columns]
        for key, table in self.tables.items():
            valid_columns = table.get_valid_columns()
            self.columns[key] |= {
                self.renamed_columns.get(n, n): valid_columns[n]
                for n in existing_names
                if n in valid_columns
            }
        return [self.renamed_columns.get(name, name) for name in existing_names]

    def store_columns(self, base_name: str, values: Mapping[str, Column]) -> list[str]:
        """Add `values`, by table key, as a column or one per matrix column; return the names."""
        first, names = values["data"], list[str]()
        for index in range(
            1 if isinstance(first, CategoricalColumn) else first.values.size // len(first)
        ):
            names.append(
                generate_unique_name(
                    base_name, {*self.columns["data"], *self.tables["data"].columns}
                )
            )
            for key, each in values.items():
                if isinstance(each, NumericColumn):
                    each = NumericColumn(each.values.reshape(len(each), -1)[:, index], each.kind)
                self.columns[key][names[-1]] = each
        return names

    def evaluate_variable(self, node: Node, keys: tuple[str, ...]) -> dict[str, Column]:
        """Return R's values of `node` on the training table and on the tables `keys`."""
        training_values = evaluate_expression(node, self.tables["data"])
        others = (key for key in keys if key in self.tables)
        return {"data": training_values} | {
            k: evaluate_expression(node, self.tables[k], training_values) for k in others
        }

    def to_patsy_expression(
        self, node: Node, keys: tuple[str, ...], *, translate: bool = True
    ) -> VariableExpression:
        """Return patsy code for `node` that is valid on the training table and the tables `keys`.

        If no translation gives R's values, or `translate` is false, they become a new column.
        """
        values, inner = self.evaluate_variable(node, keys), strip_factor_calls(node)
        for code in self._generate_candidates(inner, "") if translate else ():
            term = format_patsy_term(inner, code)
            with suppress(Exception), suppress_warnings():  # Code that raises is not R's value.
                expression = self._verify_expression(
                    term, self._evaluate_patsy_term(term, values), values
                )
                self.require_columns(collect_names(inner))
                return expression
        self.precomputed_variables.append(deparse(node))
        names = self.store_columns(deparse(node), values)
        if names[1:]:
            return VariableExpression(f"np.column_stack([{', '.join(names)}])")
        actual = {key: to_series(self.columns[key][names[0]]) for key in values}
        return self._verify_expression(names[0], actual, values)

    def to_frame_expression(
        self, node: Node, keys: tuple[str, ...], *, translate: bool = True, store: bool = True
    ) -> Code:
        """Return code over `DATA` for the numeric variable `node`, valid on the tables `keys`.

        If no translation gives R's values, or `translate` is false, they become a new column.

        Raises:
            UntranslatableError: That column is needed, and `store` is false.
        """
        values = self.evaluate_variable(node, keys)
        for code in self._generate_candidates(node, DATA.value) if translate else ():
            with suppress(Exception), suppress_warnings():
                for key, value in values.items():
                    actual = eval(code, create_scope(), {DATA.value: self.frames[key]})
                    if not self._matches_column(actual, value, key):
                        raise UntranslatableError
                self.require_columns(collect_names(node))
                return _parse_frame_code(code)
        if not store:
            raise UntranslatableError
        self.precomputed_variables.append(deparse(node))
        return Code(t"{DATA}[{self.store_columns(deparse(node), values)[0]!r}]")

    def _generate_candidates(self, node: Node, frame: str) -> Iterator[str]:
        """Yield code for `node`, and then a float version: integers overflow and reject `** -1`."""
        for cast in ("", ".astype(float)"):
            with suppress(UntranslatableError):
                yield self._translate_node(node, frame, cast, root=node)

    def _translate_node(self, node: Node, frame: str, cast: str, root: Node) -> str:
        table, translate_child = (
            self.tables["data"],
            partial(self._translate_node, frame=frame, cast=cast, root=root),
        )

        def translate_special_case(part: Node) -> str | None:
            match part:
                case Name(name) if name in table.columns:
                    script_name = self.renamed_columns.get(name, name)
                    column = (
                        f"{frame}[{script_name!r}]" if frame else quote_column_name(script_name)
                    )
                    return column + cast * isinstance(table.columns[name], NumericColumn)
                case Call("c" | "seq" | "range") | OperatorChain(_, ((":", _),)):
                    elements = to_series(evaluate_expression(part, table))
                    return (
                        format_python_literal(elements.tolist())
                        if len(elements) < min(table.row_count, 50)
                        else None
                    )
                case Call("cbind", arguments):
                    columns = ", ".join(translate_child(each.value) for each in arguments)
                    return f"np.column_stack([{columns}])"
                case Call("interaction", arguments):
                    parts = (
                        f"{translate_child(a.value)}.astype(str)" for a in arguments if not a.name
                    )
                    return f"""({" + '.' + ".join(parts)})"""
                case Call("scale") if part is not root or frame:
                    # Inside another call, R scales new rows by their own mean.
                    x = translate_child(bind_call_arguments(part)["x"])
                    return f"(({x} - np.mean({x})) / np.std({x}, ddof=1))"
                case Call(function) if function in _HELPER_PARAMETERS and not frame:
                    named = bind_call_arguments(part)
                    if (
                        function != "poly"
                        and find_function(part).match_arguments(part.arguments)[1]
                    ):
                        raise UntranslatableError
                    return _format_helper_call(
                        part, {key: translate_child(each) for key, each in named.items()}
                    )
            return None

        return translate_to_python(node, table.columns, frame, translate_special_case)

    def _evaluate_patsy_term(self, term: str, values: Mapping[str, Column]) -> dict[str, Any]:
        """Return patsy's value of `term` on each table, with the state from the training rows."""
        factor, state = patsy.EvalFactor(term), dict[str, Any]()
        passes = factor.memorize_passes_needed(state, patsy.EvalEnvironment([create_scope()]))
        for each in range(passes):
            factor.memorize_chunk(state, each, self.frames["data"])
            factor.memorize_finish(state, each)
        return {key: factor.eval(state, self.frames[key]) for key in values}

    def _select_compared_rows(self, key: str) -> IntArray:
        """Return the rows of table `key` to compare. The script drops incomplete training rows."""
        rows = self.prepared.design.frame.row_indices
        return rows if key == "data" else np.arange(self.tables[key].row_count)

    def _matches_column(self, actual: Any, value: Column, key: str) -> bool:
        if not isinstance(value, NumericColumn) or len(actual) != len(value):
            return False
        rows = self._select_compared_rows(key)
        actual_column = NumericColumn(np.asarray(actual, float)[rows], value.kind)
        return is_same_column(actual_column, value.take(rows))

    def _verify_expression(
        self, code: str, actual: Mapping[str, Any], values: Mapping[str, Column]
    ) -> VariableExpression:
        training_values = values["data"]
        if isinstance(training_values, NumericColumn) and training_values.kind != "logical":
            is_boolean = np.asarray(actual["data"]).dtype == bool  # patsy makes it a factor
            if is_boolean or not all(self._matches_column(actual[k], values[k], k) for k in values):
                raise UntranslatableError
            return VariableExpression(code)
        pairs = set()
        for key, value in values.items():
            rows = self._select_compared_rows(key)
            labels = value.to_categorical().take(rows)
            comparison = pd.DataFrame(
                {"r": labels.to_strings(), "python": np.asarray(actual[key], object)[rows]}
            )
            comparison = comparison.drop_duplicates().astype(object)
            pairs |= set(
                comparison.where(comparison.notna(), None).itertuples(index=False, name=None)
            )
        # A value that R makes missing is no level, and `factor` will make it missing too.
        value_by_level = {level: cell for level, cell in pairs if level is not None}
        excluded_values = {cell for level, cell in pairs if level is None}
        cells = set(value_by_level.values())
        if len(cells) + len(excluded_values) != len(pairs) or cells & {*excluded_values, None}:
            raise UntranslatableError
        if isinstance(training_values, NumericColumn):
            return VariableExpression(code, pd.Series(actual["data"]), (False, True))
        used = as_factor(
            training_values.take(self._select_compared_rows("data"))
        ).drop_unused_levels()
        levels = tuple(map(value_by_level.get, used.levels))
        return VariableExpression(
            code, pd.Series(actual["data"]), levels, bool(excluded_values - {None})
        )


def _parse_frame_code(source: str) -> Code:
    """Return the one-line expression `source` with `DATA` for each use of its default name."""
    spans = sorted(
        (node.col_offset, node.col_offset + len(node.id))
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Name) and node.id == DATA.value
    )
    encoded, parts, position = source.encode(), list[str | Placeholder](), 0  # Offsets count bytes.
    for start, end in spans:
        parts += [encoded[position:start].decode(), DATA]
        position = end
    return Code(*parts, encoded[position:].decode())


def quote_column_name(name: str) -> str:
    """Return the column `name` for a formula. patsy would parse `inf` or `nan` as a number."""
    return f"Q({name!r})" if name.lower() in ("inf", "infinity", "nan") else quote_patsy_name(name)


def strip_factor_calls(node: Node) -> Node:
    """Return `node` without outer calls such as `factor`, which only label or code its values."""
    while isinstance(node, Call) and node.function in _RELABELLING_FUNCTIONS:
        node = node.arguments[0].value
    return node


def _format_helper_call(call: Call, arguments: dict[str, str]) -> str:
    """Return the helper's call, with keywords where `call` has them so that names match R's."""
    formatted, parameters = [arguments.pop("x")], _HELPER_PARAMETERS[call.function]
    named = {argument.name for argument in call.arguments}
    for position, parameter in enumerate(parameters, 1):
        if parameter in arguments:
            name = "bounds" if parameter == "Boundary.knots" else parameter.replace(".", "_")
            is_positional = len(formatted) == position and parameter not in named
            is_positional &= not re.match(r"\w+=", formatted[-1])
            formatted.append(f"{name}=" * (not is_positional) + arguments[parameter])
    return f"{call.function}({', '.join(formatted)})"


def find_function_names(code: str) -> set[str]:
    """Return the names of the functions and modules that the formula `code` may use."""
    return set(re.findall(r"(?<![\w.])(\w+)[(.]", code))

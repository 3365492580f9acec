"""Translates a captured fit into the keys of a case.

A variable keeps its code if evaluating that code here gives R's values, on the training rows and on
any new rows. Any other variable is stored as the columns that R computed.
"""

import math
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from harness.data.r_formatting import format_r_name, generate_unique_name, sort_labels
from harness.data.table import CONTRAST_NAMES, CategoricalColumn, Column, NumericColumn
from harness.errors import InvalidInputError
from harness.formula.contrasts import (
    build_named_contrasts,
    generate_column_names,
    resolve_contrasts,
)
from harness.formula.evaluate import evaluate_expression, is_same_column
from harness.formula.level_comparisons import UnmatchedLevelError, check_level_comparisons
from harness.formula.parser import parse_expression
from harness.formula.tree import FormulaError, Name, Node, collect_names, deparse
from harness.importer.captured_fits import CapturedFit, CapturedRows, CapturedVariable


@dataclass
class FitTranslator:
    """Turns a captured fit into a case's formula and tables."""

    fit: CapturedFit
    new_rows: dict[str, CapturedRows]  # by case key: `test` or `predict`
    keeps_code: bool = True
    notes: list[str] = field(default_factory=list)
    # By name, and then by the case key of each table that has it.
    columns: dict[str, dict[str, Column]] = field(default_factory=dict)
    factors: dict[str, dict[str, Any]] = field(default_factory=dict)

    def select_tables(self, index: int | None = None) -> dict[str, CapturedRows]:
        """Return the tables that have the variable at `index`, or all of them if it is None."""
        tables = {"data": self.fit.training, **self.new_rows}
        return {
            key: rows
            for key, rows in tables.items()
            if index is None or index in rows.computed_variables
        }

    def build_case_keys(self) -> dict[str, Any]:
        """Return the formula, tables, weights, offset, subset and factors as case keys."""
        fit = self.fit
        template = self._simplify_formula_template()
        texts = {
            number: self._translate_variable(int(number) - 1)
            for number in dict.fromkeys(re.findall(r"\{(\d+)\}", template))
        }
        keys: dict[str, Any] = {"formula": re.sub(r"\{(\d+)\}", lambda m: texts[m[1]], template)}
        if fit.training.offset is not None:
            offsets = {key: rows.offset for key, rows in self.select_tables().items()}
            keys["offset"] = self._add_unique_column(
                "offset",
                {key: NumericColumn(each) for key, each in offsets.items() if each is not None},
            )
        if fit.weights is not None:
            # Not among the hold-out's columns: tutorials score that without weights.
            keys["weights"] = self._add_unique_column("w", {"data": NumericColumn(fit.weights)})
        if "predict" in self.new_rows and not any("predict" in c for c in self.columns.values()):
            # With no predictor, only the number of new rows matters.
            counts = {key: rows.raw_table.row_count for key, rows in self.select_tables().items()}
            self._add_unique_column(
                "row", {key: NumericColumn(np.arange(1.0, n + 1)) for key, n in counts.items()}
            )
        for key in self.select_tables():
            keys[key] = {n: _to_cell_values(c[key]) for n, c in self.columns.items() if key in c}
        return keys | {"subset": fit.subset, "factors": self.factors or None}

    def _simplify_formula_template(self) -> str:
        """Return the formula template, less variables that `. - name` removes with no effect."""
        fit = self.fit
        used = [0, *(i for term in fit.terms for i in term), *fit.offset_indices]
        removed = [c for i, c in fit.training.computed_variables.items() if i not in used]
        is_additive = all(len(term) == 1 for term in fit.terms)
        if not is_additive or not removed or any(column.is_missing().any() for column in removed):
            return fit.formula_template
        right = (["0"] if not fit.has_intercept else []) + [f"{{{i + 1}}}" for i in used[1:]]
        return f"{{1}} ~ {' + '.join(right) or 1}"

    def _translate_variable(self, index: int) -> str:
        variable = self.fit.variables[index]
        try:
            node = parse_expression(variable.code)
            check_level_comparisons(
                node, [rows.raw_table for rows in self.select_tables(index).values()]
            )
            if (self.keeps_code or isinstance(node, Name)) and self._reproduces_r_values(
                index, node
            ):
                for name in collect_names(node):
                    if name in self.fit.training.raw_table.columns:
                        tables = self.select_tables(index).items()
                        self._store_column(
                            name, {key: rows.raw_table.get_column(name) for key, rows in tables}
                        )
                if isinstance(node, Name):
                    self._declare_factor(node.name, variable)
                return deparse(node)
        except UnmatchedLevelError as error:
            self.notes.append(error.message)
        except FormulaError, InvalidInputError:
            pass
        return self._store_computed_variable(index)

    def _reproduces_r_values(self, index: int, node: Node) -> bool:
        variable, training_values = self.fit.variables[index], None
        if "\\" in variable.code and not isinstance(node, Name):
            return False
        for rows in self.select_tables(index).values():
            actual = evaluate_expression(node, rows.raw_table, training_values)
            training_values = training_values or actual
            if not is_same_column(actual, rows.computed_variables[index]):
                return False
        if isinstance(node, Name) or variable.coding is None or training_values is None:
            return True
        factor = training_values.to_categorical()
        in_use = factor.with_levels(variable.levels)
        if [level for level in factor.levels if level in variable.levels] != [*variable.levels]:
            return False
        coding = resolve_contrasts(
            in_use, factor.contrasts if len(in_use.levels) == len(factor.levels) else None
        )
        expected_matrix = variable.coding.matrix
        return coding.matrix.shape == expected_matrix.shape and np.allclose(
            coding.matrix, expected_matrix, 0, 1e-12
        )

    def _store_computed_variable(self, index: int) -> str:
        variable = self.fit.variables[index]
        values = {
            key: rows.computed_variables[index] for key, rows in self.select_tables(index).items()
        }
        self.notes.append(f"{variable.source_text} is stored as R computed it")
        first = values["data"]
        if index in self.fit.offset_indices:
            return f"offset({self._add_unique_column('offset', values)})"
        if isinstance(first, CategoricalColumn) or first.values.ndim == 1:
            name = self._add_unique_column(variable.source_text, values)
            self._declare_factor(name, variable)
            return name
        names = [
            self._add_unique_column(
                variable.source_text + suffix,
                {
                    k: NumericColumn(v.values[:, column])
                    for k, v in values.items()
                    if isinstance(v, NumericColumn)
                },
            )
            for column, suffix in enumerate(
                first.column_names or generate_column_names(first.values.shape[1])
            )
        ]
        is_crossed = any(index in term and len(term) > 1 for term in self.fit.terms)
        return (
            f"cbind({', '.join(names)})" if is_crossed or index == 0 else f"({' + '.join(names)})"
        )

    def _add_unique_column(self, base_name: str, columns: dict[str, Column]) -> str:
        name = generate_unique_name(
            base_name, {*self.columns, *self.fit.training.raw_table.columns}
        )
        self._store_column(name, columns)
        return format_r_name(name)

    def _store_column(self, name: str, columns: dict[str, Column]) -> None:
        self.columns.setdefault(name, {}).update(columns)
        first = columns["data"]
        if isinstance(first, CategoricalColumn):
            levels = [*first.levels]
            for column in self.columns[name].values():
                levels += [
                    n
                    for n in column.to_categorical().drop_unused_levels().levels
                    if n not in levels
                ]
            # Labels such as 4, 6 and 8 must not be read back as numbers.
            has_digits = any(re.match(r"[-+.($€£]?\d", level) for level in levels)
            if first.is_factor or (has_digits and not re.match(r"\d{4}-\d\d-", levels[0])):
                entry = self.factors.setdefault(name, {"levels": levels})
                entry |= {"ordered": True} if first.is_ordered else {}

    def _declare_factor(self, name: str, variable: CapturedVariable) -> None:
        """Record the levels and contrasts of the column `name`, if they are not the defaults."""
        if variable.coding is None:
            return
        column = self.columns[name]["data"]
        is_ordered = isinstance(column, CategoricalColumn) and column.is_ordered
        if name not in self.factors and variable.levels != sort_labels(variable.levels):
            self.factors[name] = {"levels": list(variable.levels)}
        matrix, names = variable.coding
        # R's own polynomial contrasts are inexact for many levels, so those are stored in full.
        is_standard = variable.contrasts_name in CONTRAST_NAMES and np.allclose(
            matrix, build_named_contrasts(variable.contrasts_name, variable.levels).matrix, 0, 1e-12
        )
        if is_standard and variable.contrasts_name == ("poly" if is_ordered else "treatment"):
            return
        contrasts: Any = matrix.tolist()
        if is_standard:
            contrasts = variable.contrasts_name
        elif names != generate_column_names(len(names)) and len(set(names)) == len(names):
            contrasts = dict(zip(names, matrix.T.tolist(), strict=True))
        self.factors.setdefault(name, {})["contrasts"] = contrasts


def _to_cell_values(column: Column) -> list[Any]:
    if isinstance(column, CategoricalColumn):
        return column.to_strings()
    if column.kind != "logical" and not column.is_missing().any():
        return list(column.values.tolist())
    kind = bool if column.kind == "logical" else float
    return [None if math.isnan(value) else kind(value) for value in column.values.tolist()]

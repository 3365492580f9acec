"""The parts of a table that distinguish summary rows from observations."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harness.data.table import FloatArray, IntArray, Mask, NumericColumn
from harness.data.type_inference import RawColumn

_MAX_SAMPLE_ROWS = 1000


@dataclass(frozen=True, eq=False)
class TableLayout:
    """A table as the search for summary rows reads it.

    Attributes:
        columns: Each column's name and content, from left to right. Row names have the name "".
        used_names: The names of the columns that the case uses.
        lines: The line number of each row.
        omitted_lines: The lines that `summary_rows` has already removed.
    """

    columns: Sequence[tuple[str, RawColumn | NumericColumn]]
    used_names: Collection[str]
    lines: Sequence[int]
    omitted_lines: Collection[int] = ()

    @property
    def row_count(self) -> int:
        return len(self.lines)

    @cached_property
    def numbers(self) -> dict[str, FloatArray]:
        """The values of every column of plain numbers."""
        return {
            name: column.values
            for name, column in self.columns
            if name and isinstance(column, NumericColumn) and column.kind == "number"
        }

    @cached_property
    def used_numbers(self) -> dict[str, FloatArray]:
        """The entries of `numbers` that the case uses, or all of them if it uses none."""
        used = {name: values for name, values in self.numbers.items() if name in self.used_names}
        return used or self.numbers

    @cached_property
    def texts(self) -> list[RawColumn]:
        """The non-numeric columns, including row names."""
        return [column for _, column in self.columns if isinstance(column, RawColumn)]

    @cached_property
    def has_values(self) -> Mask:
        """Whether each row has a value in `used_numbers`."""
        has_values = np.zeros(self.row_count, bool)
        for values in self.used_numbers.values():
            has_values |= ~np.isnan(values)
        return has_values

    @cached_property
    def line_array(self) -> IntArray:
        """`lines` as an array. A large file is read again to compute it."""
        return np.array(self.lines[:])

    @cached_property
    def follows_gap(self) -> Mask:
        """Whether each row is below more empty lines than the table's usual spacing."""
        lines = self.line_array
        steps = np.diff(lines - np.searchsorted(sorted(self.omitted_lines), lines))
        return np.concatenate([[False], steps > steps.min(initial=lines[-1])])

    @cached_property
    def _dense_columns(self) -> list[tuple[str, RawColumn | NumericColumn, Mask]]:
        """Each column with its missing cells, except unused ones that are mostly empty."""
        columns = ((name, column, column.is_missing()) for name, column in self.columns)
        return [
            (name, column, is_missing)
            for name, column, is_missing in columns
            if name in self.used_names or 2 * is_missing[self.has_values].sum() < self.row_count
        ]

    def list_row_labels(self, row: int) -> list[str]:
        """Return the text cells that identify `row`: its first cell, and those that the case uses.

        Other text, such as a comment or an adjacent table, does not describe the whole row.
        """
        cells = [(name, column) for name, column, gaps in self._dense_columns if not gaps[row]]
        return [
            column.get_text(row) or ""
            for index, (name, column) in enumerate(cells)
            if isinstance(column, RawColumn) and (not index or name in self.used_names)
        ]

    def has_unusual_label(self, row: int, stop: int) -> bool:
        """Return whether the label of `row` breaks the pattern of the rows before `stop`."""
        for index, (name, column, _) in enumerate(self._dense_columns):
            if not isinstance(column, RawColumn) or (index and name not in self.used_names):
                continue
            label, codes = column.get_text(row), column.codes[: min(stop, _MAX_SAMPLE_ROWS)]
            usual_labels = {column.texts[code] for code in codes.tolist()}
            if label is None:
                if None not in usual_labels:
                    return True
            elif (column.codes == column.codes[row]).sum() == 1:
                shapes = set(map(_get_shape, usual_labels))
                is_new_shape = len(shapes) == 1 and _get_shape(label) not in shapes
                if is_new_shape or 2 * len(usual_labels) <= len(codes):
                    return True
        return False


def _get_shape(label: str | None) -> str:
    """Return `label` with each number replaced by "0" and each word by "a"."""
    return re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", label or ""))

"""Finds the rows that an R statement printed, and generates the code that selects them.

The importer matches rows by value, so it loses their order and confuses rows with equal values.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, takewhile
from typing import Any

import numpy as np

from harness.codegen.fit_code import FitCode
from harness.codegen.notebook.printed_numbers import PrintedNumbers
from harness.data.table import FloatArray
from harness.importer.tutorial import ValueMatch
from harness.statistics.code_template import Code
from harness.statistics.definition import Axis

MAX_MATCHED_ELEMENTS = 100  # A match of this many elements may have been truncated.
_RTOL = 1e-6
# The row labels of a named vector, and those of a matrix, a data frame or a tibble.
_LABEL_PATTERNS = (re.compile(r"(?m)^[\d ]+$"), re.compile(r"(?m)^ *\[?\d+(?:,\])?(?= .*[^\d\s])"))


class _RowFinder:
    """Searches R's output for the rows of one match."""

    def __init__(self, fit: FitCode, match: ValueMatch, output: str) -> None:
        reference = fit.reference.quantities[match.statistic]
        self.values, self.output = reference.values, output
        self.is_training = reference.statistic.axis is Axis.ROW
        all_rows = range(len(self.values))
        labels = fit.design.frame.row_indices.tolist() if self.is_training else all_rows
        self._row_by_label = {str(label + 1): row for row, label in enumerate(labels)}
        self._elements = [int(element) for element in match.elements]
        self._is_truncated = len(self._elements) >= MAX_MATCHED_ELEMENTS
        # Rows with equal predictors can differ by rounding error, so they share a key.
        self._keys = self.values.astype(np.float32)
        self._matched_keys = self._keys if self._is_truncated else self._keys[self._elements]
        self._is_allowed = np.isin(self._keys, self._matched_keys)
        self.is_ambiguous = self._is_allowed.sum() > len(np.unique(self._matched_keys))

    def find_labelled_rows(self) -> list[int]:
        """Return the rows whose numbers R printed as labels, if it printed their values too."""
        for pattern in _LABEL_PATTERNS if self.output.endswith("\n") else ():
            labels = re.findall(r"\d+", " ".join(pattern.findall(self.output)))
            rows = [self._row_by_label.get(label, -1) for label in dict.fromkeys(labels)]
            if rows and min(rows) >= 0 and self._is_allowed[rows].all():
                numbers = PrintedNumbers(pattern.sub("", self.output), has_counts=True)
                if _count_printed_prefix(self.values[rows], numbers) == len(rows):
                    return rows
        return []

    def generate_candidates(self) -> Iterator[list[int]]:
        """Yield the printed first rows, the printed last rows, and the rows in printed order."""
        numbers, rows = PrintedNumbers(self.output), range(len(self.values))
        first = list(takewhile(self._is_allowed.__getitem__, rows))
        last = list(takewhile(self._is_allowed.__getitem__, reversed(rows)))
        first_count = _count_printed_prefix(self.values[first], numbers)
        # The importer truncates a long output, usually within a line.
        is_incomplete = first_count >= MAX_MATCHED_ELEMENTS and not self.output.endswith("\n")
        yield first if is_incomplete else first[:first_count]
        yield last[: _count_printed_prefix(self.values[last], numbers, step=-1)][::-1]
        is_unused, ordered_rows = self._is_allowed.copy(), []
        for value, tolerance in zip(numbers.values, numbers.tolerances, strict=True):
            distances = np.where(is_unused, abs(self._keys - value), np.inf)
            if distances[row := int(distances.argmin())] <= tolerance + _RTOL * abs(value):
                is_unused[row] = False
                ordered_rows.append(row)
        yield ordered_rows

    def is_consistent(self, rows: list[int]) -> bool:
        """Return whether `rows` have the matched values, and no others."""
        if self._is_truncated:
            return len(rows) >= MAX_MATCHED_ELEMENTS
        return {*self._keys[rows].tolist()} == {*self._matched_keys.tolist()}

    def get_default_rows(self) -> list[int]:
        return [*range(len(self.values))] if self._is_truncated else self._elements


def _count_printed_prefix(values: FloatArray, numbers: PrintedNumbers, step: int = 1) -> int:
    """Return how many leading `values` are a subsequence of `numbers[::step]`."""
    count = 0
    for number, tolerance in zip(numbers.values[::step], numbers.tolerances[::step], strict=True):
        if count < len(values):
            count += bool(abs(values[count] - number) <= tolerance + _RTOL * abs(number))
    return count


def find_printed_rows(
    fit: FitCode, matches: Sequence[ValueMatch], output: str
) -> dict[ValueMatch, list[int]]:
    """Return the indices in statsmodels' result of the rows in `output`, for each match by row.

    The columns of a table share their rows, so one with distinct values decides for the others.
    """
    finders = {
        match: _RowFinder(fit, match, output)
        for match in matches
        if fit.reference.quantities[match.statistic].statistic.axis in (Axis.ROW, Axis.NEW_ROW)
        and match.elements
        and not match.transformation
    }
    is_fitted, printed_rows = fit.design.weights_or_ones > 0, {}
    fitted_indices = np.cumsum(is_fitted) - 1  # statsmodels has no rows of weight zero.
    for match, finder in finders.items():
        columns = [each for each in finders.values() if each.is_training == finder.is_training]
        columns.sort(key=lambda each: (each.is_ambiguous, each is not finder))
        candidates = chain(
            (column.find_labelled_rows() for column in columns),
            chain.from_iterable(column.generate_candidates() for column in columns),
        )
        rows = finder.find_labelled_rows() or next(
            filter(finder.is_consistent, candidates), finder.get_default_rows()
        )
        if finder.is_training:
            rows = [int(fitted_indices[row]) for row in rows if is_fitted[row]]
        printed_rows[match] = rows
    return printed_rows


def select_rows(
    table: Code, rows: Sequence[str | int], values: Any = (), is_table: bool = False
) -> Code:
    """Return the code for `rows` of `table`, which are labels or indices.

    `values` is the evaluated series, or one column of the table if `is_table`.
    """
    rows, count = list(rows), len(rows)
    if rows == [*range(len(values))]:
        return table
    if not re.fullmatch(r"\S+|\S+\(.*[])]", table.render()):
        table = Code(t"({table})")
    if isinstance(start := rows[0], str):
        return Code(t"{table}.loc[{rows!r}]")
    if rows == [*range(count)]:
        return Code(table, f".head({count})")
    if rows == [*range(len(values) - count, len(values))]:
        return Code(table, f".tail({count})")
    for step in (1, -1) if count > 2 else ():
        if rows == [*range(start, stop := start + step * count, step)]:
            bounds = f"{start}:{stop if stop >= 0 else ''}{':-1' * (step < 0)}"
            return Code(table, f".iloc[{bounds}]")
        if not is_table and rows == np.argsort(step * np.asarray(values))[:count].tolist():
            limit = f".head({count})" * (count < len(values))
            return Code(table, f".sort_values({'ascending=False' * (step < 0)}){limit}")
    return Code(table, f".iloc[{rows!r}]")

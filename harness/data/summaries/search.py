"""Finds summary rows, anywhere in a table, from their labels and the table's layout.

A label such as "Total" is sufficient by itself. One that also occurs in real data, such as "N",
"Max" or "Total hip", needs values that match the statistic. A row with no such label is tested only
if the layout separates it from the others, and then needs a match that is improbable by chance.
"""

import re
from collections.abc import Collection, Iterator

import numpy as np

from harness.data.summaries.keywords import (
    HEADING_WORDS,
    KEYWORDS,
    count_unrelated_words,
    is_summary_label,
    list_named_statistics,
    split_words,
)
from harness.data.summaries.layout import TableLayout
from harness.data.summaries.matching import RowMatch, RowSample
from harness.data.table import IntArray, Mask
from harness.data.type_inference import RawColumn
from harness.errors import quote_text

MAX_BLOCK_ROWS = 30  # in one block of consecutive summary rows
MAX_LAYOUT_ROWS = 100_000  # Larger tables are searched only by label and by running sums.
MAX_CHANCE = 1e-4
_MAX_CANDIDATES = 200
_MIN_CANDIDATES = 4
_SAMPLE_ROW_COUNT = 3  # tested for each repeated label


def get_candidate_limit(row_count: int) -> int:
    """Return how many rows may be tested, since each test reads all `row_count` rows."""
    limit = _MIN_CANDIDATES * MAX_LAYOUT_ROWS // row_count
    return min(max(limit, _MIN_CANDIDATES), _MAX_CANDIDATES)


def find_labelled_summaries(
    layout: TableLayout, declared_labels: Collection[str]
) -> dict[int, str]:
    """Return the index of each summary row in `layout`, with the reason.

    `declared_labels` occur in the case, so they are known to label observations.
    """
    search = _SummarySearch(layout, declared_labels)
    search.find_by_keyword()
    # A large file computes its line numbers by reading itself again, so only if needed.
    has_heading = any(split_words(label) & HEADING_WORDS for _, label, _ in search.labels)
    if isinstance(layout.lines, list) or has_heading or layout.row_count <= MAX_LAYOUT_ROWS:
        has_lines = isinstance(layout.lines, list) or has_heading
        follows_gap = layout.follows_gap if has_lines else np.zeros(layout.row_count, bool)
        search.find_below_gaps(follows_gap)
        search.find_unlabelled(follows_gap)
    return search.reasons


def _confirms_label(match: RowMatch, label: str) -> bool:
    """Return whether `match` suffices. One column is weak evidence for "Total Raisin Bran"."""
    is_strong = match.match_count > 1 or match.chance < 1e-3 or not count_unrelated_words(label)
    return is_strong and 2 * match.match_count > match.tested_count


class _SummarySearch:
    """Accumulates the summary rows of one table in `reasons`."""

    def __init__(self, layout: TableLayout, declared_labels: Collection[str]) -> None:
        self.layout = layout
        self.reasons: dict[int, str] = {}
        self.max_candidates = get_candidate_limit(layout.row_count)
        # The labels that contain a keyword, each with its column and its row indices.
        self.labels = [
            (cells, label, np.flatnonzero(cells.codes == code))
            for cells in layout.texts
            if split_words(" ".join(cells.get_distinct_values())) & KEYWORDS
            for code, label in self._find_keyword_labels(cells)
            if label not in declared_labels
        ]

    def _find_keyword_labels(self, cells: RawColumn) -> list[tuple[int, str]]:
        """Return the codes and labels in `cells` that contain a keyword, most specific first."""
        labels = [
            (code, label)
            for code, label in enumerate(cells.texts)
            if label and len(label) <= 60 and split_words(label) & KEYWORDS
        ]
        labels.sort(key=lambda entry: count_unrelated_words(entry[1]))
        return labels[: self.max_candidates]

    def find_by_keyword(self) -> None:
        """Add the rows whose label names a statistic."""
        row_count = self.layout.row_count
        for cells in self.layout.texts:
            # A frequent label is a level of a factor, and its rows are observations.
            labels = [
                (label, rows)
                for column, label, rows in self.labels
                if column is cells and 3 * len(rows) <= max(row_count, 3)
            ]
            is_candidate = np.zeros(row_count, bool)
            for _, rows in labels:
                is_candidate[rows] = True
            for label, rows in labels:
                if reason := self._explain_label(cells, label, rows, is_candidate):
                    self.reasons |= dict.fromkeys(rows.tolist(), reason)

    def _explain_label(self, cells: RawColumn, label: str, rows: IntArray, excluded: Mask) -> str:
        """Return why `rows`, which have `label` in `cells`, are summaries; "" if they are not."""
        if not self.layout.has_values[rows].any():
            return ""  # No value of such a row can be fitted.
        reason, statistics = f"it is labelled {quote_text(label)}", list_named_statistics(label)
        # Such as "Total North", where "North" is another label.
        without_group = " ".join(word for word in label.split() if word not in cells.texts[:1000])
        if len(rows) == 1 and (is_summary_label(label) or is_summary_label(without_group)):
            row = int(rows[0])
            is_total = statistics[0] == "sum" and self._exceeds_other_rows(row, excluded)
            if is_total or label in self.layout.list_row_labels(row):
                return reason
        statistic = ""
        for row in rows[:_SAMPLE_ROW_COUNT].tolist():
            scopes = self._iterate_scopes(row, excluded, cells, includes_all=len(rows) == 1)
            matches = (m for scope in scopes for m in self._match_scope(row, scope, statistics))
            match = next((m for m in matches if _confirms_label(m, without_group)), None)
            if match is None:
                return ""
            statistic = statistic or match.statistic
        return f"{reason} and holds the {statistic} of other rows"

    def _exceeds_other_rows(self, row: int, excluded: Mask) -> bool:
        """Return whether `row` has the largest value of each used column, as a total does."""
        return not any(
            (values[~excluded] >= values[row]).any() for values in self.layout.used_numbers.values()
        )

    def find_below_gaps(self, follows_gap: Mask) -> None:
        """Add the rows below a heading, and a keyword's row below the table's only empty line."""
        has_values, section_ids = self.layout.has_values, np.cumsum(follows_gap)
        for _, label, rows in self.labels:
            row = int(rows[0])
            if len(rows) > 1 or not follows_gap[row]:
                continue
            if not has_values[row] and split_words(label) & HEADING_WORDS:
                below = np.flatnonzero(has_values[row:]) + row
                for index in below[section_ids[below] == section_ids[below[:1]].sum()].tolist():
                    self.reasons.setdefault(index, f"it is below the heading {quote_text(label)}")
            elif (
                has_values[row]
                and section_ids[-1] == 1
                and not count_unrelated_words(label)
                and label in self.layout.list_row_labels(row)
            ):
                self.reasons.setdefault(row, f"it is labelled {quote_text(label)}")

    def find_unlabelled(self, follows_gap: Mask) -> None:
        """Add sums and means that have a rare label, or are in a short last section."""
        row_count, section_ids = self.layout.row_count, np.cumsum(follows_gap)
        is_unusual = np.zeros(row_count, bool)
        for cells in self.layout.texts:
            is_rare = (np.bincount(cells.codes)[cells.codes] == 1) | cells.is_missing()
            if 3 * is_rare.sum() <= row_count:
                is_unusual |= is_rare
        is_trailing = section_ids == section_ids[-1]
        is_trailing &= is_trailing.sum() <= min(MAX_BLOCK_ROWS, row_count // 2)
        for excluded in (is_unusual, is_trailing):
            candidates = np.flatnonzero(excluded & self.layout.has_values)[-self.max_candidates :]
            matches = [
                (row, match)
                for row in candidates.tolist()
                for scope in self._iterate_scopes(row, excluded, None, includes_all=True)
                for match in self._match_scope(row, scope, ["sum", "mean"])
                if match.is_complete and match.match_count > 1
            ]
            # One improbable match confirms the others, whose values may have fewer digits.
            if any(match.chance * excluded.sum() < MAX_CHANCE for _, match in matches):
                for row, match in matches:
                    self.reasons.setdefault(row, f"it holds the {match.statistic} of other rows")

    def _iterate_scopes(
        self, row: int, excluded: Mask, label_column: RawColumn | None, includes_all: bool
    ) -> Iterator[IntArray]:
        """Yield the sets of rows that `row` may summarise: blocks, groups or the whole table."""
        others = np.flatnonzero(~excluded)
        split = int(np.searchsorted(others, row))
        block_ids = np.cumsum(excluded)[others]
        for neighbour in (split - 1, split):
            if 0 <= neighbour < len(others):
                yield others[block_ids == block_ids[neighbour]]
        for cells in self.layout.texts:
            label = cells.get_text(row)
            if cells is not label_column and label is not None:
                yield others[cells.codes[others] == cells.codes[row]]
            elif label is not None and len(cells.texts) <= _MAX_CANDIDATES:
                # "North total" summarises the rows labelled "North".
                codes = [
                    code
                    for code, text in enumerate(cells.texts)
                    if text and f" {text} " in f" {re.sub('[():,]', ' ', label)} "
                ]
                yield others[np.isin(cells.codes[others], codes)]
        if includes_all:
            yield others

    def _match_scope(self, row: int, scope: IntArray, statistics: list[str]) -> Iterator[RowMatch]:
        """Yield the match of `row` in the used columns, and if there is one, in all columns."""
        used, every = self.layout.used_numbers, self.layout.numbers
        yield (match := RowSample([*used.values()], scope).match_row(row, statistics))
        if match.match_count and len(used) < len(every):
            yield RowSample([*every.values()], scope).match_row(row, statistics)

"""Finds whole blocks of consecutive summary rows, whatever their labels and statistics."""

from collections.abc import Collection, Mapping

import numpy as np

from harness.data.summaries.keywords import KEYWORDS, count_unrelated_words, split_words
from harness.data.summaries.layout import TableLayout
from harness.data.summaries.matching import RowMatch, RowSample
from harness.data.summaries.search import (
    MAX_BLOCK_ROWS,
    MAX_CHANCE,
    MAX_LAYOUT_ROWS,
    get_candidate_limit,
)
from harness.errors import quote_text

# The largest `RowMatch.chance` that counts. Each row is tested against about 20 statistics.
_MAX_CHANCE_ALONE = MAX_CHANCE / 20
_MAX_CHANCE_SET_APART = 10 * _MAX_CHANCE_ALONE  # by an unusual label or an empty line
_MAX_CHANCE_IN_BLOCK = 2e-3  # among other matching rows, or below an empty line
_MAX_UNCONDITIONAL_ROWS = 10_000  # Up to this size, the last rows are tested however they look.
_BLOCK_REASON = "it is in a block of summary rows"


def extend_to_blocks(
    layout: TableLayout, reasons: Mapping[int, str], declared_labels: Collection[str]
) -> dict[int, str]:
    """Return the summary rows in `reasons`, with the rest of their blocks and any last block.

    `declared_labels` occur in the case, so they are known to label observations.
    """
    search = _BlockSearch(layout, dict(reasons), declared_labels)
    search.add_last_block()
    search.add_adjacent_rows()
    search.add_remaining_rows()
    return {
        row: reason
        for row, reason in search.reasons.items()
        if row in reasons or layout.has_values[row]
    }


def list_rows_near_omitted_lines(layout: TableLayout) -> set[int]:
    """Return the rows that are directly above or below a line that `summary_rows` lists."""
    if not layout.omitted_lines:
        return set()
    below = np.searchsorted(layout.line_array, sorted(layout.omitted_lines)).tolist()
    return {row for index in below for row in (index - 1, index) if 0 <= row < layout.row_count}


class _BlockSearch:
    """Adds rows to `reasons`, which maps the index of each summary row to the reason."""

    def __init__(
        self, layout: TableLayout, reasons: dict[int, str], declared_labels: Collection[str]
    ) -> None:
        self.layout, self.reasons, self.declared_labels = layout, reasons, declared_labels
        self.columns = [*layout.used_numbers.values()]
        self.near_omitted = list_rows_near_omitted_lines(layout)
        self.has_lines = isinstance(layout.lines, list) or bool(reasons or self.near_omitted)

    def _follows_gap(self, row: int) -> bool:
        return self.has_lines and bool(self.layout.follows_gap[row])

    def _sample_rows(self, start: int, stop: int) -> RowSample:
        """Return the sample of the observations from `start` up to `stop`."""
        indices = np.arange(start, stop)
        return RowSample(self.columns, indices[~np.isin(indices, list(self.reasons))])

    def _list_block_starts(self) -> list[int]:
        """Return the rows at which the last block may start, the last first."""
        row_count = self.layout.row_count
        tail = range(max(3, row_count - MAX_BLOCK_ROWS), row_count)
        if known := [row for row in tail if row in self.reasons or row in self.near_omitted]:
            starts = [*range(tail.start, min(known[0] + 2, row_count))]
        elif row_count > MAX_LAYOUT_ROWS:
            return []
        else:
            starts = [row for row in tail if self._follows_gap(row)][-1:]
            if row_count <= _MAX_UNCONDITIONAL_ROWS:
                starts += tail[-3:]
            elif self.layout.has_unusual_label(tail[-1], tail[-1]):
                starts += tail[-1:]
        return sorted(set(starts), reverse=True)[: get_candidate_limit(row_count)]

    def _is_significant(self, start: int, row: int, match: RowMatch) -> bool:
        """Return whether the `match` of `row` shows that a block begins at `start`."""
        if row in self.reasons or (match.chance < _MAX_CHANCE_ALONE and match.has_new_value):
            return True
        return match.chance < _MAX_CHANCE_SET_APART and (
            self._follows_gap(start) or self.layout.has_unusual_label(row, start)
        )

    def add_last_block(self) -> None:
        """Add the last rows that are statistics of all the rows above, and those between them."""
        best_start, best_matches = 0, dict[int, RowMatch]()
        for start in self._list_block_starts():
            sample = self._sample_rows(0, start)
            matches = {
                row: match
                for row in range(start, self.layout.row_count)
                if (match := sample.match_row(row, is_strict=True)).is_complete
                and match.chance < _MAX_CHANCE_IN_BLOCK
            }
            # A rounded mean can also match without the last observations, so ties go to the
            # latest start. An unmatched row must be outnumbered, or look unlike an observation.
            unexplained = [
                row
                for row in range(start, max(matches, default=start))
                if row not in matches and not self._resembles_summary(row, start)
            ]
            if len(matches) <= max(len(best_matches), len(unexplained)):
                continue
            fills_section = len(matches) == self.layout.row_count - start
            if (fills_section and self._follows_gap(start)) or any(
                self._is_significant(start, row, matches[row])
                for row in matches.keys() - best_matches.keys()
            ):
                best_start, best_matches = start, matches
        for row in range(best_start, max(best_matches, default=-1) + 1):
            self.reasons.setdefault(row, _describe_match(best_matches.get(row)))

    def _resembles_summary(self, row: int, start: int) -> bool:
        return (
            row in self.reasons
            or bool(self._find_keyword_label(row))
            or self.layout.has_unusual_label(row, start)
        )

    def _find_keyword_label(self, row: int) -> str:
        """Return the label of `row` that consists of keywords, or "" if it has none."""
        for label in self.layout.list_row_labels(row):
            is_keyword = split_words(label) & KEYWORDS and not count_unrelated_words(label)
            if is_keyword and label not in self.declared_labels:
                return label
        return ""

    def add_adjacent_rows(self) -> None:
        """Add each row next to a summary that names a statistic or contains one of its group."""
        pending = sorted({*self.near_omitted, *(r + s for r in self.reasons for s in (-1, 1))})
        remaining_tests = get_candidate_limit(self.layout.row_count)
        while pending:
            row = pending.pop()
            if row in self.reasons or not 0 <= row < self.layout.row_count:
                continue
            reason = ""
            if (label := self._find_keyword_label(row)) and not self._is_level(label):
                reason = f"it is labelled {quote_text(label)}"
            elif row - 1 in self.reasons and (remaining_tests := remaining_tests - 1) >= 0:
                stop = self._find_block_start(row - 1)
                start = max((index + 1 for index in self.reasons if index < stop), default=0)
                match = self._sample_rows(start, stop).match_row(row, is_strict=True)
                if match.is_complete and match.has_new_value and match.chance < MAX_CHANCE:
                    reason = _describe_match(match)
            if reason:
                self.reasons[row] = reason
                pending += [row - 1, row + 1]

    def _is_level(self, label: str) -> bool:
        """Return whether `label` is a factor's level, from the rows on which it occurs."""
        for cells in self.layout.texts:
            if label in cells.texts:
                rows = np.flatnonzero(cells.codes == cells.texts.index(label))
                # A summary's label occurs at most once in each block, and never consecutively.
                block_count = sum(row - 1 not in self.reasons for row in self.reasons)
                if len(rows) > max(block_count, len(self.near_omitted) // 2, 1):
                    return True
        return False

    def _find_block_start(self, row: int) -> int:
        """Return the first of the consecutive summary rows that end at `row`."""
        while row - 1 in self.reasons:
            row -= 1
        return row

    def add_remaining_rows(self) -> None:
        """Add the rows below the last summary, if the layout separates them from the data too."""
        row_count = self.layout.row_count
        stop = max(self.reasons, default=-1) + 1
        start = self._find_block_start(stop - 1) if stop else 0
        if not stop and self.near_omitted:
            last_line = max(self.layout.omitted_lines)
            start = stop = int(np.searchsorted(self.layout.line_array, last_line))
        if start < 3 or row_count - start > MAX_BLOCK_ROWS:
            return
        remaining = [row for row in range(stop, row_count) if self.layout.has_values[row]]
        # In a table of several sections, a section may start with the total of its own rows.
        is_separate = (
            min(self.reasons, default=None) == start
            and self.layout.follows_gap[start]
            and self.layout.follows_gap[:start].sum() == 0
            and len(remaining) < start
        )
        if is_separate or all(self._resembles_summary(row, start) for row in remaining):
            self.reasons |= dict.fromkeys(remaining, _BLOCK_REASON)


def _describe_match(match: RowMatch | None) -> str:
    return f"it holds the {match.statistic} of the rows above" if match else _BLOCK_REASON

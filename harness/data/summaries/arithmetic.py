"""Finds a row of sums, means or standard deviations from running sums, in a table of any size.

In 1, 2, 3 the last row is also the sum of the others, so a match is weighted by how unlikely it is
in real data. Evidence is in powers of ten: 66 below 0, 1, ..., 11 scores about 4, and 3 below 1, 2
about 1. The columns' evidence is summed. A column that does not match counts against the row, and
an empty line or an unusual label counts for it. Unused columns can only confirm a match.
"""

import math
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from harness.data.summaries.keywords import is_summary_label
from harness.data.summaries.layout import TableLayout
from harness.data.summaries.matching import get_precision, get_rounding_tolerance
from harness.data.table import FloatArray, NumericColumn
from harness.data.type_inference import RawColumn
from harness.errors import format_list, quote_text

_MIN_EVIDENCE = 4.0
_MISMATCH_PENALTY = 2.0
_LAYOUT_EVIDENCE = 2.0
_TAIL_ROW_COUNT = 8  # the last rows, where summaries and their notes are
_HEAD_ROW_COUNT = 1000  # the first rows, which represent a column and contain any first subtotal
_CHUNK_SIZE = 1 << 15  # rows summed at a time, which stay in the processor's cache


class _Candidate(NamedTuple):
    """A row that may summarise the rows from `start` up to `stop`."""

    row: int
    start: int
    stop: int
    penalty: float  # for multiple testing: it grows with the number of similar candidates


def find_arithmetic_summaries(layout: TableLayout) -> dict[int, str]:
    """Return the index of each row whose values show that it is a summary, with the reason."""
    columns = {name: _RunningSums(values) for name, values in layout.numbers.items()}
    used = {name: columns[name] for name in layout.used_numbers}
    reasons: dict[int, str] = {}
    for candidate in _iterate_candidates(layout.row_count, used.values()):
        if not any(column.find_statistics(candidate) for column in used.values()):
            continue
        evidence, matches = max(
            (_score_columns(subset, candidate) for subset in (columns, used)),
            key=lambda score: score[0],
        )
        if evidence + 2 * _LAYOUT_EVIDENCE < _MIN_EVIDENCE:
            continue
        if evidence + _score_layout(min(candidate.row, candidate.stop), layout) >= _MIN_EVIDENCE:
            _, statistic = max(matches.values())
            names = format_list(
                quote_text(name) for name in matches if matches[name][1] == statistic
            )
            side = "below" if candidate.row < candidate.start else "above"
            reasons.setdefault(
                candidate.row, f"in {names} it is the {statistic} of the rows {side}"
            )
    return reasons


def _score_columns(
    columns: dict[str, _RunningSums], candidate: _Candidate
) -> tuple[float, dict[str, tuple[float, str]]]:
    """Return the total evidence for `candidate`, and each match's evidence and statistic."""
    distances = {name: column.find_statistics(candidate) for name, column in columns.items()}
    mismatch_count = sum(found == {} for found in distances.values())
    matching = {name: found for name, found in distances.items() if found}
    if mismatch_count > 3 * len(matching):
        return -math.inf, {}
    matches = {name: columns[name].score_matches(candidate, matching[name]) for name in matching}
    evidence = sum(score for score, _ in matches.values())
    return evidence - _MISMATCH_PENALTY * mismatch_count - candidate.penalty, matches


def _iterate_candidates(row_count: int, columns: Iterable[_RunningSums]) -> Iterator[_Candidate]:
    tail_start = max(2, row_count - _TAIL_ROW_COUNT)
    for row in sorted({row for column in columns for row in column.find_running_totals()})[:20]:
        if row < tail_start:
            yield _Candidate(row, 0, row, 2.5)
    for stop in range(tail_start, row_count):
        # Rows such as Min and Max, which prove nothing, may come between the data and its mean.
        for row in range(stop, min(row_count, stop + 4)):
            yield _Candidate(row, 0, stop, (row < row_count - 1) + 3 * (row > stop))
    if row_count > 3:
        yield _Candidate(0, 1, row_count, 1)


def _score_layout(row: int, layout: TableLayout) -> float:
    """Return the evidence from an empty line above `row`, and from an unusual label or gap."""
    has_odd_cell = any(_is_odd_label(cells, row) for cells in layout.texts) or any(
        np.isnan(column.values[row]) and not np.isnan(column.values[: max(row, 1)]).any()
        for _, column in layout.columns
        if isinstance(column, NumericColumn)
    )
    return _LAYOUT_EVIDENCE * (bool(layout.follows_gap[row]) + has_odd_cell)


def _is_odd_label(cells: RawColumn, row: int) -> bool:
    """Return whether the label of `row` is new where others repeat, have digits or are filled."""
    label = cells.get_text(row)
    other_codes = (
        cells.codes[: min(row, _HEAD_ROW_COUNT)] if row else cells.codes[1:_HEAD_ROW_COUNT]
    )
    usual_labels = {cells.texts[code] for code in other_codes.tolist()}
    if label in usual_labels:
        return False
    if label is None or is_summary_label(label) or 2 * len(usual_labels) <= len(other_codes):
        return True
    return not re.search(r"\d", label) and all(re.search(r"\d", t or "") for t in usual_labels)


class _RunningSums:
    """A numeric column, with the sums from which any candidate's statistics follow quickly."""

    def __init__(self, values: FloatArray) -> None:
        self.values = values
        self.head = values[:_HEAD_ROW_COUNT]
        self.centre = next((value for value in self.head.tolist() if not math.isnan(value)), 0.0)
        self.tail_start = max(0, len(values) - _TAIL_ROW_COUNT)
        self.body_sums = self._compute_sums(values[: self.tail_start])
        self.cache: dict[tuple[int, int], tuple[int, dict[str, float]]] = {}

    def _compute_sums(self, values: FloatArray) -> FloatArray:
        """Return the count, sum and sum of squares of `values`, shifted to avoid cancellation."""
        if len(values) > _CHUNK_SIZE:
            starts = range(0, len(values), _CHUNK_SIZE)
            return np.asarray(sum(self._compute_sums(values[i : i + _CHUNK_SIZE]) for i in starts))
        shifted = values - self.centre
        if math.isnan(total := shifted.sum()):
            shifted = shifted[~np.isnan(shifted)]
            total = shifted.sum()
        return np.array([len(shifted), total, np.einsum("i,i", shifted, shifted)])

    def _compute_statistics(self, start: int, stop: int) -> tuple[int, dict[str, float]]:
        """Return the count and the statistics of the rows from `start` up to `stop`."""
        if (start, stop) not in self.cache:
            has_body = stop >= self.tail_start
            sums, summed_count = (self.body_sums, self.tail_start) if has_body else (np.zeros(3), 0)
            count, total, squares = sums.tolist()
            for sign, values in ((1, self.values[summed_count:stop]), (-1, self.values[:start])):
                for value in values.tolist():
                    if not math.isnan(shifted := value - self.centre):
                        count, total = count + sign, total + sign * shifted
                        squares += sign * shifted * shifted
            variance = (squares - total * total / count) / (count - 1) if count > 1 else 0
            total += count * self.centre
            statistics = {"sum": total, "mean": total / max(count, 1)}
            statistics["standard deviation"] = math.sqrt(max(variance, 0))
            self.cache[start, stop] = int(count), statistics
        return self.cache[start, stop]

    def find_running_totals(self) -> list[int]:
        """Return the rows in `head` that equal the sum of the rows above."""
        totals, values = np.nancumsum(self.head)[2:-1], self.head[3:]
        return [int(i) + 3 for i in np.flatnonzero(abs(totals - values) < 1e-9 * abs(values))]

    def find_statistics(self, candidate: _Candidate) -> dict[str, float] | None:
        """Return the distance to each statistic that `candidate` matches; None with no value."""
        value = float(self.values[candidate.row])
        count, statistics = self._compute_statistics(candidate.start, candidate.stop)
        if math.isnan(value) or count < 2:
            return None
        total, mean, deviation = statistics.values()
        nearest = min(abs(value - total), abs(value - mean), abs(value - deviation))
        if nearest > max(tolerance := get_rounding_tolerance(value), 0.002 * abs(value)):
            return {}
        # The rounding errors of a sum's terms accumulate.
        sum_error = min(get_precision(value) * math.sqrt(count), 0.002 * abs(value))
        return {
            name: distance
            for name, statistic in statistics.items()
            if (distance := abs(value - statistic)) <= max(tolerance, sum_error * (name == "sum"))
        }

    def score_matches(
        self, candidate: _Candidate, distances: dict[str, float]
    ) -> tuple[float, str]:
        """Return the evidence from the best match in `distances`, and its statistic."""
        value = float(self.values[candidate.row])
        spread = self._compute_statistics(candidate.start, candidate.stop)[1]["standard deviation"]
        if not spread and value and "sum" not in distances:
            return -_MISMATCH_PENALTY / 2, "mean"  # An observation would also repeat a constant.
        body = self.head[candidate.start : candidate.stop]
        body = body[~np.isnan(body)]
        return max(
            (_compute_evidence(name, value, distance, body, spread), name)
            for name, distance in distances.items()
        )


def _compute_evidence(
    statistic: str, value: float, distance: float, body: FloatArray, spread: float
) -> float:
    """Return -log10 of the chance that an observation is within `distance` of `statistic`."""
    if not value or not len(body) or not math.isfinite(spread) or value in body:
        return 0
    step = min(map(get_precision, body[:50].tolist()))
    window = max(min(step, get_precision(value)), 2 * distance)
    largest = float(abs(body).max())
    if statistic == "sum" and abs(value) > largest > 0:
        # The further a value exceeds all the others, the less likely it is an observation.
        excess = math.log10(abs(value) / largest)
        # Round numbers, or multiples of one weight, have fewer possible values.
        for unit in (10, abs(body[body != 0]).min()):
            multiples = np.append(body, value) / unit
            if (abs(multiples - multiples.round()) < 1e-3).all() and multiples.round().any():
                window = max(window, unit)
        return math.log10(abs(value) / window * len(body)) + 2 * min(excess, 1)
    if len(np.unique(body)) <= 2:
        return 0  # A designed experiment's centre point is the mean of its two settings.
    evidence = math.log10(max(spread / window, 1))
    has_more_digits = get_precision(value) < step
    is_outside = not body.min() - spread <= value <= body.max() + spread
    return evidence + (has_more_digits or is_outside) * min(math.log10(len(body)), 2)

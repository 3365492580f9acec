"""Pairs Python's labels, which may be of any type, with R's, which are always text."""

import datetime
import itertools
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from harness.data.r_formatting import format_r_number
from harness.data.table import IntArray
from harness.formula.patsy_names import match_coefficient_names
from harness.statistics.quantity import find_label_indices


@dataclass(frozen=True, eq=False)
class LabelAxis:
    """The labels along one dimension of a value.

    A pandas index and R's names may both be mere row numbers. The attributes distinguish the cases.

    Attributes:
        labels: The labels, in order.
        is_default: The labels are pandas' default index: 0, 1, 2, ...
        is_range: They are also a `RangeIndex`, which the groups 0, 1, 2 of a `groupby` are not.
        is_unnamed_integer: They are unnamed integers, as remain after filtering or sorting rows.
        is_frame_index: They label a frame's rows, whose numbers R also keeps after a filter.
        row_numbers: Each 1-based numbering that R may have assigned to the same rows.
        has_value_labels: They are R's names for data values, as in a table, not for rows.
    """

    labels: tuple[Hashable, ...]
    is_default: bool = False
    is_range: bool = False
    is_unnamed_integer: bool = False
    is_frame_index: bool = False
    row_numbers: tuple[IntArray, ...] = ()
    has_value_labels: bool = False


def is_default_index(index: pd.Index[Any]) -> bool:
    """Return whether `index` is 0, 1, 2, ... and has no name."""
    is_unnamed = index.dtype.kind in "iu" and index.name is None
    return is_unnamed and index.equals(pd.RangeIndex(len(index)))


def align_labels(
    actual: LabelAxis, expected: LabelAxis, *, row_numbers_first: bool = False
) -> IntArray | None:
    """Return the index in `actual` of each label in `expected`, or None if they do not match.

    Set `row_numbers_first` if R did not receive the inputs' labels. R's "2" then means the second
    row, even if another row is labelled 2.
    """
    if len(actual.labels) != len(expected.labels):
        return None
    strategies = (
        [_align_by_row_number, _align_by_label]
        if row_numbers_first
        else [_align_by_label, _align_by_row_number]
    )
    for align in strategies:
        if (order := align(actual, expected)) is not None:
            return order
    if any(map(_is_number, expected.labels)):
        is_positional = actual.is_range if expected.has_value_labels else actual.is_default
    else:
        is_positional = actual.is_default or actual.is_unnamed_integer
    return np.arange(len(actual.labels)) if is_positional else None


def _align_by_label(actual: LabelAxis, expected: LabelAxis) -> IntArray | None:
    if actual.labels == expected.labels:
        return np.arange(len(actual.labels))
    # Fast path: each label occurs once, in its default spelling.
    order = find_label_indices(expected.labels, map(to_r_label, actual.labels))
    if order.min() >= 0 and np.bincount(order).max() == 1:
        return order
    unmatched_indices: defaultdict[Hashable, deque[int]] = defaultdict(deque)
    for index, text in enumerate(expected.labels):
        unmatched_indices[text].append(index)
    order = np.full(len(expected.labels), -1)
    unpaired: dict[int, str] = {}
    for index, label in enumerate(actual.labels):
        for spelling in _generate_spellings(label):
            if unmatched_indices.get(spelling):
                order[unmatched_indices[spelling].popleft()] = index
                break
        else:
            if not isinstance(label, str):
                return None
            unpaired[index] = label
    if unpaired:
        remaining = np.flatnonzero(order < 0)
        names = [str(expected.labels[index]) for index in remaining]
        pairs = match_coefficient_names(
            list(unpaired.values()), names, "(Intercept)" in expected.labels
        )
        if pairs is None:
            return None
        order[remaining] = np.array(list(unpaired))[pairs]
    return order


def _align_by_row_number(actual: LabelAxis, expected: LabelAxis) -> IntArray | None:
    has_residual_index = (
        actual.is_unnamed_integer and actual.is_frame_index and not actual.is_default
    )
    may_be_rows = (actual.row_numbers or has_residual_index) and not expected.has_value_labels
    if not may_be_rows or not all(str(text).isdecimal() for text in expected.labels):
        return None
    numbers = np.array(expected.labels, dtype=float)
    # If the R code reordered the rows, the order itself is checked.
    is_reordered = (np.diff(numbers) < 0).any()
    for candidate in actual.row_numbers:
        if np.array_equal(np.sort(candidate), np.sort(numbers)):
            return np.arange(len(candidate)) if is_reordered else np.argsort(candidate)
    # Both sides may have sorted a derived table, whose rows they had numbered differently.
    return np.arange(len(numbers)) if has_residual_index and is_reordered else None


def _is_number(text: Hashable) -> bool:
    return str(text).lstrip("-")[:1].isdecimal()


def to_r_label(label: Hashable) -> str:
    """Return the name that R receives for `label`: `TRUE` for True, `a.1` for ("a", 1)."""
    return label if type(label) is str else str(next(_generate_spellings(label)))


def _generate_spellings(label: Any) -> Iterator[str | None]:
    """Yield the names that R may use for `label`, the most common first."""
    if isinstance(label, str):
        if label.endswith("%"):  # `confint` writes "2.5 %", and `quantile` "2.5%".
            yield from (label, f"{label[:-1].rstrip()}%", f"{label[:-1]} %")
    elif isinstance(label, bool | np.bool_):
        yield from (str(label).upper(), str(int(label)))
    elif isinstance(label, int | np.integer):
        yield str(label)
        yield from _generate_number_spellings(label)
    elif isinstance(label, tuple):
        for parts in itertools.product(*map(_generate_spellings, label)):
            yield from (separator.join(map(str, parts)) for separator in ".:_ ")
    elif pd.isna(label) is True:
        yield from ("NA", None, "NaN", "NA's", "NAs")  # `summary` writes the last from R 4.6
    elif isinstance(label, float | np.floating):
        yield from _generate_number_spellings(label)
    elif isinstance(label, datetime.date | np.datetime64):
        timestamp = pd.Timestamp(label)
        local_time = timestamp.tz_localize(None)
        yield str(local_time.date() if local_time == local_time.normalize() else local_time)
        # A time of day reaches R as seconds.
        yield from (str(local_time), format_r_number(timestamp.timestamp()))
    elif isinstance(label, pd.Interval) and not isinstance(label.left, pd.Timestamp | pd.Timedelta):
        opening, closing = "(["[label.closed_left], ")]"[label.closed_right]
        for format_bound in (format_r_number, "{:.3g}".format):
            bounds = f"{format_bound(label.left)},{format_bound(label.right)}"
            yield f"{opening}{bounds}{closing}".replace("inf", "Inf")
    yield str(label)


def _generate_number_spellings(label: Any) -> Iterator[str | None]:
    number = float(label)
    yield format_r_number(number)
    if number.is_integer():
        yield str(int(label))
    if number in (0, 1):
        yield "TRUE" if number else "FALSE"
    if 0 <= number <= 1:
        yield from _generate_spellings(f"{100 * number:.7g}%")

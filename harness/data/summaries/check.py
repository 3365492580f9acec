"""Combines the searches for summary rows, and reports what they find."""

from collections.abc import Collection

import numpy as np

from harness.data.summaries.arithmetic import find_arithmetic_summaries
from harness.data.summaries.blocks import extend_to_blocks, list_rows_near_omitted_lines
from harness.data.summaries.layout import TableLayout
from harness.data.summaries.search import find_labelled_summaries
from harness.errors import InvalidInputError, SourceLocation, format_list


class SummaryRowsError(InvalidInputError):
    """A table has rows that look like summaries; `lines` are their line numbers."""

    lines: frozenset[int] = frozenset()


def check_summary_rows(
    layout: TableLayout, declared_labels: Collection[str], location: SourceLocation
) -> list[str]:
    """Search the table at `location` for summary rows, and return notes for the report.

    Args:
        layout: The table, without the lines that `summary_rows` lists.
        declared_labels: The labels that occur in the case, and so belong to observations.
        location: The table's file.

    Raises:
        SummaryRowsError: There is a summary row, and `summary_rows` is absent or lists only part
            of its block. Any other summary row that it does not list gets a note.
    """
    if not layout.numbers:
        return []
    with np.errstate(all="ignore"):
        reasons = find_labelled_summaries(layout, declared_labels)
        reasons |= find_arithmetic_summaries(layout)
        reasons = extend_to_blocks(layout, reasons, declared_labels)
    if not reasons:
        return []
    adjacent_rows = list_rows_near_omitted_lines(layout) & reasons.keys()
    row = min(adjacent_rows or reasons)
    message = f"row {row + 1} looks like a summary, not an observation: {reasons[row]}"
    location = location.with_line(layout.lines[row])
    if layout.omitted_lines and not adjacent_rows:
        return [f"{location} is not in `summary_rows`, but {message}"]
    lines = sorted({*layout.omitted_lines, *(layout.lines[index] for index in reasons)})
    alternative = (
        "delete the summaries from the file and write `summary_rows: none`"
        if layout.omitted_lines
        else "`summary_rows: none` if every row is an observation"
    )
    error = SummaryRowsError(
        message,
        f"write `summary_rows: [{format_list(map(str, lines), 200)}]` to omit "
        f"{'that line' if len(lines) == 1 else 'the lines of all such rows'}, or {alternative}",
        location,
    )
    error.lines = frozenset(lines)
    raise error

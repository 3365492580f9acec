"""Finds the header, row names, titles and footnotes in rows of cells."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from pathlib import PurePath
from typing import NamedTuple

from harness.data.number_format import (
    DEFAULT_NUMBER_FORMAT,
)
from harness.data.read_options import ReadOptions
from harness.data.table import NumericColumn
from harness.data.type_inference import (
    RawColumn,
    normalize_file_cell,
    normalize_label,
)
from harness.errors import InvalidInputError, SourceLocation, format_list, quote_text

MAX_HEADER_SEARCH_ROWS = 50
# The header is found from this many rows, so that a large file need not be split to find it.
HEAD_ROW_COUNT = 2 * MAX_HEADER_SEARCH_ROWS
_PROSE = re.compile(r"(?=.*[^\W\d]{2})([*#†]|.*[ :])", re.DOTALL)
_NOTE_PREFIX = re.compile(r"(sources?|notes?|quelle|fuente) ?:", re.IGNORECASE)


class Row(NamedTuple):
    """One row's cells, and the line of its file on which it starts."""

    line: int
    cells: list[str]


class Header(NamedTuple):
    """The row that names the columns."""

    row_index: int  # among the rows
    line: int
    names: list[str]  # "" for a column that is not data


class Grid(NamedTuple):
    """The cells below a header, by column. A reader may already have parsed some as numbers."""

    columns: Mapping[str, RawColumn | NumericColumn]
    row_names: Sequence[RawColumn | NumericColumn]  # the columns that have no name
    lines: Sequence[int]
    header: Header
    is_quoted: Callable[[str], bool]  # whether the source marks a cell with this content as text
    notes: Sequence[str] = ()


def find_header(
    rows: Sequence[Row], options: ReadOptions, location: SourceLocation, separator: str
) -> Header:
    """Return the row of `rows` with most of the case's column names, or else the first full row.

    Raises `InvalidInputError` if there is no header or no data.
    """
    rows = rows[:HEAD_ROW_COUNT]
    if len(rows) < 2:
        hint = "it needs a row of column names with rows of values below"
        raise InvalidInputError(
            "the table has no data", hint, location.with_line(rows[0].line if rows else 1)
        )
    candidates = rows[: min(MAX_HEADER_SEARCH_ROWS, len(rows) - 1)]
    width = Counter(
        _get_filled_width(row.cells) for row in rows[-MAX_HEADER_SEARCH_ROWS:]
    ).most_common(1)[0][0]

    def score_row(index: int) -> tuple[int, bool, int]:
        filled = [cell for cell in candidates[index].cells if cell]
        hits = options.count_matches(filled)
        return hits, len(filled) >= max(width - 1, min(width, 2)), -index

    is_complete = score_row(0)[:2] == (options.count_matches(options.column_names), True)
    index = 0 if is_complete else max(range(len(candidates)), key=score_row)
    line, names = candidates[index]
    body = rows[index + 1 : index + 1 + MAX_HEADER_SEARCH_ROWS]
    if not score_row(index)[0] and all(re.fullmatch(r"[-+.,\d]*", name) for name in names):
        raise InvalidInputError(
            "the table has no header", "add a row of column names", location.with_line(line)
        )
    if _has_unnamed_row_names(body, len(names), separator):
        names = ["", *names]
    names = options.match_header_names(
        ["" if n == "Unnamed: 0" else normalize_label(n) for n in names]
    )
    return Header(index, line, names)


def find_duplicate_names(
    names: Iterable[str], location: SourceLocation
) -> dict[str, InvalidInputError]:
    """Return the error for using each name that several columns have."""
    return {
        name: InvalidInputError(f"two columns are named {quote_text(name)}", "rename one", location)
        for name, count in Counter(names).items()
        if name and count > 1
    }


def _has_unnamed_row_names(body: Sequence[Row], named_count: int, separator: str) -> bool:
    """Return whether `body` starts with distinct row names, as R's `write.table` saves them."""
    first = [row.cells[0] for row in body]
    if any(len(row.cells) != named_count + 1 for row in body) or len(set(first)) < len(first):
        return False
    if separator == "," and all(re.fullmatch(r"[-+.\d]+", cell) for cell in first):
        # Numbers must count upwards; otherwise a decimal comma may have split the first value.
        counts_up = all(map(str.isdecimal, first)) and first == sorted(first, key=int)
        return counts_up and any(row.cells[-1] for row in body)
    return any(row.cells[-1] for row in body)


def _get_filled_width(cells: Sequence[str]) -> int:
    width = len(cells)
    while width and not cells[width - 1]:
        width -= 1
    return width


def validate_row_widths(
    body: Iterable[Row], header: Header, location: SourceLocation
) -> Iterator[Row]:
    """Yield the rows of `body`. Raises `InvalidInputError` if one's width differs from `header`."""
    named_count, width = _get_filled_width(header.names), len(header.names)
    for row in body:
        line, cells = row
        if len(cells) < named_count or any(cells[width:]):
            raise InvalidInputError(
                f"this row has {len(cells)} cells, but the header has {named_count}",
                "give each column one cell (NA if it is missing), quote cells that hold the "
                "separator or a decimal comma, and list other lines under `summary_rows`",
                location.with_line(line),
            )
        yield row


def omit_summary_lines(
    rows: Iterable[Row], options: ReadOptions, location: SourceLocation
) -> Iterator[Row]:
    """Yield the `rows` that `options.summary_lines` does not list.

    Raises `InvalidInputError` if it lists the header or a line beyond the last row.
    """
    omitted = options.summary_lines or ()
    last_line, has_header = 0, not omitted
    hint = "count the file's lines from 1, including the header"
    for row in rows:
        last_line = row.line
        if row.line not in omitted:
            has_header = has_header or options.count_matches(row.cells) > 0
            yield row
        elif not has_header and options.count_matches(row.cells):
            message = f"`summary_rows` lists line {row.line}, which is the header"
            raise InvalidInputError(message, hint, location.with_line(row.line))
    if (line := max(omitted, default=0)) > last_line:
        message = f"`summary_rows` lists line {line}, but the last row is on line {last_line}"
        raise InvalidInputError(message, hint, location)


def is_footnote(row: Row, follows_gap: bool, header: Header, has_numeric_start: bool) -> bool:
    """Return whether a row at the end of a table is prose that could not be read as data.

    `has_numeric_start` is whether the first column is one that the case uses as numbers.
    """
    first, width = row.cells[0], _get_filled_width(header.names)
    is_short, is_single = len(row.cells) < width, _get_filled_width(row.cells) == 1
    if _NOTE_PREFIX.match(first) and not is_single:
        return is_short or follows_gap
    if is_single and width > 1 and any(map(str.isalpha, first)):
        return (is_short or has_numeric_start) and (follows_gap or bool(_PROSE.match(first)))
    return is_short and follows_gap and bool(_PROSE.match(first))


def starts_with_numbers(header: Header, body: Sequence[Row], options: ReadOptions) -> bool:
    """Return whether the case uses the first column, and its first cell is a number."""
    first_cell = body[0].cells[0].replace(",", ".") if body else ""
    return (
        options.uses_column(header.names[0])
        and DEFAULT_NUMBER_FORMAT.parse_number(first_cell) is not None
    )


def omit_footnotes(
    rows: Iterable[Row], header: Header, has_numeric_start: bool, footnotes: list[Row]
) -> Iterator[Row]:
    """Yield the rows, except trailing footnotes, which are left in `footnotes`."""
    last_line = header.line
    for row in rows:
        follows_gap = bool(footnotes) or row.line > last_line + 1
        if is_footnote(row, follows_gap, header, has_numeric_start):
            footnotes.append(row)
        else:
            yield from footnotes
            footnotes.clear()
            yield row
        last_line = row.line


def build_grid(
    rows: Iterator[Row],
    options: ReadOptions,
    location: SourceLocation,
    is_quoted: Callable[[str], bool],
    separator: str = "",
) -> Grid:
    """Return the grid of `rows`, which must be non-empty and have stripped cells.

    `is_quoted` tells whether the source marks a cell as text. Raises `InvalidInputError` if the
    rows do not form a table.
    """
    rows = omit_summary_lines(rows, options, location)
    head = list(islice(rows, HEAD_ROW_COUNT))
    header = find_header(head, options, location, separator)
    head = head[header.row_index + 1 :]
    footnotes: list[Row] = []
    has_numeric_start = starts_with_numbers(header, head, options)
    rows = omit_footnotes(chain(head, rows), header, has_numeric_start, footnotes)
    body = list(validate_row_widths(rows, header, location))
    by_column = zip(header.names, zip(*(row.cells for row in body), strict=False), strict=False)
    columns = [
        (name, RawColumn.from_strings(map(normalize_file_cell, cells))) for name, cells in by_column
    ]
    return Grid(
        {name: cells for name, cells in columns if name},
        [cells for name, cells in columns if not name],
        [row.line for row in body],
        header,
        is_quoted,
        describe_omitted_lines([row.line for row in footnotes], "a footnote", location),
    )


def describe_omitted_lines(
    lines: Collection[int], reason: str, location: SourceLocation
) -> list[str]:
    """Return the report's note that `lines` of the file at `location` were omitted for `reason`."""
    name = PurePath(location.path).name or "the table"
    numbers = f"line{'s' * (len(lines) > 1)} {format_list(map(str, sorted(lines)))}"
    return [f"{numbers} of {name} omitted as {reason}"] if lines else []

"""CSV, TSV and pasted tables: finds the separator and splits the text into rows."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from harness.data.grid import (
    HEAD_ROW_COUNT,
    MAX_HEADER_SEARCH_ROWS,
    Row,
    build_grid,
)
from harness.data.number_format import NUMBER_PATTERN
from harness.data.read_options import ReadOptions
from harness.data.table import Table
from harness.data.table_builder import build_table, detect_column_formats
from harness.data.type_inference import QUOTED_NA, RawColumn
from harness.errors import InvalidInputError, SourceLocation

# In order of preference: a comma or a space may also be part of a value.
_SEPARATORS = "\t;|, "
_MARKDOWN_RULE = re.compile(r":?-{2,}:?|")  # the line under a Markdown table's header
HEAD_CHARACTER_COUNT = 1_000_000


def read_delimited(
    text: str, options: ReadOptions, location: SourceLocation, first_line: int = 1
) -> Table:
    """Return the table in `text`, which starts on `first_line` of the file at `location`.

    Raises `InvalidInputError` if the rows do not form a table.
    """
    separator = find_separator(text, options, location)
    rows = split_rows(text, separator, location, first_line)
    grid = build_grid(rows, options, location, lambda cell: f'"{cell}"' in text, separator)
    texts = {
        name: c.get_distinct_values()
        for name, c in grid.columns.items()
        if isinstance(c, RawColumn)
    }
    return build_table(grid, options, detect_column_formats(texts, options, separator), location)


def find_separator(text: str, options: ReadOptions, location: SourceLocation) -> str:
    """Return the separator that splits `text` most regularly and yields the case's columns."""
    head = text[:HEAD_CHARACTER_COUNT]
    present = [separator for separator in _SEPARATORS if separator in head]
    if present in ([], [","]):
        return ","

    def score_separator(separator: str) -> tuple[int, float]:
        rows: list[Row] = []
        with suppress(InvalidInputError):  # It is raised again if this separator is chosen.
            rows.extend(islice(split_rows(head, separator, location), HEAD_ROW_COUNT))
        widths = Counter(len(row.cells) for row in rows)
        if not rows or widths.most_common(1)[0][0] == 1:
            return 0, 0
        width, row_count = widths.most_common(1)[0]
        # Spaces are the last resort: they also split titles, names and labels.
        regularity = row_count / len(rows) * (0.6 if separator == " " else 1)
        headers = (
            row.cells for row in rows[:MAX_HEADER_SEARCH_ROWS] if len(row.cells) >= width - 1
        )
        match_count = max(map(options.count_matches, headers), default=0)
        return match_count, regularity

    scores = {separator: score_separator(separator) for separator in present}
    # Only separators under which the header has one of the case's columns, if there are any.
    has_match = any(count for separator, (count, _) in scores.items() if separator != " ")
    regularities = {
        s: candidate_regularity
        for s, (count, candidate_regularity) in scores.items()
        if count or not has_match
    }
    best = max(regularities.values())
    return next(s for s in regularities if regularities[s] >= 0.9 * best) if best else ","


def spans_rows(cell: str, separator: str, width: int) -> bool:
    """Return whether a quoted multi-line cell consists of whole rows of `width` cells."""
    line_count = sum(1 for line in cell.split("\n") if line.strip())
    if (
        "\n" not in cell
        or width < 2
        or cell.count(separator) < max(line_count - 1, 1) * (width - 1)
    ):
        return False
    fields = cell.replace("\n", separator).split(separator)
    return any(NUMBER_PATTERN.fullmatch(field.strip().replace(",", ".")) for field in fields)


def split_rows(
    text: str, separator: str, location: SourceLocation, first_line: int = 1
) -> Iterator[Row]:
    """Yield the non-empty rows of `text`, split at `separator`, with their cells stripped.

    Raises `InvalidInputError` for a NUL character or an unbalanced quote.
    """
    if "\0" in text:
        message = "this line holds a NUL character, so the file may not be text"
        line = first_line + text.count("\n", 0, text.index("\0"))
        raise InvalidInputError(
            message, 'remove it, and save the file as "CSV UTF-8"', location.with_line(line)
        )
    lines = io.StringIO(text.replace('"NA"', f'"{QUOTED_NA}"'), newline=None)
    reader = csv.reader(
        (line.strip(" \n") + "\n" if separator == " " else line for line in lines),
        delimiter=separator,
        skipinitialspace=True,
    )
    line = first_line
    try:
        for raw in reader:
            cells = list(map(str.strip, raw))
            is_markdown = separator == "|" and all(map(_MARKDOWN_RULE.fullmatch, cells))
            if any(cells) and not is_markdown and not cells[0].startswith("```"):
                if raw[-1].endswith("\n") and raw[-1].count("\n") > 1:
                    raise csv.Error("a quote is never closed")
                last_line = first_line + reader.line_num - 1
                if last_line > line and any(spans_rows(c, separator, len(raw)) for c in raw):
                    raise csv.Error(f"a quote joins lines {line} to {last_line} into one row")
                yield Row(line, cells)
            line = first_line + reader.line_num
    except csv.Error as error:
        hint = "close the quote, or double a quote that is part of a cell"
        raise InvalidInputError(
            f"cannot split this row: {error}", hint, location.with_line(line)
        ) from None

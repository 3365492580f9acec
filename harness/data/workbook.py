"""Excel and OpenDocument workbooks."""

import datetime
import re
import zipfile
import zlib
from bisect import bisect_left, bisect_right
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from harness import limits
from harness.data.datetimes import infer_datetime_column, to_seconds
from harness.data.grid import (
    MAX_HEADER_SEARCH_ROWS,
    Row,
    build_grid,
    describe_omitted_lines,
    find_header,
)
from harness.data.number_format import NumberFormat
from harness.data.read_options import ReadOptions
from harness.data.table import Column, NumericColumn, Table
from harness.data.table_builder import build_table
from harness.data.type_inference import MISSING_VALUE_TOKENS, RawColumn, mask_na_cells
from harness.errors import (
    InvalidInputError,
    SourceLocation,
    format_list,
    format_suggestion,
    quote_text,
)

# Numeric cells have no thousands separators, so 1,234 is a text cell and is ambiguous.
_NUMBER_FORMAT = NumberFormat(".")
_DIMENSION_PATTERN = re.compile(rb'<dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,7})"')


class _Sheet(NamedTuple):
    """A sheet's non-empty rows, and the zero-based (row, column) corners of its merged cells."""

    rows: list[Row]
    merged_ranges: list[tuple[tuple[int, int], tuple[int, int]]]


def read_workbook(path: Path, options: ReadOptions) -> Table:
    """Return the table in `path`: the sheet `options.object_name`, or that with the case's columns.

    Raises `InvalidInputError` if the workbook is corrupt or too large, or several sheets match.
    """
    location = SourceLocation(str(path))
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                _check_size(archive, location)
        with CalamineWorkbook.from_path(path) as workbook:
            sheets = _read_sheets(workbook, options, location, path.suffix.lower() != ".ods")
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError, OSError) as error:
        hint = "open it in a spreadsheet and save it as .xlsx, with no password"
        raise InvalidInputError(f"cannot read the workbook: {error}", hint, location) from None
    candidate_headers = {
        name: [row.cells for row in s.rows[:MAX_HEADER_SEARCH_ROWS]] for name, s in sheets.items()
    }
    names = options.find_best_matching_objects(candidate_headers)
    if len(names) > 1:
        message = f"several sheets could hold the data: {format_list(map(quote_text, names))}"
        raise InvalidInputError(message, f"name one, as in `{path.name}#{names[0]}`", location)
    sheet = sheets[names[0]] if names else _Sheet([], [])
    rows = _unmerge_cells(sheet, options, location) if sheet.merged_ranges else sheet.rows
    merged_lines = {row.line for row in sheet.rows} - {row.line for row in rows}
    notes = describe_omitted_lines(merged_lines, "merged with the row above", location)
    return _parse_rows(rows, options, location).with_notes(notes)


class _DateTimeText(str):
    """The text of a date or time cell. The type distinguishes it from a text cell, a label."""

    value: datetime.date | datetime.time | datetime.timedelta


def _parse_rows(rows: list[Row], options: ReadOptions, location: SourceLocation) -> Table:
    datetimes = {str(c): c.value for row in rows for c in row.cells if isinstance(c, _DateTimeText)}
    # A numeric cell has one spelling, so two spellings of a number imply a text cell.
    grid = build_grid(iter(rows), options, location, is_quoted=lambda _: True)
    table = build_table(grid, options, dict.fromkeys(grid.columns, _NUMBER_FORMAT), location)
    columns: dict[str, Column | InvalidInputError] = {
        # A spreadsheet has only doubles.
        name: replace(column, is_integer=False)
        for name, column in table.get_valid_columns().items()
        if isinstance(column, NumericColumn)
    }
    for name, cells in grid.columns.items():
        assert isinstance(cells, RawColumn)
        if grid.header.names.count(name) > 1:
            continue
        cells = mask_na_cells(cells, options, _NUMBER_FORMAT)
        column_datetimes = {
            text: datetimes[text] for text in cells.get_distinct_values() if text in datetimes
        }
        has_dates = any(isinstance(value, datetime.date) for value in column_datetimes.values())
        other_texts = {
            t
            for t in cells.get_distinct_values()
            if t not in column_datetimes and t.lower() not in MISSING_VALUE_TOKENS
        }
        if not column_datetimes or (name in options.factors and (other_texts or not has_dates)):
            continue
        if not other_texts:
            seconds = cells.to_floats(
                {text: to_seconds(m) for text, m in column_datetimes.items()}.get
            )
            columns[name] = infer_datetime_column(seconds) if has_dates else NumericColumn(seconds)
        elif len(column_datetimes) >= len(other_texts):
            row, other_text = cells.find_first(other_texts)
            columns[name] = InvalidInputError(
                f"{quote_text(other_text)} in {quote_text(name)} (row {row + 1}) "
                "is not a date or time cell, as the others are",
                "enter it again as one; if it marks a missing value, list it under `na`",
                location.with_line(grid.lines[row]),
            )
    return table.with_columns(columns)


def _check_size(archive: zipfile.ZipFile, location: SourceLocation) -> None:
    """Check the size limits, since one distant cell makes calamine allocate the whole range."""
    limits.MAX_WORKBOOK_BYTES.check(sum(entry.file_size for entry in archive.infolist()), location)
    for name in archive.namelist():
        with archive.open(name) as part:
            extent = _DIMENSION_PATTERN.search(part.read(4096))
        if extent:
            column_count = sum((letter - 64) * 26**i for i, letter in enumerate(extent[1][::-1]))
            limits.MAX_SHEET_CELLS.check(column_count * int(extent[2]), location)


def _read_sheets(
    workbook: CalamineWorkbook,
    options: ReadOptions,
    location: SourceLocation,
    supports_merged_cells: bool,
) -> dict[str, _Sheet]:
    names = [s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    if options.object_name is not None:
        if options.object_name not in workbook.sheet_names:
            message = f"the workbook has no sheet {quote_text(options.object_name)}"
            raise InvalidInputError(
                message, format_suggestion(options.object_name, workbook.sheet_names), location
            )
        names = [options.object_name]
    sheets = {}
    for name in names:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=supports_merged_cells)
        grid = sheet.to_python(skip_empty_area=False)
        rows = [
            Row(line, [_format_cell(cell) for cell in cells]) for line, cells in enumerate(grid, 1)
        ]
        if filled := [row for row in rows if any(row.cells)]:
            sheets[name] = _Sheet(filled, sheet.merged_cell_ranges or [])
    return sheets


def _unmerge_cells(sheet: _Sheet, options: ReadOptions, location: SourceLocation) -> list[Row]:
    """Return the rows of `sheet`, with each merged cell's value in every data row that it covers.

    A row in which every used column is merged with the row above is part of that record, and is
    omitted.
    """
    header = find_header(sheet.rows, options, location, "")
    lines = [row.line for row in sheet.rows]
    covered_columns: dict[int, set[int]] = {}
    for (top, left), (bottom, _) in sheet.merged_ranges:
        rows = sheet.rows[bisect_left(lines, top + 1) : bisect_right(lines, bottom + 1)]
        if rows and rows[0].line == top + 1 >= header.line and left < len(rows[0].cells):
            for row in rows[1:]:
                covered_columns.setdefault(row.line, set()).add(left)
                if top + 1 > header.line:
                    row.cells[left] = rows[0].cells[left]
    used = {i for i, name in enumerate(header.names) if name and options.uses_column(name)}
    return [row for row in sheet.rows if not used or used - covered_columns.get(row.line, set())]


def _format_cell(cell: object) -> str:
    if isinstance(cell, datetime.date | datetime.time | datetime.timedelta):
        text = _DateTimeText(str(cell).removesuffix(" 00:00:00"))
        text.value = cell
        return text
    return repr(cell).removesuffix(".0") if isinstance(cell, float) else str(cell).strip()

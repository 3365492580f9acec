"""Parses the cells of a `Grid` into typed columns, and checks them for summary rows."""

from collections.abc import Iterable, Iterator, Mapping

from harness.data.grid import Grid, describe_omitted_lines, find_duplicate_names
from harness.data.number_format import (
    DEFAULT_NUMBER_FORMAT,
    MARK_NAMES,
    NumberFormat,
    detect_number_formats,
)
from harness.data.read_options import ReadOptions
from harness.data.summaries.check import check_summary_rows
from harness.data.summaries.layout import TableLayout
from harness.data.table import Column, NumericColumn, Table
from harness.data.type_inference import (
    RawColumn,
    mask_na_cells,
    parse_file_column,
)
from harness.errors import InvalidInputError, SourceLocation, format_list, quote_text


def detect_column_formats(
    columns: Mapping[str, Iterable[str]], options: ReadOptions, separator: str
) -> dict[str, NumberFormat]:
    """Return each column's number format. Only the case's numeric columns affect the others."""
    numeric_names = {
        name for name in columns if options.uses_column(name) and not options.has_labels(name)
    }
    formats = detect_number_formats(columns, numeric_names, separator)
    if separator == "," and not any(formats[name].decimal_mark == "," for name in numeric_names):
        # A declared factor's "1,2" and "1,20" are distinct labels.
        formats |= {name: NumberFormat(".", True) for name in options.factors if name in columns}
    return formats


def build_table(
    grid: Grid, options: ReadOptions, formats: Mapping[str, NumberFormat], location: SourceLocation
) -> Table:
    """Return the columns of `grid`, parsed with `formats`. An invalid one raises when it is used.

    Raises:
        SummaryRowsError: The table has a summary row.
    """
    notes = [
        *describe_omitted_lines(options.summary_lines or (), "`summary_rows` says", location),
        *grid.notes,
    ]

    def locate_row(row: int) -> SourceLocation:
        return location.with_line(grid.lines[row])

    def parse_column(name: str, cells: RawColumn | NumericColumn) -> Column | InvalidInputError:
        if isinstance(cells, NumericColumn):
            return options.mask_na_values(cells, formats[name])
        present = mask_na_cells(cells, options, formats[name])
        if name in options.factors:
            equal_numbers = formats[name].find_equal_numbers(present.get_distinct_values())
            if any(all(map(grid.is_quoted, texts)) for texts in equal_numbers):
                return present.to_categorical()
        try:
            column = parse_file_column(name, present, locate_row, options, formats[name])
        except InvalidInputError as error:
            return error
        if isinstance(column, NumericColumn) and options.uses_column(name):
            notes.extend(_describe_parsing(name, present, options, formats[name]))
        return column

    columns = {name: parse_column(name, cells) for name, cells in grid.columns.items()}
    columns |= find_duplicate_names(grid.header.names, location.with_line(grid.header.line))
    if grid.lines and (options.summary_lines is None or options.summary_lines):
        layout = _build_layout(grid, columns, options, formats)
        notes += check_summary_rows(layout, options.labels, location)
    return Table(columns, len(grid.lines), location, grid.lines, tuple(notes))


def _describe_parsing(
    name: str, cells: RawColumn, options: ReadOptions, number_format: NumberFormat
) -> Iterator[str]:
    """Yield a note for each way in which the numeric `cells` could have been read differently."""
    texts = cells.get_distinct_values()
    if name in options.factors and (groups := number_format.find_equal_numbers(texts)):
        yield (
            f"{format_list(map(quote_text, groups[0]))} in {quote_text(name)} are one number, and "
            "so one level; quote them, or list each under `levels`, to keep them apart"
        )
    if grouped := number_format.find_grouped_integers(texts):
        yield (
            f"{quote_text(grouped[0])} in {quote_text(name)} was read as "
            f"{number_format.parse_number(grouped[0]):.0f}, because other numbers in the table "
            f"have a decimal {MARK_NAMES[number_format.decimal_mark]}"
        )


def _build_layout(
    grid: Grid,
    columns: Mapping[str, Column | InvalidInputError],
    options: ReadOptions,
    formats: Mapping[str, NumberFormat],
) -> TableLayout:
    """Return the numeric `columns` and the other cells of `grid`, in the file's order."""
    unnamed = iter(grid.row_names)
    ordered: list[tuple[str, RawColumn | NumericColumn]] = []
    for name in grid.header.names:
        cells = grid.columns.get(name) if name else next(unnamed, None)
        if isinstance(column := columns.get(name), NumericColumn):
            ordered.append((name, column))
        elif isinstance(cells, RawColumn):
            number_format = formats.get(name, DEFAULT_NUMBER_FORMAT)
            ordered.append((name, mask_na_cells(cells, options, number_format)))
        elif cells is not None and not name:
            ordered.append((name, cells))
    used_names = set(filter(options.uses_column, grid.columns))
    return TableLayout(ordered, used_names, grid.lines, options.summary_lines or ())

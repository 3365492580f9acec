"""Reads large delimited files, which Arrow splits into columns.

The result must equal that of `read_delimited`. A column is parsed here only if all its cells are
plain numbers; any other goes as text to `type_inference`. A file that Arrow might split differently
falls back to `read_delimited`.
"""

import io
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import csv
lazy from pyarrow import compute

from harness import limits
from harness.data.delimited import (
    HEAD_CHARACTER_COUNT,
    find_separator,
    read_delimited,
    spans_rows,
    split_rows,
)
from harness.data.grid import (
    HEAD_ROW_COUNT,
    Grid,
    Row,
    find_header,
    is_footnote,
    omit_footnotes,
    omit_summary_lines,
    starts_with_numbers,
    validate_row_widths,
)
from harness.data.number_format import NumberFormat, infer_decimal_mark
from harness.data.read_options import ReadOptions
from harness.data.table import NumericColumn, Table
from harness.data.table_builder import build_table, detect_column_formats
from harness.data.threads import map_in_threads
from harness.data.type_inference import QUOTED_NA, RawColumn, mark_as_integer, normalize_file_cell
from harness.errors import InvalidInputError, SourceLocation

_TAIL_CHARACTER_COUNT = 100_000


class _FallbackRequiredError(Exception):
    """The current reader might give a different result from `read_delimited`."""


class _ParsedColumn(NamedTuple):
    """A column of plain numbers, and a cell that shows its decimal mark ("" for integers)."""

    numbers: NumericColumn
    mark_example: str


def read_clean_csv(path: Path, options: ReadOptions) -> Table | None:
    """Parse the UTF-8 file `path` directly into numbers; None if it needs `read_large_text`."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, path.stat().st_size - _TAIL_CHARACTER_COUNT))
            tail = file.read().decode(errors="replace")
        with path.open(encoding="utf-8-sig", newline="") as file:
            head = file.read(HEAD_CHARACTER_COUNT)
            head += file.read(_estimate_head_size(head) - len(head))
        reader = _ArrowReader(head, options, SourceLocation(str(path)))
        reader.check_tail(tail)
        arrays = reader.read_columns(path, as_text=False)
        return reader.assemble_table(
            arrays, lambda: path.read_text(encoding="utf-8-sig", errors="replace")
        )
    except _FallbackRequiredError, UnicodeDecodeError:
        return None


def read_large_text(text: str, options: ReadOptions, location: SourceLocation) -> Table:
    """Return the table in `text`, a large decoded file. Raises as `read_delimited` does."""
    try:
        reader = _ArrowReader(text[: _estimate_head_size(text)], options, location)
        try:
            body = _blank_lines(text, options.summary_lines) if options.summary_lines else text
            reader.check_tail(body[-_TAIL_CHARACTER_COUNT:])
            arrays = reader.read_columns(pa.py_buffer(body.encode()), as_text=True)
            return reader.assemble_table(arrays, lambda: body)
        except _FallbackRequiredError:
            # A row of the wrong width is found without holding all the rows.
            rows = omit_summary_lines(
                split_rows(text, reader.separator, location), options, location
            )
            rows = islice(rows, reader.header.row_index + 1, None)
            rows = omit_footnotes(rows, reader.header, reader.has_numeric_start, [])
            deque(validate_row_widths(rows, reader.header, location), maxlen=0)
            raise
    except _FallbackRequiredError:
        return read_delimited(text, options, location)


def _estimate_head_size(text: str) -> int:
    """Return a character count that holds the rows needed to detect the layout of `text`."""
    line_count = max(1, *(text.count(ending, 0, HEAD_CHARACTER_COUNT) for ending in "\r\n"))
    return max(HEAD_CHARACTER_COUNT, HEAD_CHARACTER_COUNT * 2 * HEAD_ROW_COUNT // line_count)


def _blank_lines(text: str, line_numbers: Collection[int]) -> str:
    """Return `text` with those lines emptied, so that the other lines keep their numbers."""
    lines = io.StringIO(text, newline=None).readlines()
    for number in line_numbers:
        if number > len(lines) or not lines[number - 1].strip() or lines[number - 1].count('"') % 2:
            raise _FallbackRequiredError
        lines[number - 1] = "\n"
    return "".join(lines)


class _ArrowReader:
    """Detects a file's layout from its first rows, and parses the other rows with Arrow."""

    def __init__(self, head: str, options: ReadOptions, location: SourceLocation) -> None:
        self.options, self.location = options, location
        self.has_trailing_gap = False
        self.separator = find_separator(head, options, location)
        omitted = options.summary_lines or ()
        try:
            kept = (r for r in split_rows(head, self.separator, location) if r.line not in omitted)
            rows = list(islice(kept, HEAD_ROW_COUNT + 1))
        except InvalidInputError:  # The head may merely end inside a cell.
            raise _FallbackRequiredError from None
        if len(rows) <= HEAD_ROW_COUNT or self.separator == " ":
            raise _FallbackRequiredError
        if self.separator == "|" and not rows[0].cells[0]:  # Markdown
            raise _FallbackRequiredError
        self.header = find_header(rows, options, self.location, self.separator)
        body = rows[self.header.row_index + 1 :]
        self.has_numeric_start = starts_with_numbers(self.header, body, options)
        if is_footnote(body[-1], True, self.header, self.has_numeric_start):
            raise _FallbackRequiredError
        self.sample = list(validate_row_widths(body, self.header, self.location))
        width = min(len(row.cells) for row in self.sample)
        self.names = (self.header.names + [""] * width)[:width]

    def check_tail(self, tail: str) -> None:
        """Set `has_trailing_gap`. Raises `_FallbackRequiredError` if `tail` may be a footnote."""
        padding = self.separator + " \t\r\n"
        *lines, last_line = re.split(r"\r\n|\r|\n", tail.rstrip(padding))
        self.has_trailing_gap = not all(line.strip(padding) for line in lines[1:])
        try:
            cells = next(split_rows(last_line, self.separator, self.location)).cells
        except InvalidInputError, StopIteration:
            raise _FallbackRequiredError from None
        if is_footnote(Row(0, cells), True, self.header, self.has_numeric_start):
            raise _FallbackRequiredError

    def find_mark_example(self, cells: Iterable[str | None]) -> str:
        """Return the first of `cells` that shows the decimal mark and is not listed in `na`."""
        for cell in cells:
            if cell and (mark := infer_decimal_mark(cell)):
                number_format = NumberFormat(mark, has_grouping=True)
                if number_format.parse_number(cell) not in self.options.parse_na_numbers(
                    number_format
                ):
                    return cell
        return ""

    def read_columns(self, source: Any, as_text: bool) -> list[Any]:
        """Return each column of `source` as Arrow strings or, unless `as_text`, already parsed."""
        sampled = zip(*(row.cells for row in self.sample), strict=False)
        mark_examples = [
            self.find_mark_example(cells)
            if name
            and not self.options.has_labels(name)
            and not as_text
            and _are_plain_numbers(cells)
            else ""
            for name, cells in zip(self.names, sampled, strict=False)
        ]
        marks = {infer_decimal_mark(cell) for cell in mark_examples if cell} or {"."}
        if len(marks) > 1:
            raise _FallbackRequiredError
        types = {
            str(i): pa.float64() if cell else pa.string() for i, cell in enumerate(mark_examples)
        }
        # Declaring the missing-value markers lets Arrow parse such a column as numbers.
        null_values = ["NA", "#N/A", "#DIV/0!", "#VALUE!"]
        null_values += [
            word for word in self.options.na_strings if word and not any(map(str.isdigit, word))
        ]
        # A block should fit the processor's cache, yet hold many rows.
        block_size = max(1 << 19, len(types) << 13)
        try:
            arrays = csv.read_csv(
                source,
                csv.ReadOptions(
                    block_size=block_size,
                    skip_rows=self.sample[0].line - 1,
                    column_names=list(types),
                ),
                csv.ParseOptions(
                    delimiter=self.separator,
                    newlines_in_values=as_text,
                    invalid_row_handler=self.handle_invalid_row if as_text else None,
                ),
                csv.ConvertOptions(
                    column_types=types,
                    null_values=null_values if as_text else [*null_values, ""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                    decimal_point=marks.pop(),
                ),
            ).columns
        except pa.ArrowInvalid:
            raise _FallbackRequiredError from None
        limits.MAX_TABLE_CELLS.check(len(arrays) * len(arrays[0]), self.location)
        for extra_column in arrays[
            len(self.header.names) :
        ]:  # Rows may end in a separator, no more.
            if not {*extra_column.unique().to_pylist()} <= {""}:
                raise _FallbackRequiredError
        arrays = _drop_empty_rows(arrays, as_text)

        def convert_parsed_array(array: Any, cell: str) -> Any:
            return _ParsedColumn(_convert_to_numbers(array), cell) if cell else array

        pairs = list(zip(arrays, mark_examples, strict=False))
        return map_in_threads(lambda pair: convert_parsed_array(*pair), pairs, pa.cpu_count())

    def handle_invalid_row(self, row: Any) -> str:
        return "error" if row.text.strip(self.separator + " \t") else "skip"

    def assemble_table(self, arrays: list[Any], get_text: Callable[[], str]) -> Table:
        """Return the table of `arrays`. `get_text` returns the file's text, if it is needed."""
        pairs = list(zip(self.names, arrays, strict=False))
        columns = map_in_threads(lambda pair: self.parse_column(*pair), pairs, pa.cpu_count())
        for column in columns:
            cells = column.get_distinct_values() if isinstance(column, RawColumn) else ()
            if any("\n" in c and spans_rows(c, self.separator, len(columns)) for c in cells):
                raise _FallbackRequiredError
        texts = {
            name: [column.mark_example]
            if isinstance(column, _ParsedColumn)
            else column.get_distinct_values()
            for name, column in zip(self.names, columns, strict=True)
            if name
        }
        formats = detect_column_formats(texts, self.options, self.separator)
        named_columns: dict[str, RawColumn | NumericColumn] = {}
        row_names = []
        for name, column, array in zip(self.names, columns, arrays, strict=True):
            decimal_mark = (
                infer_decimal_mark(column.mark_example)
                if name and isinstance(column, _ParsedColumn)
                else ""
            )
            if (
                decimal_mark and decimal_mark != formats[name].decimal_mark
            ):  # Most columns have the other mark.
                if isinstance(array, _ParsedColumn):
                    raise _FallbackRequiredError
                column = _convert_to_cells(array)
            if name:
                named_columns[name] = (
                    column.numbers if isinstance(column, _ParsedColumn) else column
                )
            else:
                row_names.append(column.numbers if isinstance(column, _ParsedColumn) else column)
        row_count = len(
            columns[0].numbers if isinstance(columns[0], _ParsedColumn) else columns[0].codes
        )
        lines: Sequence[int] = _LazyLineNumbers(
            get_text, self.location, self.separator, self.sample[0].line, row_count
        )
        if self.has_trailing_gap:  # The search for summary rows needs the line numbers.
            lines = lines[:]
        arrays.clear()
        pa.default_memory_pool().release_unused()
        get_cached_text = cache(get_text)
        grid = Grid(
            named_columns, row_names, lines, self.header, lambda c: f'"{c}"' in get_cached_text()
        )
        return build_table(grid, self.options, formats, self.location)

    def parse_column(self, name: str, array: Any) -> _ParsedColumn | RawColumn:
        """Return `array` as numbers if all are integers, or decimals whose mark occurs early."""
        if isinstance(array, _ParsedColumn):
            return array
        if self.options.has_labels(name):
            return _convert_to_cells(array)

        try:
            if compute.all(compute.ascii_is_decimal(array)).as_py():
                numbers, mark_example = (
                    _convert_to_numbers(array.cast(pa.int64()).cast(pa.float64())),
                    "",
                )
            else:
                sample = [cell.strip() for cell in array[:1000].to_pylist() if cell]
                mark_example = self.find_mark_example(sample)
                numbers = _convert_to_numbers(
                    _normalize_decimal_mark(array, infer_decimal_mark(mark_example)).cast(
                        pa.float64()
                    )
                )
        except pa.ArrowInvalid, _FallbackRequiredError:
            return _convert_to_cells(array)
        masked = self.options.mask_na_values(numbers)
        assert isinstance(masked, NumericColumn)
        return _ParsedColumn(masked if mark_example else mark_as_integer(masked), mark_example)


def _normalize_decimal_mark(texts: Any, mark: str) -> Any:
    """Return `texts` with `mark` replaced by a point. If `mark` is "", all must be integers."""

    texts = compute.ascii_trim_whitespace(texts)
    if not compute.all(is_filled := _is_filled(texts)).as_py():
        texts = compute.if_else(is_filled, texts, pa.nulls(len(texts), pa.string()))
    if mark == ",":
        if compute.any(compute.match_substring(texts, ".")).as_py():
            raise _FallbackRequiredError
        return compute.replace_substring(texts, ",", ".")
    if mark or compute.all(compute.ascii_is_decimal(compute.ascii_ltrim(texts, "+-"))).as_py():
        return texts
    raise _FallbackRequiredError


def _are_plain_numbers(cells: Iterable[str]) -> bool:
    formats = NumberFormat("."), NumberFormat(",")
    return all(
        c in ("", "NA") or any(s.parse_number(c) is not None for s in formats) for c in cells
    )


def _is_filled(texts: Any) -> Any:
    """Return whether each of `texts` is non-empty, or null for a null.

    Comparing with a Python value would import pandas.
    """

    return compute.binary_length(texts).cast(pa.bool_())


def _drop_empty_rows(arrays: list[Any], as_text: bool) -> list[Any]:
    """Return `arrays` without the rows that have only separators. A row of NA is kept."""
    if any(array.type != pa.string() and not array.null_count for array in arrays):
        return arrays

    is_kept = None
    for array in arrays:
        filled = array.is_valid()
        if array.type == pa.string():
            has_text = _is_filled(compute.utf8_trim_whitespace(array))
            filled = compute.coalesce(has_text, array.is_null() if as_text else filled)
        is_kept = filled if is_kept is None else compute.or_(is_kept, filled)
        if compute.all(is_kept).as_py():
            return arrays
    if not as_text:
        raise _FallbackRequiredError  # Empty cells and NA were read alike.
    return [array.filter(is_kept) for array in arrays]


def _convert_to_numbers(array: Any) -> NumericColumn:
    # Through DLPack, as `to_numpy` would import pandas, which is slow.
    chunks = (array.fill_null(np.nan) if array.null_count else array).chunks
    values = np.concatenate([np.empty(0), *map(np.from_dlpack, chunks)], dtype=float)
    if np.isinf(values).any():
        raise _FallbackRequiredError
    return NumericColumn(values)


def _convert_to_cells(array: Any) -> RawColumn:
    encoded = array.combine_chunks().dictionary_encode(null_encoding="encode")
    codes = np.from_dlpack(encoded.indices).astype(np.intp)
    return RawColumn(encoded.dictionary.to_pylist(), codes).map_values(_normalize_cell)


def _normalize_cell(raw: str) -> str | None:
    # Arrow keeps a quote that follows a space, and accepts one that is never closed.
    if raw.lstrip(" ").startswith(('"', "```")) or raw.endswith(("\n", "\r")) or "\0" in raw:
        raise _FallbackRequiredError
    text = raw.replace("\r\n", "\n").replace("\r", "\n").strip()
    return normalize_file_cell(QUOTED_NA if raw == "NA" else text)


@dataclass
class _LazyLineNumbers(Sequence[int]):
    """The line number of each row, computed on first use because that reads the file again."""

    get_text: Callable[[], str]
    location: SourceLocation
    separator: str
    first_line: int
    row_count: int

    def __len__(self) -> int:
        return self.row_count

    def __getitem__(self, row: Any) -> Any:
        return self.lines[row]

    @cached_property
    def lines(self) -> list[int]:
        text = self.get_text()
        numbered = islice(enumerate(io.StringIO(text, newline=None), 1), self.first_line - 1, None)
        lines = [number for number, line in numbered if line.strip(self.separator + " \t\n")]
        if len(lines) == self.row_count:
            return lines
        rows = split_rows(text, self.separator, self.location)  # Some cell spans lines.
        return [row.line for row in rows if row.line >= self.first_line]

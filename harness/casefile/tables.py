"""The forms of `data` and `test`: columns, rows, a pasted table, a file or a data set."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from harness import limits
from harness.casefile.file_options import ALL_TABLES, FileOptions
from harness.casefile.nodes import (
    YAML_NULLS,
    MappingNode,
    PythonScalarNode,
    PythonValueNode,
    ScalarNode,
    SequenceNode,
    YamlNode,
    require_mapping,
    require_scalar_list,
)
from harness.data.cell_patterns import UNDERSCORED_NUMBER_PATTERN
from harness.data.delimited import read_delimited
from harness.data.files import check_input_file
from harness.data.read_options import ReadOptions
from harness.data.summaries.check import SummaryRowsError
from harness.data.table import CategoricalColumn, Column, NumericColumn, Table
from harness.data.text_file import read_text_file
from harness.data.type_inference import (
    SIMILAR_LEVELS_HINT,
    RawColumn,
    align_column_type,
    describe_similar_levels,
    find_similar_levels,
    infer_column,
    parse_plain_numbers,
    parse_text_column,
)
from harness.errors import InvalidInputError, SourceLocation, quote_text
lazy from harness.data.arrow_files import read_feather, read_parquet
lazy from harness.data.dataframes import column_from_array, table_from_frame
lazy from harness.data.r_files import read_r_file
lazy from harness.data.statistical_files import read_statistical_file
lazy from harness.data.workbook import read_workbook

type DatasetLoader = Callable[[str, SourceLocation], Table]

_DATASET = re.compile(r"[A-Za-z][\w.]*::[A-Za-z][\w.]*", re.ASCII)
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_R_FILES = (".rds", ".rdata", ".rda")
_STATISTICAL_FILES = (".dta", ".sav", ".zsav", ".sas7bdat", ".xpt")
_MISSING = YAML_NULLS | {"NA"}


@dataclass
class TableReader:
    """Reads a case's tables: `data` first, and then any new rows."""

    location: SourceLocation
    directory: Path
    read_options: ReadOptions
    file_options: FileOptions
    load_dataset: DatasetLoader
    datasets: dict[str, Table] = field(default_factory=dict)
    training_table: Table | None = None
    first_source: str | None = None  # the first file or pasted table that has line numbers

    def read(self, node: YamlNode, key: str) -> Table:
        """Return the table that `node`, the value of `key`, contains or names.

        Raises `InvalidInputError` if it is empty or cannot be read.
        """
        table = self._read_with_options(node, key)
        if not table.row_count or not table.columns:
            raise InvalidInputError(
                f"`{key}` is empty", "give it rows", self.location.with_line(node.line)
            )
        if table.line_numbers is None:  # A text table or a workbook refuses such labels.
            table = table.with_notes(self._find_level_warnings(table))
        if key == "data":
            self.training_table = table
            # On their own, a few of a column's labels may look like logicals or numbers.
            levels = {
                name: frozenset(column.levels)
                for name, column in table.columns.items()
                if isinstance(column, CategoricalColumn) and self.read_options.uses_column(name)
            }
            self.read_options = replace(self.read_options, training_levels=levels)
        elif self.training_table:
            fitted, new = self.training_table.columns, table.get_valid_columns()
            return table.with_columns({n: align_column_type(new[n], fitted.get(n)) for n in new})
        return table

    def _find_level_warnings(self, table: Table) -> Iterator[str]:
        """Yield a warning for each text column in use whose labels may be spellings of one."""
        for name, column in table.columns.items():
            if (
                isinstance(column, CategoricalColumn)
                and not column.is_factor
                and name not in self.read_options.factors
                and self.read_options.uses_column(name)
                and (pair := find_similar_levels(column.levels))
            ):
                problem = describe_similar_levels(name, pair)
                yield f"warning: {problem}, and are separate levels: {SIMILAR_LEVELS_HINT}"

    def _read_with_options(self, node: YamlNode, key: str) -> Table:
        """Read a table under the `encoding` and `summary_rows` that apply to `key`."""
        encodings, summary_lines = self.file_options.encodings, self.file_options.summary_lines
        lines = summary_lines.get(key, summary_lines.get(ALL_TABLES))
        encoding = encodings.get(key, encodings.get(ALL_TABLES))
        options = replace(self.read_options, encoding=encoding, summary_lines=lines)
        source = node.text if isinstance(node, ScalarNode) else ""
        if lines and ALL_TABLES in summary_lines and self.first_source not in (None, source):
            # A plain list numbers the first file's lines. Another file may have observations there.
            try:
                return self._read_node(node, key, replace(options, summary_lines=None))
            except SummaryRowsError as error:
                if not error.lines <= lines:
                    error.hint = (
                        "list each table's lines, or `none`, as in "
                        f"`summary_rows: {{data: {sorted(lines)}, {key}: {sorted(error.lines)}}}`"
                    )
                    raise
                options = replace(options, summary_lines=error.lines)
        table = self._read_node(node, key, options)
        if table.line_numbers is not None and self.first_source is None:
            self.first_source = source
        return table

    def check_summary_lines_used(self, location: SourceLocation) -> None:
        """Raise `InvalidInputError` if `summary_rows` lists lines but no table has line numbers."""
        if self.first_source is None and any(self.file_options.summary_lines.values()):
            message = "`summary_rows` lists lines, which only text tables and workbooks have"
            raise InvalidInputError(message, "omit rows with `subset`", location)

    def _read_node(self, node: YamlNode, key: str, options: ReadOptions) -> Table:
        node_location = self.location.with_line(node.line)
        if isinstance(node, PythonValueNode):
            return table_from_frame(node.value, self.read_options, node_location)
        if isinstance(node, SequenceNode):
            node = self._transpose_rows(node, key)
        if isinstance(node, MappingNode):
            return self._read_columns(node)
        text = node.text.strip()
        if node.is_null or not text:
            return Table({}, 0)
        if "\n" in text:
            return read_delimited(node.text, options, self.location, (node.line or 0) + 1)
        if _DATASET.fullmatch(text):
            if text not in self.datasets:
                self.datasets[text] = self.load_dataset(text, node_location)
            table = replace(self.datasets[text], location=node_location)
            columns = table.get_valid_columns().items()
            return table.with_columns(
                {name: self.read_options.mask_na_values(c) for name, c in columns}
            )
        return self._read_file(text, options, node_location)

    def _transpose_rows(self, node: SequenceNode, key: str) -> MappingNode:
        rows = [require_mapping(row, f"a row of `{key}`", self.location) for row in node.items]
        for row, item in zip(rows, node.items, strict=True):
            if unshared_keys := sorted(row.keys() ^ rows[0].keys()):
                message = (
                    f"this row and the first differ in the column {quote_text(unshared_keys[0])}"
                )
                raise InvalidInputError(
                    message, "give all rows the same keys", self.location.with_line(item.line)
                )
        names = list(rows[0]) if rows else []
        columns: dict[str, YamlNode] = {
            n: SequenceNode([row[n] for row in rows], node.line) for n in names
        }
        return MappingNode(columns, dict.fromkeys(names, node.line), node.line)

    def _read_columns(self, node: MappingNode) -> Table:
        columns = {
            name: _read_list_column(name, values, self.read_options, self.location)
            for name, values in node.fields.items()
        }
        lengths = Counter(map(len, columns.values()))
        row_count = max(lengths, key=lengths.__getitem__, default=0)
        for name, column in columns.items():
            if len(column) != row_count:
                reference_name = next(
                    other for other in columns if len(columns[other]) == row_count
                )
                raise build_length_mismatch_error(
                    name,
                    len(column),
                    reference_name,
                    row_count,
                    self.location.with_line(node.key_lines[name]),
                )
        return Table(columns, row_count, self.location.with_line(node.line))

    def _read_file(self, name: str, options: ReadOptions, location: SourceLocation) -> Table:
        stem, hash_sign, object_name = name.rpartition("#")
        if hash_sign and stem.lower().endswith(_WORKBOOKS + _R_FILES):
            name, options = stem, replace(options, object_name=object_name)
        path = self.directory / name
        if re.fullmatch(r"\w+", name) and not path.is_file():
            hint = f"name a file beside the case, or an R data set as `datasets::{name}`"
            raise InvalidInputError(f"there is no file {quote_text(name)}", hint, location)
        check_input_file(path, limits.MAX_DATA_BYTES, location)
        if path.suffix.lower() in _WORKBOOKS:
            return read_workbook(path, options)
        if path.suffix.lower() in (".parquet", ".pq"):
            return read_parquet(path, options)
        if path.suffix.lower() in (".feather", ".arrow", ".ipc"):
            return read_feather(path, options)
        if path.suffix.lower() in _R_FILES:
            return read_r_file(path, options)
        if path.suffix.lower() in _STATISTICAL_FILES:
            return read_statistical_file(path, options)
        return read_text_file(path, options)


def read_inline_column(
    name: str, node: YamlNode, factors: Collection[str], location: SourceLocation
) -> Column:
    """Return the list in `node` as the column `name`, for a key such as `weights`."""
    return _read_list_column(name, node, ReadOptions(factors=factors), location)


def _read_list_column(
    name: str, node: YamlNode, options: ReadOptions, location: SourceLocation
) -> Column:
    if isinstance(node, PythonValueNode):
        return column_from_array(name, node.value, options, location)
    levels = options.training_levels.get(name, ())
    may_be_numeric = not (options.na_strings or name in options.text_columns or levels)
    texts = node.unquoted_texts if may_be_numeric and isinstance(node, SequenceNode) else None
    if texts and (values := parse_plain_numbers(texts)) is not None:
        return NumericColumn(values)
    scalars = require_scalar_list(node, quote_text(name), location)
    objects = [each.value for each in scalars if isinstance(each, PythonScalarNode)]
    if any(_is_temporal_or_missing(each) for each in objects if not isinstance(each, str)):
        return column_from_array(name, objects, options, location)
    cells = [s.text if s.is_quoted or s.text not in _MISSING else None for s in scalars]
    pairs = zip(scalars, cells, strict=True)
    present = (
        scalar for scalar, cell in pairs if cell is not None and cell not in options.na_strings
    )
    first = next(present, None)
    is_text = first is not None and first.is_quoted and all(each.is_quoted for each in present)
    parse_column = parse_text_column if is_text else infer_column
    column = RawColumn.from_strings(cells)
    if not is_text and name not in options.factors and "_" in "".join(column.get_distinct_values()):
        column = column.map_values(
            lambda c: (
                c.replace("_", "")
                if c not in levels and UNDERSCORED_NUMBER_PATTERN.fullmatch(c)
                else c
            )
        )
    return parse_column(name, column, lambda row: location.with_line(scalars[row].line), options)


def _is_temporal_or_missing(value: object) -> bool:
    """Return whether `value` is a time or a missing value, whose text would read as a label."""
    is_time = isinstance(value, date | timedelta | np.datetime64 | np.timedelta64)
    return is_time or str(value) in ("nan", "<NA>")


def require_numeric_column(name: str, column: Column, location: SourceLocation) -> NumericColumn:
    """Return `column`. Raises `InvalidInputError`, naming `name`, if it holds labels."""
    if not isinstance(column, NumericColumn):
        hint = "write numbers without quotes, with a comma between each two"
        raise InvalidInputError(f"{quote_text(name)} must hold numbers", hint, location)
    return column


def build_length_mismatch_error(
    name: str, length: int, other_name: str, other_length: int, location: SourceLocation
) -> InvalidInputError:
    """Return the error that the columns `name` and `other_name` have different lengths."""
    return InvalidInputError(
        f"{quote_text(name)} has {length} values, but {quote_text(other_name)} has {other_length}",
        "give them the same length; write NA for a missing value",
        location,
    )

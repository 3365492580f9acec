"""Parquet and Feather files, with the types that R's arrow package gives their columns."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
lazy from pyarrow import dataset, parquet

from harness import limits
from harness.data.dataframes import column_from_array, normalize_file_header, table_from_columns
from harness.data.read_options import ReadOptions
from harness.data.table import Table
from harness.errors import InvalidInputError, SourceLocation

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")  # where pandas saves an index that has no name


def read_parquet(path: Path, options: ReadOptions) -> Table:
    """Return the table in the Parquet file `path`. Raises `InvalidInputError` if it is invalid."""
    return _read_table(_load_parquet, "Parquet", path, options)


def read_feather(path: Path, options: ReadOptions) -> Table:
    """Return the table in the Feather file `path`. Raises `InvalidInputError` if it is invalid."""
    return _read_table(_load_feather, "Feather", path, options)


def _load_parquet(path: Path, location: SourceLocation) -> Any:
    with parquet.ParquetFile(path) as file:
        metadata = file.metadata
        limits.MAX_TABLE_CELLS.check(metadata.num_rows * metadata.num_columns, location)
        row_groups = map(metadata.row_group, range(metadata.num_row_groups))
        limits.MAX_DATA_BYTES.check(sum(group.total_byte_size for group in row_groups), location)
        return file.read()


def _load_feather(path: Path, location: SourceLocation) -> Any:
    source = dataset.dataset(path, format="ipc")
    limits.MAX_TABLE_CELLS.check(source.count_rows() * len(source.schema), location)
    batches, byte_count = [], 0
    with pa.OSFile(str(path)) as file:
        reader = pa.ipc.open_file(file)
        for index in range(reader.num_record_batches):
            batches.append(reader.get_batch(index))
            byte_count += batches[-1].nbytes
            limits.MAX_DATA_BYTES.check(byte_count, location)
        return pa.Table.from_batches(batches, reader.schema)


def _read_table(
    load: Callable[[Path, SourceLocation], Any], format_name: str, path: Path, options: ReadOptions
) -> Table:
    """Convert the loaded Arrow table. An index that pandas saved under a name is a column."""
    location = SourceLocation(str(path))
    try:
        table = load(path, location)
        stored = zip(table.column_names, table.columns, strict=True)
        columns = [(name, array) for name, array in stored if not _UNNAMED_INDEX.fullmatch(name)]
        # A RangeIndex is stored only in the metadata.
        missing_names = {*options.column_names} - {*table.column_names}
        for index in (table.schema.pandas_metadata or {}).get("index_columns", []):
            if isinstance(index, dict) and index["name"] in missing_names:
                steps = range(index["start"], index["stop"], index["step"])
                if len(steps) == len(table):
                    columns.append((index["name"], pa.array(steps)))
        arrays = [pd.arrays.ArrowExtensionArray(array) for _, array in columns]
        return table_from_columns(
            normalize_file_header([name for name, _ in columns], options),
            lambda position, name: column_from_array(name, arrays[position], options, location),
            len(table),
            location,
        )
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        message = f"cannot read it as {format_name}: {error}"
        raise InvalidInputError(message, "write it again", location) from None

"""Converts pandas frames and arrays to tables. The Parquet and Feather readers use it too."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
lazy import pandas as pd
lazy import pyarrow as pa

from harness.data.datetimes import TimestampColumn, infer_datetime_column, to_seconds
from harness.data.grid import find_duplicate_names
from harness.data.r_formatting import format_r_number
from harness.data.read_options import ReadOptions
from harness.data.table import CategoricalColumn, Column, FloatArray, NumericColumn, Table
from harness.data.type_inference import (
    RawColumn,
    infer_column,
    mark_as_integer,
    normalize_label,
    parse_text_column,
)
from harness.errors import InvalidInputError, SourceLocation, quote_text

_UNSUPPORTED_CELL_TYPES = (bytes, bytearray, list, tuple, set, dict, np.ndarray, complex)


def table_from_frame(frame: object, options: ReadOptions, location: SourceLocation) -> Table:
    """Return the columns of `frame`, and each level of its index that `options` names.

    Raises `InvalidInputError` at `location` if `frame` is not a DataFrame.
    """
    if not isinstance(frame, pd.DataFrame):
        message = f"the data must be a table, not a {type(frame).__name__}"
        raise InvalidInputError(message, "pass a DataFrame or a dict of columns", location)
    names, arrays = list(map(str, frame.columns)), [series for _, series in frame.items()]
    for level, name in enumerate(frame.index.names):
        if name in options.column_names and name not in names:
            names.append(str(name))
            arrays.append(pd.Series(frame.index.get_level_values(level)))
    return table_from_columns(
        names,
        lambda i, name: column_from_array(name, arrays[i], options, location),
        len(frame),
        location,
    )


def table_from_columns(
    names: Sequence[str],
    read_column: Callable[[int, str], Column],
    row_count: int,
    location: SourceLocation,
) -> Table:
    """Return a table of `read_column(index, name)` for each of `names`.

    A column's `InvalidInputError` is stored, and raised only when the column is used.
    """
    columns: dict[str, Column | InvalidInputError] = {}
    for index, name in enumerate(names):
        try:
            columns[name] = read_column(index, name)
        except InvalidInputError as error:
            columns[name] = error
    return Table(columns, row_count, location).with_columns(find_duplicate_names(names, location))


def normalize_file_header(names: Sequence[object], options: ReadOptions) -> list[str]:
    """Return a file's column `names`, matched to those in `options` as a CSV header's are."""
    return options.match_header_names([normalize_label(str(name)) for name in names])


def column_from_array(
    name: str, array: Any, options: ReadOptions, location: SourceLocation
) -> Column:
    """Return the NumPy, pandas or Arrow `array` as a column of the type that R would give it.

    Raises `InvalidInputError` at `location`, naming `name`, if R has no such type.
    """
    if np.ndim(array) != 1:
        raise InvalidInputError(
            f"{quote_text(name)} has {np.ndim(array)} dimensions, not 1",
            "pass one column",
            location,
        )
    if type(array) is np.ndarray and array.dtype.kind in "biuf":  # without importing pandas
        return _convert_numbers(name, array.astype(float), array.dtype, options, location)
    series = pd.Series(array)
    if isinstance(series.dtype, pd.ArrowDtype):
        series = _convert_arrow_series(series)
    kind = series.dtype.kind
    if isinstance(series.dtype, pd.CategoricalDtype):
        _check_cell_types(name, series.cat.categories, location)
        levels = tuple(_format_level(level) for level in series.cat.categories)
        codes, is_ordered = np.asarray(series.cat.codes, np.intp), bool(series.cat.ordered)
        return options.mask_na_values(
            CategoricalColumn(codes, levels, True, is_ordered).merge_duplicate_levels()
        )
    if kind in "Mm":
        return _convert_times(series)
    if kind in "biuf":
        values = series.to_numpy(float, na_value=np.nan)
        return _convert_numbers(name, values, series.dtype, options, location)
    if kind not in "OU":
        raise build_column_type_error(name, f"the type {series.dtype}", location)
    missing_flags = series.isna().tolist()
    objects = [
        None if is_missing else cell
        for cell, is_missing in zip(series.tolist(), missing_flags, strict=True)
    ]
    inferred_type = pd.api.types.infer_dtype(series.dropna())
    if inferred_type in ("date", "datetime", "time", "timedelta"):
        seconds = np.array([None if cell is None else to_seconds(cell) for cell in objects], float)
        if inferred_type == "datetime":
            return TimestampColumn(seconds)
        return infer_datetime_column(seconds) if inferred_type == "date" else NumericColumn(seconds)
    _check_cell_types(name, objects, location)
    cells = RawColumn.from_strings(None if cell is None else str(cell) for cell in objects)
    parse_column = parse_text_column if inferred_type == "string" else infer_column
    return parse_column(name, cells, lambda _: location, options)


def build_column_type_error(
    name: str, description: str, location: SourceLocation
) -> InvalidInputError:
    """Return the error for the column `name`, whose content `description` is unsupported."""
    message = f"{quote_text(name)} has {description}, which a model cannot use"
    return InvalidInputError(message, "convert it to one number or label in each row", location)


def _check_cell_types(name: str, cells: Iterable[object], location: SourceLocation) -> None:
    for cell_type in set(map(type, cells)):
        if issubclass(cell_type, _UNSUPPORTED_CELL_TYPES):
            description = (
                "binary data" if issubclass(cell_type, bytes | bytearray) else "a list of values"
            )
            raise build_column_type_error(name, f"{description} in each cell", location)


def _convert_arrow_series(series: Any) -> Any:
    """Return `series` with pandas or Python types, unless it holds Arrow numbers or times."""
    arrow = pa.array(series)
    if pa.types.is_dictionary(arrow.type):
        return arrow.to_pandas()
    if series.dtype.kind in "biufm" or pa.types.is_timestamp(arrow.type):
        return series
    return pd.Series(arrow.to_pylist(), dtype=object)


def _convert_numbers(
    name: str, values: FloatArray, source_dtype: Any, options: ReadOptions, location: SourceLocation
) -> Column:
    kind, size = source_dtype.kind, getattr(source_dtype, "itemsize", 8)
    if kind == "f" and size == 4 and options.na_strings:
        values = options.mask_float32_na(values)
    numbers = build_finite_column(name, values, location)
    if kind == "b":
        return NumericColumn(values, "logical")
    return options.mask_na_values(
        mark_as_integer(numbers) if kind in "iu" and size <= 4 else numbers
    )


def build_finite_column(name: str, values: FloatArray, location: SourceLocation) -> NumericColumn:
    """Return `values` as the column `name`. Raises `InvalidInputError` if one is infinite."""
    if np.isinf(values).any():
        message = f"{quote_text(name)} is infinite in row {np.isinf(values).argmax() + 1}"
        raise InvalidInputError(
            message, "give a finite number, or NaN to leave the row out", location
        )
    return NumericColumn(values)


def _convert_times(series: Any) -> NumericColumn:
    """Convert `series` from its own unit, since nanoseconds cover only the years 1677 to 2262."""
    is_arrow = isinstance(series.dtype, pd.ArrowDtype)
    unit = series.dtype.pyarrow_dtype.unit if is_arrow else series.dt.unit
    ticks = (series.astype("int64[pyarrow]").fillna(0) if is_arrow else series).astype("int64")
    whole_seconds, remainder = np.divmod(
        ticks.to_numpy(), ticks_per_second := np.timedelta64(1, "s") // np.timedelta64(1, unit)
    )
    seconds = np.where(series.isna(), np.nan, whole_seconds + remainder / ticks_per_second)
    if series.dtype.kind == "m":
        return NumericColumn(seconds)
    # pandas has no type for dates alone, so it holds them as times with no zone.
    return TimestampColumn(seconds) if is_arrow or series.dt.tz else infer_datetime_column(seconds)


def _format_level(level: object) -> str:
    if isinstance(level, bool | np.bool_):
        return str(level).upper()
    return (
        format_r_number(float(level)) if isinstance(level, float | int | np.number) else str(level)
    )

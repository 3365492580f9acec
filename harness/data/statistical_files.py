"""Stata, SPSS and SAS files, read with pyreadstat."""

import re
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyreadstat

from harness import limits
from harness.data.dataframes import build_finite_column, normalize_file_header, table_from_columns
from harness.data.datetimes import SECONDS_PER_DAY, TimestampColumn
from harness.data.files import ENCODING_HINT, describe_encoding
from harness.data.read_options import ReadOptions
from harness.data.table import CategoricalColumn, Column, NumericColumn, Table
from harness.data.type_inference import RawColumn, mark_as_integer, parse_text_column
from harness.errors import InvalidInputError, SourceLocation

_READERS: dict[str, tuple[str, Callable[..., Any]]] = {
    ".dta": ("Stata", pyreadstat.read_dta),
    ".sav": ("SPSS", pyreadstat.read_sav),
    ".zsav": ("SPSS", pyreadstat.read_sav),
    ".sas7bdat": ("SAS", pyreadstat.read_sas7bdat),
    ".xpt": ("SAS", pyreadstat.read_xport),
}
# Days from each program's epoch to 1970.
_EPOCH_OFFSETS = {"Stata": 3653, "SAS": 3653, "SPSS": 141_428}
# Display formats, as (pattern, stored units per day, whether it is a date). The first match wins.
_TIME_FORMATS = {
    "Stata": [(r"%-?tc", 1000 * SECONDS_PER_DAY, False), (r"%-?t?d", 1, True)],
    "SPSS": [(r"DATETIME|YMDHMS", SECONDS_PER_DAY, False), (r"[AEJS]?DATE", SECONDS_PER_DAY, True)],
    "SAS": [
        (r"DATETIME|DATEAMPM|MDYAMPM|NLDATM|DT[A-Z]|(E|B|IS)8601D[TNXZ]", SECONDS_PER_DAY, False),
        (r"(NL)?DATE|DDMMYY|MMDDYY|YYMMDD|MONYY|JULIAN|(WEEK|WORD)DAT|(E|B|IS)8601DA", 1, True),
    ],
}


def read_statistical_file(path: Path, options: ReadOptions) -> Table:
    """Return the variables in `path`. System and user-defined missing values are both missing.

    Raises `InvalidInputError` if the file is corrupt, too large or in another encoding.
    """
    location = SourceLocation(str(path))
    program, reader = _READERS[path.suffix.lower()]

    def read_file(**arguments: Any) -> Any:
        try:
            with warnings.catch_warnings(action="ignore"):
                return reader(path, encoding=options.encoding, output_format="dict", **arguments)
        except MemoryError:
            raise
        except Exception as error:  # A corrupt file can raise any exception type.
            is_encoding = isinstance(error, UnicodeError) or "encoding" in str(error)
            hint = ENCODING_HINT if is_encoding else "save it again, or export it as CSV"
            message = f"cannot read it as a file from {program}: {str(error)[:200]}"
            raise InvalidInputError(message, hint, location) from None

    # The header may omit the row count, so the read itself is bounded too.
    _, header = read_file(metadataonly=True)
    row_bytes = sum(max(width, 1) for width in header.variable_storage_width.values()) or 1
    limits.MAX_DECOMPRESSED_BYTES.check(row_bytes * (header.number_rows or 0), location)
    row_limit = limits.MAX_DECOMPRESSED_BYTES.maximum // row_bytes + 1
    data, metadata = read_file(disable_datetime_conversion=True, row_limit=row_limit)
    variables = list(data)
    row_count = len(data[variables[0]]) if variables else 0
    limits.MAX_DECOMPRESSED_BYTES.check(row_bytes * row_count, location)

    def read_variable(index: int, name: str) -> Column:
        variable = variables[index]
        storage_type = metadata.readstat_variable_types[variable]
        if storage_type == "string":
            cells = RawColumn.from_strings(
                c if c and isinstance(c, str) else None for c in data[variable]
            )
            return parse_text_column(name, cells, lambda _: location, options)
        values = np.array(data[variable], float)
        if storage_type == "float":
            values = options.mask_float32_na(values)
        numbers = build_finite_column(name, values, location)
        codes = options.mask_na_values(
            mark_as_integer(numbers) if "int" in storage_type else numbers
        )
        assert isinstance(codes, NumericColumn)
        display_format = metadata.original_variable_types.get(variable) or ""
        value_labels = metadata.variable_value_labels.get(variable, {})
        if (times := _convert_times(codes, display_format, program)) is not None:
            return times
        codes = options.mask_na_codes(codes, value_labels)
        factor = _apply_value_labels(codes, value_labels)
        return codes if factor is None else options.mask_na_values(factor)

    table = table_from_columns(
        normalize_file_header(variables, options), read_variable, row_count, location
    )
    encoding = options.encoding or metadata.file_encoding or "utf-8"
    return table.with_notes(describe_encoding(path, encoding, encoding))


def _convert_times(
    column: NumericColumn, display_format: str, program: str
) -> NumericColumn | None:
    """Return R's Date or POSIXct values, or None for any other display format."""
    for pattern, units_per_day, is_date in _TIME_FORMATS[program]:
        # Case matters in Stata, whose %tC counts leap seconds.
        if re.match(pattern, display_format if program == "Stata" else display_format.upper()):
            offset = _EPOCH_OFFSETS[program]
            if is_date:
                return NumericColumn(column.values / units_per_day - offset, "date")
            return TimestampColumn(
                column.values / (units_per_day / SECONDS_PER_DAY) - offset * SECONDS_PER_DAY
            )
    return None


def _apply_value_labels(
    codes: NumericColumn, value_labels: Mapping[Any, str]
) -> CategoricalColumn | None:
    """Return a factor if every code has a label. Codes with equal labels share a level."""
    if not value_labels:
        return None
    distinct = np.unique(codes.values[~codes.is_missing()])
    if not len(distinct) or not value_labels.keys() >= set(distinct.tolist()):
        return None
    indices = np.where(codes.is_missing(), -1, np.searchsorted(distinct, codes.values))
    return CategoricalColumn(
        indices, tuple(value_labels[code] for code in distinct.tolist()), True
    ).merge_duplicate_levels()

"""Reads R's .rds and .RData files with the rdata package, which never evaluates their content."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from rdata.parser import DEFAULT_ALTREP_MAP, CharFlags, RObjectType, parse_data

from harness import limits
from harness.data.compression import decompress_file
from harness.data.dataframes import (
    build_column_type_error,
    build_finite_column,
    normalize_file_header,
    table_from_columns,
)
from harness.data.datetimes import TimestampColumn
from harness.data.files import ENCODING_HINT, decode_text, describe_encoding
from harness.data.read_options import ReadOptions
from harness.data.table import CategoricalColumn, Column, FloatArray, Mask, NumericColumn, Table
from harness.data.type_inference import RawColumn, parse_text_column
from harness.errors import (
    UNKNOWN_LOCATION,
    InvalidInputError,
    SourceLocation,
    format_list,
    format_suggestion,
    quote_text,
)

# The headers of ASCII, UTF-8 and Latin-1 strings, which are counted because each is slow to parse.
_STRING_HEADERS = (b"\0\x04\0\x09\0\0", b"\0\0\x80\x09\0\0", b"\0\0\x40\x09\0\0")
_NUMERIC_TYPES = (RObjectType.LGL, RObjectType.INT, RObjectType.REAL)


class _StringDecoder:
    """Decodes R's strings. Those in the writer's native encoding carry no mark of it."""

    def __init__(
        self, encoding: str | None = None, location: SourceLocation = UNKNOWN_LOCATION
    ) -> None:
        self.encoding, self.location = encoding, location
        self.encodings: set[str] = set()  # those used for unmarked strings

    def __call__(self, string: Any) -> str | None:
        if string.value is None:
            return None
        if string.info.gp & CharFlags.LATIN1:
            return str(string.value.decode("cp1252", "replace"))
        if string.info.gp & CharFlags.UTF8 or string.value.isascii():
            return str(string.value.decode(errors="replace"))
        text, encoding = decode_text(string.value, self.location, self.encoding, ENCODING_HINT)
        self.encodings.add(encoding)
        return text


def read_r_file(path: Path, options: ReadOptions) -> Table:
    """Return the data frame in `path`: `options.object_name`, or the one with the case's columns.

    Raises `InvalidInputError` if the file is corrupt, or has no such frame or several.
    """
    location = SourceLocation(str(path))
    try:
        root = _parse_file(path, location)
        is_workspace = root.info.type == RObjectType.LIST
        decoder = _StringDecoder(options.encoding, location)
        frame = _select_frame(
            _read_pairlist(root) if is_workspace else {"": root}, options, location
        )
        table = _convert_frame(frame, options, location, decoder)
        for encoding in sorted(decoder.encodings):
            table = table.with_notes(describe_encoding(path, encoding, options.encoding))
        return table
    except InvalidInputError, MemoryError:
        raise
    except Exception as error:  # A corrupt file can raise any exception type.
        message = f"cannot read it as an R data file: {error or type(error).__name__}"
        hint = "save the data frame alone, with saveRDS(as.data.frame(x), file)"
        raise InvalidInputError(message, hint, location) from None


def _parse_file(path: Path, location: SourceLocation) -> Any:
    """Parse `path` within the size limits: a few bytes may expand to gigabytes, as 1:2e9 does."""
    content = decompress_file(path, "an R data file")
    if content is None:
        limits.MAX_DECOMPRESSED_BYTES.check(path.stat().st_size, location)
        content = path.read_bytes()
    limits.MAX_R_STRINGS.check(sum(map(content.count, _STRING_HEADERS)), location)
    expanded_bytes = 0

    def limit_expansion(expand: Any) -> Any:
        def expand_within_limit(state: Any) -> Any:
            nonlocal expanded_bytes
            expanded_bytes += 8 * int(state.value[0])
            limits.MAX_DECOMPRESSED_BYTES.check(len(content) + expanded_bytes, location)
            return expand(state)

        return expand_within_limit

    expanders = {
        name: limit_expansion(expand) if name.startswith(b"compact") else expand
        for name, expand in DEFAULT_ALTREP_MAP.items()
    }
    with warnings.catch_warnings(action="ignore"):
        return parse_data(content, altrep_constructor_dict=expanders).object


def _select_frame(objects: dict[str, Any], options: ReadOptions, location: SourceLocation) -> Any:
    if options.object_name is not None:
        if options.object_name not in objects:
            message = f"the file has no object {quote_text(options.object_name)}"
            raise InvalidInputError(
                message, format_suggestion(options.object_name, objects), location
            )
        objects = {options.object_name: objects[options.object_name]}
    frames = {
        name: each
        for name, each in objects.items()
        if "data.frame" in _get_text_attribute(each, "class")
    }
    if not frames:
        subject = (
            quote_text(options.object_name) + " is not a"
            if options.object_name
            else "the file holds no"
        )
        raise InvalidInputError(
            f"{subject} data frame", "save it after `as.data.frame()`", location
        )
    names = options.find_best_matching_objects(
        {name: [_get_text_attribute(frame, "names")] for name, frame in frames.items()}
    )
    if len(names) > 1:
        message = f"several data frames could hold the data: {format_list(map(quote_text, names))}"
        raise InvalidInputError(
            message, f"name one, as in `{Path(location.path).name}#{names[0]}`", location
        )
    return frames[names[0]]


def _convert_frame(
    frame: Any, options: ReadOptions, location: SourceLocation, decoder: _StringDecoder
) -> Table:
    row_names = _read_pairlist(frame.attributes)["row.names"].value
    is_compact = len(row_names) == 2 and row_names[0] is np.ma.masked  # c(NA, -rows)
    row_count = abs(int(row_names[1])) if is_compact else len(row_names)

    def read_column(index: int, name: str) -> Column:
        vector = frame.value[index]
        if vector.info.type not in (*_NUMERIC_TYPES, RObjectType.STR):
            raise build_column_type_error(
                name, "a list, or values that are neither numbers nor text", location
            )
        if len(vector.value) != row_count:
            raise build_column_type_error(name, "several values in each row", location)
        return options.mask_na_values(_convert_vector(name, vector, options, location, decoder))

    names = normalize_file_header(_get_text_attribute(frame, "names", decoder), options)
    return table_from_columns(names, read_column, row_count, location)


def _convert_vector(
    name: str, vector: Any, options: ReadOptions, location: SourceLocation, decoder: _StringDecoder
) -> Column:
    kind, classes = vector.info.type, _get_text_attribute(vector, "class")
    if kind == RObjectType.STR:
        declared = set(_get_text_attribute(vector, "na_values", decoder))
        texts = (None if text in declared else text for text in map(decoder, vector.value))
        return parse_text_column(name, RawColumn.from_strings(texts), lambda _: location, options)
    values = np.ma.filled(vector.value.astype(float), np.nan)
    if "factor" in classes:
        if "contrasts" in _read_pairlist(vector.attributes) and name not in options.factors:
            hint = f"give them under `factors`, as in `{name}: {{contrasts: sum}}`"
            raise InvalidInputError(
                f"{quote_text(name)} was saved with its own contrasts", hint, location
            )
        codes, levels = (
            np.nan_to_num(values).astype(np.intp) - 1,
            _get_text_attribute(vector, "levels", decoder),
        )
        return CategoricalColumn(
            codes, tuple(levels), True, "ordered" in classes
        ).merge_duplicate_levels()
    if "integer64" in classes:  # bit64 stores each integer in the bits of a double.
        integers = values.view(np.int64)
        values = np.where(integers == np.iinfo(np.int64).min, np.nan, integers)
    is_missing = np.isnan(values) | _find_declared_missing(
        values, _read_pairlist(vector.attributes)
    )
    numbers = build_finite_column(name, np.where(is_missing, np.nan, values), location)
    if "POSIXct" in classes:
        return TimestampColumn(numbers.values)
    if "Date" in classes or kind == RObjectType.LGL:
        return NumericColumn(numbers.values, "date" if "Date" in classes else "logical")
    if (
        labels := _read_pairlist(vector.attributes).get("labels")
    ) and labels.info.type != RObjectType.STR:
        names = _get_text_attribute(labels, "names", decoder)
        numbers = options.mask_na_codes(numbers, dict(zip(labels.value, names, strict=False)))
    return replace(numbers, is_integer=kind == RObjectType.INT)


def _find_declared_missing(values: FloatArray, attributes: dict[str, Any]) -> Mask:
    """Return where haven's `is.na` is true because of `na_values` or `na_range`."""
    is_missing = np.zeros(len(values), bool)
    if "na_values" in attributes:
        is_missing |= np.isin(values, attributes["na_values"].value)
    if "na_range" in attributes:
        low, high = attributes["na_range"].value
        is_missing |= (low <= values) & (values <= high)
    return is_missing


def _read_pairlist(pairlist: Any) -> dict[str, Any]:
    """Return the entries of `pairlist`, such as a workspace's objects or attributes, by name."""
    pairs = {}
    while pairlist is not None and pairlist.info.type == RObjectType.LIST:
        symbol = pairlist.tag.referenced_object or pairlist.tag
        pairs[_StringDecoder()(symbol.value) or ""], pairlist = pairlist.value
    return pairs


def _get_text_attribute(
    value: Any, attribute: str, decoder: _StringDecoder | None = None
) -> list[str]:
    """Return the strings in `attribute` of `value`. A missing level, from `addNA`, is "NA"."""
    stored = _read_pairlist(value.attributes).get(attribute)
    texts = map(decoder or _StringDecoder(), stored.value) if stored is not None else ()
    return ["NA" if text is None else text for text in texts]

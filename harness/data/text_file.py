"""Delimited text files: decompression, decoding and the choice of parser."""

import io
import re
import unicodedata
from itertools import islice
from pathlib import Path

from harness.data.compression import decompress_file
from harness.data.delimited import read_delimited
from harness.data.files import ENCODING_HINT, decode_text, describe_encoding
from harness.data.read_options import ReadOptions
from harness.data.table import CategoricalColumn, Table
from harness.errors import InvalidInputError, SourceLocation, quote_text
lazy from harness.data import large_csv

_LARGE_BYTES = 1_000_000
# Sequences that Western text lacks: a run of non-ASCII characters, or a symbol inside a word.
_MOJIBAKE = re.compile(r"([^\0-\x7f])(?!\1)[^\0-\x7f]{3}|[\x80-\x9f]|[£¥©¯³¹¼¾][^\W\d]{2}|Ã[¡-¿]")


def read_text_file(path: Path, options: ReadOptions) -> Table:
    """Return the table in the delimited file `path`, which may be compressed.

    Raises `InvalidInputError` if it cannot be decoded or does not hold a table.
    """
    location = SourceLocation(str(path))
    content = decompress_file(path, "a text file")
    is_large = (path.stat().st_size if content is None else len(content)) > _LARGE_BYTES
    if is_large:
        is_plain = content is None and not options.encoding and not options.summary_lines
        if is_plain and (table := large_csv.read_clean_csv(path, options)):
            return table
    content = path.read_bytes() if content is None else content
    text, encoding = decode_text(content, location, options.encoding, ENCODING_HINT)
    del content
    is_code_page_assumed = not options.encoding and not encoding.startswith("utf")
    try:
        table = (large_csv.read_large_text if is_large else read_delimited)(text, options, location)
    except InvalidInputError as error:
        if is_code_page_assumed and _has_split_character(text, error.location.line):
            message = f"the file is not UTF-8, and when decoded as {encoding} {error.message}"
            hint = f"{ENCODING_HINT}; if {encoding} is right, {error.hint}"
            raise InvalidInputError(message, hint, error.location) from None
        raise
    if is_code_page_assumed:
        _check_labels(table, text, encoding, options)
    return table.with_notes(describe_encoding(path, encoding, options.encoding))


def _has_split_character(text: str, line: int | None) -> bool:
    """Return whether `line` of `text` may have a separator that is half of a two-byte character.

    In Shift JIS, GBK and Big5, "|" is the only separator that can be a second byte.
    """
    lines = islice(io.StringIO(text, newline=None), (line or 1) - 1, line)
    return any(re.search(r"[^\0-\x7f]\|", content) for content in lines)


def _check_labels(table: Table, text: str, encoding: str, options: ReadOptions) -> None:
    """Refuse a detected code page under which the case would use corrupted names or labels."""
    prefix = f"the file is not UTF-8, and when decoded as {encoding}"
    for literal in sorted({*options.column_names, *options.labels} - table.columns.keys()):
        if not literal.isascii() and unicodedata.normalize("NFC", literal) not in text:
            message = f"{prefix} it does not contain {quote_text(literal)}, which the case uses"
            raise InvalidInputError(message, ENCODING_HINT, table.location)
    for name, column in table.get_valid_columns().items():
        if isinstance(column, CategoricalColumn) and options.uses_column(name):
            for label in filter(_MOJIBAKE.search, column.levels):
                message = f"{prefix} column {quote_text(name)} has the label {quote_text(label)}"
                raise InvalidInputError(message, ENCODING_HINT, table.location)

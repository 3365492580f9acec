"""The keys `encoding` and `summary_rows`, each given once or for each table."""

import codecs
from dataclasses import dataclass

from harness.casefile.nodes import (
    MappingNode,
    ScalarNode,
    SequenceNode,
    YamlNode,
    require_mapping,
    require_scalar_list,
    require_text,
)
from harness.casefile.references import TABLE_KEYS
from harness.errors import InvalidInputError, SourceLocation, quote_text

ALL_TABLES = ""


@dataclass(frozen=True)
class FileOptions:
    """The values of both keys, by table key or under `ALL_TABLES`."""

    encodings: dict[str, str]
    summary_lines: dict[str, frozenset[int]]


def read_file_options(fields: dict[str, YamlNode], location: SourceLocation) -> FileOptions:
    """Parse and validate both keys from a case's fields."""
    encodings = _split_by_table(fields, "encoding", location)
    summary_rows = _split_by_table(fields, "summary_rows", location)
    return FileOptions(
        {key: _parse_encoding(node, location) for key, node in encodings.items()},
        {key: _parse_summary_lines(node, location) for key, node in summary_rows.items()},
    )


def _split_by_table(
    fields: dict[str, YamlNode], key: str, location: SourceLocation
) -> dict[str, YamlNode]:
    node = fields.get(key)
    if node is None or (isinstance(node, ScalarNode) and node.is_null):
        return {}
    if isinstance(node, MappingNode):
        return require_mapping(node, f"`{key}`", location, [k for k in TABLE_KEYS if k in fields])
    return {ALL_TABLES: node}


def _parse_encoding(node: YamlNode, location: SourceLocation) -> str:
    name = require_text(node, "`encoding`", location)
    try:
        "a".encode(name)  # Also rejects codecs that are not text encodings, such as base64.
    except LookupError, ValueError:
        hint = "use Python's name for it, such as utf-8, cp1250 or shift_jis"
        raise InvalidInputError(
            f"unknown `encoding` {quote_text(name)}", hint, location.with_line(node.line)
        ) from None
    return codecs.lookup(name).name


def _parse_summary_lines(node: YamlNode, location: SourceLocation) -> frozenset[int]:
    is_none = isinstance(node, ScalarNode) and node.text.lower() == "none"
    if is_none or (isinstance(node, SequenceNode) and not node.items):
        return frozenset()
    scalars = (
        [node]
        if isinstance(node, ScalarNode)
        else require_scalar_list(node, "`summary_rows`", location)
    )
    for scalar in scalars:
        if not (scalar.text.isdecimal() and len(scalar.text) < 12 and int(scalar.text)):
            raise InvalidInputError(
                f"`summary_rows` must be `none` or line numbers, not {quote_text(scalar.text)}",
                "count the file's lines from 1, as in `summary_rows: [14, 15]`",
                location.with_line(scalar.line),
            )
    return frozenset(int(scalar.text) for scalar in scalars)

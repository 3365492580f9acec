"""Writes readable case files that parse back to the same values."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.casefile.schema import CASE_KEYS
from harness.data.code_formatting import format_wrapped_list
from harness.data.files import write_without_overwriting

_LINE_WIDTH = 98
_MAX_INLINE_CELLS = 200_000
_PLAIN_LABEL = re.compile(r"[A-Za-z][\w.]*( [\w.]+)*", re.ASCII)
_RESERVED_SCALARS = frozenset(["na", "nan", "null", "true", "false", "t", "f", "inf", "infinity"])
_PLAIN_SCALAR = re.compile(r"\d+/\d+|[A-Za-z(]([\w .,~+*/^()=<>%&|'-]|:(?=\w|:))*(?<! )", re.ASCII)


def serialize_case(keys: Mapping[str, object]) -> str:
    """Return the YAML of a case's `keys`. None and NaN in a list are written as NA."""
    ordered = {key: keys[key] for key in CASE_KEYS if keys.get(key) is not None}
    return "".join(_format_entries(ordered, ""))


def save_case(path: Path, keys: Mapping[str, Any]) -> Path:
    """Save the case `keys` at `path`, or at a numbered sibling if it exists, and return that path.

    A large table is saved as a CSV file beside the case.
    """
    tables = {
        key: write_without_overwriting(path.with_suffix(f".{key}.csv"), _format_csv(keys[key])).name
        for key in ("data", "test")
        if sum(map(len, (keys.get(key) or {}).values())) > _MAX_INLINE_CELLS
    }
    return write_without_overwriting(path, serialize_case({**keys, **tables}))


def _format_csv(columns: Mapping[str, Any]) -> str:
    def format_cell(value: object) -> str:
        if isinstance(value, str):
            return '"' + value.replace('"', '""') + '"'
        # With a decimal point, or it would be read back as an integer, which can overflow.
        text = _format_flow_value(value)
        return f"{text}.0" if text.lstrip("-").isdigit() else text

    cells = (
        map(repr if _are_finite_floats(values) else format_cell, values)
        for values in columns.values()
    )
    rows = [map(format_cell, columns), *zip(*cells, strict=True)]
    return "".join(",".join(row) + "\n" for row in rows)


def _are_finite_floats(values: Sequence[Any]) -> bool:
    return {*map(type, values)} == {float} and math.isfinite(sum(values))


def _format_entries(mapping: Mapping[str, object], indent: str) -> list[str]:
    lines = []
    for key, value in mapping.items():
        start = f"{indent}{key if _PLAIN_LABEL.fullmatch(key) else _quote_string(key)}:"
        if isinstance(value, Mapping) and value:
            lines += [start + "\n", *_format_entries(value, indent + "  ")]
        elif isinstance(value, list | tuple):
            lines.append(
                format_wrapped_list(
                    f"{start} [", _format_items(value), "]\n", indent + "    ", _LINE_WIDTH
                )
            )
        else:
            is_plain = (
                isinstance(value, str)
                and _PLAIN_SCALAR.fullmatch(value)
                and value.lower() not in _RESERVED_SCALARS
            )
            lines.append(f"{start} {value if is_plain else _format_flow_value(value)}\n")
    return lines


def _format_items(values: Sequence[object]) -> list[str]:
    """Format `values`, quoting all labels or none, since a fully quoted column is read as text."""
    if _are_finite_floats(values):
        return [repr(value).removesuffix(".0") for value in values]
    texts = {value for value in values if isinstance(value, str)}
    is_plain = all(
        _PLAIN_LABEL.fullmatch(text) and text.lower() not in _RESERVED_SCALARS for text in texts
    )
    return [
        value if is_plain and isinstance(value, str) else _format_flow_value(value)
        for value in values
    ]


def _format_flow_value(value: Any) -> str:
    if isinstance(value, str):
        return _quote_string(value)
    if isinstance(value, Mapping):
        return (
            "{"
            + ", ".join(f"{_quote_string(k)}: {_format_flow_value(v)}" for k, v in value.items())
            + "}"
        )
    if isinstance(value, list | tuple):
        return "[" + ", ".join(_format_items(value)) + "]"
    if isinstance(value, bool):
        return str(value).lower()
    if value is None or math.isnan(value):
        return "NA"
    return repr(float(value)).removesuffix(".0")


def _quote_string(text: str) -> str:
    escaped = json.dumps(text, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in escaped)

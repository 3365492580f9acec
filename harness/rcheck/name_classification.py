"""Infers from R code whether the numeric names of its result are data values or row numbers.

The result alone is ambiguous. `table(v)` and `resid(fit)` may both be named 2, 3, 4, and only the
second refers to the rows that pandas numbers 1, 2, 3.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from harness.rcheck.labels import LabelAxis
from harness.rcheck.value import Value

_NOT_ROW_NUMBERS = r"(?!.*(names\(|NULL|seq_|which\(|nrow\())"
_SOURCE_OF_NAMES = re.compile(
    # Code that creates or keeps row numbers: a formula, a subscript, a new column, and so on.
    r"(?P<rows>~|\w\[|\$[\w.]+\s*(<-|=(?!=))|(?<![\w.])"
    r"(resid|residuals|fitted|predict|aggregate|merge|subset|transform|unsplit|as\.data\.frame)\()"
    # Code that names by value: grouping, or literal names.
    r"|(?<![\w.])(table|xtabs|tapply|by|split|rowsum)\("
    rf"|(?<![\w.])row\.?names(\([\w.$]+\) *<-| *=(?! *\d+ *[,)])){_NOT_ROW_NUMBERS}"
    # Given a frame, these name only its columns.
    r"""|(?P<elements>[`"']\d+[`"'] *=(?!=)"""
    rf"|(?<![\w.])(setNames\(|names\([\w.$]+\) *<-){_NOT_ROW_NUMBERS})"
)


def classify_names(value: Value, code: str) -> Value:
    """Return `value`, the result of `code`, with its labels marked if they are data values.

    The outermost call that assigns names decides, in the last statement that has one.
    """
    sources = map(_SOURCE_OF_NAMES.search, reversed(list(_split_statements(code))))
    source = next(filter(None, sources), None)
    if source is None or source["rows"]:
        return value
    rows = value.rows if source["elements"] else _mark_value_labels(value.rows)
    return replace(value, names=_mark_value_labels(value.names), rows=rows)


def _split_statements(code: str) -> Iterator[str]:
    pieces, depth = [], 0
    for piece in re.split(r"[;\n]", re.sub("#.*", "", code)):
        pieces.append(piece)
        depth += piece.count("(") - piece.count(")")
        if depth <= 0:
            yield " ".join(pieces)
            pieces, depth = [], 0
    yield " ".join(pieces)


def _mark_value_labels(axis: LabelAxis | None) -> LabelAxis | None:
    return axis and replace(axis, has_value_labels=True)

"""Detects and parses number formats: the decimal mark and the thousands separator."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

NUMBER_PATTERN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
AMBIGUOUS_NUMBER_PATTERN = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")
MARK_NAMES = frozendict({".": "point", ",": "comma"})
_GROUPED_NUMBER_PATTERNS = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,'’ \xa0\u202f]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.'’ \xa0\u202f]\d{3})+(,\d*)?"),
}
# Any cell that is a number only with a decimal comma has a comma, or a point before another group.
_COMMA_EVIDENCE = re.compile(r",|\.\d{3}[.'’ \xa0\u202f]")


@dataclass(frozen=True)
class NumberFormat:
    """The decimal mark of a source, and whether its numbers may have thousands separators."""

    # "?" if the file does not show whether 1,234 or 1.234 is above or below a thousand.
    decimal_mark: str = "."
    has_grouping: bool = False

    def parse_number(self, text: str) -> float | None:
        """Return the number in `text`, or None if it is not a number or is ambiguous."""
        text = text.replace("−", "-")
        if self.decimal_mark == "?" and AMBIGUOUS_NUMBER_PATTERN.fullmatch(text):
            return None
        mark = "," if self.decimal_mark == "," else "."
        if self.has_grouping and _GROUPED_NUMBER_PATTERNS[mark].fullmatch(text):
            text = re.sub(rf"[^-+\d{mark}]", "", text)
        if mark == "," and "." in text:
            return None
        text = text.replace(mark, ".")
        return float(text) if NUMBER_PATTERN.fullmatch(text) else None

    def find_equal_numbers(self, texts: Iterable[str]) -> list[list[str]]:
        """Return the groups of distinct `texts` that parse to one number, such as 1.1 and 1.10."""
        groups: dict[float, list[str]] = {}
        for text in texts:
            if (number := self.parse_number(text)) is not None:
                groups.setdefault(number, []).append(text)
        return [group for group in groups.values() if len(group) > 1]

    def find_grouped_integers(self, texts: Iterable[str]) -> list[str]:
        """Return the `texts` that parse as thousands, but as decimals under the other mark."""
        if not self.has_grouping or self.decimal_mark not in MARK_NAMES:
            return []
        other_mark = "." if self.decimal_mark == "," else ","
        return [t for t in texts if other_mark in t and AMBIGUOUS_NUMBER_PATTERN.fullmatch(t)]


DEFAULT_NUMBER_FORMAT = NumberFormat()
_GROUPED_FORMATS = [NumberFormat(mark, has_grouping=True) for mark in ".,"]


def infer_decimal_mark(cell: str) -> str:
    """Return the only decimal mark under which `cell` is a number, or "" if both or neither."""
    if "," not in cell and "." not in cell:
        return ""
    marks = [each.decimal_mark for each in _GROUPED_FORMATS if each.parse_number(cell) is not None]
    return marks[0] if len(marks) == 1 else ""


class _MarkEvidence(NamedTuple):
    """The evidence that one column gives about the decimal mark."""

    mark: str  # the mark that most of its cells show, or ""
    is_ambiguous: bool


def detect_number_formats(
    columns: Mapping[str, Iterable[str]], shared_names: Collection[str], separator: str
) -> dict[str, NumberFormat]:
    """Return the number format of each of `columns`, from its cells and those of `shared_names`.

    Each such column votes for the mark that most of its cells show. With no votes, 1.234 is read as
    R writes it, unless `separator` is a semicolon, or is a tab and the column has three-digit
    integers: there a spreadsheet may have grouped thousands.
    """
    evidence = {name: _collect_evidence(list(cells), separator) for name, cells in columns.items()}
    shared_votes = Counter(evidence[name].mark for name in shared_names)
    is_ambiguous = any(evidence[name].is_ambiguous for name in shared_names)
    formats = {}
    for name, column_evidence in evidence.items():
        votes = shared_votes + Counter([] if name in shared_names else [column_evidence.mark])
        mark = max(",." if separator == ";" else ".,", key=votes.__getitem__)
        if not votes[mark]:
            mark = "?" if is_ambiguous or column_evidence.is_ambiguous else mark
        elif mark == separator and not column_evidence.mark and not column_evidence.is_ambiguous:
            mark = "?"  # Between commas, another column's "1,2" may be a list: 1.250 is ambiguous.
        formats[name] = NumberFormat(mark, has_grouping=True)
    return formats


def _collect_evidence(cells: list[str], separator: str) -> _MarkEvidence:
    marks: Iterable[str] = filter(None, map(infer_decimal_mark, cells))
    if not _COMMA_EVIDENCE.search("\n".join(cells)):
        marks = islice(marks, 1)  # They are all points.
    if mark_counts := Counter(marks):
        return _MarkEvidence(
            max(",." if separator == ";" else ".,", key=mark_counts.__getitem__), False
        )
    ambiguous = "".join(filter(AMBIGUOUS_NUMBER_PATTERN.fullmatch, cells))
    has_hundreds = separator == "\t" and any(len(c) == 3 and c.isdigit() for c in cells)
    may_be_grouped = separator == ";" or "," in ambiguous or has_hundreds
    return _MarkEvidence("", bool(ambiguous) and may_be_grouped)

"""Compares the lines of output that say which model or columns its numbers belong to."""

import re
from collections.abc import Iterator, Sequence

from harness.importer.output_rows import ANNOTATION, ELLIPSIS, HEADING, Row
from harness.importer.output_words import has_replaced_word

_CALL_START = re.compile(r"\s*[\w.:]+ ?\(")
# A fitted value in a call, as glm.nb's `init.theta`, is compared as a number.
_INSIGNIFICANT_TEXT = re.compile(r"\d\.\d{6,}|[^\w+*:^/-]")
_PROSE = re.compile(r"[A-Za-z]+ [a-z]+\b")


def _list_headings(lines: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield the name and the text of each heading in `lines`, joined if R has wrapped it."""
    for index, line in enumerate(lines):
        if not (heading := HEADING.match(line)):
            continue
        text = heading[2].strip()
        for following in filter(None, lines[index + 1 : index + 50]):
            is_open = text.count("(") > text.count(")") or text.endswith(tuple("+-*:~,"))
            starts_code = not text and (_CALL_START.match(following) or "~" in following)
            if not (is_open or starts_code or following.lstrip().startswith("+ ")):
                break
            text = f"{text} {following.strip()}".strip()
        if text:
            yield heading[1], ANNOTATION.sub("", text).strip()


def _is_same_heading(name: str, documented: str, current: str) -> bool:
    if name == "alternative hypothesis":
        # The documented text may end before a "not", where it was wrapped.
        is_negated = ("is equal" in documented and "is not equal" in current) or (
            "not" in documented.split() and "not" not in current.split()
        )
        return not (is_negated or has_replaced_word(documented, current))
    if _PROSE.match(documented) and not _PROSE.match(current):
        return True  # The author explains the heading.
    shown, *omitted = ELLIPSIS.split(documented)
    old, new = (_INSIGNIFICANT_TEXT.sub("", text) for text in (shown, current))
    return new.startswith(old) if omitted or shown.count("(") > shown.count(")") else old == new


def find_stale_headings(
    documented_lines: Sequence[str], current_lines: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """Yield the documented and the current text of each heading, such as `Call:`, that differs."""
    current_headings = list(_list_headings(current_lines))
    for name, text in _list_headings(documented_lines):
        candidates = [current for each, current in current_headings if each == name]
        if candidates and not any(_is_same_heading(name, text, each) for each in candidates):
            yield f"{name}: {text}", f"{name}: {candidates[0]}"


def is_header_reordered(documented: Row, current: Row) -> bool:
    """Return whether the headers of two equal rows have their columns in another order."""
    old, new = documented.header.split(), current.header.split()
    # Named cells and elements are compared by name, so only other rows depend on the order.
    is_positional = not any(row.cells or row.is_element for row in (documented, current))
    return is_positional and old != new and sorted(old) == sorted(new)

"""Compares the qualifiers of printed values: inequality signs, percent signs and stars."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from harness.importer.output_rows import NUMBER, QUALIFIED_VALUE, STAR_LEGEND, Row

_STARRED_NUMBER = re.compile(r"(?:\.|e-)\d+(?:\*+(?![\w(*])| +\*+(?:$|  ))")  # not `0.5 * x`
_TRAILING_STARS = re.compile(r"[^\s*] +\*{1,3}$")


@lru_cache(maxsize=100_000)
def list_qualifiers(text: str, *, includes_stars: bool) -> tuple[str, ...]:
    """Return the qualifiers of each value in `text` that has any, such as `<***` or `%`."""
    groups = ("inequality", "percent", "stars") if includes_stars else ("inequality", "percent")
    qualifiers = (
        "".join(filter(None, value.group(*groups))).replace(" ", "")
        for value in QUALIFIED_VALUE.finditer(text)
    )
    return tuple(filter(None, qualifiers))


def shows_stars(documented_output: str, current_output: str, old_rows: Sequence[Row]) -> bool:
    """Return whether the document was printed with significance stars, and so must have R's.

    Output under `show.signif.stars = FALSE` has neither stars nor their legend. If only the
    document has the legend, the option has changed, and the result is False.
    """
    if STAR_LEGEND.search(documented_output):
        return bool(STAR_LEGEND.search(current_output))
    return any("*" in row.text and _STARRED_NUMBER.search(row.text) for row in old_rows)


def has_detached_stars(lines: Sequence[str], rows: Sequence[Row]) -> bool:
    """Return whether `lines` have stars that are in none of their `rows`, as after wrapping."""
    line_count = sum(bool(_TRAILING_STARS.search(line)) for line in lines if line.endswith("*"))
    return line_count > sum("*" in row.text for row in rows)


def find_changed_inequalities(
    old_lines: Sequence[str], new_lines: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """Yield each documented line that has `=` where a current line of that form has `<` or `>`.

    Such a line parses as a sentence, so its rows have no counterparts in R's table.
    """

    def extract_form(line: str) -> str:
        return re.sub(r"[\s*.]", "", NUMBER.sub("0", line))

    forms = {extract_form(line): line for line in new_lines if re.search("[<=>]", line)}
    by_equality = {re.sub("[<>]=?", "=", form): line for form, line in forms.items()}
    for line in old_lines:
        form = extract_form(line) if "=" in line else ""
        if form not in forms and (new := by_equality.get(re.sub("[<>]=?", "=", form))):
            yield line.strip(), new.strip()

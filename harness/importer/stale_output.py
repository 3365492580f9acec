"""Compares the output that a document shows with R's current output, to the digits shown.

Both are parsed into rows, which are then aligned. Output is stale if a row has changed, has moved
within its table, or is in only one of the two versions of a table, or if a line has a replaced
word. Layout and spelling change between versions of R, and authors truncate and annotate their
output, so those do not count.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from itertools import chain, islice

from harness.importer.output_headings import find_stale_headings, is_header_reordered
from harness.importer.output_qualifiers import (
    find_changed_inequalities,
    has_detached_stars,
    list_qualifiers,
    shows_stars,
)
from harness.importer.output_rows import (
    ELLIPSIS,
    MESSAGE,
    NUMBER,
    QUALIFIED_VALUE,
    Row,
    normalize_output,
    parse_rows,
)
from harness.importer.output_words import find_replaced_words, is_renamed

NO_ROW = "(no such row)"
_ERROR = re.compile(r"\s*Error( in\b|:)")
_NOISE = 1e-10  # below this, a sum that should be zero differs from one machine to the next
_MAX_UNMATCHED_ROWS = 100  # Each costs a search of the whole output.


@lru_cache(maxsize=100_000)
def _parse_number(text: str) -> tuple[float, float] | None:
    """Return the value of `text` and half a unit of its last digit, or None if it is no number."""
    if not NUMBER.fullmatch(text):
        return None
    number = Decimal(text)
    return float(number), float(Decimal(5).scaleb(int(number.as_tuple().exponent) - 1))


@lru_cache(maxsize=100_000)
def _fold_text(text: str) -> str:
    """Return `text` in lower case and without punctuation, except the sign of an infinity."""
    return re.sub(r"(?!-Inf\b)[\W_]", "", text).lower()


def _is_same_text(one: str, other: str, *, compares_stars: bool = False) -> bool:
    """Return whether two texts are equal apart from case, punctuation and a tibble's truncation.

    The qualifiers of their values do not count as punctuation.
    """
    for short, whole in ((one, other), (other, one)):
        if short.endswith(("…", "~", "..")):
            return _fold_text(whole).startswith(_fold_text(short))
    return _fold_text(one) == _fold_text(other) and (
        list_qualifiers(one, includes_stars=compares_stars)
        == list_qualifiers(other, includes_stars=compares_stars)
    )


@dataclass(frozen=True)
class _RowComparator:
    unrounded_values: Sequence[float]
    model_names: Collection[str]  # folded
    has_p_values: bool
    compares_stars: bool = True

    def is_same_value(self, documented: str, current: str) -> bool:
        if documented == current:
            return True
        if not (old := _parse_number(documented)) or not (new := _parse_number(current)):
            old_numbers, new_numbers = NUMBER.findall(documented), NUMBER.findall(current)
            if "…" in documented + current or "~" in documented + current:
                return _is_same_text(documented, current)
            # A number may have qualifiers, or be part of a string, as in "R-squared: 0.75".
            old_text, new_text = NUMBER.sub("0", documented), NUMBER.sub("0", current)
            return (
                _is_same_text(old_text, new_text, compares_stars=self.compares_stars)
                and len(old_numbers) == len(new_numbers)
                and all(map(self.is_same_value, old_numbers, new_numbers, strict=True))
            )
        (old_value, old_margin), (new_value, new_margin) = old, new
        if not self.has_p_values and max(abs(old_value), abs(new_value)) < _NOISE:
            return True
        # R rounds some values twice, first to one more digit, as in a summary's quantiles.
        rounding_error = old_margin * (1.1 if new_margin < old_margin / 50 else 1) + new_margin
        if abs(old_value - new_value) >= rounding_error * (1 - 1e-6):
            return False
        if new_margin <= old_margin or old_value == new_value:
            return True
        # The document shows more digits than R has printed.
        if sources := [v for v in self.unrounded_values if abs(v - new_value) <= new_margin]:
            return any(abs(v - old_value) <= old_margin * (1 + 1e-6) for v in sources)
        # A small integer is a label or a count, not a rounded value.
        return new_margin < 0.5 or abs(new_value) >= 100

    def is_same_label(self, documented: Row, current: Row) -> bool:
        old, new = documented.label, current.label
        if documented.cells and current.cells:
            old, new = documented.name, current.name
        if not old or not new or _is_same_text(old, new) or is_renamed(old, new):
            return True
        if documented.is_element or _fold_text(new) in self.model_names:
            return False
        # R has shortened and lengthened some of its own labels, such as "Resid".
        short, long = sorted((_fold_text(old), _fold_text(new)), key=len)
        return short.isalpha() and len(short) > 2 and long.startswith(short)

    def has_same_values(self, documented: Row, current: Row) -> bool:
        old, new = documented.cells, current.cells
        shared, is_value = old.keys() & new.keys(), QUALIFIED_VALUE.fullmatch
        if any(map(is_value, old.keys() - shared)) and (shared or any(map(is_value, new))):
            return False  # Such a column is a quantile, or a level of a contingency table.
        if shared:
            # A package may add, drop or move a column, and a tibble prints those that fit.
            pairs = [(old[name], new[name]) for name in shared]
            if len(old) == len(new):
                renamed = (
                    names for names in zip(old, new, strict=True) if shared.isdisjoint(names)
                )
                pairs += [(old[old_name], new[new_name]) for old_name, new_name in renamed]
            return all(self.is_same_value(*pair) for pair in pairs)
        values = documented.values
        if ELLIPSIS.search(current.text) or ELLIPSIS.search(documented.text):
            # The line is cut at the console's width, possibly within its last value.
            is_value_cut = "…" in current.text + documented.text
            values = values[: max(1, min(len(values), len(current.values)) - is_value_cut)]
        remaining = iter(current.values)
        return all(any(self.is_same_value(value, each) for each in remaining) for value in values)

    def is_same_row(self, documented: Row, current: Row) -> bool:
        return self.is_same_label(documented, current) and self.has_same_values(documented, current)


def is_same_printed_value(documented: str, current: str) -> bool:
    """Return whether two words or numbers are equal, to the digits that both show."""
    return _RowComparator((), (), has_p_values=True).is_same_value(documented, current)


def find_stale_lines(
    documented_output: str,
    current_output: str,
    unrounded_values: Sequence[float] = (),
    model_names: Collection[str] = (),
    *,
    has_p_values: bool,
) -> Iterator[tuple[str, str]]:
    """Yield the documented and the current text of each row that differs, or `NO_ROW` for either.

    Args:
        documented_output: The output in the document, without comment markers.
        current_output: The output that R printed in this run.
        unrounded_values: The current numbers in full, for a document that shows more digits.
        model_names: The names of the coefficients and terms, which no version of R has changed.
        has_p_values: Whether tiny values are significant, rather than rounding error.
    """
    old_lines, new_lines = normalize_output(documented_output), normalize_output(current_output)
    old_rows, new_rows = parse_rows(old_lines), parse_rows(new_lines)
    compares_stars = shows_stars(documented_output, current_output, old_rows) and not (
        has_detached_stars(old_lines, old_rows) or has_detached_stars(new_lines, new_rows)
    )
    folded_names = set(map(_fold_text, model_names))
    comparator = _RowComparator(unrounded_values, folded_names, has_p_values, compares_stars)
    first_line = next(filter(None, old_lines), "")
    # In a stratified `aov`, "Error:" is a heading.
    shows_error = _ERROR.match(first_line) and not any(map(_ERROR.match, new_lines))
    if (
        shows_error
        and new_rows
        and not any(comparator.is_same_row(o, new_rows[0]) for o in old_rows)
    ):
        yield first_line.strip(), new_rows[0].text
        return
    yield from (stale_headings := list(find_stale_headings(old_lines, new_lines)))
    replacements = () if stale_headings else find_replaced_words(old_lines, new_lines)
    if [sum(map(bool, each)) for each in (old_lines, new_lines)] == [1, 1]:
        # One line of output is the result, even where it reads as prose or a page number.
        old, new = (
            Row(text, "", tuple(value for row in rows for value in row.values))
            for text, rows in (("".join(old_lines), old_rows), ("".join(new_lines), new_rows))
        )
        is_same = (
            comparator.has_same_values(old, new)
            if old_rows
            else (MESSAGE.match(old.text) or _is_same_text(old.text, new.text))
        )
        if not is_same:
            yield old.text.strip(), new.text.strip()
            return
        # Only a vector's length and the labels remain to be compared.
        if not any(row.is_element or (row.label and row.table_id is not None) for row in old_rows):
            yield from replacements
            return
    is_abridged = len(ELLIPSIS.findall(documented_output)) > len(ELLIPSIS.findall(current_output))
    alignment = _Alignment(old_rows, new_rows, comparator)
    differences = chain(alignment.match_rows(), () if is_abridged else alignment.list_omissions())
    yield from dict.fromkeys(differences) or chain(
        find_changed_inequalities(old_lines, new_lines), replacements
    )


class _Alignment:
    """Pairs the documented rows with the current ones."""

    def __init__(self, old_rows: list[Row], new_rows: list[Row], comparator: _RowComparator):
        self._old_rows, self._new_rows, self._comparator = old_rows, new_rows, comparator
        self._old_by_new_index: dict[int, Row] = {}
        self._is_complete = True

    def _iterate_unpaired(self, start: int = 0) -> Iterator[int]:
        """Yield the indices of the unpaired current rows, from `start` and then from the top."""
        indices = chain(range(start, len(self._new_rows)), range(start))
        return (index for index in indices if index not in self._old_by_new_index)

    def match_rows(self) -> Iterator[tuple[str, str]]:
        """Pair the rows, and yield each documented one that has moved, changed or disappeared."""
        new_rows, cursor, previous = self._new_rows, 0, None
        unmatched: list[tuple[Row, int]] = []
        moved: list[tuple[str, str]] = []
        for old in self._old_rows:
            candidates = self._iterate_unpaired(cursor)
            index = next(
                (i for i in candidates if self._comparator.is_same_row(old, new_rows[i])), None
            )
            if index is None:
                unmatched.append((old, cursor))
                if len(unmatched) == _MAX_UNMATCHED_ROWS:
                    self._is_complete = False
                    break
                continue
            if (
                index < cursor
                and previous
                and None is not old.table_id == previous.table_id
                and new_rows[index].table_id == new_rows[cursor - 1].table_id
            ):
                moved.append((f"{old.text} (after {previous.text})", "the rows in another order"))
            if is_header_reordered(old, new_rows[index]):
                moved.append((old.header, new_rows[index].header))
            self._old_by_new_index[index], cursor, previous = old, index + 1, old
        # Where a value has changed, an equal one elsewhere only appears to have moved.
        yield from list(self._pair_changed_rows(unmatched)) or moved

    def _pair_changed_rows(self, unmatched: Sequence[tuple[Row, int]]) -> Iterator[tuple[str, str]]:
        matched_tables = {row.table_id for row in self._old_by_new_index.values()} - {None}
        for old, cursor in unmatched:
            unpaired = [(i, self._new_rows[i]) for i in islice(self._iterate_unpaired(cursor), 999)]
            # Prose and page numbers may follow the output in a transcript.
            is_tabular = old.table_id is not None and (
                old.is_element or bool(old.cells) or _has_table_shape(old)
            )
            counterparts = chain(
                (
                    (i, new) for i, new in unpaired
                    if bool(old.label) == bool(new.label)
                    if self._comparator.is_same_label(old, new)
                    if old.label or is_tabular or len(old.values) == len(new.values)
                ),
                (
                    (i, new) for i, new in unpaired
                    if is_tabular and self._comparator.has_same_values(old, new)
                ),
                ((i, new) for i, new in unpaired if is_tabular),
            )  # fmt: skip
            if counterpart := next(counterparts, None):
                self._old_by_new_index[counterpart[0]] = old
                yield old.text, counterpart[1].text
            elif is_tabular and (old.table_id in matched_tables or not self._old_by_new_index):
                matched_tables.add(old.table_id)
                yield old.text, NO_ROW

    def list_omissions(self) -> Iterator[tuple[str, str]]:
        """Yield each current row that is absent from a table that the document shows.

        Without its header, the table may be an excerpt, from which only inner rows can be absent.
        """
        paired_indices: dict[int | None, list[int]] = {}
        for index in sorted(self._old_by_new_index):
            paired_indices.setdefault(self._new_rows[index].table_id, []).append(index)
        paired_indices.pop(None, None)
        for index in self._iterate_unpaired() if self._is_complete else ():
            if paired := paired_indices.get(self._new_rows[index].table_id):
                first = self._old_by_new_index[paired[0]]
                if first.has_header or paired[0] < index < paired[-1]:
                    yield NO_ROW, self._new_rows[index].text


def _has_table_shape(row: Row) -> bool:
    """Return whether `row` is a short label and then values, unlike a sentence or a page number."""
    word_count = len(re.sub(r"\(.*?\)", "", row.text).split()) - len(row.values)
    return (
        len(row.values) > max(1, word_count - 1) or (not row.label and not row.text.isdigit())
    ) and not re.search(r"[a-z]{2}\W*$", row.text)

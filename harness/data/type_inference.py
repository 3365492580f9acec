"""Infers whether a column of text cells holds numbers, logicals or labels.

YAML lists, pasted tables, workbooks and files of any size all use this module. Each distinct cell
is parsed once, so a long column with few distinct values is fast.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from harness.data.cell_patterns import (
    ANNOTATED_NUMBER_PATTERN,
    KNOWN_UNIT_PATTERN,
    PLACEHOLDER_PATTERN,
    TIME_PATTERN,
    UNIT_SUFFIX_PATTERN,
    is_amount,
)
from harness.data.datetimes import align_time_unit
from harness.data.number_format import (
    AMBIGUOUS_NUMBER_PATTERN,
    DEFAULT_NUMBER_FORMAT,
    MARK_NAMES,
    NUMBER_PATTERN,
    NumberFormat,
    infer_decimal_mark,
)
from harness.data.read_options import ReadOptions
from harness.data.table import (
    MAX_R_INTEGER,
    CategoricalColumn,
    Column,
    FloatArray,
    IntArray,
    Mask,
    NumericColumn,
)
from harness.errors import InvalidInputError, SourceLocation, quote_text

type RowLocator = Callable[[int], SourceLocation]  # maps a row index to its location, for errors

# The sentinel for a quoted "NA", which is a label, since parsed cells do not record quoting.
QUOTED_NA = "\ufdd0NA"
# These are missing values in a numeric column, but labels in a categorical one.
MISSING_VALUE_TOKENS = frozenset(["na", "nan", ".nan", "null", "#n/a", "n/a", "<na>", ""])
# Such as #DIV/0!, #N/A and Err:502, also as a spreadsheet in another language writes them.
_SPREADSHEET_ERROR = re.compile(r"#([¡¿]?[^\W\d_a-z]{3,}(/0)?[!?]|[NН]/[ABDДT]|NV|DIV/0)|Err:\d{3}")  # noqa: RUF001
_INFINITE = re.compile(r"[-+]?\.?inf(inity)?", re.IGNORECASE)
_INTEGER = re.compile(r"[-+]?\d+", re.ASCII)
_LOGICAL = frozendict(true=1.0, false=0.0)
SIMILAR_LEVELS_HINT = (
    "spell them alike; if they are different levels, name the column under `factors`"
)


class RawColumn(NamedTuple):
    """A column of text: row i holds `texts[codes[i]]`, and None is missing."""

    texts: Sequence[str | None]
    codes: IntArray

    @classmethod
    def from_strings(cls, cells: Iterable[str | None]) -> RawColumn:
        code: dict[str | None, int] = {}
        codes = [code.setdefault(cell, len(code)) for cell in cells]
        return cls(list(code), np.array(codes, np.intp))

    def map_values(self, transform: Callable[[str], str | None]) -> RawColumn:
        """Return the column with `transform` applied to each non-missing cell."""
        merged = RawColumn.from_strings(
            None if text is None else transform(text) for text in self.texts
        )
        return RawColumn(merged.texts, merged.codes[self.codes])

    def get_text(self, row: int) -> str | None:
        """Return the cell in `row`, or None if it is missing."""
        return self.texts[int(self.codes[row])]

    def is_missing(self) -> Mask:
        """Return whether each row's cell is missing."""
        is_none: Mask = np.array([text is None for text in self.texts], bool)
        return is_none.take(self.codes)

    def get_distinct_values(self) -> list[str]:
        """Return the distinct non-missing cells."""
        return [text for text in self.texts if text is not None]

    def count_values(self) -> dict[str, int]:
        """Return the number of rows that hold each non-missing cell."""
        counts = np.bincount(self.codes, minlength=len(self.texts)).tolist()
        return {text: n for text, n in zip(self.texts, counts, strict=True) if text is not None}

    def find_first(self, values: Iterable[str]) -> tuple[int, str]:
        """Return the index and the cell of the first row that holds one of `values`."""
        targets = set(values)
        row = int(np.array([text in targets for text in self.texts])[self.codes].argmax())
        return row, self.texts[self.codes[row]] or ""

    def to_floats(self, parse_number: Callable[[str], float | None]) -> FloatArray:
        """Return `parse_number` of each cell; NaN if the cell is missing or the result is None."""
        values: FloatArray = np.array(
            [None if t is None else parse_number(t) for t in self.texts], float
        )
        return values.take(self.codes)

    def to_categorical(self) -> CategoricalColumn:
        return CategoricalColumn.from_strings(self.texts).take(self.codes)


def infer_column(
    name: str,
    cells: RawColumn,
    locate_row: RowLocator,
    options: ReadOptions,
    number_format: NumberFormat = DEFAULT_NUMBER_FORMAT,
) -> Column:
    """Return the `cells` of the column `name` as numbers, logicals or labels.

    Raises `InvalidInputError`, at `locate_row(index)`, for numbers with a malformed cell, unless
    `options.factors` has `name`.
    """
    cells = mask_na_cells(cells, options, number_format)
    if name in options.text_columns:
        return cells.to_categorical()
    if name in options.training_levels:
        return _match_training_levels(name, cells, locate_row, options, number_format)
    if number_format.decimal_mark == ".":
        texts = ["nan" if text is None else text for text in cells.texts]
        if (values := parse_plain_numbers(texts)) is not None:
            return NumericColumn(values.take(cells.codes))
    distinct = set(cells.get_distinct_values())
    numbers = {text: number_format.parse_number(text) for text in distinct}
    numbers |= {text: math.nan for text in distinct if text.lower() in MISSING_VALUE_TOKENS}
    non_numbers = {text for text, number in numbers.items() if number is None or math.isinf(number)}
    if not non_numbers:
        _check_grouped_integers(name, cells, numbers, locate_row, number_format)
        return NumericColumn(cells.to_floats(numbers.get))
    if non_numbers == {"T", "F"} == distinct:
        return NumericColumn(cells.to_floats(lambda text: text == "T"), "logical")
    if all(text.lower() in _LOGICAL or text == "NA" for text in distinct):
        return NumericColumn(cells.to_floats(lambda text: _LOGICAL.get(text.lower())), "logical")
    if name not in options.factors:
        _check_malformed_numbers(name, cells, non_numbers, locate_row, number_format)
    return cells.to_categorical()


def _match_training_levels(
    name: str,
    cells: RawColumn,
    locate_row: RowLocator,
    options: ReadOptions,
    number_format: NumberFormat,
) -> Column:
    """Return the `cells` of new rows as labels, like the training rows' column `name`.

    A cell that is no training level may name one by its value, as 1.0 names "1", unless two levels
    have equal values. Numbers or logicals that name no level keep their type.
    """
    levels, labels = options.training_levels[name], cells.to_categorical()
    if all(label in levels for label in labels.levels) or number_format.find_equal_numbers(levels):
        return labels
    typed = infer_column(name, cells, locate_row, ReadOptions(factors=[name]), number_format)
    pairs = zip(labels.to_strings(), typed.to_categorical().to_strings(), strict=True)
    matched = CategoricalColumn.from_strings(
        [
            value if text not in levels and (value is None or value in levels) else text
            for text, value in pairs
        ]
    )
    return matched if any(label in levels for label in matched.levels) else typed


def align_column_type(column: Column, training_column: object) -> Column:
    """Return `column`, from new rows, with the type of `training_column` if its values allow.

    A DataFrame or a typed file may store a few labels as logicals, numbers or dates, and a lone T
    is parsed as a label.
    """
    if isinstance(column, NumericColumn) and isinstance(training_column, CategoricalColumn):
        labels, levels = column.to_categorical(), training_column.levels
        names = {level.upper(): level for level in levels} | {level: level for level in levels}
        if names.keys() >= set(labels.levels):
            return replace(labels, levels=tuple(names[label] for label in labels.levels))
    elif (
        isinstance(column, CategoricalColumn)
        and isinstance(training_column, NumericColumn)
        and training_column.kind == "logical"
        and column.levels in (("T",), ("F",))
    ):
        values = np.where(column.is_missing(), np.nan, column.levels == ("T",))
        return NumericColumn(values, "logical")
    return align_time_unit(column, training_column)


def parse_text_column(
    name: str, cells: RawColumn, locate_row: RowLocator, options: ReadOptions
) -> CategoricalColumn:
    """Return `cells`, which their source marks as text, as labels.

    Raises `InvalidInputError` if they are measurements, unless `options.factors` has `name`.
    """
    cells = mask_na_cells(cells, options, DEFAULT_NUMBER_FORMAT)
    if name not in options.factors:
        typed = infer_column(name, cells, locate_row, options)
        if isinstance(typed, NumericColumn) and (typed.values % 1 > 0).any():
            hint = "make them numbers (no quotes); if they are labels, name it under `factors`"
            raise InvalidInputError(
                f"{quote_text(name)} holds numbers as text", hint, locate_row(0)
            )
    return cells.to_categorical()


def parse_file_column(
    name: str,
    cells: RawColumn,
    locate_row: RowLocator,
    options: ReadOptions,
    number_format: NumberFormat,
) -> Column:
    """Return `infer_column` of a file's `cells`, with `read.csv`'s integer type.

    `normalize_file_cell` and `mask_na_cells` must already have been applied. Also raises
    `InvalidInputError` for labels that differ only in case or spacing.
    """
    options = replace(options, na_strings=()) if options.na_strings else options
    column = infer_column(name, cells, locate_row, options, number_format)
    if isinstance(column, NumericColumn):
        is_integer = column.kind == "number" and all(
            map(_INTEGER.fullmatch, cells.get_distinct_values())
        )
        return mark_as_integer(column) if is_integer else column
    if name not in options.factors and (pair := find_similar_levels(column.levels)):
        row, _ = cells.find_first([min(pair, key=cells.count_values().__getitem__)])
        raise InvalidInputError(
            describe_similar_levels(name, pair), SIMILAR_LEVELS_HINT, locate_row(row)
        )
    return column


def normalize_file_cell(cell: str) -> str | None:
    """Return the normalized `cell`, or None if it is empty, NA or a spreadsheet error."""
    if cell in ("", "NA") or (cell[0] in "#E" and _SPREADSHEET_ERROR.fullmatch(cell)):
        return None
    return cell if cell.isascii() else normalize_label(cell)


def normalize_label(cell: str) -> str:
    """Return `cell` in Unicode NFC, since an accent may be composed or combining."""
    return cell if cell.isascii() else unicodedata.normalize("NFC", cell.replace(QUOTED_NA, "NA"))


def mark_as_integer(column: NumericColumn) -> NumericColumn:
    """Return the integral `column` with `is_integer` set if its values fit R's integer type."""
    largest = np.fmax.reduce(np.abs(column.values), initial=-1)
    return replace(column, is_integer=bool(0 <= largest <= MAX_R_INTEGER))


def mask_na_cells(cells: RawColumn, options: ReadOptions, number_format: NumberFormat) -> RawColumn:
    """Return `cells` with those in `options.na_strings` made missing."""
    if not options.na_strings:
        return cells
    numbers = options.parse_na_numbers(number_format)
    return cells.map_values(
        lambda text: (
            None
            if text in options.na_strings or number_format.parse_number(text) in numbers
            else text
        )
    )


def parse_plain_numbers(texts: Sequence[str]) -> FloatArray | None:
    """Return `texts` as numbers if all are ASCII floats and none is infinite: the common case."""
    try:
        values = np.fromiter(map(float, texts), float, len(texts))
    except ValueError:
        return None
    joined = "".join(texts)
    is_plain = joined.isascii() and "_" not in joined
    return values if is_plain and not np.count_nonzero(np.isinf(values)) else None


def _check_grouped_integers(
    name: str,
    cells: RawColumn,
    numbers: Mapping[str, float | None],
    locate_row: RowLocator,
    number_format: NumberFormat,
) -> None:
    """Refuse 10.721 among values such as 22,23: as a decimal it is far closer to them."""
    grouped = set(number_format.find_grouped_integers(numbers))
    if not grouped:
        return
    sizes = {text: abs(x) for text, x in numbers.items() if x is not None and not math.isnan(x)}
    largest_other = max((sizes[text] for text in sizes.keys() - grouped), default=0)
    # The two readings differ by a factor of 1000, whose square root is about 30.
    if largest_other and min(sizes[text] for text in grouped) > 30 * largest_other:
        row, text = cells.find_first(grouped)
        raise InvalidInputError(
            f"{quote_text(text)} in {quote_text(name)} (row {row + 1}) could have a decimal mark "
            f"or a thousands separator: other numbers have a decimal "
            f"{MARK_NAMES[number_format.decimal_mark]}, but those in this column are much smaller",
            "use one decimal mark throughout, and no thousands separator",
            locate_row(row),
        )


def _check_malformed_numbers(
    name: str,
    cells: RawColumn,
    non_numbers: set[str],
    locate_row: RowLocator,
    number_format: NumberFormat,
) -> None:
    """Raise `InvalidInputError` if `cells` are numbers apart from a few `non_numbers`.

    Otherwise one typo would make the column a factor, and every engine would agree on the wrong
    model.
    """
    counts = {
        t: n for t, n in cells.count_values().items() if t.lower() not in MISSING_VALUE_TOKENS
    }
    labels = {cell for cell in non_numbers if not (is_amount(cell) or TIME_PATTERN.fullmatch(cell))}
    placeholders = set(filter(PLACEHOLDER_PATTERN.fullmatch, labels))
    if len(non_numbers) > 4:  # A few repeated doses such as "10 mg" are labels.
        are_distinct = 2 * len(non_numbers) > sum(counts[t] for t in counts.keys() - placeholders)
        has_unit = UNIT_SUFFIX_PATTERN.fullmatch if are_distinct else KNOWN_UNIT_PATTERN.fullmatch
        labels = {
            cell
            for cell in labels
            if not (has_unit(cell) or ANNOTATED_NUMBER_PATTERN.fullmatch(cell))
        }
    numeric = counts.keys() - labels
    fills_half = 2 * sum(counts[text] for text in numeric) >= sum(counts.values())
    # A column of varied numbers is numeric however many placeholders it has.
    is_varied = len(numeric) >= 2 + 2 * len(labels - placeholders)
    if not (fills_half or is_varied):
        return
    row, cell = cells.find_first(non_numbers)
    problem, hint = _explain_non_number(cell, number_format)
    hint += "; if these are labels, name the column under `factors`"
    raise InvalidInputError(
        f"{quote_text(cell)} in {quote_text(name)} (row {row + 1}) {problem}", hint, locate_row(row)
    )


def _explain_non_number(cell: str, number_format: NumberFormat) -> tuple[str, str]:
    """Return why `cell` is not a number, and a hint."""
    if _INFINITE.fullmatch(cell) or (NUMBER_PATTERN.fullmatch(cell) and math.isinf(float(cell))):
        return "is infinite", "give a finite number, or NA to leave the row out"
    if AMBIGUOUS_NUMBER_PATTERN.fullmatch(cell):
        hint = "write the numbers as 1234.5, with commas between the columns"
        return "could have a decimal mark or a thousands separator", hint
    mark = infer_decimal_mark(cell)
    if number_format.has_grouping and {mark, number_format.decimal_mark} == MARK_NAMES.keys():
        problem = (
            f"has a decimal {MARK_NAMES[mark]}, but other numbers in the table have a decimal "
            f"{MARK_NAMES[number_format.decimal_mark]}"
        )
        return problem, "use one decimal mark throughout"
    if TIME_PATTERN.fullmatch(cell):
        return "is a time written as text, not a number", "write it in one unit, such as seconds"
    if any(map(str.isdigit, cell)):
        return "is not a number", "write plain numbers such as 1234.5, with no currency or unit"
    return (
        "is not a number",
        f"if it marks a missing value, add `na: [{quote_text(cell)}]` to the case",
    )


def find_similar_levels(levels: Iterable[str]) -> tuple[str, str] | None:
    """Return the first two of `levels` that may be spellings of one label, or None."""
    seen: dict[str, str] = {}
    for level in levels:
        normal_form = " ".join(unicodedata.normalize("NFKC", level).casefold().split()).rstrip(".")
        if (other := seen.setdefault(normal_form, level)) != level:
            return other, level
    return None


def describe_similar_levels(name: str, pair: tuple[str, str]) -> str:
    """Return the message for a `pair` from `find_similar_levels` in the column `name`."""
    return (
        f"{quote_text(pair[0])} and {quote_text(pair[1])} in {quote_text(name)} differ only in "
        "letter case, spacing, a full stop or the form of a character"
    )

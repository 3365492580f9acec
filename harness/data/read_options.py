"""The options that a case sets for reading its tables."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from harness.data.number_format import DEFAULT_NUMBER_FORMAT, NumberFormat
from harness.data.table import CategoricalColumn, Column, FloatArray, NumericColumn

_PUNCTUATION = re.compile(r"[\W_]")


@dataclass(frozen=True)
class ReadOptions:
    """The columns and labels that a case uses, and the keys that control parsing."""

    column_names: Collection[str] = ()
    factors: Collection[str] = ()
    object_name: str | None = None  # after `#`: a workbook's sheet, or an object in an .RData file
    na_strings: Collection[str] = ()  # further spellings of a missing value
    labels: Collection[str] = ()  # the case's string literals and declared levels
    has_dot: bool = False  # whether a formula has `.`, which stands for every other column
    encoding: str | None = None  # None: detect it
    summary_lines: Collection[int] | None = None  # the lines to omit; None: detect summary rows
    text_columns: Collection[str] = ()  # factors whose codes, such as 1.10, are not numbers
    # For new rows: the labels of each column that has labels in the training rows.
    training_levels: Mapping[str, Collection[str]] = frozendict()

    def has_labels(self, name: str) -> bool:
        """Return whether the column `name` is known to hold labels, whose spelling matters."""
        return name in self.factors or name in self.training_levels

    def uses_column(self, name: str) -> bool:
        """Return whether the case may use the column `name`."""
        return self.has_dot or not self.column_names or name in self.column_names

    def count_matches(self, header: Iterable[str]) -> int:
        """Return how many of the case's names occur in `header`."""
        names, lengths = self._normalized_names
        cells = (c for c in header if c and (len(c) in lengths or not c.isascii()))
        return len(names.intersection(map(normalize_column_name, cells)))

    @cached_property
    def _normalized_names(self) -> tuple[set[str], set[int]]:
        """The normal forms of `column_names`, and the lengths of the ASCII text that has them."""
        names = set(map(normalize_column_name, self.column_names))
        return names, {len(name) - prefix for name in names for prefix in (0, name[:1] == "x")}

    def match_header_names(self, header: Sequence[str]) -> list[str]:
        """Return `header`, renamed to the case's names wherever the match is unique.

        For example, "Weight" becomes `weight` and "Leaf area" becomes `leaf.area`.
        """
        header_counts = Counter(map(normalize_column_name, header))
        missing = [name for name in self.column_names if name not in header]
        missing_counts = Counter(map(normalize_column_name, missing))
        rename = {
            normalize_column_name(n): n
            for n in missing
            if header_counts[normalize_column_name(n)]
            == missing_counts[normalize_column_name(n)]
            == 1
        }
        matches = (rename.get(normalize_column_name(name), name) for name in header)
        return [
            name if name in self.column_names or _have_conflicting_symbols(name, match) else match
            for name, match in zip(header, matches, strict=True)
        ]

    def find_best_matching_objects(
        self, objects: Mapping[str, Sequence[Sequence[str]]]
    ) -> list[str]:
        """Return the names of the `objects` that have the most of the case's columns.

        `objects` maps each sheet or data frame to its candidate headers.
        """
        match_counts = {
            name: max(
                len({*self.match_header_names(header)} & {*self.column_names}) for header in headers
            )
            for name, headers in objects.items()
        }
        return [name for name in objects if match_counts[name] == max(match_counts.values())]

    def parse_na_numbers(self, number_format: NumberFormat = DEFAULT_NUMBER_FORMAT) -> set[float]:
        """Return the numbers in `na_strings`, parsed by default or with `number_format`."""
        numbers = (
            DEFAULT_NUMBER_FORMAT.parse_number(word) or number_format.parse_number(word)
            for word in self.na_strings
        )
        return {number for number in numbers if number is not None}

    def mask_float32_na(self, values: FloatArray) -> FloatArray:
        """Replace the `na` values with NaN, in data that was stored in single precision."""
        is_na = np.isin(values, np.array(list(self.parse_na_numbers()), np.float32))
        return np.where(is_na, np.nan, values)

    def mask_na_codes(
        self, codes: NumericColumn, value_labels: Mapping[float, str]
    ) -> NumericColumn:
        """Return `codes` with NaN wherever the code's label is in `na_strings`."""
        na_codes = [code for code, label in value_labels.items() if label in self.na_strings]
        return replace(
            codes, values=np.where(np.isin(codes.values, na_codes), np.nan, codes.values)
        )

    def mask_na_values(
        self, column: Column, number_format: NumberFormat = DEFAULT_NUMBER_FORMAT
    ) -> Column:
        """Return `column` with the values in `na_strings` made missing."""
        if not self.na_strings:
            return column
        numbers = self.parse_na_numbers(number_format)
        if isinstance(column, CategoricalColumn):
            kept = (
                x
                for x in column.levels
                if x not in self.na_strings and DEFAULT_NUMBER_FORMAT.parse_number(x) not in numbers
            )
            return column.with_levels(kept)
        if column.kind != "number":
            return column
        is_na = np.isin(column.values, list(numbers))
        return replace(column, values=np.where(is_na, np.nan, column.values))


def _have_conflicting_symbols(first: str, second: str) -> bool:
    """Return whether two names with equal normal forms differ as "CD4+" and "CD4-" do.

    A dot, an underscore or a space matches any symbol, as `make.names` replaces each by a dot.
    """
    pairs = zip(reversed(first.casefold()), reversed(second.casefold()), strict=False)
    return any(a != b and not re.search(r"[._\s]", a + b) for a, b in pairs)


def normalize_column_name(name: str) -> str:
    """Return `name` in lower case, with dots for punctuation and the X that `make.names` adds."""
    prefix = "x" if name and not name[0].isalpha() and name[0] != "." else ""
    return prefix + _PUNCTUATION.sub(".", name.casefold())

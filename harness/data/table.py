"""Columns and tables, with R's types. Formulas compute with the same two column classes."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from harness.data.r_formatting import format_r_number, sort_labels
from harness.errors import (
    UNKNOWN_LOCATION,
    InvalidInputError,
    SourceLocation,
    format_suggestion,
    quote_text,
)

type FloatArray = NDArray[np.float64]
type IntArray = NDArray[np.intp]
type Mask = NDArray[np.bool_]
type BallArray = NDArray[Any]  # of flint.arb

# Both of R's NA and NaN are missing, but `factor` makes a level of NaN. As in R, they differ in
# their payload bits. A missing value in the data is NA, which is any NaN other than this one.
NOT_A_NUMBER = float(np.uint64(0x7FF8_0000_0000_0A0A).view(np.float64))
MAX_R_INTEGER = 2**31 - 1


def is_not_a_number(values: FloatArray) -> Mask:
    """Return R's `is.nan(values)`: true for the result of 0/0 in a formula, and false for NA."""
    return np.asarray(np.abs(values).view(np.uint64) == np.float64(NOT_A_NUMBER).view(np.uint64))


class ContrastMatrix(NamedTuple):
    """A contrast matrix: a row for each level and a name for each column."""

    matrix: FloatArray
    names: tuple[str, ...]


type Contrasts = str | ContrastMatrix
CONTRAST_NAMES = ("treatment", "sum", "helmert", "poly", "SAS")


@dataclass(frozen=True, slots=True, eq=False)
class NumericColumn:
    """A numeric vector or matrix. NaN is missing; logicals are 0 and 1; dates count days."""

    values: FloatArray
    kind: Literal["number", "logical", "date"] = "number"
    column_names: tuple[str, ...] = ()
    # Recomputes the values beyond double precision. None: they are the decimals typed.
    compute_precise: Callable[[], BallArray] | None = None
    # Applies a basis fitted to these rows, such as poly's, to the arguments for new rows.
    apply_basis: Callable[[Mapping[str, Any]], NumericColumn] | None = None
    # Whether R holds it as integers, which overflow at 2^31 and are never named as 2e+05.
    is_integer: bool = False

    def __len__(self) -> int:
        return len(self.values)

    def is_missing(self) -> Mask:
        missing = np.isnan(self.values)
        return missing if missing.ndim == 1 else np.asarray(missing.any(axis=1))

    def take(self, rows: IntArray) -> NumericColumn:
        """Return the given `rows`, without `apply_basis`."""
        precise = self.compute_precise
        taken = None if precise is None else lambda: precise()[rows]
        values = self.values[rows]
        return NumericColumn(
            values, self.kind, self.column_names, taken, is_integer=self.is_integer
        )

    def to_categorical(self) -> CategoricalColumn:
        """Return R's `factor(x)`: the distinct values in increasing order, then NaN."""
        missing = self.is_missing()
        distinct, positions = np.unique(self.values[~missing], return_inverse=True)
        texts = [self.format_level(value) for value in distinct.tolist()]
        codes = np.full(len(self), -1)
        codes[~missing] = positions
        if missing.any() and (is_nan := is_not_a_number(self.values)).any():
            codes[is_nan] = len(texts)
            texts.append("NaN")
        return CategoricalColumn(codes, tuple(texts)).merge_duplicate_levels()

    def format_level(self, value: float) -> str:
        """Return the level name that R gives `value` in a column of this type."""
        if self.kind == "logical":
            return "TRUE" if value else "FALSE"
        if self.kind == "date":
            return str(np.datetime64(int(value), "D"))
        return str(int(value)) if self.is_integer and value % 1 == 0 else format_r_number(value)


@dataclass(frozen=True, slots=True, eq=False)
class CategoricalColumn:
    """Text, or a factor. Codes index the levels, and -1 is missing."""

    codes: IntArray
    levels: tuple[str, ...]
    is_factor: bool = False
    is_ordered: bool = False
    contrasts: Contrasts | None = None

    @classmethod
    def from_strings(cls, texts: Sequence[str | None]) -> CategoricalColumn:
        """Return the column of `texts`, in which None is missing. The levels are in R's order."""
        levels = sort_labels({text for text in texts if text is not None})
        code: dict[str | None, int] = {level: i for i, level in enumerate(levels)}
        return cls(np.array([code.get(text, -1) for text in texts], dtype=np.intp), levels)

    def __len__(self) -> int:
        return len(self.codes)

    def is_missing(self) -> Mask:
        return self.codes < 0

    def take(self, rows: IntArray) -> CategoricalColumn:
        return replace(self, codes=self.codes[rows])

    def to_categorical(self) -> CategoricalColumn:
        return self

    def to_strings(self) -> list[str | None]:
        lookup = [*self.levels, None]
        return [lookup[code] for code in self.codes.tolist()]

    def with_levels(self, levels: Iterable[str]) -> CategoricalColumn:
        """Return the column recoded to `levels`; any other label becomes missing."""
        code = {level: i for i, level in enumerate(levels)}
        recode = np.array([code.get(level, -1) for level in self.levels] + [-1], dtype=np.intp)
        return replace(self, codes=recode[self.codes], levels=tuple(code))

    def merge_duplicate_levels(self) -> CategoricalColumn:
        """Return the column with levels that have the same name merged."""
        return self.with_levels(dict.fromkeys(self.levels))

    def drop_unused_levels(self) -> CategoricalColumn:
        counts = np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]
        if counts.all():
            return self
        return self.with_levels(self.levels[i] for i in np.flatnonzero(counts))


type Column = NumericColumn | CategoricalColumn


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns of one length. A column that could not be read is an error once it is used."""

    columns: Mapping[str, Column | InvalidInputError]
    row_count: int
    location: SourceLocation = UNKNOWN_LOCATION
    line_numbers: Sequence[int] | None = None  # of each row, in a data file
    notes: tuple[str, ...] = ()  # for the report, on how the file was read
    has_decimal_literals: bool = True  # False if each value stands for its double

    def get_column(self, name: str, location: SourceLocation = UNKNOWN_LOCATION) -> Column:
        """Return the column `name`. Raises `InvalidInputError` if it is absent or invalid."""
        column = self.columns.get(name)
        if column is None:
            message = f"the data has no column {quote_text(name)}"
            raise InvalidInputError(message, format_suggestion(name, self.columns), location)
        if isinstance(column, InvalidInputError):
            raise column
        return column

    def get_valid_columns(self) -> dict[str, Column]:
        """Return the columns that were read without error, by name."""
        return {name: c for name, c in self.columns.items() if not isinstance(c, InvalidInputError)}

    def with_columns(self, columns: Mapping[str, Column | InvalidInputError]) -> Table:
        return replace(self, columns={**self.columns, **columns})

    def with_notes(self, notes: Iterable[str]) -> Table:
        return replace(self, notes=(*self.notes, *notes))

    def take(self, rows: IntArray) -> Table:
        taken = {name: column.take(rows) for name, column in self.get_valid_columns().items()}
        return Table({**self.columns, **taken}, len(rows), self.location)

    def describe_row(self, row: int) -> str:
        """Return text such as `row 3 (data.csv:4)` for the zero-based index `row`."""
        suffix = (
            f" ({self.location.with_line(self.line_numbers[row])})" if self.line_numbers else ""
        )
        return f"row {row + 1}{suffix}"

    def to_pandas(self) -> pd.DataFrame:
        """Return a copy as a DataFrame, in which labels are Categoricals with R's level order."""

        def convert_column(column: Column) -> Any:
            if isinstance(column, CategoricalColumn):
                used = column.drop_unused_levels()
                return pd.Categorical.from_codes(used.codes, pd.Index(used.levels), used.is_ordered)
            if column.kind == "date":
                return pd.to_datetime(column.values, unit="D")
            if column.kind == "logical":
                has_missing = column.is_missing().any()
                return pd.Series(column.values).astype("boolean" if has_missing else "bool")
            return column.values

        return pd.DataFrame(
            {name: convert_column(column) for name, column in self.get_valid_columns().items()}
        )

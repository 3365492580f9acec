"""The tables of a generated script, which are inline, in the case's own file, or in a new CSV."""

import io
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
lazy import pandas as pd

from harness.data.code_formatting import format_wrapped_list
from harness.data.files import write_without_overwriting
from harness.data.r_formatting import generate_unique_name
from harness.data.table import CategoricalColumn, Column, Table

DEFAULT_DATASET_NAME = "data"
_GENERIC_DATASET_NAMES = (DEFAULT_DATASET_NAME, "new", "test")
_MAX_INLINE_CELLS = 200
_MAX_EXACT_INTEGER = 2**53
_DIALECTS: list[dict[str, str]] = [{}, {"sep": "\t"}, {"sep": ";"}, {"sep": ";", "decimal": ","}]


def to_series(column: Column) -> pd.Series[Any]:
    """Return `column` as the series that a script loads. Dates become day counts, as in `lm`."""
    if isinstance(column, CategoricalColumn):
        return pd.Series(np.array([*column.levels, None], object)[column.codes])
    values = column.values
    if ((np.abs(values) < _MAX_EXACT_INTEGER) & (np.rint(values) == values)).all():
        return pd.Series(values.astype(bool if column.kind == "logical" else np.int64))
    return pd.Series(values)


def to_data_frame(columns: Mapping[str, Column]) -> pd.DataFrame:
    """Return `columns` as the data frame that a script loads."""
    return pd.DataFrame({name: to_series(column) for name, column in columns.items()})


def format_python_literal(value: object) -> str:
    """Return the Python code for `value`: a number, a label or a list of them."""
    if isinstance(value, list):
        return f"[{', '.join(map(format_python_literal, value))}]"
    if isinstance(value, float) and not np.isfinite(value):
        return f"{'-' * (value < 0)}np.{abs(value)}"
    return repr(value)


class DataFrameSnapshot(Protocol):
    """One version of a data frame in an imported script."""

    @property
    def name(self) -> str:
        """Its R variable, or "" if it has none."""

    @property
    def row_count(self) -> int: ...

    @property
    def columns(self) -> Mapping[str, Column]: ...


@dataclass(eq=False)
class Dataset:
    """One table of a script."""

    name: str  # of its variable
    columns: dict[str, Column]
    source_table: Table | None = None
    is_fitted: bool = False  # rather than a table of new rows or of row numbers
    # The functions that formulas over it call, which a column of the same name would shadow.
    function_names: set[str] = field(default_factory=set)
    # The data frames that `columns` may be taken from, the likeliest first.
    origins: list[DataFrameSnapshot] = field(default_factory=list)

    def add_unused_columns(self, reserved_names: frozenset[str]) -> Dataset:
        """Return a copy that has every column of its likeliest origin, in the origin's order.

        A column is renamed if it would shadow one of `reserved_names` or `function_names`.
        """
        shadowing_names = reserved_names | self.function_names
        original = self.origins[0].columns if self.origins else {}
        columns = {
            generate_unique_name(f"{name} column", original) if name in shadowing_names else name: c
            for name, c in original.items()
        }
        return replace(self, columns=columns | self.columns)

    @property
    def cell_count(self) -> int:
        """The number of values in all columns."""
        return sum(map(len, self.columns.values()))

    def generate_literal(self) -> str:
        """Return a Python statement that builds the table from inline values."""
        lines = [f"{self.name} = pd.DataFrame({{"]
        for name, values in to_data_frame(self.columns).items():
            lines.append(
                format_wrapped_list(
                    f"    {name!r}: [", map(format_python_literal, values.tolist()), "],", " " * 8
                )
            )
        return "\n".join([*lines, "})"])

    @property
    def na_string(self) -> str:
        """The text for a missing value in its CSV file, which differs from every label."""
        labels = {
            s for c in self.columns.values() if isinstance(c, CategoricalColumn) for s in c.levels
        }
        return generate_unique_name("NA_", labels) if "NA" in labels else "NA"

    def find_read_options(self, source: Path | str, **dialect: Any) -> dict[str, object] | None:
        """Return the fewest `read_csv` options that parse `source` as this table, or None.

        `source` is a path or CSV text, and `dialect` has options that are always passed.
        """
        expected = to_data_frame(self.columns)
        text_options = {
            "dtype": {n: "str" for n, c in self.columns.items() if isinstance(c, CategoricalColumn)}
        }
        na_options = {"keep_default_na": False, "na_values": [self.na_string]}
        choices: list[dict[str, Any]] = [{}, text_options, na_options, text_options | na_options]
        for options in ({**dialect, **each} for each in choices):
            try:
                text = io.StringIO(source) if isinstance(source, str) else source
                actual = pd.read_csv(text, low_memory=False, **options)[expected.columns]
            except ValueError, KeyError, OSError:
                return None
            if all(_are_equal_series(actual[name], expected[name]) for name in expected.columns):
                return dict(options)
        return choices[-1] if isinstance(source, str) else None

    def generate_read_csv(self, file: str, options: Mapping[str, object]) -> str:
        """Return a Python statement that reads the table from the path expression `file`."""
        arguments = "".join(f", {key}={value!r}" for key, value in options.items())
        return f"{self.name} = pd.read_csv({file}{arguments})"


def _are_equal_series(first: pd.Series[Any], second: pd.Series[Any]) -> bool:
    has_same_type = first.dtype.kind == second.dtype.kind and first.isna().equals(second.isna())
    first_values, second_values = first.dropna().to_numpy(), second.dropna().to_numpy()
    if has_same_type and first.dtype.kind == "f":  # read_csv may round the last digits.
        return np.allclose(first_values, second_values, 1e-12, 0)
    return has_same_type and np.array_equal(first_values, second_values)


@dataclass
class DatasetRegistry:
    """All the tables of a script. Models that were fitted to the same table share it."""

    used_names: set[str]  # the names of the script's variables
    entries: list[tuple[str, Dataset]] = field(default_factory=list)  # with the requested name
    data_frames: Sequence[DataFrameSnapshot] = ()  # of an imported script
    _fold_names: dict[tuple[object, ...], str] = field(default_factory=dict)

    def allocate_name(self, base_name: str) -> str:
        """Reserve and return an unused variable name that is based on `base_name`."""
        self.used_names.add(name := generate_unique_name(base_name, self.used_names))
        return name

    def allocate_fold_column(self, folds: Column) -> str:
        """Return a column name that is unique to `folds`, so that one table can hold several."""
        name = f"fold_{len(self._fold_names) + 1}" if self._fold_names else "fold"
        return self._fold_names.setdefault(tuple(to_series(folds)), name)

    def add(self, dataset: Dataset) -> str:
        """Register `dataset`, and return the name of the variable that holds its columns.

        It is merged into a compatible table of the same name, or of any name if its own is
        `DEFAULT_DATASET_NAME`. A generic name gives way to that of the script's data frame.
        """
        origins = self._find_origins(dataset)
        dataset, base_name = replace(dataset, origins=origins), dataset.name
        if origins and base_name in _GENERIC_DATASET_NAMES:
            base_name = origins[0].name or base_name
        for requested_name, existing in self.entries:
            if base_name in (requested_name, DEFAULT_DATASET_NAME) and _can_merge_datasets(
                existing, dataset
            ):
                existing.columns |= dataset.columns
                existing.function_names = existing.function_names | dataset.function_names
                existing.is_fitted |= dataset.is_fitted
                common_origins = [each for each in existing.origins if each in origins]
                existing.origins = common_origins or existing.origins or origins
                return existing.name
        name = self.allocate_name(base_name)
        self.entries.append((base_name, replace(dataset, name=name, columns=dict(dataset.columns))))
        return name

    def add_snapshot(self, snapshot: DataFrameSnapshot) -> str:
        """Return the variable of a table that has every column of `snapshot`, adding it if new."""
        for _, existing in self.entries:
            if snapshot in existing.origins:
                names = snapshot.columns.keys()
                existing.origins = [o for o in existing.origins if o.columns.keys() >= names]
                if not existing.is_fitted:  # A later version may hold R's predictions.
                    existing.origins = [snapshot]
                return existing.name
        name = self.allocate_name(snapshot.name)
        self.entries.append((snapshot.name, Dataset(name, {}, origins=[snapshot])))
        return name

    def _find_origins(self, dataset: Dataset) -> list[DataFrameSnapshot]:
        """Return the data frames that have some columns of `dataset` and contradict none."""
        row_count, ranks = max(map(len, dataset.columns.values()), default=0), {}
        # A snapshot has dates as text, and a case has them as day counts.
        columns = {n: c for n, c in dataset.columns.items() if getattr(c, "kind", "") != "date"}
        for frame in self.data_frames:
            shared = frame.columns.keys() & columns.keys() if frame.row_count == row_count else ()
            if shared and all(_are_equal_columns(frame.columns[n], columns[n]) for n in shared):
                ranks[frame] = (frame.name == dataset.name, len(shared))
        return sorted(ranks, key=ranks.__getitem__, reverse=True)

    def get_dataset(self, name: str) -> Dataset:
        """Return the table whose variable is `name`."""
        return next(dataset for _, dataset in self.entries if dataset.name == name)

    def list_datasets(self) -> list[Dataset]:
        """Return the tables in the order of their first use."""
        return [dataset for _, dataset in self.entries]


def _can_merge_datasets(first: Dataset, second: Dataset) -> bool:
    shared = first.columns.keys() & second.columns.keys()
    shadowed_names = (first.function_names & second.columns.keys()) | (
        second.function_names & first.columns.keys()
    )
    comparisons = (_are_equal_columns(first.columns[name], second.columns[name]) for name in shared)
    is_related = bool(shared) or any(origin in second.origins for origin in first.origins)
    return is_related and not shadowed_names and all(comparisons)


def _are_equal_columns(first: Column, second: Column) -> bool:
    if isinstance(first, CategoricalColumn) or isinstance(second, CategoricalColumn):
        return to_series(first).equals(to_series(second))
    return first.kind == second.kind and np.array_equal(first.values, second.values, equal_nan=True)


@dataclass(frozen=True)
class DataFile:
    """The file from which a script reads a table."""

    path: str  # absolute, or relative to the script's directory
    options: Mapping[str, object]  # for `read_csv`

    @property
    def is_absolute(self) -> bool:
        """Whether `path` is independent of the script's location."""
        return Path(self.path).is_absolute()


@dataclass
class ScriptDestination:
    """The location of a script, which determines how it loads its large tables."""

    script_path: Path | None = None  # None for the standard output; no file is then written
    has_large_inline_table: bool = False  # whether one is inline because there was no file

    def resolve_data_file(self, dataset: Dataset) -> DataFile | None:
        """Return the case's own file or a new one for `dataset`, or None if it is to be inline."""
        if dataset.cell_count <= _MAX_INLINE_CELLS:
            return None
        source_path = Path(
            (dataset.source_table and dataset.source_table.location.path) or ""
        ).resolve()
        for dialect in _DIALECTS if source_path.suffix.lower() in (".csv", ".tsv", ".txt") else ():
            if (options := dataset.find_read_options(source_path, **dialect)) is not None:
                path = (
                    os.path.relpath(source_path, self.script_path.resolve().parent)
                    if self.script_path
                    else source_path
                )
                return DataFile(Path(path).as_posix(), options)
        self.has_large_inline_table |= not self.script_path
        return self.write_data_file(dataset) if self.script_path else None

    def write_data_file(self, dataset: Dataset) -> DataFile:
        """Write `dataset` as a CSV file beside the script, without overwriting, and return it."""
        assert self.script_path is not None
        text = to_data_frame(dataset.columns).to_csv(
            index=False, na_rep=dataset.na_string, lineterminator="\n"
        )
        path = write_without_overwriting(
            self.script_path.with_name(f"{self.script_path.stem}-{dataset.name}.csv"), text
        )
        return DataFile(path.name, dataset.find_read_options(text) or {})

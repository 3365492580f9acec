"""Collects the data, statements and figures that R saves for a notebook while it runs a script."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

lazy import pandas as pd

from harness.codegen.notebook.statement_records import StatementRecord, decode_record, parse_column
from harness.data.table import Column

# Read by the importer's R code. R's environment has no inherited variable that starts with "R_".
_DIRECTORY_VARIABLE = "PARITY_NOTEBOOK_ASSETS"
_MAX_FIGURES_PER_LINE = 12


@dataclass(frozen=True, eq=False)
class SavedDataFrame:
    """One version of a data frame, as `save_data_frame` wrote it in R."""

    name: str
    row_count: int
    csv_content: bytes = field(repr=False)

    @cached_property
    def columns(self) -> dict[str, Column]:
        """The parsed columns. The first row has their kinds, and each label starts with "="."""
        table = pd.read_csv(
            BytesIO(self.csv_content), dtype=str, na_filter=False, encoding_errors="replace"
        )
        return {str(name): parse_column(*cells.tolist()) for name, cells in table.items()}


@dataclass
class NotebookAssets:
    """What a notebook needs of a script's run, beyond its verified results."""

    data_frames: Sequence[SavedDataFrame] = ()
    figures: Mapping[str, bytes] = field(default_factory=dict)  # PNG content by name
    # By the first line of the statement that started them.
    figure_names: Mapping[int, Sequence[str]] = field(default_factory=dict)
    statements: Mapping[int, StatementRecord] = field(default_factory=dict)  # by id


@contextmanager
def capture_assets(*, is_enabled: bool = True) -> Iterator[NotebookAssets]:
    """Make an import within the context save its assets. The yielded object has them on exit."""
    assets = NotebookAssets()
    if not is_enabled:
        yield assets
        return
    with TemporaryDirectory(prefix="r-parity-", ignore_cleanup_errors=True) as directory:
        os.environ[_DIRECTORY_VARIABLE] = directory
        try:
            yield assets
        finally:
            del os.environ[_DIRECTORY_VARIABLE]
        _load_assets(Path(directory), assets)


def _load_assets(directory: Path, assets: NotebookAssets) -> None:
    """Read the files that the index in `directory` lists into `assets`."""
    (index_path := directory / "index").touch()
    data_frames, statements, figures, figure_names = {}, {}, {}, dict[int, list[str]]()
    # A last line without a newline is truncated, and is dropped.
    for entry in index_path.read_text("utf-8", "replace").split("\n")[:-1]:
        file_name, number, name = entry.split("\t")
        path = directory / file_name
        if path.suffix == ".csv":
            data_frames[file_name] = SavedDataFrame(name, int(number), path.read_bytes())
        elif path.suffix == ".json":
            statements[int(number)] = decode_record(path.read_text("utf-8"), data_frames)
        elif path.is_file() and path.stat().st_size:  # It is empty if R was killed.
            names = figure_names.setdefault(int(number), [])
            if len(names) < _MAX_FIGURES_PER_LINE:
                names.append(file_name)
                figures[file_name] = path.read_bytes()
    assets.data_frames, assets.statements = [*data_frames.values()], statements
    assets.figures, assets.figure_names = figures, figure_names

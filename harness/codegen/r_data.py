"""Generates the R code that loads the tables of a script."""

from collections.abc import Iterator
from dataclasses import replace

from harness.codegen.datasets import DataFile, Dataset, ScriptDestination
from harness.data.code_formatting import format_wrapped_list
from harness.data.r_formatting import format_r_name, format_r_string
from harness.data.table import CategoricalColumn, Column, Table
from harness.formula.prepare import PreparedModel
from harness.formula.r_translation import format_r_vector
from harness.formula.tree import Call, Name
from harness.models.case import Case

# These give other results for a factor than for a character vector.
_CHARACTER_FUNCTIONS = ("ifelse", "as.Date", "as.numeric", "as.double", "as.integer", "c")


class RTableWriter:
    """Generates the lines that load one model's tables.

    Attributes:
        nodes: The syntax nodes of the model's expressions, and of those of its `versus`.
    """

    def __init__(
        self, prepared: PreparedModel, case: Case, destination: ScriptDestination | None
    ) -> None:
        self._model, self._case, self._destination = prepared.model, case, destination
        self.nodes = prepared.nodes + (prepared.versus.nodes if prepared.versus else [])

    def generate_dataset(self, dataset: Dataset, as_text: set[str]) -> Iterator[str]:
        """Yield the lines that load `dataset`, with the columns `as_text` as character vectors."""
        file = self._destination.resolve_data_file(dataset) if self._destination else None
        if file:
            return generate_read_csv(dataset, file, as_text)
        return generate_data_frame_literal(dataset, as_text)

    def generate_frame(
        self, name: str, table: Table, extra_columns: dict[str, Column]
    ) -> Iterator[str]:
        """Yield the lines that assign the used columns of `table` and `extra_columns` to `name`."""
        for dataset, original in self._case.datasets.items():
            if table.columns is original.columns:
                yield f"{name} <- {dataset}"
                for key, column in extra_columns.items():
                    yield format_r_vector(f"{name}${key} <- ", column)
                return
        calls = [
            n for n in self.nodes if isinstance(n, Call) and n.function in _CHARACTER_FUNCTIONS
        ]
        as_text = {a.value.name for c in calls for a in c.arguments if isinstance(a.value, Name)}
        used = {node.name for node in self.nodes if isinstance(node, Name)}
        used.update(self._model.vcov.cluster if self._model.vcov else ())
        columns = {key: column for key, column in table.get_valid_columns().items() if key in used}
        if any(isinstance(columns.get(each), CategoricalColumn) for each in as_text) or any(
            call.function == "ifelse" for call in calls
        ):
            yield 'if (capabilities("ICU")) icuSetCollate(locale = "en_US")  # as on a desktop'
        if columns or extra_columns:
            yield from self.generate_dataset(Dataset(name, columns | extra_columns, table), as_text)
        else:
            yield f"{name} <- list2DF(nrow = {table.row_count})"


def generate_data_frame_literal(dataset: Dataset, as_text: set[str]) -> Iterator[str]:
    """Yield the R that builds `dataset` inline. Labels are factors unless named in `as_text`."""
    yield f"{dataset.name} <- list2DF(list("
    for index, (key, column) in enumerate(dataset.columns.items(), 1):
        end = "," if index < len(dataset.columns) else ""
        if isinstance(column, CategoricalColumn) and key not in as_text:
            column = replace(column, is_factor=True)
        yield format_r_vector(f"  {format_r_name(key)} = ", column, end)
    yield "))"


def generate_read_csv(dataset: Dataset, file: DataFile, as_text: set[str]) -> Iterator[str]:
    """Yield the R that reads `dataset` from `file`, with the types of its inline form."""
    columns, name = dataset.columns.items(), dataset.name
    path = (
        format_r_string(file.path) if file.is_absolute else f"beside({format_r_string(file.path)})"
    )
    column_classes = [
        f'{format_r_name(key)} = "character"'
        for key, c in columns
        if isinstance(c, CategoricalColumn)
    ]
    missing = [dataset.na_string] if "na_values" in file.options else ["NA", ""]
    yield f"{name} <- read.csv("
    yield f'  {path}, check.names = FALSE, encoding = "UTF-8",'
    for pandas_option, r_option in {"sep": "sep", "decimal": "dec"}.items():
        if pandas_option in file.options:
            yield f"  {r_option} = {format_r_string(str(file.options[pandas_option]))},"
    if column_classes:
        yield format_wrapped_list("  colClasses = c(", column_classes, "),", "    ")
    yield f"  na.strings = c({', '.join(map(format_r_string, missing))})"
    yield ")"
    for key, column in columns:
        reference = f"{name}${format_r_name(key)}"
        if isinstance(column, CategoricalColumn):
            if column.is_factor or key not in as_text:
                end = f"){', ordered = TRUE' * column.is_ordered})"
                yield format_wrapped_list(
                    f"{reference} <- factor({reference}, c(",
                    map(format_r_string, column.levels),
                    end,
                    "  ",
                )
        elif cast := {"logical": "as.logical", "date": ".Date"}.get(column.kind):
            yield f"{reference} <- {cast}({reference})"
        elif column.is_missing().any():  # R may not recognise the file's text for NA.
            cast = "as.integer" if column.is_integer else "as.double"
            yield f"{reference} <- suppressWarnings({cast}({reference}))"
        elif not column.is_integer and not (column.values % 1 > 0).any():
            yield f"{reference} <- as.double({reference})"

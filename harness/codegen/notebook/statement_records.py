"""Decodes what R saves of each statement that depends on a model."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from harness.codegen.datasets import DataFrameSnapshot, to_series
from harness.data.table import CategoricalColumn, Column, FloatArray, NumericColumn


class Symbol(NamedTuple):
    """A variable, or a missing argument if `name` is empty."""

    name: str


class Constant(NamedTuple):
    """A literal."""

    value: bool | float | str | None


class Call(NamedTuple):
    """A call of a function or an operator. A `function` call has its parameters, then its body."""

    function: str
    arguments: Sequence[tuple[str, Syntax]]  # each with its name, or ""


type Syntax = Symbol | Constant | Call


class SavedVector(NamedTuple):
    """A vector or a matrix that no model affects."""

    column: Column
    names: Sequence[str]
    dimensions: Sequence[int]


class SavedValue(NamedTuple):
    """The leading elements of a statement's value, by column."""

    numbers: FloatArray  # without missing values
    labels: Sequence[str | None]  # only of a character vector or a factor
    classes: Sequence[str]


class ContrastFamily(NamedTuple):
    """Linear combinations of a fit's estimable coefficients, whose tests are adjusted together."""

    labels: list[str]
    level: list[float]
    weights: list[float]  # by row
    offsets: list[float]
    null_values: list[float]


@dataclass(frozen=True)
class StatementRecord:
    """One statement, with the functions and data that it reads."""

    code: Syntax
    ancestor_ids: Sequence[int]
    inputs: Mapping[str, Syntax | SavedVector | DataFrameSnapshot]
    value: SavedValue | None  # None unless it is a vector, a matrix, a data frame or a plain list
    contrasts: Sequence[ContrastFamily]


def parse_column(kind: str, *cells: str) -> Column:
    """Return the column that R's `format_asset_column` wrote. Each label starts with "="."""
    if kind == "text":
        return CategoricalColumn.from_strings([cell[1:] if cell else None for cell in cells])
    values = pd.Series(cells, dtype=object).replace("NA", "nan").to_numpy(float)
    return NumericColumn(values, "logical" if kind == "logical" else "number")


def _decode_syntax(node: dict[str, Any]) -> Syntax:
    if "name" in node:
        return Symbol(node["name"][0])
    if "cells" in node:
        return Constant(to_series(parse_column(*node["cells"])).tolist()[0])
    arguments = [*map(_decode_syntax, node["arguments"])]
    names = node["names"] or [""] * len(arguments)
    return Call(node["call"][0], [*zip(names, arguments, strict=True)])


def decode_record(text: str, data_frames: Mapping[str, DataFrameSnapshot]) -> StatementRecord:
    """Return the record in the JSON `text`. `data_frames` are by file name."""
    fields = json.loads(text, strict=False)
    inputs = dict[str, Syntax | SavedVector | DataFrameSnapshot]()
    for name, entry in zip(fields["input_names"], fields["inputs"], strict=True):
        match entry:
            case {"closure": closure}:
                inputs[name] = _decode_syntax(closure)
            case {"file": [file_name]} if file_name in data_frames:
                inputs[name] = data_frames[file_name]
            case {"cells": [_, _, *_] as cells}:
                dimensions = [*map(int, entry["dimensions"] or ())]
                inputs[name] = SavedVector(parse_column(*cells), entry["names"] or (), dimensions)
    value = fields["value"]
    return StatementRecord(
        _decode_syntax(fields["code"]),
        [*map(int, fields["ancestor_ids"])],
        inputs,
        value and SavedValue(np.array(value["numbers"], float), value["labels"], value["classes"]),
        [ContrastFamily(**each) for each in fields["contrasts"]],
    )

"""Serializes numbers and columns in the form that R sends and that recordings store."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from harness.data.table import CategoricalColumn, Column, ContrastMatrix, FloatArray, NumericColumn

type Json = Any

_NON_FINITE_VALUES: dict[Json, float] = {"Inf": math.inf, "-Inf": -math.inf, None: math.nan}
_INFINITY_NAMES = {math.inf: "Inf", -math.inf: "-Inf"}


def numbers_to_json(values: FloatArray, *, keep_infinities: bool = True) -> list[Json]:
    """Return `values` as JSON: NaN is null, and infinities "Inf" or "-Inf" if `keep_infinities`."""
    numbers: list[float] = values.tolist()
    if math.isfinite(sum(numbers)):
        return numbers
    infinity_names = _INFINITY_NAMES if keep_infinities else {}
    return [number if math.isfinite(number) else infinity_names.get(number) for number in numbers]


def numbers_from_json(serialized: Iterable[Json] | bytes) -> FloatArray:
    """Return the numbers in `serialized`: a `numbers_to_json` list, or raw doubles from R."""
    if isinstance(serialized, bytes):
        raw = np.frombuffer(serialized)
        # R's NA is a signalling NaN, on which NumPy would warn.
        return np.where(np.isnan(raw), np.nan, raw)
    return np.array(
        [n if type(n) in (int, float) else _NON_FINITE_VALUES[n] for n in serialized], dtype=float
    )


def column_to_json(column: Column) -> dict[str, Json]:
    """Return `column` as JSON, with its R type and a factor's levels and contrasts."""
    if isinstance(column, NumericColumn):
        is_integer = column.is_integer and column.kind == "number"
        return {
            "kind": "integer" if is_integer else column.kind,
            "values": numbers_to_json(column.values),
        }
    kind = "ordered" if column.is_ordered else "factor" if column.is_factor else "text"
    serialized: dict[str, Json] = {
        "kind": kind,
        "levels": list(column.levels),
        "values": column.to_strings(),
    }
    if isinstance(contrasts := column.contrasts, ContrastMatrix):
        serialized["contrasts"] = {
            "values": contrasts.matrix.ravel("F").tolist(),
            "names": list(contrasts.names),
        }
    return serialized


def column_from_json(serialized: Mapping[str, Json]) -> Column:
    """Return the column in `serialized`, from `column_to_json` or from R's `encode_column`.

    R sends every field as a vector.
    """
    kind = "".join(serialized["kind"])
    if kind in ("text", "factor", "ordered"):
        labels = CategoricalColumn.from_strings(serialized["values"])
        labels = labels.with_levels(serialized.get("levels", labels.levels))
        if contrasts := serialized.get("contrasts"):
            matrix = numbers_from_json(contrasts["values"]).reshape(
                len(labels.levels), -1, order="F"
            )
            labels = replace(labels, contrasts=ContrastMatrix(matrix, tuple(contrasts["names"])))
        return replace(labels, is_factor=kind != "text", is_ordered=kind == "ordered")
    values = numbers_from_json(serialized["values"])
    if (width := int(numbers_from_json(serialized.get("width", [1]))[0])) > 1:
        values = values.reshape(-1, width, order="F")
    names = tuple(name or "" for name in serialized.get("names") or ())
    if kind in ("logical", "date"):
        return NumericColumn(values, "logical" if kind == "logical" else "date", names)
    return NumericColumn(
        values, "number", names, is_integer={"integer": True, "number": False}[kind]
    )

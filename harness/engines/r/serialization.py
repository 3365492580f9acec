"""Encodes columns for the worker as raw vectors, with no conversion of individual values."""

import pickle
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from harness.data.table import CategoricalColumn, Column, ContrastMatrix, FloatArray


def encode_doubles(values: ArrayLike) -> pickle.PickleBuffer:
    """Return `values` as a raw vector of doubles, which is sent without a copy."""
    # Wrap the array itself: a PickleBuffer of a memoryview can crash the garbage collector.
    array: Any = np.ascontiguousarray(values, dtype=float)
    return pickle.PickleBuffer(array)


def decode_doubles(raw: Any) -> FloatArray:
    """Return the doubles in the buffer `raw`."""
    return np.frombuffer(raw)


def encode_column(column: Column) -> Any:
    """Return `column` in the form that `decode_column` reads in R."""
    if isinstance(column, CategoricalColumn):
        codes = np.where(column.is_missing(), np.nan, column.codes + 1)
        encoded = {"codes": encode_doubles(codes), "levels": list(column.levels)}
        if isinstance(contrasts := column.contrasts, ContrastMatrix):
            encoded["contrasts"] = {
                "values": encode_doubles(contrasts.matrix.ravel("F")),
                "names": list(contrasts.names),
            }
        classes = ["ordered", "factor"] if column.is_ordered else ["factor"]
        return encoded | ({"class": classes} if column.is_factor else {})
    values = encode_doubles(column.values)
    return values if column.kind == "number" else {column.kind: values}

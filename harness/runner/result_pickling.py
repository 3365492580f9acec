"""Pickles a case's result in a fork, for the parent process."""

import io
import pickle
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from harness.comparison.results import CaseResult
from harness.statistics.catalogue import GROUPS, STATISTICS
from harness.statistics.definition import StatisticDefinition, StatisticGroup
from harness.statistics.model_matrix import MODEL_MATRIX, ReferenceMatrix
from harness.statistics.quantity import Quantity, ReferenceQuantity

# These are compared by identity, so they are sent as indices.
_SINGLETONS = (*GROUPS, *STATISTICS.values(), MODEL_MATRIX)
_SINGLETON_INDICES = frozendict((each, index) for index, each in enumerate(_SINGLETONS))


def _get_singleton(index: int) -> object:
    return _SINGLETONS[index]


def _reduce_singleton(value: StatisticDefinition | StatisticGroup) -> Any:
    index = _SINGLETON_INDICES.get(value)
    return value.__reduce_ex__(5) if index is None else (_get_singleton, (index,))


def _create_quantity_reducer(quantity_class: type[Quantity]) -> Callable[[Quantity], Any]:
    """The reducer omits `get_valid_range`, which holds the fit and serves only the comparison."""
    names = [field.name for field in fields(quantity_class)]
    return lambda quantity: (
        quantity_class,
        tuple([None if name == "get_valid_range" else getattr(quantity, name) for name in names]),
    )


def _reduce_array(array: np.ndarray) -> Any:
    """A result has about 100 short vectors, which this restores faster than NumPy's own reducer."""
    is_vector = array.ndim == 1 and array.dtype == float and len(array)
    return (np.frombuffer, (bytearray(array.tobytes()),)) if is_vector else array.__reduce__()


_REDUCERS: Mapping[type, Callable[[Any], Any]] = {
    np.ndarray: _reduce_array,
    StatisticDefinition: _reduce_singleton,
    StatisticGroup: _reduce_singleton,
    Quantity: _create_quantity_reducer(Quantity),
    ReferenceQuantity: _create_quantity_reducer(ReferenceQuantity),
    ReferenceMatrix: _create_quantity_reducer(ReferenceMatrix),
}


def serialize_result(result: CaseResult) -> bytes:
    """Return `result` in a form that `pickle.loads` reads, and that every report can render."""
    stream = io.BytesIO()
    pickler = pickle.Pickler(stream, 5)
    pickler.dispatch_table = _REDUCERS
    pickler.dump(result)
    return stream.getvalue()

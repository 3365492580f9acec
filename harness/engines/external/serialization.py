"""Serialises the model that is sent to a worker, and the engine's return value."""

import io
import pickle
import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any

import cloudpickle
import numpy as np

from harness.data.table import NumericColumn
from harness.formula.design import Design
from harness.formula.prepare import PreparedModel
from harness.models.case import Model

_CLASSES_WITH_CACHES = (Design, PreparedModel, Model)  # Cached properties are not sent.


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, NumericColumn) and (value.compute_precise or value.apply_basis):
            # Only the native engine uses these callbacks.
            return replace(value, compute_precise=None, apply_basis=None).__reduce_ex__(5)
        if isinstance(value, _CLASSES_WITH_CACHES):
            return replace(value).__reduce_ex__(5)
        # cloudpickle would take longer to find that these can be pickled by name.
        if not callable(value) or (isinstance(value, type) and _is_importable(value)):
            return NotImplemented
        return super().reducer_override(value)


@cache
def _is_importable(value: type) -> bool:
    is_own = value.__module__.partition(".")[0] in ("harness", "numpy", "pathlib")
    return is_own and getattr(sys.modules[value.__module__], value.__qualname__, None) is value


def serialize_model(prepared: PreparedModel) -> tuple[bytes, list[pickle.PickleBuffer]]:
    """Return a pickle of `prepared`, and its arrays as out-of-band buffers.

    The model matrix is omitted, and the worker rebuilds it.
    """
    stream, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
    _Pickler(stream, 5, buffers.append).dump(prepared)
    return stream.getvalue(), buffers


def to_plain_types(value: Any) -> Any:
    """Return `value` in built-in, NumPy and pandas types, so unpickling runs no engine code."""
    if type(value) in (type(None), bool, int, float, complex) or isinstance(value, np.generic):
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Mapping):
        return {to_plain_types(key): to_plain_types(each) for key, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset | range):
        items = map(to_plain_types, value)
        return tuple(items) if isinstance(value, tuple) else list(items)
    if (pd := sys.modules.get("pandas")) and isinstance(value, pd.Series | pd.DataFrame):
        pandas_type = pd.Series if value.ndim == 1 else pd.DataFrame
        return pandas_type(to_plain_types(value.to_numpy()), *value.axes)
    try:
        array = np.asarray(value)
        if array.dtype != object:
            return array
        return np.frompyfunc(to_plain_types, 1, 1)(array) if array.ndim else float(value)
    except Exception:
        return type(type(value).__name__, (), {})()  # A stub, so that errors can name the type.

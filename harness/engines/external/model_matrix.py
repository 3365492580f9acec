"""Aligns the columns of an engine's model matrix with R's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from harness.data.table import FloatArray
from harness.engines.external.labels import translate_names
from harness.errors import VerificationError
from harness.formula.design import Design
from harness.statistics.agreement import check_agreement
from harness.statistics.model_matrix import MODEL_MATRIX, ReturnedMatrix


def align_model_matrix(value: Any, design: Design) -> ReturnedMatrix:
    """Return the matrix `value` with its columns in the order of `design`.

    A column is matched by R's name, or by patsy's name for it. The others are matched by value, as
    libraries have their own names and order. An array without names must be in R's order.

    Args:
        value: A DataFrame, a mapping of columns, patsy's matrix, or a dense or sparse array.
        design: R's model matrix.

    Raises:
        VerificationError: `value` is not a two-dimensional table of numbers.
    """
    is_mapping = isinstance(value, Mapping)
    names = list(value if is_mapping else getattr(value, "columns", ()))
    if hasattr(value, "design_info") and not names:  # patsy's
        names = value.design_info.column_names
    if hasattr(value, "model_spec") and not names:  # formulaic's
        names = list(value.model_spec.column_names)
    if hasattr(value, "toarray"):
        value = value.toarray()
    try:
        x = np.array(list(value.values()), dtype=float).T if is_mapping else np.array(value, float)
        row_count, column_count = x.shape
    except TypeError, ValueError:
        message = "its model_matrix is not a table of numbers"
        raise VerificationError(message, "return a DataFrame, or an array of rows") from None
    if x.shape != design.x.shape:
        return ReturnedMatrix(MODEL_MATRIX, np.empty(0), shape=(row_count, column_count))
    order = (
        _match_columns(x, names, design) if any(isinstance(name, str) for name in names) else None
    )
    is_reordered = bool(order and order != sorted(order) and set(names) != set(design.names))
    values = (x if order is None else x[:, order]).ravel()
    return ReturnedMatrix(MODEL_MATRIX, values, (), (row_count, column_count), is_reordered)


def _match_columns(x: FloatArray, names: list[object], design: Design) -> list[int]:
    """Return, for each column of `design`, the index of the column of `x` to compare with it."""
    column_names = [str(name) for name in names]
    r_names = translate_names(column_names, design.names)
    order = {
        design.names.index(r_name): column_names.index(name) for name, r_name in r_names.items()
    }
    unmatched_indices = [i for i in range(len(names)) if i not in order.values()]
    unmatched_r_indices = [j for j in range(len(names)) if j not in order]
    for j in unmatched_r_indices:
        zero_tolerance = 1e-13 * design.max_magnitudes[j]
        candidates = (
            i
            for i in unmatched_indices
            if check_agreement(x[:, i], design.x[:, j], zero_tolerance).is_match.all()
        )
        if (match := next(candidates, None)) is not None:
            order[j] = match
            unmatched_indices.remove(match)
    return [order[j] if j in order else unmatched_indices.pop(0) for j in range(len(names))]

"""R's contrast matrices."""

from collections.abc import Sequence

import numpy as np

from harness.data.table import CategoricalColumn, ContrastMatrix, Contrasts, FloatArray
from harness.formula.tree import FormulaError

_MAX_POLYNOMIAL_LEVELS = 95  # as in R


def generate_column_names(count: int) -> tuple[str, ...]:
    """Return R's names for `count` unnamed columns: "1", "2" and so on."""
    return tuple(str(i + 1) for i in range(count))


def build_named_contrasts(name: str, levels: Sequence[str], base: int = 0) -> ContrastMatrix:
    """Return the matrix of `contr.<name>` for `levels`.

    `base` is the zero-based index of the baseline level, for treatment contrasts.
    """
    level_count = len(levels)
    if name in ("treatment", "SAS"):
        kept_indices = [
            i for i in range(level_count) if i != (level_count - 1 if name == "SAS" else base)
        ]
        return ContrastMatrix(
            np.eye(level_count)[:, kept_indices], tuple(levels[i] for i in kept_indices)
        )
    if name == "sum":
        return ContrastMatrix(
            np.vstack([np.eye(level_count - 1), -np.ones(level_count - 1)]),
            generate_column_names(level_count - 1),
        )
    if name == "helmert":
        matrix = -np.triu(np.ones((level_count, level_count - 1))) + np.eye(
            level_count, level_count - 1, -1
        ) * np.arange(1, level_count)
        return ContrastMatrix(matrix, generate_column_names(level_count - 1))
    names = (".L", ".Q", ".C", *(f"^{degree}" for degree in range(4, level_count)))
    return ContrastMatrix(_build_polynomial_contrasts(level_count), names[: level_count - 1])


def _build_polynomial_contrasts(level_count: int) -> FloatArray:
    """Return normalised discrete Chebyshev polynomials, from their recurrence in integers."""
    if level_count > _MAX_POLYNOMIAL_LEVELS:
        raise FormulaError(
            f"{level_count} levels are too many for polynomial contrasts", "use another coding"
        )
    centred = np.array([2 * i - level_count + 1 for i in range(level_count)], dtype=object)
    columns = [np.ones(level_count, dtype=object), centred]
    for degree in range(1, level_count - 1):
        scaled_next = (2 * degree + 1) * centred * columns[degree] - degree * (
            level_count * level_count - degree * degree
        ) * columns[degree - 1]
        columns.append(scaled_next // (degree + 1))
    signed_squares = [
        (column * abs(column) / (column**2).sum()).astype(float) for column in columns[1:]
    ]
    contrast_rows: FloatArray = np.sign(signed_squares) * np.sqrt(np.abs(signed_squares))
    return contrast_rows.T


def resolve_contrasts(factor: CategoricalColumn, contrasts: Contrasts | None) -> ContrastMatrix:
    """Return the matrix of `contrasts` for `factor`, or R's default if `contrasts` is None."""
    if contrasts is None:
        contrasts = "poly" if factor.is_ordered else "treatment"
    if isinstance(contrasts, str):
        return build_named_contrasts(contrasts, factor.levels)
    check_contrast_matrix(contrasts, factor)
    return contrasts


def check_contrast_matrix(coding: ContrastMatrix, factor: CategoricalColumn) -> None:
    """Raise `FormulaError` unless `coding` is finite and has one row per level of `factor`."""
    row_count, level_count = len(coding.matrix), len(factor.levels)
    if row_count != level_count:
        message = (
            f"the contrasts have {row_count} rows, but the factor has {level_count} levels in use"
        )
        raise FormulaError(message, "give a row for each level")
    if not np.isfinite(coding.matrix).all():
        raise FormulaError("the contrast matrix contains a non-finite value", "give finite numbers")


def resize_contrasts(coding: ContrastMatrix, column_count: int) -> ContrastMatrix:
    """Return `coding` with `column_count` columns, as R's `contrasts<-` does.

    Surplus columns are dropped, and added columns are orthogonal to the existing ones. Raises
    `FormulaError` if columns must be added to a rank-deficient matrix.
    """
    row_count, existing_count = coding.matrix.shape
    if existing_count >= column_count:
        return ContrastMatrix(coding.matrix[:, :column_count], coding.names[:column_count])
    with_ones = np.column_stack([np.ones(row_count), coding.matrix])
    if np.linalg.matrix_rank(with_ones) <= existing_count:
        raise FormulaError("the contrasts are collinear", "give independent columns")
    added_columns = np.linalg.qr(with_ones, mode="complete").Q[
        :, existing_count + 1 : column_count + 1
    ]
    is_named = coding.names != generate_column_names(existing_count)
    names = (
        coding.names + ("",) * added_columns.shape[1]
        if is_named
        else generate_column_names(existing_count + added_columns.shape[1])
    )
    return ContrastMatrix(np.column_stack([coding.matrix, added_columns]), names)

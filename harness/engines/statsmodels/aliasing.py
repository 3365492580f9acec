"""Finds the columns that R aliases. statsmodels' pseudoinverse would distribute their effect."""

import numpy as np
from scipy.linalg import lapack

from harness.data.table import FloatArray, IntArray

_QR_BLOCK_CELLS = 100_000  # A block of this size fits in the CPU cache.
_MAX_UNSCALED_RATIO = 8  # of the largest column norm to the smallest


def compute_r_factor(matrix: FloatArray) -> FloatArray:
    """Return the R of the QR factorisation of `matrix`."""
    factored: FloatArray = lapack.dgeqrf(matrix, lwork=32 * matrix.shape[1])[0]
    r_factor = factored[: matrix.shape[1]]
    is_upper = np.arange(len(r_factor))[:, None] <= np.arange(matrix.shape[1])
    return np.where(is_upper, r_factor, 0.0)  # `np.triu` takes longer than a small QR.


def find_unaliased_columns(
    x: FloatArray, y: FloatArray, weights: FloatArray | None, tol: float
) -> tuple[IntArray, FloatArray]:
    """Apply lm's aliasing rule to the columns of `x`, with rows weighted by `weights`.

    From the left, a column is dropped if the earlier columns explain all but `tol` of its norm.
    Return the indices of the kept columns, and the R factor of those columns and `y`.
    """
    block_row_count = max(_QR_BLOCK_CELLS // (x.shape[1] + 1), 20 * x.shape[1])
    block_factors = []
    for start in range(0, len(y), block_row_count):
        rows = slice(start, start + block_row_count)
        block = np.vstack([x[rows].T, y[rows]])
        block_factors.append(
            compute_r_factor((block if weights is None else block * weights[rows] ** 0.5).T)
        )
    r_factor = (
        block_factors[0] if len(block_factors) == 1 else compute_r_factor(np.vstack(block_factors))
    )
    kept_indices = np.arange(x.shape[1])
    thresholds = tol * np.asarray(np.hypot.reduce(r_factor[:, :-1], axis=0))
    while True:
        residual_norms = np.zeros(len(kept_indices))
        residual_norms[: len(r_factor)] = np.abs(r_factor.diagonal()[: len(kept_indices)])
        aliased_indices = np.flatnonzero(
            (residual_norms < thresholds[kept_indices]) | (residual_norms == 0)
        )
        if not len(aliased_indices):
            return kept_indices, r_factor
        kept_indices = np.delete(kept_indices, aliased_indices[0])
        r_factor = compute_r_factor(np.delete(r_factor, aliased_indices[0], axis=1))


def scale_columns(
    x: FloatArray, kept_indices: IntArray, r_factor: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the columns `kept_indices` of `x` scaled to similar norms, and the scale factors.

    The norms are estimated from `r_factor`. The factors are powers of two, which cause no rounding.
    Scaling keeps the pseudoinverse from discarding a small column.
    """
    if not len(kept_indices):
        return np.zeros((len(x), 1)), np.ones(0)  # statsmodels needs a column
    scales = np.ldexp(1.0, -np.frexp(np.abs(r_factor[:, :-1]).max(axis=0))[1])
    x = x if len(kept_indices) == x.shape[1] else x[:, kept_indices]
    if scales.max() > _MAX_UNSCALED_RATIO * scales.min():
        return x * scales, scales
    return x, np.ones(len(kept_indices))

"""Small helpers for ball arithmetic, in which every number carries a proven error bound."""

import math
from itertools import product

import numpy as np
from flint import arb, arb_mat
from numpy.typing import NDArray

from harness.data.table import BallArray, FloatArray

ZERO, ONE = arb(0), arb(1)
_MIN_FLINT_MULTIPLICATIONS = 150


def to_ball_vector(balls: list[arb]) -> BallArray:
    """Return `balls` as an array. `np.array` is slower, as it tests each for being a sequence."""
    return np.fromiter(balls, object, len(balls))


def build_powers_of_two(exponents: NDArray[np.integer]) -> BallArray:
    """Return 2 to the power of each of `exponents`, as exact balls."""
    return to_ball_vector([arb((1, exponent)) for exponent in exponents.tolist()])


def to_arb_matrix(array: BallArray) -> arb_mat:
    """Return `array` as a FLINT matrix, whose products create no Python object per entry."""
    entries = array.ravel().tolist()
    if not entries or type(entries[0]) is not arb:
        return arb_mat(*array.shape, entries)
    matrix = arb_mat(*array.shape)  # Its constructor would copy each ball twice.
    for index, entry in zip(product(*map(range, array.shape)), entries, strict=True):
        matrix[index] = entry
    return matrix


def to_ball_array(matrix: arb_mat) -> BallArray:
    """Return the FLINT `matrix` as a two-dimensional NumPy array of balls."""
    return to_ball_vector(matrix.entries()).reshape(matrix.nrows(), matrix.ncols())


def matmul(left: BallArray, right: BallArray) -> BallArray:
    """Return `left @ right`, computed by FLINT if that is worth the conversion."""
    if left.size * right.shape[1] < _MIN_FLINT_MULTIPLICATIONS:
        return np.asarray(left @ right)
    return to_ball_array(to_arb_matrix(left) * to_arb_matrix(right))


def round_to_double(ball: arb) -> float:
    """Return the double nearest to `ball`: zero if it contains zero, and NaN if it is unbounded.

    The working precision is high enough that a ball containing zero represents zero.
    """
    return float(ball) if ball != ZERO else 0.0 if ball.is_finite() else math.nan


def compute_square_roots(squares: BallArray) -> list[float]:
    """Return the square roots of `squares` as doubles. The squares may overflow a double."""
    return [float(square.sqrt()) if square > ZERO else 0.0 for square in squares.tolist()]


def round_to_doubles(balls: BallArray) -> FloatArray:
    """Return `round_to_double` of each of `balls`, in an array of the same shape."""
    values = [
        float(ball) if ball != ZERO else round_to_double(ball) for ball in balls.ravel().tolist()
    ]
    return np.array(values).reshape(balls.shape)

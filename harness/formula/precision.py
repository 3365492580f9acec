"""Arbitrary-precision columns, for the native engine.

An input value stands for its decimal literal, not for the nearest double. Arithmetic on it is
deferred, and done in balls (midpoint and error bound) at the engine's working precision.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from flint import arb

from harness.data.table import BallArray, FloatArray, NumericColumn

_to_ball = np.frompyfunc(arb, 1, 1)
_decimal_to_ball = np.frompyfunc(lambda x: arb(repr(x)) if x - x == 0 else arb(x), 1, 1)
_DECIMAL_SCALES = (1e4, 1e9, 1.0)  # most data has at most four decimals


def doubles_to_balls(values: FloatArray) -> BallArray:
    """Return balls of radius zero whose midpoints are exactly `values`."""
    balls: BallArray = _to_ball(values)
    return balls


def column_to_balls(numbers: NumericColumn) -> BallArray:
    """Return the values of `numbers` as balls at the working precision."""
    return (
        _decimals_to_balls(numbers.values)
        if numbers.compute_precise is None
        else numbers.compute_precise()
    )


def _decimals_to_balls(values: FloatArray) -> BallArray:
    """Return balls for the shortest decimals that round-trip to `values`."""
    for scale in _DECIMAL_SCALES:
        scaled = np.rint(values * scale)
        if ((scaled / scale == values) & (np.abs(scaled) < 1e15)).all():
            return np.asarray(doubles_to_balls(scaled) / arb(scale))
    decimals: BallArray = _decimal_to_ball(values)
    return decimals


def column_from_doubles(values: FloatArray) -> NumericColumn:
    """Return a column whose precise values are exactly the doubles in `values`.

    This suits the result of a function such as `log`, which R also rounds to a double.
    """
    return NumericColumn(values, compute_precise=lambda: doubles_to_balls(values))


def apply_operation(operation: Callable[..., Any], *operands: NumericColumn) -> NumericColumn:
    """Return the column `operation(*operands)`, with its precise values deferred.

    `operation` must accept both arrays of doubles and arrays of balls.
    """
    values = operation(*(operand.values for operand in operands))
    return NumericColumn(values, compute_precise=lambda: operation(*map(column_to_balls, operands)))


def compute_integer_power(values: Any, exponent: int) -> Any:
    """Return `values`, an array of doubles or balls, to the power `exponent`.

    FLINT's power function is avoided, because it returns NaN for a ball that contains zero.
    """
    if values.dtype != object:
        return values**exponent
    result = np.full(values.shape, arb(1), dtype=object) if exponent == 0 else values
    for bit in f"{abs(exponent):b}"[1:]:
        result = result * result * values if bit == "1" else result * result
    return 1 / result if exponent < 0 else result


def compute_sqrt(values: Any) -> Any:
    """Return the square root of `values`, which are doubles or balls."""
    return values.sqrt() if isinstance(values, arb) else np.sqrt(values)

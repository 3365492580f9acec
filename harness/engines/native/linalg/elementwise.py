"""Elementwise functions that accept doubles or balls, so that each formula is written once."""

from collections.abc import Callable
from typing import Any

import numpy as np
from flint import arb
from numpy.typing import NDArray
from scipy import special

from harness.data.table import FloatArray
from harness.engines.native.linalg.balls import ZERO, round_to_doubles, to_ball_vector
from harness.engines.native.linalg.extended_precision import sum_extended
from harness.formula.precision import compute_integer_power

type Vector = NDArray[Any]  # of doubles, or of balls


def _dispatch_by_dtype(
    double_function: Callable[..., Vector], ball_function: Callable[[arb], arb]
) -> Callable[[Vector], Vector]:
    vectorized_ball_function = np.frompyfunc(ball_function, 1, 1)
    return lambda x: vectorized_ball_function(x) if x.dtype == object else double_function(x)


exp = _dispatch_by_dtype(np.exp, arb.exp)
expm1 = _dispatch_by_dtype(np.expm1, arb.expm1)
log = _dispatch_by_dtype(np.log, arb.log)
log1p = _dispatch_by_dtype(np.log1p, arb.log1p)
sqrt = _dispatch_by_dtype(np.sqrt, arb.sqrt)
log_gamma = _dispatch_by_dtype(special.gammaln, arb.lgamma)
digamma = _dispatch_by_dtype(special.digamma, arb.digamma)
normal_cdf = _dispatch_by_dtype(special.ndtr, lambda x: (-x / arb(2).sqrt()).erfc() / 2)
cauchy_cdf = _dispatch_by_dtype(
    lambda x: np.arctan2(1, -x) / np.pi, lambda x: x.atan() / arb.pi() + 0.5
)


def compute_normal_tails(x: Vector) -> tuple[Vector, Vector]:
    """Return the normal probabilities below and above `x`, each without cancellation."""
    smaller = normal_cdf(-np.abs(x))
    larger, is_positive = to_constant_like(x, 1) - smaller, x.astype(float, copy=False) > 0
    return np.where(is_positive, larger, smaller), np.where(is_positive, smaller, larger)


def get_pi_like(x: Vector) -> arb | float:
    """Return π in the element type of `x`."""
    return arb.pi() if x.dtype == object else np.pi


def to_decimal_like(x: Vector, value: float) -> arb | float:
    """Return `value` in the element type of `x`. As a ball, 1.7 is that exact decimal."""
    return arb(repr(value)) if x.dtype == object else value


def power(x: Vector, exponent: arb | float) -> Vector:
    """Return `x` to the power `exponent`, by multiplication if `exponent` is an integer."""
    result: Vector = (
        compute_integer_power(x, int(float(exponent)))
        if float(exponent).is_integer()
        else x**exponent
    )
    return result


def to_doubles(x: Vector) -> FloatArray:
    """Return `x` rounded to doubles, or `x` itself if it already holds doubles."""
    return round_to_doubles(x) if x.dtype == object else x


def sum_to_ball(values: Vector) -> arb:
    """Return the sum of `values` as a ball. Doubles are added in extended precision."""
    return arb(0) + values.sum() if values.dtype == object else sum_extended(values)


def to_constant_like(x: Vector, value: int) -> arb | float:
    """Return `value` in the element type of `x`, which avoids a conversion for each ball."""
    return arb(value) if x.dtype == object else float(value)


def compute_log_ratio(x: Vector, mean: Vector, difference: Vector) -> Vector:
    """Return log(x / mean) for a positive `x`, with `difference` as in `compute_x_log_ratio`."""
    if x.dtype == object:
        return log(x / mean)
    # The argument is |x - mean| / min(x, mean), which is not negative, so nothing cancels.
    logs = np.log1p(np.abs(difference) / (np.minimum(x, mean) + (x == 0)))
    return np.asarray(np.copysign(logs, difference))


def compute_x_log_ratio(x: Vector, mean: Vector, difference: Vector) -> Vector:
    """Return x log(x / mean), with zero at x = 0.

    `difference` is `x - mean`, computed by the caller without cancellation.
    """
    if x.dtype == object:
        pairs = zip(x.tolist(), mean.tolist(), strict=True)
        return to_ball_vector([a * (a / b).log() if a > ZERO else ZERO for a, b in pairs])
    return np.asarray(x * compute_log_ratio(x, mean, difference))


def compute_x_log(x: FloatArray, y: Vector) -> Vector:
    """Return x log(y), with zero at x = 0."""
    if y.dtype != object:
        return np.asarray(x * np.log(y))
    return to_ball_vector(
        [b.log() * a if a else ZERO for a, b in zip(x.tolist(), y.tolist(), strict=True)]
    )

"""Ball arithmetic on whole arrays, with midpoints in twice double precision.

It has about 100 bits, and is a hundred times faster than arrays of FLINT's balls. Radii are rounded
to nearest, so a proof must allow them a relative error, which is far below 1%.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from flint import arb, ctx
from numpy.typing import ArrayLike

from harness.data.table import BallArray, FloatArray, Mask
from harness.engines.native.linalg.extended_precision import DoubleDouble
from harness.engines.native.linalg.slices import two_product, two_sum

_EPSILON = 2.0**-52
_ROUNDING = 2.0**-102  # of one operation, relative to its operands
_INNER_BLOCK_SIZE = 256  # The error bound of a matrix product is quadratic in this.
_EXP_TABLE_BITS = 12

type Operand = DoubleBall | FloatArray | float


@dataclass(frozen=True, slots=True)
class DoubleBall:
    """An array of real numbers, each within `radius` of `high + low`. Operators broadcast."""

    high: FloatArray
    low: FloatArray
    radius: FloatArray

    __array_ufunc__ = None  # NumPy then defers to the reflected operators.

    @staticmethod
    def of(values: DoubleBall | ArrayLike) -> DoubleBall:
        """Return `values` as balls: doubles exactly, and FLINT's balls rounded."""
        if isinstance(values, DoubleBall):
            return values
        if (array := np.asarray(values)).dtype == object:
            high, low = DoubleDouble.from_balls(array)
            return DoubleBall(high, low, _ROUNDING * np.abs(high))
        zeros = np.broadcast_to(0.0, array.shape)
        return DoubleBall(np.asarray(array, float), zeros, zeros)

    @staticmethod
    def concatenate(parts: list[DoubleBall], axis: int = 0) -> DoubleBall:
        """Return `parts` joined along `axis`."""
        fields = zip(*((part.high, part.low, part.radius) for part in parts), strict=True)
        return DoubleBall(*(np.concatenate(field, axis) for field in fields))

    def __getitem__(self, index: Any) -> DoubleBall:
        return DoubleBall(self.high[index], self.low[index], self.radius[index])

    def transpose(self) -> DoubleBall:
        """Return the transposed matrix."""
        return DoubleBall(self.high.T, self.low.T, self.radius.T)

    def to_doubles(self) -> FloatArray:
        """Return the nearest doubles, with zero for a ball that contains zero."""
        return np.where(np.abs(self.high) <= self.radius, 0.0, self.high)

    def with_radius(self, radius: FloatArray | float) -> DoubleBall:
        """Return the same midpoints with `radius`."""
        return DoubleBall(self.high, self.low, np.broadcast_to(radius, self.high.shape))

    def replace_where(self, mask: Mask, other: Operand) -> DoubleBall:
        """Return these values, but those of `other` where `mask` is true."""
        other = DoubleBall.of(other)
        pairs = (other.high, self.high), (other.low, self.low), (other.radius, self.radius)
        return DoubleBall(*(np.where(mask, *pair) for pair in pairs))

    def scale(self, factors: FloatArray | float) -> DoubleBall:
        """Return the product with `factors`, each of which is zero or a signed power of two."""
        return DoubleBall(self.high * factors, self.low * factors, self.radius * np.abs(factors))

    def __add__(self, other: Operand) -> DoubleBall:
        if isinstance(other, DoubleBall):
            addend, low, radius = other.high, self.low + other.low, self.radius + other.radius
        else:
            addend, low, radius = np.asarray(other, float), self.low, self.radius
        high, error = two_sum(self.high, addend)
        rounding = _ROUNDING * (np.abs(self.high) + np.abs(addend))
        return DoubleBall(*two_sum(high, error + low), radius + rounding)

    def __neg__(self) -> DoubleBall:
        return DoubleBall(-self.high, -self.low, self.radius)

    def __sub__(self, other: Operand) -> DoubleBall:
        return self + -other

    def __rsub__(self, operand: Operand) -> DoubleBall:
        return -self + operand

    def __mul__(self, operand: Operand) -> DoubleBall:
        other = DoubleBall.of(operand)
        product, error = two_product(self.high, other.high)
        error += self.high * other.low + self.low * other.high
        high, magnitude = product + error, np.abs(other.high)
        radius = np.abs(self.high) * (other.radius + _ROUNDING * magnitude)
        radius += self.radius * (magnitude + other.radius)
        return DoubleBall(high, error - (high - product), radius)

    def __truediv__(self, operand: Operand) -> DoubleBall:
        other = DoubleBall.of(operand)
        quotient, magnitude = self.high / other.high, np.abs(other.high)
        remainder = self - other * quotient
        correction = remainder.high / other.high
        error = remainder.radius + np.abs(correction) * (other.radius + 2 * _EPSILON * magnitude)
        radius = error / np.maximum(magnitude - other.radius, 0)
        return DoubleBall(*two_sum(quotient, correction), radius)

    def __matmul__(self, other: DoubleBall) -> DoubleBall:
        starts = range(0, self.high.shape[1], _INNER_BLOCK_SIZE)
        blocks = [slice(start, start + _INNER_BLOCK_SIZE) for start in starts]
        products = (_multiply_matrices(self[:, block], other[block]) for block in blocks)
        return sum(products, next(products))

    def sum_rows(self) -> DoubleBall:
        """Return the sum along the first axis, by pairwise addition."""
        total = self
        while (half := len(total.high) // 2) > 0:
            pairs = total[:half] + total[half : 2 * half]
            total = DoubleBall.concatenate([pairs, total[2 * half :]])
        return total[0]

    def sqrt(self) -> DoubleBall:
        """Return the square roots of these nonnegative numbers, by one step of Newton's method."""
        is_zero = self.high <= 2 * self.radius
        root = np.sqrt(np.where(is_zero, 1.0, self.high))
        step = (self / root - root).scale(0.5)
        result = step + root
        result = result.with_radius(2 * result.radius + step.high**2 / root)
        zero = DoubleBall.of(np.zeros_like(root)).with_radius(np.sqrt(4 * self.radius))
        return result.replace_where(is_zero, zero)

    def exp(self) -> DoubleBall:
        """Return the exponentials, from a table of powers of two and a Taylor series."""
        (first, second, third), table = _build_exp_table()
        steps = np.rint(self.high / (first + second))
        r, r_low = two_sum(self.high - steps * first, steps * -second)  # with exact products
        r, r_low = two_sum(r, r_low + (self.low - steps * third))
        # As |r| < 2^-13, each term below is under 2^-42, and so is rounded by at most 2^-95.
        square, square_error = two_product(r, r)
        series, error = _add_smaller(r, square / 2)
        tail = square * r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r / 720)))
        series_low = (error + square_error / 2 + r_low * (1 + r)) + tail
        integers = steps.astype(np.int64)
        entry, entry_low = (part[integers & (2**_EXP_TABLE_BITS - 1)] for part in table)
        product, product_error = two_product(entry, series)
        high, error = _add_smaller(entry, product)
        low = (error + product_error + entry_low * (1 + series)) + entry * series_low
        powers = np.ldexp(1.0, integers >> _EXP_TABLE_BITS)
        high, low = (part * powers for part in _add_smaller(high, low))
        radius = high * (np.expm1(self.radius) + 2.0**-91) + 1e-290  # for underflow
        return DoubleBall(high, low, radius)

    def log(self) -> DoubleBall:
        """Return the logarithms of these positive numbers, by one step of Newton's method."""
        estimate = np.log(self.high)
        step = self * DoubleBall.of(-estimate).exp() - 1.0
        return step.with_radius(step.radius + step.high**2) + estimate


def _add_smaller(a: FloatArray, b: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return `two_sum(a, b)` in half the time, where `b` is no larger in magnitude than `a`."""
    total = a + b
    return total, b - (total - a)


def _slice_rows(matrix: DoubleBall, bits: int) -> tuple[FloatArray, ...]:
    """Return a power of two above each row, two slices of `bits` bits, and the remainder."""
    bounds = np.ldexp(1.0, np.frexp(np.abs(matrix.high).max(axis=1, keepdims=True))[1])
    slices, remainder = [], matrix.high
    for level in (1, 2):
        rounder = bounds * 1.5 * 2.0 ** (52 - level * bits)
        slices.append((remainder + rounder) - rounder)
        remainder = remainder - slices[-1]
    return bounds * matrix.high.any(axis=1, keepdims=True), *slices, remainder + matrix.low


def _multiply_matrices(left: DoubleBall, right: DoubleBall) -> DoubleBall:
    """Return `left @ right`. BLAS multiplies the leading slices without rounding."""
    size = left.high.shape[1]
    bits = min(25, (53 - math.ceil(math.log2(size))) // 2)
    left_bounds, a1, a2, a3 = _slice_rows(left, bits)
    if left.high.T.__array_interface__ == right.high.__array_interface__:  # a symmetric product
        right_bounds, middle, tail, rest = left_bounds.T, a1 @ a2.T, a1 @ a3.T, a2 + a3
        high, low = two_sum(a1 @ a1.T, middle + middle.T)
        low += tail + tail.T + rest @ rest.T
    else:
        right_bounds, b1, b2, b3 = (part.T for part in _slice_rows(right.transpose(), bits))
        high, low = two_sum(a1 @ b1, a1 @ b2 + a2 @ b1)
        low += a1 @ b3 + a2 @ (b2 + b3) + a3 @ right.high
    rounding = size * ((size + 6) * _EPSILON * 4.0**-bits + _ROUNDING) * left_bounds * right_bounds
    left_radii, right_radii = left.radius.max(axis=1)[:, None], right.radius.max(axis=0)
    radius = left_radii * (np.abs(right.high).sum(axis=0) + size * right_radii)
    radius += np.abs(left.high).sum(axis=1)[:, None] * right_radii
    return DoubleBall(*two_sum(high, low), radius + rounding)


@cache
def _build_exp_table() -> tuple[list[float], DoubleDouble]:
    """Return log(2) / 2^12 as three terms, and the exponentials of its multiples below log(2).

    The first two terms have 30 bits each.
    """
    with ctx.workprec(160):
        step = arb.const_log2() / 2**_EXP_TABLE_BITS
        table: BallArray = np.array([(step * index).exp() for index in range(2**_EXP_TABLE_BITS)])
        first = round(float(step) * 2**42) / 2**42
        second = round(float(step - first) * 2**73) / 2**73
        return [first, second, float(step - first - second)], DoubleDouble.from_balls(table)

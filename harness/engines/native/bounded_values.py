"""Exact values, each with a bound on its rounding error in a double-precision program."""

import math
from typing import NamedTuple

from flint import arb

from harness.data.table import FloatArray, Mask
from harness.engines.native.linalg.balls import round_to_double


class BoundedScalar(NamedTuple):
    """A single number at the working precision."""

    exact: arb
    rounding_error: float = 0.0

    def divide(self, divisor: arb | int) -> BoundedScalar:
        """Return this value and its error bound divided by `divisor`."""
        return BoundedScalar(self.exact / divisor, self.rounding_error / abs(float(divisor) or 1))

    def sqrt(self) -> BoundedScalar:
        """Return the square root, with the error bound propagated."""
        value, error = abs(round_to_double(self.exact)), self.rounding_error
        root_error = error and error / (math.sqrt(value + error) + math.sqrt(value))
        return BoundedScalar(self.exact.sqrt(), root_error)


class BoundedArray(NamedTuple):
    """A statistic's values, rounded to doubles.

    Attributes:
        values: The values.
        rounding_error: A bound on the error of a backward-stable method.
        labels: The name of each value, for a statistic by term or by pair.
        reason: Why values are undefined, if none of the catalogue's conditions is the cause.
        undefined_mask: The values to which `reason` applies.
        exact_only: The undefined values that are exact, although R cannot compute them.
        r_method_error: An error in addition to `rounding_error`, where R's method is less stable.
    """

    values: FloatArray | float
    rounding_error: FloatArray | float = 0.0
    labels: tuple[str, ...] = ()
    reason: str = ""
    undefined_mask: Mask | bool = True
    exact_only: Mask | bool = False
    r_method_error: FloatArray | float = 0.0


type ComputedStatistics = dict[str, BoundedScalar | BoundedArray]

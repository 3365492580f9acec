"""The rules by which two numbers agree, on which every comparison is built."""

import math
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from harness.errors import InvalidInputError

MAX_ABSOLUTE_GAP = 0.00005
SMALL_VALUE_THRESHOLD, SMALL_VALUE_RTOL = 0.1, 0.0005
LARGE_VALUE_RTOL = 1e-10  # exceeds MAX_ABSOLUTE_GAP above 500,000
SIX_DIGIT_RTOL = 1e-6
MAX_CORRECT_DIGITS = 15.0

type Numeric = NDArray[np.float64] | float


class Agreement(NamedTuple):
    """For each pair of values: whether they agree, and whether only the large-value rule holds."""

    is_match: NDArray[np.bool_]
    is_large_value_match: NDArray[np.bool_]


def check_agreement(
    first: ArrayLike, second: ArrayLike, rounding_error: ArrayLike = 0.0
) -> Agreement:
    """Return whether `first` and `second` agree to four decimals, elementwise.

    Values within `rounding_error` of zero count as zero. NaN agrees only with NaN, and an infinity
    only with itself.
    """
    a, b = np.asarray(first, dtype=float), np.asarray(second, dtype=float)
    with np.errstate(invalid="ignore", over="ignore"):
        gap = np.abs(a - b)
        size = np.maximum(np.abs(a), np.abs(b))
        has_enough_digits = (
            (size >= SMALL_VALUE_THRESHOLD)
            | (gap < SMALL_VALUE_RTOL * size)
            | (size <= rounding_error)
        )
        is_plain_match = (
            ((gap < MAX_ABSOLUTE_GAP) & has_enough_digits) | (a == b) | (np.isnan(a) & np.isnan(b))
        )
        is_relative_match = gap < LARGE_VALUE_RTOL * size
    return Agreement(is_plain_match | is_relative_match, is_relative_match & ~is_plain_match)


def is_rounding_difference(
    values: Numeric, exact: Numeric, rounding_error: Numeric
) -> NDArray[np.bool_]:
    """Return where `values` are within `rounding_error` of `exact`, and keep enough digits.

    Enough is six significant digits, or else four decimals.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        is_within_bound = np.abs(np.subtract(values, exact)) <= rounding_error
    is_match = check_agreement(values, exact, rounding_error).is_match & is_within_bound
    return np.asarray(is_match | is_rounded_to_six_digits(values, exact, rounding_error))


def is_rounded_to_six_digits(
    values: Numeric, exact: Numeric, rounding_error: Numeric
) -> NDArray[np.bool_]:
    """Return where `values` are within `rounding_error` of `exact`, and keep six digits."""
    with np.errstate(invalid="ignore", over="ignore"):
        max_gap = np.minimum(SIX_DIGIT_RTOL * np.abs(exact), rounding_error)
        return np.asarray(np.abs(np.subtract(values, exact)) <= max_gap)


@dataclass(frozen=True)
class Tolerance:
    """A user's rule of agreement: |gap| <= atol + rtol x |reference|."""

    rtol: float = 0
    atol: float = 0

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            is_number = isinstance(value, Real) and not isinstance(value, bool)
            if not (is_number and 0 <= value < math.inf):
                hint = f"`{name}` is a tolerance, such as 1e-8, and cannot name an R variable"
                raise InvalidInputError(
                    f"{name} must be a finite number, 0 or more, not {value!r:.60}", hint
                )

    @staticmethod
    def from_options(rtol: float | None, atol: float | None) -> Tolerance | None:
        """Return the tolerance, with 0 for an omitted `rtol` or `atol`; None for neither."""
        if rtol is None and atol is None:
            return None
        return Tolerance(0 if rtol is None else rtol, 0 if atol is None else atol)

    def __str__(self) -> str:
        return f"rtol={self.rtol:g}, atol={self.atol:g}"

    def is_within(self, values: ArrayLike, reference: ArrayLike) -> NDArray[np.bool_]:
        """Return where `values` match `reference`. NaN and infinities match only themselves."""
        with np.errstate(all="ignore"):
            return np.asarray(np.isclose(values, reference, self.rtol, self.atol, equal_nan=True))


class ExpectedValue(NamedTuple):
    """A published value. `half_unit` is how far it may lie from the value it was rounded from."""

    value: float
    text: str
    half_unit: float = 0.0

    @classmethod
    def from_decimal(cls, number: Decimal, text: str, *, about: bool = False) -> ExpectedValue:
        """Return the expected `number`, typed as `text`; with `about`, any value that rounds to it.

        Trailing zeros are significant: 1.000e-4 is not a rounding of 0.00015.
        """
        if about:
            return cls(
                float(number), text, float(Decimal(5).scaleb(_get_last_digit_exponent(number) - 1))
            )
        return cls(
            float(number), text, MAX_ABSOLUTE_GAP if _get_last_digit_exponent(number) >= -4 else 0.0
        )

    def is_met_by(self, value: float, rounding_error: float = 0.0) -> bool:
        """Return whether `value` agrees with this one, or rounds to it."""
        # A tie such as 0.03125 rounds either way, and its double may fall on either side.
        slack = 1e-9 * self.half_unit + 2 * math.ulp(self.value)
        gap = abs(value - self.value)
        if self.half_unit and gap <= self.half_unit + slack:
            return True
        if gap < LARGE_VALUE_RTOL * abs(value):  # the usual case, without NumPy's overhead
            return True
        return bool(check_agreement(self.value, value, rounding_error).is_match)


def _get_last_digit_exponent(number: Decimal) -> int:
    return int(number.as_tuple().exponent)


def count_correct_digits(values: ArrayLike, exact: ArrayLike) -> float:
    """Return the fewest significant digits that any of `values` shares with `exact`."""
    return float(compute_log_relative_errors(values, exact).min(initial=MAX_CORRECT_DIGITS))


def compute_log_relative_errors(values: ArrayLike, exact: ArrayLike) -> NDArray[np.float64]:
    """Return the correct digits of each of `values`, from 0 to 15; absolute where `exact` is 0."""
    actual, expected = np.asarray(values, dtype=float), np.asarray(exact, dtype=float)
    with np.errstate(all="ignore"):
        digits = -np.log10(np.abs(actual - expected) / np.where(expected == 0, 1, np.abs(expected)))
    digits = np.where(digits > 0, np.minimum(digits, MAX_CORRECT_DIGITS), 0.0)
    return np.asarray(np.where(np.isnan(actual) & np.isnan(expected), MAX_CORRECT_DIGITS, digits))

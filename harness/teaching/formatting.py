"""Number and list formatting for lessons."""

import math
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction


def format_decimal(value: float) -> str:
    """Return `value` to four decimals (significant digits if small), without trailing zeros."""
    if math.isnan(value):
        return "NA"
    if value == 0 or 0.1 <= abs(value) < 1e15:
        grouping = "," if abs(value) >= 1e5 else ""
        return f"{value + 0:{grouping}.4f}".rstrip("0").rstrip(".")
    digits = f"{value:.4g}"
    return f"{Decimal(digits):f}" if 1e-9 <= abs(value) < 1 else digits


def format_aligned_column(column: Iterable[float]) -> list[str]:
    """Return the values of `column` in one notation and with the same number of decimals."""
    values = [float(value) for value in column]
    finite_values = [value for value in values if math.isfinite(value)] or [0.0]
    max_magnitude = max(map(abs, finite_values))
    value_range = max(finite_values) - min(finite_values)
    if max_magnitude and not 1e-9 <= max_magnitude < 1e15:
        return [
            format_decimal(value) if math.isnan(value) else f"{value + 0:.3e}" for value in values
        ]
    # Use enough decimals to distinguish the values, and fewer for large magnitudes.
    exponent = math.floor(
        math.log10(value_range if value_range > 1e-12 * max_magnitude else max_magnitude or 1)
    )
    max_decimal_count = max(
        0, min(4, 7 - exponent), 2 - exponent, 3 - exponent if max_magnitude < 0.1 else 0
    )
    decimal_count = max(
        len(f"{value:.{max_decimal_count}f}".partition(".")[2].rstrip("0"))
        for value in finite_values
    )
    format_spec = f"z{',' if max_magnitude >= 1e5 else ''}.{decimal_count}f"
    return ["NA" if math.isnan(value) else format(value, format_spec) for value in values]


def format_mixed_scale_column(column: Iterable[float]) -> list[str]:
    """Return the values of `column` aligned, with four significant digits of even the smallest."""
    values = [float(value) for value in column]
    magnitudes = [abs(value) for value in values if value and math.isfinite(value)] or [1.0]
    decimal_count = max(4, 3 - math.floor(math.log10(min(magnitudes))))
    format_spec = f".{decimal_count}f" if decimal_count <= 8 and max(magnitudes) < 1e7 else ".4e"
    return ["NA" if math.isnan(value) else format(value + 0, format_spec) for value in values]


def find_simple_fraction(value: float) -> Fraction | None:
    """Return the fraction with a denominator up to 1000 that rounds to `value`, or None.

    A native value is correctly rounded, so such a fraction is taken to be its exact value. The
    result
    is also None if four decimals already represent `value` exactly.
    """
    if not math.isfinite(value) or round(value, 4) == value:
        return None
    fraction = Fraction(value).limit_denominator(1000)
    return fraction if float(fraction) == value and abs(fraction.numerator) < 1e7 else None


def join_with_and(items: Iterable[str]) -> str:
    """Return the non-empty `items` as a phrase such as "A, B and C"."""
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def format_noun_count(count: float, noun: str, plural: str = "") -> str:
    """Return `count` with `noun` or its `plural`, such as "1 row" or "1,200 rows"."""
    return f"{count:,.0f} {noun if count == 1 else plural or noun + 's'}"

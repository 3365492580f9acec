"""Sums keep their digits without a long double, whose width depends on the platform."""

import math
import re
from fractions import Fraction

import numpy as np
import pytest

from harness.data.summation import split_summands, sum_accurately, sum_arrays

from support import PROJECT_ROOT


def test_source_uses_no_long_double():
    pattern = re.compile(r"long_?double|longfloat|float(80|96|128)|dtype=.(g|f12|f16)\b", re.I)
    paths = list((PROJECT_ROOT / "harness").rglob("*.py"))
    assert len(paths) > 100
    assert [path.name for path in paths if pattern.search(path.read_text("utf-8"))] == []


@pytest.mark.parametrize("length", [0, 1, 200, 201, 16_384, 40_001])
@pytest.mark.parametrize("scale", [1e-290, 1, 1e280])
def test_sum_has_twenty_digits(length, scale):
    generator = np.random.default_rng(length)
    values = generator.normal(size=length) * 10.0 ** generator.integers(-6, 6, length) * scale
    exact = sum(map(Fraction, values.tolist()))
    total, remainder = sum_accurately(values)
    assert total == float(exact)
    assert abs(Fraction(total) + Fraction(remainder) - exact) <= abs(exact) / 10**20


@pytest.mark.parametrize("padding", [0, 500])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1e16, 1, -1e16], 1),
        ([math.inf, 1], math.inf),
        ([math.inf, -math.inf], math.nan),
        ([math.nan, 1], math.nan),
        ([1e308, 1e308], math.inf),
    ],
)
def test_sum_of_extreme_values(values, expected, padding):
    total, remainder = sum_accurately(np.array(values + [0.0] * padding))
    np.testing.assert_equal([total, remainder], [expected, 0])


def test_running_total_of_high_parts_is_exact():
    high, low = split_summands(np.full(100_000, 0.1))
    assert (high + low == 0.1).all()
    assert Fraction(high.cumsum()[-1]) == Fraction(high[0]) * len(high)


def test_sum_of_arrays_does_not_accumulate_rounding():
    assert sum_arrays(np.array([0.1, -0.7]) for _ in range(10_000)).tolist() == [1000, -7000]

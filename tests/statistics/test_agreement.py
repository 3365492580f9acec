import math

import pytest

from harness.casefile.assertions import parse_expected
from harness.errors import UNKNOWN_LOCATION
from harness.statistics.agreement import (
    check_agreement,
    count_correct_digits,
    is_rounding_difference,
)


@pytest.mark.parametrize(
    ("a", "b", "noise", "holds"),
    [
        (1.0, 1.000049, 0, True),
        (1.0, 1.000051, 0, False),
        (0.0, 0.00005, 1, False),
        (1.000049, 1.000051, 0, True),  # rounding first would part these
        (0.99996, 1.00004, 0, False),  # and join these
        (0.1, 0.09995001, 0, True),
        (0.01, 0.0100049, 0, True),
        (0.01, 0.0100051, 0, False),
        (1999 * 2.0**-30, 2000 * 2.0**-30, 0, False),
        (8.1e-7, 1.01e-6, 0, False),
        (0.0, 0.0, 0, True),
        (0.0, 1e-17, 0, False),
        (0.0, 1e-17, 1e-17, True),
        (-1e-17, 1e-14, 1e-15, False),
        (0.0, 0.001, 1.0, False),
        (1e-6, 1.5e-6, 8e-7, False),  # the bound is for values that are zero, not for gaps
        (4e5, 4e5 + 6e-5, 0, False),
        (5e11, 5e11 + 49, 0, True),
        (5e11, 5e11 + 51, 0, False),
        (1e10, 1e10 - 1, 0, False),
        (5e11, -5e11, 0, False),
        (math.nan, math.nan, 0, True),
        (math.nan, 0.0, 1, False),
        (math.inf, 1e308, 0, False),
        (math.inf, math.inf, 0, True),
        (math.inf, -math.inf, 0, False),
    ],
)
def test_agreement_rule_accepts_four_decimals(a, b, noise, holds):
    assert check_agreement(a, b, noise).is_match == check_agreement(b, a, noise).is_match == holds


def test_large_value_rule_is_flagged_only_when_needed():
    assert check_agreement(
        [5e11, 5e11, 5e11], [5e11, 5e11 + 1, 6e11]
    ).is_large_value_match.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("text", "value", "holds"),
    [
        ("0.0123", 0.012349, True),
        ("0.01230", 0.012349, False),
        ("1.000e-4", 0.0001488, False),
        ("0.0001", 0.0001488, True),
        ("0.0123", 0.012351, False),
        ("0.01231", 0.012349, False),
        ("0.0312", 0.03125, True),
        ("0.0313", 0.03125, True),
        ("0.0123", 0.01235001, False),
        ("1.01", 1.0123, False),
        ("1.2e-6", 1.5e-6, False),
        ("125/3", 41.66667, True),
        ("1/300", 0.00336, False),
        ("about 23.27", 23.26601, True),
        ("about 23.27", 23.2649, False),
        ("about 23.270", 23.26601, False),
        ("about 1.2e-5", 1.24e-5, True),
        ("about 1.2e-5", 1.26e-5, False),
        ("about 123456789.12", 123456789.125, True),
        ("NA", math.nan, True),
        ("NA", 0.0, False),
        ("0", math.nan, False),
    ],
)
def test_expected_value_matches_its_rounding(text, value, holds):
    assert parse_expected(text, UNKNOWN_LOCATION).is_met_by(value) == holds


def test_an_expected_value_may_be_rounding_noise():
    assert parse_expected("1.7e-31", UNKNOWN_LOCATION).is_met_by(0.0, 1e-28)
    assert not parse_expected("1.7e-31", UNKNOWN_LOCATION).is_met_by(0.0)


@pytest.mark.parametrize(
    ("values", "exact", "digits"),
    [
        ([1.0], [1.0], 15),
        ([2.0, 100.1], [2.0, 100.0], 3),
        ([1e-9], [0.0], 9),
        ([50.0], [1.0], 0),
        ([math.nan, 1.01], [math.nan, 1.0], 2),
        ([math.nan], [1.0], 0),
    ],
)
def test_correct_digits_are_counted(values, exact, digits):
    assert count_correct_digits(values, exact) == pytest.approx(digits)


def test_nothing_counts_as_zero_by_default():
    assert not check_agreement(1e-9, 2e-9).is_match


def test_rounding_tie_matches_in_both_directions():
    for text in ("about 98765432.1", "about 98765432.2"):
        assert parse_expected(text, UNKNOWN_LOCATION).is_met_by(98765432.15)
    assert not parse_expected("about 0.1", UNKNOWN_LOCATION).is_met_by(0.15 + 2e-10)


@pytest.mark.parametrize(
    ("value", "exact", "bound", "holds"),
    [
        (1000.0009, 1000, 0.01, True),
        (1000.0011, 1000, 0.01, False),  # within the bound, but not six digits
        (1000.0009, 1000, 0.0008, False),  # six digits, but more than rounding
        (0.50004, 0.5, 0.01, True),
        (math.nan, 1, math.inf, False),
    ],
)
def test_rounding_difference_needs_six_digits(value, exact, bound, holds):
    assert is_rounding_difference(value, exact, bound) == holds

"""Each operation's ball contains FLINT's result, and is narrow."""

import operator

import numpy as np
import pytest
from flint import arb, ctx

from harness.engines.native.linalg.double_balls import DoubleBall
from harness.formula.precision import doubles_to_balls


def create_operand(seed, shape):
    rng = np.random.default_rng(seed)
    exact = doubles_to_balls(rng.normal(size=shape) * 10 ** rng.uniform(-2, 2, shape)) / arb(3)
    return exact, DoubleBall.of(exact)


def assert_encloses(actual, expected, max_radius):
    midpoints = doubles_to_balls(actual.high) + doubles_to_balls(actual.low)
    assert (abs(midpoints - expected) <= doubles_to_balls(actual.radius)).all()
    assert (actual.radius <= max_radius).all()


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_arithmetic_encloses_the_exact_result(operation):
    with ctx.workprec(300):
        (a, first), (b, second) = create_operand(1, 500), create_operand(2, 500)
        actual = operation(first, second)
        size = abs(actual.high) + abs(first.high) + abs(second.high)
        assert_encloses(actual, operation(a, b), 1e-29 * size)


@pytest.mark.parametrize("name", ["exp", "log", "sqrt"])
def test_function_encloses_the_exact_result(name):
    with ctx.workprec(300):
        exact = create_operand(3, 500)[0]
        exact = exact if name == "exp" else abs(exact)
        actual = getattr(DoubleBall.of(exact), name)()
        expected = np.array([getattr(each, name)() for each in exact])
        assert_encloses(actual, expected, 1e-26 * (abs(actual.high) + (name == "log")))


@pytest.mark.parametrize("inner_size", [1, 7, 256, 600])
def test_matrix_product_encloses_the_exact_result(inner_size):
    with ctx.workprec(300):
        (a, left), (b, right) = (
            create_operand(4, (4, inner_size)),
            create_operand(5, (inner_size, 3)),
        )
        size = abs(left.high).max() * abs(right.high).max() * inner_size
        assert_encloses(left @ right, a @ b, 1e-25 * size)
        size = abs(right.high).max() ** 2 * inner_size
        assert_encloses(right.transpose() @ right, b.T @ b, 1e-25 * size)
        assert_encloses(right.sum_rows(), b.sum(axis=0), 1e-28 * abs(right.high).sum(axis=0))


def test_exp_encloses_the_exact_result_over_the_range_of_doubles():
    with ctx.workprec(300):
        high = np.linspace(-600, 700, 2_001)
        argument = DoubleBall(high, high * 2.0**-54, np.zeros_like(high))
        exact = doubles_to_balls(argument.high) + doubles_to_balls(argument.low)
        actual = argument.exp()
        assert_encloses(actual, np.array([each.exp() for each in exact]), 1e-27 * actual.high)

"""An R² near 0 keeps its relative accuracy in every engine."""

import pytest

from support import get_engine_values, verify_with_live_r


@pytest.mark.live_r
@pytest.mark.parametrize("slope", [1e-5, 1e-6, 1e-7])
def test_tiny_r_squared_agrees(slope):
    x = [-3, -2, -1, 0, 1, 2, 3]
    noise = [1.3, -0.7, 0.4, 2.9, 0.4, -0.7, 1.3]  # symmetric, so uncorrelated with x
    y = [error + slope * value for value, error in zip(x, noise, strict=True)]
    result = verify_with_live_r(data={"x": x, "y": y}, formula="y ~ x")
    assert result.verdict == "agree", result.differences
    assert 0 < get_engine_values(result)["r_squared"] < 1e-9

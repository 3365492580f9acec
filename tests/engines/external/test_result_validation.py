"""The shapes in which an engine may return its values."""

import numpy as np
import pandas as pd
import pytest

from support import evaluate_in_r, fit_lm_qr, verify_with_live_r

pytestmark = pytest.mark.live_r

DATA = {
    "y": [4.1, 5.9, 5.2, 8.8, 7.4, 11.3, 9.6, 13.1],
    "x": [1.2, 2.0, 2.9, 3.7, 4.1, 5.6, 6.3, 7.0],
    "w": [1, 0, 2, 3, 1.5, 0, 4, 1],
}


def verify_values(values):
    keys = {"data": DATA, "formula": "y ~ x", "weights": "w"}
    return verify_with_live_r(**keys, engines=lambda _: values, in_process=True)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("hat_values", "hatvalues"),
        ("standardized_residuals", "rstandard"),
        ("studentized_residuals", "rstudent"),
        ("cooks_distance", "cooks.distance"),
        ("dffits", "dffits"),
    ],
)
def test_influence_may_omit_zero_weight_rows(name, function):
    values = np.array(evaluate_in_r(f"unname({function}(lm(y ~ x, weights = w)))", **DATA))
    assert values.shape == (6,)
    assert verify_values({name: values}).verdict == "agree"
    assert verify_values({name: values[::-1]}).verdict == "differ"
    assert "wrong shape" in str(verify_values({name: values[1:]}).errors[0])


def test_residuals_are_required_for_every_row():
    assert "wrong shape" in str(verify_values({"residuals": np.zeros(6)}).errors[0])


def test_duplicate_coefficient_name_is_error():
    def fit(problem):
        beta = fit_lm_qr(problem)["coefficients"]
        return {"coefficients": pd.Series([99, *beta], ["x", "(Intercept)", "x"])}

    result = verify_with_live_r(data=DATA, formula="y ~ x", engines=fit, in_process=True)
    assert result.verdict == "unverified"
    assert "a name twice" in str(result.errors[0])

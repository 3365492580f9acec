"""How external engines are resolved, what they receive, and what they may return."""

import sys
import time

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, Ridge

import harness

from support import (
    CASES_DIRECTORY,
    LEAF_CASE_YAML,
    SAMPLE_DATA,
    fit_lm_qr,
    get_engine_values,
    verify_with_live_r,
)

LINE_CASE = {"data": SAMPLE_DATA, "formula": "y ~ x"}
ENGINE_SOURCE = """
import numpy as np

def fit(problem):
    beta = np.linalg.lstsq(problem.X, problem.y)[0]
    errors = problem.y - problem.X @ beta
    return {"coefficients": beta, "residual_mse": errors @ errors / (len(errors) - len(beta))}
"""


@pytest.mark.live_r
@pytest.mark.subprocess
def test_correct_port_agrees_on_every_bundled_case():
    report = harness.verify(engines=fit_lm_qr, r="live")
    report.assert_agrees()
    offered = [case for case in report.cases if not case.not_offered]
    assert all("fit_lm_qr" in fit.engine_results for case in offered for fit in case.fits)


@pytest.mark.parametrize("name", ["mine:fit", "src/other.py:fit", "registered"])
def test_engine_resolves_by_module_file_or_entry_point(cli, write, tmp_path, name):
    write("mine.py", ENGINE_SOURCE)
    write("src/other.py", ENGINE_SOURCE)
    write("site/mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    write("site/mine-1.dist-info/entry_points.txt", "[r_parity.engines]\nregistered = port:fit\n")
    write("site/port.py", ENGINE_SOURCE)
    completed = cli(
        "run", write("leaf.yaml", LEAF_CASE_YAML), "--engine", name, PYTHONPATH=tmp_path / "site"
    )
    assert completed.returncode == 0
    assert completed.stdout.count("1.0123") == 4


@pytest.mark.parametrize("name", ["nosuch:fit", "os:nosuch", "os:sep", "sklean", "exits:fit", ":"])
def test_unloadable_engine_is_usage_error(cli, write, name):
    write("exits.py", "raise SystemExit(0)")
    assert cli("run", "-k", "leaf", "--engine", name).returncode == 2


@pytest.mark.live_r
def test_engine_receives_copy_of_model_data():
    calls = []

    def record_problem(problem):
        calls.append((problem, problem.X.copy(), problem.y.copy()))
        problem.X.iloc[:] = problem.y[:] = problem.weights[:] = 0
        return {"n": 12}

    case = {"formula": "y~g+m+I(2*m)", "weights": "w", "offset": "z", "subset": "x > 1.5"}
    case |= {"test": SAMPLE_DATA, "folds": [1, 2] * 8}
    result = verify_with_live_r(
        data=SAMPLE_DATA, **case, engines=[record_problem, fit_lm_qr], in_process=True
    )
    problem, x, y = calls[0]
    assert not result.errors
    assert {difference.off for difference in result.differences} == {("record_problem",)}
    assert list(x) == ["(Intercept)", "gBirch", "gcedar", "m", "I(2 * m)"]
    assert y.tolist() == problem.data["y"].tolist() == SAMPLE_DATA["y"][2:6] + SAMPLE_DATA["y"][7:]
    assert problem.offset.tolist() == problem.data["z"].tolist()
    assert list(problem.data["g"].cat.categories) == ["ash", "Birch", "cedar"]
    assert problem.formula == "y ~ g + m + I(2 * m)"
    assert (len(problem.test.y), [len(held_out.y) for _, held_out in problem.folds]) == (14, [6, 7])


@pytest.mark.live_r
@pytest.mark.subprocess
@pytest.mark.parametrize(
    ("returned", "expected_message"),
    [
        (None, "returned nothing"),
        ({}, "returned nothing"),
        (1.5, "not a dict"),
        ({"MSE": 1}, "did you mean 'mse'?"),
        ({"mse": [1, 2]}, "wrong shape"),
        ({"mse": "1.5"}, "not numeric"),
        ({"coefficients": [1, 2, 3]}, "wrong shape"),
        ({"coefficients": np.ones((2, 1))}, "wrong shape"),
        ({"residuals": 0.0}, "wrong shape"),
        ({"test_mse": 1.0}, "declined every case"),
    ],
)
def test_invalid_return_value_is_error(returned, expected_message):
    report = harness.verify(**LINE_CASE, engines=lambda _: returned)
    assert report.exit_status == 3
    assert expected_message in report.to_text()


@pytest.mark.live_r
@pytest.mark.subprocess
@pytest.mark.parametrize("returned", [{"r_squared": 1.0}, {"anova_ss": {}}])
def test_run_is_unverified_when_no_value_is_compared(returned):
    report = harness.verify(data={"y": [2, 2, 2]}, formula="y ~ 1", engines=lambda _: returned)
    assert report.exit_status == 3


@pytest.mark.live_r
@pytest.mark.subprocess
def test_series_values_are_matched_by_name():
    exact = get_engine_values(verify_with_live_r(**LINE_CASE))["coefficients"]
    assert (
        verify_with_live_r(
            **LINE_CASE, engines=lambda _: {"coefficients": pd.Series(exact)[::-1]}
        ).verdict
        == "agree"
    )
    assert verify_with_live_r(**LINE_CASE, engines=lambda _: {"mse": None}).verdict == "differ"


@pytest.mark.live_r
@pytest.mark.subprocess
@pytest.mark.parametrize("fault", [lambda: 1 / 0, lambda: sys.exit(0), lambda: time.sleep(60)])
def test_fault_affects_only_its_case(fault):
    def fit(problem):
        return fault() if len(problem.y) == 10 else fit_lm_qr(problem)

    report = harness.verify(CASES_DIRECTORY / "tutorials", engines=fit, timeout=6)
    assert [case.name for case in report.cases if case.verdict != "agree"] == [
        "Leaf weight on thickness"
    ]
    assert report.exit_status == 3


@pytest.mark.live_r
@pytest.mark.subprocess
def test_run_is_unverified_only_when_every_case_is_declined():
    def fit(problem):
        if problem.weights is not None:
            raise harness.Unsupported("no weights")
        return fit_lm_qr(problem)

    report = harness.verify(CASES_DIRECTORY / "weights", CASES_DIRECTORY / "missing", engines=fit)
    assert report.agrees
    assert "fit declined: no weights" in report.to_text()
    assert harness.verify(CASES_DIRECTORY / "weights", engines=fit).exit_status == 3


class UnweightedRegressor:
    def fit(self, x, y):
        self.beta = np.linalg.lstsq(np.c_[np.ones(len(x)), x], y)[0]

    def predict(self, x):
        return self.beta[0] + x @ self.beta[1:]


@pytest.mark.live_r
@pytest.mark.subprocess
def test_regressor_class_is_compared_or_declines_weights():
    case = {"weights": "w", "offset": "z", "test": SAMPLE_DATA, "folds": "h"}
    result = verify_with_live_r(
        data=SAMPLE_DATA, formula="y ~ 0 + x + g", **case, engines=LinearRegression
    )
    assert result.verdict == "agree"
    assert {"coefficients", "test_mse", "cv_mse"} <= get_engine_values(
        result, "LinearRegression"
    ).keys()
    assert verify_with_live_r(**LINE_CASE, engines=Ridge).verdict == "differ"
    assert "mse" in get_engine_values(
        verify_with_live_r(**LINE_CASE, engines=UnweightedRegressor), "UnweightedRegressor"
    )
    assert (
        "sample_weight"
        in verify_with_live_r(**LINE_CASE, weights="w", engines=UnweightedRegressor).declined[
            "UnweightedRegressor"
        ]
    )


@pytest.mark.live_r
@pytest.mark.parametrize(
    "terms", ["x * g", "factor(k) + b", "log(x) + I(z^2):h", "bs(x, df = 4)", "I(x > 5)", "`a b`"]
)
def test_formula_engine_differs_only_in_criteria_and_term_order(terms):
    data = SAMPLE_DATA | {
        "g": [label.lower() for label in SAMPLE_DATA["g"]],
        "a b": SAMPLE_DATA["z"],
    }
    result = verify_with_live_r(data=data, formula=f"y ~ {terms}", engines="statsmodels-formula")
    assert not result.errors
    reordered = ["anova_ss"] * (terms == "x * g")  # patsy puts factors first
    assert [each.statistic for each in result.differences] == ["aic", "bic", *reordered]

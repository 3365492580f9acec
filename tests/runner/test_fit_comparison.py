"""No alarm where no one is at fault, and no pass for a mistake that four decimals would hide."""

import numpy as np
import pytest

import harness

from support import (
    SAMPLE_DATA,
    evaluate_in_r,
    fit_lm_qr,
    get_cause_texts,
    get_engine_values,
    verify_with_live_r,
)

pytestmark = pytest.mark.live_r


def generate_ill_conditioned_cases(count):
    rng = np.random.default_rng(5)
    for _ in range(count):
        n = int(rng.integers(20, 300))
        year, net = rng.integers(1950, 2021, n), rng.uniform(50, 9e4, n).round(2)
        data = {
            "year": year,
            "lat": rng.uniform(47.2, 47.8, n).round(4),
            "lon": rng.uniform(-122.4, -121.9, n).round(3),
            "price": (3e5 + 2e3 * (year - 1980) + rng.normal(0, 1e5, n)).round(-2),
            "net": net,
            "gross": (net * 1.19).round(2),
        }
        for formula in ("price ~ year + I(year^2)", "price ~ lat * lon + I(lat^2)", "gross ~ net"):
            yield {"data": data, "formula": formula}


@pytest.mark.subprocess
def test_lost_digits_agree_and_are_reported():
    results = [
        verify_with_live_r(**case, engines=fit_lm_qr) for case in generate_ill_conditioned_cases(10)
    ]
    assert {result.verdict for result in results} == {"agree"}
    assert any("lost digits: R" in note for result in results for note in result.fits[0].notes)


@pytest.mark.subprocess
def test_the_normal_equations_still_differ_on_such_data():
    def normal_equations(problem):
        x = problem.X.to_numpy()
        return {"coefficients": np.linalg.inv(x.T @ x) @ (x.T @ problem.y)}

    result = verify_with_live_r(
        **list(generate_ill_conditioned_cases(1))[1], engines=normal_equations
    )
    assert "the normal equations" in get_cause_texts(result)[0]


def test_an_expected_value_may_come_from_an_r_that_lost_digits():
    case = list(generate_ill_conditioned_cases(1))[2]
    f = get_engine_values(verify_with_live_r(**case), "r")["f_statistic"]
    assert verify_with_live_r(**case, expect={"f_statistic": f}).verdict == "agree"
    assert verify_with_live_r(**case, expect={"f_statistic": f * 1.00001}).verdict == "differ"


def test_trailing_zeros_of_expected_value_are_significant():
    data = {"x": [1, 2, 3, 4, 5, 6], "y": [0.011, 0.035, 0.018, 0.052, 0.041, 0.066]}
    verdicts = {
        typed: verify_with_live_r(
            data=data, formula="y ~ x", expect={"residual_mse": typed}
        ).verdict
        for typed in ("1.000e-4", "1.488e-4")
    }
    assert verdicts == {"1.000e-4": "differ", "1.488e-4": "agree"}


HARTNAGEL = {"data": "carData::Hartnagel", "formula": "mtheft ~ year + I(year^2) + I(year^3)"}


def create_polynomial_engine(columns):
    def fit(problem):
        x = np.vander(problem.X["year"] - 1950, columns)
        return {"sse": np.linalg.lstsq(x, problem.y)[1][0]}

    return fit


@pytest.mark.subprocess
@pytest.mark.parametrize(("columns", "verdict"), [(4, "agree"), (3, "agree"), (2, "differ")])
def test_engine_is_compared_on_its_own_columns_at_aliasing_tolerance(columns, verdict):
    result = verify_with_live_r(**HARTNAGEL, engines=create_polynomial_engine(columns))
    assert result.verdict == verdict
    assert any("keeps I(year^3)" in note for note in result.fits[0].notes)


def test_at_the_tolerance_what_r_prints_may_be_expected():
    assert verify_with_live_r(**HARTNAGEL, expect={"df_residual": 30}).verdict == "agree"
    assert verify_with_live_r(**HARTNAGEL, expect={"df_residual": 29}).verdict == "differ"


@pytest.mark.subprocess
def test_far_from_the_tolerance_keeping_a_column_differs():
    assert (
        verify_with_live_r(**HARTNAGEL, tol=1e-6, engines=create_polynomial_engine(4)).verdict
        == "differ"
    )


def test_only_what_depends_on_rs_inexact_contrasts_is_undefined():
    case = {"data": "datasets::ChickWeight", "formula": "weight ~ Time + Chick"}
    report = harness.verify(**case, r="live")
    assert report.agrees
    (result,) = report.to_dict()["cases"]
    assert "contr.poly" in result["undefined"]["coefficients"]
    coefficients = result["engines"]["r"]["values"]["coefficients"]
    assert coefficients["Chick^49"] is None
    assert coefficients["Time"] == pytest.approx(8.7152, abs=5e-5)
    assert verify_with_live_r(**case, expect={"coefficients": {"Chick^10": 1}}).verdict == "differ"
    assert (
        not verify_with_live_r(**case, factors={"Chick": {"ordered": False}})
        .fits[0]
        .reference.quantities["coefficients"]
        .undefined_reason
    )


@pytest.fixture(scope="module")
def many_rows():
    rng = np.random.default_rng(6)
    x = rng.normal(size=100_000)
    return {"data": {"x": x, "y": x + rng.normal(size=len(x))}, "formula": "y ~ x"}


@pytest.mark.subprocess
@pytest.mark.parametrize(
    ("mse", "verdict"),
    [
        (lambda sse, n: sse / n, "agree"),
        (lambda sse, n: round(sse / n, 4), "agree"),
        (lambda sse, n: float(np.float32(sse / n)), "agree"),
        (lambda sse, n: sse / (n - 1), "differ"),
    ],
    ids=["right", "rounded", "single", "n - 1"],
)
def test_a_small_mistake_differs_within_four_decimals(many_rows, mse, verdict):
    def fit(problem):
        return {"mse": mse(np.linalg.lstsq(problem.X, problem.y)[1][0], len(problem.y))}

    result = verify_with_live_r(**many_rows, engines=fit)
    assert result.verdict == verdict
    assert all("divided by n - 1" in cause for cause in get_cause_texts(result))


def test_influence_may_be_listed_without_the_rows_of_weight_zero():
    case = {"data": SAMPLE_DATA, "formula": "y ~ x", "weights": "w"}
    short = evaluate_in_r(
        "hatvalues(lm(y ~ x, weights = w))", **{n: SAMPLE_DATA[n] for n in "xyw"}
    ).tolist()
    full = [*short[:2], "NA", *short[2:6], "NA", *short[6:]]
    for values in (short, short[:5], full, full[:5]):
        assert verify_with_live_r(**case, expect={"hat_values": values}).verdict == "agree"
    assert verify_with_live_r(**case, expect={"hat_values": short[::-1]}).verdict == "differ"

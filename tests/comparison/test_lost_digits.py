"""Data so ill-conditioned that R loses the digits of some statistics, or of the whole fit."""

import numpy as np
import pytest

from support import evaluate_in_r, get_cause_texts, get_engine_values, verify_with_live_r

pytestmark = pytest.mark.live_r

LONGLEY = {"data": "datasets::longley", "vcov": "HC1", "in_process": True}
CURVED = "Employed ~ Year + I(Year^2) + GNP"


def compute_robust_errors(problem, *, corrects=True):
    q, r = np.linalg.qr(problem.X.to_numpy())
    influences = np.linalg.solve(r, q.T * (problem.y - q @ (q.T @ problem.y)))
    factor = len(q) / (len(q) - len(r)) if corrects else 1
    return {"robust_std_errors": np.sqrt(factor * np.square(influences).sum(axis=1))}


def compute_uncorrected_errors(problem):
    return compute_robust_errors(problem, corrects=False)


def test_case_agrees_when_only_r_loses_digits():
    printed = evaluate_in_r(f"sqrt(diag(sandwich::vcovHC(lm({CURVED}, datasets::longley), 'HC1')))")
    expect = {"robust_std_errors": [f"about {each:.7g}" for each in printed]}
    result = verify_with_live_r(
        **LONGLEY, formula=CURVED, expect=expect, engines=compute_robust_errors
    )
    assert result.verdict == "agree", result.differences
    assert result.fits[0].coverage["compute_robust_errors"].compared_counts == {
        "robust_std_errors": 4
    }
    assert any("lost digits: R" in note and "not compared" in note for note in result.fits[0].notes)


def test_mistake_is_a_difference_when_r_loses_digits():
    result = verify_with_live_r(**LONGLEY, formula=CURVED, engines=compute_uncorrected_errors)
    assert result.verdict == "differ"
    assert not result.fits[0].reference.quantities["robust_std_errors"].undefined_reason
    wrong = {"robust_std_errors": {"(Intercept)": 30000}}
    assert verify_with_live_r(**LONGLEY, formula=CURVED, expect=wrong).verdict == "differ"


def test_no_value_is_skipped_when_r_keeps_its_digits():
    result = verify_with_live_r(**LONGLEY, formula="Employed ~ .", also=["vif"])
    assert result.verdict == "agree"
    assert not any(each.undefined_reason for each in result.fits[0].reference.quantities.values())


def test_large_vifs_agree():
    result = verify_with_live_r(
        **LONGLEY, formula="Employed ~ Year * Population * GNP", also=["vif"]
    )
    assert result.verdict == "agree", result.differences
    exact = get_engine_values(result)["vif"]
    assert get_engine_values(result, "statsmodels")["vif"] == pytest.approx(exact, rel=1e-8)


@pytest.mark.parametrize("step", [600, 60, 10])
def test_external_engine_is_compared_with_exact_value_when_r_loses_digits(step):
    sales = [31, 35, 34, 41, 47, 46, 55, 61, 60, 72, 80, 83]
    data = {"t": [1_700_000_000 + step * index for index in range(12)], "sales": sales}
    case = {"data": data, "formula": "sales ~ t", "vcov": "HC1", "tol": 1e-9, "in_process": True}
    assert verify_with_live_r(**case, engines=compute_robust_errors).verdict == "agree"
    result = verify_with_live_r(**case, engines=compute_uncorrected_errors)
    assert get_cause_texts(result) == ["compute_uncorrected_errors matches HC0 in place of HC1"]
    assert result.differences[0].additional_count == 1


def generate_collinear_data(relative_noise):
    generator = np.random.default_rng(1)
    x, noise = generator.normal(5, 2, 30).round(2), generator.normal(size=30)
    return {"x": x, "z": x * (1 + relative_noise * noise), "y": generator.poisson(np.exp(0.3 * x))}


def test_glm_is_unverified_when_r_loses_the_deviance():
    data = generate_collinear_data(0)
    data["z"] = 1e-7 * np.random.default_rng(2).normal(size=30).round(2)
    data["total"] = data["x"] + data["z"]
    result = verify_with_live_r(data=data, formula="y ~ x + total + z", family="poisson")
    assert result.verdict == "unverified"
    assert "parity with R cannot be shown: R gives deviance as" in result.errors[0].message


def test_lm_is_unverified_when_r_loses_the_mse_unless_an_engine_differs():
    case = {"data": generate_collinear_data(1e-14), "formula": "y ~ x + z", "tol": 1e-16}
    result = verify_with_live_r(**case)
    assert result.verdict == "unverified"
    exact = get_engine_values(result)["mse"]
    assert f"the exact value is {exact:.10g}" in result.errors[0].message
    verdicts = [
        verify_with_live_r(**case, engines=lambda _, mse=mse: {"mse": mse}, in_process=True).verdict
        for mse in (exact, exact * 30 / 27)
    ]
    assert verdicts == ["unverified", "differ"]


@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ 0 + x + z"])
def test_case_agrees_with_a_note_when_r_loses_coefficients_but_not_the_deviance(formula):
    data = generate_collinear_data(1e-10)
    result = verify_with_live_r(data=data, formula=formula, family="poisson")
    assert result.verdict == "agree"
    assert any("R misses four decimals in coefficients" in note for note in result.fits[0].notes)


def test_almost_perfect_fit_agrees_although_r_loses_the_mse():
    result = verify_with_live_r(data=generate_collinear_data(1e-13), formula="z ~ x")
    assert result.verdict == "agree"
    assert any("R misses four decimals in mse" in note for note in result.fits[0].notes)

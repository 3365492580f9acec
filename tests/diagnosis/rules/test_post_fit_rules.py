"""The causes that are assigned to statsmodels' default post-fit statistics."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.outliers_influence import OLSInfluence

from support import SAMPLE_DATA, get_cause_texts, verify_with_live_r

pytestmark = [pytest.mark.live_r, pytest.mark.subprocess]

TABLE = pd.DataFrame({name: SAMPLE_DATA[name] for name in "yxzkb"}).assign(
    n=np.round(SAMPLE_DATA["y"])
)
X = sm.add_constant(TABLE[["x", "z"]].to_numpy())
NEW, NEW_X = {"x": [2, 9], "z": [1, 3], "k": [2, 5]}, np.array([[1, 2, 1], [1, 9, 3.0]])
OLS, SMALL = sm.OLS(TABLE.y, X).fit(), sm.OLS(TABLE.y, X[:, :2]).fit()
WLS = sm.WLS(TABLE.y, X, TABLE.k).fit()
POISSON = sm.GLM(TABLE.n, X, sm.families.Poisson(), exposure=TABLE.k).fit(tol=1e-12)
LOGIT = sm.GLM(TABLE.b, X, sm.families.Binomial()).fit(tol=1e-12)
COUNTS = {"formula": "n ~ x + z", "family": "poisson", "offset": "log(k)"}
INTERVALS = OLS.get_prediction(NEW_X).summary_frame()

MISTAKES = {
    "a confidence interval for a prediction": ({}, "prediction_low", INTERVALS.mean_ci_lower),
    "a prediction interval for a confidence": ({}, "mean_high", INTERVALS.obs_ci_upper),
    "the level ignored": ({"level": 0.9}, "prediction_low", INTERVALS.obs_ci_lower),
    "the wrong level: 90%": ({}, "conf_low", OLS.conf_int(0.1)[0].to_numpy()),
    "without the offset or exposure": (COUNTS, "predictions", POISSON.predict(NEW_X)),
    "the link scale": (COUNTS, "predictions", NEW_X @ POISSON.params + np.log(NEW["k"])),
    "the linear predictor": (COUNTS, "fitted", np.log(POISSON.mu)),
    "internal for external": ({}, "studentized_residuals", OLSInfluence(OLS).resid_studentized),
    "external for internal": (
        {},
        "standardized_residuals",
        OLSInfluence(OLS).resid_studentized_external,
    ),
    "without the weights": (
        {"weights": "k"},
        "cooks_distance",
        OLSInfluence(WLS).cooks_distance[0],
    ),
    "Pearson residuals": (
        COUNTS,
        "standardized_residuals",
        POISSON.get_influence().resid_studentized,
    ),
    "not studentised": ({}, "breusch_pagan", het_breuschpagan(OLS.resid, X, robust=False)[0]),
    "the F form": ({}, "breusch_pagan_p", het_breuschpagan(OLS.resid, X)[3]),
    "the wrong order": ({"versus": "y ~ x"}, "nested_statistic", SMALL.compare_f_test(OLS)[0]),
    "likelihood-ratio": ({"versus": "y ~ x"}, "nested_p_value", OLS.compare_lr_test(SMALL)[1]),
    "accuracy": (
        {"formula": "b ~ x + z", "family": "binomial"},
        "error_rate",
        np.mean((LOGIT.mu > 0.5) == TABLE.b),
    ),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_post_fit_mistake_is_named(cause):
    keys, statistic, value = MISTAKES[cause]
    case = {"data": TABLE, "formula": "y ~ x + z", "predict": NEW} | keys

    def fit(problem):
        return {statistic: value}

    fit.families = "all"
    result = verify_with_live_r(**case, engines=fit)
    (text,) = get_cause_texts(result)
    assert cause in text
    assert "several" not in text


def test_engine_must_return_a_value_for_each_new_row():
    case = {"data": TABLE, "formula": "y ~ x + z", "predict": NEW}
    complete = verify_with_live_r(
        **case, engines=lambda problem: {"prediction_low": INTERVALS.obs_ci_lower}
    )
    assert complete.verdict == "agree"
    truncated = verify_with_live_r(**case, engines=lambda problem: {"predictions": [1.0]})
    assert "2 values by new row" in str(truncated.errors[0])


def test_predictions_for_only_the_complete_rows_agree():
    def fit(problem):
        return {"predictions": problem.predict.X @ np.linalg.lstsq(problem.X, problem.y)[0]}

    new_rows = {"x": [1, None, 3], "z": [2, 2, 5]}
    assert (
        verify_with_live_r(data=TABLE, formula="y ~ x + z", predict=new_rows, engines=fit).verdict
        == "agree"
    )

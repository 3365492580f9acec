"""statsmodels' default post-fit calls are compared, and each difference is diagnosed."""

import pytest

from support import SAMPLE_DATA, verify_with_live_r

pytestmark = pytest.mark.live_r

COUNT_DATA = SAMPLE_DATA | {"y": [1, 4, 0, 3, 9, 2, 5, 14, 3, 8, 21, 6, 11, 30, 9, 25]}
NEW_ROWS = {"x": [2, 9], "z": [1, 3], "k": [2, 5]}


def verify_formula_engine(**case):
    case = {"data": SAMPLE_DATA, "formula": "y ~ x + z"} | case
    result = verify_with_live_r(**case, engines="statsmodels-formula")
    causes = {d.statistic: cause for d in result.differences for cause in d.causes}
    assert [cause.text for cause in causes.values() if len(cause.rule_names) != 1] == []
    return result.fits[0].engine_results["statsmodels-formula"].quantities, causes


def test_only_information_criteria_differ_on_unweighted_model():
    actual, causes = verify_formula_engine(also="all", predict=NEW_ROWS, versus="y ~ x", level=0.9)
    assert set(causes) == {"aic", "bic"}
    expected_names = (
        "anova_ss type2_p type3_ss vif dffits prediction_low nested_p_value breusch_pagan conf_low"
    )
    assert set(expected_names.split()) < set(actual)


@pytest.mark.parametrize("contrasts", ["sum", "helmert", "poly"])
def test_contrast_columns_get_r_names(contrasts):
    _, causes = verify_formula_engine(formula="y ~ k", factors={"k": {"contrasts": contrasts}})
    assert set(causes) == {"aic", "bic"}


@pytest.mark.parametrize(
    ("case", "statistic", "expected_cause"),
    [
        ({"formula": "y ~ x + z + I(x + z)"}, "anova_ss", "aliased columns counted"),
        ({"weights": "k", "also": ["dffits"]}, "dffits", "influence without the weights"),
        ({"weights": "w", "predict": NEW_ROWS}, "prediction_low", "zero weights counted"),
        ({"vcov": {"type": "HC1", "cluster": "g"}}, "robust_p_values", "normal distribution"),
        ({"data": COUNT_DATA, "family": "poisson", "vcov": "HC3"}, "robust_std_errors", "HC0"),
        (
            {"data": COUNT_DATA, "family": "poisson", "offset": "log(k)", "predict": NEW_ROWS},
            "predictions",
            "without the offset",
        ),
        (
            {"data": COUNT_DATA, "family": "negative.binomial(2)", "predict": NEW_ROWS},
            "prediction_se",
            "dispersion fixed at 1",
        ),
        (
            {"family": 'Gamma(link = "log")', "also": ["hat_values"]},
            "cooks_distance",
            "observed information",
        ),
    ],
)
def test_post_fit_difference_has_named_cause(case, statistic, expected_cause):
    assert expected_cause in verify_formula_engine(**case)[1][statistic].text

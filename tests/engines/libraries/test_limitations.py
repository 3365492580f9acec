"""An adapter declines only a library's known limits. Any other exception is a crash."""

from unittest import mock

import numpy as np
import pytest
from formulaic.errors import FactorEvaluationError

import harness
from harness.engines.libraries import limitations

from support import SAMPLE_DATA, verify_with_live_r

pytestmark = pytest.mark.live_r

FORMULAIC = "harness.engines.libraries.formulaic:fit"
PROBIT = {"formula": "b ~ x", "family": 'binomial(link = "probit")'}
SINGULAR_MATRIX_ERROR = np.linalg.LinAlgError("Singular matrix")


@pytest.mark.parametrize("error_type", [ValueError, ZeroDivisionError, np.linalg.LinAlgError])
@pytest.mark.parametrize(
    ("engine", "target"),
    [
        ("harness.engines.libraries.numpy:fit", "numpy.linalg.lstsq"),
        ("harness.engines.libraries.scipy:fit", "scipy.stats.linregress"),
        ("sklearn", "sklearn.linear_model.LinearRegression.fit"),
        ("sklearn.linear_model:LinearRegression", "sklearn.linear_model.LinearRegression.fit"),
        ("statsmodels-formula", "statsmodels.formula.api.ols"),
        ("statsmodels-formula", "statsmodels.stats.anova.anova_lm"),
    ],
)
def test_unknown_exception_is_crash(engine, target, error_type):
    with mock.patch(target, side_effect=error_type("a regression")):
        result = verify_with_live_r(
            data=SAMPLE_DATA, formula="y ~ x", engines=engine, in_process=True
        )
    assert (result.exit_status, result.declined) == (3, {})
    assert f"{error_type.__name__}: a regression" in str(result.crashes[engine])


@pytest.mark.parametrize(
    ("formula", "is_declined"),
    [("y ~ x * g", False), ("y ~ log(x) + poly(z, 2)", False), ("y ~ pmin(x, 5)", True)],
)
def test_formulaic_declines_only_r_specific_syntax(formula, is_declined):
    with mock.patch("formulaic.model_matrix", side_effect=FactorEvaluationError("refused")):
        result = verify_with_live_r(
            data=SAMPLE_DATA, formula=formula, engines=FORMULAIC, in_process=True
        )
    assert (bool(result.declined), bool(result.crashes)) == (is_declined, not is_declined)


@pytest.mark.parametrize(("terms", "is_declined"), [("x", False), ("x + I(2 * x)", True)])
def test_limitation_matches_only_applicable_problem(terms, is_declined):
    case = PROBIT | {"data": SAMPLE_DATA, "formula": f"b ~ {terms}"}
    with mock.patch("statsmodels.formula.api.probit", side_effect=SINGULAR_MATRIX_ERROR):
        result = verify_with_live_r(**case, engines="statsmodels-formula")
    assert (bool(result.declined), bool(result.crashes)) == (is_declined, not is_declined)


@pytest.mark.parametrize(
    "case",
    [
        {"formula": "y ~ 0 + x", "also": "all"},
        {"formula": "y ~ 0 + g", "also": "all"},
        {"formula": "y ~ x", "versus": "y ~ 0"},
        {"formula": "y ~ g * h * x * z", "also": "all"},
        {"formula": "y ~ x", "vcov": {"type": "HC1", "cluster": ["g", "h"]}},
    ],
)
def test_statistic_unavailable_in_statsmodels_is_not_crash(case):
    result = verify_with_live_r(data=SAMPLE_DATA, **case, engines="statsmodels-formula")
    assert not result.crashes
    assert "coefficients" in result.fits[0].engine_results["statsmodels-formula"].quantities


@pytest.mark.parametrize(
    ("family", "response", "expected"),
    [
        ("binomial", [0, 0, 0, 1, 1, 1], True),
        ("binomial", [0, 0, 1, 1, 1, 1], True),
        ("binomial", [0, 1, 0, 1, 0, 1], False),
        ("poisson", [0, 0, 0, 0, 0, 4], True),
        ("poisson", [0, 0, 0, 0, 2, 4], False),
    ],
)
def test_separation_is_detected(family, response, expected):
    results = []

    def fit(problem):
        results.append(limitations.is_separated(problem))
        raise harness.Unsupported("only inspected")

    fit.families = "all"
    data = {"x": [1e6, 2e6, 3e6, 3e6, 5e6, 6e6], "y": response}
    verify_with_live_r(data=data, formula="y ~ x", family=family, engines=fit, in_process=True)
    assert results == [expected]

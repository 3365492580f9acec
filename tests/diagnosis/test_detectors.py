"""Differences that no listed mistake covers get a true cause from the generic detectors."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import linalg, stats
from sklearn import linear_model, preprocessing

import harness
from harness.engines.r import engine as r_engine

from support import get_cause_texts, verify_with_live_r

pytestmark = [pytest.mark.live_r, pytest.mark.filterwarnings("ignore")]


def generate_data(row_count=30):
    generator = np.random.default_rng(3)
    x, z, noise = generator.normal(size=(3, row_count)).round(2)
    index = np.arange(row_count)
    columns = {
        "x": x,
        "z": z + 4,
        "dose": index % 4 + 1,
        "unit": np.array(list("abcde"))[index // 6],
    }
    columns |= {
        "y": (9 + 2 * x - z + index // 6 + noise).round(2),
        "b": 1 * (x - z + 2 * noise > 0),
    }
    return pd.DataFrame(columns).assign(note=np.where(index % 7 == 2, np.nan, 1))


DATA = generate_data()
LOGIT = {"formula": "b ~ x + z", "family": "binomial"}
PANEL = {"formula": "y ~ x + z + unit", "vcov": {"type": "HC1", "cluster": "unit"}}
ALIASED = {"formula": "y ~ x + z + I(x + z)"}


def run_engine(compute_values, **keys):
    def fit(problem):
        return compute_values(problem)

    fit.families = "all"
    case = {"data": DATA, "formula": "y ~ x + z"} | keys
    return harness.verify(**case, engines=fit, in_process=True, r="live")


def fit_model(problem, rows=slice(None), x=None, y=None, **options):
    x, y = problem.X.to_numpy() if x is None else x, problem.y if y is None else y
    if problem.family:
        return sm.GLM(y[rows], x[rows], sm.families.Binomial()).fit(tol=1e-12)
    return sm.OLS(np.asarray(y)[rows], np.asarray(x)[rows]).fit(**options)


def change_result(name, attribute, change):
    return lambda p: {name: change(getattr(fit_model(p), attribute))}


def refit(**options):
    return lambda p: {"coefficients": fit_model(p, **options).params}


def fit_formula(formula):
    return lambda p: {"coefficients": sm.OLS.from_formula(formula, DATA).fit().params}


def fit_estimator(estimator, transform=np.asarray):
    def fit(problem):
        estimator.fit(transform(problem.X.iloc[:, 1:]), problem.y)
        return {"coefficients": np.append(estimator.intercept_, estimator.coef_)}

    return fit


def fit_within(problem):
    columns = DATA[["y", "x", "z"]]
    centered = columns - columns.groupby(DATA.unit).transform("mean")
    groups = {"groups": DATA.unit.factorize()[0]}
    result = sm.OLS(centered.y, centered[["x", "z"]]).fit(cov_type="cluster", cov_kwds=groups)
    return {"robust_std_errors": result.bse, "r_squared": result.rsquared}


def select_within(name):
    return lambda p: {name: fit_within(p)[name], "absorbed": ["(Intercept)", "unit"]}


def compute_p_values(problem, df):
    return {"p_values": 2 * stats.t.sf(np.abs(fit_model(problem).tvalues), df)}


def compute_matrix_root_errors(problem):
    result = fit_model(problem)
    return {"std_errors": linalg.sqrtm(result.normalized_cov_params * result.ssr / 30).diagonal()}


def fit_aliased_with_clusters(problem):
    result = fit_model(problem, cov_type="cluster", cov_kwds={"groups": DATA.unit.factorize()[0]})
    return {"robust_std_errors": result.bse}


def compute_sequential_squares(*orders):
    """Return an engine that takes the sum of squares of x, then of z, from each of `orders`."""
    tables = [sm.stats.anova_lm(sm.OLS.from_formula(f"y ~ {x}", DATA).fit()) for x in orders]
    return lambda p: {"anova_ss": [tables[0].sum_sq["x"], tables[-1].sum_sq["z"]]}


def compute_f_test(statistic, p_value, smaller_formula, df):
    large = sm.OLS.from_formula("y ~ x + z", DATA).fit()
    f = (sm.OLS.from_formula(smaller_formula, DATA).fit().ssr - large.ssr) / df / large.mse_resid
    return lambda p: {statistic: f, p_value: stats.f.sf(f, df, 27)}


X = sm.add_constant(DATA[["x", "z"]].to_numpy())
FAULTS = {
    "R's coefficients times 0.5": (LOGIT, change_result("coefficients", "params", lambda b: b / 2)),
    "R's std_errors times 1.3": ({}, change_result("std_errors", "bse", lambda s: 1.3 * s)),
    "equals √(n / (n - 1))": (
        LOGIT,
        change_result("std_errors", "bse", lambda s: s * (30 / 29) ** 0.5),
    ),
    "25 degrees of freedom (n - k - 2), where R has 27": (
        {},
        change_result("std_errors", "bse", lambda s: s * (27 / 25) ** 0.5),
    ),
    "times 100, for x only": (
        {},
        change_result("coefficients", "params", lambda b: b * [1, 100, 1]),
    ),
    "in reverse order": ({}, change_result("coefficients", "params", np.flip)),
    "in another order": ({}, change_result("coefficients", "params", lambda b: np.roll(b, 1))),
    "the exponential of R's coefficients": (LOGIT, change_result("coefficients", "params", np.exp)),
    "the square of R's std_errors": ({}, change_result("std_errors", "bse", np.square)),
    "the square root of R's r_squared": ({}, change_result("r_squared", "rsquared", np.sqrt)),
    "R's adj_r_squared in place of r_squared": (
        {},
        change_result("r_squared", "rsquared_adj", float),
    ),
    "R's std_errors of z, for x only": (
        {},
        change_result("std_errors", "bse", lambda s: s[[0, 2, 2]]),
    ),
    "rounded to 2 decimals": ({}, change_result("coefficients", "params", lambda b: b.round(2))),
    "as in R's extractAIC": (
        {},
        change_result("aic", "ssr", lambda sse: 30 * np.log(sse / 30) + 6),
    ),
    "with 0 in place of NA, for I(x + z) only": (
        ALIASED,
        lambda p: {"coefficients": [*fit_model(p, x=X).params, 0]},
    ),
    "12 degrees of freedom, where R has 27": ({}, lambda p: compute_p_values(p, 12)),
    "29 degrees of freedom (n - 1), where R uses the normal": (
        LOGIT,
        lambda p: compute_p_values(p, 29),
    ),
    "matrix root, not the roots of its diagonal; and also that value times": (
        {},
        compute_matrix_root_errors,
    ),
    "robust errors in place of the usual ones: HC3": (
        {},
        change_result("std_errors", "HC3_se", np.array),
    ),
    "absorbed effects not counted: k in (n - 1) / (n - k) is 2, not 7": (
        PANEL,
        select_within("robust_std_errors"),
    ),
    "the within R²": (PANEL, select_within("r_squared")),
    "where R gives NA; and also that value times 1.01905": (
        PANEL | ALIASED,
        fit_aliased_with_clusters,
    ),
    "where unit is 'b'": ({}, refit(rows=(DATA.unit != "b").to_numpy())),
    "where z is at least": (LOGIT, refit(rows=(DATA.z < 5).to_numpy())),
    "lack a value in a column that the model does not use": (
        {},
        refit(rows=DATA.note.notna().to_numpy()),
    ),
    "4 of 30 (rows 4, 9, 18, 23)": ({}, refit(rows=np.delete(np.arange(30), [3, 8, 17, 22]))),
    "another response in one row: 99.5 in row 8,": (
        {},
        refit(y=DATA.y.mask(DATA.index == 7, 99.5)),
    ),
    "another response in one row: 1 in row 3, where the case has 0": (
        LOGIT,
        refit(y=DATA.b.mask(DATA.index == 2, 1).to_numpy()),
    ),
    "the range -1 to 1": (
        {"formula": "y ~ z + I(z^2)"},
        lambda p: {"coefficients": np.polynomial.Polynomial.fit(DATA.z, DATA.y, 2).coef},
    ),
    "the terms in another order: z + x": ({}, compute_sequential_squares("z + x")),
    "each main effect's sum of squares alone": ({}, compute_sequential_squares("x", "z")),
    "3 degrees of freedom in F's numerator, where R has 2": (
        {},
        compute_f_test("f_statistic", "f_p_value", "y ~ 1", 3),
    ),
    "2 in F's numerator, where R has 1": (
        {"versus": "y ~ x"},
        compute_f_test("nested_statistic", "nested_p_value", "y ~ x", 2),
    ),
    "a factor used as numbers": ({"formula": "y ~ factor(dose)"}, fit_formula("y ~ dose")),
    "numbers used as a factor: dose": ({"formula": "y ~ dose"}, fit_formula("y ~ C(dose)")),
    "a term left out: z": ({}, fit_formula("y ~ x")),
    "log(y) in place of y": ({}, refit(y=np.log(DATA.y))),
    "log10(z) in place of log(z)": (
        {"formula": "y ~ x + log(z)"},
        refit(x=np.column_stack([X[:, :2], np.log10(DATA.z)])),
    ),
    "an L1 penalty (lasso): 12 Σ|β|": ({}, fit_estimator(linear_model.Lasso(0.2, tol=1e-10))),
    "covers the intercept": (
        LOGIT,
        fit_estimator(linear_model.LogisticRegression(solver="liblinear")),
    ),
    "the SD with divisor n; and also an L2 penalty": (
        {},
        fit_estimator(linear_model.Ridge(5), preprocessing.scale),
    ),
}


@pytest.mark.parametrize("phrase", FAULTS)
def test_uncatalogued_fault_gets_its_cause(phrase):
    keys, compute_values = FAULTS[phrase]
    (cause,) = set(get_cause_texts(run_engine(compute_values, **keys).cases[0]))
    assert phrase in cause
    assert "either" not in cause


def test_two_mistakes_that_cancel_on_a_correct_element_are_not_named():
    # With weights, no rule gives these sums. They differ from type II's by a constant.
    def fit(problem):
        results = (sm.WLS(DATA.y, X[:, [0, i]], DATA.dose).fit() for i in (1, 2))
        return {"anova_ss": [each.ess for each in results]}

    (cause,) = get_cause_texts(run_engine(fit, weights="dose").cases[0])
    assert "no known mistake: 1 of 2 values (z)" in cause


def test_rule_must_reproduce_a_tiny_p_value_too():
    data = DATA.assign(y=DATA.y + DATA.z)

    def fit(problem):
        p_values = 2 * stats.norm.sf(np.abs(fit_model(problem).tvalues))
        assert p_values.min() < 1e-8 < 0.01 < p_values.max()
        return {"p_values": p_values + 1e-9}

    (cause,) = get_cause_texts(run_engine(fit, data=data).cases[0])
    assert cause.endswith("in place of t; and also that value plus 1e-09")


def test_free_ratio_is_not_combined_with_a_rule_that_only_rescales():
    for factor in np.linspace(0.99, 0.996, 4):
        expect = {"std_errors": (factor * OLS.bse.to_numpy()).round(4).tolist()}
        result = verify_with_live_r(data=DATA, formula="y ~ x + z", expect=expect)
        assert not any("and also" in text for text in get_cause_texts(result))


def test_another_weight_for_one_row_is_not_named_as_another_response():
    weights = np.where(DATA.index == 7, 2.7, 1)
    report = run_engine(
        lambda p: {"coefficients": sm.WLS(DATA.y, X, weights).fit().params.to_numpy()}
    )
    (cause,) = get_cause_texts(report.cases[0])
    assert "no known mistake" in cause


@pytest.mark.parametrize(("start", "noun"), [(0, "test rows"), (20, "hold-out rows")])
def test_fitted_rows_are_not_called_hold_out_rows(start, noun):
    test = DATA[start : start + 10]
    errors = test.y - sm.OLS.from_formula("y ~ x + z", DATA[:20]).fit().predict(test)
    report = run_engine(lambda p: {"test_mse": errors @ errors}, data=DATA[:20], test=test)
    (cause,) = report.cases[0].differences[0].causes
    assert f"the {noun}' SSE never divided" in cause.text
    assert cause.rule_names == (("the hold-out rows' SSE never divided",),)


def test_small_sample_option_is_named_only_for_the_statistics_that_it_changes():
    def fit(problem):
        dummies = sm.OLS.from_formula("y ~ x + z + unit", DATA)
        groups = {"groups": DATA.unit.factorize()[0], "df_correction": False}
        result = dummies.fit(cov_type="cluster", cov_kwds=groups, use_t=True)
        return {"robust_std_errors": result.bse[-2:], "robust_p_values": result.pvalues[-2:]}

    fit.models = ["fixed_effects"]
    keys = PANEL | {"formula": "y ~ x + z | unit"}
    result = verify_with_live_r(data=DATA, **keys, engines=fit, in_process=True)
    causes = {each.statistic: each.causes[0].text for each in result.differences}
    assert "K.fixef: full" in causes["robust_std_errors"]
    assert "t.df" not in causes["robust_std_errors"]
    assert "t.df: conventional" in causes["robust_p_values"]


@pytest.mark.parametrize("keys", [{}, LOGIT, {"formula": "y ~ x"}])
@pytest.mark.parametrize("seed", range(4))
def test_random_error_gets_no_cause(keys, seed):
    def fit(problem):
        result = fit_model(problem)
        noise = np.random.default_rng(seed).normal(1, 0.1, len(result.params))
        return {"coefficients": result.params * noise, "n": 30}

    (cause,) = get_cause_texts(run_engine(fit, **keys).cases[0])
    assert cause.startswith("fit matches no known mistake: all ")
    assert "its minimum" in cause
    assert cause.endswith("it agrees on n")


def test_statistics_that_follow_from_a_wrong_one_are_folded():
    def fit(problem):
        result = fit_model(problem)
        errors = result.bse * [1.1, 1.2, 1.4]
        t = result.params / errors
        p_values = 2 * stats.t.sf(np.abs(t), 27)
        return {"std_errors": errors, "t_values": t, "p_values": p_values, "r_squared": 0.123}

    report = run_engine(fit)
    sources = {each.statistic: each.follows_from for each in report.cases[0].differences}
    assert sources == {
        "r_squared": "",
        "std_errors": "",
        "t_values": "std_errors",
        "p_values": "std_errors",
    }
    assert "and what follows from std_errors: t_values, p_values" in report.to_text()
    assert "! t_values" not in report.to_text()
    assert "! t_values" in report.to_text(verbose=True)


@pytest.mark.parametrize("factors", [1.3, 1.01, [1.01, 1.02]])
def test_large_error_is_not_attributed_to_conditioning(factors):
    data = DATA.assign(x=1_700_000_000 + 3600 * DATA.index)

    def fit(problem):
        errors = np.linalg.norm(np.linalg.inv(np.linalg.qr(problem.X).R), axis=1)
        return {
            "std_errors": errors
            * stats.linregress(DATA.index, DATA.y).stderr
            * DATA.index.to_numpy().std()
            * 30**0.5
            * factors
        }

    (cause,) = get_cause_texts(run_engine(fit, data=data, formula="y ~ x").cases[0])
    assert f"{np.max(factors):g}" in cause
    assert "conditioning" not in cause


def test_weighted_gamma_likelihood_is_attributed_to_the_weights():
    case = {"data": DATA, "formula": "y ~ x", "weights": "dose", "family": 'Gamma(link = "log")'}
    result = verify_with_live_r(**case, engines="statsmodels-formula", in_process=True)
    (difference,) = (each for each in result.differences if each.statistic == "log_likelihood")
    assert "where R's count rows; and also the likelihood at Pearson's" in difference.causes[0].text


OLS = sm.OLS(DATA.y, X).fit()
EXPECTED_VALUES = {
    "R's coefficients in reverse order": {"coefficients": OLS.params.to_numpy()[::-1]},
    "R's std_errors times 1.3": {"std_errors": 1.3 * OLS.bse.to_numpy()},
    "as when the first row is read as the header": {
        "coefficients": sm.OLS(DATA.y[1:], X[1:]).fit().params
    },
    "R's adj_r_squared in place of r_squared": {"r_squared": OLS.rsquared_adj},
}


@pytest.mark.parametrize("phrase", EXPECTED_VALUES)
def test_uncatalogued_expected_value_gets_its_cause(phrase):
    expect = {
        name: np.array(each).round(6).tolist() for name, each in EXPECTED_VALUES[phrase].items()
    }
    (cause,) = set(
        get_cause_texts(verify_with_live_r(data=DATA, formula="y ~ x + z", expect=expect))
    )
    assert phrase in cause


@pytest.mark.parametrize(
    ("name", "change", "phrase"),
    [
        ("sigma", lambda value: 2 * value, "R matches the exact sigma times 2"),
        ("sigma", lambda value: 1.2345 * value, "1.2345 times the exact value"),
        ("aic", lambda value: value - 2, "without σ, which the exact fit counts"),
    ],
)
def test_cause_names_the_exact_value_when_r_differs(monkeypatch, name, change, phrase):
    unpack_quantities = r_engine._unpack_quantities

    def unpack_with_error(*arguments):
        quantities = unpack_quantities(*arguments)
        return quantities | {
            name: replace(quantities[name], values=change(quantities[name].values))
        }

    monkeypatch.setattr(r_engine, "_unpack_quantities", unpack_with_error)
    (cause,) = get_cause_texts(verify_with_live_r(data=DATA, formula="y ~ x + z"))
    assert phrase in cause
    assert "R's" not in cause


def test_statistic_of_a_wrong_fit_is_not_blamed_on_conditioning():
    generator = np.random.default_rng(0)
    x, z = generator.normal(size=(2, 100_000)).round(3)
    data = {"x": 1e6 + x, "z": z, "y": generator.gamma(2, np.exp(0.3 * x) / 2)}

    def fit_with_uneven_weights(problem):
        centres, family = np.array([0, 1e6, 0]), sm.families.Gamma(sm.families.links.Log())
        y, centred = np.asarray(problem.y), problem.X.to_numpy() - centres
        weights = 1 + 1e-3 * np.sin(np.arange(len(y)))
        fit = sm.GLM(y, centred, family, var_weights=weights).fit(tol=1e-13)
        coefficients = fit.params - [fit.params @ centres, 0, 0]
        return {"coefficients": coefficients, "pearson_chi2": fit.pearson_chi2}

    report = run_engine(fit_with_uneven_weights, data=data, family="Gamma(log)")
    assert report.exit_status == 1
    assert "conditioning" not in report.to_text(verbose=True)


def test_reference_is_not_attributed_to_r_where_r_loses_the_same_digits():
    data = {"x": [1, 2, 3, 4, 5], "y": [2, 4, 8, 16, 32.00001]}
    case = {"data": data, "formula": "y ~ x", "family": "quasipoisson"}
    text = run_engine(lambda _: {"deviance": 5.3677e-13}, **case).to_text()
    assert "times the exact value" in text

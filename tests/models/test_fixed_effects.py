"""Fixed effects and instruments: the three engines, native's digits, errors and causes."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import harness
from harness.casefile.reader import build_case
from harness.engines.external.messages import build_program_request
from harness.engines.external.problem import Problem
from harness.engines.native.engine import fit_native
from harness.engines.native.linalg import absorption
from harness.engines.native.models.fixed_effects import fit as native_fit
from harness.engines.statsmodels.engine import StatsmodelsEngine
from harness.engines.statsmodels.models import fixed_effects as statsmodels_fit
from harness.errors import InvalidInputError, ModelFitError
from harness.formula.prepare import build_prepared_model
from harness.statistics.agreement import count_correct_digits

from support import evaluate_in_r, get_engine_values, to_plain_values, verify_with_live_r


def generate_panel(row_count=120):
    generator = np.random.default_rng(1)
    panel = pd.DataFrame(generator.normal(size=(row_count, 6)), columns=list("xzvuoe"))
    panel = panel.assign(
        firm=generator.integers(1, 16, row_count),
        year=generator.integers(1, 7, row_count),
        site=generator.integers(1, 10, row_count),
        g=generator.choice(list("abc"), row_count),
        w=generator.uniform(0.5, 1.5, row_count),
        k=generator.poisson(np.exp(panel.x / 2 + 1)),
        b=generator.binomial(1, 1 / (1 + np.exp(-panel.x))),
        p=panel.z + panel.v + panel.e / 2 + generator.normal(size=row_count),
    )
    return panel.assign(
        y=panel.x + panel.p + panel.firm / 5 + panel.e,
        sector=panel.firm // 3,
        split_year=panel.year + 10 * (panel.firm > 7),  # not connected with `firm`
        owner=np.r_[100_000, 100_000, 200_000, panel.firm[3:]],  # has a singleton
        region=np.r_[np.nan, np.nan, panel.site[2:]],
    ).round(3)


PANEL = generate_panel()


def cluster_by(*names):
    return {"type": "HC1", "cluster": list(names)}


def prepare_model(formula, data=PANEL, **keys):
    return build_prepared_model(build_case({"data": data, "formula": formula, **keys}).models[""])


def compute_native_values(formula, data=PANEL, **keys):
    return to_plain_values(fit_native(prepare_model(formula, data, **keys)))


MODELS = [
    ("y ~ x + z | firm + year", {"vcov": cluster_by("firm"), "hypothesis": "x = z"}),
    ("y ~ x + g | firm + year + site", {"vcov": cluster_by("firm", "year"), "offset": "o"}),
    ("y ~ 1 | firm + year", {}),
    ("y ~ poly(x, 2) + g | firm", {"factors": {"g": {"contrasts": "sum"}}}),
    ("y ~ x + sector + I(2 * x) + z | firm", {"vcov": "HC1", "weights": "w * (site != 2)"}),
    ("y ~ I(x^2) + z^2 | owner + g^year", {"vcov": cluster_by("g")}),
    ("y ~ x | firm + sector", {"vcov": cluster_by("sector")}),
    ("y ~ x | firm + split_year", {"ssc": {"K.exact": True}}),
    ("y ~ x | owner", {"fixef_rm": "none", "ssc": {"K.adj": False, "t.df": 7}}),
    ("y ~ x + z + v + u + o | firm", {"vcov": cluster_by("g", "year"), "ssc": {"G.adj": False}}),
    ("y ~ scale(x) + factor(site) | firm", {"subset": "z > 0"}),
    ("y ~ x | firm + year | p + u ~ z + v + o", {"vcov": cluster_by("site")}),
    ("log(k) ~ x | (firm + year) | p ~ log(w * (year != 2)) + z", {"vcov": cluster_by("region")}),
    ("y ~ x | 0 + firm", {"offset": "log(k)", "vcov": cluster_by("region", "firm")}),
    ("y ~ 0 + x | p ~ z + v", {"vcov": "HC0"}),
    ("y ~ 1 | p ~ z", {}),
    ("k ~ x | firm", {"family": "poisson", "subset": "k > 0", "offset": "log(k)"}),
    ("k ~ x | firm + year", {"family": "poisson", "weights": "w", "vcov": {"cluster": "firm"}}),
    ("b ~ x + z | firm", {"family": "binomial", "vcov": "HC1", "hypothesis": "x = 1"}),
]


@pytest.mark.live_r
@pytest.mark.parametrize(("formula", "keys"), MODELS)
def test_engines_agree_with_each_other_and_with_the_default_call(formula, keys):
    result = verify_with_live_r(data=PANEL, formula=formula, also=["all", "correlations"], **keys)
    assert result.verdict == "agree", (result.errors, result.differences)
    assert "family" in keys or "by default" not in "".join(result.fits[0].notes)


@pytest.mark.live_r
def test_values_equal_a_plain_call_of_feols():
    code = """
    data <- data.frame(y, x, p, z, v, owner, year)
    fit <- fixest::feols(y ~ x | owner + year | p ~ z + v, data, notes = FALSE)
    tests <- fixest::fitstat(fit, ~ wr2 + ivf1.stat + wh.stat + sargan.stat)
    unname(c(fixest::coeftable(fit, ~owner)[, c(1, 2, 4)], unlist(tests), nobs(fit)))
    """
    names = ["y", "x", "p", "z", "v", "owner", "year"]
    expected = evaluate_in_r(code, **{name: PANEL[name].to_numpy() for name in names})
    values = compute_native_values("y ~ x | owner + year | p ~ z + v", vcov=cluster_by("owner"))
    columns = ("coefficients", "robust_std_errors", "robust_p_values")
    actual = [values[column][name] for column in columns for name in ("fit_p", "x")]
    actual += [values["within_r_squared"], values["first_stage_f"]["p"], values["wu_hausman"]]
    assert [*actual, values["sargan"], values["n"]] == pytest.approx(expected, rel=1e-6)


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("formula", "keys", "note"),
    [
        ("y ~ x | firm | p ~ z + v", {"weights": "w"}, "leaves the weights out"),
        ("y ~ x | firm | p ~ z", {"vcov": cluster_by("firm")}, "degrees of freedom from `vcov`"),
        ("I(y / 1e10) ~ x | firm + year", {"offset": "o / 1e10", "also": "all"}, "stops early"),
        ("y ~ x | p ~ z + v", {"offset": "o", "weights": "w", "also": "all"}, "adds the offset"),
        ("y ~ 0 + x | p ~ z", {"offset": "o", "vcov": "HC1"}, "adds the offset"),
        ("y ~ x | I(p + 1e4) ~ z + v", {}, "prints coefficients[(Intercept)]"),
        ("y ~ I(x / 1e6) + z | firm", {}, "prints coefficients[I(x/1e+06)] as nan"),
    ],
)
def test_verdict_is_on_the_exact_fit_where_the_default_call_differs(formula, keys, note):
    result = verify_with_live_r(data=PANEL, formula=formula, **keys)
    assert result.verdict == "agree"
    assert note in "".join(result.fits[0].notes)


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("formula", "row_count"), [("y ~ 1 | firm + g^year | x ~ z", 7), ("y ~ 1 | x ~ z", 3)]
)
def test_wu_hausman_is_undefined_only_without_degrees_of_freedom(formula, row_count):
    name = "wu_hausman"
    data = pd.DataFrame({"y": [2, 6, 9, 5, 4, 0, 9, 1], "x": [2, 3, 4, 4, 4, 8, 9, 7]}).assign(
        z=[7, 3, 8, 8, 7, 8, 9, 2], firm=list("44313141"), year=list("34443114"), g=list("cccccbbc")
    )
    saturated = verify_with_live_r(data=data[:row_count], formula=formula)
    assert saturated.verdict == "agree"
    reason = saturated.fits[0].reference.quantities[name].undefined_reason
    assert "no residual degrees of freedom" in reason

    keys = {"data": data[: row_count + 1], "formula": formula}
    exact = compute_native_values(**keys)[name]
    for factor, verdict in [(1, "agree"), (1.01, "differ")]:

        def fit(problem, value=factor * exact):
            return {name: value}

        fit.models = ["fixed_effects"]
        report = harness.verify(**keys, engines=fit, in_process=True, r="live")
        assert report.cases[0].verdict == verdict


@pytest.mark.live_r
def test_ivreg_conventions():
    keys = {"weights": "w", "vcov": cluster_by("firm", "year"), "conventions": "ivreg"}
    result = verify_with_live_r(data=PANEL, formula="y ~ x + g | p ~ z + v", also="all", **keys)
    assert result.verdict == "agree", (result.errors, result.differences)
    assert list(get_engine_values(result, "r")["coefficients"])[:3] == ["(Intercept)", "p", "x"]


@pytest.mark.parametrize(
    ("method", "digit_count"), [("balls", 15), ("dense", 12), ("lu", 12), ("cg", 12)]
)
@pytest.mark.parametrize(
    ("response", "keys"),
    [("y", {"weights": "w"}), ("k", {"family": "poisson"}), ("b", {"family": "binomial"})],
)
def test_native_has_the_digits_of_the_dummy_variable_fit(
    response, keys, method, digit_count, monkeypatch
):
    monkeypatch.setattr(native_fit, "MAX_BALL_CELLS", 50_000 * (method == "balls"))
    monkeypatch.setattr(absorption, "_MAX_FACTORIZED_LEVELS", 2_000 * (method != "cg"))
    if method in ("lu", "cg"):
        monkeypatch.setattr(absorption, "_MAX_DENSE_LEVELS", 0)
    formula = f"{response} ~ I(x + 1000) + z"
    keys = {"data": generate_panel(300), "vcov": "HC0", **keys}
    actual = compute_native_values(f"{formula} | firm + year", ssc={"K.adj": False}, **keys)
    expected = compute_native_values(f"{formula} + factor(firm) + factor(year)", **keys)
    for name in ("coefficients", "robust_std_errors"):
        exact = [expected[name][label] for label in actual[name]]
        assert count_correct_digits(list(actual[name].values()), exact) >= digit_count, name
    assert count_correct_digits(actual["mse"], expected["mse"]) >= digit_count


@pytest.mark.parametrize("max_multiplications", [0, 10**9], ids=["lsmr", "pseudoinverse"])
def test_statsmodels_removes_effects_accurately_with_either_solver(
    max_multiplications, monkeypatch
):
    monkeypatch.setattr(statsmodels_fit, "_MAX_DENSE_MULTIPLICATIONS", max_multiplications)
    case = {"data": generate_panel(), "formula": "y ~ x + z | firm + year", "weights": "w"}
    prepared = build_prepared_model(build_case(case).models[""])
    actual, expected = StatsmodelsEngine().start_fit(prepared)(), fit_native(prepared)
    for name in ("coefficients", "std_errors"):
        values = actual.quantities[name].values, expected.quantities[name].values
        assert count_correct_digits(*values) >= 13, name


def test_effects_and_clusters_may_have_many_levels_in_a_long_chain():
    generator, rows = np.random.default_rng(2), np.arange(20_000)
    x = generator.normal(size=len(rows))
    data = pd.DataFrame({"x": x, "worker": rows // 8, "firm": (rows + 4) // 8})
    data["y"] = 3 * x + np.sin(data.worker) + np.sqrt(data.firm)
    values = compute_native_values("y ~ x | worker + firm", data, vcov=cluster_by("worker"))
    assert values["coefficients"]["x"] == pytest.approx(3, rel=1e-13)
    assert values["df_residual"] == 20_000 - 2_500 - 2_501


def test_rows_with_a_missing_cluster_or_an_infinite_value_are_dropped():
    prepared = prepare_model("log(k) ~ x | year", vcov=cluster_by("region"))
    expected = np.flatnonzero((PANEL.k > 0) & PANEL.region.notna())
    assert prepared.design.frame.row_indices.tolist() == expected.tolist()
    assert "2 rows dropped for a missing value in the cluster 'region'" in prepared.notes


def test_removal_of_perfectly_fitted_rows_is_recursive():
    data = {"k": [0, 0, 5, 1, 2, 3, 4], "a": list("aabbbcc"), "t": [1, 2, 1, 3, 4, 3, 4]}
    design = prepare_model("k ~ 1 | a + t", data, family="poisson").design
    assert design.frame.row_indices.tolist() == [3, 4, 5, 6]


@pytest.mark.parametrize(
    ("formula", "keys", "message"),
    [
        ("y ~ x > 0 | z > 0", {}, r"write a logical \"or\" as I\(a \| b\)"),
        ("y ~ m | f", {"data": PANEL.assign(m=PANEL.x > 0, f=PANEL.z > 0)}, r"write I\(m \| f\)"),
        ("y ~ x", {"versus": "y ~ b | k"}, r"write I\(a \| b\)"),
        ("y ~ x | firm | year", {}, "not a formula in fixest's syntax"),
        ("y ~ x | p ~ z | firm", {}, "not a formula in fixest's syntax"),
        ("y ~ x | firm[z]", {}, "for varying slopes"),
        ("y ~ x + p | x + z", {}, r"as y ~ x \| price ~ cost"),
        ("y ~ x + p | firm | p ~ z", {}, "'p' is both endogenous and an exogenous regressor"),
        ("y ~ x | firm | p ~ z + p", {}, "'p' is both endogenous and an instrument"),
        ("y ~ x | firm | y ~ z", {}, "also on the right"),
        ("y ~ x | firm", {"vcov": cluster_by("g^year")}, "cannot cross"),
        ("y ~ x | firm", {"vcov": "hetero"}, "write HC1"),
        ("y ~ x | firm", {"ssc": {"t.df": 0}}, "must be an integer >= 1"),
        ("y ~ x | firm", {"expect": {"sargan": 1}}, "instruments in its formula"),
        ("y ~ x | p ~ z", {"vcov": cluster_by("region"), "conventions": "ivreg"}, "is missing"),
        ("y ~ x + y | firm", {}, "also on the right"),
        ("y ~ . | firm", {}, "does not expand a dot"),
        ("y ~ x | frim", {}, "did you mean 'firm'"),
        ("y ~ x | e", {"subset": [1, 2, 3]}, "no rows are left"),
        ("y ~ x | firm", {"subset": "x > 99"}, "no complete rows"),
        ("y ~ x | firm", {"weights": "x"}, "not negative"),
        ("g ~ x | firm", {"family": "binomial"}, "one column of numbers"),
        ("k ~ x | p ~ z", {"family": "poisson"}, "instruments need a linear model"),
        ("k ~ x | firm", {"family": "Gamma"}, "must be poisson or binomial"),
        ("y ~ x | firm", {"vcov": "HC3"}, "is HC0 or HC1"),
        ("y ~ x | firm", {"ssc": {"K.fixef": "nested"}}, "did you mean 'nonnested'"),
        ("y ~ x | firm", {"folds": "g"}, "`folds` has no meaning"),
        ("y ~ x", {"ssc": {"K.adj": False}}, "`ssc` has no meaning"),
        ("y ~ x | firm", {"conventions": "ivreg"}, "needs instruments"),
    ],
)
def test_invalid_case_is_refused(formula, keys, message):
    with pytest.raises(InvalidInputError, match=message):
        prepare_model(formula, **keys)


@pytest.mark.parametrize(
    ("formula", "keys", "message"),
    [
        ("y ~ x | firm | p ~ sector", {}, "do not identify p"),
        ("k ~ x + I(k == 0 & x < 0) | firm", {"family": "poisson"}, "separation"),
    ],
)
def test_model_without_an_estimate_is_not_verified(formula, keys, message):
    with pytest.raises(ModelFitError, match=message):
        compute_native_values(formula, **keys)


def test_bar_inside_a_call_or_a_string_selects_lm():
    for formula in ("y ~ I(x > 0 | z > 0)", "y ~ x + factor(b, labels = c(')', '|')) # a | b"):
        assert prepare_model(formula).model.spec.name == "lm"


def test_problem_and_program_request_have_the_effects_and_instruments():
    prepared = prepare_model("y ~ x | owner + g^year | p ~ z + v")
    problem, request = Problem(prepared), build_program_request(prepared)
    rows = PANEL.iloc[problem.rows]
    assert 2 not in problem.rows
    assert problem.endogenous == request["endogenous"] == ["fit_p"]
    expected = (rows.g + "_" + rows.year.astype(str)).tolist()
    assert problem.fixed_effects["g^year"].tolist() == expected
    assert request["fixed_effects"]["g^year"] == expected
    assert problem.instruments.to_dict("list") == request["instruments"]
    assert request["instruments"] == rows[["z", "v"]].to_dict("list")
    request = build_program_request(prepare_model("y ~ x | 0"))
    assert [request[key] for key in ("fixed_effects", "instruments", "endogenous")] == [
        None,
        None,
        [],
    ]
    other = Problem(prepare_model("y ~ x"))
    assert (other.fixed_effects, other.instruments, other.endogenous) == (None, None, [])


def find_causes(values, formula, **keys):
    def fit(problem):
        return values

    fit.models = ["fixed_effects"]
    result = verify_with_live_r(data=PANEL, formula=formula, engines=fit, in_process=True, **keys)
    assert result.verdict == "differ"
    return [cause for each in result.differences for cause in each.causes]


def find_cause_names(values, formula, **keys):
    return {str(cause.rule_names or cause.name) for cause in find_causes(values, formula, **keys)}


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("mistake", "expected"),
    [
        ({"ssc": {"K.adj": False}}, "`K.adj: false`"),
        ({"ssc": {"K.fixef": "none"}}, "`K.fixef: none`"),
        ({"ssc": {"K.fixef": "full"}}, "`K.fixef: full`"),
        ({"ssc": {"G.adj": False}}, "`G.adj: false`"),
        ({"ssc": {"G.df": "conventional"}}, "`G.df: conventional`"),
        ({"ssc": {"t.df": "conventional"}}, "`t.df: conventional`"),
        ({"ssc": {"t.df": 999_999_999}}, "the normal distribution"),
        ({"vcov": "HC1"}, "the clusters ignored"),
        ({"vcov": cluster_by("site")}, "only one clustering"),
        ({"fixef_rm": "none"}, "singletons kept"),
        ({"formula": "y ~ x + z | owner"}, "a fixed effect left out"),
    ],
)
def test_other_convention_is_the_only_cause(mistake, expected):
    keys = {"formula": "y ~ x + z | owner + year", "vcov": cluster_by("owner", "site")}
    values = compute_native_values(**keys | mistake)
    names = ("n", "coefficients", "std_errors", "robust_std_errors", "robust_p_values")
    (cause,) = find_cause_names({name: values[name] for name in names}, **keys)
    assert expected in cause


@pytest.mark.live_r
def test_causes_of_shortcuts_with_instruments():
    formula = "y ~ x | firm | p ~ z + v"
    basis = np.column_stack([PANEL[["x", "z", "v"]], pd.get_dummies(PANEL.firm)]).astype(float)
    for regressor, expected in (
        (basis @ np.linalg.lstsq(basis, PANEL.p)[0], "the second stage's own residuals"),
        (PANEL.p, "the instruments ignored"),
    ):
        values = compute_native_values("y ~ fit_p + x | firm", PANEL.assign(fit_p=regressor))
        names = ["coefficients", "std_errors", "p_values", "sigma"]
        (cause,) = find_cause_names({name: values[name] for name in names}, formula)
        assert expected in cause


@pytest.mark.live_r
def test_wrong_df_is_relative_to_the_small_sample_rule():
    formula, vcov = "y ~ x + z | firm + year", cluster_by("firm")
    values = compute_native_values(formula, vcov=vcov)
    beta, errors = (pd.Series(values[name]) for name in ("coefficients", "robust_std_errors"))
    for factor, df, expected in (
        (1, 15, "15 degrees of freedom (G), where R has 14"),
        (np.sqrt(120 / 119), 14, "n - 1"),
    ):
        wrong = {
            "coefficients": beta,
            "robust_std_errors": errors * factor,
            "robust_p_values": pd.Series(
                2 * stats.t.sf(abs(beta / errors / factor), df), beta.index
            ),
        }
        (cause,) = {each.text for each in find_causes(wrong, formula, vcov=vcov)}
        assert expected in cause


@pytest.mark.live_r
def test_causes_of_other_first_stage_and_sargan():
    formula = "y ~ x | p ~ z + v"
    sargan = compute_native_values(formula)["sargan"]
    basis = PANEL[["z", "v"]].assign(one=1.0)
    fitted = basis @ np.linalg.lstsq(basis, PANEL.p)[0]
    beta = compute_native_values("y ~ fit_p + x", PANEL.assign(fit_p=fitted))["coefficients"]
    for wrong, expected in (
        ({"coefficients": beta}, "left out of the first stage"),
        ({"sargan": sargan * 117 / 120}, "n - K in place of n"),
        ({"sargan": sargan, "sargan_p": stats.chi2.sf(sargan, 2)}, "2 degrees of freedom"),
    ):
        (cause,) = find_causes(wrong, formula)
        assert expected in cause.text


@pytest.mark.live_r
def test_causes_of_other_r_squared_normalization_and_single_demeaning():
    formula = "y ~ x | firm + year"
    values = compute_native_values(formula, also="fixed_effect_estimates")
    effects = pd.Series(values["fixed_effect_estimates"])
    shifted = effects + effects["year.2"] * np.where(effects.index.str.startswith("firm"), 1, -1)
    columns = PANEL[["x", "y"]]
    means = sum(columns.groupby(PANEL[name]).transform("mean") for name in ("firm", "year"))
    x, y = (columns - means + columns.mean()).to_numpy().T
    for wrong, expected in (
        ({"r_squared": values["within_r_squared"]}, "the within R²"),
        ({"fixed_effect_estimates": shifted}, "another normalisation"),
        ({"coefficients": values["coefficients"], "aic": values["aic"] + 1e-3}, "an early stop"),
        ({"coefficients": [x @ y / (x @ x)]}, "subtracted once"),
    ):
        (cause,) = find_cause_names(wrong, formula)
        assert expected in cause


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("library", "formula", "keys"),
    [
        ("pyfixest", "y ~ x | owner + year | u ~ z + v", {"vcov": cluster_by("owner")}),
        ("pyfixest", "k ~ x | firm", {"family": "poisson", "offset": "o", "rtol": 1e-3}),
        ("linearmodels", "y ~ x + z | firm + year", {}),
        ("linearmodels", "y ~ x | u ~ z", {"conventions": "ivreg", "vcov": "HC1"}),
    ],
)
def test_library_adapter_agrees(library, formula, keys):
    pytest.importorskip(library)
    report = harness.verify(
        data=PANEL, formula=formula, engines=library, in_process=True, r="live", **keys
    )
    report.assert_agrees()
    assert library in report.cases[0].fits[0].coverage


def test_negative_degrees_of_freedom_leave_sigma_undefined():
    data = {"y": [1, 2, 4, 8, 3, 9], "x": [1, 3, 2, 7, 4, 4], "a": list("aabbcc")}
    prepared = prepare_model("y ~ x + I(x^2) | a + b", data | {"b": list("uuvvww")})
    quantities = fit_native(prepared).quantities
    assert float(quantities["df_residual"]) < 0
    assert quantities["sigma"].is_undefined
    assert quantities["residual_mse"].rounding_error >= 0


@pytest.mark.live_r
@pytest.mark.parametrize("keys", [{}, {"weights": "x + 1"}])
def test_within_r_squared_is_compared_with_as_many_effect_parameters_as_rows(keys):
    data = {"y": [1, 3, 0, 7], "x": [1, 2, 0, 7], "firm": list("abba"), "year": list("uvuv")}
    formula = "y ~ x | firm + year + g"
    result = verify_with_live_r(data=data | {"g": list("cddc")}, formula=formula, **keys)
    assert result.verdict == "agree", (result.errors, result.differences)
    assert get_engine_values(result, "r")["within_r_squared"] == pytest.approx(1)

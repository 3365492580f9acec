"""Tests against real R 4.6, without any R package. `tox -e r46` installs it and runs them."""

import json
import shutil

import pytest
from codegen.notebook_support import execute_notebook
from codegen.script_support import assert_reproduces, run_python, run_r
from importer.conftest import run_import, verify_statements
from importer.replay_support import assert_derived_from

import harness
from harness.codegen.python_script import generate_python_script
from harness.codegen.r_script import generate_r_script
from harness.engines.r.discovery import Installation
from harness.engines.r.session import get_shared_session
from harness.runner.case_loading import load_case

from support import CASES_DIRECTORY, SAMPLE_DATA, get_engine_values

__all__ = ["run_import", "verify_statements"]

pytestmark = [pytest.mark.r46, pytest.mark.live_r]

BUNDLED_CASE = CASES_DIRECTORY / "glm/influence-by-r-version.yaml"
MODELS = [
    ("k ~ x + I(2 * x) + h", "poisson"),
    ("k ~ x", 'poisson(link = "sqrt")'),
    ("k ~ x + offset(z / 10)", "quasipoisson"),
    ("k ~ 0 + offset(z / 10)", "poisson"),
    ("k ~ 0 + offset(z / 10)", "quasipoisson"),
    ("cbind(k, 12 - k) ~ x", 'binomial(link = "probit")'),
    ("b ~ z + m", "quasibinomial"),
    ("y ~ x + g", "Gamma"),
    ("y ~ log(x)", "inverse.gaussian"),
    ("y ~ x", 'gaussian(link = "inverse")'),
]


@pytest.fixture(autouse=True)
def require_r_4_6():
    assert get_shared_session().get_version().startswith("4.6."), "run `tox -e r46`"


@pytest.mark.parametrize("weights", [{}, {"weights": "round(w)"}], ids=["plain", "weighted"])
@pytest.mark.parametrize(("formula", "family"), MODELS)
def test_influence_measures_agree(formula, family, weights):
    keys = {"data": SAMPLE_DATA, "formula": formula, "family": family, **weights}
    report = harness.verify(**keys, also="dffits", r="live")
    report.assert_agrees()
    assert "dffits" in get_engine_values(report.cases[0], "r")


@pytest.mark.parametrize(("formula", "family"), [MODELS[0], MODELS[5], MODELS[7]])
def test_exported_scripts_reproduce_influence_measures(formula, family):
    case = load_case({"data": SAMPLE_DATA, "formula": formula, "family": family}, ["dffits"])
    assert_reproduces(case, run_python(generate_python_script(case)))
    assert_reproduces(case, run_r(generate_r_script(case)), is_r=True)


def test_bundled_cases_agree_and_do_not_drift():
    """Those that need an R package fall back on their recordings."""
    report = harness.verify(CASES_DIRECTORY)
    report.assert_agrees()
    fits = {case.name: case.fits[0] for case in report.cases}
    assert {name: fit.drift for name, fit in fits.items() if fit.drift} == {}
    assert fits[BUNDLED_CASE.stem].engine_results["r"].version.startswith("4.6.")


def test_recording_that_replaces_a_missing_package_sets_the_definition():
    path = CASES_DIRECTORY / "glm/negbin-alpha-fixed.yaml"
    (result,) = harness.verify(path, also="dffits").cases
    assert result.verdict == "agree"
    assert result.fits[0].engine_results["r"].source == "recorded"
    assert result.case.models[""].r_version == (4, 5)
    assert not any("differently" in note for note in result.fits[0].notes)


def test_wrong_recorded_value_is_still_drift(tmp_path):
    path = shutil.copy(BUNDLED_CASE, tmp_path)
    content = json.loads(BUNDLED_CASE.with_suffix(".r.json").read_text())
    content["answers"]["4.5"]["models"][""]["groups"]["influence"]["values"]["dffits"][0] += 1
    (tmp_path / f"{BUNDLED_CASE.stem}.r.json").write_text(json.dumps(content))
    (message,) = harness.verify(path, r="live").cases[0].fits[0].drift
    assert " in dffits;" in message


def test_pytest_fixture_replays_the_definition_that_it_recorded(pytester):
    pytester.makepyfile(f"""
        def test_it(r):
            data = {SAMPLE_DATA!r}
            r.verify(data=data, formula="k ~ x", family="poisson", also="dffits")
            r.verify(data=data, formula="k ~ h", htest="wilcox.test")
    """)
    for option in ("--parity-record", "--parity-r=recorded"):
        pytester.runpytest_subprocess(option).assert_outcomes(passed=1)


@pytest.mark.parametrize(
    "fit", ["glm(carb ~ wt + hp, poisson, mtcars)", "glm(mpg ~ wt, Gamma, mtcars)"]
)
def test_import_derives_influence_measures(verify_statements, fit):
    expected = dict.fromkeys(
        [
            "dfbeta(fit)",
            "dfbetas(fit)",
            "covratio(fit)",
            "influence.measures(fit)",
            "influence(fit)$sigma",
            "weighted.residuals(fit)",
            "rstandard(fit, type = 'deviance')",
        ],
        "",
    )
    direct = ["rstandard(fit)", "rstudent(fit)", "dffits(fit)"]
    results = verify_statements(f"fit <- {fit}", [*expected, *direct])
    assert [results.pop(code).status for code in direct] == ["verified"] * 3
    assert_derived_from(results, expected)


def test_import_hooks_follow_the_functions_of_stats(verify_statements):
    """The hooks read the local variables of these functions."""
    statements = [
        "summary(line)",
        "summary(odds, dispersion = 2)",
        "anova(line)",
        "anova(odds, test = 'Chisq')",
        "predict(line, head(d), interval = 'prediction')",
        "predict(odds, head(d), se.fit = TRUE)",
        "add1(odds, ~ . + hp, test = 'LRT')",
        "TukeyHSD(aov(mpg ~ cyl, d))",
        "model.tables(aov(breaks ~ wool * tension, warpbreaks), 'means')",
        "summary(aov(uptake ~ factor(conc) + Error(Plant), data.frame(CO2)))",
        "influence.measures(line)",
        "summary(residuals(line))",
        "t.test(mpg ~ am, d)",
        "wilcox.test(mpg ~ am, d, conf.int = TRUE)",
        "wilcox.test(mpg ~ am, d, exact = FALSE, correct = 0)",
    ]
    setup_code = """d <- transform(mtcars, cyl = factor(cyl)); line <- lm(mpg ~ wt + cyl + drat, d)
        odds <- glm(am ~ wt, binomial, d)"""
    results = verify_statements(setup_code, statements)
    statuses = {code: printed and printed.status for code, printed in results.items()}
    assert statuses == dict.fromkeys(statements, "verified")


def test_import_refuses_edgeworth_terms(run_import):
    imported = run_import(
        "wilcox.test(c(1, 2, 4, 7), c(3, 5, 6, 8, 9), exact = FALSE, correct = 2)"
    )
    assert [fit.status for fit in imported.tutorial.fits] == ["not supported"]


def test_missing_value_label_matches_summary(r):
    r.check({"a": 2, None: 1}, "summary(factor(c('a', 'a', NA)))")


def test_notebook_follows_the_definition(cli, write, tmp_path):
    code = "fit <- glm(mpg ~ wt, Gamma, mtcars)\nround(dffits(fit)[[1]], 4)\n"
    notebook = tmp_path / "script.ipynb"
    process = cli("import", write("script.R", code), "--out", "cases", "--notebook", notebook)
    assert process.returncode == 0, process.output
    assert "0.0836" in "".join(execute_notebook(notebook)[0].values())


def test_doctor_names_the_home_of_the_users_own_r(cli):
    home = Installation(None).run_rscript("cat(R.home())")
    (line,) = [line for line in cli("doctor").stdout.splitlines() if "(the default)" in line]
    assert home
    assert f" in {home}, through rpy2 in " in line

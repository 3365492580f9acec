"""Exported scripts are executed, and must print the reference values under R's names."""

import ast
import re
import subprocess

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula
from codegen.script_support import assert_reproduces, run_python, run_r

from harness.casefile.reader import build_case
from harness.codegen import fit_code, helper_library
from harness.codegen.datasets import ScriptDestination
from harness.codegen.python_script import generate_python_script
from harness.codegen.r_script import generate_r_script
from harness.engines.r.discovery import find_installations
from harness.models.registry import list_kinds
from harness.runner.case_loading import load_case

from formulas import EXPECTED_PREDICTION_FAILURES, FORMULA_TERMS, NEW_ROWS
from support import CASES_DIRECTORY, SAMPLE_DATA, evaluate_in_r


def assert_both_scripts_reproduce(case):
    script = generate_python_script(case)
    assert "harness" not in script
    ast.parse(script, feature_version=(3, 11))
    assert_reproduces(case, run_python(script))
    output = run_r(r_script := generate_r_script(case))
    # R's own call solves these loosely, and test_htest_export.py covers its other values.
    loose_names = ("estimate", "interval_low", "interval_high") * ("fisher.test" in r_script)
    assert_reproduces(case, output, is_r=True, excluded_names=loose_names)


@pytest.mark.live_r
@pytest.mark.parametrize(
    "path", sorted(CASES_DIRECTORY.rglob("*.yaml")), ids=lambda path: path.stem
)
def test_scripts_reproduce_bundled_cases(path):
    assert_both_scripts_reproduce(load_case(path))


@pytest.mark.live_r
@pytest.mark.parametrize(
    "terms", [terms for terms in FORMULA_TERMS if terms not in EXPECTED_PREDICTION_FAILURES]
)
def test_scripts_reproduce_each_formula_term(terms):
    keys = {"data": SAMPLE_DATA, "formula": f"y ~ {terms}", "test": NEW_ROWS}
    assert_both_scripts_reproduce(build_case(keys))


@pytest.mark.live_r
@pytest.mark.parametrize("formula", ["log(y) ~ x + h", "y ~ ns(x, 2) + I(z - mean(z))", "b ~ m"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "w"},
        {"weights": "1/x", "offset": "z/10", "test": NEW_ROWS},
        {"weights": SAMPLE_DATA["w"], "offset": SAMPLE_DATA["z"], "subset": [2, 1, *range(4, 17)]},
        {"subset": "z > -2 & x != 2", "factors": {"h": {"contrasts": "sum"}}},
        {"subset": "m < 8"},
    ],
    ids=lambda options: "-".join(options),
)
def test_scripts_reproduce_lm_arguments_with_folds(formula, options):
    keys = {"data": SAMPLE_DATA, "formula": formula, "folds": [1, 2, 3, 4] * 4, **options}
    assert_both_scripts_reproduce(build_case(keys))


@pytest.mark.live_r
@pytest.mark.parametrize(("terms", "folds"), [("x + h", [1, 2] * 8), ("ns(x, 2)", None)])
def test_scripts_reproduce_subset_with_repeated_rows(terms, folds):
    keys = {"data": SAMPLE_DATA, "formula": f"y ~ {terms}", "subset": [1, 1, *range(3, 17)]}
    assert_both_scripts_reproduce(build_case(keys | ({"folds": folds} if folds else {})))


@pytest.mark.live_r
def test_r_script_keeps_date_columns_as_dates():
    days = pd.to_datetime("2020-01-01") + pd.to_timedelta(SAMPLE_DATA["k"], "D")
    case = build_case(
        {"data": pd.DataFrame({"y": SAMPLE_DATA["y"], "day": days}), "formula": "y ~ day"}
    )
    assert 'as.Date(c("2020-01-' in generate_r_script(case)
    assert_both_scripts_reproduce(case)


@pytest.mark.live_r
def test_scripts_escape_user_text():
    hostile = "x\"'); raise SystemExit; stop('ran') #\\{y}"
    labels = [hostile, "b\nstop('ran')"] * 8
    data = {"y": SAMPLE_DATA["y"], hostile: SAMPLE_DATA["x"], "class": labels}
    keys = {"name": "a\nraise SystemExit\nstop('ran')", "data": data, "formula": "y ~ ."}
    assert_both_scripts_reproduce(build_case(keys))


GLM_DATA = SAMPLE_DATA | {
    "count": [2, 0, 9, 1, 4, 12, 3, 1, 17, 5, 2, 30, 7, 4, 25, 11],
    "other": [5, 3, 2, 6, 4, 9, 1, 7, 3, 8, 2, 6, 5, 1, 4, 3],
    "answer": ["yes" if b else "no" for b in SAMPLE_DATA["b"]],
}
GLM_NEW_ROWS = {name: cells[::-2] for name, cells in GLM_DATA.items()}


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("response", "family", "weights"),
    [
        ("b", "binomial", None),
        ("answer", "binomial(probit)", None),
        ("factor(answer, c('yes', 'no'))", "binomial(cloglog)", "k"),
        ("cbind(count, other)", "binomial(cauchit)", None),
        ("cbind(count, other)", "binomial", "k"),
        ("cbind(count, other)", "quasibinomial", "w"),
        ("count / (count + other)", "binomial", "count + other"),
        ("count", "poisson(sqrt)", None),
        ("count", "quasipoisson", "w"),
        ("count", "negative.binomial", None),
        ("count", "negative.binomial(2)", "k"),
        ("count", "tweedie(var.power = 1.5, link.power = 0)", "w"),
        ("y", "tweedie(var.power = 1.2)", None),
        ("y", "Gamma", "k"),
        ("y", "Gamma(identity)", None),
        ("y", "gaussian", None),
        ("y", "gaussian(log)", "k"),
        ("y", "inverse.gaussian", None),
    ],
)
def test_scripts_reproduce_each_family_and_response_form(response, family, weights):
    keys = {"data": GLM_DATA, "formula": f"{response} ~ z + h", "family": family}
    keys |= {"test": GLM_NEW_ROWS, "folds": [1, 2, 3, 4] * 4, "also": ["null_deviance", "bic"]}
    assert_both_scripts_reproduce(build_case(keys | ({"weights": weights} if weights else {})))


@pytest.mark.live_r
@pytest.mark.parametrize(
    "keys",
    [
        {"formula": "y ~ x * h + g", "versus": "y ~ x", "vcov": "HC3"},
        {"formula": "y ~ x + m + offset(z)", "weights": "k", "vcov": {"cluster": "g"}},
        {"formula": "y ~ x + g", "vcov": {"type": "HC2", "cluster": "other"}},
        {"formula": "y ~ poly(x, 2) + z", "subset": "k < 10", "level": 0.9},
        {"formula": "b ~ z + x", "family": "binomial", "vcov": {"type": "NeweyWest", "lag": 2}},
        {"formula": "y ~ z + I(2 * z) + x", "vcov": "NeweyWest", "hypothesis": ["x = z"]},
        {"formula": "count ~ x + z", "family": "poisson", "hypothesis": ["x = 2 * z", "z = 0.1"]},
        {"formula": "count ~ g + z", "family": "quasipoisson", "offset": "log(x)", "vcov": "HC1"},
        {"formula": "count ~ x + h", "family": "negative.binomial", "versus": "count ~ x"},
        {"formula": "y ~ x + g", "family": "Gamma(log)", "versus": "y ~ x + g + z"},
    ],
    ids=lambda keys: keys["formula"],
)
def test_scripts_reproduce_all_optional_statistics(keys):
    tables = {"data": GLM_DATA, "predict": GLM_NEW_ROWS, "test": GLM_NEW_ROWS}
    also = ["all", "correlations", *["robust_correlations"] * ("vcov" in keys)]
    assert_both_scripts_reproduce(build_case(keys | tables | {"also": also}))


@pytest.mark.live_r
@pytest.mark.parametrize("response", ["answer", "b", "I(count > 4)"])
def test_basis_is_computed_before_subset_is_applied(response):
    keys = {"formula": f"{response} ~ poly(z, 2)", "family": "binomial", "subset": "x > 2"}
    case = build_case(keys | {"data": GLM_DATA})
    assert "~ poly(z, 2)" in generate_python_script(case)
    assert_both_scripts_reproduce(case)


@pytest.mark.live_r
def test_term_and_its_only_coefficient_keep_distinct_names():
    assert_both_scripts_reproduce(
        build_case({"data": SAMPLE_DATA, "formula": "y ~ b + g:h", "also": ["anova_ss"]})
    )


@pytest.mark.parametrize("terms", ["0 + g:h", "b * ordered(h) + ns(x, df = 2)"])
def test_common_terms_need_no_name_overrides(terms):
    script = generate_python_script(build_case({"data": SAMPLE_DATA, "formula": f"y ~ {terms}"}))
    assert ("fit.r_names = " in script) == ("ordered" in terms)
    assert not re.search(r"r_names = .*(\[|df|Linear)", script)


def test_simple_case_exports_short_ols_script(cli):
    script = cli("export", CASES_DIRECTORY / "tutorials/leaf.yaml", "--to", "python").stdout
    assert "\nfit = smf.ols('weight ~ thickness', data).fit()\n" in script
    assert "# R counts sigma" in script
    assert len(script.splitlines()) < 86


@pytest.mark.parametrize(
    ("terms", "expected_terms"),
    [
        ("x * h", "x * h"),
        ("0 + factor(k):x", "0 + C(k):x"),
        ("C(h, sum) + log(x)", "C(h, Sum) + np.log(x)"),
        ("ordered(g)", "C(g, Poly, levels=['ash', 'Birch', 'cedar'])"),
        ("relevel(h, 'v')", "C(h, Treatment('v'))"),
        ("poly(x, 2):b", "poly(x, 2):b"),
        ("I(2 * x) + x", "I(2 * x) + x"),
    ],
)
def test_formula_is_translated_to_patsy_terms(terms, expected_terms):
    """Precomputed columns would also give the right values, so the formula is checked."""
    assert repr(f"y ~ {expected_terms}") in generate_python_script(
        build_case({"data": SAMPLE_DATA, "formula": f"y ~ {terms}"})
    )


@pytest.mark.live_r
@pytest.mark.parametrize(
    "term",
    [
        "splines::bs(x, knots = c(5, 9))",
        "splines::ns(x, knots = quantile(x, c(0.3, 0.6)))",
        "poly(x, 3)",
        "scale(x)",
        "cut(x, 3)",
    ],
)
def test_exported_basis_predicts_unseen_rows(term):
    scope, new_values = {}, [2.5, 7.25, 14.5]
    run_python(
        generate_python_script(build_case({"data": SAMPLE_DATA, "formula": f"y ~ {term}"})), scope
    )
    # R's own cut() would find other breaks on the new rows.
    fixed = term.replace("cut(x, 3)", "cut(x, c(1, 5.8, 10.4, 16))")
    code = f"predict(lm(y ~ {fixed}), data.frame(x = new))"
    expected = evaluate_in_r(code, x=SAMPLE_DATA["x"], y=SAMPLE_DATA["y"], new=new_values)
    assert list(scope["fit"].predict(pd.DataFrame({"x": new_values}))) == pytest.approx(
        list(expected)
    )


@pytest.mark.live_r
def test_scripts_reproduce_columns_named_like_functions():
    data = {
        "y": SAMPLE_DATA["y"],
        "C": SAMPLE_DATA["k"],
        "I": SAMPLE_DATA["x"],
        "cut": SAMPLE_DATA["z"],
        "Q": SAMPLE_DATA["h"],
    }
    data["len"] = SAMPLE_DATA["w"]
    formula = "y ~ factor(C) + I(I^2) + cut(cut, 2) + Q + I(len / length(len))"
    assert_both_scripts_reproduce(build_case({"data": data, "formula": formula}))


def test_mismatching_python_statistic_is_omitted_with_comment():
    keys = {"data": SAMPLE_DATA, "formula": "y ~ signif(x - mean(x), 1)", "folds": [1, 2] * 8}
    script = generate_python_script(build_case(keys))
    assert "# cv_mse is left out" in script
    assert "print('cv_mse'" not in script


def test_faulty_helper_values_are_omitted_from_all_tables(monkeypatch):
    keys = {"data": SAMPLE_DATA, "formula": "b ~ x", "family": "binomial", "also": "all"}
    scope = helper_library.create_scope()
    influence = scope["influence"]
    scope["influence"] = lambda fit: influence(fit).assign(dffit=lambda table: table.dffit * 1.0001)
    scope["null_deviance"] = lambda fit: fit.null_deviance * 1.0001
    monkeypatch.setattr(fit_code, "create_scope", scope.copy)
    script = generate_python_script(build_case(keys))
    assert "# dffits is left out" in script
    assert "# null_deviance is left out" in script
    output = run_python(script)
    assert all(word in output for word in ("cook.d", "Std. Error"))
    assert not any(word in output for word in ("dffit", "Null deviance"))


@pytest.fixture
def write_large_case(tmp_path):
    """Return a function that builds a 400-row case, with labels that pandas would misparse."""
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"y": rng.normal(size=400), "x": rng.integers(1, 90, 400)})
    table["g"] = rng.choice(["None", "b", "07"], 400)

    def write_case(separator):
        """Return the case, whose table is inline if `separator` is None."""
        if separator is None:
            return build_case({"data": table, "formula": "y ~ I(x^5) + g"})
        table.to_csv(tmp_path / "own.csv", index=False, sep=separator)
        (tmp_path / "case.yaml").write_text("data: own.csv\nformula: y ~ I(x^5) + g\n")
        return load_case(tmp_path / "case.yaml")

    return write_case


@pytest.mark.subprocess
@pytest.mark.parametrize(
    ("separator", "file"), [(",", "../own.csv"), (";", "../own.csv"), (None, "fit-")]
)
def test_scripts_read_large_data_from_file(write_large_case, tmp_path, separator, file):
    case, output_directory = write_large_case(separator), tmp_path / "my scripts"
    script = generate_python_script(case, ScriptDestination(output_directory / "fit.py"))
    assert f"pd.read_csv(here / '{file}" in script
    output_directory.mkdir(exist_ok=True)
    assert_reproduces(case, run_python(script, {"__file__": output_directory / "fit.py"}))
    (output_directory / "fit.R").write_text(
        generate_r_script(case, ScriptDestination(output_directory / "fit.R"))
    )
    assert file in (output_directory / "fit.R").read_text()
    r = find_installations()[0]
    process = subprocess.run(
        [r.rscript_path, output_directory / "fit.R"],
        env=r.build_environment(),
        capture_output=True,
        text=True,
    )
    assert_reproduces(case, process.stdout, is_r=True)


@pytest.mark.parametrize("separator", [",", None])
def test_script_on_stdout_runs_without_writing_files(write_large_case, tmp_path, separator):
    case = write_large_case(separator)
    script = generate_python_script(case, ScriptDestination())
    assert ("read_csv" in script) == (separator == ",")
    assert_reproduces(case, run_python(script))
    assert {path.name for path in tmp_path.iterdir()} <= {"case.yaml", "own.csv"}


def test_out_option_refuses_existing_file(cli, tmp_path):
    (tmp_path / "mine.py").write_text("mine")
    process = cli(
        "export",
        CASES_DIRECTORY / "tutorials/leaf.yaml",
        "--to",
        "python",
        "--out",
        tmp_path / "mine.py",
    )
    assert (process.returncode, (tmp_path / "mine.py").read_text()) == (2, "mine")


@pytest.mark.parametrize("kind", list_kinds(), ids=lambda kind: kind.name)
def test_export_and_its_script_work_with_formulaic_as_the_default(kind, monkeypatch):
    """`SM_FORMULA_ENGINE=formulaic` sets this option when statsmodels is imported."""
    monkeypatch.setattr(statsmodels.formula.options, "_formula_engine", "formulaic")
    case = build_case({"data": SAMPLE_DATA, **kind.example})
    script = generate_python_script(case)
    assert statsmodels.formula.options.formula_engine == "formulaic"
    assert_reproduces(case, run_python(script))

"""The command imports lazily inside SciPy and statsmodels, and nowhere else."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.subprocess

CASE = "data: {x: [1, 2, 3, 4], y: [1, 3, 2, 5]}\nformula: y ~ x\n"
ENGINE = """
import sys

import statsmodels.api as sm


def fit(problem):
    assert sys.get_lazy_imports() == "normal"
    assert not hasattr(sys.modules["statsmodels.regression.linear_model"], "__lazy_modules__")
    is_forked = "harness.runner.runner" not in sys.modules
    assert is_forked == ("--in-process" not in sys.argv)  # The fork precedes the slow imports.
    return {"coefficients": sm.OLS(problem.y, problem.X).fit().params}
"""


@pytest.mark.parametrize("family", ["", "family: poisson", "family: binomial(probit)"])
def test_case_imports_neither_pandas_nor_scipy_stats(cli, write, family):
    case = CASE.replace("1, 3, 2, 5", "0, 1, 0, 1") + family
    process = cli("run", write("case.yaml", case), PYTHONPROFILEIMPORTTIME=1)
    modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert process.returncode == 0
    assert "statsmodels.regression.linear_model" in modules
    assert not modules & {"pandas", "scipy.stats", "pytest"}


def test_scipy_stats_loads_after_its_placeholder(cli, write):
    case = CASE.replace("1, 3, 2, 5", "0, 1, 0, 1") + "family: binomial(cauchit)"
    assert "1 case: 1 agree" in cli("run", write("case.yaml", case)).stdout


@pytest.mark.parametrize("options", [[], ["--in-process"]])
def test_engine_imports_statsmodels_eagerly(cli, write, options):
    write("mine.py", ENGINE)
    process = cli("run", write("case.yaml", CASE), "--engine", "mine:fit", *options)
    assert "1 case: 1 agree" in process.stdout


def test_verify_leaves_the_import_system_unchanged(write):
    code = (
        "import sys, harness; harness.verify(sys.argv[1]).assert_agrees();"
        "print([name for name, module in sys.modules.copy().items()"
        " if name.startswith(('scipy', 'statsmodels')) and '__lazy_modules__' in vars(module)])"
    )
    command = [sys.executable, "-P", "-c", code, write("case.yaml", CASE)]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "[]\n"


def test_statsmodels_warnings_stay_hidden(cli, write):
    case = "data: {x: [1, 2, 3, 4], y: [0, 0, 1, 1]}\nformula: y ~ x\nfamily: binomial\n"
    process = cli("run", write("separated.yaml", case))
    assert (process.returncode, process.stderr) == (0, "")


def test_import_of_a_linear_tutorial_loads_neither_pandas_nor_scipy_stats(cli, write):
    code = "a <- lm(mpg ~ wt, mtcars)\nanova(a, lm(mpg ~ wt + hp, mtcars))\nrstudent(a)\n"
    process = cli("import", write("tutorial.R", code), PYTHONPROFILEIMPORTTIME=1)
    modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert process.returncode == 0
    assert "harness.importer.pipeline" in modules
    assert not modules & {"pandas", "scipy.stats", "pytest"}

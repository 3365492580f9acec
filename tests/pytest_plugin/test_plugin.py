import subprocess
import sys
from functools import partial

import pytest

from harness.engines.r.discovery import get_cache_directory

from support import LEAF_CASE_YAML

INSTALLED = get_cache_directory()

PORT = """
import harness, os, sys
def right(problem): return {"mse": 2.5 if len(problem.y) == 2 else 0.80981}
def exits(problem): return right(problem) if len(problem.y) == 2 else os._exit(0)
def debugged(problem): return right(problem) if "_pytest" in sys.modules else None
def wrong(problem): return {"residual_mse": 0.80981}
def declines(problem): raise harness.Unsupported("not today")
"""


@pytest.fixture
def project(pytester, monkeypatch):
    monkeypatch.setenv("R_PARITY_HOME", str(INSTALLED))  # pytester moves HOME
    cases = pytester.mkdir("cases")
    (cases / "leaf.yaml").write_text(LEAF_CASE_YAML)
    (cases / "other.yml").write_text("name: Second one\nobserved: [1, 2]\npredicted: 0")
    pytester.makefile(".yaml", config="not: a case")
    pytester.makepyfile(
        port=PORT, test_mine="def test_mad(r): r.check(1.4826, 'mad(x)', x=[1, 2, 4])"
    )
    return pytester


@pytest.mark.parametrize(
    ("arguments", "passed"),
    [
        ("", 1),
        ("--parity-cases cases", 3),
        ("--parity-cases cases cases", 2),
        ("--parity-cases cases --parity-cases cases/leaf.yaml test_mine.py", 3),
        ("--parity-cases cases -k leaf", 1),
        ("--parity-cases cases -k Second", 1),
        ("--parity-cases cases -m parity -n 2", 2),
        ("--parity-cases bundled -k exercise", 5),
        ("-o parity_cases=cases", 3),
        ("-o parity_cases=cases test_mine.py", 1),
        ("-o parity_cases=cases cases/leaf.yaml::leaf", 1),
    ],
)
def test_options_select_cases(project, arguments, passed):
    project.runpytest_subprocess(*arguments.split()).assert_outcomes(passed=passed)


def test_failure_message_names_statistic_and_cause(project):
    result = project.runpytest_subprocess(
        "--parity-cases=cases", "--parity-engine=port:wrong", "-k", "leaf"
    )
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        ["*residual_mse: gap 0.202; port:wrong differs from the others", "*n and df swapped*"]
    )
    result.stdout.no_fnmatch_line("*harness/*.py*")


@pytest.mark.parametrize("more", [[], ["-n", "2"]])
def test_declining_every_case_fails_the_run(project, more):
    result = project.runpytest_subprocess(
        "--parity-cases=cases", "--parity-engine=port:declines", *more
    )
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*declined every case*"])


@pytest.mark.parametrize(
    "argument", ["--parity-cases=nosuch", "--parity-cases=empty", "--parity-engine=port:wrong"]
)
def test_checking_nothing_is_a_usage_error(project, argument):
    project.mkdir("empty")
    assert project.runpytest_subprocess(argument).ret == pytest.ExitCode.USAGE_ERROR


@pytest.mark.parametrize("more", [[], ["-n", "2"]])
def test_an_engine_that_exits_fails_one_test(project, more):
    arguments = ["--parity-cases=cases", "--parity-engine=port:exits", "-m", "parity", *more]
    project.runpytest_subprocess(*arguments).assert_outcomes(failed=1, passed=1)


@pytest.mark.parametrize("option", ["--parity-in-process", "--pdb"])
def test_an_engine_can_be_debugged(project, option):
    arguments = ["--parity-cases=cases", "--parity-engine=port:debugged", "-m", "parity", option]
    project.runpytest_subprocess(*arguments).assert_outcomes(passed=2)


INI = "-o parity_cases=cases -o parity_engine=port:right"
TYPED = "--parity-cases=cases --parity-engine=port:right"


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("-o parity_engine=port:right", 4),
        (f"{INI} unit", 1),
        (f"{INI} unit -n 1", 1),
        (f"{INI} unit/test_unit.py", 0),
        (f"{INI} -k test_unit", 0),
        (f"{TYPED} -k test_unit", 1),
        ("-o parity_cases=cases --parity-engine=port:right unit/test_unit.py", 1),
        (f"{TYPED} --collect-only", 0),
        (f"{TYPED} -k leaf -n 2", 0),
    ],
)
def test_an_engine_that_ran_on_no_case_fails_the_run(project, arguments, status):
    project.makepyfile(**{"unit/test_unit": "def test_unit(): pass"})
    result = project.runpytest_subprocess(*arguments.split())
    assert result.ret == status
    assert ("port:right ran on no case" in result.stdout.str()) == (status == 1)


@pytest.mark.parametrize("module", ["tests/harness", "tests/harness/__init__", "harness/__init__"])
def test_a_project_may_have_its_own_harness(project, module):
    test = "import harness\ndef test_own(): assert harness.IS_OWN\ndef test_r(r): pass"
    project.makepyfile(**{module: "IS_OWN = True", "tests/test_own": test})
    project.runpytest_subprocess("tests", "-k", "not test_r").assert_outcomes(passed=1)
    for asking in (["tests"], ["tests", "--parity-cases=cases"]):
        result = project.runpytest_subprocess(*asking)
        assert result.ret
        assert "one run cannot use both" in result.stdout.str() + result.stderr.str()


def test_without_r_tests_fail_until_they_are_recorded(project, monkeypatch, no_r):
    def without_r():
        with monkeypatch.context() as patch:
            for name, value in no_r.items():
                patch.setenv(name, value)
            return project.runpytest_subprocess("--parity-cases=cases")

    without_r().assert_outcomes(failed=3)
    assert project.run(sys.executable, "-m", "harness", "record", "cases", "test_mine.py").ret == 0
    without_r().assert_outcomes(passed=3)


def test_r_quitting_does_not_end_pytest(project):
    project.makepyfile(
        test_mine="def test_a(r): r.check(1, 'quit()')\ndef test_b(r): r.check(1, '1')"
    )
    project.runpytest_subprocess().assert_outcomes(failed=1, passed=1)


@pytest.mark.subprocess
@pytest.mark.parametrize("module", ["harness.pytest_plugin", "harness.cli"])
def test_startup_imports_no_slow_module(module):
    code = f"import sys, {module}; print(sorted({{'numpy', 'yaml', 'jinja2'}} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_a_baseline_is_updated_under_xdist_and_kept_by_a_partial_run(project):
    project.makeini("[pytest]\nparity_cases = cases\nparity_baseline = parity.json")
    run = partial(project.runpytest_subprocess, "-m", "parity")
    run("--parity-engine=port:wrong", "--parity-update-baseline", "-n", "2").assert_outcomes(
        passed=1, skipped=1
    )
    written = (project.path / "parity.json").read_text()
    assert "n and df swapped" in written
    assert run("--parity-engine=port:wrong", "--parity-update-baseline", "-k", "leaf").ret == 0
    assert (project.path / "parity.json").read_text() == written
    run("--parity-engine=port:right").stdout.fnmatch_lines(["*no longer differs*"])


def test_selecting_only_a_glm_does_not_fail_an_lm_engine(project):
    glm = "data: {x: [1, 2, 3, 4], y: [1, 0, 3, 6]}\nformula: y ~ x\nfamily: poisson"
    (project.path / "cases/counts.yaml").write_text(glm)
    result = project.runpytest_subprocess(*INI.split(), "-k", "counts")
    result.assert_outcomes(skipped=1)
    assert result.ret == 0


def test_the_tolerance_is_the_default_of_a_check(project):
    project.makepyfile(
        test_own="""
        def test_default(r):
            r.check(1.01, "1")

        def test_own(r):
            r.check(1.01, "1", rtol=1e-3)
        """
    )
    result = project.runpytest_subprocess("test_own.py", "-o", "parity_rtol=0.1")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*with rtol=0.001*"])


def test_a_case_does_not_get_the_result_of_one_that_was_skipped(project):
    project.makeconftest("""
        import pytest
        def pytest_runtest_setup(item):
            if item.name == "leaf": pytest.skip()
    """)
    (project.path / "cases/other.yml").write_text("observed: [1]\npredicted: 0\nexpect: {mse: 9}")
    result = project.runpytest_subprocess("--parity-cases=cases", "-m", "parity")
    result.assert_outcomes(skipped=1, failed=1)

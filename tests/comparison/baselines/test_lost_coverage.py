"""A baseline pins which cases and statistics were compared."""

import json
import shutil

import pytest

import harness
from harness.engines.r.discovery import get_cache_directory

from support import fit_lm_qr

R_PARITY_HOME = get_cache_directory()
CASE = "data: {x: [1, 2, 3, 5, 8, 9], y: [2.1, 3.9, 6.2, 9.7, 16.4, %s]}\nformula: y ~ x\n"
POISSON = "data: {x: [1, 2, 3, 5], y: [1, 0, 3, 7]}\nformula: y ~ x\nfamily: poisson\n"


def create_engine(*names, declines=False, families=("poisson",), **extra):
    def fit(problem):
        if problem.family:
            return {"n": len(problem.y)}
        if declines and problem.y[-1] == 19:
            raise harness.Unsupported("not this one")
        return {name: fit_lm_qr(problem)[name] for name in names} | extra

    fit.families = families
    return fit


ENGINE = create_engine("sse", "coefficients")


def absorb_intercept(problem):
    values = ENGINE(problem)
    if problem.family:
        return values
    return values | {"coefficients": {"x": values["coefficients"][1]}, "absorbed": ["(Intercept)"]}


absorb_intercept.families = ENGINE.families


@pytest.fixture
def run(write, tmp_path, monkeypatch):
    write("cases/a.yaml", CASE % 17)
    write("cases/b.yaml", CASE % 19)
    write("cases/glm/counts.yaml", POISSON)
    monkeypatch.chdir(tmp_path)

    def run(engine, path="cases", **more):
        def fit(problem):
            return engine(problem)

        fit.families = engine.families
        return harness.verify(path, engines=fit, baseline="parity.json", in_process=True, **more)

    assert run(ENGINE, update_baseline=True)
    return run


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("engine", "expected"),
    [
        (create_engine("coefficients"), "sse (it no longer returns it)"),
        (create_engine("sse", "coefficients", declines=True), "sse (it now declines the case)"),
        (create_engine("sse", "coefficients", families=()), "n (it is no longer offered the case)"),
        (absorb_intercept, "fewer values compared in coefficients: 1, where parity.json has 2"),
    ],
)
def test_lost_coverage_fails_until_it_is_accepted(run, engine, expected):
    report = run(engine)
    assert report.exit_status == 1
    assert expected in report.to_text()
    assert "--update-baseline" in report.to_text()
    assert run(engine, update_baseline=True)
    assert run(engine)


@pytest.mark.live_r
def test_gained_coverage_passes(run, write):
    write("cases/c.yaml", CASE % 21)
    assert run(create_engine("sse", "coefficients", "residuals"))


@pytest.mark.live_r
def test_coverage_takes_one_line_for_each_case(run, tmp_path):
    assert (
        '"cases/a.yaml": {"coefficients": 2, "sse": 1},' in (tmp_path / "parity.json").read_text()
    )


@pytest.mark.live_r
def test_a_renamed_case_fails_only_a_run_that_covers_its_directory(run, tmp_path):
    (tmp_path / "cases/b.yaml").rename(tmp_path / "cases/c.yaml")
    report = run(ENGINE)
    assert report.exit_status == 1
    assert "no longer compared on cases/b.yaml" in report.to_text()
    assert run(ENGINE, "cases/a.yaml")
    assert run(ENGINE, "cases/glm")
    assert run(ENGINE, update_baseline=True)
    assert run(ENGINE)
    (record,) = json.loads((tmp_path / "parity.json").read_text())["engines"].values()
    assert list(record["compared"]) == ["cases/a.yaml", "cases/c.yaml", "cases/glm/counts.yaml"]


@pytest.mark.live_r
def test_a_deleted_directory_fails_a_run_of_its_parent(run, tmp_path):
    shutil.rmtree(tmp_path / "cases/glm")
    assert run(ENGINE).exit_status == 1
    assert run(ENGINE, "cases/a.yaml")


@pytest.mark.parametrize("options", [(), ("-n", "2")], ids=["serial", "xdist"])
def test_pytest_reports_a_deleted_case(pytester, monkeypatch, options):
    monkeypatch.setenv("R_PARITY_HOME", str(R_PARITY_HOME))  # pytester moves HOME
    pytester.makepyfile(port="def fit(problem):\n    return {'n': len(problem.y)}")
    pytester.makeini(
        "[pytest]\nparity_cases = cases\nparity_engine = port:fit\nparity_baseline = parity.json"
    )
    directory = pytester.mkdir("cases")
    for name in ("first", "second", "third"):
        (directory / f"{name}.yaml").write_text(CASE % 17)
    assert pytester.runpytest_subprocess("--parity-update-baseline", *options).ret == 0
    (directory / "third.yaml").unlink()
    result = pytester.runpytest_subprocess(*options)
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*no longer compared on cases/third.yaml*"])
    assert pytester.runpytest_subprocess("-k", "first").ret == 0


@pytest.mark.live_r
@pytest.mark.subprocess
def test_failed_update_keeps_the_record_of_an_engine_that_declines_every_case(tmp_path):
    def fit(problem):
        if is_declining:
            raise harness.Unsupported("disabled")
        return {"n": 0}

    path, is_declining = tmp_path / "baseline.json", False
    options = {"observed": [1, 2], "predicted": 0, "engines": fit, "baseline": path}
    assert harness.verify(**options, update_baseline=True)
    recorded, is_declining = path.read_text(), True
    assert harness.verify(**options, update_baseline=True).exit_status == 3
    assert path.read_text() == recorded

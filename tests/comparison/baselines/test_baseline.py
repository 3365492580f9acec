import json
import shutil

import numpy as np
import pytest

import harness
from harness.casefile.discovery import get_bundled_cases_directory
from harness.engines.external.engine_names import (
    format_name_parts,
    is_same_engine,
    parse_engine_name,
)

from support import SAMPLE_DATA, fit_lm_qr, get_cause_texts

CASE = "data: {x: [1, 2, 3, 5, 8, 9], y: [2.1, 3.9, 6.2, 9.7, 16.4, %s]}\nformula: y ~ x\n"


def create_engine(name="sse", change=lambda value: value * 1.01, fails=None):
    """It has its own convention for one statistic, and may fail on the case `b`."""

    def fit(problem):
        if fails and problem.y[-1] == 19:
            raise fails
        values = fit_lm_qr(problem)
        return values | {name: change(values[name])}

    return fit


@pytest.fixture
def run_with_baseline(write, tmp_path, monkeypatch):
    write("cases/a.yaml", CASE % 17)
    write("cases/b.yaml", CASE % 19)
    monkeypatch.chdir(tmp_path)

    def run(engines, path="cases", update=False, baseline="parity.json", **more):
        options = {"baseline": baseline, "update_baseline": update, "in_process": True}
        return harness.verify(path, engines=engines, **options, **more)

    return run


def read_stored_baseline(tmp_path):
    (accepted,) = json.loads((tmp_path / "parity.json").read_text())["engines"].values()
    return accepted["cases"]


@pytest.mark.live_r
def test_accepted_differences_and_crashes_pass(run_with_baseline, tmp_path):
    def fit(problem):
        if problem.y[-1] == 19:
            raise ValueError(f"singular in {tmp_path}/solver.c")
        return {"residual_mse": fit_lm_qr(problem)["mse"]}

    assert run_with_baseline(fit, update=True).exit_status == 0
    report = run_with_baseline(fit)
    assert [case.verdict for case in report.cases] == ["known", "known"]
    assert "as in the baseline" in report.to_text()
    cases = read_stored_baseline(tmp_path)
    assert cases["cases/a.yaml"]["residual_mse"]["mistakes"] == ["n and df swapped"]
    assert cases["cases/b.yaml"] == {
        "crash": {"cause": "it raised ValueError: singular in solver.c"}
    }


def scale_last_value(factor):
    return lambda values: values * np.append(np.full(len(values) - 1, 3), factor)


def set_nan_at(row):
    return lambda values: np.where(np.arange(len(values)) == row, np.nan, values)


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("before", "after", "status", "text"),
    [
        (
            create_engine(),
            create_engine(change=lambda v: v * 1.01 * (1 + 1e-12)),
            0,
            "as in the baseline",
        ),
        (create_engine(), create_engine(change=lambda v: v * 1.02), 1, "it has changed"),
        (create_engine(), create_engine(change=lambda v: v * np.nan), 1, "it has changed"),
        (create_engine(), create_engine(change=lambda v: v), 1, "no longer differs in sse"),
        (create_engine(), create_engine("mse"), 1, "not in the baseline"),
        (create_engine(), create_engine(fails=harness.Unsupported()), 1, "now declines"),
        (create_engine(), create_engine(fails=KeyError()), 3, "not in the baseline"),
        (create_engine(fails=KeyError()), create_engine(fails=TypeError()), 3, "another failure"),
        (
            create_engine(fails=KeyError("x1")),
            create_engine(fails=KeyError("x2")),
            3,
            "another failure",
        ),
        (
            create_engine(fails=OSError("status 1")),
            create_engine(fails=OSError("status 2")),
            3,
            "another",
        ),
        (
            create_engine(fails=OSError("rcond 1e-17")),
            create_engine(fails=OSError("rcond 0.0")),
            0,
            "baseline",
        ),
        (
            create_engine("residuals", set_nan_at(1)),
            create_engine("residuals", set_nan_at(2)),
            1,
            "changed",
        ),
        (create_engine(fails=KeyError()), create_engine(), 1, "no longer fails"),
        (
            create_engine(change=lambda v: np.nan),
            create_engine(change=lambda v: np.nan),
            0,
            "in the baseline",
        ),
        # Not only the worst element counts.
        (
            create_engine("p_values", scale_last_value(1)),
            create_engine("p_values", scale_last_value(2)),
            1,
            "changed",
        ),
        (
            create_engine("residuals", scale_last_value(1)),
            create_engine("residuals", scale_last_value(1.1)),
            1,
            "changed",
        ),
        (
            create_engine("residuals", lambda v: v + 1),
            create_engine("residuals", lambda v: v - 1),
            1,
            "changed",
        ),
        (
            create_engine("residuals", np.negative),
            create_engine("residuals", np.negative),
            0,
            "in the baseline",
        ),
    ],
)
def test_only_new_changed_or_removed_differences_fail(
    run_with_baseline, before, after, status, text
):
    assert run_with_baseline(before, update=True)
    report = run_with_baseline(after)
    assert report.exit_status == status
    assert text in report.to_text()
    assert run_with_baseline(after, update=True)
    assert run_with_baseline(after)


@pytest.mark.live_r
def test_a_statistic_that_is_dropped_does_not_look_fixed(run_with_baseline):
    run_with_baseline(create_engine(), update=True)
    report = run_with_baseline(lambda problem: {"n": len(problem.y)})
    assert report.exit_status == 1
    assert "sse (it no longer returns it)" in report.to_text()


@pytest.mark.live_r
def test_change_in_any_single_row_is_detected(tmp_path):
    x = np.random.default_rng(0).normal(size=(2, 2000))

    def check(row, change, **more):
        def fit(problem):
            residuals = (problem.y - problem.offset) * 50
            residuals[row] += change
            return {"residuals": residuals}

        options = {"engines": fit, "in_process": True, "baseline": tmp_path / "parity.json"}
        return harness.verify(observed=x[0], predicted=x[1], name="many", **options, **more)

    assert check(0, 0, update_baseline=True)
    assert check(0, 1e-12)
    assert [check(row, 0.02).exit_status for row in range(5)] == [1] * 5


@pytest.mark.live_r
def test_rounding_does_not_show_in_a_diff(run_with_baseline, tmp_path):
    run_with_baseline(create_engine(), update=True)
    before = (tmp_path / "parity.json").read_text()
    run_with_baseline(create_engine(change=lambda v: v * 1.01 * (1 + 1e-13)), update=True)
    assert (tmp_path / "parity.json").read_text() == before
    assert sum('"sse"' in line and '"value"' in line for line in before.splitlines()) == 2


@pytest.mark.live_r
def test_partial_run_keeps_other_cases_unchanged(run_with_baseline, tmp_path):
    run_with_baseline(create_engine(fails=KeyError()), update=True)
    assert run_with_baseline(create_engine(fails=KeyError()), "cases/a.yaml")
    assert run_with_baseline(create_engine(fails=KeyError()), "cases/b.yaml")
    assert run_with_baseline(create_engine("mse"), "cases/a.yaml", update=True)
    assert [list(each) for each in read_stored_baseline(tmp_path).values()] == [["mse"], ["crash"]]
    (tmp_path / "cases/b.yaml").unlink()
    assert run_with_baseline(create_engine("mse"), update=True)
    assert list(read_stored_baseline(tmp_path)) == ["cases/a.yaml"]


@pytest.mark.live_r
def test_baseline_is_independent_of_checkout_path_and_engine_spelling(
    run_with_baseline, write, tmp_path, monkeypatch
):
    write("lib/port.py", "def fit(problem):\n    return {'n': 99}\nalias = fit")
    paths = ["cases", get_bundled_cases_directory() / "tutorials/leaf.yaml"]
    assert run_with_baseline("lib/port.py:fit", paths, update=True)
    assert "bundled:tutorials/leaf.yaml" in read_stored_baseline(tmp_path)
    moved = shutil.copytree(tmp_path, tmp_path.with_name(f"{tmp_path.name}-moved"))
    monkeypatch.chdir(moved / "lib")
    for name in ("./port.py:fit", f"{moved}/lib/port.py:fit", "port.py:alias"):
        assert run_with_baseline(name, ["../cases", paths[1]], baseline="../parity.json")
    assert run_with_baseline("./port.py:fit", "../cases", baseline="../parity.json", update=True)
    assert (moved / "parity.json").read_text() == (tmp_path / "parity.json").read_text()


@pytest.mark.live_r
def test_engines_share_a_file(run_with_baseline, write):
    for directory, n in (("old", 98), ("new", 99)):
        write(f"{directory}/port.py", f"def fit(problem):\n    return {{'n': {n}}}")
    both = ["old/port.py:fit", "new/port.py:fit"]
    assert run_with_baseline(both, update=True)
    assert run_with_baseline(create_engine(), update=True)
    assert run_with_baseline([create_engine(), *reversed(both)])
    assert run_with_baseline(both[0])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("pkg.ols:fit", "src/pkg/ols.py:fit"),
        ("pkg:fit", "./pkg/__init__.py:fit"),
        (fit_lm_qr, "tests/support.py:fit_lm_qr"),
        ("exec:Rscript lm.R", "exec:/usr/bin/Rscript --vanilla './a b/lm.R'"),
        ("exec:perl lm.pl qr", "exec:./lm.pl qr"),
        ("exec:python lm.py", "exec:python3.12 -u lm.py"),
    ],
)
def test_spellings_of_one_engine_are_equal(first, second):
    assert is_same_engine(parse_engine_name(first), parse_engine_name(second))
    assert not is_same_engine(parse_engine_name(first), parse_engine_name("other:fit"))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("exec:./lm --qr", "exec:./lm --cholesky"),
        ("exec:lm --method qr", "exec:lm --start qr"),
        ("exec:node lm.js", "exec:bun lm.js"),
        ("exec:perl 'my lm.pl' --qr", "exec:perl 'my lm.pl'"),
    ],
)
def test_different_programs_are_distinct_engines(first, second):
    parts = parse_engine_name(first)
    assert not is_same_engine(parts, parse_engine_name(second))
    assert parse_engine_name(format_name_parts(parts)) == parts


@pytest.mark.live_r
def test_in_memory_case_has_a_stable_key(tmp_path):
    options = {"engines": create_engine(), "in_process": True, "baseline": tmp_path / "parity.json"}
    for formula in ("y ~ x", "y ~ z"):
        assert harness.verify(data=SAMPLE_DATA, formula=formula, update_baseline=True, **options)
    assert harness.verify(data=SAMPLE_DATA, formula="y ~ x", **options)
    assert not harness.verify(data=SAMPLE_DATA, formula="y ~ g", **options)


@pytest.mark.live_r
def test_baseline_does_not_accept_failed_assertions(run_with_baseline, write):
    write("cases/a.yaml", CASE % 17 + "expect: {sse: 5}")
    assert run_with_baseline(create_engine(), update=True).exit_status == 1
    (wrong,) = [d for d in run_with_baseline(create_engine()).cases[0].differences if not d.known]
    assert wrong.off == ("native", "statsmodels", "r")


def test_a_missing_r_is_not_accepted(run_with_baseline):
    assert run_with_baseline(create_engine(), update=True, r="recorded").exit_status == 3


@pytest.mark.live_r
def test_an_engine_that_only_crashes_is_not_accepted(run_with_baseline, tmp_path):
    report = run_with_baseline(lambda problem: 1 / 0, update=True)
    assert report.exit_status == 3
    assert "answered no case" in report.to_text()
    assert not (tmp_path / "parity.json").exists()


@pytest.mark.live_r
def test_a_partial_update_may_reach_only_accepted_crashes(run_with_baseline, write):
    write("cases/c.yaml", CASE % 19)
    crashing, fit = ["cases/b.yaml", "cases/c.yaml"], create_engine(fails=KeyError())
    assert run_with_baseline(fit, update=True)
    assert run_with_baseline(fit, crashing, update=True)
    assert (
        run_with_baseline(create_engine(fails=TypeError()), crashing, update=True).exit_status == 3
    )


@pytest.mark.live_r
def test_small_mistake_is_accepted_and_pinned(tmp_path):
    x = np.random.default_rng(0).normal(size=(2, 100_000))

    def check(fewer, **more):
        def fit(problem):
            return {"mse": np.sum((problem.y - problem.offset) ** 2) / (len(problem.y) - fewer)}

        options = {"engines": fit, "in_process": True, "baseline": tmp_path / "parity.json"}
        return harness.verify(observed=x[0], predicted=x[1], name="large", **options, **more)

    assert "within four decimals" in get_cause_texts(check(1, update_baseline=True).cases[0])[0]
    assert not check(0)


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("formula: y ~ x", "parity.json:1: not a baseline"),
        ('{"format": 1, "cases": []}', "not a baseline"),
        (
            '{"r_parity_baseline": 1, "engines": {"a": {"cases": {"b": {"n": 3}}}}}',
            "not a baseline",
        ),
        ('{"r_parity_baseline": 3}', "upgrade"),
    ],
)
def test_other_file_is_never_overwritten(run_with_baseline, write, content, message):
    path = write("parity.json", content)
    with pytest.raises(harness.InvalidInputError, match=message):
        run_with_baseline(create_engine(), update=True)
    assert path.read_text() == content


def test_options_that_check_nothing_are_refused(run_with_baseline):
    with pytest.raises(harness.InvalidInputError, match="no such baseline"):
        run_with_baseline(create_engine())
    with pytest.raises(harness.InvalidInputError, match="none is named"):
        run_with_baseline((), update=True)
    with pytest.raises(harness.InvalidInputError, match="no baseline to update"):
        run_with_baseline(create_engine(), update=True, baseline=None)


@pytest.mark.live_r
def test_each_prediction_has_its_own_entries(tmp_path):
    def check(wrong, **more):
        def fit(problem):
            return {
                "mse": np.mean((problem.y - problem.offset) ** 2) + (problem.offset[0] in wrong)
            }

        options = {"engines": fit, "in_process": True, "baseline": tmp_path / "parity.json"}
        case = {"observed": [1, 3], "predicted": {"A": 1, "B": 3}, "name": "two"}
        return harness.verify(**case, **options, **more)

    assert check([1], update_baseline=True)
    assert list(read_stored_baseline(tmp_path)["python:two"]) == ["mse of A"]
    assert check([1])
    assert check([1, 3]).exit_status == 1
    assert "no longer differs in mse of A, as" in check([3]).to_text()


@pytest.mark.live_r
def test_change_is_measured_against_user_tolerance(run_with_baseline):
    assert run_with_baseline(create_engine(), update=True, rtol=1e-10)
    assert (
        run_with_baseline(
            create_engine(change=lambda value: value * 1.010001), rtol=1e-10
        ).exit_status
        == 1
    )


@pytest.mark.live_r
def test_a_gap_that_doubles_within_four_decimals_has_changed(run_with_baseline):
    def off_by(gap):
        return create_engine("coefficients", lambda beta: beta + np.array([1, gap]))

    assert run_with_baseline(off_by(1e-5), update=True)
    assert "it has changed" in run_with_baseline(off_by(3e-5)).to_text()

import json

import numpy as np
import pytest

import harness
from harness.comparison.settings import Settings
from harness.fuzzing.search import FuzzSearch

from support import fit_lm_qr


def find_first_failure(output_directory, *engines, seed=0, example_count=300):
    search = FuzzSearch(Settings("live", engines=engines), seed)
    return next(
        (
            each.result
            for each in search.find_failures(
                search.generate_examples(example_count), output_directory
            )
        ),
        None,
    )


def fit_with_wrong_df(problem):
    return {"residual_mse": fit_lm_qr(problem)["sse"] / (len(problem.y) - problem.X.shape[1])}


def fit_counting_aliased_columns(problem):
    rows = len(problem.y) if problem.weights is None else np.count_nonzero(problem.weights)
    return {"df_residual": rows - problem.X.shape[1]}


def fit_ignoring_weights(problem):
    problem.weights = None
    return fit_lm_qr(problem)


def fit_ignoring_offset(problem):
    problem.offset = None
    return fit_lm_qr(problem)


def solve_normal_equations(problem):
    beta = fit_lm_qr(problem)["coefficients"]
    x = problem.X.to_numpy()[:, ~np.isnan(beta)]
    y = problem.y - (0 if problem.offset is None else problem.offset)
    weighted = x.T * (1 if problem.weights is None else problem.weights)
    beta[~np.isnan(beta)] = np.linalg.solve(weighted @ x, weighted @ y)
    return {"coefficients": beta}


def compute_one_pass_sse(problem):
    y = problem.y - (0 if problem.offset is None else problem.offset)
    w = 1 if problem.weights is None else problem.weights
    return {"sse": (w * y) @ y - (w * y) @ (y - fit_lm_qr(problem)["residuals"])}


def fit_in_single_precision(problem):
    problem.y = problem.y.astype(np.float32).astype(float)
    return fit_lm_qr(problem)


def crash_on_factors(problem):
    assert not any(name.startswith("g") for name in problem.X)
    return fit_lm_qr(problem)


@pytest.mark.live_r
@pytest.mark.subprocess
@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(
    "engine",
    [
        fit_with_wrong_df,
        fit_counting_aliased_columns,
        fit_ignoring_weights,
        fit_ignoring_offset,
        solve_normal_equations,
        compute_one_pass_sse,
        fit_in_single_precision,
        crash_on_factors,
    ],
)
def test_porting_fault_is_found_shrunk_and_reproducible(tmp_path, engine, seed):
    result = find_first_failure(tmp_path, engine, seed=seed)
    assert result.case.models[""].data.row_count <= 8
    assert len(result.path.read_text()) < 500
    assert harness.verify(result.path, engines=engine).exit_status in (1, 3)


@pytest.mark.live_r
@pytest.mark.subprocess
@pytest.mark.parametrize("engines", [(), (fit_lm_qr,)])
def test_correct_engines_have_no_failures(tmp_path, engines):
    assert (
        find_first_failure(tmp_path, *engines, seed=7, example_count=300 if engines else 60) is None
    )
    assert not list(tmp_path.iterdir())


@pytest.mark.live_r
@pytest.mark.subprocess
def test_search_raises_when_engine_declines_every_example(tmp_path):
    def fit(problem):
        raise harness.Unsupported

    with pytest.raises(harness.VerificationError, match="declined every case"):
        find_first_failure(tmp_path, fit, example_count=5)


def test_fuzz_command_is_reproducible_and_preserves_existing_files(cli, write, tmp_path, no_r):
    write("port.py", "def fit(problem):\n    return {'n': len(problem.y)}")
    existing_file = write("b/fuzz-seed-4.yaml", "mine")
    runs = [
        cli("fuzz", "--engine", "port:fit", "--seed", 4, "--examples", 30, "--out", out)
        for out in "ab"
    ]
    assert [run.returncode for run in runs] == [1, 1]
    assert "zero weights counted" in runs[0].stdout
    assert (tmp_path / "a/fuzz-seed-4.yaml").read_text() == (
        tmp_path / "b/fuzz-seed-4-2.yaml"
    ).read_text()
    assert existing_file.read_text() == "mine"
    assert cli("fuzz", **no_r).returncode == 3


def fit_with_two_faults(problem):
    assert problem.offset is None, f"an offset on {len(problem.y)} rows"
    return {"n": len(problem.y)}


def run_search(output_directory, engine, example_count=30, **options):
    search = FuzzSearch(Settings("live", engines=(engine,), in_process=True, **options), 0)
    return search, list(
        search.find_failures(search.generate_examples(example_count), output_directory)
    )


@pytest.mark.live_r
def test_one_case_is_saved_for_each_cause(tmp_path):
    search, failures = run_search(tmp_path, fit_with_two_faults)
    assert sorted(each.result.verdict for each in failures) == ["differ", "unverified"]
    assert len(list(tmp_path.iterdir())) == 2
    assert search.format_summary().startswith("2 causes in 30 examples")
    assert search.exit_status == 3


@pytest.mark.live_r
def test_baseline_accepts_only_recorded_causes(tmp_path):
    def get_exit_status(engine, example_count=30, **options):
        search, _ = run_search(
            tmp_path, engine, example_count, baseline=tmp_path / "b.json", **options
        )
        return search.exit_status

    assert get_exit_status(fit_with_two_faults, update_baseline=True) == 0
    assert get_exit_status(fit_with_two_faults) == 0
    assert get_exit_status(fit_lm_qr) == 1  # The recorded faults no longer occur.
    assert (
        get_exit_status(lambda problem: fit_with_two_faults(problem) | {"df_residual": -1}, 3) == 1
    )


@pytest.mark.live_r
def test_crash_shrinking_stops_at_time_budget(tmp_path, monkeypatch):
    monkeypatch.setattr("harness.fuzzing.search._CRASH_BUDGET_SECONDS", -1)
    calls = []
    search, failures = run_search(tmp_path, lambda problem: calls.append(1) or 1 / 0)
    # Once to probe its capabilities, once on the example, and once on the saved case.
    assert (len(failures), len(calls)) == (1, 3)
    assert "stopped early" in search.format_summary()


@pytest.fixture
def fuzz(tmp_path, monkeypatch):
    """Run a search with a baseline. The findings are not shrunk, which saves most of the time."""
    monkeypatch.setattr(
        "harness.fuzzing.search.shrink_example", lambda example, is_failing: example
    )

    def fuzz(engine, seed=0, example_count=25, **options):
        options |= {"in_process": True, "baseline": tmp_path / "parity.json"}
        search = FuzzSearch(Settings("live", engines=(lambda p: engine(p),), **options), seed)
        list(search.find_failures(search.generate_examples(example_count), tmp_path / "found"))
        return search

    return fuzz


def create_sse_engine(relative_gap, *, if_weighted=None):
    def fit(problem):
        gap = relative_gap if problem.weights is None or if_weighted is None else if_weighted
        return {
            "sse": fit_lm_qr(problem)["sse"] * (1 + gap),
            "r_squared": fit_lm_qr(problem)["r_squared"],
        }

    return fit


@pytest.mark.live_r
def test_baseline_pins_gaps_of_recorded_seed(fuzz, tmp_path):
    assert fuzz(create_sse_engine(0.002), update_baseline=True).exit_status == 0
    text = (tmp_path / "parity.json").read_text()
    assert fuzz(create_sse_engine(0.002 + 1e-13)).exit_status == 0
    for relative_gap in (2, 0.003, -0.002):
        search = fuzz(create_sse_engine(relative_gap))
        assert search.exit_status == 1
        assert "it has other values of sse" in search.format_summary()
    assert (
        "no longer returns sse"
        in fuzz(lambda p: {"r_squared": fit_lm_qr(p)["r_squared"]}).format_summary()
    )
    fuzz(create_sse_engine(0.002 + 1e-13), example_count=5, update_baseline=True)
    assert (tmp_path / "parity.json").read_text() == text


@pytest.mark.live_r
def test_baseline_bounds_gaps_of_unrecorded_seed(fuzz):
    fuzz(create_sse_engine(0.002), update_baseline=True)
    assert fuzz(create_sse_engine(0.002), seed=1).exit_status == 0
    assert fuzz(create_sse_engine(2), seed=1).exit_status == 1


@pytest.mark.live_r
def test_baseline_rejects_second_fault_in_one_statistic(fuzz):
    fuzz(create_sse_engine(0, if_weighted=0.5), update_baseline=True)
    assert fuzz(create_sse_engine(0, if_weighted=0.5)).exit_status == 0
    assert fuzz(create_sse_engine(0.5, if_weighted=0.5)).exit_status == 1


@pytest.mark.live_r
def test_baseline_accepts_renamed_diagnosis_rules(fuzz, tmp_path):
    def fit(problem):
        return {"residual_mse": fit_lm_qr(problem)["sse"] / len(problem.y)}

    fuzz(fit, update_baseline=True)
    path = tmp_path / "parity.json"
    stored = json.loads(path.read_text())
    (record,) = stored["engines"].values()
    assert record["seeds"]["0"]["mistakes"]
    record["seeds"]["0"]["mistakes"] = ["an earlier name"]
    path.write_text(json.dumps(stored))
    assert fuzz(fit).exit_status == 0
    assert fuzz(fit, seed=1).exit_status == 0


@pytest.mark.live_r
def test_baseline_accepts_varying_rounding_noise(fuzz):
    def reverse_rows(problem):
        for name in ("X", "y", "weights", "offset"):
            if (values := getattr(problem, name)) is not None:
                setattr(problem, name, values[::-1])
        return solve_normal_equations(problem)

    assert fuzz(solve_normal_equations, example_count=150, update_baseline=True).new_faults
    search = fuzz(reverse_rows, example_count=150)
    assert search.exit_status == 0, search.format_summary()

"""A baseline pins values to rounding, whatever the conditioning and whatever the diagnosis."""

import json
from dataclasses import replace

import numpy as np
import pytest

import harness
from harness import diagnosis
from harness.comparison.baselines.values import Observation
from harness.comparison.results import Difference
from harness.runner import fit_comparison
from harness.statistics.catalogue import STATISTICS
from harness.statistics.quantity import Quantity, ReferenceQuantity

from support import fit_lm_qr

YEARS = np.arange(1981, 2021)
SALES = 30 + 0.03 * (YEARS - 1980) ** 2 + np.random.default_rng(0).normal(size=40)
CASES = {
    "cubic": {
        "data": {"year": YEARS, "y": SALES.round(1)},
        "formula": "y ~ year + I(year^2) + I(year^3)",
    },
    "unix_time": {
        "data": {"t": 1_700_000_000 + 60 * np.arange(12), "y": SALES[::3][:12].round()},
        "formula": "y ~ t",
    },
    "longley": {"data": "datasets::longley", "formula": "Employed ~ ."},
}


@pytest.fixture
def verify(tmp_path):
    options = {"baseline": tmp_path / "parity.json", "in_process": True, "name": "case"}
    return lambda engine, case, **more: harness.verify(engines=engine, **options, **case, **more)


def create_scaled_engine(factor):
    names = ["sse", "coefficients", "std_errors", "residuals"]
    return lambda problem: {name: fit_lm_qr(problem)[name] * factor for name in names}


def create_normal_equations(seed):
    """Each `seed` sums the rows in another order, as another BLAS would."""

    def fit(problem):
        order = np.random.default_rng(seed).permutation(len(problem.y))
        x, y = problem.X.to_numpy()[order], problem.y[order]
        beta = np.linalg.inv(x.T @ x) @ (x.T @ y)
        residuals = problem.y - problem.X.to_numpy() @ beta
        return {"coefficients": beta, "residuals": residuals, "sse": residuals @ residuals}

    return fit


@pytest.mark.live_r
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_accepted_values_are_pinned_on_ill_conditioned_data(verify, case):
    assert verify(create_scaled_engine(0.9), case, update_baseline=True)
    assert verify(create_scaled_engine(0.9 * (1 + 1e-13)), case)
    for factor in (1.3, 0.909):
        (result,) = verify(create_scaled_engine(factor), case).cases
        assert [bool(each.known) for each in result.differences] == [False] * 4


@pytest.mark.live_r
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_accepted_rounding_noise_may_vary(verify, case):
    assert verify(create_normal_equations(0), case, update_baseline=True)
    for seed in range(1, 5):
        verify(create_normal_equations(seed), case).assert_agrees()


@pytest.mark.live_r
@pytest.mark.parametrize(("factor", "expected"), [(1.01, "has changed"), (1, "no longer differs")])
def test_accepted_noise_does_not_excuse_a_stable_engine(verify, factor, expected):
    def fit(problem):
        return {
            name: fit_lm_qr(problem)[name] * factor for name in ("coefficients", "residuals", "sse")
        }

    assert verify(create_normal_equations(0), CASES["unix_time"], update_baseline=True)
    report = verify(fit, CASES["unix_time"])
    assert report.exit_status == 1
    assert report.to_text().count(expected) == 3


@pytest.mark.live_r
def test_accepted_noise_does_not_excuse_a_larger_error(verify):
    noisy = create_normal_equations(0)
    assert verify(noisy, CASES["unix_time"], update_baseline=True)
    report = verify(lambda p: noisy(p) | {"sse": noisy(p)["sse"] * 10}, CASES["unix_time"])
    assert report.exit_status == 1


@pytest.mark.parametrize(
    ("name", "layout"),
    [("coefficients", {"labels": ("a", "b", "c")}), ("residuals", {"row_indices": np.arange(3)})],
)
def test_a_mismatched_element_is_pinned_where_the_reference_is_undefined(name, layout):
    class StableProbe:
        def measure_noise(self, actual, summarize, bounds):
            return [0] * len(bounds)

    def observe(*values):
        undefined = np.array([False, True, True])
        reference = ReferenceQuantity(
            STATISTICS[name], np.ones(3), undefined_mask=undefined, **layout
        )
        actual = Quantity.from_values(reference.statistic, values, reference.labels)
        difference = Difference(name, "", 1, {}, np.inf, ("port",), indices=(1,))
        return Observation("port", actual, reference, difference, StableProbe())

    entry = observe(1, 21, 5).create_entry()
    assert not observe(1, 21, 6).describe_change(entry, is_format_1=False)
    assert observe(1, 22, 5).describe_change(entry, is_format_1=False)


@pytest.mark.live_r
def test_a_stable_difference_does_not_excuse_new_noise(verify):
    def fit(problem):
        return {"coefficients": fit_lm_qr(problem)["coefficients"] * 0.99}

    assert verify(fit, CASES["cubic"], update_baseline=True)
    noisy = create_normal_equations(0)
    report = verify(lambda p: {"coefficients": noisy(p)["coefficients"]}, CASES["cubic"])
    assert report.exit_status == 1


@pytest.mark.live_r
def test_a_threshold_in_the_formula_is_not_measured_as_noise(verify, tmp_path):
    data = {"x": [1, 2, 3, 3, 5, 8, 9], "y": [2.1, 3.9, 6.2, 7, 9.7, 16.4, 17]}
    case = {"data": data, "formula": "y ~ x + I(x > 3)"}
    assert verify(create_scaled_engine(0.9), case, update_baseline=True)
    assert '"noise"' not in (tmp_path / "parity.json").read_text()


@pytest.mark.live_r
def test_exact_collinearity_is_not_measured_as_noise(verify, tmp_path):
    def fit(problem):
        x = problem.X.to_numpy()
        return {"coefficients": np.linalg.pinv(x, rtol=2e-16) @ problem.y}

    x = np.random.default_rng(0).normal(size=30)
    case = {"data": {"x": x, "double": 2 * x, "y": SALES[:30]}, "formula": "y ~ x + double"}
    assert verify(fit, case, update_baseline=True)
    assert '"noise"' not in (tmp_path / "parity.json").read_text()


@pytest.mark.live_r
def test_the_recorded_diagnosis_is_not_matched(verify, tmp_path):
    def fit(problem):
        return {"residual_mse": fit_lm_qr(problem)["mse"]}

    assert verify(fit, CASES["longley"], update_baseline=True)
    path = tmp_path / "parity.json"
    assert "n and df swapped" in path.read_text()
    path.write_text(path.read_text().replace("n and df swapped", "an earlier name"))
    assert verify(fit, CASES["longley"])


@pytest.mark.live_r
def test_only_the_exception_of_a_crash_is_matched(tmp_path, write):
    write("a.yaml", "data: {x: [1, 2, 4], y: [2, 3, 7]}\nformula: y ~ x")
    write("b.yaml", "data: {x: [1, 2, 4], y: [2, 3, 8]}\nformula: y ~ x")
    path = tmp_path / "parity.json"
    options = {"engines": lambda p: {"n": {7: 3}[int(p.y[-1])]}, "in_process": True}
    assert harness.verify(tmp_path, baseline=path, update_baseline=True, **options)
    stored = json.loads(path.read_text())
    (engine,) = stored["engines"].values()
    engine["cases"]["b.yaml"]["crash"]["cause"] = "an earlier wording: KeyError: 8"
    path.write_text(json.dumps(stored))
    assert harness.verify(tmp_path, baseline=path, **options)


@pytest.mark.live_r
@pytest.mark.parametrize("is_diagnosed_first", [False, True])
def test_a_gap_within_four_decimals_may_gain_or_lose_its_diagnosis(
    verify, monkeypatch, is_diagnosed_first
):
    observed, predicted = np.random.default_rng(0).normal(size=(2, 100_000))
    case = {"observed": observed, "predicted": predicted}
    with_causes = diagnosis.diagnose_differences

    def without_causes(fit, answers, differences, near_misses, rerun):
        return [replace(each, causes=()) for each in differences]

    def run(lost_df, is_diagnosed, **more):
        monkeypatch.setattr(
            fit_comparison, "diagnose_differences", with_causes if is_diagnosed else without_causes
        )
        return verify(
            lambda p: {"mse": np.sum((p.y - p.offset) ** 2) / (len(p.y) - lost_df)}, case, **more
        )

    first = run(1, is_diagnosed_first, update_baseline=True)
    second = run(1, not is_diagnosed_first)
    assert {first.cases[0].verdict, second.cases[0].verdict} == {"agree", "known"}
    assert run(0, True, update_baseline=True)
    assert run(1, True).exit_status == 1

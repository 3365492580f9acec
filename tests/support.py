"""Data and helpers that several test modules share."""

import time
from pathlib import Path

import numpy as np

import harness
from harness.comparison.results import CaseResult
from harness.engines.protocol import EngineResult
from harness.engines.r.session import get_shared_session
from harness.rcheck.evaluation import evaluate_r_code
from harness.rcheck.value import encode_r_value
from harness.statistics.definition import Axis

PROJECT_ROOT = Path(__file__).parent.parent
CASES_DIRECTORY = PROJECT_ROOT / "cases"
LEAF_CASE_YAML = (CASES_DIRECTORY / "tutorials/leaf.yaml").read_text(encoding="utf-8")
HTML_INJECTION_TEXT = "</title></script></pre><img src=x onerror='window.ran=1'>&amp;\"{{7*7}}"

SAMPLE_DATA = {
    "y": [4.1, 5.9, 5.2, 8.8, 7.4, 11.3, 9.6, 13.1, 12.2, 16.4, 13.9, 18.7, 15.2, 21.5, 17.7, 20.3],
    "x": [1.2, 2, 2.9, 3.7, 4.1, 5.6, 6.3, 7, 8.4, 9.1, 9.8, 11.5, 12.25, 13.35, 14.05, 15],
    "z": [3, 1.5, 4.5, 2, 5.5, 1, 6, 2.5, 5, 0.5, 7, 3.5, -1, 0, -2.5, 4],
    "m": [2, None, 1, 4, 0, 3, None, 5, 1, 2, 6, 0, 3, 8, 2, 1],
    "w": [1, 2, 0, 3, 1.5, 1, 4, 0, 2, 1, 0.5, 2.5, 1, 2, 1, 3],
    "k": [1, 2, 10, 1, 2, 10, 10, 2, 1, 1, 2, 10, 2, 1, 10, 2],
    "g": ["ash", "Birch", "cedar"] * 5 + ["ash"],
    "h": list("uuvvuvuvvuvuvvuu"),
    "b": [c == "1" for c in "0101010111010010"],
}


def verify_with_live_r(**case) -> CaseResult:
    """The one case's result, against live R."""
    return harness.verify(r="live", **case).cases[0]


def to_plain_values(result: EngineResult):
    """Each statistic as a float, a dict by label or an array by row."""

    def convert_quantity(quantity):
        if quantity.statistic.is_named:
            return quantity.to_dict()
        return float(quantity) if quantity.statistic.axis is Axis.NONE else quantity.values.copy()

    return {name: convert_quantity(quantity) for name, quantity in result.quantities.items()}


def get_engine_values(result: CaseResult, engine="native"):
    return to_plain_values(result.fits[0].engine_results[engine])


def get_cause_texts(result: CaseResult):
    return [cause.text for difference in result.differences for cause in difference.causes]


def get_invalid_case_message(result):
    """The message for a case that must be refused."""
    assert result.verdict == "invalid", result.verdict
    return str(result.errors[0])


def evaluate_in_r(code, /, **inputs):
    encoded = {name: encode_r_value(value) for name, value in inputs.items()}
    return evaluate_r_code(get_shared_session(None, "code"), code, encoded, 120).value.array


def fit_lm_qr(problem):
    """A correct double-precision port of lm, from which the faulty ones are made."""
    from scipy import stats

    x, y = problem.X.to_numpy(), problem.y
    y = y if problem.offset is None else y - problem.offset
    w = np.ones(len(y)) if problem.weights is None else problem.weights
    scaled, kept = x * np.sqrt(w)[:, None], []
    for column in range(x.shape[1]):
        own = np.abs(np.linalg.qr(scaled[:, [*kept, column]], mode="r").diagonal())
        if len(own) > len(kept) and own[-1] > problem.tol * np.linalg.norm(scaled[:, column]):
            kept.append(column)
    q, r = np.linalg.qr(scaled[:, kept])
    beta, errors = np.full((2, x.shape[1]), np.nan)
    beta[kept] = np.linalg.solve(r, q.T @ (y * np.sqrt(w)))
    residuals = y - x[:, kept] @ beta[kept]
    sse, df = w @ residuals**2, np.count_nonzero(w) - len(kept)
    total = w @ (y - np.average(y, weights=w) * problem.intercept) ** 2
    with np.errstate(all="ignore"):
        variance = sse / df
        errors[kept] = np.sqrt((np.linalg.inv(r) ** 2).sum(axis=1) * variance)
        return {
            "mse": sse / w.sum(),
            "sse": sse,
            "residual_mse": variance,
            "df_residual": df,
            "r_squared": 1 - sse / total,
            "coefficients": beta,
            "std_errors": errors,
            "p_values": 2 * stats.t.sf(np.abs(beta / errors), df),
            "residuals": residuals,
        }


def expand_all_details(page):
    page.evaluate("document.querySelectorAll('details').forEach((part) => part.open = true)")


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return True


def list_descendant_pids(pid):
    listings = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for listing in listings for child in listing.read_text().split()]
    return children + [each for child in children for each in list_descendant_pids(child)]


def wait_for_process_exit(pid):
    def is_gone():
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
        except OSError:
            return True

    return wait_until(is_gone, 20)

"""Compares the blocked solver with exact rational arithmetic, to the last bit."""

import math

import numpy as np
import pytest
from flint import arb, ctx, fmpq, fmpq_mat

from harness.casefile.reader import build_case
from harness.engines.native.engine import fit_native
from harness.engines.native.linalg import accumulators, blocked_solution, solver
from harness.engines.native.linalg.multiprecision_matrix import MultiprecisionMatrix
from harness.formula.prepare import build_prepared_model

from support import to_plain_values

ROW_COUNT, COLUMN_COUNT = 60, 9


@pytest.fixture(autouse=True)
def _use_small_blocks(monkeypatch):
    """Lower the thresholds, so that ten columns exercise the same code as a thousand."""
    monkeypatch.setattr(solver, "MAX_UNBLOCKED_COLUMNS", 0)
    monkeypatch.setattr(blocked_solution, "_MAX_LEAF_COLUMNS", 2)
    monkeypatch.setattr(accumulators, "MAX_DECIMAL_CELLS", 0)


def fit_columns(x, y, **keys):
    data = {f"x{i}": column for i, column in enumerate(x)}
    case = {"data": {"y": y, **data}, "formula": f"y ~ {' + '.join(data)}", **keys}
    return fit_native(build_prepared_model(build_case(case).models[""]))


def to_fractions(values):
    return np.frompyfunc(lambda value: fmpq(*float(value).as_integer_ratio()), 1, 1)(values)


def round_fraction(fraction):
    return int(fraction.p) / int(fraction.q)


def fit_with_fractions(x, y, w, tol):
    """Fit each sequential model from its own inverse, aliasing columns by `tol` as `lm` does."""

    def fit_submodel(columns, target):
        inverse = np.array(fmpq_mat(((columns * w) @ columns.T).tolist()).inv().tolist())
        beta = inverse @ (columns @ (w * target))
        residuals = target - beta @ columns
        return inverse, beta, residuals, (w * residuals) @ residuals

    kept, sses = [0], [fit_submodel(x[:1], y)[-1]]
    for i in range(1, len(x)):
        if fit_submodel(x[kept], x[i])[-1] > to_fractions(tol) ** 2 * ((w * x[i]) @ x[i]):
            kept.append(i)
            sses.append(fit_submodel(x[kept], y)[-1])
    inverse, beta, residuals, sse = fit_submodel(x[kept], y)
    variance = sse / (int((w != 0).sum()) - len(kept))
    leverage_complements = 1 - w * (x[kept] * (inverse @ x[kept])).sum(axis=0)
    with ctx.workprec(300):
        std_errors = [float(arb(variance * factor).sqrt()) for factor in inverse.diagonal()]
    exact = {
        "coefficients": list(map(round_fraction, beta)),
        "std_errors": std_errors,
        "anova_ss": list(map(round_fraction, -np.diff(sses))),
        "sse": round_fraction(sse),
    }
    return exact, round_fraction(w @ (residuals / leverage_complements) ** 2 / w.sum())


def generate_problem(kind):
    rng, keys = np.random.default_rng(1), {}
    x, noise = rng.normal(size=(COLUMN_COUNT, ROW_COUNT)), rng.normal(size=ROW_COUNT)
    match kind:
        case "shifted":
            x += 1e5
        case "scaled":
            x *= 10.0 ** rng.integers(-40, 40, (COLUMN_COUNT, 1))
            return x, noise, keys
        case "ill-conditioned":
            x, keys = (
                np.cumsum(x * np.logspace(0, -13, COLUMN_COUNT)[:, None], axis=0),
                {"tol": 1e-15},
            )
        case "aliased":
            x[2], x[4], x[7] = 0, x[0] + x[1], 2 * x[6]
        case "near tol":
            for column, fraction in ((2, 1.5e-7), (5, 0.7e-7), (8, 3e-7)):
                x[column] = x[column - 2] + fraction * x[column]
        case "perfect":
            x = rng.integers(-9, 9, x.shape) * 3.0
            return x, x[0] / 3 - x[4], keys
        case "perfect up to rounding":
            noise *= 0
        case "high leverage":
            x[3, 7] = 1e6
        case "almost full leverage":
            x[3, 7] = 3e7
        case "weighted":
            keys = {"weights": rng.lognormal(0, 4, ROW_COUNT) * (noise > -1), "offset": 1e9 + noise}
            noise = 1e9 + rng.normal(size=ROW_COUNT)
    return x, rng.normal(size=COLUMN_COUNT) @ x + noise, keys


def assert_exact(x, y, keys):
    values = to_plain_values(fit_columns(x, y, **keys))
    exact, loocv = fit_with_fractions(
        to_fractions(np.vstack([np.ones(len(y)), x])),
        to_fractions(y) - to_fractions(keys.get("offset", 0)),
        to_fractions(keys.get("weights", np.ones(len(y)))),
        keys.get("tol", 1e-7),
    )
    assert values["sse"] == exact.pop("sse")
    for name, expected in exact.items():
        assert [v for v in values[name].values() if v is not None and not math.isnan(v)] == expected
    return values["loocv_mse"], loocv


@pytest.mark.parametrize(
    "kind",
    [
        "plain",
        "shifted",
        "scaled",
        "aliased",
        "near tol",
        "high leverage",
        "almost full leverage",
        "weighted",
    ],
)
def test_blocked_solution_is_exact(kind):
    actual, exact = assert_exact(*generate_problem(kind))
    assert actual == pytest.approx(exact, rel=1e-14)


@pytest.mark.parametrize("kind", ["ill-conditioned", "perfect", "perfect up to rounding"])
def test_precision_increases_for_degenerate_problems(kind):
    assert_exact(*generate_problem(kind))


def test_blocked_and_unblocked_solvers_agree_on_decimal_data(monkeypatch):
    monkeypatch.undo()
    rng = np.random.default_rng(2)
    x = rng.normal(size=(66, 90)).round(2)
    x[30] = (x[3] + x[4]).round(2)
    y = (x[:20].sum(axis=0) + rng.normal(size=90)).round(2)
    blocked_result = fit_columns(x, y)
    monkeypatch.setattr(solver, "MAX_UNBLOCKED_COLUMNS", 100)
    assert blocked_result.aliased == ("x30",)
    np.testing.assert_equal(to_plain_values(blocked_result), to_plain_values(fit_columns(x, y)))


def test_corrupted_factor_is_detected_and_recomputed(monkeypatch):
    """The corruption simulates errors that grow across blocks, which only more bits remove."""
    from_blocks = MultiprecisionMatrix.from_blocks

    def build_corrupted_factor(*blocks):
        factor = from_blocks(*blocks)
        factor.digits[-6, 0, -1] += 1
        return factor

    monkeypatch.setattr(MultiprecisionMatrix, "from_blocks", build_corrupted_factor)
    assert_exact(*generate_problem("plain"))


def test_only_row_of_a_level_has_full_leverage():
    x, y, _ = generate_problem("plain")
    x[5] = np.arange(ROW_COUNT) == 4
    result = fit_columns(x, y)
    assert "leverage 1" in result.undefined_reasons["loocv_mse"]
    assert to_plain_values(result)["residuals"][4] == 0

"""Compares the rounded cross-products, and their error bounds, with the exact ones."""

import numpy as np
import pytest
from flint import arb, ctx

from harness.casefile.reader import build_case
from harness.engines.native.linalg import slices
from harness.engines.native.linalg.accumulators import SlicedAccumulator
from harness.engines.native.linalg.balls import build_powers_of_two
from harness.engines.native.linalg.rounded_gram import RoundedGram
from harness.formula.prepare import build_prepared_model

ROW_COUNT = 5_000


def build_accumulator(kind):
    rng, keys = np.random.default_rng(3), {}
    x, y = rng.normal(size=(20, ROW_COUNT)), rng.normal(size=ROW_COUNT)
    match kind:
        case "skewed":
            x = np.exp(8 * x) * 10.0 ** rng.integers(-40, 40, (20, 1))
        case "dummies":
            x[:15] = x[:15] > 1
            x[3] = 0
        case "largest slices":  # every second and third slice is near 2^21
            x = np.full(x.shape, 2.0**18) + (0.5 - 2.0**-22) * (1 + 2.0**-22)
        case "weighted":
            keys = {"weights": rng.lognormal(0, 6, ROW_COUNT) * (y > -1)}
        case "offset":
            keys = {"offset": y * (1 + 1e-9) + 1e-20, "weights": rng.uniform(1, 2, ROW_COUNT)}
        case "huge":
            x[0] *= 1e140
    data = {"y": y} | {f"x{i}": column for i, column in enumerate(x)}
    model = build_case({"data": data, "formula": "y ~ .", **keys}).models[""]
    return SlicedAccumulator(build_prepared_model(model).design)


@pytest.mark.parametrize("slice_count", [3, 4])
@pytest.mark.parametrize("rows_per_sum", [2_040, 8_160])
@pytest.mark.parametrize(
    "kind", ["plain", "skewed", "dummies", "largest slices", "weighted", "offset"]
)
def test_error_is_within_its_bound(kind, rows_per_sum, slice_count, monkeypatch):
    monkeypatch.setattr(slices, "_ROWS_PER_SUM", rows_per_sum)
    accumulator = build_accumulator(kind)
    with ctx.workprec(1_000):
        exact = accumulator.compute_gram()
        gram = RoundedGram(accumulator.design, slice_count, accumulator.compute_gram)
        matrix, exponents, radius, column_error = gram.scale_columns(12)
        scales = build_powers_of_two(exponents)
        errors = matrix.to_balls() - scales[:, None] * exact.balls * scales
        bound = radius + 2**22 * column_error
        assert gram.is_in_range
        assert all(abs(error) <= bound for error in errors.flat)
        assert bound < arb(2) ** (20 - 99)
        assert all(map(arb.contains, gram.squared_norms, exact.squared_norms, strict=True))


def test_extreme_magnitudes_are_out_of_range():
    accumulator = build_accumulator("huge")
    assert not RoundedGram(accumulator.design, 3, accumulator.compute_gram).is_in_range

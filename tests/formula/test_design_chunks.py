"""A model matrix that is filled in chunks of rows equals one that is filled at once."""

import numpy as np

from harness.casefile.reader import build_case
from harness.formula import design
from harness.formula.prepare import build_prepared_model


def test_chunks_give_the_same_columns(monkeypatch):
    rng = np.random.default_rng(0)
    data = dict(zip("yxz", rng.normal(size=(3, 50)), strict=True)) | {"g": list("abcde") * 10}
    formula = "y ~ poly(x, 2) * g + I(z > 0):x + offset(z) + offset(x)"
    model = build_case({"data": data, "formula": formula}).models[""]
    expected = build_prepared_model(model).design
    monkeypatch.setattr(design, "_CELLS_PER_THREAD", 7 * len(expected.columns))
    actual = build_prepared_model(model).design
    np.testing.assert_array_equal(actual.columns, expected.columns)
    np.testing.assert_array_equal(actual.max_magnitudes, np.abs(expected.columns).max(axis=1))

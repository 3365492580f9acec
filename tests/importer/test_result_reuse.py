"""A fit is reused only for a model with the same inputs and statistics."""

import numpy as np
import pytest

from harness.casefile.reader import build_case
from harness.engines.native.engine import NativeEngine
from harness.formula.prepare import build_prepared_model
from harness.importer.result_reuse import ReusingEngine

DATA = {"x": [1.0, 2.0, 4.0, 7.0], "y": [2.0, 3.0, 3.5, 9.0]}


@pytest.mark.parametrize(
    ("changed_keys", "is_reused"),
    [
        ({"name": "other", "data": {name: np.array(each) for name, each in DATA.items()}}, True),
        ({"data": DATA | {"y": [2.0, 3.0, 3.5, 9.000000000000002]}}, False),
        ({"formula": "y ~ x - 1"}, False),
        ({"family": "Gamma"}, False),
        ({"subset": [1, 2, 4]}, False),
        ({"level": 0.9}, False),
        ({"also": ["hat_values"]}, False),
    ],
)
def test_result_is_reused_only_for_equal_inputs(changed_keys, is_reused):
    engine, keys = ReusingEngine(NativeEngine()), {"data": DATA, "formula": "y ~ x"}
    first, second = (
        engine.start_fit(build_prepared_model(build_case(each).models[""]))()
        for each in (keys, keys | changed_keys)
    )
    assert (first is second) == is_reused

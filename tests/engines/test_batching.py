"""Batching never assigns one model's result or error to another."""

import math

import numpy as np
import pytest
from flint import ctx

from harness.casefile.reader import build_case
from harness.engines import batching
from harness.engines.batching import BatchingEngine, SteppedFit
from harness.engines.native.engine import NativeEngine
from harness.engines.statsmodels.engine import StatsmodelsEngine
from harness.formula.prepare import build_prepared_model

from support import SAMPLE_DATA


@pytest.fixture(autouse=True)
def disable_deadlines(monkeypatch):
    monkeypatch.setattr(batching, "_START_SECONDS", math.inf)
    monkeypatch.setattr(batching, "_BATCH_SECONDS", math.inf)


class ReciprocalEngine:
    name = "reciprocals"

    def __init__(self):
        self.fitted_inputs = []

    def start_fit(self, number):
        self.fitted_inputs.append(number)
        return lambda: 1 / number


def test_each_model_is_fitted_once_and_keeps_its_result_or_error():
    engine = ReciprocalEngine()
    batching_engine = BatchingEngine(engine)
    half, failing, quarter = map(batching_engine.start_fit, [2, 0, 4])
    assert engine.fitted_inputs == []
    assert (quarter(), half(), half()) == (0.25, 0.5, 0.5)
    with pytest.raises(ZeroDivisionError):
        failing()
    assert engine.fitted_inputs == [4, 2, 0]


class SteppedReciprocalEngine:
    name = "stepped reciprocals"

    def __init__(self):
        self.steps = []

    def start_fit(self, number):
        def generate_steps():
            self.steps.append(f"start {number}")
            yield
            self.steps.append(f"finish {number}")
            return 1 / number

        return SteppedFit(generate_steps())


def test_steps_are_interleaved_and_an_error_affects_only_its_model():
    engine = SteppedReciprocalEngine()
    half, failing, quarter = map(BatchingEngine(engine).start_fit, [2, 0, 4])
    assert (half(), quarter()) == (0.5, 0.25)
    with pytest.raises(ZeroDivisionError):
        failing()
    assert engine.steps == ["start 2", "start 0", "start 4", "finish 2", "finish 0", "finish 4"]


def test_only_the_requested_fit_advances_after_the_deadline(monkeypatch):
    monkeypatch.setattr(batching, "_BATCH_SECONDS", 0)
    engine = SteppedReciprocalEngine()
    half, quarter = map(BatchingEngine(engine).start_fit, [2, 4])
    assert (half(), engine.steps) == (0.5, ["start 2", "start 4", "finish 2"])
    assert quarter() == 0.25


@pytest.mark.parametrize("engine", [NativeEngine(), StatsmodelsEngine()], ids=lambda e: e.name)
def test_results_are_bit_identical_in_a_batch(engine):
    cases = [
        {"formula": "y ~ x + g", "weights": "10^z"},
        {"formula": "k ~ x + z", "family": "poisson", "also": ["hat_values"]},
        {"formula": "y ~ x + z", "penalty": {"lambda": 0.1}},
        {"formula": "y ~ x | g"},
    ]
    models = [
        build_prepared_model(build_case({"data": SAMPLE_DATA, **c}).models[""]) for c in cases
    ]
    precision = ctx.prec
    for model, get_result in zip(
        models, [*map(BatchingEngine(engine).start_fit, models)], strict=True
    ):
        actual, expected = get_result().quantities, engine.start_fit(model)().quantities
        assert ctx.prec == precision
        for name, quantity in expected.items():
            np.testing.assert_array_equal(actual[name].values, quantity.values)

"""The examples of a seed are stable, since baselines record them by their hash."""

import hashlib
import json

import pytest

from harness.comparison.settings import Settings
from harness.fuzzing.search import FuzzSearch


def fit_lm(problem):
    return {"n": len(problem.y)}


def fit_glm_with_predictions(problem):
    return fit_lm(problem) | ({"predictions": problem.predict.y} if problem.predict else {})


fit_glm_with_predictions.families = ["poisson", "binomial"]


@pytest.mark.parametrize(
    ("engine", "expected_hash"),
    [(fit_lm, "736432c51628476d"), (fit_glm_with_predictions, "9010aab66f0b1854")],
)
def test_examples_of_seed_are_unchanged(engine, expected_hash):
    search = FuzzSearch(Settings("recorded", engines=(engine,), in_process=True), 3)
    cases = [example.to_case_mapping() for example in search.generate_examples(30)]
    assert hashlib.sha256(json.dumps(cases).encode()).hexdigest().startswith(expected_hash)

"""An engine is offered an opt-in kind of model only if its `models` lists that kind."""

import json
import shlex
import sys
from dataclasses import dataclass, replace

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

import harness
from harness.data.table import NumericColumn
from harness.engines.external import declarations, problem
from harness.engines.external.engine import load_engine
from harness.engines.external.invocation import NotOfferedError
from harness.engines.external.messages import build_probe_model, build_program_request
from harness.models.kinds.lm import LinearSpec
from harness.models.registry import list_kinds

from support import SAMPLE_DATA

pytestmark = pytest.mark.subprocess

PROGRAM = """
import json, sys
for line in sys.stdin:
    values = {"mse": json.loads(line).get("shrinkage", {"size": 0})["size"]}
    print(json.dumps({"values": values, "models": json.loads(sys.argv[1])}), flush=True)
"""


@dataclass(frozen=True, eq=False)
class ShrunkenSpec(LinearSpec):
    shrinkage: object = None

    name = "shrunken"
    is_opt_in = True


@pytest.fixture
def shrunken_model(monkeypatch):
    kinds = (*list_kinds(), ShrunkenSpec)
    for module in (declarations, problem):
        monkeypatch.setattr(module, "list_kinds", lambda: kinds)
    monkeypatch.setattr(problem, "_list_setting_names", problem._list_setting_names.__wrapped__)
    prepared = build_probe_model()
    spec = ShrunkenSpec(frozendict(size=2.5, factors=NumericColumn(np.array([0, np.inf]))))
    return replace(prepared, model=replace(prepared.model, spec=spec))


def fit_mse(engine, prepared, *, in_process=False):
    loaded = load_engine(engine, lambda _: 60, in_process=in_process)
    try:
        return float(loaded.start_fit(prepared)().quantities["mse"])
    finally:
        loaded.close()


def build_program_name(models):
    return "exec:" + shlex.join([sys.executable, "-c", PROGRAM, json.dumps(models)])


@pytest.mark.parametrize(
    "engine",
    [
        lambda _: {"mse": 1},
        LinearRegression,
        "sklearn",
        "statsmodels-formula",
        "harness.engines.libraries.numpy:fit",
        build_program_name(None),
    ],
)
def test_opt_in_kind_is_not_offered_without_models(shrunken_model, engine):
    with pytest.raises(NotOfferedError, match="`models` do not include shrunken"):
        fit_mse(engine, shrunken_model)


@pytest.mark.parametrize("in_process", [False, True])
def test_function_receives_settings_of_listed_kind(shrunken_model, in_process):
    def fit(problem):
        if problem.shrinkage is None:
            return {"mse": 0}
        assert (problem.model, problem.start) == ("shrunken", None)
        return {"mse": problem.shrinkage["size"] + problem.shrinkage["factors"].size}

    fit.models = ["shrunken"]
    assert fit_mse(fit, shrunken_model, in_process=in_process) == 4.5
    assert fit_mse(fit, build_probe_model(), in_process=in_process) == 0


def test_regressor_constructor_receives_settings_of_listed_kind(shrunken_model):
    class Regressor:
        models = "shrunken"

        def __init__(self, shrinkage):
            self.size = shrinkage["size"]

        def fit(self, x, y):
            self.y = y

        def predict(self, x):
            return self.y + self.size

    assert fit_mse(Regressor, shrunken_model) == pytest.approx(2.5**2)


def test_program_receives_settings_of_listed_kind(shrunken_model):
    assert fit_mse(build_program_name(["shrunken"]), shrunken_model) == 2.5
    request, lm_request = map(build_program_request, [shrunken_model, build_probe_model()])
    assert {key: request[key] for key in request.keys() - lm_request.keys()} == {
        "model": "shrunken",
        "shrinkage": {"size": 2.5, "factors": [0, "Inf"]},
    }


def test_unknown_kind_in_program_reply_is_error_with_hint(shrunken_model):
    with pytest.raises(harness.VerificationError, match="did you mean 'shrunken'"):
        fit_mse(build_program_name(["shrunk"]), shrunken_model)


@pytest.mark.live_r
@pytest.mark.parametrize(("models", "exit_status"), [(["gglm"], 3), ([LinearRegression()], 0)])
def test_models_attribute_is_validated_only_if_it_holds_names(models, exit_status):
    def fit(problem):
        return {"n": len(problem.y)}

    fit.models = models
    report = harness.verify(data=SAMPLE_DATA, formula="y ~ x", engines=fit)
    assert report.exit_status == exit_status
    assert ("did you mean 'glm'?" in report.to_text()) == bool(exit_status)

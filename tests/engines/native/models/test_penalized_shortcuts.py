"""The shortcuts for a large penalised GLM give the results of the direct computation."""

import math

import numpy as np
import pytest

from harness.casefile.reader import build_case
from harness.engines.native.engine import fit_native
from harness.engines.native.linalg.double_balls import DoubleBall
from harness.engines.native.models.penalized import losses, path
from harness.formula.prepare import build_prepared_model

pytestmark = pytest.mark.parametrize("family", ["binomial", "poisson"])


def prepare_model(family):
    rng = np.random.default_rng(5)
    x = rng.normal(size=(8, 600)) + 3 * rng.normal(size=600)
    mean = np.exp((x[0] - x[1] + x[2] / 4) / 2)
    y = rng.poisson(mean) if family == "poisson" else rng.binomial(1, mean / (1 + mean))
    data = {"y": y} | {f"x{index}": column for index, column in enumerate(x)}
    case = {"data": data, "formula": "y ~ .", "family": family, "penalty": {"alpha": 0.9}}
    return build_prepared_model(build_case(case).models[""])


def test_path_is_unchanged_by_reused_hessians_and_updated_scores(family, monkeypatch):
    monkeypatch.setattr(path, "_MIN_COSTLY_HESSIAN", 0)
    actual = fit_native(prepare_model(family)).quantities
    monkeypatch.setattr(path, "_MIN_COSTLY_HESSIAN", math.inf)
    monkeypatch.setattr(losses, "_MAX_LINEAR_STEP", -1)
    for name, expected in fit_native(prepare_model(family)).quantities.items():
        np.testing.assert_array_equal(actual[name].values, expected.values, name)


def test_updated_scores_overlap_the_recomputed_ones(family):
    design, rng = prepare_model(family).design, np.random.default_rng(6)
    loss = losses.GlmLoss(losses.Rows.from_design(design, losses.Basis.from_design(design, family)))
    before, steps = DoubleBall.of(rng.normal(size=(9, 4))), rng.uniform(-1e-14, 1e-14, (9, 4))
    after = (before + steps).with_radius(0.0)
    updated = loss.update_scores(loss.compute_scores(before), after, steps)
    assert not (updated - loss.compute_scores(after)).to_doubles().any()
    assert updated.radius.max() < 1e-24

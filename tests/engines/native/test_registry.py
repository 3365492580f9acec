"""A new kind of model gets the shared statistics from a base class, and nothing by fallback."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from flint import arb

from harness.casefile.reader import build_case
from harness.engines.native.bounded_values import BoundedArray
from harness.engines.native.engine import fit_native
from harness.engines.native.models.base import LinearPredictorFit, NativeFit
from harness.engines.native.registry import NATIVE_HANDLERS, NativeHandler
from harness.engines.native.statistics.calculators import LINEAR_PREDICTOR_CALCULATORS
from harness.errors import VerificationError
from harness.formula.prepare import build_prepared_model
from harness.models.spec import ModelSpec
from harness.statistics.capabilities import Capability
from harness.statistics.catalogue import STATISTICS
from harness.statistics.topics.fit import SUMMARY

from support import to_plain_values

PREDICTIVE_CAPABILITIES = {Capability.RESIDUALS, Capability.COEFFICIENTS, Capability.PREDICTION}


@dataclass(frozen=True)
class FixedLineFit(LinearPredictorFit):
    """The line 1/4 + x/8, whatever the data."""

    @classmethod
    def from_design(cls, model, design):
        return cls(model, design)

    @property
    def coefficients(self):
        return np.array([arb(0.25), arb(0.125)])

    @property
    def coefficient_errors(self):
        return np.zeros(2)


class EmptyFit(NativeFit):
    @classmethod
    def from_design(cls, model, design):
        return cls(model, design)


def fit_new_kind(kind_capabilities, handler, **keys):
    """Fit a kind that only the native engine knows, requesting all of its statistics."""

    class TrialSpec(ModelSpec):
        name = "trial"
        capabilities = frozenset(kind_capabilities)

        @classmethod
        def read_settings(cls, reader):
            return cls()

    if handler is not None:
        NATIVE_HANDLERS.register(TrialSpec, handler)
    case = build_case({"data": {"x": [0, 1, 3, 4], "y": [0, 1, 0, 1]}, "formula": "y ~ x", **keys})
    model = replace(case.models[""], spec=TrialSpec()).with_statistics(STATISTICS)
    return fit_native(build_prepared_model(model))


def test_linear_predictor_fit_gets_every_shared_statistic():
    result = fit_new_kind(
        PREDICTIVE_CAPABILITIES,
        NativeHandler(FixedLineFit, LINEAR_PREDICTOR_CALCULATORS),
        test={"x": [2, 6], "y": [0, 1]},
        predict={"x": [10, None]},
        folds=[1, 2, 1, 2],
    )
    expected = {
        "coefficients": {"(Intercept)": 0.25, "x": 0.125},
        "fitted": [0.25, 0.375, 0.625, 0.75],
        "residuals": [-0.25, 0.625, -0.625, 0.25],
        "predictions": [1.5, np.nan],
        "n": 4,
        "sse": 29 / 32,
        "mse": 29 / 128,
        "rmse": (29 / 128) ** 0.5,
        "cv_mse": 29 / 128,
        "mae": 7 / 16,
        "auc": 0.75,
        "error_rate": 0.5,
        "test_mse": 0.125,
        "test_mae": 0.25,
        "test_auc": 1,
        "test_error_rate": 0,
    }
    values = to_plain_values(result)
    assert values.keys() == expected.keys()
    for name, value in expected.items():
        assert values[name] == pytest.approx(value, rel=1e-14, nan_ok=True), name
    assert 0 < result.quantities["mse"].rounding_error < 1e-13


def test_fit_without_predictions_uses_its_own_calculator():
    def compute_summary(fit, prepared):
        return dict.fromkeys(["df_residual", "residual_mse", "sigma"], BoundedArray(fit.n - 3))

    handler = NativeHandler(EmptyFit, {SUMMARY: compute_summary})
    result = fit_new_kind({Capability.RESIDUAL_DF}, handler)
    assert to_plain_values(result) == {"residual_mse": 1, "sigma": 1, "df_residual": 1}


@pytest.mark.parametrize(
    ("capability", "statistic"),
    [(Capability.COVARIANCE, "std_errors"), (Capability.LEVERAGE, "hat_values")],
    ids=["part of a group", "whole group"],
)
def test_statistic_without_a_calculator_raises(capability, statistic):
    handler = NativeHandler(FixedLineFit, LINEAR_PREDICTOR_CALCULATORS)
    with pytest.raises(VerificationError, match=f"no calculator for {statistic}.* trial models"):
        fit_new_kind({*PREDICTIVE_CAPABILITIES, capability}, handler)


def test_kind_without_a_handler_raises():
    with pytest.raises(VerificationError, match="does not support trial models"):
        fit_new_kind(PREDICTIVE_CAPABILITIES, None)

"""A new kind of model gets the shared statistics from one file in each of R and statsmodels."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest

from harness.casefile.reader import build_case
from harness.engines.r import process
from harness.engines.r.engine import LiveREngine
from harness.engines.r.session import RSession, get_shared_session
from harness.engines.statsmodels.engine import StatsmodelsEngine
from harness.engines.statsmodels.models.base import StatsmodelsFit
from harness.engines.statsmodels.registry import STATSMODELS_HANDLERS, StatsmodelsHandler
from harness.errors import VerificationError
from harness.formula.prepare import build_prepared_model
from harness.models.spec import ModelSpec
from harness.statistics.capabilities import Capability

from support import SAMPLE_DATA

pytestmark = pytest.mark.live_r

CASE = {
    "data": SAMPLE_DATA,
    "formula": "b ~ poly(x, 2) + m + h + offset(z / 9)",
    "factors": {"h": {"contrasts": "sum"}},
    "weights": "w",
    "offset": "log(k) / 9",
    "subset": "x > 1.5",
    "test": SAMPLE_DATA,
    "predict": SAMPLE_DATA,
    "folds": [1, 1, 2, 2] * 4,
    "also": "all",
}
R_MODEL_CODE = """
register_model_kind("shrunken", function(call_fitter, job) {
  fit_model_matrix(call_fitter, job, function(x, y, weights, offset) {
    job$request$settings$factor * lm.wfit(x, y - offset, weights)$coefficients
  })
})
"""


@dataclass(frozen=True, eq=False)
class ShrunkenSpec(ModelSpec):
    """Least squares, with every coefficient multiplied by `factor`."""

    factor: float

    name = "shrunken"
    capabilities = frozenset({Capability.RESIDUALS, Capability.COEFFICIENTS, Capability.PREDICTION})

    @classmethod
    def read_settings(cls, reader):
        return cls(reader.read_number("factor"))


class LeverageSpec(ShrunkenSpec):
    """Declares a capability for which neither engine has a calculator."""

    capabilities = ShrunkenSpec.capabilities | {Capability.LEVERAGE}


class UnregisteredSpec(ShrunkenSpec):
    name = "unregistered"


class ShrunkenFit(StatsmodelsFit):
    @classmethod
    def from_design(cls, model, design):
        return cls(model, design)

    @property
    def coefficients(self):
        root_weights = np.sqrt(self.design.weights_or_ones)
        x, y = self.design.x * root_weights[:, None], self.design.y_minus_offset * root_weights
        return self.model.spec.factor * np.linalg.lstsq(x, y)[0]


STATSMODELS_HANDLERS.register(ShrunkenSpec, StatsmodelsHandler(ShrunkenFit))
STATSMODELS_HANDLERS.register(LeverageSpec, StatsmodelsHandler(ShrunkenFit))


@pytest.fixture(scope="module", params=["statsmodels", "r"])
def engine(request, tmp_path_factory):
    if request.param == "statsmodels":
        yield StatsmodelsEngine()
        return
    directory = shutil.copytree(Path(process.__file__).parent, tmp_path_factory.mktemp("r") / "r")
    (directory / "code/models/shrunken.R").write_text(R_MODEL_CODE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(process, "_WORKER_PATH", directory / "worker.py")
        session = RSession()
    yield LiveREngine("r", session, lambda prepared: 60)
    session.close()


def compute_quantities(engine, spec=None):
    model = build_case(CASE).models[""]
    prepared = build_prepared_model(replace(model, spec=spec or model.spec))
    return engine.start_fit(prepared)().quantities


def test_shared_statistics_equal_those_of_lm_without_shrinkage(engine):
    actual = compute_quantities(engine, ShrunkenSpec(1))
    expected = compute_quantities(LiveREngine("r", get_shared_session(), lambda prepared: 60))
    assert {"mse", "mae", "auc", "fitted", "predictions", "test_mse", "cv_mse"} < set(actual)
    assert "std_errors" not in actual
    for name, quantity in actual.items():
        assert quantity.labels == expected[name].labels
        np.testing.assert_allclose(quantity.values, expected[name].values, 1e-9, err_msg=name)


def test_settings_reach_the_fit(engine):
    full, halved = (compute_quantities(engine, ShrunkenSpec(factor)) for factor in (1, 0.5))
    assert halved["coefficients"].values == pytest.approx(full["coefficients"].values / 2)


def test_kind_without_a_file_is_an_error(engine):
    with pytest.raises(VerificationError, match="unregistered models"):
        compute_quantities(engine, UnregisteredSpec(1))


def test_group_without_a_calculator_is_an_error(engine):
    with pytest.raises(VerificationError, match=r"(hat_values|`influence`).* for shrunken models"):
        compute_quantities(engine, LeverageSpec(1))

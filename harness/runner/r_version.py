"""Makes a model follow the definitions of the version of R that gives its result."""

from contextlib import suppress
from dataclasses import replace

from harness.engines.r.engine import LiveREngine
from harness.errors import VerificationError
from harness.formula.prepare import build_prepared_model
from harness.models.case import Case, Model
from harness.recordings.cases import RecordedREngine

type REngine = LiveREngine | RecordedREngine


def bind_r_version(model: Model, r_engine: REngine) -> Model:
    """Return `model` with the version of `r_engine`, if its statistics depend on that.

    Only then does it wait for a live R to start.
    """
    if model.depends_on_r_version:
        with suppress(VerificationError):  # R's own fit then reports the same error.
            if isinstance(r_engine, LiveREngine):
                return model.with_r_version(r_engine.session.get_version())
            recorded = r_engine.load_partial_result(build_prepared_model(model))
            return model.with_r_version(recorded.version)
    return model


def copy_r_version(case: Case, fitted: Model) -> Case:
    """Return `case`, in which the model that became `fitted` has the same `r_version`."""
    if not fitted.r_version:
        return case
    model = replace(case.models[fitted.label], r_version=fitted.r_version)
    return replace(case, models={**case.models, fitted.label: model})

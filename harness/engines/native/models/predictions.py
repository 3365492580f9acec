"""Scores existing predictions as an `lm` that has an offset and no coefficient."""

from harness.engines.native.models.lm.fit import LinearFit
from harness.engines.native.registry import NATIVE_HANDLERS, NativeHandler
from harness.engines.native.statistics.calculators import PREDICTIVE_CALCULATORS
from harness.models.kinds.predictions import PredictionsSpec

NATIVE_HANDLERS.register(PredictionsSpec, NativeHandler(LinearFit, PREDICTIVE_CALCULATORS))

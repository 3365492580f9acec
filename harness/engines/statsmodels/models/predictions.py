"""Existing predictions, which are scored as a linear model that has only an offset."""

from harness.engines.statsmodels.models.lm import LinearFit
from harness.engines.statsmodels.registry import STATSMODELS_HANDLERS, StatsmodelsHandler
from harness.models.kinds.predictions import PredictionsSpec

STATSMODELS_HANDLERS.register(PredictionsSpec, StatsmodelsHandler(LinearFit))

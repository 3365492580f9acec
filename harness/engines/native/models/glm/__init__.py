"""The exact fit of `glm`, and the statistics that are particular to it."""

from harness.engines.native.models.glm.deviance import compute_deviance_statistics
from harness.engines.native.models.glm.fit import GlmFit
from harness.engines.native.models.glm.valid_ranges import GlmValidRanges
from harness.engines.native.registry import (
    NATIVE_HANDLERS,
    CalculatorTable,
    NativeHandler,
    defer_calculator,
)
from harness.engines.native.statistics.calculators import LEAST_SQUARES_CALCULATORS
from harness.models.kinds.glm import GlmSpec
from harness.statistics.topics.fit import DEVIANCE
from harness.statistics.topics.observations import PREDICTION
from harness.statistics.topics.terms import ANOVA, PROFILE, TYPE2, TYPE3
lazy from harness.engines.native.models.glm.anova import (
    compute_type1_anova,
    compute_type2_anova,
    compute_type3_anova,
)
lazy from harness.engines.native.models.glm.prediction import compute_predictions
lazy from harness.engines.native.models.glm.profile import compute_profile_intervals

_CALCULATORS: CalculatorTable[GlmFit] = {
    **LEAST_SQUARES_CALCULATORS,
    DEVIANCE: compute_deviance_statistics,
    PREDICTION: defer_calculator(lambda: compute_predictions),
    ANOVA: defer_calculator(lambda: compute_type1_anova),
    TYPE2: defer_calculator(lambda: compute_type2_anova),
    TYPE3: defer_calculator(lambda: compute_type3_anova),
    PROFILE: defer_calculator(lambda: compute_profile_intervals),
}

NATIVE_HANDLERS.register(GlmSpec, NativeHandler(GlmFit, _CALCULATORS, GlmValidRanges))

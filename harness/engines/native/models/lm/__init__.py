"""The exact fit of `lm`, and the statistics that are particular to it."""

from harness.engines.native.models.lm.fit import LinearFit
from harness.engines.native.models.lm.squares import compute_sums_of_squares
from harness.engines.native.models.lm.valid_ranges import LinearValidRanges
from harness.engines.native.registry import (
    NATIVE_HANDLERS,
    CalculatorTable,
    NativeHandler,
    defer_calculator,
)
from harness.engines.native.statistics.calculators import LEAST_SQUARES_CALCULATORS
from harness.models.kinds.lm import LinearSpec
from harness.statistics.topics.fit import SQUARES
from harness.statistics.topics.observations import PREDICTION
from harness.statistics.topics.terms import ANOVA, TYPE2, TYPE3
lazy from harness.engines.native.models.lm.anova import (
    compute_type1_anova,
    compute_type2_anova,
    compute_type3_anova,
)
lazy from harness.engines.native.models.lm.prediction import compute_predictions

_CALCULATORS: CalculatorTable[LinearFit] = {
    **LEAST_SQUARES_CALCULATORS,
    SQUARES: compute_sums_of_squares,
    PREDICTION: defer_calculator(lambda: compute_predictions),
    ANOVA: defer_calculator(lambda: compute_type1_anova),
    TYPE2: defer_calculator(lambda: compute_type2_anova),
    TYPE3: defer_calculator(lambda: compute_type3_anova),
}

NATIVE_HANDLERS.register(LinearSpec, NativeHandler(LinearFit, _CALCULATORS, LinearValidRanges))

"""The test of one model against another that is nested in it."""

import math

import numpy as np
from flint import ctx
from scipy import special

from harness.engines.native.bounded_values import BoundedArray, ComputedStatistics
from harness.engines.native.linalg.balls import round_to_double
from harness.engines.native.linalg.error_bounds import MIN_PROBABILITY, RELATIVE_RESOLUTION
from harness.engines.native.models.least_squares import LeastSquaresFit
from harness.engines.native.undefined_reasons import merge_undefined_reasons
from harness.errors import VerificationError
from harness.formula.prepare import PreparedModel
from harness.statistics.definition import UndefinedCondition

_EQUAL_FITS_REASON = "the two models fit equally well, so R's test is 0 or NA by rounding"
_MIN_DIVERGING_RATIO = 1e9  # of the reduction in deviance to its resolution


def compute_nested_test(fit: LeastSquaresFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the test of `fit` against `prepared.versus`.

    Raises:
        VerificationError: The `versus` model has no exact fit.
    """
    if prepared.versus is None:
        return {}
    with ctx.workprec(ctx.prec):
        try:
            other = fit.from_design(prepared.versus.model, prepared.versus.design)
        except VerificationError as failure:
            message = f"for `versus`, {failure.message}"
            location = fit.model.get_key_location("versus")
            raise VerificationError(
                message, "make that model the `formula`, with `start`", location
            ) from None
        small, large = sorted([fit, other], key=lambda candidate: candidate.rank)
        (small_deviance, small_error) = small.nested_test_deviance
        (large_deviance, large_error) = large.nested_test_deviance
        reduction = round_to_double(small_deviance - large_deviance)
        error = small_error + large_error
        resolution = min(error, _get_resolution(small) + _get_resolution(large))
        dispersion, conditions = large.dispersion, large.conditions
    df = large.rank - small.rank
    uses_f = fit.model.spec.get_inference_options().nested_tests_use_f
    dispersion_conditions = (UndefinedCondition.NO_DISPERSION, UndefinedCondition.PERFECT_FIT)
    reason, _ = merge_undefined_reasons(
        ("the two models have the same degrees of freedom", not df),
        *(
            (f"in the larger model {condition.value}", condition in conditions)
            for condition in dispersion_conditions
        ),
        ("the larger model fits worse, so the two are not nested", reduction < -resolution),
        (_EQUAL_FITS_REASON, not reduction > resolution),
    )
    if reason:
        is_perfect = UndefinedCondition.PERFECT_FIT in conditions and large.df_residual
        diverges = is_perfect and df and reduction > _MIN_DIVERGING_RATIO * resolution
        return {
            "nested_statistic": BoundedArray(math.inf if diverges else math.nan, reason=reason),
            "nested_p_value": BoundedArray(0.0 if diverges else math.nan, reason=reason),
        }
    scale = round_to_double(dispersion.exact)
    relative_error = error / reduction + dispersion.rounding_error / scale
    statistic = reduction / df / scale if uses_f else reduction
    statistic_range = statistic * np.array([1, max(0.0, 1 - relative_error), 1 + relative_error])
    tails = (
        special.fdtrc(df, large.df_residual, statistic_range)
        if uses_f
        else special.chdtrc(df, statistic_range)
    )
    p, max_p, min_p = tails
    return {
        "nested_statistic": BoundedArray(statistic, statistic * relative_error),
        "nested_p_value": BoundedArray(p, max_p - min_p + 1e-13 * p + MIN_PROBABILITY),
    }


def _get_resolution(fit: LeastSquaresFit) -> float:
    """Return the smallest change of `nested_test_deviance` that rounding the data cannot cause."""
    return fit.deviance_resolution + RELATIVE_RESOLUTION * abs(
        round_to_double(fit.nested_test_deviance.exact)
    )

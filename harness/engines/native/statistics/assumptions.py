"""The tests of constant variance and of serial correlation, as lmtest defines them.

lmtest reads only the model matrix, the response and the weights from a fit. So both tests use the
least-squares fit without any offset, even for a `glm`.
"""

import math
from dataclasses import replace

import numpy as np
from flint import ctx
from scipy import special

from harness.data.table import NumericColumn
from harness.engines.native.bounded_values import BoundedArray, ComputedStatistics
from harness.engines.native.linalg import elementwise
from harness.engines.native.linalg.accumulators import is_small_design
from harness.engines.native.linalg.balls import ZERO, round_to_double
from harness.engines.native.linalg.elementwise import Vector, sum_to_ball
from harness.engines.native.linalg.error_bounds import MIN_PROBABILITY
from harness.engines.native.models.least_squares import LeastSquaresFit
from harness.engines.native.models.lm.fit import LinearFit
from harness.engines.native.undefined_reasons import merge_undefined_reasons
from harness.formula.design import Design
from harness.formula.prepare import PreparedModel
from harness.models.spec import DEFAULT_TOL
from harness.statistics.definition import UndefinedCondition

_UNIT_WEIGHT_TOLERANCE = 1.5e-8  # the default tolerance of R's all.equal


def compute_residual_tests(fit: LeastSquaresFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the Breusch-Pagan and Durbin-Watson tests of `fit`."""
    with ctx.workprec(ctx.prec):
        linear = _fit_lmtest_model(fit)
        design = linear.design
        residuals = (
            linear.compute_residuals(design)
            if is_small_design(design)
            else linear.residual_summary.residuals
        )
        degenerate_causes = [
            (condition.value, condition in linear.conditions)
            for condition in (UndefinedCondition.NO_RESIDUAL_DF, UndefinedCondition.PERFECT_FIT)
        ]
        weights = design.weights_or_ones
        durbin_watson_reason, _ = merge_undefined_reasons(
            (
                "lmtest refuses a weighted fit",
                bool(np.abs(weights - 1).max() > _UNIT_WEIGHT_TOLERANCE),
            ),
            ("the model has no coefficient", not fit.rank),
            *degenerate_causes,
        )
        breusch_pagan_reason, _ = merge_undefined_reasons(
            ("the test needs at least two coefficients", linear.rank < 2), *degenerate_causes
        )
        durbin_watson = (
            BoundedArray(math.nan, reason=durbin_watson_reason)
            if durbin_watson_reason
            else _compute_durbin_watson(linear, residuals)
        )
        breusch_pagan = (
            _build_undefined_breusch_pagan(breusch_pagan_reason)
            if breusch_pagan_reason
            else _compute_breusch_pagan(linear, residuals)
        )
    return {"durbin_watson": durbin_watson, **breusch_pagan}


def _build_undefined_breusch_pagan(reason: str) -> ComputedStatistics:
    return dict.fromkeys(
        ["breusch_pagan", "breusch_pagan_p"], BoundedArray(math.nan, reason=reason)
    )


def _fit_lmtest_model(fit: LeastSquaresFit) -> LinearFit:
    """Return the least-squares fit that lmtest derives from `fit`."""
    design = fit.design
    if isinstance(fit, LinearFit) and design.offset is None and fit.model.tol == DEFAULT_TOL:
        return fit
    return LinearFit.from_design(
        replace(fit.model, tol=DEFAULT_TOL), design.with_response(fit.stored_response)
    )


def _compute_durbin_watson(fit: LinearFit, residuals: Vector) -> BoundedArray:
    differences = np.diff(residuals)
    ratio = round_to_double(
        sum_to_ball(differences * differences) / sum_to_ball(residuals * residuals)
    )
    return BoundedArray(
        ratio, 16 * fit.error_bounds.residual_error / math.sqrt(fit.error_bounds.sse)
    )


def _compute_breusch_pagan(fit: LinearFit, residuals: Vector) -> ComputedStatistics:
    """Return n R² of the squared `residuals` on the model matrix, and its p-value.

    With weights, lmtest weights only the numerator.
    """
    design, variance = fit.design, fit.sse.exact / fit.n
    centred_squares = residuals * residuals - (
        variance if residuals.dtype == object else round_to_double(variance)
    )
    total_squares = round_to_double(sum_to_ball(centred_squares * centred_squares))
    magnitudes = np.abs(elementwise.to_doubles(residuals))
    residual_error = float(np.max(fit.residuals.rounding_error))
    residual_error *= 1 if design.weights_or_ones.all() else math.sqrt(1 + len(residuals) - fit.n)
    norm_error = 2 * magnitudes.max() * residual_error + fit.sse.rounding_error / fit.n * math.sqrt(
        len(residuals)
    )
    resolution = (
        4 * magnitudes.max() * fit.error_bounds.resolution / math.sqrt(design.weights_or_ones.max())
    )
    if math.sqrt(total_squares) <= min(norm_error, resolution):
        return _build_undefined_breusch_pagan("the residuals all have the same magnitude")
    auxiliary = LinearFit.from_design(fit.model, _replace_response(design, centred_squares))
    explained = round_to_double(sum(auxiliary.solution.compute_sequential_squares(), ZERO))
    numerator_error = (
        norm_error * math.sqrt(design.weights_or_ones.max()) + auxiliary.error_bounds.residual_error
    )
    statistic = fit.n * explained / total_squares
    error = fit.n * numerator_error * (2 * math.sqrt(explained) + numerator_error) / total_squares
    error += 2 * statistic * norm_error / math.sqrt(total_squares)
    p, max_p = special.chdtrc(auxiliary.rank - 1, [statistic, max(0.0, statistic - error)])
    p_error = max_p - p + fit.error_bounds.backward_error * p + MIN_PROBABILITY
    return {
        "breusch_pagan": BoundedArray(statistic, error),
        "breusch_pagan_p": BoundedArray(p, p_error),
    }


def _replace_response(design: Design, response: Vector) -> Design:
    rounded = NumericColumn(elementwise.to_doubles(response))
    # The solver requires data of radius zero.
    precise = np.array([ball.mid() for ball in response]) if response.dtype == object else None
    return design.with_response(
        rounded if precise is None else replace(rounded, compute_precise=lambda: precise)
    )

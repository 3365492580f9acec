"""Each row's leverage and influence, computed from the full fit without refitting.

With h the leverage, d the deviance residual and r the Pearson residual (for `lm`, both are √w·e),
leaving a row out lowers the deviance by d² / (1 - h). For a `glm` that is the approximation which R
uses too (Williams 1987, "Generalized linear model diagnostics using the deviance and single case
deletions", Applied Statistics 36). The two differences that cancel, 1 - h and the deviance that
remains, are computed in balls on small data.

From R 4.6, r and Pearson's χ² replace d and the deviance, a fixed dispersion is not estimated again
without the row, and DFFITS is on the scale of the link, whose direction gives it its sign.
"""

import math

import numpy as np

from harness.data.table import FloatArray, Mask
from harness.engines.native.bounded_values import BoundedArray, ComputedStatistics
from harness.engines.native.linalg import elementwise
from harness.engines.native.linalg.accumulators import HIGH_LEVERAGE
from harness.engines.native.linalg.balls import ONE, round_to_double, round_to_doubles
from harness.engines.native.linalg.elementwise import Vector
from harness.engines.native.linalg.error_bounds import RELATIVE_RESOLUTION, bound_reciprocal_error
from harness.engines.native.linalg.row_subset import RowSubset
from harness.engines.native.models.least_squares import (
    FULL_LEVERAGE_TOLERANCE,
    LeastSquaresFit,
    WorkingResiduals,
)
from harness.engines.native.undefined_reasons import merge_undefined_reasons
from harness.formula.precision import doubles_to_balls
from harness.formula.prepare import PreparedModel

_FLOOR_FACTOR, _NEGLIGIBLE_LEVERAGE = 1e4, 1e-8
# A leverage this far from 1 is not 1, however ill-conditioned the fit.
_MAX_COMPLEMENT_RESOLUTION = 1e-9


def compute_influence_measures(fit: LeastSquaresFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the leverage and the influence measures of each training row of `fit`."""
    rows, bounds = fit.compute_working_residuals(), fit.error_bounds
    deviance = fit.deviance
    if pearson := fit.pearson_influence:
        deviance = pearson.total
        rows = rows._replace(
            deviances=pearson.squares,
            deviance_residuals=rows.pearson_residuals,
            deviance_residual_errors=rows.pearson_residual_errors,
        )
    d, r = rows.deviance_residuals, rows.pearson_residuals
    d_error, r_error = rows.deviance_residual_errors, rows.pearson_residual_errors
    h, complement, deviance_reductions, variance_factors = _compute_leverages(fit, rows)
    basis_error = bounds.backward_error * bounds.condition_number
    h_error = 2 * basis_error * np.sqrt(h) + basis_error * basis_error
    if fit.has_mean_floor:
        floor = fit.mean_margin * variance_factors * fit.design.weights_or_ones[rows.active_rows]
        # For a mean so near 0 or 1, R cannot distinguish the working weight from zero.
        h_error += floor + np.where(h < _FLOOR_FACTOR * floor, 4 * h, 0) * (
            h < _NEGLIGIBLE_LEVERAGE
        )
    root_error = h_error / (np.sqrt(h + h_error) + np.sqrt(h))
    # Each `_rtol` is a relative error. Perturbing X changes h by a multiple of √(h(1 - h)).
    complement_error = (
        h_error
        - 2 * basis_error * np.sqrt(h) * (1 - np.sqrt(np.abs(complement)))
        + bounds.backward_error
    )
    complement_rtol = bound_reciprocal_error(complement_error / np.abs(complement))

    dispersion = round_to_double(fit.dispersion.exact)
    dispersion_rtol = np.divide(fit.dispersion.rounding_error, dispersion)
    is_exact = deviance_reductions.dtype == object
    total = deviance.exact if is_exact else round_to_double(deviance.exact)
    # With no coefficient, R takes σ from all rows.
    remaining = elementwise.to_doubles(total - deviance_reductions * bool(fit.rank))
    remaining_error = (
        deviance.rounding_error
        + (d_error * (2 * np.abs(d) + d_error) + d * d * complement_rtol) / complement
    )
    sigma = np.sqrt(remaining / (fit.df_residual - bool(fit.rank)))
    sigma_rtol = bound_reciprocal_error(remaining_error / np.abs(remaining))
    reduction_resolution = (
        RELATIVE_RESOLUTION * elementwise.to_doubles(deviance_reductions) / complement
    )
    is_variance_zero = ~(np.abs(remaining) > fit.deviance_resolution + reduction_resolution)

    complement_resolution = min(
        (RELATIVE_RESOLUTION * bounds.condition_number) ** 2, _MAX_COMPLEMENT_RESOLUTION
    )
    full_leverage_cause = (
        "the row has leverage 1",
        complement < max(FULL_LEVERAGE_TOLERANCE, complement_resolution),
    )
    sigma_causes: list[tuple[str, Mask | bool]] = [
        ("without the row there are no residual degrees of freedom", fit.df_residual == 1),
        ("without the row no residual variance is left, up to rounding", is_variance_zero),
        ("R's one-step estimate of the deviance without the row is negative", remaining < 0),
    ]
    if pearson and not fit.is_studentized_by_sigma:
        sigma, sigma_rtol, sigma_causes = np.ones(len(d)), np.zeros(len(d)), []

    def build_statistic(
        values: FloatArray, errors: FloatArray, *causes: tuple[str, Mask | bool]
    ) -> BoundedArray:
        def expand_rows(active_values: FloatArray | Mask | bool) -> FloatArray:
            all_values = np.zeros(len(rows.active_rows))
            all_values[rows.active_rows] = active_values
            return all_values

        reason, undefined_mask = merge_undefined_reasons(
            ("the row has weight zero", fit.design.weights_or_ones == 0),
            ("the row is fitted only in the limit, with no finite estimate", ~rows.active_rows),
            *((reason, expand_rows(cause_mask) > 0) for reason, cause_mask in causes),
        )
        values = np.where(undefined_mask, math.nan, expand_rows(values))
        errors = expand_rows(errors)
        return BoundedArray(
            values,
            np.where(undefined_mask, 0.0, errors),
            reason=reason,
            undefined_mask=undefined_mask,
        )

    def scale_values(
        values: FloatArray, error: FloatArray, factor: FloatArray, rtol: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        bound = (error + (np.abs(values) + error) * (rtol + bounds.backward_error)) * factor
        return values * factor, bound

    rtol = complement_rtol + dispersion_rtol
    standardized = scale_values(d, d_error, 1 / np.sqrt(dispersion * complement), rtol)
    deleted = np.sign(d) * np.sqrt(d * d + h * r * r / complement)
    deleted_error = d_error + r_error * np.sqrt(h / complement)
    studentized = (
        build_statistic(
            *scale_values(deleted, deleted_error, np.ones(len(d)), complement_rtol),
            full_leverage_cause,
        )
        if not fit.is_studentized_by_sigma
        else build_statistic(
            *scale_values(deleted, deleted_error, 1 / sigma, complement_rtol + sigma_rtol),
            full_leverage_cause,
            *sigma_causes,
        )
    )
    cooks = scale_values(
        r * r * h,
        r_error * (2 * np.abs(r) + r_error) * (h + h_error) + r * r * h_error,
        1 / (complement * complement * dispersion * fit.rank),
        rtol + complement_rtol,
    )
    dffits = scale_values(
        d * np.sqrt(h) * (pearson.link_direction if pearson else 1),
        d_error * np.sqrt(h + h_error) + np.abs(d) * root_error,
        1 / (complement * sigma),
        complement_rtol + sigma_rtol,
    )
    return {
        "hat_values": build_statistic(h, h_error),
        "standardized_residuals": build_statistic(*standardized, full_leverage_cause),
        "studentized_residuals": studentized,
        "cooks_distance": build_statistic(
            *cooks, ("the model has no coefficient", not fit.rank), full_leverage_cause
        ),
        "dffits": build_statistic(*dffits, full_leverage_cause, *sigma_causes),
    }


def _compute_leverages(
    fit: LeastSquaresFit, rows: WorkingResiduals
) -> tuple[FloatArray, FloatArray, Vector, FloatArray]:
    """Return h, 1 - h, d² / (1 - h), and h per unit weight, for the active `rows`."""
    x = RowSubset(fit.design, rows.active_rows).columns[: len(fit.kept_columns)]
    variance_factors = fit.compute_row_variance_factors(x, fit.design)
    h = rows.weights * variance_factors
    complement = 1 - h
    if h.dtype != object and (is_high := h > HIGH_LEVERAGE).any():
        exact = fit.compute_row_variance_factors(doubles_to_balls(x[:, is_high]), fit.design)
        complement[is_high] = round_to_doubles(
            ONE - doubles_to_balls(rows.weights[is_high]) * exact
        )
    return (
        np.maximum(elementwise.to_doubles(h), 0),
        elementwise.to_doubles(complement),
        rows.deviances / complement,
        elementwise.to_doubles(variance_factors),
    )

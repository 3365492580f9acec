"""The native engine: exact statistics, with the error bounds allowed to other engines."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from flint import ctx

from harness.engines.batching import FitSteps, SteppedFit, Stopwatch
from harness.engines.native import contrasts
from harness.engines.native.bounded_values import BoundedArray, BoundedScalar
from harness.engines.native.linalg.balls import round_to_double
from harness.engines.native.models.base import NativeFit
from harness.engines.native.registry import NATIVE_HANDLERS
from harness.engines.native.valid_ranges import ValidRanges
from harness.engines.protocol import NATIVE_ENGINE_NAME, ReferenceResult
from harness.formula.prepare import PreparedModel
from harness.statistics.definition import Axis, StatisticDefinition
from harness.statistics.quantity import ReferenceQuantity, build_path_labels
from harness.version import __version__

_INDEPENDENT_OF_VARIANCE = ("vif", "correlations", "type2_ss", "type3_ss")


class NativeEngine:
    """The `Engine` that computes reference results in this process."""

    name = NATIVE_ENGINE_NAME

    def start_fit(self, prepared: PreparedModel) -> Callable[[], ReferenceResult]:
        """Return a function that fits `prepared`. No work starts until it is called."""
        return SteppedFit(_generate_fit_steps(prepared))


def fit_native(prepared: PreparedModel) -> ReferenceResult:
    """Return the exact value of every statistic that `prepared` requests.

    Raises:
        VerificationError: The model has no exact fit, or a handler or a calculator is missing.
    """
    return SteppedFit(_generate_fit_steps(prepared))()


def _generate_fit_steps(prepared: PreparedModel) -> FitSteps[ReferenceResult]:
    model, stopwatch = prepared.model, Stopwatch(prepared.preparation_seconds)
    handler = NATIVE_HANDLERS.get_handler(model.spec)
    with stopwatch, ctx.workprec(ctx.prec), np.errstate(all="ignore"):
        fit: NativeFit = handler.fit_class.from_design(model, prepared.design)
        precision = ctx.prec
    yield
    with stopwatch, ctx.workprec(precision), np.errstate(all="ignore"):
        computed = handler.compute_statistics(fit, prepared)
        precision = ctx.prec
    yield
    with stopwatch, ctx.workprec(precision), np.errstate(all="ignore"):
        quantities: dict[str, ReferenceQuantity] = {}
        ranges = handler.ranges_class(fit, prepared, quantities)
        for name, statistic in model.statistics.items():
            quantities[name] = _build_quantity(statistic, computed[name], fit, ranges)
        diagnostics = fit.collect_diagnostics()
    return ReferenceResult(quantities, __version__, stopwatch.seconds, **diagnostics._asdict())


def _build_quantity(
    statistic: StatisticDefinition,
    computed: BoundedScalar | BoundedArray,
    fit: NativeFit,
    ranges: ValidRanges[NativeFit],
) -> ReferenceQuantity:
    """Return `computed` with its labels, row indices and undefined values resolved."""
    if isinstance(computed, BoundedScalar):
        computed = BoundedArray(round_to_double(computed.exact), computed.rounding_error)
    values, error, labels, reason, undefined_mask, exact_only, r_method_error = computed
    axis = statistic.axis
    row_indices = None
    vector = np.array(values, dtype=float, ndmin=1, copy=None)
    if statistic.is_coefficient_path:
        labels = build_path_labels(statistic, labels or fit.design.names, vector.size)
        vector, error, undefined_mask = map(_flatten, (vector, error, undefined_mask))
        r_method_error = _flatten(r_method_error)
    elif axis is Axis.ROW:
        row_indices = fit.design.frame.row_indices
    elif axis is Axis.NEW_ROW:
        row_indices = np.arange(len(vector))
    if axis is Axis.COEFFICIENT:
        labels = labels or fit.design.names
        if not reason:
            reason, undefined_mask = fit.undefined_coefficients
    elif fit.no_prediction_reason and not reason and axis is not Axis.PAIR:
        # For a pair of coefficients, NaN means that one of them is aliased.
        reason, undefined_mask = fit.no_prediction_reason, np.isnan(vector)
    if reason == contrasts.INEXACT_CONTRASTS_REASON:
        exact_only = undefined_mask
    if condition := next(filter(fit.has_condition, statistic.undefined_if), None):
        # A statistic that does not depend on the variance keeps its exact value.
        is_defined = np.logical_or(not reason, np.logical_not(undefined_mask)) | exact_only
        exact_only = statistic.name in _INDEPENDENT_OF_VARIANCE and is_defined & np.isfinite(vector)
        reason, undefined_mask = condition.value, True
    if not (reason and np.count_nonzero(undefined_mask)):
        return ReferenceQuantity(
            statistic, vector, labels, error, "", False, row_indices, r_method_error=r_method_error
        )
    return ReferenceQuantity(
        statistic,
        vector,
        labels,
        error,
        reason,
        bool(np.all(undefined_mask)) or undefined_mask,
        row_indices,
        exact_only if np.any(exact_only) else False,
        partial(ranges.get_range, statistic.name, condition),
        r_method_error,
    )


def _flatten(values: Any) -> Any:
    """Return the array `values` in one dimension, or the scalar `values` unchanged."""
    return np.ravel(values) if np.ndim(values) else values

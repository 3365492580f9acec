"""Exact subset selection: each subset that the search may select is solved in ball arithmetic.

Where subsets tie, a value that differs between them is undefined, and any of theirs is valid.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from flint import arb

from harness.data.table import BallArray, FloatArray
from harness.engines.native.bounded_values import BoundedArray, BoundedScalar, ComputedStatistics
from harness.engines.native.linalg.accumulators import compute_total_weight, create_row_accumulator
from harness.engines.native.linalg.balls import (
    ONE,
    ZERO,
    compute_square_roots,
    round_to_double,
    round_to_doubles,
    to_arb_matrix,
    to_ball_array,
)
from harness.engines.native.linalg.error_bounds import ErrorBounds, bound_reciprocal_error
from harness.engines.native.models.base import FitDiagnostics, NativeFit
from harness.engines.native.models.lm.fit import LinearFit
from harness.engines.native.registry import NATIVE_HANDLERS, NativeHandler
from harness.engines.native.valid_ranges import ValidRanges
from harness.engines.subset_search import Subset, SubsetSearch, TiedSubsets
from harness.errors import InvalidInputError, format_list
from harness.formula.design import Design
from harness.formula.prepare import PreparedModel
from harness.models.case import Model
from harness.models.kinds.selection import SelectionSpec
from harness.statistics.definition import UndefinedCondition
from harness.statistics.quantity import ValidRange
from harness.statistics.topics.selection import SUBSETS

_TIE_REASON = "several subsets of that size fit equally well"
_TIE_VIOLATION = "gives a value that none of the tied subsets has"
_MISSING_VALUE_REASONS = frozendict(
    subset_cp="the full model leaves no residual variance",
    subset_cv_mse="a fold has too few independent columns for that size",
    subset_adj_r_squared="no residual degrees of freedom are left, or the response is constant",
    subset_r_squared=UndefinedCondition.CONSTANT_RESPONSE.value,
    subset_bic=UndefinedCondition.PERFECT_FIT.value,
)


class SubsetFit(NamedTuple):
    """One subset's fit. `multipliers` is (-β, 1), with zero for a column that is left out."""

    multipliers: BallArray
    sse: BoundedScalar
    bounds: ErrorBounds

    @property
    def is_perfect(self) -> bool:
        return math.sqrt(self.bounds.sse) <= self.bounds.resolution


class ValueInterval(NamedTuple):
    """A value at one size: in the best subset, and its extremes over the tied ones."""

    value: float
    lower: float
    upper: float
    rounding_error: float


_NO_VALUE = ValueInterval(math.nan, math.nan, math.nan, 0.0)


def _bound_subset_conditioning(full_fit: LinearFit) -> float:
    """Return a bound on the condition number of any subset of independent columns.

    None is worse conditioned than all the kept columns, unless it has an aliased column in place of
    one that is only a small part of that column.
    """
    design, bounds, is_kept = full_fit.design, full_fit.error_bounds, full_fit.kept_columns
    if is_kept.all():
        return bounds.condition_number
    x = design.x * np.sqrt(design.weights_or_ones)[:, None]
    norms = np.linalg.norm(x, axis=0)
    x /= np.where(norms > 0, norms, 1)
    parts = np.abs(np.linalg.lstsq(x[:, is_kept], x[:, ~is_kept])[0])
    noise = max(full_fit.model.tol, bounds.backward_error * bounds.condition_number)
    return bounds.condition_number / float(parts[parts > noise].min(initial=1))


@dataclass(frozen=True)
class SelectionFit(NativeFit):
    """The subsets of each size, and the `full_fit` of all the columns.

    Subsets whose SSEs differ by no more than `sse_margin` count as tied too.
    """

    full_fit: LinearFit
    ties: list[TiedSubsets]
    sse_margin: float = 0.0

    @classmethod
    def from_design(cls, model: Model, design: Design, sse_margin: float = 0.0) -> Self:
        spec, full_fit = SelectionSpec.narrow(model.spec), LinearFit.from_design(model, design)
        kept = np.flatnonzero(full_fit.kept_columns[design.has_intercept :]).tolist()
        if not kept:
            message = "`selection` has no column that varies in the rows used"
            raise InvalidInputError(message, "check `subset` and `folds`", model.formula.location)
        bounds, condition_number = full_fit.error_bounds, _bound_subset_conditioning(full_fit)
        margin = 2 * bounds.backward_error * condition_number * bounds.column_norms[-1]
        search = SubsetSearch.from_design(design, model.tol, min(spec.max_size, len(kept)), margin)
        search = replace(search, sse_margin=sse_margin)
        if spec.method == "backward":
            return cls(model, design, full_fit, search.search_backward(tuple(kept)), sse_margin)
        ties = search.search_forward() if spec.method == "forward" else search.search_exhaustively()
        return cls(model, design, full_fit, ties, sse_margin)

    @cached_property
    def fits_by_size(self) -> list[list[SubsetFit]]:
        """The fits of the tied subsets of each size, from the smallest SSE up."""
        return [
            sorted(map(self.fit_subset, tied.subsets), key=lambda fit: fit.sse.exact.mid())
            for tied in self.ties
        ]

    def fit_subset(self, subset: Subset) -> SubsetFit:
        """Return the exact fit of any intercept and the columns `subset`."""
        gram, start = self.full_fit.solution.gram, int(self.design.has_intercept)
        columns = [*range(start), *(start + index for index in subset)]
        multipliers, variance_factors = np.full(len(gram), ZERO), np.full(len(gram) - 1, ZERO)
        multipliers[-1] = ONE
        if columns:
            inverse = to_ball_array(to_arb_matrix(gram[np.ix_(columns, columns)]).inv())
            multipliers[columns] = -(inverse @ gram[columns, -1])
            variance_factors[columns] = inverse.diagonal()
        sse = gram[-1] @ multipliers
        sse = sse if sse > ZERO else ZERO
        bounds = ErrorBounds(
            len(self.design.y),
            self.full_fit.error_bounds.column_norms,
            -round_to_doubles(multipliers[:-1]),
            np.array(compute_square_roots(variance_factors)),
            round_to_double(sse),
        )
        return SubsetFit(multipliers, BoundedScalar(sse, bounds.sse_error), bounds)

    def evaluate(self, compute: Callable[[SubsetFit, int], BoundedScalar]) -> list[ValueInterval]:
        """Return `compute(fit, coefficient_count)` at each size."""
        intervals = []
        for size, (tied, fits) in enumerate(zip(self.ties, self.fits_by_size, strict=True), 1):
            results = [compute(fit, size + self.design.has_intercept) for fit in fits]
            values = np.array([round_to_double(each.exact) for each in results])
            lower, upper = (values.min(), values.max()) if tied.is_complete else (-np.inf, np.inf)
            error = max(each.rounding_error for each in results)
            intervals.append(ValueInterval(values[0], lower, upper, error))
        return intervals

    def evaluate_squared_errors(self, rows: Design, total_weight: arb) -> list[ValueInterval]:
        """Return the weighted SSE on `rows` at each size, divided by `total_weight`."""
        gram = create_row_accumulator(rows).compute_gram().balls
        weight = float(compute_total_weight(rows))

        def compute_errors(fit: SubsetFit, _: int) -> BoundedScalar:
            used = np.flatnonzero([each is not ZERO for each in fit.multipliers])
            sse = fit.multipliers[used] @ gram[np.ix_(used, used)] @ fit.multipliers[used]
            shift = fit.bounds.bound_prediction_error(rows) * math.sqrt(weight)
            error = shift * (2 * math.sqrt(abs(round_to_double(sse))) + shift)
            return BoundedScalar(sse, error).divide(total_weight)

        return self.evaluate(compute_errors)

    def collect_diagnostics(self) -> FitDiagnostics:
        tied_sizes = [str(size) for size, tied in enumerate(self.ties, 1) if len(tied.subsets) > 1]
        note = f"several subsets fit equally well at size {format_list(tied_sizes)}"
        condition_number = self.full_fit.error_bounds.condition_number
        return FitDiagnostics((note,) if tied_sizes else (), condition_number=condition_number)


def _compute_criteria(
    fit: SelectionFit, extra_sse_error: float = 0.0
) -> dict[str, list[ValueInterval]]:
    """Return the training statistics. As in leaps, n counts rows of weight zero.

    `extra_sse_error` is added to the error bound of each subset's SSE.
    """
    n, column_count = len(fit.design.y), len(fit.design.names)
    null_fit, full_fit = fit.fit_subset(()), fit.full_fit
    undefined = BoundedScalar(arb("nan"))

    def get_sse(subset: SubsetFit) -> BoundedScalar:
        return BoundedScalar(subset.sse.exact, subset.sse.rounding_error + extra_sse_error)

    def divide_sse(subset: SubsetFit, divisor: BoundedScalar) -> BoundedScalar:
        ratio, error = get_sse(subset).divide(divisor.exact)
        growth = bound_reciprocal_error(np.asarray(divisor.rounding_error) / float(divisor.exact))
        return BoundedScalar(ratio, error + (float(ratio) + error) * float(growth))

    def compute_r_squared(subset: SubsetFit, df_ratio: arb) -> BoundedScalar:
        if null_fit.is_perfect:
            return undefined
        fraction, error = divide_sse(subset, null_fit.sse)
        return BoundedScalar(1 - fraction * df_ratio, error * float(df_ratio))

    def compute_cp(subset: SubsetFit, k: int) -> BoundedScalar:
        if n <= column_count or UndefinedCondition.PERFECT_FIT in full_fit.conditions:
            return undefined
        ratio, error = divide_sse(subset, full_fit.sse.divide(n - column_count))
        return BoundedScalar(ratio + 2 * k - n, error)

    def compute_bic(subset: SubsetFit, k: int) -> BoundedScalar:
        if subset.is_perfect or null_fit.is_perfect:
            return undefined
        fraction, error = divide_sse(subset, null_fit.sse)
        log_error = -np.log1p(-min(error / float(fraction), 1))  # infinite if the SSE may be 0
        return BoundedScalar(n * fraction.log() + k * arb(n).log(), n * log_error)

    null_df = arb(n - fit.design.has_intercept)
    return {
        "subset_rss": fit.evaluate(lambda subset, _: get_sse(subset)),
        "subset_r_squared": fit.evaluate(lambda subset, _: compute_r_squared(subset, ONE)),
        "subset_adj_r_squared": fit.evaluate(
            lambda subset, k: compute_r_squared(subset, null_df / (n - k)) if n > k else undefined
        ),
        "subset_cp": fit.evaluate(compute_cp),
        "subset_bic": fit.evaluate(compute_bic),
    }


def _compute_intervals(fit: SelectionFit, prepared: PreparedModel) -> dict[str, FloatArray]:
    """Return each statistic by size, as the four rows of its `ValueInterval`s."""
    intervals = {name: np.array(each).T for name, each in _compute_criteria(fit).items()}
    if prepared.test is not None:
        errors = fit.evaluate_squared_errors(prepared.test, compute_total_weight(prepared.test))
        intervals["subset_test_mse"] = np.array(errors).T
    if prepared.fold_count:
        by_fold = []
        for training, held_out in prepared.iterate_splits():
            refit = SelectionFit.from_design(fit.model, training, fit.sse_margin)
            errors = refit.evaluate_squared_errors(held_out, fit.total_weight)
            by_fold.append([*errors, *[_NO_VALUE] * len(fit.ties)][: len(fit.ties)])
        intervals["subset_cv_mse"] = np.apply_along_axis(math.fsum, 0, by_fold).T
    return intervals


def _list_coefficients(fits: Sequence[SubsetFit]) -> FloatArray:
    return np.array([each.bounds.beta for each in fits]) + 0.0


def _bound_leaps_errors(fit: SelectionFit, prepared: PreparedModel) -> dict[str, FloatArray]:
    """Return bounds on the errors of leaps, which finds an SSE by subtraction from a larger one.

    That is at most the null model's SSE, so a nearly perfect fit loses its digits. leaps may then
    also select a subset whose SSE it cannot distinguish from the smallest.
    """
    bounds, null_sse = fit.full_fit.error_bounds, fit.fit_subset(()).bounds.sse
    sse_error = bounds.backward_error * null_sse
    errors = {
        name: np.array(each).T[-1] for name, each in _compute_criteria(fit, sse_error).items()
    }
    if bounds.sse < math.sqrt(bounds.backward_error) * null_sse:
        rivals = SelectionFit.from_design(fit.model, fit.design, 2 * sse_error)
        for name, (_, lower, upper, error) in _compute_intervals(rivals, prepared).items():
            errors[name] = errors.get(name, error) + (upper - lower)
        errors["subset_coefficients"] = np.add(*_measure_coefficient_spread(rivals))
    return errors


def _measure_coefficient_spread(fit: SelectionFit) -> tuple[FloatArray, FloatArray]:
    """Return each coefficient's range over the tied subsets, and its rounding bound, by size."""
    ranges = np.array([np.ptp(_list_coefficients(fits), axis=0) for fits in fit.fits_by_size])
    ranges[[not tied.is_complete for tied in fit.ties]] = np.inf
    errors = [np.max([x.bounds.coefficient_errors for x in xs], axis=0) for xs in fit.fits_by_size]
    return ranges, np.array(errors)


def compute_subset_statistics(fit: SelectionFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the `subsets` group."""
    computed: dict[str, BoundedArray] = {}
    for name, (values, lower, upper, errors) in _compute_intervals(fit, prepared).items():
        is_missing, is_tied = np.isnan(values), upper - lower > 2 * errors
        reasons = [_MISSING_VALUE_REASONS[name]] if is_missing.any() else []
        reasons += [_TIE_REASON] if is_tied.any() else []
        computed[name] = BoundedArray(
            values, errors, (), ", or ".join(reasons), is_missing | is_tied
        )
    ranges, errors = _measure_coefficient_spread(fit)
    coefficients = np.array([_list_coefficients(fits)[0] for fits in fit.fits_by_size])
    computed["subset_coefficients"] = BoundedArray(
        coefficients, errors, (), _TIE_REASON, ranges > 2 * errors
    )
    for name, errors in _bound_leaps_errors(fit, prepared).items():
        excess = np.fmax(errors - computed[name].rounding_error, 0)
        computed[name] = computed[name]._replace(r_method_error=excess)
    return dict(computed)


class SelectionValidRanges(ValidRanges[SelectionFit]):
    """At a tie, the coefficients are one tied subset's, and other values lie between theirs."""

    def get_range(
        self, name: str, condition: UndefinedCondition | None, actual: FloatArray
    ) -> ValidRange:
        if name != "subset_coefficients":
            _, lower, upper, _ = _compute_intervals(self.fit, self.prepared)[name]
            is_known = np.isfinite(lower)
            return ValidRange(np.where(is_known, lower, math.nan), upper, _TIE_VIOLATION)
        nearest = actual.reshape(len(self.fit.ties), -1).copy()
        for row, tied, fits in zip(nearest, self.fit.ties, self.fit.fits_by_size, strict=True):
            candidates = _list_coefficients(fits)
            index = np.abs(candidates - np.nan_to_num(row)).sum(axis=1).argmin()
            row[:] = candidates[index] if tied.is_complete else math.nan
        return ValidRange(nearest.ravel(), nearest.ravel(), _TIE_VIOLATION)


NATIVE_HANDLERS.register(
    SelectionSpec,
    NativeHandler(SelectionFit, {SUBSETS: compute_subset_statistics}, SelectionValidRanges),
)

"""The exact fit of `lm`."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from flint import arb

from harness.data.table import BallArray, FloatArray
from harness.engines.native.bounded_values import BoundedArray, BoundedScalar
from harness.engines.native.linalg import elementwise
from harness.engines.native.linalg.accumulators import (
    ResidualSummary,
    RowAccumulator,
    create_row_accumulator,
    is_small_design,
)
from harness.engines.native.linalg.balls import ONE, ZERO, compute_square_roots, round_to_double
from harness.engines.native.linalg.elementwise import Vector
from harness.engines.native.linalg.error_bounds import RELATIVE_RESOLUTION, ErrorBounds
from harness.engines.native.linalg.extended_precision import compute_linear_combination
from harness.engines.native.linalg.row_subset import RowSubset
from harness.engines.native.linalg.solver import solve_with_adaptive_precision
from harness.engines.native.models.least_squares import (
    FULL_LEVERAGE_TOLERANCE,
    LeastSquaresFit,
    WorkingResiduals,
)
from harness.formula.design import Design
from harness.models.case import Model
from harness.statistics.definition import UndefinedCondition


@dataclass(frozen=True)
class LinearFit(LeastSquaresFit):
    """A fit whose least-squares solution is that of the model itself."""

    accumulator: RowAccumulator

    @classmethod
    def from_design(cls, model: Model, design: Design) -> Self:
        accumulator = create_row_accumulator(design)
        return cls(
            model, design, solve_with_adaptive_precision(accumulator, model.tol), accumulator
        )

    @property
    def coefficients(self) -> BallArray:
        return -self.solution.residual_transform[:-1]

    @cached_property
    def _offset_norm(self) -> float:
        offset, weights = self.design.offset, self.design.weights_or_ones
        return 0.0 if offset is None else math.sqrt(offset @ (offset * weights))

    @cached_property
    def error_bounds(self) -> ErrorBounds:
        (response_norm,) = compute_square_roots(self.solution.squared_norms[-1:])
        sse = round_to_double(self.solution.pivots[-1])
        return self._build_error_bounds(response_norm, sse, offset_norm=self._offset_norm)

    @cached_property
    def sse(self) -> BoundedScalar:
        pivot = self.solution.pivots[-1]
        return BoundedScalar(pivot if pivot > ZERO else ZERO, self.error_bounds.sse_error)

    @property
    def deviance(self) -> BoundedScalar:
        return self.sse

    @property
    def dispersion(self) -> BoundedScalar:
        return self.sse.divide(self.df_residual)

    @property
    def log_likelihood(self) -> BoundedScalar:
        weights, n, bounds = self.design.weights, self.n, self.error_bounds
        log_weights = 0.0 if weights is None else float(np.log(weights[weights > 0]).sum())
        exact = (log_weights - n * ((2 * arb.pi() * self.sse.exact / n).log() + 1)) / 2
        relative_error = bounds.sse_error / bounds.sse if bounds.sse else 0.0
        return BoundedScalar(exact, n * (relative_error + bounds.backward_error))

    @property
    def parameter_count(self) -> int:
        """The AIC counts the coefficients and σ."""
        return self.rank + 1

    @cached_property
    def squares_by_term(self) -> dict[str, arb]:
        """The sequential sums of squares. As in R's `anova`, a fully aliased term is omitted."""
        by_term: dict[str, arb] = {}
        columns = (
            self.design.column_terms,
            self.solution.kept_columns,
            self.solution.compute_sequential_squares(),
        )
        for term, is_kept, square in zip(*columns, strict=True):
            if term is not None and is_kept:
                by_term[term] = by_term.get(term, ZERO) + square
        return by_term

    @cached_property
    def residual_summary(self) -> ResidualSummary:
        return self.accumulator.summarize_residuals(self.solution, self.error_bounds)

    @property
    def residuals(self) -> BoundedArray:
        error, weights = self.error_bounds.residual_error, self.design.weights
        if weights is not None:
            error /= math.sqrt(weights[weights > 0].min())
            error = error if weights.all() else max(error, self.bound_prediction_error(self.design))
        return BoundedArray(self.residual_summary.residuals, error)

    @cached_property
    def conditions(self) -> set[UndefinedCondition]:
        sse = self.error_bounds.sse
        total = round_to_double(sum(self.squares_by_term.values(), self.sse.exact))
        response_magnitude = 2 * (self.error_bounds.column_norms[-1] + self._offset_norm)
        truth_by_condition = {
            UndefinedCondition.NO_RESIDUAL_DF: not self.df_residual,
            UndefinedCondition.NO_DISPERSION: not self.df_residual,
            UndefinedCondition.NO_TERM: self.rank == self.design.has_intercept,
            UndefinedCondition.CONSTANT_RESPONSE: math.sqrt(abs(total))
            <= RELATIVE_RESOLUTION * response_magnitude,
            UndefinedCondition.PERFECT_FIT: math.sqrt(sse) <= self.error_bounds.resolution,
        }
        return {condition for condition, is_true in truth_by_condition.items() if is_true}

    def has_condition(self, condition: UndefinedCondition) -> bool:
        if condition is UndefinedCondition.FULL_LEVERAGE:
            return self.residual_summary.min_leverage_complement < FULL_LEVERAGE_TOLERANCE
        return condition in self.conditions

    def compute_residuals(self, rows: Design) -> BallArray | FloatArray:
        multipliers = np.append(self.solution.residual_transform, -ONE)[: len(rows.columns)]
        if is_small_design(rows):
            residuals: BallArray = multipliers @ rows.compute_precise_columns()
            if residuals.sum().is_finite():
                return residuals
        return compute_linear_combination(multipliers, rows.columns)

    def compute_working_residuals(self) -> WorkingResiduals:
        active_rows = self.design.weights_or_ones > 0
        sample = RowSubset(self.design, active_rows)
        residuals = np.asarray(self.residuals.values)[active_rows]
        if sample.is_exact:
            multipliers = np.append(-self.coefficients, [ONE, -ONE])[: len(sample.columns)]
            residuals = sample.combine_columns(multipliers)
        scaled = elementwise.to_doubles(residuals * elementwise.sqrt(sample.weights))
        errors = np.full(len(residuals), self.error_bounds.residual_error)
        deviances = sample.weights * residuals * residuals
        return WorkingResiduals(
            active_rows, sample.weights, deviances, scaled, scaled, errors, errors
        )

    def compute_weights_and_scores(self, all_rows: RowSubset) -> tuple[Vector, Vector]:
        return all_rows.weights, all_rows.weights * self.compute_residuals(self.design)

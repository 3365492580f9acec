"""The base classes of exact fits. Each adds what some groups of statistics read.

`NativeFit` assumes nothing about the model. `PredictiveFit` adds a mean for any row, and
`LinearPredictorFit` derives those means from coefficients. `LeastSquaresFit`, in its own module,
adds the solution on which standard errors and tests are based.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
from flint import arb

from harness.data.table import BallArray, FloatArray, Mask
from harness.engines.native import contrasts
from harness.engines.native.bounded_values import BoundedArray, BoundedScalar
from harness.engines.native.linalg.accumulators import compute_total_weight, compute_weighted_sum
from harness.engines.native.linalg.balls import ONE, ZERO, round_to_doubles
from harness.engines.native.linalg.elementwise import Vector, to_doubles
from harness.engines.native.linalg.error_bounds import (
    bound_linear_predictor_error,
    estimate_backward_error,
)
from harness.engines.native.linalg.row_subset import RowSubset
from harness.formula.design import Design
from harness.models.case import Model
from harness.statistics.definition import UndefinedCondition


class FitDiagnostics(NamedTuple):
    """The fields of a `ReferenceResult` that describe the fit's numerical condition."""

    notes: tuple[str, ...] = ()
    aliased: tuple[str, ...] = ()
    condition_number: float = 1.0
    borderline_fractions: tuple[float, ...] = ()
    has_same_aliasing_in_folds: bool = True


class PredictedMeans(NamedTuple):
    """Predictions by row. All are NaN where the fit has no finite estimate for the row."""

    eta: FloatArray  # the linear predictor
    mu: FloatArray
    slope: FloatArray  # dμ/dη


@dataclass(frozen=True)
class NativeFit(ABC):
    """The exact fit of `model` to the rows of `design`.

    Attributes:
        no_prediction_reason: Why a statistic derived from predictions can be NaN, if it can.
    """

    model: Model
    design: Design

    no_prediction_reason: ClassVar[str] = ""

    @classmethod
    @abstractmethod
    def from_design(cls, model: Model, design: Design) -> Self:
        """Fit `model` to `design`, or raise `VerificationError`.

        It leaves the working precision as the fit needs it; the caller restores it.
        """

    @cached_property
    def n(self) -> int:
        """The number of rows with nonzero weight."""
        weights = self.design.weights
        return len(self.design.y) if weights is None else int(np.count_nonzero(weights))

    @cached_property
    def total_weight(self) -> arb:
        return compute_total_weight(self.design)

    @property
    def conditions(self) -> set[UndefinedCondition]:
        """The conditions that are true of this fit, and so leave some statistics undefined."""
        return set()

    def has_condition(self, condition: UndefinedCondition) -> bool:
        """Return whether `condition` is true. A subclass adds those that are expensive to test."""
        return condition in self.conditions

    @property
    def undefined_coefficients(self) -> tuple[str, Mask | bool]:
        """The reason why some coefficients cannot be compared with R's, and their mask."""
        return "", False

    def collect_diagnostics(self) -> FitDiagnostics:
        """Return the notes and the numerical condition of this fit and its refits."""
        return FitDiagnostics()


@dataclass(frozen=True)
class PredictiveFit(NativeFit):
    """A fit that predicts the mean response of any row.

    Attributes:
        mean_margin: How far R may keep a mean from the boundary of its range.
    """

    mean_margin: ClassVar[float] = 0.0

    @abstractmethod
    def predict_means(self, rows: Design) -> PredictedMeans:
        """Return the predictions for `rows`."""

    @abstractmethod
    def compute_residuals(self, rows: Design) -> Vector:
        """Return observed minus predicted for `rows`: balls on small data, otherwise doubles."""

    @abstractmethod
    def bound_prediction_error(self, rows: Design) -> float:
        """Return a bound on a double-precision program's error in any prediction for `rows`."""

    @cached_property
    def residuals(self) -> BoundedArray:
        """Observed minus predicted on the training rows, unweighted."""
        values = to_doubles(self.compute_residuals(self.design))
        return BoundedArray(values, self.bound_prediction_error(self.design))

    @cached_property
    def sse(self) -> BoundedScalar:
        """The weighted sum of the squared residuals."""
        residuals = self.compute_residuals(self.design)
        error = self.bound_prediction_error(self.design)
        square_errors = error * (2 * np.abs(to_doubles(residuals)) + error)
        return BoundedScalar(
            compute_weighted_sum(residuals * residuals, self.design),
            float(self.design.weights_or_ones @ square_errors),
        )

    @property
    def has_estimated_means(self) -> bool:
        """Whether predictions depend on estimates, so that equal ones can differ by rounding."""
        return True

    def get_ranking_scores(self, means: PredictedMeans) -> FloatArray:
        """Return values in the same order as `means.mu`, by which the AUC ranks the rows."""
        return means.mu

    def refit(self, design: Design) -> Self:
        """Return the fit of the same model to the rows of `design`."""
        return self.from_design(self.model, design)


@dataclass(frozen=True)
class LinearPredictorFit(PredictiveFit):
    """A fit with a coefficient for each column. By default its mean is Xβ plus the offset."""

    @property
    @abstractmethod
    def coefficients(self) -> BallArray:
        """The exact estimates, with zero for an aliased column."""

    @property
    @abstractmethod
    def coefficient_errors(self) -> FloatArray:
        """A bound on a double-precision program's error in each coefficient."""

    @property
    def kept_columns(self) -> Mask:
        """The mask of the columns that are not aliased."""
        return np.ones(len(self.design.names), bool)

    @cached_property
    def undefined_coefficients(self) -> tuple[str, Mask | bool]:
        inexact = contrasts.find_inexact_coefficients(self.design, self.kept_columns)
        return contrasts.INEXACT_CONTRASTS_REASON if np.count_nonzero(inexact) else "", inexact

    @property
    def has_estimated_means(self) -> bool:
        return bool(self.kept_columns.any())

    def compute_linear_predictor(self, rows: Design) -> Vector:
        """Return Xβ plus the offset for `rows`: balls on small data, otherwise doubles."""
        multipliers = np.append(self.coefficients, [ZERO, ONE])[: len(rows.columns)]
        return RowSubset.from_all_rows(rows).combine_columns(multipliers)

    def predict_means(self, rows: Design) -> PredictedMeans:
        eta = to_doubles(self.compute_linear_predictor(rows))
        return PredictedMeans(eta, eta, np.ones(len(eta)))

    def compute_residuals(self, rows: Design) -> Vector:
        multipliers = np.append(-self.coefficients, [ONE, -ONE])[: len(rows.columns)]
        return RowSubset.from_all_rows(rows).combine_columns(multipliers)

    def bound_prediction_error(self, rows: Design) -> float:
        beta = round_to_doubles(self.coefficients)
        backward_error = estimate_backward_error(len(self.design.y), len(beta))
        return bound_linear_predictor_error(rows, beta, self.coefficient_errors, backward_error)

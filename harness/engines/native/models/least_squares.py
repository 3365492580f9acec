"""The base class of fits whose optimum is a weighted least-squares solution."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from harness.data.table import BallArray, Column, FloatArray, Mask
from harness.engines.native.bounded_values import BoundedScalar
from harness.engines.native.linalg.accumulators import build_basis_product
from harness.engines.native.linalg.balls import (
    ONE,
    compute_square_roots,
    matmul,
    round_to_double,
    round_to_doubles,
)
from harness.engines.native.linalg.elementwise import Vector
from harness.engines.native.linalg.error_bounds import ErrorBounds
from harness.engines.native.linalg.row_subset import RowSubset
from harness.engines.native.linalg.slices import map_row_blocks
from harness.engines.native.linalg.solution import LeastSquaresSolution
from harness.engines.native.models.base import FitDiagnostics, LinearPredictorFit
from harness.errors import format_list
from harness.formula.design import Design

FULL_LEVERAGE_TOLERANCE = 1e-14  # lm's default tolerance, squared
_BORDERLINE_FACTOR = 100  # a column within this factor of `tol` is borderline


class WorkingResiduals(NamedTuple):
    """The weights and residuals of the rows that take part in the least-squares problem."""

    active_rows: Mask
    weights: Vector
    deviances: Vector  # the squared deviance residuals
    deviance_residuals: FloatArray
    pearson_residuals: FloatArray
    deviance_residual_errors: FloatArray
    pearson_residual_errors: FloatArray


class PearsonInfluence(NamedTuple):
    """What replaces the deviance in the influence measures of a `glm`, from R 4.6."""

    squares: Vector  # the squared Pearson residuals of the active rows
    total: BoundedScalar
    link_direction: int


@dataclass(frozen=True)
class LeastSquaresFit(LinearPredictorFit):
    """A maximum-likelihood fit whose information matrix is X'WX.

    Attributes:
        solution: The factorisation of X'WX.
        refits: The solution and the kept columns of each result of `refit`, for the diagnostics.
    """

    solution: LeastSquaresSolution
    refits: list[tuple[LeastSquaresSolution, Mask]] = field(default_factory=list, kw_only=True)

    @property
    @abstractmethod
    def error_bounds(self) -> ErrorBounds:
        """The bounds on the rounding errors of a backward-stable fit."""

    @property
    @abstractmethod
    def deviance(self) -> BoundedScalar:
        """The residual deviance, which for `lm` is the SSE."""

    @property
    @abstractmethod
    def dispersion(self) -> BoundedScalar:
        """The factor by which inv(X'WX) is multiplied in the coefficients' covariance."""

    @property
    @abstractmethod
    def log_likelihood(self) -> BoundedScalar:
        """The maximised log-likelihood, as R's `logLik` defines it."""

    @property
    @abstractmethod
    def parameter_count(self) -> int:
        """The number of parameters that the AIC counts."""

    @abstractmethod
    def compute_working_residuals(self) -> WorkingResiduals:
        """Return the weights and residuals from which the influence measures are computed."""

    @abstractmethod
    def compute_weights_and_scores(self, all_rows: RowSubset) -> tuple[Vector, Vector]:
        """Return the working weight and the score of `all_rows`; zero for an inactive row."""

    @property
    def kept_columns(self) -> Mask:
        return self.solution.kept_columns

    @cached_property
    def rank(self) -> int:
        return int(np.count_nonzero(self.kept_columns))

    @property
    def df_residual(self) -> int:
        return self.n - self.rank

    @property
    def test_df(self) -> float:
        """The degrees of freedom of the coefficients' tests; infinite where R uses the normal."""
        uses_t = self.model.spec.get_inference_options().coefficients_use_t
        return self.df_residual if uses_t else math.inf

    @property
    def interval_df(self) -> float:
        """The degrees of freedom of the intervals; infinite for Wald's."""
        uses_t = self.model.spec.get_inference_options().intervals_use_t
        return self.df_residual if uses_t else math.inf

    @property
    def bic_row_count(self) -> int:
        """The sample size in the BIC's penalty."""
        return self.n

    @cached_property
    def variance_factors(self) -> BallArray:
        """The diagonal of inv(X'WX)."""
        return self.solution.compute_variance_factors()

    @property
    def coefficient_errors(self) -> FloatArray:
        return self.error_bounds.coefficient_errors

    @property
    def deviance_resolution(self) -> float:
        """The smallest change of the deviance that rounding the data to doubles cannot cause."""
        deviance, shift = abs(round_to_double(self.deviance.exact)), self.error_bounds.resolution
        return shift * (2 * math.sqrt(deviance) + shift)

    @property
    def nested_test_deviance(self) -> BoundedScalar:
        """The quantity whose decrease `anova(small, large)` tests."""
        return self.deviance

    @property
    def is_separated(self) -> bool:
        """Whether some rows are fitted only in the limit of infinite coefficients."""
        return False

    @property
    def has_mean_floor(self) -> bool:
        """Whether R clamps the means, and so the working weights, away from zero."""
        return False

    @property
    def is_studentized_by_sigma(self) -> bool:
        """Whether R's `rstudent` divides by the leave-one-out σ."""
        return True

    @property
    def pearson_influence(self) -> PearsonInfluence | None:
        """The inputs of R 4.6's influence measures, if those apply and differ from the earlier."""
        return None

    @property
    def stored_response(self) -> Column:
        """The response as R stores it in the fitted object."""
        return self.design.frame.response

    def bound_prediction_error(self, rows: Design) -> float:
        return self.error_bounds.bound_prediction_error(rows)

    def compute_row_variance_factors(self, x: Vector, rows: Design) -> Vector:
        """Return v'inv(X'WX)v for each column v of `x`, which is taken from the design `rows`.

        That is the variance of the linear predictor at dispersion 1. It is in balls if `x` is.
        """
        if not self.solution.kept_columns.any() or not x.size:
            return np.zeros(x.shape[1], x.dtype) * (ONE if x.dtype == object else 1)
        if x.dtype == object:
            basis = matmul(self.solution.compute_basis_transform(), x)
            return np.asarray(np.square(basis).sum(axis=0))
        multiply_block = build_basis_product(self.solution, rows, self.error_bounds)

        def sum_squares(block: FloatArray) -> FloatArray:
            basis = multiply_block(block)
            return np.asarray(np.einsum("ij,ij->j", basis, basis))

        return np.asarray(map_row_blocks(sum_squares, x, 1)[0])

    def refit(self, design: Design) -> Self:
        fit = super().refit(design)
        self.refits.append((fit.solution, fit.kept_columns))
        return fit

    def collect_diagnostics(self) -> FitDiagnostics:
        kept_columns, tol = self.kept_columns, self.model.tol
        aliased = tuple(compress(self.design.names, (~kept_columns).tolist()))
        notes = list(self._generate_aliasing_notes(aliased))
        has_same_aliasing = all(np.array_equal(mask, kept_columns) for _, mask in self.refits)
        if not has_same_aliasing:
            notes.append(
                "a fold's fit aliases other columns, which count as zero in its predictions"
            )
        borderline_fractions = tuple(
            fraction
            for solution in (self.solution, *(solution for solution, _ in self.refits))
            for fraction in solution.compute_unexplained_fractions()
            if tol / _BORDERLINE_FACTOR < fraction < tol * _BORDERLINE_FACTOR
        )
        return FitDiagnostics(
            tuple(notes),
            aliased,
            self.error_bounds.condition_number,
            borderline_fractions,
            has_same_aliasing,
        )

    def _generate_aliasing_notes(self, aliased: tuple[str, ...]) -> Iterator[str]:
        if not aliased:
            return
        yield f"aliased, so without a coefficient: {format_list(aliased)}"
        noise = self.error_bounds.backward_error * min(self.error_bounds.condition_number, 1e3)
        fractions = compress(self.solution.compute_unexplained_fractions(), ~self.kept_columns)
        for name, fraction in zip(aliased, fractions, strict=True):
            if fraction > noise:
                yield (
                    f"warning: {name} is not truly collinear: the earlier columns leave "
                    f"{fraction:.1e} of it unexplained, and R's tolerance ({self.model.tol:g}) "
                    "drops it. To keep it, centre it or lower `tol`"
                )

    def _build_error_bounds(
        self, response_norm: float, sse: float, **options: float
    ) -> ErrorBounds:
        """Return the bounds for this solution's X and a response of norm `response_norm`."""
        norms = np.array([*compute_square_roots(self.solution.squared_norms[:-1]), response_norm])
        beta = round_to_doubles(self.coefficients)
        unscaled_std_errors = np.array(compute_square_roots(self.variance_factors))
        return ErrorBounds(len(self.design.y), norms, beta, unscaled_std_errors, sse, **options)

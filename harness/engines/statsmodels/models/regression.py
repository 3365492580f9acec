"""The base class of unpenalised regressions, from which the inferential statistics are computed."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special
from scipy.linalg import blas

from harness.data.table import FloatArray, IntArray
from harness.engines.statsmodels.models.base import StatsmodelsFit
from harness.engines.term_tests import TermTest
from harness.formula.design import Design
from harness.formula.prepare import PreparedModel

# For a term's test: the reduction in deviance, and the degrees of freedom.
type TermTester = Callable[[TermTest], tuple[float, int]]


@dataclass(frozen=True)
class RegressionFit(StatsmodelsFit):
    """A fit that has a statsmodels results object.

    Attributes:
        results: statsmodels' results on the rows of positive weight and the scaled, kept columns.
        kept_indices: The indices of the columns that are not aliased.
        scales: The factors by which those columns were multiplied.
    """

    results: Any
    kept_indices: IntArray
    scales: FloatArray

    @property
    def rank(self) -> int:
        """The number of columns that are not aliased."""
        return len(self.kept_indices)

    @property
    def coefficients(self) -> FloatArray:
        return self.expand_to_all_coefficients(self.results.params)

    @cached_property
    def beta(self) -> FloatArray:
        beta = np.zeros(len(self.design.names))
        beta[self.kept_indices] = self.results.params[: self.rank] * self.scales
        return beta

    @property
    def critical_value(self) -> float:
        """The half-width of a confidence interval, in standard errors."""
        probability = (1 + self.model.level) / 2
        if self.model.spec.get_inference_options().intervals_use_t:
            return float(special.stdtrit(self.results.df_resid, probability))
        return float(special.ndtri(probability))

    @property
    def p_values(self) -> FloatArray:
        """`results.pvalues`, without `scipy.stats`, which is slow to import and to call."""
        results, lower_tail = self.results, -np.abs(self.results.tvalues)
        if results.use_t:
            return np.asarray(2 * special.stdtr(results.df_resid, lower_tail))
        return np.asarray(2 * special.ndtr(lower_tail))

    def expand_to_all_coefficients(
        self, values: FloatArray, *, has_units: bool = True
    ) -> FloatArray:
        """Return `values` by model-matrix column: NaN if aliased, and unscaled if `has_units`."""
        kept = values[: self.rank] * self.scales if has_units else values[: self.rank]
        if self.rank == len(self.design.names):
            return kept
        expanded = np.full(len(self.design.names), math.nan)
        expanded[self.kept_indices] = kept
        return expanded

    def compute_row_variance_factors(self, rows: Design) -> FloatArray:
        """Return x'(X'WX)⁻¹x for `rows`, by QR: statsmodels' x'Vx loses twice as many digits."""
        if not self.rank:
            return np.zeros(len(rows.y))
        # SciPy's `solve_triangular` would import all of NumPy's submodules, and pytest.
        basis = blas.dtrsm(
            1.0, self._r_factor, (rows.x[:, self.kept_indices] * self.scales).T, trans_a=True
        )
        return np.asarray(np.einsum("ij,ij->j", basis, basis))

    @cached_property
    def _r_factor(self) -> FloatArray:
        weighted_x = self.results.model.exog * np.sqrt(self.working_weights)[:, None]
        return np.asarray(np.linalg.qr(weighted_x, "r"))

    @property
    @abstractmethod
    def working_weights(self) -> FloatArray:
        """The weights of the fit as a least-squares problem, on the rows of positive weight."""

    @property
    @abstractmethod
    def deviance(self) -> float:
        """The residual deviance."""

    @property
    @abstractmethod
    def log_likelihood(self) -> float:
        """The value of R's `logLik`."""

    @property
    @abstractmethod
    def parameter_count(self) -> int:
        """The number of parameters in R's AIC."""

    @property
    @abstractmethod
    def bic_row_count(self) -> int:
        """The number of rows in R's BIC."""

    @property
    @abstractmethod
    def studentizes_by_sigma(self) -> bool:
        """Whether R's `rstudent` divides by the leave-one-out σ."""

    @abstractmethod
    def get_influence_residuals(self) -> tuple[FloatArray, FloatArray]:
        """Return the deviance and Pearson residuals, on the rows of positive weight."""

    @abstractmethod
    def compute_weights_and_scores(self) -> tuple[FloatArray, FloatArray]:
        """Return the working weight and the score factor of every row."""

    @abstractmethod
    def build_term_tester(self, prepared: PreparedModel) -> TermTester:
        """Return a function that compares two submodels of `prepared`, caching their fits."""

    @abstractmethod
    def compare_with_nested(self, reduced_fit: Self) -> tuple[float, float]:
        """Return the statistic and the p-value of R's `anova(reduced_fit, self)`."""

"""The exact penalised fit, and its predictions at the first (or only) lambda."""

import math
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from harness.data.table import FloatArray, Mask
from harness.engines.native import contrasts
from harness.engines.native.bounded_values import BoundedArray
from harness.engines.native.linalg.double_balls import DoubleBall
from harness.engines.native.linalg.error_bounds import RELATIVE_RESOLUTION
from harness.engines.native.linalg.solver import set_initial_precision
from harness.engines.native.models.base import PredictedMeans, PredictiveFit
from harness.engines.native.models.penalized.certificate import Solutions
from harness.engines.native.models.penalized.losses import (
    Basis,
    GaussianLoss,
    GlmLoss,
    Rows,
    add_all,
    compute_gram,
)
from harness.engines.native.models.penalized.path import Path, PathSolver
from harness.errors import VerificationError
from harness.formula.design import Design
from harness.models.case import Model
from harness.models.kinds.penalized import PenalizedSpec


@dataclass(frozen=True)
class PenalizedFit(PredictiveFit):
    """The fit of `spec` to `rows`, which are those of `design`."""

    spec: PenalizedSpec
    rows: Rows

    no_prediction_reason = "the minimum is not unique, and its predictions differ on held-out rows"
    mean_margin = sys.float_info.epsilon

    @classmethod
    def from_design(cls, model: Model, design: Design) -> Self:
        set_initial_precision()
        spec = PenalizedSpec.narrow(model.spec)
        if np.any(contrasts.find_inexact_coefficients(design, np.ones(len(design.names), bool))):
            raise VerificationError(
                "R's contr.poly loses its digits at high orders, and the penalty depends on them",
                "set `ordered: false` under `factors`",
            )
        rows = Rows.from_design(design, Basis.from_design(design, spec.family_name))
        return cls(model, design, spec, rows)

    @cached_property
    def fold_masks(self) -> list[Mask]:
        """The rows of each fold of a path's cross-validation; all rows if it has none."""
        if self.model.folds is None or not self.spec.is_path:
            return [np.ones(len(self.design.y), bool)]
        codes = self.model.folds.take(self.design.frame.row_indices).to_categorical().codes
        return [codes == code for code in np.unique(codes)]

    @cached_property
    def _gram(self) -> DoubleBall:
        return add_all(iter(self.fold_grams)) if self.fold_grams else compute_gram(self.rows)

    @cached_property
    def fold_grams(self) -> list[DoubleBall]:
        """Each fold's cross-products, if the family is Gaussian and they are small enough."""
        cell_count = len(self.fold_masks) * len(self.design.names) ** 2
        if self.spec.family or len(self.fold_masks) == 1 or cell_count > 20_000_000:
            return []
        return [compute_gram(self.rows[mask]) for mask in self.fold_masks]

    def build_solver(self, fold: int | None = None) -> PathSolver:
        """Return the solver for all rows, or for those outside the fold with the index `fold`."""
        mask = np.ones(len(self.design.y), bool) if fold is None else ~self.fold_masks[fold]
        if self.spec.family:
            return PathSolver(
                self.spec, self.design, mask, self.rows.basis, GlmLoss(self.rows[mask])
            )
        gram = self._gram
        if fold is not None:
            gram -= self.fold_grams[fold] if self.fold_grams else compute_gram(self.rows[~mask])
        return PathSolver(self.spec, self.design, mask, self.rows.basis, GaussianLoss(gram))

    @cached_property
    def solver(self) -> PathSolver:
        return self.build_solver()

    @cached_property
    def path(self) -> Path:
        return self.solver.solve()

    def convert_rows(self, design: Design) -> Rows:
        """Return the rows of `design` in this fit's basis."""
        return self.rows if design is self.design else Rows.from_design(design, self.rows.basis)

    def _predict(self, design: Design) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the linear predictors, means and residuals; NaN where they are not unique."""
        return self._fitted if design is self.design else self._evaluate_rows(design)

    @cached_property
    def _fitted(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        return self._evaluate_rows(self.design)

    def _evaluate_rows(self, design: Design) -> tuple[FloatArray, FloatArray, FloatArray]:
        rows, solutions, parts = self.convert_rows(design), self.path.solutions, []
        for block in rows.iterate_blocks(1):
            eta = block.compute_eta(solutions.coefficients)
            means = block.compute_means(eta)
            parts.append(np.hstack([each.to_doubles() for each in (eta, means, block.y - means)]))
        table = np.where(find_ambiguous_rows(rows, solutions), math.nan, np.vstack(parts))
        return table[:, 0], table[:, 1], table[:, 2]

    def predict_means(self, rows: Design) -> PredictedMeans:
        eta, means, _ = self._predict(rows)
        slopes = {"gaussian": np.ones(len(eta)), "binomial": means * (1 - means), "poisson": means}
        return PredictedMeans(eta, means, slopes[self.spec.family_name])

    def compute_residuals(self, rows: Design) -> FloatArray:
        residuals = self._predict(rows)[2]
        return np.where(np.isnan(residuals) & (rows.weights_or_ones == 0), 0.0, residuals)

    @cached_property
    def residuals(self) -> BoundedArray:
        return BoundedArray(self._predict(self.design)[2], self.bound_prediction_error(self.design))

    def bound_prediction_error(self, rows: Design) -> float:
        error = bound_eta_errors(self.convert_rows(rows), self.path.solutions).item()
        if self.spec.family_name == "poisson":
            error *= np.nanmax(self.predict_means(rows).slope, initial=0)
        return float(error)

    def get_ranking_scores(self, means: PredictedMeans) -> FloatArray:
        return means.eta if self.spec.family_name == "binomial" else means.mu


def bound_eta_errors(rows: Rows, solutions: Solutions) -> FloatArray:
    """Return, by lambda, a bound on a converged method's error in a linear predictor of `rows`."""
    magnitudes = np.abs(rows.rounded_z).max(axis=0, initial=0)
    shifts = np.abs(rows.basis.shifts * rows.basis.scales)
    terms = (magnitudes + shifts) @ np.abs(solutions.coefficients.high)
    terms += np.abs(rows.offset.high).max(initial=0) + abs(rows.basis.center)
    return np.asarray(magnitudes @ solutions.errors + RELATIVE_RESOLUTION * terms)


def find_ambiguous_rows(rows: Rows, solutions: Solutions) -> Mask:
    """Return, by row and lambda, where the minima of `solutions` predict `rows` differently."""
    is_ambiguous = np.zeros((len(rows.y.high), len(solutions.solution_sets)), bool)
    for index, solution_set in enumerate(solutions.solution_sets):
        if solution_set is not None:
            directions = solution_set.directions
            changes = np.abs(rows.rounded_z @ directions)
            is_ambiguous[:, index] = (changes > 1e-7 * np.abs(directions).sum(axis=0)).any(axis=1)
    return is_ambiguous

"""The deviance of each family: in doubles for the search, and in balls for the proof.

All of it is in a basis where each column is shifted by its mean, if the model has an intercept, and
scaled by a power of two to a magnitude of at most 1. The penalty is transformed to match.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from harness.data.table import FloatArray, Mask
from harness.data.threads import split_range
from harness.engines.native.linalg.accumulators import is_small_design
from harness.engines.native.linalg.double_balls import DoubleBall
from harness.engines.native.linalg.row_subset import RowSubset
from harness.formula.design import Design

_BLOCK_CELLS = 16_384  # Temporary arrays of this size stay in the cache.
_MAX_LINEAR_STEP = 1e-13  # Its square is below the radius of the scores.
_LINEAR_BLOCK_ROWS = 512


class Basis(NamedTuple):
    """Column j is (x - shifts[j]) * scales[j], and `center` is added to the offset."""

    family: str
    shifts: FloatArray
    scales: FloatArray
    center: float

    @staticmethod
    def from_design(design: Design, family: str) -> Basis:
        """Return the basis in which zero coefficients are near the null model of `design`."""
        x, weights = design.x.T, design.weights_or_ones / design.weights_or_ones.sum()
        shifts, center = np.zeros(len(x)), 0.0
        if design.has_intercept:
            shifts[1:] = x[1:] @ weights
            offset = np.zeros(len(weights)) if design.offset is None else design.offset
            center = (weights @ design.y if family == "gaussian" else 0) - weights @ offset
            if family == "poisson":
                center = math.log(weights @ design.y) - special.logsumexp(offset, b=weights)
        upper, lower = x.max(axis=1), x.min(axis=1)
        magnitudes = np.where(upper > lower, np.maximum(upper - shifts, shifts - lower), upper)
        return Basis(family, shifts, np.ldexp(1.0, -np.frexp(magnitudes)[1]), float(center))

    def to_original(self, coefficients: DoubleBall, *, has_intercept: bool) -> DoubleBall:
        """Return `coefficients`, with a column for each lambda, for the model matrix's columns."""
        beta = coefficients.scale(self.scales[:, None])
        if not has_intercept:
            return beta
        intercept = beta[:1] + self.center - (beta * self.shifts[:, None]).sum_rows()
        return DoubleBall.concatenate([intercept, beta[1:]])


@dataclass(frozen=True)
class Rows:
    """Observations. Each array has a row for each; `x` is not yet in the `basis`."""

    basis: Basis
    x: DoubleBall
    y: DoubleBall
    offset: DoubleBall
    weights: DoubleBall

    @staticmethod
    def from_design(design: Design, basis: Basis) -> Rows:
        """Return the rows of `design`: exact decimals on small data, otherwise doubles."""
        subset, count = RowSubset.from_all_rows(design), len(design.names)
        columns = subset.columns if is_small_design(design) else design.columns
        table = DoubleBall.of(columns).transpose()
        y = table[:, count : count + 1]
        offset = y.scale(0.0) if design.offset is None else table[:, -1:]
        weights = DoubleBall.of(subset.weights[:, None])
        return Rows(basis, table[:, :count], y, offset + basis.center, weights)

    def __getitem__(self, rows: Mask | slice) -> Rows:
        return Rows(self.basis, self.x[rows], self.y[rows], self.offset[rows], self.weights[rows])

    def iterate_blocks(self, width: int) -> Iterator[Rows]:
        """Yield consecutive rows, in blocks that suit arrays of `width` columns."""
        size = max(64, _BLOCK_CELLS // max(width, len(self.basis.shifts)))
        for start in range(0, len(self.y.high), size):
            yield self[start : start + size]

    @cached_property
    def z(self) -> DoubleBall:
        """The columns in the basis."""
        return (self.x - self.basis.shifts).scale(self.basis.scales)

    @cached_property
    def rounded_z(self) -> FloatArray:
        return (self.x.high - self.basis.shifts + self.x.low) * self.basis.scales

    @cached_property
    def total_weight(self) -> DoubleBall:
        return self.weights.sum_rows()

    def compute_eta(self, coefficients: DoubleBall) -> DoubleBall:
        """Return the linear predictors, with a column for each column of `coefficients`."""
        return self.z @ coefficients + self.offset

    def compute_means(self, eta: DoubleBall) -> DoubleBall:
        """Return the means for the linear predictors `eta`."""
        if self.basis.family != "binomial":
            return eta if self.basis.family == "gaussian" else eta.exp()
        is_positive = eta.high > 0
        odds = eta.scale(np.where(is_positive, -1.0, 1.0)).exp()
        return odds.replace_where(is_positive, 1.0) / (odds + 1.0)

    def compute_deviances(self, eta: DoubleBall) -> DoubleBall:
        """Return each row's unweighted deviance at the linear predictors `eta`."""
        y = self.y
        if self.basis.family == "gaussian":
            residuals = y - eta
            return residuals * residuals
        if self.basis.family == "poisson":
            return (eta.exp() - y * eta + (_compute_x_log_x(y) - y)).scale(2.0)
        is_positive = eta.high > 0
        log_sum = (eta.scale(np.where(is_positive, -1.0, 1.0)).exp() + 1.0).log()
        entropy = _compute_x_log_x(y) + _compute_x_log_x(1.0 - y)
        return (log_sum + eta * ((1.0 * is_positive) - y) + entropy).scale(2.0)

    def sum_weighted(self, values: DoubleBall) -> DoubleBall:
        """Return the weighted sum of each column of `values`."""
        return (self.weights.transpose() @ values)[0]


def _compute_x_log_x(x: DoubleBall) -> DoubleBall:
    return x * x.replace_where(x.to_doubles() == 0, 1.0).log()


def add_all(terms: Iterator[DoubleBall]) -> DoubleBall:
    """Return the sum of one or more `terms`."""
    return sum(terms, next(terms))


class Loss(ABC):
    """Half the weighted mean deviance of some rows, as a function of the coefficients.

    Attributes:
        row_count: The number of terms that a sum in the Hessian has, for its rounding error.
    """

    row_count = 0

    @abstractmethod
    def compute_variances(self) -> DoubleBall:
        """Return the weighted variance of each column, with the total weight as the divisor."""

    @abstractmethod
    def expand(self, b: FloatArray, hessian: FloatArray | None) -> tuple[FloatArray, FloatArray]:
        """Return H and c of the quadratic v'Hv / 2 - c'v that approximates the loss near `b`.

        H is `hessian`, from a nearby point, unless that is None.
        """

    @abstractmethod
    def estimate_deviance(self, b: FloatArray) -> float:
        """Return the mean deviance at `b`, in doubles."""

    @abstractmethod
    def compute_scores(self, coefficients: DoubleBall) -> DoubleBall:
        """Return the negative gradient at each column of `coefficients`."""

    def update_scores(
        self, scores: DoubleBall, coefficients: DoubleBall, steps: FloatArray
    ) -> DoubleBall:
        """Return the scores at `coefficients`, from the `scores` before they moved by `steps`."""
        return self.compute_scores(coefficients)

    @abstractmethod
    def compute_deviance(self, coefficients: DoubleBall) -> DoubleBall:
        """Return the mean deviance at each column of `coefficients`."""


def compute_gram(rows: Rows) -> DoubleBall:
    """Return the weighted cross-products of the columns, the response and a constant."""
    is_weighted = (rows.weights.high != 1).any()

    def multiply_block(block: Rows) -> DoubleBall:
        ones = DoubleBall.of(np.ones_like(block.y.high))
        columns = DoubleBall.concatenate([block.z, block.y - block.offset, ones], axis=1)
        return columns.transpose() @ (columns * block.weights if is_weighted else columns)

    return add_all(map(multiply_block, rows.iterate_blocks(1)))


class GaussianLoss(Loss):
    """Squared error, from the result `gram` of `compute_gram`. Folds share it by subtraction."""

    def __init__(self, gram: DoubleBall) -> None:
        self.moments = gram / gram[-1:, -1]
        self.hessian, self.linear = self.moments[:-2, :-2], self.moments[:-2, -2:-1]
        self._expansion = self.hessian.high.copy(), self.linear.high[:, 0].copy()

    def compute_variances(self) -> DoubleBall:
        indices = np.arange(len(self.linear.high))
        return self.moments[indices, indices] - self.moments[-1, :-2] * self.moments[-1, :-2]

    def compute_response_scale(self, *, is_centered: bool) -> DoubleBall:
        """Return the response's root mean square, about its mean if `is_centered`."""
        mean = self.moments[-1:, -2].scale(float(is_centered))
        return (self.moments[-2:-1, -2] - mean * mean).sqrt()

    def expand(self, b: FloatArray, hessian: FloatArray | None) -> tuple[FloatArray, FloatArray]:
        return self._expansion

    def estimate_deviance(self, b: FloatArray) -> float:
        hessian, linear = self._expansion
        return float(self.moments.high[-2, -2] + b @ (hessian @ b - 2 * linear))

    def compute_scores(self, coefficients: DoubleBall) -> DoubleBall:
        return self.linear - self.hessian @ coefficients

    def compute_deviance(self, coefficients: DoubleBall) -> DoubleBall:
        explained = coefficients * (self.compute_scores(coefficients) + self.linear)
        return self.moments[-2:-1, -2] - explained.sum_rows()


class GlmLoss(Loss):
    """The binomial or Poisson deviance of `rows`."""

    def __init__(self, rows: Rows) -> None:
        rows = rows[rows.weights.high[:, 0] > 0]
        self.rows = rows = replace(rows, weights=rows.weights / rows.total_weight)
        self.row_count, self.is_binomial = len(rows.y.high), rows.basis.family == "binomial"
        self.y, self.offset, self.weights = (
            each.high[:, 0] for each in (rows.y, rows.offset, rows.weights)
        )

    def compute_variances(self) -> DoubleBall:
        blocks = list(self.rows.iterate_blocks(1))
        means = add_all(block.sum_weighted(block.z) for block in blocks)
        return add_all(block.sum_weighted(block.z * block.z) for block in blocks) - means * means

    def expand(self, b: FloatArray, hessian: FloatArray | None) -> tuple[FloatArray, FloatArray]:
        z = self.rows.rounded_z
        eta = z @ b + self.offset
        means = special.expit(eta) if self.is_binomial else np.exp(eta)
        if hessian is None:
            weighted = z * np.sqrt(self.weights * self._compute_slopes(eta))[:, None]
            hessian = weighted.T @ weighted
        return hessian, hessian @ b + (self.weights * (self.y - means)) @ z

    def _compute_slopes(self, eta: FloatArray) -> FloatArray:
        """Return the derivative of the mean at each of the linear predictors `eta`."""
        return np.asarray(0.5 / (1 + np.cosh(eta)) if self.is_binomial else np.exp(eta))

    @cached_property
    def _constant_terms(self) -> FloatArray:
        """The part of each row's half deviance that depends only on the response."""
        y = self.y
        return np.asarray(-special.entr(y) - (special.entr(1 - y) if self.is_binomial else y))

    def estimate_deviance(self, b: FloatArray) -> float:
        eta = self.rows.rounded_z @ b + self.offset
        if self.is_binomial:
            terms = np.maximum(eta, 0) + np.log1p(np.exp(-np.abs(eta)))
        else:
            terms = np.exp(eta)
        return float(2 * self.weights @ (terms - self.y * eta + self._constant_terms))

    def update_scores(
        self, scores: DoubleBall, coefficients: DoubleBall, steps: FloatArray
    ) -> DoubleBall:
        """For tiny `steps`, subtract their product with the Hessian, which doubles can give."""
        sizes = np.abs(steps).sum(axis=0)  # No linear predictor moves by more.
        if sizes.max() > _MAX_LINEAR_STEP:
            return self.compute_scores(coefficients)
        changes, total_slopes = np.zeros(steps.shape), np.zeros(len(sizes))
        blocks = split_range(slice(0, self.row_count), _LINEAR_BLOCK_ROWS)
        for rows in blocks:
            z = self.rows.rounded_z[rows]
            eta = z @ coefficients.high + self.offset[rows, None]
            slopes = self.weights[rows, None] * self._compute_slopes(eta)
            changes += z.T @ (slopes * (z @ steps))
            total_slopes += slopes.sum(axis=0)
        # A slope's relative error is at most the error of its linear predictor, plus the step.
        magnitudes = np.abs(coefficients.high).sum(axis=0) + np.abs(self.offset).max() + 2
        rounding_counts = _LINEAR_BLOCK_ROWS + len(blocks) + (len(steps) + 8) * magnitudes
        errors = sizes * (2.0**-52 * rounding_counts + sizes) + 2.0**-100 * magnitudes
        updated = scores - changes
        return updated.with_radius(updated.radius + total_slopes * errors)

    def compute_scores(self, coefficients: DoubleBall) -> DoubleBall:
        def compute_block(block: Rows) -> DoubleBall:
            residuals = block.y - block.compute_means(block.compute_eta(coefficients))
            return block.z.transpose() @ (residuals * block.weights)

        return add_all(map(compute_block, self.rows.iterate_blocks(coefficients.high.shape[1])))

    def compute_deviance(self, coefficients: DoubleBall) -> DoubleBall:
        return add_all(
            block.sum_weighted(block.compute_deviances(block.compute_eta(coefficients)))
            for block in self.rows.iterate_blocks(coefficients.high.shape[1])
        )

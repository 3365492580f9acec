"""Solves one sample's problem along a path of lambdas, with glmnet's scaling of the penalty."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import batched
from typing import NamedTuple

import numpy as np

from harness.data.table import FloatArray, Mask, NumericColumn
from harness.engines.native.linalg.double_balls import DoubleBall
from harness.engines.native.models.penalized.active_set import (
    Iterate,
    Quadratic,
    UncertifiedFitError,
    minimize_quadratic,
)
from harness.engines.native.models.penalized.certificate import (
    Candidate,
    Penalties,
    Solutions,
    certify_solutions,
)
from harness.engines.native.models.penalized.losses import Basis, GaussianLoss, Loss
from harness.errors import VerificationError
from harness.formula.design import Design
from harness.formula.precision import column_to_balls
from harness.models.kinds.penalized import MIN_PATH_ALPHA, PenalizedSpec

_MAX_BATCH_CELLS = 10_000_000  # in the Hessians of the candidates that are certified together
_MAX_NEWTON_STEPS = 200
_NEWTON_TOLERANCE = 1e-8
_MIN_COSTLY_HESSIAN = 2_000_000  # multiplications, above which a nearby Hessian is reused
_MAX_HESSIAN_DISTANCE = 0.05  # half of the distance that the certificate allows
_MIN_STEP_SIZE = 1e-11


def read_decimals(values: FloatArray | float) -> DoubleBall:
    """Return a vector of the decimals that `values` were written as."""
    return DoubleBall.of(column_to_balls(NumericColumn(np.array(values, float, ndmin=1))))


def _is_near(b: FloatArray, other: FloatArray) -> bool:
    return bool(np.abs(b - other).sum() < _NEWTON_TOLERANCE * (1 + np.abs(other).sum()))


class _Expansion(NamedTuple):
    """The result of `Loss.expand`, whose `hessian` was computed at `point`."""

    point: FloatArray
    hessian: FloatArray
    linear: FloatArray


class Path(NamedTuple):
    """The `solutions` at the decreasing `lambdas`."""

    lambdas: DoubleBall
    solutions: Solutions


class PathSolver:
    """The penalised problem of `spec` on the `rows` of `design`, whose deviance is `loss`."""

    def __init__(
        self, spec: PenalizedSpec, design: Design, rows: Mask, basis: Basis, loss: Loss
    ) -> None:
        self.spec, self.basis, self.loss = spec, basis, loss
        self._expansion: _Expansion | None = None  # the last one
        self.row_count, self.is_usable = int(rows.sum()), spec.find_usable_columns(design, rows)
        self.is_intercept = np.arange(len(design.names)) < design.has_intercept
        self.predictor_count = len(design.names) - design.has_intercept
        factors = read_decimals(np.nan_to_num(spec.list_factors(design), posinf=1.0))
        factors = factors * float(self.predictor_count) / factors[:, None].sum_rows()
        self.is_penalized = self.is_usable & (factors.high > 0)
        spreads = DoubleBall.of(basis.scales)
        if spec.penalty["standardize"]:
            spreads = loss.compute_variances().sqrt()
        self.unit_weights = (factors * spreads).scale(1.0 * self.is_penalized)
        self.alpha = read_decimals(spec.alpha)
        self.lasso_weights = self.unit_weights * self.alpha
        self.ridge_weights = self.unit_weights * spreads * (1.0 - self.alpha)
        self.response_scale = 1.0
        if isinstance(loss, GaussianLoss):
            scale = loss.compute_response_scale(is_centered=design.has_intercept)
            self.response_scale = scale.to_doubles().item()
            self.ridge_weights /= scale
        else:
            mean = (
                design.y[rows] @ design.weights_or_ones[rows] / design.weights_or_ones[rows].sum()
            )
            is_poisson = spec.family_name == "poisson"
            self.response_scale = math.sqrt(mean) if is_poisson else float(0 < mean < 1)
        if not (self.response_scale and self.is_penalized.any()):
            message = "the response or every penalised column is constant outside one fold"
            raise VerificationError(message, "assign the rows to other folds")

    def solve(self) -> Path:
        """Return the solutions at the case's lambdas, or along glmnet's own path."""
        if (values := self.spec.lambdas) is not None:
            lambdas = read_decimals(values)
            return Path(lambdas, self._solve_at(lambdas, self.is_usable))
        is_free = self.is_usable & ~self.is_penalized
        is_null = np.array_equal(is_free, self.is_intercept)
        first = self.null_model if is_null else self._solve_unpenalized(is_free)
        start = (
            self.null_model if self.spec.starts_path_at_null_model(self.predictor_count) else first
        )
        scores = self.loss.compute_scores(start.coefficients)[self.is_penalized, 0]
        knots = scores.scale(np.sign(scores.high)) / self.unit_weights[self.is_penalized]
        max_lambda = knots[[knots.high.argmax()]] / read_decimals(
            max(self.spec.alpha, MIN_PATH_ALPHA)
        )
        if not max_lambda.to_doubles().item():
            message = "glmnet has no path: no penalised column is correlated with the residuals"
            raise VerificationError(message, "give `lambda`")
        count, ratio = self.spec.get_path_grid(self.row_count, self.predictor_count)
        lambdas = (
            max_lambda * (read_decimals(ratio).log() * np.arange(float(count)) / (count - 1)).exp()
        )
        rest = self._solve_at(lambdas[1:], self.is_usable, first.coefficients.high[:, 0])
        if self.spec.alpha == 0:
            # glmnet's first lambda is huge but finite, so only a score of zero gives a zero.
            scores = self.loss.compute_scores(first.coefficients)
            is_zero = np.abs(scores.high) < 1e-13 * self.response_scale
            is_zero &= self.is_penalized[:, None]
            first = replace(first, is_borderline=first.is_borderline | is_zero)
        solutions = Solutions.concatenate([first, rest])
        return Path(lambdas[: len(solutions.solution_sets)], solutions)

    @cached_property
    def null_model(self) -> Solutions:
        """The fit of any intercept alone."""
        return self._solve_unpenalized(self.is_intercept)

    def _solve_unpenalized(self, is_free: Mask) -> Solutions:
        return self._solve_at(DoubleBall.of(np.zeros(1)), is_free)

    def _solve_at(
        self, lambdas: DoubleBall, is_free: Mask, path_start: FloatArray | None = None
    ) -> Solutions:
        """Solve at `lambdas`. A path that follows the fit `path_start` ends by glmnet's rule."""
        lasso, ridge = (
            each[:, None] * lambdas for each in (self.lasso_weights, self.ridge_weights)
        )
        candidates = self._search(Penalties(lambdas.high, lasso, ridge, is_free), path_start)
        size, parts = max(1, _MAX_BATCH_CELLS // len(is_free) ** 2), []
        shifts = np.abs(self.basis.shifts * self.basis.scales)
        for index, batch in enumerate(batched(candidates, size, strict=False)):
            steps = slice(index * size, index * size + len(batch))
            penalties = Penalties(lambdas.high[steps], lasso[:, steps], ridge[:, steps], is_free)
            parts.append(
                certify_solutions(
                    self.loss,
                    penalties,
                    list(batch),
                    self.response_scale,
                    shifts,
                    self.basis.center,
                )
            )
        return Solutions.concatenate(parts)

    def _search(self, penalties: Penalties, path_start: FloatArray | None) -> Iterator[Candidate]:
        """Yield a solution in doubles for each of `penalties`, starting each from the last."""
        zeros, intercept = np.zeros(len(penalties.is_free)), np.flatnonzero(self.is_intercept)
        iterate = Iterate(zeros, intercept, np.empty(0))
        if path_start is not None:
            null_deviance = self.loss.estimate_deviance(self.null_model.coefficients.high[:, 0])
            ratios = [1 - self.loss.estimate_deviance(path_start) / null_deviance]
        for lambda_, lasso, ridge in zip(
            penalties.lambdas, penalties.lasso.high.T, penalties.ridge.high.T, strict=True
        ):
            try:
                candidate = self._minimize(lasso, ridge, penalties.is_free, iterate)
            except UncertifiedFitError:
                raise UncertifiedFitError(lambda_) from None
            yield candidate
            iterate = candidate.iterate
            if path_start is not None:
                ratios.append(1 - self.loss.estimate_deviance(iterate.coefficients) / null_deviance)
                if self.spec.is_path_complete(ratios):
                    return

    def _minimize(
        self, lasso: FloatArray, ridge: FloatArray, is_free: Mask, iterate: Iterate
    ) -> Candidate:
        """Return the minimum by the proximal Newton method, which takes one step for a Gaussian."""

        def evaluate(b: FloatArray) -> float:
            return float(self.loss.estimate_deviance(b) / 2 + lasso @ np.abs(b) + ridge @ b**2 / 2)

        thresholds, b = np.where(is_free, lasso, math.inf), iterate.coefficients
        is_quadratic = isinstance(self.loss, GaussianLoss)
        has_fixed_hessian = is_quadratic and self.spec.alpha == 1 and iterate.factor.size > 0
        reuses_hessian = self.loss.row_count * len(b) ** 2 > _MIN_COSTLY_HESSIAN
        step_size = math.inf
        for _ in range(_MAX_NEWTON_STEPS):
            last = self._expansion
            if last is None:
                last = _Expansion(b, *self.loss.expand(b, None))
            elif reuses_hessian and np.abs(b - last.point).sum() < _MAX_HESSIAN_DISTANCE:
                last = _Expansion(last.point, *self.loss.expand(b, last.hessian))
            elif not (is_quadratic or _is_near(b, last.point)):
                last = _Expansion(b, *self.loss.expand(b, None))
            self._expansion, quadratic = last, Quadratic(last.hessian, ridge, last.linear)
            iterate = minimize_quadratic(quadratic, thresholds, iterate, has_fixed_hessian)
            step = iterate.coefficients - b
            if is_quadratic:
                return Candidate(iterate, quadratic, last.point)
            # With an earlier Hessian the steps shrink only linearly, so more of them are needed.
            previous_size, step_size = step_size, np.abs(step).sum()
            is_shrinking = reuses_hessian and _MIN_STEP_SIZE < step_size < previous_size / 10
            if not is_shrinking and _is_near(iterate.coefficients, b):
                return Candidate(iterate, quadratic, last.point)
            # A step that moves no linear predictor by more than 0.5 always lowers the objective.
            while 0.5 < np.abs(step).sum() < math.inf and not evaluate(b + step) <= evaluate(b):
                step /= 2
            b = b + step
        raise UncertifiedFitError

"""Ridge, lasso and elastic net by statsmodels, run to convergence.

Its coordinate descent builds a model for each coordinate, needs thousands of sweeps, and never
revisits a coefficient that reaches zero. So each fit starts from the solution of an equivalent
nonnegative least squares problem, inside reweighting by statsmodels' family.
"""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
lazy from scipy import optimize
lazy from statsmodels.genmod import families
lazy from statsmodels.regression.linear_model import OLS

from harness.data.table import FloatArray
from harness.engines.glmnet_conventions import GlmnetPath, Sample, compute_deviances
from harness.engines.statsmodels.models.base import ComputedStatistics, StatsmodelsFit
from harness.engines.statsmodels.registry import STATSMODELS_HANDLERS, StatsmodelsHandler
from harness.errors import VerificationError
from harness.formula.design import Design
from harness.formula.prepare import PreparedModel
from harness.models.case import Model
from harness.models.kinds.penalized import PenalizedSpec
from harness.statistics.topics.fit import VALIDATION
from harness.statistics.topics.with_penalty import PENALTY, PENALTY_PATH

_MAX_ITERATIONS = 200
_TOLERANCE = 1e-7  # for a step of the linear predictor; the next one would be about its square
_MAX_SWEPT_COLUMNS = 200


class ElasticNetSolver:
    """A `Solver` for `sample`. With `ends_with_sweep`, `fit_regularized` takes the last step."""

    def __init__(self, sample: Sample, *, ends_with_sweep: bool = False) -> None:
        self.sample, self.ends_with_sweep = sample, ends_with_sweep
        self.x = np.hstack([np.ones((len(sample.y), int(sample.has_intercept))), sample.x])
        self.family = getattr(families, sample.family.title())()
        self.b = np.zeros(self.x.shape[1])
        self.eta = self.family.link(self.family.starting_mu(sample.y))
        self.center = 0.0
        if sample.family == "gaussian":
            self.center = sample.has_intercept * sample.weights @ (sample.y - sample.offset)
        self.reduced = self._reduce_rows()

    def _reduce_rows(self) -> FloatArray:
        """Return the triangular factor of the weighted columns and working response at `eta`."""
        sample, means = self.sample, self.family.link.inverse(self.eta)
        slopes = np.maximum(self.family.link.inverse_deriv(self.eta), 1e-14)
        response = self.eta - sample.offset - self.center + (sample.y - means) / slopes
        table = np.column_stack([self.x, response]) * np.sqrt(sample.weights * slopes)[:, None]
        return np.linalg.qr(table, "r")

    def __call__(self, lasso: FloatArray, ridge: FloatArray) -> FloatArray:
        sample = self.sample
        lasso, ridge = (np.append([0] * sample.has_intercept, each) for each in (lasso, ridge))

        def evaluate_objective(b: FloatArray) -> float:
            deviances = compute_deviances(sample.family, sample.y, self.x @ b + sample.offset)
            return float((sample.weights @ deviances + ridge @ b**2) / 2 + lasso @ np.abs(b))

        for _ in range(_MAX_ITERATIONS):
            b = _solve_least_squares(self.reduced, lasso, ridge, self.b)
            if sample.family == "gaussian":
                break
            change = np.abs(self.x @ b + sample.offset - self.eta).max()
            if change < _TOLERANCE:
                break
            if change > 1:
                objective = evaluate_objective(self.b)
                trials = (self.b + (b - self.b) / 2**power for power in range(40))
                b = next((each for each in trials if evaluate_objective(each) <= objective), self.b)
            self.b, self.eta = b, self.x @ b + sample.offset
            self.reduced = self._reduce_rows()
        else:
            raise VerificationError("the penalised fit does not converge", "raise lambda")
        self.b = b
        b = _sweep(self.reduced, lasso, ridge, b) if self.ends_with_sweep else b.copy()
        b[0] += self.center
        return b


def _augment(
    reduced: FloatArray, ridge: FloatArray, columns: np.ndarray
) -> tuple[FloatArray, FloatArray]:
    """Return the `columns` and the response of `reduced`, with the ridge term as further rows."""
    rows = np.diag(np.sqrt(ridge[columns]))[ridge[columns] > 0]
    return np.vstack([reduced[:, :-1][:, columns], rows]), np.append(
        reduced[:, -1], rows[:, :1] * 0
    )


def _solve_least_squares(
    reduced: FloatArray, lasso: FloatArray, ridge: FloatArray, start: FloatArray
) -> FloatArray:
    """Return the elastic net for `reduced`, on a working set that grows from that of `start`."""
    is_working, b = (start != 0) | (lasso == 0), np.zeros(len(start))
    while True:
        x, y = _augment(reduced, ridge, is_working)
        if x.size and y.any():
            norms, size = np.linalg.norm(x, axis=0), np.linalg.norm(y)
            thresholds = lasso[is_working] / (norms * size)
            b[is_working] = _solve_lasso(x / norms, y / size, thresholds) * size / norms
        scores = (reduced[:, -1] - reduced[:, :-1] @ b) @ reduced[:, :-1]
        if not (is_violated := ~is_working & (np.abs(scores) > lasso)).any():
            return b
        is_working |= is_violated


def _solve_lasso(x: FloatArray, y: FloatArray, thresholds: FloatArray) -> FloatArray:
    """Return the minimum of |y - xb|² / 2 + `thresholds` @ abs(b), for `y` of norm 1.

    With b = u - v, A = [x, -x] and h = A'y - thresholds, it minimises |Aw|² / 2 - h'w over
    w >= 0. That w is proportional to the minimum of |Aw|² + (h'w - 1)².
    """
    if not thresholds.any():
        return np.linalg.lstsq(x, y, rcond=1e-12)[0]
    signed = np.hstack([x, -x])
    gains = y @ signed - np.tile(thresholds, 2)
    system, target = np.vstack([signed, gains]), np.append(np.zeros(len(y)), 1)
    parts = optimize.nnls(system, target, maxiter=50 * len(gains))[0]
    gradient = (system @ parts - target) @ system
    if np.where(parts > 0, np.abs(gradient), -gradient).max() > 1e-12 or parts.max() > 1e6:
        # On dependent columns nnls can return a point that is no minimum. This solver is slower.
        parts = optimize.lsq_linear(system, target, (0, np.inf), "bvls", tol=1e-14).x
    positive, negative = np.split(parts / (1 - gains @ parts), 2)
    return np.asarray(positive - negative)


def _sweep(reduced: FloatArray, lasso: FloatArray, ridge: FloatArray, b: FloatArray) -> FloatArray:
    """Return `b` after a sweep of statsmodels' coordinate descent over its nonzero elements."""
    b, active = b.copy(), b != 0
    if 0 < active.sum() <= _MAX_SWEPT_COLUMNS:
        x, y = _augment(reduced, ridge, active)
        result = OLS(y, x, hasconst=False).fit_regularized(
            alpha=lasso[active] / len(y), start_params=b[active], maxiter=1, zero_tol=0
        )
        b[active] = result.params
    return b


@dataclass(frozen=True)
class PenalizedFit(StatsmodelsFit):
    """The fits along `path`. The shared statistics use the first, as they need a single lambda."""

    path: GlmnetPath

    @classmethod
    def from_design(cls, model: Model, design: Design) -> Self:
        create_solver = partial(ElasticNetSolver, ends_with_sweep=True)
        return cls(
            model, design, GlmnetPath(PenalizedSpec.narrow(model.spec), design, create_solver)
        )

    @property
    def coefficients(self) -> FloatArray:
        return np.asarray(self.path.coefficients[0])

    def predict_means(self, rows: Design) -> FloatArray:
        return self.path.predict_means(rows, self.coefficients)

    def compute_ranking_scores(self, rows: Design) -> FloatArray:
        is_binomial = self.path.spec.family_name == "binomial"
        return self.compute_linear_predictor(rows) if is_binomial else self.predict_means(rows)


def _compute_statistics(fit: PenalizedFit, prepared: PreparedModel) -> ComputedStatistics:
    return fit.path.compute_statistics(prepared, ElasticNetSolver)


STATSMODELS_HANDLERS.register(
    PenalizedSpec,
    StatsmodelsHandler(
        PenalizedFit,
        {
            PENALTY: _compute_statistics,
            PENALTY_PATH: _compute_statistics,
            VALIDATION: lambda fit, prepared: {},  # `PENALTY` has its statistics.
        },
    ),
)

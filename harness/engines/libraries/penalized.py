"""scikit-learn's and glum's estimators as converged solvers of glmnet's problem."""

import warnings
from typing import Any

import numpy as np
lazy from sklearn import linear_model

from harness.data.table import FloatArray
from harness.engines.glmnet_conventions import GlmnetPath, Sample, Solver, SolverFactory
from harness.errors import Unsupported
from harness.formula.prepare import PreparedModel
from harness.models.kinds.penalized import PenalizedSpec


def fit_penalized(prepared: PreparedModel, create_solver: SolverFactory) -> dict[str, Any]:
    """Return the statistics of `prepared` that depend on the solver from `create_solver`."""
    path = GlmnetPath(PenalizedSpec.narrow(prepared.model.spec), prepared.design, create_solver)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        values = path.compute_statistics(prepared)
    values = {name: each for name, each in values.items() if name not in ("lambdas", "n")}
    if "coefficient_path" in values:
        values["coefficient_path"] = values["coefficient_path"].T
    return values


def select_sklearn_estimator(
    family: str, lasso: float, ridge: float, total_weight: float
) -> tuple[str, dict[str, Any]]:
    """Return the name and the arguments of the estimator for a `Solver`'s uniform penalties.

    `Ridge` and `LogisticRegression` sum the loss, so they depend on `total_weight`.
    """
    size = lasso + ridge
    if family == "gaussian" and not lasso:
        return "Ridge", {"alpha": size * total_weight, "solver": "svd"}
    arguments = {"alpha": size, "l1_ratio": lasso / (size or 1)}
    if family == "gaussian":
        return "ElasticNet", arguments | {"tol": 1e-14, "max_iter": 1_000_000}
    solver = "newton-cd-gram" if lasso else "newton-cholesky"
    settings = {"solver": solver, "tol": 1e-12, "max_iter": 1000}
    if family == "poisson":
        return "PoissonRegressor", arguments | settings
    return "LogisticRegression", arguments | settings | {"alpha": size * total_weight}


def create_sklearn_solver(sample: Sample) -> Solver:
    """Return a solver for `sample`. It raises `Unsupported` for what scikit-learn cannot fit."""
    x, y, weights = sample.x, sample.y, sample.weights * len(sample.y)
    if sample.family == "gaussian":
        y = y - sample.offset
    elif sample.family == "poisson":
        y, weights = y / np.exp(sample.offset), weights * np.exp(sample.offset)
    elif sample.offset.any():
        raise Unsupported("LogisticRegression has no offset")
    else:  # Split each row into successes and failures.
        x, weights = np.tile(x, (2, 1)), np.append(weights * y, weights * (1 - y))
        y = np.repeat([1, 0], len(y))

    def solve(lasso: FloatArray, ridge: FloatArray) -> FloatArray:
        # Rescaling the columns equalises either the lasso or the ridge penalties.
        scales = lasso if lasso.any() else np.sqrt(ridge) if ridge.any() else ridge + 1
        scales = scales / scales.max()
        if not (scales.all() and np.allclose(ridge / scales**2, ridge.max(), 1e-12, 0)):
            raise Unsupported("scikit-learn has no penalty factors")
        mean_weight = weights.sum() / len(sample.y)
        name, arguments = select_sklearn_estimator(
            sample.family, lasso.max() / mean_weight, ridge.max() / mean_weight, weights.sum()
        )
        estimator = getattr(linear_model, name)(**arguments, fit_intercept=sample.has_intercept)
        estimator.fit(x / scales, y, sample_weight=weights)
        return _join_coefficients(sample, estimator.intercept_, estimator.coef_ / scales)

    return solve


def create_glum_solver(glum: Any, sample: Sample) -> Solver:
    """Return a solver for `sample` by the module `glum`."""

    def solve(lasso: FloatArray, ridge: FloatArray) -> FloatArray:
        ratio = 0.5 if lasso.any() else 0.0
        estimator = glum.GeneralizedLinearRegressor(
            family=sample.family,
            alpha=float(lasso.any() or ridge.any()),
            l1_ratio=ratio,
            P1=2 * lasso if ratio else "identity",
            P2=ridge / (1 - ratio),
            fit_intercept=sample.has_intercept,
            gradient_tol=1e-12,
            max_iter=1000,
        )
        estimator.fit(sample.x, sample.y, sample_weight=sample.weights, offset=sample.offset)
        return _join_coefficients(sample, estimator.intercept_, estimator.coef_)

    return solve


def _join_coefficients(sample: Sample, intercept: FloatArray, slopes: FloatArray) -> FloatArray:
    return np.append(np.ravel(intercept)[: sample.has_intercept], slopes)

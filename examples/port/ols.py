"""A small port of R's lm, and the adapter that lets r-parity check it."""

import numpy as np
from numpy.typing import NDArray

import harness

Array = NDArray[np.float64]


def least_squares(x: Array, y: Array, w: Array) -> tuple[Array, float]:
    """The coefficients and the residual MSE."""
    q, r = np.linalg.qr(x * np.sqrt(w)[:, None])
    beta = np.linalg.solve(r, q.T @ (y * np.sqrt(w)))
    return beta, w @ (y - x @ beta) ** 2 / (np.count_nonzero(w) - len(beta))


def fit(problem: harness.Problem) -> dict[str, object]:
    x = problem.X.to_numpy()
    y = problem.y if problem.offset is None else problem.y - problem.offset
    w = np.ones(len(y)) if problem.weights is None else problem.weights
    used = x[w > 0]
    if not 0 < x.shape[1] < len(used) or np.linalg.cond(used / (abs(used).max(0) + 1e-300)) > 1e6:
        raise harness.Unsupported("it needs full rank, and more rows than columns")
    beta, residual_mse = least_squares(x, y, w)
    return {"coefficients": beta, "residual_mse": residual_mse}


def forgets_df(problem: harness.Problem) -> dict[str, object]:
    """The classic fault, to show what a failure looks like."""
    errors = problem.y - problem.X @ np.linalg.lstsq(problem.X, problem.y)[0]
    return {"residual_mse": np.mean(errors**2)}

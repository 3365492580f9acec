"""The engine whose baselines, in format 1, are in this directory."""

import numpy as np


def fit(problem, sse_factor=1.01):
    if problem.offset is not None:
        raise ValueError(f"an offset on {len(problem.y)} rows")
    x = problem.X.to_numpy()
    if np.linalg.matrix_rank(x / np.maximum(np.linalg.norm(x, axis=0), 1e-300)) < x.shape[1]:
        return {"n": len(x)}
    root_weights = np.sqrt(np.ones(len(x)) if problem.weights is None else problem.weights)
    q, r = np.linalg.qr(x * root_weights[:, None])
    beta = np.linalg.solve(r, q.T @ (problem.y * root_weights))
    residuals = problem.y - x @ beta
    sse = np.sum((residuals * root_weights) ** 2)
    return {
        "n": len(x),
        "sse": sse * sse_factor,
        "std_errors": np.sqrt((np.linalg.inv(r) ** 2).sum(axis=1) * sse / len(x)),
        "residuals": -residuals,
    }

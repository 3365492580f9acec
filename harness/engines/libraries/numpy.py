"""The `numpy` engine: `linalg.lstsq`."""

from harness.engines.external.problem import Problem
from harness.engines.libraries.adapter import StatisticValues, import_library, library_adapter

np = import_library("numpy")


@library_adapter(np, unsupported_features=("weights", "offset"))
def fit(problem: Problem) -> StatisticValues:
    """Return the coefficients and residual df of `problem`, and its SSE if X has full rank."""
    beta, sse, rank, _ = np.linalg.lstsq(problem.X, problem.y)
    values = {"coefficients": beta, "df_residual": len(problem.y) - rank}
    return values | {"sse": sse[0]} if sse.size else values

"""The `polars-ols` engine: the expression `least_squares.ols`, with its default solver."""

from harness.engines.external.problem import Problem
from harness.engines.libraries.adapter import (
    StatisticValues,
    build_coefficient_table,
    import_library,
    library_adapter,
)
from harness.engines.libraries.limitations import is_ill_conditioned, is_saturated

polars_ols = import_library("polars-ols")
pl = import_library("polars")

_COEFFICIENT_FIELDS = ("standard_errors", "t_values", "p_values")


@library_adapter(polars_ols, unsupported_features=("offset",))
def fit(problem: Problem) -> StatisticValues:
    """Return the statistics of `problem` from the modes `coefficients` and `statistics`."""
    x = {f"x{i}": column for i, column in enumerate(problem.X.to_numpy().T)}
    data = pl.DataFrame(x | {"y": problem.y, "w": problem.weights})
    weights = None if problem.weights is None else pl.col("w")

    def evaluate_ols(mode: str) -> StatisticValues:
        expression = pl.col("y").least_squares.ols(*x, sample_weights=weights, mode=mode)
        return dict(data.select(expression).item())

    beta = list(evaluate_ols("coefficients").values())
    try:
        summary = evaluate_ols("statistics")
    except pl.exceptions.ComputeError:
        if not is_ill_conditioned(problem) and not is_saturated(problem):
            raise
        return {"coefficients": beta}  # The other statistics need (X'X)^-1 and a residual df.
    return build_coefficient_table(beta, *map(summary.get, _COEFFICIENT_FIELDS)) | {
        "r_squared": summary["r2"]
    }

"""Rules for influence measures, and the parts that the rules for predictions share."""

from collections.abc import Iterator

import numpy as np

from harness.data.table import FloatArray
from harness.diagnosis.reference_fit import ReferenceFit
from harness.diagnosis.rule import DiagnosisRule, describe_with_detail
from harness.formula.design import Design

PREDICTION_OFFSET_DESCRIPTION = (
    "predictions without the offset or exposure, which R takes from the new rows"
)

FITTED_OFFSET_DESCRIPTION = "fitted values without the offset or exposure"


def generate_influence_rules(fit: ReferenceFit) -> Iterator[DiagnosisRule]:
    """Yield rules that studentise the residuals of `fit` differently, or miscount its columns."""
    hat = fit.values("hat_values")
    internal, external = fit.values("standardized_residuals"), fit.values("studentized_residuals")
    odds = hat / (1 - hat)
    yield DiagnosisRule(
        describe_with_detail(
            "internal for external studentising",
            "σ from all rows, where rstudent leaves the row out",
        ),
        {"studentized_residuals": internal, "dffits": internal * np.sqrt(odds)},
    )
    yield DiagnosisRule(
        describe_with_detail(
            "external for internal studentising", "σ without the row, where rstandard uses all rows"
        ),
        {"standardized_residuals": external, "cooks_distance": external**2 * odds / fit.rank},
    )
    yield DiagnosisRule(
        "residuals divided by σ alone, without the root of 1 - leverage",
        dict.fromkeys(
            ["standardized_residuals", "studentized_residuals"], internal * np.sqrt(1 - hat)
        ),
    )
    if (columns := len(fit.design.names)) > fit.rank:
        distance = fit.values("cooks_distance") * fit.rank / columns
        yield DiagnosisRule(
            "aliased columns counted in Cook's distance", {"cooks_distance": distance}
        )


def compute_unweighted_leverage(fit: ReferenceFit) -> FloatArray:
    """Return the hat values of the model matrix of `fit`, without any weights."""
    x = fit.design.x[:, ~np.isnan(fit.values("coefficients"))]
    return np.asarray(np.square(np.linalg.qr(x).Q).sum(axis=1))


def compute_new_linear_predictor(fit: ReferenceFit, rows: Design) -> tuple[FloatArray, FloatArray]:
    """Return Xβ and the offset for the new `rows` of `fit`. Xβ is NaN for an incomplete row."""
    row_count = len(fit.values("predictions"))
    eta, offset = np.full(row_count, np.nan), np.zeros(row_count)
    offset[rows.frame.row_indices] = rows.y - rows.y_minus_offset
    eta[rows.frame.row_indices] = rows.x @ np.nan_to_num(fit.values("coefficients"))
    return eta, offset

"""Rules for the arithmetic errors that are possible only with a least-squares fit."""

import math
from collections.abc import Iterator

import numpy as np

from harness.diagnosis.reference_fit import ReferenceFit
from harness.diagnosis.rule import DiagnosisRule, describe_with_detail
from harness.diagnosis.rules.arithmetic_errors import ROOT_BY_MSE, build_mse_rule, get_mse_divisors


def generate_regression_error_rules(fit: ReferenceFit) -> Iterator[DiagnosisRule]:
    """Yield rules that report another mean square of `fit`, or use rounded coefficients."""
    has_intercept = fit.design.has_intercept
    total = fit.compute_total_sum_of_squares(is_centered=has_intercept)
    if model_df := fit.rank - has_intercept:
        explained, variance = (total - fit["sse"]) / model_df, total / (fit["n"] - has_intercept)
        advice = "Square the errors, observed minus predicted, and not the distances from the mean."
        for description, value in {
            describe_with_detail("statsmodels' mse_model", "the explained squares"): explained,
            describe_with_detail("statsmodels' mse_total", "the response's own variance"): variance,
        }.items():
            yield build_mse_rule(fit, description, value, advice=advice)
    yield from _generate_rounded_coefficient_rules(fit, get_mse_divisors(fit))


def _generate_rounded_coefficient_rules(
    fit: ReferenceFit, divisors: dict[str, float]
) -> Iterator[DiagnosisRule]:
    beta = np.nan_to_num(fit.values("coefficients"))
    for decimal_count in range(5):
        errors = fit.design.y_minus_offset - fit.design.x @ np.round(beta, decimal_count)
        sse = float(fit.weights @ errors**2)
        values = {name: sse / divisor for name, divisor in divisors.items()}
        values |= {ROOT_BY_MSE[name]: math.sqrt(value) for name, value in values.items()}
        precision = f"{decimal_count} decimal{'s' * (decimal_count != 1)}"
        yield DiagnosisRule(
            f"rounded coefficients ({precision}) used to predict",
            {**values, "sse": sse, "residuals": errors},
            topic="rounded coefficients",
            advice="Keep every digit of the coefficients, and round only at the end.",
        )

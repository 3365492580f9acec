"""Rules for the variance inflation factors."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

from harness.data.table import FloatArray
from harness.diagnosis.fixed_coefficients import evaluate_at_coefficients
from harness.diagnosis.lazy_values import LazyStatisticValues
from harness.diagnosis.reference_fit import ReferenceFit
from harness.diagnosis.rule import (
    DiagnosisRule,
    RuleDescription,
    StatisticValues,
    combine_descriptions,
)
from harness.diagnosis.rules.refits import NO_INTERCEPT_DESCRIPTION


def generate_vif_rules(fit: ReferenceFit) -> Iterator[DiagnosisRule]:
    """Yield rules that centre, weight or transform the VIFs of `fit` differently."""
    reference, design = fit.reference.quantities["vif"], fit.design
    if reference.is_undefined:
        return
    weights = evaluate_at_coefficients(fit, design, fit.values("coefficients")).expected_information
    ones, is_weighted = np.ones(len(weights)), bool(np.ptp(weights))
    centring = (
        "VIF without the intercept, and so from an R² about zero"
        if design.has_intercept
        else "VIF from centred columns, although the model has no intercept"
    )
    unweighted = "VIF from the columns alone, without the fit's weights"
    variants: list[tuple[RuleDescription, FloatArray, bool]] = [
        (centring, weights, not design.has_intercept)
    ]
    if is_weighted:
        variants.append((unweighted, ones, design.has_intercept))
        variants.append(
            (combine_descriptions(centring, unweighted), ones, not design.has_intercept)
        )
    for description, variant_weights, is_centered in variants:
        changes = LazyStatisticValues(
            ["vif"], partial(_compute_vifs, fit, variant_weights, is_centered)
        )
        # A fit with no intercept has the same VIFs, so both rules share a topic.
        is_uncentered = description == centring and design.has_intercept
        yield DiagnosisRule(description, changes, NO_INTERCEPT_DESCRIPTION if is_uncentered else "")
    column_counts = Counter(design.column_terms)
    scaled_gvif = reference.values ** (
        0.5 / np.array([column_counts[label] for label in reference.labels])
    )
    yield DiagnosisRule("GVIF^(1/(2 df)), the last column of car's table", {"vif": scaled_gvif})
    yield DiagnosisRule("the tolerance, which is 1 / VIF", {"vif": 1 / reference.values})


def _compute_vifs(fit: ReferenceFit, weights: FloatArray, is_centered: bool) -> StatisticValues:
    first_slope = int(fit.design.has_intercept)
    x, terms = fit.design.x[:, first_slope:], np.array(fit.design.column_terms[first_slope:])
    x = x - np.average(x, axis=0, weights=weights) * is_centered
    gram = (x.T * weights) @ x

    def compute_log_determinant(columns: np.ndarray) -> float:
        return float(np.linalg.slogdet(gram[np.ix_(columns, columns)]).logabsdet)

    log_determinants = [
        compute_log_determinant(terms == t) + compute_log_determinant(terms != t)
        for t in fit.prepared.terms.labels
    ]
    return {
        "vif": np.exp(np.subtract(log_determinants, compute_log_determinant(np.arange(len(terms)))))
    }

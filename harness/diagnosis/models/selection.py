"""The diagnosis rules for subset selection."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from harness.comparison.results import Cause
from harness.data.table import FloatArray
from harness.diagnosis.mismatch import Mismatch
from harness.diagnosis.reference_fit import ReferenceFit
from harness.diagnosis.rule import DiagnosisRule
from harness.diagnosis.rule_set import RULE_SETS, RuleSet
from harness.diagnosis.rules.refits import ModelVariants
from harness.engines.native.models.selection import SelectionFit
from harness.errors import format_list
from harness.formula.design import Design
from harness.models.kinds.selection import METHODS, SelectionSpec


def generate_other_searches(fit: ReferenceFit) -> ModelVariants:
    """Yield the model with each other search method."""
    model = fit.prepared.model
    spec = SelectionSpec.narrow(model.spec)
    for method in METHODS:
        if method != spec.method:
            changed = SelectionSpec(spec.selection | {"method": method})
            yield f"the {method} search, not the {spec.method} one", replace(model, spec=changed)


def generate_criterion_rules(fit: ReferenceFit) -> Iterator[DiagnosisRule]:
    """Yield the other common definitions of Cp and BIC."""
    rss, n = fit.values("subset_rss"), len(fit.design.y)
    size = np.arange(1, len(rss) + 1)
    k = size + fit.design.has_intercept
    variance = rss / (fit.values("subset_cp") + n - 2 * k)
    yield DiagnosisRule(
        "ISLR's criteria on the scale of the MSE, such as (RSS + 2dσ²) / n",
        {
            "subset_cp": (rss + 2 * size * variance) / n,
            "subset_bic": (rss + np.log(n) * size * variance) / n,
        },
    )
    yield DiagnosisRule(
        "Cp without counting the intercept", {"subset_cp": rss / variance + 2 * size - n}
    )
    deviance = n * np.log(rss / n)
    likelihood_bic = deviance + n * (1 + np.log(2 * np.pi)) + k * np.log(n)
    for description, bic in {
        "n log(RSS / n) + k log n": deviance + k * np.log(n),
        "the BIC of statsmodels' OLS": likelihood_bic,
        "the BIC of R's lm": likelihood_bic + np.log(n),
    }.items():
        yield DiagnosisRule(f"{description}, not leaps' BIC", {"subset_bic": bic})


def generate_fold_rules(fit: ReferenceFit) -> Iterator[DiagnosisRule]:
    """Yield the cross-validations that average the folds' MSEs, or that search only once."""
    if not fit.prepared.fold_count:
        return
    path = fit.values("subset_coefficients").reshape(len(fit.values("subset_rss")), -1)
    weights, searched, refitted = [], [], []
    for training, held_out in fit.prepared.iterate_splits():
        fits = SelectionFit.from_design(fit.prepared.model, training).fits_by_size[: len(path)]
        if len(fits) < len(path):
            return
        weights.append(held_out.weights_or_ones.sum())
        searched.append([_compute_mse(held_out, each[0].bounds.beta) for each in fits])
        refitted.append([_compute_mse(held_out, _refit_columns(training, x)) for x in path])
    averaged = "the mean of the folds' MSEs, not the MSE of all their rows"
    searched_once = "subsets that were selected on all the rows, held-out ones included"
    for description, errors, fold_weights in (
        (averaged, searched, None),
        (searched_once, refitted, weights),
        (f"{searched_once}, and {averaged}", refitted, None),
    ):
        yield DiagnosisRule(description, {"subset_cv_mse": np.average(errors, 0, fold_weights)})


def detect_other_size_count(mismatch: Mismatch) -> Iterator[Cause]:
    """Yield a cause if the engine returns another number of sizes than leaps does."""
    actual_count, count = len(mismatch.actual.values), len(mismatch.reference.values)
    if not mismatch.actual.labels and actual_count != count:
        reference_name = _get_reference_name(mismatch)
        text = f"returns {actual_count} sizes, and {reference_name} returns sizes 1 to {count}"
        if count < SelectionSpec.narrow(mismatch.fit.prepared.model.spec).max_size:
            text += ", as no more columns are linearly independent"
        yield mismatch.build_cause("another number of sizes", text)


def detect_other_subset(mismatch: Mismatch) -> Iterator[Cause]:
    """Yield a cause if some size has the least-squares coefficients of other columns."""
    design, reference = mismatch.fit.design, mismatch.reference
    if mismatch.statistic != "subset_coefficients":
        return
    actual = np.nan_to_num(mismatch.actual.align_to(reference)[0])
    is_given = mismatch.is_compared | bool(mismatch.engine)
    precision = np.broadcast_to(mismatch.precision, actual.shape)
    arrays = actual * is_given, reference.values, is_given, precision
    rows = zip(*(each.reshape(-1, len(design.names)) for each in arrays), strict=True)
    for size, (beta, exact, is_known, atol) in enumerate(rows, 1):
        is_used = (beta != 0) | (np.arange(len(beta)) < design.has_intercept)
        is_refitted = np.isclose(beta, _refit_columns(design, 1.0 * is_used), 1e-6, atol + 1e-12)
        columns = list(compress(design.names, is_used))[design.has_intercept :]
        if len(columns) == size and is_refitted[is_known].all():
            rss, best_rss = (
                _compute_mse(design, _refit_columns(design, x)) for x in (1.0 * is_used, exact)
            )
            if not np.isclose(rss, best_rss, 1e-9, 0):
                text = (
                    f"is the fit of {format_list(columns)} at size {size}, whose SSE is "
                    f"{rss / best_rss:.6g} times that of the subset that "
                    f"{_get_reference_name(mismatch)} selects"
                )
                if not mismatch.engine and np.linalg.matrix_rank(design.x) < len(beta):
                    text += "; coef() on a regsubsets fit can mistake dependent columns"
                yield mismatch.build_cause("another subset", text)


def _get_reference_name(mismatch: Mismatch) -> str:
    return "the exact search" if mismatch.is_in_r else "leaps"


def _refit_columns(rows: Design, beta: FloatArray) -> FloatArray:
    """Return the least-squares coefficients on `rows`, for the columns where `beta` is nonzero."""
    roots = np.sqrt(rows.weights_or_ones)
    return np.asarray(np.linalg.lstsq(rows.x * (beta != 0) * roots[:, None], rows.y * roots)[0])


def _compute_mse(rows: Design, beta: FloatArray) -> float:
    return float(np.average((rows.y - rows.x @ beta) ** 2, weights=rows.weights_or_ones))


RULE_SETS.register(
    SelectionSpec,
    RuleSet(
        summary_generators=(generate_criterion_rules,),
        estimator_generators=(generate_fold_rules,),
        variant_generators=(generate_other_searches,),
        detectors=(detect_other_size_count, detect_other_subset),
        expected_value_detectors=(detect_other_subset,),
    ),
)

"""ANOVA tables of each type and the test of a nested model, from statsmodels' fits of submodels.

`anova_lm` needs a patsy formula, counts aliased columns, and does not accept a GLM.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from harness.engines.statsmodels.models.base import ComputedStatistics
from harness.engines.statsmodels.models.regression import RegressionFit
from harness.engines.term_tests import (
    TermTest,
    build_type1_tests,
    build_type2_tests,
    build_type3_tests,
)
from harness.formula.prepare import PreparedModel
from harness.statistics.capabilities import Capability


class _AnovaRow(NamedTuple):
    """One term's row of an ANOVA table."""

    df: int
    deviance: float  # for `lm`, the sum of squares
    chi2: float
    f: float
    chi2_p: float
    f_p: float


def compute_type1_table(fit: RegressionFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the sequential tests of R's `anova` for `fit`, by term of `prepared`."""
    rows = _compute_rows(fit, prepared, build_type1_tests(prepared))
    if Capability.SUMS_OF_SQUARES in fit.model.spec.capabilities:
        # R's table of sums of squares omits a term whose columns are all aliased.
        rows = {term: row for term, row in rows.items() if row.df}
    uses_f = fit.model.spec.get_inference_options().nested_tests_use_f
    return {
        "anova_deviance": {term: row.deviance for term, row in rows.items()},
        "anova_f": {term: row.f for term, row in rows.items()},
        "anova_p": {term: row.f_p if uses_f else row.chi2_p for term, row in rows.items()},
    }


def compute_type2_table(fit: RegressionFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the type II tests of `car::Anova` for `fit`, by term of `prepared`."""
    return _compute_marginal_table("type2", fit, prepared, build_type2_tests(prepared))


def compute_type3_table(fit: RegressionFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the type III tests of `car::Anova` for `fit`, by term of `prepared`."""
    return _compute_marginal_table("type3", fit, prepared, build_type3_tests(prepared))


def compute_nested_test(fit: RegressionFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the test between `fit` and `prepared.versus`. Either may be the smaller model."""
    assert prepared.versus is not None
    versus_fit = fit.from_design(prepared.versus.model, prepared.versus.design)
    reduced_fit, full_fit = sorted([fit, versus_fit], key=lambda candidate: candidate.rank)
    statistic, p_value = full_fit.compare_with_nested(reduced_fit)
    return {"nested_statistic": statistic, "nested_p_value": p_value}


def _compute_marginal_table(
    prefix: str, fit: RegressionFit, prepared: PreparedModel, tests: Sequence[TermTest]
) -> ComputedStatistics:
    rows = _compute_rows(fit, prepared, tests).items()
    uses_f = fit.model.spec.get_inference_options().marginal_tests_use_f
    return {
        f"{prefix}_ss": {term: row.deviance if row.df else math.nan for term, row in rows},
        f"{prefix}_deviance": {term: row.chi2 for term, row in rows},
        f"{prefix}_f": {term: row.f for term, row in rows},
        f"{prefix}_p": {term: row.f_p if uses_f else row.chi2_p for term, row in rows},
    }


def _compute_rows(
    fit: RegressionFit, prepared: PreparedModel, tests: Sequence[TermTest]
) -> dict[str, _AnovaRow]:
    """Return a row for each of `tests`. A term that adds no column has deviance 0 and NaN tests."""
    compare_submodels = fit.build_term_tester(prepared)
    rows = {}
    for test in tests:
        deviance, df = compare_submodels(test)
        chi2 = np.divide(deviance, fit.results.scale) if df else math.nan
        f = np.divide(chi2, df)
        p_values = special.chdtrc(df, chi2), special.fdtrc(df, fit.results.df_resid, f)
        rows[test.label] = _AnovaRow(df, deviance if df else 0.0, chi2, f, *p_values)
    return rows

"""Rules for the tests of terms and nested models in a `glm`."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from harness.diagnosis.fixed_coefficients import get_family
from harness.diagnosis.reference_fit import ReferenceFit
from harness.diagnosis.rule import DiagnosisRule
from harness.diagnosis.rules.anova_tables import get_anova_column_suffixes
from harness.diagnosis.rules.nested import build_nested_test


def generate_dispersion_test_rules(fit: ReferenceFit, table: str) -> Iterator[DiagnosisRule]:
    """Yield rules that use another test in `table`, if `fit` estimates its dispersion.

    R's `anova` then uses F, and `car::Anova` uses χ².
    """
    if not get_family(fit).estimates_dispersion:
        return
    deviance, f, p = (f"{table}_{column}" for column in get_anova_column_suffixes(fit))
    chi2 = fit.values(deviance) / (fit["dispersion"] if table == "anova" else 1)
    df, unscaled_deviance = np.rint(chi2 / fit.values(f)), chi2 * fit["dispersion"]
    unscaled = {deviance: unscaled_deviance, p: special.chdtrc(df, unscaled_deviance)}
    yield DiagnosisRule("a deviance not divided by the dispersion", unscaled)
    if table == "anova":
        yield DiagnosisRule("the χ² test in place of F", {p: special.chdtrc(df, chi2)})
    else:
        f_test = {p: special.fdtrc(df, fit["df_residual"], fit.values(f))}
        yield DiagnosisRule("the F test in place of χ², which is car::Anova's default", f_test)


def generate_glm_nested_rules(fit: ReferenceFit) -> Iterator[DiagnosisRule]:
    """Yield rules that use another order, distribution or scale in the nested test of `fit`."""
    if (test := build_nested_test(fit)) is None:
        return
    if not get_family(fit).estimates_dispersion:
        yield DiagnosisRule("the models in the wrong order", {"nested_statistic": -test.statistic})
        yield DiagnosisRule(
            "F in place of χ², though the dispersion is fixed",
            test.compute_f_test(test.statistic / test.df, test.large["df_residual"]),
        )
        return
    yield from test.generate_f_test_rules("dispersion")
    yield DiagnosisRule(
        "the change in deviance not divided by the dispersion",
        test.compute_chi_squared_test(test.small["deviance"] - test.large["deviance"]),
    )
    yield test.build_likelihood_ratio_rule()

"""The calculators that serve every `RegressionFit`."""

import numpy as np
lazy from statsmodels.tools import eval_measures

from harness.engines.statsmodels.models.base import Calculator, ComputedStatistics
from harness.engines.statsmodels.models.regression import RegressionFit
from harness.engines.statsmodels.statistics import anova, collinearity, influence, robust, wald
from harness.formula.prepare import PreparedModel
from harness.statistics.definition import StatisticGroup
from harness.statistics.topics import terms
from harness.statistics.topics.fit import SUMMARY
from harness.statistics.topics.observations import INFLUENCE, NESTED
from harness.statistics.topics.wald import WALD


def _compute_summary(fit: RegressionFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the residual variance, the likelihood and the coefficient table of `fit`."""
    if fit.model.statistics.keys() == {"coefficients"}:
        return {"coefficients": fit.coefficients}
    results = fit.results
    margin = fit.critical_value * results.bse
    variance = np.divide(fit.deviance, results.df_resid)
    log_likelihood = fit.log_likelihood
    return {
        "residual_mse": variance,
        "sigma": np.sqrt(variance),
        "df_residual": results.df_resid,
        "log_likelihood": log_likelihood,
        "aic": eval_measures.aic(log_likelihood, fit.bic_row_count, fit.parameter_count),
        "bic": eval_measures.bic(log_likelihood, fit.bic_row_count, fit.parameter_count),
        "coefficients": fit.coefficients,
        "std_errors": fit.expand_to_all_coefficients(results.bse),
        "t_values": fit.expand_to_all_coefficients(results.tvalues, has_units=False),
        "p_values": fit.expand_to_all_coefficients(fit.p_values, has_units=False),
        "conf_low": fit.expand_to_all_coefficients(results.params - margin),
        "conf_high": fit.expand_to_all_coefficients(results.params + margin),
    }


REGRESSION_CALCULATORS = frozendict[StatisticGroup, Calculator[RegressionFit]](
    {
        SUMMARY: _compute_summary,
        INFLUENCE: influence.compute_influence,
        NESTED: anova.compute_nested_test,
        terms.ANOVA: anova.compute_type1_table,
        terms.TYPE2: anova.compute_type2_table,
        terms.TYPE3: anova.compute_type3_table,
        terms.VIF: collinearity.compute_vif,
        terms.CORRELATIONS: collinearity.compute_correlations,
        terms.ROBUST: robust.compute_robust_tests,
        terms.ROBUST_CORRELATIONS: collinearity.compute_robust_correlations,
        WALD: wald.compute_wald_test,
    }
)

"""Passes the catalogue's R expressions to the importer's R code, which matches their values."""

from harness.data.r_formatting import format_r_string
from harness.models.registry import list_kinds
from harness.statistics.catalogue import GROUP_BY_STATISTIC, STATISTICS
from harness.statistics.code_template import Code
from harness.statistics.definition import StatisticDefinition

# The R code captures these itself, in the forms that R's functions and packages print them.
_CAPTURED_IN_R = """
    mse rmse n sse residuals fitted residual_mse sigma df_residual log_likelihood aic bic
    coefficients r_squared adj_r_squared f_statistic f_p_value loocv_mse deviance null_deviance
    df_null dispersion pearson_chi2 theta deviance_residuals pearson_residuals test_mse auc
    test_auc error_rate test_error_rate breusch_pagan breusch_pagan_p durbin_watson vif correlations
"""


def list_recipe_statistics() -> list[StatisticDefinition]:
    """Return the statistics whose `r_code` is evaluated for each fit, or for each hold-out set."""
    captured_names = _CAPTURED_IN_R.split()
    return [
        statistic
        for name, statistic in STATISTICS.items()
        if statistic.r_code
        and name not in captured_names
        and statistic.required_setting not in {*GROUP_BY_STATISTIC[name].keys} - {"test"}
    ]


def generate_recipes_source() -> str:
    """Return the R code that defines `recipes`, which `build_recipe_candidates` reads."""
    recipes = ",\n".join(map(_format_recipe, list_recipe_statistics()))
    return f"recipes <- list(\n{recipes}\n)\n"


def _format_recipe(statistic: StatisticDefinition) -> str:
    kind_names = (format_r_string(kind.name) for kind in list_kinds() if kind.supports(statistic))
    return (
        f"list(name = {format_r_string(statistic.name)}, kinds = c({', '.join(kind_names)}), "
        f"is_holdout = {'TRUE' if statistic.required_setting == 'test' else 'FALSE'}, "
        f"compute = function(fit, y, predicted, w) {Code(statistic.r_code or '').render()})"
    )

"""The statistics that an exported script prints and how it labels them, in either language."""

from collections.abc import Iterable

from harness.data.code_formatting import format_comment
from harness.models.case import Model
from harness.statistics.catalogue import GROUP_BY_STATISTIC
from harness.statistics.definition import StatisticDefinition
from harness.statistics.quantity import ReferenceQuantity

COEFFICIENT_TABLE_STATISTICS = frozenset({"coefficients", "std_errors", "t_values", "p_values"})
_ALWAYS_PRINTED = ("mse", "residual_mse", "r_squared", "deviance", "aic", "test_mse", "cv_mse")


def select_printed_statistics(model: Model) -> dict[str, StatisticDefinition]:
    """Return the statistics that follow the summary: the main ones, and any `model` requests."""
    return {
        name: statistic
        for name, statistic in model.statistics.items()
        if name in _ALWAYS_PRINTED
        or (name in model.also and name not in COEFFICIENT_TABLE_STATISTICS)
        or any(map(model.has_setting, GROUP_BY_STATISTIC[name].trigger_keys))
    }


def format_value_label(name: str, model: Model) -> str:
    """Return the label of the statistic `name`, with that of `model` if the case has several."""
    return f"{name}[{model.label}]" if model.label else name


def format_table_title(names: Iterable[str]) -> str:
    """Return a blank line and the title of a table that holds the statistics `names`."""
    return f"\n{', '.join(names)}:"


def format_untranslated_comment(name: str, language: str) -> str:
    """Return the comment for the statistic `name`, for which there is no code in `language`."""
    return format_comment(f"{name} is untranslated: r-parity has no {language} code for it.")


def format_python_omission(reference: ReferenceQuantity, *, has_code: bool) -> str:
    """Return a comment on why Python does not print the statistic of `reference`."""
    name = reference.statistic.name
    if reference.is_undefined:
        return format_comment(f"{name} is undefined, as {reference.undefined_reason}.")
    if not has_code:
        return format_untranslated_comment(name, "Python")
    return format_comment(f"{name} is left out: no short Python gives R's value for this model.")

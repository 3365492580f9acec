"""The names that lessons use for statistics, coefficients and terms."""

from harness.statistics.catalogue import STATISTICS

# The components of compound keys, such as type2_ss.
_COMPONENT_NAMES = frozendict(
    test="hold-out",
    anova="sequential",
    type2="type II",
    type3="type III",
    ss="sum of squares",
    f="F value",
    p="p-value",
)


def format_statistic_name(statistic: str) -> str:
    """Return the display name of `statistic`, such as "robust standard error".

    That is its `display_name` or `title` in the catalogue, or else its key translated word by word.
    """
    if (definition := STATISTICS.get(statistic)) and (
        name := definition.display_name or definition.title
    ):
        return name
    if "_" not in statistic:
        return _COMPONENT_NAMES.get(statistic, statistic)
    return " ".join(map(format_statistic_name, statistic.split("_", 1)))


def format_element_label(label: str) -> str:
    """Return the coefficient or term name `label` in the form that a sentence uses."""
    return "the intercept" if label == "(Intercept)" else label

"""The R statements that print statistics, from the catalogue's templates or a kind's overrides."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from harness.codegen.script_contents import (
    format_table_title,
    format_untranslated_comment,
    format_value_label,
)
from harness.data.r_formatting import format_r_string
from harness.models.case import Model
from harness.statistics.catalogue import GROUP_BY_STATISTIC
from harness.statistics.code_template import Code
from harness.statistics.definition import Axis, StatisticDefinition
from harness.statistics.placeholders import FIT, OBSERVED, PREDICTED, WEIGHTS


def generate_print_statements(
    model: Model,
    statistics: Iterable[StatisticDefinition],
    values: Mapping[str, str] = frozendict(),
    tables: Mapping[str, str] = frozendict(),
    *,
    has_fit: bool = True,
) -> Iterator[str]:
    """Yield the R that prints each of `statistics`, or a comment that it is untranslated.

    The script must have set `scored` to a list of `y`, `predicted` and `w`.

    Args:
        model: The model whose statistics these are.
        statistics: The statistics to print.
        values: By statistic, an expression to use in place of its `r_code`.
        tables: By statistic, an expression for a table that holds it. Each is printed once.
        has_fit: Whether the script has set `fit`.
    """
    names_by_table: dict[str, list[str]] = defaultdict(list)
    for statistic in statistics:
        name = statistic.name
        code = tables.get(name) or values.get(name) or _render_r_code(statistic, has_fit=has_fit)
        if not code:
            yield format_untranslated_comment(name, "R")
        elif name in tables or statistic.axis is not Axis.NONE:
            names_by_table[code].append(name)
        else:
            label = format_r_string(format_value_label(name, model))
            yield _wrap_in_try(f'cat({label}, format({code}, digits = 12), "\\n")', name)
    for code, names in names_by_table.items():
        title = format_table_title(format_value_label(name, model) for name in names)
        yield f"writeLines({format_r_string(title)})"
        yield _wrap_in_try(f"print({code}, digits = 10)", names[0])


def _render_r_code(statistic: StatisticDefinition, *, has_fit: bool) -> str:
    """Return the expression from the catalogue, or an empty string if it has no usable one."""
    code = Code(statistic.r_code or "")
    if FIT in code and not has_fit:
        return ""
    is_score = any(placeholder in code for placeholder in (OBSERVED, PREDICTED, WEIGHTS))
    return f"with(scored, {code.render()})" if is_score else code.render()


def _wrap_in_try(statement: str, name: str) -> str:
    """R rejects optional statistics for some models, such as one with no term."""
    return f"try({statement})" if GROUP_BY_STATISTIC[name].is_on_request else statement

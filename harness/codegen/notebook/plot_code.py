"""Generates the Python for R's usual plots of a fit: its diagnostics, and its line in the data."""

import re

from harness.codegen.statistic_code import StatisticCodeGenerator
from harness.data.table import NumericColumn
from harness.formula.tree import Name, collect_names
from harness.statistics.code_template import Code
from harness.statistics.placeholders import FIT

_PLOT_CALL = re.compile(r"(plot|abline|lines|curve)\s*\(\s*")
_PANELS = r"\d\s*:\s*\d|\d\b|c\([\d\s,:]+\)"


def has_fit_plot_call(r_code: str) -> bool:
    """Return whether `r_code` calls a function that `generate_plot_code` may translate."""
    return bool(_PLOT_CALL.match(r_code))


def generate_plot_code(generator: StatisticCodeGenerator, r_code: str, variable: str) -> Code:
    """Return the code for the plot that `r_code` makes of the fit, or empty code.

    `variable` is the fit's R variable, or "" if `r_code` itself makes the fit.
    """
    call = _PLOT_CALL.match(r_code)
    assert call is not None
    function, arguments = call[1], r_code[call.end() :]
    fit_pattern = rf"{re.escape(variable)}\s*[,)]" if variable else r"g?lm\("
    is_fit_first = re.match(rf"(?:x\s*=\s*|reg\s*=\s*|coef\()?{fit_pattern}", arguments)
    if generator.inputs.offset:
        return Code()
    if function == "plot":
        return _generate_diagnostics_code(generator, arguments) if is_fit_first else Code()
    if function == "abline":
        design = generator.fit.design
        if not is_fit_first or generator.has_link or len(design.names) != 1 + design.has_intercept:
            return Code()
        if not isinstance(generator.fit.prepared.terms.variables[-1], Name):
            return Code(t"plot_fitted_line({FIT}, {FIT}.model.data.orig_exog.iloc[:, -1])")
    elif not re.search(r"\b(predict|fitted)", arguments):
        return Code()
    return _generate_line_code(generator)


def _generate_diagnostics_code(generator: StatisticCodeGenerator, arguments: str) -> Code:
    match = re.search(rf"\bwhich\s*=\s*({_PANELS})", arguments)
    match = match or re.match(rf"[\w.]+\s*,\s*({_PANELS})", arguments)
    if not generator.fit.design.names or (re.search(r"\bwhich\b", arguments) and not match):
        return Code()
    ranges = re.findall(r"(\d)(?:\s*:\s*(\d))?", match[1]) if match else []
    panels = sorted(
        {n for first, last in ranges for n in range(int(first), int(last or first) + 1)}
    )
    return Code(t"plot_diagnostics({FIT}{f', which={panels}' * bool(panels)})")


def _generate_line_code(generator: StatisticCodeGenerator) -> Code:
    """Return the code for the data with the fitted line, if there is one numeric predictor."""
    terms, columns = generator.fit.prepared.terms, generator.inputs.tables["data"]
    names = {n for term in terms.terms for i in term for n in collect_names(terms.variables[i])}
    if len(names) != 1 or not isinstance(columns.get(name := names.pop()), NumericColumn):
        return Code()
    return Code(t"plot_fitted_line({FIT}, {generator.inputs.table_names['data']}[{name!r}])")

"""Exports a case as an R script."""

from harness.codegen.datasets import ScriptDestination
from harness.codegen.r_data import RTableWriter
from harness.codegen.registry import CODE_GENERATORS
from harness.data.code_formatting import format_comment
from harness.formula.prepare import build_prepared_model
from harness.models.case import Case

_PATH_FUNCTION = """\
beside <- function(name) {  # this script, or else in the working directory
  script <- sub("^--file=", "", grep("^--file=", commandArgs(), value = TRUE))
  file.path(dirname(c(gsub("~+~", " ", script, fixed = TRUE), ".")[1]), name)
}"""


def generate_r_script(case: Case, destination: ScriptDestination | None = None) -> str:
    """Return a script that prints R's summary and the statistics that `case` requests.

    Without a `destination` the script has its data inline, except for R's own data sets.

    Raises:
        InvalidInputError: The kind of model has no code generator.
    """
    lines: list[str] = []
    for model in case.models.values():
        generator = CODE_GENERATORS.get_handler(model.spec)
        prepared = build_prepared_model(model)
        lines += generator.generate_r_lines(prepared, RTableWriter(prepared, case, destination))
    functions = [_PATH_FUNCTION] if any(line.startswith("  beside(") for line in lines) else []
    return "\n".join([format_comment(case.name), "", *functions, *lines]).rstrip() + "\n"

"""The `import` command."""

import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from harness.cli import options
from harness.cli.inputs import InputFile
from harness.cli.outputs import ReportingCommand, ReportWriter
from harness.cli.status_line import open_status_line
from harness.errors import HarnessError, InvalidInputError, wrap_exception
from harness.reporting import formats
lazy from harness.codegen.notebook.assets import capture_assets
lazy from harness.codegen.notebook.builder import build_notebook
lazy from harness.comparison.settings import Settings
lazy from harness.importer.pipeline import import_script
lazy from harness.reporting import import_report
lazy from harness.reporting.html.import_page import render_import_page
lazy from harness.runner.runner import Runner


def _list_import_inputs(
    parameters: Mapping[str, Any], _file_names: Collection[str] | None
) -> Iterator[InputFile]:
    for name, role in {"script": "the imported script", "out": "the --out directory"}.items():
        if path := parameters.get(name):
            yield InputFile(path, role)


@click.command("import", cls=ReportingCommand, list_inputs=_list_import_inputs)
@click.argument("script", type=options.PATH_TYPE)
@click.option(
    "--out",
    type=options.DIRECTORY_TYPE,
    default="imported",
    show_default=True,
    help="The output directory for the cases.",
)
@options.add_report_option(
    "json", formats.IMPORT_JSON, "the report, with every fit and printed result,"
)
@options.add_report_option("html", formats.HTML, "the tutorial, with each result marked,")
@options.add_report_option(
    "notebook", formats.NOTEBOOK, "the tutorial in Python, as a Jupyter notebook,"
)
@click.option("--r-version", metavar="V", help="The version of R.")
@click.option(
    "--timeout", type=click.FloatRange(0, 1e6, min_open=True), default=300, show_default=True,
    metavar="SECONDS", help="The timeout of the whole script.",
)  # fmt: skip
def import_(
    script: Path,
    out: Path,
    report_writer: ReportWriter,
    r_version: str | None,
    timeout: float,
) -> None:
    """Run an R tutorial, and verify each result that it prints. Each fit becomes a case.

    This runs the script's code, with your permissions and in its directory: import only scripts
    that you trust. SCRIPT is a .R, .Rmd, .qmd or .md file, or a console transcript with > prompts.
    """

    settings = Settings("live", (r_version,) if r_version else ())
    try:
        settings.start_r()
        with (
            capture_assets(
                is_enabled=any(map(report_writer.get_path, ("notebook", "html")))
            ) as assets,
            open_status_line() as show_status,
        ):
            outcome = import_script(script, out, Runner(settings), timeout, show_status)
    except InvalidInputError:
        raise
    except Exception as exception:
        error = wrap_exception(exception, "importing the script")
        click.echo(import_report.format_failure(error))
        raise error from exception
    click.echo(import_report.render_text(outcome))

    def render_report(option_name: str, write_errors: Sequence[HarnessError]) -> str:
        final_outcome = replace(outcome, errors=[*outcome.errors, *write_errors])
        if option_name == "json":
            return import_report.render_json(final_outcome)
        if option_name == "html":
            return render_import_page(final_outcome, assets)

        notebook_path = report_writer.get_path("notebook")
        assert notebook_path is not None
        return build_notebook(final_outcome, notebook_path, assets)

    sys.exit(max(outcome.exit_status, report_writer.write_results(render_report)))


COMMANDS = [import_]

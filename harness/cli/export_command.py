"""The `export` command."""

from pathlib import Path

import click

from harness.cli import options
from harness.cli.inputs import check_outputs, list_case_inputs
from harness.cli.streams import check_stdout
from harness.errors import InvalidInputError
lazy from harness.codegen.datasets import ScriptDestination
lazy from harness.codegen.python_script import generate_python_script
lazy from harness.codegen.r_script import generate_r_script
lazy from harness.data.files import write_atomically
lazy from harness.runner.case_loading import load_case
lazy from harness.statistics.catalogue import resolve_statistic_names


@click.command()
@click.argument("case", type=options.CASE_PATH_TYPE)
@click.option("--to", type=click.Choice(["r", "python"], case_sensitive=False), required=True)
@click.option(
    "--out", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE",
    help="Write the script to this new file, and any large table to a CSV file beside it.",
)  # fmt: skip
@options.also_option
def export(case: Path, to: str, out: Path | None, also: tuple[str, ...]) -> None:
    """Write a case as a standalone Python or R script."""

    if out:
        check_outputs({"--out": out}, list_case_inputs([case]))
    if out and (out.exists() or out.resolve().exists()):
        raise InvalidInputError(f"{out} already exists", "delete it, or give --out another name")
    destination = ScriptDestination(out)
    script = (generate_r_script if to == "r" else generate_python_script)(
        load_case(case, resolve_statistic_names(also)), destination
    )
    if out:
        write_atomically(out, script)
    else:
        click.echo(script.encode(), nl=False)  # A script is UTF-8, whatever the locale.
        check_stdout()
    if destination.has_large_inline_table:
        click.echo("note: with --out FILE, the data goes to a CSV file beside the script", err=True)


COMMANDS = [export]

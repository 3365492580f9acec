"""Options and progress output that several commands share."""

import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from harness.casefile.discovery import resolve_bundled_path
from harness.cli.outputs import ReportOption
from harness.reporting.formats import ReportFormat


class _CasePathType(click.Path):
    """A path, where `bundled/...` names a bundled case as it does in reports."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return resolve_bundled_path(Path(str(super().convert(value, param, ctx))))


PATH_TYPE, CASE_PATH_TYPE = click.Path(path_type=Path), _CasePathType()
FILE_TYPE = click.Path(path_type=Path, dir_okay=False)
DIRECTORY_TYPE = click.Path(path_type=Path, file_okay=False)

engine_option = click.option(
    "--engine",
    "engines",
    multiple=True,
    metavar="NAME",
    help="An additional engine: module:function, file.py:function, module:RegressorClass, "
    "exec:COMMAND, an entry point, or a library adapter such as sklearn. Repeatable.",
)
in_process_option = click.option(
    "--in-process",
    is_flag=True,
    help="Run your engines in this process, with no timeout, so that a debugger works.",
)
r_mode_option = click.option(
    "--r",
    type=click.Choice(["live", "recorded", "auto"]),
    default="auto",
    help="Run R, or use its recorded results. The default, auto, runs R if there is one.",
)
r_version_option = click.option(
    "--r-version", "r_versions", multiple=True, metavar="V", help="A version of R. Repeatable."
)
also_option = click.option(
    "--also", multiple=True, metavar="NAME", help="A further statistic, or `all`. Repeatable."
)
jobs_option = click.option(
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="The maximum number of processes for a large suite, each with its own R. The default "
    "uses every core, or is 1 with --engine.",
)
timeout_option = click.option(
    "--timeout",
    type=float,
    metavar="SECONDS",
    help="The timeout of one fit. The default is 60, and more for large data.",
)


def add_acceptance_options(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` with the tolerance and baseline options added."""
    tolerance_help = "For your engines, require |error| <= atol + rtol * |exact value|."
    baseline_help = "Your engines' accepted differences and crashes. Only a change then fails."
    for option in [
        click.option("--update-baseline", is_flag=True, help="Write the results to the baseline."),
        click.option("--baseline", type=FILE_TYPE, help=baseline_help),
        click.option("--atol", type=float, help="See --rtol. The one that is omitted is 0."),
        click.option("--rtol", type=float, help=tolerance_help),
    ]:
        command = option(command)
    return command


def add_report_option(
    name: str, report_format: ReportFormat, description: str
) -> Callable[[Any], Any]:
    """Return a decorator that adds the report option `--name` to a `ReportingCommand`."""
    return click.option(
        f"--{name}",
        cls=ReportOption,
        report_format=report_format,
        type=click.Path(path_type=Path, dir_okay=False, readable=False),
        help=f"Write {description} to this file.",
    )


def track_progress[Item](items: Iterable[Item], total: int, label: str) -> Iterator[Item]:
    """Yield the `total` `items`, with a progress bar titled `label` if stderr is a terminal."""
    is_shown = sys.stderr.isatty()
    min_update_steps = 1 + total // 200
    with click.progressbar(
        items,
        total,
        label,
        hidden=not is_shown,
        show_pos=True,
        file=sys.stderr,
        update_min_steps=min_update_steps,
    ) as bar:
        yield from bar
    if is_shown:
        click.echo("\x1b[A\x1b[2K", nl=False, err=True)

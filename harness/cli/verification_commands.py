"""The `run`, `record` and `fuzz` commands."""

import subprocess
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
lazy import shlex

import click

from harness.casefile.discovery import find_cases, get_bundled_cases_directory
from harness.cli import options
from harness.cli.inputs import (
    InputFile,
    check_outputs,
    check_recording_paths,
    list_case_inputs,
    list_engine_inputs,
)
from harness.cli.outputs import ReportingCommand, ReportWriter
from harness.errors import HarnessError, InvalidInputError, escape_control_characters, quote_text
from harness.reporting import formats
lazy from harness.casefile.reader import read_case_name
lazy from harness.comparison.settings import Settings
lazy from harness.fuzzing.search import FuzzSearch
lazy from harness.processes import posix
lazy from harness.reporting import formatting, terminal
lazy from harness.reporting.invocation import Invocation
lazy from harness.reporting.report import Report
lazy from harness.runner.jobs import run_suite
lazy from harness.runner.recording import record_case
lazy from harness.runner.runner import Runner
lazy from harness.statistics.catalogue import STATISTICS


def _list_run_inputs(
    parameters: Mapping[str, Any], file_names: Collection[str] | None
) -> Iterator[InputFile]:
    if baseline_path := parameters.get("baseline"):
        yield InputFile(baseline_path, "the baseline")
    yield from list_engine_inputs(parameters.get("engines") or ())
    yield from list_case_inputs(
        parameters.get("paths") or [get_bundled_cases_directory()], file_names
    )


@click.command(cls=ReportingCommand, list_inputs=_list_run_inputs)
@click.argument("paths", nargs=-1, type=options.CASE_PATH_TYPE)
@options.add_report_option("json", formats.JSON, "every value, at full precision,")
@options.add_report_option("junit", formats.JUNIT, "JUnit XML")
@options.add_report_option("html", formats.HTML, "a self-contained page")
@options.add_report_option("markdown", formats.MARKDOWN, "a Markdown summary")
@options.engine_option
@options.in_process_option
@options.add_acceptance_options
@options.also_option
@click.option(
    "--require",
    multiple=True,
    metavar="NAME",
    help="A statistic that your engines must return on every case to which it applies. Repeatable.",
)
@options.r_mode_option
@options.r_version_option
@options.timeout_option
@options.jobs_option
@click.option(
    "-k", "keyword", metavar="TEXT", help="Run only cases with TEXT in their name or path."
)
@click.option("-v", "--verbose", is_flag=True, help="Show every statistic.")
def run(
    paths: tuple[Path, ...],
    keyword: str | None,
    verbose: bool,
    jobs: int | None,
    report_writer: ReportWriter,
    **option_values: Any,
) -> None:
    """Verify case files or directories. With no path, the bundled cases."""

    settings = Settings(**option_values)
    if settings.update_baseline and settings.baseline:
        # A baseline with a YAML name may be in a case directory, where it is not a case.
        case_paths = settings.exclude_baseline(
            find_cases(paths or [get_bundled_cases_directory()])[0]
        )
        case_inputs = list_case_inputs(case_paths, [settings.baseline.name])
        inputs = [*list_engine_inputs(settings.engines), *case_inputs]
        check_outputs({"--update-baseline": settings.baseline}, inputs)
    settings.start_engines()

    invocation = Invocation(settings, paths, is_command=True, keyword=keyword)  # imports NumPy
    files, errors = find_cases(paths or [get_bundled_cases_directory()])
    files = settings.exclude_baseline(files)
    if keyword is not None:
        folded_keyword = keyword.casefold()
        files = [
            file
            for file in files
            if folded_keyword in formatting.format_case_path(file).casefold()
            or folded_keyword in read_case_name(file).casefold()
            or not file.exists()
        ]
        if not files:
            errors.append(
                InvalidInputError(f"no case matches -k {quote_text(keyword)}", "try a shorter text")
            )
    posix.retain_freed_memory()
    runner = Runner(settings)
    results = list(options.track_progress(run_suite(runner, files, jobs), len(files), "Verifying"))
    report = Report(results, [*errors, *runner.finish_run(results)], invocation)
    click.echo(terminal.render_report(report.cases, report.errors, verbose=verbose))
    if settings.update_baseline and runner.baseline:
        click.echo(escape_control_characters(runner.baseline.format_summary()))

    def render_report(option_name: str, write_errors: Sequence[HarnessError]) -> str:
        final_report = replace(report, errors=[*report.errors, *write_errors])
        return str(getattr(final_report, f"to_{option_name}")())

    sys.exit(max(report.exit_status, report_writer.write_results(render_report)))


@click.command()
@click.argument("paths", nargs=-1, required=True, type=options.PATH_TYPE)
@options.also_option
@options.r_version_option
@options.timeout_option
@options.jobs_option
def record(
    paths: tuple[Path, ...],
    also: tuple[str, ...],
    r_versions: tuple[str, ...],
    timeout: float | None,
    jobs: int | None,
) -> None:
    """Record R's results, for machines without R.

    A path that ends in .py is run under pytest, to record its calls of r.check, r.eval and
    r.verify. If the paths are all among the bundled cases, every statistic is stored, as any
    engine may be run on those.
    """
    bundled = get_bundled_cases_directory().resolve()
    if all(path.resolve().is_relative_to(bundled) for path in paths):
        also = (*also, *STATISTICS)
    settings = Settings(r="live", r_versions=r_versions, timeout=timeout, also=also)
    settings.start_r()

    files, errors = find_cases(path for path in paths if path.suffix != ".py")
    check_recording_paths(files)
    for error in errors:
        click.echo(f"error: {error}", err=True)
    statuses, changed = [0, *(error.exit_status for error in errors)], []
    results = run_suite(Runner(settings), files, jobs)
    for result in options.track_progress(results, len(files), "Recording"):
        if not result.errors:
            changed.append(max(record_case(result, engine) for engine in settings.r_engines))
            if changed[-1]:
                click.echo(escape_control_characters(f"recorded {result.path}"))
        if result.exit_status:
            fits = tuple(replace(fit, drift=()) for fit in result.fits)
            click.echo(terminal.render_case(replace(result, fits=fits)))
            statuses.append(result.exit_status if result.errors else 0)
    if files:
        written = formatting.format_count(sum(changed), "recording")
        click.echo(f"{written} written, {changed.count(False)} unchanged")
    if modules := [str(path.absolute()) for path in paths if path.suffix == ".py"]:
        versions = [f"--parity-r-version={version}" for version in r_versions]
        command = [sys.executable, "-m", "pytest", "-q", "--parity-record", *versions, *modules]
        statuses.append(min(3, _run_subprocess(command) % 256))
    sys.exit(max(statuses))


def _run_subprocess(command: Sequence[str]) -> int:
    """Return the exit status of `command`, which a closed or full stdout cannot change."""
    if sys.stdout.isatty():
        return subprocess.run(command).returncode
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        for line in process.stdout or ():
            click.echo(line, nl=False)
    return process.returncode


@click.command()
@options.engine_option
@options.in_process_option
@options.add_acceptance_options
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option("--examples", type=click.IntRange(1), default=300, show_default=True)
@click.option(
    "--out",
    type=options.DIRECTORY_TYPE,
    default="fuzz-found",
    show_default=True,
    help="The output directory for the cases.",
)
@options.timeout_option
def fuzz(seed: int, examples: int, out: Path, **option_values: Any) -> None:
    """Search random problems for disagreements. Save a minimal case for each cause.

    Without --engine, the three built-in engines are fuzzed. Needs live R.
    """

    settings = Settings(r="live", **option_values)
    if settings.update_baseline and settings.baseline:
        inputs = [InputFile(out, "the --out directory"), *list_engine_inputs(settings.engines)]
        check_outputs({"--update-baseline": settings.baseline}, inputs)
    settings.start_engines()

    search = FuzzSearch(settings, seed)
    generated_examples = options.track_progress(
        search.generate_examples(examples), examples, "Fuzzing"
    )
    flags = [f"--engine={engine}" for engine in settings.engines]
    flags += [
        f"--{key}={option_values[key]:g}"
        for key in ("rtol", "atol", "timeout")
        if option_values[key] is not None
    ]
    for result, example in search.find_failures(generated_examples, out):
        rerun_command = shlex.join(["r-parity", "run", str(result.path), *flags])
        click.echo(terminal.render_case(result))
        message = f"Found at example {example}, shrunk and saved. To see it again:"
        click.echo(escape_control_characters(f"\n{message}\n  {rerun_command}\n"))
    click.echo(escape_control_characters(search.format_summary()))
    sys.exit(search.exit_status)


COMMANDS = [run, record, fuzz]

"""The `explain` and `practice` commands."""

import sys
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any
lazy import random

import click

from harness.cli import options
from harness.cli.inputs import InputFile, list_case_inputs
from harness.cli.outputs import ReportingCommand, ReportWriter
from harness.errors import escape_control_characters
from harness.reporting import formats
lazy from harness.casefile.writer import save_case
lazy from harness.comparison.settings import Settings
lazy from harness.data.files import write_without_overwriting
lazy from harness.reporting import formatting
lazy from harness.reporting.explanation import Explanation
lazy from harness.reporting.html import lesson_pages
lazy from harness.reporting.report import Report
lazy from harness.runner.case_loading import load_case
lazy from harness.runner.recording import record_case
lazy from harness.runner.runner import Runner
lazy from harness.teaching.answer_keys import resolve_answer_targets
lazy from harness.teaching.exercises import generate_exercises


def _list_explain_inputs(
    parameters: Mapping[str, Any], file_names: Collection[str] | None
) -> Iterator[InputFile]:
    if case_path := parameters.get("case"):
        yield from list_case_inputs([case_path], file_names)


@click.command(cls=ReportingCommand, list_inputs=_list_explain_inputs)
@click.argument("case", type=options.CASE_PATH_TYPE)
@click.option("--answer", metavar="X", help="Mark the answer X, and name any mistake in it.")
@click.option(
    "--statistic",
    metavar="S",
    help="The statistic for X, such as mse, 'mse[A]' or 'coefficients[x]'. The default is the "
    "MSE that the case expects, or else a regression's residual MSE or a GLM's deviance.",
)
@options.add_report_option(
    "html", formats.HTML, "a self-contained page, with the engines' verdict,"
)
def explain(
    case: Path, answer: str | None, statistic: str | None, report_writer: ReportWriter
) -> None:
    """Show the worked solution, or mark an answer."""

    has_html = report_writer.get_path("html") is not None
    if has_html:
        Settings().start_r()

    explanation = Explanation(load_case(case))
    marking = None if answer is None else explanation.check(answer, statistic)
    targets = (
        resolve_answer_targets(explanation.case, explanation.fits, statistic) if statistic else []
    )
    result = None
    if has_html:
        result = Runner(Settings()).run_case(case)
    if marking is not None:
        click.echo(escape_control_characters(str(marking)))
    else:
        lines = [
            explanation.to_text(result),
            *(escape_control_characters(f"Asked for: {t}.") for t in targets),
        ]
        click.echo("\n\n".join(lines))
    write_status = report_writer.write_results(lambda *_: explanation.to_html(result, marking))
    sys.exit(max(write_status, 0 if marking is None or marking.is_right else 1))


@click.command()
@click.option(
    "--seed", type=int, help="The same seed gives the same exercises. The default is a new one."
)
@click.option(
    "--out",
    type=options.DIRECTORY_TYPE,
    default="practice",
    show_default=True,
    help="The output directory.",
)
@click.option(
    "--count",
    type=click.IntRange(1, 50),
    default=2,
    show_default=True,
    help="The number of exercises of each kind.",
)
def practice(seed: int | None, out: Path, count: int) -> None:
    """Generate exercises, and a page that marks the answers."""

    settings = Settings("live")
    settings.start_r()

    seed = random.randrange(100_000) if seed is None else seed
    runner, exercises = Runner(settings), list(generate_exercises(seed, count))
    runner.require_live_r()
    paths = [
        save_case(
            out / f"set-{seed}-{number:02}-{exercise.kind.lower().replace(' ', '-')}.yaml",
            exercise.case_keys,
        )
        for number, exercise in enumerate(exercises, 1)
    ]
    report = Report(list(runner.run(paths)))
    if not report.agrees:
        click.echo(report.to_text())
        sys.exit(report.exit_status)
    for result in report.cases:
        record_case(result, "r")
    page_path = write_without_overwriting(
        out / "index.html", lesson_pages.render_practice_page(seed, exercises, report.cases)
    )
    click.echo(formatting.format_run_summary(report.cases))
    click.echo(escape_control_characters(f"Seed {seed}. The students' page is {page_path}"))


COMMANDS = [explain, practice]

"""The report as text."""

from collections import Counter
from collections.abc import Iterator, Sequence

import click

from harness.comparison.results import (
    CaseResult,
    Difference,
    FitResult,
    Verdict,
    iterate_engine_results,
)
from harness.engines.protocol import format_engine_name, is_r_engine
from harness.engines.r.discovery import find_installations
from harness.errors import HarnessError, escape_control_characters, to_single_line
from harness.reporting import formatting, tables

_VERDICT_COLORS: frozendict[Verdict, str] = frozendict(
    {
        "agree": "green",
        "known": "yellow",
        "differ": "red",
        "invalid": "red",
        "unverified": "magenta",
    }
)
_MAX_DETAILED_DIFFERENCES = 4
_INDENT = " " * 4
_LABEL_WIDTH, _VALUE_WIDTH = 24, 14


def render_report(
    cases: Sequence[CaseResult], errors: Sequence[HarnessError], *, verbose: bool = False
) -> str:
    """Return the report of `cases` and the run's `errors`; `verbose` adds every statistic.

    The text has ANSI colour codes, which `click.echo` strips unless it writes to a terminal.
    """
    versions = formatting.collect_engine_versions(cases)
    widths = {name: max(_VALUE_WIDTH, len(name), len(text)) + 2 for name, text in versions.items()}
    lines = []
    if versions:
        lines += [
            _format_row("engine", {name: format_engine_name(name) for name in versions}, widths)
        ]
        lines += [_format_row("version", versions, widths), ""]
    for case in cases:
        lines += [_format_title(case), *_render_case_details(case, widths, verbose)]
    lines += ["", *(f"{click.style('error', fg='red')}: {error}" for error in errors)]
    lines += _render_recording_notice(cases)
    lines += map(to_single_line, formatting.summarize_engines(cases))
    return "\n".join([*lines, click.style(formatting.format_run_summary(cases), bold=True)]).lstrip(
        "\n"
    )


def render_case(case: CaseResult) -> str:
    """Return the report of `case` alone, without colours or the run's summary."""
    return click.unstyle(render_report([case], [])).rpartition("\n\n")[0]


def _render_recording_notice(cases: Sequence[CaseResult]) -> list[str]:
    sources = {each.source for name, each in iterate_engine_results(cases) if is_r_engine(name)}
    if "recorded" not in sources:
        return []
    if "live" in sources:
        return ["Some of R's results are from recordings. To see what is missing: r-parity doctor"]
    remedy = "--r live" if find_installations() else "r-parity install-r"
    return [f"R was not run: its results are from recordings. For live R: {remedy}"]


def _format_title(case: CaseResult) -> str:
    verdict = click.style(f"{case.verdict:<6}", fg=_VERDICT_COLORS[case.verdict], bold=True)
    path = click.style(to_single_line(formatting.format_case_path(case.path)), dim=True)
    return f"{verdict} {to_single_line(case.name)}" + (f"  {path}" if case.path else "")


def _format_row(label: str, cells: dict[str, str], widths: dict[str, int]) -> str:
    row = "".join(f" {cells.get(name, '-'):>{width - 1}}" for name, width in widths.items())
    label = to_single_line(label)
    if len(label) > _LABEL_WIDTH:
        label += "\n" + _INDENT + " " * _LABEL_WIDTH
    return escape_control_characters(f"{_INDENT}{label:<{_LABEL_WIDTH}}{row}")


def _render_case_details(case: CaseResult, widths: dict[str, int], verbose: bool) -> Iterator[str]:
    for fit in case.fits:
        rows = (
            _generate_verbose_rows(fit)
            if verbose
            else [row[:2] for row in tables.build_headline_rows(fit)]
        )
        yield from (_format_row(label, cells, widths) for label, cells in rows)
        if verbose and case.case:
            for table in tables.build_r_tables(fit, case.case.models[fit.label]):
                yield from _render_table(table, fit.qualify_name(table.title))
            yield ""
    notes = formatting.collect_case_notes(case)
    if verbose:
        notes += [
            note
            for fit in case.fits
            for result in fit.engine_results.values()
            for note in result.verbose_notes
        ]
    yield from (f"{_INDENT}note: {to_single_line(note)}" for note in notes)
    for fit in case.fits:
        yield from _render_differences(fit, verbose)
    yield from (f"{_INDENT}! {to_single_line(outdated)}" for outdated in case.outdated)
    yield from (_INDENT + line for error in case.errors for line in str(error).splitlines())


def _render_differences(fit: FitResult, verbose: bool) -> Iterator[str]:
    """Yield the lines for the differences in `fit`.

    One defect usually affects many statistics. Unless `verbose`, those that follow from another
    are only listed by name, as are those after the first few that have no new cause.
    """
    reported_causes: set[str] = set()
    detailed_counts: Counter[object] = Counter()
    omitted_statistics = []
    derived_by_source: dict[str, dict[str, None]] = {}
    for difference in fit.differences:
        group_key = difference.off, difference.expected is None, difference.known
        if difference.follows_from and not verbose:
            derived_by_source.setdefault(difference.follows_from, {})[difference.statistic] = None
        elif (
            verbose
            or detailed_counts[group_key] < _MAX_DETAILED_DIFFERENCES
            or not reported_causes.issuperset(map(str, difference.causes))
        ):
            detailed_counts[group_key] += 1
            yield from _render_difference(difference, fit, reported_causes)
        else:
            omitted_statistics.append(difference.statistic)
    if omitted_statistics:
        names = ", ".join(dict.fromkeys(omitted_statistics))
        yield f"{_INDENT}  and likewise {names} (-v shows each)"
    for source, derived in derived_by_source.items():
        yield f"{_INDENT}  and what follows from {source}: {', '.join(derived)} (-v shows each)"


def _render_difference(
    difference: Difference, fit: FitResult, reported_causes: set[str]
) -> Iterator[str]:
    subject = formatting.format_difference_subject(difference, fit)
    heading = f"{subject}: {formatting.describe_difference(difference)}"
    yield f"{_INDENT}{'known:' if difference.known else '!'} {to_single_line(heading)}"
    yield f"{_INDENT * 2}{to_single_line(formatting.format_engine_values(difference))}"
    for cause in formatting.list_difference_reasons(difference):
        if cause not in reported_causes:
            yield f"{_INDENT * 2}why: {to_single_line(cause)}"
        reported_causes.add(cause)
    for remedy in (remedy for cause in difference.causes for remedy in cause.remedies):
        if remedy not in reported_causes:
            yield f"{_INDENT * 2}fix: {remedy}"
        reported_causes.add(remedy)


def _render_table(table: tables.StatisticTable, title: str) -> Iterator[str]:
    """Yield the lines of `table`, with each mismatch starred and listed after its row."""
    yield ""
    names = f" ({', '.join(table.statistics)})" if table.statistics else ""
    yield f"{_INDENT}{click.style(to_single_line(title), bold=True)}{names}"
    grid = [["", *(f"{to_single_line(heading)} " for heading in table.headings.values())]]
    remarks = [""]
    for label, cells in table.rows:
        grid.append(
            [to_single_line(label), *(c.text + ("*" if c.mismatches else " ") for c in cells)]
        )
        cells_by_heading = zip(table.headings.values(), cells, strict=True)
        remarks.append(
            "; ".join(
                f"{h}: {', '.join(map(str, c.mismatches))}"
                for h, c in cells_by_heading
                if c.mismatches
            )
        )
    label_width, *column_widths = (max(map(len, column)) for column in zip(*grid, strict=True))
    for (label, *texts), remark in zip(grid, remarks, strict=True):
        line = "".join(
            text.rjust(width + 1) for text, width in zip(texts, column_widths, strict=True)
        )
        suffix = f"  * {to_single_line(remark)}" if remark else ""
        yield escape_control_characters(f"{_INDENT}{label:<{label_width}} {line}{suffix}".rstrip())
    if table.omitted_row_count:
        yield f"{_INDENT}and {table.omitted_row_count:,} more rows"


def _generate_verbose_rows(fit: FitResult) -> Iterator[tuple[str, dict[str, str]]]:
    for label, cells, _ in tables.build_scalar_rows(fit):
        yield fit.qualify_name(label), cells
    digits = tables.compute_digits_by_engine(fit)
    yield (
        "fewest correct digits",
        {e: f"{min(d.values(), default=0):.1f}" for e, d in digits.items()},
    )

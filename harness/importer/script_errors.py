"""Collects the warnings from a script's execution, and the errors that change the exit status."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from harness.engines.r.discovery import Installation
from harness.engines.r.engine import MissingPackageError
from harness.errors import (
    HarnessError,
    InvalidInputError,
    SourceLocation,
    VerificationError,
    format_list,
)
from harness.importer.events import (
    BatchCaptured,
    ChunkStarted,
    Event,
    FitCaptured,
    FitsSkipped,
    InternalError,
    KnittingStopped,
    ReplayFinished,
    ScriptEnded,
    ScriptQuit,
    StatementFinished,
    select_events,
)
from harness.importer.r_process import ScriptExecution
from harness.importer.tutorial import CodeCell, PrintedResult, Statement, Tutorial

_FIT_CALL = re.compile(r"(?m)^[^#\n]*\b(lm|aov|glm|glm\.nb)\(")


def _format_line_numbers(items: Iterable[Event | PrintedResult | Statement]) -> str:
    numbers = list(dict.fromkeys(str(item.line) for item in items))
    return f"line{'s' * (len(numbers) > 1)} {format_list(numbers)}"


def collect_script_warnings(
    events: Sequence[Event], script: Path, installation: Installation
) -> Iterator[HarnessError]:
    """Yield a warning for each failure, skipped batch and `quit` in the `events` of `script`.

    A failure that an earlier one caused is listed in the earlier one's warning.
    """
    failures = [event for event in select_events(events, StatementFinished) if event.error]
    verified_batch_ids = [event.id for event in select_events(events, BatchCaptured)]
    origin = ""
    for event in events:
        location = SourceLocation(str(script), event.line)
        if isinstance(event, ChunkStarted):
            origin = event.origin
        elif isinstance(event, StatementFinished) and event.error and not event.cause_line:
            message = " ".join(event.error.split())[:300]
            message += f" (in the chunk at {origin})" if origin and not event.is_inline else ""
            warning: HarnessError = InvalidInputError(
                f"this statement failed: {message}", location=location
            )
            if event.missing_package:
                warning = MissingPackageError(event.missing_package, installation, location)
            if dependent_failures := [each for each in failures if each.cause_line == event.line]:
                warning.message += f"; so {_format_line_numbers(dependent_failures)} failed too"
            yield warning
        elif isinstance(event, FitsSkipped) and event.batch_id not in verified_batch_ids:
            message = f"{event.count:,} more fits were not imported: {event.reason}"
            yield InvalidInputError(message, location=location)
        elif isinstance(event, ScriptQuit):
            yield InvalidInputError("the script quits here", location=location)


def collect_output_remarks(tutorial: Tutorial) -> Iterator[HarnessError]:
    """Yield a warning for each distinct remark on the documented output of `tutorial`."""
    statements_by_remark = defaultdict(list)
    for statement in tutorial.statements:
        for remark in statement.remarks:
            statements_by_remark[remark].append(statement)
    for remark, (first, *others) in statements_by_remark.items():
        message = f"{remark} (also at {_format_line_numbers(others)})" if others else remark
        yield InvalidInputError(message, location=SourceLocation(str(tutorial.path), first.line))


def collect_internal_errors(events: Sequence[Event], script: Path) -> Iterator[HarnessError]:
    """Yield an error for each distinct failure of the importer's R code, and for lost replays.

    `events` are those of `script` and of its replay.
    """
    line_by_message: dict[str, int] = {}
    for error in select_events(events, InternalError):
        line_by_message.setdefault(error.message, error.line)
    for message, line in line_by_message.items():
        yield VerificationError(
            f"internal error while checking this statement: {message}",
            "please report it, with the script",
            SourceLocation(str(script), line),
        )
    replayed_ids = {None, *(event.id for event in select_events(events, ReplayFinished))}
    lost = [
        event
        for event in select_events(events, StatementFinished)
        if event.printed and event.printed.replay_id not in replayed_ids
    ]
    if lost and select_events(events, ScriptEnded):
        yield VerificationError(
            f"R stopped before it had recomputed the results of {_format_line_numbers(lost)}",
            "raise --timeout; if that does not help, please report it, with the script",
            SourceLocation(str(script)),
        )


def collect_script_errors(
    execution: ScriptExecution,
    events: Sequence[Event],
    tutorial: Tutorial,
    warnings: Sequence[HarnessError],
    timeout: float,
    installation: Installation,
) -> Iterator[HarnessError]:
    """Yield the errors that fail the import: `execution` ended early, or left too little to check.

    `events` are its decoded events, `warnings` supply the hints, and `timeout` is its time limit.
    """
    location = SourceLocation(str(tutorial.path), events[-1].line if events else None)
    unreproduced = [p for p in tutorial.printed_results if p.status == "failed" and p.stale_lines]
    if execution.timed_out:
        message = f"the script timed out here after {timeout:g} s; the rest was not run"
        yield VerificationError(message, "raise --timeout, or remove this statement", location)
    elif not select_events(events, ScriptEnded):
        message = f"R ended here, and the rest was not run: {execution.stderr_tail}"
        yield VerificationError(message, "run the script in R to see why", location)
    elif stops := select_events(events, KnittingStopped):
        message = f"knitr stopped here, and the rest was not run: {stops[0].message}"
        package = stops[0].missing_package
        hint = (
            installation.format_package_hint(package) if package else "knit the document to see why"
        )
        yield VerificationError(message, hint, location.with_line(stops[0].line))
    elif fit_errors := list(_collect_fit_errors(events, location, warnings)):
        yield from fit_errors
    elif unreproduced:
        yield VerificationError(
            "a failed statement prevented the output that the document shows for "
            + _format_line_numbers(unreproduced),
            next((each.hint for each in warnings if each.hint), "fix it, and import again"),
            location.with_line(None),
        )
    elif not any(fit.results for fit in tutorial.fits):
        missing_packages = [
            warning for warning in warnings if isinstance(warning, VerificationError)
        ]
        kind, hint = (
            (VerificationError, missing_packages[0].hint)
            if missing_packages
            else (InvalidInputError, _build_no_fit_hint(tutorial))
        )
        description = "no fit that can be verified" if tutorial.fits else "no fit"
        yield kind(f"the script made {description}", hint, location.with_line(None))


def _build_no_fit_hint(tutorial: Tutorial) -> str:
    """Return the hint for a `tutorial` that made no fit."""
    if not any(isinstance(cell, CodeCell) for cell in tutorial.cells):
        return "the file has no R code"
    for cell in tutorial.cells:
        if isinstance(cell, CodeCell) and not cell.statements and _FIT_CALL.search(cell.text):
            return f"the chunk at line {cell.line} has one, but `eval = FALSE` turns it off"
    return "it must call lm, aov, glm or glm.nb"


def _collect_fit_errors(
    events: Sequence[Event], location: SourceLocation, warnings: Sequence[HarnessError]
) -> Iterator[HarnessError]:
    """Yield an error for each failure that prevented a fit, or left it with the wrong data."""
    statement_events = select_events(events, StatementFinished)
    fit_lines = {event.line for event in select_events(events, FitCaptured)}
    # A chunk with `error = TRUE` fails on purpose.
    failed = [event for event in statement_events if event.error and not event.may_fail]
    root_cause_by_line = {e.line: e.cause_line or e.line for e in statement_events if e.error}
    for root in dict.fromkeys(root_cause_by_line.values()):
        never_ran = [e for e in failed if e.lacks_fit and root_cause_by_line[e.line] == root]
        tainted = [
            event
            for event in statement_events
            if event.failed_dependency_line
            and root_cause_by_line.get(event.failed_dependency_line) == root
            and event.line in fit_lines
            and not event.error
        ]
        effects = [
            effect + f" ({_format_line_numbers(affected)})" * any(e.line != root for e in affected)
            for effect, affected in (
                ("a fit never ran", never_ran),
                ("a fit ran on data that it should have changed", tainted),
            )
            if affected
        ]
        if effects:
            hints = [each.hint for each in warnings if each.location.line == root and each.hint]
            hint = hints[0] if hints else "fix the statement, and import again"
            message = f"this statement failed, so {' and '.join(effects)}"
            yield VerificationError(message, hint, location.with_line(root))

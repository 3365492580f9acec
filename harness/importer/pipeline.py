"""Imports a tutorial: runs it, writes and verifies its cases, and assigns each result a status."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from pathlib import Path

from harness.casefile.references import TABLE_KEYS
from harness.casefile.writer import save_case
from harness.comparison.results import CaseResult
from harness.engines.r.engine import MissingPackageError
from harness.engines.r.session import get_shared_session
from harness.errors import HarnessError, InvalidInputError, SourceLocation
from harness.importer.batches import verify_batch
from harness.importer.captured_fits import (
    CandidateMatch,
    CapturedFit,
    parse_candidate_match,
    parse_captured_fit,
)
from harness.importer.case_builder import CaseDraft, CaseDraftBuilder, ConfirmedMatch
from harness.importer.cells import build_cells, check_documented_output
from harness.importer.decoding import JsonObject
from harness.importer.events import (
    BatchCaptured,
    Event,
    FitAdvice,
    FitCaptured,
    NewRowsCaptured,
    PackageMissing,
    ReplayFinished,
    ReplayInput,
    ScoreComputed,
    StatementFinished,
    decode_event,
    select_events,
)
from harness.importer.output_verifier import OutputVerifier
from harness.importer.r_process import execute_script
from harness.importer.result_reuse import ReusingEngine
from harness.importer.script_errors import (
    collect_internal_errors,
    collect_output_remarks,
    collect_script_errors,
    collect_script_warnings,
)
from harness.importer.source_parser import read_source
from harness.importer.statuses import StatusAssigner
from harness.importer.tutorial import ImportedFit, Statement, Tutorial
from harness.runner.runner import Runner


@dataclass(frozen=True)
class ImportResult:
    """The outcome of `import`."""

    tutorial: Tutorial
    results: Sequence[CaseResult]  # one for each case file
    # Failed statements and skipped fits. They do not change the exit status.
    warnings: Sequence[HarnessError]
    errors: Sequence[HarnessError]

    @property
    def fits(self) -> list[ImportedFit]:
        """Every model, in the document's order."""
        return self.tutorial.fits

    @property
    def exit_status(self) -> int:
        """The highest status of the cases and errors, and at least 1 if any output is stale."""
        is_stale = any(printed.status == "stale" for printed in self.tutorial.printed_results)
        statuses = [each.exit_status for each in self.results]
        return max([int(is_stale), *statuses, *(error.exit_status for error in self.errors)])


def import_script(
    script: Path,
    output_directory: Path,
    runner: Runner,
    timeout: float,
    on_progress: Callable[[str], None] = lambda _: None,
) -> ImportResult:
    """Run `script`, write its cases to `output_directory`, and verify them with `runner`.

    `timeout` is the script's time limit in seconds. `on_progress` receives a description of each
    step as it starts.

    Raises:
        InvalidInputError: `script` is too large, or is not text.
        MissingPackageError: R does not have a package that is needed to read the document.
    """
    source = read_source(script)
    installation = get_shared_session(runner.settings.r_engines["r"]).installation

    def report_progress(encoded: JsonObject) -> None:
        if encoded["event"] == ["statement"]:
            on_progress(f"Running line {encoded['line'][0]}")

    on_progress("Starting R")
    with execute_script(
        source, script.absolute().parent, installation, timeout, on_event=report_progress
    ) as execution:
        events = list(map(decode_event, execution.events))
        if missing_packages := select_events(events, PackageMissing):
            raise MissingPackageError(
                missing_packages[0].package, installation, SourceLocation(str(script))
            )
        new_rows = {each.id: each.description for each in select_events(events, NewRowsCaptured)}
        candidates = {
            event.id: [parse_candidate_match(match, new_rows) for match in event.printed.matches]
            for event in select_events(events, StatementFinished)
            if event.printed
        }
        scored = [
            parse_candidate_match(event.match, new_rows)
            for event in select_events(events, ScoreComputed)
        ]
        inputs = {
            event.key: parse_candidate_match(event.match, new_rows)
            for event in select_events(events, ReplayInput)
        }
        all_candidates = list(chain(scored, *candidates.values(), inputs.values()))
        verifier, results = _write_and_verify_cases(
            events, all_candidates, script, output_directory, runner, on_progress
        )
        verifier = replace(verifier, replay_inputs=inputs)
        on_progress("Recomputing the derived results")
        replies = execution.replay(verifier.compute_reference_inputs())
        # The replay may also have added internal errors to the execution's events.
        replay_events = list(map(decode_event, [*replies, *execution.events[len(events) :]]))
    replays = {each.id: each for each in select_events(replay_events, ReplayFinished)}
    verifier = replace(verifier, replay_events=replays)

    assigner = StatusAssigner(events)
    statements = list(_build_statements(events, verifier, candidates, assigner))
    cells = check_documented_output(
        build_cells(source, events, statements), assigner.compare_output
    )
    tutorial = Tutorial(script, tuple(cells))
    warnings = [
        *collect_script_warnings(events, script, installation),
        *collect_output_remarks(tutorial),
    ]
    errors = [
        *collect_internal_errors(events + replay_events, script),
        *collect_script_errors(execution, events, tutorial, warnings, timeout, installation),
    ]
    return ImportResult(tutorial, results, warnings, errors)


def _write_and_verify_cases(
    events: Sequence[Event],
    candidates: Sequence[CandidateMatch],
    script: Path,
    output_directory: Path,
    runner: Runner,
    on_progress: Callable[[str], None],
) -> tuple[OutputVerifier, list[CaseResult]]:
    fit_events = dict(enumerate(select_events(events, FitCaptured), 1))

    @cache
    def get_captured_fit(fit_id: int) -> CapturedFit:
        if not (description := fit_events[fit_id].description):
            raise InvalidInputError(fit_events[fit_id].unsupported_reason)
        return parse_captured_fit(description)

    case_runner = copy(runner)
    case_runner.builtin_engines = list(map(ReusingEngine, runner.builtin_engines))
    fits: dict[int, ImportedFit] = {}
    drafts: dict[int, list[tuple[CaseDraft, Path]]] = defaultdict(list)
    path_by_content: dict[Hashable, Path] = {}
    undefined: dict[CandidateMatch, str] = {}
    candidates_by_fit, advice = defaultdict(list), defaultdict(list)
    for candidate in candidates:
        candidates_by_fit[candidate.fit_id].append(candidate)
    for note in select_events(events, FitAdvice):
        advice[note.fit_id].append(note.message)
    for fit_id, event in fit_events.items():
        on_progress(f"Writing the cases of fit {fit_id} of {len(fit_events)}")
        fit = ImportedFit(event.line, event.call, enclosing_function=event.enclosing_function)
        notes = advice[fit_id]
        try:
            builder = CaseDraftBuilder(
                get_captured_fit(fit_id), get_captured_fit, case_runner, notes
            )
            new_drafts = builder.build_drafts(candidates_by_fit[fit_id])
            undefined |= builder.undefined_reasons
        except HarnessError as error:
            new_drafts, fit = [], replace(fit, unsupported_reason=error.message)
        for draft in new_drafts:
            # A script often fits one model again; it is verified once.
            if (content := _build_content_key(draft)) not in path_by_content:
                path_by_content[content] = _save_draft(
                    draft, fit, script, output_directory, len(path_by_content) + 1
                )
            drafts[fit_id].append((draft, path_by_content[content]))
        fits[fit_id] = replace(fit, notes=tuple(dict.fromkeys(notes)))
    paths, results = list(path_by_content.values()), dict[Path, CaseResult]()
    for path, result in zip(paths, case_runner.run(paths), strict=True):
        results[path] = result
        on_progress(f"Verifying case {len(results)} of {len(paths)}")
    confirmed: dict[CandidateMatch, tuple[ConfirmedMatch, CaseResult]] = {}
    for fit_id, fit_drafts in drafts.items():
        fits[fit_id] = replace(fits[fit_id], results=tuple(results[path] for _, path in fit_drafts))
        confirmed |= {
            c.candidate: (c, results[path])
            for draft, path in fit_drafts
            for c in draft.confirmed_matches
        }
    batches = {
        batch.id: verify_batch(
            batch, [c for c in candidates if c.batch_id == batch.id], runner, on_progress
        )
        for batch in select_events(events, BatchCaptured)
    }
    return OutputVerifier(fits, confirmed, undefined, batches), list(results.values())


def _build_content_key(draft: CaseDraft) -> Hashable:
    """Return a key that is equal for equal drafts. Tables are not formatted, which is slow."""
    tables = {key: draft.case_keys[key] for key in TABLE_KEYS if key in draft.case_keys}
    cells = tuple((name, *column) for table in tables.values() for name, column in table.items())
    return json.dumps(draft.case_keys | {key: len(table) for key, table in tables.items()}), cells


def _save_draft(
    draft: CaseDraft, fit: ImportedFit, script: Path, output_directory: Path, number: int
) -> Path:
    formula = draft.case_keys["formula"]
    metadata = {"name": formula[:80], "source": f"{script.name}, line {fit.line}: {fit.call}"}
    name = f"{_slugify(script.stem)}-{number:02}-{_slugify(formula)}.yaml"
    return save_case(output_directory / name, metadata | draft.case_keys)


def _slugify(text: str) -> str:
    return "-".join(re.findall(r"[A-Za-z0-9]+", text))[:40].strip("-").lower() or "fit"


def _build_statements(
    events: Sequence[Event],
    verifier: OutputVerifier,
    candidates: Mapping[int, Sequence[CandidateMatch]],
    assigner: StatusAssigner,
) -> Iterator[Statement]:
    """Yield each executed statement. `candidates` has their matches, by statement id."""
    fits = iter(verifier.fits.items())
    differing_fit_ids = {fit_id for fit_id, fit in verifier.fits.items() if fit.status == "differs"}
    pending_fits: dict[int, ImportedFit] = {}
    for event in events:
        if isinstance(event, FitCaptured):
            pending_fits.update([next(fits)])
        elif isinstance(event, StatementFinished):
            matches, batch = candidates.get(event.id, ()), verifier.batches.get(event.id)
            printed = (
                verifier.verify_printed_result(event.line, event.printed, matches)
                if event.printed
                else None
            )
            has_differing_fit = any(match.fit_id in differing_fit_ids for match in matches)
            yield Statement(
                event.line,
                event.last_line,
                event.code,
                event.output,
                event.error,
                event.assigned_variables,
                tuple(_list_statement_fits(event, pending_fits)),
                assigner.assign_result(event, printed, has_differing_fit=has_differing_fit),
                has_plot=event.has_plot,
                batch=batch.summary if batch else None,
                condition_texts=event.condition_texts,
                id=event.id,
            )
            pending_fits = {}
    if pending_fits:
        line = next(iter(pending_fits.values())).line
        yield Statement(
            line, line, "", error="it did not finish", fits=tuple(pending_fits.values())
        )


def _list_statement_fits(
    event: StatementFinished, fits: Mapping[int, ImportedFit]
) -> Iterator[ImportedFit]:
    variables = {variable.fit_id: variable.name for variable in event.fit_variables}
    chosen_id = event.chosen_fit_id
    search = (
        next((fit.enclosing_function for fit in fits.values() if fit.enclosing_function), "step")
        if chosen_id
        else ""
    )
    for fit_id, fit in sorted(fits.items(), key=lambda item: item[0] != chosen_id):
        is_kept = fit_id == chosen_id or fit_id in variables
        yield replace(
            fit,
            variable=variables.get(fit_id, ""),
            enclosing_function="" if is_kept else fit.enclosing_function or search,
            failed_dependency_line=event.failed_dependency_line,
            notes=("the search chose this model",) * (fit_id == chosen_id) + fit.notes,
        )
    for model in event.unsupported_models:
        yield ImportedFit(event.line, model.call, unsupported_reason=model.reason)

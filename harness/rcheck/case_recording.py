"""Records and replays R's fit of a case that a test builds in Python, for `r.verify`."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from harness.comparison.results import CaseResult
from harness.data.table import Table
from harness.engines.protocol import EngineResult, ReferenceResult
from harness.engines.r.discovery import to_minor_version
from harness.engines.r.request import build_group_inputs, build_model_inputs
from harness.errors import VerificationError, format_list
from harness.formula.prepare import PreparedModel, build_prepared_model
from harness.rcheck.checker import DriftWarning, warn_at_caller
from harness.rcheck.fingerprint import RequestFingerprint
from harness.rcheck.store import ModuleRecording
from harness.recordings.cases import RecordedREngine, decode_result, encode_datasets, encode_result
from harness.recordings.store import translate_recording_errors
from harness.runner.recording import describe_drift, keep_recorded_values
from harness.statistics.catalogue import GROUP_BY_STATISTIC


@dataclass(frozen=True)
class ModuleRecordedEngine(RecordedREngine):
    """The engine that reads R's results from a test module's `recording`."""

    recording: ModuleRecording = field(kw_only=True)

    def load_result(self, prepared: PreparedModel) -> EngineResult:
        result = self.load_partial_result(prepared)
        if missing_names := [n for n in prepared.model.statistics if n not in result.quantities]:
            raise self.recording.create_stale_error(format_list(missing_names))
        return result

    def load_partial_result(self, prepared: PreparedModel) -> EngineResult:
        recording = self.recording
        with translate_recording_errors(recording.path, recording.hint):
            results = [
                decode_result(entry.content, entry.version, prepared, check_inputs=False)
                for entry in recording.find_entries(_create_fingerprint(prepared), self.version)
            ]
        if not results:
            raise recording.create_stale_error("this case")
        return max(results, key=lambda result: len(result.quantities))

    def load_dataset(self, case_path: Path | None, name: str) -> Table:
        return super().load_dataset(self.recording.module, name)


def process_live_results(
    recording: ModuleRecording, result: CaseResult, engine: str, *, is_recording: bool
) -> None:
    """Add the live fits of R `engine` in `result` to `recording`, or else warn of their drift."""
    if result.case is None or not (is_recording or recording.path.exists()):
        return
    for fit in result.fits:
        live = fit.engine_results.get(engine)
        if live is None or live.source != "live":
            continue
        model = result.case.models[fit.label].with_statistics(live.quantities)
        prepared, reference = build_prepared_model(model), fit.get_reference(engine)
        if is_recording:
            _record_fit(recording, prepared, live, reference)
            recording.new_datasets |= encode_datasets(result.case)
        elif drift := _find_drift(recording, prepared, live, reference):
            warn_at_caller(f"{result.name}: {drift}; {recording.hint}", DriftWarning)


def _create_fingerprint(prepared: PreparedModel) -> RequestFingerprint:
    """Cover the inputs of every group, so that it does not depend on the requested statistics."""
    groups = {group.name: group for group in GROUP_BY_STATISTIC.values()}.values()
    settings = {k: v for group in groups for k, v in build_group_inputs(prepared, group).items()}
    return RequestFingerprint(
        {"model": build_model_inputs(prepared), "settings": dict(sorted(settings.items()))}
    )


def _record_fit(
    recording: ModuleRecording,
    prepared: PreparedModel,
    live: EngineResult,
    reference: ReferenceResult,
) -> None:
    fingerprint = _create_fingerprint(prepared)
    if previous := recording.find_previous_entry(fingerprint, live.version):
        with suppress(VerificationError), translate_recording_errors(recording.path, ""):
            stored = decode_result(previous.content, previous.version, prepared, check_inputs=False)
            live = keep_recorded_values(live, stored, reference)
    content = encode_result(prepared, live, None)
    for part in (content, *content["groups"].values()):
        part.pop("inputs", None)  # These digests are exact, and `fingerprint` replaces them.
    content = {"formula": prepared.model.formula.text} | content
    recording.add_entry(live.version, fingerprint, content, previous)


def _find_drift(
    recording: ModuleRecording,
    prepared: PreparedModel,
    live: EngineResult,
    reference: ReferenceResult,
) -> str:
    message = ""
    for version in (to_minor_version(live.version), None):
        try:
            recorded = ModuleRecordedEngine("r", version, recording=recording).load_result(prepared)
        except VerificationError as error:
            message = error.message
        else:
            return describe_drift(prepared, recorded, live, reference)
    return message

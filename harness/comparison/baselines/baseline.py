"""Applies a baseline to the results of a run, and merges those results into its file."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from harness.casefile.discovery import get_bundled_cases_directory
from harness.comparison.baselines.case_check import UPDATE_HINT, CaseCheck
from harness.comparison.baselines.file import (
    parse_engine,
    read_baseline,
    serialize_engine,
    write_baseline,
)
from harness.comparison.baselines.noise import NoiseProbe
from harness.comparison.baselines.records import CaseRecord, EngineRecord
from harness.comparison.results import CaseResult, FitResult
from harness.comparison.settings import Settings
from harness.engines.external.engine import ExternalEngine, load_engine
from harness.engines.external.engine_names import (
    format_name_parts,
    is_same_engine,
    parse_engine_name,
)
from harness.engines.external.invocation import get_engine_name
from harness.engines.r.request import build_model_inputs
from harness.errors import HarnessError, InvalidInputError, VerificationError, format_list
from harness.formula.prepare import PreparedModel, build_prepared_model
from harness.processes.posix import lock_for_update
from harness.recordings.store import compute_fingerprint
from harness.statistics.catalogue import STATISTICS

CHECKS_KEY = "r.check"  # stored like an engine, whose cases are tests
_BUNDLED_PREFIX, _IN_MEMORY_PREFIX = "bundled:", "python:"  # of keys that are not relative paths


class MissingCasesError(HarnessError):
    """Case files that a baseline lists no longer exist."""

    exit_status = 1


@dataclass
class _EngineRun:
    """One engine's outcomes in this run."""

    cases: dict[str, CaseRecord] = field(default_factory=dict)
    has_result: bool = False


class Baseline:
    """The recorded outcomes of a run's engines. With `is_updating`, every change is accepted.

    Only the cases that a run reaches are checked or rewritten, so a run may be partial.
    """

    def __init__(self, path: Path, settings: Settings) -> None:
        self.path, self.is_updating = path.absolute(), settings.update_baseline
        self._settings = settings
        self._engines = {get_engine_name(engine): engine for engine in settings.engines}
        self._name_parts = {
            name: parse_engine_name(engine) for name, engine in self._engines.items()
        }
        self._probed_engines: dict[str, ExternalEngine] = {}
        self._runs = {engine: _EngineRun() for engine in self._engines}
        self._read_records(path)

    @staticmethod
    def from_settings(settings: Settings) -> Baseline | None:
        """Return the run's baseline, if it has one."""
        return None if settings.baseline is None else Baseline(settings.baseline, settings)

    def get_record(self, engine: str) -> EngineRecord:
        """Return what the file holds for the engine of that name in this run."""
        is_format_1 = any(record.is_format_1 for record in self._records.values())
        return self._records.get(self._keys[engine], EngineRecord(is_format_1=is_format_1))

    def set_record(self, engine: str, record: EngineRecord) -> None:
        """Replace what the file holds for `engine`. Call it within `update_file`."""
        self._records[self._keys[engine]] = record

    @contextmanager
    def update_file(self) -> Iterator[None]:
        """Lock the file and read it again; on exit, write it. No concurrent update is lost."""
        with lock_for_update(self.path):
            self._read_records(self.path)
            yield
            if self._records:
                write_baseline(self.path, self._records)

    def create_probe(self, engine: str, result: CaseResult, fit: FitResult) -> NoiseProbe:
        """Return a probe of `engine` on the model of `fit`. It does no work until it is used."""

        def prepare_model() -> PreparedModel:
            assert result.case is not None
            model = next(each for each in result.case.models.values() if each.label == fit.label)
            return build_prepared_model(
                model.with_statistics(fit.engine_results[engine].quantities.keys() & STATISTICS)
            )

        return NoiseProbe(partial(self._load_engine, engine), prepare_model)

    def apply_to_result(self, result: CaseResult, prepared: PreparedModel) -> CaseResult:
        """Return `result` with accepted differences marked as known, and losses as outdated."""
        if not result.fits or not all(fit.compared_count for fit in result.fits):
            return result  # It is unverified, so there is no outcome to compare or record.
        key = self._get_case_key(result, prepared)
        for engine, run in self._runs.items():
            record = self.get_record(engine)
            recorded = record.cases.get(key, CaseRecord())
            is_format_1 = record.is_format_1 or bool(
                recorded.differences and not recorded.compared_counts
            )
            create_probe = partial(self.create_probe, engine, result)
            check = CaseCheck(
                engine, self.path.name, recorded, is_format_1, self.is_updating, create_probe
            )
            result = check.apply(result)
            run.cases[key] = check.current if self.is_updating else CaseRecord()
            run.has_result |= any(engine in fit.engine_results for fit in result.fits)
        return result

    def export_outcomes(self) -> str:
        """Remove the outcomes so far, and return them serialized for `import_outcomes`."""
        runs, self._runs = self._runs, {engine: _EngineRun() for engine in self._engines}
        return json.dumps(
            {
                engine: [run.has_result, [*run.cases], serialize_engine(EngineRecord(run.cases))]
                for engine, run in runs.items()
            }
        )

    def import_outcomes(self, serialized: str) -> None:
        """Merge the outcomes that `export_outcomes` returned."""
        for engine, (has_result, keys, stored) in json.loads(serialized).items():
            cases, run = parse_engine(stored).cases, self._runs[engine]
            run.has_result |= has_result
            run.cases |= {key: cases.get(key, CaseRecord()) for key in keys}

    def save(self) -> list[HarnessError]:
        """End the run, and write its outcomes if updating. Return the errors of the whole run."""
        self.close()
        if not self.is_updating:
            return [*self._find_missing_cases()]
        if not any(run.cases for run in self._runs.values()):
            return []
        with self.update_file():
            return [error for engine in self._runs for error in self._merge_run(engine)]

    def close(self) -> None:
        """Stop the engines that probes started."""
        while self._probed_engines:
            self._probed_engines.popitem()[1].close()

    def format_summary(self) -> str:
        """Describe what the file holds after `save`."""
        cases = [each for engine in self._keys for each in self.get_record(engine).cases.values()]
        crashes = sum(case.crash is not None for case in cases)
        differences = sum(len(case.differences) for case in cases)
        return f"Accepted in {self.path.name}: differences {differences:,}, crashes {crashes:,}"

    def _read_records(self, path: Path) -> None:
        self._records = read_baseline(path, missing_ok=self.is_updating)
        stored_keys = [key for key in self._records if key != CHECKS_KEY]
        if len(self._engines) == len(stored_keys) == 1 and not self.is_updating:
            self._keys = dict(zip(self._engines, stored_keys, strict=True))  # even if renamed
        else:
            self._keys = _choose_engine_keys(self._name_parts, stored_keys)

    def _load_engine(self, name: str) -> ExternalEngine:
        """Probes have their own instance, as the runner's has requests for later cases queued."""
        if name not in self._probed_engines:
            self._probed_engines[name] = load_engine(
                self._engines[name],
                self._settings.get_timeout,
                in_process=self._settings.in_process,
            )
        return self._probed_engines[name]

    def _merge_run(self, engine: str) -> list[HarnessError]:
        run, record = self._runs[engine], self.get_record(engine)
        is_new_engine = self._keys[engine] not in self._records
        # Only new crashes count, as a partial run may reach nothing but accepted ones.
        new_crash_count = sum(
            case.crash not in (None, record.cases.get(key, CaseRecord()).crash)
            for key, case in run.cases.items()
        )
        if not run.has_result and new_crash_count > (0 if is_new_engine else 1):
            return [create_no_answer_error(engine)]
        # An engine that declined every case fails the run, and must not erase its record.
        has_crashed = any(case.crash is not None for case in run.cases.values())
        if run.has_result or (has_crashed and not is_new_engine):
            existing = {key: case for key, case in record.cases.items() if self._case_exists(key)}
            record.cases = existing | run.cases
            self.set_record(engine, record)
        return []

    def _find_missing_cases(self) -> Iterator[HarnessError]:
        """Report a deleted or renamed case file, unless the run skipped a case near it."""
        for engine, run in self._runs.items():
            keys = self.get_record(engine).cases.keys() | run.cases.keys()
            paths = {
                key: Path(os.path.normpath(self.path.parent.resolve() / key))
                for key in sorted(keys)
                if not key.startswith((_BUNDLED_PREFIX, _IN_MEMORY_PREFIX))
            }
            was_run = {path: key in run.cases for key, path in paths.items() if path.exists()}
            missing = [
                key
                for key, path in paths.items()
                if path not in was_run and _is_directory_covered(path, was_run)
            ]
            if missing:
                yield MissingCasesError(
                    f"{engine} is no longer compared on {format_list(missing, 10)}, which "
                    f"{self.path.name} lists: the case file was deleted or renamed",
                    f"restore it, or {UPDATE_HINT}",
                )

    def _get_case_key(self, result: CaseResult, prepared: PreparedModel) -> str:
        """The key is the same in every checkout, and for every working directory."""
        assert result.case is not None
        if result.path is None:
            digest = compute_fingerprint(build_model_inputs(prepared))[:8]
            return _IN_MEMORY_PREFIX + (
                result.case.name or f"{prepared.model.formula.text} #{digest}"
            )
        path, bundled = (
            result.path.parent.resolve() / result.path.name,
            get_bundled_cases_directory().resolve(),
        )
        if path.is_relative_to(bundled):
            return _BUNDLED_PREFIX + path.relative_to(bundled).as_posix()
        return Path(os.path.relpath(path, self.path.parent.resolve())).as_posix()

    def _case_exists(self, key: str) -> bool:
        if key.startswith(_BUNDLED_PREFIX):
            return (get_bundled_cases_directory() / key.removeprefix(_BUNDLED_PREFIX)).exists()
        return key.startswith(_IN_MEMORY_PREFIX) or (self.path.parent.resolve() / key).exists()


def create_no_answer_error(engine: str) -> VerificationError:
    """Return the error for an engine whose baseline would accept nothing but crashes."""
    message = f"{engine} answered no case, so nothing of it was checked, or put in the baseline"
    return VerificationError(message, "run it without a baseline to see why")


def _is_directory_covered(missing_path: Path, was_run: Mapping[Path, bool]) -> bool:
    """Whether every case ran in the nearest ancestor of `missing_path` that has any."""
    for directory in missing_path.parents:
        if statuses := [ran for path, ran in was_run.items() if path.is_relative_to(directory)]:
            return all(statuses)
    return False


def _choose_engine_keys(
    engines: Mapping[str, tuple[str, ...]], stored_keys: Sequence[str]
) -> dict[str, str]:
    """For each engine: a stored key, or else the shortest that no other of `engines` matches."""
    keys = {}
    for engine, parts in engines.items():
        others = [each for other, each in engines.items() if other != engine]
        candidates = sorted(map(parse_engine_name, stored_keys), key=len, reverse=True)
        candidates += (parts[-size:] for size in range(2, len(parts) + 2))
        for candidate in candidates:
            if is_same_engine(candidate, parts) and not any(
                is_same_engine(candidate, other) for other in others
            ):
                keys[engine] = format_name_parts(candidate)
                break
        else:
            message = f"a baseline cannot distinguish {engine} from another of these engines"
            raise InvalidInputError(message, "give each its own run and its own baseline")
    return keys

"""Runs cases through the engines, with requests to R queued ahead so that both stay busy."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

from harness.casefile.reader import build_case, read_case
from harness.comparison.baselines.baseline import Baseline
from harness.comparison.external_statistics import add_external_statistics, label_positional_values
from harness.comparison.known_differences import (
    describe_absent_engines,
    find_outdated_known_entries,
)
from harness.comparison.participation import (
    create_inapplicable_errors,
    find_applicable_statistics,
    find_unmet_requirements,
    validate_required_names,
)
from harness.comparison.results import CaseResult, FitResult
from harness.comparison.rules import build_comparison_rules
from harness.comparison.settings import Settings
from harness.data.table import Table
from harness.engines.batching import BatchingEngine
from harness.engines.external.engine import load_engine
from harness.engines.external.invocation import NotOfferedError
from harness.engines.native.engine import NativeEngine
from harness.engines.protocol import (
    NATIVE_ENGINE_NAME,
    Engine,
    EngineResult,
    ReferenceResult,
    format_engine_name,
)
from harness.engines.r.engine import LiveREngine, MissingPackageError
from harness.engines.r.session import get_shared_session
from harness.engines.statsmodels.engine import StatsmodelsEngine
from harness.engines.statsmodels.models.lm import import_linear_model
from harness.errors import (
    EngineError,
    HarnessError,
    InvalidInputError,
    SourceLocation,
    Unsupported,
    VerificationError,
    quote_text,
    wrap_exception,
)
from harness.formula.prepare import PreparedModel, build_prepared_model
from harness.models.case import Case
from harness.recordings.cases import RecordedREngine
from harness.runner.fit_comparison import compare_results
from harness.runner.formula_warnings import find_formula_warnings
from harness.runner.r_version import bind_r_version, copy_r_version
from harness.runner.recording import detect_drift
from harness.statistics.catalogue import resolve_statistic_names
from harness.statistics.model_matrix import MODEL_MATRIX

type CaseSource = Path | Mapping[str, object]
type _PendingResults = Mapping[str, Callable[[], EngineResult]]  # by engine


_MIN_PENDING_CASES, _MAX_PENDING_CASES = 8, 128
_MAX_PENDING_CELLS = 1_000_000
# The R sessions and FLINT's precision are shared by the whole process.
ENGINE_LOCK = threading.RLock()


class PendingCase(NamedTuple):
    """A case that has been read, but not yet compared."""

    result: CaseResult  # partial: the loaded case, or its error
    models: Sequence[PreparedModel] = ()
    fits: Sequence[_PendingResults] = ()  # of each model, once they have started

    @property
    def cell_count(self) -> int:
        return sum(prepared.design.columns.size for prepared in self.models)


class Runner:
    """Verifies cases with the engines that `settings` name.

    `create_recorded_engine` has the parameters of `RecordedREngine`, and may read another store.

    Raises:
        InvalidInputError: An option, an engine's name or the baseline is invalid.
    """

    def __init__(
        self,
        settings: Settings,
        create_recorded_engine: Callable[..., RecordedREngine] = RecordedREngine,
    ) -> None:
        settings.start_r()
        self._create_recorded_engine = create_recorded_engine
        self.settings, self.also = settings, resolve_statistic_names(settings.also)
        validate_required_names(settings.require)
        self.baseline = Baseline.from_settings(settings)
        self.external_engines = [
            load_engine(e, self.settings.get_timeout, in_process=settings.in_process)
            for e in dict.fromkeys(settings.engines)
        ]
        names = [
            NATIVE_ENGINE_NAME,
            "statsmodels",
            *settings.r_engines,
            *(p.name for p in self.external_engines),
        ]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InvalidInputError(
                f"two engines are named {quote_text(repeated[0])}", "rename one"
            )

    @cached_property
    def r_engines(self) -> list[LiveREngine | RecordedREngine]:
        """The R engines. They are chosen once, so a later crash never falls back on a recording."""
        if self.settings.r == "auto":
            sessions = [get_shared_session(each) for each in self.settings.r_engines.values()]
            if any(s.is_starting() for s in sessions):
                import_linear_model()  # overlaps the wait for R to start
        return [
            LiveREngine(name, get_shared_session(version), self.settings.get_timeout)
            if self.settings.uses_live_r(version)
            else self._create_recorded_engine(name, version, is_r_missing=self.settings.r == "auto")
            for name, version in self.settings.r_engines.items()
        ]

    def require_live_r(self) -> None:
        """Raise `VerificationError` if a requested R cannot start."""
        for version in self.settings.r_engines.values():
            get_shared_session(version).get_version()

    @cached_property
    def builtin_engines(self) -> list[Engine]:
        """The native, statsmodels and R engines."""
        return [
            BatchingEngine(NativeEngine()),
            BatchingEngine(StatsmodelsEngine()),
            *self.r_engines,
        ]

    def load(self, source: CaseSource) -> Case:
        """Return the case in the file or mapping `source`. Raises `HarnessError`."""
        if isinstance(source, Path):
            return read_case(source, partial(self._load_dataset, source))
        return build_case(source, partial(self._load_dataset, None))

    def _load_dataset(self, case_path: Path | None, name: str, location: SourceLocation) -> Table:
        r = self.r_engines[0]
        try:
            return (
                r.get_dataset(name, location)
                if isinstance(r, LiveREngine)
                else r.load_dataset(case_path, name)
            )
        except MissingPackageError as error:
            return self._fall_back_on_recording(
                error, r.name, lambda each: each.load_dataset(case_path, name)
            )

    def _fall_back_on_recording[Value](
        self, missing: MissingPackageError, engine: str, read: Callable[[RecordedREngine], Value]
    ) -> Value:
        """With `--r auto`, use the recording if R does not have a package."""
        if self.settings.r == "auto":
            with suppress(VerificationError):
                return read(self._create_recorded_engine(engine, self.settings.r_engines[engine]))
        raise missing

    def run(self, sources: Iterable[CaseSource]) -> Iterator[CaseResult]:
        """Yield a result for each of `sources`, in order. An invalid case stops no other."""
        unread, pending_cases = iter(sources), deque[PendingCase]()
        cell_count = 0
        for finished_count in count():
            # The queue grows gradually, so that slow cases are left for other processes to take.
            capacity = min(_MIN_PENDING_CASES + 2 * finished_count, _MAX_PENDING_CASES)
            if 2 * len(pending_cases) <= capacity and cell_count <= _MAX_PENDING_CELLS:
                # Each step is faster on a batch, and so is the thread that sends requests.
                batch = []
                for source in islice(unread, capacity - len(pending_cases)):
                    with ENGINE_LOCK:
                        batch.append(self._prepare_case(source))
                    cell_count += batch[-1].cell_count
                    if cell_count > _MAX_PENDING_CELLS:
                        break
                with ENGINE_LOCK:
                    pending_cases.extend(map(self.start_case, batch))
            if not pending_cases:
                return
            cell_count -= pending_cases[0].cell_count
            yield self._finish_case(pending_cases.popleft())

    def run_case(self, source: CaseSource) -> CaseResult:
        """Return the result of the single case `source`."""
        return next(self.run([source]))

    def finish_run(self, results: Sequence[CaseResult]) -> list[HarnessError]:
        """Stop the engines, update any baseline, and return the run-level errors for `results`."""
        for external_engine in self.external_engines:
            external_engine.close()
        unchecked = [*self.find_unused_engines(results), *self.find_uncomputed_statistics(results)]
        return [*unchecked, *(self.baseline.save() if self.baseline else ())]

    def find_uncomputed_statistics(self, results: Sequence[CaseResult]) -> list[HarnessError]:
        """Return an error for each requested statistic that applies to no case of `results`."""
        if not any(result.case for result in results):
            return []
        names = {*self.settings.also, *self.settings.require} - {"all"}
        return create_inapplicable_errors(names - find_applicable_statistics(names, results))

    def find_unused_engines(self, results: Sequence[CaseResult]) -> list[HarnessError]:
        """Return an error for each external engine that declined every case of `results`."""
        fitted_cases = [result for result in results if result.fits]
        checked = {
            engine for result in fitted_cases for fit in result.fits for engine in fit.coverage
        }
        return [
            create_all_declined_error(external_engine.name)
            for external_engine in self.external_engines
            if external_engine.name not in checked
            and fitted_cases
            and all(external_engine.name in result.declined for result in fitted_cases)
        ]

    def _prepare_case(self, source: CaseSource) -> PendingCase:
        start_time = time.perf_counter()
        path = source if isinstance(source, Path) else None
        result = CaseResult(path, path.stem if path else "case")
        try:
            case = self.load(source)
            result = CaseResult(path, case.name or result.name, case)
            notes = find_formula_warnings(case)
            result = replace(result, notes=notes) if notes else result
            models = [
                build_prepared_model(
                    bind_r_version(model.with_statistics(self.also), self.r_engines[0])
                )
                for model in case.models.values()
            ]
        except Exception as error:
            return PendingCase(replace(result, errors=(wrap_exception(error, "reading the case"),)))
        return PendingCase(replace(result, seconds=time.perf_counter() - start_time), models)

    def start_case(self, case: PendingCase) -> PendingCase:
        """Return the prepared `case`, with its models submitted to every engine."""
        engines = [*self.builtin_engines, *self.external_engines]
        return case._replace(fits=[_start_fits(engines, each) for each in case.models])

    def _finish_case(self, pending_case: PendingCase) -> CaseResult:
        start_time, case = time.perf_counter(), pending_case.result.case
        if case is None or not pending_case.models:
            return pending_case.result
        fits: list[FitResult] = []
        failures = _EngineFailures()
        with ENGINE_LOCK:
            for prepared, pending in zip(pending_case.models, pending_case.fits, strict=True):
                prepared, engine_results = self._collect_all_results(prepared, pending, failures)
                case = copy_r_version(case, prepared.model)
                if NATIVE_ENGINE_NAME not in engine_results:
                    continue
                external = (external_engine.name for external_engine in self.external_engines)
                for unmet in find_unmet_requirements(
                    self.settings.require, prepared, external, engine_results
                ):
                    failures.add(unmet)
                try:
                    fit = self._compare_fit(case, prepared, engine_results)
                    fits.append(_drop_unchecked_engines(fit, failures))
                except Exception as error:
                    fits.append(FitResult(prepared.model.label, engine_results))
                    failures.add(wrap_exception(error, "comparing"))
        result = replace(
            pending_case.result,
            case=case,
            fits=tuple(fits),
            errors=tuple(failures.errors.values()),
            declined=failures.declined,
            not_offered=frozenset(failures.not_offered),
            crashes=failures.crashes,
            outdated=() if failures.errors else tuple(find_outdated_known_entries(case, fits)),
            notes=(
                *pending_case.result.notes,
                *(() if failures.errors else describe_absent_engines(case, fits)),
            ),
            seconds=pending_case.result.seconds + time.perf_counter() - start_time,
        )
        return self.baseline.apply_to_result(result, prepared) if self.baseline else result

    def _collect_all_results(
        self, prepared: PreparedModel, pending: _PendingResults, failures: _EngineFailures
    ) -> tuple[PreparedModel, dict[str, EngineResult]]:
        """Return the model with the statistics that external engines added, and every result."""
        engine_results = self._await_results(prepared, pending, failures)
        external_results = {
            name: engine_result
            for name, engine_result in engine_results.items()
            if engine_result.is_external
        }
        returned = {
            name for engine_result in external_results.values() for name in engine_result.quantities
        }
        external_only = {*prepared.model.spec.synonyms, MODEL_MATRIX.name}
        r_engine = self.r_engines[0]

        def refit(changed: PreparedModel) -> dict[str, EngineResult]:
            engines = [each for each in self.builtin_engines if each.name in engine_results]
            pending = _start_fits(engines, changed)
            return self._await_results(changed, pending, failures) | external_results

        if added_statistics := returned - prepared.model.statistics.keys() - external_only:
            model = bind_r_version(prepared.model.with_statistics(added_statistics), r_engine)
            engine_results = refit(prepared := replace(prepared, model=model))
        # A recording of another version is used if live R lacks a package.
        if prepared.model.r_version and (r_result := engine_results.get(r_engine.name)):
            model = prepared.model.with_r_version(r_result.version)
            if model is not prepared.model:
                engine_results = refit(prepared := build_prepared_model(model))
        if isinstance(reference := engine_results.get(NATIVE_ENGINE_NAME), ReferenceResult):
            engine_results[NATIVE_ENGINE_NAME] = add_external_statistics(
                reference, prepared, returned
            )
            for name, external_result in external_results.items():
                engine_results[name] = label_positional_values(external_result, reference)
        return prepared, engine_results

    def _await_results(
        self, prepared: PreparedModel, pending: _PendingResults, failures: _EngineFailures
    ) -> dict[str, EngineResult]:
        # Native can use every core, so it follows statsmodels, by when R has often finished.
        if await_statsmodels := pending.get(StatsmodelsEngine.name):
            with suppress(Exception):  # Its outcome is kept, and is reported in turn below.
                await_statsmodels()
        engine_results = {}
        for name, wait in pending.items():
            try:
                try:
                    engine_results[name] = wait()
                except MissingPackageError as error:
                    engine_results[name] = self._fall_back_on_recording(
                        error, name, lambda r: r.load_result(prepared)
                    )
            except Unsupported as declined:
                failures.declined[name] = declined.message
                if isinstance(declined, NotOfferedError):
                    failures.not_offered.add(name)
            except Exception as error:
                failure = EngineError(format_engine_name(name), wrap_exception(error, "fitting"))
                failures.add(failure)
                if any(external_engine.name == name for external_engine in self.external_engines):
                    failures.crashes.setdefault(name, failure)
        return engine_results

    def _compare_fit(
        self, case: Case, prepared: PreparedModel, engine_results: dict[str, EngineResult]
    ) -> FitResult:
        external_engines = {
            external_engine.name: external_engine for external_engine in self.external_engines
        }
        baseline_engines = external_engines if self.baseline else ()
        rules = build_comparison_rules(
            case.assertions, engine_results, self.settings.tolerance, baseline_engines
        )
        fit = compare_results(
            case,
            prepared,
            engine_results,
            rules,
            lambda name, model: external_engines[name].start_fit(model)(),
        )
        drift_messages = [
            line
            for name in self.settings.r_engines
            if name in engine_results and engine_results[name].source == "live"
            for line in detect_drift(prepared, engine_results[name], fit.get_reference(name))
        ]
        return replace(fit, drift=tuple(drift_messages)) if drift_messages else fit


@dataclass(frozen=True)
class _EngineFailures:
    """The reasons why engines gave no result, collected over a case's models."""

    errors: dict[str, HarnessError] = field(default_factory=dict)  # by text, to remove duplicates
    declined: dict[str, str] = field(default_factory=dict)
    not_offered: set[str] = field(default_factory=set)
    crashes: dict[str, EngineError] = field(default_factory=dict)

    def add(self, error: HarnessError) -> None:
        self.errors.setdefault(str(error), error)


def _drop_unchecked_engines(fit: FitResult, failures: _EngineFailures) -> FitResult:
    """Treat an engine as having declined if none of its values was compared."""
    unchecked = {engine: each for engine, each in fit.coverage.items() if not each.compared_counts}
    if not unchecked:
        return fit
    for engine, coverage in unchecked.items():
        reasons = "".join(f"; {each.statistic}: {each.reason}" for each in coverage.skipped[:3])
        failures.declined[engine] = f"none of the values that it returned can be compared{reasons}"
    return replace(
        fit,
        engine_results={
            engine: each for engine, each in fit.engine_results.items() if engine not in unchecked
        },
        coverage={engine: each for engine, each in fit.coverage.items() if each.compared_counts},
    )


def create_all_declined_error(engine: str) -> VerificationError:
    """Return the error for an `engine` that was compared on no case."""
    message = f"{engine} declined every case, so nothing of it was checked"
    return VerificationError(message, "give it cases that it supports")


def _start_fits(engines: Iterable[Engine], prepared: PreparedModel) -> _PendingResults:
    """Start each fit. An immediate error is deferred until its result is requested."""
    pending = {}
    for engine in engines:
        try:
            pending[engine.name] = engine.start_fit(prepared)
        except Exception as error:
            pending[engine.name] = partial(_raise_error, error)
    return pending


def _raise_error(error: Exception) -> EngineResult:
    raise error

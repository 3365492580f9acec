"""Compares one engine's result on one case with the baseline's record of it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

from harness.comparison.baselines.crashes import get_crash_signature, normalize_crash_message
from harness.comparison.baselines.noise import NoiseProbe
from harness.comparison.baselines.records import CaseRecord
from harness.comparison.baselines.values import Observation
from harness.comparison.results import CaseResult, Cause, Difference, FitResult
from harness.errors import format_list

UPDATE_HINT = "update the baseline (--update-baseline, or pytest's --parity-update-baseline)"
_NOT_RECORDED = "it is not in the baseline"


@dataclass(frozen=True)
class CaseCheck:
    """One engine on one case. Differences are matched by their values, never by their diagnosis.

    Attributes:
        recorded: The baseline's record.
        is_format_1: Whether `recorded` was written in format 1.
        is_updating: Whether to accept every change.
        current: The record of this run. An unchanged entry is copied from `recorded`, so that
            rounding never shows in a diff. Changed entries are added only when updating.
    """

    engine: str
    file_name: str
    recorded: CaseRecord
    is_format_1: bool
    is_updating: bool
    create_probe: Callable[[FitResult], NoiseProbe]
    current: CaseRecord = field(default_factory=CaseRecord)
    _mismatched: set[str] = field(default_factory=set)

    def apply(self, result: CaseResult) -> CaseResult:
        """Return `result` with accepted differences marked as known, and losses as outdated."""
        self.current.compared_counts = {
            fit.qualify_name(name): count
            for fit in result.fits
            if self.engine in fit.coverage
            for name, count in sorted(fit.coverage[self.engine].compared_counts.items())
            if count
        }
        result = replace(result, fits=tuple(map(self._check_fit, result.fits)))
        if self.engine in result.crashes:
            return self._check_crash(result)
        if self.is_updating:
            return result
        messages = [*self._find_lost_coverage(result), *self._find_resolved_entries(result)]
        outdated = (
            f"{self.engine} {message}; to accept that, {UPDATE_HINT}" for message in messages
        )
        return replace(result, outdated=(*result.outdated, *outdated))

    def _check_fit(self, fit: FitResult) -> FitResult:
        checked: dict[int, Difference] = {}  # by the id of the original
        for name, each in Observation.collect(fit, self.engine, self.create_probe(fit)).items():
            key, difference = fit.qualify_name(name), each.difference
            if difference is None:
                self._check_agreement(key, each)
            # A difference that the case declares under `known` is not the baseline's to accept.
            elif difference.off == (self.engine,) and not difference.known_engine:
                checked[id(difference)] = self._check_difference(key, each, difference)
        differences = tuple(checked.get(id(each), each) for each in fit.differences)
        return replace(fit, differences=differences)

    def _check_agreement(self, key: str, observation: Observation) -> None:
        """An accepted difference with the same values may be reported as agreeing in this run."""
        if key in self.recorded.differences and not self._describe_change(key, observation):
            self.current.differences[key] = self.recorded.differences[key]
        elif self.is_updating and observation.is_inexact:
            digest = self.recorded.inexact.get(key)
            is_unchanged = digest and observation.matches_digest(digest)
            self.current.inexact[key] = (is_unchanged and digest) or observation.measure_digest()

    def _check_difference(
        self, key: str, observation: Observation, difference: Difference
    ) -> Difference:
        self._mismatched.add(key)
        change = self._describe_change(key, observation)
        if self.is_updating:
            is_reusable = key in self.recorded.differences and not (change or self.is_format_1)
            entry = self.recorded.differences[key] if is_reusable else observation.create_entry()
            self.current.differences[key] = entry
        elif change:
            return replace(difference, causes=(*difference.causes, Cause(change, self.engine)))
        reason = "it is in the baseline"
        return replace(difference, known=reason, known_engine=self.engine, is_in_baseline=True)

    def _describe_change(self, key: str, observation: Observation) -> str:
        """Return "" if the baseline has these values."""
        if entry := self.recorded.differences.get(key):
            return observation.describe_change(entry, is_format_1=self.is_format_1)
        digest = self.recorded.inexact.get(key)
        if digest and (observation.is_near_miss or digest.noise):
            return "" if observation.matches_digest(digest) else _NOT_RECORDED
        # Format 1 omits a gap within four decimals that had no diagnosis when it was written.
        return "" if self.is_format_1 and observation.is_near_miss else _NOT_RECORDED

    def _check_crash(self, result: CaseResult) -> CaseResult:
        crash, recorded = result.crashes[self.engine], self.recorded.crash
        self.current.crash = message = normalize_crash_message(crash.cause)
        if recorded is not None and get_crash_signature(recorded) == get_crash_signature(message):
            self.current.crash = recorded
        elif not self.is_updating:
            change = f"the baseline has another failure: {recorded}" if recorded else _NOT_RECORDED
            return replace(result, notes=(*result.notes, f"{self.engine} failed, and {change}"))
        return replace(result, errors=tuple(each for each in result.errors if each is not crash))

    def _find_lost_coverage(self, result: CaseResult) -> Iterator[str]:
        compared = self.current.compared_counts or {}
        recorded = dict.fromkeys(self.recorded.differences, 1) | (
            self.recorded.compared_counts or {}
        )
        lost = [key for key in recorded if key not in compared and key not in self._mismatched]
        returned = {
            fit.qualify_name(name)
            for fit in result.fits
            if self.engine in fit.engine_results
            for name in fit.engine_results[self.engine].quantities
        }
        if self.engine in result.not_offered:
            reasons = dict.fromkeys(lost, "it is no longer offered the case")
        elif self.engine in result.declined:
            reasons = dict.fromkeys(lost, "it now declines the case")
        else:
            reasons = {
                key: "every value is now skipped" if key in returned else "it no longer returns it"
                for key in lost
            }
        for key in sorted(reasons.keys() & self.recorded.differences.keys()):
            reason = reasons.pop(key)
            yield f"no longer differs in {key} ({reason}), as {self.file_name} says it does"
        for reason in dict.fromkeys(reasons.values()):
            names = format_list(
                sorted(key for key in reasons if reasons[key] == reason), len(reasons)
            )
            yield f"is no longer compared in {names} ({reason}), which {self.file_name} lists"
        for key, count in compared.items():
            if count < recorded.get(key, 0):
                yield (
                    f"has fewer values compared in {key}: {count:,}, "
                    f"where {self.file_name} has {recorded[key]:,}"
                )

    def _find_resolved_entries(self, result: CaseResult) -> Iterator[str]:
        if self.recorded.crash is not None:
            reason = " (it now declines the case)" if self.engine in result.declined else ""
            yield f"no longer fails{reason}, as {self.file_name} says it does"
        resolved = (
            self.recorded.differences.keys() - self._mismatched - self.current.differences.keys()
        )
        for key in sorted(resolved & (self.current.compared_counts or {}).keys()):
            yield f"no longer differs in {key}, as {self.file_name} says it does"

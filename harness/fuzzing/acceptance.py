"""Decides which of an engine's fuzz faults a baseline accepts, and records them for an update.

A recorded example must give its recorded values. Any other example has none to match, so its gaps
must be of a size that the baseline has for that statistic.
"""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from harness.comparison.baselines.baseline import Baseline
from harness.comparison.baselines.crashes import get_crash_signature
from harness.comparison.baselines.records import Digest, ExampleRecord, SeedRecord
from harness.comparison.baselines.values import Observation
from harness.comparison.results import CaseResult
from harness.fuzzing.example import FuzzExample
from harness.fuzzing.faults import Fault, format_unexplained_cause, truncate_crash_message

# On an unrecorded example, a gap may exceed the largest recorded one by as much as the recorded
# ones vary, within these limits.
MIN_GAP_RATIO, MAX_GAP_RATIO = 10, 100


class FuzzAcceptance:
    """One engine's baseline during one search."""

    def __init__(self, baseline: Baseline, engine: str, seed: int) -> None:
        self._baseline, self._engine, self._seed = baseline, engine, seed
        record = baseline.get_record(engine)
        self._recorded = record.seeds.get(seed, SeedRecord())
        self._current = SeedRecord()
        self._example_count = 0
        self._format_1_causes = record.fuzz_causes
        # The recorded causes, as evidence on examples that are not recorded.
        self._rule_names = set(record.fuzz_causes)
        self._digests: dict[str, list[Digest]] = defaultdict(list)  # by statistic
        crashes = [case.crash for case in record.cases.values()]
        for case in record.cases.values():
            self._rule_names.update(*(each.rule_names for each in case.differences.values()))
        for seed_record in record.seeds.values():
            self._rule_names |= seed_record.rule_names
            for example in seed_record.examples.values():
                crashes.append(example.crash)
                for statistic, digest in example.differences.items():
                    self._digests[statistic].append(digest)
        self._crashes = {_get_signature(each) for each in [*crashes, *record.fuzz_causes] if each}
        self._losses: dict[str, int] = {}  # the first example's number, by description

    def find_new_faults(
        self, example: FuzzExample, example_number: int, result: CaseResult, faults: Sequence[Fault]
    ) -> dict[Fault, str]:
        """Return those of the engine's `faults` that are not accepted, each with the reason.

        Args:
            example: The generated example.
            example_number: Its position in the search, from 1.
            result: The result of running it.
            faults: The engine's faults in `result`.
        """
        self._example_count = example_number
        key = hashlib.sha256(
            json.dumps(example.to_case_mapping(), default=str).encode()
        ).hexdigest()[:8]
        observations: dict[str, Observation] = {}
        for fit in result.fits:
            probe = self._baseline.create_probe(self._engine, result, fit)
            observations |= Observation.collect(fit, self._engine, probe)
        recorded = self._recorded.examples.get(key)
        self._match_format_1_causes(example_number, faults)
        if recorded is not None:
            for loss in self._find_losses(recorded, observations, faults):
                self._losses.setdefault(loss, example_number)
        if self._baseline.is_updating and (observations or faults):
            example_record = _create_record(recorded or ExampleRecord(), observations, faults)
            self._current.examples[key] = example_record
            named = (each for each in faults if not (each.is_crash or each.is_unexplained))
            self._current.rule_names.update(*(each.names for each in named))
        reasons = {each: self._describe_change(each, recorded, observations) for each in faults}
        return {fault: reason for fault, reason in reasons.items() if reason}

    def describe_losses(self) -> list[str]:
        """Describe the recorded faults and comparisons that this search no longer had."""
        return [
            f"{self._engine} {loss}, first at example {example_number}; update the baseline."
            for loss, example_number in self._losses.items()
        ]

    def merge_into_baseline(self) -> None:
        """Record this search. Call it within `Baseline.update_file`."""
        record = self._baseline.get_record(self._engine)
        previous = record.seeds.get(self._seed, SeedRecord())
        # A shorter search keeps the examples that it did not reach.
        if self._example_count < len(previous.examples):
            self._current.examples = previous.examples | self._current.examples
            self._current.rule_names |= previous.rule_names
        record.seeds[self._seed] = self._current
        record.fuzz_causes = {
            cause: first
            for cause, first in record.fuzz_causes.items()
            if first.seed != self._seed or first.example > self._example_count
        }
        self._baseline.set_record(self._engine, record)

    def _describe_change(
        self, fault: Fault, recorded: ExampleRecord | None, observations: Mapping[str, Observation]
    ) -> str:
        """Return why the baseline does not accept `fault`, or "" if it does."""
        if fault.statistic is None:
            crashes = self._crashes if recorded is None else {_get_signature(recorded.crash or "")}
            return "" if _get_signature(fault.names[0]) in crashes else "it has no such crash"
        statistic, observation = fault.statistic, observations[fault.statistic]
        digests = self._digests[statistic]
        if recorded is None:
            is_named = not self._rule_names.isdisjoint(fault.names)
            if digests:
                is_accepted = _is_typical_gap(observation.digest, digests, is_named=is_named)
            else:
                is_accepted = is_named or format_unexplained_cause(statistic) in self._rule_names
            change = f"it has no gap of that size in {statistic}"
        else:
            digest = recorded.differences.get(statistic) or recorded.inexact.get(statistic)
            is_accepted = digest is not None and observation.matches_digest(digest)
            change = f"it has other values of {statistic}"
        # The noise of an unstable method has no typical size, and may be absent by chance.
        if not is_accepted and any(digest.noise for digest in digests):
            checksum, _, noise = observation.measure_digest()
            is_accepted = abs(checksum) <= noise
        return "" if is_accepted else change

    def _find_losses(
        self,
        recorded: ExampleRecord,
        observations: Mapping[str, Observation],
        faults: Sequence[Fault],
    ) -> Iterator[str]:
        if any(fault.is_crash for fault in faults):
            return
        if not observations:
            yield "now declines a recorded example"
        elif recorded.crash is not None:
            yield f"no longer has: {recorded.crash}"
        mismatched = {fault.statistic for fault in faults}
        for statistic, digest in recorded.differences.items() if observations else ():
            if statistic not in observations:
                yield f"no longer returns {statistic}"
            elif not (statistic in mismatched or observations[statistic].matches_digest(digest)):
                yield f"no longer differs in {statistic}"

    def _match_format_1_causes(self, example_number: int, faults: Sequence[Fault]) -> None:
        """Match `faults` with the causes that a format 1 baseline first met at this example.

        That format stores no values. If a cause's example now has other faults, the cause was
        renamed.
        """
        names = {name for fault in faults for name in fault.names}
        names |= {format_unexplained_cause(each.statistic) for each in faults if each.statistic}
        names |= {_get_signature(each.names[0]) for each in faults if each.is_crash}
        for cause, first in self._format_1_causes.items():
            if first != (self._seed, example_number) or {cause, _get_signature(cause)} & names:
                continue
            differences = [fault for fault in faults if not fault.is_crash]
            if differences and not cause.startswith(format_unexplained_cause("")):
                self._rule_names.update(*(fault.names for fault in differences))
            else:
                self._losses[f"no longer has: {cause}"] = example_number


def _get_signature(crash_message: str) -> str:
    return get_crash_signature(truncate_crash_message(crash_message))


def _create_record(
    recorded: ExampleRecord, observations: Mapping[str, Observation], faults: Sequence[Fault]
) -> ExampleRecord:
    """Return one example's record. Unchanged digests come from `recorded`, for a stable diff."""
    record = ExampleRecord(crash=next((each.names[0] for each in faults if each.is_crash), None))
    mismatched = {fault.statistic for fault in faults}
    for statistic, observation in observations.items():
        if statistic in mismatched or observation.is_inexact:
            digest = recorded.differences.get(statistic) or recorded.inexact.get(statistic)
            if digest is None or not observation.matches_digest(digest):
                digest = observation.measure_digest()
            (record.differences if statistic in mismatched else record.inexact)[statistic] = digest
    return record


def _is_typical_gap(digest: Digest, recorded: Collection[Digest], *, is_named: bool) -> bool:
    """Return whether the gap of `digest` is of the size of those in `recorded`.

    The relative or the absolute gap is compared, whichever varies less among `recorded`. `is_named`
    says that a recorded diagnosis rule explains the gap.
    """
    finite = [each for each in recorded if math.isfinite(each.relative_gap)]
    if not math.isfinite(digest.relative_gap):
        return is_named or len(finite) < len(recorded)
    measures = [
        (max(sizes) / min(sizes), max(sizes), size)
        for size, sizes in (
            (digest.relative_gap, [each.relative_gap for each in finite if each.relative_gap]),
            (abs(digest.checksum), [abs(each.checksum) for each in finite if each.checksum]),
        )
        if sizes
    ]
    if not measures:
        return is_named
    spread, largest, size = min(measures, key=lambda measure: measure[0])
    if is_named and spread > MIN_GAP_RATIO:
        return True  # A recorded mistake reproduces the gap, whose size depends on the data.
    return size <= largest * min(max(spread, MIN_GAP_RATIO), MAX_GAP_RATIO)

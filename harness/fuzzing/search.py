"""Runs generated examples through the engines, and saves a minimal case for each cause found."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import tee
from pathlib import Path
from typing import NamedTuple

from harness.casefile.writer import save_case
from harness.comparison.baselines.baseline import Baseline, create_no_answer_error
from harness.comparison.results import CaseResult
from harness.comparison.settings import Settings
from harness.engines.protocol import format_engine_name
from harness.errors import VerificationError
from harness.fuzzing.acceptance import FuzzAcceptance
from harness.fuzzing.example import FuzzExample
from harness.fuzzing.example_generator import ExampleGenerator, get_exclusion_reason
from harness.fuzzing.faults import Fault, find_faults
from harness.fuzzing.shrink import shrink_example
from harness.runner.runner import Runner, create_all_declined_error

# Each crash may cost a new process, and each hang a timeout. This limits the time for shrinking one
# crash, and the time that a search which has already failed spends on further crashes.
_CRASH_BUDGET_SECONDS = 20


class MinimalFailure(NamedTuple):
    """The result of a shrunk case, rerun from its saved file."""

    result: CaseResult
    example_number: int  # of the first example with this cause, from 1


class FuzzSearch:
    """One search. `format_summary` and `exit_status` apply once `find_failures` is exhausted."""

    def __init__(self, settings: Settings, seed: int) -> None:
        self.baseline = Baseline.from_settings(settings)
        self.runner = Runner(replace(settings, baseline=None, update_baseline=False))
        self.seed = seed
        self.example_generator = ExampleGenerator(self.runner, seed)
        self.external_engines = [
            external_engine.name for external_engine in self.runner.external_engines
        ]
        self.example_count = self.precision_limited_count = self.exit_status = 0
        self.excluded_counts: Counter[str] = Counter()  # by reason
        self.declined_counts: Counter[str] = Counter()
        self.engines_with_results: set[str] = set()
        self.fault_counts: Counter[Fault] = Counter()  # examples, by the first fault of each cause
        self.new_faults: list[Fault] = []  # one for each saved case
        self.acceptances = {
            engine: FuzzAcceptance(self.baseline, engine, seed)
            for engine in self.external_engines
            if self.baseline
        }
        self.messages: list[str] = []

    def generate_examples(self, example_count: int) -> Iterator[FuzzExample]:
        return self.example_generator.generate_examples(example_count)

    def find_failures(
        self, examples: Iterable[FuzzExample], output_directory: Path
    ) -> Iterator[MinimalFailure]:
        """Run `examples`, and yield a failure for each cause that the baseline does not accept.

        Each is shrunk and saved in `output_directory`.

        Raises:
            VerificationError: Live R is unavailable, an engine returned no result for any example,
                or a saved failure does not reproduce.
        """
        self.runner.require_live_r()
        current_examples, queued_examples = tee(examples)
        crash_seconds = 0.0
        for example, result in zip(
            current_examples,
            self.runner.run(d.to_case_mapping() for d in queued_examples),
            strict=True,
        ):
            self._count_result(result)
            faults = list(find_faults(result, self.external_engines))
            for fault, reason in self._find_new_faults(example, result, faults).items():
                if not any(map(fault.has_same_cause, self.new_faults)):
                    failure = MinimalFailure(
                        self._shrink_and_save(example, fault, faults, output_directory),
                        self.example_count,
                    )
                    if reason:
                        self.messages.append(
                            f"The baseline does not accept example {self.example_count}: {reason}."
                        )
                    yield failure
            for fault in faults:
                if not any(map(fault.has_same_cause, self.fault_counts)):
                    self.fault_counts[fault] = 0
            self.fault_counts.update(
                {next(filter(fault.has_same_cause, self.fault_counts)) for fault in faults}
            )
            crash_seconds += result.seconds if result.errors else 0
            if self.exit_status and crash_seconds > _CRASH_BUDGET_SECONDS:
                self.messages.append("It stopped early, as crashes were taking most of the time.")
                break
        self._finish_search()

    def _count_result(self, result: CaseResult) -> None:
        self.example_count += 1
        self.declined_counts.update(result.declined.keys())
        self.engines_with_results.update(
            engine for fit in result.fits for engine in fit.engine_results
        )
        if reason := get_exclusion_reason(result, self.external_engines):
            self.excluded_counts[reason] += 1
        self.precision_limited_count += any(d.rounding_bound_ratio <= 1 for d in result.differences)

    def _find_new_faults(
        self, example: FuzzExample, result: CaseResult, faults: list[Fault]
    ) -> dict[Fault, str]:
        """Return the faults that no baseline accepts, each with the reason to report, if any."""
        new_faults = {fault: "" for fault in faults if fault.engine not in self.acceptances}
        if self.baseline and not get_exclusion_reason(result, self.external_engines):
            for engine, acceptance in self.acceptances.items():
                engine_faults = [fault for fault in faults if fault.engine == engine]
                rejected = acceptance.find_new_faults(
                    example, self.example_count, result, engine_faults
                )
                new_faults |= dict.fromkeys(rejected, "") if self.baseline.is_updating else rejected
        return new_faults

    def _shrink_and_save(
        self,
        example: FuzzExample,
        fault: Fault,
        example_faults: list[Fault],
        output_directory: Path,
    ) -> CaseResult:
        deadline = time.monotonic() + _CRASH_BUDGET_SECONDS

        def reproduces_fault(candidate: FuzzExample) -> bool:
            if (
                fault.is_crash and time.monotonic() > deadline
            ) or not self.example_generator.is_valid_example(candidate):
                return False
            candidate_result = self.runner.run_case(candidate.to_case_mapping())
            return any(
                map(fault.has_same_cause, find_faults(candidate_result, self.external_engines))
            )

        keys = shrink_example(example, reproduces_fault).to_case_mapping()
        about = f"Found by r-parity fuzz with seed {self.seed}, at example {self.example_count}."
        path = save_case(output_directory / f"fuzz-seed-{self.seed}.yaml", {"about": about, **keys})
        result = self.runner.run_case(path)
        if not result.exit_status:
            failure = f"example {self.example_count} failed ({fault.names[0]})"
            hint = "look for randomness or kept state in the engine"
            raise VerificationError(f"{failure}, but passes when run again from {path}", hint)
        if fault.is_unexplained:  # One fault changes many statistics, and needs only one case.
            related_faults = (
                f for f in example_faults if f.is_unexplained and f.engine == fault.engine
            )
            fault = fault._replace(
                names=tuple(dict.fromkeys([*fault.names, *(f.names[0] for f in related_faults)]))
            )
        self.new_faults.append(fault)
        if not any(map(fault.has_same_cause, self.fault_counts)):
            self.fault_counts[fault] = 0
        if not (
            self.baseline and self.baseline.is_updating and fault.engine in self.external_engines
        ):
            self.exit_status = max(self.exit_status, 3 if fault.is_crash else 1)
        return result

    def _finish_search(self) -> None:
        for kind in self.example_generator.list_unsupported_kinds():
            self.messages.append(f"No {kind.name} model was tested: fuzzing does not support them.")
        for engine in self.external_engines:
            if self.declined_counts[engine] == self.example_count:
                raise create_all_declined_error(engine)
            if engine not in self.engines_with_results and not self.exit_status:
                raise create_no_answer_error(engine)
        if self.baseline is None:
            return
        self.baseline.close()
        if self.baseline.is_updating:
            with self.baseline.update_file():
                for acceptance in self.acceptances.values():
                    acceptance.merge_into_baseline()
        elif losses := [each for a in self.acceptances.values() for each in a.describe_losses()]:
            self.messages += losses
            self.exit_status = self.exit_status or 1

    def format_summary(self) -> str:
        new_faults = [
            fault for fault in self.fault_counts if any(map(fault.has_same_cause, self.new_faults))
        ]
        headline = (
            f"{len(new_faults)} {'new ' * bool(self.baseline)}cause{'s' * (len(new_faults) != 1)}"
        )
        if not new_faults:
            headline = "No new fault" if self.fault_counts else "No fault"
        lines = [f"{headline} in {self.example_count:,} examples with seed {self.seed}."]
        for fault, count in self.fault_counts.most_common():
            cause = fault.names[0] if fault.is_unexplained else "; or ".join(fault.names)
            line = f"{format_engine_name(fault.engine)}: {cause}".removeprefix(": ")
            lines.append(
                f"{count:>7,}  {line}{'' if fault in new_faults else ' (in the baseline)'}"
            )
        lines += [f"{engine} declined {count:,}." for engine, count in self.declined_counts.items()]
        lines += [
            f"{count:,} were not judged: {reason}."
            for reason, count in self.excluded_counts.items()
        ]
        if self.precision_limited_count:
            reason = "kept fewer than six digits, as any double may on that data"
            lines.append(f"{self.precision_limited_count:,} {reason}.")
        if self.baseline and self.baseline.is_updating:
            lines.append(f"What was found is now accepted in {self.baseline.path.name}.")
        return "\n".join([*lines, *self.messages])

"""Assigns each printed result its status, once the cases are verified."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from harness.comparison.results import CaseResult
from harness.data.table import FloatArray
from harness.errors import format_list
from harness.importer.batches import VerifiedBatch
from harness.importer.captured_fits import CandidateMatch
from harness.importer.case_builder import ConfirmedMatch
from harness.importer.events import PrintedNumbers, ReplayFinished, WaldHypothesis
from harness.importer.registry import FitImporter
from harness.importer.tutorial import (
    ImportedFit,
    LinearHypothesis,
    OutputStatus,
    PrintedResult,
    ValueMatch,
)
from harness.statistics.agreement import MAX_ABSOLUTE_GAP, SIX_DIGIT_RTOL, check_agreement
from harness.statistics.catalogue import STATISTICS
from harness.statistics.definition import Axis

_REQUIRED_ENGINE_COUNT = 3
# The error that an early stop, or confint's interpolation, may cause in a derived value, as a
# multiple of the error in the statistics.
_MAX_AMPLIFICATION = 100
# The rounding error in a value that should be zero, such as a sum of residuals: as a fraction of
# the size of its inputs, and as an absolute maximum.
_NOISE_FRACTION, _MAX_NOISE = 1e-13, 1e-8
_MAX_COUNT = 1e12  # Every large double is an integer, so larger ones are not treated as counts.


class _DerivationResult(NamedTuple):
    """The outcome for the numbers that a statement derived from statistics."""

    inputs: tuple[ValueMatch, ...] = ()
    failure_reason: str = ""  # why some numbers are unverified
    note: str = ""


@dataclass(frozen=True)
class OutputVerifier:
    """The verified fits, matches and batches from which a printed result's status follows."""

    fits: Mapping[int, ImportedFit]  # by fit id
    confirmed_matches: Mapping[CandidateMatch, tuple[ConfirmedMatch, CaseResult]]
    undefined_reasons: Mapping[CandidateMatch, str]
    batches: Mapping[int, VerifiedBatch]  # by statement id
    replay_inputs: Mapping[str, CandidateMatch] = field(default_factory=dict)  # by input key
    replay_events: Mapping[int, ReplayFinished] = field(default_factory=dict)  # by replay id

    def compute_reference_inputs(self) -> dict[str, FloatArray]:
        """Return the reference values on which R replays the script's arithmetic, by input key."""
        return {
            key: self._get_reference_values(candidate)
            for key, candidate in self.replay_inputs.items()
        }

    def _get_reference_values(self, candidate: CandidateMatch) -> FloatArray:
        """Return the reference value for each value of `candidate`, or NaN if it is unverified."""
        if candidate.batch_id:
            return self.batches[candidate.batch_id].reference_values[candidate]
        if self._find_verified_match(candidate):
            return self.confirmed_matches[candidate][0].reference_values
        return np.full(len(candidate.values), np.nan)

    def verify_printed_result(
        self, line: int, printed: PrintedNumbers, candidates: Sequence[CandidateMatch]
    ) -> PrintedResult:
        """Return the result that was `printed` at `line`, with a status from its `candidates`."""
        matches = {
            candidate: match
            for candidate in candidates
            if (match := self._find_verified_match(candidate))
        }
        unverified = self._select_unverified(candidates)
        derived = self._verify_derived_values(printed)
        status: OutputStatus = "partly" if matches or derived.inputs else "r_only"
        if printed.mislabelling:
            reason = printed.mislabelling
        elif unverified:
            reason = self._explain_unverified(unverified)
        elif derived.failure_reason:
            reason = derived.failure_reason
        elif not printed.is_regression:
            reason = "it comes from a model that we do not verify"
        elif printed.unmatched_count:
            quantity = "not all" if status == "partly" else "none"
            reason = (
                printed.unmatched_reason or f"{quantity} of its numbers follow from our statistics"
            )
            if status == "partly":
                examples = format_list(
                    dict.fromkeys(f"{number:.7g}" for number in printed.unmatched_examples)
                )
                reason += f"; not verified, for example: {examples}" if examples else ""
        else:
            status, reason = "verified", ""
        return PrintedResult(
            line, status, printed.function, tuple(dict.fromkeys(matches.values())), reason,
            is_regression=printed.is_regression, derived_from=derived.inputs,
            note=derived.note or self._describe_default_values(matches),
            hypothesis=_build_hypothesis(printed.hypothesis) if printed.hypothesis else None,
        )  # fmt: skip

    @np.errstate(invalid="ignore")  # An infinite value has no finite error.
    def _verify_derived_values(self, printed: PrintedNumbers) -> _DerivationResult:
        """Check that replaying the script's arithmetic on reference values gives its numbers."""
        if printed.replay_id is None:
            return _DerivationResult()
        if (replayed := self.replay_events.get(printed.replay_id)) is None:
            return _DerivationResult(failure_reason="R stopped before it could recompute this")
        candidates = [self.replay_inputs[key] for key in printed.input_keys]
        matches = {
            candidate: match
            for candidate in candidates
            if (match := self._find_verified_match(candidate))
        }
        if not matches:
            return _DerivationResult(failure_reason=self._explain_unverified(candidates))
        script_values, reference_values = (
            np.array(replayed.script_values, float),
            np.array(replayed.reference_values, float),
        )
        noise = min(_NOISE_FRACTION * max(np.nansum(abs(c.values)) for c in matches), _MAX_NOISE)
        is_count = (script_values == np.floor(script_values)) & (abs(script_values) < _MAX_COUNT)
        is_match = check_agreement(script_values, reference_values, noise).is_match
        # A sum that should be zero accumulates the errors of its terms.
        errors = max(np.nansum(abs(c.values - self._get_reference_values(c))) for c in matches)
        is_match |= (abs(reference_values) <= noise) & (
            abs(script_values - reference_values) <= min(errors, MAX_ABSOLUTE_GAP)
        )
        is_match |= np.isclose(script_values, reference_values, SIX_DIGIT_RTOL, 0) & ~is_count
        # As for a statistic, the value from R's default fit is accepted. Counts must be equal.
        rtol = max(map(self._compute_early_stop_rtol, matches))
        is_count &= reference_values == np.floor(reference_values)
        sizes = np.maximum(abs(script_values), abs(reference_values))
        is_near = ~is_match & ~is_count & (abs(script_values - reference_values) <= rtol * sizes)
        note = _format_early_stop_note(script_values[is_near], reference_values[is_near])
        is_match |= is_near
        inputs = tuple(dict.fromkeys(matches.values())) if is_match.any() else ()
        if is_match.all():
            return _DerivationResult(inputs, note=note)
        unverified = self._select_unverified(candidates)
        index = is_match.argmin()
        if unverified and np.isnan(reference_values[index]):
            return _DerivationResult(inputs, self._explain_unverified(unverified))
        outcome = (
            "other numbers"
            if np.isnan(reference_values[index])
            else f"{reference_values[index]:.7g}, not {script_values[index]:.7g}"
        )
        cause = "where R stops" if rtol > FitImporter.max_early_stop_rtol else "rounding error"
        return _DerivationResult(inputs, f"it depends on {cause}: the exact fit gives {outcome}")

    def _compute_early_stop_rtol(self, candidate: CandidateMatch) -> float:
        """Return the relative error that stopping early may cause in what `candidate` yields."""
        importer = None if candidate.batch_id else self.confirmed_matches[candidate][0].importer
        if importer and not importer.stops_early:
            return 0
        # The distance from convergence is relative below 1, and otherwise absolute.
        sizes = np.clip(abs(candidate.values), 1e-300, 1)
        errors = abs(candidate.values - self._get_reference_values(candidate)) / sizes
        error = np.fmax.reduce(errors, initial=0)
        return min(_MAX_AMPLIFICATION * float(error), (importer or FitImporter).max_early_stop_rtol)

    @np.errstate(invalid="ignore")
    def _describe_default_values(self, candidates: Iterable[CandidateMatch]) -> str:
        """Return a note on the first of `candidates` that only a loose default fit gives."""
        for candidate in candidates:
            importer = None if candidate.batch_id else self.confirmed_matches[candidate][0].importer
            if importer and importer.max_early_stop_rtol > FitImporter.max_early_stop_rtol:
                actual = candidate.values[candidate.indices]
                converged = self._get_reference_values(candidate)[candidate.indices]
                differs = abs(actual - converged) > SIX_DIGIT_RTOL * abs(converged)
                if note := _format_early_stop_note(actual[differs], converged[differs]):
                    return note
        return ""

    def _select_unverified(self, candidates: Sequence[CandidateMatch]) -> list[CandidateMatch]:
        """Return the `candidates` that have at least one unverified value."""

        def is_complete(candidate: CandidateMatch) -> bool:
            if not candidate.batch_id:
                return self.confirmed_matches[candidate][0].is_complete
            is_unverified = np.isnan(self._get_reference_values(candidate)) & ~np.isnan(
                candidate.values
            )
            return not is_unverified[candidate.indices].any()

        return [
            candidate
            for candidate in candidates
            if not (self._find_verified_match(candidate) and is_complete(candidate))
        ]

    def _explain_unverified(self, candidates: Sequence[CandidateMatch]) -> str:
        for candidate in candidates:
            if candidate.batch_id:
                return f"not every fit in its batch has a verified value of {candidate.statistic}"
        for fit in (self.fits[candidate.fit_id] for candidate in candidates):
            if fit.status != "verified":
                return f"the fit at line {fit.line} is not verified"
        for candidate in candidates:
            if reason := self.undefined_reasons.get(candidate):
                return f"{candidate.statistic} is undefined here, as {reason}"
        names = format_list(dict.fromkeys(candidate.statistic for candidate in candidates))
        return f"no case gives the script's {names}, which may be made with other options"

    def _find_verified_match(self, candidate: CandidateMatch) -> ValueMatch | None:
        if candidate.batch_id:
            return (
                None
                if np.isnan(self._get_reference_values(candidate)).all()
                else ValueMatch(None, candidate.statistic)
            )
        if candidate not in self.confirmed_matches:
            return None
        confirmed, result = self.confirmed_matches[candidate]
        if result.exit_status or not result.path:
            return None
        engine_results = result.fits[0].engine_results.values()
        if (
            sum(candidate.statistic in engine_result.quantities for engine_result in engine_results)
            < _REQUIRED_ENGINE_COUNT
        ):
            return None
        is_scalar = STATISTICS[candidate.statistic].axis is Axis.NONE
        return ValueMatch(
            result.path,
            candidate.statistic,
            () if is_scalar else tuple(confirmed.values),
            candidate.transformation,
        )


def _format_early_stop_note(printed: FloatArray, converged: FloatArray) -> str:
    """Return a note on the first of the `printed` values, or "" if there is none."""
    if not len(printed):
        return ""
    return f"R stops early: it prints {printed[0]:.7g}; the converged value is {converged[0]:.7g}"


def _build_hypothesis(hypothesis: WaldHypothesis) -> LinearHypothesis:
    rows = np.reshape(hypothesis.weights, (len(hypothesis.null_values), -1)).tolist()
    coefficient_weights = [
        {name: w for name, w in zip(hypothesis.coefficient_names, row, strict=False) if w}
        for row in rows
    ]
    return LinearHypothesis(coefficient_weights, list(hypothesis.null_values))

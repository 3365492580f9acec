"""Verifies the fits beyond the case-file limit, such as a simulation's, without writing cases."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import batched, chain
from typing import Any, NamedTuple

import numpy as np

from harness.casefile.reader import build_case
from harness.comparison.results import CaseResult
from harness.data.table import FloatArray, Table
from harness.engines.batching import BatchingEngine
from harness.engines.native.engine import NativeEngine
from harness.engines.protocol import Engine, EngineResult, ReferenceResult
from harness.engines.statsmodels.engine import StatsmodelsEngine
from harness.formula.precision import column_from_doubles
from harness.formula.prepare import build_prepared_model
from harness.importer.captured_fits import CandidateMatch
from harness.importer.case_builder import match_reference_values
from harness.importer.events import BatchCaptured
from harness.importer.tutorial import BatchSummary
from harness.models.case import Model
from harness.runner.runner import Runner
from harness.statistics.agreement import check_agreement
from harness.statistics.catalogue import STATISTICS

_EXTRA_VECTOR_COUNT = 3  # the response, the weights and the offset
_MAX_GROUP_SIZE, _MAX_GROUP_CELLS = 64, 1_000_000

type _PendingResults = Sequence[Callable[[], EngineResult]]  # of native and of statsmodels


@dataclass(frozen=True)
class VerifiedBatch:
    """The outcome of a batch, and the reference values for each candidate match on it.

    A reference value is NaN if it differs from the script's, or if the engines disagree.
    """

    summary: BatchSummary
    reference_values: dict[CandidateMatch, FloatArray]


class _BatchedFit(NamedTuple):
    """One of a batch's fits: its case, and the script's estimates."""

    case_keys: dict[str, Any]
    coefficients: FloatArray


def verify_batch(
    event: BatchCaptured,
    candidates: Sequence[CandidateMatch],
    runner: Runner,
    on_progress: Callable[[str], None],
) -> VerifiedBatch:
    """Verify each fit of the batch `event`, and confirm the values of `candidates`.

    The script's own fit is R's result. Only a fit that does not plainly agree goes to `runner`,
    where R refits it to convergence and every rule of comparison applies.
    """
    also = sorted({candidate.statistic for candidate in candidates})
    reference_values = {
        candidate: np.full(len(candidate.values), np.nan) for candidate in candidates
    }
    boundaries = {candidate: np.cumsum([0, *candidate.value_counts]) for candidate in candidates}
    fit_count, failed_count = len(event.row_counts), 0
    refitter = _BatchRefitter(
        frozenset(["coefficients", *also]),
        [BatchingEngine(NativeEngine()), BatchingEngine(StatsmodelsEngine())],
    )
    group_size = max(1, min(_MAX_GROUP_SIZE, _MAX_GROUP_CELLS * fit_count // len(event.numbers)))
    refit_slices: deque[dict[CandidateMatch, slice]] = deque()

    def generate_refits() -> Iterator[dict[str, Any]]:
        # A group's fits are all started first, so that each engine can interleave them.
        groups = batched(_generate_fits(event), group_size, strict=False)
        started = chain.from_iterable([(f, refitter.start_fit(f)) for f in each] for each in groups)
        for index, (fit, pending_results) in enumerate(started):
            on_progress(f"Verifying fit {index + 1:,} of {fit_count:,} at line {event.line}")
            slices = {
                candidate: slice(*boundaries[candidate][index : index + 2])
                for candidate in candidates
                if candidate.value_counts[index]
            }
            script_values = [(each.statistic, each.values[slices[each]]) for each in slices]
            if reference := _find_matching_reference(fit, pending_results, script_values):
                for each, fit_slice in slices.items():
                    reference_values[each][fit_slice] = reference.quantities[each.statistic].values
            else:
                refit_slices.append(slices)
                yield fit.case_keys | {"also": also}

    for result in runner.run(generate_refits()):
        slices = refit_slices.popleft()
        if result.exit_status:
            failed_count += 1
            continue
        for candidate, fit_slice in slices.items():
            reference_values[candidate][fit_slice] = _confirm_values(
                candidate.values[fit_slice], candidate.statistic, result
            )
    return VerifiedBatch(BatchSummary(fit_count, fit_count - failed_count), reference_values)


def _generate_fits(event: BatchCaptured) -> Iterator[_BatchedFit]:
    start = 0
    for row_count, column_count, intercept, family in zip(
        event.row_counts, event.column_counts, event.intercept_counts, event.families, strict=True
    ):
        end = start + row_count * (column_count + _EXTRA_VECTOR_COUNT)
        y, weights, offset, *columns = event.numbers[start:end].reshape(-1, row_count)
        data = {f"x{number}": column for number, column in enumerate(columns[intercept:], 1)}
        terms = [str(intercept), *data, *["offset(o)"] * bool(offset.any())]
        case_keys = {
            "data": data | {"y": y, "w": weights, "o": offset},
            "formula": f"y ~ {' + '.join(terms)}",
            "weights": None if (weights == 1).all() else "w",
            "family": family or None,
        }
        start = end + column_count
        yield _BatchedFit(case_keys, event.numbers[end:start])


@dataclass(frozen=True)
class _BatchRefitter:
    """Refits a script's models with native and statsmodels, for the statistics `names` alone."""

    names: frozenset[str]
    engines: Sequence[Engine]
    templates: dict[tuple[str, ...], Model] = field(default_factory=dict)

    def start_fit(self, fit: _BatchedFit) -> _PendingResults:
        """Submit `fit` to the engines. Return nothing if its model is invalid."""
        try:
            prepared = build_prepared_model(self._build_model(fit.case_keys))
        except Exception:  # The runner meets the same error, and counts the fit as unverified.
            return ()
        return [engine.start_fit(prepared) for engine in self.engines]

    def _build_model(self, case_keys: Mapping[str, Any]) -> Model:
        key = case_keys["formula"], case_keys["weights"], case_keys["family"]
        if key not in self.templates:
            self.templates[key] = replace(
                build_case(case_keys).models[""],
                also=self.names,
                omitted_statistics=frozenset(STATISTICS.keys() - self.names),
            )
        columns = {name: column_from_doubles(each) for name, each in case_keys["data"].items()}
        table = Table(columns, len(columns["y"]), has_decimal_literals=False)
        return replace(self.templates[key], data=table)


def _find_matching_reference(
    fit: _BatchedFit, pending: _PendingResults, script_values: Sequence[tuple[str, FloatArray]]
) -> ReferenceResult | None:
    """Return native's result if `fit` and `script_values` are all defined and all agree."""
    try:
        reference, statsmodels_result = (get_result() for get_result in pending)
    except Exception:  # as in `start_fit`
        return None
    assert isinstance(reference, ReferenceResult)
    rows = []  # each has the values of the script, of native and of statsmodels
    for name, values in [("coefficients", fit.coefficients), *script_values]:
        if (exact := reference.quantities.get(name)) is None or exact.undefined_reason:
            return None
        rows.append((values, exact.values, statsmodels_result.quantities[name].values))
    if any(len({*map(len, row)}) > 1 for row in rows):
        return None
    by_engine = np.hstack(rows)
    is_match = check_agreement(by_engine, by_engine[[1, 2, 0]]).is_match
    return reference if is_match.all() else None


def _confirm_values(values: FloatArray, statistic: str, result: CaseResult) -> FloatArray:
    """Return the reference value for each of `values` that matches it, and NaN for the rest."""
    fit, confirmed = result.fits[0], np.full(len(values), np.nan)
    if not all(
        statistic in engine_result.quantities for engine_result in fit.engine_results.values()
    ):
        return confirmed
    reference = fit.reference.quantities[statistic]
    indices = np.arange(len(reference.values))
    # R's table of coefficients has no row for an aliased one.
    indices = indices if len(indices) == len(values) else indices[~np.isnan(reference.values)]
    if len(indices) != len(values):
        return confirmed
    is_match = match_reference_values(
        reference, indices, values, lambda: fit.engine_results["r"].as_printed
    )
    return np.where(is_match, reference.values[indices], confirmed)

"""Builds the cases for one fit, from its data, the script's requests and the script's values.

R reports that a printed number is some statistic, given certain case keys. That candidate match is
confirmed if the statistic, with those keys, has the script's value. An option that is misread or
unsupported therefore leaves a result as `r_only`: it can neither pass nor raise a false alarm.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from harness.casefile.reader import build_case
from harness.casefile.references import TABLE_KEYS
from harness.data.codec import column_from_json
from harness.data.r_formatting import generate_unique_name
from harness.data.table import FloatArray, IntArray, Mask
from harness.engines.protocol import NATIVE_ENGINE_NAME, EngineResult, ReferenceResult
from harness.errors import HarnessError, InvalidInputError
from harness.formula.prepare import PreparedModel, build_prepared_model
from harness.importer.captured_fits import (
    CandidateMatch,
    CapturedFit,
    CapturedRows,
    CaseRequest,
    parse_new_rows,
)
from harness.importer.fit_translator import FitTranslator
from harness.importer.registry import FIT_IMPORTERS, CaseKeys, FitImporter
from harness.models.case import DEFAULT_LEVEL
from harness.runner.r_version import bind_r_version
from harness.runner.runner import Runner
from harness.statistics.agreement import check_agreement, is_rounding_difference
from harness.statistics.catalogue import STATISTICS
from harness.statistics.definition import Axis
from harness.statistics.quantity import Quantities, ReferenceQuantity, find_label_indices

_MAX_EXPECTED_ROWS = 100  # keeps the case file readable; all rows are still confirmed


@dataclass(frozen=True)
class ConfirmedMatch:
    """The elements of a candidate match whose reference values equal the script's."""

    candidate: CandidateMatch
    values: Mapping[str | int, float]  # by the case's label, or by index
    is_complete: bool
    reference_values: FloatArray  # one for each candidate value; NaN if unconfirmed
    importer: FitImporter


@dataclass
class CaseDraft:
    """The keys of a case, and the matches that it verifies."""

    case_keys: CaseKeys
    confirmed_matches: list[ConfirmedMatch]


@dataclass
class _TrialCase:
    """A case that has been prepared in memory, and not yet written."""

    keys: CaseKeys
    prepared: PreparedModel
    notes: list[str]
    runner: Runner
    importer: FitImporter

    def _fit_with_engine(self, engine_name: str) -> EngineResult:
        engine = next(each for each in self.runner.builtin_engines if each.name == engine_name)
        return engine.start_fit(self.prepared)()

    @cached_property
    def reference(self) -> ReferenceResult:
        result = self._fit_with_engine(NATIVE_ENGINE_NAME)
        assert isinstance(result, ReferenceResult)
        return result

    @cached_property
    def as_printed(self) -> Quantities:
        return self._fit_with_engine("r").as_printed if self.importer.stops_early else {}

    def match_values(self, name: str, indices: Any, values: FloatArray) -> Mask:
        return match_reference_values(
            self.reference.quantities[name], indices, values, lambda: self.as_printed
        )


def match_reference_values(
    reference: ReferenceQuantity,
    indices: Any,
    values: FloatArray,
    as_printed: Callable[[], Quantities],
) -> Mask:
    """Return a mask of the `values` that match `reference` at `indices`.

    A value also matches if it is that of R's default fit, which `as_printed` computes on demand.
    """
    bounds = np.broadcast_to(reference.rounding_error, reference.values.shape)[indices]
    is_match = check_agreement(values, reference.values[indices], bounds).is_match
    if not is_match.all():
        is_match |= is_rounding_difference(values, reference.values[indices], bounds)
    if not is_match.all() and (printed := as_printed().get(reference.statistic.name)):
        is_match |= check_agreement(values, printed.align_steps_to(reference)[0][indices]).is_match
    return np.asarray(
        is_match & ~np.broadcast_to(reference.undefined_mask, reference.values.shape)[indices]
    )


def _convert_to_arrays(keys: CaseKeys) -> CaseKeys:
    """Return `keys` with each column of floats as an array, which is not parsed cell by cell."""
    factors = keys.get("factors") or {}
    return keys | {
        key: {
            name: cells if name in factors or {*map(type, cells)} != {float} else np.array(cells)
            for name, cells in keys[key].items()
        }
        for key in keys.keys() & TABLE_KEYS
    }


def _list_step_indices(step_count: int, reference: ReferenceQuantity) -> IntArray:
    """Return the indices of `step_count` steps of a path, with -1 past the end of `reference`."""
    indices = np.arange(step_count)
    return np.where(indices < len(reference.values), indices, -1)


def _label_steps(values: Mapping[str | int, float], axis: Axis) -> dict[str, float]:
    """Return `values` with each index replaced by its step's label, such as "size 1"."""
    return {
        key if isinstance(key, str) else f"{axis.step_name} {key + 1}": value
        for key, value in values.items()
    }


@dataclass
class CaseDraftBuilder:
    """Builds the case drafts for `fit`.

    Attributes:
        notes: Remarks on how the fit was translated.
        undefined_reasons: For each candidate whose statistic is undefined, the reason.
    """

    fit: CapturedFit
    get_fit_by_id: Callable[[int], CapturedFit]
    runner: Runner
    notes: list[str] = field(default_factory=list)
    undefined_reasons: dict[CandidateMatch, str] = field(default_factory=dict)

    def build_drafts(self, candidates: Sequence[CandidateMatch]) -> list[CaseDraft]:
        """Return the fewest drafts, and at least one, that hold each confirmed one of `candidates`.

        Raises:
            InvalidInputError: No case can represent the fit, or its kind has no importer.
        """
        groups: list[tuple[CaseRequest, list[ConfirmedMatch], _TrialCase]] = []
        for request, group_candidates in self._group_by_request(candidates):
            try:
                trial = self._build_trial_case(request, group_candidates)
                confirmed = list(
                    filter(None, (self._confirm_match(each, trial) for each in group_candidates))
                )
            except HarnessError as error:
                if group_candidates[0].request:
                    self.notes.append(
                        f"{group_candidates[0].statistic} is left out: {error.message}"
                    )
                continue
            if confirmed and not self._merge_into_group(groups, request, confirmed):
                groups.append((request, confirmed, trial))
        base_request = CaseRequest(kind=self.fit.kind_name)
        groups = groups or [(base_request, [], self._build_trial_case(base_request, []))]
        return [self._build_draft(trial, confirmed) for _, confirmed, trial in groups]

    def _group_by_request(
        self, candidates: Sequence[CandidateMatch]
    ) -> Iterator[tuple[CaseRequest, list[CandidateMatch]]]:
        importer = FIT_IMPORTERS.get_handler_by_name(self.fit.kind_name)

        def build_request(candidate: CandidateMatch) -> CaseRequest:
            return candidate.request | {
                "kind": importer.select_kind_name(self.fit, candidate.statistic)
            }

        remaining = [candidate for candidate in candidates if candidate.statistic in STATISTICS]
        while remaining:
            request = build_request(remaining[0])
            yield (
                request,
                [candidate for candidate in remaining if build_request(candidate) == request],
            )
            remaining = [
                candidate for candidate in remaining if build_request(candidate) != request
            ]

    def _merge_into_group(
        self,
        groups: list[tuple[CaseRequest, list[ConfirmedMatch], _TrialCase]],
        request: CaseRequest,
        new_matches: list[ConfirmedMatch],
    ) -> bool:
        """Add `new_matches` to the first group compatible with `request`; return whether any is."""
        for index, (keys, confirmed, _) in enumerate(groups):
            if all(keys.get(key, value) == value for key, value in request.items()):
                candidates = [each.candidate for each in confirmed + new_matches]
                with suppress(HarnessError):
                    trial = self._build_trial_case(keys | request, candidates)
                    # New rows may have changed how a variable is stored, and so its labels.
                    reconfirmed = list(
                        filter(None, (self._confirm_match(each, trial) for each in candidates))
                    )
                    if len(reconfirmed) == len(candidates):
                        groups[index] = (keys | request, reconfirmed, trial)
                        return True
        return False

    def _build_trial_case(
        self, request: CaseRequest, candidates: Sequence[CandidateMatch]
    ) -> _TrialCase:
        importer = FIT_IMPORTERS.get_handler_by_name(request["kind"])

        def translate_fit(*, keeps_code: bool) -> _TrialCase:
            translator = FitTranslator(self.fit, dict(self._generate_new_rows(request)), keeps_code)
            keys = self._add_option_keys(translator.build_case_keys(), request, importer)
            model = (
                build_case(_convert_to_arrays(keys))
                .models[""]
                .with_statistics(candidate.statistic for candidate in candidates)
            )
            prepared = build_prepared_model(bind_r_version(model, self.runner.r_engines[0]))
            return _TrialCase(keys, prepared, translator.notes, self.runner, importer)

        try:
            return translate_fit(keeps_code=True)
        except InvalidInputError:
            # A raw column may be unusable (infinite, say) where the terms made from it are not.
            return translate_fit(keeps_code=False)

    def _generate_new_rows(self, request: CaseRequest) -> Iterator[tuple[str, CapturedRows]]:
        if "test" in request:
            description, scored, observed = request["test"]
            rows, response = (
                parse_new_rows(description).take(np.array(scored)),
                column_from_json(observed),
            )
            name = self.fit.variables[0].code.strip("`")
            raw = rows.raw_table.with_columns({name: response})
            yield "test", CapturedRows(raw, {0: response, **rows.computed_variables}, rows.offset)
        if new_rows := request.get("predict"):
            yield "predict", parse_new_rows(new_rows)
        elif "predict" in request:
            rows = self.fit.training.take(self.fit.fitted_row_indices)
            yield (
                "predict",
                replace(
                    rows, computed_variables={i: c for i, c in rows.computed_variables.items() if i}
                ),
            )

    def _add_option_keys(
        self, keys: CaseKeys, request: CaseRequest, importer: FitImporter
    ) -> CaseKeys:
        keys |= importer.build_model_keys(self.fit)
        if model_settings := request.get("model_settings"):
            request_keys = importer.build_request_keys(self.fit, model_settings)
            added_columns = request_keys.pop("data", {}).items()
            keys["data"] |= {name: each for name, each in added_columns if name not in keys["data"]}
            keys |= request_keys
        if (level := request.get("level", DEFAULT_LEVEL)) != DEFAULT_LEVEL:
            keys["level"] = level
        if folds := request.get("folds"):
            if (limit := importer.max_fold_count) and max(folds) > limit:
                raise InvalidInputError(
                    f"a {request['kind']} is refitted for {limit} folds at most, not {max(folds):g}"
                )
            keys["folds"] = list(folds)
        if vcov := request.get("vcov"):
            settings = {"type": vcov.type_name, "lag": vcov.lag, "prewhite": vcov.prewhite}
            keys["vcov"] = {key: value for key, value in settings.items() if value is not None}
            if clusters := list(vcov.clusters):
                name = keys["vcov"]["cluster"] = generate_unique_name("cluster", keys["data"])
                keys["data"][name] = self._expand_to_all_rows(clusters)
        if "versus" in request:
            other = FitTranslator(self.get_fit_by_id(request["versus"]), {}).build_case_keys()
            keys["versus"], keys["data"] = other["formula"], other["data"] | keys["data"]
            keys["factors"] = (other["factors"] or {}) | (keys["factors"] or {}) or None
        return keys

    def _expand_to_all_rows(self, values: list[float]) -> list[float]:
        """Return `values`, which cover all rows or the fitted ones, with one for every row."""
        if len(values) != len(used := self.fit.fitted_row_indices):
            return values
        expanded = np.zeros(self.fit.training.raw_table.row_count)
        expanded[used] = values
        return list(expanded.tolist())

    def _confirm_match(self, candidate: CandidateMatch, trial: _TrialCase) -> ConfirmedMatch | None:
        reference = trial.reference.quantities.get(candidate.statistic)
        if reference is not None and reference.undefined_reason:
            self.undefined_reasons[candidate] = reference.undefined_reason
        if reference is None or reference.is_undefined:
            return None
        case_names = dict(
            zip(self.fit.coefficient_names, trial.prepared.design.names, strict=False)
        )
        indices = find_label_indices(
            (case_names.get(label, label) for label in candidate.labels), reference.labels
        )
        if len(candidate.values) == len(reference.values) and (
            not len(indices) or indices.min() < 0
        ):
            indices = np.arange(len(reference.values))
        if reference.statistic.axis.step_name and not reference.labels:
            indices = _list_step_indices(len(candidate.values), reference)
        if len(indices) != len(candidate.values):
            return None
        matched_indices = np.array(candidate.indices)
        if reference.statistic.axis in (Axis.ROW, Axis.NEW_ROW):
            # One row can match by chance, so all rows must match.
            if not trial.match_values(candidate.statistic, indices, candidate.values)[
                ~np.isnan(candidate.values)
            ].all():
                return None
        else:
            matched_indices = matched_indices[indices[matched_indices] >= 0]
            matched_indices = matched_indices[
                trial.match_values(
                    candidate.statistic, indices[matched_indices], candidate.values[matched_indices]
                )
            ]
        is_complete = len(matched_indices) == len(candidate.indices)
        if not len(matched_indices) or (candidate.transformation and not is_complete):
            return None
        names = [
            reference.labels[i] if reference.labels else i
            for i in indices[matched_indices].tolist()
        ]
        values = dict(zip(names, candidate.values[matched_indices].tolist(), strict=True))
        reference_values = np.full(len(candidate.values), np.nan)
        reference_values[matched_indices] = reference.values[indices[matched_indices]]
        return ConfirmedMatch(candidate, values, is_complete, reference_values, trial.importer)

    def _build_draft(self, trial: _TrialCase, confirmed: list[ConfirmedMatch]) -> CaseDraft:
        expect = self._build_expectations(trial)
        for each in confirmed:
            name, statistic = each.candidate.statistic, STATISTICS[each.candidate.statistic]
            if np.isinf([*each.values.values()]).any():
                continue  # `expect` takes finite numbers, and a one-sided interval has an open end.
            if statistic.axis is Axis.PAIR or statistic.axis.step_name:
                pairs = expect.get(name, {}) | _label_steps(each.values, statistic.axis)
                expect[name] = dict(islice(pairs.items(), _MAX_EXPECTED_ROWS))
            elif statistic.is_named:
                expect[name] = {**expect.get(name, {}), **each.values}
            elif statistic.axis is Axis.NONE:
                expect[name] = each.values[0]
            elif not each.candidate.transformation:
                count = min(max(each.candidate.indices) + 1, _MAX_EXPECTED_ROWS)
                expect[name] = max(
                    expect.get(name, []), each.candidate.values[:count].tolist(), key=len
                )
        notes = trial.notes + self.fit.notes
        if self.fit.terms != sorted(self.fit.terms, key=len):
            notes.append("interactions follow the main effects, which changes anova_ss")
        self.notes += [note for note in notes if note not in self.notes]
        about = f"In this case, {'; '.join(notes)}." if notes else None
        canonical_keys = trial.importer.build_canonical_keys(trial.prepared.model.spec)
        keys = {"about": about, **canonical_keys, "expect": expect}
        return CaseDraft(trial.keys | keys, confirmed)

    def _build_expectations(self, trial: _TrialCase) -> CaseKeys:
        """Return the script's own values for `expect`, unfiltered so that a wrong capture fails."""
        names, expect = trial.prepared.design.names, {}
        if (count := len(self.fit.coefficient_names)) != len(names):
            raise InvalidInputError(f"R fitted {count} columns, but its formula gives {len(names)}")
        for name, values in self.fit.results.items():
            reference = trial.reference.quantities.get(name)
            if reference is None or reference.is_undefined:
                continue
            axis, shared = reference.statistic.axis, slice(min(len(values), len(reference.values)))
            is_kept = ~np.broadcast_to(reference.undefined_mask, reference.values.shape)[shared]
            if not self.fit.has_default_convergence:
                is_kept = trial.match_values(name, shared, np.array(values)[shared])
            if is_kept.any():
                keys = names if reference.labels else range(len(values))
                kept = {keys[index]: values[index] for index in np.flatnonzero(is_kept).tolist()}
                expect[name] = values[0] if axis is Axis.NONE else _label_steps(kept, axis)
        if not self.fit.has_default_convergence:
            self.notes.append(
                "the script controls the fit's iterations, and the case is the converged fit"
            )
        return expect

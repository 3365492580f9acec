"""Combines the comparison, the expectations and the diagnosis of one model."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from harness.comparison.compare import Comparison, compare_with_reference
from harness.comparison.expectations import check_expectation, select_expectations
from harness.comparison.external_statistics import describe_matrix_difference
from harness.comparison.optimum import check_common_optimum, check_fit_reproduced
from harness.comparison.r_defaults import (
    R_DEFAULT_CAUSE,
    describe_r_default_differences,
    describe_r_default_matches,
    explain_r_default_match,
    find_matching_r_default,
)
from harness.comparison.references import (
    CompareFunction,
    Reference,
    ReferenceOrigin,
    assign_native_reference,
    choose_references,
    describe_reference,
    mask_absorbed_terms,
)
from harness.comparison.results import Cause, Difference, FitResult
from harness.comparison.rules import ComparisonRules
from harness.diagnosis.reference_fit import ReferenceFit
from harness.engines.protocol import NATIVE_ENGINE_NAME, EngineResult, ReferenceResult, is_r_engine
from harness.formula.overlap import has_fitted_test_rows
from harness.formula.prepare import PreparedModel
from harness.models.case import Case
from harness.statistics.agreement import check_agreement, count_correct_digits
from harness.statistics.model_matrix import MODEL_MATRIX
lazy from harness.diagnosis import RerunFunction, diagnose_differences


class _Group(NamedTuple):
    """The engines that share a reference, and their comparison with it."""

    reference: Reference
    results: dict[str, EngineResult]
    comparison: Comparison


def compare_results(
    case: Case,
    prepared: PreparedModel,
    engine_results: Mapping[str, EngineResult],
    rules: ComparisonRules,
    rerun: RerunFunction,
) -> FitResult:
    """Compare `engine_results` under `rules`, check the case's `expect`, and find causes.

    `rerun` fits another model with an external engine, to confirm a cause.

    Raises:
        VerificationError: The built-in engines converged to different optima, or nothing differs
            but rounding kept R from reproducing the fit.
    """
    fit = FitResult(
        prepared.model.label, engine_results, has_fitted_test_rows=has_fitted_test_rows(prepared)
    )
    native, results = (
        fit.reference,
        {e: each for e, each in engine_results.items() if e != NATIVE_ENGINE_NAME},
    )
    r_results = [result for engine, result in results.items() if is_r_engine(engine)]

    def compare_group(
        reference: ReferenceResult, members: Mapping[str, EngineResult]
    ) -> Comparison:
        return compare_with_reference(reference, members, rules, r_results)

    compare_groups = partial(_compare_groups, compare_group, results)
    groups = compare_groups(assign_native_reference(native, results))
    if any(each.comparison.differences or each.comparison.near_misses for each in groups):
        check_common_optimum(prepared, native, engine_results)
        groups = compare_groups(choose_references(prepared, native, results, rules, compare_group))
    notes = [
        *prepared.notes,
        *(note for each in engine_results.values() for note in each.notes),
    ]
    notes += (note for group in groups for note in group.comparison.notes)
    notes += (describe_reference(g.reference, native, list(g.results)) for g in groups)
    for group in groups:
        notes += describe_r_default_differences(prepared, group.reference.result, group.results)
    missed, printed_matches = [], []
    for difference in _check_expectations(case, prepared, native, groups, rules):
        if (printed := find_matching_r_default(difference, native, engine_results)) is not None:
            printed_matches.append((difference, printed))
        else:
            missed.append(difference)
    notes += describe_r_default_matches(printed_matches, prepared, native, engine_results)
    differences = [
        explain_r_default_match(difference, prepared, engine_results)
        for group in groups
        for difference in _diagnose(prepared, group, rerun)
    ]
    if missed:
        differences += diagnose_differences(ReferenceFit(prepared, native), {}, missed, (), rerun)
    if all(difference.known for difference in differences):
        for group in groups:
            check_fit_reproduced(group.comparison)
    return replace(
        fit,
        differences=tuple(map(_explain_tolerance_miss, differences)),
        compared_count=sum(group.comparison.compared_count for group in groups),
        coverage={e: each for group in groups for e, each in group.comparison.coverage.items()},
        notes=tuple(dict.fromkeys(filter(None, notes))),
        references={
            engine: mask_absorbed_terms(result, group.reference.result)
            for group in groups
            for engine, result in group.results.items()
            if group.reference.origin is not ReferenceOrigin.PRINTED_BY_R
        },
        tolerances={key: rule.tolerance for key, rule in rules.items() if rule.tolerance},
    )


def _compare_groups(
    compare_group: CompareFunction,
    results: Mapping[str, EngineResult],
    references: Mapping[str, Reference],
) -> list[_Group]:
    members: dict[Reference, dict[str, EngineResult]] = {}
    for engine, reference in references.items():
        members.setdefault(reference, {})[engine] = results[engine]
    return [
        _Group(each, group_results, compare_group(each.result, group_results))
        for each, group_results in members.items()
    ]


def _check_expectations(
    case: Case,
    prepared: PreparedModel,
    native: ReferenceResult,
    groups: list[_Group],
    rules: ComparisonRules,
) -> Iterator[Difference]:
    """An expected value may be that of any aliasing which some engine chose."""
    native_results = {
        engine: result
        for group in groups
        if group.reference.origin is ReferenceOrigin.NATIVE
        for engine, result in group.results.items()
    }
    realiased = [
        group
        for group in groups
        if group.reference.origin
        in (
            ReferenceOrigin.OTHER_ALIASING,
            ReferenceOrigin.OTHER_R_VERSION,
            ReferenceOrigin.SHIFTED_MEAN,
        )
    ]
    for expectation in select_expectations(case, prepared):
        check = partial(check_expectation, expectation, prepared)
        if (difference := check(native, native_results, rules)) and all(
            check(group.reference.result, group.results, rules) for group in realiased
        ):
            yield difference


def _diagnose(prepared: PreparedModel, group: _Group, rerun: RerunFunction) -> Iterator[Difference]:
    differences = [_explain_matrix_difference(each, group) for each in group.comparison.differences]
    if differences or group.comparison.near_misses:
        reference = group.reference.result
        for result in group.results.values():
            reference = mask_absorbed_terms(result, reference)
        fit = ReferenceFit(prepared, reference)
        yield from diagnose_differences(
            fit, group.results, differences, group.comparison.near_misses, rerun
        )


def _explain_matrix_difference(difference: Difference, group: _Group) -> Difference:
    if difference.statistic != MODEL_MATRIX.name:
        return difference
    faults = {
        e: describe_matrix_difference(group.results[e], group.reference.result)
        for e in difference.off
    }
    return replace(difference, causes=tuple(Cause(f"{e} {text}", e) for e, text in faults.items()))


def _explain_tolerance_miss(difference: Difference) -> Difference:
    """A value that misses only a user's tight tolerance is inexact, rather than mistaken."""
    if not difference.tolerance or any(
        cause.rule_names or cause.name == R_DEFAULT_CAUSE for cause in difference.causes
    ):
        return difference
    (engine,) = difference.off
    actual, exact = difference.values[engine], difference.values[NATIVE_ENGINE_NAME]
    if actual is None or exact is None or not check_agreement(actual, exact).is_match:
        return difference
    if difference.rounding_bound_ratio <= 1:
        explanation = (
            "by no more than rounding can cause on this data: the tolerance may be too tight"
        )
    else:
        explanation = "by more than rounding explains"
    digit_count = int(count_correct_digits(actual, exact))
    text = f"{engine} keeps {digit_count} digits, and is off {explanation}"
    return replace(difference, causes=(Cause(text, engine),))

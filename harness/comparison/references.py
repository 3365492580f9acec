"""Chooses the reference that each engine is compared with.

It is the native result, unless the engine matches another valid fit better: one that decides a
column at lm's tolerance the other way, one in which absorbed terms come first, or what R prints.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from itertools import groupby, islice

import numpy as np

from harness.comparison.alternative_references import (
    generate_alternative_aliasing_fits,
    generate_r_default_references,
    generate_r_version_fits,
    generate_shifted_mean_fits,
)
from harness.comparison.compare import Comparison
from harness.comparison.outcomes import define_exact_only_values, find_absorbed
from harness.comparison.rules import ComparisonRules
from harness.engines.native.engine import fit_native
from harness.engines.protocol import EngineResult, ReferenceResult, format_engine_name, is_r_engine
from harness.errors import format_list
from harness.formula.prepare import PreparedModel
from harness.statistics.definition import Axis
from harness.statistics.pairs import extract_lower_triangle

type CompareFunction = Callable[[ReferenceResult, Mapping[str, EngineResult]], Comparison]


class ReferenceOrigin(Enum):
    """Where a reference's values come from."""

    NATIVE = auto()
    OTHER_ALIASING = auto()
    OTHER_R_VERSION = auto()
    SHIFTED_MEAN = auto()
    ABSORBED_FIRST = auto()
    PRINTED_BY_R = auto()


_OTHER_DEFINITIONS = (ReferenceOrigin.OTHER_R_VERSION, ReferenceOrigin.SHIFTED_MEAN)


@dataclass(frozen=True, eq=False)
class Reference:
    """Values with which engines are compared."""

    result: ReferenceResult
    origin: ReferenceOrigin = ReferenceOrigin.NATIVE


def assign_native_reference(
    native: ReferenceResult, results: Mapping[str, EngineResult]
) -> dict[str, Reference]:
    """Return the native reference for each engine of `results`, shared wherever it is the same."""
    builtin = external = Reference(native)
    has_external = any(result.is_external for result in results.values())
    if has_external and (defined := define_exact_only_values(native)) is not native:
        external = Reference(defined)
    return {
        # An engine that absorbs terms is diagnosed on its own.
        engine: replace(external) if each.absorbed else external if each.is_external else builtin
        for engine, each in results.items()
    }


def choose_references(
    prepared: PreparedModel,
    native: ReferenceResult,
    results: Mapping[str, EngineResult],
    rules: ComparisonRules,
    compare: CompareFunction,
) -> dict[str, Reference]:
    """Return, for each engine of `results`, the valid reference with the fewest differences."""
    realiased = [
        # A statistic that only external engines give is the same whichever columns are kept.
        Reference(
            replace(each, quantities={**native.quantities, **each.quantities}),
            ReferenceOrigin.OTHER_ALIASING,
        )
        for each in generate_alternative_aliasing_fits(prepared, native, results)
    ]
    chosen = assign_native_reference(native, results)
    for engine, result in results.items():
        count_faults = partial(_count_faults, compare, {engine: result})
        candidates = [chosen[engine], *realiased]
        if is_r_engine(engine):
            fits = generate_r_version_fits(prepared, result.version)
            candidates += (Reference(each, ReferenceOrigin.OTHER_R_VERSION) for each in fits)
            if all(count_faults(each)[0] for each in candidates):
                shifted = (
                    Reference(each, ReferenceOrigin.SHIFTED_MEAN)
                    for each in generate_shifted_mean_fits(prepared)
                )
                candidates += islice((each for each in shifted if not count_faults(each)[0]), 1)
        if result.is_external:
            exact = chosen[engine].result
            candidates += _fit_absorbed_first(prepared, exact, result)
            same_definition = {
                name: each
                for name, each in results.items()
                if chosen[name].origin not in _OTHER_DEFINITIONS
            }
            printed = _list_printed_references(exact, same_definition, engine, rules)
            candidates += (each for each in printed if not count_faults(each)[0])
        if len(candidates) > 1:
            chosen[engine] = min(candidates, key=count_faults)
    return chosen


def _count_faults(
    compare: CompareFunction, results: Mapping[str, EngineResult], reference: Reference
) -> tuple[int, int, int]:
    comparison = compare(reference.result, results)
    element_count = sum(len(each.indices) for each in comparison.differences)
    return len(comparison.differences), len(comparison.near_misses), element_count


def _list_printed_references(
    exact: ReferenceResult, results: Mapping[str, EngineResult], engine: str, rules: ComparisonRules
) -> Iterator[Reference]:
    """A user's tolerance is against the exact value, so a statistic under one keeps that."""
    names = (name for (owner, name), rule in rules.items() if owner == engine and rule.tolerance)
    kept = {name: exact.quantities[name] for name in names if name in exact.quantities}
    for printed in generate_r_default_references(exact, results):
        yield Reference(
            replace(printed, quantities={**printed.quantities, **kept}),
            ReferenceOrigin.PRINTED_BY_R,
        )


def _fit_absorbed_first(
    prepared: PreparedModel, exact: ReferenceResult, result: EngineResult
) -> Iterator[Reference]:
    """Yield the fit in which a column collinear with the absorbed terms is the aliased one.

    `lm` aliases the last such column, which may be an absorbed one.
    """
    design, absorbed = prepared.design, result.absorbed.get(Axis.COEFFICIENT, frozenset())
    if absorbed.isdisjoint(exact.aliased):
        return
    columns = range(design.has_intercept, len(design.names))
    by_term = (list(group) for _, group in groupby(columns, design.column_terms.__getitem__))
    terms = sorted(
        zip(by_term, design.term_components, strict=True),
        key=lambda t: design.names[t[0][0]] not in absorbed,
    )
    order = [*range(design.has_intercept), *(column for group, _ in terms for column in group)]
    reordered = replace(
        design,
        names=tuple(design.names[column] for column in order),
        column_terms=tuple(design.column_terms[column] for column in order),
        term_components=[parts for _, parts in terms],
    )
    axes = (Axis.COEFFICIENT, Axis.PAIR)
    names = [name for name, each in result.quantities.items() if each.statistic.axis in axes]
    model = replace(
        prepared.model,
        test=None,
        folds=None,
        predict=None,
        versus=None,
        spec=prepared.model.spec.drop_column_settings(),
        also=frozenset(names),
    )
    refit = define_exact_only_values(
        fit_native(PreparedModel(model, prepared.terms, reordered, clusters=prepared.clusters))
    )
    inverse = np.argsort(order)
    pair_indices = np.zeros((len(order), len(order)), int)
    pair_indices[np.triu_indices(len(order), 1)] = range(len(order) * (len(order) - 1) // 2)
    orders = {
        Axis.COEFFICIENT: inverse,
        Axis.PAIR: extract_lower_triangle(
            (pair_indices + pair_indices.T)[np.ix_(inverse, inverse)]
        ),
    }
    quantities = dict(exact.quantities)
    for name in names:
        quantity = quantities[name]
        quantities[name] = refit.quantities[name].reorder(
            orders[quantity.statistic.axis], quantity.labels
        )
    yield Reference(
        replace(exact, quantities=quantities, aliased=refit.aliased), ReferenceOrigin.ABSORBED_FIRST
    )


def mask_absorbed_terms(result: EngineResult, reference: ReferenceResult) -> ReferenceResult:
    """Return `reference` with the values that `result` absorbs and omits marked as undefined.

    Diagnosis and reports use it, so that they do not take such a value for a missing one.
    """
    quantities = dict(reference.quantities)
    for name, actual in result.quantities.items() if result.absorbed else ():
        quantity = quantities[name]
        is_omitted = find_absorbed(result, quantity) & np.isnan(actual.align_to(quantity)[0])
        if is_omitted.any() and not quantity.is_undefined:
            reason = quantity.undefined_reason or "the engine absorbs it"
            quantities[name] = replace(
                quantity,
                undefined_reason=reason,
                undefined_mask=is_omitted | quantity.undefined_mask,
            )
    return replace(reference, quantities=quantities) if result.absorbed else reference


def describe_reference(reference: Reference, native: ReferenceResult, engines: list[str]) -> str:
    """Return a note on why `engines` are compared with `reference`; empty for the native one."""
    subject = format_list(map(format_engine_name, engines))
    native_aliased, aliased = set(native.aliased), set(reference.result.aliased)
    match reference.origin:
        case ReferenceOrigin.NATIVE:
            return ""
        case ReferenceOrigin.OTHER_ALIASING:
            changes = [f"keeps {name}" for name in sorted(native_aliased - aliased)]
            changes += [f"aliases {name}" for name in sorted(aliased - native_aliased)]
            return (
                "a column lies at lm's tolerance, where rounding decides: unlike native, "
                f"{subject} {format_list(changes) or 'keeps other columns in a fold'}. Each "
                "engine is judged on the columns that it kept. To settle it, centre the column or "
                "change `tol`"
            )
        case ReferenceOrigin.OTHER_R_VERSION:
            return (
                f"{subject} defines this result differently from the first R, which the other "
                "engines follow, so it is compared with the exact values by its own definition"
            )
        case ReferenceOrigin.SHIFTED_MEAN:
            return (
                "a value equals a mean in the formula up to rounding, and the last bit of R's mean "
                f"depends on the platform: {subject} puts the value on the other side from native, "
                "and is compared with the exact fit that does so too. To settle it, write the "
                "threshold as a number"
            )
        case ReferenceOrigin.ABSORBED_FIRST:
            return (
                f"{subject} is compared with the fit that has the absorbed terms first, in which "
                f"these are aliased: {format_list(reference.result.aliased)}"
            )
        case ReferenceOrigin.PRINTED_BY_R:
            return f"{subject} matches what R prints by default, and not the exact values"

"""Compares engines' results with a reference and with each other, statistic by statistic."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, product
from typing import NamedTuple

import numpy as np

from harness.comparison.coverage import Coverage
from harness.comparison.results import Difference
from harness.comparison.rules import ComparisonRules
from harness.comparison.statistic_comparison import StatisticComparison, is_inexact
from harness.data.table import FloatArray, Mask
from harness.engines.protocol import (
    NATIVE_ENGINE_NAME,
    EngineResult,
    ReferenceResult,
    format_engine_name,
    is_r_engine,
)
from harness.errors import format_list
from harness.statistics.agreement import MAX_ABSOLUTE_GAP, SMALL_VALUE_RTOL, check_agreement
from harness.statistics.quantity import ReferenceQuantity

# Without one of these scalars, a comparison shows nothing about the fit.
_PRIMARY_STATISTICS = ("deviance", "mse", "statistic")


class LostValue(NamedTuple):
    """A value of `engine` that is not compared, because rounding left it too few digits."""

    engine: str
    statistic: str
    actual: float
    exact: float


@dataclass(frozen=True)
class Comparison:
    """The result of comparing a group of engines with one reference.

    Attributes:
        differences: The worst mismatch of each statistic.
        near_misses: External values that agree to four decimals, yet miss by more than rounding.
        compared: The number of values compared, summed over the pairs of engines.
        coverage: The outcome counts of each external engine.
        notes: The adjustments to the agreement rule that were needed.
        lost_primary_value: A primary statistic that rounding kept an R from reproducing, if any.
    """

    differences: tuple[Difference, ...]
    near_misses: tuple[Difference, ...]
    compared_count: int
    coverage: Mapping[str, Coverage]
    notes: tuple[str, ...]
    lost_primary_value: LostValue | None


def compare_with_reference(
    reference: ReferenceResult,
    results: Mapping[str, EngineResult],
    rules: ComparisonRules,
    r_results: Sequence[EngineResult] = (),
) -> Comparison:
    """Compare each engine's result with `reference`, and with the other `results`.

    Args:
        reference: The exact values.
        results: The engines to compare, by name.
        rules: The known differences and users' tolerances.
        r_results: R's results, which are valid values of an undefined statistic.
    """
    external = {engine: result for engine, result in results.items() if result.is_external}
    flagged = _flag_statistics(reference, results, rules)
    comparisons: dict[str, StatisticComparison] = {}
    compared_count = 0
    for name, quantity in reference.quantities.items():
        providers = {engine: each for engine, each in results.items() if _provides(each, quantity)}
        if name in flagged:
            own_rules = {
                e: rules[e, name] for e in [NATIVE_ENGINE_NAME, *providers] if (e, name) in rules
            }
            comparisons[name] = StatisticComparison(quantity, providers, own_rules, r_results)
            compared_count += comparisons[name].count_compared_pairs()
        elif not quantity.is_undefined:
            compared_count += len(quantity.values) * math.comb(len(providers) + 1, 2)
    differences: list[Difference] = []
    near_misses: list[Difference] = []
    for comparison in comparisons.values():
        found = list(comparison.find_differences())
        differences += found
        mismatched = {engine for difference in found for engine in difference.off}
        near_misses += comparison.find_near_misses([e for e in external if e not in mismatched])
    coverage = {
        engine: _get_coverage(engine, result, comparisons) for engine, result in external.items()
    }
    notes = tuple(_describe_adjustments(list(comparisons.values())))
    lost_primary_value = _find_lost_primary_value(comparisons, reference, results)
    return Comparison(
        tuple(differences), tuple(near_misses), compared_count, coverage, notes, lost_primary_value
    )


def find_builtin_differences(
    reference: ReferenceResult, engine: str, result: EngineResult
) -> tuple[Difference, ...]:
    """Return the differences from `reference` in the statistics that a built-in `engine` gives."""
    given = {name: each for name, each in reference.quantities.items() if name in result.quantities}
    suspects = set(_screen(result, given, lambda *sides: ~check_agreement(*sides).is_match))
    comparisons = (
        StatisticComparison(quantity, {engine: result}, {}, ())
        for name, quantity in given.items()
        if name in suspects and not quantity.is_undefined
    )
    return tuple(chain.from_iterable(each.find_differences() for each in comparisons))


def _provides(result: EngineResult, reference: ReferenceQuantity) -> bool:
    """A built-in engine must give every statistic that the model asks for."""
    is_optional = result.is_external or reference.is_external_only
    return not is_optional or reference.statistic.name in result.quantities


def _flag_statistics(
    reference: ReferenceResult, results: Mapping[str, EngineResult], rules: ComparisonRules
) -> set[str]:
    """Return the statistics in which some value is not plainly a match."""
    defined = {name: each for name, each in reference.quantities.items() if not each.is_undefined}
    flagged = {name for name, each in defined.items() if each.undefined_reason}
    flagged.update(name for (e, name), rule in rules.items() if rule.tolerance and e in results)
    for result in results.values():
        if result.is_external:
            flagged.update(
                name for name in result.quantities if result.absorbed or name not in defined
            )
        flagged.update(
            _screen(result, defined, is_inexact if result.is_external else _may_disagree)
        )
    return flagged


def _may_disagree(values: FloatArray, exact: FloatArray) -> Mask:
    """Any two values nearer than this to the exact one agree with each other to four decimals."""
    return is_inexact(
        values, exact, 0.4 * np.minimum(SMALL_VALUE_RTOL * np.abs(exact), MAX_ABSOLUTE_GAP)
    )


def _screen(
    result: EngineResult,
    expected: Mapping[str, ReferenceQuantity],
    is_suspect: Callable[[FloatArray, FloatArray], Mask],
) -> Iterator[str]:
    """Yield the statistics with a suspect value, in one pass over all of `result`'s values."""
    names = []
    for name, quantity in expected.items():
        actual = result.quantities.get(name)
        if actual is not None and actual.has_layout_of(quantity):
            names.append(name)
        elif _provides(result, quantity):
            yield name
    if names:
        sides = ([each[name].values for name in names] for each in (result.quantities, expected))
        if (suspects := is_suspect(*map(np.concatenate, sides))).any():
            ends = np.cumsum([len(expected[name].values) for name in names])
            indices = dict.fromkeys(ends.searchsorted(suspects.nonzero()[0], "right").tolist())
            yield from (names[index] for index in indices)


def _get_coverage(
    engine: str, result: EngineResult, comparisons: Mapping[str, StatisticComparison]
) -> Coverage:
    counts = {
        name: comparisons[name].count_compared(engine) if name in comparisons else len(each.values)
        for name, each in result.quantities.items()
    }
    flagged = (comparisons[name] for name in result.quantities if name in comparisons)
    skipped = chain(*(each.list_skipped(engine) for each in flagged), result.inapplicable)
    return Coverage({name: count for name, count in counts.items() if count}, tuple(skipped))


def _find_lost_primary_value(
    comparisons: Mapping[str, StatisticComparison],
    reference: ReferenceResult,
    results: Mapping[str, EngineResult],
) -> LostValue | None:
    """Return the first primary statistic whose value an R in `results` lost, by 0.00005 or more.

    A smaller gap is that of a value near zero, such as the MSE of an almost perfect fit.
    """
    names = [name for name in _PRIMARY_STATISTICS if name in comparisons]
    for engine, name in product(filter(is_r_engine, results), names):
        if comparisons[name].has_lost_digits(engine):
            actual, exact = (float(each.quantities[name]) for each in (results[engine], reference))
            if not abs(actual - exact) < MAX_ABSOLUTE_GAP:
                return LostValue(engine, name, actual, exact)
    return None


def _describe_adjustments(comparisons: Sequence[StatisticComparison]) -> Iterator[str]:
    if guarded := [each.name for each in comparisons if each.has_used_large_value_rule]:
        yield f"the guard for huge values (10 digits) was used for {format_list(guarded)}"
    for engine in dict.fromkeys(
        engine for each in comparisons for engine in each.min_correct_digits
    ):
        kept = {
            each.name: each.min_correct_digits[engine]
            for each in comparisons
            if engine in each.min_correct_digits
        }
        is_skipped = any(each.has_lost_digits(engine) for each in comparisons)
        yield (
            f"lost digits: {format_engine_name(engine)} misses four decimals in "
            f"{format_list(kept)}, but by no more than rounding can cause on this data, and keeps "
            f"{int(min(kept.values()))} significant digits"
            + ". A value with fewer than six is not compared"
            * is_skipped
        )

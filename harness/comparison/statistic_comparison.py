"""Aligns the engines' values of one statistic, and summarises their outcomes as differences."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations, zip_longest

import numpy as np

from harness.comparison.outcomes import (
    ReferenceElements,
    ValueOutcome,
    ValueOutcomes,
    classify_builtin_values,
    classify_external_values,
    find_absorbed,
)
from harness.comparison.results import Cause, Difference
from harness.comparison.rules import ComparisonRule
from harness.data.table import FloatArray, Mask
from harness.engines.protocol import NATIVE_ENGINE_NAME, EngineResult, SkippedValues
from harness.errors import format_list
from harness.statistics.agreement import Agreement, Tolerance, check_agreement, count_correct_digits
from harness.statistics.definition import Axis
from harness.statistics.quantity import Quantity, ReferenceQuantity

type _Mismatches = Mapping[tuple[str, str], Mask]  # by pair of engines


def is_inexact(values: FloatArray, exact: FloatArray, max_gap: FloatArray | None = None) -> Mask:
    """Return where the gap exceeds `max_gap`. The default is a gap that every rule accepts."""
    with np.errstate(invalid="ignore"):
        max_gap = 1e-9 * np.minimum(np.abs(exact), 1e4) if max_gap is None else max_gap
        is_near = np.abs(values - exact) <= max_gap
    return np.asarray(~(is_near | (np.isnan(values) & np.isnan(exact))))


class StatisticComparison:
    """One statistic in every engine, at the elements where some value is not plainly a match.

    Args:
        reference: The exact values.
        results: The engines that give the statistic, or must.
        rules: Each engine's known difference or tolerance for this statistic.
        r_results: R's results.
    """

    def __init__(
        self,
        reference: ReferenceQuantity,
        results: Mapping[str, EngineResult],
        rules: Mapping[str, ComparisonRule],
        r_results: Sequence[EngineResult],
    ) -> None:
        self.name, self._results, self._rules = reference.statistic.name, results, rules
        empty = Quantity(reference.statistic, np.empty(0))
        actual = {engine: each.quantities.get(self.name, empty) for engine, each in results.items()}
        quantities = {NATIVE_ENGINE_NAME: reference} | actual
        # A label that only some engine gives is one more element, which the others lack.
        self._labels = tuple(dict.fromkeys(x for each in quantities.values() for x in each.labels))
        self._size = size = max(len(self._labels), len(reference.values))
        layout = Quantity(reference.statistic, np.empty(size), self._labels)
        values, is_absent, is_misplaced, is_absorbed = {}, {}, {}, {}
        for engine, quantity in quantities.items():
            values[engine], lacks = quantity.align_to(layout)
            is_absent[engine] = np.zeros(size, bool) | lacks
            if engine in results and results[engine].is_external:
                is_absorbed[engine] = find_absorbed(results[engine], layout)
                if reference.statistic.axis is Axis.TERM:
                    # R has no line for a wholly aliased term, and zero says the same.
                    is_empty = is_absent[NATIVE_ENGINE_NAME] & (values[engine] == 0)
                    values[engine] = np.where(is_empty, math.nan, values[engine])
            elif engine != NATIVE_ENGINE_NAME:
                is_misplaced[engine] = (
                    self._find_misplaced(quantity, reference) if self._labels else is_absent[engine]
                )
        masks = [is_inexact(each, values[NATIVE_ENGINE_NAME]) for each in values.values()]
        masks += [*is_misplaced.values(), *is_absorbed.values()]
        masks += [
            ~t.is_within(values[e], values[NATIVE_ENGINE_NAME]) for e, (_, t) in rules.items() if t
        ]
        is_selected = np.logical_or.reduce(masks)
        is_selected[: len(reference.values)] |= reference.undefined_mask
        indices = np.flatnonzero(is_selected)
        r_quantities = [
            each[self.name]
            for result in r_results
            for each in (result.quantities, result.as_printed)
            if self.name in each
        ]
        self._reference = elements = ReferenceElements(reference, indices, r_quantities)
        self._values = {engine: each[indices] for engine, each in values.items()}
        self._is_absent = {engine: each[indices] for engine, each in is_absent.items()}
        self._outcomes: dict[str, ValueOutcomes] = {}
        for engine in results:
            own = self._values[engine]
            if engine in is_absorbed:
                tolerance = rules.get(engine, ComparisonRule()).tolerance
                outcomes = classify_external_values(
                    own, is_absorbed[engine][indices], elements, tolerance
                )
            else:
                outcomes = classify_builtin_values(own, elements)
                outcomes[is_misplaced[engine][indices] & ~elements.is_undefined] = (
                    ValueOutcome.MISMATCHED
                )
            self._outcomes[engine] = outcomes
        self._is_misplaced = {engine: each[indices] for engine, each in is_misplaced.items()}

    @cached_property
    def _agreements(self) -> dict[str, Agreement]:
        exact, error = self._reference.values, self._reference.rounding_error
        return {e: check_agreement(self._values[e], exact, error) for e in self._outcomes}

    def _find_misplaced(self, quantity: Quantity, reference: Quantity) -> Mask:
        """A built-in engine must give R's labels in R's order, aliased ones too."""
        pairs = enumerate(zip_longest(self._labels, quantity.labels))
        return np.array([(i < len(reference.labels)) != (a == b) for i, (a, b) in pairs])

    def _has_outcome(self, engine: str, *outcomes: ValueOutcome) -> Mask:
        return np.logical_or.reduce([self._outcomes[engine] == int(each) for each in outcomes])

    def _is_compared(self, engine: str) -> Mask:
        return self._has_outcome(engine, ValueOutcome.MATCHED, ValueOutcome.MISMATCHED)

    def _is_near_miss(self, engine: str) -> Mask:
        """Where the value agrees with a defined exact value, by a gap beyond rounding."""
        reference = self._reference
        with np.errstate(invalid="ignore"):
            is_beyond = (
                np.abs(self._values[engine] - reference.values) > reference.max_rounding_error
            )
        return np.asarray(is_beyond & self._agreements[engine].is_match & ~reference.is_undefined)

    def count_compared(self, engine: str) -> int:
        """Return the number of `engine`'s values that are matched or mismatched."""
        return self._size - int(np.count_nonzero(~self._is_compared(engine)))

    def count_compared_pairs(self) -> int:
        """Return the number of compared values, summed over the pairs of engines."""
        selected_count = len(self._reference.indices)
        counts = sum(map(self._is_compared, self._outcomes), start=np.zeros(selected_count, int))
        plain_count = (self._size - selected_count) * math.comb(len(self._outcomes) + 1, 2)
        return plain_count + int((counts * (counts + 1) // 2).sum())

    def list_skipped(self, engine: str) -> Iterator[SkippedValues]:
        """Yield an external engine's skipped values, by reason."""
        absorbed_terms = sorted(self._results[engine].absorbed.get(Axis.TERM, ()))
        reasons = {
            ValueOutcome.UNDEFINED: f"undefined, as {self._reference.quantity.undefined_reason}",
            ValueOutcome.ABSORBED: f"the engine absorbs {format_list(absorbed_terms, 6)}",
        }
        for outcome, reason in reasons.items():
            if count := int(np.count_nonzero(self._has_outcome(engine, outcome))):
                yield SkippedValues(self.name, count, reason)

    def has_lost_digits(self, engine: str) -> bool:
        """Return whether rounding left some value of `engine` too few digits to be compared."""
        return engine in self._outcomes and bool(
            self._has_outcome(engine, ValueOutcome.LOST_DIGITS).any()
        )

    @property
    def has_used_large_value_rule(self) -> bool:
        """Whether some value agrees only under the rule for huge values."""
        is_defined = ~self._reference.is_undefined
        return any(
            (each.is_large_value_match & is_defined).any() for each in self._agreements.values()
        )

    @property
    def min_correct_digits(self) -> dict[str, float]:
        """The fewest correct digits of each engine that misses four decimals by rounding alone."""
        digits = {}
        for engine in self._outcomes:
            is_rounded = self._has_outcome(engine, ValueOutcome.MATCHED, ValueOutcome.LOST_DIGITS)
            is_rounded &= ~(self._agreements[engine].is_match | self._reference.is_undefined)
            is_rounded &= ~self._reference.is_exact_only
            if is_rounded.any() and not self._rules.get(engine, ComparisonRule()).tolerance:
                actual, exact = self._values[engine], self._reference.values
                digits[engine] = count_correct_digits(actual[is_rounded], exact[is_rounded])
        return digits

    def find_differences(self) -> Iterator[Difference]:
        """Yield the worst mismatch under the default rule, then one for each engine with a rule."""
        unruled = [engine for engine in self._values if engine not in self._rules]
        mismatches = {pair: self._find_mismatches(*pair) for pair in combinations(unruled, 2)}
        yield from self._summarize(mismatches, len(unruled))
        for engine, rule in self._rules.items():
            peers = (
                unruled if rule.known and unruled and not rule.tolerance else [NATIVE_ENGINE_NAME]
            )
            pairs = combinations((e for e in self._values if e == engine or e in peers), 2)
            mismatches = {pair: self._find_mismatches(*pair) for pair in pairs if engine in pair}
            yield from self._apply_rule(engine, mismatches, len(unruled) + 1)

    def find_near_misses(self, engines: Sequence[str]) -> Iterator[Difference]:
        """Yield the matched values of `engines` that miss by more than rounding can cause."""
        for engine in engines:
            if engine in self._outcomes and not self._rules.get(engine, ComparisonRule()).tolerance:
                mismatches = {(NATIVE_ENGINE_NAME, engine): self._is_near_miss(engine)}
                yield from self._apply_rule(engine, mismatches, len(self._values))

    def _find_mismatches(self, first: str, second: str) -> Mask:
        if first == NATIVE_ENGINE_NAME:
            return self._has_outcome(second, ValueOutcome.MISMATCHED)
        # Two values that match the reference must match each other, unless rounding parts them.
        are_near_misses = self._is_near_miss(first) & self._is_near_miss(second)
        is_wrong = [self._has_outcome(each, ValueOutcome.MISMATCHED) for each in (first, second)]
        is_checked = self._is_compared(first) & self._is_compared(second)
        values = self._values[first], self._values[second]
        is_apart = ~check_agreement(*values, self._reference.rounding_error).is_match
        is_apart |= self._is_misplaced.get(first, False) != self._is_misplaced.get(second, False)
        return np.asarray(is_apart & is_checked & (are_near_misses | is_wrong[0] | is_wrong[1]))

    def _apply_rule(
        self, engine: str, mismatches: _Mismatches, engine_count: int
    ) -> Iterator[Difference]:
        known, tolerance = self._rules.get(engine, ComparisonRule())
        if known and known.bound:
            exceeds = self._exceeds(known.bound, engine)
            unexcused = {pair: mask & exceeds for pair, mask in mismatches.items()}
            for difference in self._summarize(unexcused, engine_count):
                yield replace(difference, known_engine=engine, exceeded_bound=known.bound)
                return
        for difference in self._summarize(mismatches, engine_count):
            excused, reason = (engine, known.reason) if known else (None, "")
            yield replace(difference, known_engine=excused, known=reason, tolerance=tolerance)

    def _exceeds(self, bound: Tolerance, engine: str) -> Mask:
        reference = self._reference
        return ~bound.is_within(self._values[engine], reference.values) | reference.is_undefined

    def _summarize(self, mismatches: _Mismatches, engine_count: int) -> Iterator[Difference]:
        """Yield one difference, at the largest gap, unless `mismatches` has none."""
        if not any(mask.any() for mask in mismatches.values()):
            return
        reference = self._reference
        gaps = np.zeros(len(reference.indices))
        with np.errstate(all="ignore"):
            for (first, second), mask in mismatches.items():
                gap = np.abs(self._values[first] - self._values[second])
                gap = np.where((gap > 0) & ~reference.is_undefined, gap, math.inf)
                gaps = np.where(mask, np.maximum(gaps, gap), gaps)
            excess = float(np.max(gaps / reference.max_rounding_error, where=gaps > 0, initial=0))
        # A defined element is preferred, as only its exact value can identify a mistake.
        defined_gaps = np.where(reference.is_undefined, 0, gaps)
        worst = int((defined_gaps if defined_gaps.any() else gaps).argmax())
        index = int(reference.indices[worst])
        values = {
            engine: None if self._is_absent[engine][worst] else float(each[worst])
            for engine, each in self._values.items()
        }
        disputes = [pair for pair, mask in mismatches.items() if mask[worst]]
        off, outlier = _assign_blame(disputes, values, engine_count)
        causes: tuple[Cause, ...] = ()
        if reference.is_undefined[worst]:
            values[NATIVE_ENGINE_NAME] = math.nan
            causes = tuple(self._describe_invalid_value(engine, worst) for engine in off)
        # An engine that is wrong elsewhere is off too, even if it has this element right.
        off += tuple(
            second
            for (first, second), mask in mismatches.items()
            if first == NATIVE_ENGINE_NAME and mask.any() and second not in off
        )
        indices = tuple(reference.indices[gaps > 0].tolist())
        yield Difference(
            self.name,
            self._labels[index] if self._labels else reference.quantity.get_label(index),
            index,
            values,
            float(gaps[worst]),
            off,
            outlier,
            len(indices) - 1,
            excess,
            causes=causes,
            indices=indices,
            indices_by_engine={
                engine: tuple(reference.indices[mask].tolist())
                for (first, engine), mask in mismatches.items()
                if first == NATIVE_ENGINE_NAME and mask.any()
            },
        )

    def _describe_invalid_value(self, engine: str, selected_index: int) -> Cause:
        reference, actual = self._reference, self._values[engine]
        lower_bounds, upper_bounds, violation = reference.get_valid_range(actual)
        lower, upper = float(lower_bounds[selected_index]), float(upper_bounds[selected_index])
        if reference.is_outside_domain(actual)[selected_index]:
            lower, upper = reference.quantity.statistic.domain
            text = (
                f"{engine} gives a value outside the range of {self.name}, {lower:g} to {upper:g}"
            )
            return Cause(text, engine, name="a value outside the statistic's range")
        if violation:
            name, claim = "a value that contradicts its limit", violation
        elif lower >= upper:
            name, claim = "a number where R has none", "gives a number where R has no finite value"
        else:
            name = "a value that contradicts its limit"
            limits = {"at least": lower, "at most": upper}
            bounds = (f"{text} {x:.3g}" for text, x in limits.items() if math.isfinite(x))
            claim = f"contradicts the limit, by which the value is {' and '.join(bounds)}"
        return Cause(
            f"{engine} {claim}: {self._reference.quantity.undefined_reason}", engine, name=name
        )


def _assign_blame(
    disputes: Sequence[tuple[str, str]], values: Mapping[str, float | None], engine_count: int
) -> tuple[tuple[str, ...], str | None]:
    """Return the engines that miss the exact value, and any that is in every disputed pair."""
    off = [second for first, second in disputes if first == NATIVE_ENGINE_NAME]
    if not off:
        exact = values[NATIVE_ENGINE_NAME] or 0.0
        involved = dict.fromkeys(engine for pair in disputes for engine in pair)
        off = [max(involved, key=lambda engine: abs((values[engine] or 0.0) - exact))]
    common = set(disputes[0]).intersection(*disputes)
    outlier = common.pop() if len(common) == 1 else off[0] if common and engine_count > 2 else None
    return tuple(off), outlier

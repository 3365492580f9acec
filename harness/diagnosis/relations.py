"""Finds a simple relation between two arrays, such as a constant ratio or a permutation."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress, permutations
from typing import NamedTuple

import numpy as np

from harness.data.table import FloatArray, Mask
from harness.errors import format_list
from harness.statistics.agreement import check_agreement

type Counts = Mapping[str, float]  # by symbol: n rows, k coefficients, G clusters, Σw and σ

# A relation's error must be this many times smaller than the gap that it explains. One number is
# more likely than a vector to fit one of the many relations by chance.
_MIN_GAP_RATIO, _MIN_SCALAR_GAP_RATIO = 300, 10_000
_MIN_SHIFT = 1e-3  # A ratio that is closer to 1 may be rounding error along one direction.
TRANSFORMS: Mapping[str, Callable[[FloatArray], FloatArray]] = {
    "{} with the sign reversed": np.negative,
    "{} without the sign": np.abs,
    "the square of {}": np.square,
    "the square root of {}": np.sqrt,
    "the reciprocal of {}": np.reciprocal,
    "1 minus {}": lambda x: 1 - x,
    "the exponential of {}": np.exp,
    "the logarithm of {}": np.log,
    "the base-10 logarithm of {}": np.log10,
    "the inverse logit of {}": lambda x: 1 / (1 + np.exp(-x)),
    "the logit of {}": lambda x: np.log(x / (1 - x)),
    "the cumulative sum of {}": np.cumsum,
}
_CONSTANTS = frozendict(
    {"log(10)": math.log(10), "log(2)": math.log(2), "√2": 2**0.5, "180 / π": 180 / math.pi}
    | {"the factor in R's mad()": 1.4826, "√(2π)": math.sqrt(math.tau)}
)


class Relation(NamedTuple):
    """`template` describes the actual values, with {} for the expected ones. `name` is constant."""

    name: str
    template: str

    def describe(self, expected_noun: str) -> str:
        """Return the template with `expected_noun` filled in."""
        return self.template.replace("{}", expected_noun, 1)


def list_count_expressions(counts: Counts, *, only_common: bool = False) -> dict[str, float]:
    """Return the divisors and degrees of freedom that `counts` give, the most common first."""
    n, k, clusters, total = (counts.get(symbol, math.nan) for symbol in ("n", "k", "G", "Σw"))
    expressions = {"n": n, "n - 1": n - 1, "n - k": n - k, "G": clusters, "G - 1": clusters - 1}
    if not only_common:
        expressions |= {"Σw": total, "Σw - k": total - k, "Σw - 1": total - 1, "n - 2": n - 2}
        expressions |= {"n - k - 1": n - k - 1, "n - k + 1": n - k + 1, "n - k - 2": n - k - 2}
        expressions |= {"n + 1": n + 1}
    return {text: value for text, value in expressions.items() if value > 0}


def generate_named_factors(counts: Counts, *, only_common: bool) -> Iterator[tuple[str, float]]:
    """Yield each ratio of `counts`, its root and some constants, as a text and a value."""
    divisors = list_count_expressions(counts, only_common=only_common)
    singles = {**counts, **divisors} | ({} if only_common else {"k - 1": counts.get("k", 0) - 1})

    def group(text: str) -> str:
        return f"({text})" if " " in text else text

    for a, b in sorted(permutations(divisors, 2), key=lambda pair: len("".join(pair))):
        text, gloss = f"{group(a)} / {group(b)}", f", as with a divisor of {b} in place of {a}"
        if ("G" in a) == ("G" in b):
            yield text + gloss, divisors[a] / divisors[b]
            yield f"√({text}){gloss}", math.sqrt(divisors[a] / divisors[b])
    roots = {f"√{group(text)}": value**0.5 for text, value in singles.items() if value > 0}
    for text, value in (singles | roots | _CONSTANTS).items():
        if value > 0:
            yield from ((text, value), (f"1 / {group(text)}", 1 / value))


def _list_named_offsets(counts: Counts) -> dict[str, float]:
    """Return the constants that a likelihood or an information criterion often omits."""
    n, k = counts.get("n", math.nan), counts.get("k", math.nan)
    constant = n * math.log(math.tau)
    terms = {"n log(2π)": constant, "n (log(2π) + 1)": constant + n, "n log(n)": n * math.log(n)}
    offsets = terms | {f"{text} / 2": value / 2 for text, value in terms.items()}
    offsets |= {"n (log(2π) + 1) + 2, as in R's extractAIC": constant + n + 2}
    return offsets | {"log(n)": math.log(n), "2 k": 2 * k}


@dataclass(frozen=True)
class ArrayPair:
    """Two vectors of one length, of which `actual` should equal `expected`.

    Attributes:
        labels: The name of each element.
        precision: The absolute error allowed to each element of `actual`, as from its rounding.
        rtol: The relative error allowed in addition.
        counts: The sizes in which a ratio or an offset may be expressed.
    """

    actual: FloatArray
    expected: FloatArray
    labels: Sequence[str] = ()
    precision: FloatArray | float = 0.0
    rtol: float = 1e-6
    counts: Counts = frozendict()

    @property
    def is_wrong(self) -> Mask:
        """The mask of the elements that disagree."""
        return ~check_agreement(self.actual, self.expected, self.precision).is_match

    @property
    def is_overdetermined(self) -> bool:
        """Whether there are enough distinct values to check a relation with a free parameter."""
        sizes = np.abs(self.expected[np.abs(self.expected) > self.precision])
        return bool(len(sizes) and sizes.min() < 0.999 * sizes.max())

    def select(self, mask: Mask) -> ArrayPair:
        """Return the pair of the elements in `mask`."""
        labels = list(compress(self.labels, mask))
        precision = np.broadcast_to(self.precision, mask.shape)[mask]
        actual, expected = self.actual[mask], self.expected[mask]
        return replace(self, actual=actual, expected=expected, labels=labels, precision=precision)

    def is_reproduced_by(self, predicted: FloatArray) -> bool:
        """Return whether `actual` equals `predicted`, too closely for a coincidence."""
        if not np.isclose(self.actual, predicted, self.rtol, self.precision, equal_nan=True).all():
            return False
        errors = np.fmax(np.abs(self.actual - predicted), self.precision)
        is_scalar = len(predicted) == 1
        min_ratio = _MIN_SCALAR_GAP_RATIO if is_scalar else _MIN_GAP_RATIO
        is_evidence = np.abs(self.actual - self.expected) > min_ratio * errors
        # Many relations hold between two short decimals, such as 2 and 4.
        values = np.concatenate([self.actual, self.expected])
        is_short = is_scalar and np.allclose(values, values.round(2), 1e-12, 0)
        return (
            bool((is_evidence & (np.abs(self.actual) > min_ratio * errors)).any()) and not is_short
        )

    @np.errstate(all="ignore")
    def find_relation(self, *, allow_subset: bool = True) -> Relation | None:
        """Return a relation that holds for every element, or else for every wrong one."""
        relation, is_wrong = next(self._generate_relations(), None), self.is_wrong
        if relation or not allow_subset or is_wrong.all() or not is_wrong.any():
            return relation
        wrong = self.select(is_wrong)
        relation = next(wrong._generate_relations(), None) or wrong._find_copied_elements(self)
        subject = format_list(wrong.labels, 4) or f"{is_wrong.sum():,} of {len(is_wrong):,} values"
        scope = f", for {subject} only"
        return relation and relation._replace(template=relation.template + scope)

    def _find_copied_elements(self, whole: ArrayPair) -> Relation | None:
        is_copy = np.isclose(whole.expected, self.actual[0], self.rtol, 0)
        if len(self.actual) > 1 or is_copy.sum() != 1 or not whole.labels:
            return None
        template = f"{{}} of {whole.labels[is_copy.argmax()]}"
        is_reproduced = self.is_reproduced_by(whole.expected[is_copy])
        return Relation("another element's value", template) if is_reproduced else None

    def _generate_relations(self) -> Iterator[Relation]:
        actual, expected = self.actual, self.expected
        is_constant = bool(len(actual)) and (actual == actual[0]).all()
        if is_constant and np.isnan(expected).all():
            yield Relation("a number in place of NA", f"{{}} with {actual[0]:g} in place of NA")
        if not (np.isfinite(actual) & np.isfinite(expected)).any():
            return
        order, ordered = np.argsort(actual), np.sort(expected)
        permuted = np.empty_like(ordered)
        permuted[order] = ordered
        orders = {"in reverse order": expected[::-1], "sorted": ordered}
        for text, values in (orders | {"in another order": permuted}).items():
            if self.is_reproduced_by(values):
                yield Relation("the values in another order", f"{{}} {text}")
        for template, transform in TRANSFORMS.items():
            # A saturated transform, such as exp near 0, would match whatever the expected value.
            if self.is_reproduced_by(transform(expected)) and not self.is_reproduced_by(
                transform(expected / 2)
            ):
                yield Relation(template.format("R's value"), template)
        if is_constant and (self.is_overdetermined or actual[0] == 0):
            yield Relation("a constant", f"{actual[0]:g} in place of {{}}")
        yield from self._generate_ratio_relations()
        yield from self._generate_offset_relations()
        if np.array_equal(actual, expected.astype(np.float32), equal_nan=True):
            yield Relation("single precision", "{} in single precision (float32)")
        for count in range(9):
            if np.array_equal(actual, expected.round(count), equal_nan=True):
                yield Relation(
                    "rounded values", f"{{}} rounded to {count} decimal{'s' * (count != 1)}"
                )

    def _estimate_parameter(self, values: FloatArray, weights: FloatArray) -> float:
        return float(values[np.where(np.isfinite(values), weights, -math.inf).argmax()])

    def _describe_equality(self, text: str) -> str:
        symbols = set("".join(c if c.isalpha() else " " for c in text).split())
        legend = ", ".join(f"{s} = {v:g}" for s, v in self.counts.items() if s in symbols)
        return f", which equals {text}" + f" ({legend})" * bool(legend)

    def _generate_ratio_relations(self) -> Iterator[Relation]:
        ratio = self._estimate_parameter(self.actual / self.expected, np.abs(self.expected))
        if not self.is_reproduced_by(ratio * self.expected):
            return
        # A round ratio equals some rare expression by coincidence, and 2 or 10 even a common one.
        is_round = self.is_reproduced_by(float(f"{ratio:.3g}") * self.expected)
        is_plain = is_round and re.fullmatch(r"-?(2|0\.5|10*|0\.0*1)", f"{ratio:.3g}")
        factors = generate_named_factors(self.counts, only_common=is_round)
        text, factor = min(factors, key=lambda each: round(abs(each[1] / abs(ratio) - 1), 12))
        template = f"{{}} times {ratio:.6g}"
        if not is_plain and self.is_reproduced_by(math.copysign(factor, ratio) * self.expected):
            equality = self._describe_equality("minus " * (ratio < 0) + text)
            yield Relation("a constant ratio", template + equality)
        elif (self.is_overdetermined or is_round) and abs(ratio - 1) > _MIN_SHIFT:
            yield Relation("a constant ratio", template)

    def _generate_offset_relations(self) -> Iterator[Relation]:
        offset = self._estimate_parameter(self.actual - self.expected, -np.abs(self.expected))
        template = f"{{}} {'plus' if offset > 0 else 'minus'} {abs(offset):.6g}"
        residual = replace(self, actual=self.actual - self.expected, expected=self.expected * 0)
        residual = replace(residual, precision=self.precision + 1e-12 * np.abs(self.expected))
        for text, value in _list_named_offsets(self.counts).items():
            if residual.is_reproduced_by(residual.expected + math.copysign(value, offset)):
                yield Relation("a constant offset", template + self._describe_equality(text))
        is_whole = abs(offset) < 1000 and round(offset) and abs(offset - round(offset)) < 1e-9
        is_constant = np.allclose(residual.actual, offset, self.rtol, residual.precision, True)
        is_count = not np.any(self.expected % 1)
        is_large = abs(offset) > _MIN_GAP_RATIO * np.max(residual.precision)
        is_evident = is_count or (is_large and self.is_reproduced_by(self.expected + offset))
        if (is_whole or self.is_overdetermined) and is_constant and is_evident:
            yield Relation("a constant offset", template)

    @np.errstate(all="ignore")
    def describe_gaps(self, reference_name: str) -> str:
        """Return which elements differ, and the range of their ratios to `reference_name`."""
        is_wrong = self.is_wrong
        wrong, size = self.select(is_wrong), len(is_wrong)
        ratios = wrong.actual / wrong.expected
        if not len(ratios := ratios[np.isfinite(ratios)]):
            return ""
        digit_count = 6 if np.abs(ratios - 1).max() > 1e-4 else 12
        extremes = " to ".join(
            dict.fromkeys(f"{x:.{digit_count}g}" for x in (ratios.min(), ratios.max()))
        )
        subject = "the value is" if size == 1 else f"all {size:,} values are"
        if not is_wrong.all():
            names = f" ({format_list(wrong.labels, 4)})" * bool(wrong.labels)
            verb = "is" if is_wrong.sum() == 1 else "are"
            subject = f"{is_wrong.sum():,} of {size:,} values{names} {verb}"
        return f"{subject} {extremes} times {reference_name}"

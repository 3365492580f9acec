"""The input of a detector: a check that describes a wrong value which no rule reproduces."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harness.comparison.results import Cause
from harness.data.table import FloatArray, Mask
from harness.diagnosis.evidence import Evidence, get_aligned_coefficients
from harness.diagnosis.reference_fit import ReferenceFit
from harness.diagnosis.relations import ArrayPair
from harness.diagnosis.rule import DiagnosisRule, StatisticValues
from harness.engines.protocol import format_engine_name, is_r_engine
from harness.statistics.quantity import Quantities, Quantity, ReferenceQuantity


@dataclass(frozen=True)
class Mismatch:
    """One engine's wrong values for one statistic.

    Attributes:
        statistic: The name of the statistic.
        fit: The model with its reference values.
        engine: The name of the engine, or None for the case's expected values.
        evidence: Everything that the engine returned, compared with `fit`.
        is_fit_unexplained: The coefficients differ, and no rule reproduces them.
        rules: The rules that were tried.
        precision: The error that rounding an expected value may have caused, by element.
    """

    statistic: str
    fit: ReferenceFit
    engine: str | None
    evidence: Evidence
    is_fit_unexplained: bool = False
    rules: Sequence[DiagnosisRule] = ()
    precision: FloatArray | float = 0.0

    @property
    def quantities(self) -> Quantities:
        """Everything that the engine returned."""
        return self.evidence.all_actual

    @property
    def actual(self) -> Quantity:
        """The engine's values of the statistic."""
        return self.quantities[self.statistic]

    @property
    def reference(self) -> ReferenceQuantity:
        """The exact values of the statistic."""
        return self.fit.reference.quantities[self.statistic]

    @property
    def is_in_r(self) -> bool:
        """Whether R itself is the engine, so that a cause cannot call the reference R's value."""
        return is_r_engine(self.engine or "")

    @property
    def max_rounding_errors(self) -> FloatArray:
        """The bound on the rounding error of each value in `pair`."""
        bounds = np.broadcast_to(self.reference.max_rounding_error, self.reference.values.shape)
        return bounds[self.is_compared]

    @property
    def can_attribute_reference_to_r(self) -> bool:
        """Whether the engine is not R, and its error exceeds what rounding could cause in R."""
        is_rounding = np.abs(self.pair.actual - self.pair.expected) <= self.max_rounding_errors
        return not (self.is_in_r or is_rounding.all())

    @property
    def coefficients(self) -> FloatArray | None:
        """The engine's coefficients in R's order, or None if it has none for R's columns."""
        return get_aligned_coefficients(self.quantities, self.fit)

    @cached_property
    def is_compared(self) -> Mask:
        """The mask of the elements that are defined, and not NA on both sides."""
        is_aliased = np.isnan(self.actual.align_to(self.reference)[0]) & np.isnan(
            self.reference.values
        )
        return np.asarray(~(is_aliased | self.reference.undefined_mask))

    @cached_property
    def pair(self) -> ArrayPair:
        """The engine's and the exact values of the elements in `is_compared`."""
        reference, actual = self.reference, self.actual.align_to(self.reference)[0]
        # The bound on rounding error is for the worst case, and can exceed the values.
        scale = np.abs(reference.values[np.isfinite(reference.values)]).max(initial=0)
        precision = np.fmin(reference.rounding_error, 1e-12 * scale) + self.precision
        rtol = (1e-4 if len(actual) > 1 else 1e-5) if self.fit.is_iterative else 1e-6
        pair = ArrayPair(
            actual, reference.values, reference.labels, precision, rtol, self.fit.counts
        )
        return pair.select(self.is_compared)

    def is_reproduced_by(self, values: StatisticValues) -> bool:
        """Return whether the statistic's entry in `values` reproduces the engine's values."""
        return self.evidence.is_reproduced(DiagnosisRule("", values), self.statistic)

    @np.errstate(all="ignore")
    def find_cause(self, detectors: Sequence[Detector]) -> Cause | None:
        """Return the first cause that any of `detectors` yields."""
        return next((cause for detect in detectors for cause in detect(self)), None)

    def build_cause(self, name: str, predicate: str) -> Cause:
        """Return the cause "<engine> `predicate`", which reports group by `name`."""
        subject = format_engine_name(self.engine) if self.engine else "the expected value"
        return Cause(f"{subject} {predicate}", self.engine, name=name)


type Detector = Callable[[Mismatch], Iterator[Cause]]

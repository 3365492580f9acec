"""The native engine's handler for each kind of model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from harness.engines.native.bounded_values import ComputedStatistics
from harness.engines.native.models.base import NativeFit
from harness.engines.native.valid_ranges import ValidRanges
from harness.errors import VerificationError, format_list
from harness.formula.prepare import PreparedModel
from harness.models.registry import HandlerRegistry
from harness.statistics.definition import StatisticGroup

type Calculator[Fit] = Callable[[Fit, PreparedModel], ComputedStatistics]
type CalculatorTable[Fit] = Mapping[StatisticGroup, Calculator[Fit]]


@dataclass(frozen=True)
class NativeHandler[Fit: NativeFit]:
    """How the native engine fits one kind of model and computes its statistics.

    Attributes:
        fit_class: The exact fit.
        calculators: A function for each group that applies to the kind. It returns at least those
            of the group's statistics that the model requests.
        ranges_class: The valid ranges of the fit's undefined values.
    """

    fit_class: type[Fit]
    calculators: CalculatorTable[Fit]
    ranges_class: type[ValidRanges[Fit]] = ValidRanges

    def compute_statistics(self, fit: Fit, prepared: PreparedModel) -> ComputedStatistics:
        """Return the statistics of `fit` that `prepared` requests.

        Raises:
            VerificationError: No calculator returns one of them.
        """
        model = prepared.model
        computed: ComputedStatistics = {}
        for group in model.groups:
            if group in self.calculators:
                computed |= self.calculators[group](fit, prepared)
        if missing := [name for name in model.statistics if name not in computed]:
            raise VerificationError(
                f"the native engine has no calculator for {format_list(missing)} of "
                f"{model.spec.name} models",
                f"add one to the handler in {NATIVE_HANDLERS.package}",
            )
        return computed


def defer_calculator[Fit](load_calculator: Callable[[], Calculator[Fit]]) -> Calculator[Fit]:
    """Return a calculator that calls `load_calculator` on use, so a lazy import stays deferred."""
    return lambda fit, prepared: load_calculator()(fit, prepared)


NATIVE_HANDLERS = HandlerRegistry[NativeHandler[Any]](
    "the native engine", "harness.engines.native.models", is_required=True
)

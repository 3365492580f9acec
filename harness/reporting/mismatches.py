"""Finds every mismatched element of a statistic. A `Difference` reports only the worst one."""

from typing import NamedTuple

import numpy as np

from harness.comparison.results import Difference, FitResult
from harness.data.table import FloatArray, Mask
from harness.engines.protocol import NATIVE_ENGINE_NAME
from harness.statistics.agreement import count_correct_digits
from harness.statistics.definition import Axis


class EngineMismatches(NamedTuple):
    """One engine's values of one statistic, aligned with the reference values."""

    values: FloatArray
    is_absent: Mask
    is_mismatched: Mask
    extra_values: dict[str, float]  # its values under labels that R does not have
    is_accepted: bool  # under `known`, or in a baseline

    def get_value(self, index: int) -> float | None:
        """Return the value at `index`, or None if the engine returned none."""
        return None if self.is_absent[index] else float(self.values[index])


def find_mismatches(fit: FitResult, name: str) -> dict[str, EngineMismatches]:
    """Return, by engine, the mismatched elements of the statistic `name` in `fit`."""
    mismatches: dict[str, EngineMismatches] = {}
    for difference in fit.differences:
        if difference.statistic != name or (
            difference.expected and NATIVE_ENGINE_NAME in difference.off
        ):
            continue
        for engine in difference.off:
            if engine == NATIVE_ENGINE_NAME or name not in fit.engine_results[engine].quantities:
                continue
            current = _build_engine_mismatches(fit, engine, difference)
            if previous := mismatches.get(engine):
                current = previous._replace(
                    is_mismatched=previous.is_mismatched | current.is_mismatched
                )
            mismatches[engine] = current
    return mismatches


def _build_engine_mismatches(
    fit: FitResult, engine: str, difference: Difference
) -> EngineMismatches:
    actual = fit.engine_results[engine].quantities[difference.statistic]
    reference = fit.get_reference(engine).quantities[difference.statistic]
    values, is_absent = actual.align_to(reference)
    indices = difference.indices_by_engine.get(engine, (difference.index,))
    extra_values = {
        label: value
        for label, value in actual.find_extra_values(reference).items()
        # R omits a fully aliased term, which is equivalent to a value of zero.
        if not (np.isnan(value) or (value == 0 and reference.statistic.axis is Axis.TERM))
    }
    is_mismatched = np.isin(np.arange(len(values)), indices)
    is_absent = np.broadcast_to(is_absent, values.shape)
    return EngineMismatches(values, is_absent, is_mismatched, extra_values, bool(difference.known))


def compute_matched_digits(fit: FitResult) -> dict[str, dict[str, float]]:
    """Return the minimum correct digits of `fit`'s matched values, by engine and statistic."""
    mismatches = {
        name: find_mismatches(fit, name) for name in {each.statistic for each in fit.differences}
    }
    digits: dict[str, dict[str, float]] = {}
    for engine, result in fit.engine_results.items():
        if engine == NATIVE_ENGINE_NAME:
            continue
        digits[engine] = {}
        for name, actual in result.quantities.items():
            reference = fit.get_reference(engine).quantities[name]
            is_matched = ~(np.isnan(reference.values) | reference.undefined_mask)
            if engine_mismatches := mismatches.get(name, {}).get(engine):
                is_matched &= ~engine_mismatches.is_mismatched
            if is_matched.any():
                values = actual.align_to(reference)[0]
                digits[engine][name] = count_correct_digits(
                    values[is_matched], reference.values[is_matched]
                )
    return digits

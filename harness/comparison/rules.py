"""Overrides of the default agreement rule: known differences and users' tolerances."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from harness.comparison.known_differences import resolve_engine_name
from harness.engines.protocol import EngineResult
from harness.models.assertions import CaseAssertions, KnownDifference
from harness.statistics.agreement import Tolerance


class ComparisonRule(NamedTuple):
    """The overrides for one engine and statistic, which is then reported separately."""

    known: KnownDifference | None = None
    tolerance: Tolerance | None = None


type ComparisonRules = Mapping[tuple[str, str], ComparisonRule]  # by engine and statistic


def build_comparison_rules(
    assertions: CaseAssertions,
    results: Mapping[str, EngineResult],
    tolerance: Tolerance | None,
    baseline_engines: Collection[str],
) -> ComparisonRules:
    """Return the rule for each engine of `results` and each statistic that has an override.

    The run's `tolerance` is overridden by a case's entry for an engine, that by one for a
    statistic, and that by one for both. Each of `baseline_engines` has a rule for every statistic,
    so that its differences are reported separately.
    """
    external_results = {engine: result for engine, result in results.items() if result.is_external}
    rules = {
        (engine, name): ComparisonRule(tolerance=tolerance)
        for engine, result in external_results.items()
        if tolerance or engine in baseline_engines
        for name in result.quantities
    }
    for override in sorted(
        assertions.tolerances,
        key=lambda override: (bool(override.statistics), bool(override.engine)),
    ):
        for engine in (
            resolve_engine_name(override.engine, external_results)
            if override.engine
            else external_results
        ):
            for name in override.statistics or external_results[engine].quantities:
                rules[engine, name] = ComparisonRule(tolerance=override.tolerance)
    for known in assertions.known:
        for engine in resolve_engine_name(known.engine, results):
            for name in known.statistics:
                rules[engine, name] = rules.get((engine, name), ComparisonRule())._replace(
                    known=known
                )
    return rules

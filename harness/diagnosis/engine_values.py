"""Assigns a cause to each of one engine's wrong statistics, and finds which follow from others."""

import re
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from harness.comparison.results import Cause
from harness.diagnosis import detectors
from harness.diagnosis.derivation import DerivedValues
from harness.diagnosis.evidence import Evidence
from harness.diagnosis.mismatch import Mismatch
from harness.diagnosis.rule import build_rule_cause
from harness.diagnosis.rule_set import get_rule_set
from harness.diagnosis.search import DiagnosisSearch, RulesByStatistic
from harness.engines.protocol import format_engine_name, is_r_engine
from harness.statistics.quantity import Quantities

_LIBRARY_ENGINES = ("sklearn", "statsmodels", "scipy", "pingouin")


class Explanation(NamedTuple):
    """A statistic's `cause`, and the first wrong statistic from which it follows, if any."""

    cause: Cause
    source: str = ""


@np.errstate(all="ignore")
def explain_statistics(
    names: Collection[str],
    engine: str,
    actual: Quantities,
    search: DiagnosisSearch,
    rules: RulesByStatistic,
) -> dict[str, Explanation]:
    """Return an explanation for each of the statistics `names`, which `engine` gets wrong.

    Args:
        names: The wrong statistics.
        engine: The engine's name.
        actual: Everything that it returned.
        search: The search that found `rules`.
        rules: The rules that reproduce each statistic.
    """
    fit, rule_set = search.fit, get_rule_set(search.fit)
    evidence, is_fit_unexplained = (
        Evidence(actual, fit),
        rules.get("coefficients") == [] and "coefficients" in names,
    )
    ordered_detectors = (
        detectors.detect_other_names,
        *detectors.VALUE_DETECTORS,
        *rule_set.detectors,
        detectors.detect_non_finite_values,
        detectors.detect_rule_with_relation,
    )

    def add_remedies(cause: Cause) -> Cause:
        """Add the remedies for the engine's library, or for all if that is not known."""
        library = engine.partition("-")[0]
        parts = cause.rule_names[0] if len(cause.rule_names) == 1 else (cause.name,)
        found = [item for generate in rule_set.remedy_generators for item in generate(fit, parts)]
        found += (item for part in parts for item in rule_set.remedies.get(part, {}).items())
        remedies = (
            f"in {each}, {code}"
            for each, code in dict.fromkeys(found)
            if each == library or library not in _LIBRARY_ENGINES
        )
        return replace(cause, remedies=tuple(remedies))

    @cache
    def explain(name: str) -> Explanation:
        cause = add_remedies(build_rule_cause(format_engine_name(engine), rules[name], engine))
        if name not in evidence.actual:
            return Explanation(cause)
        mismatch = Mismatch(name, fit, engine, evidence, is_fit_unexplained)
        if source := _find_source(mismatch, names):
            root = explain(source)
            if root.cause.rule_names or not rules[name]:
                return Explanation(cause if rules[name] else root.cause, root.source or source)
        if rules[name]:
            return Explanation(cause)
        detected = replace(mismatch, rules=search.list_built_rules()).find_cause(ordered_detectors)
        return Explanation(add_remedies(detected or detectors.describe_unexplained(mismatch)))

    return {name: _name_exact_reference(explain(name)) for name in names}


def _name_exact_reference(explanation: Explanation) -> Explanation:
    """Return `explanation`, with the exact fit as its reference if R itself differs."""
    cause = explanation.cause
    if not is_r_engine(cause.engine or ""):
        return explanation
    text = re.sub(r"\b(where|which) R\b", r"\1 the exact fit", cause.text)
    return explanation._replace(cause=replace(cause, text=text))


def _find_source(mismatch: Mismatch, wrong_names: Collection[str]) -> str:
    """Return a statistic in `wrong_names` from which that of `mismatch` is correctly computed."""
    fit, name = mismatch.fit, mismatch.statistic
    derived = detectors.derive_from_other_statistics(mismatch)
    sources = derived.find_sources(name)
    wrong_sources = [each for each in sources if each in wrong_names]
    if not wrong_sources or not mismatch.is_reproduced_by(derived):
        return ""
    # The formula must also hold between the exact values, as this kind may define it otherwise.
    exact = DerivedValues(fit, {each: fit.values(each) for each in sources})[name]
    errors = np.abs(exact - fit.values(name))[mismatch.is_compared]
    gap = np.nanmax(np.abs(mismatch.pair.actual - mismatch.pair.expected), initial=0)
    return wrong_sources[0] if np.nanmax(errors, initial=0) <= gap / 100 else ""

"""Explains the values that R prints by default and that are not the exact ones."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from harness.comparison.compare import find_builtin_differences
from harness.comparison.outcomes import is_skipped
from harness.comparison.results import Cause, Difference
from harness.engines.protocol import (
    NATIVE_ENGINE_NAME,
    EngineResult,
    ReferenceResult,
    format_engine_name,
    is_r_engine,
)
from harness.engines.r.request import count_unused_cluster_levels
from harness.errors import format_list
from harness.formula.fixed_effects import as_fixed_effects_design
from harness.formula.prepare import PreparedModel
from harness.models.kinds.fixed_effects import DEFAULT_SSC, FixedEffectsSpec
from harness.models.kinds.lm import LinearSpec
from harness.statistics.catalogue import GROUP_BY_STATISTIC
from harness.statistics.definition import StatisticGroup
from harness.statistics.topics.htest import HTEST
from harness.statistics.topics.selection import SUBSETS
from harness.statistics.topics.terms import PROFILE, TYPE2

R_DEFAULT_CAUSE = "what R prints by default"
_PREFERRED_STATISTICS = ("coefficients", "std_errors", "t_values", "p_values", "robust_std_errors")


class _DefaultBehavior(NamedTuple):
    """Why R's default call prints another value."""

    description: str  # a predicate, which follows R's name
    reference_name: str = "exact"  # the adjective for the value that is compared
    subject: str = "value"  # of the verdict


_PREWHITENS = _DefaultBehavior("prewhitens NeweyWest's scores", "`prewhite: false`")
_OMITS_WEIGHTS = _DefaultBehavior("leaves the weights out of one sum of squares", "weighted")


def _get_default_behavior(name: str, prepared: PreparedModel) -> _DefaultBehavior:
    def is_in_group(group: StatisticGroup) -> bool:
        return any(name == each.name for each in group.statistics)

    if is_in_group(HTEST):
        is_solved = name not in ("statistic", "p_value")
        return _DefaultBehavior("solves loosely" if is_solved else "is off by rounding")
    if is_in_group(SUBSETS):
        if prepared.design.weights is not None and not prepared.design.has_intercept:
            return _OMITS_WEIGHTS
        return _DefaultBehavior("misjudges dependent columns in regsubsets")
    if is_in_group(PROFILE):
        return _DefaultBehavior("interpolates confint's ends")
    if "vcov" in GROUP_BY_STATISTIC[name].keys and any(count_unused_cluster_levels(prepared)):
        return _DefaultBehavior("counts a factor's unused levels as clusters", "droplevels()")
    if is_in_group(TYPE2) and isinstance(prepared.model.spec, LinearSpec):
        return _DefaultBehavior("gets type II tests of badly scaled columns wrong")
    if isinstance(spec := prepared.model.spec, FixedEffectsSpec) and not spec.family:
        has_effects = bool(as_fixed_effects_design(prepared.design).effects)
        if spec.has_instruments and prepared.design.offset is not None and not has_effects:
            return _DefaultBehavior(
                "adds the offset to a first stage's fitted values", subject="fit"
            )
        if name == "first_stage_f" and (prepared.clusters or spec.ssc != DEFAULT_SSC):
            return _DefaultBehavior("takes F's degrees of freedom from `vcov` and `ssc`", "iid")
        is_weighted_iv = spec.has_instruments and prepared.design.weights is not None
        if is_weighted_iv and name.endswith(("r_squared", "sargan", "sargan_p")):
            return _OMITS_WEIGHTS
        return _DefaultBehavior("stops early or misjudges collinearity", "converged", "fit")
    return _DefaultBehavior("stops early", "converged", "fit")


def describe_r_default_differences(
    prepared: PreparedModel, reference: ReferenceResult, results: Mapping[str, EngineResult]
) -> Iterator[str]:
    """Yield a note for each R in `results` and each reason that it prints another value."""
    for (engine, result), is_other_estimator in product(results.items(), (False, True)):
        if not (values := result.default_call if is_other_estimator else result.as_printed):
            continue
        printed = replace(result, quantities=values)
        by_reason: dict[_DefaultBehavior, list[Difference]] = {}
        if (lambdas := values.get("lambdas")) and not lambdas.has_layout_of(
            reference.quantities["lambdas"]
        ):
            yield (
                f"{format_engine_name(engine)} stops early by default: its path has "
                f"{len(lambdas.values)} lambdas, and the converged path has "
                f"{len(reference.quantities['lambdas'].values)}"
            )
        for difference in find_builtin_differences(reference, engine, printed):
            if None in difference.values.values():
                continue
            behavior = _get_default_behavior(difference.statistic, prepared)
            by_reason.setdefault(_PREWHITENS if is_other_estimator else behavior, []).append(
                difference
            )
        for (description, reference_text, subject), differences in by_reason.items():
            first = next(
                (d for d in differences if d.statistic in _PREFERRED_STATISTICS), differences[0]
            )
            others = [each.statistic for each in differences if each is not first]
            yield (
                f"{format_engine_name(engine)} {description} by default: it prints "
                f"{first.subject} as {first.values[engine]:.10g}, and the {reference_text} "
                f"value is {first.values[NATIVE_ENGINE_NAME]:.10g}"
                + (f" (likewise {format_list(others, 6)})" if others else "")
                + f". The verdict is on the {reference_text} {subject}"
            )


def find_matching_r_default(
    unmet: Difference, reference: ReferenceResult, results: Mapping[str, EngineResult]
) -> float | None:
    """Return the value that R prints by default if it meets the `unmet` expectation; else None."""
    name = unmet.statistic
    quantity, expected = reference.quantities[name], unmet.expected
    assert expected is not None
    for engine, result in results.items():
        if not is_r_engine(engine) or unmet.index >= len(quantity.values):
            continue
        candidates = [result.as_printed.get(name)]
        if is_skipped(result, quantity, unmet.index):
            candidates.append(result.quantities[name])
        for candidate in candidates:
            printed = (
                candidate.get_aligned_value(quantity, unmet.index)
                if candidate is not None
                else None
            )
            if printed is not None and expected.is_met_by(printed):
                return printed
    return None


def _is_met_by_reference(unmet: Difference, reference: ReferenceResult) -> bool:
    """If so, another engine missed the expected value, and R's defaults are not the cause."""
    quantity, at = reference.quantities[unmet.statistic], unmet.index
    is_defined = not quantity.is_undefined_at(at)
    return bool(is_defined and unmet.expected and unmet.expected.is_met_by(quantity.values[at]))


def describe_r_default_matches(
    matches: Sequence[tuple[Difference, float]],
    prepared: PreparedModel,
    reference: ReferenceResult,
    results: Mapping[str, EngineResult],
) -> Iterator[str]:
    """Yield a note for each statistic in `matches`, whose expected values only R prints."""
    matches = [
        (unmet, printed_value)
        for unmet, printed_value in matches
        if not _is_met_by_reference(unmet, reference)
    ]
    for name in dict.fromkeys(unmet.statistic for unmet, _ in matches):
        (unmet, printed_value), *others = (each for each in matches if each[0].statistic == name)
        assert unmet.expected is not None
        quantity, reason = reference.quantities[name], _get_default_behavior(name, prepared)
        value = quantity.values[unmet.index]
        if quantity.is_undefined_at(unmet.index):
            reference_text = f"it is undefined, as {quantity.undefined_reason}"
        elif any(name in result.as_printed for result in results.values()):
            reference_text = (
                f"R {reason.description}, and the {reason.reference_name} value is {value:.10g}"
            )
        else:
            reference_text = f"R loses digits on this data, and the exact value is {value:.10g}"
        more = f" (and {len(others):,} more)" if others else ""
        yield (
            f"the expected {unmet.subject}{more}, {unmet.expected.text}, matches what R prints by "
            f"default ({printed_value:.10g}); {reference_text}"
        )


def explain_r_default_match(
    difference: Difference, prepared: PreparedModel, results: Mapping[str, EngineResult]
) -> Difference:
    """Return `difference`, with its cause if it misses a tolerance by giving what R prints."""
    if not difference.tolerance or any(cause.rule_names for cause in difference.causes):
        return difference
    (engine,), name = difference.off, difference.statistic
    actual = results[engine].quantities[name]
    for result in results.values():
        printed = result.as_printed.get(name)
        if (
            printed is not None
            and difference.tolerance.is_within(actual.align_to(printed)[0], printed.values).all()
        ):
            behavior = _get_default_behavior(name, prepared).description
            text = f"{engine} gives what R prints by default, and not the exact value: R {behavior}"
            return replace(difference, causes=(Cause(text, engine, name=R_DEFAULT_CAUSE),))
    return difference

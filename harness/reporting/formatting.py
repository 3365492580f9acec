"""The wording and number formats that all report formats share."""

import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from harness.casefile.discovery import BUNDLED_DIRECTORY_NAME, get_bundled_cases_directory
from harness.comparison.participation import (
    Participation,
    count_participation,
    describe_unchecked_engines,
)
from harness.comparison.results import (
    EXIT_STATUS_BY_VERDICT,
    CaseResult,
    Difference,
    FitResult,
    iterate_engine_results,
    merge_coverage,
)
from harness.engines.protocol import (
    NATIVE_ENGINE_NAME,
    SkippedValues,
    format_engine_name,
    is_r_engine,
)
from harness.errors import format_list
from harness.statistics.agreement import Tolerance


def format_full_precision(value: float | None) -> str:
    """Return `value` to 13 significant digits; "NA" for NaN, and "absent" for None."""
    return "absent" if value is None else "NA" if math.isnan(value) else f"{value:.13g}"


def format_count(count: int, noun: str) -> str:
    """Return `count` with the singular or plural of `noun`, such as "1,200 cases"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_case_path(path: Path | None) -> str:
    """Return `path` for display, with `bundled/` replacing the bundled cases' directory."""
    if path is None:
        return ""
    relative_path = str(path).removeprefix(f"{get_bundled_cases_directory()}{os.sep}")
    return str(path if relative_path == str(path) else Path(BUNDLED_DIRECTORY_NAME, relative_path))


def collect_engine_versions(cases: Sequence[CaseResult]) -> dict[str, str]:
    """Return the version of each engine with a result in `cases`; R's includes its source."""
    versions_by_engine: dict[str, dict[str, None]] = {}
    for name, result in iterate_engine_results(cases):
        text = f"{result.version} {result.source}" if is_r_engine(name) else result.version
        versions_by_engine.setdefault(name, {})[text] = None
    return {name: ", ".join(versions) for name, versions in versions_by_engine.items()}


def format_engine_versions(cases: Sequence[CaseResult]) -> list[str]:
    """Return a string such as "R 4.5.3 live" for each engine with a result in `cases`."""
    versions = collect_engine_versions(cases).items()
    return [f"{'R' if is_r_engine(name) else name} {text}".strip() for name, text in versions]


def format_run_summary(cases: Sequence[CaseResult]) -> str:
    """Return one line with the counts of `cases` by verdict, and the number of comparisons."""
    counts = Counter(case.verdict for case in cases)
    verdicts = ", ".join(
        f"{counts[verdict]:,} {verdict}" for verdict in EXIT_STATUS_BY_VERDICT if counts[verdict]
    )
    comparison_count = sum(fit.compared_count for case in cases for fit in case.fits)
    comparisons = format_count(comparison_count, "comparison")
    return f"{format_count(len(cases), 'case')}: {verdicts or 'none run'} ({comparisons})"


def describe_verdict(case: CaseResult) -> str:
    """Return the verdict of `case`, with any external engines that it did not check."""
    unchecked = f" (without {format_list(case.declined)})" if case.declined else ""
    return case.verdict + unchecked


def format_case_counts(counts: Counter[Any]) -> str:
    """Return text such as "62 cases checked, 14 declined" for `counts` by `Participation`."""
    checked, *others = Participation
    parts = (f"{counts[each]:,} {each.replace('_', ' ')}" for each in others if counts[each])
    return ", ".join([f"{format_count(counts[checked], 'case')} checked", *parts])


def summarize_engines(cases: Sequence[CaseResult]) -> list[str]:
    """Return a line for each external engine in `cases`, with its case and value counts."""
    lines = []
    for engine, counts in count_participation(cases).items():
        coverage = merge_coverage((fit for case in cases for fit in case.fits), engine)
        values = f"{format_count(sum(coverage.compared_counts.values()), 'value')} compared"
        if skipped_count := sum(each.value_count for each in coverage.skipped):
            values += f", {skipped_count:,} skipped"
        lines.append(f"{engine}: {format_case_counts(counts)} ({values})")
    return lines


def _describe_skipped_values(fit: FitResult) -> Iterator[str]:
    for engine, coverage in fit.coverage.items():
        by_reason: dict[str, list[SkippedValues]] = {}
        for skipped in coverage.skipped:
            # A separate note gives the reason why a value is undefined.
            reason = "undefined" if skipped.reason.startswith("undefined") else skipped.reason
            by_reason.setdefault(reason, []).append(skipped)
        for reason, group in by_reason.items():
            values = format_count(sum(each.value_count for each in group), "value")
            names = format_list(each.statistic for each in group)
            yield f"{engine}: skipped {values} of {names} ({reason})"


def _describe_undefined_statistics(fit: FitResult) -> Iterator[str]:
    by_reason: dict[tuple[str, str], list[str]] = {}
    for name, reference in fit.reference.quantities.items():
        if reference.undefined_reason:
            indices = (
                [] if reference.is_undefined else np.flatnonzero(reference.undefined_mask).tolist()
            )
            elements = format_list(map(reference.get_label, indices), 4)
            by_reason.setdefault((reference.undefined_reason, elements), []).append(name)
    for (reason, elements), names in by_reason.items():
        yield f"undefined{f' for {elements}' if elements else ''}, as {reason}: {', '.join(names)}"


def collect_case_notes(case: CaseResult) -> list[str]:
    """Return the informational notes on `case`, which exclude its differences and errors."""
    notes = [
        f"{fit.label}: {note}" if fit.label else note
        for fit in case.fits
        for note in [
            *fit.notes,
            *_describe_undefined_statistics(fit),
            *_describe_skipped_values(fit),
            *(f"drift: {line}" for line in fit.drift),
        ]
    ]
    accepted = [
        f"in the baseline: {error.message}"
        for error in case.crashes.values()
        if error not in case.errors
    ]
    return [
        *notes,
        *_describe_tolerances(case),
        *case.notes,
        *describe_unchecked_engines(case),
        *accepted,
    ]


def _describe_tolerances(case: CaseResult) -> Iterator[str]:
    grouped_names: dict[tuple[str, Tolerance], dict[str, None]] = {}
    returned = {
        (e, name) for e, result in iterate_engine_results([case]) for name in result.quantities
    }
    for fit in case.fits:
        for (engine, name), tolerance in fit.tolerances.items():
            if (engine, name) in returned:
                grouped_names.setdefault((engine, tolerance), {})[name] = None
    for (engine, tolerance), names in grouped_names.items():
        applies_to_all = all(name in names for other, name in returned if other == engine)
        scope = "" if applies_to_all else f" in {format_list(names)}"
        yield f"{engine} is held to the tolerance {tolerance}{scope}"


def group_engines_by_tolerance(cases: Sequence[CaseResult]) -> dict[Tolerance, list[str]]:
    """Return, for each custom tolerance in `cases`, the engines to which it applies."""
    grouped_names: dict[Tolerance, dict[str, None]] = {}
    for fit in (fit for case in cases for fit in case.fits):
        for (engine, _), tolerance in fit.tolerances.items():
            grouped_names.setdefault(tolerance, {})[engine] = None
    return {tolerance: list(engines) for tolerance, engines in grouped_names.items()}


def format_engine_values(difference: Difference) -> str:
    """Return each engine's value in `difference` at full precision, separated by commas."""
    return ", ".join(
        f"{format_engine_name(e)} {format_full_precision(value)}"
        for e, value in difference.values.items()
    )


def list_difference_reasons(difference: Difference) -> list[str]:
    """Return the reason declared under `known` for `difference`, or else its diagnosed causes.

    A difference that a baseline accepts has no declared reason.
    """
    declared = difference.declared_reason
    return [declared] if declared else [cause.text for cause in difference.causes]


def format_difference_subject(difference: Difference, fit: FitResult) -> str:
    """Return the name of `difference` within `fit`, such as "coefficients[x] (and 2 more)"."""
    suffix = f" (and {difference.additional_count:,} more)" if difference.additional_count else ""
    return fit.qualify_name(difference.subject) + suffix


def format_gap(difference: Difference, gap: float) -> str:
    """Return `gap` as text, with any custom bound or tolerance that `difference` exceeds."""
    text = f"gap {gap:.3g}" if math.isfinite(gap) else "no match"
    if difference.exceeded_bound:
        text += f", beyond the bound under `known` ({difference.exceeded_bound})"
    elif difference.tolerance:
        text += f", beyond the tolerance {difference.tolerance}"
    return text + ", as in the baseline" * difference.is_in_baseline


def describe_difference(difference: Difference) -> str:
    """Return a clause with the gap of `difference` and the engines whose values are wrong."""
    gap = format_gap(difference, difference.gap)
    if difference.expected is not None:
        is_unanimous = len(difference.off) == len(difference.values)
        engine_names = (
            "every engine" if is_unanimous else format_list(map(format_engine_name, difference.off))
        )
        line = difference.location and difference.location.line
        line_suffix = f" on line {line}" if line else ""
        return f"expected {difference.expected.text}{line_suffix}, missed by {engine_names}; {gap}"
    names = " and ".join(map(format_engine_name, difference.off))
    if difference.outlier == NATIVE_ENGINE_NAME:
        return f"{gap}; native, the reference, differs from {names}: either side may be wrong"
    if difference.outlier and not difference.off[1:]:
        return f"{gap}; {format_engine_name(difference.outlier)} differs from the others"
    return f"{gap}; {names} {'are' if difference.off[1:] else 'is'} off"

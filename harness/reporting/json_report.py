"""The report as JSON, at full precision."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from harness.comparison.coverage import Coverage
from harness.comparison.participation import Participation, count_participation
from harness.comparison.results import CaseResult, Difference, FitResult, merge_coverage
from harness.data.codec import Json
from harness.errors import HarnessError
from harness.reporting import formatting, tables
from harness.statistics.model_matrix import ReferenceMatrix
from harness.statistics.quantity import Quantity

REPORT_FORMAT_VERSION = 1
_MAX_SERIALIZED_VALUES = 200_000


def serialize_report(
    cases: Sequence[CaseResult], errors: Sequence[HarnessError], exit_status: int
) -> dict[str, Json]:
    """Return the JSON value for `cases`, the run's `errors` and its `exit_status`.

    docs/reports.md documents the schema.
    """
    return {
        "format": REPORT_FORMAT_VERSION,
        "exit_status": exit_status,
        "errors": list(map(serialize_error, errors)),
        "engines": {
            engine: {each.value: counts[each] for each in Participation}
            for engine, counts in count_participation(cases).items()
        },
        "cases": list(map(_serialize_case, cases)),
    }


def serialize_error(error: HarnessError) -> dict[str, Json]:
    """Return the message, hint, path and line of `error` as a JSON object."""
    path, line = error.location
    return {"message": error.message, "hint": error.hint, "path": path or None, "line": line}


def _serialize_case(case: CaseResult) -> dict[str, Json]:
    engines = dict.fromkeys(engine for fit in case.fits for engine in fit.engine_results)
    return {
        "path": case.path and str(case.path),
        "name": case.name,
        "verdict": case.verdict,
        "engines": {engine: _serialize_engine(engine, case.fits) for engine in engines},
        "compared": sum(fit.compared_count for fit in case.fits),
        "differences": [
            _serialize_difference(d, fit.label) for fit in case.fits for d in fit.differences
        ],
        "undefined": {
            n: q.undefined_reason
            for fit in case.fits
            for n, q in fit.reference.quantities.items()
            if q.undefined_reason
        },
        "notes": formatting.collect_case_notes(case),
        "drift": [line for fit in case.fits for line in fit.drift],
        "declined": dict(case.declined),
        "not_offered": sorted(case.not_offered),
        "outdated_known": list(case.outdated),
        "errors": list(map(serialize_error, case.errors)),
    }


def _serialize_engine(engine: str, fits: Sequence[FitResult]) -> dict[str, Json]:
    results_by_fit = {
        fit: fit.engine_results[engine] for fit in fits if engine in fit.engine_results
    }
    first_result = next(iter(results_by_fit.values()))
    values: dict[str, Json] = {}
    digits: dict[str, float] = {}
    for fit, result in results_by_fit.items():
        for name, actual in result.quantities.items():
            value = _serialize_defined_values(fit, engine, actual)
            values[name] = values.get(name, {}) | {fit.label: value} if fit.label else value
        for name, count in tables.compute_engine_digits(fit, engine).items():
            digits[name] = min(round(count, 1), digits.get(name, math.inf))
    printed = {
        name: _serialize_values(next(iter(results_by_fit)), each)
        for name, each in {**first_result.as_printed, **first_result.default_call}.items()
    }
    tolerances = {
        name: asdict(tolerance)
        for fit in fits
        for (tolerance_engine, name), tolerance in fit.tolerances.items()
        if tolerance_engine == engine and name in values
    }
    return {
        "version": first_result.version,
        "source": first_result.source,
        "seconds": sum(result.elapsed_seconds for result in results_by_fit.values()),
        "values": values,
        **({"as_printed": printed} if printed else {}),
        **({"tolerance": tolerances} if tolerances else {}),
        "correct_digits": digits,
        **(
            {"coverage": _serialize_coverage(merge_coverage(fits, engine))}
            if first_result.is_external
            else {}
        ),
    }


def _serialize_coverage(coverage: Coverage) -> dict[str, Json]:
    return {
        "compared": sum(coverage.compared_counts.values()),
        "skipped": [
            {"statistic": statistic, "count": value_count, "reason": reason}
            for statistic, value_count, reason in coverage.skipped
        ],
    }


def _serialize_defined_values(fit: FitResult, engine: str, actual: Quantity) -> Json:
    reference = fit.get_reference(engine).quantities[actual.statistic.name]
    if reference.is_undefined:
        return None
    if reference.undefined_reason and actual.has_layout_of(reference):
        actual = replace(actual, values=np.where(reference.undefined_mask, math.nan, actual.values))
    return _serialize_values(fit, actual)


def _serialize_values(fit: FitResult, actual: Quantity) -> Json:
    reference = fit.reference.quantities[actual.statistic.name]
    if len(actual.values) == len(reference.values) > _MAX_SERIALIZED_VALUES:
        # Writing a million residuals for each engine would take longer than fitting them.
        index = tables.find_largest_gap_index(fit, actual.statistic.name)
        return {reference.get_label(index): _to_json_number(float(actual.values[index]))}
    values = actual.to_json(keep_infinities=False)
    if isinstance(reference, ReferenceMatrix):
        width = len(reference.columns)
        return [values[start : start + width] for start in range(0, len(values), width)]
    return values


def _serialize_difference(difference: Difference, label: str) -> dict[str, Json]:
    return {
        "statistic": difference.statistic,
        "element": difference.element or None,
        "prediction": label or None,
        "values": {engine: _to_json_number(value) for engine, value in difference.values.items()},
        "expected": difference.expected and difference.expected.text,
        "gap": _to_json_number(difference.gap),
        "off": list(difference.off),
        "stands_alone": difference.outlier,
        "known": difference.known or None,
        "in_baseline": difference.is_in_baseline,
        "tolerance": difference.tolerance and asdict(difference.tolerance),
        "causes": [cause.text for cause in difference.causes],
        "remedies": [remedy for cause in difference.causes for remedy in cause.remedies],
        "follows_from": difference.follows_from or None,
    }


def _to_json_number(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None

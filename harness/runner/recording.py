"""Compares live R's results with the recorded ones, to warn of drift and to record them again."""

from dataclasses import replace

import numpy as np

from harness.comparison.alternative_references import generate_r_version_fits
from harness.comparison.results import CaseResult
from harness.engines.protocol import EngineResult, ReferenceResult
from harness.engines.r.discovery import to_minor_version
from harness.errors import VerificationError, format_list
from harness.formula.prepare import PreparedModel, build_prepared_model
from harness.recordings.cases import RecordedREngine, store_results
from harness.recordings.store import format_r_version, get_recording_path
from harness.statistics.agreement import check_agreement
from harness.statistics.quantity import Quantities, Quantity, ReferenceQuantity


def detect_drift(
    prepared: PreparedModel, live: EngineResult, reference: ReferenceResult
) -> list[str]:
    """Return a message if the `live` result for `prepared` differs from its recording."""
    path = prepared.model.path
    if path is None or not get_recording_path(path).exists():
        return []
    try:
        recorded = _load_recorded_result(prepared, live) or RecordedREngine(
            "r", None
        ).load_partial_result(prepared)
    except VerificationError as error:
        return [f"{error.message}; {error.hint}"]
    if not (drift := describe_drift(prepared, recorded, live, reference)):
        return []
    return [f"{drift}; run `r-parity record` to store the new results"]


def describe_drift(
    prepared: PreparedModel, recorded: EngineResult, live: EngineResult, reference: ReferenceResult
) -> str:
    """Name the statistics in which `live` differs from `recorded`; return "" if there are none.

    A value has not drifted if the two versions define it differently, and the recorded one is right
    by its own definition.
    """
    drifted = [
        name
        for name, stored in recorded.quantities.items()
        if not _is_drift_free(stored, live.quantities[name], reference.quantities[name])
    ]
    if drifted:
        live_prepared = replace(prepared, model=prepared.model.with_r_version(live.version))
        for other in generate_r_version_fits(live_prepared, recorded.version):
            redefined = [
                name
                for name, exact in other.quantities.items()
                if name in drifted
                and _is_drift_free(recorded.quantities[name], exact, exact)
                and not _is_drift_free(reference.quantities[name], exact, exact)
            ]
            drifted = [name for name in drifted if name not in redefined]
    if not drifted:
        return ""
    live_version, recorded_version = (
        format_r_version(each.version, each.packages) for each in (live, recorded)
    )
    versions = f"live {live_version} has drifted from the recording of {recorded_version}"
    return f"{versions} in {format_list(drifted)}"


def record_case(result: CaseResult, engine: str) -> bool:
    """Store the results of R `engine` in `result`. Return whether the file changed."""
    assert result.case is not None
    results = []
    for fit in result.fits:
        live, reference = fit.engine_results[engine], fit.get_reference(engine)
        prepared = build_prepared_model(
            result.case.models[fit.label].with_statistics(live.quantities)
        )
        if stored := _load_recorded_result(prepared, live):
            live = keep_recorded_values(live, stored, reference)
        results.append((prepared, live))
    return store_results(result.case, results)


def keep_recorded_values(
    live: EngineResult, stored: EngineResult, reference: ReferenceResult
) -> EngineResult:
    """Return `live`, with each value of `stored` from which it differs only by rounding."""
    return replace(
        live,
        quantities=_keep_recorded_rounding(live.quantities, stored.quantities, reference),
        as_printed=_keep_recorded_rounding(live.as_printed, stored.as_printed, reference),
        default_call=_keep_recorded_rounding(live.default_call, stored.default_call, reference),
    )


def _load_recorded_result(prepared: PreparedModel, live: EngineResult) -> EngineResult | None:
    """Return the recording of the same R version and inputs, or None."""
    try:
        return RecordedREngine("r", to_minor_version(live.version)).load_partial_result(prepared)
    except VerificationError:
        return None


def _is_drift_free(stored: Quantity, live: Quantity, reference: ReferenceQuantity) -> bool:
    if reference.is_undefined or not stored.has_layout_of(live):
        return reference.is_undefined
    if not live.has_layout_of(reference):
        return bool(check_agreement(stored.values, live.values).is_match.all())
    is_match = check_agreement(stored.values, live.values, reference.rounding_error).is_match
    with np.errstate(invalid="ignore"):
        is_rounding = np.abs(stored.values - live.values) <= reference.max_rounding_error
    return bool((is_match | is_rounding | reference.undefined_mask).all())


def _keep_recorded_rounding(
    live: Quantities, stored: Quantities, reference: ReferenceResult
) -> Quantities:
    """Keep each stored value that differs only by rounding, so that it causes no diff."""

    def is_unchanged(name: str) -> bool:
        previous, current, exact_quantity = stored[name], live[name], reference.quantities[name]
        if not (previous.has_layout_of(current) and current.has_layout_of(exact_quantity)):
            return False
        # Capped, so that a value which would give another verdict is never kept.
        noise = np.minimum(np.nan_to_num(exact_quantity.rounding_error), 1e-9)
        is_close = np.isclose(
            previous.values, current.values, rtol=1e-13, atol=noise, equal_nan=True
        )
        return bool((is_close | exact_quantity.undefined_mask).all())

    return {
        name: stored[name] if name in stored and is_unchanged(name) else live[name] for name in live
    }

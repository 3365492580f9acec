"""Valid results other than the native one.

A column at lm's tolerance may be kept or aliased, depending on rounding. And R's default call may
stop before convergence, as a faithful port then does too.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np

from harness.engines.native.engine import fit_native
from harness.engines.protocol import EngineResult, ReferenceResult, is_r_engine
from harness.errors import HarnessError
from harness.formula.prepare import PreparedModel, build_prepared_model
from harness.formula.summation import shift_sums

_AMBIGUITY_FACTOR = 1.5  # a factor either side of the tolerance
_MAX_REFITS = 4
_MAX_TIED_SUMS = 3


def generate_alternative_aliasing_fits(
    prepared: PreparedModel, reference: ReferenceResult, results: Mapping[str, EngineResult]
) -> Iterator[ReferenceResult]:
    """Yield the exact fits in which a borderline column of `reference` is aliased the other way.

    R updates each column's residual norm incrementally, with a large error. So a column farther
    from the tolerance is also borderline if R, in `results`, decided it the other way.
    """
    tol = prepared.model.tol
    aliased_by_r = [
        _list_aliased_columns(result) for engine, result in results.items() if is_r_engine(engine)
    ]
    distances = {
        fraction: max(fraction / tol, tol / fraction) for fraction in reference.borderline_fractions
    }
    for fraction in sorted(distances, key=distances.__getitem__)[:_MAX_REFITS]:
        model = replace(prepared.model, tol=fraction * (0.999 if fraction < tol else 1.001))
        alternative = fit_native(replace(prepared, model=model))
        if distances[fraction] < _AMBIGUITY_FACTOR or (
            alternative.aliased != reference.aliased and alternative.aliased in aliased_by_r
        ):
            yield alternative


def generate_r_version_fits(prepared: PreparedModel, version: str) -> Iterator[ReferenceResult]:
    """Yield the exact fit as R `version` defines it, if `prepared` follows another version."""
    model = prepared.model
    if model.depends_on_r_version and (other := model.with_r_version(version)) is not model:
        yield fit_native(build_prepared_model(other))


def generate_shifted_mean_fits(prepared: PreparedModel) -> Iterator[ReferenceResult]:
    """Yield the exact fits in which a mean in the formula passes a value that it nearly equals."""
    with shift_sums({}) as tied_sums:
        for _ in build_prepared_model(prepared.model).iterate_splits():
            pass  # Each fold has its own means.
    all_directions = product((0, -1, 1), repeat=min(len(tied_sums), _MAX_TIED_SUMS))
    for directions in filter(any, all_directions):
        with suppress(HarnessError):  # The shift may leave a factor with one level.
            with shift_sums(dict(zip(tied_sums, directions, strict=False))):
                alternative = fit_native(build_prepared_model(prepared.model))
            yield alternative


def _list_aliased_columns(result: EngineResult) -> tuple[str, ...]:
    coefficients = result.quantities.get("coefficients")
    named = coefficients.to_dict() if coefficients is not None else {}
    return tuple(name for name, value in named.items() if np.isnan(value))


def generate_r_default_references(
    reference: ReferenceResult, results: Mapping[str, EngineResult]
) -> Iterator[ReferenceResult]:
    """Yield `reference` with the values that R prints, for each R in `results` that has any."""
    for printed in (result.as_printed for result in results.values() if result.as_printed):
        quantities = {
            name: replace(quantity, values=printed[name].align_to(quantity)[0])
            if name in printed
            else quantity
            for name, quantity in reference.quantities.items()
        }
        yield replace(reference, quantities=quantities)

"""Resolves the engines that `known` entries name, and detects outdated entries."""

from collections.abc import Iterator, Mapping, Sequence

from harness.comparison.results import FitResult
from harness.engines.external.engine_names import is_same_engine, parse_engine_name
from harness.engines.protocol import EngineResult, is_r_engine
from harness.models.assertions import is_builtin_engine
from harness.models.case import Case


def resolve_engine_name(name: str, results: Mapping[str, EngineResult]) -> set[str]:
    """Return the engines in `results` that a case's `name` refers to, under any spelling."""
    if is_builtin_engine(name) or name in results:
        return {e for e in results if e == name or (name in ("r", "R") and is_r_engine(e))}
    return {
        engine
        for engine, result in results.items()
        if result.is_external and is_same_engine(parse_engine_name(name), parse_engine_name(engine))
    }


def find_outdated_known_entries(case: Case, fits: Sequence[FitResult]) -> Iterator[str]:
    """Yield a message for each `known` entry of `case` that no longer differs in `fits`."""
    for known in case.assertions.known:
        engines = {
            engine
            for fit in fits
            for engine in resolve_engine_name(known.engine, fit.engine_results)
        }
        differing_statistics = {
            d.statistic for fit in fits for d in fit.differences if d.known_engine in engines
        }
        for name in known.statistics if engines else ():
            if name not in differing_statistics:
                message = f"{known.engine} no longer differs in {name}"
                yield f"{known.location}: {message}; remove it from `known`"


def describe_absent_engines(case: Case, fits: Sequence[FitResult]) -> Iterator[str]:
    """Yield a note for each `known` or `tolerance` entry whose engine is not in `fits`."""
    named = [("known", each.engine) for each in case.assertions.known]
    named += [("tolerance", each.engine) for each in case.assertions.tolerances if each.engine]
    for key, engine in named:
        if not any(resolve_engine_name(engine, fit.engine_results) for fit in fits):
            yield f"`{key}` names {engine}, which did not take part in this run"

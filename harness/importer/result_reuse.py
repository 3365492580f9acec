"""Lets the verification of a case file reuse the fits that were made to draft it."""

import hashlib
import json
from collections.abc import Callable

from harness.engines.protocol import Engine, EngineResult
from harness.engines.r.request import build_r_request
from harness.formula.prepare import PreparedModel


class ReusingEngine:
    """Wraps `engine`, so that models with the same inputs and statistics are fitted once."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.name = engine, engine.name
        self.results: dict[str, EngineResult] = {}

    def start_fit(self, prepared: PreparedModel) -> Callable[[], EngineResult]:
        """Return a function that returns the result for `prepared`, or raises its error."""
        key = _build_cache_key(prepared)
        if key in self.results:
            return lambda: self.results[key]
        wait_for_result = self.engine.start_fit(prepared)
        return lambda: self.results.setdefault(key, wait_for_result())


def _build_cache_key(prepared: PreparedModel) -> str:
    inputs = build_r_request(prepared), prepared.model.r_version, *prepared.model.statistics
    return json.dumps(inputs, default=lambda doubles: hashlib.sha256(doubles).hexdigest())

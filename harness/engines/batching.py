"""Batches the pending fits of an in-process engine.

The time of a small fit is dominated by CPU cache misses on its code. Alternating between engines on
each case would evict that code every time, which makes a suite 25% slower. Running one step of each
fit before the next step of any saves another 15% to 25%. The fits share no data, so a result does
not depend on the others in its batch.
"""

import time
from collections.abc import Callable, Generator
from concurrent.futures import Future

from harness.engines.protocol import Engine, EngineResult
from harness.formula.prepare import PreparedModel

# It yields between steps, and must hold no global setting, such as FLINT's precision, meanwhile.
type FitSteps[Result] = Generator[None, None, Result]

_START_SECONDS = 0.02  # for the first steps of a batch
_BATCH_SECONDS = 0.1  # after this, only the requested fit advances


class Stopwatch:
    """Adds the duration of each `with` block to `seconds`."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def __enter__(self) -> None:
        self._start_time = time.perf_counter()

    def __exit__(self, *exception: object) -> None:
        self.seconds += time.perf_counter() - self._start_time


class SteppedFit[Result]:
    """A fit that a `BatchingEngine` may interleave with others. Calling it runs all `steps`."""

    def __init__(self, steps: FitSteps[Result]) -> None:
        self.steps = steps

    def __call__(self) -> Result:
        try:
            while True:
                next(self.steps)
        except StopIteration as stop:
            result: Result = stop.value
            return result


class BatchingEngine:
    """Wraps `engine` so that a request for one result also fits the next pending models."""

    def __init__(self, engine: Engine) -> None:
        self.engine, self.name = engine, engine.name
        self.pending_models: dict[Future[EngineResult], PreparedModel] = {}  # oldest first
        self.started_fits: dict[Future[EngineResult], FitSteps[EngineResult]] = {}

    def start_fit(self, prepared: PreparedModel) -> Callable[[], EngineResult]:
        """Queue `prepared`, and return a function that returns its result or raises its error."""
        future: Future[EngineResult] = Future()
        self.pending_models[future] = prepared

        def get_result() -> EngineResult:
            start_time = time.perf_counter()
            if future in self.pending_models:
                self._advance_fit(future)
                while self.pending_models and time.perf_counter() < start_time + _START_SECONDS:
                    self._advance_fit(next(iter(self.pending_models)))
            while future in self.started_fits:
                for other in list(self.started_fits):
                    if other is future or time.perf_counter() < start_time + _BATCH_SECONDS:
                        self._advance_fit(other)
            return future.result(timeout=0)  # An interrupted fit never has one.

        return get_result

    def _advance_fit(self, future: Future[EngineResult]) -> None:
        steps = self.started_fits.pop(future, None) or self._generate_steps(
            self.pending_models.pop(future)
        )
        try:
            next(steps)
        except StopIteration as stop:
            future.set_result(stop.value)
        except Exception as error:
            future.set_exception(error)
        else:
            self.started_fits[future] = steps

    def _generate_steps(self, prepared: PreparedModel) -> FitSteps[EngineResult]:
        fit = self.engine.start_fit(prepared)
        return (yield from fit.steps) if isinstance(fit, SteppedFit) else fit()

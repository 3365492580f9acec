"""One run's request queue for a Python engine that runs in a worker process."""

import pickle
from collections.abc import Callable
from importlib import import_module

from harness.engines.external.in_process import InProcessEngine
from harness.engines.external.invocation import RawResult, get_engine_name
from harness.engines.external.preload import defer_preload, preload_libraries
from harness.engines.external.process import (
    EngineWorker,
    WorkerDeadlockError,
    take_prestarted_worker,
)
from harness.engines.external.serialization import serialize_model
from harness.errors import HarnessError, InvalidInputError, VerificationError
from harness.formula.prepare import PreparedModel
from harness.processes.workers import Message, RequestQueue, Worker, WorkerLostError

_IMPORT_TIMEOUT_SECONDS = 10  # added to the timeout of one fit
# Every worker needs these, so they are imported once before the fork.
_WORKER_MODULES = (
    "pandas",
    "harness.engines.external.declarations",
    "harness.engines.external.regressor",
)


class _DeadlockError(VerificationError):
    """The fit cannot complete in a fork, and must be repeated in this process."""


class EngineSession(RequestQueue):
    """A request queue whose worker ends on `close`, or when the queue is garbage-collected.

    A fork has none of the caller's other threads. A fit that waits for one, as polars does for its
    thread pool, deadlocks there; that fit alone is repeated in this process.
    """

    def __init__(self, engine_spec: object) -> None:
        """Start a worker for `engine_spec`. Raises `InvalidInputError` if it cannot be resolved.

        A crash during its import is reported as an error of each case instead.
        """
        super().__init__()
        self.engine_spec = engine_spec
        self.load_error: HarnessError | None = None  # A failed load is not retried.
        self._fallback = InProcessEngine(engine_spec)
        self._load_timeout = 0.0
        self.worker = take_prestarted_worker(engine_spec)
        worker = self._ensure_worker_started()
        # A callable cannot fail to load. If an import is slow, the first model's timeout decides.
        if not callable(engine_spec) and worker.wait_for_reply(_IMPORT_TIMEOUT_SECONDS):
            self.is_handshake_complete = self._await_handshake(worker)
        if self.load_error:
            self._discard_worker()
        if isinstance(self.load_error, InvalidInputError):
            raise self.load_error

    def fit(self, prepared: PreparedModel, timeout: float) -> Callable[[], RawResult]:
        """Send `prepared`, and return a function that awaits the reply for `timeout` seconds."""
        self._load_timeout = _IMPORT_TIMEOUT_SECONDS + timeout
        if isinstance(self.load_error, _DeadlockError):
            return lambda: self._fallback.fit_with_timeout(prepared, self._load_timeout)
        wait_for_reply = self.submit({"model": serialize_model(prepared)}, timeout)

        def get_raw_result() -> RawResult:
            try:
                reply = wait_for_reply()
            except _DeadlockError:
                return self._fallback.fit_with_timeout(prepared, timeout)
            self._record_side_effects(reply)
            if "error" in reply:
                raise reply["error"]
            raw_result: RawResult = pickle.loads(reply["outcome"])
            return raw_result

        return get_raw_result

    def _record_side_effects(self, reply: Message) -> None:
        defer_preload(get_engine_name(self.engine_spec), reply["libraries"])
        if self.worker:
            self.worker.forward_output(reply["printed"])

    def _start_worker(self) -> Worker:
        if self.load_error:
            is_deadlock = isinstance(self.load_error, _DeadlockError)
            error_type = _DeadlockError if is_deadlock else VerificationError
            raise error_type(self.load_error.message, self.load_error.hint)
        for module_name in _WORKER_MODULES:
            import_module(module_name)
        preload_libraries(get_engine_name(self.engine_spec))
        return EngineWorker(self.engine_spec)

    def _await_handshake(self, worker: Worker) -> bool:
        try:
            reply = worker.receive(self._load_timeout)
        except WorkerLostError as lost:
            error = self._build_lost_worker_error(worker, lost)
            self.load_error = type(error)(f"while being imported, {error.message}", error.hint)
            return False
        self._record_side_effects(reply)
        self.load_error = reply.get("error")
        return self.load_error is None

    def _build_lost_worker_error(self, worker: Worker, lost: WorkerLostError) -> VerificationError:
        if isinstance(lost, WorkerDeadlockError):
            return _DeadlockError(f"it {lost}")
        hint = "raise --timeout" if lost.timed_out else "debug it with --in-process"
        return lost.to_verification_error(f"it {lost}", f"fix it, or {hint}")

    def _discard_worker(self) -> None:
        if self.worker:
            self.worker.forward_output()
        super()._discard_worker()

"""Starts the worker process of a Python engine. Cheap to import, so that it can start early.

The worker is a fork of the caller, so the engine sees the caller's state: patched modules,
globals, environment and working directory. No worker is reused by a later run, whose caller may
be in another state.
"""

import sys
from functools import partial

from harness.engines.external import worker
from harness.engines.external.resolver import BUILTIN_ADAPTERS, is_program_engine
from harness.processes import posix
from harness.processes.workers import Message, Worker, WorkerLostError, WorkerResources


class WorkerDeadlockError(WorkerLostError):
    """The worker blocked on a lock, presumably for a thread that exists only in the caller."""


class EngineWorker(Worker):
    """A fork of this process that loads `engine`, and reports the outcome in its first message."""

    def __init__(self, engine: object) -> None:
        def launch(resources: WorkerResources) -> posix.Process:
            serve = partial(
                worker.serve_requests,
                resources.socket_descriptor,
                engine,
                posix.has_foreign_threads(),
            )
            return posix.ForkedProcess(serve, resources.stdout, resources.stderr)

        super().__init__(launch)

    def receive(self, timeout: float) -> Message:
        reply = super().receive(timeout)
        if reply.get("deadlocked"):
            raise WorkerDeadlockError("deadlocked")
        return reply


_PRESTARTED_WORKERS: dict[str, EngineWorker] = {}  # by engine name
posix.register_after_fork(_PRESTARTED_WORKERS.clear)


def needs_worker_process(engine_spec: object) -> bool:
    """Return whether `engine_spec` must run in a worker process.

    Built-in adapters need none. A worker starts none either, as an engine whose module calls
    `verify` would fork recursively.
    """
    is_builtin = isinstance(engine_spec, str) and engine_spec in BUILTIN_ADAPTERS
    return posix.IS_AVAILABLE and not worker.is_serving and not is_builtin


def prestart_worker(engine_spec: object) -> None:
    """Start the worker for `engine_spec` now, if its imports can overlap with this process's."""
    if stale_worker := take_prestarted_worker(engine_spec):
        stale_worker.stop()
    is_python_name = isinstance(engine_spec, str) and not is_program_engine(engine_spec)
    if is_python_name and needs_worker_process(engine_spec) and "numpy" not in sys.modules:
        _PRESTARTED_WORKERS[str(engine_spec)] = EngineWorker(engine_spec)


def take_prestarted_worker(engine_spec: object) -> EngineWorker | None:
    """Return the worker that `prestart_worker` started for `engine_spec`, at most once."""
    return _PRESTARTED_WORKERS.pop(engine_spec, None) if isinstance(engine_spec, str) else None

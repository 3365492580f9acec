"""The main loop of a Python engine's worker process: load the engine, then fit each model."""

import os
import pickle
import socket
import sys
import threading
import time
from importlib import import_module, invalidate_caches
from typing import NoReturn

lazy import cloudpickle

from harness.engines.external.invocation import LoadedEngine, load_python_engine
from harness.engines.external.preload import ImportTracker
from harness.errors import HarnessError
from harness.lazy_libraries import disable_lazy_libraries
from harness.processes import posix
from harness.processes.workers import open_fork_channel
lazy from harness.engines.external.serialization import to_plain_types

is_serving = False  # whether this process is an engine's worker

_DEADLOCK_POLL_SECONDS = 0.01
_DEADLOCK_POLL_COUNT = 3


def _fit_model(engine: LoadedEngine, model: bytes, buffers: list[bytearray]) -> bytes:
    raw_result = engine.call(pickle.loads(model, buffers=buffers))
    return bytes(
        cloudpickle.dumps(raw_result._replace(return_value=to_plain_types(raw_result.return_value)))
    )


def _report_deadlock(channel: socket.socket) -> None:
    """Send a message once every other thread is blocked on a lock, with none making progress.

    This thread needs the GIL. So a deadlock that holds the GIL, which would also freeze the
    caller if the fit were repeated there, is not reported and times out.
    """
    previous_state, repeat_count = None, 0
    while repeat_count < _DEADLOCK_POLL_COUNT:
        time.sleep(_DEADLOCK_POLL_SECONDS)
        state = posix.get_blocked_threads()
        repeat_count = repeat_count + 1 if state and state == previous_state else 0
        previous_state = state
    channel.sendall(pickle.dumps({"deadlocked": True}))


def _reset_joblib_pool() -> None:
    """Make joblib start a new pool. It would poll the caller's forever, which is no deadlock."""
    if executors := sys.modules.get("joblib.externals.loky.reusable_executor"):
        vars(executors)["_executor"] = None


def serve_requests(descriptor: int, engine_spec: object, detect_deadlock: bool) -> NoReturn:
    """Load `engine_spec`, then serve requests on the socket `descriptor` until killed.

    With `detect_deadlock`, a thread reports when all the others are blocked on locks.
    """
    global is_serving
    is_serving = True
    disable_lazy_libraries()
    channel = open_fork_channel(descriptor)
    _reset_joblib_pool()
    if detect_deadlock:
        threading.Thread(target=_report_deadlock, args=[channel], daemon=True).start()
    # Import while the parent is still starting, outside the first fit's timeout.
    import_module("harness.engines.external.serialization")
    import_module("pandas")
    requests, imports = channel.makefile("rb"), ImportTracker()

    def send_reply(**reply: object) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        reply["libraries"] = imports.collect_new_libraries()
        reply["printed"] = [os.fstat(stream).st_size for stream in (1, 2)]
        channel.sendall(pickle.dumps(reply))

    try:
        if isinstance(engine_spec, str):
            invalidate_caches()
        engine = load_python_engine(engine_spec)
    except HarnessError as error:
        send_reply(error=error)
        os._exit(0)
    send_reply()
    while True:
        try:
            send_reply(outcome=_fit_model(engine, *pickle.load(requests)["model"]))
        except HarnessError as error:
            send_reply(error=error)

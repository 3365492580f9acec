"""Worker processes, which isolate a run from crashes and hangs in R and in external engines.

A worker sends a handshake message, then reads pickled requests from a socket and replies in order;
a subclass may use other streams and another encoding. Requests are pipelined, so the worker runs
concurrently with the caller. When a worker is lost, its current request fails, and a new worker
receives the remaining ones.
"""

import contextlib
import os
import pickle
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Any, NamedTuple

from harness.errors import EngineTimeoutError, VerificationError
from harness.processes import posix

type Message = dict[str, Any]

_BUFFER_BYTES = 1 << 20
_READ_INTERVAL_SECONDS, _READ_BURST_SECONDS = 0.03, 0.001


class WorkerResources(NamedTuple):
    """The socket, temporary directory and output files of a new worker process."""

    socket_descriptor: int
    temporary_directory: Path
    stdout: IO[bytes]
    stderr: IO[bytes]

    def spawn(
        self, command: list[str], environment: dict[str, str], working_directory: Path
    ) -> posix.Process:
        """Start `command` with the socket's descriptor as its last argument, and return it."""
        return posix.start_process_group(
            [*command, str(self.socket_descriptor)],
            stdin=subprocess.DEVNULL,
            stdout=self.stdout,
            stderr=self.stderr,
            descriptors=[self.socket_descriptor],
            cwd=working_directory,
            env=environment,
        )


def open_fork_channel(descriptor: int) -> socket.socket:
    """In a forked worker, return the socket `descriptor`, which its own forks will not inherit.

    If one of them held it open, the worker's crash would look like a hang.
    """
    channel = socket.socket(fileno=descriptor)
    posix.register_after_fork(lambda: os.dup2(0, descriptor))
    return channel


class WorkerLostError(Exception):
    """The worker exited, crashed or timed out. The message is a predicate: "quit with status 1"."""

    def __init__(self, reason: str, *, timed_out: bool = False) -> None:
        super().__init__(reason)
        self.timed_out = timed_out

    def to_verification_error(self, message: str, hint: str) -> VerificationError:
        """Return the error, with `message` and `hint`, for the worker's current request."""
        return (EngineTimeoutError if self.timed_out else VerificationError)(message, hint)


class Worker:
    """One process. Its process group is killed on `stop`, garbage collection or program exit."""

    def __init__(self, launch: Callable[[WorkerResources], posix.Process]) -> None:
        """Start the process with `launch`, which must make it the leader of a new process group.

        Raises `VerificationError` if it does not start.
        """
        self._requests: SimpleQueue[Message | None] = SimpleQueue()
        self._replies: SimpleQueue[Message | None] = SimpleQueue()
        self._is_awaited = threading.Event()
        self._peeked_replies: list[Message | None] = []  # dequeued, but not yet received
        self._forwarded_byte_counts = [0, 0]  # of stdout and stderr
        cleanup = contextlib.ExitStack()
        self.stop = weakref.finalize(self, _close_in_owner_process, cleanup, os.getpid())
        temporary_directory = Path(tempfile.mkdtemp(prefix="r-parity-"))
        cleanup.callback(shutil.rmtree, temporary_directory, ignore_errors=True)
        self.stdout = cleanup.enter_context(
            (temporary_directory / "stdout").open("a+b", buffering=0)
        )
        self.stderr = cleanup.enter_context(
            (temporary_directory / "stderr").open("a+b", buffering=0)
        )
        parent_socket, child_socket = socket.socketpair()
        cleanup.enter_context(parent_socket)
        with child_socket:
            for endpoint in (parent_socket, child_socket):
                endpoint.setblocking(True)
                endpoint.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER_BYTES)
            try:
                self.process = launch(
                    WorkerResources(
                        child_socket.fileno(), temporary_directory, self.stdout, self.stderr
                    )
                )
            except OSError as error:
                self.stop()
                raise VerificationError(f"its process did not start: {error}") from None
        posix.supervise_process_group(self.process, temporary_directory, cleanup)
        cleanup.callback(self._requests.put, None)
        # With a thread for each direction, neither process blocks on a full socket buffer.
        request_stream, reply_stream = self._open_streams(parent_socket)
        for job, *arguments in (
            (_run_writer, request_stream, self._write_request, self._requests),
            (_run_reader, reply_stream, self._read_replies, self._replies, self._is_awaited),
        ):
            threading.Thread(
                target=job, args=arguments, name=posix.IO_THREAD_NAME, daemon=True
            ).start()

    def _open_streams(self, channel: socket.socket) -> tuple[IO[bytes], IO[bytes]]:
        """Return the request and reply streams. Each is closed by the thread that uses it."""
        request_descriptor, reply_descriptor = os.dup(channel.fileno()), os.dup(channel.fileno())
        return os.fdopen(request_descriptor, "wb", _BUFFER_BYTES), os.fdopen(
            reply_descriptor, "rb", _BUFFER_BYTES
        )

    @staticmethod
    def _write_request(request: Message, stream: IO[bytes]) -> None:
        pickle.dump(request, stream, protocol=5)  # large buffers go straight to the socket

    @staticmethod
    def _read_replies(stream: IO[bytes]) -> Iterator[Message]:
        with contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                yield pickle.load(stream)

    def forward_output(self, end_offsets: list[int] | None = None) -> None:
        """Copy new output to `sys.stdout` and `sys.stderr`, which a notebook may capture.

        `end_offsets` limits the copy to those byte offsets in the worker's two output files.
        """
        for index, (file, destination) in enumerate(
            [(self.stdout, sys.stdout), (self.stderr, sys.stderr)]
        ):
            end = end_offsets[index] if end_offsets else os.fstat(file.fileno()).st_size
            if end > (start := self._forwarded_byte_counts[index]):
                destination.write(posix.read_byte_range(file, start, end).decode(errors="replace"))
                self._forwarded_byte_counts[index] = end

    def is_alive(self) -> bool:
        return self.process.poll() is None

    def send(self, request: Message) -> None:
        """Queue `request` without blocking. `receive` raises any failure, after valid replies."""
        self._requests.put(request)

    def wait_for_reply(self, timeout: float) -> bool:
        """Return whether `receive` will not block, after waiting up to `timeout` seconds."""
        if not self._peeked_replies:
            if self._replies.empty():
                self._is_awaited.set()
            with contextlib.suppress(Empty):
                self._peeked_replies.append(self._replies.get(timeout=timeout))
        return bool(self._peeked_replies)

    def receive(self, timeout: float) -> Message:
        """Return the next reply, waiting up to `timeout` seconds.

        Raises:
            WorkerLostError: The worker ended or timed out. Only its output can then be read.
        """
        if not self.wait_for_reply(timeout) and self.is_alive():
            raise WorkerLostError(f"timed out after {timeout:g} s", timed_out=True)
        if not self._peeked_replies or (reply := self._peeked_replies.pop()) is None:
            raise WorkerLostError(self._describe_exit())
        return reply

    def _describe_exit(self) -> str:
        deadline = time.monotonic() + 1  # The socket closes shortly before the process exits.
        while (status := self.process.poll()) is None:
            if time.monotonic() > deadline:
                return "closed its connection"
            time.sleep(0.001)
        if status < 0:
            return f"was killed by signal {-status} ({signal.strsignal(-status)})"
        return f"quit with status {status}"


def _close_in_owner_process(cleanup: contextlib.ExitStack, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # A fork must not stop its parent's workers.
        cleanup.close()


def _run_writer(
    stream: IO[bytes],
    encode: Callable[[Message, IO[bytes]], None],
    requests: SimpleQueue[Message | None],
) -> None:
    with contextlib.suppress(OSError), stream:
        while (request := requests.get()) is not None:
            encode(request, stream)
            del request
            if requests.empty():
                stream.flush()


def _run_reader(
    stream: IO[bytes],
    decode: Callable[[IO[bytes]], Iterator[Message]],
    replies: SimpleQueue[Message | None],
    is_awaited: threading.Event,
) -> None:
    """Queue the replies, in bursts unless one is awaited: each burst takes the caller's GIL."""
    burst_end = 0.0
    with contextlib.suppress(OSError), stream:
        for reply in decode(stream):
            replies.put(reply)
            del reply
            if time.perf_counter() > burst_end:
                is_awaited.wait(_READ_INTERVAL_SECONDS)
                is_awaited.clear()
                burst_end = time.perf_counter() + _READ_BURST_SECONDS
    replies.put(None)


@dataclass(eq=False)
class PendingRequest:
    request: Message
    timeout: float
    outcome: Message | VerificationError | None = None


class RequestQueue(ABC):
    """A queue of requests that survives the loss of workers. A subclass starts the workers."""

    def __init__(self) -> None:
        self.pending_requests: deque[PendingRequest] = deque()
        self.worker: Worker | None = None
        self.is_handshake_complete = False

    @abstractmethod
    def _start_worker(self) -> Worker:
        """Start a worker without waiting. Raises `VerificationError` if none can be started."""

    @abstractmethod
    def _await_handshake(self, worker: Worker) -> bool:
        """Wait for the first message of `worker`. If this returns False, it is replaced."""

    @abstractmethod
    def _build_lost_worker_error(self, worker: Worker, lost: WorkerLostError) -> VerificationError:
        """Return the error for the request that `worker` was serving when it was `lost`."""

    def is_starting(self) -> bool:
        """Return whether the worker has started but has not yet sent its first message."""
        return (
            self.worker is not None
            and not self.is_handshake_complete
            and not self.worker.wait_for_reply(0)
        )

    def _ensure_worker_started(self) -> Worker:
        if self.worker is None:
            self.worker, self.is_handshake_complete = self._start_worker(), False
            for pending in self.pending_requests:
                self.worker.send(pending.request)
        return self.worker

    def _ensure_worker_ready(self) -> Worker:
        while True:
            worker = self._ensure_worker_started()
            self.is_handshake_complete = self.is_handshake_complete or self._await_handshake(worker)
            if self.is_handshake_complete:
                return worker
            self._discard_worker()

    def _discard_worker(self) -> None:
        if self.worker is not None:
            self.worker.stop()
        self.worker = None

    def submit(self, request: Message, timeout: float) -> Callable[[], Message]:
        """Send `request`, and return a function that awaits the reply for `timeout` seconds."""
        if (
            self.worker
            and self.is_handshake_complete
            and not self.pending_requests
            and not self.worker.is_alive()
        ):
            self._discard_worker()  # It exited while idle, so this request did not cause it.
        self._ensure_worker_started().send(request)
        self.pending_requests.append(pending := PendingRequest(request, timeout))
        return lambda: self._await_reply(pending)

    def _await_reply(self, pending: PendingRequest) -> Message:
        try:
            while pending.outcome is None:
                if self.worker is None:
                    # Earlier requests may be abandoned, and each could crash another worker.
                    self.pending_requests.remove(pending)
                    self.pending_requests.appendleft(pending)
                self._complete_oldest_request()
        except BaseException:  # such as Ctrl-C, after which replies could be out of sequence
            self.close()
            raise
        if isinstance(pending.outcome, VerificationError):
            raise pending.outcome
        return pending.outcome

    def _complete_oldest_request(self) -> None:
        oldest = self.pending_requests[0]
        try:
            worker = self._ensure_worker_ready()
            oldest.outcome = worker.receive(oldest.timeout)
        except VerificationError as error:
            oldest.outcome = error
        except WorkerLostError as lost:
            oldest.outcome = self._build_lost_worker_error(worker, lost)
            self._discard_worker()
        self.pending_requests.popleft().request = {}

    def close(self) -> None:
        """Stop the worker, and fail the pending requests. A later request starts a new worker."""
        self._discard_worker()
        while self.pending_requests:
            self.pending_requests.popleft().outcome = VerificationError("its process was stopped")

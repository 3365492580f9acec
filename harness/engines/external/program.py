"""Runs an `exec:` engine: a long-lived process that exchanges one line of JSON for each fit."""

import shutil
import subprocess
import time
from collections import deque
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import IO, Any

from harness.engines.external.declarations import check_declarations, requires_declaration
from harness.engines.external.invocation import RawResult
from harness.engines.external.messages import (
    build_probe_model,
    build_program_request,
    extract_reply_values,
    parse_reply,
    serialize_request,
)
from harness.engines.external.resolver import parse_engine_command
from harness.errors import InvalidInputError, Unsupported, VerificationError, quote_text
from harness.formula.prepare import PreparedModel
from harness.processes.posix import Process, start_process_group
from harness.processes.workers import (
    Message,
    RequestQueue,
    Worker,
    WorkerLostError,
    WorkerResources,
)

_STARTUP_TIMEOUT_SECONDS = 10  # added to the timeout of the first fit
_MAX_REPLY_BYTES = 500_000_000


class _ProgramWorker(Worker):
    """A worker that communicates through the program's standard input and output."""

    def __init__(self, command: list[str], working_directory: Path) -> None:
        self._pending_ids: deque[int] = deque()
        self._request_ids = count(1)
        self._is_first_reply = True

        def launch(resources: WorkerResources) -> Process:
            pipe = subprocess.PIPE
            return start_process_group(
                command, stdin=pipe, stdout=pipe, stderr=resources.stderr, cwd=working_directory
            )

        super().__init__(launch)

    def _open_streams(self, channel: Any) -> tuple[IO[bytes], IO[bytes]]:
        # Pipes rather than the socket, as a program may open /dev/stdin.
        assert isinstance(self.process, subprocess.Popen)
        assert self.process.stdin
        assert self.process.stdout
        return self.process.stdin, self.process.stdout

    def send(self, request: Message) -> None:
        self._pending_ids.append(request_id := next(self._request_ids))
        super().send({"id": request_id, "request": request})

    @staticmethod
    def _write_request(request: Message, stream: IO[bytes]) -> None:
        stream.write(serialize_request(request["request"], request["id"]))

    @staticmethod
    def _read_replies(stream: IO[bytes]) -> Iterator[Message]:
        while line := stream.readline(_MAX_REPLY_BYTES):
            if line.strip():
                yield {"line": line}
                if not line.lstrip(b"\xef\xbb\xbf \t").startswith(b"{"):
                    return  # Unbounded output that is not JSON must not exhaust memory.

    def receive(self, timeout: float) -> Message:
        total_timeout, self._is_first_reply = (
            timeout + _STARTUP_TIMEOUT_SECONDS * self._is_first_reply,
            False,
        )
        return parse_reply(super().receive(total_timeout)["line"], self._pending_ids.popleft())


class ProgramSession(RequestQueue):
    """One run's request queue for `exec:COMMAND`. The process ends with this object."""

    def __init__(self, name: str) -> None:
        """Start the command in `name`. Raises `InvalidInputError` if it is not executable."""
        super().__init__()
        self.command, self.working_directory = parse_engine_command(name), Path.cwd()
        if not self.command or not shutil.which(self.command[0]):
            raise InvalidInputError(
                f"cannot load the engine {quote_text(name)}: there is no such program to run",
                'write "exec:COMMAND", with a program on the PATH or an executable file',
            )
        self._get_probe_reply: Callable[[], Message] | None = None
        self._ensure_worker_started()

    def fit(self, prepared: PreparedModel, timeout: float) -> Callable[[], RawResult]:
        """Send `prepared`, and return a function that waits up to `timeout` seconds for the reply.

        Raises:
            Unsupported: The program's `families` or `models` do not list the model.
            VerificationError: They contain an unknown name, or the probe request failed.
        """
        if requires_declaration(prepared.model.spec):
            self._get_probe_reply = self._get_probe_reply or self.submit(
                build_program_request(build_probe_model()), timeout
            )
            probe_reply = self._get_probe_reply()
            families, models = probe_reply.get("families", ()), probe_reply.get("models", ())
            try:
                check_declarations(prepared.model.spec, families, models)
            except ValueError as error:
                raise VerificationError(str(error)) from None
        wait_for_reply = self.submit(build_program_request(prepared), timeout)

        def get_raw_result() -> RawResult:
            start_time, reply = time.perf_counter(), wait_for_reply()
            if self.worker:
                self.worker.forward_output()
            if "unsupported" in reply:
                raise Unsupported(reply["unsupported"] or "not supported")
            if "error" in reply:
                hint = 'fix it, or reply {"unsupported": "why"} to decline such a case'
                raise VerificationError(f"it failed: {reply['error']}", hint)
            return RawResult(
                extract_reply_values(reply),
                reply.get("version", ""),
                time.perf_counter() - start_time,
            )

        return get_raw_result

    def _start_worker(self) -> Worker:
        return _ProgramWorker(self.command, self.working_directory)

    def _await_handshake(self, worker: Worker) -> bool:
        return True  # The protocol has no handshake message.

    def _build_lost_worker_error(self, worker: Worker, lost: WorkerLostError) -> VerificationError:
        worker.forward_output()
        hint = "answer each line of input with one line of JSON, and print all else to stderr"
        if lost.timed_out:
            hint = "read one line at a time and flush each reply; or raise --timeout"
        return lost.to_verification_error(f"it {lost}", hint)

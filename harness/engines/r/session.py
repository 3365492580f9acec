"""A queue of requests to R, served by the first installation that starts."""

import contextlib
import re
from collections import deque
from collections.abc import Callable

from harness.engines.r.discovery import (
    Installation,
    find_installations,
    format_install_hint,
    matches_version,
    require_posix,
)
from harness.engines.r.process import describe_worker_exit, start_worker
from harness.errors import VerificationError
from harness.processes import posix
from harness.processes.workers import Message, RequestQueue, Worker, WorkerLostError

type Reply = Message

_STARTUP_TIMEOUT_SECONDS = 60


class RSession(RequestQueue):
    """Runs one R process at a time. After a crash, a new process serves the pending requests."""

    def __init__(
        self, required_version: str | None = None, candidates: list[Installation] | None = None
    ) -> None:
        """Start the first of `candidates`, or any R of `required_version`, without waiting."""
        super().__init__()
        self.required_version = required_version
        self.candidates = deque(
            find_installations(required_version) if candidates is None else candidates
        )
        self.failures: list[str] = []
        self._version = ""
        with contextlib.suppress(VerificationError):
            self._ensure_worker_started()

    def _start_worker(self) -> Worker:
        require_posix()
        while self.candidates:
            try:
                return start_worker(self.candidates[0])
            except VerificationError as error:
                self._reject_candidate(error.message)
        version = f" {self.required_version}" if self.required_version else ""
        details = f" ({'; '.join(self.failures)})" if self.failures else ""
        raise VerificationError(
            f"no working R{version} was found{details}", format_install_hint(self.required_version)
        )

    def _await_handshake(self, worker: Worker) -> bool:
        try:
            version = str(worker.receive(_STARTUP_TIMEOUT_SECONDS)["version"][0])
        except WorkerLostError as error:
            reason = describe_worker_exit(worker, error)
            self._reject_candidate(self.candidates[0].explain_startup_failure(reason))
            return False
        if not matches_version(version, self.required_version):
            self._reject_candidate(f"it is R {version}")
            return False
        self._version = version
        return True

    def _reject_candidate(self, reason: str) -> None:
        self.failures.append(f"{self.candidates.popleft()}: {reason}")

    def _build_lost_worker_error(self, worker: Worker, lost: WorkerLostError) -> VerificationError:
        hint = "raise --timeout" if lost.timed_out else "run it again, or `r-parity doctor`"
        return lost.to_verification_error(describe_worker_exit(worker, lost), hint)

    @property
    def installation(self) -> Installation:
        self._ensure_worker_ready()
        return self.candidates[0]

    def get_version(self) -> str:
        """Wait for R to start, and return its version. Raises `VerificationError` on failure."""
        if not self._version or not self.candidates:
            self._ensure_worker_ready()
        return self._version

    def is_available(self) -> bool:
        """Return whether any of the candidates starts."""
        try:
            return bool(self.get_version())
        except VerificationError:
            return False

    def submit(self, request: Message, timeout: float) -> Callable[[], Reply]:
        """Send `request`, and return a function that waits `timeout` seconds for the reply."""
        if self.required_version:
            self.get_version()  # so that no other version of R runs a user's code
        wait_for_reply = super().submit(request, timeout)

        def get_checked_reply() -> Reply:
            if "error" in (reply := wait_for_reply()):
                missing = re.search(r"there is no package called \W([\w.]+)", reply["error"][0])
                hint = self.installation.format_package_hint(missing[1]) if missing else ""
                raise VerificationError(f"R stopped with an error: {reply['error'][0]}", hint)
            return reply

        return get_checked_reply


_SHARED_SESSIONS: dict[tuple[str | None, str], RSession] = {}


def get_shared_session(version: str | None = None, purpose: str = "lm") -> RSession:
    """Return this process's session for `version` of R and `purpose`.

    Each `purpose` has its own R process, so that users' R code cannot affect the fits.
    """
    session = _SHARED_SESSIONS.get((version, purpose))
    if session is None or not session.candidates:
        session = _SHARED_SESSIONS[version, purpose] = RSession(version)
    return session


posix.register_after_fork(_SHARED_SESSIONS.clear)

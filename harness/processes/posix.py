"""All POSIX-only system calls, which start, stop and synchronise processes.

This module can be imported anywhere, so that recorded runs and `explain` need no POSIX.
"""

import contextlib
import faulthandler
import gc
import io
import os
import random
import re
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import IO, Any, Protocol
lazy import ctypes
lazy import fcntl

from harness.errors import InvalidInputError

IS_AVAILABLE = hasattr(os, "fork")
IO_THREAD_NAME = "r-parity-io"  # of the threads that communicate with workers
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from malloc.h

# Its input closes when this process ends, even by SIGKILL. A thread in the supervised process could
# not replace it, as C code that hangs may hold the GIL.
_WATCHDOG_SCRIPT = 'read line; kill -s KILL -- "-$0"; rm -rf "$1"'

_THREADS_DIRECTORY = Path("/proc/self/task")  # Linux only
_OMP_PAUSE_SOFT = 1
_THREAD_STATE = threading.local()
_REPLACED_STREAMS: list[object] = []  # referenced, so that a fork does not flush or close them


class Process(Protocol):
    """The subset of `subprocess.Popen` that a worker uses."""

    pid: int

    def poll(self) -> int | None: ...

    def wait(self) -> int: ...


def start_process_group(
    command: Sequence[str | Path], *, descriptors: Sequence[int] = (), **options: Any
) -> subprocess.Popen[bytes]:
    """Start `command` as the leader of a new process group, with `descriptors` inherited.

    `options` are passed to `subprocess.Popen`. Raises `OSError` on a system that is not POSIX.
    """
    if not IS_AVAILABLE:
        raise OSError("this needs a POSIX system, such as Linux")
    return subprocess.Popen(command, pass_fds=descriptors, start_new_session=True, **options)


class ForkedProcess:
    """A fork of this process that runs `job`, as the leader of a new process group."""

    def __init__(self, job: Callable[[], object], stdout: IO[bytes], stderr: IO[bytes]) -> None:
        self._status: int | None = None
        random_state = random.getstate()  # which Python reseeds in a fork
        _flush_output()
        _stop_openmp_threads()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            self.pid = os.fork()
        if self.pid:
            with contextlib.suppress(
                ProcessLookupError, PermissionError
            ):  # The child did it first.
                os.setpgid(self.pid, self.pid)
            return
        try:
            gc.freeze()  # The parent's garbage may have finalizers, such as one that deletes files.
            os.setpgid(0, 0)
            random.setstate(random_state)
            _redirect_streams(stdout, stderr)
            job()
        finally:
            os._exit(1)

    def poll(self) -> int | None:
        return self._reap(os.WNOHANG)

    def wait(self) -> int:
        return self._reap(0) or 0

    def _reap(self, flags: int) -> int | None:
        if self._status is None and (wait_result := os.waitpid(self.pid, flags))[0]:
            self._status = os.waitstatus_to_exitcode(wait_result[1])
        return self._status


@cache
def _load_libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def retain_freed_memory() -> None:
    """Make glibc reuse large blocks, instead of unmapping each and faulting in the next one.

    The setting is process-wide, so only the command may call this.
    """
    if sys.platform == "linux" and (mallopt := getattr(_load_libc(), "mallopt", None)):
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)


def _flush_output() -> None:
    """Empty Python's and C's output buffers, whose content a fork would write again."""
    for stream in (sys.__stdout__, sys.__stderr__):
        if stream and not stream.closed:
            with contextlib.suppress(OSError):
                stream.flush()
    _load_libc().fflush(None)


def _redirect_streams(stdout: IO[bytes], stderr: IO[bytes]) -> None:
    """Redirect stdin to /dev/null, and output to these files, unbuffered to survive a crash."""
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(stdout.fileno(), 1)
    os.dup2(stderr.fileno(), 2)
    _REPLACED_STREAMS.extend([sys.stdin, sys.stdout, sys.stderr])
    sys.stdin = os.fdopen(0, closefd=False)
    sys.stdout, sys.stderr = (
        io.TextIOWrapper(
            io.FileIO(descriptor, "w", closefd=False),
            "utf-8",
            "backslashreplace",
            write_through=True,
        )
        for descriptor in (1, 2)
    )
    if faulthandler.is_enabled():
        faulthandler.enable(2)
    os.putenv("GFORTRAN_UNBUFFERED_PRECONNECTED", "y")
    libc, unbuffered_mode = _load_libc(), 2
    symbol = "stdout" if hasattr(libc, "stdout") else "__stdoutp"  # the name on macOS and BSD
    libc.setvbuf(ctypes.c_void_p.in_dll(libc, symbol), None, unbuffered_mode, 0)


def _stop_openmp_threads() -> None:
    """Stop GNU OpenMP's idle threads, for which a fork would wait. It restarts them on demand.

    Finding the library takes milliseconds, so it is skipped if no thread has started since the
    calling thread, which owns its pool, last did so.
    """
    if _list_foreign_thread_ids() <= getattr(_THREAD_STATE, "non_openmp_ids", frozenset()):
        return
    mappings = os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines()
    for path in {line[line.index("/") :] for line in mappings if "/libgomp" in line}:
        with contextlib.suppress(OSError, AttributeError):  # GCC 8 has no such function.
            ctypes.CDLL(path).omp_pause_resource_all(_OMP_PAUSE_SOFT)
    _THREAD_STATE.non_openmp_ids = _list_foreign_thread_ids()


def _list_foreign_thread_ids() -> set[int]:
    io_threads = [thread for thread in threading.enumerate() if thread.name == IO_THREAD_NAME]
    own_ids = {threading.get_native_id(), *(thread.native_id for thread in io_threads)}
    return {int(thread.name) for thread in _THREADS_DIRECTORY.glob("*")} - own_ids


def has_foreign_threads() -> bool:
    """Return whether this process has a thread other than the current one and the I/O threads."""
    return bool(_list_foreign_thread_ids())


def get_blocked_threads() -> dict[str, str] | None:
    """Return each other thread's context-switch count by id, if all are waiting on a lock.

    Two equal results show that no thread ran in between. None if a thread is not waiting.
    """
    switch_counts = {}
    try:
        for thread in _THREADS_DIRECTORY.iterdir():
            if thread.name != str(threading.get_native_id()):
                if "futex" not in (thread / "wchan").read_text():
                    return None
                status = (thread / "status").read_text(errors="replace")
                switch_counts[thread.name] = re.findall(r"ctxt_switches:\s*(\d+)", status)[0]
    except OSError:  # The thread has ended.
        return None
    return switch_counts


def register_after_fork(callback: Callable[[], object]) -> None:
    """Call `callback` in every future fork of this process."""
    if IS_AVAILABLE:
        os.register_at_fork(after_in_child=callback)


def supervise_process_group(
    leader: Process, temporary_directory: Path, cleanup: contextlib.ExitStack
) -> None:
    """Kill the process group of `leader` when `cleanup` closes, or when this process dies.

    In the latter case, `temporary_directory` is removed too.
    """
    try:
        watchdog = start_process_group(
            ["/bin/sh", "-c", _WATCHDOG_SCRIPT, str(leader.pid), temporary_directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        cleanup.callback(_kill_group, cleanup.enter_context(watchdog))
    finally:
        cleanup.callback(_kill_group, leader)


def _kill_group(leader: Process) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader.pid, signal.SIGKILL)
    if isinstance(leader, ForkedProcess):  # Freeing its memory takes milliseconds, in every run.
        with contextlib.suppress(RuntimeError):  # No thread can start once Python is exiting.
            threading.Thread(target=leader.wait, name=IO_THREAD_NAME, daemon=True).start()
    else:
        leader.wait()


def read_byte_range(file: IO[bytes], start: int, end: int) -> bytes:
    """Return bytes `start` to `end` of `file`, without moving its shared file offset."""
    return os.pread(file.fileno(), end - start, start)


@contextlib.contextmanager
def lock_for_update(path: Path) -> Iterator[None]:
    """Exclude other updates of `path`, in any process or thread; not on a system without POSIX.

    The lock is on the directory, because each update replaces the file. It needs no lock file, and
    is not reentrant. Raises `InvalidInputError` if the directory cannot be created or locked.
    """
    directory = path.resolve().parent
    with contextlib.ExitStack() as stack:
        try:
            directory.mkdir(parents=True, exist_ok=True)
            if IS_AVAILABLE:
                descriptor = os.open(directory, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # A fork shares it.
        except OSError as error:
            message = f"cannot write {path}: {error.strerror}"
            raise InvalidInputError(message, "choose another path") from None
        yield

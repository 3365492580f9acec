"""Starts the R worker process, and describes its exit."""

from pathlib import Path

from harness.engines.r.discovery import Installation
from harness.processes.posix import Process
from harness.processes.workers import Worker, WorkerLostError, WorkerResources

_WORKER_PATH = Path(__file__).with_name("worker.py")


def start_worker(installation: Installation) -> Worker:
    """Return a worker that runs R from `installation`, without waiting for it to start."""

    def spawn_process(resources: WorkerResources) -> Process:
        environment = installation.build_environment() | {
            "TMPDIR": str(resources.temporary_directory),
            "R_ENABLE_JIT": "0",  # compiling the few closures costs more than it saves
            "R_NSIZE": "1000k",  # fewer garbage collections
            # Fewer page faults on large matrices: huge pages, and freed memory is used again.
            "GLIBC_TUNABLES": (
                "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0"
                f":glibc.malloc.trim_threshold={1 << 30}"
            ),
            "OPENBLAS_NUM_THREADS": "1",  # Python is busy on the other cores
        }
        if installation.prefix:  # With these, the worker starts in half the time.
            for name in ("share", "include", "doc"):
                environment[f"R_{name.upper()}_DIR"] = str(Path(environment["R_HOME"], name))
        else:
            environment.pop("R_SHARE_DIR", None)
        return resources.spawn(
            [*installation.python_command, str(_WORKER_PATH)],
            environment,
            resources.temporary_directory,
        )

    return Worker(spawn_process)


def describe_worker_exit(worker: Worker, error: WorkerLostError) -> str:
    """Return a message for `error`, with the last line of the stderr of `worker`."""
    worker.stderr.seek(0)
    lines = worker.stderr.read().decode(errors="replace").strip().splitlines()
    return f"R {error}" + (f": {lines[-1][:300]}" if lines and not error.timed_out else "")

"""Times a whole process, and samples the memory of it and all its children (Linux only)."""

import contextlib
import statistics
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple


class Measurement(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def _read_resident_megabytes(pid: int) -> float:
    with contextlib.suppress(OSError):
        own = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 / 1e6
        listings = Path(f"/proc/{pid}/task").glob("*/children")
        children = [int(child) for listing in listings for child in listing.read_text().split()]
        return own + sum(map(_read_resident_megabytes, children))
    return 0


def _measure_once(
    command: Sequence[object], environment: Mapping[str, str] | None, cwd: Path | None
) -> Measurement:
    started, sizes, ended = time.perf_counter(), [0.0], threading.Event()

    def sample() -> None:
        while not ended.wait(0.1):  # More often would take a core's time from the process.
            sizes.append(_read_resident_megabytes(process.pid))

    words = list(map(str, command))
    with subprocess.Popen(words, env=environment, cwd=cwd, stdout=subprocess.DEVNULL) as process:
        threading.Thread(target=sample, daemon=True).start()
    ended.set()
    if process.returncode:
        raise SystemExit(f"{' '.join(words)} ended with status {process.returncode}")
    return Measurement(time.perf_counter() - started, max(sizes))


def measure_commands(
    *command: object,
    repeats: int = 3,
    environment: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> Measurement:
    """The median time and the highest peak."""
    runs = [_measure_once(command, environment, cwd) for _ in range(repeats)]
    return Measurement(
        statistics.median(run.seconds for run in runs), max(run.megabytes for run in runs)
    )

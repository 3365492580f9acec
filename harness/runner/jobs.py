"""Shares a long suite between processes, each with its own engines and its own R.

The caller's process starts alone, and measures the time per case. It forks only if the remaining
time exceeds the cost of starting more Rs, and then verifies a part of the remaining cases itself.
"""

import os
import pickle
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from itertools import chain

from harness.comparison.results import CaseResult, iterate_engine_results
from harness.engines.protocol import is_r_engine
from harness.engines.r.engine import LiveREngine
from harness.errors import VerificationError
from harness.processes import posix
from harness.processes.workers import Worker, WorkerLostError, WorkerResources, open_fork_channel
from harness.runner.runner import ENGINE_LOCK, CaseSource, PendingCase, Runner
lazy from harness.runner.result_pickling import serialize_result

_SAMPLE_SECONDS = 0.2
_MIN_JOB_SECONDS = 0.5  # Starting R takes about half of this.
_MAX_JOB_CELLS = 5_000_000  # Such a case needs about 500 MB, with R.
_NO_TIMEOUT_SECONDS = 1e9  # A job applies the timeouts of its own engines.


def run_suite(
    runner: Runner, sources: Sequence[CaseSource], max_job_count: int | None = None
) -> Iterator[CaseResult]:
    """Yield what `runner.run(sources)` would, using up to `max_job_count` processes.

    None means enough to occupy every core; but one if there is an external engine, which may not
    be safe to run concurrently.
    """
    settings = runner.settings
    if not posix.IS_AVAILABLE or settings.in_process or (settings.engines and not max_job_count):
        max_job_count = 1
    unread = deque(sources)
    own_results = runner.run(iter(lambda: unread.popleft() if unread else None, None))
    sample = None
    for finished_count, result in enumerate(own_results, 1):
        yield result
        if sample is None:  # The first case's time includes the imports.
            sample = _TimingSample()
        elif unread and sample.add_result(result) >= _SAMPLE_SECONDS:
            job_count = sample.choose_job_count(len(unread), max_job_count)
            if job_count > 1:
                pending_count = len(sources) - len(unread) - finished_count
                yield from _run_jobs(runner, own_results, pending_count, unread, job_count)
                return
            sample = _TimingSample()


class _TimingSample:
    """The wall time of some consecutive cases, and their engines' time in Python and in R.

    The process's CPU time would overstate the former, as it includes reading later cases.
    """

    def __init__(self) -> None:
        self._start_time, self._case_count, self._seconds = time.perf_counter(), 0, 0.0
        self._python_seconds, self._r_seconds = 0.0, 0.0

    def add_result(self, result: CaseResult) -> float:
        """Add `result` to the sample, and return the seconds since the sample began."""
        self._case_count += 1
        for engine, each in iterate_engine_results([result]):
            if not is_r_engine(engine):
                self._python_seconds += each.elapsed_seconds
            elif each.source == "live":
                self._r_seconds += each.elapsed_seconds
        self._seconds = time.perf_counter() - self._start_time
        return self._seconds

    def choose_job_count(self, case_count: int, max_job_count: int | None) -> int:
        """Return the number of processes, up to `max_job_count`, for `case_count` more cases."""
        if max_job_count is None:
            shorter, longer = sorted([self._python_seconds, self._r_seconds])
            cores_per_job = 1 + shorter / (longer or 1)
            max_job_count = round((os.process_cpu_count() or 1) / cores_per_job)
        remaining_seconds = case_count * self._seconds / self._case_count
        return min(max_job_count, case_count + 1, int(remaining_seconds / _MIN_JOB_SECONDS))


def _run_jobs(
    runner: Runner,
    own_results: Iterator[CaseResult],
    pending_count: int,
    unread: deque[CaseSource],
    job_count: int,
) -> Iterator[CaseResult]:
    """Yield `pending_count` of `own_results`, and then the results of `unread`, in order.

    `own_results` reads its further cases from `unread`, in which only its share is left.
    """
    sources, shares = list(unread), [list[CaseSource]() for _ in range(job_count)]
    loads, owners = [pending_count] + [0] * (job_count - 1), [0] * pending_count
    for source in sources:
        owners.append(owner := loads.index(min(loads)))
        shares[owner].append(source)
        loads[owner] += 1
    unread.clear()
    unread.extend(shares[0])
    buffered = deque[CaseResult]()
    with ExitStack() as cleanup:
        jobs = [_Job(runner, share, cleanup) for share in shares[1:]]
        for owner in owners:
            if not owner:
                yield buffered.popleft() if buffered else next(own_results)
                continue
            while not jobs[owner - 1].is_ready() and (result := next(own_results, None)):
                buffered.append(result)
            yield next(jobs[owner - 1].results)


class _Job:
    """A fork that verifies `sources`. If it ends early, `runner` verifies the remaining ones."""

    def __init__(self, runner: Runner, sources: list[CaseSource], cleanup: ExitStack) -> None:
        def launch(resources: WorkerResources) -> posix.Process:
            serve = partial(_serve_results, runner, sources, resources.socket_descriptor)
            with ENGINE_LOCK:  # In the fork, no other thread could release it.
                return posix.ForkedProcess(serve, resources.stdout, resources.stderr)

        self._worker: Worker | None = None
        with suppress(VerificationError):  # The system has no resources for another process.
            self._worker = Worker(launch)
            cleanup.callback(self._worker.stop)
        self.results = self._generate_results(runner, deque(sources))

    def is_ready(self) -> bool:
        """Return whether the next of `results` needs no waiting for the fork."""
        return self._worker is None or self._worker.wait_for_reply(0)

    def _generate_results(self, runner: Runner, sources: deque[CaseSource]) -> Iterator[CaseResult]:
        with suppress(WorkerLostError):
            while self._worker and sources:
                reply = self._worker.receive(_NO_TIMEOUT_SECONDS)
                self._worker.forward_output()
                if runner.baseline:
                    runner.baseline.import_outcomes(reply["baseline"])
                sources.popleft()
                yield pickle.loads(reply["result"])
        self._worker = None
        yield from runner.run(sources)


class _JobRunner(Runner):
    """Ends its process at a large case: several at once could exhaust the memory."""

    def start_case(self, case: PendingCase) -> PendingCase:
        if case.cell_count > _MAX_JOB_CELLS:
            raise SystemExit
        return super().start_case(case)


def _serve_results(parent: Runner, sources: list[CaseSource], descriptor: int) -> None:
    """In a fork, send the result of each of `sources`; or none, if R fails to start here."""
    channel, runner = open_fork_channel(descriptor), _JobRunner(parent.settings)
    results = runner.run(sources)
    first_result = next(results)
    for expected, actual in zip(parent.r_engines, runner.r_engines, strict=True):
        is_live = isinstance(actual, LiveREngine) and actual.session.is_available()
        if is_live != isinstance(expected, LiveREngine):
            return
    for result in chain([first_result], results):
        outcomes = runner.baseline and runner.baseline.export_outcomes()
        channel.sendall(pickle.dumps({"result": serialize_result(result), "baseline": outcomes}))

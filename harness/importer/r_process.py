"""Runs R code in a worker process, and collects the events that the R package reports."""

import contextlib
import json
import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple, override

import numpy as np

from harness.data.codec import numbers_from_json
from harness.data.table import FloatArray
from harness.engines.r.discovery import Installation
from harness.importer.recipes import generate_recipes_source
from harness.importer.source_parser import ScriptSource
from harness.processes import posix
from harness.processes.workers import Message, Worker, WorkerLostError, WorkerResources

# One report from R, in which every value is a list, as it is a vector in R.
type Event = dict[str, Any]

_R_CODE_DIRECTORY = Path(__file__).parent / "rpackage"
_MAX_OUTPUT_BYTES = 100_000  # per statement
_MAX_REPLAYS = 4  # of one statement, while the script runs
_LIVENESS_CHECK_SECONDS = 0.5
# With R's default heap sizes, a fifth of an import is garbage collection.
_R_OPTIONS = ("--vanilla", "--min-nsize=3M", "--min-vsize=128M")


class ScriptExecution(NamedTuple):
    """The events that R reported while it ran a script."""

    events: list[Event]
    timed_out: bool
    stderr_tail: str  # of R's error stream
    # Takes the reference values by input key, and returns the "replayed" events. Any other
    # event of the replay is appended to `events`. Call it once.
    replay: Callable[[Mapping[str, FloatArray]], list[Event]]

    def filter_events(self, kind: str) -> list[Event]:
        """Return the events of type `kind`, in order."""
        return [event for event in self.events if event["event"] == [kind]]


def _build_command(installation: Installation) -> list[str]:
    # Rscript goes through a shell script, which conda-forge builds to fail on a path with a space.
    if home := installation.prefix and installation.build_environment()["R_HOME"]:
        return [str(Path(home, "bin", "exec", "R")), *_R_OPTIONS, "--no-echo"]
    return [installation.rscript_path, *_R_OPTIONS]


class _ScriptWorker(Worker):
    """R, running one script. It uses two pipes, since R cannot open an inherited socket."""

    def __init__(
        self, source: ScriptSource, working_directory: Path, installation: Installation
    ) -> None:
        request_reader, request_writer = os.pipe()
        event_reader, event_writer = os.pipe()
        self._streams = os.fdopen(request_writer, "wb"), os.fdopen(event_reader, "rb")

        def launch(resources: WorkerResources) -> posix.Process:
            self._directory = directory = resources.temporary_directory
            code_path = directory / ("code.Rmd" if source.form == "document" else "code.R")
            code_path.write_text(source.text, encoding="utf-8")
            (directory / "recipes.R").write_text(generate_recipes_source(), encoding="utf-8")
            variables = {
                "TMPDIR": str(directory),
                "R_PARITY_IMPORT": str(directory),
                "R_PARITY_CODE": str(_R_CODE_DIRECTORY),
                "R_PARITY_OUTPUT": resources.stdout.name,
                "R_PARITY_REQUESTS": f"/dev/fd/{request_reader}",
                "R_PARITY_EVENTS": f"/dev/fd/{event_writer}",
            }
            start_code = "source(file.path(Sys.getenv('R_PARITY_CODE'),'exec/run.R'))"
            self._r_process = posix.start_process_group(
                [*_build_command(installation), "-e", start_code],
                stdin=subprocess.DEVNULL,
                stdout=resources.stdout,
                stderr=resources.stderr,
                descriptors=[request_reader, event_writer],
                cwd=working_directory,
                env=installation.build_environment() | variables,
            )
            return self._r_process

        try:
            super().__init__(launch)
        finally:
            os.close(request_reader)
            os.close(event_writer)

    @override
    def _open_streams(self, channel: socket.socket) -> tuple[IO[bytes], IO[bytes]]:
        return self._streams

    @staticmethod
    @override
    def _write_request(request: Message, stream: IO[bytes]) -> None:
        # R parses hexadecimal floats exactly.
        lines = [" ".join([key, *map(float.hex, each.tolist())]) for key, each in request.items()]
        stream.write("".join(f"{line}\n" for line in [len(lines), *lines]).encode())

    @staticmethod
    @override
    def _read_replies(stream: IO[bytes]) -> Iterator[Message]:
        # A line without a newline is truncated. The caller parses, so that it gets any error.
        return ({"line": line} for line in stream if line.endswith(b"\n"))

    def collect_events(
        self, final_kind: str, timeout: float, on_event: Callable[[Event], None] | None
    ) -> tuple[list[Event], bool]:
        """Return the events until one of `final_kind` or R's exit, and whether R timed out first.

        The importer's checks do not count against `timeout`, and have a limit of their own.
        """
        events: list[Event] = []
        remaining_seconds = {"script": timeout, "checks": timeout * _MAX_REPLAYS}
        phase, timed_out = "script", False
        while True:
            start_time = time.monotonic()
            # A child of R may keep the pipe open after R has exited.
            was_alive = self.is_alive()
            has_reply = self.wait_for_reply(_LIVENESS_CHECK_SECONDS)
            remaining_seconds[phase] -= time.monotonic() - start_time
            if remaining_seconds[phase] < 0 and self.is_alive():
                timed_out = True
                self._r_process.kill()
                self._r_process.wait()
            if not has_reply and was_alive:
                continue
            try:
                event = self._parse_event(self.receive(0)["line"])
            except WorkerLostError:
                return events, timed_out
            (kind,) = event["event"]
            if kind in ("checks_start", "checks_end"):
                phase = "checks" if kind == "checks_start" else "script"
                continue
            events.append(event)
            if on_event:
                on_event(event)
            if kind == final_kind:
                return events, timed_out

    def _parse_event(self, line: bytes) -> Event:
        event: Event = json.loads(
            line.decode(errors="replace"), strict=False, object_hook=self._load_stored_numbers
        )
        if event["event"] == ["ran"]:
            start, end = event["output"]
            end = min(end, start + _MAX_OUTPUT_BYTES)
            output = posix.read_byte_range(self.stdout, start, max(start, end))
            event["output"] = [output.decode(errors="replace")]
        elif event["event"] == ["batch"]:
            event["numbers"] = np.fromfile(self._directory / f"batch-{event['id'][0]}")
        return event

    def _load_stored_numbers(self, encoded: dict[str, Any]) -> Any:
        """Return the list to which `encoded` refers, if it is from `store_numbers` in R."""
        if "$doubles" not in encoded:
            return encoded
        offset, count = encoded["$doubles"]
        values = numbers_from_json(
            np.fromfile(self._directory / "doubles", count=count, offset=offset).tobytes()
        )
        are_integers = (np.abs(values) < 2**53).all() and not (values % 1).any()
        return (values.astype(int) if are_integers else values).tolist()

    def read_stderr_tail(self) -> str:
        """Return the last line that R wrote to its error stream."""
        size = os.fstat(self.stderr.fileno()).st_size
        tail = posix.read_byte_range(self.stderr, max(0, size - 300), size)
        return tail.decode(errors="replace").strip().rpartition("\n")[2]


@contextlib.contextmanager
def execute_script(
    source: ScriptSource,
    working_directory: Path,
    installation: Installation,
    timeout: float,
    on_event: Callable[[Event], None] | None = None,
) -> Iterator[ScriptExecution]:
    """Run `source` in `working_directory`. R then waits for `replay` until the context exits.

    The script and the replay each have a time limit of `timeout` seconds. `on_event` receives each
    of the script's events as it arrives.
    """
    worker = _ScriptWorker(source, working_directory, installation)
    try:
        events, timed_out = worker.collect_events("end", timeout, on_event)

        def replay(reference_values: Mapping[str, FloatArray]) -> list[Event]:
            if not execution.filter_events("end"):
                return []
            worker.send(dict(reference_values))
            replay_events, _ = worker.collect_events("replay_end", timeout, None)
            events.extend(
                each for each in replay_events if each["event"][0] not in ("replayed", "replay_end")
            )
            return [each for each in replay_events if each["event"] == ["replayed"]]

        execution = ScriptExecution(events, timed_out, worker.read_stderr_tail(), replay)
        yield execution
    finally:
        worker.stop()

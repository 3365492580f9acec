"""Standard streams whose write errors cannot abort a command or change its exit status."""

import io
import os
import sys
from collections.abc import Buffer

from harness.errors import InvalidInputError


class _NonRaisingFile(io.FileIO):
    """Stores a write error in `write_error` and discards the data."""

    write_error: OSError | None = None

    def write(self, data: Buffer, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self.write_error = error
            return memoryview(data).nbytes


def install_streams() -> None:
    """Replace `sys.stdout` and `sys.stderr`, keeping their encoding and buffering."""
    # A closed standard descriptor would be reused by the next file or socket that is opened.
    # The substitute is read-only, so that writing to it still fails.
    while (descriptor := os.open(os.devnull, os.O_RDONLY)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdout, sys.stderr = _wrap_stream(1, sys.stdout), _wrap_stream(2, sys.stderr)


def _wrap_stream(descriptor: int, original: object) -> io.TextIOWrapper:
    return io.TextIOWrapper(
        io.BufferedWriter(_NonRaisingFile(descriptor, "w", closefd=False)),
        encoding=getattr(original, "encoding", "utf-8"),
        errors="backslashreplace",
        line_buffering=any(
            getattr(original, name, False) for name in ("line_buffering", "write_through")
        ),
    )


def check_stdout() -> None:
    """Raise `InvalidInputError` if output to stdout was lost, unless a pipe's reader closed it.

    For commands whose result is their stdout rather than their exit status.
    """
    sys.stdout.flush()
    raw_file = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    error = getattr(raw_file, "write_error", None)
    if error and not isinstance(error, BrokenPipeError):
        raise InvalidInputError(
            f"cannot write to stdout: {error.strerror}", "redirect it to another file"
        )

"""Shows the current step of a long command on one line of a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

_ERASE_LINE = "\r\x1b[K"


@contextmanager
def open_status_line() -> Iterator[Callable[[str], None]]:
    """Yield a function that replaces the line's text on stderr, if that is a terminal.

    The line is erased when the context exits.
    """
    is_terminal = sys.stderr.isatty()

    def show_status(text: str) -> None:
        if is_terminal:
            click.echo(_ERASE_LINE + text, nl=False, err=True)

    try:
        yield show_status
    finally:
        show_status("")

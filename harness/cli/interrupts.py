"""Makes SIGINT and SIGTERM end the command as a `KeyboardInterrupt`."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

_RESEND_DELAY_SECONDS = 0.05
_received_signals: list[int] = []


def _raise_keyboard_interrupt(signal_number: int, _frame: object) -> NoReturn:
    _received_signals.append(signal_number)
    raise KeyboardInterrupt


def _handle_unraisable(unraisable: sys.UnraisableHookArgs) -> None:
    """Send a signal again if its exception was raised in a finalizer, where Python discards it."""
    if unraisable.exc_type is KeyboardInterrupt and _received_signals:
        # Without the delay, the handler would run in this hook, and be discarded too.
        timer = threading.Timer(
            _RESEND_DELAY_SECONDS, os.kill, (os.getpid(), _received_signals[-1])
        )
        timer.daemon = True
        timer.start()
    else:
        sys.__unraisablehook__(unraisable)


def install_signal_handlers() -> None:
    """Handle SIGTERM, and SIGINT unless the process ignores it, as a background job does."""
    sys.unraisablehook = _handle_unraisable
    signal.signal(signal.SIGTERM, _raise_keyboard_interrupt)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _raise_keyboard_interrupt)


@contextmanager
def restore_interrupt() -> Iterator[None]:
    """After a signal, replace any exception with `KeyboardInterrupt`.

    An extension module that is interrupted during its import may raise another, as polars does.
    """
    try:
        yield
    except BaseException:
        if _received_signals:
            raise KeyboardInterrupt from None
        raise

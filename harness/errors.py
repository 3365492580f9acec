"""The exceptions, each with a message, a location and a hint, and helpers to format them."""

from collections.abc import Iterable
from typing import NamedTuple
lazy from difflib import get_close_matches


class SourceLocation(NamedTuple):
    """A file and a line in it; either may be unknown."""

    path: str = ""
    line: int | None = None

    def with_line(self, line: int | None) -> SourceLocation:
        """Return the location of `line` in the same file."""
        return SourceLocation(self.path, line)

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" if self.path and self.line else self.path


UNKNOWN_LOCATION = SourceLocation()


class HarnessError(Exception):
    """The root of every error that a user should see without a traceback.

    Attributes:
        message: What is wrong.
        hint: How to fix it.
        location: The file and line at fault, where they are known.
        exit_status: What the command exits with.
    """

    exit_status = 3

    def __init__(
        self,
        message: str,
        hint: str = "",
        location: SourceLocation = UNKNOWN_LOCATION,
        excerpt: str = "",
    ) -> None:
        """`excerpt` is the offending text, which is shown indented below the message."""
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.location = location
        self.excerpt = excerpt

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle without calling `__init__`, whose parameters differ between subclasses."""
        return Exception.__new__, (type(self), *self.args), vars(self)

    def __str__(self) -> str:
        lines = [f"{self.location}: {self.message}" if self.location.path else self.message]
        lines += [f"    {line}" for line in self.excerpt.splitlines()]
        if self.hint:
            lines.append(f"  hint: {self.hint}")
        return escape_control_characters("\n".join(lines))


class InvalidInputError(HarnessError):
    """A case, a data file or an option is invalid."""

    exit_status = 2


class VerificationError(HarnessError):
    """An engine is missing, crashed or timed out."""


class EngineTimeoutError(VerificationError):
    """An engine exceeded its timeout."""


class ModelFitError(VerificationError):
    """R runs, but finds no fit for this model."""


class EngineError(VerificationError):
    """An engine's error `cause`, with the engine's name as a prefix of its message."""

    def __init__(self, engine: str, cause: HarnessError) -> None:
        super().__init__(f"engine {engine}: {cause.message}", cause.hint, cause.location)
        self.cause = cause


class Unsupported(HarnessError):
    """Raised by an engine to decline a case."""

    def __init__(self, message: str = "not supported") -> None:
        super().__init__(message)


class RWarning(UserWarning):
    """A warning that R raised under the `r` fixture, live or when it was recorded."""


def wrap_exception(error: Exception, activity: str) -> HarnessError:
    """Return `error` as a `HarnessError`. An unexpected one names the `activity` that raised it."""
    if isinstance(error, HarnessError):
        return error.with_traceback(None)
    if isinstance(error, MemoryError):
        return VerificationError(f"out of memory while {activity}", "keep fewer rows or columns")
    message = f"internal error while {activity}: {type(error).__name__}: {error}"
    return VerificationError(message, "please report it, with the case")


def escape_control_characters(text: str) -> str:
    """Return `text` with control characters escaped, so that it cannot control a terminal."""
    if text.replace("\n", "").isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def to_single_line(text: str) -> str:
    """Return `text` escaped, with each run of white space replaced by one space."""
    return escape_control_characters(" ".join(text.split()))


def quote_text(text: str) -> str:
    """Return `text` quoted for a message, and truncated to 60 characters."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def format_list(words: Iterable[str], max_count: int = 12) -> str:
    """Return `words` joined by commas, with a count in place of those beyond `max_count`."""
    items = list(words)
    tail = f" and {len(items) - max_count} more" if len(items) > max_count else ""
    return ", ".join(items[:max_count]) + tail


def format_suggestion(word: str, choices: Iterable[str], fallback: str = "") -> str:
    """Return a hint with the choice nearest to `word`; or else `fallback`, or all `choices`."""

    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = get_close_matches(word.casefold()[:100], by_folded, n=1)
    if nearest:
        guess = f"did you mean {quote_text(by_folded[nearest[0]])}?"
        return f"{guess} If not, {fallback}" if fallback else guess
    choice_list = f"use one of: {format_list(by_folded.values(), 30)}" if by_folded else "remove it"
    return fallback or choice_list

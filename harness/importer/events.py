"""The events that R reports while it runs a script, decoded into frozen dataclasses.

A new event needs only a dataclass here; see `decoding`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

from harness.data.table import FloatArray
from harness.importer.decoding import JsonObject, decode_object
from harness.importer.descriptions import FitDescription, MatchDescription, NewRowsDescription


@dataclass(frozen=True)
class Event:
    """A report from R. A subclass gives the `name` under which R reports it."""

    types_by_name: ClassVar[dict[str, type[Event]]] = {}
    line: int  # in the user's file

    def __init_subclass__(cls, *, name: str) -> None:
        cls.types_by_name[name] = cls


@dataclass(frozen=True)
class StatementStarted(Event, name="statement"):
    """R is about to evaluate a statement."""


@dataclass(frozen=True)
class WaldHypothesis:
    """The hypothesis that a matrix of weights times the coefficients equals `null_values`."""

    coefficient_names: Annotated[tuple[str, ...], "names"]
    weights: Annotated[tuple[float, ...], "left"]  # in row-major order
    null_values: Annotated[tuple[float, ...], "right"]


@dataclass(frozen=True)
class PrintedNumbers:
    """The numbers that a statement printed from a model, and the statistics that they may be."""

    function: Annotated[str, "name"]
    is_regression: bool
    values: tuple[float, ...]  # unrounded
    model_names: tuple[str, ...]  # of the coefficients and terms
    matches: Annotated[tuple[MatchDescription, ...], "ties"]
    unmatched_count: Annotated[int, "untied"]
    unmatched_examples: Annotated[tuple[float, ...], "left"]
    unmatched_reason: Annotated[str, "blame"]
    mislabelling: Annotated[str, "misnaming"]
    replay_id: Annotated[int | None, "replay"]
    input_keys: Annotated[tuple[str, ...], "inputs"]  # of its replay
    hypothesis: WaldHypothesis | None


@dataclass(frozen=True)
class FitVariable:
    """A variable that holds a fit."""

    name: str
    fit_id: Annotated[int, "fit"]


@dataclass(frozen=True)
class UnsupportedModel:
    """A model that has no case."""

    call: str
    reason: str


@dataclass(frozen=True)
class StatementFinished(Event, name="ran"):
    """A statement has returned or failed."""

    id: int
    last_line: int
    code: str
    is_inline: bool
    output: str
    has_plot: Annotated[bool, "draws"]
    assigned_variables: Annotated[tuple[str, ...], "assigns"]
    printed: PrintedNumbers | None
    fit_variables: Annotated[tuple[FitVariable, ...], "holders"]
    chosen_fit_id: Annotated[int | None, "chosen"]  # by a search
    unsupported_models: Annotated[tuple[UnsupportedModel, ...], "other_models"]
    error_lines: Annotated[tuple[str, ...], "error"]
    condition_texts: Annotated[tuple[str, ...], "conditions"]  # its warnings and messages
    missing_package: Annotated[str, "package"]
    may_fail: bool  # as in a chunk with `error = TRUE`
    cause_line: Annotated[int | None, "cause"]  # of an earlier failure that caused its own
    failed_dependency_line: Annotated[int | None, "spoiled_by"]
    lacks_fit: bool  # If it failed: whether it was to make a fit.
    lacks_result: bool  # whether it was to print something of a model, and failed

    @property
    def error(self) -> str:
        """R's error message, which is empty only if the statement succeeded."""
        return (" ".join(self.error_lines) or "(no message)") if self.error_lines else ""


@dataclass(frozen=True)
class RandomDraw:
    """A statement that advanced the random number generator."""

    line: int
    is_seeded: bool
    calls: tuple[str, ...]
    uses_rounding_sampler: bool  # the default before R 3.6


@dataclass(frozen=True)
class Provenance(Event, name="provenance"):
    """What the output of a statement depends on."""

    statement_id: int
    draws: tuple[RandomDraw, ...] = ()
    failed_ancestor_ids: tuple[int, ...] = ()
    has_inference: bool = False  # whether it comes from a test, or a model that has no case
    is_description: bool = False  # whether it only describes an object, as `str` does
    is_volatile: bool = False  # whether it is a timing, a date, a path or a version


@dataclass(frozen=True)
class MistakeFound(Event, name="suspect"):
    """A statement makes a known mistake."""

    statement_id: int
    reason: str


@dataclass(frozen=True)
class FitCaptured(Event, name="fit"):
    """A model was fitted. Its id is its one-based index among these events."""

    call: str
    enclosing_function: Annotated[str, "within"]
    unsupported_reason: Annotated[str, "unsupported"]
    description: Annotated[FitDescription | None, "fit"]  # None if it is unsupported


@dataclass(frozen=True)
class FitAdvice(Event, name="advice"):
    """A note on how the script uses a fit."""

    fit_id: Annotated[int, "fit"]
    message: str


@dataclass(frozen=True)
class FitsSkipped(Event, name="capped"):
    """A statement made more fits than can have case files."""

    batch_id: Annotated[int | None, "id"]
    count: int
    reason: str


@dataclass(frozen=True)
class BatchCaptured(Event, name="batch"):
    """The fits of a statement that have no case files. Each tuple has one element per fit."""

    id: int
    row_counts: Annotated[tuple[int, ...], "rows"]
    column_counts: Annotated[tuple[int, ...], "columns"]
    intercept_counts: Annotated[tuple[int, ...], "intercepts"]
    families: tuple[str, ...]
    numbers: FloatArray  # each fit's response, weights, offset, model matrix and coefficients


@dataclass(frozen=True)
class NewRowsCaptured(Event, name="rows"):
    """A table was passed to `predict`."""

    id: int
    description: Annotated[NewRowsDescription | None, "rows"]  # None for the training rows


@dataclass(frozen=True)
class ScoreComputed(Event, name="scored"):
    """The script computed a prediction error."""

    match: Annotated[MatchDescription, "tie"]


@dataclass(frozen=True)
class ReplayInput(Event, name="input"):
    """A replay needs the reference values of a statistic."""

    key: str
    match: Annotated[MatchDescription, "tie"]


@dataclass(frozen=True)
class ReplayFinished(Event, name="replayed"):
    """A statement's arithmetic was repeated on the reference values."""

    id: int
    script_values: Annotated[tuple[float, ...], "own"]
    reference_values: Annotated[tuple[float, ...], "exact"]


@dataclass(frozen=True)
class ChunkStarted(Event, name="chunk"):
    """knitr has reached a chunk of R code."""

    code_lines: Annotated[tuple[str, ...], "code"]
    origin: str  # its file and line, if it is in an included document
    hidden_parts: tuple[str, ...]  # as in `CodeCell`
    is_output_markdown: bool
    captions: tuple[str, ...]


@dataclass(frozen=True)
class ProseRendered(Event, name="prose"):
    """knitr has filled in the inline code of some text."""

    text_lines: Annotated[tuple[str, ...], "text"]


@dataclass(frozen=True)
class PackageMissing(Event, name="lacks"):
    """The document cannot be read without a package."""

    package: str


@dataclass(frozen=True)
class KnittingStopped(Event, name="stopped"):
    """knitr raised an error."""

    message: str
    missing_package: Annotated[str, "package"]


@dataclass(frozen=True)
class InternalError(Event, name="internal_error"):
    """The importer's own R code raised an error."""

    message: str


@dataclass(frozen=True)
class ScriptQuit(Event, name="quit"):
    """The script called `quit`."""


@dataclass(frozen=True)
class ScriptEnded(Event, name="end"):
    """R has no more statements to run."""


def decode_event(encoded: JsonObject) -> Event:
    """Return the event in `encoded`, or an `InternalError` if its name is unknown."""
    if event_type := Event.types_by_name.get(name := encoded["event"][0]):
        return decode_object(event_type, encoded)
    return InternalError(encoded["line"][0], f"R reported the unknown event {name!r}")


def select_events[E: Event](events: Iterable[Event], event_type: type[E]) -> Sequence[E]:
    """Return the `events` of `event_type`, in order."""
    return [event for event in events if isinstance(event, event_type)]

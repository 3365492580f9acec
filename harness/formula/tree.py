"""The syntax tree of an R expression, and its deparser."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from harness.data.r_formatting import (
    escape_term_label,
    format_r_name,
    format_r_number,
    format_r_string,
)
from harness.errors import InvalidInputError
from harness.models.case import SourceExpression

_UNSPACED_OPERATORS = frozenset(["/", "^", ":", "%%", "%/%"])
_EXCERPT_MARGIN = 40


class Span(NamedTuple):
    """The start and end offsets of a node in its expression's text."""

    start: int
    end: int


NO_SPAN = Span(0, 0)


@dataclass(frozen=True, slots=True)
class Number:
    """A numeric literal."""

    value: float
    span: Span = NO_SPAN
    is_integer: bool = False  # written as 5L


@dataclass(frozen=True, slots=True)
class String:
    """A quoted string."""

    value: str
    span: Span = NO_SPAN


@dataclass(frozen=True, slots=True)
class Constant:
    """A reserved constant, such as TRUE, FALSE, NA or NULL."""

    name: str
    span: Span = NO_SPAN


@dataclass(frozen=True, slots=True)
class Name:
    """A bare or backticked name, usually a column's."""

    name: str
    span: Span = NO_SPAN
    # Whether it is itself a variable of a term: not inside a call, and not removed by a minus.
    is_predictor: bool = field(default=False, compare=False)


@dataclass(frozen=True, slots=True)
class Parenthesized:
    """An expression in parentheses, which R keeps in a term's name."""

    inner: Node
    span: Span = NO_SPAN


@dataclass(frozen=True, slots=True)
class UnaryOperation:
    """`-x`, `+x` or `!x`."""

    operator: str
    operand: Node
    span: Span = NO_SPAN


@dataclass(frozen=True, slots=True)
class OperatorChain:
    """Left-associative operators of equal precedence, stored flat to bound the tree's depth."""

    first: Node
    rest: tuple[tuple[str, Node], ...]
    span: Span = NO_SPAN


class Argument(NamedTuple):
    """One argument of a call. `name` is None for a positional argument."""

    name: str | None
    value: Node


@dataclass(frozen=True, slots=True)
class Call:
    """A function call. `package` is its `package::` qualifier, or empty."""

    function: str
    arguments: tuple[Argument, ...]
    package: str = ""
    span: Span = NO_SPAN


type Node = (
    Number | String | Constant | Name | Parenthesized | UnaryOperation | OperatorChain | Call
)


class FormulaError(Exception):
    """An error in an expression. A caller that has the source text converts it for the user."""

    def __init__(self, message: str, hint: str, span: Span | None = None) -> None:
        super().__init__(message)
        self.message, self.hint, self.span = message, hint, span

    def to_input_error(self, source: SourceExpression) -> InvalidInputError:
        """Return an `InvalidInputError` with an excerpt of `source` and carets under `span`."""
        start, end = self.span or NO_SPAN
        text = "".join(c if c.isprintable() else " " for c in source.text)
        left = max(0, start - _EXCERPT_MARGIN)
        end = min(end, start + 2 * _EXCERPT_MARGIN)
        excerpt = text[left : end + _EXCERPT_MARGIN]
        if self.span not in (None, NO_SPAN):
            excerpt += "\n" + " " * (start - left) + "^" * max(1, end - start)
        return InvalidInputError(self.message, self.hint, source.location, excerpt)


def deparse(node: Node, *, for_r: bool = False, as_name: bool = False) -> str:
    """Return the text of `node` as R's `deparse` formats it.

    With `for_r`, fractions are hexadecimal, because R's decimal parser does not always round
    correctly. With `as_name`, the result is R's term label, in which `5L` is `5`.
    """

    def format_node(node: Node) -> str:
        match node:
            case Name(name):
                return format_r_name(name)
            case Number(value, is_integer=True):
                return f"{value:.0f}{'' if as_name else 'L'}"
            case Number(value):
                is_plain = value.is_integer() and value < 1e15
                return value.hex() if for_r and not is_plain else format_r_number(value)
            case String(value):
                return format_r_string(value)
            case Constant(name):
                return name
            case Parenthesized(inner):
                return f"({format_node(inner)})"
            case UnaryOperation(operator, operand):
                return operator + format_node(operand)
            case OperatorChain(first, rest):
                parts = (
                    (op if op in _UNSPACED_OPERATORS else f" {op} ") + format_node(child)
                    for op, child in rest
                )
                return format_node(first) + "".join(parts)
            case Call(function, arguments, package):
                parts = (
                    f"{format_r_name(name)} = {format_node(value)}" if name else format_node(value)
                    for name, value in arguments
                )
                return f"{package + '::' if package else ''}{function}({', '.join(parts)})"

    return escape_term_label(format_node(node)) if as_name else format_node(node)


def walk_tree(node: Node) -> Iterator[Node]:
    """Yield `node` and all its descendants, in pre-order."""
    yield node
    match node:
        case Parenthesized(inner) | UnaryOperation(_, inner):
            yield from walk_tree(inner)
        case OperatorChain(first, rest):
            for operand in (first, *(operand for _, operand in rest)):
                yield from walk_tree(operand)
        case Call(_, arguments):
            for argument in arguments:
                yield from walk_tree(argument.value)


def collect_names(node: Node) -> list[str]:
    """Return the distinct identifiers in `node`, in order of appearance."""
    return list(dict.fromkeys(child.name for child in walk_tree(node) if isinstance(child, Name)))

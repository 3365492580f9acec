"""Parses YAML into a tree of strings with line numbers. Each key's reader converts its scalars."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise, repeat
from types import NoneType
from typing import Any, NamedTuple

import yaml

from harness import limits
from harness.data.arrow_objects import convert_arrow_objects
from harness.errors import InvalidInputError, SourceLocation, format_suggestion, quote_text

YAML_NULLS = frozenset(["", "~", "null", "Null", "NULL"])
_COMMA_BETWEEN_DIGITS = re.compile(r",(?<=\d,)\d")  # faster with the literal first
# libyaml ends a line at these, though editors and YAML 1.2 do not. It is given placeholders.
_UNICODE_LINE_BREAKS, _PLACEHOLDERS = "\x85\u2028\u2029", "\ufdd1\ufdd2\ufdd3"
# A parser event costs more than the rest of reading a value. So in a list of numbers or words, the
# commas within a line become placeholders too, which makes the line one scalar.
_PLAIN_LIST = re.compile(r"\[(?:-?\w[\w.+-]*+,(?: |\r?\n *+))++-?\w[\w.+-]*+\]", re.ASCII)
_SEPARATOR, _SEPARATOR_PLACEHOLDER = ", ", "\ufdd4\ufdd4"


@dataclass(slots=True)
class ScalarNode:
    """A YAML scalar, as its source text."""

    text: str
    is_quoted: bool
    line: int | None

    @property
    def is_null(self) -> bool:
        return not self.is_quoted and self.text in YAML_NULLS


@dataclass(slots=True)
class PythonScalarNode(ScalarNode):
    """A scalar that came from Python as `value`."""

    value: object


class _ScalarRun(NamedTuple):
    """Consecutive unquoted scalars on one line."""

    texts: list[str]
    line: int | None


@dataclass
class SequenceNode:
    """A YAML sequence. A column of numbers is read without creating a node for each."""

    parts: list[YamlNode | _ScalarRun]
    line: int | None

    @cached_property
    def items(self) -> list[YamlNode]:
        items: list[YamlNode] = []
        for part in self.parts:
            if isinstance(part, _ScalarRun):
                items += map(ScalarNode, part.texts, repeat(False), repeat(part.line))
            else:
                items.append(part)
        return items

    @property
    def unquoted_texts(self) -> list[str] | None:
        """The text of each item, or None unless all of them are unquoted scalars."""
        texts: list[str] = []
        for part in self.parts:
            if isinstance(part, _ScalarRun):
                texts += part.texts
            elif isinstance(part, ScalarNode) and not part.is_quoted:
                texts.append(part.text)
            else:
                return None
        return texts


@dataclass(slots=True)
class MappingNode:
    """A mapping, with the line of each key."""

    fields: dict[str, YamlNode]
    key_lines: dict[str, int | None]
    line: int | None


@dataclass(slots=True)
class PythonValueNode:
    """A frame, array or column that came from Python rather than from a file."""

    value: Any
    line: int | None = None


type YamlNode = ScalarNode | SequenceNode | MappingNode | PythonValueNode


def parse_yaml(text: str, location: SourceLocation) -> YamlNode:
    """Return the tree of the single YAML document in `text`.

    Raises `InvalidInputError`, with the line in `location`, if `text` is anything else.
    """
    has_comma_between_digits = bool(_COMMA_BETWEEN_DIGITS.search(text))
    source = text if has_comma_between_digits else _PLAIN_LIST.sub(_join_items, text)
    try:
        return _TreeBuilder(source, location, has_comma_between_digits).build_document()
    except yaml.MarkedYAMLError as error:
        # An unclosed bracket or quote is noticed far below the line that opened it.
        is_unclosed = error.context and ("flow" in error.context or "quoted" in error.context)
        mark = (error.context_mark if is_unclosed else None) or error.problem_mark
        if mark and "nesting depth" in str(error.problem):  # libyaml's own limit is 1,000
            limits.MAX_YAML_DEPTH.check(1000, location.with_line(mark.line + 1))
        raise InvalidInputError(
            f"not valid YAML: {error.problem} {error.context or ''}".strip(),
            "indent with spaces, close each bracket, and quote text that holds `: ` or "
            "starts with a sign such as ` or *",
            location.with_line(mark.line + 1 if mark else None),
        ) from None
    except yaml.reader.ReaderError as error:
        line = source.encode().count(b"\n", 0, error.position) + 1
        hint = "remove it, and save the file as UTF-8"
        raise InvalidInputError(
            "the file holds a control character", hint, location.with_line(line)
        ) from None


def _join_items(plain_list: re.Match[str]) -> str:
    return plain_list[0].replace(_SEPARATOR, _SEPARATOR_PLACEHOLDER)


def _create_event_reader(text: str) -> Callable[[], Any]:
    """Return a function that returns the next parser event of `text`."""
    if not any(character in text for character in _UNICODE_LINE_BREAKS):
        return yaml.CBaseLoader(text).get_event
    loader = yaml.CBaseLoader(text.translate(str.maketrans(_UNICODE_LINE_BREAKS, _PLACEHOLDERS)))
    restore = str.maketrans(_PLACEHOLDERS, _UNICODE_LINE_BREAKS)

    def read_event() -> Any:
        event: Any = loader.get_event()
        if isinstance(event, yaml.ScalarEvent):
            event.value = event.value.translate(restore)
        return event

    return read_event


class _TreeBuilder:
    """Builds the tree from parser events, so that the depth limit applies before recursion."""

    def __init__(self, text: str, location: SourceLocation, has_comma_between_digits: bool) -> None:
        self.read_event = _create_event_reader(text)
        self.location, self.has_comma_between_digits = location, has_comma_between_digits
        self.anchors: dict[str, YamlNode] = {}
        self.aliased_count = 0

    def build_document(self) -> YamlNode:
        self.read_event()
        if isinstance(self.read_event(), yaml.StreamEndEvent):
            return ScalarNode("", False, 1)
        root = self.build_node(self.read_event(), 1)
        self.read_event()
        while not isinstance(event := self.read_event(), yaml.StreamEndEvent):
            if not isinstance(event, yaml.DocumentStartEvent | yaml.DocumentEndEvent) and getattr(
                event, "value", True
            ):
                message = "the file holds more than one YAML document"
                raise InvalidInputError(
                    message, "give each case its own file", self.locate_event(event)
                )
        return root

    def locate_event(self, event: Any) -> SourceLocation:
        return self.location.with_line(event.start_mark.line + 1)

    def build_node(self, event: Any, depth: int) -> YamlNode:
        kind, line = type(event), event.start_mark.line + 1
        if kind is yaml.AliasEvent:
            return self.resolve_alias(event, depth)
        if event.tag is not None:
            message = f"the YAML tag {quote_text(event.tag)} is not allowed: a case is plain data"
            raise InvalidInputError(
                message, "remove it, or quote text that starts with !", self.locate_event(event)
            )
        node: YamlNode
        if kind is yaml.ScalarEvent:
            text = event.value.replace(_SEPARATOR_PLACEHOLDER, _SEPARATOR)
            node = ScalarNode(text, bool(event.style), line)
            if event.style and "\0" in event.value:
                raise InvalidInputError(
                    "the text holds a NUL character", "remove it", self.locate_event(event)
                )
        else:
            limits.MAX_YAML_DEPTH.check(depth, self.location.with_line(line))
            is_list = kind is yaml.SequenceStartEvent
            node = self.build_sequence(event, depth) if is_list else self.build_mapping(line, depth)
        if event.anchor is not None:
            self.anchors[event.anchor] = node
        return node

    def resolve_alias(self, event: Any, depth: int) -> YamlNode:
        if event.anchor not in self.anchors:
            message = f"the alias *{event.anchor} has no anchor above it"
            raise InvalidInputError(
                message, format_suggestion(event.anchor, self.anchors), self.locate_event(event)
            )
        level = [self.anchors[event.anchor]]
        while level:
            limits.MAX_YAML_DEPTH.check(depth := depth + 1, self.locate_event(event))
            self.aliased_count += sum(len(_list_children(node)) for node in level)
            limits.MAX_YAML_ALIASED_VALUES.check(self.aliased_count, self.locate_event(event))
            level = [
                c for node in level for c in _list_children(node) if not isinstance(c, ScalarNode)
            ]
        return self.anchors[event.anchor]

    def build_sequence(self, start: Any, depth: int) -> SequenceNode:
        parts: list[YamlNode | _ScalarRun] = []
        events = []
        while type(event := self.read_event()) is not yaml.SequenceEndEvent:
            is_scalar = type(event) is yaml.ScalarEvent
            if is_scalar and start.flow_style and not (event.style or event.tag or event.anchor):
                texts = event.value.split(_SEPARATOR_PLACEHOLDER)
                parts.append(_ScalarRun(texts, event.start_mark.line + 1))
            else:
                parts.append(self.build_node(event, depth + 1))
            if self.has_comma_between_digits:
                events.append(event)
        if start.flow_style and events:
            self.check_ambiguous_commas(events)
        return SequenceNode(parts, start.start_mark.line + 1)

    def check_ambiguous_commas(self, events: list[Any]) -> None:
        """Refuse `[1,5, 2,5]` and `[1,200, 950]`, whose commas may be inside numbers."""
        has_spaced_comma, ambiguous, run_length = False, None, 0
        for left, right in pairwise(events):
            if right.start_mark.index - left.end_mark.index > 1:
                has_spaced_comma, run_length = (
                    has_spaced_comma or left.end_mark.line == right.start_mark.line,
                    0,
                )
                continue
            left_text, right_text, run_length = (
                getattr(left, "value", ""),
                getattr(right, "value", ""),
                run_length + 1,
            )
            forms_number = re.fullmatch(
                r"[-+]?[\d.]+,\d+(\.\d+)?([eE][-+]?\d+)?", f"{left_text},{right_text}"
            )
            if not forms_number or (
                run_length > 1 and not re.fullmatch(r"\d{3}(\.\d+)?", right_text)
            ):
                return
            if "." not in left_text or re.fullmatch(r"-?\d{1,3}(\.\d{3})+", left_text):
                ambiguous = ambiguous or (left, f"{left_text},{right_text}")
        if has_spaced_comma and ambiguous:
            raise InvalidInputError(
                f"{ambiguous[1]} could be one number (a decimal comma or thousands) or two",
                "write numbers as 1234.5, and put a space after each comma between them",
                self.locate_event(ambiguous[0]),
            )

    def build_mapping(self, line: int, depth: int) -> MappingNode:
        node = MappingNode({}, {}, line)
        while type(event := self.read_event()) is not yaml.MappingEndEvent:
            key = self.build_node(event, depth + 1)
            if not isinstance(key, ScalarNode):
                raise InvalidInputError(
                    "a key must be plain text", "put it in quotes", self.locate_event(event)
                )
            if key.text in node.fields:
                raise InvalidInputError(
                    f"duplicate key {quote_text(key.text)}, "
                    f"first on line {node.key_lines[key.text]}",
                    "remove or rename one of them",
                    self.locate_event(event),
                )
            value = self.build_node(self.read_event(), depth + 1)
            if isinstance(value, ScalarNode) and value.is_null and "(" in key.text:
                raise InvalidInputError(
                    f"{quote_text(key.text)} has no value; "
                    "inside { }, YAML splits a name at a comma",
                    'put the whole name in quotes, as in {"poly(x, 2)1": 3}',
                    self.locate_event(event),
                )
            node.fields[key.text], node.key_lines[key.text] = value, key.line
        return node


def _list_children(node: YamlNode) -> list[YamlNode]:
    if isinstance(node, MappingNode):
        return list(node.fields.values())
    return node.items if isinstance(node, SequenceNode) else []


def iterate_scalars(node: YamlNode) -> Iterator[ScalarNode]:
    """Yield `node` if it is a scalar, and otherwise the scalars nested in it."""
    if isinstance(node, ScalarNode):
        yield node
    for child in _list_children(node):
        yield from iterate_scalars(child)


def node_from_python(value: Any) -> YamlNode:
    """Return the tree of the Python `value`, so that Python and YAML cases share one reader."""
    if isinstance(value, dict | frozendict):
        fields = {str(key): node_from_python(item) for key, item in value.items()}
        return MappingNode(fields, dict.fromkeys(fields), None)
    if isinstance(value, list | tuple | range):
        if (item_types := {*map(type, value)}) <= {float, int}:
            return SequenceNode([_ScalarRun(list(map(repr, value)), None)], None)
        if item_types <= {str, NoneType}:
            return SequenceNode(list(map(cache(node_from_python), value)), None)
        return SequenceNode([node_from_python(item) for item in value], None)
    if getattr(value := convert_arrow_objects(value), "ndim", 0):
        return PythonValueNode(value)
    text = "null" if value is None else str(value)
    return PythonScalarNode(text, isinstance(value, str), None, value)


def require_text(node: YamlNode, description: str, location: SourceLocation) -> str:
    """Return the text of the scalar `node`, or raise `InvalidInputError` naming `description`."""
    if not isinstance(node, ScalarNode) or node.is_null:
        raise InvalidInputError(
            f"{description} must be text", "write it after the colon", location.with_line(node.line)
        )
    return node.text.strip()


def require_scalar_list(
    node: YamlNode, description: str, location: SourceLocation
) -> list[ScalarNode]:
    """Return the items of `node`. Raises `InvalidInputError` if it is empty or not a flat list."""
    if not isinstance(node, SequenceNode) or not node.items:
        raise InvalidInputError(
            f"{description} must be a list of values",
            "write [1, 2, 3]",
            location.with_line(node.line),
        )
    scalars = [item for item in node.items if isinstance(item, ScalarNode)]
    if len(scalars) < len(node.items):
        nested = next(item for item in node.items if not isinstance(item, ScalarNode))
        hint = "write one flat list, and quote labels that hold `: ` or brackets"
        raise InvalidInputError(
            f"{description} has a list or mapping inside it", hint, location.with_line(nested.line)
        )
    return scalars


def require_mapping(
    node: YamlNode,
    description: str,
    location: SourceLocation,
    allowed_keys: Collection[str] | None = None,
) -> dict[str, YamlNode]:
    """Return the entries of `node`.

    Raises `InvalidInputError`, naming `description`, if it is not a mapping or has a key outside
    `allowed_keys`. None allows every key.
    """
    if not isinstance(node, MappingNode):
        hint = "write `key: value` lines, with a space after each colon"
        raise InvalidInputError(
            f"{description} must be a mapping", hint, location.with_line(node.line)
        )
    for key in node.fields:
        if allowed_keys is not None and key not in allowed_keys:
            message = f"unknown key {quote_text(key)} in {description}"
            raise InvalidInputError(
                message,
                format_suggestion(key, allowed_keys),
                location.with_line(node.key_lines[key]),
            )
    return node.fields

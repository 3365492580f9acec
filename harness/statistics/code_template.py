"""Generated code whose placeholders are typed values, so users' text cannot be taken for one."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from string.templatelib import Template, convert
from typing import NoReturn

from harness.statistics.placeholders import Placeholder

type Fragment = str | Placeholder | Template | Code
type Bindings = Mapping[Placeholder, Fragment]


@dataclass(frozen=True, init=False)
class Code:
    """The concatenation of some fragments, as in `Code(t"{FIT}.ssr / {row_count}")`.

    Attributes:
        parts: The placeholders, and the non-empty text between them.
    """

    parts: tuple[str | Placeholder, ...]

    def __init__(self, *fragments: Fragment) -> None:
        parts: list[str | Placeholder] = []
        for part in _flatten_fragments(fragments):
            if isinstance(part, str) and parts and isinstance(parts[-1], str):
                parts[-1] += part
            elif part != "":
                parts.append(part)
        object.__setattr__(self, "parts", tuple(parts))

    def __bool__(self) -> bool:
        return bool(self.parts)

    def __contains__(self, placeholder: Placeholder) -> bool:
        return placeholder in self.parts

    def __format__(self, format_spec: str) -> NoReturn:
        raise TypeError(f"an f-string would lose the placeholders of {self!r}; use a t-string")

    def bind(self, bindings: Bindings) -> Code:
        """Return the code with each placeholder in `bindings` replaced by its fragment."""
        return Code(
            *(part if isinstance(part, str) else bindings.get(part, part) for part in self.parts)
        )

    def render(self, bindings: Bindings = frozendict()) -> str:
        """Return the source text, with the default for each placeholder not in `bindings`."""
        parts = self.bind(bindings).parts
        return "".join(part if isinstance(part, str) else part.value for part in parts)


def join_code(separator: str, fragments: Iterable[Fragment]) -> Code:
    """Return `fragments` with `separator` between each two, as `str.join` does."""
    return Code(*[part for fragment in fragments for part in (separator, fragment)][1:])


def _flatten_fragments(fragments: Iterable[Fragment]) -> Iterator[str | Placeholder]:
    for fragment in fragments:
        if isinstance(fragment, Code):
            yield from fragment.parts
        elif isinstance(fragment, Template):
            for item in fragment:
                if isinstance(item, str):
                    yield item
                elif isinstance(item.value, Placeholder | Template | Code):
                    yield from _flatten_fragments([item.value])
                else:
                    yield format(convert(item.value, item.conversion), item.format_spec)
        else:
            yield fragment

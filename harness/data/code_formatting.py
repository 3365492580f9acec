"""Formats comments and long lists for generated scripts and case files."""

from collections.abc import Iterable

from harness.errors import to_single_line


def format_comment(text: str) -> str:
    """Return `text` as a one-line comment, so that no part of it can become code."""
    return "# " + to_single_line(text)


def format_wrapped_list(
    prefix: str, items: Iterable[str], suffix: str, indent: str, width: int = 92
) -> str:
    """Return `items`, joined by commas, between `prefix` and `suffix`.

    Lines wrap at `width` characters, and continuation lines start with `indent`.
    """
    lines, separator = [prefix], ""
    for item in items:
        if separator and len(lines[-1]) + len(item) + 2 > width:
            lines[-1] += ","
            lines.append(indent + item)
        else:
            lines[-1] += separator + item
        separator = ", "
    return "\n".join(lines) + suffix

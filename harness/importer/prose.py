"""Normalises a tutorial's prose, for its notebook and its page."""

import re
from typing import NamedTuple

import yaml

from harness.importer.tutorial import ProseCell

# A rule that is followed by a blank line does not start front matter.
FRONT_MATTER = re.compile(
    r"(?:\s|<!--.*?-->)*+^---[ \t]*\n(?![ \t]*\n)(.*?)^(?:---|\.\.\.)[ \t]*$",
    re.DOTALL | re.MULTILINE,
)
# Matches code spans, which are kept, and LaTeX in the delimiters that Jupyter does not render.
_MATH = re.compile(r"(`+).*?\1|(?<!\\)\\\[(.*?)\\\]|(?<!\\)\\\((.*?)\\\)", re.DOTALL)


class Prose(NamedTuple):
    """A cell's YAML `front_matter`, if it has any, and its Markdown `body` with math in dollars."""

    front_matter: str | None
    body: str

    def get_field(self, name: str) -> str:
        """Return the text under `name` in the front matter; empty if it is absent or invalid."""
        try:
            fields = yaml.load(self.front_matter or "", yaml.BaseLoader)
        except yaml.YAMLError, RecursionError:
            return ""
        value = fields.get(name) if isinstance(fields, dict) else None
        return " ".join(value.split()) if isinstance(value, str) else ""


def parse_prose(cell: ProseCell) -> Prose:
    """Return the parts of `cell`. Only the file's first cell can have front matter."""
    header = FRONT_MATTER.match(cell.text) if cell.line == 1 else None
    body = _MATH.sub(_convert_math_delimiters, cell.text[header.end() if header else 0 :])
    return Prose(header[1].removesuffix("\n") if header else None, body)


def _convert_math_delimiters(match: re.Match[str]) -> str:
    math, dollars = (match[2], "$$") if match[2] else (match[3] or "", "$")
    is_math = re.search(r"[=\\^_]|^\w$", math) and not math.isdigit()  # excludes \[1\]
    return dollars + math + dollars if is_math else match[0]

"""Builds R's input for an R Markdown or Quarto document: its settings, and its expanded text."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import yaml

from harness import limits
from harness.data.files import check_input_file, decode_source
from harness.errors import InvalidInputError, SourceLocation
from harness.importer.prose import FRONT_MATTER
from harness.importer.quarto_options import (
    Metadata,
    find_project_directory,
    parse_metadata,
    resolve_options,
)

_INCLUDE = re.compile(r"""\s*\{\{<\s*include\s+(?:"([^"]+)"|'([^']+)'|(\S+?))\s*>\}\}\s*""")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})([^`]*)")
_SHORTCODES_DISABLED = re.compile(r"""\bshortcodes\s*=\s*["']?false""")


class _SettingsDumper(yaml.CSafeDumper):
    """Writes YAML nodes as they were read."""


_SettingsDumper.add_multi_representer(yaml.Node, lambda _, node: node)


def read_source_lines(path: Path) -> list[str]:
    """Return the lines of the file at `path`. Raises `InvalidInputError` if too large or binary."""
    location = SourceLocation(str(path))
    check_input_file(path, limits.MAX_SCRIPT_BYTES, location)
    # Code that is pasted from a web page can contain no-break spaces.
    return re.split(r"\r\n|\r|\n", decode_source(path.read_bytes(), location).replace("\xa0", " "))


def build_document_input(path: Path, lines: Sequence[str]) -> str:
    """Return YAML settings, a line "...", and the `lines` of `path` with their includes expanded.

    Raises `InvalidInputError` if an include is missing or circular, or metadata is not valid YAML.
    """
    project_directory = find_project_directory(path)
    document = _ExpandedDocument(path.parent, project_directory or path.parent)
    document.append_file([path], lines, None)
    options = resolve_options(path, project_directory, document.front_matters)
    settings = options._asdict() | {
        # knitr parses parameters with tags and defaults of its own.
        "parameters": _dump_yaml({"params": options.parameters}),
        "line_numbers": document.line_numbers,
        "origins": document.origins,
    }
    return _dump_yaml(settings) + "\n".join(document.lines) + "\n"


def _dump_yaml(value: object) -> str:
    return yaml.dump(
        value, Dumper=_SettingsDumper, explicit_end=True, allow_unicode=True, sort_keys=False
    )


class _ExpandedDocument:
    """A document in which each `include` shortcode is replaced by the lines of its file."""

    def __init__(self, directory: Path, root_directory: Path) -> None:
        """Paths are relative to `directory` at any depth; or to `root_directory`, after a "/"."""
        self.directory = directory
        self.root_directory = root_directory
        self.lines: list[str] = []
        # Of each line in the main file. An included line has that of the outermost shortcode.
        self.line_numbers: list[int] = []
        self.origins: list[str] = []  # "path:line" of each included line, and "" of any other
        self.front_matters: list[Metadata] = []
        self.include_count = 0
        self.character_count = 0

    def append_file(
        self, path_stack: Sequence[Path], lines: Sequence[str], include_line: int | None
    ) -> None:
        """Append the `lines` of the last file in `path_stack`, which the earlier ones include.

        `include_line` is the main file's line that includes it, or None for the main file.
        """
        path, text = path_stack[-1], "\n".join(lines)
        self.character_count += len(text)
        limits.MAX_SCRIPT_BYTES.check(self.character_count, SourceLocation(str(path_stack[0])))
        if match := FRONT_MATTER.match(text):
            first_line = text.count("\n", 0, match.start(1)) + 1
            self.front_matters.append(parse_metadata(match[1], path, first_line))
        display_path = os.path.relpath(path, self.directory)
        verbatim_fence = ""  # of the open block that has `shortcodes=false`
        for number, line in enumerate(lines, 1):
            fence = _FENCE.fullmatch(line)
            if verbatim_fence:
                if fence and fence[1].startswith(verbatim_fence) and not fence[2].strip():
                    verbatim_fence = ""
            elif fence and _SHORTCODES_DISABLED.search(fence[2]):
                verbatim_fence = fence[1]
            elif include := _INCLUDE.fullmatch(line):
                name = include[1] or include[2] or include[3]
                included_path = self.resolve_include(name, path_stack, number)
                self.append_file(
                    [*path_stack, included_path],
                    read_source_lines(included_path),
                    include_line or number,
                )
                continue
            self.lines.append(line)
            self.line_numbers.append(include_line or number)
            self.origins.append(f"{display_path}:{number}" if include_line else "")

    def resolve_include(self, name: str, path_stack: Sequence[Path], line: int) -> Path:
        """Return the path of the file `name`, which `line` of the last of `path_stack` includes."""
        location = SourceLocation(str(path_stack[-1]), line)
        self.include_count += 1
        limits.MAX_INCLUDES.check(self.include_count, location)
        is_rooted = name.startswith("/")
        path = (self.root_directory if is_rooted else self.directory) / name.lstrip("/")
        if not path.is_file():
            hint = (
                "a path that starts with / is relative to the directory that has _quarto.yml"
                if is_rooted
                else f"the path is relative to the directory of {path_stack[0].name}"
            )
            raise InvalidInputError(f"the included file {path} does not exist", hint, location)
        if any(map(path.samefile, path_stack)):
            cycle = " -> ".join(each.name for each in (*path_stack, path))
            raise InvalidInputError(f"circular include: {cycle}", "remove this include", location)
        return path

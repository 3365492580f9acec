"""Separates the R code of a script, a transcript or knitted Markdown from prose and output."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Literal

lazy from markdown_it import MarkdownIt

from harness.importer.document_builder import build_document_input, read_source_lines
from harness.importer.tutorial import Cell, CodeCell, OutputCell, ProseCell

_KNITR_SUFFIXES = (".rmd", ".qmd", ".rmarkdown")
_R_CHUNK = re.compile(r"[\s>]*`{3,}\s*\{[rR]([\s,].*)?\}\s*")
_PROMPT = re.compile(r"\s*R?>(?: |$|(?=[A-Za-z#(]))(.*)")
_CONTINUATION = re.compile(r"\s*\+(?: |$)(.*)")
_STRING_OR_COMMENT = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`[^`]*`|#.*""")
_KNITTED_OUTPUT = re.compile(r"\s*(##|#>|\[1\])")

# A line's kind of cell, or None for a fence, and its text without any prompt.
type _ClassifiedLine = tuple[type[Cell] | None, str]


@dataclass(frozen=True)
class ScriptSource:
    """A file to import. knitr finds a document's cells, and R's parser a script's."""

    form: Literal["document", "script", "cells"]
    text: str  # R's input: from `build_document_input`, or else the code on its original lines
    cells: tuple[Cell, ...] = ()  # of a transcript or knitted Markdown


def read_source(path: Path) -> ScriptSource:
    """Return the parsed file at `path`.

    Raises `InvalidInputError` if it is too large or not text, or has invalid metadata or includes.
    """
    lines, suffix = read_source_lines(path), path.suffix.lower()
    is_markdown = suffix in (".md", ".markdown")
    if suffix in _KNITR_SUFFIXES or (is_markdown and any(map(_R_CHUNK.fullmatch, lines))):
        return ScriptSource("document", build_document_input(path, lines))
    if not is_markdown and not _is_transcript(lines):
        return ScriptSource("script", "\n".join(lines) + "\n")
    classified_lines = (
        _classify_markdown_lines(lines) if is_markdown else _classify_transcript_lines(lines)
    )
    code = "".join((text if kind is CodeCell else "") + "\n" for kind, text in classified_lines)
    return ScriptSource("cells", code, tuple(_group_into_cells(classified_lines)))


def _group_into_cells(lines: list[_ClassifiedLine]) -> Iterator[Cell]:
    for kind, run in groupby(enumerate(lines, 1), key=lambda each: each[1][0]):
        numbered = [(number, text) for number, (_, text) in run]
        nonblank_numbers = [number for number, text in numbered if text.strip()]
        if kind and nonblank_numbers:
            texts = [
                text
                for number, text in numbered
                if nonblank_numbers[0] <= number <= nonblank_numbers[-1]
            ]
            yield kind(nonblank_numbers[0], "\n".join(texts))


def _classify_markdown_lines(lines: list[str]) -> list[_ClassifiedLine]:

    tokens = MarkdownIt().parse("\n".join(lines))
    blocks = [token for token in tokens if token.type in ("fence", "code_block")]
    languages = [(re.findall(r"\w+", block.info.lower()) or [""])[0] for block in blocks]
    classified_lines: list[_ClassifiedLine] = [(ProseCell, line) for line in lines]
    code_end = None
    for block, language in zip(blocks, languages, strict=True):
        assert block.map is not None
        (start, end), body = block.map, block.content.split("\n")[:-1]
        is_plain = language in ("", "text", "txt", "output", "console", "rout", "rconsole")
        follows_code = code_end is not None and not "".join(lines[code_end:start]).strip()
        block_lines: list[_ClassifiedLine]
        if (is_plain or language == "r") and _is_transcript(body):
            block_lines = _classify_transcript_lines(body)
        elif language == "r" or (not language and "r" not in languages and _is_code(body)):
            block_lines = [(CodeCell, line) for line in body]
        elif is_plain and follows_code:
            block_lines = [(OutputCell, line) for line in body]
        else:
            continue
        first = start + (block.type == "fence")
        classified_lines[start:end] = [(None, "")] * (end - start)
        classified_lines[first : first + len(block_lines)] = block_lines
        code_end = end
    return classified_lines


def _is_code(lines: list[str]) -> bool:
    """Return whether `lines`, from a code block with no language, look like R code."""
    first = next((line for line in lines if line.strip()), "")
    is_output = _KNITTED_OUTPUT.match(first) or first.strip() == "Call:"
    return not is_output and any(re.match(r"\s*[A-Za-z][\w.$:]*(\(| *<-| *= )", n) for n in lines)


def _is_transcript(lines: list[str]) -> bool:
    """Return whether `lines` have prompts. In a script, `>` can begin a continued comparison."""
    previous = ""
    for line in lines:
        if _PROMPT.fullmatch(line) and (not previous or re.search(r"<-|=|\(", line)):
            return not previous or previous.count("(") <= previous.count(")")
        previous = line if line.strip() and not line.lstrip().startswith("#") else previous
    return False


def _classify_transcript_lines(lines: list[str]) -> list[_ClassifiedLine]:
    classified_lines: list[_ClassifiedLine] = []
    statement_lines: list[str] = []  # of the current statement
    for line in lines:
        if prompt := _PROMPT.fullmatch(line):
            statement_lines = [prompt[1]]
        elif statement_lines and _is_unfinished("\n".join(statement_lines)):
            # Books often leave out the + of a continued line.
            continued = _CONTINUATION.fullmatch(line)
            statement_lines.append(continued[1] if continued else line)
        else:
            statement_lines = []
        has_begun = bool(classified_lines) and classified_lines[-1][0] is not ProseCell
        classified_lines.append(
            (CodeCell, statement_lines[-1])
            if statement_lines
            else (OutputCell if has_begun else ProseCell, line)
        )
    return classified_lines


def _is_unfinished(code: str) -> bool:
    bare = _STRING_OR_COMMENT.sub(lambda match: "" if match[0][0] == "#" else "x", code).rstrip()
    is_open = sum(map(bare.count, "([{")) > sum(map(bare.count, ")]}")) or '"' in bare
    header_match = re.fullmatch(r"\s*(for|if|while|.*\bfunction)\s*\(([^()]|\([^()]*\))*\)", bare)
    return is_open or bool(header_match) or bare.endswith(tuple("+-*/^~,=<>|&%"))

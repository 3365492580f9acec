"""Assigns each executed statement to its cell, and finds the documented output for it."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from harness.importer import pasted_output
from harness.importer.documented_conditions import list_remarks, pair_message_lines
from harness.importer.events import ChunkStarted, Event, ProseRendered, StatementFinished
from harness.importer.output_rows import strip_comment_markers
from harness.importer.source_parser import ScriptSource
from harness.importer.tutorial import Cell, CodeCell, OutputCell, ProseCell, Statement

# Takes a statement, its documented output and its current output, and returns it with its status.
type OutputCheck = Callable[[Statement, str, str], Statement]


def build_cells(
    source: ScriptSource, events: Sequence[Event], statements: Sequence[Statement]
) -> list[Cell]:
    """Return the cells of `source`, each with its `statements`.

    `statements` has one for each `StatementFinished` in `events`, and then any that did not finish.
    """
    if source.form == "document":
        return list(_build_document_cells(events, statements))
    cells = list(
        _build_script_cells(source.text, statements) if source.form == "script" else source.cells
    )
    lines, end = [statement.line for statement in statements], len(statements)
    for index, cell in reversed(list(enumerate(cells))):
        if isinstance(cell, CodeCell):
            start = bisect_left(lines, cell.line)
            cells[index], end = replace(cell, statements=tuple(statements[start:end])), start
    return cells


def _build_document_cells(
    events: Sequence[Event], statements: Sequence[Statement]
) -> Iterator[Cell]:
    """Yield a document's cells. R reports a chunk before its code, and prose after its code."""
    remaining_statements, chunk, inline = iter(statements), None, []
    for event in events:
        if isinstance(event, StatementFinished) and chunk and not event.is_inline:
            chunk = replace(chunk, statements=(*chunk.statements, next(remaining_statements)))
        elif isinstance(event, StatementFinished):
            inline.append(next(remaining_statements))
        elif isinstance(event, ChunkStarted):
            yield from [chunk] if chunk else []
            code, hidden_parts = "\n".join(event.code_lines), frozenset(event.hidden_parts)
            chunk = CodeCell(
                event.line, code, (), hidden_parts, event.is_output_markdown, event.captions
            )
        elif isinstance(event, ProseRendered):
            yield from [chunk] if chunk else []
            chunk, text = None, "\n".join(event.text_lines)
            if inline or text.strip():
                yield ProseCell(event.line, text.strip("\n"), tuple(inline))
                inline = []
    if rest := (*inline, *remaining_statements):
        chunk = chunk or CodeCell(rest[0].line, "\n".join(statement.code for statement in rest))
        chunk = replace(chunk, statements=chunk.statements + rest)
    yield from [chunk] if chunk else []


def _build_script_cells(text: str, statements: Sequence[Statement]) -> Iterator[Cell]:
    """Yield a script's cells. A paragraph of only comments is prose or pasted output."""
    statement_by_last_line = {statement.last_line: statement for statement in statements}
    code_line_numbers = {
        line for each in statements for line in range(each.line, each.last_line + 1)
    }
    current_output = ""
    lines = enumerate(text.split("\n"), 1)
    for is_nonblank, run in groupby(
        lines, key=lambda n: bool(n[1].strip()) or n[0] in code_line_numbers
    ):
        numbers, texts = zip(*run, strict=True)
        if not is_nonblank:
            continue
        paragraph = "\n".join(texts)
        if code_line_numbers.intersection(numbers) or not all(
            n.lstrip().startswith("#") for n in texts
        ):
            current_output = "".join(
                statement_by_last_line[n].output for n in numbers if n in statement_by_last_line
            )
            yield CodeCell(numbers[0], paragraph)
        elif current_output and pasted_output.is_output(paragraph, current_output):
            yield OutputCell(numbers[0], paragraph)
        else:
            yield ProseCell(numbers[0], re.sub(r"(?m)^\s*#+'? ?", "", paragraph))


def check_documented_output(cells: Sequence[Cell], check_output: OutputCheck) -> Iterator[Cell]:
    """Yield `cells`, with `check_output` applied to each statement that has documented output.

    That output follows the statement, in comments or in the next cells.
    """
    for index, cell in enumerate(cells):
        if not isinstance(cell, CodeCell):
            yield cell
            continue
        statements = list(cell.statements)
        texts = list(_split_after_statements(cell))
        pending_indices: list[int] = []  # the statements whose output has not been shown yet
        for statement_index, following_text in enumerate(texts):
            statement, is_last = statements[statement_index], statement_index == len(texts) - 1
            pending_indices += [statement_index] * bool(statement.output or statement.error)
            if not pending_indices or ("#" not in following_text and not is_last):
                continue
            outputs = [statements[pending_index].output for pending_index in pending_indices]
            text = pasted_output.extract_commented_output(following_text, outputs)
            if is_last:
                text += "\n\n".join(_collect_output_texts(cells, index + 1, "".join(outputs)))
            if not text.strip():
                continue
            # What a failed statement was to print has no known length.
            parts = [*[""] * (len(outputs) - 1), text]
            if outputs[-1] or (any(outputs) and statements[pending_indices[-1]].assigned_variables):
                parts = pasted_output.split_output(text, outputs)
            for pending_index, part, output in zip(pending_indices, parts, outputs, strict=True):
                if part:
                    statements[pending_index] = check_output(
                        statements[pending_index], part, output
                    )
            pending_indices = []
        if texts:
            shown = "\n".join(_collect_output_texts(cells, index + 1, ""))
            texts[-1] += "".join(f"\n#> {line}" for line in shown.splitlines())
        yield replace(cell, statements=tuple(_check_conditions(statements, texts, check_output)))


def _check_conditions(
    statements: Sequence[Statement], following_texts: Sequence[str], check_output: OutputCheck
) -> Iterator[Statement]:
    """Yield a cell's `statements`, with the warnings and messages in `following_texts` checked."""
    conditions = [
        text for each in statements for text in (*each.condition_texts, each.error) if text
    ]
    current_output = "\n".join([*conditions, *(each.output for each in statements)])
    documented = [
        pasted_output.extract_commented_output(text, [current_output]) for text in following_texts
    ]
    for index, statement in enumerate(statements):
        checked = replace(statement, remarks=tuple(list_remarks(documented[index], conditions)))
        # A chunk may defer its output to the end.
        later_text = next(filter(None, documented[index:]), "") if statement.condition_texts else ""
        for shown, current in pair_message_lines(later_text, statement.condition_texts, conditions):
            checked = check_output(checked, shown, current)
        yield checked


def _collect_output_texts(cells: Sequence[Cell], start: int, current_output: str) -> Iterator[str]:
    """Yield the output cells from `start`, and then any knitted tables like `current_output`."""
    while start < len(cells) and isinstance(cells[start], OutputCell):
        yield strip_comment_markers(cells[start].text)
        start += 1
    if start < len(cells) and isinstance(cells[start], ProseCell):
        yield pasted_output.extract_knitted_tables(cells[start].text, current_output)


def _split_after_statements(cell: CodeCell) -> Iterator[str]:
    """Yield the text between each statement of `cell` and the next."""
    rest = cell.text
    for index, statement in enumerate(cell.statements):
        # An unfinished statement has no code.
        before, found, after = rest.partition(statement.code) if statement.code else (rest, "", "")
        if index:
            yield before if found else ""
        rest = after if found else rest
    if cell.statements:
        yield rest

"""Distinguishes the output that an author pasted or knitted from the author's own prose."""

import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile

from harness.importer.output_rows import (
    NUMBER,
    QUALIFIED_VALUE,
    STAR_LEGEND,
    VALUE,
    extract_words,
    normalize_output,
    parse_rows,
    strip_comment_markers,
)

_COMMENT_BLOCK = re.compile(r"(?m)(?:^[ \t;]*#.*\n?)+")
_MARKUP_TABLE = re.compile(  # in HTML or LaTeX
    r"(?is)<table\b.*?</table>|\\begin\{(table\*?|tabular[*x]?|longtable)\}.*?\\end\{\1\}"
)
_TABLE_RULE = re.compile(r"(?m)^(?=.*(?:\||- +-))[ |:]*-[-|: ]*$")


def _list_current_values(current_output: str) -> list[str]:
    return [value for row in parse_rows(normalize_output(current_output)) for value in row.values]


def is_output(comments: str, current_output: str) -> bool:
    """Return whether `comments` are pasted output, like `current_output`, rather than prose."""
    if re.search(r"(?m)^[\s;]*(#>|#+\s*\[1,?\])", comments):
        return True
    lines = strip_comment_markers(comments.lstrip(" \t;")).splitlines()
    current_words = {extract_words(line).lower() for line in current_output.splitlines()} - {""}
    if any(extract_words(line).lower() in current_words for line in lines):
        return True
    # An author may annotate a line of output.
    prefixes = tuple(f"{words} " for words in current_words if words.count(" ") >= 3)
    if any(
        VALUE.search(line) and extract_words(line).lower().startswith(prefixes) for line in lines
    ):
        return True
    # A lone number with fewer decimals may be the number of an exercise.
    if len(lines) == 1:
        return bool(re.fullmatch(r"\s*-?\d+\.\d{3,}(e[-+]\d+)?\s*", lines[0])) and (
            len(_list_current_values(current_output)) == 1
        )
    # A named vector whose names are numbers, as predict() gives.
    return all(VALUE.search(line) and not extract_words(line) for line in lines)


def _extract_bare_result(line: str, current_output: str) -> str:
    """Return the values of `line` if it has only those, one for each in `current_output`, or "".

    Each gets the qualifiers of its counterpart, since such a comment notes only the numbers.
    """
    tokens = line.replace(",", " ").split()
    if not tokens or not all(VALUE.fullmatch(each) and each[-1] != "." for each in tokens):
        return ""
    current_values = _list_current_values(current_output)
    if len(tokens) != len(current_values) or not all(
        map(QUALIFIED_VALUE.fullmatch, current_values)
    ):
        return ""
    # An author may note a proportion as a percentage.
    if NUMBER.fullmatch(tokens[0]) and NUMBER.fullmatch(current_values[0]):
        noted, unit = float(tokens[0]), 10.0 ** -len(tokens[0].partition(".")[2])
        if abs(noted) > 1 and abs(noted - 100 * float(current_values[0])) <= unit / 2:
            return ""
    return " ".join(map(VALUE.sub, tokens, current_values, strict=True))


def _is_quotation(line: str, current_output: str) -> bool:
    """Return whether `line` has only labelled values of `current_output`, as "p-value = 0.04"."""
    rows = parse_rows([line])
    labels = {row.label for row in parse_rows(normalize_output(current_output))} - {""}
    is_exact = line.rstrip()[-1:].isdigit() and not re.search("[<>]", line)
    return is_exact and bool(rows) and all(row.label in labels for row in rows)


def _remove_annotations(comments: str, outputs: Sequence[str]) -> str:
    """Return `comments` without the author's prose above the output, or among `#>` lines."""
    lines = comments.lstrip(" \t;").splitlines(keepends=True)
    texts = [strip_comment_markers(line).strip() for line in lines]
    if any(line.lstrip().startswith("#>") for line in lines):
        candidates = {i for i, line in enumerate(lines) if not line.lstrip().startswith("#>")}
    else:
        headings = {extract_words(each.strip().partition("\n")[0]) for each in outputs} - {""}
        is_start = [text.startswith("[1]") or extract_words(text) in headings for text in texts]
        start = is_start.index(True) if any(is_start) else 0
        # A line with a decimal number may be output whose label has changed.
        candidates = {i for i in range(start) if not re.search(r"\d\.\d", texts[i])}
    current_output = "".join(outputs)
    return "".join(
        line
        for index, line in enumerate(lines)
        if index not in candidates
        or not extract_words(texts[index])
        or is_output(line, current_output)
    )


def extract_commented_output(text: str, outputs: Sequence[str]) -> str:
    """Return the pasted output in the comments of `text`, which follows some statements' code.

    `outputs` has what each of those statements printed in this run.
    """
    parts = []
    for block in _COMMENT_BLOCK.finditer(text):
        first_line = strip_comment_markers(block[0].lstrip(" \t;")).partition("\n")[0]
        if is_output(block[0], "".join(outputs)):
            parts.append(strip_comment_markers(_remove_annotations(block[0], outputs)) + "\n")
        elif block.start() > 1:
            continue
        elif values := _extract_bare_result(first_line, outputs[-1]):
            parts.append(values + "\n")
        elif _is_quotation(first_line, outputs[-1]):
            parts.append(first_line.replace(",", " ") + "\n")
    return "".join(parts)


def extract_knitted_tables(prose: str, current_output: str) -> str:
    """Return the tables at the start of `prose`, at most as many as `current_output` has."""
    table_count = len(_MARKUP_TABLE.findall(current_output)) + len(
        _TABLE_RULE.findall(current_output)
    )
    return "\n\n".join(
        table for _, table in zip(range(table_count), _iterate_tables(prose), strict=False)
    )


def _iterate_tables(prose: str) -> Iterator[str]:
    """Yield the HTML, LaTeX and Markdown tables that start `prose`, without their captions."""
    preamble = re.compile(
        r"(?s)(?:\s+|(?:(?:Table)?:|%|```)[^\n]*|<!--.*?-->|<style.*?</style>|</?div.*?>)*"
    )
    paragraph = re.compile(r"(?:.*\S.*\n?)*")
    while prose := preamble.sub("", prose, count=1):
        table = _MARKUP_TABLE.match(prose) or paragraph.match(prose)
        if not table or not (table.re is _MARKUP_TABLE or _TABLE_RULE.search(table[0])):
            return
        yield table[0]
        prose = prose[table.end() :]


def split_output(text: str, outputs: Sequence[str]) -> list[str]:
    """Return the part of `text` that belongs to each statement, given their current `outputs`.

    All of it belongs to the last one unless it is long enough to hold the previous one's too, since
    a chunk may defer its output to the end.
    """
    lengths = [sum(map(bool, normalize_output(each))) for each in outputs]
    printing_indices = [index for index, length in enumerate(lengths) if length]
    parts = [""] * len(outputs)
    lines = normalize_output(text)
    if len(printing_indices) > 1:
        lines = _strip_trailing_prose(lines, "".join(outputs))
    line_indices = [index for index, line in enumerate(lines) if line]
    for position, index in reversed(list(enumerate(printing_indices))):
        surplus = len(line_indices) - lengths[index]
        if not position or 2 * surplus < lengths[printing_indices[position - 1]]:
            parts[index] = "\n".join(lines)
            break
        start = line_indices[surplus]
        parts[index], lines, line_indices = (
            "\n".join(lines[start:]), lines[:start], line_indices[:surplus]
        )  # fmt: skip
    # `normalize_output` removes the legend, which shows that stars were enabled.
    legend = STAR_LEGEND.search(text)
    return [f"{part}\n{legend[0]}" if part and legend else part for part in parts]


def _strip_trailing_prose(lines: Sequence[str], current_output: str) -> list[str]:
    """Return `lines` without the author's sentences, which may follow output in one comment."""
    current_words = {extract_words(line).lower() for line in normalize_output(current_output)}

    def is_prose(line: str) -> bool:
        words = extract_words(line).lower()
        return not line or bool(
            words and words not in current_words and not re.search(r'(\d|NA|["*])$', line)
        )

    return list(dropwhile(is_prose, reversed(lines)))[::-1] or list(lines)

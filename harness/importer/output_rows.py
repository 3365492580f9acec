"""Parses R's output into labelled rows of values, which do not depend on how it was wrapped.

A row is a line of a table, an element of a vector, or a labelled value in a sentence. The output

    (Intercept)          wt
      37.285126   -5.344472
    t = 3.2, df = 9

has four rows, with the labels "(Intercept)", "wt", "t" and "df". Text with no value has no row.
"""

import html
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, takewhile

from harness.importer.html_tables import html_table_to_text, latex_tables_to_text

NUMBER = re.compile(r"-?(?:\d{1,99}(?:\.\d{0,99})?|\.\d{1,99})(?:e[-+]?\d{1,3})?")
# The digits of `poly(x, 2)1`, `I(x^2)` and `[,10]` are parts of names.
VALUE = re.compile(
    r"(?<![\w.)^])(?!(?:(?<=, )|(?<=,))\d+\)|(?<=\[,)|\d+,\])"
    rf"(?:{NUMBER.pattern}|NA|NaN|-?Inf|TRUE|FALSE|NULL)(?![\w.])"
)
# A value with its qualifiers: an inequality sign, a percent sign and a significance code.
# The `>` of a type, as in `<dbl> 21`, or of an arrow is no inequality sign.
QUALIFIED_VALUE = re.compile(
    r"(?:(?P<inequality>(?:<|(?<![-#>=])(?:(?<!\w)>|>(?! )))=?) *)?"
    rf"{VALUE.pattern}(?P<percent> ?%)?"
    r"(?P<stars>(?: *\*)+| +\.(?= *$| +[^\d\s.-]))?"
)
STAR_LEGEND = re.compile(r"Signif\. codes.*\*\*\*.*")
ELLIPSIS = re.compile(r"(?m)(?<![\w.])\.{3,}|\.{3,}\s*$|…|⋮|\. \. \.|(?i:\bomitted\b|\bsnip\b)")
HEADING = re.compile(
    r"\s*(Call|Formula|Fit|Response|Model(?: \d+)?|Family|Link function|data"
    r"|alternative hypothesis) ?:(.*)"
)
ANNOTATION = re.compile(r"\s(#|<-).*")
MESSAGE = re.compile(r"\s*(Warning|Loading|Attaching)\b")  # R writes these to standard error

_MAX_EXTRA_NAME_WORDS = 3  # in a row's name, compared with that of the table's first row
_WORD = re.compile(r"\w[\w.]*…?")
_TOKEN = re.compile(r"(?:\([^()]{0,80}\)|\S)+")
_CELL = re.compile(rf"{QUALIFIED_VALUE.pattern}(?!\S)|{_TOKEN.pattern}")
_COMMENT_MARKER = re.compile(r"(?m)^[ \t]*(#>|#+) ?")
_VECTOR_LINE = re.compile(r"\s*\[(\d+)\](.*)")
_VECTOR_ELEMENT = re.compile(r'"(?:\\.|[^"\\])*"|\S+')
_SENTENCE = re.compile(rf"[:=]\s*[<(]?\s*{VALUE.pattern}|^\s*\$ ")
# Output that holds no result, or that depends on the machine or on the version of R.
_IGNORED_OUTPUT = re.compile(
    r"""
    ^\s*Deviance\ Residuals:.*\n(?:(?!Coefficients).*\n){0,12}  # printed before R 4.3
    | ^\ *(?:(?:user|system|elapsed)\ *)+\n[\d.\ ]+$  # a timing
    | ^.*(?:Signif.\ codes|Number\ of\ iterations|<(?:bytecode|environment|pointer):).*\n
    | ^[\d.\ ]*(?:[\u2018'](?:\*+|[.\ ])[\u2019'][\d.\ ]*)+\n  # wrapped Signif. codes
    | ^\s*(?:%|<!--).*(?:\d:\d\d|generated|created).*\n  # a typeset table's date and version
    | ^Time\ difference\ of\ \d+\.\d+\ (?:secs|mins)\ *\n
    | ^[-=|:+_─\ ]*[-=─]{2}[-=|:+_─\ ]*\n  # a rule
    | ^(?:\ *<\w+(?:\[.{1,9}\])?>){1,}\ *\n(?=\ *1\ )  # a tibble's column types
    | ^.*(?:\d\ more\ (?:variable|row)|abbreviated\ |Use\ `|\ <\w+>,).*\n  # a tibble's footer
    """,
    re.MULTILINE | re.VERBOSE,
)


@dataclass(frozen=True)
class Row:
    """Values and their label."""

    text: str  # what a report quotes
    label: str  # its text without the values
    values: tuple[str, ...]  # with their qualifiers
    # The index of the line at which its table or vector starts, or None in a sentence.
    table_id: int | None = None
    has_header: bool = False  # whether the start of its table is present
    name: str = ""  # a table row's text to the left of `cells`
    cells: dict[str, str] = field(default_factory=dict)  # by column name, if those are unambiguous
    is_element: bool = False  # of a vector
    header: str = ""  # of its table or named vector


def strip_comment_markers(text: str) -> str:
    """Return `text` without the `##` or `#>` at the start of each line."""
    return _COMMENT_MARKER.sub("", text)


def extract_words(text: str) -> str:
    """Return the words of `text`, without its values and punctuation."""
    return " ".join(_WORD.findall(VALUE.sub(" ", text)))


def find_values(text: str) -> tuple[str, ...]:
    """Return the values in `text` with their qualifiers, such as `< 2e-16 ***` and `95%`."""
    return tuple(match[0] for match in QUALIFIED_VALUE.finditer(text))


def normalize_output(text: str) -> list[str]:
    """Return the lines of `text` without markup, and without the output that is never compared."""
    text = re.sub(r"\x1b\[[\d;]*m", "", html_table_to_text(latex_tables_to_text(text)))
    text = re.sub(r"(?<=\d)(e[-+])( {1,2})(\d+)\b", r"\1\3\2", text)  # A tibble pads exponents.
    text = re.sub(r"−|\$-\$", "-", text).replace("×", "x").replace("<NA>", "  NA")
    text = re.sub(r"(?m)^[ \t]*\|.*", lambda row: re.sub(r"[|\\]", " ", row[0]), text)
    text = re.sub(
        r"(?m)(?:(?<= hat)|^) +inf *$", "", text
    )  # It heads the stars of influence.measures.
    text = _IGNORED_OUTPUT.sub("", html.unescape(text).replace("\u2217", "*") + "\n")
    text = re.sub(r"(?<= [<>]) *\n *(?=[\d.])", " ", text)  # R may wrap after an inequality sign.
    text = re.sub(r"(?m)(?<=[\d*.%]) +# \D*?$", "", text)  # the author's comment on a row
    return [line.expandtabs().rstrip() for line in text.splitlines()]


def parse_rows(lines: Sequence[str]) -> list[Row]:
    """Return the rows in `lines`, which come from `normalize_output`."""
    lines = _unwrap_tables(lines)
    rows: list[Row] = []
    previous_table: list[Row] = []  # the table that ends directly above `index`
    previous_header, index = "", 0
    while index < len(lines):
        table, line_count = _parse_block(lines, index)
        header = lines[index]
        if not table or table[0].table_id is None:
            rows += table
            previous_table = []
        elif previous_table and _continues_vector(previous_table, table, header):
            previous_table = [replace(row, table_id=previous_table[0].table_id) for row in table]
            rows += previous_table
        elif header.split() != previous_header.split() and _continues_table(previous_table, table):
            rows[-len(table) :] = previous_table = list(
                map(_join_rows, previous_table, table, strict=True)
            )
        else:
            rows += table
            previous_table = table
        previous_header, index = header, index + line_count
    return rows


def _unwrap_tables(lines: Sequence[str]) -> list[str]:
    """Return `lines` with the blocks of each wrapped table side by side, if they are aligned."""
    joined, start = list(lines), 0
    while start < len(joined):
        end = start + 1
        while end < len(joined) and joined[end][:1].strip():
            end += 1
        left, right = joined[start:end], joined[end : 2 * end - start]
        if name_width := _measure_row_names(left, right):
            width = max(map(len, left))
            joined[start : 2 * end - start] = [
                (one.ljust(width) + other[name_width:]).rstrip()
                for one, other in zip(left, right, strict=True)
            ]
        else:
            start = end
    return joined


def _measure_row_names(left: Sequence[str], right: Sequence[str]) -> int:
    """Return the width of the row names that two blocks share under different headers, or 0."""
    if not 1 < len(left) == len(right) or not left[0] or left[0].split() == right[0].split():
        return 0
    indent = min(len(header) - len(header.lstrip()) for header in (left[0], right[0] or left[0]))
    for width in range(indent - 1, 0, -1):
        names = [line[: width + 1].ljust(width + 1) for line in (*left, *right)]
        if names[: len(left)] == names[len(left) :] and all(name[-1] == " " for name in names):
            # Without a header, only significance stars can follow the names.
            return width if right[0] or not any(line[width:].strip("*. ") for line in right) else 0
    return 0


def _continues_vector(previous: Sequence[Row], table: Sequence[Row], first_line: str) -> bool:
    is_new = first_line.lstrip().startswith("[1]")
    return previous[0].is_element and table[0].is_element and not is_new


def _continues_table(previous: Sequence[Row], table: Sequence[Row]) -> bool:
    """Return whether `table` has the columns that did not fit on the lines of `previous`."""
    return len(previous) == len(table) and all(
        not left.is_element and (name := left.name or left.label) and name in (r.name, r.label)
        for left, r in zip(previous, table, strict=True)
    )


def _join_rows(left: Row, right: Row) -> Row:
    rest = right.text.removeprefix(right.name).strip()
    return replace(
        left,
        text=f"{left.text} {rest}",
        values=left.values + find_values(rest),
        header=f"{left.header} {right.header}",
        cells=left.cells | right.cells if left.cells and right.cells else {},
    )


def _parse_block(lines: Sequence[str], start: int) -> tuple[list[Row], int]:
    """Return the rows of the vector, table or sentence at `start`, and its number of lines."""
    line = lines[start]
    if vector := _VECTOR_LINE.fullmatch(line):
        elements = [each for each in _VECTOR_ELEMENT.findall(vector[2]) if not ELLIPSIS.match(each)]
        return [
            Row(line.strip(), "", (each,), start, has_header=True, is_element=True)
            for each in takewhile(lambda each: not each.startswith("#"), elements)
        ], 1
    if (heading := HEADING.match(line)) and heading[1] == "alternative hypothesis":
        # Its wording varies between versions, and is compared as a heading's.
        return [Row(line.strip(), heading[1], values)] if (values := find_values(line)) else [], 1
    if _SENTENCE.search(line):
        return list(_parse_sentence(line)), 1
    body = list(takewhile(_is_table_line, (lines[i] for i in range(start + 1, len(lines)))))
    if body and line.strip() and not line.endswith(":"):
        if table := _parse_named_columns(line, body, start):
            return table, len(table) + 1
        if elements_by_name := _parse_named_vector(line, body[0], start):
            return elements_by_name, 2
    has_header = not VALUE.search(line)
    plain_lines = body if has_header else [line, *body]
    if not line.strip() or line.endswith(":"):
        plain_lines = [] if has_header else [line]
    return [
        Row(
            each.strip(), extract_words(each), find_values(each), start, has_header,
            header=line.strip() if has_header else "",
        )
        for each in plain_lines
    ], len(plain_lines) + has_header  # fmt: skip


def _is_table_line(line: str) -> bool:
    return bool(VALUE.search(line)) and not (_SENTENCE.search(line) or _VECTOR_LINE.match(line))


def _parse_sentence(line: str) -> Iterator[Row]:
    """Yield a row for each run of values in `line`, labelled with the words before it."""
    values = iter(find_values(line))
    for run in re.finditer(rf"(.*?)((?:{VALUE.pattern}[\s,]*)+)", line):
        value_count = len(VALUE.findall(run[2]))
        yield Row(line.strip(), extract_words(run[1]), tuple(islice(values, value_count)))


def _split_cells(line: str) -> list[str]:
    """Return the tokens of a table's `line`. A value and its qualifiers are one token."""
    return [match[0] for match in _CELL.finditer(line)]


def _parse_named_columns(header: str, body: Sequence[str], table_id: int) -> list[Row]:
    """Return the rows that start `body`, if each has a cell for every token of `header`."""
    names, first = _TOKEN.findall(header), _split_cells(body[0])
    has_numeric_names = bool(VALUE.search(header))
    if has_numeric_names:
        is_table = len(first) == len(names) + 1 and not re.search(r"\d\.\d", header)
    else:
        is_table = len(first) > len(names) or (len(first) == len(names) and len(body) > 1)
    if not is_table or len(set(names)) < len(names):
        return []
    is_numeric = [bool(QUALIFIED_VALUE.fullmatch(cell)) for cell in first[-len(names) :]]
    if not first[0].isdigit() and 2 * sum(is_numeric) < len(names):
        return []
    rows: list[Row] = []
    for line in body:
        tokens = _split_cells(line)
        name, cells = tokens[: -len(names)], tokens[-len(names) :]
        mismatch_count = sum(
            bool(QUALIFIED_VALUE.fullmatch(cell)) != expected
            for cell, expected in zip(cells, is_numeric, strict=False)
        )
        is_prose = not tokens[0].isdigit() and (
            2 * mismatch_count > len(names) or len(tokens) > len(first) + _MAX_EXTRA_NAME_WORDS
        )
        if len(cells) < len(names) or is_prose or (has_numeric_names and not name):
            # A row with empty cells makes the columns of the whole table ambiguous.
            return rows if is_prose or has_numeric_names else []
        rows.append(
            Row(
                line.strip(), extract_words(line), find_values(line), table_id,
                has_header=True, name=" ".join(name), cells=dict(zip(names, cells, strict=True)),
                header=header.strip(),
            )
        )  # fmt: skip
    return rows


def _parse_named_vector(header: str, line: str, table_id: int) -> list[Row]:
    """Return a row for each value in `line`, if `header` has a name above each."""
    tokens = list(re.finditer(r"\S+", line))
    if not all(VALUE.fullmatch(token[0]) for token in tokens) or re.search(r"\d\.\d+( |$)", header):
        return []
    names, ends = _TOKEN.findall(header), [token.end() for token in tokens]
    if len(names) != len(tokens):
        # A name may contain spaces, and is aligned with its value on the right.
        if ends[-1] == len(header) and not any(header[end : end + 1].strip() for end in ends):
            names = [header[a:b].strip() for a, b in zip([0, *ends], ends, strict=False)]
        elif len(names) > len(tokens) > 1 and extract_words(header):
            names = [""] * len(tokens)  # Pasting has lost the alignment.
        else:
            return []
    return [
        Row(
            f"{name} {token[0]}".strip(),
            name,
            (token[0],),
            table_id,
            has_header=True,
            is_element=True,
            header=header.strip(),
        )
        for name, token in zip(names, tokens, strict=True)
    ]

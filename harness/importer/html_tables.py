"""Converts an HTML or LaTeX table in R's output to plain text."""

import re
from html.parser import HTMLParser
from itertools import chain, repeat, zip_longest

_HIDDEN_TAGS = ("style", "script")
_LATEX_TABULAR = re.compile(
    r"(?s)\\begin\{(tabular[*x]?|longtable)\}(?:\[\w\])?(?:\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})*"
    r"(.*?)\\end\{\1\}"
)
# Commands, with any arguments that are not text, and the delimiters of groups and of math.
_LATEX_MARKUP = re.compile(
    r"\\(?:multicolumn\{\d+\}|cline|cmidrule(?:\(\w+\))?|label|[hv]space|\w*color)\{[^{}]*\}"
    r"|\\[A-Za-z]+|\^(?=\{\*)|[{}$\\]"
)


class _TableTextParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.lines = [""]
        self._is_hidden = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._is_hidden = tag in _HIDDEN_TAGS
        if tag in ("tr", "p", "caption"):
            self.lines.append("")
        elif tag in ("td", "th"):
            self.lines[-1] += "\t"

    def handle_endtag(self, tag: str) -> None:
        self._is_hidden = False

    def handle_data(self, data: str) -> None:
        if not self._is_hidden:
            self.lines[-1] += re.sub(r"\s+", " ", data)


def latex_tables_to_text(output: str) -> str:
    """Return `output` with each LaTeX table replaced by its aligned rows."""

    def convert_table(table: re.Match[str]) -> str:
        body = table[2].replace(r"\textless", "<").replace(r"\textgreater", ">")
        rows = (re.split(r"(?<!\\)&", row) for row in re.split(r"\\\\(?:\[.*?\])?", body))
        return _align_rows([[_LATEX_MARKUP.sub("", cell) for cell in row] for row in rows])

    return _LATEX_TABULAR.sub(convert_table, output)


def html_table_to_text(output: str) -> str:
    """Return the aligned rows of the HTML table in `output`, or `output` if it has no table."""
    if not re.search(r"(?i)<table\b", output):
        return output
    parser = _TableTextParser()
    parser.feed(output)
    return _align_rows([line.split("\t") for line in parser.lines])


def _align_rows(rows: list[list[str]]) -> str:
    rows = [[cell.strip() for cell in row] for row in rows if "".join(row).strip()]
    # A note that spans the table must not widen its columns.
    columns = zip_longest(*(row for row in rows if sum(map(bool, row)) > 1), fillvalue="")
    widths = [max(map(len, column)) for column in columns]
    padded = (map(str.ljust, row, chain(widths, repeat(0)), strict=False) for row in rows)
    return "\n".join("  ".join(cells).rstrip() for cells in padded)

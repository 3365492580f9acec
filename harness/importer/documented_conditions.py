"""Checks the warnings and messages that a document shows, which R writes apart from its output."""

import re
from collections.abc import Iterator, Sequence

from harness.importer.output_rows import VALUE, extract_words

# The text may be wrapped, or start on the line after "Warning message:".
_DOCUMENTED_CONDITION = re.compile(
    r"(?m)^\s*(Warning|Error(?= in\b))(?: messages?:\s*|:| in\b)"
    r".*(?:\n(?!\s*(?:Warning|\[)).+){0,3}"
)
_VOLATILE_TEXT = re.compile(r"(?i)\b(version|elapsed|time|secs?|seconds|mins?|ms)\b")
_COMPARED_WORD_COUNT = 4  # at the start of a warning, whose other words vary between releases


def pair_message_lines(
    documented_output: str, own_texts: Sequence[str], cell_texts: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """Yield each line of `documented_output` that has the words of a line in `own_texts`, and that.

    `own_texts` are one statement's warnings and messages, and `cell_texts` those of its whole cell.
    Lines with equal words are paired in order.
    """

    def group_by_words(text: str) -> dict[str, list[str]]:
        lines_by_words: dict[str, list[str]] = {}
        for line in filter(VALUE.search, text.splitlines()):
            bare = re.sub(r"^\s*Warning( in .*?\))?:", "", line).strip()
            lines_by_words.setdefault(extract_words(bare), []).append(bare)
        return lines_by_words

    if not documented_output:
        return
    documented, own = group_by_words(documented_output), group_by_words("\n".join(own_texts))
    for words, lines in group_by_words("\n".join(cell_texts)).items():
        if words and words in own and not _VOLATILE_TEXT.search(words):
            shown = documented.get(words, [])
            # A document that shows only some of the lines does not say which.
            for pair in zip(shown, lines if len(shown) == len(lines) else own[words], strict=False):
                if pair[1] in own[words] and (len(shown) == len(lines) or len(own[words]) == 1):
                    yield pair


def list_remarks(documented_output: str, cell_texts: Sequence[str]) -> Iterator[str]:
    """Yield a remark for each part of `documented_output` that has no counterpart in this run.

    `cell_texts` are the warnings, messages and errors of the cell that it follows.
    """
    if "Deviance Residuals:" in documented_output:
        yield "the deviance residuals shown are not compared, as R 4.3 stopped printing them"
    for condition in _DOCUMENTED_CONDITION.finditer(documented_output):
        starts = (extract_words(text).split()[:_COMPARED_WORD_COUNT] for text in cell_texts)
        text = " ".join(condition[0].split())
        is_reproduced = any(start and " ".join(start) in extract_words(text) for start in starts)
        if not is_reproduced and "built under R version" not in text:
            yield f"R does not give this {condition[1].lower()} today: {text[:100]}"

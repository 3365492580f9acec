"""Finds the lines of output in which a word has been replaced, as in a title or a column's name.

Versions of R add and drop words, and so do authors. Only a replacement changes what a line says.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from harness.importer.output_rows import ANNOTATION, HEADING, MESSAGE, VALUE, find_values

_WORD = re.compile(r"[^\W\d_]+|(?<=\()[<>]")  # also the tail of `Pr(>F)`
_PROSE_WORDS = frozenset(
    ["the", "and", "this", "these", "that", "we", "our", "here", "is", "are", "see"]
)
# Labels that R, dplyr, lme4 and emmeans have renamed, each with a word of its new name.
_RENAMED_LABELS = frozendict(
    {
        "mean of the differences": "difference",
        "observations": "rows",
        "variables": "columns",
        "source": "tibble",
        "deviance": "log",
        "lsmean": "emmean",
    }
)
_STEM_LENGTH = 6  # Later letters vary, as in "generalised" and "generalized".
_MIN_SHARED_FRACTION = 0.4  # of the words in two versions of a title
_MAX_CANDIDATES = 20  # for each context, since the rows of a long table may all share one


class _Line(NamedTuple):
    text: str
    words: Counter[str]
    contexts: tuple[object, ...]  # Lines that share one are at the same position in the output.


def _count_words(text: str) -> Counter[str]:
    return Counter(_WORD.findall(VALUE.sub(" ", text).lower()))


def _is_same_word(one: str, other: str) -> bool:
    """Return whether one word abbreviates the other, unlike "II" and "III", or "AIC" and "AICc"."""
    short, long = sorted((one, other), key=len)
    return long.startswith(short[:_STEM_LENGTH]) and long != short.ljust(len(long), short[-1])


def is_renamed(documented: str, current: str) -> bool:
    """Return whether R or a package has renamed the label `documented` to `current`."""
    new_name = _RENAMED_LABELS.get(documented.lower())
    return new_name is not None and new_name in _count_words(current)


def _is_replacement(old_words: Counter[str], new_words: Counter[str]) -> bool:
    """Return whether each of two disjoint sets has a word with no spelling in the other."""
    if any(word in _PROSE_WORDS or _RENAMED_LABELS.get(word) in new_words for word in old_words):
        return False
    return all(
        any(not any(_is_same_word(word, each) for each in other) for word in one)
        for one, other in ((old_words, new_words), (new_words, old_words))
    )


def has_replaced_word(documented: str, current: str) -> bool:
    """Return whether `documented` has another word in place of one in `current`."""
    old, new = _count_words(documented), _count_words(current)
    return _is_replacement(old - new, new - old)


def _parse_lines(lines: Sequence[str]) -> list[_Line]:
    texts = [ANNOTATION.sub("", line).strip() for line in lines if line]
    words = list(map(_count_words, texts))
    keys = [None, *map(tuple, words), None]
    return [
        _Line(text, words[i], (("after", keys[i]), ("before", keys[i + 2]), find_values(text)))
        for i, text in enumerate(texts)
    ]


def _are_similar(old: _Line, new: _Line) -> bool:
    """Return whether `old` has the form of `new`, unlike an author's comment that replaces it."""
    old_form, new_form = (re.sub(r"[^0$:=]", "", VALUE.sub("0", line.text)) for line in (old, new))
    shared_count = (old.words & new.words).total()
    return old_form == new_form and (
        bool(re.search(r"[:=]0|\$", old_form))  # a label of a value or of a list's element
        or shared_count >= _MIN_SHARED_FRACTION * max(old.words.total(), new.words.total())
    )


def find_replaced_words(
    documented_lines: Sequence[str], current_lines: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """Yield each documented line that has a replaced word, and the current line at its position."""
    old_lines, new_lines = _parse_lines(documented_lines), _parse_lines(current_lines)
    old_totals, new_totals = (
        Counter(chain.from_iterable(line.words.elements() for line in lines))
        for lines in (old_lines, new_lines)
    )
    # A word that wrapping has moved to another line is in neither difference.
    surplus, deficit = old_totals - new_totals, new_totals - old_totals
    lines_by_context: defaultdict[object, list[_Line]] = defaultdict(list)
    for new in new_lines:
        for context in filter(None, new.contexts) if new.words & deficit else ():
            lines_by_context[context].append(new)
    for old in old_lines:
        if HEADING.match(old.text) or MESSAGE.match(old.text) or not old.words & surplus:
            continue
        candidates = [
            new for context in old.contexts for new in lines_by_context[context][:_MAX_CANDIDATES]
        ]
        # The line that shares the most words is the counterpart, even if it has no replacement.
        similar = [new for new in candidates if _are_similar(old, new)]
        closest = max(similar, key=lambda new: (old.words & new.words).total(), default=None)
        if closest and _is_replacement(
            (old.words - closest.words) & surplus, (closest.words - old.words) & deficit
        ):
            yield old.text, closest.text

"""Formats numbers, names and strings as R does, and sorts labels in a desktop R's order."""

import itertools
import math
import re
import unicodedata
from collections.abc import Container, Iterable
from keyword import iskeyword

R_RESERVED_WORDS = frozenset(
    "if else repeat while function for next break in TRUE FALSE NULL Inf NaN NA "  # noqa: SIM905
    "NA_integer_ NA_real_ NA_character_ NA_complex_".split()
)
NAME_PATTERN = r"(?:[^\W\d_]|\.(?!\d))[\w.\u0300-\u036f\u0900-\u0dff\u0e31-\u0e4e]*"
_NAME = re.compile(NAME_PATTERN)
_ESCAPES = {
    **{chr(code): f"\\{code:03o}" for code in [*range(1, 32), 127]},
    **{raw: "\\" + letter for raw, letter in zip("\\\a\b\f\n\r\t\v", "\\abfnrtv", strict=True)},
}
# R prints these escapes too, but will not read them between backticks.
_PRINTED_ESCAPES = {code: f"\\u{code:04x}" for code in [*range(128, 160), 0x2028, 0x2029]}

# Punctuation, then symbols, in the order of Unicode's default collation.
_SYMBOL_ORDER = "\t\n _-–—,;:!¡?¿.·'’\"“”«»()[]{}§¶@*/\\&#%‰`^°©®+±÷×<=>¬|~−≤≥¢$£¥€"
_LETTER_EXPANSIONS = str.maketrans({"æ": "ae", "œ": "oe", "ø": "o", "đ": "d", "ð": "d", "ł": "l"})
_ACCENT_ORDER = "\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303\u0307\u0327\u0328\u0304"


def format_r_number(value: float) -> str:
    """Return R's `as.character(value)`: 15 digits, fixed unless scientific is shorter."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Inf" if value > 0 else "-Inf"
    if value == 0:
        return "0"
    mantissa, exponent = f"{value:.14e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".")
    digits = sum(map(str.isdigit, mantissa))
    fixed = f"{value:.{max(0, digits - 1 - int(exponent))}f}"
    scientific = f"{mantissa}e{exponent}"
    return fixed if len(fixed) <= len(scientific) else scientific


def format_r_string(text: str, quote: str = '"') -> str:
    """Return `text` as an escaped R string literal, delimited by `quote`."""
    escapes = {**_ESCAPES, quote: "\\" + quote}
    return quote + "".join(escapes.get(character, character) for character in text) + quote


def format_r_name(name: str) -> str:
    """Return `name`, in backticks if it is not a syntactic R name."""
    return (
        name
        if _NAME.fullmatch(name) and name not in R_RESERVED_WORDS
        else format_r_string(name, "`")
    )


def escape_term_label(code: str) -> str:
    """Return `code` with the escapes that R uses in the name of a term or a coefficient."""
    return code if code.isascii() else code.translate(_PRINTED_ESCAPES)


def generate_unique_name(template: str, existing_names: Container[str]) -> str:
    """Return an R and Python identifier like `template` that is not in `existing_names`.

    For example, `log(x)` gives `log_x`.
    """
    stem = "_".join(re.findall(r"[A-Za-z0-9]+", template))[:40].strip("_")
    stem = stem if stem[:1].isalpha() else f"v{stem}"
    names = (f"{stem}_{number}" if number > 1 else stem for number in itertools.count(1))
    return next(
        n
        for n in names
        if n not in existing_names and n not in R_RESERVED_WORDS and not iskeyword(n)
    )


def sort_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """Return the distinct `labels` by letter, then accent, then lower case first, in any locale."""
    return tuple(sorted(set(labels), key=_get_collation_key))


def _get_collation_key(label: str) -> tuple[object, ...]:
    letters, accents = [], []
    for character in unicodedata.normalize("NFKD", label.casefold()).translate(_LETTER_EXPANSIONS):
        if unicodedata.combining(character):
            accents.append(_ACCENT_ORDER.find(character) + 1 or ord(character))
            continue
        accents.append(0)
        if character in _SYMBOL_ORDER:
            letters.append((0, _SYMBOL_ORDER.index(character)))
        else:
            letters.append((2 if character.isalnum() else 1, ord(character)))
    return letters, accents, [character.isupper() for character in label], label

"""Marks a typed answer against an `AnswerKey`.

The key holds all number formats, tolerances and known mistakes as data. `mark_answer` interprets it
here, and marking.js on the practice page. For the answer `MSE = 8,67 kg²`:

1. The `spelling_rules` normalise the units, and the `rewrite_rules` leave just the number: `8,67`.
2. Each of the `comma_rules` that matches gives one interpretation: `8.67`.
3. Each of the `unit_rules` that matches converts the number to the question's units.
4. The first of the `tiers` with a candidate within tolerance gives the verdict and the feedback.
5. If the number is right but its units are not, or a `format_checks` matches, it is "nearly".

Every regular expression here must therefore behave identically in Python and in JavaScript.
"""

import re
from dataclasses import dataclass, field
from typing import Literal

from harness.teaching.units import (
    SPELLING_RULES,
    VULGAR_FRACTIONS,
    UnitRule,
    apply_substitutions,
    build_unit_removals,
)

type AnswerVerdict = Literal["right", "nearly", "wrong", "unreadable"]
type RewriteRule = tuple[str, str]  # a regex, and its replacement, in which $1 is group 1

_DECIMAL_PATTERN = r"(?:\d+\.?\d*|\.\d+)"
# Sign, whole part of a mixed number, digits, exponent, denominator.
_NUMBER_PATTERN = (
    r"^([-+]?)(?:(\d+) (?=\d+/\d+$))?"
    rf"({_DECIMAL_PATTERN})(?:e([-+]?\d\d?\d?))?(?:/({_DECIMAL_PATTERN}))?$"
)
_WHITESPACE_PATTERN = r"[\s\u00a0\u2009\u202f]+"
_SPELLING_RULES = ((r"^[\s\S]{200,}$", ""), (_WHITESPACE_PATTERN, " "), *SPELLING_RULES)
_SUPERSCRIPTS = frozendict(zip("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789", strict=True))

# Patterns for a number's precision. 8.67 and 41.7 have enough digits; 8.7 and 42 have too few.
ANY_PATTERN = ""
# In 262.71/6 they apply to the numerator. A fraction of two integers is exact, and matches none.
_NUMBER_TEMPLATE = r"^(?![-+]?\d+/)[-+]?(?:{})(?:e[-+]?\d+|/\d+)?$"
ROUNDED_PATTERN = _NUMBER_TEMPLATE.format(
    r"[1-9]\d*\.\d{2,}|[1-9]\d+\.\d|0?\.0*[1-9]\d+|[1-9]\d{4,}"
)
TWO_DIGITS_PATTERN = _NUMBER_TEMPLATE.format(r"[1-9]\d*\.\d+|0?\.0*[1-9]\d+|[1-9]\d{2,}")
LOW_PRECISION_PATTERN = _NUMBER_TEMPLATE.format(r"[1-9]\d*\.\d+|0?\.0*[1-9]\d*|[1-9]\d+|[1-9](?=e)")
ONLY_ZEROS_PATTERN = _NUMBER_TEMPLATE.format(r"0?\.0+")


# Rewrite rules for a proportion. They keep the significant digits: 82% has as many as 0.82.
PERCENT_RULES = (
    (r"^(\d)(?:[.,](\d+))? ?%$", "0.0$1$2"),
    (r"^(\d\d)(?:[.,](\d+))? ?%$", "0.$1$2"),
    (r" ?%$", "e-2"),
)


def build_rewrite_rules(units: str) -> tuple[RewriteRule, ...]:
    """Return the substitutions that reduce a lower-case answer to its number.

    They strip a prefix such as "mse =", and a suffix that is `units` or any squared unit.
    """
    return (
        (r"(?:\.\.\.|…|\.$)(?= |$)", ""),
        *build_unit_removals(units),
        (r"^.*(?:[=≈≃~]|[a-z]:| is )|^(?:mse|about|approx(?:\.|imately)?|roughly)", ""),
        (r"^ *(?:about )?[$£€]? *| +$", ""),
        (r"[−–]", "-"),
        *((f" ?{sign}", f" {fraction}") for sign, fraction in VULGAR_FRACTIONS.items()),
        (r" ?[/÷⁄] ?", "/"),  # noqa: RUF001
        (r"^([-+]?) ", "$1"),
        *((superscript, f"^{plain}") for superscript, plain in _SUPERSCRIPTS.items()),
        (r"(?<=\^[-\d])\^", ""),
        (r" ?[x×*] ?10 ?(?:\^|\*\*) ?\(?([-+]?\d+)\)?", "e$1"),
        (r"(\d)[ '’](?=\d{3}(?![\d/]))", "$1"),
    )


# A comma is a thousands separator or a decimal separator; in 21,333 it can be either.
# Each rule is a pattern for the text, and the replacement for its commas.
_COMMA_RULES = (
    (r"^[^,]*$", ""),
    (r"^[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?(?:/\d+)?$", ""),
    (r"^[-+]?\d+,\d+(?:e[-+]?\d+|/\d+)?$", "."),
)


@dataclass(frozen=True)
class MarkingResult:
    """A verdict with its feedback `lines`. It is truthy only if the verdict is "right"."""

    verdict: AnswerVerdict
    lines: tuple[str, ...]

    @property
    def is_right(self) -> bool:
        """Whether the verdict is "right"; false for "nearly"."""
        return self.verdict == "right"

    def __bool__(self) -> bool:
        return self.is_right

    def __str__(self) -> str:
        return "\n".join(self.lines)


@dataclass(frozen=True)
class CandidateValue:
    """A value that a student may enter, with its absolute `tolerance` and its feedback."""

    value: float
    tolerance: float
    lines: tuple[str, ...]  # {answer} is a placeholder for the input


@dataclass(frozen=True)
class MatchTier:
    """A group of candidates that have the same verdict.

    Attributes:
        verdict: The verdict if any of the candidates matches.
        candidates: The values to compare the answer with.
        pattern: A regex that the number's text must match.
        last_digit_tolerance: Additional tolerance, in units of the answer's last digit.
        leading_lines: Feedback that precedes that of the candidates.
        ambiguity_lines: Feedback that follows `leading_lines` if several candidates match.
    """

    verdict: AnswerVerdict
    candidates: tuple[CandidateValue, ...]
    pattern: str = ANY_PATTERN
    last_digit_tolerance: float = 0.0
    leading_lines: tuple[str, ...] = ()
    ambiguity_lines: tuple[str, ...] = ()


@dataclass(frozen=True)
class AnswerKey:
    """The JSON-serialisable rules for marking the answers to one question."""

    text_answers: tuple[tuple[str, MarkingResult], ...] = ()  # answers that are not numbers
    tiers: tuple[MatchTier, ...] = ()
    no_match_result: MarkingResult = MarkingResult("wrong", ("Wrong.",))
    unreadable_result: MarkingResult = MarkingResult(
        "unreadable", ("Type a number such as 7.25, or a fraction such as 26/3.",)
    )
    format_checks: tuple[tuple[str, MarkingResult], ...] = ()  # regexes for the lower-case answer
    any_units_pattern: str = ""  # matches an answer that has units
    unit_rules: tuple[UnitRule, ...] = ()
    wrong_units_result: MarkingResult | None = None  # None if the question has no units
    spelling_rules: tuple[RewriteRule, ...] = _SPELLING_RULES
    rewrite_rules: tuple[RewriteRule, ...] = ()
    comma_rules: tuple[RewriteRule, ...] = _COMMA_RULES
    number_pattern: str = field(default=_NUMBER_PATTERN, repr=False)


def _parse_numbers(key: AnswerKey, answer: str) -> list[tuple[str, float, float]]:
    """Return the text, value and last-digit unit of each number that `answer` can mean."""
    text, numbers = apply_substitutions(key.rewrite_rules, answer), []
    for pattern, comma_replacement in key.comma_rules:
        number_text = text.replace(",", comma_replacement)
        if re.search(pattern, text, re.ASCII) and (
            parts := re.match(key.number_pattern, number_text, re.A)
        ):
            sign, integer_part, digits, exponent, divisor = parts.groups("")
            if float(divisor or 1):
                value = float(integer_part or 0) + float(f"{digits}e{exponent or 0}") / float(
                    divisor or 1
                )
                unit = float(f"1e{int(exponent or 0) - len(digits.partition('.')[2])}")
                unit /= float(divisor or 1)
                numbers.append((number_text, -value if sign == "-" else value, unit))
    return [each for each in numbers if abs(each[1]) + each[2] < float("inf")]


def _match_tiers(key: AnswerKey, numbers: list[tuple[str, float, float]]) -> MarkingResult:
    for tier in key.tiers:
        matches = [
            candidate.lines
            for candidate in tier.candidates
            if any(
                re.search(tier.pattern, text)
                and abs(value - candidate.value)
                <= candidate.tolerance + tier.last_digit_tolerance * unit
                for text, value, unit in numbers
            )
        ]
        if matches:
            ambiguity_lines = tier.ambiguity_lines if len(set(matches)) > 1 else ()
            lines = dict.fromkeys(line for match in matches for line in match)
            return MarkingResult(tier.verdict, (*tier.leading_lines, *ambiguity_lines, *lines))
    return key.no_match_result if numbers else key.unreadable_result


def mark_answer(key: AnswerKey, answer: str) -> MarkingResult:
    """Return the result that `key` gives to `answer`. marking.js must implement the same steps."""
    answer = answer.strip()
    for text, result in key.text_answers:
        if text == answer:
            return result
    normalized = apply_substitutions(key.spelling_rules, answer.lower())

    def is_match(pattern: str) -> bool:
        return bool(re.search(pattern, normalized, re.ASCII))

    numbers = _parse_numbers(key, normalized)
    result = _match_tiers(key, numbers)
    if numbers and key.wrong_units_result is not None and is_match(key.any_units_pattern):
        factors = [factor for pattern, factor in key.unit_rules if is_match(pattern)]
        converted = [(text, value * x, unit * x) for text, value, unit in numbers for x in factors]
        converted_result = _match_tiers(key, converted) if factors else result
        has_wrong_units = result.is_right and not (factors and converted_result.is_right)
        result = key.wrong_units_result if has_wrong_units else converted_result
    if result.is_right:
        result = next((each for pattern, each in key.format_checks if is_match(pattern)), result)
    feedback = tuple(line.replace("{answer}", answer) for line in result.lines)
    return MarkingResult(result.verdict, feedback)

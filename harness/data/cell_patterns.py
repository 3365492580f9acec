"""Patterns for cells that resemble numbers, which must be neither converted nor read as labels."""

import re
import unicodedata

_CURRENCY_CODES = (
    "USD|EUR|GBP|JPY|CNY|RMB|INR|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|RUB|BRL|MXN|ZAR|KRW|SGD|"
    "HKD|TRY|IDR|NGN|KES|AED|Rs|Rp|RM|Ksh|kr|Kr|Fr|zł|Kč|Ft|lei|TL|руб|грн|円|元|원"  # noqa: RUF001
)
_CURRENCY = rf"[A-Z]{{0,3}}\$|(?:{_CURRENCY_CODES})\.?"
_AMOUNT = re.compile(
    rf"[-+−–(]?\s?(?P<before>{_CURRENCY})?\s?[-+−–(]?[.,]?\d[\d.,'’\s]*([eEdD][-+−]\d+)?"
    r"(?P<scale>[kKmMbB]n?)?\s?"
    rf"(?P<after>{_CURRENCY}|[%‰％])?\s?[)-]?"  # noqa: RUF001
)
_DOTTED_DATE = re.compile(r"\d{1,2}\.\d{1,2}\.(\d\d){1,2}|\d{4}\.\d\d\.\d\d")
_CLOCK = r"\d{1,3}:[0-5]\d(:[0-5]\d)?([.,]\d+)?\s?([ap]\.?m\.?|h|Z)?"
_DURATION = r"\d{1,6}\s?(d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?)"
# A time of day or a duration, such as 9:30 PM or 01:02:03.
TIME_PATTERN = re.compile(
    rf"-?(\d+ days?,? \+?)?{_CLOCK}([-+]\d\d:?\d\d)?"  # 9:30 PM; 2 days 02:00:00
    r"|(0?\d|1[0-2])([.][0-5]\d)?\s?[ap]\.?m\.?"  # 9 pm
    rf"|{_DURATION}(,?\s?{_DURATION})+|\d\d?h[0-5]\d"  # 2h 30m; 9h30
    r"|(?-i:P(\d+D)?T([\d.]+[HMS])+)",  # ISO 8601's PT2H30M
    re.IGNORECASE,
)
_DATE = r"\d{1,4}[-/. ]?(\d\d?|[^\W\d]{3,9})[-/.,]? ?\d{1,4}|[^\W\d]{3,9}\.? +\d\d?(,? \d{4})?"
# A date with a time of day, such as 2021-03-01 10:30 or Mar 1, 2021 9:30 AM.
TIMESTAMP_PATTERN = re.compile(
    rf"([^\W\d]{{2,9}},? )?({_DATE})(T|[,:_]? *(at )?)(?<!\d){_CLOCK}"
    r"( ?([-+]\d\d(:?\d\d)?|[A-Z]{3,5}|\d{4})){0,2}"  # a zone, or a year as in C's ctime
    r"|\d{8}T\d{6}Z?",
    re.IGNORECASE,
)
# A number and a short word, such as 5.5 mm.
UNIT_SUFFIX_PATTERN = re.compile(r"[-+−]?\d[\d.,]*\s?[^\d\s-]{1,8}")
# A number with a standard unit, which cannot be a label such as 5A.
KNOWN_UNIT_PATTERN = re.compile(
    r"[-+−]?\d[\d.,]*\s?([kcmµμn]?[gm]|[mµμ]?[lL]|lbs?|oz|in|ft|mi|°[CF]?|ms|sec|min|hr?|km/h|mph)"
)
# A number with an annotation, such as 2.5*, 2.5 ± 0.3, 2.5k or 5'11".
ANNOTATED_NUMBER_PATTERN = re.compile(
    r"['=~≈][-+−]?\d[\d.,]*"  # as a spreadsheet marks text or a formula; an estimate
    r"|[-+−]?\d[\d.,]*\s?([*†]+|(±|\+/-)\s?\d[\d.,]*|[×x*]\s?10\^[-+−]?\d+)"
    r"|\d+[.,]\d+\s?[kKMB]"
    r"|\d['′]\s?\d\d?[\"″]?"  # noqa: RUF001
)
# A placeholder for a missing measurement, such as a dot, a dash or <0.5.
PLACEHOLDER_PATTERN = re.compile(r"[\W_]+|n\.\s?[ad]\.?|missing|[<>≤≥]=?\s?[\d.,]+", re.IGNORECASE)
# A number with underscores between its thousands, such as 12_500.
UNDERSCORED_NUMBER_PATTERN = re.compile(r"[-+]?[1-9]\d{0,2}(_\d{3})+(\.[\d_]*)?", re.ASCII)


def is_amount(cell: str) -> bool:
    """Return whether `cell` is a currency amount, a percentage or a malformed number."""
    if UNDERSCORED_NUMBER_PATTERN.fullmatch(cell):
        return True
    if not cell.isascii():
        cell = "".join("$" if unicodedata.category(c) == "Sc" else c for c in cell)
    match = _AMOUNT.fullmatch(cell)
    if not match or _DOTTED_DATE.fullmatch(cell):
        return False
    # "$2M" is money, but "2B" may be a class and "5k" a race.
    return not match["scale"] or bool(match["before"] or match["after"])

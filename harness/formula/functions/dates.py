"""Dates, which a model uses as days since 1970."""

import calendar
import datetime
import re

import numpy as np

from harness.data.table import CategoricalColumn, NumericColumn
from harness.errors import quote_text
from harness.formula.coercion import require_numeric, require_string
from harness.formula.functions.registry import register_function
from harness.formula.tree import FormulaError

_EPOCH = datetime.date(1970, 1, 1).toordinal()
_MAX_DAY_COUNT = 30_000  # the year 2052, but 1982 in a spreadsheet
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
# R's conversion aliases. When parsing, its %D and %x put the year first.
_SYNONYMS = frozendict(
    {
        "F": "%Y-%m-%d",
        "D": "%y/%m/%d",
        "x": "%y/%m/%d",
        "c": "%a %b %d %H:%M:%S %Y",
        "T": "%H:%M:%S",
        "X": "%H:%M:%S",
        "R": "%H:%M",
        "r": "%I:%M:%S %p",
        "n": " ",
        "t": " ",
        "e": "%d",
        "k": "%H",
        "l": "%I",
        "h": "%b",
        "B": "%b",
        "A": "%a",
    }
)
# The pattern of each conversion. Its group captures the text passed to Python's strptime.
_FIELD_PATTERNS = frozendict(
    {
        **dict.fromkeys("CdHImMSUWy", r" *(\d\d?+)"),
        **dict.fromkeys("uw", r" *(\d)"),
        **{
            letter: f"(?i:(?=(...))(?:{'|'.join(f'{n}|{n[:3]}' for n in names.split())}))"
            for letter, names in (("b", _MONTHS), ("a", _WEEKDAYS))
        },
        "Y": r" *(\d{4})",  # R takes fewer digits too, and 21 is then the year 21
        "j": r" *(\d{1,3}+)",
        "OS": r" *(\d\d?+)(?:\.\d*)?",
        "p": "((?i:[ap]m))",
        "s": r"(\d+)",
        "z": r" *([-+]\d{4})",
    }
)
# A format determines a day if, for some tuple, it has one letter from each string.
_DATE_FIELD_SETS = [("Yy", "mb", "d"), ("Yy", "j"), ("Yy", "UW", "auw"), ("s",)]
_CONVERSION_PATTERN = re.compile(r"%(OS|[EO]?.)|(.)", re.DOTALL)


@register_function("as.Date")
def as_date(x: object, format: object = None) -> NumericColumn:
    """Return `x` as dates, from text in the `strptime` format `format` or from days since 1970.

    Raises `FormulaError` for a value that R would convert to NA or to the wrong year.
    """
    if not isinstance(x, CategoricalColumn):
        x = require_numeric(x)
        if x.kind == "logical" or (format is not None and x.kind != "date"):
            raise FormulaError(
                "as.Date() needs text, or a count of days alone", "write dates as text"
            )
        if x.kind != "date" and np.nanmax(np.abs(x.values), initial=0) > _MAX_DAY_COUNT:
            hint = "write dates as text, such as 2021-03-14"
            raise FormulaError(
                "as.Date() takes a number as days since 1970; these look like a spreadsheet's "
                "serial dates, or seconds",
                hint,
            )
        return NumericColumn(x.values, "date")
    labels = x.drop_unused_levels()
    if format is not None:
        pattern = require_string(format, "`format`")
    else:
        pattern = "%Y/%m/%d" if labels.levels and "/" in labels.levels[0][:6] else "%Y-%m-%d"
    regex, letters = _compile_format(pattern)
    days = []
    for text in labels.levels:
        match = regex.match(text)
        try:
            days.append(
                _compute_epoch_day(dict(zip(letters, match.groups() if match else (), strict=True)))
            )
        except ValueError, OverflowError:
            # Unlike R, which reads 01/02/2024 as the year 1, or drops the row.
            hint = 'write dates as 2021-03-14, or give their format, as in as.Date(day, "%d/%m/%Y")'
            raise FormulaError(
                f"{quote_text(text)} is not a date written as {pattern}", hint
            ) from None
    return NumericColumn(np.array([*days, np.nan])[labels.codes], "date")


def _compile_format(pattern: str) -> tuple[re.Pattern[str], list[str]]:
    """Return a regular expression for R's format `pattern`, and each group's conversion letter."""
    fragments, letters = [], []
    expanded = _CONVERSION_PATTERN.sub(lambda m: _SYNONYMS.get((m[1] or "")[-1:], m[0]), pattern)
    for conversion, literal in _CONVERSION_PATTERN.findall(expanded):
        if literal or conversion == "%":
            fragments.append(r"\s*+" if literal.isspace() else re.escape(literal or "%"))
        elif field := _FIELD_PATTERNS.get(conversion, _FIELD_PATTERNS.get(conversion[-1])):
            fragments.append(field)
            letters.append(conversion[-1])
        else:
            raise FormulaError(
                f"R cannot read a date by %{conversion}", "see ?strptime for formats"
            )
    present_letters = set(letters)
    has_day = any(
        all(present_letters & set(choice) for choice in field_set) for field_set in _DATE_FIELD_SETS
    )
    if not has_day:
        message = (
            f"the format {quote_text(pattern)} lacks the year, month or day, "
            "so R gives NA or uses today's"
        )
        raise FormulaError(message, "write whole dates in the data, such as 2021-03-01")
    # As R does, ignore trailing text, unless that truncates a number, as %y would on 2021.
    return re.compile("".join(fragments) + r"(?!(?<=\d)\d)", re.ASCII), letters


def _compute_epoch_day(fields: dict[str, str]) -> int:
    """Return the UTC day since 1970 for `fields`, the matched text by conversion letter."""
    if "s" in fields:
        return int(fields["s"]) // 86_400
    if "y" in fields:
        year = int(fields.pop("y"))
        fields["Y"] = str(100 * int(fields.get("C", 19 if year > 68 else 20)) + year)
    fields.pop("C", None)
    if is_end_of_day := fields.get("H") == "24":
        fields["H"] = "0"
    timestamp = datetime.datetime.strptime(" ".join(fields.values()), "%" + " %".join(fields))
    if "W" in fields and timestamp.weekday() == calendar.SUNDAY:
        timestamp -= datetime.timedelta(weeks=1)  # R puts Sunday before the week's Monday
    timestamp -= timestamp.utcoffset() or datetime.timedelta()
    return timestamp.toordinal() - _EPOCH + is_end_of_day

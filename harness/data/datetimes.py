"""Dates and times in R's units: a Date counts days from 1970, and a POSIXct counts seconds."""

import datetime
from dataclasses import dataclass

import numpy as np

from harness.data.table import Column, FloatArray, NumericColumn

SECONDS_PER_DAY = 86_400
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


@dataclass(frozen=True, slots=True, eq=False)
class TimestampColumn(NumericColumn):
    """Seconds from 1970. Formulas treat it as numbers; `align_time_unit` needs the type."""


def to_seconds(value: datetime.date | datetime.time | datetime.timedelta) -> float:
    """Return `value` in seconds: from 1970 for a date, and from midnight for a time of day.

    A date with no time zone is in UTC.
    """
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(_EPOCH, value.replace(tzinfo=None))
    elif not isinstance(value, datetime.datetime):
        value = datetime.datetime.combine(value, datetime.time())
    return (value.replace(tzinfo=value.tzinfo or datetime.UTC) - _EPOCH).total_seconds()


def infer_datetime_column(seconds: FloatArray) -> NumericColumn:
    """Return `seconds` from 1970 as dates, or as timestamps if any has a time of day."""
    has_times = (seconds % SECONDS_PER_DAY > 0).any()
    return (
        TimestampColumn(seconds) if has_times else NumericColumn(seconds / SECONDS_PER_DAY, "date")
    )


def align_time_unit(column: Column, training_column: object) -> Column:
    """Return the dates or timestamps in `column` in the unit of `training_column`."""
    if (
        isinstance(training_column, TimestampColumn)
        and isinstance(column, NumericColumn)
        and column.kind == "date"
    ):
        return TimestampColumn(column.values * SECONDS_PER_DAY)
    if (
        isinstance(column, TimestampColumn)
        and isinstance(training_column, NumericColumn)
        and training_column.kind == "date"
    ):
        return NumericColumn(np.asarray(column.values / SECONDS_PER_DAY), "date")
    return column

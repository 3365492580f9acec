"""Python lists and records give the same columns as the DataFrame of their values."""

import math
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from harness.casefile.reader import build_case
from harness.data.codec import column_to_json


def read_column(data):
    return column_to_json(
        build_case({"data": data, "formula": "y ~ x"}).models[""].data.columns["x"]
    )


@pytest.mark.parametrize("marker", [None, math.nan, np.float32("nan"), pd.NA, pd.NaT])
@pytest.mark.parametrize(
    ("labels", "expected"), [(["a", "b"], ["a", "b", None]), ([True, False], [1, 0, None])]
)
def test_missing_marker_among_labels_is_missing(labels, expected, marker):
    values = [*labels, marker]
    for data in ({"x": values, "y": [1, 2, 3]}, [{"x": value, "y": 1} for value in values]):
        assert read_column(data)["values"] == expected


@pytest.mark.parametrize(
    "values",
    [
        [date(2020, 1, 1), None, date(2020, 3, 9)],
        [datetime(2020, 1, 1, 5), datetime(2020, 1, 2), pd.NaT],
        [timedelta(days=1), timedelta(hours=3), None],
        [np.timedelta64(1, "D"), np.timedelta64("NaT", "D"), np.timedelta64(9, "D")],
        [np.datetime64("2020-01-01"), np.datetime64("2020-02-01"), np.datetime64("2021-01-01")],
    ],
)
def test_times_are_read_as_in_a_data_frame(values):
    expected = read_column(pd.DataFrame({"x": values, "y": [1, 2, 3]}))
    assert expected["kind"] in ("date", "number")
    assert read_column({"x": values, "y": [1, 2, 3]}) == expected
    assert read_column([{"x": value, "y": 1} for value in values]) == expected

"""Parquet, R and Stata files, whose columns come with types."""

import datetime
import decimal
import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from harness import limits
from harness.casefile.reader import build_case
from harness.errors import InvalidInputError

from support import evaluate_in_r, get_engine_values, get_invalid_case_message, verify_with_live_r

EXTREME_DATES = [datetime.date(1500, 1, 1), datetime.date(9999, 12, 31), None]
EXTREME_DAY_COUNTS = np.array([-171664, 2932896, np.nan])


def read_table(data, formula="y ~ x", **keys):
    return build_case({"data": data, "formula": formula, **keys}).models[""].data


@pytest.fixture
def round_trip_parquet(tmp_path):
    def read_column(array):
        parquet.write_table(pa.table({"y": [1.0, 2, 4], "x": array}), tmp_path / "a.parquet")
        return read_table(tmp_path / "a.parquet").get_column("x")

    return read_column


@pytest.mark.parametrize(
    ("array", "values", "kind"),
    [
        (pa.array(EXTREME_DATES), EXTREME_DAY_COUNTS, "date"),
        (pa.array(EXTREME_DATES).cast(pa.timestamp("us")), EXTREME_DAY_COUNTS * 86400, "number"),
        (pa.array([0, 86400, None], pa.timestamp("s", "Asia/Tokyo")), [0, 86400, np.nan], "number"),
        (pa.array([1500, 0, None], pa.time32("ms")), [1.5, 0, np.nan], "number"),
        (pa.array([1500, 0, None], pa.duration("ms")), [1.5, 0, np.nan], "number"),
        (pa.array([decimal.Decimal("1.10"), None, 2]), [1.1, np.nan, 2], "number"),
        (pa.array([True, None, False]), [1, np.nan, 0], "logical"),
        (pa.nulls(3), [np.nan] * 3, "number"),
    ],
    ids=lambda each: str(getattr(each, "type", "")),
)
def test_parquet_numbers_and_times_have_r_values(round_trip_parquet, array, values, kind):
    column = round_trip_parquet(array)
    np.testing.assert_array_equal(column.values, values)
    assert column.kind == kind


def test_parquet_integers_of_up_to_32_bits_are_r_integers(round_trip_parquet):
    for kind, expected in [(pa.int8(), True), (pa.int32(), True), (pa.int64(), False)]:
        assert round_trip_parquet(pa.array([1, None, 3], kind)).is_integer == expected
    assert not round_trip_parquet(pa.array([1, 2, 2**31], pa.uint32())).is_integer


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
def test_arrow_strings_are_labels(round_trip_parquet, kind):
    array = pa.array(["b", None, "a"], kind)
    frame = pa.table({"x": array}).to_pandas(types_mapper=pd.ArrowDtype)
    for column in (round_trip_parquet(array), read_table(frame).get_column("x")):
        assert column.to_strings() == ["b", None, "a"]


@pytest.mark.parametrize(
    "cells", [[[1], [2], [1]], [[1, 2], [3, 4], None], [b"a", b"b", b"a"], [{"a": 1}] * 3]
)
def test_lists_and_bytes_are_not_labels(round_trip_parquet, cells):
    with pytest.raises(InvalidInputError, match=r"'x' has .* in each cell"):
        round_trip_parquet(pa.array(cells))
    with pytest.raises(InvalidInputError, match=r"'x' has .* in each cell"):
        read_table(pd.DataFrame({"x": cells})).get_column("x")


@pytest.mark.live_r
def test_dates_outside_the_nanosecond_range_are_read():
    for dates in (EXTREME_DATES, np.array(EXTREME_DATES, "datetime64[s]")):
        column = read_table(pd.DataFrame({"x": dates})).get_column("x")
        np.testing.assert_array_equal(column.values, EXTREME_DAY_COUNTS)
    days = [datetime.date(year, 1, 1) for year in (1500, 1700, 2000, 9999)]
    frame = pd.DataFrame({"y": [1.0, 3, 2, 7], "x": days})
    assert verify_with_live_r(data=frame, formula="y ~ x").verdict == "agree"


@pytest.mark.parametrize("index", [pd.Index([3, 9, 4], name="x"), pd.RangeIndex(3, 6, name="x")])
def test_a_named_index_is_a_column(tmp_path, index):
    frame = pd.DataFrame({"y": [1.0, 2, 4]}, index=index)
    frame.to_parquet(tmp_path / "a.parquet")
    for data in (frame, tmp_path / "a.parquet"):
        assert read_table(data).get_column("x").values.tolist() == list(index)


@pytest.fixture(scope="module")
def r_files_directory(tmp_path_factory):
    """Return a directory of files that R wrote."""
    directory = tmp_path_factory.mktemp("saved")
    code = """
        at <- function(name) file.path(directory, name)
        d <- data.frame(
          y = c(1.5, 2, NA, 4), x = 1:4, n = c(5L, NA, -99L, 2L), b = c(TRUE, NA, FALSE, TRUE),
          g = factor(c("z", "a", NA, "z"), c("z", "unused", "a")),
          o = ordered(c("lo", "hi", "lo", "hi"), c("lo", "hi")),
          s = c("\\u00e9", NA, "NA", iconv("\\u00fc", "UTF-8", "latin1")),
          day = as.Date(c("1500-01-01", "9999-12-31", NA, "1970-01-02")),
          time = as.POSIXct("1970-01-02", tz = "UTC") + 86400 * 0:3
        )
        d$items <- list(1, 2, 3, 4:5)
        d$wide <- matrix(1:8, 4)
        saveRDS(d, at("gzip.rds"))
        saveRDS(d, at("xz.RDS"), compress = "xz", version = 2)
        saveRDS(d, at("text.rds"), ascii = TRUE, compress = FALSE)
        other <- data.frame(u = 1:2)
        again <- d[1:2, ]
        helper <- function(x) stop("never run")
        fit <- lm(dist ~ speed, datasets::cars)
        save(other, helper, d, fit, file = at("one.RData"), compress = "bzip2")
        save(d, again, helper, file = at("two.rda"))
        saveRDS(1:3, at("vector.rds"))
        saveRDS(list2DF(list(x = 1:2e9)), at("sequence.rds"))
        saveRDS(data.frame(x = rep("a", 2e6)), at("strings.rds"), compress = FALSE)
        w <- datasets::warpbreaks
        contrasts(w$tension) <- contr.sum(3)
        contrasts(w$wool) <- "contr.helmert"
        saveRDS(w, at("contrasts.rds"))
        1
        """
    evaluate_in_r(code, directory=str(directory))
    return directory


@pytest.mark.live_r
@pytest.mark.parametrize("name", ["gzip.rds", "xz.RDS", "text.rds", "one.RData", "two.rda#d"])
def test_r_files_keep_their_types(r_files_directory, name):
    table = read_table(r_files_directory / name, na=-99)
    numbers = {
        "y": ([1.5, 2, np.nan, 4], "number", False),
        "x": ([1, 2, 3, 4], "number", True),
        "n": ([5, np.nan, np.nan, 2], "number", True),
        "b": ([1, np.nan, 0, 1], "logical", False),
        "day": ([*EXTREME_DAY_COUNTS, 1], "date", False),
        "time": ([86400, 172800, 259200, 345600], "number", False),
    }
    for key, expected in numbers.items():
        column = table.get_column(key)
        np.testing.assert_equal((column.values.tolist(), column.kind, column.is_integer), expected)
    g, o, s = map(table.get_column, "gos")
    assert (g.levels, g.to_strings(), g.is_ordered) == (
        ("z", "unused", "a"),
        ["z", "a", None, "z"],
        False,
    )
    assert (o.levels, o.is_ordered) == (("lo", "hi"), True)
    assert s.to_strings() == ["é", None, "NA", "ü"]
    assert table.columns.keys() - table.get_valid_columns().keys() == {"items", "wide"}


@pytest.mark.live_r
def test_saved_contrasts_are_refused_unless_declared(r_files_directory):
    path, formula = r_files_directory / "contrasts.rds", "breaks ~ wool + tension"
    assert "its own contrasts" in get_invalid_case_message(
        verify_with_live_r(data=path, formula=formula)
    )
    factors = {"wool": {"contrasts": "helmert"}, "tension": {"contrasts": "sum"}}
    result = verify_with_live_r(data=path, formula=formula, factors=factors)
    assert result.verdict == "agree"
    expected = evaluate_in_r("coef(lm(breaks ~ wool + tension, readRDS(path)))", path=str(path))
    assert list(get_engine_values(result)["coefficients"].values()) == pytest.approx(expected)


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("two.rda", "several data frames"),
        ("two.rda#agian", "did you mean 'again'"),
        ("two.rda#helper", "'helper' is not a data frame"),
        ("vector.rds", "holds no data frame"),
        ("sequence.rds", "too many bytes"),
        ("strings.rds", "too many strings"),
    ],
)
def test_invalid_r_file_is_refused_with_the_cause(r_files_directory, name, phrase):
    with pytest.raises(InvalidInputError, match=phrase):
        read_table(r_files_directory / name)


def test_r_file_is_decompressed_only_up_to_the_limit(write, monkeypatch):
    monkeypatch.setattr(
        limits, "MAX_DECOMPRESSED_BYTES", limits.MAX_DECOMPRESSED_BYTES._replace(maximum=1000)
    )
    with pytest.raises(InvalidInputError, match=r"too many bytes in a decompressed .* file: 1,001"):
        read_table(write("a.rds", gzip.compress(bytes(100_000))))


@pytest.mark.parametrize(
    "name", ["a.rds", "a.RData", "a.dta", "a.sav", "a.xpt", "a.sas7bdat", "a.feather"]
)
@pytest.mark.parametrize("content", [b"", b"y,x\n1,2\n", b"\x1f\x8b\x08"])
def test_corrupt_file_is_refused(write, name, content):
    with pytest.raises(InvalidInputError, match="cannot read it as"):
        read_table(write(name, content))


def test_stata_variables_keep_their_types(tmp_path):
    days = pd.to_datetime(["1970-01-02", None, "1970-03-01"])
    frame = pd.DataFrame(
        {
            "y": [1.0, np.nan, 4],
            "x": pd.array([1, None, 3], "Int32"),
            "g": pd.Categorical(["z", None, "a"], ["z", "a"]),
            "partly": [1, 2, 9],
            "twice": [1, 2, 1],
            "s": ["é", "", "b"],
            **dict.fromkeys(["day", "time", "month"], days),
        }
    )
    frame.to_stata(
        tmp_path / "a.dta",
        write_index=False,
        version=118,
        convert_dates={"day": "td", "time": "tc", "month": "tm"},
        value_labels={"partly": {9: "refused"}, "twice": {1: "same", 2: "same"}},
    )
    table = read_table(tmp_path / "a.dta", na=9)
    numbers = {
        "y": ([1, np.nan, 4], "number", False),
        "x": ([1, np.nan, 3], "number", True),
        "partly": ([1, 2, np.nan], "number", True),
        "day": ([1, np.nan, 59], "date", False),
        "time": ([86400, np.nan, 59 * 86400], "number", False),
        "month": ([120, np.nan, 122], "number", False),
    }
    for key, expected in numbers.items():
        column = table.get_column(key)
        np.testing.assert_equal((column.values.tolist(), column.kind, column.is_integer), expected)
    g = table.get_column("g")
    assert (g.levels, g.to_strings(), g.is_ordered) == (("z", "a"), ["z", None, "a"], False)
    assert table.get_column("s").to_strings() == ["é", None, "b"]
    assert table.get_column("twice").to_strings() == ["same"] * 3

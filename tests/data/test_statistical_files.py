"""SPSS, SAS, Stata and Feather files, and haven's declared missing values."""

import datetime
from compression import zstd
from functools import partial

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from harness import limits
from harness.casefile.reader import build_case
from harness.errors import InvalidInputError

from support import evaluate_in_r, get_engine_values, verify_with_live_r

WRITERS = {
    "sav": pyreadstat.write_sav,
    "zsav": partial(pyreadstat.write_sav, compress=True),
    "dta": pyreadstat.write_dta,
    "xpt": pyreadstat.write_xport,
    "sas7bdat": pyreadstat.write_sas7bdat,
    "feather": lambda frame, path: frame.to_feather(path, compression="zstd"),
}


def read_table(data, **keys):
    return build_case({"data": data, "formula": "y ~ x", **keys}).models[""].data


@pytest.mark.parametrize("suffix", WRITERS)
def test_columns_keep_their_types(tmp_path, suffix):
    frame = pd.DataFrame(
        {
            "Y": [1.5, np.nan, 4],
            "x": [2.0, -99, 7],
            "s": ["é", None, "b"],
            "day": [datetime.date(1970, 1, 2), None, datetime.date(1950, 1, 1)],
            "time": pd.to_datetime(["1970-01-02 00:00:30", None, "1970-01-01 00:00:00"]),
        }
    )
    WRITERS[suffix](frame, path := tmp_path / f"data.{suffix}")
    table = read_table(path, na=-99)
    expected = {
        "y": [1.5, np.nan, 4],
        "x": [2, np.nan, 7],
        "day": [1, np.nan, -7305],
        "time": [86430, np.nan, 0],
    }
    np.testing.assert_equal(
        {name: table.get_column(name).values.tolist() for name in expected}, expected
    )
    assert table.get_column("day").kind == "date"
    assert table.get_column("s").to_strings() == ["é", None, "b"]


@pytest.mark.parametrize("suffix", WRITERS)
def test_limit_applies_to_the_decompressed_size(tmp_path, monkeypatch, suffix):
    WRITERS[suffix](pd.DataFrame({"x": np.ones(50_000)}), path := tmp_path / f"data.{suffix}")
    name = "MAX_DATA_BYTES" if suffix == "feather" else "MAX_DECOMPRESSED_BYTES"
    monkeypatch.setattr(limits, name, getattr(limits, name)._replace(maximum=100_000))
    with pytest.raises(InvalidInputError, match="too many bytes"):
        read_table(path)


def test_spss_user_missing_values_and_labels_are_applied(tmp_path):
    frame = pd.DataFrame({"x": [1.0, 97, 99, -1], "k": [2.0, 1, 9, 2], "s": ["a", "?", "b", "a"]})
    pyreadstat.write_sav(
        frame,
        path := tmp_path / "data.sav",
        missing_ranges={"x": [{"lo": 97, "hi": 99}, -1], "k": [9], "s": ["?"]},
        variable_value_labels={"x": {99: "refused"}, "k": {1: "yes", 2: "no", 9: "refused"}},
    )
    table = read_table(path)
    np.testing.assert_array_equal(table.get_column("x").values, [1, np.nan, np.nan, np.nan])
    assert table.get_column("k").levels == ("yes", "no")
    assert table.get_column("k").to_strings() == ["no", "yes", None, "no"]
    assert table.get_column("s").to_strings() == ["a", None, "b", "a"]


@pytest.mark.parametrize(("suffix", "tag"), [("dta", "a"), ("sas7bdat", "A")])
def test_tagged_missing_values_are_missing(tmp_path, suffix, tag):
    frame = pd.DataFrame({"x": [1.5, tag, 3.0]})
    WRITERS[suffix](frame, path := tmp_path / f"data.{suffix}", missing_user_values={"x": [tag]})
    np.testing.assert_array_equal(read_table(path).get_column("x").values, [1.5, np.nan, 3])


def test_transport_file_in_a_code_page_needs_encoding(tmp_path):
    pyreadstat.write_xport(pd.DataFrame({"x": ["Lodz", "a"]}), path := tmp_path / "data.xpt")
    path.write_bytes(path.read_bytes().replace(b"Lodz", "Łódź".encode("cp1250")))
    with pytest.raises(InvalidInputError, match="set `encoding`"):
        read_table(path)
    table = read_table(path, encoding="cp1250")
    assert table.get_column("x").to_strings() == ["Łódź", "a"]
    assert table.notes == ("data.xpt was read as cp1250",)


@pytest.mark.live_r
def test_haven_declared_missing_values_are_missing_in_a_zstd_rds_file(tmp_path):
    code = """
        labelled <- function(x, ...) {
          structure(x, ..., class = c("haven_labelled_spss", "haven_labelled", typeof(x)))
        }
        tagged_na <- readBin(as.raw(c(0xa2, 7, 0, 0, 0x61, 0, 0xf0, 0x7f)), 0, endian = "little")
        saveRDS(list2DF(list(
          y = c(1, 3, 2, 5, 4),
          x = labelled(c(23, 999, 41, 52, 30), na_values = c(998, 999)),
          range = labelled(c(1L, 97L, 99L, -1L, 96L), na_values = -1L, na_range = c(97, Inf)),
          text = labelled(c("a", "?", "b", "a", "b"), na_values = "?"),
          tagged = labelled(c(1, tagged_na, 2, 3, 4))
        )), path, compress = FALSE)
        coef(lm(c(1, 2, 5, 4) ~ c(23, 41, 52, 30)))
        """
    expected = evaluate_in_r(code, path=str(path := tmp_path / "data.rds"))
    path.write_bytes(zstd.compress(path.read_bytes()))
    coefficients = get_engine_values(verify_with_live_r(data=path, formula="y ~ x"))["coefficients"]
    assert list(coefficients.values()) == pytest.approx(expected)
    table = read_table(path)
    np.testing.assert_array_equal(table.get_column("range").values, [1, np.nan, np.nan, np.nan, 96])
    np.testing.assert_array_equal(table.get_column("tagged").values, [1, np.nan, 2, 3, 4])
    assert table.get_column("text").to_strings() == ["a", None, "b", "a", "b"]


@pytest.mark.live_r
def test_na_names_the_label_of_a_code_in_a_numeric_variable(tmp_path):
    pyreadstat.write_sav(
        pd.DataFrame({"x": [1.0, 99, 3]}),
        sav_path := tmp_path / "data.sav",
        variable_value_labels={"x": {99: "refused"}},
    )
    code = """
        x <- structure(c(1, 99, 3), labels = c(refused = 99), class = "haven_labelled")
        saveRDS(list2DF(list(x = x)), path)
        1
        """
    evaluate_in_r(code, path=str(rds_path := tmp_path / "data.rds"))
    for path in (sav_path, rds_path):
        column = read_table(path, na="refused").get_column("x")
        np.testing.assert_array_equal(column.values, [1, np.nan, 3])

"""A column of `test` or `predict` has the type of the training column."""

import datetime

import openpyxl
import pandas as pd
import pytest

from harness.casefile.reader import build_case, read_case

Y = [4.1, 5.9, 5.2, 8.8, 7.4, 3.3, 6.1, 9.0]
LABELS = ["True", "true", "T", "1", "01", "1.50", "1e3", "2020_01", "2020-01-01", "NaN", "5%"]


def build_training_data(label):
    return pd.DataFrame({"y": Y, "g": [label, "b", "c", "d"] * 2})


def read_new_labels(label, new_rows, key="predict", **keys):
    keys |= {"data": build_training_data(label), "formula": "y ~ g", key: new_rows}
    return getattr(build_case(keys).models[""], key).get_column("g").to_strings()


@pytest.mark.parametrize("label", LABELS)
@pytest.mark.parametrize("factors", ["", "factors: [g]"])
@pytest.mark.parametrize(
    "new_rows", ["{y: [1], g: [%s]}", "[{y: 1, g: %s}]", "|\n  y,g\n  1,%s", "new.csv"]
)
def test_lone_label_keeps_its_spelling(write, label, factors, new_rows):
    write("data.csv", build_training_data(label).to_csv(index=False))
    write("new.csv", f"y,g\n1,{label}\n")
    rows = new_rows.replace("%s", label)
    text = f"data: data.csv\nformula: y ~ g\n{factors}\ntest: {rows}\npredict: {rows}\n"
    model = read_case(write("case.yaml", text)).models[""]
    for table in (model.test, model.predict):
        assert table.get_column("g").to_strings() == [label]


def test_large_file_keeps_the_spelling_of_a_label(write):
    path = write("new.csv", "y,g\n" + "1.2345,01\n2.5432,01\n" * 60_000)
    assert read_new_labels("01", path, "test") == ["01"] * 120_000


@pytest.mark.parametrize(
    ("label", "value"), [("True", True), ("7", 7), ("2020-01-01", datetime.date(2020, 1, 1))]
)
def test_typed_value_names_a_training_label(tmp_path, label, value):
    frame, workbook = pd.DataFrame({"g": [value]}), openpyxl.Workbook()
    frame.to_parquet(tmp_path / "new.parquet")
    for row in (["x", "g"], [1, value]):
        workbook.active.append(row)
    workbook.save(tmp_path / "new.xlsx")
    for new_rows in (frame, {"g": [value]}, tmp_path / "new.parquet", tmp_path / "new.xlsx"):
        assert read_new_labels(label, new_rows) == [label]


@pytest.mark.parametrize(
    ("label", "cells", "expected"),
    [
        ("1", ["1.0", "01", "NaN"], ["1", "1", None]),
        ("TRUE", ["true"], ["TRUE"]),
        ("True", ["True", "False"], ["True", "False"]),
        ("1.10", ["1.10", "1.1"], ["1.10", "1.1"]),
        ("a", ["a", "N/A"], ["a", "N/A"]),
    ],
)
def test_other_spelling_names_a_level_only_by_its_value(label, cells, expected):
    text = "x,g\n" + "".join(f"1,{cell}\n" for cell in cells)
    assert read_new_labels(label, text, factors=["g"]) == expected


def test_value_that_two_levels_share_names_neither():
    data = {"y": Y, "g": ["1.1", "1.10"] * 4}
    case = build_case({"data": data, "formula": "y ~ g", "factors": "g", "predict": "g\n1.100\n"})
    assert case.models[""].predict.get_column("g").to_strings() == ["1.100"]


@pytest.mark.live_r
@pytest.mark.parametrize(
    "keys",
    [
        "g: [True, False, Maybe, True, False, Maybe, True, False]\npredict: {g: [True]}\n"
        "factors: {g: {levels: [True, False, Maybe]}}",
        "g: [T, F, T, F, F, T, T, F]\npredict: {g: [T]}",
        "g: [T, F, M, T, F, M, T, F]\npredict: {g: [T, F, NA]}",
    ],
)
def test_prediction_for_ambiguous_label_agrees_with_r(write, cli, keys):
    path = write("case.yaml", f"formula: y ~ g\ndata:\n  y: {Y}\n  {keys}\n")
    assert "1 agree" in cli("run", path).stdout

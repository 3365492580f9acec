"""Nothing that is plainly a number, an amount or a time becomes a factor, and gaps are gaps."""

import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.casefile.reader import build_case, read_case
from harness.casefile.writer import save_case
from harness.data.files import decode_source
from harness.errors import UNKNOWN_LOCATION, InvalidInputError

from support import evaluate_in_r, get_engine_values, get_invalid_case_message, verify_with_live_r

FAULTS_DIRECTORY = Path(__file__).parent / "faults"


def read_model(data, formula="y ~ x", **keys):
    return build_case({"data": data, "formula": formula, **keys}).models[""]


def read_x_column(data, **keys):
    return read_model(data, **keys).data.get_column("x")


def format_table(cells, separator=","):
    rows = (f"{i * i % 7}{separator}{cell}\n" for i, cell in enumerate(cells))
    return f"y{separator}x\n" + "".join(rows)


def write_workbook(path, cells):
    book = openpyxl.Workbook()
    for row in [("y", "x"), *((i * i % 7, cell) for i, cell in enumerate(cells))]:
        book.active.append(row)
    book.save(path)
    return path


@pytest.mark.live_r
@pytest.mark.parametrize("name", ["cp1252_unused.csv", "utf16.txt"])
def test_files_as_excel_saves_them_give_the_clean_fit(name):
    result = verify_with_live_r(data=FAULTS_DIRECTORY / name, formula="y ~ x")
    assert result.verdict == "agree"
    coefficients = list(get_engine_values(result)["coefficients"].values())
    assert coefficients == pytest.approx([2.801282, 1.339161], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("rupee_rep.csv", ":2: '₹100' in 'x'"),
        ("mostly_dot.csv", ":2: '.' in 'x'"),
        ("us_thousands_semi.csv", ":3: '1,037' in 'x' (row 2) could have a decimal mark or a"),
    ],
)
def test_error_names_the_invalid_cell(name, phrase):
    assert phrase in get_invalid_case_message(
        verify_with_live_r(data=FAULTS_DIRECTORY / name, formula="y ~ x")
    )


def test_spreadsheet_errors_are_missing():
    assert read_x_column(FAULTS_DIRECTORY / "label_na.csv").to_strings()[:3] == [None, "a", "b"]
    np.testing.assert_array_equal(
        read_x_column(FAULTS_DIRECTORY / "div0.csv").values, [np.nan, *range(11)]
    )
    errors = ["#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NV", "#WERT!", "#¡DIV/0!", "Err:502"]
    assert read_x_column(format_table([*errors, "#1", "#FFF"])).to_strings() == [None] * 8 + [
        "#1",
        "#FFF",
    ]


@pytest.mark.parametrize(
    "form",
    [
        *["₹{}", "{} ₽", "R$ {}", "-${}", "(${})", "{} zł", "Rs. {}", "USD {}", "{} kr", "${}M"],
        *["{}%", "{} ‰", "1:{}", "01:{}:00", "9:{} PM", "1.{}D+03"],
        *["2 days 02:{}:00", "2h {}m", "1 hr {} min", "9h{}", "PT{}M", "9.{} pm", "9:{}:00+01:00"],
    ],
)
def test_repeated_amounts_and_times_are_not_labels(form):
    text = format_table([form.format(n) for n in (10, 20, 30)] * 4)
    with pytest.raises(InvalidInputError, match=r"\(row 1\)"):
        read_x_column(text)
    assert len(read_x_column(text, factors=["x"]).levels) == 3


@pytest.mark.parametrize("placeholder", [".", "-", "?", "—", "n.a.", "<0.5", "ND", "####"])
def test_placeholders_among_numbers_are_refused_unless_listed_in_na(placeholder):
    text = format_table([placeholder] * 20 + [1.5, 2, 3, 4])
    with pytest.raises(InvalidInputError, match="is not a number"):
        read_x_column(text)
    np.testing.assert_array_equal(
        read_x_column(text, na=placeholder).values, [np.nan] * 20 + [1.5, 2, 3, 4]
    )


@pytest.mark.parametrize(
    "labels",
    [
        ["+", "-"],
        ["10 mg", "20 mg"],
        ["1A", "2B"],
        ["<18", "18-65", ">65"],
        ["none", "few", "many", "0"],
        ["2021-03-01", "2021-03-02"],
        ["1.3.2021", "2.3.2021"],
    ],
)
def test_number_like_labels_are_categorical(labels):
    assert read_x_column(format_table(labels * 4)).to_strings() == labels * 4


def test_repeated_measurements_are_not_labels():
    with pytest.raises(InvalidInputError, match="'60 kg'"):
        read_x_column(format_table([f"{n} kg" for n in range(60, 66)] * 4))
    assert len(read_x_column(format_table([f"{n}A" for n in range(6)] * 4)).levels) == 6


@pytest.mark.parametrize("form", ["{}.5*", "{}.5 ± 0.3", "{}.5k", "'{}.5", "{}x10^3", "5'{}"])
def test_decorated_numbers_are_not_labels(form):
    with pytest.raises(InvalidInputError, match="is not a number"):
        read_x_column(format_table([form.format(n) for n in range(1, 7)] * 4))


@pytest.mark.parametrize(
    "form",
    [
        *["2021-03-0{} 10:30", "2021-03-0{}T10:30:00.25Z", "2021-03-0{} 10:30:00+01:00"],
        *["3/{}/21 9:30 AM", "0{}.03.2021 10:30", "{} Mar 2021 10:30", "0{}MAR2021:10:30:00"],
        *["Mon Mar  {} 10:30:00 2021", "March {}, 2021 at 9:30 PM", "2021/03/0{} 00:00:00 UTC"],
        *["Mon, 0{} Mar 2021 10:30:00 GMT", "2021030{}T103000"],
    ],
)
def test_text_timestamps_do_not_become_a_factor(form):
    text = format_table([form.format(n) for n in (1, 2, 3)] * 3, "\t")
    assert "is a time written as text" in get_invalid_case_message(
        verify_with_live_r(data=text, formula="y ~ x")
    )


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("formula", "keys", "df"),
    [
        ("y ~ as.Date(x)", {}, 7),
        ("y ~ factor(x)", {}, 6),
        ("y ~ x", {"factors": ["x"]}, 6),
        ("y ~ . - x", {}, 8),
        ("y ~ 1", {"folds": "x"}, 8),
    ],
)
def test_text_timestamps_are_accepted_when_converted_or_unused(formula, keys, df):
    text = format_table([f"2021-03-0{n} 10:30" for n in (1, 2, 3)] * 3)
    assert (
        get_engine_values(verify_with_live_r(data=text, formula=formula, **keys))["df_residual"]
        == df
    )


@pytest.mark.parametrize("separator", [" ", "\t", ";"])
@pytest.mark.parametrize("names", [["15", "1", "29"], ["1962.25", "1962.5", "1963"]])
def test_numeric_row_names_are_not_a_column(separator, names):
    """As `write.table` saves a frame that was sorted, or a time series."""
    rows = ["y x", *(f'"{name}" {i * i} {i + 4}' for i, name in enumerate(names))]
    assert read_x_column("\n".join(rows).replace(" ", separator)).values.tolist() == [4, 5, 6]


def test_ambiguous_number_follows_the_decimal_mark_of_other_cells():
    assert read_x_column(format_table(["900", "1.037"])).values.tolist() == [900, 1.037]
    assert read_x_column(format_table(["900", "1,037", "2,5"], ";")).values.tolist() == [
        900,
        1.037,
        2.5,
    ]
    assert read_x_column(format_table(["900", "1,037", "2.5"], ";")).values.tolist() == [
        900,
        1037,
        2.5,
    ]
    with pytest.raises(InvalidInputError, match="thousands separator"):
        read_x_column(format_table(["900", "1.037"], "\t"))


def test_time_cells_count_seconds(tmp_path):
    assert read_x_column(FAULTS_DIRECTORY / "x_time.xlsx").values.tolist() == list(
        range(5400, 45001, 3600)
    )
    durations = [datetime.timedelta(hours=hours) for hours in (1, 30)]
    assert read_x_column(write_workbook(tmp_path / "a.xlsx", durations)).values.tolist() == [
        3600,
        108000,
    ]


def test_date_cells_count_days_and_refuse_text(tmp_path):
    days = [datetime.date(2021, 3, 1), datetime.date(9999, 12, 31), "?"]
    path = write_workbook(tmp_path / "a.xlsx", days)
    with pytest.raises(InvalidInputError, match=r"a.xlsx:4: '\?' in 'x'"):
        read_x_column(path)
    np.testing.assert_array_equal(read_x_column(path, na="?").values, [18687, 2932896, np.nan])


def test_new_rows_use_the_time_unit_of_the_training_data(tmp_path):
    data = write_workbook(tmp_path / "a.xlsx", [datetime.datetime(1970, 1, 2, h) for h in (0, 12)])
    test = write_workbook(tmp_path / "b.xlsx", [datetime.datetime(1970, 1, d) for d in (2, 3)])
    assert read_model(data, test=test).test.get_column("x").values.tolist() == [86400, 172800]
    assert read_model(test, test=data).test.get_column("x").values.tolist() == [1, 1.5]


def test_na_applies_to_every_form_of_table(tmp_path, write):
    frame = pd.DataFrame({"y": [1, 5, 2, 3], "x": [-99.0, 2.5, -99.9, 4]})
    frame.astype("float32").to_parquet(tmp_path / "a.parquet")
    forms = [
        format_table(["-99.0", "2.5", "?", "4"]),
        write("a.csv", format_table(["-99,00", "2,5", "?", "4"], ";")),
        write_workbook(tmp_path / "a.xlsx", [-99, 2.5, "?", 4]),
        tmp_path / "a.parquet",
        frame,
        {"y": [1, 5, 2, 3], "x": [-99, 2.5, "?", 4]},
    ]
    for data in forms:
        model = read_model(data, test=data, na=["?", -99, "-99.9"])
        for table in (model.data, model.test):
            np.testing.assert_array_equal(table.get_column("x").values, [np.nan, 2.5, np.nan, 4])
    assert read_x_column(format_table(["a", "unknown", "b"]), na="unknown").to_strings() == [
        "a",
        None,
        "b",
    ]


@pytest.mark.live_r
def test_integers_are_those_of_read_csv(write):
    columns = ["1 -2", "1 NA", "+1 007", "1.0 2", "1e3 2", "1 NaN", "2147483647 1", "2147483648 1"]
    for cells in columns:
        path = write("a.csv", format_table(cells.split()))
        expected = evaluate_in_r("as.numeric(is.integer(read.csv(path)$x))", path=str(path))
        assert read_x_column(path).is_integer == bool(expected[0]), cells


def test_lists_cells_and_saved_tables_are_doubles(tmp_path):
    columns = {"y": [1, 5], "x": [3, 4]}
    for data in (columns, pd.DataFrame(columns), write_workbook(tmp_path / "a.xlsx", [3, 4])):
        assert not read_x_column(data).is_integer
    keys = {"data": {"x": [2e5, 1.0] * 100_001}, "formula": "x ~ 1"}
    assert (
        not read_case(save_case(tmp_path / "a.yaml", keys))
        .models[""]
        .data.get_column("x")
        .is_integer
    )


def test_declared_levels_match_integers_and_doubles():
    factors = {"x": [200000, 100000]}
    for cells in (["100000", "200000"], ["100000.0", "2e5"]):
        assert read_x_column(format_table(cells), factors=factors).codes.tolist() == [1, 0]


WESTERN_WORDS = st.text("aZ5 éüñçßØÅ£€°µ½“”–", min_size=1, max_size=6)


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be"]
)
@given(word=WESTERN_WORDS, rows=st.sampled_from([1, 2, 40]))
def test_short_western_files_decode(encoding, word, rows):
    text = "g,y\r\n" + f"a{word},1\r\n" * rows
    content = text.encode(encoding)
    is_also_utf8 = encoding == "cp1252" and "\ufffd" not in content.decode(errors="replace")
    assert decode_source(content, UNKNOWN_LOCATION) == (content.decode() if is_also_utf8 else text)


@pytest.mark.parametrize(
    "data", ["{y: [1, 5], NAME: [3, 4]}", '{y: [1, 5], "NAME": [3, 4]}', "|\n y,NAME\n 1,3\n 5,4"]
)
def test_a_line_separator_in_a_name_ends_no_line(write, data):
    name = "a\u2028b"
    path = write("a.yaml", f"data: {data}\nformula: y ~ `NAME`\n".replace("NAME", name).encode())
    assert read_case(path).models[""].data.get_column(name).values.tolist() == [3, 4]


def test_a_case_file_is_decoded_as_a_data_file_is(write):
    text = "about: café €\ndata: {y: [1, 5]}\nformula: y ~ 1\n"
    for encoding in ("cp1252", "utf-16"):
        assert read_case(write("a.yaml", text.encode(encoding))).about == "café €"


@pytest.mark.live_r
def test_name_with_a_line_separator_is_escaped_as_in_r():
    data = {"y": [1, 3, 2, 5, 4], "a\u2028b": [1, 2, 3, 5, 8], "c\x1b\x85": list("uvuvv")}
    factors = {"c\x1b\x85": {"contrasts": "sum"}}
    for formula in ("y ~ .", "y ~ log(`a\u2028b`)"):
        assert verify_with_live_r(data=data, formula=formula, factors=factors).verdict == "agree"

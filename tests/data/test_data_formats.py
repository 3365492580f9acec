"""However a table is saved or typed, it gives the clean result or a message with the cause."""

import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.casefile.reader import build_case, read_case
from harness.casefile.writer import save_case, serialize_case
from harness.errors import InvalidInputError

from support import get_engine_values, get_invalid_case_message, verify_with_live_r

Y, X, G = [0.9, 1.1, 0.7, 1200.5], [5.5, 4.9, -6.8, 7.0], ["None", "b c", "None", "é"]
CLEAN = "y,x,g\n0.9,5.5,None\n1.1,4.9,b c\n0.7,-6.8,None\n1200.5,7,é\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
HEADER, *ROWS = CLEAN.splitlines()
EQUIVALENT_TEXTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "German thousands": GERMAN.replace("1200,5", "1.200,5"),
    "quoted thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": "Leaves, measured, 2020\n\n" + CLEAN,
    "padded title": "Leaves,,\n,,\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "trailing commas": "\n".join([HEADER, *(row + "," for row in ROWS)]),
    "spaces": CLEAN.replace(",", " , "),
    "header case": CLEAN.replace("y,x,g", "Y,X,G"),
    "combining accent": CLEAN.replace("é", "e\u0301"),
    "minus sign": CLEAN.replace("-", "−"),
    "write.csv": "\n".join(['"",' + HEADER, *(f'"{i}",{row}' for i, row in enumerate(ROWS, 1))]),
    "write.table": "\n".join([HEADER, *(f'"{i}",{row}' for i, row in enumerate(ROWS, 1))]),
    "printed": CLEAN.replace("b c", '"b c"').replace(",", "   "),
    "Markdown": "\n".join(f"| {r.replace(',', ' | ')} |" for r in [HEADER, "---,--:,---", *ROWS]),
}
REFUSED_TEXTS = {
    "data.csv:3: '4.9?'": CLEAN.replace("4.9", "4.9?"),
    "data.csv:3: this row has 4 cells": CLEAN.replace("4.9", "4,9"),
    "data.csv:3: this row has 2 cells": CLEAN.replace("4.9,", ""),
    "summary": CLEAN + "1203.2,10.6,Total\n",
    "letter case": CLEAN.replace("None", "none", 1),
    "two columns are named 'x'": CLEAN.replace(",g", ",x"),
    "data.csv:3: this line holds a NUL": CLEAN.replace("b c", "b\0c"),
    "no header": "1,2\n3,4\n5,7\n",
    "no data": "y,x,g\n",
    "decimal mark or a thousands": "y;x;g\n1.200;1;a\n2.300;2;b\n950;4;a\n",
    "'1.5 mm'": "y,x,g\n" + "".join(f"{i},{i}.5 mm,a\n" for i in range(1, 7)),
    "never closed": CLEAN.replace("b c", '"b c'),
}


def read_table(data, formula="y ~ x + g", **keys):
    return build_case({"data": data, "formula": formula, **keys}).models[""].data


def assert_clean(table, repeats=1):
    assert list(table.columns) == ["y", "x", "g"]
    assert table.get_column("y").values.tolist() == Y * repeats
    assert table.get_column("x").values.tolist() == X * repeats
    assert table.get_column("g").to_strings() == G * repeats


@pytest.mark.parametrize("text", EQUIVALENT_TEXTS.values(), ids=EQUIVALENT_TEXTS)
def test_text_file_variant_gives_the_clean_table(write, text):
    assert_clean(read_table(write("data.csv", text.encode())))


@pytest.mark.parametrize("form", ["clean", "tabs", "decimal commas", "printed", "Markdown"])
def test_pasted_table_variant_gives_the_clean_table(form):
    assert_clean(read_table(EQUIVALENT_TEXTS[form]))


SIMILAR_LABELS = {"y": [1, 2, 4, 3], "x": [1, 2, 3, 5], "g": ["a", "A", "b", "a"]}


@pytest.mark.parametrize(
    "data",
    [
        SIMILAR_LABELS,
        pd.DataFrame(SIMILAR_LABELS),
        pd.DataFrame(SIMILAR_LABELS).to_dict("records"),
    ],
    ids=["columns", "frame", "rows"],
)
def test_similar_inline_labels_are_separate_levels_with_a_warning(data):
    table = read_table(data)
    assert table.get_column("g").levels == ("a", "A", "b")
    (note,) = table.notes
    assert note.startswith("warning: 'a' and 'A' in 'g' differ only in letter case")
    assert read_table(data, factors=["g"]).notes == read_table(data, "y ~ x").notes == ()


@pytest.mark.parametrize("phrase", REFUSED_TEXTS)
def test_ambiguous_file_is_refused_with_the_cause(write, phrase):
    assert phrase in get_invalid_case_message(
        verify_with_live_r(data=write("data.csv", REFUSED_TEXTS[phrase]), formula="y ~ x + g")
    )


REPEATS = 20_000  # enough for the large-file reader


def repeat_rows(text):
    head, found, rest = text.partition("0.9" if "0.9" in text else "0,9")
    return head + (found + rest.rstrip("\r\n") + "\n") * REPEATS


@pytest.mark.parametrize(
    "form",
    [
        "clean",
        "decimal commas",
        "quoted thousands",
        "BOM and CRLF",
        "title",
        "empty rows",
        "trailing commas",
        "spaces",
    ],
)
def test_large_file_variant_gives_the_clean_table(write, form):
    assert_clean(
        read_table(write("data.csv", repeat_rows(EQUIVALENT_TEXTS[form]).encode())), REPEATS
    )


@pytest.mark.parametrize(
    ("last", "phrase"),
    [
        ("1,oops,é", "'oops'"),
        ("1,inf,é", "infinite"),
        ("1,2", "has 2 cells"),
        ("1,2,Total", "summary"),
    ],
)
def test_error_in_a_large_file_names_the_line(write, last, phrase):
    path = write("data.csv", repeat_rows(CLEAN) + f"\n{last}\n")
    message = get_invalid_case_message(verify_with_live_r(data=path, formula="y ~ x + g"))
    assert message.startswith(f"{path}:{4 * REPEATS + 3}: ")
    assert phrase in message


@pytest.mark.parametrize("rows", [50, 60_000])
def test_every_double_is_read_exactly(write, rows):
    values = np.random.default_rng(0).normal(size=rows)
    path = write("data.csv", "y,x\n" + "".join(f"{value!r},NA\n" for value in values.tolist()))
    table = read_table(path, "y ~ 1")
    assert (table.get_column("y").values == values).all()
    assert table.get_column("x").is_missing().all()


@pytest.mark.live_r
def test_invalid_column_is_an_error_only_when_used(write):
    path = write("data.csv", "y,x,ticket\n1,2,17\n2,3,A/5\n4,3,21\n")
    assert verify_with_live_r(data=path, formula="y ~ x").verdict == "agree"
    assert "'A/5'" in get_invalid_case_message(verify_with_live_r(data=path, formula="y ~ ."))
    assert (
        verify_with_live_r(data=path, formula="y ~ ticket", factors=["ticket"]).verdict == "agree"
    )


def test_yaml_scalars_are_not_implicitly_converted(write):
    text = """
        data:
          y: [1e-3, 010, +.5, NA, null, ~]
          g: [no, on, None, "NA", NA, yes]
        formula: y ~ g
        """
    table = read_case(write("case.yaml", text)).models[""].data
    np.testing.assert_array_equal(table.get_column("y").values, [0.001, 10, 0.5, *[np.nan] * 3])
    assert table.get_column("g").to_strings() == ["no", "on", "None", "NA", None, "yes"]


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_sheet_is_selected_by_its_columns_or_its_name(tmp_path):
    rows = [["Leaves"], [], ["y", "x", "g"], *zip(Y, X, G, strict=True)]
    assert_clean(read_table(write_workbook(tmp_path / "a.xlsx", notes=[["read me"]], data=rows)))
    both = write_workbook(tmp_path / "b.xlsx", old=rows[:-1], new=rows)
    assert_clean(read_table(f"{both}#new"))
    with pytest.raises(InvalidInputError, match="several sheets"):
        read_table(both)


@pytest.mark.live_r
def test_date_cells_and_date_columns_count_days(tmp_path):
    days = [datetime.date(2021, 3, day) for day in (1, 2, 5, 9)]
    path = write_workbook(tmp_path / "a.xlsx", data=[["y", "x"], *zip(Y, days, strict=True)])
    for data in (path, pd.DataFrame({"y": Y, "x": pd.to_datetime(days)})):
        assert read_table(data, "y ~ x").get_column("x").values.tolist() == [
            18687,
            18688,
            18691,
            18695,
        ]
        assert verify_with_live_r(data=data, formula="y ~ as.Date(x)").verdict == "agree"


@pytest.mark.live_r
def test_frames_and_parquet_keep_their_types(tmp_path):
    frame = pd.DataFrame(
        {
            "y": [1.5, 2, 4, 3, 7, 6, 9, 8],
            "big": pd.array([2**31 * k for k in (1, 2, 4, 3, 9, 5, 7)] + [None], dtype="Int64"),
            "g": pd.Categorical(list("zaazzaaz"), categories=["z", "unused", "a"]),
            "b": [True, False] * 4,
        },
        index=list("abcdefgh"),
    )
    frame.to_parquet(tmp_path / "a.parquet")
    for data in (frame, tmp_path / "a.parquet"):
        result = verify_with_live_r(data=data, formula="y ~ .")
        assert result.verdict == "agree"
        assert list(get_engine_values(result, "r")["coefficients"]) == [
            "(Intercept)",
            "big",
            "ga",
            "bTRUE",
        ]
        assert result.fits[0].notes == ("1 row dropped for missing values",)


@pytest.mark.parametrize("name", ["a.xlsx", "a.parquet"])
def test_file_with_the_wrong_extension_is_refused(write, name):
    assert "cannot read" in get_invalid_case_message(
        verify_with_live_r(data=write(name, CLEAN), formula="y ~ x")
    )


@pytest.mark.live_r
def test_data_sets_keep_their_levels():
    result = verify_with_live_r(data="datasets::warpbreaks", formula="breaks ~ tension")
    assert list(get_engine_values(result)["coefficients"]) == [
        "(Intercept)",
        "tensionM",
        "tensionH",
    ]
    expect = {"coefficients": {"lstat": "about -0.95005"}}
    assert (
        verify_with_live_r(data="MASS::Boston", formula="medv ~ lstat", expect=expect).verdict
        == "agree"
    )
    assert "install-r --package nosuch" in str(
        verify_with_live_r(data="nosuch::d", formula="y ~ x").errors[0]
    )


TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=8)
LABELS = TEXT | st.sampled_from(["NA", "null", "true", "1", "1.5", "a: b", "- a", "T", "F", "#"])


@given(st.lists(st.tuples(st.floats(allow_infinity=False), LABELS), min_size=1), LABELS)
def test_serialized_case_round_trips(tmp_path, rows, about):
    y, g = map(list, zip(*rows, strict=True))
    keys = {"about": about, "data": {"y": y, "g": g}, "formula": "y ~ g", "factors": ["g"]}
    (tmp_path / "a.yaml").write_text(serialize_case(keys), encoding="utf-8")
    case = read_case(tmp_path / "a.yaml")
    assert case.about == about.strip()
    assert case.models[""].data.get_column("g").to_strings() == g
    np.testing.assert_array_equal(case.models[""].data.get_column("y").values, y)


def test_a_large_table_is_saved_beside_its_case(tmp_path):
    data = {"y": Y * REPEATS, "x": X * REPEATS, "g": G * REPEATS}
    path = save_case(tmp_path / "a.yaml", {"data": data, "formula": "y ~ ."})
    assert_clean(read_case(path).models[""].data, REPEATS)
    assert path.stat().st_size < 100


def test_words_among_repeated_numbers_in_a_large_file_are_refused(write):
    path = write("data.csv", "y,x,g\n" + "1,1,NA\n2,2,a\n" * 100_000 + "1,u,a\n1,v,a\n1,w,a\n")
    assert "data.csv:200002: 'u'" in get_invalid_case_message(
        verify_with_live_r(data=path, formula="y ~ x")
    )
    assert read_table(path).get_column("g").to_strings()[:2] == [None, "a"]


def test_name_that_resembles_two_headers_matches_neither(write):
    path = write("data.csv", "y,Leaf area,leaf_area\n1,2,3\n2,5,4\n4,6,9\n3,1,1\n")
    assert "no column 'leaf.area'" in get_invalid_case_message(
        verify_with_live_r(data=path, formula="y ~ leaf.area")
    )

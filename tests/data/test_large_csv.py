"""A large file gives the result and the messages of the same rows in a small one."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.data import large_csv, text_file
from harness.data.read_options import ReadOptions
from harness.data.table import NumericColumn
from harness.errors import InvalidInputError

from support import get_engine_values, verify_with_live_r


@pytest.mark.live_r
def test_decimal_mark_is_detected_beyond_the_sampled_rows(write):
    rows = [f"{i % 17};{i % 11};{i % 5}" for i in range(150)]
    rows += [f"{i % 13};9.{600 + i % 97};0.5" for i in range(100_000)]
    result = verify_with_live_r(
        data=write("large.csv", "y;x;z\n" + "\n".join(rows)), formula="x ~ offset(0 * z)"
    )
    mean = sum(float(row.split(";")[1]) for row in rows) / len(rows)
    assert get_engine_values(result)["coefficients"]["(Intercept)"] == pytest.approx(mean)


def describe_outcome(read_table):
    def describe_column(column):
        if isinstance(column, NumericColumn):
            return column.kind, column.is_integer, list(map(repr, column.values.tolist()))
        return (
            str(column)
            if isinstance(column, InvalidInputError)
            else (column.levels, column.to_strings())
        )

    try:
        table = read_table()
    except InvalidInputError as error:
        return str(error)
    return {name: describe_column(c) for name, c in table.columns.items()}, [
        *table.line_numbers,
        *table.notes,
    ]


def assert_readers_agree(path, na=(), summary_lines=None):
    options = ReadOptions({"y", "x"}, na_strings=na, summary_lines=summary_lines)
    expected = describe_outcome(lambda: text_file.read_text_file(path, options))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text_file, "_LARGE_BYTES", 0)
        assert describe_outcome(lambda: text_file.read_text_file(path, options)) == expected


CELL_TEMPLATES = ["{}", "{}.5", "{},5", "1.{:03}", "1,{:03}", "g{}", "", "NA", "TRUE"]
IRREGULAR_CELLS = [
    *["9.653", "9,653", "0.5", "0,5", "1.200,5", "1,200.5", "3.0", "+3", "1e3", "0x1F", "1_0"],
    *["", " ", " 4 ", "NA", " NA", '"NA"', '""', '"4"', "NaN", "null", "inf", "1e999", "−2"],
    *["#N/A", "#DIV/0!", ".", "?", "-99", "-99.0", "-99,0", "$5", "1:30", "Total", "G1", "é"],
    *['"a\nb"', '"open', ' "a"', 'a"b', '"a""b"', "a\u2028b", "3000000000", "--1", "-0"],
]
IRREGULAR_ROWS = [
    "",
    "||",
    " | | ",
    "NA|NA|NA",
    "1|2",
    "1|2|3|",
    "1|2|3|4",
    "Source: survey",
    "See text||",
    "```",
]
ROW_INDICES = st.sampled_from([0, 60, 99, 100, 101, 120, 139, 140])


@given(
    usual=st.lists(st.sampled_from(CELL_TEMPLATES), min_size=3, max_size=3),
    odd=st.lists(
        st.tuples(ROW_INDICES, st.integers(0, 2), st.sampled_from(IRREGULAR_CELLS)), max_size=3
    ),
    odd_rows=st.lists(st.tuples(ROW_INDICES, st.sampled_from(IRREGULAR_ROWS)), max_size=1),
    separator=st.sampled_from(",;\t|"),
    header=st.sampled_from(["y|x|g", "Title\n\ny|x|g", "|y|x", "y|x", "y|x|"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
    na=st.sampled_from([(), ("?", "-99")]),
    summary_lines=st.sampled_from([None, None, (), (62,), (103, 141), (500,)]),
)
def test_large_and_small_readers_agree_on_irregular_cells(
    tmp_path, usual, odd, odd_rows, separator, header, newline, encoding, na, summary_lines
):
    rows = [[form.format(i * 37 % 151) for form in usual] for i in range(140)]
    for row, column, cell in odd:
        rows[min(row, 139)][column] = cell
    lines = ["|".join(f'"{c}"' if separator in c else c for c in row) for row in rows]
    for row, line in odd_rows:
        lines.insert(row, line)
    text = "\n".join([header, *lines, ""]).replace("|", separator).replace("\n", newline)
    (tmp_path / "a.csv").write_bytes(text.encode(encoding, "replace"))
    assert_readers_agree(tmp_path / "a.csv", na, summary_lines)


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize("last", ["", "3|?|#N/A", "||", "Summe|1000|x"])
def test_common_files_do_not_use_the_fallback_reader(write, monkeypatch, separator, last):
    text = "y|x|g\n" + "".join(f"{i}|{i % 9}.25|g{i % 3}\n" for i in range(1500)) + last
    text = text.replace(".", "," if separator == ";" else ".").replace("|", separator)
    monkeypatch.delattr(large_csv, "read_delimited")
    assert_readers_agree(write("a.csv", text), ["?"])


def test_file_with_long_lines_is_parsed_by_arrow(write):
    names = [f"x{i}" for i in range(600)]
    rows = [",".join(f"{i + j / 7:.15f}" for j in range(600)) for i in range(150)]
    path = write("wide.csv", "\n".join([",".join(names), *rows]))
    table = large_csv.read_clean_csv(path, ReadOptions(names))
    assert table.row_count == 150
    assert table.columns["x7"].values.tolist() == list(range(1, 151))

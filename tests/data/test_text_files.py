"""Encodings, compression, footnotes and quoting, and the independence of unused columns."""

import gzip
import importlib
import zipfile

import openpyxl
import pytest

from harness import limits
from harness.casefile.reader import build_case, read_case
from harness.errors import InvalidInputError

from support import get_engine_values, verify_with_live_r

X = [3.09, 3.39, 7.51, 1.74, 5.8, 6.83]
Y = [47.0, 42.9, 54.1, 49.1, 54.9, 44.5]


def format_csv(labels="aabbcc", repeats=1):
    return (
        "g,x,y\n"
        + "".join(f"{g},{x},{y}\n" for g, x, y in zip(labels, X, Y, strict=True)) * repeats
    )


def read_table(data, formula="y ~ x + g", **keys):
    return build_case({"data": data, "formula": formula, **keys}).models[""].data


@pytest.mark.live_r
def test_unused_list_column_does_not_set_the_decimal_mark(write):
    text = 'x,y,z\n1.250,41,"1,2"\n2.375,45,2\n3.125,52,"1,3"\n4.500,53,3\n5.875,61,"2,3"\n'
    path = write("data.csv", text)
    result = verify_with_live_r(data=path, formula="y ~ x")
    assert get_engine_values(result)["coefficients"]["x"] == pytest.approx(4.158624, abs=1e-6)
    table = read_table(path, "y ~ x + z", factors=["z"])
    assert (table.get_column("x").values[0], table.get_column("z").to_strings()[0]) == (1.25, "1,2")
    with pytest.raises(InvalidInputError, match="decimal mark or a thousands separator"):
        read_table(path, "y ~ .").get_column("x")


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize(
    ("unused", "repeats"),
    [
        ("1,2", 1),
        ("1,2", 70_000),
        ("0.5", 1),
        ("1,200", 1),
        ("a;b", 20),
        ("a|b", 20),
        ("a b c", 20),
    ],
)
@pytest.mark.parametrize("cells", [["1.250", "2.375"], ["2,5", "1,250"]])
def test_unused_columns_do_not_change_the_outcome(write, cells, unused, separator, repeats):
    def read_x(extra_names, extra_cells):
        rows = [
            ["x", "y", *extra_names],
            *([x, y, *extra_cells] for x, y in zip(cells, "47", strict=True)),
        ]
        header, *body = (
            separator.join(f'"{c}"' if separator in c else c for c in r) + "\n" for r in rows
        )
        column = read_table(write("data.csv", header + "".join(body) * repeats), "y ~ x").columns[
            "x"
        ]
        return (
            column.message if isinstance(column, InvalidInputError) else column.values[:2].tolist()
        )

    assert read_x(["u", "v"], [unused, unused]) == read_x([], [])


@pytest.mark.live_r
def test_duplicate_name_is_an_error_only_when_used():
    text = "x,y,note,note\n1,2,u,v\n2,5,u,v\n4,4,u,v\n"
    assert verify_with_live_r(data=text, formula="y ~ x").verdict == "agree"
    with pytest.raises(InvalidInputError, match="two columns are named 'note'"):
        read_table(text, "y ~ note").get_column("note")


@pytest.mark.parametrize(("header", "name"), [("2019", "X2019"), ("% fat", "X..fat")])
def test_names_match_those_of_read_csv(header, name):
    table = read_table(f"y,{header}\n1,3\n2,5\n4,4\n", f"y ~ {name}")
    assert table.get_column(name).values.tolist() == [3, 5, 4]


def test_underscores_group_digits_in_yaml(write):
    path = write("case.yaml", "data: {y: [1_000, 2_500.5], g: [1_1, 2_1]}\nformula: y ~ g\n")
    table = read_case(path).models[""].data
    assert table.get_column("y").values.tolist() == [1000, 2500.5]
    assert table.get_column("g").levels == ("1_1", "2_1")
    with pytest.raises(InvalidInputError, match="'1_000' in 'x'"):
        read_table("y,x\n1,1_000\n3,2_000\n", "y ~ x").get_column("x")


@pytest.mark.parametrize(
    "footnote",
    [
        "\nSource: survey 2020",
        "* provisional",
        "\nConfidential",
        "\nFrom Ames, Iowa\nSee text",
        "\nSource: census, 2020, 4",
    ],
)
def test_footnotes_are_omitted(write, footnote):
    table = read_table(write("data.csv", format_csv() + footnote))
    assert table.get_column("x").values.tolist() == X
    assert "omitted as a footnote" in table.notes[0]


def test_complete_row_is_not_a_footnote():
    assert read_table(format_csv() + "Note: retested,2.5,51.1").row_count == 7


def test_footnote_in_a_numeric_column_is_omitted():
    assert read_table("x,y\n1,2\n2,5\n4,4\n,\nSee the appendix,\n", "y ~ x").row_count == 3


@pytest.mark.parametrize("row", ["c,2.2", "New York,2.2", "See text\nc,1,2"])
def test_truncated_row_is_not_a_footnote(row):
    with pytest.raises(InvalidInputError, match="cells, but the header has 3"):
        read_table(format_csv() + row)


@pytest.mark.parametrize("repeats", [1, 15_000])
@pytest.mark.parametrize("closing", ['6" pipe', '6"'])
def test_unbalanced_quotes_do_not_merge_rows(write, closing, repeats):
    text = format_csv(repeats=repeats) + format_csv(["a", '"A grade', "a", "b", closing, "b"])[6:]
    with pytest.raises(
        InvalidInputError, match=f"data.csv:{6 * repeats + 3}: .* a quote joins lines"
    ):
        read_table(write("data.csv", text))


def test_multiline_cell_is_one_label():
    assert read_table(format_csv(['"12 High St,\nAmes"', *"abbcc"])).row_count == 6


def test_merged_cell_applies_to_every_row_that_it_covers(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["Title"], ["g", "x", "y"], *zip("aaabbb", X, Y, strict=True)]:
        workbook.active.append(row)
    for cell_range in ("A1:C1", "A3:A5", "A6:A8"):
        workbook.active.merge_cells(cell_range)
    workbook.save(tmp_path / "data.xlsx")
    assert read_table(tmp_path / "data.xlsx").get_column("g").to_strings() == list("aaabbb")


def test_record_merged_over_two_rows_is_read_once(tmp_path):
    workbook = openpyxl.Workbook()
    for index, record in enumerate([("x", "y"), *zip(X, Y, strict=True)]):
        workbook.active.append([*record, "note"])
        workbook.active.append([None, None, "second note"])
        for column in "AB":
            workbook.active.merge_cells(f"{column}{2 * index + 1}:{column}{2 * index + 2}")
    workbook.save(tmp_path / "data.xlsx")
    table = read_table(tmp_path / "data.xlsx", "y ~ x")
    assert table.get_column("x").values.tolist() == X
    assert "merged with the row above" in table.notes[0]


@pytest.mark.parametrize(
    ("header", "name", "is_match"),
    [
        ("CD4+", "CD4-", False),
        ("age>65", "age<65", False),
        ("cost (%)", "Cost ($)", False),
        ("CD4+", "CD4.", True),
        ("CD4+", "cd4+", True),
        ("leaf area", "leaf-area", True),
    ],
)
def test_name_matches_a_header_unless_their_symbols_conflict(header, name, is_match):
    table = read_table(f"y,{header}\n1,3\n2,5\n4,4\n", f"y ~ `{name}`")
    assert list(table.columns) == ["y", name if is_match else header]


@pytest.mark.parametrize("repeats", [1, 15_000])
def test_quoted_codes_with_equal_values_are_distinct_levels(write, repeats):
    codes = ["1.1", "1.10", "1.2"] * 2
    data = write("data.csv", format_csv([f'"{code}"' for code in codes], repeats))
    keys = {"data": data, "formula": "y ~ x + g", "factors": ["g"]}
    model = build_case({**keys, "predict": write("new.csv", "x,g\n1,1.10\n")}).models[""]
    assert model.data.get_column("g").to_strings() == codes * repeats
    assert model.predict.get_column("g").to_strings() == ["1.10"]


def test_unquoted_codes_with_equal_values_are_one_level_unless_declared():
    text = format_csv(["1.1", "1.10", "1.2"] * 2)
    table = read_table(text, factors=["g"])
    assert table.get_column("g").levels == ("1.1", "1.2")
    assert "'1.1', '1.10' in 'g' are one number" in table.notes[0]
    declared = read_table(text, factors={"g": ["1.10", "1.1", "1.2"]})
    assert declared.get_column("g").codes.tolist() == [1, 0, 2] * 2


def test_quoted_codes_with_distinct_values_have_the_levels_of_read_csv():
    table = read_table(format_csv(['"10"', '"02"', '"1.50"'] * 2), factors=["g"])
    assert table.get_column("g").levels == ("1.5", "2", "10")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("22,23;1 10.721;2 9,5;4", "'10.721' in 'x' .* a decimal mark or a thousands separator"),
        ("1.073;2,5 0.375;4,1 1.907;3,3", "'0.375' in 'x' .* has a decimal point, but other"),
    ],
)
def test_mixed_decimal_marks_are_refused(rows, message):
    with pytest.raises(InvalidInputError, match=message):
        read_table("\n".join(["x;y", *rows.split()]), "y ~ x").get_column("x")


def test_thousands_separator_inferred_from_another_column_is_noted():
    table = read_table("x;y\n10.721;22,23\n19.061;40,6\n3.741;9,03\n", "y ~ x")
    assert table.get_column("x").values.tolist() == [10721, 19061, 3741]
    assert "'10.721' in 'x' was read as 10721" in table.notes[0]


def test_separator_inside_a_two_byte_character_is_an_encoding_error(write):
    path = write("data.csv", format_csv(["ポイント"] * 6).replace(",", "|").encode("shift_jis"))
    with pytest.raises(InvalidInputError, match=r"data.csv:2: the file is not UTF-8") as raised:
        read_table(path, "y ~ x")
    assert raised.value.hint.startswith("set `encoding`")
    assert read_table(path, "y ~ x", encoding="shift_jis").row_count == 6


def test_terminal_report_names_the_encoding_of_a_data_file(write, cli):
    write("data.csv", format_csv("aébbcc").encode("cp1252"))
    result = cli("run", write("case.yaml", "data: data.csv\nformula: y ~ x\n"))
    assert result.returncode == 0
    assert "data.csv was read as cp1252" in result.stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_detected_encoding_is_reported_unless_utf8(write, encoding):
    labels = ["Köln", "España", "Århus", "µg/m³", "São João", "£5 – “Été”"]
    table = read_table(write("data.csv", format_csv(labels).encode(encoding)))
    assert table.get_column("g").to_strings() == labels
    note = f"data.csv was read as {encoding}; set `encoding` if that is wrong"
    assert table.notes == (() if encoding.startswith("utf-8") else (note,))


@pytest.mark.parametrize("repeats", [1, 15_000])
@pytest.mark.parametrize(
    ("encoding", "label", "formula"),
    [
        ("cp1250", "Łódź", "y ~ x + g"),
        ("cp1250", "Gdańsk", 'y ~ x + I(g == "Gdańsk")'),
        ("cp1251", "Москва", "y ~ ."),
        ("shift_jis", "東京", "y ~ g"),
    ],
)
def test_other_code_pages_need_encoding(write, encoding, label, formula, repeats):
    path = write("data.csv", format_csv([label, *"abbcc"], repeats).encode(encoding))
    with pytest.raises(InvalidInputError, match="set `encoding`"):
        read_table(path, formula)
    assert read_table(path, "y ~ x").row_count == 6 * repeats
    keys = {"data": path, "test": path, "predict": path, "formula": formula, "encoding": encoding}
    model = build_case(keys).models[""]
    for table in (model.data, model.test, model.predict):
        assert table.get_column("g").to_strings()[0] == label
        assert table.notes == (f"data.csv was read as {encoding}",)


@pytest.mark.parametrize(
    ("encoding", "message"),
    [
        ("klingon", "unknown `encoding`"),
        ("base64", "unknown `encoding`"),
        ("utf8", ":3: .* not utf-8"),
    ],
)
def test_invalid_encoding_is_refused(write, encoding, message):
    with pytest.raises(InvalidInputError, match=message):
        read_table(write("data.csv", format_csv("aébbcc").encode("cp1252")), encoding=encoding)


@pytest.mark.parametrize("repeats", [1, 15_000])
@pytest.mark.parametrize(
    ("suffix", "module"), [("gz", "gzip"), ("bz2", "bz2"), ("xz", "lzma"), ("zst", "zstd")]
)
def test_compressed_csv_is_read_unless_truncated(write, suffix, module, repeats):
    compress = importlib.import_module(f"compression.{module}").compress
    content = compress(format_csv(repeats=repeats).encode())
    assert (
        read_table(write(f"data.csv.{suffix}", content)).get_column("x").values.tolist()
        == X * repeats
    )
    with pytest.raises(InvalidInputError, match=f"invalid {module} data"):
        read_table(write(f"data.csv.{suffix}", content[:-9]))


def test_zip_archive_must_hold_one_file(tmp_path):
    path = tmp_path / "data.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data.csv", format_csv())
        archive.writestr("__MACOSX/._data.csv", "")
    assert read_table(path).row_count == 6
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("other.csv", format_csv())
    with pytest.raises(InvalidInputError, match="must hold one file"):
        read_table(path)


def test_limit_applies_to_the_decompressed_size(write, monkeypatch):
    monkeypatch.setattr(
        limits, "MAX_DECOMPRESSED_BYTES", limits.MAX_DECOMPRESSED_BYTES._replace(maximum=999)
    )
    with pytest.raises(InvalidInputError, match="too many bytes in a decompressed"):
        read_table(write("data.csv.gz", gzip.compress(format_csv(repeats=100).encode())))

"""Summary rows are found by label anywhere in a table, and `summary_rows` overrides the search."""

import re

import jsonschema
import numpy as np
import openpyxl
import pandas as pd
import pytest

from harness.casefile.reader import build_case
from harness.casefile.schema import build_json_schema
from harness.errors import InvalidInputError

from support import get_engine_values, verify_with_live_r

X = [3.09, 3.39, 7.51, 1.74, 5.8, 6.83, 2.5, 1.44, 3.2, 6.26, 5.5, 2.2]
Y = [47.0, 42.9, 54.1, 49.1, 54.9, 44.5, 51.1, 42.0, 57.6, 51.7, 53.0, 53.7]
ROWS = [f"{g},{x},{y}" for g, x, y in zip("aaaabbbbcccc", X, Y, strict=True)]
MEANS = ["3.93,48.27", "4.14,48.12", "4.29,54.00"]
TOTALS = ["15.73,193.1", "16.57,192.5", "17.16,216"]


def join_rows(rows):
    return "\n".join(["g,x,y", *rows, ""])


def insert_subtotals(label, values):
    blocks = [[*ROWS[4 * i : 4 * i + 4], f"{label.format('abc'[i])},{values[i]}"] for i in range(3)]
    return [row for block in blocks for row in block]


def read_model(data, **keys):
    return build_case({"data": data, "formula": "y ~ x", **keys}).models[""]


SUMMARIES = {
    "standard error": ([*ROWS, "SEM,0.614,1.455"], [14]),
    "count": ([*ROWS, "N,12,12"], [14]),
    "extremes": ([*ROWS, ",,", "Min,1.44,42.0", "Max,7.51,57.6"], [15, 16]),
    "extremes with no gap": ([*ROWS, "Min.,1.44,42.0", "Max.,7.51,57.6"], [14, 15]),
    "group means": (insert_subtotals("{} mean", MEANS), [6, 11, 16]),
    "repeated label": (insert_subtotals("Subtotal", TOTALS), [6, 11, 16]),
    "no label": (insert_subtotals("", MEANS), [6, 11, 16]),
    "unknown language": (insert_subtotals("Keskiarvo {}", MEANS), [6, 11, 16]),
    "stale total, then a note": ([*ROWS, "Total,70.1,655.2", "Source: census,,"], [14]),
    "stale total in the middle": ([*ROWS[:5], "Grand total,70,655", *ROWS[5:]], [7]),
    "stale group total": ([*ROWS[:4], "Total a,20,250", *ROWS[4:]], [6]),
    "median first": (["Median,3.3,51.4", *ROWS], [2]),
    "several statistics": ([*ROWS, "Mean,4.1,50", "Std. Dev.,2,5", "n,13,13"], [14, 15, 16]),
    "coefficient of variation": ([*ROWS, "Coefficient of variation,51.6,10.1"], [14]),
    "sample size": ([*ROWS, "Sample size,12,12"], [14]),
    "confidence interval": ([*ROWS, "95% CI,1.35,3.20"], [14]),
    "first quartile": ([*ROWS, "Q1,2.425,46.375"], [14]),
    "standard error in an unknown language": ([*ROWS, "Keskivirhe,0.614,1.455"], [14]),
    "unlabelled standard error": ([*ROWS, "", ",0.614,1.455"], [15]),
    "unlabelled median": ([*ROWS, "", ",3.295,51.4"], [15]),
    "unlabelled extremes": ([*ROWS, "", ",1.44,42", ",7.51,57.6"], [15, 16]),
    "block with unknown statistics": (
        [*ROWS, "Vinous,0.31,-0.25", "Mean,4.122,50.133", "SEM,0.614,1.455", "Huipukkuus,-1.5,-1"],
        [14, 15, 16, 17],
    ),
    "separated block": ([*ROWS, "", ",4.122,50.133", ",0.31,-0.25", ",-1.5,-1"], [15, 16, 17]),
    "second table": ([*ROWS, "", "Group means,,", "a,3.9,48", "b,4,48", "c,4.3,54"], [16, 17, 18]),
    "second table, no heading": (
        [*ROWS, "", *(f"{g},{means}" for g, means in zip("abc", MEANS, strict=True))],
        [15, 16, 17],
    ),
}


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
@pytest.mark.parametrize(("rows", "lines"), SUMMARIES.values(), ids=SUMMARIES)
def test_refusal_lists_the_lines_that_give_the_clean_data(tmp_path, suffix, rows, lines):
    path = tmp_path / f"data{suffix}"
    if suffix == ".csv":
        path.write_text(join_rows(rows))
    else:
        workbook = openpyxl.Workbook()
        for row in join_rows(rows).splitlines():
            cells = [float(c) if re.fullmatch(r"[-.\d]+", c) else c or None for c in row.split(",")]
            workbook.active.append(cells)
        workbook.save(path)
    with pytest.raises(InvalidInputError, match=re.escape(f"`summary_rows: {lines}`")):
        read_model(path)
    table = read_model(path, summary_rows=lines).data
    x = table.get_column("x").values
    assert x[~np.isnan(x)].tolist() == X
    assert "`summary_rows`" in table.notes[0]


@pytest.mark.parametrize("has_labels", [True, False])
@pytest.mark.parametrize("listed", [[14], [21], [14, 15, 16, 17, 21], [15, 16, 17, 18, 19, 20, 21]])
def test_partly_listed_block_is_refused_with_all_its_lines(has_labels, listed):
    frame = pd.DataFrame({"x": X, "y": Y})
    text = pd.concat([frame, frame.describe().round(3)]).to_csv(index=has_labels)
    lines = list(range(14, 22))
    with pytest.raises(InvalidInputError, match=re.escape(f"`summary_rows: {lines}`")):
        read_model(text, summary_rows=listed)
    assert read_model(text, summary_rows=lines).data.get_column("x").values.tolist() == X


def test_observations_next_to_a_listed_line_are_kept():
    rows = [*ROWS[:8], "", "g,x,y", *ROWS[8:]]
    assert read_model(join_rows(rows), summary_rows=[11]).data.get_column("x").values.tolist() == X


@pytest.mark.parametrize(
    ("rows", "statistic"),
    [
        ([*ROWS[:5], "Overall,4.12,50.13", *ROWS[5:]], "mean"),
        ([*ROWS, "Std. Error of Mean,0.614,1.455"], "standard error"),
    ],
)
def test_refusal_names_the_statistic_that_matches(rows, statistic):
    with pytest.raises(InvalidInputError, match=f"holds the {statistic} of"):
        read_model(join_rows(rows))


@pytest.mark.parametrize("row", [0, 3, 10])
@pytest.mark.parametrize("is_left", [False, True])
@pytest.mark.parametrize("header", [",", "statistic,value"])
def test_adjacent_table_of_statistics_does_not_mark_observations(header, is_left, row):
    side = [header, *[","] * row, "Mean,4.12", "SD,2.13", *[","] * (10 - row)]
    pairs = zip(side, ["g,x,y", *ROWS], strict=True)
    text = "\n".join(",,".join(pair if is_left else pair[::-1]) for pair in pairs)
    assert read_model(text).data.get_column("x").values.tolist() == X


@pytest.mark.parametrize("row", [3, 11])
@pytest.mark.parametrize(("usual", "comment"), [("good", "average"), ("", "total"), ("", "Mean")])
def test_keyword_in_an_unused_comment_does_not_mark_an_observation(usual, comment, row):
    rows = [f"{cells},{comment if index == row else usual}" for index, cells in enumerate(ROWS)]
    assert read_model("\n".join(["g,x,y,comment", *rows])).data.row_count == 12


def test_unused_numeric_columns_do_not_hide_a_summary():
    rows = [f"{cells},{i},{i * i},{i % 5}" for i, cells in enumerate([*ROWS, "N,12,12"], 20)]
    with pytest.raises(InvalidInputError, match=re.escape("`summary_rows: [14]`")):
        read_model("\n".join(["g,x,y,u,v,w", *rows]))


def test_incomplete_list_is_noted():
    table = read_model(join_rows(insert_subtotals("{} total", TOTALS)), summary_rows=[6, 11]).data
    assert "not in `summary_rows`, but row 13 looks like a summary" in table.notes[1]


@pytest.mark.parametrize(
    "trailer", [["N,120000,120000"], ["", "Group means,,", "a,3.9,48"], ["", "a,3.9325,48.275"]]
)
def test_summary_below_a_large_table_is_refused(write, trailer):
    rows = ROWS * 10_000 + trailer
    path = write("data.csv", join_rows(rows))
    with pytest.raises(InvalidInputError, match=re.escape(f"`summary_rows: [{len(rows) + 1}]`")):
        read_model(path)
    x = read_model(path, summary_rows=len(rows) + 1).data.get_column("x").values
    assert x[~np.isnan(x)].tolist() == X * 10_000


@pytest.mark.live_r
def test_omitted_lines_are_not_fitted():
    result = verify_with_live_r(
        data=join_rows([*ROWS, "N,12,twelve,"]), formula="y ~ x", summary_rows=14
    )
    assert get_engine_values(result)["coefficients"]["x"] == pytest.approx(0.6228007, abs=1e-7)


@pytest.mark.parametrize(
    "text",
    [
        "g,x,y Poor,1,3.2 Good,3,5.9 Good,4,7.7 Poor,2,3.1 Good,6,8.2 Average,5,6.4",
        "x,y 1,0.11 2,0.19 2,0.21 5,0.52 10,0.98 20,2.01",
    ],
)
def test_none_keeps_every_row(text):
    assert read_model(text.replace(" ", "\n"), summary_rows="none").data.row_count == 6


@pytest.mark.parametrize(
    "labels",
    [
        "Ann Bob Max Cy Di Ed Flo Gus Hal Ida Min Jo",
        "AK AL CA CO NY OR PA RI SC TX SE SD",
        "Y Y N Y Y Y N Y Y Y Y N",
        "Y Y Y Y Y Y Y Y Y Y Y N",
        "Poor Average Good Good Poor Average Good Poor Good Poor Good Average",
        "Total_hip Knee Knee Hand Knee Hand Knee Hand Knee Hand Knee Total_knee",
    ],
)
def test_keywords_in_real_labels_are_observations(labels):
    rows = [f"{g},{x},{y}" for g, x, y in zip(labels.split(), X, Y, strict=True)]
    assert read_model(join_rows(rows)).data.row_count == 12


def test_long_block_below_an_empty_line_holds_observations():
    rows = [f"a,{i * 37 % 151},{i * 37 % 151}" for i in range(151)]
    assert read_model(join_rows([*rows[:40], "", *rows[40:]])).data.row_count == 151


def test_declared_level_is_an_observation():
    factors = {"g": ["a", "b", "c", "Average"]}
    assert read_model(join_rows([*ROWS, "Average,5,46"]), factors=factors).data.row_count == 13


@pytest.mark.parametrize("key", ["test", "predict"])
def test_lines_of_data_do_not_remove_observations_from_another_file(write, key):
    data = write("data.csv", join_rows([*ROWS[:4], "Total,1,2", *ROWS[4:]]))
    clean = write("clean.csv", join_rows(ROWS))
    other = write("other.csv", join_rows([*ROWS, "Total,1,2"]))
    for path, summary_rows in [
        (data, [6]),
        (clean, [6]),
        (write("copy.csv", data.read_text()), [6]),
        (other, {"data": [6], key: [14]}),
    ]:
        model = read_model(data, summary_rows=summary_rows, **{key: path})
        assert model.data.row_count == getattr(model, key).row_count == 12
    with pytest.raises(InvalidInputError, match=rf"data: \[6\], {key}: \[14\]"):
        read_model(data, summary_rows=[6], **{key: other})


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([99], "lists line 99, but the last row is on line 13"),
        ([1], "line 1, which is the header"),
        ([0], "must be `none` or line numbers"),
        ("last", "must be `none` or line numbers"),
        ({"test": [3]}, "unknown key 'test'"),
    ],
)
def test_invalid_summary_rows_value_is_refused(value, message):
    with pytest.raises(InvalidInputError, match=message):
        read_model(join_rows(ROWS), summary_rows=value)


def test_line_numbers_need_a_table_with_lines():
    with pytest.raises(InvalidInputError, match="only text tables and workbooks"):
        read_model({"x": X, "y": Y}, summary_rows=[3])


@pytest.mark.parametrize("summary_rows", ["none", [14, 15], {"data": [14], "test": "none"}])
def test_schema_accepts_the_keys(summary_rows):
    case = {"data": "a.csv", "formula": "y ~ x", "encoding": "cp1250", "summary_rows": summary_rows}
    jsonschema.validate(case, build_json_schema())

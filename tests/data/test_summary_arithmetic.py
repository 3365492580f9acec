"""A summary row is found by its arithmetic, and real data is left alone."""

from pathlib import Path

import numpy as np
import pytest

from harness.casefile.reader import build_case
from harness.errors import InvalidInputError

from support import evaluate_in_r, get_invalid_case_message, verify_with_live_r

X = np.arange(12)
Y = np.array([3.1, 4.5, 4.9, 7.2, 7.7, 9.9, 10.1, 12.4, 13.0, 15.2, 15.9, 18.1])
ROWS = [f"s{x},{x},{y}" for x, y in zip(X, Y, strict=True)]


def count_rows(data):
    return build_case({"data": data, "formula": "y ~ x"}).models[""].data.row_count


@pytest.mark.live_r
@pytest.mark.parametrize(("name", "line"), [("note", 14), ("two", 14), ("blank", 15)])
def test_refusal_names_the_line_of_the_total(name, line):
    path = Path(__file__).parent / "faults" / f"total_{name}.csv"
    message = get_invalid_case_message(verify_with_live_r(data=path, formula="y ~ x"))
    assert message.startswith(f"{path}:{line}: row 13 looks like a summary")


@pytest.mark.parametrize(
    ("rows", "row", "statistic"),
    [
        ([*ROWS, "合計,66,122"], 13, "sum"),
        ([*ROWS, "s12,66,122"], 13, "sum"),
        ([*ROWS, "Yhteensä,,122"], 13, "sum"),
        ([*ROWS, "Razem,66,122.1"], 13, "sum"),
        ([*ROWS, "Moyenne,5.5,10.2"], 13, "mean"),
        ([*ROWS, ",5.5,10.16666667"], 13, "mean"),
        ([*ROWS, "Min,0,3.1", "Max,11,18.1", "Media,5.5,10.17"], 13, "minimum"),
        ([*ROWS, "Alin,0,3.1", "Ylin,11,18.1", "Keski,5.5,10.17"], 13, "minimum"),
        ([*ROWS, "s,3.606,4.851"], 13, "standard deviation"),
        (["World,66,122", *ROWS], 1, "sum"),
        ([*ROWS, "Nord,66,122", *ROWS], 13, "sum"),
        ([*ROWS[:4], "Suma,6,19.7"], 5, "sum"),
    ],
)
def test_summary_is_refused_in_any_language_and_position(rows, row, statistic):
    with pytest.raises(InvalidInputError, match=f"row {row} looks like .* the {statistic} of"):
        count_rows("\n".join(["n,x,y", *rows]))


@pytest.mark.parametrize(
    "rows",
    [
        "1,2 2,4 3,6",
        "10,100 20,200 30,300",
        "1,1 2,3 3,4",
        "1,2 3,6 2,4",
        "1,1.5 2,2.5 3,4",
        "1,3 1,5 2,4 4,9 8,7 16,12 32,11",
        "-1,4.1 1,6.3 -1,3.9 1,5.7 0,5",
        "0,0 0,0 0,0 0,0",
        "1,2.4 2,5 3,5.5 4,8.8 5,13.7 6,12.9",
        "2360.93,7 2360.93,7 4721.86,7",
    ],
)
def test_chance_match_in_a_small_table_is_an_observation(rows):
    assert count_rows("\n".join(["x,y", *rows.split()])) == len(rows.split())


@pytest.mark.live_r
def test_none_of_the_data_sets_in_r_is_refused(tmp_path):
    code = """
        for (name in ls("package:datasets")) {
          frame <- get(name, "package:datasets")
          if (is.data.frame(frame)) write.csv(frame, file.path(directory, paste0(name, ".csv")))
        }
        1
        """
    evaluate_in_r(code, directory=str(tmp_path))
    paths = list(tmp_path.glob("*.csv"))
    assert len(paths) > 40
    for path in paths:
        assert count_rows(path) == len(path.read_text(encoding="utf-8").splitlines()) - 1

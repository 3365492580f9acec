"""A comparison that confuses labels with numeric codes is rejected, or gets a note."""

import pandas as pd
import pytest

from harness.casefile.reader import build_case
from harness.errors import InvalidInputError
from harness.formula.prepare import build_prepared_model

from support import SAMPLE_DATA, get_engine_values, get_invalid_case_message, verify_with_live_r

LEVELS = "'ash', 'Birch', 'cedar'"


@pytest.mark.parametrize(
    "condition",
    [
        "g != 9",
        "9 != g",
        "g == 'oak'",
        "g != TRUE",
        "g != k",
        "!(g %in% c('oak', 'elm'))",
        "!g %in% c(9, NA)",
        "g %in% 1:3",
        "x > 2 & (g) != -9",
        "factor(g) != 'oak'",
        "ordered(g) < 'oak'",
    ],
)
def test_subset_with_no_matching_level_is_rejected(condition):
    message = get_invalid_case_message(
        verify_with_live_r(data=SAMPLE_DATA, formula="y ~ x", subset=condition)
    )
    assert f"no compared value is one of its levels: {LEVELS}" in message


@pytest.mark.parametrize(
    "keys",
    [
        {"formula": "y ~ x + I(g == 'Ash')"},
        {"formula": "I(g == 'Ash') ~ x"},
        {"formula": "y ~ x", "versus": "y ~ x + ifelse(g == 'Ash', 0, z)"},
        {"formula": "y ~ x", "weights": "ifelse(g == 'Ash', 2, 1)"},
        {"formula": "y ~ x", "offset": "z * (g == 'Ash')"},
    ],
)
def test_every_expression_is_checked(keys):
    message = get_invalid_case_message(verify_with_live_r(data=SAMPLE_DATA, **keys))
    assert LEVELS in message
    assert "did you mean 'ash'?" in message


@pytest.mark.live_r
def test_code_of_a_labelled_stata_column_is_rejected(tmp_path):
    case = write_labelled_file(tmp_path, {0: "no", 1: "yes", 9: "refused"})
    assert "'no', 'yes', 'refused'" in get_invalid_case_message(
        verify_with_live_r(**case, subset="smoke != 9")
    )
    assert get_engine_values(verify_with_live_r(**case, subset="smoke != 'refused'"))["n"] == 6


@pytest.mark.live_r
@pytest.mark.parametrize(
    "condition",
    [
        "g %in% c('ash', 'oak')",
        "g != h",
        "k != 999",
        "factor(k) != 10",
        "!(g %in% NA)",
        "factor(g, levels = c('ash', 'Birch', 'cedar', 'oak')) != 'oak'",
    ],
)
def test_valid_comparison_is_accepted(condition):
    assert (
        verify_with_live_r(data=SAMPLE_DATA, formula="y ~ x", subset=condition).verdict == "agree"
    )


@pytest.mark.live_r
@pytest.mark.parametrize("term", ["I(g == 'ash')", "I(factor(g) == 'ash')"])
def test_new_rows_and_folds_may_lack_the_level(term):
    new_rows = {"y": [1, 2], "x": [3, 4], "g": ["cedar", "cedar"]}
    folds = [1 if label == "ash" else 2 + index % 2 for index, label in enumerate(SAMPLE_DATA["g"])]
    result = verify_with_live_r(
        data=SAMPLE_DATA, formula=f"y ~ x + {term}", test=new_rows, predict=new_rows, folds=folds
    )
    assert result.verdict == "agree", result.errors


@pytest.mark.live_r
def test_level_that_only_the_test_rows_have_is_accepted():
    test_rows = {"y": [1, 2], "x": [3, 4], "g": ["oak", "ash"]}
    result = verify_with_live_r(
        data=SAMPLE_DATA, formula="y ~ x", versus="y ~ 1", subset="g != 'oak'", test=test_rows
    )
    assert result.verdict == "agree", result.errors


def write_labelled_file(directory, labels):
    """Write a Stata file whose `smoke` has the codes 0, 1 and 9, and return a case for it."""
    path = directory / "survey.dta"
    frame = pd.DataFrame(
        {"y": SAMPLE_DATA["y"][:8], "x": SAMPLE_DATA["x"][:8], "smoke": [0, 1, 9, 1] * 2}
    )
    frame.to_stata(path, write_index=False, value_labels={"smoke": labels})
    return {"data": str(path), "formula": "y ~ x"}


def get_notes(**keys):
    case = build_case({"data": SAMPLE_DATA, "formula": "y ~ x", **keys})
    return build_prepared_model(case.models[""]).notes


@pytest.mark.live_r
def test_label_of_a_partly_labelled_column_is_rejected(tmp_path):
    case = write_labelled_file(tmp_path, {9: "refused"})
    message = get_invalid_case_message(verify_with_live_r(**case, subset="smoke != 'refused'"))
    assert "smoke is numeric, so it never equals the text 'refused'" in message
    assert "use its code" in message
    assert get_engine_values(verify_with_live_r(**case, subset="smoke != 9"))["n"] == 6


@pytest.mark.parametrize(
    ("condition", "hint"),
    [
        ("k != 'refused'", "use its code"),
        ("'refused' != k", "use its code"),
        ("!(k %in% c(1, 'refused'))", "use its code"),
        ("!k %% 2 %in% 'odd'", "use its code"),
        ("as.numeric(factor(g)) != 'ash'", "use its code"),
        ("k != '10.0'", "without quotes"),
        ("m != 'NA'", "is.na(m)"),
        ("b != 'yes'", "TRUE or FALSE"),
        ("b != '1'", "TRUE or FALSE"),
        ("as.Date(k) != 'never'", "2021-03-14"),
        ("!(as.Date(k) %in% 'never')", "2021-03-14"),
    ],
)
def test_text_that_a_number_cannot_equal_is_rejected(condition, hint):
    with pytest.raises(InvalidInputError) as raised:
        get_notes(subset=condition)
    assert hint in raised.value.hint


@pytest.mark.parametrize(
    "condition",
    [
        "k != '10'",
        "k %in% c('1', '2', '999')",
        "x != 'Inf'",
        "b == 'TRUE'",
        "as.Date(k) != '1970/01/02'",
        "!(as.Date(k) %in% '1970-01-02')",
        "g %in% c('ash', 'cedar')",
        "as.numeric(as.character(factor(k))) > 1",
        "as.numeric(factor(pmin(k, 3))) > 1",
        "as.numeric(factor(g)) < x",
    ],
)
def test_unambiguous_comparison_has_no_note(condition):
    assert get_notes(subset=condition) == []


@pytest.mark.parametrize(
    "keys",
    [
        {"subset": "g %in% c('ash', 2)"},
        {"formula": "y ~ x * I(g %in% c('ash', 2))", "weights": "1 + g %in% c('ash', 2)"},
        {"versus": "y ~ x + I(g %in% c('ash', 2))"},
    ],
)
def test_value_that_is_not_a_level_gets_one_note(keys):
    expected = f"g is compared with '2', which no row can match; its levels are {LEVELS}"
    assert get_notes(**keys) == [expected]


@pytest.mark.live_r
@pytest.mark.parametrize(
    "condition",
    ["as.numeric(smoke) != 9", "1 < as.integer(smoke)", "(as.double(smoke) - 1) %in% 0:1"],
)
def test_level_index_compared_with_a_constant_gets_a_note(condition, tmp_path):
    case = write_labelled_file(tmp_path, {0: "no", 1: "yes", 9: "refused"})
    result = verify_with_live_r(**case, subset=condition)
    assert result.verdict == "agree"
    [note] = result.fits[0].notes
    assert "gives level indices (1 = 'no', 2 = 'yes', 3 = 'refused')" in note

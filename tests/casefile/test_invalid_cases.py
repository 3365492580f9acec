"""Bad input is refused with the file, the line and a hint."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import harness
from harness.casefile.reader import read_case
from harness.errors import HarnessError, InvalidInputError
from harness.formula.prepare import build_prepared_model

from support import LEAF_CASE_YAML, get_invalid_case_message

DATA_YAML = "data:\n  y: [1, 3, 2, 5]\n  x: [1, 2, 3, 4]\n"
REGRESSION_YAML = DATA_YAML + "formula: y ~ x\n"
FACTOR_YAML = "data:\n  y: [1, 3, 2, 5]\n  g: [a, b, a, b]\nformula: y ~ g\n"
INVALID_CASES = [
    ("", 1, "empty"),
    ("# only a comment\n", 1, "empty"),
    ("- 1\n", 1, "must be a mapping"),
    ("name: x\n", 1, "no `formula`"),
    ("observed: [1, 2]\n", 1, "no `predicted`"),
    (DATA_YAML + "  z: [1, 2, 3]\nformula: y ~ x\n", 4, "'z' has 3 values"),
    ("observed: [1, 2]\npredicted: [1, 2, 3]\n", 2, "has 3 values"),
    ("observed: []\npredicted: 1\n", 1, "must be a list"),
    ("observed: [1,\n  2o, 3]\npredicted: 1\n", 2, "'2o'"),
    ("observed: [1, .inf]\npredicted: 1\n", 1, "infinite"),
    ("observed: [1, 1e999]\npredicted: 1\n", 1, "infinite"),
    ("observed: [1, 2]\npredicted: 1e999\n", 2, "finite"),
    ("observed: [1, 1_00]\npredicted: 1\n", 1, "not a number"),
    ("observed: [1,5, 2,5]\npredicted: 1\n", 1, "decimal comma"),
    ("observed: [1,200, 950]\npredicted: 1\n", 1, "thousands"),
    ("observed: [1 2 3]\npredicted: 1\n", 1, "not a number"),
    ("observed: [NA, NA]\npredicted: 1\n", 2, "no complete rows"),
    ('data:\n  y: [1, 2, 4]\n  x: ["1.5", "2", "3"]\nformula: y ~ x\n', 3, "numbers as text"),
    ("data:\n  y: [1, 2, 4]\n  x: [$1, $2, $3]\nformula: y ~ x\n", 3, "'$1'"),
    (REGRESSION_YAML + "formula: y ~ 1\n", 5, "duplicate key 'formula', first on line 4"),
    (REGRESSION_YAML + "wieghts: x\n", 5, "did you mean 'weights'?"),
    (REGRESSION_YAML + "expect:\n  residual_mes: 1\n", 6, "did you mean 'residual_mse'?"),
    (REGRESSION_YAML + "expect:\n  mse: 1.o\n", 6, "not a finite number"),
    (REGRESSION_YAML + "expect:\n  mse: 1/0\n", 6, "not a finite number"),
    (REGRESSION_YAML + "expect:\n  mse:\n", 6, "not a finite number"),
    (REGRESSION_YAML + "expect:\n  mse: [1]\n", 6, "single number"),
    (REGRESSION_YAML + "expect:\n  coefficients: {}\n", 6, "empty"),
    (REGRESSION_YAML + "expect:\n  coefficients: {X: 1}\n", 6, "did you mean 'x'?"),
    (REGRESSION_YAML + "expect:\n  coefficients: [1, 2, 3]\n", 6, "more values"),
    (REGRESSION_YAML + "expect:\n  coefficients: {poly(x, 2)1: 3}\n", 6, "splits a name"),
    (REGRESSION_YAML + "expect:\n  test_mse: 1\n", 6, "only for a case with `test`"),
    (FACTOR_YAML + "expect:\n  coefficients: {ga: 1}\n", 6, "another baseline level"),
    ("observed: [1]\npredicted: {A: 1}\nexpect:\n  mse: {B: 0}\n", 4, "unknown key 'B'"),
    (REGRESSION_YAML + "known: {engine: r, statistics: [aic]}\n", 5, "lacks `reason`"),
    (REGRESSION_YAML + "format: 2\nnew_key: 1\n", 5, "upgrade"),
    (REGRESSION_YAML + "observed: [1]\n", 5, "no meaning"),
    (REGRESSION_YAML + "weights: x - 2\n", 5, "not negative"),
    (REGRESSION_YAML + "weights: x * 0\n", 5, "not all zero"),
    (REGRESSION_YAML + "weights: [1, 2]\n", 5, "has 2 values"),
    (REGRESSION_YAML + "weights: [1, 2, -1, 1]\n", 5, "not negative"),
    (REGRESSION_YAML + "subset: [1, 9]\n", 5, "row numbers from 1 to 4"),
    (REGRESSION_YAML + "subset: x > 9\n", 4, "no complete rows"),
    (REGRESSION_YAML + "tol: tiny\n", 5, "`tol`"),
    (REGRESSION_YAML + "folds: 2\n", 5, "cannot be a count"),
    (REGRESSION_YAML + "folds: [1, 1, 1, 1]\n", 5, "only one fold"),
    (REGRESSION_YAML + "test: {x: [1]}\n", 4, "in `test`, the data has no column 'y'"),
    (FACTOR_YAML + "test: {y: [1], g: [c]}\n", 4, "new level 'c'"),
    (FACTOR_YAML + "factors: {g: {levels: [a]}}\n", 5, "'b', which its `levels` lack"),
    (FACTOR_YAML + "factors: {g: {contrasts: helmet}}\n", 5, "did you mean 'helmert'?"),
    (FACTOR_YAML + "factors: {G: {}}\n", 5, "did you mean 'g'?"),
    (FACTOR_YAML + "factors: {g: {contrasts: [[1], [2], [3]]}}\n", 4, "3 rows"),
    (DATA_YAML + "formula: log(y - 1) ~ x\n", 4, "-inf in row 1"),
    ("data: gone.csv\nformula: y ~ x\n", 1, "cannot read"),
    ("data: mtcars\nformula: y ~ x\n", 1, "datasets::mtcars"),
    ("data: datasets::mtcar\nformula: y ~ x\n", 1, "did you mean 'mtcars'?"),
    ("data:\n\ty: [1]\n", 2, "not valid YAML"),
    ("observed: [1, 2\npredicted: 1\nname: a\n", 1, "not valid YAML"),
    (REGRESSION_YAML + "---\n" + REGRESSION_YAML, 6, "more than one"),
    ("observed: !!python/object/apply:os.getcwd []\n", 1, "plain data"),
]


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("text", "line", "phrase"), INVALID_CASES, ids=[phrase for _, _, phrase in INVALID_CASES]
)
def test_invalid_case_error_has_file_line_and_hint(write, text, line, phrase):
    path = write("bad.yaml", text)
    report = harness.verify(path)
    message = get_invalid_case_message(report.cases[0])
    assert report.exit_status == 2
    assert message.startswith(f"{path}:{line}: ")
    assert phrase in message
    assert "hint: " in message


YAML_FRAGMENTS = [
    *"[]{}:,-#&*!|>'\"\n\t ~`",
    "NA",
    "1e400",
    ": ",
    "\n  ",
    "*a",
    "&a ",
    "factors",
    "test",
    "é",
]
MANY_KEYS_YAML = (
    FACTOR_YAML + "weights: [1, 2, 1, 1]\nfolds: [1, 1, 2, 2]\nfactors: {g: {levels: [b, a]}}\n"
)
MANY_KEYS_YAML += "known: {engine: r, statistics: [aic], reason: x}\ntest: |\n  y,g\n  1,a\n  2,b\n"
PREDICTIONS_YAML = (
    "data: [{o: 1, p: 2}]\nobserved: o\npredicted: {A: p, B: 3}\nexpect: {mse: {A: 1}}\n"
)


@given(
    st.sampled_from([LEAF_CASE_YAML, MANY_KEYS_YAML, PREDICTIONS_YAML]),
    st.lists(
        st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from(["", *YAML_FRAGMENTS])),
        max_size=4,
    ),
)
def test_corrupted_case_raises_only_invalid_input_error(tmp_path, text, edits):
    for fraction, length, fragment in edits:
        offset = int(fraction * len(text))
        text = text[:offset] + fragment + text[offset + length :]
    (tmp_path / "case.yaml").write_text(text, encoding="utf-8")
    try:
        case = read_case(tmp_path / "case.yaml")
        assert all(len(build_prepared_model(model).design.y) for model in case.models.values())
    except HarnessError as error:
        assert isinstance(error, InvalidInputError)
        assert error.hint

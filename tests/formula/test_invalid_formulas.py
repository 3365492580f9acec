"""An expression outside the grammar raises an error with carets, and is never executed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.casefile.reader import build_case
from harness.errors import InvalidInputError
from harness.formula.functions import FUNCTIONS
from harness.formula.prepare import build_prepared_model

from support import SAMPLE_DATA, get_invalid_case_message, verify_with_live_r


@pytest.mark.parametrize(
    ("formula", "marked_text", "phrase"),
    [
        ("y ~ system('touch x')", "system('touch x')", "'system' is not supported"),
        ("y ~ x + base::log(x)", "base::log(x)", "write log() alone"),
        ("y ~ lgo(x)", "lgo(x)", "not supported"),
        ("y ~ x + zz", "zz", "did you mean 'z'?"),
        ("y ~ letters", "letters", "no column 'letters'"),
        ("y ~ d$x", "$", "name the column alone"),
        ("y ~ x[1]", "[", "subset"),
        ("y ~ x; quit()", ";", "not allowed"),
        ("y ~ x + 2", "2", "inside I()"),
        ("y ~ x^1", "1", "I(x^2)"),
        ("y = x", "=", "write `~`"),
        ("y + x", "y + x", "needs one ~"),
        ("y ~ log(x, bse = 2)", "log(x, bse = 2)", "did you mean 'base'?"),
        ("y ~ log(x, 2, 3)", "log(x, 2, 3)", "too many arguments"),
        ("y ~ log()", "log()", "too few arguments"),
        ("y ~ log(g)", "log(g)", "needs numbers"),
        ("y ~ poly(m, 2)", "poly(m, 2)", "missing"),
        ("y ~ poly(k, 3)", "poly(k, 3)", "distinct"),
        ("y ~ I(x == c(1, 2))", "x == c(1, 2)", "%in%"),
        ("y ~ I(3)", "I(3)", "has 1 values"),
        ("y ~ relevel(g, 'oak')", "relevel(g, 'oak')", "not a level"),
        ("y ~ as.Date(g)", "as.Date(g)", "not a date"),
        ("y ~ as.Date(k + 44000)", "as.Date(k + 44000)", "serial dates"),
        ("y ~ factor(x > 0)", "factor(x > 0)", "only one level"),
        ("g ~ x", "g", "must be numbers"),
        ("cbind(y, z) ~ x", "cbind(y, z)", "several responses"),
    ],
)
def test_error_carets_mark_the_invalid_expression(formula, marked_text, phrase):
    message = get_invalid_case_message(verify_with_live_r(data=SAMPLE_DATA, formula=formula))
    text, carets = message.splitlines()[1:3]
    assert text[carets.index("^") : len(carets)] == marked_text
    assert phrase in message


@pytest.mark.parametrize("key", ["weights", "offset", "subset"])
def test_unsupported_call_in_argument_is_rejected_and_not_run(key, tmp_path):
    code = f"file.create('{tmp_path}/ran')"
    assert "not supported" in get_invalid_case_message(
        verify_with_live_r(data=SAMPLE_DATA, formula="y ~ x", **{key: code})
    )
    assert not (tmp_path / "ran").exists()


ATOMS = [
    "x",
    "g",
    "b",
    "m",
    "k",
    "0",
    "1",
    "2",
    "-1",
    "0.5",
    "1e308",
    "Inf",
    "NA",
    "NULL",
    "TRUE",
    "'a'",
    ".",
]
OPERATORS = ["+", "-", "*", "/", ":", "^", "%in%", "%%", ">", "==", "&", "|", "~"]
KEYWORDS = sorted({name for each in FUNCTIONS.values() for name in each.parameters} - {"..."})


def build_call_strategy(inner):
    argument = inner | st.builds("{} = {}".format, st.sampled_from(KEYWORDS), inner)
    return st.builds(
        lambda name, arguments: f"{name}({', '.join(arguments)})",
        st.sampled_from(sorted(FUNCTIONS)),
        st.lists(inner, min_size=1, max_size=3) | st.lists(argument, max_size=3),
    )


EXPRESSIONS = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: (
        build_call_strategy(inner)
        | st.builds("({} {} {})".format, inner, st.sampled_from(OPERATORS), inner)
    ),
    max_leaves=6,
)
TOKEN_SEQUENCES = st.lists(
    st.sampled_from([*ATOMS, *OPERATORS, *'()`"\\,=! é\n#', "log(", "::"])
).map("".join)


@given(build_call_strategy(EXPRESSIONS) | EXPRESSIONS | TOKEN_SEQUENCES | st.text())
def test_arbitrary_text_gives_a_matrix_or_an_input_error(text):
    try:
        design = build_prepared_model(
            build_case({"data": SAMPLE_DATA, "formula": f"y ~ {text}"}).models[""]
        ).design
        assert design.compute_precise_columns().shape == (len(design.columns), len(design.y))
    except InvalidInputError as error:
        assert error.hint

"""An expression has the type, missing values and labels that plain R gives for the same text."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.data.table import CategoricalColumn, NumericColumn, Table
from harness.formula.evaluate import evaluate_expression
from harness.formula.parser import parse_expression
from harness.formula.tree import FormulaError

from support import (
    SAMPLE_DATA,
    evaluate_in_r,
    get_engine_values,
    get_invalid_case_message,
    verify_with_live_r,
)

TABLE = Table(
    {
        "i": NumericColumn(np.array([100000, 200000, np.nan, 0, -3]), is_integer=True),
        "x": NumericColumn(np.array([1, -2, np.nan, 0, 200000])),
        "b": NumericColumn(np.array([1.0, 0, 1, 0, 1]), "logical"),
    },
    5,
)
R_SETUP_CODE = """
i <- c(100000L, 200000L, NA, 0L, -3L); x <- c(1, -2, NA, 0, 200000); b <- c(1, 0, 1, 0, 1) == 1
bs <- splines::bs; ns <- splines::ns
"""


def evaluate_text(expression):
    return evaluate_expression(parse_expression(expression), TABLE)


def evaluate_text_in_r(code, expression):
    return list(evaluate_in_r(f"{R_SETUP_CODE}v <- suppressWarnings({expression}); {code}"))


def assert_same_labels(expression):
    """Assert that `expression` has R's type and R's text for each value.

    The text distinguishes NA from NaN, and 200000 from 2e+05.
    """
    value = evaluate_text(expression)
    texts = [text or "<NA>" for text in value.to_categorical().to_strings()]
    if isinstance(value, CategoricalColumn):
        kind = list(value.levels) if value.is_factor else ["character"]
    else:
        kind = ["integer" if value.is_integer else value.kind.replace("number", "double")]
    code = "t <- as.character(v); c(if (is.factor(v)) levels(v) else typeof(v), "
    assert kind + texts == evaluate_text_in_r(code + "ifelse(is.na(t), '<NA>', t))", expression)


def split_examples(text):
    return text.strip().replace("\n", "; ").split("; ")


INTEGER_EXPRESSIONS = """
i; i + 1; i + 1L; i * b; b + b; -b; +b; -i; 1/-i; 1/(i * -1L); i/1L; i^1L; i %% 7L; i %/% 7L
i %% 0L; i %/% 0L; i %/% 7; 1e5L; 1.5L; 3000000000L; 2147483646L + 1L; 1:3; 1.5:3; 1:2.5
3e9:3e9; seq(1, 3); seq(1, 5, 2); seq(1L, 5L, 2L); seq(1L, 5, 2L); abs(i); abs(b); sign(i); floor(i)
round(i); signif(i); as.integer(x); 1/as.integer(-0.5); as.numeric(i) * i; i * 1 * i; I(i); (i)
sum(i, na.rm = TRUE); sum(b); sum(2000000000L, 2000000000L); max(b); range(i, na.rm = TRUE)
max(1L, 0); median(1:3); median(1:4); mean(1:3); length(x); pmax(i, 1L); pmax(i, 1); pmin(b, b)
ifelse(b, i, 0L); ifelse(b, i, 0); ifelse(b | TRUE, i, 0); ifelse(b, NA, i)
ifelse(b, factor(i), 1L); factor(b, labels = 1:2 * 100000L)
c(i, b); c(i, 1); c(cbind(i, b)); c(matrix(i, 1)); cut(x, 2, labels = FALSE); factor(i)
factor(i + 0); as.character(i); as.character(x); as.character(b); interaction(i, x, drop = TRUE)
factor(i, levels = c(1e5, 2e5)); factor(x, levels = c(1L, 200000L))
i == "200000"; i %in% "2e+05"; cut(x, c(-5, 0, Inf), labels = c(100000L, 200000L))
"""
NAN_EXPRESSIONS = """
log(x) * 0; factor(round(log(x))); ordered(sqrt(x) * 0); as.factor(x/x); interaction(x/x, b)
as.character(-abs(x/x)); is.na(x/x); is.na(factor(x/x)); ifelse(b, 1, x/x); ifelse(x/x > 0, 1, 2)
ifelse(x/x, 1, 2); ifelse(b, "a", NaN); factor(x/x, levels = c(NaN, 1)); factor(x/x, levels = 1)
(x/x) %in% NA; (x/x) %in% NaN; (x/x) %in% c(1, NA, NaN); (x/x) %in% "NaN"; x/x == "NaN"
pmax(x/x, 0); pmin(0, x/x); pmax(NA, NaN); pmax(NaN, NA, na.rm = TRUE); Inf - Inf * x
(x/x)^0; signif(x/x); floor(x/x); asin(x) * 0; atan2(x/x, 0) * 0; as.integer(x/x); !(x/x)
as.numeric(c("NaN", "Inf", "a")); mean(c(1, NaN)); max(1, NaN); max(NA, NaN); sd(c(1, NaN))
median(c(1, NaN)); c(scale(x * 0)); cut(x/x, c(0, 1, 2)); NA_real_; x/x + b; x %% 0
sum(NA, na.rm = TRUE); max(NaN, na.rm = TRUE); min(NaN, na.rm = TRUE); median(b)
"""
CUT_EXPRESSIONS = """
cut(x, c(0, 12, 18, Inf)); cut(x, c(-Inf, 0, Inf)); cut(x, c(-Inf, 0, 5)); cut(x, c(-Inf, Inf))
cut(x, c(0, Inf), right = FALSE, include.lowest = TRUE); cut(1/x, c(-Inf, 0, Inf), right = FALSE)
cut(x, c(0, 12, 18, Inf), dig.lab = 0); cut(i, c(0L, 1000L, 200000L)); cut(i, 3, dig.lab = 10)
cut(x, c(1, 1 + 1e-13, 2)); cut(x, c(-0, 1e-5, 1)); cut(x * 0, 2); cut(x * 0 + 5, 3); cut(x, 2.7)
cut(c(-0.1, 0.2), 3); cut(x, c(0, 0.1, 2), dig.lab = 20); cut(x, c(3, NA, 0))
"""


@pytest.mark.live_r
@pytest.mark.parametrize(
    "expression",
    split_examples(INTEGER_EXPRESSIONS)
    + split_examples(NAN_EXPRESSIONS)
    + split_examples(CUT_EXPRESSIONS),
)
def test_type_missing_values_and_labels_match_r(expression):
    assert_same_labels(expression)


DECIMALS = st.builds("{}e{}".format, st.integers(-9999, 9999), st.integers(-6, 4))


@pytest.mark.live_r
@given(
    st.lists(DECIMALS | st.sampled_from(["Inf", "-Inf"]), min_size=2, max_size=5, unique_by=float),
    st.integers(1, 8),
    st.sampled_from(["", ", right = FALSE"]),
    st.sampled_from(["", ", include.lowest = TRUE"]),
)
def test_cut_labels_match_r_for_generated_breaks(breaks, digits, right, closed):
    assert_same_labels(f"cut(x, c({', '.join(breaks)}), dig.lab = {digits}{right}{closed})")


@pytest.mark.live_r
@pytest.mark.parametrize(
    "expression", ["i * i", "i * 20000L / 2", "-2147483647L - b", "abs(i) * length(x) * 3000L"]
)
def test_integer_overflow_is_rejected(expression):
    assert evaluate_text_in_r("sum(is.na(v)) > 1", expression) == [True]
    with pytest.raises(FormulaError, match="integer overflow") as raised:
        evaluate_text(expression)
    assert "as.numeric" in raised.value.hint


def test_row_selection_preserves_integer_type():
    assert TABLE.take(np.array([1])).get_column("i").to_categorical().levels == ("200000",)


@pytest.mark.live_r
def test_overflow_hint_gives_a_formula_that_agrees():
    build_formula = "y ~ I({}(k) * 50000L * 50000L)".format
    assert "as.numeric" in get_invalid_case_message(
        verify_with_live_r(data=SAMPLE_DATA, formula=build_formula("as.integer"))
    )
    assert (
        verify_with_live_r(data=SAMPLE_DATA, formula=build_formula("as.numeric")).verdict == "agree"
    )


DATE_EXAMPLES = """
2021-03-04|%F; 03/04/21|%D; 21/03/04|%x; 2021-03-04 10:00|%F; 2021-03-04T10:11:12Z|%Y-%m-%d
 4 Mar 2021|%e %b %Y; 4 March 2021|%d %b %Y; 4 mar 2021|%d %B %Y; 4MAY2021|%d %h %Y; 20210304|%Y%m%d
2021111|%Y%m%d; 2021- 3- 4|%F; 2021-03-04 10:11:12|%F %T; 2021-03-04 10:11|%F%t%R; 2021 63|%Y %j
2021-03-04 10:11:12.5|%F %H:%M:%OS; 2021-03-04 24:00:00|%F %X; 2021-03-04 23:00 -0500|%F %R %z
2021-03-04 00:30+0100|%F %R%z; 2021-03-04 10:11:12 PM|%F %r; Thu Mar  4 10:11:12 2021|%c
2021 09 4|%Y %U %u; 2021 9 0|%Y %W %w; 19 21-03-04|%C %y-%m-%d; 68-3-4|%y-%m-%d; 69-3-4|%y-%m-%d
1614816000|%s; 2021-03-04|%EY-%Om-%Od; Monday, 2021-03-04|%A, %F; 2021-03-04 1|%F %k
5%2021-3-4|5%%%F
"""


@pytest.mark.live_r
@pytest.mark.parametrize("example", split_examples(DATE_EXAMPLES))
def test_date_format_is_parsed_as_in_r(example):
    assert_same_labels("as.numeric(as.Date('{}', '{}'))".format(*example.split("|")))


@pytest.mark.parametrize(
    ("text", "pattern", "phrase"),
    [
        ("2021-03", "%Y-%m", "lacks the year, month or day"),
        ("03-04", "%m-%d", "lacks the year, month or day"),
        ("03/04/2021", "%m/%d/%y", "not a date"),
        ("21-03-04", "%F", "not a date"),
        ("2021-02-30", "%F", "not a date"),
        ("2021-03-04 UTC", "%F %Z", "cannot read a date by %Z"),
    ],
)
def test_date_that_r_drops_or_misparses_is_rejected(text, pattern, phrase):
    with pytest.raises(FormulaError, match=phrase):
        evaluate_text(f"as.Date('{text}', '{pattern}')")


@pytest.mark.live_r
@given(
    st.lists(st.sampled_from([0, 0, 0, 1, 2, 4, 4, 4]), min_size=3, max_size=9),
    st.sampled_from(["bs({})", "bs({}, degree = 1)", "ns({})", "ns({}, intercept = TRUE)"]),
    st.integers(4, 7).map("df = {}".format)
    | st.lists(st.sampled_from("0224"), min_size=1, max_size=3).map(
        lambda knots: f"knots = c({', '.join(knots)})"
    ),
)
def test_spline_on_tied_values_matches_r(values, call, knots):
    expression = call.format(f"c(0, 4, {', '.join(map(str, values))}), {knots}")
    expected = evaluate_text_in_r(
        "as.vector(v)", f"tryCatch({expression}, error = function(e) -99)"
    )
    if expected == [-99]:
        with pytest.raises(FormulaError, match="on a boundary"):
            evaluate_text(expression)
    else:
        np.testing.assert_allclose(
            evaluate_text(expression).values.ravel("F"), expected, atol=1e-12
        )


@pytest.mark.live_r
@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("tied_knot", [0, 2, 4])
@pytest.mark.parametrize("multiplicity", [1, 2, 3, 4, 5])
def test_bs_matches_r_at_every_knot_multiplicity(degree, tied_knot, multiplicity):
    knots = ", ".join(["3", *[str(tied_knot)] * multiplicity])
    expression = f"bs(c(-1, 0, 1, 2, 3, 4, {4 + (degree == 1)}), knots = c({knots}), "
    expression += f"degree = {degree}, intercept = TRUE, Boundary.knots = c(0, 4))"
    expected = evaluate_text_in_r("as.vector(v)", expression)
    np.testing.assert_allclose(evaluate_text(expression).values.ravel("F"), expected, atol=1e-12)


@pytest.mark.live_r
@pytest.mark.parametrize("tied_knot", [0, 2])
@pytest.mark.parametrize("multiplicity", [1, 2, 3, 4, 5])
def test_ns_matches_r_at_every_knot_multiplicity(tied_knot, multiplicity):
    knots = ", ".join(["3", *[str(tied_knot)] * multiplicity])
    expression = f"ns(c(0, 1, 2, 3, 4), knots = c({knots}))"
    expected = evaluate_text_in_r(
        "as.vector(v)", f"tryCatch({expression}, error = function(e) -99)"
    )
    if expected == [-99]:
        with pytest.raises(FormulaError, match="on a boundary"):
            evaluate_text(expression)
    else:
        np.testing.assert_allclose(
            evaluate_text(expression).values.ravel("F"), expected, atol=1e-12
        )


RESPONSE_VALUES = [1, 2.2, 2.9, 4.1, 5.3, 2, 1, 3, 6, 7, 2, 3]


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("x", "terms", "last_name"),
    [
        (range(8, 32, 2), "cut(x, c(0, 12, 18, Inf))", "(18,Inf]"),
        ([1, 1, 9, 9, 1, 9, -1, -2], "factor(round(log(x)))", "NaN"),
        (["2021-01-01", "2021-02-03", "2021-03-09", "2021-04-01"], 'as.Date(x, "%F")', ""),
        ([0] * 7 + [1, 2, 3, 4, 5], "bs(x, df = 4)", "4"),
        ([1e5, 2e5] * 3, "factor(as.integer(x))", "200000"),
    ],
)
def test_fit_agrees_and_has_r_coefficient_names(x, terms, last_name):
    result = verify_with_live_r(
        data={"y": RESPONSE_VALUES[: len(x)], "x": list(x)}, formula=f"y ~ {terms}"
    )
    assert result.verdict == "agree", (result.errors, result.differences)
    assert list(get_engine_values(result)["coefficients"])[-1] == terms + last_name


@pytest.mark.live_r
def test_integer_overflow_in_r_dataset_is_rejected():
    case = {"data": "MASS::Cars93"}
    message = get_invalid_case_message(
        verify_with_live_r(**case, formula="Price ~ I(Weight * RPM * Horsepower)")
    )
    assert "integer overflow" in message
    assert "53 of 93" in message  # plain R fits the other 40
    assert "as.numeric" in message
    fixed = verify_with_live_r(**case, formula="Price ~ I(as.numeric(Weight) * RPM * Horsepower)")
    assert fixed.verdict == "agree"
    assert get_engine_values(fixed)["n"] == 93


@pytest.mark.live_r
def test_integer_levels_in_r_dataset_use_fixed_notation():
    result = verify_with_live_r(data="MASS::Cars93", formula="Price ~ factor(Passengers * 100000L)")
    assert result.verdict == "agree"
    assert "factor(Passengers * 100000)400000" in get_engine_values(result)["coefficients"]

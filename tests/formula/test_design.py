"""The model matrix has the column names, order and values of R's `model.matrix`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.casefile.reader import build_case
from harness.data.r_formatting import format_r_number, sort_labels
from harness.engines.r.request import build_r_request
from harness.engines.r.serialization import decode_doubles
from harness.engines.r.session import get_shared_session
from harness.errors import InvalidInputError
from harness.formula.functions import FUNCTIONS
from harness.formula.parser import parse_expression
from harness.formula.prepare import build_prepared_model
from harness.formula.tree import Call, walk_tree
from harness.statistics.quantity import deduplicate_names

from formulas import EXPECTED_PREDICTION_FAILURES, FORMULA_TERMS, NEW_ROWS
from support import SAMPLE_DATA, evaluate_in_r, verify_with_live_r


def assert_same_matrix(*, must_be_finite=True, **case):
    prepared = build_prepared_model(build_case(case).models[""])
    reply = get_shared_session().submit(build_r_request(prepared, "matrix"), 60)()
    design = prepared.design
    assert design.names == deduplicate_names(reply["names"])
    expected = decode_doubles(reply["values"])
    absolute_tolerance = 1e-11 * np.abs(expected).max(initial=0)
    np.testing.assert_allclose(design.x.ravel("F"), expected, rtol=1e-11, atol=absolute_tolerance)
    # The arbitrary-precision matrix must have the same values.
    precise = design.compute_precise_columns().astype(float)
    is_finite = np.isfinite(precise)
    assert is_finite.all() or not must_be_finite
    np.testing.assert_allclose(
        precise[is_finite], design.columns[is_finite], 1e-9, 100 * absolute_tolerance + 1e-9
    )


@pytest.mark.live_r
@pytest.mark.parametrize("terms", FORMULA_TERMS)
def test_model_matrix_matches_r(terms):
    assert_same_matrix(data=SAMPLE_DATA, formula=f"y ~ {terms}")


@pytest.mark.live_r
@pytest.mark.parametrize("terms", FORMULA_TERMS)
def test_statistics_agree_on_training_and_test_rows(terms):
    result = verify_with_live_r(
        data=SAMPLE_DATA, formula=f"y ~ {terms}", weights="w", test=NEW_ROWS
    )
    expected = EXPECTED_PREDICTION_FAILURES.get(terms, "agree")
    assert result.verdict == expected, (result.errors, result.differences)


def test_formula_terms_cover_every_registered_function():
    nodes = [node for terms in FORMULA_TERMS for node in walk_tree(parse_expression(terms))]
    assert {node.function for node in nodes if isinstance(node, Call)} == set(FUNCTIONS)


@pytest.mark.live_r
@pytest.mark.parametrize(
    "response", ["y/x", "log(y)", "I(y > 9)", "b", "y - z", "scale(y)", "-y^2"]
)
def test_response_expression_agrees_with_r(response):
    assert verify_with_live_r(data=SAMPLE_DATA, formula=f"{response} ~ . - m").verdict == "agree"


@pytest.mark.live_r
@pytest.mark.parametrize(
    "name",
    [
        "`a b`",
        "a.b",
        "a_b",
        "größe",
        "长度",
        "yield",
        "`if`",
        "`2x`",
        "`a\\`b`",
        "T",
        "c",
        "`log(x)`",
    ],
)
def test_unusual_column_name_agrees_with_r(name):
    column = name.removeprefix("`").removesuffix("`").replace("\\", "")
    for source in ("x", "g"):
        data = {"y": SAMPLE_DATA["y"], "z": SAMPLE_DATA["z"], column: SAMPLE_DATA[source]}
        assert (
            verify_with_live_r(data=data, formula=f"y ~ z * {name} + is.na({name})").verdict
            == "agree"
        )


@pytest.mark.live_r
@pytest.mark.parametrize(
    "contrasts", ["sum", "helmert", "poly", "SAS", [[1, 0], [1, 1], [-2, 3]], {"lin": [-1, 0, 1]}]
)
def test_declared_contrasts_match_r(contrasts):
    assert_same_matrix(
        data=SAMPLE_DATA, formula="y ~ g * x", factors={"g": {"contrasts": contrasts}}
    )


def join_with_spaces(*parts):
    return st.tuples(*parts).map(" ".join)


NUMERIC_EXPRESSIONS = st.recursive(
    st.sampled_from(["x", "z", "m", "k", "b", "2", "0.1", "3", "pi"]),
    lambda inner: st.one_of(
        join_with_spaces(inner, st.sampled_from("+ - * / + - * > <= & | ==".split()), inner),  # noqa: SIM905
        join_with_spaces(st.sampled_from(["-", "!"]), inner),
        join_with_spaces(inner, st.sampled_from(["^2", "^-1", "%% 3", "%/% 2"])),
        inner.map("({})".format),
        st.builds(
            "{}({})".format, st.sampled_from(["abs", "sqrt", "round", "is.na", "floor"]), inner
        ),
        st.builds("ifelse({}, {}, {})".format, st.sampled_from(["b", "m > 2"]), inner, inner),
        st.builds("pmax({}, {})".format, inner, inner),
    ),
    max_leaves=6,
)
VARIABLES = st.sampled_from(
    [
        "x",
        "z",
        "m",
        "g",
        "h",
        "b",
        "factor(k)",
        "ordered(g)",
        "poly(x, 2)",
        "C(h, sum)",
        "0",
        "1",
        "offset(z)",
    ]
)
RIGHT_HAND_SIDES = st.recursive(
    VARIABLES,
    lambda inner: st.one_of(
        join_with_spaces(inner, st.sampled_from(["+", "+", "-", "*", ":", "/", "%in%"]), inner),
        inner.map("({})".format),
        inner.map("({})^2".format),
    ),
    max_leaves=7,
)


def assert_same_matrix_or_both_reject(**case):
    """Assert that the matrix of `case` matches R's, or that plain R also rejects `case`."""
    try:
        # An intermediate division by exactly zero gives a non-finite ball.
        assert_same_matrix(must_be_finite=False, **case)
    except InvalidInputError as error:
        code = "inherits(try(lm(as.formula(f), d, rows), silent = TRUE), 'try-error')"
        data, rows = pd.DataFrame(case["data"]), case.get("subset")
        assert evaluate_in_r(code, f=case["formula"], d=data, rows=rows)[0], error.message


@pytest.mark.live_r
@given(RIGHT_HAND_SIDES, st.lists(st.integers(1, 16), min_size=8, max_size=20), st.booleans())
def test_generated_formula_matches_r(terms, rows, by_subset):
    if by_subset:
        assert_same_matrix_or_both_reject(data=SAMPLE_DATA, formula=f"y ~ {terms}", subset=rows)
    else:
        data = {name: [cells[row - 1] for row in rows] for name, cells in SAMPLE_DATA.items()}
        assert_same_matrix_or_both_reject(data=data, formula=f"y ~ {terms}")


@pytest.mark.live_r
@given(NUMERIC_EXPRESSIONS)
def test_generated_expression_matches_r(expression):
    assert_same_matrix_or_both_reject(data=SAMPLE_DATA, formula=f"y ~ I({expression})")


@pytest.mark.live_r
@given(st.lists(st.integers(-99999, 99999), min_size=16, max_size=16), st.integers(0, 3))
def test_round_and_signif_match_r(thousandths, digits):
    data = {"y": SAMPLE_DATA["y"], "x": [value * 5 / 10000 for value in thousandths]}
    assert_same_matrix(data=data, formula=f"y ~ round(x, {digits}) + signif(x, {digits + 1})")


@pytest.mark.live_r
@given(st.lists(st.text("aAbBeéÉèzZ019 _-.+<(äößñ", max_size=4), unique=True, min_size=1))
def test_label_order_matches_r_sort(labels):
    assert list(sort_labels(labels)) == list(evaluate_in_r("sort(x)", x=labels))


@pytest.mark.live_r
@given(st.integers(-(10**9), 10**9), st.integers(-14, 5))
def test_number_format_matches_r_deparse(digits, exponent):
    value = float(f"{digits}e{exponent}")
    assert format_r_number(value) == evaluate_in_r("deparse(x)", x=value)[0]

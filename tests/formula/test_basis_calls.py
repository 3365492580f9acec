"""A basis call is rejected if R's own `lm` or `predict` fails on it, and otherwise matches R."""

import numpy as np
import pandas as pd
import pytest

from harness.casefile.reader import build_case
from harness.errors import InvalidInputError
from harness.formula.prepare import build_prepared_model

from formulas import NEW_ROWS
from support import SAMPLE_DATA, evaluate_in_r, get_invalid_case_message, verify_with_live_r

pytestmark = pytest.mark.live_r

OUTER_CALLS = [
    "poly({}, 2)",
    "poly({}, 2, raw = TRUE)",
    "poly(z, {}, degree = 2)",
    "scale({})",
    "ns({}, 2)",
    "bs({}, 4)",
]
INNER_EXPRESSIONS = [
    "scale(x)",
    "scale(I(x))",
    "I(scale(x)^3)",
    "-exp(scale(x))",
    "as.numeric(scale(x))",
    "ifelse(scale(x) > 0, x, z)",
    "pmax(-1, scale(x))",
    "x - mean(x)",
]
TERMS = [outer.format(inner) for outer in OUTER_CALLS for inner in INNER_EXPRESSIONS] + [
    "scale(x, TRUE, FALSE)",
    "scale(x, FALSE, FALSE)",
    "scale(x, FALSE, 3)",
    "scale(x, cen = 2)",
    "scale(x, sc = FALSE)",
    "scale(center = 2, x)",
    "I(scale(x, 2, 3))",
    "I(poly(scale(x), 2))",
    "splines::ns(df = 2, x)",
    "bs(df = 4, x = x)",
    "ns(x = x, 2)",
    "poly(degree = 2, x)",
]


def predict_in_r(term, new_rows):
    """Return plain R's predictions, which are empty if R raises an error."""
    code = """ns <- splines::ns; bs <- splines::bs
    tryCatch(suppressWarnings(predict(lm(as.formula(f), d), new)), error = function(e) double())"""
    return list(
        evaluate_in_r(
            code, f=f"y ~ {term}", d=pd.DataFrame(SAMPLE_DATA), new=pd.DataFrame(new_rows)
        )
    )


def predict_from_design(term, new_rows):
    case = build_case({"data": SAMPLE_DATA, "formula": f"y ~ {term}", "test": new_rows})
    prepared = build_prepared_model(case.models[""])
    return prepared.test.x @ np.linalg.lstsq(prepared.design.x, prepared.design.y)[0]


@pytest.mark.parametrize("term", TERMS)
def test_term_is_rejected_or_predicted_as_in_r(term):
    if expected := predict_in_r(term, NEW_ROWS):
        np.testing.assert_allclose(predict_from_design(term, NEW_ROWS), expected, rtol=1e-8)
    else:
        with pytest.raises(InvalidInputError, match=r"R's (predict|poly)\(\)"):
            predict_from_design(term, NEW_ROWS)


@pytest.mark.parametrize("keys", [{"test": NEW_ROWS}, {"predict": NEW_ROWS}, {"folds": [1, 2] * 8}])
@pytest.mark.parametrize(
    ("term", "hint", "replacement"),
    [
        ("scale(x, 2, 3)", "write {}", "scale(x, center = 2, scale = 3)"),
        ("ns(df = 2, x)", "write {}", "ns(x, df = 2)"),
        ("poly(scale(x), 2)", "remove scale()", "poly(x, 2)"),
        ("poly(I(scale(x)^3), 2)", "write {}", "poly(as.numeric(I(scale(x)^3)), 2)"),
        ("scale(scale(x), FALSE)", "write {}", "scale(as.numeric(scale(x)), FALSE)"),
    ],
)
def test_hint_gives_a_term_that_agrees(term, hint, replacement, keys):
    message = get_invalid_case_message(
        verify_with_live_r(data=SAMPLE_DATA, formula=f"y ~ {term}", **keys)
    )
    assert hint.format(replacement) in message
    assert (
        verify_with_live_r(data=SAMPLE_DATA, formula=f"y ~ {replacement}", **keys).verdict
        == "agree"
    )


@pytest.mark.parametrize("term", ["scale(x, 2, 3)", "ns(df = 2, x)", "poly(scale(x), 2)"])
def test_term_is_accepted_without_new_rows(term):
    assert verify_with_live_r(data=SAMPLE_DATA, formula=f"y ~ {term}").verdict == "agree"


def test_bivariate_poly_on_one_row_is_rejected():
    term, row = "poly(x, z, degree = 2)", {name: cells[3:4] for name, cells in SAMPLE_DATA.items()}
    assert predict_in_r(term, row) == []
    with pytest.raises(InvalidInputError, match="on a single row"):
        predict_from_design(term, row)

"""Marking of answers, which must be identical in Python and in the practice page's JavaScript."""

import random
from dataclasses import asdict
from functools import cache

import pytest

import harness
from harness.errors import InvalidInputError
from harness.teaching.answer_keys import build_answer_key, resolve_answer_targets
from harness.teaching.marking import mark_answer

from support import PROJECT_ROOT, SAMPLE_DATA

LINE_CASE = {"data": {"x": [0, 1, 2, 3, 4], "y": [2, 1, 5, 5, 10]}, "formula": "y ~ x"}
QUESTIONS = {
    "63/5": ({"observed": [1, 2, 3, 7, 0], "predicted": 0, "units": "kg"}, None),
    "64/3": ({"observed": [8, 1, 1], "predicted": [0, 1, 1], "units": "thousand dollars"}, None),
    "26/3": ({"data": {"y": [1, 3, 8]}, "formula": "y ~ 1"}, "mse"),
    "2.5e8": ({"observed": [1e4, 2e4], "predicted": 0, "units": "m/s"}, None),
    "2.5e-6": ({"observed": [1e-3, 2e-3], "predicted": 0}, None),
    "model A": ({"observed": [1, 2], "predicted": {"A": [2, 4], "B": [1, 7]}}, "mse[A]"),
    "line": (LINE_CASE, None),
    "hold-out": (LINE_CASE | {"test": {"x": [1, 2, 3], "y": [9, 1, 7]}}, "test_mse"),
    "weights": (LINE_CASE | {"weights": [1, 2, 1, 3, 1]}, None),
    "wide": ({"data": SAMPLE_DATA, "formula": "y ~ x + z + k"}, None),
    "12.75": ({"observed": [7, 1, 1, 0], "predicted": 0, "units": "thousand dollars"}, None),
    "10.25": ({"observed": [6, 2, 1, 0], "predicted": 0, "units": "minutes"}, None),
    "10.5": ({"observed": [6, 2, 1, 1], "predicted": 0, "units": "cm"}, None),
    "crates": ({"observed": [6, 2, 1, 1], "predicted": 0, "units": "crates"}, None),
    "$1000s": ({"observed": [7, 1, 1, 0], "predicted": 0, "units": "$1000s"}, None),
    "euros": ({"observed": [3], "predicted": 0, "units": "euros"}, "rmse"),
    "sse": (LINE_CASE, "sse"),
    "root": ({"observed": [3], "predicted": 0, "units": "m"}, "rmse"),
    "glm": ({"data": SAMPLE_DATA, "formula": "b ~ x", "family": "binomial"}, None),
    "test": ({"data": {"y": [1, 2, 4, 9]}, "formula": "y ~ 1", "htest": "t.test()"}, None),
    "r_squared": (LINE_CASE, "r_squared"),
}
CORRECT_ANSWERS = {
    "63/5": [
        *["12.6", "12,6", " 12.60 ", "12.6.", "+12.6", "1.26e1", "1.26E+1", "63 / 5", "12 3/5"],
        *["12.6 kg²", "63/5 kg^2", "12.6kg2", "12.6 KG**2", "12.6 square kg", "12.6 kg squared"],
        *["MSE = 12.6", "mse: 12.6", "MSE = 63/5 = 12.6 kg²", "the MSE is 12.6", "12.6\xa0kg²"],
        *["12⅗", "12.6 square kilos", "12.6 sq. kg", "SSE/n = 12.6", "SSE = 63, MSE = 12.6"],
    ],
    "64/3": [
        *["≈21.33", "~21.3", "about 21.33", "21 1/3", "21⅓", "21,333", "21.333...", "21.3333…"],
        *["21.33 (thousand dollars)²", "21.33 thousand dollars squared", "MSE ≈ 21,33"],
    ],
    "26/3": ["8.67", "8.667", "8 2/3", "8.67 units²"],
    "test": ["p = .11", "p-value: 0.110", "11%", "P = 11,0 %"],
    "r_squared": ["R² = 0.81", "81%", "81.3 %"],
    "2.5e8": ["250,000,000", "250 000 000", "2.5 × 10^8", "2.5e8 (m/s)²", "2.5e8 m²/s²"],
    "2.5e-6": ["0.0000025", "2.5e−6", "0,0000025", "2.5 × 10⁻⁶", "2.5x10^(-6)"],
    "root": ["3 m", "300 cm", "3 metres"],
    "12.75": [
        *["12,750,000 dollars²", "12.75 million dollars²", "12750000 square dollars"],
        *["12.75 k$²", "12.75 ($1000)²", "12.75 (1,000 dollars)^2", "12.75 ($k)²"],
    ],
    "$1000s": ["12.75 ($1000s)²", "12.75 (thousand dollars)²", "12,750,000 $²"],
    "euros": ["€3", "RMSE = € 3.00", "3 €", "3 EUR"],
    "10.25": ["10.25 min2", "10.25 min²", "10.25 minutes^2", "36,900 s²", "10.25 square minutes"],
    "10.5": [
        "10.5 (cm²)",
        "10.5 (cm)²",
        "10.5cm2",
        "1050 mm²",
        "10.5 units²",
        "10.5 [cm^2]",
        "10.5 cm.²",
    ],
    "crates": ["10.5 crates²", "10.5 crate2"],
}
OTHER_ANSWERS = [
    ("26/3", "8.7", "nearly", "another decimal"),
    ("26/3", "8.66", "nearly", "last digit"),
    ("2.5e-6", "3e-6", "nearly", "rounded too far"),
    ("26/3", "8.6", "nearly", "last digit"),
    ("2.5e-6", "0.0000", "nearly", "rounded to nothing"),
    ("63/5", "12.6 kg", "nearly", "Give it in kg²"),
    ("63/5", "12.6 g²", "nearly", "Give it in kg²"),
    ("12.75", "12.75 dollars²", "nearly", "Give it in (thousand dollars)²"),
    ("12.75", "12.75 thousand dollars", "nearly", "Give it in (thousand dollars)²"),
    ("12.75", "12750 dollars²", "wrong", "squared units need its square"),
    ("12.75", "$12.75", "nearly", "Give it in (thousand dollars)²"),
    ("euros", "$3", "nearly", "Give it in euros"),
    ("10.25", "10.25 kg²", "nearly", "Give it in minutes²"),
    ("10.25", "10.25 kg2", "nearly", "Give it in minutes²"),
    ("10.25", "10.25 min", "nearly", "Give it in minutes²"),
    ("crates", "10.5 boxes²", "nearly", "Give it in crates²"),
    ("sse", "15.33", "wrong", "n and df swapped"),
    ("sse", "5.52", "wrong", "n and df swapped"),
    ("hold-out", "3.47", "wrong", "(the MAE)"),
    ("63/5", "63 kg", "wrong", "bare SSE"),
    ("63/5", "RMSE = 12.6", "nearly", "It is the MSE"),
    ("root", "3 m²", "nearly", "Give it in m."),
    ("line", "0.6", "wrong", "is the intercept"),
    ("line", "1.28", "wrong", "(the MAE)"),
    ("line", "4.6", "wrong", "Divide by n − 2"),
    ("hold-out", "3.07", "wrong", "is the residual MSE"),
    ("26/3", "4", "wrong", "the best constant itself"),
    ("26/3", "13", "wrong", "Divide by n, the number of rows"),
    ("26/3", "-8.67", "wrong", "no known mistake"),
    ("26/3", "NA", "wrong", "Wrong"),
    ("64/3", "21", "nearly", "rounded too far"),
    ("2.5e-6", "0", "wrong", "Wrong"),
    ("2.5e-6", "0.00001", "wrong", "no known mistake"),
    ("model A", "12.5", "wrong", "is the MSE of model B"),
    ("line", "1.84", "wrong", "Divide by n − 2, as the line used two degrees of freedom."),
    ("line", "9.2", "wrong", "Divide by n − 2"),
    ("hold-out", "1.84", "wrong", "training rows scored"),
    ("hold-out", "54.08", "wrong", "Divide by the number of test rows"),
    ("test", "t = 0.110", "nearly", "It is the p-value"),
    ("test", "2.25", "wrong", "is the test statistic"),
    ("test", "0.11%", "wrong", "the test's arguments"),
    ("r_squared", "p = 0.81", "nearly", "not its name"),
    ("sse", "MSE = 9.2", "nearly", "not its name"),
    ("26/3", "26.3/3", "wrong", "Wrong"),
    ("26/3", "27/3", "wrong", "Wrong"),
    ("glm", "22.1807", "wrong", "null deviance"),
    *[
        ("63/5", typed, "unreadable", "Type a number")
        for typed in [
            *["", "kg", "12.6²", "12.6^2", "12.6 million", "12.6 or 13", "1/0", "1e999", "1,2,6"],
            *["12 6", "0x10", "constructor", "$& {answer}", "1" * 5000],
        ]
    ],
]
ANSWERS = [
    (q, typed, "right", "Right") for q in CORRECT_ANSWERS for typed in CORRECT_ANSWERS[q]
] + OTHER_ANSWERS


@cache
def build_question(name):
    keys, statistic = QUESTIONS[name]
    lesson = harness.explain(**keys)
    return (
        lesson,
        statistic,
        build_answer_key(resolve_answer_targets(lesson.case, lesson.fits, statistic), lesson.fits),
    )


@pytest.mark.parametrize(("name", "typed", "verdict", "phrase"), ANSWERS, ids=lambda x: x[:30])
def test_answer_gets_the_expected_verdict_and_message(name, typed, verdict, phrase):
    lesson, statistic, key = build_question(name)
    marking = mark_answer(key, typed)
    assert marking.verdict == verdict
    assert phrase in str(marking)
    if verdict == "unreadable":
        with pytest.raises(InvalidInputError, match="not a finite number"):
            lesson.check(typed, statistic)
    else:
        assert lesson.check(typed, statistic) == marking


def test_weighted_prediction_mse_is_not_confused_with_sse_over_n():
    lesson = build_question("weights")[0]
    (fit,) = lesson.fits
    assert "is the prediction MSE" in str(lesson.check(fit["mse"]))
    assert "prediction MSE" not in str(lesson.check(fit["sse"] / 5))


def test_fraction_with_a_rounded_numerator_is_marked_to_its_digits():
    lesson = build_question("wide")[0]
    sse, df = lesson.fits[0]["sse"], lesson.fits[0]["df_residual"]
    assert lesson.check(f"{sse:.2f}/{df:g}")
    assert not lesson.check(f"{sse + 0.02:.2f}/{df:g}")
    assert "n - 1" in str(lesson.check(f"{sse:.2f}/15"))


def test_one_mistake_is_not_reported_as_several():
    lesson = build_question("glm")[0]
    assert "Several" not in str(lesson.check(lesson.fits[0]["residual_mse"]))


def test_dividing_by_n_minus_2_is_diagnosed_in_multiple_regression():
    lesson = build_question("wide")[0]
    assert "as if a line had been fitted" in str(lesson.check(lesson.fits[0]["sse"] / 14))


@pytest.mark.parametrize(
    ("second", "right", "wrong"),
    [
        ([1, 9], ["A", "a", "Model A is better"], ["B", "tie"]),
        ([3, 3], ["tie", "Neither"], ["A", "model B"]),
    ],
)
def test_model_name_or_tie_is_marked_against_the_lowest_mse(second, right, wrong):
    lesson = harness.explain(observed=[1, 2], predicted={"A": [2, 4], "B": second})
    assert all(map(lesson.check, right))
    assert not any(map(lesson.check, wrong))
    with pytest.raises(InvalidInputError, match="a model's name"):
        lesson.check("C")


@pytest.mark.parametrize("name", QUESTIONS)
def test_javascript_marking_matches_python(open_page, name):
    key, rng = build_question(name)[2], random.Random(name)
    values = [each.value for tier in key.tiers[:6] for each in tier.candidates]
    answers = [answer for _, answer, *_ in ANSWERS]
    answers += [
        format(value, format_spec)
        for value in values
        for format_spec in (".1f", ",.2f", ".3g", ".6e")
    ]
    tokens = [*"0123456789.,/ -=e²⅓(", "21", "12.6", "kg", "min", "^2", "mse", "000"]
    answers += ["".join(rng.choices(tokens, k=rng.randint(1, 6))) for _ in range(300)]
    page = open_page("")
    script = PROJECT_ROOT / "harness/reporting/html/templates/marking.js"
    page.add_script_tag(content=script.read_text(encoding="utf-8"))
    javascript_results = page.evaluate(
        "([key, all]) => all.map((each) => markAnswer(key, each))", [asdict(key), answers]
    )
    for answer, actual in zip(answers, javascript_results, strict=True):
        expected = mark_answer(key, answer)
        assert actual == {"verdict": expected.verdict, "lines": list(expected.lines)}, answer

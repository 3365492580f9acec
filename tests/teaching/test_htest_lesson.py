"""The lesson on a hypothesis test."""

import numpy as np
import pytest

from harness.casefile.reader import build_case
from harness.errors import HarnessError
from harness.fuzzing.generate_htest import generate_htest_example
from harness.models.kinds.htest import SIGNATURES
from harness.reporting.explanation import Explanation
from harness.teaching.document import DistributionBlock

from support import evaluate_in_r

DATA = {"y": [3, 5, 4, 9, 12, 4, 17, 9], "g": list("aaaabbbb")}


def explain_test(call):
    return Explanation(build_case({"data": DATA, "formula": "y ~ g", "htest": call}))


def test_shaded_probability_is_the_p_value():
    functions = set()
    for index in range(150):
        try:
            explanation = Explanation(
                build_case(generate_htest_example(0, index).to_case_mapping())
            )
        except HarnessError:
            continue
        fit, blocks = explanation.fits[0], explanation.lesson.steps[2].blocks
        assert "nan" not in explanation.to_text()
        if np.isnan(fit["p_value"]):
            continue
        functions.add(fit.test.function)
        block = blocks[-1]
        assert isinstance(block, DistributionBlock)
        assert "<polygon" in explanation.to_html()
        # A density may have a pole, so the tail is measured by the area that is not shaded too.
        areas = [block.heights * block.is_tail, block.heights * ~block.is_tail]
        is_discrete = block.has_bars or "exact" in block.title
        tail, rest = (each.sum() if is_discrete else np.trapezoid(each, block.x) for each in areas)
        assert pytest.approx(fit["p_value"], abs=0.025) in (tail, 1 - rest), index
    assert functions == set(SIGNATURES)


def test_terminal_lesson_has_the_working_and_the_tail():
    text = explain_test("t.test()").to_text()
    assert "t = (5.25 − 10.5) / 3.0242 = -1.736" in text
    assert "The t distribution with 4.3" in text
    assert any(line.strip().startswith("▁") and "░" in line for line in text.splitlines())
    assert "t.test(y ~ g, data = d)" in text


@pytest.mark.parametrize(
    ("call", "mistaken_call", "cause"),
    [
        ("t.test()", "t.test(var.equal = TRUE)", "a pooled variance"),
        ("t.test()", 't.test(alternative = "less")', "a one-sided test"),
        ("wilcox.test()", "wilcox.test(correct = FALSE)", "no continuity correction"),
    ],
)
def test_marking_names_the_wrong_default(call, mistaken_call, cause):
    explanation = explain_test(call)
    result = explanation.check(f"{explain_test(mistaken_call).fits[0]['p_value']:.3g}")
    assert result.verdict == "wrong"
    assert cause in str(result)
    assert explanation.check(f"p = {explanation.fits[0]['p_value']:.3g}")


@pytest.mark.live_r
@pytest.mark.filterwarnings("ignore::harness.RWarning")
def test_r_snippet_runs_and_gives_the_p_value():
    checked_count = 0
    for index in range(60):
        try:
            example = generate_htest_example(0, index)
            explanation = Explanation(build_case(example.to_case_mapping()))
        except HarnessError:
            continue
        (_, code), expected = explanation.lesson.steps[3].blocks[0], explanation.fits[0]["p_value"]
        if np.isfinite(expected) and "First read" not in code:
            actual = evaluate_in_r(f"({{{code}\n}})$p.value")
            assert actual == pytest.approx(expected, abs=5e-5), code
            checked_count += 1
    assert checked_count > 30

"""The lessons on penalised fits and subset selections."""

import re

import pytest

import harness

from support import CASES_DIRECTORY, SAMPLE_DATA

BASE_KEYS = {"data": SAMPLE_DATA, "formula": "y ~ x + z + x:z"}
FOLDS = [1 + index % 3 for index in range(len(SAMPLE_DATA["y"]))]
WIDE_DATA = {"y": [1, 3, 2], "x": [1, 2, 4], "z": [2, 4, 8], "u": [5, 1, 1], "k": [1, 1, 1]}


@pytest.mark.live_r
def test_cross_validated_lasso_has_its_path_and_its_curve():
    explanation = harness.explain(CASES_DIRECTORY / "penalized/lasso-cross-validation.yaml")
    text = " ".join(explanation.to_text().split())
    assert "lowest at λ = 0.1204, which R calls lambda.min" in text
    assert "1.2041, or lambda.1se" in text
    assert "* Education" in text
    assert text.count("log λ") == explanation.to_html().count("<figure") == 2
    assert explanation.check(0.1204)
    assert not explanation.check(1.2041)


@pytest.mark.live_r
def test_selection_lists_each_step_and_chooses_by_bic():
    explanation = harness.explain(CASES_DIRECTORY / "selection/best-subset.yaml")
    (fit,) = explanation.fits
    bic = fit.values("subset_bic")
    text = " ".join(explanation.to_text().split())
    assert f"the BIC chooses {bic.argmin() + 1} columns" in text
    assert explanation.check(round(bic.min(), 4))
    assert not explanation.check(round(bic.max(), 4))


@pytest.mark.parametrize(
    "keys",
    [
        {"penalty": {"lambda": 0}},
        {"penalty": {"lambda": 1e6}, "folds": FOLDS},
        {"penalty": {"alpha": 0.5, "lambda": [1, 0]}, "test": SAMPLE_DATA},
        {"penalty": {"alpha": 0, "nlambda": 5}, "formula": "y ~ 0 + x + z"},
        {"penalty": {"lambda": 0.1}, "data": WIDE_DATA, "formula": "y ~ ."},
        {"selection": {"max_size": 1}, "folds": FOLDS, "test": SAMPLE_DATA},
        {"selection": {}, "data": WIDE_DATA, "formula": "y ~ ."},
        {"selection": {}, "data": WIDE_DATA, "formula": "k ~ x + u"},
    ],
)
def test_degenerate_case_has_a_lesson_with_a_plot(keys):
    explanation = harness.explain(**BASE_KEYS | keys)
    page = explanation.to_html()
    assert "<polyline" in page
    assert not re.search(
        r"\b(nan|inf)\b", explanation.to_text() + page[page.index("<figure") :].split("<script")[0]
    )


def test_lasso_lesson_derives_its_mse_and_explains_early_stopping():
    explanation = harness.explain(**BASE_KEYS, penalty={"lambda": 0.1})
    assert f"MSE = SSE / n = {explanation.fits[0]['sse']:.4f} / 16" in explanation.to_text()
    assert "stop before they reach the best fit" in str(explanation.check("123456.7"))


def test_missing_recording_names_the_data_set(tmp_path):
    (path := tmp_path / "case.yaml").write_text("data: datasets::cars\nformula: dist ~ speed")
    assert "cannot load R's data set datasets::cars" in harness.verify(path, r="recorded").to_text()

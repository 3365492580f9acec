"""R's data sets arrive whole, live and from a recording."""

import pytest

import harness
from harness.runner.recording import record_case

from support import evaluate_in_r, get_engine_values, verify_with_live_r

pytestmark = pytest.mark.live_r


@pytest.mark.parametrize(
    ("predictors", "subset"),
    [
        ("treatment * gender", None),
        ("as.factor(treatment) + factor(gender)", None),
        ("treatment", 'treatment != "B"'),
        ('relevel(treatment, "A")', None),
    ],
)
def test_dataset_factor_keeps_its_contrasts(predictors, subset):
    result = verify_with_live_r(
        data="carData::OBrienKaiser", formula=f"post.1 ~ {predictors}", subset=subset
    )
    assert result.verdict == "agree"
    expected = evaluate_in_r(
        f"coef(lm(post.1 ~ {predictors}, carData::OBrienKaiser, {subset or 'NULL'}))"
    )
    assert list(get_engine_values(result)["coefficients"].values()) == pytest.approx(
        expected.tolist()
    )


def test_recording_keeps_dataset_contrasts(write):
    path = write("a.yaml", "data: carData::OBrienKaiser\nformula: post.1 ~ treatment")
    record_case(harness.verify(path, r="live").cases[0], "r")
    (replayed,) = harness.verify(path, r="recorded").cases
    assert replayed.verdict == "agree"
    assert "treatment1" in get_engine_values(replayed)["coefficients"]

"""`x > mean(x)` is the same on every platform, whichever way the live R rounds its mean."""

import json

import numpy as np
import pytest

import harness
from harness.casefile.writer import save_case
from harness.formula.summation import compute_column_means
from harness.runner.recording import record_case

from support import evaluate_in_r, verify_with_live_r

DATA = {
    "y": [2, 3, 6, 7, 8, 9, 10, 12, 15],
    "x": [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9],
}


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        # From R on x86-64. NumPy's mean differs in each.
        ([0.1, 0.2, 0.3], 0.2),
        ([0.1, 0.1, 0.1], 0.1),
        ([0.7] * 1001, 0.7),
        ([1e308, 1e308], 1e308),
    ],
)
def test_mean_is_correctly_rounded(values, expected):
    assert compute_column_means(np.array(values)).tolist() == [expected]


@pytest.mark.live_r
def test_value_at_the_mean_is_on_the_same_side_as_in_r():
    tenths = np.random.default_rng(0).integers(-50, 100, (12, 2000))
    tenths[-1] += 12 * tenths[0] - tenths.sum(axis=0)
    x = tenths / 10
    expected = evaluate_in_r("sign(x[1, ] - apply(x, 2, mean))", x=x)
    assert np.sign(x[0] - compute_column_means(x)[0]).tolist() == expected.tolist()
    assert np.sign(x[0] - x.mean(axis=0)).tolist() != expected.tolist()


@pytest.mark.live_r
def test_sum_decides_a_comparison_as_in_r():
    data = {"y": [1, 4, 2, 8, 5, 7], "x": [0.1, 0.7, 0.1, 0.7, 0.4, 0.4]}
    result = verify_with_live_r(data=data, formula="y ~ I(x >= sum(x) / 6)")
    assert result.verdict == "agree"


def verify_with_other_r(directory, keys, r_subset):
    """Verify `x > mean(x)` against a recording in which R selected the rows `r_subset`."""
    recordings = []
    for name, subset in (("other", r_subset), ("case", "x > mean(x)")):
        path = save_case(directory / f"{name}.yaml", {"data": DATA, "subset": subset, **keys})
        record_case(harness.verify(path, r="live").cases[0], "r")
        recordings.append(json.loads(path.with_suffix(".r.json").read_text()))
    other, own = (next(iter(each["answers"].values()))["models"][""] for each in recordings)
    own["groups"] = other["groups"]
    path.with_suffix(".r.json").write_text(json.dumps(recordings[1]))
    return harness.verify(path, r="recorded").cases[0]


@pytest.mark.live_r
@pytest.mark.parametrize("family", [{}, {"family": "poisson"}])
def test_r_whose_mean_is_one_bit_lower_agrees_with_a_note(tmp_path, family):
    result = verify_with_other_r(tmp_path, {"formula": "y ~ x", **family}, "x > 0.45")
    assert result.verdict == "agree"
    assert any("the last bit of R's mean" in note for note in result.fits[0].notes)


@pytest.mark.live_r
def test_r_that_selects_other_rows_still_differs(tmp_path):
    result = verify_with_other_r(tmp_path, {"formula": "y ~ x"}, "x > 0.35")
    assert result.verdict == "differ"
    assert not any("mean" in note for note in result.fits[0].notes)

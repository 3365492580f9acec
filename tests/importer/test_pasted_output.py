"""A comment is compared only if it is pasted output."""

import pytest

from harness.importer.pasted_output import extract_commented_output, split_output
from harness.importer.stale_output import find_stale_lines

T_TEST = "\tOne Sample t-test\n\nt = 3.1, df = 9, p-value = 0.0127\n"


@pytest.mark.parametrize(
    ("comment", "current", "is_stale"),
    [
        ("\n# 0.8628\n# So the fit is good.", "[1] 0.8267855", True),
        (" # 0.83", "[1] 0.8267855", False),
        (" # 82.7", "[1] 0.8267855", False),
        (" # 0.9 would be better", "[1] 0.8267855", False),
        ("\n# 2.", "[1] 0.8267855", False),
        ("\n\n# 3.1", "[1] 0.8267855", False),
        (" # 32, 11", "[1] 32 11", False),
        (" # 32, 12", "[1] 32 11", True),
        (" # TRUE", "[1] FALSE", True),
        (" # p-value = 0.04", T_TEST, True),
        (" # p-value = 0.013", T_TEST, False),
        (" # p-value < 0.05", T_TEST, False),
        (" # We reject if p-value = 0.04", T_TEST, False),
        ("\n\n# t = 3.1, df = 8, p-value = 0.0127 significant", T_TEST, True),
        ("\n\n# t = 3.1, df = 9, p-value = 0.0127 significant", T_TEST, False),
    ],
)
def test_comment_is_stale_only_if_it_is_output_that_differs(comment, current, is_stale):
    shown = extract_commented_output(comment, [current])
    assert bool(list(find_stale_lines(shown, current, has_p_values=False))) == is_stale


@pytest.mark.parametrize("slope", ["3.932", "3.999"])
@pytest.mark.parametrize(
    ("comment", "current"),
    [
        (" # the slope\n#> [1] {}", "[1] 3.932"),
        (" # model 2\n# [1] {}", "[1] 3.932"),
        ("\n# Output of model 2:\n## [1] {}", "[1] 3.932"),
        ("\n#> [1] {}\n# Step 2", "[1] 3.932"),
        (" # the slope\n# speed\n# {}", "speed \n3.932"),
    ],
)
def test_annotation_is_not_the_output_of_an_earlier_statement(comment, current, slope):
    outputs = ["[1] 15.37959\n", current + "\n"]
    earlier, shown = split_output(extract_commented_output(comment.format(slope), outputs), outputs)
    assert not earlier
    assert bool(list(find_stale_lines(shown, current, has_p_values=False))) == (slope == "3.999")


def test_output_with_a_changed_label_is_not_an_annotation():
    shown = extract_commented_output("\n# RMSE: 3.2\n# [1] 5", ["MSE: 3.2\n", "[1] 5\n"])
    assert "RMSE: 3.2" in shown

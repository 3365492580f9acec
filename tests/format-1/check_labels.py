"""Checks whose recording was made when R was not given a frame's row names or integer names."""

import numpy as np
import pandas as pd

WHOLE = pd.DataFrame({"y": [1.0, 2, np.nan, 6, 11], "k": [2, 1, 2, 2, 3]})


def centred(d):
    return (d.y - d.y.mean()).dropna()


def test_default_index(r):
    r.check(centred, "resid(lm(y ~ 1, d))", d=WHOLE)


def test_filtered_frame(r):
    r.check(centred, "resid(lm(y ~ 1, d))", d=WHOLE[WHOLE.k > 1])


def test_rows_numbered_from_one_and_shuffled(r):
    r.check(centred, "resid(lm(y ~ 1, d))", d=WHOLE.dropna().set_axis([3, 1, 4, 2]))


def test_frame_with_text_labels(r):
    r.check(lambda d: d.mean(), "colMeans(d, na.rm = TRUE)", d=WHOLE.set_axis(list("abcde")))


def test_groups(r):
    d = WHOLE.dropna()
    r.check(d.groupby("k").y.sum(), "tapply(d$y, d$k, sum)", d=d)


def test_series(r):
    for index in [[30, 10], ["b", "a"], [True, False], pd.date_range("2020-01-01", periods=2)]:
        r.check(lambda x: 2 * x, "2 * x", x=pd.Series([1.0, 4.0], index))


def test_rounding_noise(r):
    r.check(0.0, "sum(x - mean(x))", x=np.array([0.1, 0.7, 2.3, 4.9, 11.3]))


def test_row_names(r):
    r.check(["1", "2"], "rownames(d)", d=WHOLE.head(2).set_axis(["a", "b"]))

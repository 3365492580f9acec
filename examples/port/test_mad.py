import numpy as np


def test_mad(r):
    x = np.array([1.0, 2.5, 4.0, 9.0])
    mine = 1.4826 * np.median(abs(x - np.median(x)))
    r.check(mine, "mad(x)", x=x)

"""R's functions for use inside a patsy formula."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pandas as pd
import patsy
from scipy.interpolate import BSpline

from harness.codegen.helpers import Values


def remembering(function: Callable[..., Values]) -> Values:
    """Give a formula's function the training values too, so that it works on new rows."""

    class Transform:
        def memorize_chunk(self, x: Values, *args: Values, **options: Values) -> None:
            self.training = pd.Series(x, dtype=float).dropna().to_numpy()
            self.args, self.options = args, options

        def memorize_finish(self) -> None:
            pass

        def transform(self, x: Values, *args: Values, **options: Values) -> Values:
            return function(np.asarray(x, float), self.training, *self.args, **self.options)

    return patsy.stateful_transform(Transform)


@remembering
def scale(x: Values, training: Values, center: bool = True, scale: bool = True) -> Values:
    """R's scale() divides by n - 1, and patsy's standardize() by n."""
    middle = training.mean() if center else 0
    spread = np.sqrt(np.sum((training - middle) ** 2) / (len(training) - 1))
    return (x - middle) / (spread if scale else 1)


@remembering
def poly(x: Values, training: Values, degree: int = 1, raw: bool = False) -> Values:
    """R's poly(): orthogonal polynomials, unless raw."""
    if raw:
        return np.vander(x, degree + 1, increasing=True)[:, 1:]
    old, new = (
        np.vander((values - training.mean()) / training.std(), degree + 1, increasing=True)
        for values in (training, x)
    )
    r = np.linalg.qr(old, mode="r")
    return (new @ np.linalg.inv(r) * np.sign(np.diag(r)))[:, 1:]


def b_splines(training: Values, knots: Values, count: int, bounds: Values, degree: int) -> Values:
    """The basis and its bounds. Without knots, there are `count` at equally spaced quantiles."""
    low, high = (training.min(), training.max()) if bounds is None else bounds
    if knots is None:
        inside = training[(low <= training) & (training <= high)]
        knots = np.quantile(inside, np.linspace(0, 1, max(count, 0) + 2)[1:-1])
    knots = np.r_[[low] * (degree + 1), np.sort(np.ravel(knots)), [high] * (degree + 1)]
    return BSpline(knots, np.eye(len(knots) - degree - 1), degree), [low, high]


@remembering
def bs(
    x: Values,
    training: Values,
    df: int = 0,
    knots: Values = None,
    degree: int = 3,
    intercept: bool = False,
    bounds: Values = None,
) -> Values:
    """R's bs(). patsy's refuses new values outside the training range."""
    basis, _ = b_splines(training, knots, df - degree - intercept, bounds, degree)
    return basis(x)[:, 0 if intercept else 1 :]


@remembering
def ns(
    x: Values,
    training: Values,
    df: int = 0,
    knots: Values = None,
    intercept: bool = False,
    bounds: Values = None,
) -> Values:
    """R's ns(). patsy's cr() is another basis, with other coefficients."""
    basis, bounds = b_splines(training, knots, df - 1 - intercept, bounds, 3)
    first, inside = 0 if intercept else 1, np.clip(x, *bounds)
    straight = np.linalg.qr(basis(bounds, 2)[:, first:].T, mode="complete").Q[:, 2:]
    return (basis(inside) + np.c_[x - inside] * basis(inside, 1))[:, first:] @ straight


@remembering
def cut(
    x: Values,
    training: Values,
    breaks: Values,
    labels: Values = None,
    include_lowest: bool = False,
    right: bool = True,
) -> Values:
    """R's cut(). Unlike pd.cut(), it keeps the training rows' breaks for new rows."""
    if np.ndim(breaks) == 0:
        breaks = np.linspace(training.min(), training.max(), breaks + 1)
        breaks[[0, -1]] += np.ptp(training) * np.array([-0.001, 0.001])
    form = "({:.3g},{:.3g}]" if right else "[{:.3g},{:.3g})"
    labels = labels or [form.format(*ends).replace("inf", "Inf") for ends in pairwise(breaks)]
    return pd.cut(x, breaks, right, labels, include_lowest=include_lowest)


def factor(x: Values, levels: Values) -> Values:
    """R's factor(). Any other value becomes missing, where patsy's C() would fail."""
    return pd.Categorical.from_codes(pd.Index(levels).get_indexer(x), levels)


def dummies(x: Values, levels: Values) -> Values:
    """A column for each level, which patsy takes as it is."""
    columns = np.column_stack([np.asarray(x) == level for level in levels])
    return np.where(columns.any(axis=1, keepdims=True), columns, np.nan)


def only(rows: Values, data: Values, response: Values) -> Values:
    """These rows, and the rest of the data with no response, so that they are not fitted."""
    return pd.concat([rows, data.drop(index=rows.index, columns=response)])

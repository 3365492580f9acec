"""Finds the coefficients that R computes inaccurately because of its polynomial contrasts.

`contr.poly` orthogonalises the powers 1, x, x², ... in doubles. The lower powers leave only a tiny
fraction of a high power unexplained, and the error of R's column is inversely proportional to that
fraction. The columns stay orthonormal, so the fit and the low-order coefficients are unaffected.
"""

from collections.abc import Iterator
from functools import cache, reduce

import numpy as np

from harness.data.table import FloatArray, Mask
from harness.formula.contrasts import build_named_contrasts
from harness.formula.design import Design, TermComponent

INEXACT_CONTRASTS_REASON = (
    "R's contr.poly loses its digits at high orders; under `factors`, `ordered: false` fits the "
    "same model with other contrasts"
)
_MAX_ALWAYS_ACCURATE_LEVELS = 12
_MIN_UNEXPLAINED_FRACTION = 1e-5  # at which R still has about 10 correct digits


def find_inexact_coefficients(design: Design, kept_columns: Mask) -> Mask | bool:
    """Return the mask of the coefficients of `design` that depend on an inexact column in R.

    The result is True, meaning all of them, if such a column is not among `kept_columns`.
    """
    if len(design.names) < _MAX_ALWAYS_ACCURATE_LEVELS:
        return False
    inexact = np.concatenate(
        [np.zeros(int(design.has_intercept), bool), *_generate_term_masks(design)]
    )
    # With an inexact column aliased, the others no longer span the same space as R's.
    return True if (inexact & ~kept_columns).any() else inexact


def _generate_term_masks(design: Design) -> Iterator[Mask]:
    for components in design.term_components:
        yield reduce(
            lambda a, b: np.logical_or.outer(b, a).ravel(), map(_find_inexact_columns, components)
        )


def _find_inexact_columns(component: TermComponent) -> Mask:
    if component.coding is not None and len(component.coding) > _MAX_ALWAYS_ACCURATE_LEVELS:
        level_count, column_count = component.coding.shape
        if component.names[0].endswith(".L") and level_count <= 95:
            coding, fractions = _build_polynomial_contrasts(level_count)
            if np.array_equal(component.coding, coding[:, :column_count]):
                return fractions[:column_count] < _MIN_UNEXPLAINED_FRACTION
    return np.zeros(len(component.names), bool)


@cache
def _build_polynomial_contrasts(level_count: int) -> tuple[FloatArray, FloatArray]:
    """Return the exact contrasts, and each power's fraction unexplained by the lower powers."""
    coding = build_named_contrasts("poly", [""] * level_count).matrix
    powers = np.vander(np.linspace(-1, 1, level_count), level_count, increasing=True)[:, 1:]
    fractions = np.abs((coding * powers).sum(axis=0)) / np.linalg.norm(powers, axis=0)
    return coding, np.minimum.accumulate(fractions)

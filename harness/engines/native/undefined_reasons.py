"""Combines the reasons why a statistic, or some of its values, is undefined."""

import numpy as np

from harness.data.table import Mask


def merge_undefined_reasons(*causes: tuple[str, Mask | bool]) -> tuple[str, Mask | bool]:
    """Return the joined reasons and the union of the masks of `causes`.

    Each cause is a reason and a mask. Its reason is included only if the mask has a value that no
    earlier cause covers.
    """
    reasons, undefined_mask = [], np.zeros((), bool)
    for reason, cause_mask in causes:
        if np.any(cause_mask & ~undefined_mask):
            reasons.append(reason)
        undefined_mask = undefined_mask | cause_mask
    return ", or ".join(reasons), undefined_mask if undefined_mask.ndim else bool(undefined_mask)

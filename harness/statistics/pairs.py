"""Pairs of coefficients, in the order of R's `m[lower.tri(m)]`: 1-2, 1-3, ..., 2-3, ..."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.data.table import Mask
from harness.statistics.quantity import deduplicate_names


def build_pair_labels(names: Sequence[str]) -> tuple[str, ...]:
    """Return a label for each pair of `names`, such as `(Intercept) & wt`."""
    return deduplicate_names(map(" & ".join, combinations(names, 2)))


def extract_lower_triangle(matrix: NDArray[Any]) -> NDArray[Any]:
    """Return the entries below the diagonal of the square `matrix`, in the order of the pairs."""
    first, second = np.triu_indices(len(matrix), 1)
    return np.asarray(matrix[second, first])


def find_pairs_involving(coefficients: Mask | bool) -> Mask | bool:
    """Return which pairs include one of `coefficients`. True stands for all, and False for none."""
    if isinstance(coefficients, bool):
        return coefficients
    return extract_lower_triangle(np.logical_or.outer(coefficients, coefficients))

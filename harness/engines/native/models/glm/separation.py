"""Finds the separated rows, whose fit keeps improving as some coefficients diverge.

A row whose response is on the boundary of its range, such as a count of 0, is fitted exactly only
as its linear predictor goes to infinity. If a direction d in the coefficients moves each such row
towards its response or not at all, and changes no other row, then the likelihood increases
monotonically along d. Whether such a d exists is a linear program (Konis 2007, "Linear programming
algorithms for detecting separated data in binary logistic regression models", Oxford thesis).
"""

import numpy as np
lazy from scipy.optimize import linprog

from harness.data.table import FloatArray, Mask

_ZERO_TOLERANCE = 1e-9
_MIN_MARGIN = 1e-7  # relative to the norm of the row
_MIN_STEP_MARGIN = 1e-3


def find_rows_separated_along(step: FloatArray, basis: FloatArray, directions: FloatArray) -> Mask:
    """Return the mask of the rows that `step` separates; none if it is not a valid d.

    `basis` and `directions` are as in `find_separated_rows`. Newton's steps tend to a valid d if
    there is one, so testing them usually avoids the linear program.
    """
    effects = step @ basis
    violations = np.where(directions == 0, np.abs(effects), -directions * effects)
    if violations.max() < _ZERO_TOLERANCE * np.abs(effects).max():
        scales = np.linalg.norm(basis, axis=0) * np.abs(step).max()
        if (violations <= _ZERO_TOLERANCE * scales).all():
            return np.asarray(-violations > _MIN_STEP_MARGIN * scales)
    return np.zeros(len(effects), bool)


def find_separated_rows(basis: FloatArray, directions: FloatArray) -> Mask:
    """Return the mask of the separated rows.

    Args:
        basis: A row for each kept column of X.
        directions: For each row, the sign of the infinite η that fits it, or 0 if it must stay
            fixed.
    """
    boundary_rows, separated = np.flatnonzero(directions), np.zeros(len(directions), bool)
    normalized = basis / np.maximum(np.linalg.norm(basis, axis=0), np.finfo(float).tiny)
    null_space = np.eye(len(basis))
    if len(boundary_rows) < len(directions):
        _, singular_values, null_space = np.linalg.svd(
            np.linalg.qr(normalized[:, directions == 0].T, mode="r")
        )
        null_space = null_space[np.count_nonzero(singular_values > _ZERO_TOLERANCE) :]
    effects = (null_space @ normalized[:, boundary_rows] * directions[boundary_rows]).T
    effects[np.abs(effects) < _ZERO_TOLERANCE] = 0
    if not (has_effect := effects.any(axis=1)).any():
        return separated
    distinct, inverse_indices = np.unique(
        effects[has_effect].round(13), axis=0, return_inverse=True
    )
    separated[boundary_rows[has_effect]] = _solve_separation_program(distinct)[
        inverse_indices.ravel()
    ]
    return separated


def _solve_separation_program(effects: FloatArray) -> Mask:
    """Return the mask of the rows where `effects @ d` can be positive while nowhere negative.

    A row that one d separates needs no constraint afterwards, since a large multiple of that d can
    be added to the next.
    """

    is_separated = np.zeros(len(effects), bool)
    while len(remaining := effects[~is_separated]):
        options = {"primal_feasibility_tolerance": _ZERO_TOLERANCE}
        solution = linprog(
            -remaining.sum(axis=0),
            -remaining,
            np.zeros(len(remaining)),
            bounds=(-1, 1),
            options=options,
        )
        if not solution.success or not (is_positive := remaining @ solution.x > _MIN_MARGIN).any():
            break
        is_separated[np.flatnonzero(~is_separated)[is_positive]] = True
    return is_separated

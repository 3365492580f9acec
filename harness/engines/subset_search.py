"""Searches for the subsets of columns with the smallest residual norm, in double precision.

Every step is an orthogonal transformation of the data's triangular factor, so it is backward
stable. All the subsets within a margin of the best are returned, for the caller to fit.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import qr, solve_triangular

from harness import limits
from harness.data.table import FloatArray, IntArray
from harness.formula.design import Design

MAX_TIED_SUBSETS = 32

type Subset = tuple[int, ...]  # ascending indices among the columns other than the intercept


class TiedSubsets(NamedTuple):
    """The `subsets` that a search may select at one size; all of them if `is_complete`."""

    subsets: list[Subset]
    is_complete: bool = True


@dataclass(frozen=True)
class SubsetSearch:
    """A search for subsets of the sizes from 1 to `max_size`, which must not exceed the rank.

    Attributes:
        factor: A square matrix with the cross-products of the columns and then the response,
            after any intercept is projected out.
        thresholds: For each column, the residual norm below which it depends on other columns.
        margin: Residual norms that differ by no more than this are tied.
        sse_margin: So are those whose squares differ by no more than this.
    """

    factor: FloatArray
    thresholds: FloatArray
    max_size: int
    margin: float
    sse_margin: float = 0.0

    @classmethod
    def from_design(cls, design: Design, tol: float, max_size: int, margin: float) -> Self:
        """Return the search of `design`, in which `tol` is the tolerance for aliasing."""
        factor = np.zeros((len(design.columns),) * 2)
        weighted = (design.columns * np.sqrt(design.weights_or_ones)).T
        factor[: len(weighted)] = np.linalg.qr(weighted, mode="r")
        start = int(design.has_intercept)
        norms = np.hypot.reduce(factor[:, :-1], axis=0)
        noise = _bound_dependent_residuals(factor[:, :-1] / np.where(norms > 0, norms, 1), tol)
        thresholds = (np.maximum(tol, noise) * norms)[start:]
        return cls(factor[start:, start:], thresholds, max_size, margin)

    def search_forward(self) -> list[TiedSubsets]:
        """Add the best column at each step."""
        return list(self._take_steps((), self.max_size, self._score_additions))

    def search_backward(self, start: Subset) -> list[TiedSubsets]:
        """Remove the least useful column at each step, from the independent columns `start`."""
        steps = [TiedSubsets([start]), *self._take_steps(start, len(start) - 1, self._score_drops)]
        return steps[::-1][: self.max_size]

    def search_exhaustively(self) -> list[TiedSubsets]:
        """Decide on each column in turn, for all the partial subsets at once.

        A partial subset's state is the triangular factor of the undecided columns and the response,
        less their projection on its columns. The last entry is the residual norm with every
        undecided column included, which bounds the norm of any completion: the branch and bound
        of Furnival and Wilson (1974), Technometrics 16.
        """
        order = self._order_by_usefulness()
        states = np.linalg.qr(self.factor[:, [*order, -1]], mode="r")[None]
        members = np.zeros((1, len(order)), bool)
        best_norms = np.full(len(order) + 2, np.inf)  # by size
        found = []
        for position, column in enumerate(order):
            sizes = members.sum(axis=1)
            self._tighten_bounds(best_norms, states, sizes, self.thresholds[order[position:]])
            can_include = np.abs(states[:, 0, 0]) > self.thresholds[column]
            included, with_column = states[can_include, 1:, 1:], members[can_include]
            with_column[:, column] = True
            norms = np.asarray(np.hypot.reduce(included[:, :, -1], axis=1, initial=0.0))
            is_near = norms <= self._add_margins(best_norms[sizes[can_include] + 1])
            found.append((norms[is_near], with_column[is_near]))
            states = np.concatenate([included, np.linalg.qr(states[:, :, 1:], mode="r")])
            members = np.concatenate([with_column, members])
            sizes = members.sum(axis=1)
            # The next size has the largest norm of those that a partial subset can still reach.
            is_live = np.abs(states[:, -1, -1]) <= self._add_margins(best_norms[sizes + 1])
            is_live &= sizes < self.max_size
            states, members = states[is_live], members[is_live]
            limits.MAX_SEARCH_CELLS.check(states.size)
        norms, members = map(np.concatenate, zip(*found, strict=True))
        sizes = members.sum(axis=1)
        return [
            _limit_ties(
                tuple(np.flatnonzero(members[index]).tolist())
                for index in self._find_ties(np.where(sizes == size, norms, np.inf))
            )
            for size in range(1, self.max_size + 1)
        ]

    @staticmethod
    def _tighten_bounds(
        best_norms: FloatArray, states: FloatArray, sizes: IntArray, thresholds: FloatArray
    ) -> None:
        """Lower `best_norms` to those of each state with its first 1, 2, ... columns included."""
        norms = np.hypot.accumulate(np.abs(states[:, :0:-1, -1]), axis=1)[:, ::-1]
        pivots = np.abs(states.diagonal(axis1=1, axis2=2)[:, :-1])
        is_independent = np.logical_and.accumulate(pivots > thresholds, axis=1)
        new_sizes = sizes[:, None] + np.arange(1, len(thresholds) + 1)
        np.minimum.at(best_norms, new_sizes[is_independent], norms[is_independent])

    def _order_by_usefulness(self) -> list[int]:
        """Return the columns as forward selection adds them, which makes the bounds tight early."""
        order: list[int] = []
        while len(order) < self.max_size:
            norms, _ = self._score_additions(tuple(order))
            order.append(int(norms.argmin()))
        norms, _ = self._score_additions(tuple(order))
        return list(dict.fromkeys([*order, *np.argsort(norms, kind="stable").tolist()]))

    def _take_steps(
        self,
        start: Subset,
        step_count: int,
        score_moves: Callable[[Subset], tuple[FloatArray, Iterable[int]]],
    ) -> Iterator[TiedSubsets]:
        """Yield the subsets after each step, following every move that ties with the best."""
        current = TiedSubsets([start])
        for _ in range(step_count):
            following = []
            for subset in current.subsets:
                norms, columns = score_moves(subset)
                moves = np.fromiter(columns, int)[self._find_ties(norms)].tolist()
                following += [tuple(sorted({*subset} ^ {column})) for column in moves]
            current = _limit_ties(following, current.is_complete)
            yield current

    def _score_additions(self, subset: Subset) -> tuple[FloatArray, Iterable[int]]:
        """Return the residual norm with each column added to `subset`, and those columns."""
        basis = np.linalg.qr(self.factor[:, list(subset)], mode="complete").Q
        remainder = basis[:, len(subset) :].T @ self.factor
        columns, response = remainder[:, :-1], remainder[:, -1]
        column_norms = np.hypot.reduce(columns, axis=0, initial=0.0)
        is_independent = column_norms > self.thresholds
        directions = columns / np.where(is_independent, column_norms, 1)
        residuals = response[:, None] - directions * (response @ directions)
        norms = np.where(is_independent, np.hypot.reduce(residuals, axis=0, initial=0.0), np.inf)
        return norms, range(len(norms))

    def _score_drops(self, subset: Subset) -> tuple[FloatArray, Iterable[int]]:
        """Return the residual norm with each column removed from `subset`, and those columns."""
        factor = np.linalg.qr(self.factor[:, [*subset, -1]], mode="r")
        inverse = solve_triangular(factor[:-1, :-1], np.eye(len(subset)))
        losses = inverse @ factor[:-1, -1] / np.hypot.reduce(inverse, axis=1, initial=0.0)
        return np.hypot(losses, factor[-1, -1]), subset

    def _add_margins(self, norms: FloatArray | float) -> FloatArray:
        """Return the largest residual norm that ties with each of `norms`."""
        return np.asarray(np.hypot(norms, np.sqrt(self.sse_margin)) + self.margin)

    def _find_ties(self, norms: FloatArray) -> IntArray:
        """Return the indices of the `norms` within the margin of the smallest, best first."""
        indices = np.flatnonzero(norms <= self._add_margins(norms.min()))
        return indices[np.argsort(norms[indices], kind="stable")][: MAX_TIED_SUBSETS + 1]


def _bound_dependent_residuals(unit_columns: FloatArray, tol: float) -> FloatArray:
    """Return the residual norm that rounding may leave in each column that depends on others.

    It can exceed `tol` for a column that is a tiny part of an exact linear relation, since the
    other columns in that relation must cancel to give it.
    """
    triangle, order = qr(unit_columns, mode="r", pivoting=True)
    error = 4 * np.finfo(float).eps * len(order)
    rank = np.count_nonzero(np.abs(triangle.diagonal()) > error)
    parts = np.abs(solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:]))
    noise = np.zeros(len(order))
    if parts.size:
        errors = error * (1 + parts.sum(axis=0))
        is_part = parts > np.maximum(tol, errors / abs(triangle[rank - 1, rank - 1]))
        noise[order[:rank]] = (errors / np.where(is_part, parts, np.inf)).max(axis=1)
    return noise


def _limit_ties(subsets: Iterable[Subset], is_complete: bool = True) -> TiedSubsets:
    distinct = list(dict.fromkeys(subsets))
    return TiedSubsets(
        distinct[:MAX_TIED_SUBSETS], is_complete and len(distinct) <= MAX_TIED_SUBSETS
    )

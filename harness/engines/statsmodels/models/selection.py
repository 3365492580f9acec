"""Subset selection, with each step and each selected subset fitted by statsmodels."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from harness.data.table import FloatArray
from harness.engines.statsmodels.aliasing import find_unaliased_columns
from harness.engines.statsmodels.least_squares import fit_least_squares
from harness.engines.statsmodels.models.base import ComputedStatistics, StatsmodelsFit
from harness.engines.statsmodels.registry import STATSMODELS_HANDLERS, StatsmodelsHandler
from harness.engines.subset_search import SubsetSearch
from harness.formula.design import Design
from harness.formula.prepare import PreparedModel
from harness.models.case import Model
from harness.models.kinds.selection import SelectionSpec
from harness.statistics.topics.selection import SUBSETS

_RELATIVE_SEARCH_MARGIN = 1e-9  # keeps the best subset from being pruned by a rounding error


@dataclass(frozen=True)
class SelectionFit(StatsmodelsFit):
    """The selected subsets.

    Attributes:
        path: The coefficients, with a row for each size.
        full_sse: The SSE with every column.
    """

    path: FloatArray
    full_sse: float

    @classmethod
    def from_design(cls, model: Model, design: Design) -> Self:
        spec, start = SelectionSpec.narrow(model.spec), int(design.has_intercept)
        kept = find_unaliased_columns(design.x, design.y, design.weights, model.tol)[0].tolist()
        size_count, reduced = min(spec.max_size, len(kept) - start), _ReducedData(design)
        if spec.method == "forward":
            subsets = list(reduced.add_columns(start, size_count, model.tol))
        elif spec.method == "backward":
            subsets = list(reduced.drop_columns(start, kept))[::-1][:size_count]
        else:
            # statsmodels has no such search. leaps is the independent check of this one.
            margin = _RELATIVE_SEARCH_MARGIN * float(np.linalg.norm(reduced.y))
            search = SubsetSearch.from_design(design, model.tol, size_count, margin)
            ties = search.search_exhaustively()
            subsets = [[*range(start), *(start + i for i in tied.subsets[0])] for tied in ties]
        path = np.zeros((size_count, len(design.names)))
        for row, columns in zip(path, subsets, strict=True):
            row[columns] = reduced.fit_columns(columns).params / reduced.scales[columns]
        return cls(model, design, path, reduced.fit_columns(kept).ssr)

    @property
    def coefficients(self) -> FloatArray:
        return np.asarray(self.path[-1])

    def compute_sse_by_size(self, rows: Design) -> FloatArray:
        """Return each subset's weighted sum of squared errors on `rows`."""
        return np.array(
            [rows.weights_or_ones @ (rows.y - rows.x @ beta) ** 2 for beta in self.path]
        )


class _ReducedData:
    """The R factor of the weighted data, with unit columns. It has the same least-squares fits."""

    def __init__(self, design: Design) -> None:
        factor = np.linalg.qr((design.columns * np.sqrt(design.weights_or_ones)).T, mode="r")
        norms = np.hypot.reduce(factor[:, :-1], axis=0, initial=0.0)
        self.scales = np.where(norms > 0, norms, 1)
        self.x, self.y = factor[:, :-1] / self.scales, factor[:, -1]

    def fit_columns(self, columns: list[int]) -> Any:
        return fit_least_squares(self.x[:, columns], self.y)

    def add_columns(self, start: int, step_count: int, tol: float) -> Iterator[list[int]]:
        """Yield the columns after each addition of the one most correlated with the residuals."""
        columns = list(range(start))
        for _ in range(step_count):
            x, y = self.x, self.y
            if columns:
                basis = np.linalg.qr(x[:, columns]).Q
                x, y = x - basis @ (basis.T @ x), self.fit_columns(columns).resid
            norms = np.linalg.norm(x, axis=0)
            columns = [*columns, int(np.where(norms > tol, np.abs(y @ x) / norms, -1).argmax())]
            yield columns

    def drop_columns(self, start: int, columns: list[int]) -> Iterator[list[int]]:
        """Yield `columns`, and what is left after each removal of the smallest t value."""
        while len(columns) > start:
            yield columns
            fit = self.fit_columns(columns)
            t_values = np.abs(fit.params) / np.sqrt(fit.normalized_cov_params.diagonal())
            weakest = columns[start + int(t_values[start:].argmin())]
            columns = [column for column in columns if column != weakest]


def compute_subset_statistics(fit: SelectionFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the `subsets` group. As in leaps, n counts rows of weight zero."""
    design, weights, sse = (
        fit.design,
        fit.design.weights_or_ones,
        fit.compute_sse_by_size(fit.design),
    )
    n, k = len(design.y), np.arange(1, len(sse) + 1) + design.has_intercept
    center = np.average(design.y, weights=weights) if design.has_intercept else 0
    unexplained = sse / (weights @ (design.y - center) ** 2)
    computed: ComputedStatistics = {
        "subset_rss": sse,
        "subset_r_squared": 1 - unexplained,
        "subset_adj_r_squared": 1 - unexplained * (n - design.has_intercept) / (n - k),
        "subset_cp": sse / fit.full_sse * (n - len(design.names)) + 2 * k - n,
        "subset_bic": n * np.log(unexplained) + k * np.log(n),
        "subset_coefficients": fit.path,
    }
    if (test := prepared.test) is not None:
        computed["subset_test_mse"] = fit.compute_sse_by_size(test) / test.weights_or_ones.sum()
    if prepared.fold_count:
        total = np.zeros(len(sse))
        for training, held_out in prepared.iterate_splits():
            errors = SelectionFit.from_design(fit.model, training).compute_sse_by_size(held_out)
            total += np.append(errors, np.full(len(sse), np.nan))[: len(sse)]
        computed["subset_cv_mse"] = total / weights.sum()
    return computed


STATSMODELS_HANDLERS.register(
    SelectionSpec, StatsmodelsHandler(SelectionFit, {SUBSETS: compute_subset_statistics})
)

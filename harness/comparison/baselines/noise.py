"""Reruns an engine on data perturbed in the last bits, to measure its own rounding errors.

On ill-conditioned data, the size of a gap does not show whether it is noise or a mistake: the
normal equations can miss by 10%, and so can a wrong divisor. Only noise varies between reruns.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from harness.data.table import FloatArray, NumericColumn
from harness.engines.protocol import Engine
from harness.errors import HarnessError
from harness.formula.prepare import PreparedModel, build_prepared_model
from harness.formula.tree import Name, walk_tree
from harness.statistics.quantity import Quantities, Quantity

MIN_RERUNS, MAX_RERUNS = 3, 8
SAFETY_FACTOR = 4  # applied to the range of the reruns' values
MAX_PERTURBATION = 2**-50  # relative: 4 to 8 units in the last place
MAX_DESIGN_CHANGE = 1e-6  # relative to a column's largest value
MAX_NULL_SINGULAR_VALUE = 1e-13  # relative to the largest


class NoiseProbe:
    """The reruns of one engine on one model. Each runs when it is first needed."""

    def __init__(
        self, get_engine: Callable[[], Engine], get_model: Callable[[], PreparedModel]
    ) -> None:
        self._get_engine, self._get_model = get_engine, get_model
        self._reruns: list[Quantities] = []

    def measure_noise(
        self,
        actual: Quantity,
        summarize: Callable[[Quantity], Sequence[float]],
        bounds: Sequence[float],
    ) -> list[float]:
        """Return the noise in each number of `summarize(actual)`, or 0 if it is within `bounds`.

        The unperturbed result is excluded, since an engine may branch on exact input values.
        """
        name = actual.statistic.name
        for rerun_count in (MIN_RERUNS, MAX_RERUNS):
            while len(self._reruns) < rerun_count:
                self._reruns.append(self._rerun_engine(len(self._reruns)))
            quantities = [rerun[name] for rerun in self._reruns if name in rerun]
            samples = [summarize(each) for each in quantities if each.has_layout_of(actual)]
            table = np.ma.masked_invalid(samples or [bounds])
            noise = SAFETY_FACTOR * np.ma.filled(table.max(axis=0) - table.min(axis=0), 0)
            if np.all(noise <= bounds):
                break
        pairs = zip(noise, bounds, strict=True)
        return [float(f"{each:.2g}") if each > bound else 0.0 for each, bound in pairs]

    @cached_property
    def _prepared(self) -> PreparedModel:
        return self._get_model()

    @cached_property
    def _columns(self) -> list[str]:
        """The numeric columns in which the model is continuous. A GLM's response is discrete."""
        model, terms = self._prepared.model, self._prepared.terms
        names = {node.name for node in terms.nodes if isinstance(node, Name)}
        if model.spec.response_family is not None:
            names -= {node.name for node in walk_tree(terms.variables[0]) if isinstance(node, Name)}
        numeric = [
            name
            for name, column in self._prepared.select_used_columns(model.data).items()
            if name in names
            and isinstance(column, NumericColumn)
            and column.kind == "number"
            and column.values.ndim == 1
        ]
        if self._is_continuous_in(numeric):
            return numeric
        return [name for name in numeric if self._is_continuous_in([name])]

    @cached_property
    def _change_limits(self) -> FloatArray:
        """For each column of the design. Exactly collinear ones must not change at all.

        A perturbation would raise the rank, and so give the engine a different problem.
        """
        design = self._prepared.design
        limits, count = MAX_DESIGN_CHANGE * design.max_magnitudes, len(design.names)
        if count:
            peaks = np.where(design.max_magnitudes > 0, design.max_magnitudes, 1)[:count]
            x = design.x[design.weights_or_ones > 0] / peaks
            _, singular_values, vectors = np.linalg.svd(x, full_matrices=False)
            row_space = vectors[singular_values > MAX_NULL_SINGULAR_VALUE * singular_values[0]]
            limits[:count][np.sum(row_space**2, axis=0) < 1 - 1e-10] = 0
        return limits

    def _is_continuous_in(self, columns: Collection[str]) -> bool:
        """False for the `x` of `I(x > 3)` or `subset: x == 3`, if the data has an x of 3."""
        original = self._prepared.design
        for draw_steps in (np.ones, lambda size: -np.ones(size)):
            try:
                design = self._perturb_model(columns, draw_steps).design
            except HarnessError:
                return False
            if design.names != original.names or design.columns.shape != original.columns.shape:
                return False
            change = np.abs(design.columns - original.columns).max(axis=1)
            if np.any(change > self._change_limits):
                return False
        return True

    def _rerun_engine(self, seed: int) -> Quantities:
        """Return no quantities if the engine declines or fails: that is no evidence of noise."""
        generator = np.random.default_rng(seed)
        try:
            model = self._perturb_model(self._columns, lambda size: generator.uniform(-1, 1, size))
            return self._get_engine().start_fit(model)().quantities
        except HarnessError:
            return {}

    def _perturb_model(
        self, columns: Collection[str], draw_steps: Callable[[int], FloatArray]
    ) -> PreparedModel:
        """Equal values stay equal, so that ties and groups are preserved."""
        model, perturbed = self._prepared.model, {}
        for name in columns:
            column = model.data.get_column(name)
            assert isinstance(column, NumericColumn)
            distinct, indices = np.unique(column.values, return_inverse=True)
            factors = 1 + MAX_PERTURBATION * draw_steps(len(distinct))
            perturbed[name] = NumericColumn((distinct * factors)[indices])
        return build_prepared_model(replace(model, data=model.data.with_columns(perturbed)))

"""A small design in a FLINT matrix, with each value read as the decimal that the user wrote.

Most such data has few decimal places, so 5.13 can be stored as the integer 51300, in units of 1e-4.
Integers are several times faster to convert and to multiply than balls of hundreds of bits.
"""

from typing import NamedTuple

import numpy as np
from flint import arb, arb_mat

from harness.data.table import BallArray, Mask, NumericColumn
from harness.engines.native.linalg.balls import ONE, to_arb_matrix, to_ball_array
from harness.formula.design import Design, TermComponent
from harness.formula.precision import column_to_balls, doubles_to_balls

_SCALE = 10_000
_MAX_LITERAL_MAGNITUDE = 1e11  # with four decimals, the 15 digits that round-trip in a double


class DecimalDesign(NamedTuple):
    """The design's `columns` are `matrix` divided by `scale`."""

    cells: BallArray  # the entries of `matrix`, as balls or Python integers
    matrix: arb_mat
    scale: arb
    weights: BallArray | None

    @staticmethod
    def from_design(design: Design) -> DecimalDesign:
        """Return the columns and weights of `design` at the working precision."""
        weight_column = design.frame.weights
        weights = None if weight_column is None else column_to_balls(weight_column)
        if has_only_literal_columns(design):
            integers = np.rint(design.columns * _SCALE)
            if (integers / _SCALE == design.columns).all():
                cells = integers.astype(int).astype(object)
                return DecimalDesign(cells, to_arb_matrix(cells), arb(_SCALE), weights)
        columns = design.compute_precise_columns()
        if not (columns.sum() + (0 if weights is None else weights.sum())).is_finite():
            # A divisor such as 0.1 + 0.2 - 0.3 is zero only as a decimal, so follow R's doubles.
            columns = doubles_to_balls(design.columns)
            weights = None if weight_column is None else doubles_to_balls(weight_column.values)
        return DecimalDesign(columns, to_arb_matrix(columns), ONE, weights)

    def compute_gram(self, column_count: int | None = None) -> BallArray:
        """Return the weighted cross-products of the columns.

        With weights, the result has rows for only the first `column_count` of them.
        """
        left = self.matrix
        if self.weights is not None:
            left = to_arb_matrix(self.weights * self.cells[:column_count])
        return to_ball_array(left * self.matrix.transpose() / (self.scale * self.scale))

    def combine_columns(self, multipliers: BallArray) -> BallArray:
        """Return `multipliers @ columns`."""
        return to_ball_array(to_arb_matrix(multipliers) / self.scale * self.matrix)

    def multiply_vector(self, vector: BallArray) -> BallArray:
        """Return `columns @ vector`."""
        return to_ball_array(self.matrix * to_arb_matrix(vector[:, None]) / self.scale)[:, 0]

    def get_column(self, index: int) -> BallArray:
        """Return column `index`. Dividing by `scale` last keeps an integer exact."""
        return np.asarray(self.cells[index] / self.scale)

    def select_rows(self, rows: Mask) -> DecimalDesign:
        """Return the design restricted to the mask `rows`."""
        weights = None if self.weights is None else self.weights[rows]
        cells = self.cells[:, rows]
        return DecimalDesign(cells, to_arb_matrix(cells), self.scale, weights)


def has_only_literal_columns(design: Design) -> bool:
    """Return whether no column of `design` is computed, or too large to keep four decimals."""
    frame = design.frame
    return (
        len(frame.offsets) < 2
        and all(
            isinstance(column, NumericColumn) and not column.compute_precise
            for column in (frame.response, *frame.offsets)
        )
        and all(
            len(components) == 1 and _is_literal_component(components[0])
            for components in design.term_components
        )
        and max(design.max_magnitudes.tolist()) < _MAX_LITERAL_MAGNITUDE
    )


def _is_literal_component(component: TermComponent) -> bool:
    if component.coding is not None:
        return not (component.coding % 1).any()
    return isinstance(component.variable, NumericColumn) and not component.variable.compute_precise

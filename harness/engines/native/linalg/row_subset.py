"""Selected rows of a design, at the precision that the size of the data allows."""

from functools import cached_property
from typing import Self

import numpy as np

from harness.data.table import BallArray, Mask
from harness.engines.native.linalg.accumulators import is_small_design
from harness.engines.native.linalg.balls import ONE, ZERO, to_ball_array, to_ball_vector
from harness.engines.native.linalg.decimal_design import DecimalDesign
from harness.engines.native.linalg.elementwise import Vector
from harness.engines.native.linalg.extended_precision import DoubleDouble, ExtendedProduct
from harness.engines.native.linalg.slices import map_row_blocks
from harness.formula.design import Design


class RowSubset:
    """The rows of `design` that `mask` selects: exact decimals on small data, otherwise doubles."""

    def __init__(self, design: Design, mask: Mask) -> None:
        self.design, self.column_count = design, len(design.names)
        self.rows = slice(None) if mask.all() else mask
        self.weights: Vector = design.weights_or_ones[self.rows]
        self.y: Vector = design.y[self.rows]
        self.decimal_design: DecimalDesign | None = None
        if is_small_design(design):
            decimals = DecimalDesign.from_design(design)
            self.decimal_design = decimals = (
                decimals.select_rows(mask) if self.rows is mask else decimals
            )
            self.y = decimals.get_column(self.column_count)
            self.weights = (
                np.full(len(self.y), ONE) if decimals.weights is None else decimals.weights
            )

    @classmethod
    def from_all_rows(cls, design: Design) -> Self:
        """Return every row of `design`, including those of weight zero."""
        return cls(design, np.ones(len(design.y), bool))

    @property
    def is_exact(self) -> bool:
        """Whether the values are balls rather than doubles."""
        return self.decimal_design is not None

    @cached_property
    def columns(self) -> Vector:
        """The selected values, in the layout of `Design.columns`."""
        if self.decimal_design:
            return np.asarray(to_ball_array(self.decimal_design.matrix) / self.decimal_design.scale)
        return self.design.columns[:, self.rows]

    def combine_columns(self, multipliers: BallArray) -> Vector:
        """Return the linear combination `multipliers @ columns`."""
        if self.decimal_design:
            return np.asarray(self.decimal_design.combine_columns(multipliers[None])[0])
        # A radius would hide the bits beyond double precision, which cancelling terms need.
        midpoints = to_ball_vector([ball.mid() if ball != ZERO else ZERO for ball in multipliers])
        multiply_block = ExtendedProduct(
            DoubleDouble.from_balls(midpoints[None]), self.design.max_magnitudes
        )
        return np.asarray(map_row_blocks(multiply_block, self.columns, 1)[0])

"""The model matrix as a quantity in row-major order, so that it is compared like a statistic.

It is not in the catalogue: only an external engine returns it, to test a formula library.
"""

from dataclasses import dataclass

from harness.statistics.capabilities import Capability
from harness.statistics.definition import Axis, StatisticDefinition
from harness.statistics.quantity import Quantity, ReferenceQuantity

MODEL_MATRIX = StatisticDefinition(
    "model_matrix",
    "R's model.matrix(fit)",
    Axis.ROW,
    required_capabilities=frozenset({Capability.COEFFICIENTS}),
)


@dataclass(slots=True, eq=False)
class ReferenceMatrix(ReferenceQuantity):
    """The matrix that R fits."""

    columns: tuple[str, ...] = ()

    def get_label(self, index: int) -> str:
        assert self.row_indices is not None
        row, column = divmod(index, len(self.columns))
        return f"row {self.row_indices[row] + 1}, {self.columns[column]}"


@dataclass(slots=True, eq=False)
class ReturnedMatrix(Quantity):
    """An engine's matrix, with its columns in R's order. One of another shape has no values."""

    shape: tuple[int, int] = (0, 0)
    is_reordered: bool = False  # its columns have other names, and were matched by their values

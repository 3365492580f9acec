"""How many of an external engine's values were compared, and why the others were not."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from harness.engines.protocol import SkippedValues


@dataclass(frozen=True)
class Coverage:
    """The outcome counts of one external engine on one model.

    Attributes:
        compared: For each statistic with a matched or mismatched value, the number of such values.
        skipped: The values that were not compared.
    """

    compared_counts: Mapping[str, int] = field(default_factory=dict)
    skipped: tuple[SkippedValues, ...] = ()

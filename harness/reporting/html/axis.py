"""A plot axis: its range, and tick labels that are distinct and fit a narrow screen."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

_MAX_TICK_LENGTH = 7
_MAX_AXIS_CHARACTERS = 30  # the width of a plot on a phone
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class PlotAxis:
    """An axis whose range includes `values`. Calling it converts data values to pixel offsets.

    Args:
        label: The axis title.
        values: The data values that the range must include.
        length: The length in pixels.
        is_upward: The axis is vertical, and its offsets are measured from the top.
        is_integer: Put ticks only at integers.
        from_zero: Start the range at zero.
    """

    def __init__(
        self,
        label: str,
        values: ArrayLike,
        length: int,
        *,
        is_upward: bool = False,
        is_integer: bool = False,
        from_zero: bool = False,
    ) -> None:
        numbers = np.asarray(values, float)
        low, high = float(numbers.min()), float(numbers.max())
        margin = (high - low) * 0.08 if high - low > 1e-12 * abs(high) else abs(high) * 0.1 or 1
        margin = max(margin, 0.5 * is_integer)
        self.low, self.high = 0.0 if from_zero else low - margin, high + margin
        self.length, self.is_upward = length, is_upward
        unit = 10.0 ** math.floor(math.log10((self.high - self.low) / 7))
        for step in (max(unit * k, is_integer) for k in (1, 2, 5, 10, 20, 50)):
            tick_values = (
                np.arange(math.ceil(self.low / step), math.floor(self.high / step) + 1) * step
            )
            texts, note = _format_ticks(tick_values, step)
            width = sum(len(text) + 1.5 for text in texts)
            if len(tick_values) <= 7 and (is_upward or width <= _MAX_AXIS_CHARACTERS):
                break
        self.label = (label if len(label) <= 60 else label[:59] + "…") + note
        self.ticks = list(zip(self(tick_values).tolist(), texts, strict=True))

    def __call__(self, values: ArrayLike) -> NDArray[np.floating]:
        fraction = (np.asarray(values) - self.low) / (self.high - self.low)
        return np.asarray((1 - fraction if self.is_upward else fraction) * self.length).round(1)


def _format_ticks(tick_values: NDArray[np.floating], step: float) -> tuple[list[str], str]:
    """Return the labels for `tick_values`, and a suffix for the axis title.

    Labels that would be too long are shifted or rescaled, and the suffix states the transformation.
    """

    def format_fixed_point(values: NDArray[np.floating], step: float) -> list[str]:
        decimal_count = max(0, -math.floor(math.log10(step) + 1e-9))
        grouping = "," if np.abs(values).max(initial=0) >= 1e4 else ""
        return [f"{value:z{grouping}.{decimal_count}f}".replace("-", "−") for value in values]

    texts, note = format_fixed_point(tick_values, step), ""
    if max(map(len, texts), default=0) <= _MAX_TICK_LENGTH:
        return texts, note
    if abs(tick_values[0]) > 1e4 * step:
        start = texts[0] if len(texts[0]) < 20 else f"{tick_values[0]:.15g}"
        tick_values, note = tick_values - tick_values[0], f", above {start}"
    magnitude = np.abs(tick_values).max() or step
    if power := 0 if 1e-3 <= magnitude < 1e5 else 3 * math.floor(math.log10(magnitude) / 3):
        note += f", in units of 10{str(power).translate(_SUPERSCRIPTS)}"
    return format_fixed_point(tick_values / 10.0**power, step / 10.0**power), note

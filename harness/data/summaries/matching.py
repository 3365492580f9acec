"""Tests whether a row's values are statistics of other rows, and estimates the chance of that."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from harness.data.table import FloatArray, IntArray

_NORMAL_QUANTILE = 1.959963984540054


@lru_cache(maxsize=4096)
def get_precision(value: float) -> float:
    """Return one unit in the last decimal place of the shortest representation of `value`."""
    digits, _, exponent = repr(value).partition("e")
    decimals = len(digits.partition(".")[2].rstrip("0")) - int(exponent or 0)
    return 10.0 ** -min(max(decimals, 0), 300)


def get_rounding_tolerance(value: float, precision: float = 1) -> float:
    """Return the largest error of rounding to `value`, or to `precision` if that is finer."""
    return max(0.5005 * min(get_precision(value), precision), 1e-9 * abs(value))


class RowMatch(NamedTuple):
    """The result of comparing one row with the statistics of other rows.

    Attributes:
        statistic: The statistic that matches in the most columns, or "" if none does.
        match_count: The number of columns that match a statistic.
        tested_count: The number of columns that could be compared.
        chance: The probability that an observation would match as closely.
        has_new_value: A matching value differs from those of all the other rows.
    """

    statistic: str
    match_count: int
    tested_count: int
    chance: float
    has_new_value: bool

    @property
    def is_complete(self) -> bool:
        return self.match_count == self.tested_count > 0


class _ColumnSample:
    """The non-missing values of one column in a set of rows, in increasing order."""

    def __init__(self, values: FloatArray) -> None:
        self.values = np.sort(values[~np.isnan(values)])

    def _compute_quantile(self, position: float) -> float:
        fraction, index = math.modf(min(max(position, 0), len(self.values) - 1))
        pair = self.values[int(index) : int(index) + 2]
        return float(pair[0] + fraction * (pair[-1] - pair[0]))

    @cached_property
    def statistics(self) -> dict[str, list[float]]:
        """Each statistic's value under each of its common definitions."""
        values, count = self.values, len(self.values)
        mean, deviation = values.mean(), values.std(ddof=1)
        error, z = deviation / math.sqrt(count), _NORMAL_QUANTILE
        # The first terms of the series for Student's quantile, which avoid importing SciPy.
        t = z + 2.37227 / (count - 1) + 2.8225 / (count - 1) ** 2 + 2.5558 / (count - 1) ** 3
        t += 1.5895 / (count - 1) ** 4
        margins = [1.96 * error, z * error, t * error]
        # R's types 7 and 6, which are Excel's QUARTILE.INC and QUARTILE.EXC.
        quartiles = [
            [self._compute_quantile((count - 1 + 2 * shift) * p - shift) for p in (0.25, 0.75)]
            for shift in (0, 1)
        ]
        return {
            "sum": [values.sum()],
            "mean": [mean],
            "count": [count],
            "standard deviation": [deviation, deviation * math.sqrt(1 - 1 / count)],
            "standard error": [error],
            "variance": [deviation**2],
            "median": [self._compute_quantile((count - 1) / 2)],
            "minimum": [values[0]],
            "maximum": [values[-1]],
            "range": [values[-1] - values[0]],
            "quartile": [*quartiles[0], *quartiles[1]],
            "interquartile range": [upper - lower for lower, upper in quartiles],
            "coefficient of variation": [deviation / mean, 100 * deviation / mean],
            "confidence interval": [*margins, *(mean + s * m for m in margins for s in (-1, 1))],
            "geometric mean": [np.exp(np.log(values).mean())] if values[0] > 0 else [],
        }

    @cached_property
    def precision(self) -> float:
        """One unit in the last decimal place of the column, estimated from a sample."""
        return min(map(get_precision, self.values[:: len(self.values) // 50 + 1].tolist()))

    def find_statistics(
        self, value: float, names: Collection[str] | None, tolerance: float
    ) -> dict[str, float]:
        """Return the distance to `value` of each statistic in `names` within `tolerance` of it."""
        distances = {
            name: min((abs(value - variant) for variant in variants), default=math.inf)
            for name, variants in self.statistics.items()
            if names is None or name in names
        }
        return {name: distance for name, distance in distances.items() if distance <= tolerance}

    def estimate_chance(self, value: float, distance: float) -> tuple[float, int]:
        """Return the probability of a value within `distance` of `value`, and its tie count."""
        offsets = abs(self.values - value)
        window = max(min(get_precision(value), self.precision), 2 * distance, 1e-9 * abs(value))
        # The density at `value`, estimated from its nearest neighbours.
        rank = min(math.isqrt(len(offsets)) + 1, len(offsets))
        width = max(2 * float(np.partition(offsets, rank - 1)[rank - 1]), window)
        neighbour_count = int((offsets <= width * (0.5 + 1e-9)).sum())
        tie_count = int((offsets == 0).sum())
        return max(neighbour_count * window / width, tie_count - 1) / len(offsets), tie_count


class RowSample:
    """The statistics of `columns` over the rows `indices`, computed on demand."""

    def __init__(self, columns: Sequence[FloatArray], indices: IntArray) -> None:
        self._columns, self._indices = columns, indices
        self._samples: dict[int, _ColumnSample] = {}

    def match_row(
        self, row: int, statistics: Collection[str] | None = None, *, is_strict: bool = False
    ) -> RowMatch:
        """Compare `row` with `statistics`, or with all of them if that is None.

        If `is_strict`, every column must match the same statistic, to at least its own precision.
        """
        matches: list[tuple[_ColumnSample, float, dict[str, float]]] = []
        tested_count = 0
        for index, column in enumerate(self._columns):
            if math.isnan(value := float(column[row])):
                continue
            if index not in self._samples:
                self._samples[index] = _ColumnSample(column[self._indices])
            sample = self._samples[index]
            if len(sample.values) < 2 or sample.values[0] == value == sample.values[-1]:
                continue
            tested_count += 1
            tolerance = get_rounding_tolerance(value, sample.precision if is_strict else 1)
            if distances := sample.find_statistics(value, statistics, tolerance):
                matches.append((sample, value, distances))
                statistics = distances if is_strict else statistics
            elif is_strict:
                return RowMatch("", 0, tested_count, 1.0, False)
        counts = Counter(name for _, _, distances in matches for name in distances)
        statistic = max(counts, key=counts.__getitem__, default="")
        estimates = [
            sample.estimate_chance(value, distances.get(statistic, min(distances.values())))
            for sample, value, distances in matches
        ]
        # Repeated values, such as zeros, are correlated between columns, so only one counts.
        chance = min((chance for chance, ties in estimates if ties > 1), default=1.0)
        chance *= math.prod(chance for chance, ties in estimates if ties <= 1)
        has_new_value = any(not ties for _, ties in estimates)
        return RowMatch(statistic, len(matches), tested_count, chance, has_new_value)

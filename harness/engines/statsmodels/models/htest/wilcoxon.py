"""Wilcoxon's tests from SciPy. The interval is the set of shifts that its test accepts."""

import math
import sys
from collections.abc import Callable, Sequence
from hashlib import blake2b

import numpy as np
from scipy import optimize, stats

from harness.data.table import FloatArray
from harness.engines.statsmodels.models.htest.results import (
    LibraryResult,
    compute_interval,
    select_tail,
)
from harness.formula.htest.inputs import HypothesisTest

_ALPHA_SLACK = 1e-12  # An exact tail can equal alpha, which 1 - conf.level only approximates.


def _count_subset_tail(scores: FloatArray, observed: float, size: int | None) -> float:
    """Return the probability that `size` random `scores`, or any number, sum to at most `observed`.

    SciPy has no exact distribution under ties, other than by listing every permutation.
    """
    counts = np.zeros(((size or 0) + 1, round(2 * observed) + 1))
    counts[0, 0] = 1
    for score in (2 * scores[scores <= observed]).astype(int):
        counts[bool(size) :, score:] += counts[: size or 1, :-score].copy()
    return float(counts[-1].sum() / (math.comb(len(scores), size) if size else 2.0 ** len(scores)))


def _run_lower_test(
    test: HypothesisTest, samples: Sequence[FloatArray], *, is_corrected: bool
) -> tuple[float, float]:
    """Return the statistic of `samples` and its lower tail. Negating them gives the upper tail."""
    x, *others = samples
    if others:
        ranks = stats.rankdata(np.concatenate(samples)) if test.is_exact else None
        if ranks is not None and len(set(ranks)) < len(ranks):
            total = ranks[: len(x)].sum()
            return total - math.comb(len(x) + 1, 2), _count_subset_tail(ranks, total, len(x))
        method = "exact" if test.is_exact else "asymptotic"
        result = stats.mannwhitneyu(*samples, is_corrected, "less", method=method)
    elif test.is_exact and len({0, *np.abs(x)}) <= len(x):
        ranks = stats.rankdata(np.abs(x))
        return ranks[x > 0].sum(), _count_subset_tail(ranks[x != 0], ranks[x > 0].sum(), None)
    elif not x.any():
        return 0, 1 if is_corrected else math.nan
    else:
        method = "exact" if test.is_exact else "asymptotic"
        result = stats.wilcoxon(x, correction=is_corrected, alternative="less", method=method)
    return result.statistic, result.pvalue


def _get_shift_range(samples: Sequence[FloatArray]) -> tuple[float, float]:
    x, y = samples[0], samples[1] if len(samples) > 1 else np.zeros(1)
    return x.min() - y.max(), x.max() - y.min()


def _find_jump(samples: Sequence[FloatArray], has_passed: Callable[[float], bool]) -> float:
    """Return the shift of `samples` at which `has_passed` becomes true, or an infinity."""
    peak = max(np.abs(each).max() for each in samples) or 1.0
    # Irrational margins keep the bisection off the round shifts at which ranks are tied.
    low, high = np.add(_get_shift_range(samples), [-peak / math.pi, peak / math.e])
    if has_passed(low) or not has_passed(high):
        return -math.inf if has_passed(low) else math.inf
    tolerance = sys.float_info.epsilon * peak
    return float(optimize.bisect(lambda shift: has_passed(shift) - 0.5, low, high, xtol=tolerance))


def _compute_estimate(samples: Sequence[FloatArray]) -> float:
    """Return the middle of the shifts at which the statistic is at its centre."""
    x, y = np.sort(samples[0]), np.sort(samples[-1])
    is_walsh = len(samples) == 1
    half = len(x) * (len(y) + is_walsh) / 2

    def count_above(shift: float) -> int:
        if is_walsh:  # twice the number of Walsh averages
            return int((len(x) - x.searchsorted(2 * shift - x, "right")).sum() + (x > shift).sum())
        return int(y.searchsorted(x - shift).sum())

    first = _find_jump(samples, lambda shift: count_above(shift) <= half)
    return (first + _find_jump(samples, lambda shift: count_above(shift) < half)) / 2


def _compute_upper_end(
    test: HypothesisTest, samples: Sequence[FloatArray], alpha: float, sign: int
) -> float:
    """Return the largest shift that is accepted for `samples` times `sign`, times `sign`."""
    x, *others = samples = [sign * each for each in samples]
    low, high = _get_shift_range(samples)

    tails: dict[bytes, float] = {}  # by the order of the values, which most bisection steps share

    def compute_tail(first: FloatArray) -> float:
        values = np.concatenate([first, *(others or [-first])])
        key = blake2b(np.unique(values, return_inverse=True)[1].tobytes()).digest()
        if key not in tails:
            is_corrected = test.arguments["correct"]
            tails[key] = _run_lower_test(test, [first, *others], is_corrected=is_corrected)[1]
        return tails[key]

    if not (others or test.is_exact):
        if low == high:
            return math.nan
        extremes = [x - high, low - x][: 1 + (test.alternative == "two.sided")]
        min_alpha, max_alpha = max(map(compute_tail, extremes)), 1 / len(extremes)
        min_alpha *= 2 if test.alternative == "less" else 1
        while alpha < min_alpha:  # R lowers a level that is out of reach.
            alpha *= 2
        if alpha >= max_alpha:
            return sign * float(np.median(x))
    is_conditional = test.is_exact and test.is_conditional
    alpha *= 1 + (_ALPHA_SLACK if is_conditional else -_ALPHA_SLACK)
    if is_conditional and test.has_ties and sign < 0 and not others:  # R's tail is strict here.
        return -_find_jump(samples, lambda shift: 1 - compute_tail(shift - x) < alpha)
    end = _find_jump(samples, lambda shift: compute_tail(x - shift) < alpha)
    return sign * (end if is_conditional else min(max(end, low), high))


def run_wilcoxon_test(test: HypothesisTest) -> LibraryResult:
    """Return the signed rank test of one sample or of pairs, or the rank sum test of two."""
    shifted, is_corrected = test.shifted_samples, test.arguments["correct"]
    statistic, lower = _run_lower_test(test, shifted, is_corrected=is_corrected)
    upper = _run_lower_test(test, [-each for each in shifted], is_corrected=is_corrected)[1]
    source = f"scipy.stats.{'wilcoxon' if len(shifted) == 1 else 'mannwhitneyu'}"
    result = LibraryResult(source, statistic, select_tail(test, lower, upper), (), [math.nan])
    samples = [each.values for each in test.independent_samples]
    if len(samples) == 1 and not test.is_conditional:
        samples = [samples[0][shifted[0] != 0]]
    if not (test.arguments["conf.int"] and len(samples[0])):
        return result
    interval = compute_interval(test, lambda a, sign: _compute_upper_end(test, samples, a, sign))
    return result._replace(estimate=[_compute_estimate(samples)], interval=interval)

"""Detectors of rounding error, for the kinds of model that list them."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from harness.comparison.results import Cause
from harness.diagnosis.fixed_coefficients import FixedCoefficientFit
from harness.diagnosis.mismatch import Mismatch
from harness.errors import format_list

# The largest relative error that is attributed to rounding: in a solution of the system, which
# must keep its leading digit, and in a statistic that is wrong while the solution is right.
_MAX_SOLUTION_ERROR, _MAX_RELATIVE_ERROR = 0.05, 1e-3


def detect_singular_system(mismatch: Mismatch) -> Iterator[Cause]:
    """Yield a cause if the engine of `mismatch` estimates a coefficient that R aliases.

    Such estimates depend on rounding, so no rule can reproduce them.
    """
    fit, beta = mismatch.fit, mismatch.coefficients
    if beta is None or not mismatch.is_fit_unexplained:
        return
    nonzero = compress(fit.design.names, np.abs(beta) > 0)
    estimated = [name for name in nonzero if name in fit.reference.aliased]
    if not estimated:
        return
    loss_name, loss_title = ("deviance",) * 2 if "deviance" in fit else ("sse", "SSE")
    if np.isfinite(beta).all():
        detail = (
            f"Its coefficients reach {np.abs(beta).max():.2g}, and the {loss_title} at them is "
            f"{FixedCoefficientFit(fit, beta).deviance:.6g}, where R's is {fit[loss_name]:.6g}"
        )
    else:
        detail = "Some of its coefficients are not finite"
    yield mismatch.build_cause(
        "a singular system solved as if it were regular",
        "solves a singular system as if it were regular: "
        f"{'the exact fit' if mismatch.is_in_r else 'R'} gives NA for "
        f"{format_list(estimated, 4)}. {detail}",
    )


def compute_rounding_ratio(mismatch: Mismatch) -> float:
    """Return the largest error in `mismatch`, as a multiple of the bound on rounding error.

    That bound is for the worst case. So the ratio is infinite, as rounding is not the cause, if
    the relative error exceeds what the squared condition number allows, or if the coefficients
    are wrong for another reason.
    """
    pair, name = mismatch.pair, mismatch.statistic
    is_solution = name in ("coefficients", "std_errors")
    evidence = mismatch.evidence
    is_fit_wrong = "coefficients" in evidence.actual and not evidence.is_correct("coefficients")
    ratio = 0.0  # The coefficients' ratio, if they are wrong, is a lower bound on the result.
    if is_fit_wrong and name != "coefficients":
        ratio = compute_rounding_ratio(replace(mismatch, statistic="coefficients"))
        # A rule may show that the solver stopped early, although the error is as small.
        if math.isinf(ratio) or (mismatch.fit.is_iterative and not mismatch.is_fit_unexplained):
            return math.inf
        is_solution = True
    amplified = 100 * np.finfo(float).eps * mismatch.fit.reference.condition_number**2
    rtol = min(amplified, _MAX_SOLUTION_ERROR if is_solution else _MAX_RELATIVE_ERROR)
    gaps, sizes = np.abs(pair.actual - pair.expected), np.abs(pair.expected)
    if not (gaps <= rtol * (sizes + 1e-3 * sizes.max(initial=0)))[pair.is_wrong].all():
        return math.inf
    return float(np.max(gaps / mismatch.max_rounding_errors, where=gaps > 0, initial=ratio))


def build_lost_digits_cause(mismatch: Mismatch, suffix: str) -> Cause:
    """Return the cause that attributes `mismatch` to conditioning, followed by `suffix`."""
    condition_number = mismatch.fit.reference.condition_number
    return mismatch.build_cause(
        "digits lost to conditioning",
        f"has digits lost to conditioning (condition number about {condition_number:.0e}){suffix}",
    )


def detect_lost_digits(mismatch: Mismatch) -> Iterator[Cause]:
    """Yield a cause if every error in `mismatch` is within the bound on rounding error."""
    if 0 < compute_rounding_ratio(mismatch) <= 1:
        yield build_lost_digits_cause(
            mismatch, ", as any double-precision method may on this data; fewer than six are left"
        )

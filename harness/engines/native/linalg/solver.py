"""Solves least squares from the cross-products, increasing the precision until it is sufficient."""

from flint import arb, ctx

from harness.data.table import BallArray, Mask
from harness.engines.native.linalg.accumulators import RowAccumulator, SlicedAccumulator
from harness.engines.native.linalg.blocked_solution import BlockedSolution
from harness.engines.native.linalg.gram import Gram
from harness.engines.native.linalg.rounded_gram import RoundedGram
from harness.engines.native.linalg.solution import LeastSquaresSolution

MAX_UNBLOCKED_COLUMNS = 64
SHORT_PRECISION_BITS = 128  # Up to here, FLINT allocates no memory for a midpoint.
_ACCURATE_BITS = 220  # a fit that is perfect up to rounding has a relative SSE of 2^-106
_GUARD_BITS = 90
# The cost of a blocked solution is quadratic in its precision, so these are tried first.
_MIN_TRIAL_BITS, _MAX_TRIAL_BITS, _TRIAL_GUARD_BITS = 132, 242, 26


def solve_gram(gram: Gram, tol: float, aliased: Mask | None = None) -> LeastSquaresSolution:
    """Return the solution for `gram` at the working precision; check it with `is_accurate`.

    Args:
        gram: The cross-products.
        tol: `lm`'s tolerance for aliasing a column.
        aliased: Columns to exclude regardless of their pivots.
    """
    thresholds = _compute_pivot_thresholds(gram, tol, aliased)
    if len(thresholds) <= MAX_UNBLOCKED_COLUMNS:
        return LeastSquaresSolution(gram, thresholds)
    return BlockedSolution(gram, thresholds, ctx.prec)


def solve_with_adaptive_precision(
    accumulator: RowAccumulator, tol: float, aliased: Mask | None = None
) -> LeastSquaresSolution:
    """Return the solution for `accumulator`, with `tol` and `aliased` as in `solve_gram`.

    The working precision is left high enough that the radii are far below a double's last bit.
    """
    if isinstance(accumulator, SlicedAccumulator) and (
        trial_solution := _solve_at_trial_precision(accumulator, tol, aliased)
    ):
        return trial_solution
    required_bits, guard_bits = set_initial_precision(accumulator.span_bits), _GUARD_BITS
    gram = accumulator.compute_gram()
    while not (solution := solve_gram(gram, tol, aliased)).is_accurate(required_bits):
        guard_bits *= 3
        ctx.prec = required_bits + guard_bits
        gram = accumulator.compute_gram()
    return solution


def _solve_at_trial_precision(
    accumulator: SlicedAccumulator, tol: float, aliased: Mask | None
) -> LeastSquaresSolution | None:
    """Return a solution of many columns at a low precision, or None if that is not sufficient."""
    design = accumulator.design
    if len(design.names) < MAX_UNBLOCKED_COLUMNS:
        return None
    rounded = RoundedGram(design, 3, accumulator.compute_gram)
    if not rounded.is_in_range:
        return None

    def solve_blocked(gram: Gram, bits: float) -> BlockedSolution:
        return BlockedSolution(gram, _compute_pivot_thresholds(gram, tol, aliased), int(bits))

    set_initial_precision()
    solution = solve_blocked(rounded, _MIN_TRIAL_BITS)
    if not (missing_bits := solution.count_missing_bits()):
        return solution
    solution = solve_blocked(
        accumulator.compute_gram()
        if rounded.column_error
        else RoundedGram(design, 4, accumulator.compute_gram),
        min(_MIN_TRIAL_BITS + missing_bits + _TRIAL_GUARD_BITS, _MAX_TRIAL_BITS),
    )
    return None if solution.count_missing_bits() else solution


def set_initial_precision(span_bits: int = 0) -> int:
    """Set the working precision, and return the number of bits that must be accurate.

    `span_bits` is the exponent range of the data.
    """
    required_bits = _ACCURATE_BITS + 2 * span_bits
    ctx.prec = required_bits + _GUARD_BITS
    return required_bits


def _compute_pivot_thresholds(gram: Gram, tol: float, aliased: Mask | None) -> BallArray:
    """Return, for each column, the pivot below which it is aliased."""
    thresholds: BallArray = gram.squared_norms * arb(tol) ** 2
    if aliased is not None:
        thresholds[:-1][aliased] = arb("inf")
    return thresholds

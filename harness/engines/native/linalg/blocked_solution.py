"""The `LeastSquaresSolution` of a model with too many columns for entrywise ball arithmetic.

It is the same elimination, by blocks. Split the columns in two, and orthonormalise the first half
with S1, so that S1'G11 S1 = I. Then

    P = S1'G12        remainder = G22 - P'P        S = S1  -S1 P S2
                                                       0    S2

where S2 orthonormalises the remainder. The halves are split recursively until they are small enough
for `factorize_ldl`, which alone decides which columns are aliased. All other operations are
products of `MultiprecisionMatrix`, in BLAS. S is T with each kept column divided by the square root
of its pivot. See Gustavson (1997), "Recursion leads to automatic variable blocking for dense
linear-algebra algorithms", IBM J. Res. Dev. 41.

Those products carry no error bounds, so S is verified afterwards against G, with guard digits.
If S'GS = I + E, then each pivot and variance has a relative error of at most |E|. Forming E would
double the work, but its products with a few random vectors bound it, with a failure probability
below 1e-12 (Halko, Martinsson and Tropp 2011, "Finding structure with randomness", SIAM Review 53,
lemma 4.1). That bound becomes the radius of the returned balls, so the solver checks and increases
the precision as for any other solution.
"""

import math
from functools import cached_property

import numpy as np
from flint import arb, ctx

from harness.data.table import BallArray, FloatArray, Mask
from harness.engines.native.linalg.balls import ONE, ZERO, build_powers_of_two, to_ball_vector
from harness.engines.native.linalg.extended_precision import DoubleDouble
from harness.engines.native.linalg.gram import NORM_BITS, Gram, ScaledGram, subtract_offset
from harness.engines.native.linalg.multiprecision_matrix import (
    MultiprecisionMatrix,
    accumulate_digits,
)
from harness.engines.native.linalg.slices import SLICE_BITS
from harness.engines.native.linalg.solution import LeastSquaresSolution, factorize_ldl

_MAX_LEAF_COLUMNS = 20
_PROBE_COUNT, _SAFETY_FACTOR = 8, 32  # The bound is wrong with probability 32^-8.
_PROBE_SCALE = 2**18
_MIN_FACTOR_BITS, _MIN_RESULT_BITS = 80, 64
_ALL = slice(None)


class BlockedSolution(LeastSquaresSolution):
    """A solution at a precision of `bits`. `gram` and `transform` are computed on demand.

    Column j is scaled by 2^`_exponents[j]`, and a column of zeros is excluded.
    """

    def __init__(self, gram: Gram, thresholds: BallArray, bits: int) -> None:
        self._gram, self._thresholds, self.squared_norms = gram, thresholds, gram.squared_norms
        self._is_used = np.array([squared_norm > ZERO for squared_norm in self.squared_norms])
        digit_count = bits // SLICE_BITS
        scaled_gram = gram.scale_columns(digit_count + 1)
        scaled, self._exponents = scaled_gram.matrix, scaled_gram.exponents
        self._scales = np.where(self._is_used, build_powers_of_two(self._exponents), ZERO)
        # The blocks have no radii, so a pivot below their rounding noise is treated as zero.
        noise = arb(2) ** -(bits // 2)
        scaled_thresholds = np.full(len(thresholds), arb("inf"))
        for index in (
            index for index in np.flatnonzero(self._is_used[:-1]) if thresholds[index].is_finite()
        ):
            scaled_thresholds[index] = (
                (thresholds[index] * self._scales[index] ** 2 * (1 - noise)).max(noise).mid()
            )
        self._factor, is_kept = _factorize_recursively(
            scaled.with_digit_count(digit_count), scaled_thresholds
        )
        self.kept_columns, self._basis = is_kept[:-1], self._factor.apply_mask(is_kept)
        self._variances = self._basis.sum_squares_by_row()
        is_dropped = self._is_used & ~is_kept
        relative_pivots = np.full(len(is_kept), ONE)
        self._error, relative_pivots[is_dropped] = _verify_factor(
            scaled_gram, self._factor, is_kept, is_dropped
        )

        self._diagonal = self._factor.extract_diagonal() * build_powers_of_two(self._exponents)
        self.pivots = np.where(
            self._is_used, (relative_pivots + self._error_ball) / self._diagonal**2, ZERO
        )
        self.pivot_reciprocals = np.where(is_kept, ONE / self.pivots, ZERO)[:-1]
        self._projections = self._basis.T @ scaled[_ALL, slice(-1, None)].with_digit_count(
            digit_count + 2
        )

    @property
    def _error_ball(self) -> arb:
        return arb(0, self._error)

    @cached_property
    def transform(self) -> BallArray:  # type: ignore[override]
        return self._compute_transform_columns(_ALL)

    @cached_property
    def residual_transform(self) -> BallArray:
        if not self._is_used[-1]:
            return to_ball_vector([ZERO] * len(self.kept_columns) + [ONE])
        return self._compute_transform_columns(slice(-1, None))[:, 0]

    def _compute_transform_columns(self, column_slice: slice) -> BallArray:
        indices = np.arange(len(self.squared_norms))
        error_balls = (
            to_ball_vector([abs(variance).sqrt() for variance in self._variances])
            * self._error_ball
        )
        entries = self._factor[_ALL, column_slice].to_balls() + error_balls[:, None]
        entries = (
            entries * build_powers_of_two(self._exponents)[:, None] / self._diagonal[column_slice]
        )
        rows, columns = indices[:, None], indices[column_slice]
        identity = np.where(rows == columns, np.array(ONE), np.array(ZERO))
        return np.where(rows < columns, entries, identity)

    def compute_variance_factors(self) -> BallArray:
        return np.asarray((self._variances * self._scales**2 * (ONE + self._error_ball))[:-1])

    def compute_sequential_squares(self) -> BallArray:
        return np.asarray(self._effects * self._effects)

    @cached_property
    def _effects(self) -> BallArray:
        """The coordinates of the response in the orthonormal basis."""
        if not self._is_used[-1]:
            return np.full(len(self.kept_columns), ZERO)
        effects = self._projections.to_balls()[:-1, 0] + self._error_ball * 2 ** (NORM_BITS + 1)
        return np.asarray(np.where(self.kept_columns, effects / self._scales[-1], ZERO))

    def compute_rounded_basis_transform(self) -> DoubleDouble:
        rows = self._factor[slice(-1), slice(-1)].to_double_double(self._exponents[:-1, None])
        return DoubleDouble(*(part.T[self.kept_columns] for part in rows))

    def evaluate_rows(
        self, columns: FloatArray, weights: FloatArray
    ) -> tuple[BallArray, BallArray]:
        has_offset = len(columns) > len(self.squared_norms)
        exponents = np.append(self._exponents, self._exponents[-1])[: len(columns)]
        # Each row is scaled by about the root of its weight, to equalise magnitudes.
        row_exponents, digit_count = np.frexp(weights)[1] // 2, len(self._factor.digits) + 1
        sums, exponent = accumulate_digits(
            [(columns, exponents[:, None] + row_exponents)], digit_count
        )
        sums = subtract_offset(sums, 1) if has_offset else sums
        sums[:, ~self._is_used] = 0
        orthogonal = self._factor.T @ MultiprecisionMatrix.from_digit_sums(
            sums, exponent, digit_count
        )
        residuals = orthogonal[slice(-1, None), _ALL].to_balls()[0] + self._error_ball
        factors = (
            orthogonal[np.append(self.kept_columns, False), _ALL].T.sum_squares_by_row()
            + 4 * self._error_ball
        )
        scales = build_powers_of_two(-row_exponents)
        return residuals * scales / self._diagonal[-1], factors * scales * scales

    def is_accurate(self, bits: int) -> bool:
        return self._is_aliasing_consistent() and super().is_accurate(bits)

    def count_missing_bits(self) -> float:
        """Return the further bits that would make every value's relative error far below 2^-53.

        The count is infinite if a value may be zero, or a column's aliasing is in doubt.
        """
        values = self.pivots[-1], *self.residual_transform, *self._effects
        result_bits = min(map(arb.rel_accuracy_bits, values))
        if result_bits <= 0 or not self._is_aliasing_consistent(allow_zero_pivots=False):
            return math.inf
        inflation = self._variances.sum() * 4**NORM_BITS
        error = self._error * (inflation * 2**_MIN_RESULT_BITS).max(2**_MIN_FACTOR_BITS)
        return max(0, _MIN_RESULT_BITS - result_bits, float(error.log_base(2)))

    def _is_aliasing_consistent(self, *, allow_zero_pivots: bool = True) -> bool:
        """Return whether the aliasing decisions remain valid given the radii of the pivots."""
        return all(
            not pivot < threshold
            if is_kept
            else pivot < threshold or not is_used or (allow_zero_pivots and not pivot > ZERO)
            for pivot, threshold, is_kept, is_used in zip(
                self.pivots, self._thresholds, self.kept_columns, self._is_used, strict=False
            )
        )


def _factorize_recursively(
    gram: MultiprecisionMatrix, thresholds: BallArray
) -> tuple[MultiprecisionMatrix, Mask]:
    """Return S for `gram`, and the mask of the columns whose pivots reach `thresholds`."""
    digit_count, size = gram.digits.shape[:2]
    if size <= _MAX_LEAF_COLUMNS:
        with ctx.workprec(2 * SLICE_BITS * digit_count):
            transform, _, reciprocals = factorize_ldl(gram.to_balls(), thresholds)
            is_kept = np.array([reciprocal is not ZERO for reciprocal in reciprocals])
            roots = to_ball_vector([reciprocal.sqrt() for reciprocal in reciprocals])
            transform *= np.where(is_kept, roots, arb(2) ** -NORM_BITS)
            return MultiprecisionMatrix.from_balls(transform, digit_count), is_kept
    first_half, second_half = slice(size // 2), slice(size // 2, size)
    first, is_first_kept = _factorize_recursively(
        gram[first_half, first_half], thresholds[first_half]
    )
    projection = first.apply_mask(is_first_kept).T @ gram[first_half, second_half]
    second, is_second_kept = _factorize_recursively(
        gram[second_half, second_half] - projection.T @ projection, thresholds[second_half]
    )
    corner = (second.T @ (first @ projection).T).T  # with each triangular operand on the left
    factor = MultiprecisionMatrix.from_blocks(first, -corner, second)
    return factor, np.append(is_first_kept, is_second_kept)


def _verify_factor(
    scaled_gram: ScaledGram, factor: MultiprecisionMatrix, is_kept: Mask, is_dropped: Mask
) -> tuple[arb, BallArray]:
    """Return a bound on |E|, and the squared norms of the columns of ZS in `is_dropped`."""
    gram, size, digit_count = scaled_gram.matrix, len(is_kept), len(factor.digits) + 2
    deviates = np.random.default_rng(0).normal(0, _PROBE_SCALE, (1, size, _PROBE_COUNT)).round()
    probes = (
        MultiprecisionMatrix(deviates, 0).apply_mask(is_kept[:, None]).with_digit_count(digit_count)
    )
    probe_residuals = (factor.T @ (gram @ (factor @ probes))).apply_mask(is_kept[:, None]) - probes
    error = probe_residuals.bound_norm() * _SAFETY_FACTOR / _PROBE_SCALE
    # Each dropped column should be orthogonal to the kept columns before it.
    is_earlier = np.arange(size)[:, None] < np.flatnonzero(is_dropped)
    products = factor.T @ (gram @ factor[_ALL, is_dropped].with_digit_count(digit_count))
    error += 2 * products.apply_mask(is_kept[:, None] & is_earlier).bound_norm()
    # The probes do not detect the rounding in this function, the radii of G, or changes to Z.
    amplification = factor.bound_row_norm_sum() ** 2
    error += amplification * (scaled_gram.radius + arb(2) ** (SLICE_BITS * (3 - digit_count)))
    column_error = scaled_gram.column_error * 2 ** (NORM_BITS + 1) * amplification.sqrt()
    error += column_error * (column_error + 2 * arb(2 + 4 * int(is_dropped.sum())).sqrt())
    return error.upper(), products[is_dropped, _ALL].extract_diagonal()

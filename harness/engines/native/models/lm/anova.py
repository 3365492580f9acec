"""The ANOVA tables of `lm`, computed from the cross-products."""

import math
import sys
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import compress

import numpy as np
from flint import arb, arb_mat

from harness.engines.native.bounded_values import BoundedScalar, ComputedStatistics
from harness.engines.native.linalg.balls import ZERO, round_to_double
from harness.engines.native.linalg.gram import BallGram
from harness.engines.native.linalg.solution import LeastSquaresSolution
from harness.engines.native.linalg.solver import solve_gram
from harness.engines.native.models.lm.fit import LinearFit
from harness.engines.native.statistics.anova import (
    AnovaTable,
    DevianceReduction,
    build_refused_type3_table,
    compute_covariance_block,
)
from harness.engines.term_tests import (
    TermSet,
    TermTest,
    build_column_mask,
    build_type2_tests,
    build_type3_tests,
)
from harness.formula.prepare import PreparedModel
from harness.statistics.agreement import SIX_DIGIT_RTOL

_SMALL_SSE_REASON = "car::Anova refuses a fit whose SSE is below 1.5e-8; rescale the response"
_IGNORED_OFFSET_REASON = (
    "car::Anova forgets lm's `offset` argument if a coefficient is aliased; write offset() in the "
    "formula instead"
)
_MIN_CAR_SSE = math.sqrt(sys.float_info.epsilon)


def compute_type1_anova(fit: LinearFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the sequential F tests of `fit`, as in `anova`."""
    df_by_term = Counter(compress(fit.design.column_terms, fit.kept_columns))
    reductions = {
        term: DevianceReduction(_bound_sum_of_squares(fit, squares), df_by_term[term])
        for term, squares in fit.squares_by_term.items()
    }
    table = AnovaTable(fit, reductions)
    return {"anova_f": table.f, "anova_p": table.f_p}


def compute_type2_anova(fit: LinearFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the type II tests in `fit` of the terms of `prepared`, as in `car::Anova`."""
    return _compute_car_anova("type2", fit, build_type2_tests(prepared))


def compute_type3_anova(fit: LinearFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the type III tests in `fit` of the terms of `prepared`, as in `car::Anova`."""
    tests = build_type3_tests(prepared)
    if not fit.kept_columns.all():
        return build_refused_type3_table(tests)
    return _compute_car_anova("type3", fit, tests)


def _compute_car_anova(
    prefix: str, fit: LinearFit, tests: Sequence[TermTest]
) -> ComputedStatistics:
    table = AnovaTable(fit, _compute_reductions(fit, tests))
    columns = {
        f"{prefix}_ss": table.sums_of_squares,
        f"{prefix}_f": table.f,
        f"{prefix}_p": table.f_p,
    }
    refusal = _SMALL_SSE_REASON if fit.error_bounds.sse < _MIN_CAR_SSE else ""
    if fit.model.offset is not None and not fit.kept_columns.all():
        refusal = _IGNORED_OFFSET_REASON
    if not refusal:
        return {**columns}
    return {
        name: column._replace(
            reason=refusal, undefined_mask=True, exact_only=np.asarray(np.isfinite(column.values))
        )
        for name, column in columns.items()
    }


def _compute_reductions(fit: LinearFit, tests: Sequence[TermTest]) -> dict[str, DevianceReduction]:
    """Return each test's sum of squares from submatrices of G, without a pass over the rows."""

    @cache
    def solve_submodel(terms: TermSet) -> LeastSquaresSolution:
        column_mask = np.append(build_column_mask(fit.design, terms), True)
        # Only an aliased model needs differences of SSEs, for which a blocked fit lacks precision.
        if column_mask.all() and fit.kept_columns.all():
            return fit.solution
        return solve_gram(
            BallGram(fit.solution.gram[np.ix_(column_mask, column_mask)]), fit.model.tol
        )

    def compute_reduction(test: TermTest) -> DevianceReduction:
        full = solve_submodel(test.full_terms)
        if not full.kept_columns.all():
            reduced = solve_submodel(test.reduced_terms)
            df = int(full.kept_columns.sum() - reduced.kept_columns.sum())
            squares = (reduced.pivots[-1] - full.pivots[-1]).max(ZERO) if df > 0 else ZERO
            return DevianceReduction(_bound_sum_of_squares(fit, squares), max(df, 0))
        # The squares are β' inv(V) β over the term's own coefficients, which avoids a solve.
        term_columns = ~build_column_mask(fit.design, test.reduced_terms)[
            build_column_mask(fit.design, test.full_terms)
        ]
        beta = arb_mat(full.residual_transform[:-1][term_columns, None].tolist())
        squares = (beta.transpose() * compute_covariance_block(full, term_columns).solve(beta))[
            0, 0
        ]
        exact, error = _bound_sum_of_squares(fit, squares)
        # car computes from V itself, and projects out containing terms without first scaling V.
        condition_number = fit.error_bounds.condition_number
        unscaled_std_errors = fit.error_bounds.unscaled_std_errors
        scale_ratio = (
            1 if full is fit.solution else unscaled_std_errors.max() / unscaled_std_errors.min()
        )
        relative_error = min(
            SIX_DIGIT_RTOL,
            sys.float_info.epsilon * condition_number * (condition_number + scale_ratio),
        )
        return DevianceReduction(
            BoundedScalar(exact, error + relative_error * float(exact)), int(term_columns.sum())
        )

    return {test.label: compute_reduction(test) for test in tests}


def _bound_sum_of_squares(fit: LinearFit, squares: arb) -> BoundedScalar:
    """Return `squares` with a bound that allows computing it as the difference of two SSEs."""
    bounds, rounded_squares = fit.error_bounds, round_to_double(squares)
    total_squares = round_to_double(sum(fit.squares_by_term.values(), fit.sse.exact))
    return BoundedScalar(
        squares,
        bounds.bound_squares_error(rounded_squares, max(rounded_squares, total_squares))
        + 2 * bounds.bound_squares_error(total_squares),
    )

"""The analyses of deviance of `glm`, computed from exact fits of the smaller models."""

from collections.abc import Sequence
from functools import cache

import numpy as np
from flint import arb, ctx

from harness.engines.native.bounded_values import BoundedScalar, ComputedStatistics
from harness.engines.native.linalg.balls import ZERO
from harness.engines.native.linalg.elementwise import sum_to_ball
from harness.engines.native.models.glm.fit import GlmFit
from harness.engines.native.models.glm.refinement import GlmRowSubset
from harness.engines.native.statistics.anova import (
    AnovaTable,
    DevianceReduction,
    build_refused_type3_table,
)
from harness.engines.term_tests import (
    TermSet,
    TermTest,
    build_fixed_theta_model,
    build_type1_tests,
    build_type2_tests,
    build_type3_tests,
    select_terms,
)
from harness.errors import VerificationError
from harness.formula.prepare import PreparedModel


def compute_type1_anova(fit: GlmFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the sequential tests in `fit` of the terms of `prepared`, as in `anova`."""
    table = AnovaTable(fit, _compute_reductions(fit, prepared, build_type1_tests(prepared)))
    uses_f = fit.model.spec.get_inference_options().nested_tests_use_f
    return {
        "anova_deviance": table.deviances,
        "anova_f": table.f,
        "anova_p": table.f_p if uses_f else table.chi2_p,
    }


def compute_type2_anova(fit: GlmFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the type II tests in `fit` of the terms of `prepared`, as in `car::Anova`."""
    return _compute_car_anova("type2", fit, prepared, build_type2_tests(prepared))


def compute_type3_anova(fit: GlmFit, prepared: PreparedModel) -> ComputedStatistics:
    """Return the type III tests in `fit` of the terms of `prepared`, as in `car::Anova`."""
    tests = build_type3_tests(prepared)
    if not fit.kept_columns.all():
        return build_refused_type3_table(tests)
    return _compute_car_anova("type3", fit, prepared, tests)


def _compute_car_anova(
    prefix: str, fit: GlmFit, prepared: PreparedModel, tests: Sequence[TermTest]
) -> ComputedStatistics:
    """`car::Anova` tests every `glm` with χ²."""
    table = AnovaTable(fit, _compute_reductions(fit, prepared, tests))
    return {f"{prefix}_deviance": table.chi2, f"{prefix}_f": table.f, f"{prefix}_p": table.chi2_p}


def _compute_reductions(
    fit: GlmFit, prepared: PreparedModel, tests: Sequence[TermTest]
) -> dict[str, DevianceReduction]:
    """Return the deviance reduction of each of `tests`, from exact fits of both its models."""
    model = build_fixed_theta_model(fit.model, float(fit.estimate.theta))

    @cache
    def fit_submodel(terms: TermSet) -> tuple[BoundedScalar, int]:
        if terms == frozenset(fit.design.column_terms):
            return fit.deviance, fit.rank
        if not terms:
            return _compute_offset_deviance(fit), 0
        with ctx.workprec(ctx.prec):
            submodel = fit.from_design(model, select_terms(prepared, terms))
            return submodel.deviance, submodel.rank

    def compute_reduction(test: TermTest) -> DevianceReduction:
        (reduced, reduced_rank) = fit_submodel(test.reduced_terms)
        (full, full_rank) = fit_submodel(test.full_terms)
        reduction = reduced.exact - full.exact
        is_zero = full_rank == reduced_rank or reduction < ZERO
        error = reduced.rounding_error + full.rounding_error
        return DevianceReduction(
            BoundedScalar(ZERO if is_zero else reduction, error), full_rank - reduced_rank
        )

    try:
        return {test.label: compute_reduction(test) for test in tests}
    except VerificationError as error:
        failure = f"for a model with fewer terms, {error.message}"
        return {
            test.label: DevianceReduction(BoundedScalar(arb("nan")), 0, failure) for test in tests
        }


def _compute_offset_deviance(fit: GlmFit) -> BoundedScalar:
    """Return the deviance with no coefficient, or NaN if some mean is then out of range.

    R still computes the table's other rows in that case.
    """
    sample = GlmRowSubset(fit.design, fit.design.weights_or_ones > 0)
    exact = sum_to_ball(
        sample.evaluate_state(
            fit.family, np.full(sample.column_count, ZERO), fit.estimate.theta
        ).deviances
    )
    if not exact.is_finite():
        return BoundedScalar(arb("nan"))
    return BoundedScalar(exact, fit.error_bounds.backward_error * abs(float(exact)))

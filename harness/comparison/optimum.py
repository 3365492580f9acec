"""Detects fits on which the built-in engines differ because the model has no single solution.

Each check tests its reason on the data. A mismatch that no check explains stays a difference.
"""

import math
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
from flint import ctx

from harness.comparison.alternative_references import generate_alternative_aliasing_fits
from harness.comparison.compare import Comparison
from harness.data.table import FloatArray, Mask
from harness.engines.native.linalg.balls import (
    compute_square_roots,
    round_to_double,
    round_to_doubles,
)
from harness.engines.native.linalg.error_bounds import RELATIVE_RESOLUTION
from harness.engines.native.linalg.solution import LeastSquaresSolution
from harness.engines.native.models.glm import stationary
from harness.engines.native.models.glm.fit import GlmFit
from harness.engines.native.models.glm.weighted_solver import solve_weighted
from harness.engines.protocol import (
    NATIVE_ENGINE_NAME,
    EngineResult,
    ReferenceResult,
    format_engine_name,
    is_r_engine,
)
from harness.engines.term_tests import (
    build_fixed_theta_model,
    build_type1_tests,
    build_type2_tests,
    build_type3_tests,
    select_terms,
)
from harness.errors import VerificationError
from harness.formula.design import Design
from harness.formula.prepare import PreparedModel
from harness.models.case import Model
from harness.models.kinds.glm import GlmSpec
from harness.statistics.agreement import check_agreement

type Mismatches = dict[str, Mask]  # by statistic, the elements that rounding does not explain

_MAX_CONDITION_NUMBER = 1e-3 / RELATIVE_RESOLUTION
_TOLERANCE_MARGIN = 100  # the factor by which R's running estimate of a column's norm can be off
_TERM_TESTS = {"anova": build_type1_tests, "type2": build_type2_tests, "type3": build_type3_tests}
_COLLINEARITY_HINT = "centre the columns, use poly(), or remove the redundant term"
_OPTIMA_HINT = "choose the family's default link, or simplify the model"


class AmbiguousFitError(VerificationError):
    """The built-in engines differ on a model that has no single solution in double precision."""


def check_common_optimum(
    prepared: PreparedModel, reference: ReferenceResult, results: Mapping[str, EngineResult]
) -> None:
    """Raise `VerificationError` if the built-in engines' `results` are at different optima."""
    builtin = {
        e: result
        for e, result in results.items()
        if e != NATIVE_ENGINE_NAME and not result.is_external
    }
    mismatches = {e: found for e, r in builtin.items() if (found := _find_mismatches(r, reference))}
    if not mismatches or not isinstance(prepared.model.spec, GlmSpec):
        return
    for alternative in generate_alternative_aliasing_fits(prepared, reference, results):
        mismatches = {
            e: m for e, m in mismatches.items() if _find_mismatches(builtin[e], alternative)
        }
    with ctx.workprec(ctx.prec), np.errstate(all="ignore"):
        fit = GlmFit.from_design(prepared.model, prepared.design)
        errors = [
            _explain_mismatches(fit, prepared, engine, builtin[engine], found)
            for engine, found in mismatches.items()
        ]
    # One engine's other optimum does not excuse another engine's wrong value.
    if all(errors):
        for error in filter(None, errors):
            raise error


def check_fit_reproduced(comparison: Comparison) -> None:
    """Raise `AmbiguousFitError` if rounding kept an R in `comparison` from reproducing the fit."""
    if value := comparison.lost_primary_value:
        name = format_engine_name(value.engine)
        raise AmbiguousFitError(
            f"the data is too ill-conditioned for double precision, so parity with {name} cannot "
            f"be shown: {name} gives {value.statistic} as {value.actual:.10g}, and the exact "
            f"value is {value.exact:.10g}",
            "centre the variables, use poly(), or remove the redundant term",
        )


def _find_mismatches(result: EngineResult, reference: ReferenceResult) -> Mismatches:
    mismatches = {}
    for name in reference.quantities.keys() & result.quantities.keys():
        exact = reference.quantities[name]
        actual = result.quantities[name].align_to(exact)[0]
        with np.errstate(invalid="ignore"):
            matches = np.abs(actual - exact.values) <= exact.max_rounding_error
        matches |= (
            check_agreement(actual, exact.values, exact.rounding_error).is_match
            | exact.undefined_mask
        )
        if not matches.all():
            mismatches[name] = ~matches
    return mismatches


def _explain_mismatches(
    fit: GlmFit, prepared: PreparedModel, engine: str, result: EngineResult, mismatches: Mismatches
) -> AmbiguousFitError | None:
    """Return the error for the first check that explains `mismatches`."""
    is_r, engine = is_r_engine(engine), format_engine_name(engine)
    if fit.error_bounds.condition_number > _MAX_CONDITION_NUMBER:
        return AmbiguousFitError(
            f"the columns are too near to collinear for double precision (condition number "
            f"{fit.error_bounds.condition_number:.0e}), so {engine} cannot reproduce the exact fit",
            _COLLINEARITY_HINT,
        )
    coefficients = result.quantities["coefficients"].values
    if len(coefficients) != len(fit.kept_columns):
        return None
    theta = float(result.quantities["theta"] if fit.family.estimates_theta else fit.estimate.theta)
    theta = math.inf if math.isnan(theta) else theta
    point = stationary.evaluate_point(fit, np.nan_to_num(coefficients), theta)
    if (np.isnan(coefficients) == fit.kept_columns).any():
        kept = ~np.isnan(coefficients)
        return _explain_aliasing(fit, engine, kept, point.expected_information, is_r=is_r)
    deviance = float(point.deviances.sum())
    is_consistent = check_agreement(deviance, float(result.quantities["deviance"])).is_match
    if is_consistent and stationary.is_other_stationary_point(fit, point):
        return _build_stationary_point_error(fit, engine, coefficients, deviance)
    errors = []
    for name, elements in sorted(mismatches.items()):
        values = result.quantities[name].values
        if len(values) != len(elements):
            return None
        errors.append(_explain_refits(fit, prepared, name, values, elements))
    return errors[0] if all(errors) else None


def _build_stationary_point_error(
    fit: GlmFit, engine: str, coefficients: FloatArray, deviance: float
) -> AmbiguousFitError:
    native_deviance = round_to_double(fit.deviance.exact)
    best = (
        round_to_doubles(fit.coefficients)
        if native_deviance < deviance
        else np.nan_to_num(coefficients)
    )
    start = ", ".join(f"{coefficient:.10g}" for coefficient in best)
    return AmbiguousFitError(
        f"the likelihood has several stationary points: the score is zero at the coefficients of "
        f"{engine} (deviance {deviance:.7g}) and at those of native ({native_deviance:.7g})",
        f"give `start: [{start}]`, which has the lower deviance; or {_OPTIMA_HINT}",
    )


def _explain_aliasing(
    fit: GlmFit, engine: str, engine_kept: Mask, working_weights: FloatArray, *, is_r: bool
) -> AmbiguousFitError | None:
    """Explain the first column that only one of `fit` and the engine keeps."""
    design, tol = fit.design, fit.model.tol
    column = int(np.flatnonzero(engine_kept != fit.kept_columns)[0])
    name, weights = design.names[column], design.weights_or_ones.copy()
    for is_reweighted in (False, True):
        if is_reweighted:
            weights[weights > 0] = np.nan_to_num(working_weights, posinf=0)
        solution = solve_weighted(design, weights, ~fit.kept_columns, require_exact=True)
        fraction = solution.compute_unexplained_fractions()[column]
        noise = _estimate_fraction_error(solution, column)
        if engine_kept[column] and (
            (fraction + noise) * _TOLERANCE_MARGIN > tol
            or (is_r and _can_running_norm_hide_aliasing(fit, column, weights))
        ):
            return AmbiguousFitError(
                f"{name} is collinear with the earlier columns, but {engine} keeps it: rounding "
                f"can leave more of it unexplained than glm's tolerance of {tol:g}",
                _COLLINEARITY_HINT,
            )
        if fit.kept_columns[column] and fraction < _TOLERANCE_MARGIN * tol + noise:
            return AmbiguousFitError(
                f"{engine} aliases {name}: under its working weights the earlier columns leave "
                f"only {fraction:.0e} of it unexplained, and glm's tolerance is {tol:g}",
                _COLLINEARITY_HINT,
            )
    if fit.kept_columns[column] and not fit.solution.kept_columns[column]:
        return AmbiguousFitError(
            f"{engine} aliases {name}, which only the separated rows determine: their working "
            "weights tend to zero",
            "merge or leave out those rows, or choose another link",
        )
    return None


def _can_running_norm_hide_aliasing(fit: GlmFit, column: int, weights: FloatArray) -> bool:
    """Return whether R's running norm of the redundant `column` can stay above the tolerance.

    R subtracts each earlier column's part from the squared norm, which leaves an error of √ε of
    the norm. It computes the norm afresh only if one subtraction shrinks it 1,000 times, and no
    subtraction can once the remainder is below 1,000 times that error.
    """
    columns = [*np.flatnonzero(fit.kept_columns[:column]), column]
    parts = np.linalg.qr(fit.design.x[:, columns] * np.sqrt(weights)[:, None], "r")[:, -1]
    remainders = np.hypot.accumulate(np.abs(parts[::-1]))
    fractions = remainders / remainders[-1]
    max_fraction = 1000 * math.sqrt(RELATIVE_RESOLUTION)
    return bool(((fit.model.tol < fractions) & (fractions < max_fraction)).any())


def _estimate_fraction_error(solution: LeastSquaresSolution, column: int) -> float:
    """Return the fraction of `column` that rounding alone can leave unexplained."""
    lengths = np.array(compute_square_roots(solution.squared_norms))
    cancelling_terms = np.abs(round_to_doubles(solution.transform[:, column])) @ lengths
    return float(RELATIVE_RESOLUTION * cancelling_terms / lengths[column])


def _explain_refits(
    fit: GlmFit, prepared: PreparedModel, statistic: str, values: FloatArray, elements: Mask
) -> AmbiguousFitError | None:
    """Explain an engine's mismatched `elements` of `values` by a refit that `statistic` needs."""
    if statistic in ("profile_low", "profile_high"):
        for column in np.flatnonzero(elements & np.isfinite(values)).tolist():
            deviances = stationary.find_profile_deviances(fit, column, values[column])
            if len(deviances) > 1:
                return _build_refit_error(statistic, deviances)
    is_missing = np.isnan(values[elements]).all()
    for model, design in _list_refits(fit, prepared, statistic):
        if not design.names:
            if is_missing and stationary.is_offset_out_of_range(fit):
                return AmbiguousFitError(
                    f"`{statistic}` needs a refit with no coefficient, whose means are outside "
                    "the family's range, so R refuses the whole table",
                    "add an intercept, or choose the log link",
                )
            continue
        with suppress(VerificationError), ctx.workprec(ctx.prec):
            refit = GlmFit.from_design(model, design)
            if len(deviances := stationary.find_optimal_deviances(refit)) > 1:
                return _build_refit_error(statistic, deviances)
            for column in np.flatnonzero(~refit.kept_columns).tolist():
                if _estimate_fraction_error(refit.solution, column) > model.tol:
                    return AmbiguousFitError(
                        f"`{statistic}` needs a refit in which {design.names[column]} is collinear "
                        "with the earlier columns, but rounding can hide that from glm",
                        _COLLINEARITY_HINT,
                    )
            if is_missing and stationary.is_unweighted_mean_out_of_range(refit):
                return AmbiguousFitError(
                    f"`{statistic}` needs a refit in which a row of weight zero has a mean outside "
                    "the family's range, which R refuses",
                    "leave the rows of weight zero out with `subset`",
                )
            if is_missing and stationary.is_first_step_out_of_range(refit):
                return AmbiguousFitError(
                    f"`{statistic}` needs a refit whose first step puts a mean outside the "
                    "family's range, so not every engine finds valid starting values",
                    "choose a link that keeps the mean in range, such as the logit or the log",
                )
    return None


def _build_refit_error(statistic: str, deviances: list[float]) -> AmbiguousFitError:
    return AmbiguousFitError(
        f"`{statistic}` needs a refit whose likelihood has several local maxima (deviances "
        f"{deviances[0]:.7g} and {deviances[1]:.7g}), and the engines differ on it",
        _OPTIMA_HINT,
    )


def _list_refits(
    fit: GlmFit, prepared: PreparedModel, statistic: str
) -> list[tuple[Model, Design]]:
    prefix = statistic.partition("_")[0]
    if prefix == "cv":
        return [(fit.model, training) for training, _ in prepared.iterate_splits()]
    if prefix == "nested" and prepared.versus is not None:
        return [(prepared.versus.model, prepared.versus.design)]
    if prefix in _TERM_TESTS:
        tests = _TERM_TESTS[prefix](prepared)
        term_sets = [terms for test in tests for terms in (test.reduced_terms, test.full_terms)]
        if prefix == "anova":  # R's anova() takes the first model's deviance from the fit.
            term_sets = [terms for terms in term_sets if terms]
    elif statistic == "null_deviance":
        term_sets = [frozenset([None] * fit.design.has_intercept)]
    else:
        return []
    model = build_fixed_theta_model(fit.model, float(fit.estimate.theta))
    return [(model, select_terms(prepared, terms)) for terms in dict.fromkeys(term_sets)]

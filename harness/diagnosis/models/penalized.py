"""The diagnosis of a penalised fit: other libraries' conventions, and solvers that stop early."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from harness.comparison.results import Cause
from harness.data.table import FloatArray
from harness.diagnosis.evidence import Evidence
from harness.diagnosis.lazy_values import LazyStatisticValues
from harness.diagnosis.mismatch import Mismatch
from harness.diagnosis.parameters import solve_model_parameter
from harness.diagnosis.reference_fit import ReferenceFit
from harness.diagnosis.rule import (
    DiagnosisRule,
    RuleDescription,
    combine_descriptions,
    describe_with_detail,
    get_rule_names,
)
from harness.diagnosis.rule_set import RULE_SETS, RuleSet
from harness.diagnosis.rules.refits import (
    MAX_REFIT_CELLS,
    generate_omissions,
    generate_row_omissions,
)
from harness.engines.glmnet_conventions import Conventions, GlmnetPath
from harness.engines.libraries.penalized import select_sklearn_estimator
from harness.engines.statsmodels.models.penalized import ElasticNetSolver
from harness.errors import HarnessError
from harness.formula.prepare import PreparedModel
from harness.models.kinds.penalized import PenalizedSpec
from harness.statistics.quantity import Quantities

# scikit-learn's default tolerance allows this excess of the objective, over the null deviance.
_MAX_EARLY_STOP_EXCESS = 1e-4
_OTHER_LAMBDA, _EARLY_STOP, _OTHER_GRID = "another lambda", "early stopping", "other lambdas"
_INTERPOLATION = "coefficients interpolated along glmnet's own path, as by coef(fit, s =)"
_CV_STATISTICS = ("cv_mse", "cv_error_path", "cv_se_path", "lambda_min", "lambda_1se")


class Deviation(NamedTuple):
    """A departure from glmnet, as changes to `Conventions` and to the case's `penalty`."""

    name: str
    conventions: Mapping[str, Any] = frozendict()
    penalty: Mapping[str, Any] = frozendict()


_UNWEIGHTED_FOLDS = Deviation(
    "the plain mean of the folds' errors, where cv.glmnet weights each fold by its size",
    {"weights_folds": False},
)
_SHARED_LAMBDAS = Deviation(
    "folds fitted at the whole data's lambdas, where cv.glmnet interpolates each fold's own path",
    {"shares_fold_lambdas": True},
)
_SHARED_SCALING = Deviation(
    "columns standardised once before cross-validation, where glmnet standardises in each fold",
    {"shares_fold_spreads": True},
)
_FOLD_REMEDIES = frozendict(
    {
        _UNWEIGHTED_FOLDS.name: "score the result of `cross_val_predict`, which pools the rows, "
        "instead of averaging `cross_val_score`",
        _SHARED_LAMBDAS.name: "keep the code, and list the lambdas under `lambda` in the case and "
        "in `cv.glmnet`",
        _SHARED_SCALING.name: "cross-validate `make_pipeline(StandardScaler(), ...)` on the raw "
        "columns",
        _OTHER_GRID: "pass glmnet's lambdas as `alphas`, or list yours under `lambda`",
    }
)


def _list_scalings(spec: PenalizedSpec) -> Iterator[Deviation]:
    """Yield the other meanings that libraries and textbooks give to lambda."""

    def build(name: str, scale_lambda: Any = lambda lambda_, n: lambda_) -> Deviation:
        return Deviation(name, {"scale_lambda": scale_lambda, "scales_ridge_by_response": False})

    if spec.family is None and spec.alpha < 1:
        yield build(
            "lambda as ElasticNet's alpha, where glmnet also divides the ridge term by the "
            "response's standard deviation"
        )
    summing = {"gaussian": "Ridge's alpha", "binomial": "LogisticRegression's alpha or 1 / C"}
    yield build(
        f"lambda as {summing.get(spec.family_name, 'a penalty')}, on the summed loss, where "
        "glmnet penalises the mean",
        lambda lambda_, n: lambda_ / n,
    )
    if spec.family_name == "binomial":
        if spec.lambdas is None or spec.lambdas.all():
            name = "lambda as LogisticRegression's C, which is an inverse"
            yield build(name, lambda lambda_, n: 1 / (lambda_ * n))
    elif spec.alpha:
        name = "n times lambda as Lasso's or ElasticNet's alpha, which already penalise the mean"
        yield build(name, lambda lambda_, n: lambda_ * n)
    if spec.alpha == 1 and spec.family is None:
        name = "a penalty on the residual sum of squares, where glmnet divides that by 2n"
        yield build(name, lambda lambda_, n: lambda_ / (2 * n))


def _list_deviations(fit: ReferenceFit) -> list[list[Deviation]]:
    """Return the deviations that change the fit. Those in one list exclude each other."""
    spec = PenalizedSpec.narrow(fit.prepared.model.spec)
    if spec.penalty["standardize"]:
        standardizations = [
            Deviation("unstandardised columns", penalty={"standardize": False}),
            Deviation(
                "columns standardised with the divisor n - 1, where glmnet's is n", {"ddof": 1}
            ),
        ]
        if fit.design.weights is not None:
            name = "columns standardised without the weights"
            standardizations.append(Deviation(name, {"weights_spreads": False}))
    else:
        standardizations = [Deviation("standardised columns", penalty={"standardize": True})]
    unscaled = Deviation(
        "coefficients of the standardised columns, which glmnet converts back",
        {"unscales_coefficients": False},
    )
    intercept = Deviation("a penalised intercept", {"penalizes_intercept": True})
    intercepts = [intercept] * fit.design.has_intercept
    return [list(_list_scalings(spec)), standardizations, [unscaled], intercepts]


def _list_combinations(groups: Sequence[list[Deviation]]) -> list[tuple[Deviation, ...]]:
    """Return each choice of at most one deviation from each of `groups`, shortest first."""
    choices = product(*([None, *group] for group in groups))
    return sorted((tuple(filter(None, choice)) for choice in choices), key=len)


def _build_path(fit: ReferenceFit, deviations: Sequence[Deviation] = ()) -> GlmnetPath:
    spec, conventions = PenalizedSpec.narrow(fit.prepared.model.spec), Conventions()
    for deviation in deviations:
        spec = spec.with_penalty(deviation.penalty)
        conventions = replace(conventions, **deviation.conventions)
    return GlmnetPath(spec, fit.design, ElasticNetSolver, conventions)


def _describe(deviations: Sequence[Deviation]) -> RuleDescription:
    names: list[RuleDescription] = [deviation.name for deviation in deviations]
    return reduce(combine_descriptions, names)


def _build_rule(
    fit: ReferenceFit, description: RuleDescription, path: GlmnetPath, prepared: PreparedModel
) -> DiagnosisRule:
    """Return the rule with the statistics of `path`, which is fitted when they are first read."""

    def compute_values() -> dict[str, Any]:
        try:
            with np.errstate(all="ignore"):
                return dict.fromkeys(names, np.nan) | path.compute_statistics(prepared)
        except HarnessError, np.linalg.LinAlgError:
            return dict.fromkeys(names, np.nan)  # A fit that fails explains nothing.

    names = [name for name in path.list_statistics(prepared) if name in fit]
    labels = dict.fromkeys(("coefficients", "coefficient_path"), fit.design.names)
    values = LazyStatisticValues(names, compute_values)
    return DiagnosisRule(description, values, is_refit=True, labels=labels)


def _is_affordable(fit: ReferenceFit) -> bool:
    lambda_count = len(fit.values("lambdas")) if "lambdas" in fit else 1
    iteration_count = lambda_count if fit.prepared.model.spec.response_family else 1
    cell_count = fit.design.columns.size * iteration_count * (1 + fit.prepared.fold_count)
    return cell_count <= 10 * MAX_REFIT_CELLS


def _list_fold_deviations(fit: ReferenceFit) -> list[list[Deviation]]:
    spec = PenalizedSpec.narrow(fit.prepared.model.spec)
    return [
        [_UNWEIGHTED_FOLDS],
        [_SHARED_LAMBDAS] * (spec.lambdas is None),
        [_SHARED_SCALING] * spec.penalty["standardize"],
    ] * bool(fit.prepared.fold_count)


def generate_fold_rules(fit: ReferenceFit) -> Iterator[DiagnosisRule]:
    """Yield the rules that keep the fit of `fit`, and cross-validate it differently."""
    fold_count = fit.prepared.fold_count

    def rescale_std_errors(values: Mapping[str, Any], divisor: float) -> dict[str, Any]:
        std_errors = values["cv_se_path"] * np.sqrt((fold_count - 1) / divisor)
        means, best = values["cv_error_path"], np.argmin(values["cv_error_path"])
        chosen = np.max(
            values["lambdas"], where=means <= np.ravel(means + std_errors)[best], initial=0
        )
        return {**values, "cv_se_path": std_errors, "lambda_1se": chosen}

    divisors = {
        "a standard error with the divisor K, where cv.glmnet's is K - 1 for K folds": fold_count,
        "the standard deviation of the folds' errors, in place of their standard error": 1,
    }
    for deviations in _list_combinations(_list_fold_deviations(fit)) * _is_affordable(fit):
        values = _build_rule(fit, "", _build_path(fit, deviations), fit.prepared).changes
        names = [name for name in _CV_STATISTICS if name in values]
        if deviations:
            changes = LazyStatisticValues(names, partial(dict, values))
            yield DiagnosisRule(_describe(deviations), changes)
        for name, divisor in divisors.items() if "cv_se_path" in names else ():
            changes = LazyStatisticValues(names, partial(rescale_std_errors, values, divisor))
            yield DiagnosisRule(_describe([*deviations, Deviation(name)]), changes)


def generate_convention_rules(fit: ReferenceFit) -> Iterator[DiagnosisRule]:
    """Yield a rule for each single deviation from glmnet, and for interpolation."""
    if not _is_affordable(fit):
        return
    spec = PenalizedSpec.narrow(fit.prepared.model.spec)
    deviations = [each for group in _list_deviations(fit) for each in group]
    if spec.alpha != 0.5:
        name = "1 - alpha in place of alpha, which is 0 for ridge and 1 for the lasso"
        deviations.append(Deviation(name, penalty={"alpha": 1 - spec.alpha}))
    if spec.penalty["factors"]:
        deviations.append(Deviation("the penalty factors ignored", penalty={"factors": None}))
    if spec.lambdas is not None:
        deviations.append(Deviation(_INTERPOLATION, {"interpolates": True}))
    for deviation in deviations:
        yield _build_rule(fit, deviation.name, _build_path(fit, [deviation]), fit.prepared)


def generate_combined_rules(fit: ReferenceFit, actual: Quantities) -> Iterator[DiagnosisRule]:
    """Yield the rules with several deviations that reproduce some of `actual` before any folds."""
    evidence, unfolded = Evidence(actual, fit), replace(fit.prepared, fold_indices=None)
    unfolded.cached_splits = None
    matches: list[set[str]] = []
    rules: dict[frozenset[str], DiagnosisRule] = {}

    def measure_gap(rule: DiagnosisRule, name: str) -> float:
        predicted = rule.get_quantity(evidence.reference[name])
        if predicted is None:
            return np.inf
        return float(np.abs(actual[name].align_to(predicted)[0] - predicted.values).max())

    for deviations in _list_combinations(_list_deviations(fit))[1:] * _is_affordable(fit):
        key = frozenset(each.name for each in deviations)
        rule = rules[key] = _build_rule(fit, "", _build_path(fit, deviations), unfolded)
        names = evidence.find_reproduced_statistics(rule)
        # A further deviation must explain a further statistic.
        if names and not any(names <= earlier for earlier in matches):
            matches.append(names)
            # A solver's error can resemble a small deviation, so each must reduce a gap tenfold.
            parts = [each for part, each in rules.items() if part < key]
            if any(
                all(measure_gap(part, name) < 10 * measure_gap(rule, name) for name in names)
                for part in parts
            ):
                continue
            for others in _list_combinations(_list_fold_deviations(fit)):
                if len(combined := deviations + others) > 1:
                    path = _build_path(fit, combined)
                    yield _build_rule(fit, _describe(combined), path, fit.prepared)
    if not matches and (lambdas := _build_path(fit).spec.lambdas) is not None and lambdas.all():
        model = fit.prepared.model
        spec, original = PenalizedSpec.narrow(model.spec), np.squeeze(lambdas)
        yield from solve_model_parameter(
            fit,
            actual,
            lambda ratio: replace(model, spec=spec.with_penalty({"lambda": ratio * original})),
            lambda ratio: describe_with_detail(_OTHER_LAMBDA, f"{ratio:.4g} times the case's"),
            (1e-4, 1e4),
        )


def detect_other_lambdas(mismatch: Mismatch) -> Iterator[Cause]:
    """Yield a cause if the engine's path has other lambdas, or another number of them."""
    if "lambdas" not in mismatch.fit:
        return
    expected, actual = mismatch.fit.values("lambdas"), mismatch.quantities.get("lambdas")
    if actual is None or not len(values := actual.values):
        return
    count = min(len(values), len(expected))
    if not np.allclose(values[:count], expected[:count], 1e-4, 0):
        text = (
            f"has {len(values)} lambdas from {values[0]:.4g} to {values[-1]:.4g}, and glmnet has "
            f"{len(expected)} from {expected[0]:.4g} down to {expected[-1]:.4g}"
        )
        yield mismatch.build_cause(_OTHER_GRID, text)
    elif len(values) != len(expected):
        text = f"ends its path after {len(values)} lambdas, and glmnet after {len(expected)}"
        yield mismatch.build_cause(_OTHER_GRID, text)


def _get_wrong_coefficients(mismatch: Mismatch) -> FloatArray | None:
    """Return the flat coefficient path of `mismatch`; None if it is correct, absent or too large.

    Expected values are completed with exact ones, so most nonzero coefficients must be among them.
    """
    fit = mismatch.fit
    name = "coefficients" if "coefficients" in fit else "coefficient_path"
    evidence = Evidence(mismatch.quantities, fit)
    if name not in evidence.actual or evidence.is_correct(name) or not _is_affordable(fit):
        return None
    beta = evidence.actual[name].align_to(evidence.reference[name])[0]
    is_enough = mismatch.engine or 2 * mismatch.is_compared.sum() > np.count_nonzero(beta)
    return beta if is_enough else None


def detect_interpolation(mismatch: Mismatch) -> Iterator[Cause]:
    """Yield a cause if the coefficients are much nearer to the interpolated ones than to the exact.

    A default glmnet path is unconverged in poorly determined directions, so distances are measured
    in the linear predictor.
    """
    path = _build_path(mismatch.fit)
    if path.spec.lambdas is None or (beta := _get_wrong_coefficients(mismatch)) is None:
        return
    interpolated, design = replace(path, conventions=Conventions(interpolates=True)), path.design
    try:
        targets = interpolated.coefficients, path.coefficients
    except HarnessError, np.linalg.LinAlgError:
        return
    distance, exact_distance = (
        np.sum(((beta.reshape(each.shape) - each) @ design.x.T) ** 2 @ design.weights_or_ones)
        for each in targets
    )
    if 10 * distance < exact_distance:
        yield mismatch.build_cause(_INTERPOLATION, f"nearly matches {_INTERPOLATION}")


def detect_early_stop(mismatch: Mismatch) -> Iterator[Cause]:
    """Yield a cause if the coefficients nearly minimise glmnet's or another objective."""
    fit = mismatch.fit
    if (beta := _get_wrong_coefficients(mismatch)) is None:
        return
    best: tuple[float, Sequence[Deviation]] = (10 * _MAX_EARLY_STOP_EXCESS, ())
    for deviations in _list_combinations(_list_deviations(fit)):
        excess = _measure_excess(_build_path(fit, deviations), beta)
        if excess < best[0] / 10:  # A further deviation must be much nearer.
            best = excess, deviations
    if (excess := best[0]) < _MAX_EARLY_STOP_EXCESS:
        objective = f"the objective with {_describe(best[1])}" if best[1] else "glmnet's objective"
        text = (
            f"nearly minimises {objective}, as a solver does that stops early: it is above the "
            f"minimum by {max(excess, 0):.1g} of the null deviance"
        )
        if not (mismatch.engine or best[1]) and _build_path(fit).spec.lambdas is not None:
            text += "; coef(fit, s =) gives such values, as it interpolates an unconverged path"
        cause = mismatch.build_cause(_EARLY_STOP, text)
        names = (*get_rule_names(_describe(best[1])), _EARLY_STOP) if best[1] else ()
        yield replace(cause, rule_names=(names,) if names else ())


def _measure_excess(path: GlmnetPath, beta: FloatArray) -> float:
    """Return the largest relative excess of the objective of `path` at the flat path `beta`."""
    try:
        return path.measure_excess(beta) if beta.size == path.coefficients.size else np.inf
    except HarnessError, np.linalg.LinAlgError:
        return np.inf


def format_sklearn_call(fit: ReferenceFit) -> str:
    """Return the estimator that matches R on `fit`; empty if scikit-learn has none.

    For a path, its `alpha` is a multiple of the variable `lam`.
    """
    path = _build_path(fit)
    spec, factors = path.spec, path.standardization.factors
    # scikit-learn would use a column that glmnet excludes, unless the intercept absorbs it.
    is_absorbed = (np.ptp(fit.design.x, axis=0) == 0) & fit.design.has_intercept
    has_exclusions = not (path.standardization.columns | is_absorbed).all()
    if np.ptp(factors) or has_exclusions or (spec.family and fit.design.offset is not None):
        return ""
    lasso, ridge = path.compute_penalties(1.0 if spec.is_path else spec.penalty["lambda"])
    name, arguments = select_sklearn_estimator(
        spec.family_name, float(lasso[0]), float(ridge[0]), float(fit.weights.sum())
    )
    code = {k: f"{v:.12g}" if isinstance(v, float) else repr(v) for k, v in arguments.items()}
    code["alpha"] += " * lam" * spec.is_path
    code |= {} if fit.design.has_intercept else {"fit_intercept": "False"}
    call = f"{name}({', '.join(f'{key}={value}' for key, value in code.items())})"
    scaler = "StandardScaler()" if fit.design.has_intercept else "StandardScaler(with_mean=False)"
    return f"make_pipeline({scaler}, {call})" if spec.penalty["standardize"] else call


def generate_remedies(fit: ReferenceFit, names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield the library and the remedy for the causes `names`."""
    known = {each.name for group in _list_deviations(fit) for each in group}
    if known.union([_OTHER_LAMBDA, _EARLY_STOP]).intersection(names) and (
        call := format_sklearn_call(fit)
    ):
        text = f"fit `{call}`" + " for each lambda `lam`" * ("lambdas" in fit)
        text += " to the response minus the offset" * (fit.design.offset is not None)
        if fit.design.weights is not None:
            text += ", with `sample_weight` for every step"
        if call.startswith("make_pipeline"):
            text += "; then divide `coef_` by the scaler's `scale_`"
            text += ", and subtract that times `mean_` from `intercept_`" * fit.design.has_intercept
        yield "sklearn", text


RULE_SETS.register(
    PenalizedSpec,
    RuleSet(
        summary_generators=(generate_fold_rules,),
        omission_generators=(generate_row_omissions, generate_omissions),
        estimator_generators=(generate_convention_rules,),
        inferred_generators=(generate_combined_rules,),
        detectors=(detect_other_lambdas, detect_interpolation, detect_early_stop),
        expected_value_detectors=(detect_interpolation, detect_early_stop),
        remedies={name: {"sklearn": text} for name, text in _FOLD_REMEDIES.items()},
        remedy_generators=(generate_remedies,),
    ),
)

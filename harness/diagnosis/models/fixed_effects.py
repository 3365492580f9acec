"""The diagnosis rules for models with fixed effects or instruments."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import combinations, product

import numpy as np
from flint import ctx
from scipy import special

from harness.comparison.results import Cause
from harness.data.table import FloatArray, IntArray
from harness.diagnosis.composition import CompositeRule
from harness.diagnosis.mismatch import Mismatch
from harness.diagnosis.reference_fit import ReferenceFit
from harness.diagnosis.rule import (
    DiagnosisRule,
    InexactMethodRule,
    describe_with_detail,
)
from harness.diagnosis.rule_set import RULE_SETS, RuleSet
from harness.diagnosis.rules.classification import generate_classification_rules
from harness.diagnosis.rules.fixed_effects import (
    generate_cluster_rules,
    generate_first_stage_rules,
    generate_sargan_rules,
)
from harness.diagnosis.rules.refits import ModelVariants, generate_row_omissions
from harness.engines.native.linalg.absorption import sum_by_level
from harness.engines.native.linalg.balls import round_to_doubles
from harness.engines.native.linalg.elementwise import to_doubles
from harness.engines.native.models.fixed_effects.fit import FixedEffectsFit
from harness.engines.native.models.fixed_effects.inference import compute_meats
from harness.engines.small_sample import build_small_sample_rule
from harness.formula.fixed_effects import as_fixed_effects_design
from harness.formula.fixest_terms import FixestTerms
from harness.formula.tree import deparse
from harness.models.case import SourceExpression
from harness.models.kinds.fixed_effects import FixedEffectsSpec
from harness.statistics.agreement import count_correct_digits

type _SscChanges = tuple[tuple[str, str | float], ...]  # each option of `ssc` with its value

_MAX_CHANGED_OPTIONS = 3
_MIN_EARLY_STOP_DIGITS = 4
# By option of `ssc` and its value.
_SSC_DESCRIPTIONS: Mapping[str, Mapping[str | float, str]] = frozendict(
    {
        "K.adj": {
            False: "no correction for the number of parameters (`K.adj: false`)",
            True: "a correction for the number of parameters (`K.adj: true`)",
        },
        "K.fixef": {
            "none": "the fixed effects not counted as parameters (`K.fixef: none`)",
            "full": "effects that are nested in the clusters counted too (`K.fixef: full`)",
            "nonnested": "nested effects not counted as parameters (`K.fixef: nonnested`)",
        },
        "G.adj": {
            False: "no factor G / (G - 1) for the clusters (`G.adj: false`)",
            True: "a factor G / (G - 1) for the clusters (`G.adj: true`)",
        },
        "G.df": {
            "conventional": "each clustering's own G in G / (G - 1) (`G.df: conventional`)",
            "min": "the smallest G in every G / (G - 1) (`G.df: min`)",
        },
        "t.df": {
            "conventional": "t on n - K degrees of freedom (`t.df: conventional`)",
            "min": "t on G - 1 degrees of freedom (`t.df: min`)",
        },
        "K.exact": {
            True: "the rank of effects that are not connected, as lm counts (`K.exact: true`)",
            False: "effects counted as if they were connected (`K.exact: false`)",
        },
    }
)
_OLS_DESCRIPTION = "least squares, with the instruments ignored"
_SECOND_STAGE_DESCRIPTION = "the second stage's own residuals, from the fitted regressors"


def _build_tests(
    fit: ReferenceFit, prefix: str, beta: FloatArray, std_errors: FloatArray, df: float
) -> dict[str, FloatArray]:
    """Return the statistics of `fit` under `prefix` that follow from `beta` and its errors."""
    margins = -special.stdtrit(df, (1 - fit.prepared.model.level) / 2) * std_errors
    table = {
        "std_errors": std_errors,
        "t_values": beta / std_errors,
        "p_values": 2 * special.stdtr(df, -np.abs(beta / std_errors)),
        "conf_low": beta - margins,
        "conf_high": beta + margins,
    }
    return {prefix + name: values for name, values in table.items() if prefix + name in fit}


def _generate_ssc_changes(spec: FixedEffectsSpec) -> Iterator[_SscChanges]:
    """Yield each set of changes to the small-sample options of `spec`, the smallest sets first."""
    options = spec.small_sample_options
    for count in range(1, _MAX_CHANGED_OPTIONS + 1):
        for keys in combinations(_SSC_DESCRIPTIONS, count):
            choices = (
                [each for each in _SSC_DESCRIPTIONS[key] if each != options[key]] for key in keys
            )
            yield from (tuple(zip(keys, values, strict=True)) for values in product(*choices))


def _list_small_sample_rules(fit: ReferenceFit) -> list[DiagnosisRule]:
    with ctx.workprec(ctx.prec):  # The native fit raises the precision.
        return list(_generate_small_sample_rules(fit))


def _generate_small_sample_rules(fit: ReferenceFit) -> Iterator[DiagnosisRule]:
    """Yield each distinct set of errors that other `ssc` options or other residuals give."""
    prepared, model = fit.prepared, fit.prepared.model
    spec, prefixes = FixedEffectsSpec.narrow(model.spec), ["", "robust_"][: 1 + bool(model.vcov)]
    native = FixedEffectsFit.from_design(model, prepared.design)
    if not native.rank or native.df_residual <= 0:
        return

    def bind_tests(native: FixedEffectsFit) -> Callable[[FixedEffectsSpec], dict[str, FloatArray]]:
        solution = native.solution
        beta = native.expand_to_all_coefficients(round_to_doubles(solution.coefficients))
        squares = native.n - 1 if spec.family else float(solution.sse)
        terms = build_small_sample_rule(prepared, native.rank, is_robust=True).terms
        meats = list(map(round_to_doubles, compute_meats(native, terms) if model.vcov else ()))

        def compute_tests(variant: FixedEffectsSpec) -> dict[str, FloatArray]:
            changed = replace(prepared, model=replace(model, spec=variant))
            tests: dict[str, FloatArray] = {}
            for prefix in prefixes:
                rule = build_small_sample_rule(changed, native.rank, is_robust=bool(prefix))
                matrix = round_to_doubles(solution.bread) * squares / rule.divisor
                if prefix:
                    pairs = zip(meats, rule.terms, strict=True)
                    matrix = np.sum([m * t.numerator / t.denominator for m, t in pairs], axis=0)
                if prefix and len(meats) > 1 and not spec.is_ivreg and np.isfinite(matrix).all():
                    values, vectors = np.linalg.eigh(matrix)
                    matrix -= (vectors * values.clip(max=0)) @ vectors.T
                std_errors = native.expand_to_all_coefficients(np.sqrt(matrix.diagonal()))
                df = math.inf if spec.family else rule.test_df
                tests |= _build_tests(fit, prefix, beta, std_errors, df)
            return tests

        return compute_tests

    compute_tests = bind_tests(native)
    # Each option is a rule of its own, so that it is named only for the statistics it changes.
    tests_by_changes: dict[_SscChanges, dict[str, FloatArray]] = {(): compute_tests(spec)}
    rules: dict[_SscChanges, DiagnosisRule] = {}
    seen = {b"".join(v.tobytes() for v in tests_by_changes[()].values())}
    for ssc in _generate_ssc_changes(spec):
        variant = replace(spec, ssc=spec.small_sample_options | dict(ssc), conventions="fixest")
        tests, before = compute_tests(variant), tests_by_changes[ssc[:-1]]
        changes = {
            k: v for k, v in tests.items() if not np.array_equal(v, before[k], equal_nan=True)
        }
        option, value = ssc[-1]
        last = DiagnosisRule(_SSC_DESCRIPTIONS[option][value], changes, "the small-sample rule")
        rules[ssc] = CompositeRule.from_rules(rules[ssc[:-1]], last) if ssc[:-1] else last
        tests_by_changes[ssc] = tests
        if (key := b"".join(v.tobytes() for v in tests.values())) not in seen:
            seen.add(key)
            yield rules[ssc]
    if not spec.has_instruments:
        return
    solution = native.solution
    for description, shortcut in (
        (_SECOND_STAGE_DESCRIPTION, replace(solution, uses_fitted_regressors=True)),
        (_OLS_DESCRIPTION, solution.from_regressors(solution.columns, solution.kept_indices)),
    ):
        sse, other = float(shortcut.sse), replace(native, solution=shortcut)
        variances = {"mse": sse / fit.weights.sum(), "residual_mse": sse / native.df_residual}
        values: dict[str, float | FloatArray] = {
            "coefficients": other.expand_to_all_coefficients(
                round_to_doubles(shortcut.coefficients)
            ),
            "residuals": to_doubles(shortcut.residuals),
            "sse": sse,
            "rmse": math.sqrt(variances["mse"]),
            "sigma": math.sqrt(variances["residual_mse"]),
        }
        if description == _SECOND_STAGE_DESCRIPTION and "sargan" in fit:
            values["sargan"] = fit["sargan"] * np.divide(fit["sse"], sse)
        yield DiagnosisRule(description, {**values, **variances, **bind_tests(other)(spec)})


def _generate_distribution_rules(fit: ReferenceFit) -> Iterator[DiagnosisRule]:
    is_linear = fit.prepared.model.spec.response_family is None
    tests: dict[str, FloatArray] = {}
    for prefix in ["", "robust_"][: 1 + ("robust_std_errors" in fit)]:
        rule = build_small_sample_rule(fit.prepared, fit.rank, is_robust=bool(prefix))
        df = math.inf if is_linear else rule.test_df
        tests |= _build_tests(
            fit, prefix, fit.values("coefficients"), fit.values(f"{prefix}std_errors"), df
        )
    changes = {k: v for k, v in tests.items() if not k.endswith(("std_errors", "t_values"))}
    yield DiagnosisRule(
        "the normal distribution in place of t"
        if is_linear
        else "the t distribution in place of the normal",
        changes,
    )
    names = [name for name in ("p_values", "robust_p_values") if name in fit]
    yield InexactMethodRule(
        "p-values from 1 - cdf, which rounds those below 1e-16 to 0",
        {name: 2 * (1 - (1 - fit.values(name) / 2)) for name in names},
    )


def _generate_r_squared_rules(fit: ReferenceFit) -> Iterator[DiagnosisRule]:
    spec, n, df = FixedEffectsSpec.narrow(fit.prepared.model.spec), fit["n"], fit["df_residual"]

    def adjust(r_squared: float, df_total: float = n - 1, df_residual: float = df) -> float:
        return float(1 - (1 - r_squared) * np.divide(df_total, df_residual))

    if spec.has_instruments and not spec.is_ivreg:
        ratio = np.divide(fit["sse"], fit.compute_total_sum_of_squares(is_centered=True))
        changes = {"r_squared": 1 - ratio, "adj_r_squared": adjust(1 - ratio)}
        if spec.has_effects:
            growth = ratio / (1 - fit["r_squared"])
            changes["within_r_squared"] = 1 - (1 - fit["within_r_squared"]) * growth
        yield DiagnosisRule("R² from the observed regressors, as ivreg has it", changes)
        if not spec.has_effects and not fit.design.has_intercept:
            ratio = np.divide(fit["sse"], fit.compute_total_sum_of_squares(is_centered=False))
            yield DiagnosisRule(
                "R² about zero, from the observed regressors",
                {"r_squared": 1 - ratio, "adj_r_squared": adjust(1 - ratio, n)},
            )
    if not spec.has_effects:
        return
    within, overall = fit["within_r_squared"], fit["r_squared"]
    for df_total, df_residual in ((df + fit.rank, df), (n - 1, df), (n, n - fit.rank)):
        changes = {"r_squared": within, "adj_r_squared": adjust(within, df_total, df_residual)}
        yield DiagnosisRule("the within R², where fixest's R² includes the effects", changes)
    yield DiagnosisRule("the R² that includes the effects", {"within_r_squared": overall})
    yield DiagnosisRule(
        "the adjusted within R²", {"within_r_squared": adjust(within, df + fit.rank)}
    )
    yield DiagnosisRule(
        "the fixed effects not counted in the adjusted R²",
        {"adj_r_squared": adjust(overall, df_residual=n - fit.rank - 1)},
    )


def _generate_omissions(fit: ReferenceFit) -> ModelVariants:
    model, terms = fit.prepared.model, fit.prepared.terms
    spec = FixedEffectsSpec.narrow(model.spec)
    assert isinstance(terms, FixestTerms)
    yield from generate_row_omissions(fit)
    if model.offset is not None:
        yield "the offset ignored", replace(model, offset=None)
    if spec.has_effects and spec.fixef_rm in ("none", "infinite_coef"):
        yield "singletons removed", replace(model, spec=replace(spec, fixef_rm="perfect_fit"))
    elif len(as_fixed_effects_design(fit.design).removed_rows):
        description = "singletons kept, which fixest removes"
        yield description, replace(model, spec=replace(spec, fixef_rm="infinite_coef"))
    endogenous, instruments = (
        deparse(part.tree).partition(" ~ ")[2] for part in (terms.endogenous, terms.instruments)
    )
    first_stage = f" | {endogenous} ~ {instruments}" * spec.has_instruments
    for name in terms.effects:
        others = " + ".join(each for each in terms.effects if each != name)
        formula = SourceExpression(f"{deparse(terms.exogenous.tree)} | {others or 0}{first_stage}")
        yield (
            describe_with_detail("a fixed effect left out", name),
            replace(model, formula=formula, spec=replace(spec, has_effects=bool(others))),
        )


def _generate_estimator_rules(fit: ReferenceFit) -> Iterator[DiagnosisRule]:
    """Yield the coefficients after one round of demeaning, in turn or at once."""
    design, weights = as_fixed_effects_design(fit.design), fit.weights
    if fit.prepared.model.spec.response_family:
        return
    is_kept = ~np.isnan(fit.values("coefficients"))
    columns = np.vstack([design.x.T[is_kept], design.y_minus_offset])

    def build_rule(description: str, transformed: FloatArray) -> DiagnosisRule:
        *x, y = transformed * np.sqrt(weights)
        beta = fit.values("coefficients").copy()
        beta[is_kept] = np.linalg.lstsq(np.reshape(x, (-1, len(y))).T, y)[0]
        return DiagnosisRule(description, {"coefficients": beta}, is_refit=True)

    def compute_means(values: FloatArray, codes: IntArray) -> FloatArray:
        return (sum_by_level(codes, values * weights) / np.bincount(codes, weights))[:, codes]

    if len(design.effects) == 1 and design.weights is not None and not design.endogenous_names:
        codes = design.effects[0].codes
        means = sum_by_level(codes, columns) / np.bincount(codes)
        yield build_rule("the effects removed with unweighted means", columns - means[:, codes])
    if len(design.effects) > 1 and not design.endogenous_names:
        in_turn = centered = columns - np.average(columns, 1, weights, keepdims=True)
        for effect in design.effects:
            in_turn = in_turn - compute_means(in_turn, effect.codes)
        at_once = centered - sum(compute_means(centered, each.codes) for each in design.effects)
        for transformed in (in_turn, at_once):
            description = "each effect's means subtracted once, which needs a balanced panel"
            yield build_rule(description, transformed)


def _detect_other_normalization(mismatch: Mismatch) -> Iterator[Cause]:
    if mismatch.statistic != "fixed_effect_estimates":
        return
    effects, exact = as_fixed_effects_design(mismatch.fit.design).effects, mismatch.reference.values
    # A reference level may be omitted.
    shifts = np.nan_to_num(mismatch.actual.align_to(mismatch.reference)[0]) - exact
    starts = np.cumsum([0, *(effect.level_count for effect in effects)])
    row_shifts = np.sum([shifts[starts[i] + each.codes] for i, each in enumerate(effects)], axis=0)
    if np.ptp(row_shifts) < 1e-4 * np.ptp(exact) and np.abs(shifts).max() > 1e-4 * np.ptp(exact):
        yield mismatch.build_cause(
            "another normalisation of the effects",
            "normalises the effects in another way, which gives the same fit: fixest has no "
            "intercept, and sets the first row's level to 0 in each effect but the first",
        )


def _detect_early_stop(mismatch: Mismatch) -> Iterator[Cause]:
    fit, reference, coefficients = mismatch.fit, mismatch.reference, mismatch.coefficients
    effect_count = len(as_fixed_effects_design(fit.design).effects)
    if coefficients is None or not (fit.prepared.model.spec.response_family or effect_count > 1):
        return
    # A residual's digits are counted from the largest one.
    shift = 0 if reference.row_indices is None else 2 * np.abs(reference.values).max()
    actual = mismatch.actual.align_to(reference)[0]
    digit_count = int(count_correct_digits(actual + shift, reference.values + shift))
    # The error in the coefficients is the square of that in the rest.
    has_close_fit = count_correct_digits(coefficients, fit.values("coefficients")) >= digit_count
    if digit_count >= _MIN_EARLY_STOP_DIGITS and has_close_fit:
        predicate = f"keeps {digit_count} digits, as when the iterations stop early"
        yield mismatch.build_cause("an early stop", f"{predicate}: try a tighter tolerance")


RULE_SETS.register(
    FixedEffectsSpec,
    RuleSet(
        summary_generators=(_list_small_sample_rules, _generate_distribution_rules),
        group_generators=frozendict(
            squares=(_generate_r_squared_rules,),
            classification=(generate_classification_rules,),
            robust=(generate_cluster_rules,),
            instruments=(generate_sargan_rules,),
        ),
        omission_generators=(_generate_omissions,),
        estimator_generators=(_generate_estimator_rules, generate_first_stage_rules),
        detectors=(_detect_other_normalization, _detect_early_stop),
    ),
)

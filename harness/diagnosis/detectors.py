"""The detectors that apply to every kind of model. Each states a fact that it has checked."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
from scipy import optimize

from harness.comparison.results import Cause
from harness.data.table import FloatArray
from harness.diagnosis.derivation import DerivedValues
from harness.diagnosis.fixed_coefficients import FixedCoefficientFit
from harness.diagnosis.mismatch import Mismatch
from harness.diagnosis.relations import list_count_expressions
from harness.diagnosis.rule import get_rule_names
from harness.errors import format_list, quote_text
from harness.statistics.agreement import check_agreement
from harness.statistics.capabilities import Capability
from harness.statistics.definition import Axis


def detect_other_names(mismatch: Mismatch) -> Iterator[Cause]:
    """Yield a cause if `mismatch` has labels that R does not have, or omits some of R's."""
    actual, reference = mismatch.actual, mismatch.reference
    build_cause = partial(mismatch.build_cause, "other names or columns than R's")
    extra = [quote_text(label) for label in actual.labels if label not in reference.labels]
    required = compress(reference.labels, ~(np.isnan(reference.values) | reference.undefined_mask))
    missing = [quote_text(label) for label in required if label not in actual.labels]
    if extra:
        relation = f"in place of {format_list(missing, 4)}" if missing else "as well"
        remark = _describe_relabelled_values(mismatch)
        yield build_cause(f"uses other names: {format_list(extra, 4)} {relation}{remark}")
    elif missing:
        yield build_cause(f"gives no value for {format_list(missing, 4)}")


def _describe_relabelled_values(mismatch: Mismatch) -> str:
    """Return a remark if the values are correct by index, or the fit is only coded differently."""
    actual, reference = mismatch.actual, mismatch.reference
    if len(actual.values) == len(reference.values) and (
        check_agreement(actual.values, reference.values, reference.rounding_error).is_match.all()
    ):
        return "; the values are right, and in order"
    if reference.statistic.axis is Axis.COEFFICIENT and mismatch.evidence.has_correct_means:
        return "; the fit is the same, with its columns coded otherwise"
    return ""


def detect_non_finite_values(mismatch: Mismatch) -> Iterator[Cause]:
    """Yield a cause if `mismatch` has NaN or an infinity where the reference is finite."""
    reference = mismatch.reference
    values, is_absent = mismatch.actual.align_to(reference)
    is_checked = np.isfinite(reference.values) & ~np.logical_or(is_absent, reference.undefined_mask)
    if (is_checked & ~np.isfinite(values)).any():
        yield mismatch.build_cause(
            "NaN or an infinity for a finite value",
            "gives NaN or an infinity, where there is a finite value",
        )


def detect_relation(mismatch: Mismatch) -> Iterator[Cause]:
    """Yield a cause if `mismatch` is another statistic, or a function of the exact values."""
    name, pair, axis = mismatch.statistic, mismatch.pair, mismatch.reference.statistic.axis
    owner = "R's" if mismatch.can_attribute_reference_to_r else "the exact"
    for other_name, other in mismatch.fit.reference.quantities.items():
        is_comparable = other.statistic.axis is axis and other.has_layout_of(mismatch.reference)
        if is_comparable and pair.is_reproduced_by(other.values[mismatch.is_compared]):
            yield mismatch.build_cause(
                "the value of another statistic", f"matches {owner} {other_name} in place of {name}"
            )
    if relation := pair.find_relation():
        yield mismatch.build_cause(relation.name, f"matches {relation.describe(f'{owner} {name}')}")


def detect_rule_with_relation(mismatch: Mismatch) -> Iterator[Cause]:
    """Yield a cause if `mismatch` is a simple function of a rule's vector, such as a multiple.

    Two mistakes do not cancel exactly, so the rule must leave the correct elements unchanged.
    """
    causes = []
    for rule in mismatch.rules if mismatch.pair.is_overdetermined else ():
        predicted = rule.get_quantity(mismatch.reference)
        if predicted is not None and predicted.has_layout_of(mismatch.reference):
            pair = replace(mismatch.pair, expected=predicted.values[mismatch.is_compared])
            if (pair.is_wrong & ~mismatch.pair.is_wrong).any():
                continue
            if pair.is_overdetermined and (relation := pair.find_relation(allow_subset=False)):
                # A free ratio absorbs any rule that only rescales the values, to their precision.
                error = np.max(
                    pair.precision / np.abs(pair.actual), where=pair.actual != 0, initial=0
                )
                ratios = pair.expected / mismatch.pair.expected
                if relation.name == "a constant ratio" and np.allclose(
                    ratios, ratios[0], 300 * error, 0
                ):
                    continue
                text = f"matches {rule.description}; and also {relation.describe('that value')}"
                causes.append(mismatch.build_cause(get_rule_names(rule.description)[0], text))
    yield from sorted(causes, key=lambda cause: "which equals" not in cause.text)


def derive_from_other_statistics(mismatch: Mismatch, **changes: float) -> DerivedValues:
    """Return what follows from `changes` and the engine's statistics, except the wrong one."""
    evidence = mismatch.evidence
    others = {
        name: quantity.align_to(evidence.reference[name])[0]
        for name, quantity in evidence.actual.items()
        if name != mismatch.statistic
    }
    return DerivedValues(mismatch.fit, others | changes)


def detect_other_df(mismatch: Mismatch) -> Iterator[Cause]:
    """Yield a cause if `mismatch` follows from the engine's other values with another whole df."""
    fit, name, pair = mismatch.fit, mismatch.statistic, mismatch.pair
    vcov, row_count = fit.prepared.model.vcov, len(fit.weights)
    if not ("df_residual" in fit or "parameter" in fit) or not pair.is_wrong.any():
        return
    index = int((pair.is_wrong * (1 + (np.abs(pair.actual) > 1e-12))).argmax())

    def predict(parameter: str, value: float) -> FloatArray:
        values = derive_from_other_statistics(mismatch, **{parameter: value})[name]
        return np.asarray(np.broadcast_to(values, mismatch.is_compared.shape)[mismatch.is_compared])

    def compute_gap(value: float, parameter: str) -> float:
        return float(np.nan_to_num(predict(parameter, value)[index] - pair.actual[index]))

    solutions: list[tuple[str, float, float]] = []  # a parameter, its value and R's value
    t_parameters = ["test_df", "interval_df", "robust_df", "htest_df"]
    parameters = [*t_parameters, "df_residual", "breusch_pagan_df", "sargan_df", "model_df"]
    for parameter in parameters + ["robust_k"] * bool(vcov and vcov.type == "HC1"):
        if parameter not in derive_from_other_statistics(mismatch, **{parameter: 1}).find_sources(
            name
        ):
            continue
        match parameter:
            case "robust_k":
                bounds = -0.5, row_count - 0.5
            case "df_residual":  # An extreme df would only restate a factor such as 2.
                bounds = fit["df_residual"] / 2 + 0.25, row_count + 0.5
            case "model_df":
                bounds = 0.5, len(fit.design.names) + 1.5
            case _:
                bounds = 0.5, 10 * max(row_count, fit.weights.sum())
        candidates = [math.inf] * (parameter in t_parameters)
        if compute_gap(bounds[0], parameter) * compute_gap(bounds[1], parameter) < 0:
            candidates.append(round(optimize.brentq(compute_gap, *bounds, (parameter,), xtol=0.01)))
        for value in candidates:
            # It must fit far better than the next whole number does.
            rival = replace(pair, expected=predict(parameter, min(value, bounds[1]) + 1))
            if rival.is_reproduced_by(predict(parameter, value)):
                exact = float(np.squeeze(DerivedValues(fit, {})[parameter]))
                solutions += [(parameter, value, exact)] * (value != exact)
    # Two df may give the same factor, as 38 / 57 and 2 / 3 do. The smaller change is more likely.
    solutions.sort(key=lambda each: abs(each[1] - each[2]) if math.isfinite(each[1]) else -1)
    yield from (_build_df_cause(mismatch, *each) for each in solutions)


def _build_df_cause(mismatch: Mismatch, parameter: str, value: float, exact: float) -> Cause:
    if math.isinf(value):
        name = "the normal distribution in place of t"
        return mismatch.build_cause(name, f"matches {name}")
    if parameter == "robust_k":
        detail = f"k = {value} coefficients in the small-sample factor, where R counts {exact:g}"
    else:
        expressions = list_count_expressions(mismatch.fit.counts).items()
        formula = next((f" ({text})" for text, each in expressions if each == value), "")
        in_r = "uses the normal distribution" if math.isinf(exact) else f"has {exact:g}"
        qualifier = " in F's numerator" if parameter == "model_df" else formula
        detail = f"{value} degrees of freedom{qualifier}, where R {in_r}"
    return mismatch.build_cause("a wrong df", f"matches a wrong df: {detail}")


def describe_unexplained(mismatch: Mismatch) -> Cause:
    """Return the cause that says what is established about `mismatch`, which nothing explains."""
    fit, evidence, beta = mismatch.fit, mismatch.evidence, mismatch.coefficients
    reference_name = "R's" if mismatch.can_attribute_reference_to_r else "the exact value"
    facts = [mismatch.pair.describe_gaps(reference_name)]
    if mismatch.is_fit_unexplained and mismatch.statistic != "coefficients":
        facts = ["its coefficients differ too"]
    elif mismatch.engine:
        if (
            beta is not None
            and mismatch.statistic == "coefficients"
            and Capability.LEVERAGE in fit.kind.capabilities
        ):
            title = "deviance" if "deviance" in fit else "SSE"
            loss, minimum = FixedCoefficientFit(fit, beta).deviance, fit[title.lower()]
            spec = ".12g" if math.isclose(loss, minimum, rel_tol=1e-4) else ".6g"
            if np.isfinite(beta).all():
                facts += [f"the {title} at them is {loss:{spec}}, and its minimum {minimum:{spec}}"]
        if correct := list(filter(evidence.is_correct, evidence.actual)):
            facts.append(f"it agrees on {format_list(correct, 8)}")
    established = "; ".join(filter(None, facts))
    return mismatch.build_cause(
        "", "matches no known mistake" + (established and f": {established}")
    )


VALUE_DETECTORS = (detect_other_df, detect_relation)

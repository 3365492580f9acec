"""Builds a question's `AnswerKey`: the correct value, and feedback for each likely wrong value."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from harness.casefile.assertions import check_statistic
from harness.diagnosis.expected_values import list_related_values
from harness.diagnosis.matching import build_all_rules, get_rule_value
from harness.errors import UNKNOWN_LOCATION, InvalidInputError, format_suggestion, quote_text
from harness.models.case import Case
from harness.statistics.agreement import LARGE_VALUE_RTOL, MAX_ABSOLUTE_GAP, SMALL_VALUE_RTOL
from harness.statistics.definition import Axis
from harness.statistics.quantity import ReferenceQuantity
from harness.teaching import marking, units
from harness.teaching.display_names import format_element_label
from harness.teaching.formatting import join_with_and
from harness.teaching.lesson_fit import MSE_STATISTICS, LessonFit, find_best_fits
from harness.teaching.marking import AnswerKey, CandidateValue, MarkingResult, MatchTier

_ROUNDING_TOLERANCE = 0.5 + 1e-9  # in last-digit units; 0.125 may round up or down
_MAX_STATED_TARGETS = 6
_CONFUSABLE_STATISTICS = (
    *MSE_STATISTICS,
    "sse",
    "rmse",
    "null_deviance",
    "deviance",
    "r_squared",
    "aic",
    "statistic",
)
_PROPORTIONS = (
    *("r_squared", "adj_r_squared", "within_r_squared", "deviance_ratio", "auc", "test_auc"),
    *("error_rate", "test_error_rate"),
)
_P_VALUES = ("p_value", "p_values", "robust_p_values", "f_p_value", "nested_p_value")
# A regex for each label that an answer may have, and the statistics for which it is correct.
_STATISTICS_BY_LABEL = frozendict(
    {
        "mse": MSE_STATISTICS,
        "rmse": ("rmse", "sigma"),
        "sse|rss": ("sse", "deviance", "null_deviance"),
        "mae": ("mae", "test_mae"),
        "aic": ("aic",),
        "bic": ("bic",),
        r"r(?:²|\^?2)": ("r_squared", "adj_r_squared", "within_r_squared", "deviance_ratio"),
        "p(?:[- ]value)?": _P_VALUES,
        "t|z|f": ("statistic", "t_values", "robust_t_values", "f_statistic", "nested_statistic"),
        "df": ("df_residual", "df_null", "parameter"),
    }
)
_DEFINED_IN_LESSONS = frozenset({*MSE_STATISTICS, "sse", "rmse", "deviance", "null_deviance"})
_TIE_ANSWERS = ("tie", "a tie", "they tie", "neither", "both", "same", "the same", "equal")


class AnswerTarget(NamedTuple):
    """One value that a question asks for: element `element_index` of a statistic of `fit`."""

    fit: LessonFit
    reference: ReferenceQuantity
    element_index: int

    @property
    def statistic_name(self) -> str:
        """The statistic's key in a case file."""
        return self.reference.statistic.name

    @property
    def element_label(self) -> str:
        """The name of the coefficient or term; empty for a scalar statistic."""
        return self.reference.get_label(self.element_index)

    @property
    def value(self) -> float:
        """The exact value, rounded to a double."""
        return float(self.reference.values[self.element_index])

    @property
    def subject(self) -> str:
        """The noun phrase for the value, such as "the standard error for thickness"."""
        return self.fit.format_subject(self.statistic_name) + (
            self.element_label and f" for {format_element_label(self.element_label)}"
        )

    @property
    def statement(self) -> str:
        """The subject with its value, such as "the MSE is 2 kg²"."""
        return f"{self.subject} is {self.fit.format_value(self.statistic_name, self.value)}"

    def __str__(self) -> str:
        """Return `statement`, plus the catalogue's definition of a scalar that lessons omit."""
        statistic = self.reference.statistic
        if statistic.axis is not Axis.NONE or statistic.name in _DEFINED_IN_LESSONS:
            return self.statement
        return f"{self.statement}. Definition: {statistic.definition}"


def resolve_answer_targets(
    case: Case, fits: list[LessonFit], statistic: str | None
) -> list[AnswerTarget]:
    """Return the values that `statistic` selects.

    Args:
        case: The case that the question is about.
        fits: The result of `build_lesson_fits(case)`.
        statistic: A selector such as `mse`, `mse[A]` or `coefficients[x]`. Without brackets it
            selects every defined element. None selects the lesson's own statistic.

    Raises:
        InvalidInputError: The statistic or element is unknown, undefined, or indexed by row.
    """
    name, _, element_label = (
        (statistic or fits[0].select_statistic(case)).removesuffix("]").partition("[")
    )
    check_statistic(name, case.models, UNKNOWN_LOCATION)
    fits = [fit.with_statistic(name) for fit in fits]
    reference = fits[0].reference.quantities[name]
    if reference.row_indices is not None:
        raise InvalidInputError(
            f"an answer cannot be checked against `{name}`", "choose another statistic"
        )
    targets_by_label = {
        reference.get_label(index) or fit.label: AnswerTarget(
            fit, fit.reference.quantities[name], index
        )
        for fit in fits
        for index in range(len(reference.values))
    }
    if not targets_by_label or (element_label and element_label not in targets_by_label):
        raise InvalidInputError(
            f"`{name}` has no {quote_text(element_label)}",
            format_suggestion(element_label, filter(None, targets_by_label)),
        )
    requested_targets = (
        [targets_by_label[element_label]] if element_label else targets_by_label.values()
    )
    if defined_targets := [
        target
        for target in requested_targets
        if not reference.is_undefined_at(target.element_index)
    ]:
        return defined_targets
    raise InvalidInputError(
        f"`{name}` is undefined here, as {reference.undefined_reason}", "choose another --statistic"
    )


def _create_candidate(value: float, *lines: str, rounding_error: float = 0.0) -> CandidateValue:
    """Return a candidate that matches `value` under the engines' four-decimal agreement rule.

    If `value` is zero to within `rounding_error`, the tolerance is at least `rounding_error`.
    """
    magnitude = abs(value)
    tolerance = max(
        min(MAX_ABSOLUTE_GAP, SMALL_VALUE_RTOL * magnitude) * 2 * _ROUNDING_TOLERANCE,
        LARGE_VALUE_RTOL * magnitude,
    )
    is_zero = magnitude <= rounding_error < math.inf
    return CandidateValue(
        value, max(tolerance, rounding_error * is_zero), tuple(filter(None, lines))
    )


def _generate_confusion_candidates(
    target: AnswerTarget, fits: list[LessonFit]
) -> Iterator[CandidateValue]:
    """Yield the correct answers to questions that a student may confuse with `target`."""
    fit, name = target.fit, target.statistic_name
    for other_fit in fits:
        if other_fit.label != fit.label and name in other_fit and not target.element_label:
            advice = f"Use the predictions of {fit.title}."
            yield _create_candidate(
                other_fit[name], f"{{answer}} is {other_fit.format_subject(name)}.", advice
            )
    if fit.constant_prediction is not None and target.reference.statistic.unit_power == 2:
        advice = "Now take it from each observed value, square the errors, and go on from there."
        for constant in {fit.mean, fit.constant_prediction}:
            noun = "best constant" if constant == fit.mean else "constant"
            message = f"{{answer}} is the {noun} itself, not its {fit.get_display_name(name)}."
            yield _create_candidate(constant, message, advice)
    # At rank 3, the rule that omits the intercept from the rank already gives n - 2.
    if (advice := fit.format_divisor_advice(name)) and fit.rank > 3:
        message = "{answer} is the SSE divided by n − 2, as if a line had been fitted."
        yield _create_candidate(fit["sse"] / (fit["n"] - 2), message, advice)
    if name == "mse" and "test_mse" in fit:
        advice = "Use the errors of the training rows, to which the model was fitted."
        message = f"{{answer}} is the {fit.get_display_name('test_mse')}."
        yield _create_candidate(fit["test_mse"], message, advice)


def _generate_other_statistic_candidates(target: AnswerTarget) -> Iterator[CandidateValue]:
    """Yield the fit's other statistics, which a student may copy from the lesson or from R."""
    fit = target.fit
    results = {
        fit.format_subject(name): fit[name] for name in _CONFUSABLE_STATISTICS if name in fit
    }
    if fit.is_line:
        results |= zip(("the intercept", "the slope"), fit.values("coefficients"), strict=True)
    for subject, value in results.items():
        if math.isfinite(value) and not math.isclose(value, target.value, rel_tol=1e-12):
            yield _create_candidate(
                float(value), f"{{answer}} is {subject}.", f"Give {target.subject} instead."
            )


def _add_format_checks(key: AnswerKey, target: AnswerTarget) -> AnswerKey:
    """Return `key` with the results for a correct value with the wrong units or name."""
    fit, prefix = target.fit, "Nearly: the number is right, but not"
    if expected_units := fit.format_units(target.statistic_name):
        power = target.reference.statistic.unit_power
        reason = ", as the errors were squared" * (power == 2)
        message = f"{prefix} its units.", f"Give it in {expected_units}{reason}."
        key = replace(
            key,
            any_units_pattern=units.build_any_units_pattern(fit.units),
            unit_rules=tuple(units.generate_unit_rules(fit.units, power)),
            wrong_units_result=MarkingResult("nearly", message),
        )
    name, labels = target.statistic_name, _STATISTICS_BY_LABEL
    wrong_labels = [label for label in labels if name not in labels[label]]
    if len(wrong_labels) < len(labels):
        result = MarkingResult("nearly", (f"{prefix} its name.", f"It is {target.subject}."))
        pattern = f"^(?:{'|'.join(wrong_labels)}) ?[=≈:][^=≈:]*$"
        key = replace(key, format_checks=((pattern, result),))
    if name in (*_PROPORTIONS, *_P_VALUES):
        key = replace(key, rewrite_rules=(*key.rewrite_rules, *marking.PERCENT_RULES))
    return key


def _generate_diagnosis_candidates(
    target: AnswerTarget, *, include_label: bool
) -> Iterator[tuple[bool, CandidateValue]]:
    """Yield whether each diagnosis rule is a mistake that students make, and its value.

    Several rules can describe one mistake, so candidates are deduplicated by topic and value.
    `include_label` adds the element's or model's label to the feedback.
    """
    label_suffix = (
        f" (for {format_element_label(target.element_label) or target.fit.label})"
        if include_label
        else ""
    )
    seen_keys = set()
    for rule in build_all_rules(target.fit):
        value = get_rule_value(rule, target.reference, target.element_index)
        deduplication_key = rule.topic or rule.description, f"{value:.9g}"
        if deduplication_key not in seen_keys and not math.isclose(
            value, target.value, rel_tol=1e-12
        ):
            seen_keys.add(deduplication_key)
            message = f"{{answer}} is what you get with {rule.description}{label_suffix}."
            refit_advice = "Fit the model just as the question gives it." * rule.is_refit
            advice = (
                rule.get_advice(target.statistic_name)
                or refit_advice
                or target.fit.format_divisor_advice(target.statistic_name)
            )
            yield bool(rule.advice), _create_candidate(value, message, advice)


def build_answer_key(
    answer_targets: list[AnswerTarget], fits: list[LessonFit], *, reveal_answer: bool = True
) -> AnswerKey:
    """Return the key that accepts the value of any of `answer_targets`.

    Args:
        answer_targets: The result of `resolve_answer_targets`.
        fits: The fits of all the case's models.
        reveal_answer: State the correct value in the feedback on an incorrect answer.
    """
    statements = "; ".join(target.statement for target in answer_targets[:_MAX_STATED_TARGETS])
    wrong_message = f"Wrong: {statements}." if reveal_answer else "Wrong."
    finite_targets = [target for target in answer_targets if math.isfinite(target.value)]

    def build_correct_candidates(
        prefix: str, advice: str = "", *, include_value: bool = True
    ) -> tuple[CandidateValue, ...]:
        return tuple(
            _create_candidate(
                target.value,
                f"{prefix}: {target.statement}." if include_value else f"{prefix}.",
                advice,
                rounding_error=target.reference.get_rounding_error(target.element_index),
            )
            for target in finite_targets
        )

    mistakes: dict[bool, list[CandidateValue]] = {True: [], False: []}  # by whether it is common
    for target in finite_targets:
        mistakes[True] += _generate_confusion_candidates(target, fits)
        include_label = len(answer_targets) > 1
        for is_common, each in _generate_diagnosis_candidates(target, include_label=include_label):
            mistakes[is_common].append(each)
    common_tier, rare_tier = (
        MatchTier(
            "wrong",
            tuple(each for each in candidates if math.isfinite(each.value)),
            leading_lines=(wrong_message,),
            ambiguity_lines=("Several mistakes give {answer}, so look for each.",),
        )
        for candidates in mistakes.values()
    )
    other_candidates = tuple(
        candidate
        for target in finite_targets[:_MAX_STATED_TARGETS]
        for candidate in _generate_other_statistic_candidates(target)
    )
    related_candidates = tuple(
        _create_candidate(value, f"{{answer}} is {text}.", f"Give {target.subject} instead.")
        for target in finite_targets[:1]
        if len(finite_targets) == 1
        for text, value in list_related_values(
            target.fit, target.statistic_name, target.element_index
        ).items()
    )
    other_statistic_tier = MatchTier("wrong", other_candidates, leading_lines=(wrong_message,))
    zero_advice = "{answer} is rounded to nothing. Give the first three digits after the zeros."
    precision_advice = "{answer} is rounded too far. Give another decimal, or the exact fraction."
    last_digit_advice = (
        "Only the last digit is off. Keep more decimals as you work, and round at the end."
    )
    no_match_advice = (
        f"{{answer}} matches no known mistake. {answer_targets[0].fit.no_match_advice}"
    )
    aliased_results = [
        MarkingResult("right", (f"Right: {target.statement}.",))
        for target in answer_targets
        if math.isnan(target.value)
    ]
    na_result = aliased_results[0] if aliased_results else MarkingResult("wrong", (wrong_message,))
    key = AnswerKey(
        text_answers=tuple((word, na_result) for word in ("NA", "na", "NaN", "nan")),
        tiers=(
            MatchTier("right", build_correct_candidates("Right")),
            MatchTier(
                "right",
                build_correct_candidates("Right, to the digits given"),
                marking.ROUNDED_PATTERN,
                _ROUNDING_TOLERANCE,
            ),
            MatchTier(
                "nearly",
                build_correct_candidates("Nearly", zero_advice, include_value=reveal_answer),
                marking.ONLY_ZEROS_PATTERN,
                _ROUNDING_TOLERANCE,
            ),
            common_tier,
            other_statistic_tier,
            rare_tier,
            MatchTier(
                "nearly",
                build_correct_candidates("Nearly", precision_advice, include_value=reveal_answer),
                marking.LOW_PRECISION_PATTERN,
                _ROUNDING_TOLERANCE,
            ),
            *(
                replace(tier, pattern=pattern, last_digit_tolerance=_ROUNDING_TOLERANCE)
                for tier, pattern in (
                    (common_tier, marking.TWO_DIGITS_PATTERN),
                    (other_statistic_tier, marking.ROUNDED_PATTERN),
                    (rare_tier, marking.TWO_DIGITS_PATTERN),
                )
            ),
            MatchTier(
                "nearly",
                build_correct_candidates("Nearly", last_digit_advice, include_value=reveal_answer),
                marking.TWO_DIGITS_PATTERN,
                1.0,
            ),
            MatchTier("wrong", related_candidates, leading_lines=(wrong_message,)),
        ),
        no_match_result=MarkingResult("wrong", (wrong_message, no_match_advice)),
        rewrite_rules=marking.build_rewrite_rules(answer_targets[0].fit.units),
    )
    return _add_format_checks(key, answer_targets[0])


def build_best_model_choices(fits: list[LessonFit]) -> tuple[tuple[str, MarkingResult], ...]:
    """Return each text answer to "Which is better?" about `fits`, paired with its result."""
    best_titles = [fit.title for fit in find_best_fits(fits)]
    verb = "has" if len(best_titles) == 1 else "share"
    message = f"{join_with_and(best_titles)} {verb} the lowest MSE."
    right_result = MarkingResult("right", (f"Right: {message}",))
    wrong_result = MarkingResult(
        "wrong", (f"Wrong: {message}", "Compare the MSEs: lower is better.")
    )
    is_all_tied = len(best_titles) == len(fits)
    verdicts = [
        (
            name + suffix,
            right_result if fit.title in best_titles and not is_all_tied else wrong_result,
        )
        for fit in fits
        for name in (fit.label, fit.title)
        for suffix in ("", " is better", " is best")
    ]
    verdicts += [
        (word, right_result if len(best_titles) > 1 else wrong_result) for word in _TIE_ANSWERS
    ]
    return tuple(
        (convert_case(text), verdict)
        for convert_case in (str, str.lower, str.upper, str.title, lambda s: s[:1].upper() + s[1:])
        for text, verdict in verdicts
        if not text.replace(".", "").isdigit()
    )


def check_answer(
    case: Case, fits: list[LessonFit], answer: str, statistic: str | None = None
) -> MarkingResult:
    """Mark `answer` against the values that `statistic` selects from `fits`, and return the result.

    Raises:
        InvalidInputError: `answer` cannot be parsed, or `statistic` is not valid for `case`.
    """
    key = build_answer_key(resolve_answer_targets(case, fits, statistic), fits)
    if len(fits) > 1 and "[" not in (statistic or ""):
        hint = MarkingResult(
            "unreadable", ("Type a model's name, or tie, or a number such as 7.25.",)
        )
        key = replace(
            key,
            text_answers=build_best_model_choices(fits) + key.text_answers,
            unreadable_result=hint,
        )
    result = marking.mark_answer(key, answer)
    if result.verdict == "unreadable":
        raise InvalidInputError(
            f"{quote_text(answer)} is not a finite number", str(result).lower()[:-1]
        )
    return result

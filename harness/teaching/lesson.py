"""Builds a case's lesson for a first-year student: the question, the steps and the answer.

Each term is defined in the step that first uses it, and `LessonFit.get_display_name` gives each
statistic a single name.
"""

from harness.diagnosis.reference_fit import ReferenceFit, compute_reference_fits
from harness.formula.tree import Name
from harness.models.case import Case
from harness.teaching.document import Lesson
from harness.teaching.lesson_fit import LessonFits
from harness.teaching.mse_steps import TOOL_DEFINITIONS_TITLE
from harness.teaching.registry import LESSON_FIT_CLASSES


def supports_lesson(case: Case) -> bool:
    """Return whether the kind of every model in `case` has a lesson module."""
    return all(LESSON_FIT_CLASSES.supports(model.kind) for model in case.models.values())


def build_lesson_fits(case: Case) -> LessonFits:
    """Fit each model of `case` with the native engine, and return the fits.

    Raises:
        InvalidInputError: A model's kind has no lesson module. Nothing is fitted in that case.
    """
    fit_classes = [LESSON_FIT_CLASSES.get_handler(model.spec) for model in case.models.values()]
    return [
        fit_class(fit.prepared, fit.reference, case.units if _has_case_units(fit) else "")
        for fit_class, fit in zip(fit_classes, compute_reference_fits(case), strict=True)
    ]


def _has_case_units(fit: ReferenceFit) -> bool:
    """Return whether the response is in the case's units, which log(y) or a proportion is not."""
    family = fit.prepared.model.spec.response_family
    is_proportion = family is not None and family.is_binomial
    return isinstance(fit.prepared.terms.variables[0], Name) and not is_proportion


def build_lesson(
    case: Case,
    fits: LessonFits,
    statistic_names: tuple[str, ...] = (),
    *,
    include_tool_definitions: bool = True,
) -> Lesson:
    """Return the lesson on `case`.

    Args:
        case: The case to teach.
        fits: The result of `build_lesson_fits(case)`.
        statistic_names: The statistics that the question asks for. The default is the result of
            `LessonFit.select_statistic`.
        include_tool_definitions: Keep the step that lists what each tool calls MSE.
    """
    lesson = fits[0].build_lesson(case, fits, statistic_names or (fits[0].select_statistic(case),))
    if include_tool_definitions:
        return lesson
    steps = [step for step in lesson.steps if step.title != TOOL_DEFINITIONS_TITLE]
    return lesson._replace(steps=steps)

"""Renders the lesson page and the practice page."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from typing import NamedTuple

from markupsafe import Markup

from harness.comparison.results import CaseResult
from harness.models.case import Case
from harness.reporting.html.render import render_template
from harness.teaching import answer_keys
from harness.teaching.document import Lesson, Section
from harness.teaching.exercises import Exercise, Question
from harness.teaching.lesson import build_lesson, build_lesson_fits
from harness.teaching.lesson_fit import LessonFit
from harness.teaching.marking import AnswerKey, MarkingResult

_MAX_FRAGMENT_CELLS = 2_000_000


class _SolvedExercise(NamedTuple):
    exercise: Exercise
    keys: list[dict[str, object]]  # each question's `AnswerKey` as JSON
    lesson: Lesson


def render_lesson_page(
    case: Case,
    lesson: Lesson,
    verification_sections: Sequence[Section] = (),
    marking: MarkingResult | None = None,
    *,
    embedded: bool = False,
) -> str:
    """Return the HTML page for `lesson`.

    Args:
        case: The case, for its name, description and source.
        lesson: The lesson to render.
        verification_sections: Sections to display after the answer.
        marking: The result for the student's answer, if there is one.
        embedded: Return a fragment for a notebook.
    """
    return render_template(
        "explain.html",
        embedded=embedded,
        case=case,
        lesson=lesson,
        verification_sections=verification_sections,
        marking=marking,
    )


def render_lesson_fragment(case: Case) -> Markup | None:
    """Return the lesson on `case` for a page that extends base.html; None for large data."""
    if (
        sum(m.data.row_count * len(m.data.columns) for m in case.models.values())
        > _MAX_FRAGMENT_CELLS
    ):
        return None
    return Markup(
        render_template("lesson_fragment.html", lesson=build_lesson(case, build_lesson_fits(case)))
    )


def _build_question_key(question: Question, case: Case, fits: list[LessonFit]) -> AnswerKey:
    """Return the key for `question`. It never reveals the correct value, as students may retry."""
    if question.choices:
        return AnswerKey(
            question.choices, unreadable_result=MarkingResult("unreadable", ("Choose one.",))
        )
    return answer_keys.build_answer_key(
        answer_keys.resolve_answer_targets(case, fits, question.statistic),
        fits,
        reveal_answer=False,
    )


def render_practice_page(
    seed: int, exercises: Sequence[Exercise], results: Sequence[CaseResult]
) -> str:
    """Return the page for the `exercises` generated from `seed`; `results` has one for each."""
    entries = []
    for exercise, result in zip(exercises, results, strict=True):
        case = result.case
        assert case is not None
        fits = build_lesson_fits(case)
        keys = [
            asdict(_build_question_key(question, case, fits)) for question in exercise.questions
        ]
        include_tools = "sse" in exercise.solution_statistics
        solution = build_lesson(
            case, fits, exercise.solution_statistics, include_tool_definitions=include_tools
        )
        entries.append(_SolvedExercise(exercise, keys, solution))
    # Key the saved answers by the exercises' content, so that they survive moving the file.
    storage_id = hashlib.sha256(repr(exercises).encode()).hexdigest()[:16]
    return render_template(
        "practice.html", seed=seed, entries=entries, cases=results, storage_id=storage_id
    )

"""The registry in which each module of `harness.teaching.models` enters its `LessonFit` class."""

from harness.models.registry import HandlerRegistry
from harness.teaching.lesson_fit import LessonFit

LESSON_FIT_CLASSES = HandlerRegistry[type[LessonFit]](
    "`explain`", "harness.teaching.models", is_required=False
)

"""The lesson on a subset selection: the best subset of each size, and then the choice of size."""

from collections.abc import Iterator

import numpy as np

from harness.models.case import Case
from harness.models.kinds.selection import SelectionSpec
from harness.teaching import row_tables
from harness.teaching.document import (
    Block,
    CurvesBlock,
    Lesson,
    Section,
    TableBlock,
    TableColumn,
    TermDefinition,
)
from harness.teaching.formatting import format_noun_count, join_with_and
from harness.teaching.lesson_fit import LessonFit, LessonFits
from harness.teaching.path_lesson import COMPUTER_SECTION, build_step_table, get_defined_values
from harness.teaching.registry import LESSON_FIT_CLASSES

_SEARCHES = frozendict(
    exhaustive="compares all subsets of a size, and keeps the one with the lowest SSE.",
    forward="starts with no column, and adds the one that lowers the SSE most, one by one.",
    backward="starts with all columns, and drops the one that raises the SSE least, one by one.",
)
# In order of preference for the lesson's answer.
_CRITERIA = frozendict(
    subset_cv_mse="predicts each fold from a search on the other folds, and averages the squared "
    "errors.",
    subset_test_mse="is the mean squared error on the test rows.",
    subset_bic="is n log(1 − R²) + k log n, for n rows and k coefficients.",
    subset_cp="is SSE / σ² + 2k − n, where σ² is the residual MSE with all columns.",
    subset_adj_r_squared="is R², less a correction for k. Here the highest value is the best.",
)


class SelectionLessonFit(LessonFit):
    """The subset of each size. The lesson asks for one criterion, at the size that it chooses."""

    default_statistic = "subset_rss"

    def find_choices(self) -> dict[str, int]:
        """Return the index of the best size by each defined criterion, the preferred one first."""
        losses = {
            name: get_defined_values(self, name) * (-1 if "r_squared" in name else 1)
            for name in _CRITERIA
            if name in self
        }
        choices = {n: int(np.nanargmin(v)) for n, v in losses.items() if not np.isnan(v).all()}
        return choices or {self.default_statistic: 0}

    def select_statistic(self, case: Case) -> str:
        name, index = next(iter(self.find_choices().items()))
        return f"{name}[size {index + 1}]"

    def build_lesson(
        self, case: Case, fits: LessonFits, statistic_names: tuple[str, ...]
    ) -> Lesson:
        name, index = next(iter(self.find_choices().items()))
        criterion = self.get_display_name(name)
        question = (
            f"Which columns should predict {self.response_name}? Choose their number by the "
            f"{criterion}, and give its value."
        )
        answer = (
            f"the {criterion} chooses {format_noun_count(index + 1, 'column')}: "
            f"{join_with_and(self._list_subsets()[index] or ['none'])}. Its value is "
            f"{self.format_value(name, self.values(name)[index])}."
        )
        steps = [
            Section("Find a subset of each size", list(self._build_search_blocks())),
            Section("Choose the size", list(self._build_criterion_blocks())),
            COMPUTER_SECTION,
        ]
        caption = "Another column never raises it, so the SSE cannot choose the size."
        plot = self._build_curve("subset_rss", "SSE", caption)
        return Lesson(question, row_tables.build_data_blocks(fits), plot, steps, answer)

    def _list_subsets(self) -> list[list[str]]:
        start, names = int(self.design.has_intercept), self.design.names
        path = self.values("subset_coefficients").reshape(-1, len(names))
        return [[names[start + i] for i in np.flatnonzero(row[start:])] for row in path]

    def _build_curve(
        self, statistic: str, label: str, caption: str, chosen_indices: tuple[int, ...] = ()
    ) -> CurvesBlock:
        values = get_defined_values(self, statistic)
        sizes = np.arange(1.0, len(values) + 1)
        title, marks = f"The {label} by size", sizes[list(chosen_indices)]
        return CurvesBlock(title, caption, "size", sizes, label, {"": values}, marks)

    def _build_search_blocks(self) -> Iterator[Block]:
        method = SelectionSpec.narrow(self.prepared.model.spec).method
        yield (
            "A subset's size is its number of columns, without the intercept. Each subset is "
            "fitted by least squares, and its SSE is the sum of its squared errors."
        )
        yield TermDefinition("The ", f"{method} search", f" {_SEARCHES[method]}")
        subsets = self._list_subsets()
        changes = [
            " ".join(
                [f"+{name}" for name in subset if name not in previous]
                + [f"−{name}" for name in previous if name not in subset]
            )
            for previous, subset in zip([[], *subsets], subsets, strict=False)
        ]
        yield TableBlock(
            [
                TableColumn("size", [str(index + 1) for index in range(len(subsets))]),
                TableColumn("columns added (+) or dropped (−)", changes, "label"),
                row_tables.build_numeric_column("SSE", self.values("subset_rss"), "key"),
            ]
        )
        if self.reference.quantities["subset_coefficients"].undefined_reason:
            yield "Some subsets tie. The table shows one of them."

    def _build_criterion_blocks(self) -> Iterator[Block]:
        choices = {name: index for name, index in self.find_choices().items() if name in _CRITERIA}
        if not choices:
            yield "No criterion is defined for these data."
            return
        labels = {name: self.get_display_name(name) for name in choices}
        yield "A criterion either charges for each column, or scores rows that were not fitted."
        for name, index in choices.items():
            definition = f" {_CRITERIA[name]} It chooses size {index + 1}."
            yield TermDefinition("The ", labels[name], definition)
        columns = {labels[name]: get_defined_values(self, name) for name in choices}
        sizes = np.arange(1.0, len(self.values("subset_rss")) + 1)
        yield build_step_table({"size": sizes} | columns, "", choices.values())
        for name, index in list(choices.items())[:2]:
            caption = f"The dashed line marks the best size, {index + 1}."
            yield self._build_curve(name, labels[name], caption, (index,))


LESSON_FIT_CLASSES.register(SelectionSpec, SelectionLessonFit)

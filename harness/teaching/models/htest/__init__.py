"""The lesson on a hypothesis test: the null hypothesis, the statistic and the p-value."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from harness.data.table import FloatArray
from harness.diagnosis.matching import build_all_rules, get_rule_value
from harness.formula.htest.design import get_test
from harness.formula.htest.inputs import HypothesisTest
from harness.formula.htest.r_call import format_htest_call
from harness.formula.tree import Call, deparse
from harness.models.case import Case
from harness.models.kinds.htest import HtestSpec, Layout
from harness.teaching.document import (
    Block,
    CodeBlock,
    Equation,
    FractionExpression,
    Lesson,
    Section,
    TableBlock,
    TableColumn,
    TermDefinition,
)
from harness.teaching.formatting import format_aligned_column, format_decimal, format_noun_count
from harness.teaching.lesson_fit import LessonFit, LessonFits
from harness.teaching.models.htest.null_distribution import draw_null_distribution
from harness.teaching.models.htest.wording import Wording, build_wording
from harness.teaching.registry import LESSON_FIT_CLASSES
from harness.teaching.snippets import build_r_setup

_MAX_ROWS, _MAX_COLUMNS, _SIGNIFICANCE_LEVEL = 12, 8, 0.05


class HtestLessonFit(LessonFit):
    """A test, whose lesson asks for its p-value."""

    default_statistic = "p_value"
    no_match_advice = "Check each step, and the test's arguments."

    @property
    def test(self) -> HypothesisTest:
        return get_test(self.design)

    @cached_property
    def variable_names(self) -> list[str]:
        """The names of a table's factors, or else of the numeric variables."""
        terms = self.prepared.terms
        if self.test.layout is Layout.PAIRED and isinstance(pair := terms.variables[0], Call):
            return [deparse(argument.value) for argument in pair.arguments]
        return [terms.names[0]] if self.test.samples and terms.has_response else [*terms.labels]

    @cached_property
    def wording(self) -> Wording:
        return build_wording(self.test, self.variable_names)

    def format_value(self, statistic: str, value: float | None = None) -> str:
        return format_decimal(self[statistic] if value is None else value)

    def build_lesson(
        self, case: Case, fits: LessonFits, statistic_names: tuple[str, ...]
    ) -> Lesson:
        hypothesis, test = self.wording.null_hypothesis, self.test
        alternative = {
            "less": "The test is one-sided: only a lower value counts against it.",
            "greater": "The test is one-sided: only a higher value counts against it.",
        }.get(test.alternative, "A departure in any direction counts against it.")
        definition = TermDefinition(
            "The ", "null hypothesis", f" is that {hypothesis}. {alternative}"
        )
        setup_lines, arguments = build_r_setup(case, self, ("subset",))
        code = CodeBlock(
            "R", "\n".join([*setup_lines, format_htest_call(self.prepared, arguments)])
        )
        steps = [
            Section("State the null hypothesis", [definition]),
            Section("Measure how far the data are from it", [*self._generate_statistic_blocks()]),
            Section("Find the p-value", [*self._generate_p_value_blocks()]),
            Section("Check your software's defaults", [code, *self._generate_variant_blocks()]),
        ]
        question = f"What is the p-value of {test.function}, for the hypothesis that {hypothesis}?"
        answer = self.describe_statistic("p_value") + "."
        if not math.isnan(p_value := self["p_value"]):
            answer += " At the 5% level, " + (
                "reject the null hypothesis."
                if p_value <= _SIGNIFICANCE_LEVEL
                else "do not reject the null hypothesis. That does not show that it is true."
            )
        return Lesson(question, [*self._generate_data_blocks()], None, steps, answer)

    def _build_count_table(self, counts: FloatArray) -> TableBlock:
        levels, names = self.test.levels, self.variable_names
        headings = [f"{names[-1]} = {level}" for level in levels[1]] if levels[1:] else ["count"]
        cells = counts.reshape(len(counts), -1)[:_MAX_ROWS, :_MAX_COLUMNS].T
        columns = map(TableColumn, headings, map(format_aligned_column, cells), strict=False)
        return TableBlock([TableColumn(names[0], [*levels[0][:_MAX_ROWS]], "label"), *columns])

    def _generate_data_blocks(self) -> Iterator[Block]:
        test, samples = self.test, [each.values for each in self.test.samples]
        labels = [*test.levels[0]] if test.levels else [*self.variable_names]
        if test.layout is Layout.PAIRED:
            samples.append(samples[0] - samples[1])
            labels.append("difference")
        if samples:
            is_rank_test = test.method in ("wilcox.test", "kruskal.test", "spearman", "kendall")
            summaries = [
                (
                    len(x),
                    np.median(x) if is_rank_test else x.mean(),
                    x.std(ddof=1) if x[1:].size else math.nan,
                )
                for x in samples[:_MAX_ROWS]
            ]
            headings = ("n", "median" if is_rank_test else "mean", "SD")
            columns = map(
                TableColumn,
                headings,
                map(format_aligned_column, np.transpose(summaries)),
                strict=True,
            )
            title = self.prepared.terms.labels[0] if test.levels else "variable"
            yield TableBlock([TableColumn(title, labels[:_MAX_ROWS], "label"), *columns])
        else:
            yield self._build_count_table(test.table)
        if len(labels) > _MAX_ROWS or sum(test.table.shape[1:]) > _MAX_COLUMNS:
            yield "Only the first levels are shown."
        if count := self.design.frame.dropped_row_count:
            yield f"This leaves out {format_noun_count(count, 'row')} with a missing value."

    def _generate_statistic_blocks(self) -> Iterator[Block]:
        test, (_, symbol, explanation) = self.test, self.wording
        yield explanation
        if test.function == "chisq.test" and not test.is_goodness_of_fit:
            yield "The expected count is the row total × the column total / the grand total:"
            margins = np.outer(test.table.sum(axis=1), test.table.sum(axis=0))
            yield self._build_count_table(margins / test.table.sum())
        has_one_df = "parameter" in self and self.values("parameter")[0] == 1
        is_plain_fit = test.function == "chisq.test" and test.is_goodness_of_fit
        if test.arguments.get("correct") and has_one_df and not is_plain_fit:
            size = "1" if test.function == "mcnemar.test" else "up to 0.5"
            yield TermDefinition(
                "R's ", "continuity correction", f" first shrinks each gap by {size}."
            )
        if "statistic" not in self or not math.isfinite(statistic := self["statistic"]):
            return
        sides: list[str | FractionExpression] = [symbol]
        if test.function == "t.test" and statistic:
            yield from self._generate_standard_error_blocks()
            first, *others = self.values("estimate")
            gap = first - sum(others) - test.arguments["mu"]
            terms = [first, *others, *filter(None, [test.arguments["mu"]])]
            numerator = " − ".join(
                f"({format_decimal(x)})" if x < 0 else format_decimal(x) for x in terms
            )
            numerator = f"({numerator})" if terms[1:] else numerator
            sides.append(FractionExpression(numerator, format_decimal(gap / statistic)))
        elif test.function == "cor.test":
            yield f"The correlation is {format_decimal(self.values('estimate')[0])}."
        yield Equation((*sides, format_decimal(statistic)), is_result=True)

    def _generate_standard_error_blocks(self) -> Iterator[Block]:
        if self.test.layout is not Layout.GROUPS:
            formula = "SD / √n"
        elif self.test.arguments["var.equal"]:
            formula = "s × √(1/n₁ + 1/n₂), where s² pools the two variances"
        else:
            formula = "√(SD₁²/n₁ + SD₂²/n₂), which keeps the variances apart, as Welch proposed"
        yield TermDefinition("The ", "standard error", f" is {formula}.")

    def _generate_p_value_blocks(self) -> Iterator[Block]:
        yield TermDefinition(
            "The ",
            "p-value",
            " is the probability, if the null hypothesis is true, of a result at least as extreme "
            "as this one. It is not the probability that the null hypothesis is true.",
        )
        if math.isnan(p_value := self["p_value"]):
            return
        yield Equation(("p", format_decimal(p_value)), is_result=True)
        yield draw_null_distribution(self, self.wording.symbol)

    def _generate_variant_blocks(self) -> Iterator[Block]:
        """Yield the p-value that each other default or common mistake gives."""
        reference, seen = self.reference.quantities["p_value"], {self.format_value("p_value"), "NA"}
        p_values: dict[str, list[str]] = {}
        for rule in build_all_rules(self):
            if (text := format_decimal(get_rule_value(rule, reference, 0))) not in seen:
                seen.add(text)
                p_values.setdefault(str(rule.description), []).append(text)
        for cause, texts in p_values.items():
            yield f"p = {' or '.join(texts)} is what you get with {cause}."


LESSON_FIT_CLASSES.register(HtestSpec, HtestLessonFit)

"""The lesson for a `glm`, whose loss is the deviance."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from harness.data.table import CategoricalColumn, FloatArray
from harness.errors import format_list
from harness.formula.tree import deparse
from harness.models.case import Case
from harness.models.families import Family
from harness.models.kinds.glm import GlmSpec
from harness.teaching import fitting_steps, mse_steps, row_tables, snippets, validation_steps
from harness.teaching.document import (
    Block,
    FractionExpression,
    Lesson,
    PlotBlock,
    Section,
    TermDefinition,
    build_equation,
    build_result_equation,
)
from harness.teaching.formatting import format_decimal, format_noun_count, join_with_and
from harness.teaching.lesson_fit import LessonFit, LessonFits
from harness.teaching.registry import LESSON_FIT_CLASSES

_DISPLAY_NAMES = frozendict(
    {
        "residual_mse": "deviance per degree of freedom",
        "sigma": "square root of the deviance per degree of freedom",
    }
)
_LINK_FORMULAS = frozendict(
    {
        "logit": "log(ŷ / (1 − ŷ))",
        "probit": "qnorm(ŷ)",
        "cauchit": "tan(π (ŷ − ½))",
        "cloglog": "log(−log(1 − ŷ))",
        "identity": "ŷ",
        "log": "log(ŷ)",
        "sqrt": "√ŷ",
        "inverse": "1 / ŷ",
        "1/mu^2": "1 / ŷ²",
    }
)
# A row's deviance, by the power of the mean to which its variance is proportional.
_UNIT_DEVIANCE_BY_POWER: frozendict[float | None, str] = frozendict(
    {
        0: "(y − ŷ)²",
        1: "2 [y log(y / ŷ) − (y − ŷ)]",
        2: "2 [(y − ŷ) / ŷ − log(y / ŷ)]",
        3: "(y − ŷ)² / (y ŷ²)",
    }
)


class GlmLessonFit(LessonFit):
    """A `glm` fit. Its plot draws errors without squares, as a deviance is not an area."""

    default_statistic, loss_name, row_loss_name = "deviance", "deviance", "row's deviance"

    @property
    def family(self) -> Family:
        """The model's family and link."""
        return GlmSpec.narrow(self.prepared.model.spec).family

    @property
    def response_name(self) -> str:
        return "success" if self.success_description else super().response_name

    @property
    def success_description(self) -> str:
        """The definition of success for a categorical or two-column response; otherwise empty."""
        name, response = super().response_name, self.design.frame.variables[0]
        if isinstance(response, CategoricalColumn):
            return f"Here success is 0 where {name} is {response.levels[0]}, and 1 elsewhere."
        is_pair = response.values.size > len(response)
        return f"Here success is the first count's share of the two in {name}." * is_pair

    @cached_property
    def observed(self) -> FloatArray:
        """The response, set to 0 in binomial rows of weight zero, as R does for its residuals."""
        return self.design.y * (self.weights > 0 if self.family.is_binomial else 1)

    @property
    def predicted(self) -> FloatArray:
        return super().predicted - (self.design.y - self.observed)

    @cached_property
    def row_losses(self) -> FloatArray:
        return self.values("deviance_residuals") ** 2

    @property
    def divergent_coefficients(self) -> list[str]:
        """The coefficients that have no finite estimate."""
        values = self.reference.quantities["coefficients"].to_dict()
        return [
            n for n, value in values.items() if np.isnan(value) and n not in self.reference.aliased
        ]

    def get_display_name(self, statistic: str) -> str:
        return _DISPLAY_NAMES.get(statistic) or super().get_display_name(statistic)

    def format_units(self, statistic: str) -> str:
        return "" if statistic in ("residual_mse", "sigma") else super().format_units(statistic)

    def build_lesson(
        self, case: Case, fits: LessonFits, statistic_names: tuple[str, ...]
    ) -> Lesson:
        sse_prefix = "A GLM's predictions can still be scored like any others. The "
        sse = mse_steps.build_sse_definition(
            self, sse_prefix, f", and here {self.describe_statistic('sse')}."
        )
        steps = [
            Section("Fit the model", list(_build_model_blocks(self))),
            Section("Measure each row's misfit", list(_build_row_deviance_blocks(self))),
            Section("Judge the deviance", list(_build_null_deviance_blocks(self))),
            Section("The mean squared error of a GLM", [sse, *mse_steps.build_mse_blocks(fits)]),
            *validation_steps.build_validation_sections(self, statistic_names),
        ]
        if self.units:  # Omit the block on rescaling y, which can change a GLM's fit.
            mse_units, rmse_units, *_ = mse_steps.build_unit_blocks(
                self, filter(self.format_units, statistic_names)
            )
            steps.append(Section("Mind the units", [mse_units, rmse_units]))
        steps.append(
            Section(snippets.SECTION_TITLE, list(_build_script_blocks(case, self, statistic_names)))
        )
        statistic_text = self.format_statistic_names(statistic_names) + " (a measure of misfit)" * (
            statistic_names == ("deviance",)
        )
        question = fitting_steps.format_question(self, statistic_text)
        answer = join_with_and(map(self.describe_statistic, statistic_names))
        data = row_tables.build_data_blocks(fits, note=self.success_description)
        return Lesson(question, data, PlotBlock("gaps", fits), steps, f"{answer}.")


LESSON_FIT_CLASSES.register(GlmSpec, GlmLessonFit)


def _build_model_blocks(fit: GlmLessonFit) -> Iterator[Block]:
    family = fit.family
    yield TermDefinition(
        f"The model is {deparse(fit.prepared.terms.tree)}. It is a ",
        "generalised linear model",
        " (GLM), which predicts the mean of the observed value y. That prediction is written ŷ "
        "and read “y hat”.",
    )
    binomial_note = " So y is the proportion of successes in a row, and ŷ the chance of success."
    count_note = " So y is a count, which scatters more where its mean is larger."
    yield TermDefinition(
        "Its ",
        "family",
        f" says how y scatters about that mean. Here it is {family.name}."
        + binomial_note * family.is_binomial
        + count_note * (family.name in ("poisson", "quasipoisson", "negative.binomial")),
    )
    if family.is_binomial and fit.is_weighted:
        yield "A row's weight w counts its trials."
    link_formula = _LINK_FORMULAS.get(family.link, family.link.replace("mu", "ŷ"))
    link_sentence = f"Here it is {family.link}: the sum is " + link_formula.replace(" ", "\xa0")
    yield TermDefinition(
        "Its ", "link", f" is the scale on which the columns' effects add up. {link_sentence}."
    )
    yield TermDefinition(
        "In that sum each column is multiplied by a fitted number, its ", "coefficient", "."
    )
    yield from fitting_steps.build_coefficient_blocks(fit)
    yield from fitting_steps.build_model_equation(fit, link_formula)
    if fit.divergent_coefficients:
        yield TermDefinition(
            f"There is no finite best value (NA) for {format_list(fit.divergent_coefficients)}. "
            "The cause is ",
            "separation" if family.is_binomial else "a group of zeros",
            ": the model can predict some rows ever more exactly by pushing coefficients towards "
            "infinity. A program prints wherever it happened to stop. This lesson shows the "
            "limit, in which those rows are predicted exactly.",
        )


def _get_unit_deviance_formula(fit: GlmLessonFit) -> str | None:
    """Return the formula for one row's deviance; None if it is too long for a lesson."""
    family = fit.family
    if family.is_binomial:
        return "2 [y log(y / ŷ) + (1 − y) log((1 − y) / (1 − ŷ))]"
    if family.name != "negative.binomial":
        return _UNIT_DEVIANCE_BY_POWER.get(family.var_power)
    if "theta" in fit.reference.undefined_reasons:
        return _UNIT_DEVIANCE_BY_POWER[1]
    return "2 [y log(y / ŷ) − (y + θ) log((y + θ) / (ŷ + θ))]"


def _build_row_deviance_blocks(fit: GlmLessonFit) -> Iterator[Block]:
    yield TermDefinition(
        "A row's ", "error", " is its observed value y minus its predicted value ŷ."
    )
    explanation = (
        "In this family it is just the squared error."
        if fit.family.var_power == 0
        else "It takes the place of the squared error, since in this family the scatter to "
        "expect depends on ŷ."
    )
    yield TermDefinition(
        "A ", "row's deviance", f" measures its misfit: 0 if ŷ = y, and more if not. {explanation}"
    )
    if formula := _get_unit_deviance_formula(fit):
        yield build_equation("row's deviance", "w × " * fit.is_weighted + formula)
        notes = ["Here w is the row's weight."] * fit.is_weighted
        notes += ["The log is the natural one, and 0 × log(…) counts as 0."] * ("log" in formula)
        if "θ" in formula:
            notes.append(
                f"The family's θ = {format_decimal(fit['theta'])} sets the scatter: less θ, more."
            )
        yield from [" ".join(notes)] if notes else []
    yield from row_tables.build_row_loss_blocks(fit, error_role="minor")
    yield TermDefinition(
        "The model's ",
        "deviance",
        " is the sum over the rows, which R prints as “Residual deviance”. The coefficients are "
        "chosen to make it as small as it can be.",
    )
    yield build_result_equation(
        "deviance", row_tables.format_sum(fit.row_losses), value=fit["deviance"]
    )
    yield PlotBlock("shares", [fit])


def _build_null_deviance_blocks(fit: GlmLessonFit) -> Iterator[Block]:
    deviance, null_deviance, df = fit["deviance"], fit["null_deviance"], fit["df_residual"]
    null_terms = ["the intercept"] * fit.design.has_intercept
    null_terms += ["the offset"] * (fit.design.offset is not None)
    null_model = f"only {' and '.join(null_terms)}" if null_terms else "every coefficient at 0"
    reduction_note = (
        f" The model removes {1 - deviance / null_deviance:.1%} of it."
        if deviance < null_deviance
        else ""
    )
    yield TermDefinition(
        "The ",
        "null deviance",
        f" is that of a model with {null_model}. Here {fit.describe_statistic('null_deviance')}."
        + reduction_note * bool(np.isfinite(null_deviance)),
    )
    yield TermDefinition(
        f"Each coefficient uses up one of the n = {format_noun_count(fit['n'], 'row')}"
        + " with a weight above zero" * (not fit.weights.all())
        + ". What is left is called the ",
        "degrees of freedom",
        f": {fit['n']:,.0f} − {fit.rank} = {df:,.0f}.",
    )
    if df:
        name = fit.get_display_name("residual_mse")
        yield build_equation(
            name,
            FractionExpression(format_decimal(deviance), f"{df:,.0f}"),
            format_decimal(fit["residual_mse"]),
        )
        if fit.family.var_power != 0:
            yield "In this family that is not a mean of squared errors."


def _build_script_blocks(
    case: Case, fit: GlmLessonFit, statistic_names: tuple[str, ...]
) -> Iterator[Block]:
    type_argument = ', type = "response"'
    code_by_statistic = {"deviance": "deviance(fit)", "null_deviance": "fit$null.deviance"}
    code_by_statistic["mse"] = snippets.format_r_mse(fit, type_argument)
    yield from snippets.build_code_blocks(
        "R",
        snippets.generate_r_snippet(
            case, fit, statistic_names, code_by_statistic, type_argument, setting_keys=("start",)
        ),
    )
    yield (
        "R's glm stops a little short of the best fit, so its last digits can differ."
        + " For a coefficient with no finite value, it prints wherever it stopped."
        * bool(fit.divergent_coefficients)
    )

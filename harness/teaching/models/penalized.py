"""The lesson on a ridge, lasso or elastic net: the penalty, its path and the choice of lambda."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from harness.data.table import FloatArray
from harness.engines.native.engine import fit_native
from harness.errors import HarnessError
from harness.models.case import Case
from harness.models.kinds.penalized import PenalizedSpec
from harness.teaching import row_tables
from harness.teaching.document import (
    Block,
    CurvesBlock,
    Lesson,
    Section,
    TableBlock,
    TableColumn,
    TermDefinition,
    build_equation,
)
from harness.teaching.formatting import format_decimal, format_mixed_scale_column, join_with_and
from harness.teaching.lesson_fit import LessonFit, LessonFits
from harness.teaching.mse_steps import build_mse_blocks, build_sse_definition
from harness.teaching.path_lesson import COMPUTER_SECTION, build_step_table, get_defined_values
from harness.teaching.registry import LESSON_FIT_CLASSES

_PLOTTED_LAMBDA_COUNT = 30  # for a case with a single lambda
_MAX_CURVES = 40
_ERROR_DEFINITION = "A row's error is its observed value minus its predicted value. The "
_METHOD_NAMES = frozendict({0.0: "ridge regression", 1.0: "the lasso"})
_CONVERGENCE_ADVICE = (
    "By default, glmnet and scikit-learn stop before they reach the best fit, which can change "
    "even the second digit. Lower their tolerance (thresh or tol) to get this lesson's numbers."
)


class PenalizedLessonFit(LessonFit):
    """A fit at one lambda, or along a path."""

    default_statistic = "mse"
    no_match_advice = _CONVERGENCE_ADVICE

    @property
    def spec(self) -> PenalizedSpec:
        """The case's penalty and family."""
        return PenalizedSpec.narrow(self.prepared.model.spec)

    @cached_property
    def path(self) -> PenalizedLessonFit | None:
        """The fits to plot: the case's own, or else glmnet's path; None if that has no solution."""
        if self.spec.is_path:
            return self
        spec = self.spec.with_penalty({"lambda": None, "nlambda": _PLOTTED_LAMBDA_COUNT})
        prepared = replace(self.prepared, model=replace(self.prepared.model, spec=spec))
        with suppress(HarnessError):
            return replace(self, prepared=prepared, reference=fit_native(prepared))
        return None

    @cached_property
    def chosen_index(self) -> int:
        """The index of the lambda with the lowest held-out error, or else of the last one."""
        for name in filter(self.__contains__, ("cv_error_path", "test_mse_path")):
            if not np.isnan(errors := get_defined_values(self, name)).all():
                return int(np.nanargmin(errors))
        return len(self.values("lambdas")) - 1

    def select_statistic(self, case: Case) -> str:
        if not self.spec.is_path:
            return super().select_statistic(case)
        if "lambda_min" in self:
            return "lambda_min"
        name = "test_mse_path" if "test_mse_path" in self else "deviance_ratio_path"
        return f"{name}[lambda {self.chosen_index + 1}]"

    def build_lesson(
        self, case: Case, fits: LessonFits, statistic_names: tuple[str, ...]
    ) -> Lesson:
        name, response = statistic_names[0].partition("[")[0], self.response_name
        method = _METHOD_NAMES.get(self.spec.alpha, "the elastic net")
        if self.spec.is_path:
            lambda_ = self.values("lambdas")[self.chosen_index]
            path = self.values("coefficient_path").reshape(-1, len(self.design.names))
            coefficients = path[self.chosen_index]
        else:
            lambda_, coefficients = self.spec.penalty["lambda"], self.values("coefficients")
        at_lambda = f"λ = {format_decimal(lambda_)}"
        task = f"At {at_lambda}, find the {self.format_statistic_names((name,))}"
        if name.endswith("_path"):
            value = self.format_value(name, get_defined_values(self, name)[self.chosen_index])
            answer = f"at {at_lambda}, {self.format_subject(name)} is {value}"
        else:
            answer = self.describe_statistic(name)
        if name in ("lambda_min", "test_mse_path"):
            task = "Which λ predicts best" + ", and with what MSE" * (name != "lambda_min") + "?"
        steps = [
            Section("Charge for large coefficients", list(self._build_penalty_blocks(method))),
            Section("Choose λ", list(self._build_choice_blocks())),
            Section(f"Read the fit at {at_lambda}", list(self._build_fit_blocks(coefficients))),
        ]
        if name == "mse":
            sse = build_sse_definition(
                self, _ERROR_DEFINITION, f", and here it is {format_decimal(self['sse'])}."
            )
            steps.append(Section("Score the fit", [sse, *build_mse_blocks(fits)]))
        steps.append(
            COMPUTER_SECTION._replace(blocks=[*COMPUTER_SECTION.blocks, _CONVERGENCE_ADVICE])
        )
        question = f"Predict {response} by {method}. {task}{'.' * (task[-1] != '?')}"
        data, plot = row_tables.build_data_blocks(fits), self._build_path_plot(lambda_)
        return Lesson(question, data, plot, steps, f"{answer}.")

    def _build_penalty_blocks(self, method: str) -> Iterator[Block]:
        alpha, is_gaussian = self.spec.alpha, self.spec.family is None
        loss = "MSE" if is_gaussian else "mean deviance"
        yield TermDefinition(
            f"A model that only minimises its {loss} also fits the noise. So {method} adds a ",
            "penalty",
            " on the coefficients b, except the intercept, and minimises:",
        )
        terms = [f"{format_decimal(alpha)} × Σ|b|"] * (alpha > 0)
        terms += [f"{format_decimal((1 - alpha) / 2)} × Σb²{' / s' * is_gaussian}"] * (alpha < 1)
        penalty = " + ".join(term.removeprefix("1 × ") for term in terms)
        yield build_equation(f"{loss} / 2 + λ × {f'({penalty})' if terms[1:] else penalty}")
        notes = ["The larger λ (lambda) is, the more the coefficients shrink."]
        notes.append(
            "The term Σ|b| sets some to exactly 0, which drops their columns."
            if alpha
            else "Squares shrink them towards 0, but drop no column."
        )
        if is_gaussian and alpha < 1:
            notes.append(f"Here s is the standard deviation of {self.response_name}, as in glmnet.")
        if self.spec.penalty["standardize"]:
            notes.append("Each b is for its column scaled to a standard deviation of 1.")
        if self.spec.penalty["factors"]:
            notes.append("Each column's share of the penalty is multiplied by its penalty factor.")
        yield " ".join(notes)

    def _build_path_plot(self, lambda_: float) -> CurvesBlock | None:
        if self.path is None:
            return None
        design, start = self.design, int(self.design.has_intercept)
        deviations = design.x - np.average(design.x, 0, self.weights)
        spreads = np.sqrt(np.average(deviations**2, 0, self.weights))
        path = self.path.values("coefficient_path").reshape(-1, len(spreads)) * spreads
        order = start + np.argsort(-np.abs(path[:, start:]).max(axis=0), kind="stable")
        curves = {design.names[index]: path[:, index] for index in order[:_MAX_CURVES]}
        caption = (
            "Each line is a coefficient, times its column's standard deviation."
            + f" The {_MAX_CURVES} largest are drawn." * (len(order) > _MAX_CURVES)
            + f" The vertical line is λ = {format_decimal(lambda_)}." * bool(lambda_)
        )
        return self.path._build_curves(
            "The coefficient path", caption, "standardised coefficient", curves, [lambda_]
        )

    def _build_curves(
        self,
        title: str,
        caption: str,
        label: str,
        curves: dict[str, FloatArray],
        marks: list[float],
    ) -> CurvesBlock:
        """Return a plot of `curves` along this path, with the lambdas `marks`. It omits zero."""
        with np.errstate(divide="ignore"):
            x, marked_x = np.log(self.values("lambdas")), np.log(marks)
        return CurvesBlock(title, caption, "log λ", x, label, curves, marked_x)

    def _build_choice_blocks(self) -> Iterator[Block]:
        yield "The fitted rows always favour the smallest λ, so judge it on rows that are held out."
        if (path := self.path) is None:
            return
        names = [name for name in ("cv_error_path", "test_mse_path") if name in path]
        errors = {path.get_display_name(name): get_defined_values(path, name) for name in names}
        lambdas, indices = path.values("lambdas"), [path.chosen_index]
        caption = "The dashed line marks the lowest."
        if "lambda_min" in path:
            best, simplest = path["lambda_min"], path["lambda_1se"]
            yield TermDefinition(
                "",
                "Cross-validation",
                " leaves out each fold in turn, fits the other rows, and averages the errors on "
                f"the rows left out. The error is lowest at λ = {format_decimal(best)}, which R "
                "calls lambda.min. The largest λ within one standard error of that is "
                f"{format_decimal(simplest)}, or lambda.1se: a simpler model, nearly as good.",
            )
            indices += np.flatnonzero(lambdas == simplest).tolist()
            caption = "Dashed lines mark lambda.min and lambda.1se."
        elif not names:
            yield "This case holds none out. Add “folds” to cross-validate, or “test” for new rows."
        columns = {"λ": lambdas, "nonzero": path.values("nonzero_count_path")} | (
            errors or {"deviance explained": path.values("deviance_ratio_path")}
        )
        yield build_step_table(columns, list(columns)[2], indices)
        for label, values in list(errors.items())[:1]:
            marks = lambdas[indices].tolist()
            plot = path._build_curves(f"The {label}", caption, label, {"": values}, marks)
            yield plot._replace(margins=path.values("cv_se_path") if "lambda_min" in path else None)

    def _build_fit_blocks(self, coefficients: FloatArray) -> Iterator[Block]:
        used = np.flatnonzero(coefficients)[: 2 * row_tables.MAX_DISPLAYED_ROWS]
        names, count = self.design.names, np.count_nonzero(coefficients)
        if count:
            terms = TableColumn("term", [names[index] for index in used], "label")
            cells = format_mixed_scale_column(coefficients[used])
            yield TableBlock([terms, TableColumn("coefficient", cells, "key")])
        dropped = [name for name, value in zip(names, coefficients, strict=True) if not value]
        subject = join_with_and(dropped) if 0 < len(dropped) < 7 else f"{len(dropped):,} columns"
        yield (
            "The coefficients are in the columns' own units."
            + f" These are the first {len(used)} of {count:,}." * int(count > len(used))
            + f" The penalty drops {subject}." * bool(dropped)
        )


LESSON_FIT_CLASSES.register(PenalizedSpec, PenalizedLessonFit)

"""The base class for a fit in a lesson: its rows, and the name and units of each statistic."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from harness.data.table import Column, FloatArray, IntArray, NumericColumn
from harness.diagnosis.reference_fit import ReferenceFit
from harness.diagnosis.rules.arithmetic_errors import is_simple_regression
from harness.formula.overlap import has_fitted_test_rows
from harness.formula.tree import collect_names
from harness.models.case import Case
from harness.statistics.catalogue import STATISTICS
from harness.teaching.display_names import format_statistic_name
from harness.teaching.document import Lesson
from harness.teaching.formatting import find_simple_fraction, format_decimal, join_with_and

MSE_STATISTICS = ("mse", "residual_mse", "test_mse", "cv_mse", "loocv_mse")
type LessonFits = list[LessonFit]


@dataclass(frozen=True)
class LessonFit(ReferenceFit, ABC):
    """An exact fit, with the data and wording that a lesson needs.

    Each kind of model registers a subclass in a module of `harness.teaching.models`.

    Attributes:
        units: The units of the response; empty if they are unknown.
        default_statistic: The statistic to ask for if the case expects no MSE or deviance.
        loss_name: The display name of the objective that the fit minimises.
        no_match_advice: The advice on a wrong answer that matches no known mistake.
    """

    units: str = ""
    default_statistic: ClassVar[str]
    loss_name: ClassVar[str] = "SSE"
    no_match_advice: ClassVar[str] = "Check the arithmetic row by row."
    is_line = cached_property(is_simple_regression)

    @cached_property
    def has_fitted_test_rows(self) -> bool:
        """Whether rows of `test` were fitted, so that they are not hold-out rows."""
        return has_fitted_test_rows(self.prepared)

    @property
    def test_set_name(self) -> str:
        """What the lesson calls the rows of `test`, and their scores."""
        return "test" if self.has_fitted_test_rows else "hold-out"

    @abstractmethod
    def build_lesson(
        self, case: Case, fits: LessonFits, statistic_names: tuple[str, ...]
    ) -> Lesson:
        """Return the lesson on `statistic_names`. `fits` are all fits of `case`, `self` first."""

    def format_divisor_advice(self, statistic: str) -> str:
        """Return advice on the divisor if `statistic` is SSE / df; otherwise an empty string."""
        return ""

    def select_statistic(self, case: Case) -> str:
        """Return the first MSE or deviance that `case` expects, or else `default_statistic`."""
        expected = (expectation.statistic for expectation in case.assertions.expect)
        return next(
            (n for n in expected if n in (*MSE_STATISTICS, "deviance")), self.default_statistic
        )

    def get_display_name(self, statistic: str) -> str:
        """Return the name of `statistic` that the lesson, its questions and feedback all use."""
        if statistic == "mse" and ("test_mse" in self or "cv_mse" in self):
            return "training MSE"
        inference_options = self.prepared.model.spec.get_inference_options()
        if statistic == "t_values" and not inference_options.coefficients_use_t:
            return "z value"
        if statistic == "robust_t_values" and not inference_options.robust_tests_use_t:
            return "robust z value"
        return format_statistic_name(statistic).replace("hold-out", self.test_set_name)

    def format_statistic_names(self, statistic_names: tuple[str, ...]) -> str:
        """Return `statistic_names` as a phrase for a question, with the first "MSE" expanded."""
        return join_with_and(map(self.get_display_name, statistic_names)).replace(
            "MSE", "MSE (mean squared error)", 1
        )

    def format_units(self, statistic: str) -> str:
        """Return the units of `statistic`, such as "kg²"; empty if they are unknown."""
        definition = STATISTICS[statistic]
        if not self.units or not definition.unit_power or definition.is_named:
            return ""
        if definition.unit_power == 1:
            return self.units
        is_one_word = self.units.isalpha() or len(self.units) == 1
        return f"{self.units}²" if is_one_word else f"({self.units})²"

    def format_value(self, statistic: str, value: float | None = None) -> str:
        """Return `value` (by default the fit's) of `statistic`, such as "26/3 = 8.6667 kg²"."""
        value = self[statistic] if value is None else value
        fraction = (
            f"{simple_fraction} = " if (simple_fraction := find_simple_fraction(value)) else ""
        )
        return f"{fraction}{format_decimal(value)} {self.format_units(statistic)}".rstrip()

    def format_subject(self, statistic: str) -> str:
        """Return the noun phrase for `statistic`, such as "the MSE of model A"."""
        return f"the {self.get_display_name(statistic)}" + (
            f" of {self.title}" if self.label else ""
        )

    def describe_statistic(self, statistic: str) -> str:
        """Return a clause with the value of `statistic`, such as "the MSE is 1 kg²"."""
        if reason := self.reference.undefined_reasons.get(statistic):
            return f"{self.format_subject(statistic)} is undefined, as {reason}"
        return f"{self.format_subject(statistic)} is {self.format_value(statistic)}"

    @property
    def title(self) -> str:
        """The display name of a labelled prediction, such as "model A"; otherwise empty."""
        needs_prefix = self.label and not self.label.lower().startswith("model")
        return f"model {self.label}" if needs_prefix else self.label

    @property
    def response_name(self) -> str:
        """The display name of the response variable."""
        return self.prepared.terms.names[0]

    @property
    def is_weighted(self) -> bool:
        """Whether the rows have weights, which for a binomial may be its trials."""
        return self.design.weights is not None

    @property
    def row_numbers(self) -> IntArray:
        """The 1-based numbers, in the case's data, of the rows used."""
        return self.design.frame.row_indices + 1

    @cached_property
    def observed(self) -> FloatArray:
        """The response value of each row."""
        return self.design.y

    @property
    def row_loss_name(self) -> str:
        """The display name of one row's contribution to the loss."""
        return "w × " * self.is_weighted + "squared error"

    @cached_property
    def row_losses(self) -> FloatArray:
        """Each row's contribution to the loss."""
        return self.weights * self.errors**2

    @cached_property
    def loss_fractions(self) -> FloatArray:
        """Each row's fraction of the total loss; all zero if the total is zero."""
        fractions: FloatArray = self.row_losses / (self.row_losses.sum() or 1)
        return fractions

    @cached_property
    def indices_by_descending_loss(self) -> IntArray:
        """The row indices, sorted from the largest loss to the smallest."""
        return np.argsort(-self.loss_fractions, kind="stable")

    @cached_property
    def variance(self) -> float:
        """The MSE of predicting the mean."""
        return self.compute_weighted_mean((self.design.y - self.mean) ** 2)

    @cached_property
    def constant_prediction(self) -> float | None:
        """The predicted value if the model predicts a constant; otherwise None."""
        return None

    @cached_property
    def predictors(self) -> dict[str, Column]:
        """The data columns that the model's terms refer to, restricted to the rows used."""
        terms, frame = self.prepared.terms, self.design.frame
        names = {
            name
            for i in terms.used_variable_indices[1:]
            for name in collect_names(terms.variables[i])
        }
        names -= set(collect_names(terms.variables[0]))
        columns = frame.table.get_valid_columns()
        return {
            name: column.take(frame.row_indices)
            for name, column in columns.items()
            if name in names
        }

    @cached_property
    def single_predictor(self) -> tuple[str, FloatArray] | None:
        """The name and values of the only predictor, if it is numeric; otherwise None."""
        if self.is_line:
            return self.design.names[1], self.design.x[:, 1]
        if len(self.predictors) != 1 or self.design.offset is not None:
            return None
        ((name, column),) = self.predictors.items()
        if isinstance(column, NumericColumn) and np.isfinite(column.values).all():
            return name, column.values
        return None

    @cached_property
    def holdout_predictions(self) -> FloatArray | None:
        """The prediction for each hold-out row; None if the lesson cannot list them."""
        return None


def find_best_fits(fits: LessonFits) -> LessonFits:
    """Return those of `fits` that have the lowest MSE."""
    min_mse = min(fit["mse"] for fit in fits)
    return [fit for fit in fits if fit["mse"] == min_mse]

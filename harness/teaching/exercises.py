"""Generates exercises with small integer data.

The expected values are computed here in rational arithmetic, independently of the engines that
then verify them.
"""

import random
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

from harness.teaching.formatting import format_decimal
from harness.teaching.marking import MarkingResult


class Scenario(NamedTuple):
    """The subject of an exercise: the names of y and x, and the units of y."""

    response: str
    predictor: str
    units: str


class Question(NamedTuple):
    """A question that asks either for `statistic`, such as `mse[A]`, or for one of `choices`."""

    text: str
    statistic: str = ""
    choices: tuple[tuple[str, MarkingResult], ...] = ()


class Exercise(NamedTuple):
    """A generated case, with the tables and questions that the student sees."""

    kind: str
    case_keys: dict[str, Any]  # the content of the case file
    tables: dict[str, dict[str, list[int]]]  # by caption, which may be empty
    questions: list[Question]
    solution_statistics: tuple[str, ...] = ("mse",)  # those that the solution states


_SCENARIOS = [
    Scenario("cost", "age", "thousand dollars"),
    Scenario("height", "weeks", "cm"),
    Scenario("delay", "stops", "minutes"),
    Scenario("harvest", "rain", "kg"),
    Scenario("sales", "adverts", "crates"),
]


def _compute_mse(errors: list[int]) -> Fraction:
    return Fraction(sum(error * error for error in errors), len(errors))


def _serialize_fraction(value: Fraction) -> float | str:
    return float(value) if 10_000 % value.denominator == 0 else str(value)


def _distinguishes_mistakes(errors: list[int], parameter_count: int = 0) -> bool:
    """Return whether the correct MSE of `errors` and the common wrong values all differ.

    The values are compared at two decimals. `parameter_count` is the number of fitted coefficients.
    """
    row_count, sse = len(errors), sum(error * error for error in errors)
    results = [
        sse / divisor for divisor in {row_count, row_count - 1, row_count - parameter_count, 1}
    ]
    results += [
        sum(map(abs, errors)) / (row_count - parameter_count),
        abs(sum(errors)) / row_count,
        (sse / (row_count - parameter_count)) ** 0.5,
    ]
    return len({round(result, 2) for result in results}) == len(results)


def _generate_errors(rng: random.Random, row_count: int, *, sum_to_zero: bool = False) -> list[int]:
    while True:
        errors = [rng.randint(-5, 5) for _ in range(row_count)]
        if _distinguishes_mistakes(errors) and (sum(errors) == 0) == sum_to_zero:
            return errors


def _build_choice_question(
    text: str, options: list[str], correct_option: str, explanation: str, advice: str
) -> Question:
    verdicts = (
        MarkingResult("wrong", ("Wrong.", advice)),
        MarkingResult("right", (f"Right: {explanation}",)),
    )
    return Question(
        text, choices=tuple((option, verdicts[option == correct_option]) for option in options)
    )


def _compute_predictions(observed: list[int], errors: list[int]) -> list[int]:
    return [value - error for value, error in zip(observed, errors, strict=True)]


def _generate_scoring_exercise(rng: random.Random, scenario: Scenario) -> Exercise:
    observed = rng.sample(range(10, 40), rng.choice([4, 5]))
    errors = _generate_errors(rng, len(observed))
    table = {"observed": observed, "predicted": _compute_predictions(observed, errors)}
    about = f"A model predicts {scenario.response}, in {scenario.units}."
    case_keys = {
        "about": about,
        **table,
        "expect": {"mse": _serialize_fraction(_compute_mse(errors))},
    }
    return Exercise(
        "Scoring predictions", case_keys, {"": table}, [Question("What is the MSE?", "mse")]
    )


def _generate_comparison_exercise(rng: random.Random, scenario: Scenario) -> Exercise:
    observed = sorted(rng.sample(range(10, 40), 4))
    errors = {"A": _generate_errors(rng, 4), "B": _generate_errors(rng, 4)}
    while _compute_mse(errors["A"]) == _compute_mse(errors["B"]):
        errors["B"] = _generate_errors(rng, 4)
    predicted = {name: _compute_predictions(observed, values) for name, values in errors.items()}
    case_keys = {
        "about": f"Two models predict {scenario.response}, in {scenario.units}.",
        "observed": observed,
        "predicted": predicted,
        "expect": {
            "mse": {
                name: _serialize_fraction(_compute_mse(values)) for name, values in errors.items()
            }
        },
    }
    questions = [Question(f"What is the MSE of model {name}?", f"mse[{name}]") for name in errors]
    table = {"observed": observed} | {f"model {name}": values for name, values in predicted.items()}
    best_model = f"model {min(errors, key=lambda name: _compute_mse(errors[name]))}"
    explanation, advice = f"{best_model} has the lowest MSE.", "Compare the MSEs: lower is better."
    questions.append(
        _build_choice_question("Which is better?", list(table)[1:], best_model, explanation, advice)
    )
    return Exercise("Comparing two models", case_keys, {"": table}, questions)


def _generate_constant_exercise(rng: random.Random, scenario: Scenario) -> Exercise:
    errors = _generate_errors(rng, rng.choice([3, 4, 5]), sum_to_zero=True)
    mean = rng.randint(6, 25)
    table = {scenario.response: [mean + error for error in errors]}
    case_keys = {
        "about": (
            f"One number must serve as the prediction for every {scenario.response} value, in "
            f"{scenario.units}."
        ),
        "data": table,
        "formula": f"{scenario.response} ~ 1",
        "expect": {
            "mse": _serialize_fraction(_compute_mse(errors)),
            "coefficients": {"(Intercept)": mean},
        },
    }
    questions = [Question("What is the lowest MSE that a constant can reach?", "mse")]
    return Exercise("Best constant", case_keys, {"": table}, questions)


class _LineDataset(NamedTuple):
    """Data whose least-squares line has an integer intercept and slope."""

    intercept: int
    slope: int
    table: dict[str, list[int]]
    mse: Fraction
    residual_mse: Fraction

    def build_case_keys(self, about: str, **expect: Fraction) -> dict[str, Any]:
        predictor, response = self.table
        numbers = {name: _serialize_fraction(value) for name, value in expect.items()}
        coefficients = {"(Intercept)": self.intercept, predictor: self.slope}
        return {
            "about": about,
            "data": self.table,
            "formula": f"{response} ~ {predictor}",
            "expect": numbers | {"coefficients": coefficients},
        }


def _generate_line_dataset(rng: random.Random, scenario: Scenario) -> _LineDataset:
    row_count, first_x = rng.choice([5, 6]), rng.randint(0, 3)
    x = list(range(first_x, first_x + row_count))
    # Errors that are orthogonal to 1 and x leave the fitted coefficients integers.
    errors: list[int] = [0]
    while (
        not any(errors)
        or sum(i * e for i, e in enumerate(errors)) != 0
        or not _distinguishes_mistakes(errors, 2)
    ):
        errors = _generate_errors(rng, row_count, sum_to_zero=True)
    intercept, slope = rng.randint(6, 20), rng.randint(2, 5)
    y = [intercept + slope * value + error for value, error in zip(x, errors, strict=True)]
    table = {scenario.predictor: x, scenario.response: y}
    return _LineDataset(
        intercept,
        slope,
        table,
        _compute_mse(errors),
        _compute_mse(errors) * row_count / (row_count - 2),
    )


def _generate_regression_exercise(rng: random.Random, scenario: Scenario) -> Exercise:
    line = _generate_line_dataset(rng, scenario)
    about = (
        f"Fit a straight line for {scenario.response} ({scenario.units}) on {scenario.predictor}."
    )
    case_keys = line.build_case_keys(about, residual_mse=line.residual_mse)
    questions = [Question("What is the residual MSE, the estimate of σ²?", "residual_mse")]
    return Exercise("Simple regression", case_keys, {"": line.table}, questions, ("residual_mse",))


def _generate_holdout_exercise(rng: random.Random, scenario: Scenario) -> Exercise:
    line, errors = _generate_line_dataset(rng, scenario), _generate_errors(rng, 4)
    while _compute_mse(errors) <= line.mse or _compute_mse(errors) == line.residual_mse:
        line, errors = _generate_line_dataset(rng, scenario), _generate_errors(rng, 4)
    x = sorted(rng.sample(range(1, 10), 4))
    y = [
        line.intercept + line.slope * x_value + error
        for x_value, error in zip(x, errors, strict=True)
    ]
    test = {scenario.predictor: x, scenario.response: y}
    about = (
        f"The line ŷ = {line.intercept} + {line.slope} × {scenario.predictor} predicts "
        f"{scenario.response}, in {scenario.units}. It was fitted to the training rows. "
        "The hold-out rows were kept back from the fit."
    )
    case_keys = line.build_case_keys(about, test_mse=_compute_mse(errors), mse=line.mse) | {
        "test": test
    }
    questions = [
        Question("What is the training MSE, the mean squared error on the training rows?", "mse"),
        Question("What is the hold-out MSE?", "test_mse"),
        _build_choice_question(
            "Which is the fairer guide to how the line will do on new data?",
            ["the training MSE", "the hold-out MSE"],
            "the hold-out MSE",
            "the line never saw the hold-out rows, just as it has not seen new data.",
            "The line was chosen to suit the training rows. Judge it on rows that it has not seen.",
        ),
    ]
    tables = {"Training rows": line.table, "Hold-out rows": test}
    return Exercise("Training against hold-out", case_keys, tables, questions, ("mse", "test_mse"))


def _generate_mse_definition_exercise(rng: random.Random, scenario: Scenario) -> Exercise:
    line = _generate_line_dataset(rng, scenario)
    n = len(line.table[scenario.response])
    mse_text = format_decimal(float(line.mse))
    residual_mse_text = format_decimal(float(line.residual_mse))
    tool_by_value = {
        mse_text: rng.choice(["scikit-learn's mean_squared_error", "R's mean(residuals(fit)^2)"]),
        residual_mse_text: rng.choice(["statsmodels' fit.mse_resid", "R's sigma(fit)^2"]),
    }
    printed_values = rng.sample(list(tool_by_value), 2)
    selected_value = rng.choice(list(tool_by_value))
    about = (
        f"Two students fit the same straight line for {scenario.response} ({scenario.units}) on "
        f"{scenario.predictor}. One's tool prints an “MSE” of {printed_values[0]}, and the other's "
        f"{printed_values[1]}. Neither has made a mistake."
    )
    divisor = "n" if selected_value == mse_text else "n − 2"
    questions = [
        _build_choice_question(
            "Which is the residual MSE, the estimate of σ²?",
            printed_values,
            residual_mse_text,
            f"it divides the SSE by n − 2 = {n - 2}, and the prediction MSE by n = {n}.",
            "Both divide the same SSE. Ask whether dividing by n − 2 gives more or less than by n.",
        ),
        _build_choice_question(
            f"Which does {tool_by_value[selected_value]} print?",
            printed_values,
            selected_value,
            f"{tool_by_value[selected_value]} divides the SSE by {divisor}.",
            f"It divides the SSE by {divisor}. Choose the number that comes of that.",
        ),
        Question("What is the SSE from which both came?", "sse"),
    ]
    case_keys = line.build_case_keys(
        about, residual_mse=line.residual_mse, mse=line.mse, sse=line.mse * n
    )
    solution_statistics = ("mse", "residual_mse", "sse")
    return Exercise(
        "Which MSE is which", case_keys, {"": line.table}, questions, solution_statistics
    )


_EXERCISE_GENERATORS = (
    _generate_scoring_exercise,
    _generate_comparison_exercise,
    _generate_constant_exercise,
    _generate_regression_exercise,
    _generate_holdout_exercise,
    _generate_mse_definition_exercise,
)


def generate_exercises(seed: int, count_per_kind: int) -> Iterator[Exercise]:
    """Yield `count_per_kind` exercises of each kind. The output is deterministic in `seed`."""
    rng = random.Random(seed)
    for number, generate in enumerate(
        (generate for generate in _EXERCISE_GENERATORS for _ in range(count_per_kind)), 1
    ):
        scenario = rng.choice(_SCENARIOS)
        exercise = generate(rng, scenario)
        exercise.case_keys.update(name=f"Exercise {number}: {exercise.kind}", units=scenario.units)
        yield exercise

"""The lesson steps that square the errors, sum them and compute their mean."""

from collections.abc import Iterable, Iterator

from harness.teaching import row_tables
from harness.teaching.document import (
    Block,
    FractionExpression,
    MseDefinition,
    PlotBlock,
    Section,
    TermDefinition,
    build_equation,
    build_result_equation,
)
from harness.teaching.formatting import format_decimal
from harness.teaching.lesson_fit import MSE_STATISTICS, LessonFit, LessonFits

TOOL_DEFINITIONS_TITLE = "What each tool calls MSE"


def build_mse_sections(
    fits: LessonFits, error_definition_suffix: str, *plots: PlotBlock
) -> Iterator[Section]:
    """Yield the three steps from the predictions of `fits` to their MSE.

    `error_definition_suffix` completes the sentence that defines an error. `plots` are added to the
    first step.
    """
    yield Section(
        "Find each error, and square it",
        [*_build_error_blocks(fits, error_definition_suffix), *plots],
    )
    yield Section("Add up the squares", list(_build_sum_blocks(fits)))
    divisor_name = "the sum of the weights" if fits[0].is_weighted else "the number of rows"
    yield Section(f"Divide by {divisor_name}", list(build_mse_blocks(fits)))


def _format_label_suffix(fit: LessonFit) -> str:
    return f" of {fit.title}" if fit.label else ""


def _build_error_blocks(fits: LessonFits, error_definition_suffix: str) -> Iterator[Block]:
    yield TermDefinition(
        "A row's ",
        "error",
        f" is its observed value y minus its predicted value ŷ{error_definition_suffix} "
        "Squaring stops errors of opposite sign from cancelling, and makes a large one count for "
        "more.",
    )
    if fits[0].is_weighted:
        yield TermDefinition("A row's ", "weight", " w says how much its squared error counts.")
    for fit in fits:
        if fit.label:
            yield TermDefinition("For ", fit.title, ":")
        yield from row_tables.build_row_loss_blocks(fit)


def build_sse_definition(fit: LessonFit, prefix: str = "The ", suffix: str = ".") -> TermDefinition:
    """Return the sentence that defines the SSE of `fit`, between `prefix` and `suffix`."""
    weight_clause = ", each times its weight," if fit.is_weighted else ""
    return TermDefinition(
        prefix, "sum of squared errors", f"{weight_clause} is called the SSE{suffix}"
    )


def _build_sum_blocks(fits: LessonFits) -> Iterator[Block]:
    yield build_sse_definition(fits[0])
    for fit in fits:
        yield build_equation(
            f"SSE{_format_label_suffix(fit)}",
            row_tables.format_sum(fit.row_losses),
            format_decimal(fit["sse"]),
        )
    yield PlotBlock("shares", fits)


def build_mse_blocks(fits: LessonFits) -> Iterator[Block]:
    """Yield the blocks that divide the SSE of each of `fits` to give its MSE."""
    first = fits[0]
    name, divisor = first.get_display_name("mse"), "sum of w" if first.is_weighted else "n"
    definition = "the SSE divided by n, the number of rows"
    if first.is_weighted:
        definition = "a weighted average: the SSE divided by the sum of the weights"
    name_explanations = {
        "prediction MSE": " A regression has a second MSE, so this one is the prediction MSE.",
        "training MSE": " The rows to which the model was fitted are its training rows, so this "
        "is the training MSE.",
    }
    yield TermDefinition(
        "The ", "mean squared error", f", or MSE, is {definition}.{name_explanations.get(name, '')}"
    )
    for fit in fits:
        quotient = FractionExpression(format_decimal(fit["sse"]), format_decimal(fit.weights.sum()))
        yield build_result_equation(
            name + _format_label_suffix(fit),
            FractionExpression("SSE", divisor),
            quotient,
            value=fit["mse"],
        )


def build_unit_blocks(fit: LessonFit, statistic_names: Iterable[str]) -> Iterator[Block]:
    """Yield blocks on the units of an MSE of `fit`, those of its root, and a change of unit.

    The MSE is the first defined one in `statistic_names`. If it is zero, the last block is omitted.
    """
    name = next(
        (
            n
            for n in statistic_names
            if n in MSE_STATISTICS and n not in fit.reference.undefined_reasons
        ),
        "mse",
    )
    root = fit.format_value("rmse", fit[name] ** 0.5)
    units_clause = "" if fit.units else ", in the units of y squared"
    statement = fit.describe_statistic(name)
    yield f"Squaring the errors squares their units too: {statement}{units_clause}."
    yield TermDefinition(
        "Its square root is back in the units of y, and is called the ",
        "residual standard error" if name == "residual_mse" else "root mean squared error",
        f"{'' if name == 'residual_mse' else ' (RMSE)'}. Here that is {root}.",
    )
    if fit[name]:
        yield (
            "In a unit 1,000 times smaller, every error would be 1,000 times larger, and "
            f"{fit.format_subject(name)} 1,000,000 times larger: "
            f"{format_decimal(fit[name] * 1e6)}. So compare MSEs only in the same units."
        )


def describe_variables(fit: LessonFit) -> str:
    """Return a clause that defines the variables in the tools' code for the MSE of `fit`."""
    weights = ", w the weights" * fit.is_weighted
    return f"y holds the observed values, y_hat the predictions{weights}"


def build_mse_definition(fit: LessonFit, lines: dict[str, str]) -> MseDefinition:
    """Return the definition of `mse` for `fit`, with scikit-learn's code added to `lines`."""
    sklearn = f"mean_squared_error(y, y_hat{', sample_weight=w' * fit.is_weighted})"
    name = fit.format_subject("mse").removeprefix("the ")
    divisor = "sum of w" if fit.is_weighted else "n"
    return MseDefinition(
        name, f"SSE / {divisor}", format_decimal(fit["mse"]), lines | {"scikit-learn": sklearn}
    )

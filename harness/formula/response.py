"""The response under a family: R's binomial response forms, and each family's valid range."""

from dataclasses import replace

import numpy as np

from harness.data.table import CategoricalColumn, Mask, NumericColumn
from harness.errors import InvalidInputError, SourceLocation
from harness.formula.frame import ModelFrame
from harness.formula.precision import apply_operation
from harness.models.families import Family


def with_binomial_response(frame: ModelFrame, location: SourceLocation) -> ModelFrame:
    """Return `frame` with the response as a proportion, and the weights multiplied by any trials.

    Raises `InvalidInputError` at `location` if a count is negative.
    """
    response = frame.variables[0]
    if isinstance(response, CategoricalColumn):
        response = NumericColumn((response.codes > 0).astype(float))
    if response.values.shape[1:] != (2,):
        if frame.weights is not None and response.values.ndim == 1:
            # R sets the response to 0 where the weight is 0, which affects the residuals.
            response = apply_operation(
                np.multiply, response, NumericColumn(np.sign(frame.weights.values))
            )
        return replace(frame, response=response)
    _reject_invalid_rows(
        frame,
        response.values.min(axis=1) < 0,
        "a count of successes or failures is negative",
        location,
    )
    trials = apply_operation(lambda counts: counts.sum(axis=1), response)
    is_empty = (trials.values == 0).astype(float)  # Such a row has weight zero.
    return replace(
        frame,
        response=apply_operation(
            lambda counts, total: counts[:, 0] / (total + is_empty), response, trials
        ),
        weights=trials
        if frame.weights is None
        else apply_operation(np.multiply, frame.weights, trials),
        trials=trials.values,
    )


def check_response_range(frame: ModelFrame, family: Family, location: SourceLocation) -> None:
    """Raise `InvalidInputError` for the first response in `frame` outside the range of `family`."""
    assert isinstance(frame.response, NumericColumn)
    y = frame.response.values.ravel()
    if family.is_binomial:
        is_invalid, valid_range = (y < 0) | (y > 1), "from 0 to 1"
    elif (family.var_power or 0) >= 2:
        is_invalid, valid_range = y <= 0, "above zero"
    else:
        is_invalid, valid_range = (y < 0) & (family.var_power != 0), "of zero or more"
    hint = "for counts, write cbind(successes, failures)" if family.is_binomial else ""
    value = y[is_invalid.argmax()]
    message = f"the {family.name} family needs a response {valid_range}, but it is {value:g}"
    _reject_invalid_rows(frame, is_invalid, message, location, hint)


def _reject_invalid_rows(
    frame: ModelFrame, is_invalid: Mask, message: str, location: SourceLocation, hint: str = ""
) -> None:
    if is_invalid.any():
        row, other_count = (
            frame.table.describe_row(frame.row_indices[is_invalid.argmax()]),
            is_invalid.sum() - 1,
        )
        raise InvalidInputError(
            f"{message} in {row}" + (f" (and {other_count:,} more)" if other_count else ""),
            hint or "fix the value, leave the row out with `subset`, or choose another family",
            location,
        )

"""The rows, regressors, instruments and fixed effects of a fit, by fixest's rules.

An effect is a vector of level codes, and never a matrix of dummy variables.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from harness.data.table import CategoricalColumn, Column, Contrasts, IntArray, Mask, NumericColumn
from harness.errors import InvalidInputError, quote_text
from harness.formula.design import Design, build_design
from harness.formula.fixest_terms import FixestTerms
from harness.formula.frame import (
    ModelFrame,
    build_training_frame,
    evaluate_subset,
    restrict_to_rows,
)
from harness.formula.response import check_response_range
from harness.formula.terms import Terms
from harness.formula.tree import FormulaError, Name
from harness.models.case import Model
from harness.models.kinds.fixed_effects import FixedEffectsSpec
from harness.statistics.quantity import deduplicate_names

_MAX_LOOKUP_RATIO = 4  # of the range of integer keys to their count, for coding without a sort


@dataclass(frozen=True, eq=False)
class FixedEffect:
    """One set of fixed effects.

    Attributes:
        name: Its text in the formula, such as `firm^year`.
        variables: The columns that it crosses, by name.
        codes: The level of each row, from 0. Every level has a row.
        level_count: The number of levels.
    """

    name: str
    variables: Mapping[str, Column]
    codes: IntArray
    level_count: int

    @staticmethod
    def from_variables(name: str, variables: Mapping[str, Column]) -> FixedEffect:
        """Return the effect with a level for each combination of `variables` that occurs."""
        codes = cross_codes([_encode_column(column) for column in variables.values()])
        return FixedEffect(name, variables, codes, int(codes.max()) + 1)

    def format_levels(self) -> tuple[str, ...]:
        """Return fixest's name for each level, which joins crossed values with `_`."""
        rows = np.empty(self.level_count, np.intp)
        rows[self.codes] = np.arange(len(self.codes))
        labels = (each.take(rows).to_categorical().to_strings() for each in self.variables.values())
        return deduplicate_names("_".join(map(str, each)) for each in zip(*labels, strict=True))


@dataclass(eq=False)
class FixedEffectsDesign(Design):
    """A design whose columns are any intercept, the endogenous regressors, and the others.

    Attributes:
        effects: The fixed effects.
        endogenous_names: The names of the endogenous columns, without `fit_`.
        instruments: The design of the excluded instruments, which may have no column.
        removed_rows: The indices in the table of the rows that the effects would fit perfectly.
    """

    effects: tuple[FixedEffect, ...]
    endogenous_names: tuple[str, ...]
    instruments: Design
    removed_rows: IntArray

    @property
    def endogenous_indices(self) -> IntArray:
        return np.arange(len(self.endogenous_names)) + self.has_intercept

    @property
    def exogenous_indices(self) -> IntArray:
        return np.delete(np.arange(len(self.names)), self.endogenous_indices)

    def list_effect_labels(self) -> tuple[str, ...]:
        """Return the name of each level of each effect, as in R's `unlist(fixef(fit))`."""
        return tuple(
            f"{each.name}.{level}" for each in self.effects for level in each.format_levels()
        )


def as_fixed_effects_design(design: Design) -> FixedEffectsDesign:
    """Return `design`, for code that handles only this kind. Raises `TypeError` for another."""
    if not isinstance(design, FixedEffectsDesign):
        raise TypeError("expected the design of a fixed_effects model")
    return design


def cross_codes(code_columns: Sequence[IntArray]) -> IntArray:
    """Return consecutive codes for the combinations of `code_columns`, whose values are >= 0."""
    codes = _renumber_keys(code_columns[0])
    for column in map(_renumber_keys, code_columns[1:]):
        codes = _renumber_keys(codes * (column.max() + 1) + column)
    return codes


def _renumber_keys(keys: IntArray) -> IntArray:
    if keys.max() > _MAX_LOOKUP_RATIO * len(keys):
        return np.unique(keys, return_inverse=True)[1]
    is_used = np.bincount(keys) > 0
    return keys if is_used.all() else (is_used.cumsum() - 1)[keys]


def _encode_column(column: Column) -> IntArray:
    """Return a key >= 0 for each row of `column`, in the order of its values."""
    if isinstance(column, CategoricalColumn):
        return column.codes
    with np.errstate(invalid="ignore"):
        integers = column.values.astype(np.int32)
    if np.array_equal(integers, column.values):
        return np.subtract(integers, integers.min(), dtype=np.intp)
    return np.unique(column.values, return_inverse=True)[1]


def build_fixed_effects_design(
    model: Model, terms: Terms, contrasts: Mapping[str, Contrasts]
) -> FixedEffectsDesign:
    """Return the design of `model`, with `contrasts` as in `build_design`.

    Raises `FormulaError` or `InvalidInputError` if fixest would reject `model`.
    """
    assert isinstance(terms, FixestTerms)
    spec = FixedEffectsSpec.narrow(model.spec)
    _check_covariance_options(model, spec, len(terms.effects))
    frame = _build_frame(model, terms)
    _check_variables(frame, terms)
    if spec.is_ivreg and frame.offsets:
        message = "ivreg's R² and tests are wrong with an offset"
        raise InvalidInputError(message, "subtract it from the response: I(y - o) ~ ...")
    if not spec.is_ivreg:
        frame = _drop_incomplete_rows(model, frame, terms)
    if spec.family:
        check_response_range(frame, spec.family, model.formula.location)
    if frame.weights is not None:
        frame = _drop_rows(frame, frame.weights.values == 0, "a weight of zero")
    effects = _build_effects(frame, terms)
    is_removed = _find_perfectly_fitted_rows(frame, effects, spec)
    removed_rows = frame.row_indices[is_removed]
    if len(removed_rows):
        description = "that the fixed effects fit perfectly, such as singletons"
        frame.notes.append(f"{_count_rows(is_removed)} removed {description}")
        hint = "check that each effect groups the rows"
        if len(terms.effects) > 1 and not terms.instruments.terms:
            hint += "; write ivreg's y ~ x + price | x + cost as y ~ x | price ~ cost"
        frame = _remove_rows(frame, is_removed, description, hint)
        effects = _build_effects(frame, terms)
    # fixest keeps the unused levels of a factor, whose columns are then collinear.
    variables = {
        name: column.drop_unused_levels()
        if isinstance(column, CategoricalColumn) and (spec.is_ivreg or not column.is_factor)
        else column
        for name, column in zip(terms.names, frame.variables, strict=True)
    }

    def build_part(part: Terms, *, keeps_intercept: bool = False) -> Design:
        part_frame = replace(frame, variables=[variables[name] for name in part.names])
        design = build_design(part_frame, part, contrasts)
        start = design.has_intercept and not keeps_intercept
        names, labels = design.names[start:], design.column_terms[start:]
        return Design(frame, names, labels, keeps_intercept, design.term_components)

    exogenous = build_part(terms.exogenous, keeps_intercept=terms.has_intercept)
    endogenous, start = build_part(terms.endogenous), terms.has_intercept
    names = (name if spec.is_ivreg else f"fit_{name}" for name in endogenous.names)
    return FixedEffectsDesign(
        frame,
        (*exogenous.names[:start], *names, *exogenous.names[start:]),
        exogenous.column_terms[:start] + endogenous.column_terms + exogenous.column_terms[start:],
        terms.has_intercept,
        endogenous.term_components + exogenous.term_components,
        effects,
        endogenous.names,
        build_part(terms.instruments),
        removed_rows,
    )


def _check_covariance_options(model: Model, spec: FixedEffectsSpec, effect_count: int) -> None:
    if model.vcov and model.vcov.type not in ("HC0", "HC1"):
        message = f"with fixed effects or instruments `vcov` is HC0 or HC1, not {model.vcov.type}"
        hint = "write HC1, or {type: HC1, cluster: firm}"
        raise InvalidInputError(message, hint, model.get_key_location("vcov"))
    for name in model.vcov.cluster if model.vcov else ():
        if "^" in name and name not in model.data.columns:
            message = (
                f"`cluster` takes columns of `data`, and cannot cross them as in {quote_text(name)}"
            )
            hint = "add a column with a label for each combination"
            raise InvalidInputError(message, hint, model.get_key_location("vcov"))
    omits_nested = model.vcov and model.vcov.cluster and spec.ssc["K.fixef"] == "nonnested"
    if spec.ssc["K.exact"] and effect_count > (1 if omits_nested else 2):
        raise InvalidInputError(
            "fixest's count under `K.exact` is not the rank with three or more effects, "
            "nor with two effects and clusters",
            "remove `K.exact`; with two effects and clusters, `K.fixef: full` also does",
            model.get_key_location("ssc"),
        )


def _build_frame(model: Model, terms: Terms) -> ModelFrame:
    """Return the frame of `model`. Unlike `lm`, fixest evaluates the formula after `subset`."""
    rows = evaluate_subset(model)
    if rows is None or FixedEffectsSpec.narrow(model.spec).is_ivreg:
        frame = build_training_frame(model, terms, drops_unused_levels=False)
    elif len(rows := rows[rows >= 0]):
        frame = build_training_frame(
            restrict_to_rows(model, rows), terms, drops_unused_levels=False
        )
        frame = replace(frame, table=model.data, row_indices=rows[frame.row_indices])
    if (rows is not None and not len(rows)) or not len(frame.row_indices):
        hint = "check `subset`, and look for a column or a term that is NA throughout"
        raise InvalidInputError("no complete rows are left in the data", hint)
    return frame


def _check_variables(frame: ModelFrame, terms: FixestTerms) -> None:
    response = frame.response
    if not (isinstance(response, NumericColumn) and response.values.ndim == 1):
        hint = 'for a logit, write I(y == "yes"), or a proportion with the trials as `weights`'
        message = "with fixed effects or instruments the response must be one column of numbers"
        raise FormulaError(message, hint, terms.variables[0].span)
    indices = [index for crossed in terms.effects.values() for index in crossed]
    for index in indices:
        if np.ndim(getattr(frame.variables[index], "values", 0)) > 1:
            span = terms.variables[index].span
            raise FormulaError("a matrix cannot be a fixed effect", "name one column", span)
    # Only two logical columns show that a | was written for "or".
    is_binary_operation = len(terms.variables) == 3 and len(terms.terms) == len(indices) == 1
    if is_binary_operation and isinstance(effect := terms.variables[indices[0]], Name):
        operands = [each for each in frame.variables[1:] if isinstance(each, NumericColumn)]
        hint = f'for a logical "or" write I({terms.names[1]} | {terms.names[2]})'
        if [each.kind for each in operands] == ["logical"] * 2:
            message = "a top-level | starts the fixed effects, but it joins two logical values here"
            hint += f", and for a fixed effect factor({terms.names[2]})"
            raise FormulaError(message, hint, effect.span)
        if [np.isin(each.values, (0, 1)).all() for each in operands] == [True] * 2:
            frame.notes.append(f"{terms.names[2]} is a fixed effect; {hint}")


def _build_effects(frame: ModelFrame, terms: FixestTerms) -> tuple[FixedEffect, ...]:
    return tuple(
        FixedEffect.from_variables(name, {terms.names[i]: frame.variables[i] for i in crossed})
        for name, crossed in terms.effects.items()
    )


def _find_perfectly_fitted_rows(
    frame: ModelFrame, effects: Sequence[FixedEffect], spec: FixedEffectsSpec
) -> Mask:
    """Return the rows that `fixef_rm` removes. Removing some can make others qualify."""
    assert isinstance(frame.response, NumericColumn)
    y, is_kept = frame.response.values, np.ones(len(frame.row_indices), bool)
    # Each level needs this many of these rows.
    requirements = [(2, is_kept.copy())] if spec.fixef_rm in ("perfect_fit", "singletons") else []
    if spec.family and spec.fixef_rm in ("perfect_fit", "infinite_coef"):
        requirements += [(1, y > 0), (1, y < 1)] if spec.family.is_binomial else [(1, y > 0)]
    kept_count = -1
    while kept_count != (kept_count := int(is_kept.sum())):
        for effect in effects:
            for min_count, rows in requirements:
                counts = np.bincount(effect.codes[rows & is_kept], minlength=effect.level_count)
                if counts.min() < min_count:
                    is_kept &= (counts >= min_count)[effect.codes]
    return ~is_kept


def _drop_incomplete_rows(model: Model, frame: ModelFrame, terms: FixestTerms) -> ModelFrame:
    """Return `frame` without the rows that fixest drops, where `lm` and sandwich raise errors."""
    for name in model.vcov.cluster if model.vcov else ():
        column = model.data.get_column(name, model.get_key_location("vcov"))
        is_missing = column.is_missing()[frame.row_indices]
        frame = _drop_rows(frame, is_missing, f"a missing value in the cluster {quote_text(name)}")
    # An infinite value of a fixed effect is a level.
    for name in (*terms.exogenous.names, *terms.endogenous.names, *terms.instruments.names):
        if isinstance(variable := frame.variables[terms.names.index(name)], NumericColumn):
            is_infinite = np.isinf(variable.values).reshape(len(frame.row_indices), -1).any(axis=1)
            frame = _drop_rows(frame, is_infinite, f"an infinite value of {quote_text(name)}")
    for index in range(len(frame.offsets)):
        frame = _drop_rows(frame, np.isinf(frame.offsets[index].values), "an infinite offset")
    return frame


def _drop_rows(frame: ModelFrame, is_dropped: Mask, reason: str) -> ModelFrame:
    if not is_dropped.any():
        return frame
    frame.notes.append(f"{_count_rows(is_dropped)} dropped for {reason}")
    return _remove_rows(frame, is_dropped, f"that have {reason}", "correct the values")


def _remove_rows(frame: ModelFrame, is_removed: Mask, description: str, hint: str) -> ModelFrame:
    if is_removed.all():
        raise InvalidInputError(f"no rows are left after removing those {description}", hint)
    rows = np.flatnonzero(~is_removed)
    variables = [column.take(rows) for column in frame.variables]
    return replace(
        frame,
        row_indices=frame.row_indices[rows],
        variables=variables,
        response=variables[0],
        weights=frame.weights and frame.weights.take(rows),
        offsets=[column.take(rows) for column in frame.offsets],
    )


def _count_rows(rows: Mask) -> str:
    count = int(rows.sum())
    return f"{count} row{'s' * (count != 1)}"

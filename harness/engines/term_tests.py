"""The two submodels that each row of an ANOVA table compares. R derives them independently.

For y ~ a * b, the row for a adds a to the intercept in type I, to the intercept and b in type II,
and to all the other columns in type III. The columns keep the coding of the full model.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from harness.data.table import Mask
from harness.formula.design import Design
from harness.formula.prepare import PreparedModel
from harness.models.case import Model
from harness.models.kinds.glm import GlmSpec
from harness.statistics.capabilities import Capability

INTERCEPT = "(Intercept)"
type TermSet = frozenset[str | None]  # labels, with None for the intercept


class TermTest(NamedTuple):
    """A term's label, and the terms of the submodels without it and with it."""

    label: str
    reduced_terms: TermSet
    full_terms: TermSet


def build_type1_tests(prepared: PreparedModel) -> list[TermTest]:
    """Return a test of each term of `prepared`, adjusted for the terms before it."""
    labels, intercept = prepared.terms.labels, [None] * prepared.design.has_intercept
    return [
        _build_test(label, frozenset([*intercept, *labels[: index + 1]]))
        for index, label in enumerate(labels)
    ]


def build_type2_tests(prepared: PreparedModel) -> list[TermTest]:
    """Return a test of each term of `prepared`, adjusted for the terms that do not contain it."""
    variables = dict(zip(prepared.terms.labels, map(set, prepared.terms.terms), strict=True))
    all_terms = frozenset(prepared.design.column_terms)
    return [
        _build_test(
            label, all_terms - {other for other in variables if variables[label] < variables[other]}
        )
        for label in variables
    ]


def build_type3_tests(prepared: PreparedModel) -> list[TermTest]:
    """Return a test of each term of `prepared`, adjusted for all other terms.

    In a table of sums of squares, car also tests the intercept.
    """
    all_terms = frozenset(prepared.design.column_terms)
    tests_intercept = Capability.SUMS_OF_SQUARES in prepared.model.spec.capabilities
    intercept = [None] * (prepared.design.has_intercept and tests_intercept)
    return [_build_test(term, all_terms) for term in [*intercept, *prepared.terms.labels]]


def _build_test(term: str | None, full_terms: TermSet) -> TermTest:
    return TermTest(term or INTERCEPT, full_terms - {term}, full_terms)


def build_column_mask(design: Design, terms: TermSet) -> Mask:
    """Return a mask of the columns of `design` that belong to `terms`."""
    return np.array([term in terms for term in design.column_terms], dtype=bool)


def select_terms(prepared: PreparedModel, terms: TermSet) -> Design:
    """Return the design of `prepared` with only the columns of `terms`."""
    design = prepared.design
    column_indices = np.flatnonzero(build_column_mask(design, terms))
    labelled_components = zip(prepared.terms.labels, design.term_components, strict=True)
    return replace(
        design,
        names=tuple(design.names[index] for index in column_indices),
        column_terms=tuple(design.column_terms[index] for index in column_indices),
        has_intercept=None in terms,
        term_components=[components for label, components in labelled_components if label in terms],
    )


def build_fixed_theta_model(model: Model, theta: float) -> Model:
    """Return the glm `model` as R refits it on fewer columns: no `start`, and `theta` fixed."""
    family = GlmSpec.narrow(model.spec).family
    if family.estimates_theta:
        family = (
            replace(family, name="poisson", var_power=1.0)
            if np.isinf(theta)
            else replace(family, theta=theta)
        )
    return replace(model, spec=GlmSpec(family))

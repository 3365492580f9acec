"""Rules for the ANOVA tables of types I, II and III."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial

from harness.diagnosis.lazy_values import build_substitution_rule, compute_reference_quantities
from harness.diagnosis.reference_fit import ReferenceFit
from harness.diagnosis.rule import DiagnosisRule
from harness.diagnosis.rules.refits import TREATMENT_DUMMIES_DESCRIPTION
from harness.formula.design import build_design
from harness.formula.prepare import PreparedModel
from harness.statistics.capabilities import Capability
from harness.statistics.quantity import Quantities

_TYPES = {
    "anova": ("type I", "each term after those before it"),
    "type2": ("type II", "each term after all that do not contain it"),
    "type3": ("type III", "each term after all the others"),
}

_CODINGS = {
    "treatment": "type III under treatment contrasts, which tests a term at the first levels",
    "sum": "type III under sum contrasts, which the case does not set under `factors`",
}


def get_anova_column_suffixes(fit: ReferenceFit) -> tuple[str, ...]:
    """Return the suffixes of the statistics in an ANOVA table of `fit`, such as `ss` and `f`."""
    return "deviance" if Capability.DEVIANCE in fit.kind.capabilities else "ss", "f", "p"


def generate_anova_type_rules(
    fit: ReferenceFit, table: str, columns: Sequence[str]
) -> Iterator[DiagnosisRule]:
    """Yield a rule for each other type of test in the `columns` of the ANOVA `table` of `fit`.

    A table and a column form the name of a statistic, such as `type2_ss`.
    """
    for other_table in (each for each in _TYPES if each != table):
        title, meaning = _TYPES[other_table]
        sources = {f"{table}_{column}": f"{other_table}_{column}" for column in columns}
        description = f"{title} tests ({meaning}) in place of {_TYPES[table][0]}"
        compute_quantities = partial(compute_reference_quantities, fit.prepared, sources.values())
        yield build_substitution_rule(fit, description, sources, compute_quantities)


def generate_type1_rules(fit: ReferenceFit) -> Iterator[DiagnosisRule]:
    """Yield rules that report another type of test for the type I table of `fit`."""
    return generate_anova_type_rules(fit, "anova", get_anova_column_suffixes(fit))


def generate_type2_rules(fit: ReferenceFit) -> Iterator[DiagnosisRule]:
    """Yield rules that report another type of test for the type II table of `fit`."""
    return generate_anova_type_rules(fit, "type2", get_anova_column_suffixes(fit))


def generate_type3_rules(fit: ReferenceFit) -> Iterator[DiagnosisRule]:
    """Yield rules that report another type of test for the type III table of `fit`."""
    return generate_anova_type_rules(fit, "type3", get_anova_column_suffixes(fit))


def generate_type3_contrast_rules(fit: ReferenceFit) -> Iterator[DiagnosisRule]:
    """Yield the type III tests of `fit` under other contrasts, on which only this type depends."""
    names = {f"type3_{column}": f"type3_{column}" for column in get_anova_column_suffixes(fit)}
    if any(part.coding is not None for parts in fit.design.term_components for part in parts):
        for coding, description in _CODINGS.items():
            compute_quantities = partial(_compute_with_contrasts, fit.prepared, coding, names)
            # A fit with treatment dummies has the same tests, so both rules share a topic.
            topic = TREATMENT_DUMMIES_DESCRIPTION if coding == "treatment" else ""
            yield replace(
                build_substitution_rule(fit, description, names, compute_quantities), topic=topic
            )


def _compute_with_contrasts(
    prepared: PreparedModel, coding: str, names: Collection[str]
) -> Quantities:
    contrasts = dict.fromkeys(prepared.terms.names, coding)
    design = build_design(prepared.design.frame, prepared.terms, contrasts)
    model = replace(prepared.model, spec=prepared.model.spec.drop_column_settings())
    return compute_reference_quantities(replace(prepared, model=model, design=design), names)

"""R's names and order for a model's coefficients and terms."""

import re

import numpy as np
import pandas as pd
import patsy

from harness.codegen.helpers import Fit, Model, Values


def term_columns(model: Model) -> Values:
    """The columns of each term, in R's order. patsy puts the factors first."""
    spec = getattr(model.data, "model_spec", None) or model.data.design_info
    written = patsy.ModelDesc.from_formula(model.formula).rhs_termlist
    terms = sorted(written, key=lambda term: len(term.factors))
    return {term: list(np.r_[spec.term_slices[term]]) for term in terms}


def r_name(fit: Fit, name: str) -> str:
    """R's name for a coefficient or a term, with any exceptions in fit.r_names."""
    exceptions = {"Intercept": "(Intercept)", **getattr(fit, "r_names", {})}
    if name in exceptions:
        return str(exceptions[name])
    name = re.sub(r"(?<=\))\[(\d+)\]", lambda match: str(int(match[1]) + 1), name)
    for patsy_name, replacement in getattr(fit, "r_names", {}).items():
        name = name.replace(patsy_name, replacement)
    name = re.sub(r"\.([LQC])(?:inear|uadratic|ubic)", r".\1", name.replace("T.True]", "TRUE]"))
    name = re.sub(r"(?<=[\w)])\[(?:T\.)?(.*?)\](?=:|$)|Q\('(.*?)'\)|np\.", r"\1\2", name)
    name = re.sub(r"\bC\((\w+), (?:'[^']*'|[^'()]|\([^()]*\))*\)", r"\1", name)
    return re.sub(r"\bC\(", "factor(", name).replace(" ** ", "^").replace("df=", "df = ")


def r_term(fit: Fit, term: Values) -> str:
    """R's name for a term, which may differ from that of its only coefficient."""
    return getattr(fit, "r_names", {}).get(f"term {term.name()}") or r_name(fit, term.name())


def by_coefficient(fit: Fit, columns: Values) -> Values:
    """A table with R's names and order, in which an aliased coefficient is missing."""
    table = pd.DataFrame(columns, index=fit.params.index)
    table[~fit.model.exog.any(axis=0)] = np.nan
    order = [column for each in term_columns(fit.model).values() for column in each]
    return table.iloc[order].rename(lambda name: r_name(fit, name))


def estimable_terms(fit: Fit) -> Values:
    """The columns of each term that are not aliased. A term with none is left out."""
    terms = term_columns(fit.model).items()
    kept = {term: [c for c in each if fit.model.exog[:, c].any()] for term, each in terms}
    return {term: columns for term, columns in kept.items() if columns}

"""The `formulaic` engine: `model_matrix` on the raw table, including its missing values."""

import keyword
import re

from harness.engines.external.problem import Problem
from harness.engines.libraries.adapter import StatisticValues, import_library, library_adapter
from harness.engines.libraries.limitations import KnownLimitation
from harness.errors import Unsupported

formulaic = import_library("formulaic")

# formulaic's grammar is R's, but the code within a term is Python.
_PYTHON_REPLACEMENTS = frozendict(
    {
        r"\^": "**",
        r"\b(as\.)?factor\(": "C(",
        r"\bTRUE\b": "True",
        r"\bFALSE\b": "False",
    }
)
# Calls that are valid in both languages, and then anything else that may be valid only in R.
_PORTABLE_CALL = re.compile(
    r"(?<![\w.])(?:(?:poly|bs)\(\w+, (?:df = |degree = )?\d+\)"
    r"|(?:I|factor|as\.factor|log|log2|log10|exp|scale)\()"
)
_R_ONLY_SYNTAX = re.compile(r"\w\(|[^\w\s~+*/^:()-]|::|\d[:L]")
_R_ONLY_CONTRAST = re.compile(r"\bC\((?:[^(),]|\([^()]*\))*, (?!contr\.\w+\))")


def _has_r_only_syntax(problem: Problem) -> bool:
    has_keyword = any(map(keyword.iskeyword, re.findall(r"\w+", problem.formula)))
    return has_keyword or bool(_R_ONLY_SYNTAX.search(_PORTABLE_CALL.sub(" ", problem.formula)))


_LIMITATIONS = (
    KnownLimitation(formulaic.errors.FormulaicError, "", _has_r_only_syntax),
    KnownLimitation(SyntaxError, "", _has_r_only_syntax),
)


@library_adapter(
    formulaic,
    families="all",
    unsupported_features=("weights", "offset", "subset"),
    limitations=_LIMITATIONS,
)
def fit(problem: Problem) -> StatisticValues:
    """Return the model matrix for `problem`. An R-only function, such as `ns`, is declined."""
    for term, column in zip(problem.terms, problem.X.to_numpy().T, strict=True):
        dtype = problem.raw.dtypes.get(term)
        if dtype == "category" and not dtype.ordered and not {*column} <= {0, 1}:
            raise Unsupported(f"the formula does not say how {term} is to be coded")
    if _R_ONLY_CONTRAST.search(problem.formula):
        raise Unsupported("formulaic takes a contrast only by its name, such as contr.sum")
    formula = problem.formula
    for r_pattern, replacement in _PYTHON_REPLACEMENTS.items():
        formula = re.sub(r_pattern, replacement, formula)
    return {"model_matrix": formulaic.model_matrix(formula, problem.raw, context={}).rhs}

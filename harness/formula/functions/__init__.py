"""The functions that a formula may call. Importing a module below registers its entries."""

from harness.formula.functions import bases, dates, elementwise, factors, summaries, vectors
from harness.formula.functions.registry import FUNCTIONS, FormulaFunction, find_function

__all__ = [
    "FUNCTIONS",
    "FormulaFunction",
    "bases",
    "dates",
    "elementwise",
    "factors",
    "find_function",
    "summaries",
    "vectors",
]

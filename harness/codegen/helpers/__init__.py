"""Functions that are copied into exported scripts and notebooks, where Python has none like R's.

`helper_library` copies their source without annotations. They must therefore run on Python 3.11 and
use nothing of this package but each other. Their docstrings and comments address the script's
reader.
"""

from typing import Any, TypeAlias

# statsmodels and patsy are untyped.
Fit: TypeAlias = Any
Model: TypeAlias = Any
Values: TypeAlias = Any  # a number, an array, a Series or a DataFrame

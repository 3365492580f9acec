"""Translates a formula and its data for statsmodels, and the resulting names back to R's."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
lazy import patsy
lazy import statsmodels.formula.api as smf

from harness.data.table import CategoricalColumn, Table
from harness.errors import Unsupported
from harness.formula.prepare import PreparedModel
from harness.formula.python_translation import (
    UntranslatableError,
    bind_call_arguments,
    format_patsy_factor,
    format_patsy_rhs,
    translate_to_patsy,
)
from harness.formula.terms import Terms
from harness.formula.tree import Call, Name, Node, Number


def to_default_dataframe(table: Table) -> pd.DataFrame:
    """Return `table` as `read_csv` would: text as strings, unless it is a declared factor."""
    columns = table.get_valid_columns().items()
    return table.to_pandas().astype(
        {n: object for n, c in columns if isinstance(c, CategoricalColumn) and not c.is_factor}
    )


class PatsyFormula:
    """The patsy formula for `terms`, without offsets.

    The constructor raises `Unsupported` for a term that patsy cannot express.
    """

    def __init__(self, terms: Terms, prepared: PreparedModel) -> None:
        self._r_names, codes_by_variable = {"Intercept": "(Intercept)"}, {}
        for index in terms.used_variable_indices:
            try:
                codes = codes_by_variable[index] = _translate_variable(
                    terms.variables[index], prepared
                )
            except UntranslatableError:
                raise Unsupported(f"patsy has no counterpart of {terms.names[index]}") from None
            for number, code in enumerate(codes, 1):
                normalized_code = patsy.EvalFactor(code).code
                self._r_names[normalized_code] = terms.names[index] + str(number) * (len(codes) > 1)
        self.text = (
            f"{' + '.join(codes_by_variable[0])} ~ {format_patsy_rhs(terms, codes_by_variable)}"
        )

    def build_model(self, function: str, data: pd.DataFrame, **options: Any) -> Any:
        """Return the model from `statsmodels.formula.api.<function>`, for `data` and `options`."""
        environment = patsy.EvalEnvironment([{"np": np, "pd": pd}])
        build = getattr(smf, function)
        return build(self.text, data, eval_env=environment, **options)

    def translate_to_r_names(self, values: Mapping[str, float]) -> dict[str, float]:
        """Return `values` with R's names: `x:gb` for `x:g[T.b]`, `g.L` for `C(g, Poly).Linear`."""
        alternatives = "|".join(map(re.escape, sorted(self._r_names, key=len, reverse=True)))
        pattern = re.compile(
            rf"(?:^|(?<=:))({alternatives})(?:\[(?:T\.)?(.*?)\]|(\.L(?=in)|\.Q|\.C(?=ub))[a-z]+)?(?=:|$)"
        )
        levels_by_factor: dict[str, list[str]] = {}
        translate_match = partial(self._translate_match, levels_by_factor)
        return {pattern.sub(translate_match, name): value for name, value in values.items()}

    def _translate_match(self, levels_by_factor: dict[str, list[str]], match: re.Match[str]) -> str:
        factor_code, level = match[1], match[2] or match[3] or ""
        if factor_code.endswith(("Sum)", "Helmert)")) and level.startswith(("S.", "H.")):
            order = levels_by_factor[factor_code] = list(
                dict.fromkeys([*levels_by_factor.get(factor_code, ()), level])
            )
            level = str(order.index(level) + 1)  # R numbers these columns.
        if factor_code.startswith("bs(") and level:
            level = str(int(level) + 1)
        level = {"True": "TRUE", "False": "FALSE"}.get(level, level)
        return self._r_names[factor_code] + re.sub(r"^(-?\d+)\.0$", r"\1", level)


def _translate_variable(node: Node, prepared: PreparedModel) -> list[str]:
    columns, contrasts = prepared.model.data.columns, prepared.model.contrasts
    if isinstance(node, Name) and node.name in contrasts:
        return [format_patsy_factor(translate_to_patsy(node, columns), str(contrasts[node.name]))]
    if isinstance(node, Call) and node.function == "cbind":
        return [translate_to_patsy(each.value, columns) for each in node.arguments]
    if not isinstance(node, Call) or node.function not in ("factor", "as.factor", "poly", "bs"):
        return [translate_to_patsy(node, columns)]
    arguments = bind_call_arguments(node)
    x = translate_to_patsy(arguments.pop("x"), columns)
    integer_arguments = {
        key: int(each.value) for key, each in arguments.items() if isinstance(each, Number)
    }
    if node.function.endswith("factor") and not arguments:
        return [format_patsy_factor(x)]
    if (
        node.function == "poly" and "degree" in integer_arguments
    ):  # patsy has no poly(): use raw powers.
        return [f"I({x} ** {power})" for power in range(1, integer_arguments["degree"] + 1)]
    if "df" in integer_arguments and arguments.keys() == integer_arguments.keys() <= {
        "df",
        "degree",
    }:
        return [f"bs({x}, {', '.join(f'{key}={size}' for key, size in integer_arguments.items())})"]
    raise UntranslatableError

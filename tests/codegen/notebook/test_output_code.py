"""A table in a notebook keeps a column that Python does not reproduce."""

import numpy as np
import pytest

from harness.casefile.reader import build_case
from harness.codegen.datasets import DatasetRegistry
from harness.codegen.notebook.output_code import generate_matched_statistic_code
from harness.codegen.registry import CODE_GENERATORS
from harness.formula.prepare import build_prepared_model
from harness.importer.tutorial import ValueMatch


@pytest.mark.parametrize(("factor", "is_masked"), [(1.0001, False), (2, True)])
def test_inexact_column_is_kept_with_a_comment(factor, is_masked):
    case = build_case({"formula": "y ~ x", "data": {"x": [1, 2, 3, 4], "y": [1, 3, 2, 5]}})
    model = case.models[""].with_statistics(["std_errors", "p_values"])
    generator = CODE_GENERATORS.get_handler(model.spec).create_statistic_generator(
        build_prepared_model(model), DatasetRegistry(set()), "data"
    )
    scope, tables = generator.fit.scope, []
    table = scope["coef_table"](scope["fit"])
    table["Pr(>|t|)"] *= factor
    scope.update(coef_table=lambda fit: table, print=tables.append)
    matches = [ValueMatch(None, "std_errors", transformation="table")]
    (code,) = generate_matched_statistic_code(generator, matches, "")
    exec(code.render(), scope)
    assert code.render().endswith("sixth digit in ['Pr(>|t|)']")
    assert [*tables[0]] == [*table]
    assert np.isnan(tables[0]["Pr(>|t|)"]).all() == is_masked

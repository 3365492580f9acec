"""The scripts that score existing predictions. They fit no model."""

from collections.abc import Iterator
from contextlib import suppress

from harness.codegen.datasets import DEFAULT_DATASET_NAME, Dataset, to_data_frame
from harness.codegen.fit_code import matches_reference
from harness.codegen.helper_library import create_scope, suppress_warnings
from harness.codegen.program import ProgramBuilder
from harness.codegen.r_data import RTableWriter
from harness.codegen.r_statistics import generate_print_statements
from harness.codegen.registry import CODE_GENERATORS, CodeGenerator
from harness.codegen.script_contents import (
    format_python_omission,
    format_table_title,
    format_value_label,
    select_printed_statistics,
)
from harness.codegen.statistic_code import ScoredRows
from harness.data.table import Column, NumericColumn
from harness.engines.native.engine import fit_native
from harness.formula.prepare import PreparedModel
from harness.models.kinds.predictions import PredictionsSpec
from harness.statistics.code_template import Code
from harness.statistics.definition import Axis
from harness.statistics.placeholders import FIT
from harness.statistics.quantity import ReferenceQuantity


class PredictionsCodeGenerator(CodeGenerator):
    """Evaluates the catalogue's templates on the observed and predicted columns."""

    def generate_python_lines(
        self, prepared: PreparedModel, program: ProgramBuilder
    ) -> Iterator[str]:
        model, columns = prepared.model, _build_columns(prepared)
        data_name = program.datasets.add(Dataset(model.label or DEFAULT_DATASET_NAME, columns))
        yield from (f"{name} = {data_name}[{name!r}]" for name in columns)
        rows = ScoredRows(Code("observed"), Code("predicted"), Code("weight" * (len(columns) > 2)))
        scope = create_scope() | {str(name): each for name, each in to_data_frame(columns).items()}
        quantities = fit_native(prepared).quantities
        for name, statistic in select_printed_statistics(model).items():
            template = rows.bind_template(statistic)
            code = "" if FIT in template else template.render()
            label = format_value_label(name, model)
            if not (code and _evaluates_to_reference(code, scope, quantities[name])):
                yield format_python_omission(quantities[name], has_code=bool(code))
            elif statistic.axis is Axis.NONE:
                yield f"print({label!r}, {code})"
            else:
                yield f"print({format_table_title([label])!r}, *({code}), sep='\\n')"

    def generate_r_lines(self, prepared: PreparedModel, tables: RTableWriter) -> Iterator[str]:
        model, columns = prepared.model, _build_columns(prepared)
        yield from tables.generate_dataset(Dataset("rows", columns), set())
        weights = "weight" if "weight" in columns else "rep(1, nrow(rows))"
        yield f"scored <- with(rows, list(y = observed, predicted = predicted, w = {weights}))"
        statistics = select_printed_statistics(model).values()
        yield from generate_print_statements(model, statistics, has_fit=False)
        yield ""


def _build_columns(prepared: PreparedModel) -> dict[str, Column]:
    """Return the observed values, the predictions and any weights of the complete rows."""
    design = prepared.design
    columns = {"observed": design.y, "predicted": design.offset, "weight": design.weights}
    return {name: NumericColumn(values) for name, values in columns.items() if values is not None}


def _evaluates_to_reference(
    code: str, scope: dict[str, object], reference: ReferenceQuantity
) -> bool:
    with suppress(Exception), suppress_warnings():  # Code that raises does not give R's value.
        return not reference.is_undefined and matches_reference(eval(code, scope), reference, 6)
    return False


CODE_GENERATORS.register(PredictionsSpec, PredictionsCodeGenerator())

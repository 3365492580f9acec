"""Translates a tutorial's statements: their fits, and the verified results that they print."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from harness.codegen.matrix_models import MatrixCodeGenerator, MatrixFitCode
from harness.codegen.notebook.assets import NotebookAssets
from harness.codegen.notebook.contrast_code import generate_contrast_code
from harness.codegen.notebook.expression_translator import ExpressionTranslator
from harness.codegen.notebook.output_code import (
    format_test_argument,
    generate_confusion_matrix_code,
    generate_derived_statistic_code,
    generate_matched_statistic_code,
    generate_wald_test_code,
    is_summary,
    is_translated,
)
from harness.codegen.notebook.plot_code import generate_plot_code, has_fit_plot_call
from harness.codegen.notebook.printed_numbers import PrintedNumbers
from harness.codegen.program import ProgramBuilder
from harness.codegen.registry import CODE_GENERATORS
from harness.codegen.statistic_code import StatisticCodeGenerator
from harness.data.r_formatting import NAME_PATTERN
from harness.errors import InvalidInputError, VerificationError
from harness.formula.prepare import build_prepared_model
from harness.importer.tutorial import ImportedFit, PrintedResult, Statement, Tutorial
from harness.models.case import Model
from harness.statistics.code_template import Code, Fragment

_MAX_MODELS = 40  # that one printed result may depend on
_COMPARISON_HEADING = re.compile(r"(?m)^\W*(Res\.Df|Resid\. Df|Model +theta)")
_PRECOMPUTED_NOTE = re.compile("as R computed|rotated")  # in the importer's notes on a case
_DATA_ARGUMENT = re.compile(rf"\bdata = ((?:\w+::)?)({NAME_PATTERN}(?:\[-?{NAME_PATTERN})?)")


@dataclass
class StatementTranslation:
    """The Python for one R statement."""

    lines: list[str] = field(default_factory=list)
    omissions: list[str] = field(default_factory=list)  # what is not translated, and why
    has_plot: bool = False
    is_whole: bool = False  # whether `lines`, which may be empty, give its value


class StatementTranslator:
    """Translates statements in order, so that each variable holds the same fit as it does in R."""

    def __init__(self, tutorial: Tutorial, assets: NotebookAssets) -> None:
        self.program = ProgramBuilder([fit.variable for fit in tutorial.fits if fit.variable])
        self.program.datasets.data_frames = assets.data_frames
        self._records = assets.statements
        self._fit_by_case: dict[Path, ImportedFit] = {}  # the latest of each, in fitting order
        self._fit_by_variable: dict[str, ImportedFit] = {}  # by R variable
        self._generators: dict[Path, StatisticCodeGenerator] = {}
        self._matrix_fits: dict[Path, MatrixFitCode] = {}
        self._expression_translator = ExpressionTranslator(
            self.program,
            self._fit_by_variable,
            lambda fit: (
                self._find_matrix_fit(path := fit.case_paths[0]) or self._get_generator(path)
            ),
        )

    def translate(self, statement: Statement) -> StatementTranslation:
        """Return the translation of `statement`, which must follow the previous one."""
        translation = StatementTranslation()
        for name in statement.assigned_variables:
            self._fit_by_variable.pop(name, None)
        for fit in statement.fits:
            for path in fit.case_paths:
                self._fit_by_case.pop(path, None)
                self._fit_by_case[path] = fit
        assigned = {f.variable: f for f in statement.fits if f.variable and f.status == "verified"}
        translation.is_whole = not all(map(self._has_fit_variable, assigned.values()))
        assigned = {name: fit for name, fit in assigned.items() if self._has_fit_variable(fit)}
        self._fit_by_variable |= assigned
        names = {self.program.to_python_name(variable): fit for variable, fit in assigned.items()}
        for name in names:
            self.program.fit_definitions.pop(name, None)
        try:
            printed, record = statement.printed_result, self._records.get(statement.id or 0)
            is_verified = not printed or printed.status not in ("partly", "r_only", "failed")
            lines = self._expression_translator.translate(
                statement, record if is_verified and not assigned else None
            )
            if lines is not None:
                translation.lines += lines
                translation.is_whole = True
            elif printed:
                self._translate_output(statement, printed, translation)
            for name, fit in names.items():
                if name not in self.program.fit_definitions:
                    path = fit.case_paths[0]
                    fit_code = self._find_matrix_fit(path) or self._get_generator(path).fit
                    self.program.ensure_fit_defined(fit_code, name, translation.lines)
            if has_fit_plot_call(statement.code) and not statement.error:
                self._translate_plot(statement, translation)
        except (VerificationError, InvalidInputError) as error:
            translation.omissions.append(f"a model, as {error.message}")
        return translation

    def _translate_plot(self, statement: Statement, translation: StatementTranslation) -> None:
        """Add the code for a plot of the only fit that `statement` makes or names."""
        variables = self._fit_by_variable.keys() & re.findall(NAME_PATTERN, statement.code)
        fits = {self._fit_by_variable[variable]: variable for variable in variables}
        fits = dict.fromkeys(statement.fits, "") or fits
        if len(fits) != 1:
            return
        ((fit, variable),) = fits.items()
        if fit.status == "verified" and not self._find_matrix_fit(fit.case_paths[0]):
            generator = self._get_generator(fit.case_paths[0])
            if code := generate_plot_code(generator, statement.code, variable):
                name = self.program.to_python_name(variable)
                translation.lines += self.program.generate_lines_with_fits(generator, name, [code])
                translation.has_plot = True

    def _has_fit_variable(self, fit: ImportedFit) -> bool:
        spec = self._get_model(fit.case_paths[0]).spec
        return (
            not CODE_GENERATORS.supports(type(spec))
            or CODE_GENERATORS.get_handler(spec).has_fit_variable
        )

    def _get_model(self, path: Path) -> Model:
        fit = self._fit_by_case[path]
        result = fit.results[fit.case_paths.index(path)]
        assert result.case is not None
        model = result.case.models[""]
        # A statement may use a statistic that R 4.6 redefines, and that the case does not request.
        r_result = result.fits[0].engine_results.get("r") if result.fits else None
        return model.with_r_version(r_result.version) if r_result else model

    def _find_matrix_fit(self, path: Path) -> MatrixFitCode | None:
        """Return the code for the case at `path`, if R fits its kind from a model matrix."""
        model = self._get_model(path)
        kind = CODE_GENERATORS.get_handler(model.spec)
        if isinstance(kind, MatrixCodeGenerator) and path not in self._matrix_fits:
            prepared = build_prepared_model(model)
            self._matrix_fits[path] = MatrixFitCode(kind, prepared, self.program.datasets)
        return self._matrix_fits.get(path)

    def _get_generator(self, path: Path) -> StatisticCodeGenerator:
        if path not in self._generators:
            fit = self._fit_by_case[path]
            model, data = self._get_model(path), _DATA_ARGUMENT.search(fit.call)
            generator = CODE_GENERATORS.get_handler(model.spec).create_statistic_generator(
                build_prepared_model(model), self.program.datasets, data[2] if data else "data"
            )
            notes = filter(_PRECOMPUTED_NOTE.search, fit.notes)
            generator.fit.notes += [f"Note that {note}." for note in notes]
            self._generators[path] = generator
        return self._generators[path]

    def _find_fit_names(self, statement: Statement, paths: set[Path]) -> dict[Path, str]:
        """Return the variable for the fit of each of `paths`, or "", in the statement's order."""
        identifiers = dict.fromkeys(re.findall(NAME_PATTERN, statement.code))
        is_loop = any(fit.variable in identifiers for fit in statement.fits)
        ordered_paths = [path for path in self._fit_by_case if path in paths]
        names = dict.fromkeys(ordered_paths if is_loop else (), "")
        for variable in [*identifiers, *self._fit_by_variable]:
            fit = self._fit_by_variable.get(variable)
            for path in fit.case_paths if fit else ():
                if path in paths and not names.get(path):
                    names[path] = self.program.to_python_name(variable)
        return names | {path: "" for path in ordered_paths if path not in names}

    def _translate_output(
        self, statement: Statement, printed: PrintedResult, translation: StatementTranslation
    ) -> None:
        case_paths = [match.case_path for match in printed.matches + printed.derived_from]
        names = self._find_fit_names(statement, set(filter(None, case_paths)))
        if len(names) > _MAX_MODELS or None in case_paths:
            count = "many" if None in case_paths else len(names)
            translation.omissions.append(f"a result that depends on {count} models")
            return
        if any(map(self._find_matrix_fit, names)):
            self._translate_path_output(printed, names, translation)
            return
        for path in [p for p in names if not self._has_fit_variable(self._fit_by_case[p])]:
            del names[path]
            model, sources = self._get_model(path), printed.matches + printed.derived_from
            translation.lines += CODE_GENERATORS.get_handler(model.spec).generate_result_lines(
                build_prepared_model(model),
                self.program,
                {match.statistic for match in sources if match.case_path == path},
            )
        if self._append_model_comparison(statement.output, names, translation.lines):
            return
        for path, name in names.items():
            generator = self._get_generator(path)
            if lines := self._generate_inference_code(statement, printed, generator):
                translation.lines += self.program.generate_lines_with_fits(generator, name, lines)
                return
        code = {path: list[Fragment]() for path in names}
        for path in names:
            generator = self._get_generator(path)
            matches = [match for match in printed.matches if match.case_path == path]
            code[path] += generate_matched_statistic_code(generator, matches, statement.output)
            if not (is_summary(matches) or all(is_translated(m, generator) for m in matches)):
                translation.omissions.append("the step from our statistics to some of its numbers")
        if printed.derived_from and not self._append_derived_code(statement, printed, code):
            prefix = "a part of the output, which is " * any(code.values())
            translation.omissions.append(f"{prefix}R's own arithmetic on verified statistics")
        has_several_fits = len({self._fit_by_case[path] for path in names if code[path]}) > 1
        for path in filter(code.get, names):
            generator = self._get_generator(path)
            label = [f"print({(names[path] or generator.fit.formula) + ':'!r})"] * has_several_fits
            translation.lines += self.program.generate_lines_with_fits(
                generator, names[path], [*label, *code[path]]
            )

    def _translate_path_output(
        self, printed: PrintedResult, names: dict[Path, str], translation: StatementTranslation
    ) -> None:
        """Print the whole of each statistic in `printed`, whose R code has no translation."""
        for match in printed.matches:
            if match.case_path and (fit := self._find_matrix_fit(match.case_path)):
                lines = translation.lines
                name = self.program.ensure_fit_defined(fit, names[match.case_path], lines)
                lines.append(fit.format_print_call(match.statistic, name))
        if printed.derived_from:
            translation.omissions.append("R's own arithmetic on verified statistics")

    def _append_derived_code(
        self, statement: Statement, printed: PrintedResult, code: dict[Path, list[Fragment]]
    ) -> bool:
        """Append code for the derived values to `code`, and return whether it gives them all."""
        output = statement.output
        matched = [
            self._get_generator(match.case_path).fit.reference.quantities[match.statistic]
            for match in printed.matches
            if match.case_path and match.case_path in code
        ]
        for path, lines in code.items():
            generator = self._get_generator(path)
            if new_lines := generate_derived_statistic_code(generator, printed, matched, output):
                lines += new_lines
                return True
            if new_lines := generate_confusion_matrix_code(generator, statement.code, output):
                lines += new_lines
                return not PrintedNumbers(output).values.size  # such as the rates that caret adds
        return False

    def _generate_inference_code(
        self, statement: Statement, printed: PrintedResult, generator: StatisticCodeGenerator
    ) -> list[Code]:
        """Return the code for the Wald test or the contrasts that `statement` prints, if any."""
        if printed.hypothesis:
            return generate_wald_test_code(generator, printed.hypothesis, statement.output)
        record, is_verified = self._records.get(statement.id or 0), printed.status != "partly"
        # An earlier statement may have made the table that this one prints.
        ancestor_ids = sorted(record.ancestor_ids if record else (), reverse=True)
        for source in filter(None, [record, *map(self._records.get, ancestor_ids)]):
            if source.contrasts and (
                code := generate_contrast_code(
                    generator, source.contrasts, statement.output, is_verified=is_verified
                )
            ):
                return code
        return []

    def _append_model_comparison(
        self, output: str, names: dict[Path, str], lines: list[str]
    ) -> bool:
        """If `output` is `anova` of several models, append its code to `lines` and return True."""
        if len(_COMPARISON_HEADING.findall(output)) != 1:
            return False
        paths = [path for line in output.splitlines() if (path := self._find_row_case(line, names))]
        if len(paths) < 2 or len(paths) < len(re.findall(r"(?m)^Model \d+:", output)):
            return False
        arguments: list[str] = []
        for path in paths:
            generator = self._get_generator(path)
            arguments.append(
                self.program.ensure_fit_defined(generator.fit, names[path], lines, arguments)
            )
        test = format_test_argument(generator, output)
        lines.append(f"print({generator.comparison_function}({', '.join(arguments)}{test}))")
        return True

    def _find_row_case(self, line: str, names: dict[Path, str]) -> Path | None:
        """Return the case whose degrees of freedom and deviance, or likelihood, are in `line`."""
        numbers = PrintedNumbers(line, has_counts=True)
        for path in names if len(numbers.values) > 2 else ():
            generator = self._get_generator(path)
            quantities, name = generator.fit.reference.quantities, generator.comparison_statistic
            expected = float(quantities[name]) * generator.comparison_scale
            is_df = numbers.values[:-1] == float(quantities["df_residual"])
            is_statistic = numbers.match_values(expected, 1e-6)[0][1:]
            if (is_df & is_statistic).any() and generator.find_verified_expression(name):
                return path
        return None

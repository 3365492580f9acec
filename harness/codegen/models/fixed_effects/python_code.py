"""The Python that calls `helpers.fixed_effects` on the rows and columns that R fits."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import combinations

import numpy as np

from harness.codegen.datasets import DEFAULT_DATASET_NAME, Dataset, DatasetRegistry, to_data_frame
from harness.codegen.fit_code import matches_reference
from harness.codegen.helper_library import create_scope, find_free_names, suppress_warnings
from harness.codegen.script_contents import format_python_omission, format_table_title
from harness.data.code_formatting import format_comment, format_wrapped_list
from harness.data.r_formatting import generate_unique_name
from harness.data.table import CategoricalColumn, Column, NumericColumn
from harness.engines.native.engine import fit_native
from harness.engines.small_sample import build_small_sample_rule
from harness.errors import VerificationError, format_list
from harness.formula.fixed_effects import as_fixed_effects_design
from harness.formula.prepare import PreparedModel
from harness.models.kinds.fixed_effects import FixedEffectsSpec
from harness.statistics.definition import Axis

_TABLE_COLUMNS = ("coefficients", "std_errors", "t_values", "p_values", "conf_low", "conf_high")
_INSTRUMENT_TESTS = ("first_stage_f", "wu_hausman", "wu_hausman_p", "sargan", "sargan_p")


class FixedEffectsCode:
    """The code for one fit. Its variables have the prefix `fe_`, to leave a notebook's alone."""

    def __init__(self, prepared: PreparedModel, datasets: DatasetRegistry) -> None:
        """Add the table of `prepared` to `datasets`."""
        self._prepared, self._reference = prepared, fit_native(prepared)
        design = self._design = as_fixed_effects_design(prepared.design)
        self._spec, self._columns = (
            FixedEffectsSpec.narrow(prepared.model.spec),
            dict[str, Column](),
        )
        self._kept_names = [name for name in design.names if name not in self._reference.aliased]
        for each in design.effects:
            self._add_column(each.name, CategoricalColumn(each.codes, each.format_levels()))
        self._x_keys = [
            self._add_column(name, NumericColumn(design.x[:, design.names.index(name)]))
            for name in self._kept_names
        ]
        pairs = zip(design.instruments.names, design.instruments.x.T, strict=True)
        self._z_keys = [self._add_column(name, NumericColumn(values)) for name, values in pairs]
        vectors = {"y": design.y, "weights": design.weights, "offset": design.offset}
        self._keys = {
            key: self._add_column(prepared.terms.names[0] if key == "y" else key, NumericColumn(x))
            for key, x in vectors.items()
            if x is not None
        }
        cluster_names = prepared.model.vcov.cluster if prepared.model.vcov else ()
        self._cluster_keys = list(
            map(self._add_cluster, cluster_names, prepared.clusters, strict=True)
        )
        self._table = datasets.add(Dataset(DEFAULT_DATASET_NAME, self._columns))

    def _add_column(self, name: str, column: Column) -> str:
        key = generate_unique_name(name, self._columns) if name in self._columns else name
        self._columns[key] = column
        return key

    def _add_cluster(self, name: str, column: CategoricalColumn) -> str:
        is_effect = any(effect.name == name for effect in self._design.effects)
        return name if is_effect else self._add_column(name, column)

    def _format_frame(self, keys: Iterable[str]) -> str:
        return format_wrapped_list(f"{self._table}[[", map(repr, keys), "]]", " " * 8)

    @property
    def _effects_code(self) -> str:
        return self._format_frame(effect.name for effect in self._design.effects)

    def _generate_fit_lines(self) -> Iterator[str]:
        design, family = self._design, self._spec.family
        vectors = {key: f"{self._table}[{name!r}]" for key, name in self._keys.items()}
        x = self._format_frame(self._x_keys)
        x += f".set_axis({self._kept_names}, axis=1)" * (self._x_keys != self._kept_names)
        arguments = [vectors.pop("y"), x, *([repr(family.name)] if family else [])]
        arguments += [f"effects={self._effects_code}"] * bool(design.effects)
        arguments += (f"{key}={code}" for key, code in vectors.items())
        if self._z_keys:
            arguments.append(f"endogenous={[design.names[i] for i in design.endogenous_indices]}")
            arguments.append(f"instruments={self._format_frame(self._z_keys)}")
        yield format_comment(
            f"The data has the rows and columns of {self._prepared.terms.expanded_formula}."
        )
        if self._reference.aliased:
            yield format_comment(
                f"It leaves out {format_list(self._reference.aliased)} as collinear."
            )
        yield from (
            f"fe_fit = {'feglm' if family else 'feols'}(",
            *(f"    {a}," for a in arguments),
            ")",
        )

    def _build_steps(self) -> dict[str, str]:
        """Return the statement that assigns each intermediate variable, in dependency order."""
        prepared, rank, row_count = self._prepared, len(self._kept_names), len(self._design.y)
        iid, robust = (
            build_small_sample_rule(prepared, rank, is_robust=each) for each in (False, True)
        )
        clusters = [f"{self._table}[{key!r}]" for key in self._cluster_keys]
        groups = [
            ", ".join(each)
            for size in range(bool(clusters), len(clusters) + 1)
            for each in combinations(clusters, size)
        ]
        terms = [
            f"({term.numerator} / {term.denominator}, [{group}])"
            for term, group in zip(robust.terms, groups, strict=True)
        ]
        terms += ["is_repaired=True"] * (len(terms) > 1 and not self._spec.is_ivreg)
        squares, level = row_count - 1 if self._spec.family else "fe_fit.ssr", prepared.model.level
        iid_df, df = ("np.inf" if self._spec.family else f"{r.test_df:g}" for r in (iid, robust))
        vcov = format_wrapped_list("sandwich_vcov(", ["fe_fit", *terms], ")", "    ")
        return {
            "fe_df": f"{float(self._reference.quantities['df_residual']):.0f}  # n - K",
            "fe_vcov": f"fe_fit.bread * {squares} / {iid.divisor}",
            "fe_table": f"coeftable(fe_fit, fe_vcov, df={iid_df}, level={level})",
            "fe_robust_vcov": f"{vcov}  # with R's small-sample factors",
            "fe_robust_table": f"coeftable(fe_fit, fe_robust_vcov, df={df})",
            "fe_tests": "instrument_tests(fe_fit, fe_df)",
            "fe_log_likelihood": self._format_log_likelihood(),
            "fe_r_squared": self._format_r_squared(),
        } | self._build_wald_steps(robust.test_df if prepared.model.vcov else iid.test_df)

    def _build_wald_steps(self, df: float) -> dict[str, str]:
        if (restrictions := self._prepared.restrictions) is None:
            return {}
        matrix = restrictions.matrix[:, np.isin(self._design.names, self._kept_names)]
        vcov = "fe_robust_vcov" if self._prepared.model.vcov else "fe_vcov"
        variances = f"fe_hypothesis @ {vcov} @ fe_hypothesis.T"
        return {
            "fe_hypothesis": f"np.array({matrix.tolist()})",
            "fe_gaps": f"fe_hypothesis @ fe_fit.coef - {restrictions.values.tolist()}",
            "fe_wald": f"fe_gaps @ np.linalg.solve({variances}, fe_gaps)",
            "fe_wald_df": f"{len(matrix)}, {df:g}",
        }

    def _format_log_likelihood(self) -> str:
        y = f"{self._table}[{self._keys['y']!r}]"
        if not (family := self._spec.family):
            return "stats.norm.logpdf(fe_fit.resid, 0, np.sqrt(np.mean(fe_fit.resid**2))).sum()"
        if family.is_binomial:
            counts = f"np.rint(fe_fit.w * {y}), np.rint(fe_fit.w)"
            return f"stats.binom.logpmf({counts}, fe_fit.fitted).sum()"
        return (
            f"fe_fit.w @ ({y} * np.log(fe_fit.fitted) - fe_fit.fitted - special.gammaln({y} + 1))"
        )

    def _format_r_squared(self) -> str:
        design, is_ivreg, row_count = self._design, self._spec.is_ivreg, len(self._design.y)
        squares = "fe_fit.ssr" if is_ivreg else "fe_fit.second_stage_ssr"
        if not (design.has_intercept or design.effects):
            if is_ivreg:
                return f"1 - {squares} / (fe_fit.w @ fe_fit.target**2)"
            squares += f" * {row_count} / {row_count - 1}"
        return f"1 - {squares} / np.cov(fe_fit.target, aweights=fe_fit.w, ddof=0) / fe_fit.w.sum()"

    def _build_values(self) -> dict[str, str]:
        """Return the expression for each statistic."""
        n, is_centered = len(self._design.y), self._design.has_intercept or not self._spec.is_ivreg
        x = self._format_frame(self._x_keys)
        family, endogenous = self._spec.family, list(self._design.endogenous_names)
        links = {"poisson": "np.log", "binomial": "special.logit"}
        totals = f"{links[family.name]}(fe_fit.fitted)" if family else "fe_fit.fitted"
        totals += f" - {self._table}[{self._keys['offset']!r}]" if "offset" in self._keys else ""
        values = {name: f"fe_table[{name!r}]" for name in _TABLE_COLUMNS}
        values |= {f"robust_{name}": f"fe_robust_table[{name!r}]" for name in _TABLE_COLUMNS[1:4]}
        values |= {name: f"fe_tests.{name}" for name in _INSTRUMENT_TESTS}
        return values | {
            "first_stage_f": f"pd.Series(fe_tests.first_stage_f, {endogenous})",
            "n": "len(fe_fit.resid)",
            "df_residual": "fe_df",
            "residuals": "pd.Series(fe_fit.resid)",
            "fitted": "pd.Series(fe_fit.fitted)",
            "deviance": "fe_fit.ssr",
            "sse": "fe_fit.w @ fe_fit.resid**2",
            "mse": "np.average(fe_fit.resid**2, weights=fe_fit.w)",
            "rmse": "np.average(fe_fit.resid**2, weights=fe_fit.w) ** 0.5",
            "residual_mse": "fe_fit.ssr / fe_df",
            "sigma": "np.sqrt(fe_fit.ssr / fe_df)",
            "r_squared": "fe_r_squared",
            "adj_r_squared": f"1 - (1 - fe_r_squared) * {n - is_centered} / fe_df",
            "within_r_squared": "1 - fe_fit.second_stage_ssr / (fe_fit.y @ fe_fit.y)",
            "log_likelihood": "fe_log_likelihood",
            "aic": f"2 * ({n} - fe_df) - 2 * fe_log_likelihood",
            "bic": f"np.log({n}) * ({n} - fe_df) - 2 * fe_log_likelihood",
            "fixed_effect_estimates": (
                f"fixef({totals} - {x} @ fe_fit.coef.to_numpy(), {self._effects_code})"
            ),
            "wald_chisq": "fe_wald",
            "wald_chisq_p": "stats.chi2.sf(fe_wald, fe_wald_df[0])",
            "wald_f": "fe_wald / fe_wald_df[0]",
            "wald_f_p": "stats.f.sf(fe_wald / fe_wald_df[0], *fe_wald_df)",
        }

    def generate_lines(self, names: Collection[str]) -> list[str]:
        """Return the lines that fit the model, and print those of `names` that have R's values.

        Raises:
            VerificationError: The code cannot fit the model.
        """
        lines, steps = list(self._generate_fit_lines()), self._build_steps()
        scope = create_scope() | {self._table: to_data_frame(self._columns)}
        with suppress_warnings():
            try:
                exec("\n".join(lines), scope)
            except (ArithmeticError, ValueError) as error:
                raise VerificationError("NumPy cannot fit this model", "use --to r") from error
            for variable, code in steps.items():
                with suppress(Exception):  # Then no value that needs it is printed.
                    exec(f"{variable} = {code}", scope)
        values, prints, tables = self._build_values(), list[str](), dict[str, list[str]]()
        for name, reference in self._reference.quantities.items():
            if name not in names:
                continue
            code, is_exact = values.get(name, ""), False
            with suppress(Exception), suppress_warnings():  # Code that raises is not R's value.
                actual = eval(code, scope)
                actual = actual.reindex(reference.labels) if reference.labels else actual
                is_exact = matches_reference(
                    np.where(reference.undefined_mask, 0, actual), reference, 6
                )
            if reference.is_undefined or not is_exact:
                prints.append(format_python_omission(reference, has_code=bool(code)))
            elif reference.statistic.axis is Axis.NONE:
                prints.append(f"print({name!r}, {code})")
            else:
                tables.setdefault(code.partition("[")[0] if "_table[" in code else code, []).append(
                    name
                )
        for code, columns in reversed(tables.items()):
            keys = [name.removeprefix("robust_") for name in columns]
            table = f"{code}[{keys}]" if code in steps else f"{code}.to_frame({keys[0]!r})"
            table += ".add_prefix('robust_')" * (keys != columns)
            prints.insert(
                0, f"print({format_table_title(columns)!r}, {table}.to_string(), sep='\\n')"
            )
        required = set(find_free_names("\n".join(prints)))
        for variable, code in reversed(steps.items()):
            if variable in required:
                required |= find_free_names(code)
                prints.insert(0, f"{variable} = {code}")
        return lines + prints

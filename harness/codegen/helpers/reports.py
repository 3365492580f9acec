"""The tables that R's packages derive from a fit: contrasts, model selection and broom's."""

import re
from functools import cache

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import stats

from harness.codegen.helpers import Fit, Values
from harness.codegen.helpers.diagnostics import influence, weighted
from harness.codegen.helpers.fitting import is_glm, refit
from harness.codegen.helpers.names import by_coefficient, r_term, term_columns
from harness.codegen.helpers.summaries import (
    aic,
    coef,
    coef_table,
    confint,
    log_lik,
    null_deviance,
    profile_confint,
    vcov,
)


@cache
def tukey_quantile(level: float, mean_count: float, df: float) -> Values:
    """R's qtukey(), which is slow in SciPy."""
    return stats.studentized_range.ppf(level, mean_count, df)


def contrast_table(
    fit: Fit,
    weights: Values,
    level: float = 0.95,
    offset: Values = 0,
    null: Values = 0,
    adjust: str = "",
    inverse: Values = None,
) -> Values:
    """Weighted sums of the coefficients, as in emmeans, multcomp::glht() and TukeyHSD().

    `adjust` is "tukey", if the rows are all pairs of some means, or "sidak", or a method of R's
    p.adjust(). `inverse` transforms the estimates back from the link's scale.
    """
    matrix = pd.DataFrame(weights.values(), list(weights)).fillna(0)
    names, count = matrix.columns, len(matrix)
    estimate = matrix @ coef(fit)[names] + offset
    error = np.sqrt((matrix @ vcov(fit).loc[names, names] * matrix).sum(axis=1))
    df, ratio = fit.df_resid if fit.use_t else np.inf, (estimate - null) / error
    p_values, alpha = 2 * stats.t.sf(abs(ratio), df), 1 - level
    if adjust not in ("", "tukey"):
        methods = {"hochberg": "simes-hochberg", "BH": "fdr_bh", "BY": "fdr_by"}
        p_values = sm.stats.multipletests(p_values, method=methods.get(adjust, adjust))[1]
        alpha = 1 - level ** (1 / count) if adjust == "sidak" else alpha / count
    margin = stats.t.isf(alpha / 2, df) * error
    if adjust == "tukey":
        mean_count = (1 + np.sqrt(1 + 8 * count)) / 2
        p_values = stats.studentized_range.sf(abs(ratio) * 2**0.5, mean_count, df)
        margin = tukey_quantile(level, mean_count, df) / 2**0.5 * error
    lower, upper = estimate - margin, estimate + margin
    if inverse:
        error = error * abs(inverse(estimate + 1e-5) - inverse(estimate - 1e-5)) / 2e-5
        estimate, lower, upper = map(inverse, (estimate, lower, upper))
    columns = {"estimate": estimate, "SE": error, "df": df, "lower": lower, "upper": upper}
    return pd.DataFrame(columns | {"statistic": ratio, "p.value": p_values}, matrix.index)


def f_statistic(fit: Fit) -> Values:
    """R's summary()$fstatistic."""
    return pd.Series({"value": fit.fvalue, "numdf": fit.df_model, "dendf": fit.df_resid})


def model_matrix(fit: Fit) -> Values:
    """R's model.matrix(), with R's names and order."""
    return by_coefficient(fit, fit.model.exog.T).T


def criterion_table(fits: Values, name: str = "AIC") -> Values:
    """R's AIC() or BIC() of several fits, which are given by name."""
    rows = [
        (log_lik(fit)[1], aic(fit, 2 if name == "AIC" else np.log(fit.nobs)))
        for fit in fits.values()
    ]
    return pd.DataFrame(rows, list(fits), ["df", name])


def score_terms(fit: Fit, terms: Values, k: float = 2) -> Values:
    """The rank, deviance and extractAIC() of the model that has only some of the fit's terms."""
    columns = [c for term, each in term_columns(fit.model).items() if term in terms for c in each]
    deviance, rank = refit(fit, fit.model.exog[:, columns])
    if is_glm(fit):
        return rank, deviance, aic(fit, 0) + (deviance - fit.deviance) / fit.scale + k * rank
    return rank, deviance, fit.nobs * np.log(deviance / fit.nobs) + k * rank


def extract_aic(fit: Fit, k: float = 2) -> Values:
    """R's extractAIC(), whose value for an lm lacks the constant of AIC()."""
    return np.array(score_terms(fit, term_columns(fit.model), k))[[0, 2]]


def compare_neighbors(fit: Fit, terms: Values, k: float, may_add: bool = False) -> Values:
    """The models that differ from `terms` by one term, and respect marginality, by that term."""
    rank, deviance, score = score_terms(fit, terms, k)
    rows = {None: (np.nan, np.nan, deviance, score)}
    for term in term_columns(fit.model):
        is_needed = any({*term.factors} < {*other.factors} for other in terms)
        is_early = any(
            {*other.factors} < {*term.factors} for other in {*term_columns(fit.model)} - terms
        )
        if term.factors and (not is_needed if term in terms else may_add and not is_early):
            new_rank, new_deviance, new_score = score_terms(fit, terms ^ {term}, k)
            rows[term] = abs(new_rank - rank), abs(new_deviance - deviance), new_deviance, new_score
    names = ["LRT", "Deviance"] if is_glm(fit) else ["Sum of Sq", "RSS"]
    return pd.DataFrame(rows.values(), np.array([*rows], object), ["Df", *names, "AIC"])


def drop1(fit: Fit, test: str = "", k: float = 2) -> Values:
    """R's drop1(), with the test "F", "Chisq" or none."""
    table = compare_neighbors(fit, {*term_columns(fit.model)}, k)
    df, gain, deviance = table["Df"], table.iloc[:, 1], table.iloc[0, 2]
    if test == "F":
        table["F value"] = gain / df / (deviance / fit.df_resid)
        table["Pr(>F)"] = stats.f.sf(table["F value"], df, fit.df_resid)
    elif test:
        chisq = gain / fit.scale if is_glm(fit) else fit.nobs * np.log1p(gain / deviance)
        table["Pr(>Chi)"] = stats.chi2.sf(chisq, df)
        if is_glm(fit) and fit.use_t:
            table["scaled dev."] = chisq
    if is_glm(fit) and fit.use_t and type(fit.family).__name__ in ("Binomial", "Poisson"):
        del table["AIC"]  # A quasi-likelihood has none.
    return table.rename(lambda term: r_term(fit, term) if term else "<none>")


def step(fit: Fit, direction: str = "backward", k: float = 2) -> Values:
    """The tables of R's step() from the full model, and the coefficients that it ends with."""
    terms, tables = {*term_columns(fit.model)}, {}
    for number in range(1, 1000):
        table = compare_neighbors(fit, terms, k, direction == "both").sort_values("AIC")
        tables[f"step {number}"] = table.set_axis(
            [f"{'+-'[t in terms]} {r_term(fit, t)}" if t else "<none>" for t in table.index]
        )
        if not table.index[0]:
            break
        terms ^= {table.index[0]}
    columns = [c for term, each in term_columns(fit.model).items() if term in terms for c in each]
    model, estimates = fit.model, np.full(len(fit.params), np.nan)
    x = model.exog[:, columns]
    if is_glm(fit):
        chosen = sm.GLM(model.endog, x, fit.family, model.offset, var_weights=model.var_weights)
    else:
        chosen = sm.WLS(model.endog, x, model.weights)
    estimates[columns] = chosen.fit().params
    return tables | {"coefficients": by_coefficient(fit, {"": estimates})[""].dropna()}


def outlier_test(fit: Fit) -> Values:
    """car::outlierTest(): the rows that are significant after Bonferroni, or else the largest."""
    residuals = influence(fit)["rstudent"].dropna().sort_values(key=abs, ascending=False)
    p_values = 2 * stats.t.sf(abs(residuals), np.inf if is_glm(fit) else fit.df_resid - 1)
    adjusted = len(residuals) * p_values
    table = pd.DataFrame({"rstudent": residuals, "p-value": p_values, "Bonferroni p": adjusted})
    return table.head(np.clip(np.sum(adjusted <= 0.05), 1, 10))


def ncv_test(fit: Fit) -> Values:
    """car::ncvTest(), against the fitted values."""
    squares = weighted(fit)[1] ** 2
    chisq = sm.OLS(squares / squares.mean(), sm.add_constant(fit.fittedvalues)).fit().ess / 2
    return pd.Series({"Chisquare": chisq, "Df": 1, "p": stats.chi2.sf(chisq, 1)})


def tidy(
    fit: Fit, conf_int: bool = False, level: float = 0.95, exponentiate: bool = False
) -> Values:
    """broom::tidy()."""
    table = coef_table(fit).set_axis(["estimate", "std.error", "statistic", "p.value"], axis=1)
    if conf_int:
        table[["conf.low", "conf.high"]] = (profile_confint if is_glm(fit) else confint)(fit, level)
    if exponentiate:
        names = table.columns.intersection(["estimate", "conf.low", "conf.high"])
        table[names] = np.exp(table[names])
    return table.reset_index(names="term")


def glance(fit: Fit) -> Values:
    """broom::glance()."""
    if is_glm(fit):
        row = {"null.deviance": null_deviance(fit), "df.null": fit.df_resid + fit.df_model}
    else:
        row = {"r.squared": fit.rsquared, "adj.r.squared": fit.rsquared_adj}
        row |= {"sigma": fit.scale**0.5, "statistic": fit.fvalue, "p.value": fit.f_pvalue}
        row["df"] = fit.df_model
    row |= {"logLik": log_lik(fit)[0], "AIC": aic(fit), "BIC": aic(fit, np.log(fit.nobs))}
    row["deviance"] = fit.deviance if is_glm(fit) else fit.ssr
    return pd.DataFrame([row | {"df.residual": fit.df_resid, "nobs": fit.nobs}])


def augment(fit: Fit, scale: str = "link") -> Values:
    """broom::augment(): the columns that the formula names, then the diagnostics of each row."""
    rows, measures = fit.model.data.frame.loc[fit.fittedvalues.index], influence(fit)
    positions: Values = {
        name: re.search(rf"\b{re.escape(name)}\b", fit.model.formula) for name in rows
    }
    names = sorted(filter(positions.get, rows), key=lambda name: positions[name].start())
    fitted, residuals = fit.fittedvalues, fit.resid_deviance if is_glm(fit) else fit.resid
    if is_glm(fit) and scale == "link":
        fitted = fitted.transform(fit.family.link)
    reductions = measures["rstandard"] ** 2 * fit.scale
    squares = np.sum(reductions * (1 - measures["hat"])) - reductions
    columns = {".fitted": fitted, ".resid": residuals, ".hat": measures["hat"]}
    columns[".sigma"] = np.sqrt(squares / (fit.df_resid - 1))
    columns |= {".cooksd": measures["cook.d"], ".std.resid": measures["rstandard"]}
    return rows[["row_name"] * ("row_name" in rows) + names].assign(**columns)

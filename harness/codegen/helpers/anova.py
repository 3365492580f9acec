"""R's tables of tests for terms and for nested models."""

import numpy as np
import pandas as pd
from scipy import stats

from harness.codegen.helpers import Fit, Values
from harness.codegen.helpers.fitting import is_glm, refit
from harness.codegen.helpers.names import estimable_terms, r_term, term_columns


def f_or_chi_squared(fit: Fit, df: Values, gain: Values, use_f: bool) -> Values:
    """The columns that test a fall in deviance against this fit's dispersion."""
    df = df.where((df != 0) & ~(gain * df < -1e-9 * fit.scale))  # no test of a worse fit
    if not use_f:
        return {"Pr(>Chi)": stats.chi2.sf(gain * np.sign(df) / fit.scale, abs(df))}
    f = gain / df / fit.scale
    known = fit.df_resid if fit.use_t else 1e12  # A fixed dispersion is known exactly.
    return {"F value": f, "Pr(>F)": stats.f.sf(f, abs(df), known)}


def term_table(fit: Fit, comparisons: Values, use_f: bool) -> Values:
    """Test each term, given the columns without it and with it."""
    rows = {}
    for term, pair in comparisons.items():
        (before, fewer), (after, more) = (refit(fit, fit.model.exog[:, each]) for each in pair)
        rows[r_term(fit, term)] = more - fewer, before - after
    gain = "Deviance" if is_glm(fit) else "Sum Sq"
    table = pd.DataFrame(rows.values(), list(rows), ["Df", gain], dtype=float)
    table = table.assign(**f_or_chi_squared(fit, table["Df"], table[gain], use_f))
    if not is_glm(fit):
        table.loc["Residuals", ["Df", gain]] = fit.df_resid, fit.ssr
    return table


def anova(fit: Fit, test: str = "") -> Values:
    """R's anova(), which adds the terms in the formula's order. anova_lm() uses patsy's."""
    comparisons, earlier = {}, np.zeros(0, int)
    for term, columns in (term_columns(fit.model) if is_glm(fit) else estimable_terms(fit)).items():
        if term.factors:
            comparisons[term] = earlier, np.r_[earlier, columns]
        earlier = np.r_[earlier, columns]
    table = term_table(fit, comparisons, test == "F" if test else fit.use_t)
    if is_glm(fit) and not comparisons:
        return pd.DataFrame({"Resid. Df": fit.df_resid, "Resid. Dev": fit.deviance}, ["NULL"])
    if is_glm(fit):
        table.insert(2, "Resid. Dev", fit.deviance + table["Deviance"][::-1].cumsum())
        table.insert(2, "Resid. Df", fit.df_resid + table["Df"][::-1].cumsum())
        null = table[["Resid. Df", "Resid. Dev"]].head(1).set_axis(["NULL"])
        table[null.columns] -= table[["Df", "Deviance"]].to_numpy()
        return pd.concat([null, table])[table.columns]
    table.insert(2, "Mean Sq", table["Sum Sq"] / table["Df"])
    return table


def car_anova(fit: Fit, kind: int = 2) -> Values:
    """car::Anova(). Type II leaves out the interactions that contain a term; type III does not."""
    terms, comparisons = term_columns(fit.model), {}
    for term, columns in terms.items():
        left_out = [t for t in terms if t == term or (kind == 2 and {*term.factors} < {*t.factors})]
        others = [column for t in terms if t not in left_out for column in terms[t]]
        if term.factors or (kind == 3 and not is_glm(fit)):
            comparisons[term] = others, others + columns
    table = term_table(fit, comparisons, not is_glm(fit))
    if not is_glm(fit):
        return table[["Sum Sq", "Df", "F value", "Pr(>F)"]]
    table.insert(0, "LR Chisq", table.pop("Deviance") / fit.scale)
    if fit.use_t:
        table["F value"] = table["LR Chisq"] / table["Df"]
    return table.rename(columns={"Pr(>Chi)": "Pr(>Chisq)"})


def compare(*fits: Fit, test: str = "") -> Values:
    """R's anova() of nested models, by "F" or "Chisq", with the largest model's dispersion."""
    largest = min(fits, key=lambda fit: fit.df_resid)
    names = ["Resid. Df", "Resid. Dev"] if is_glm(largest) else ["Res.Df", "RSS"]
    gain = "Deviance" if is_glm(largest) else "Sum of Sq"
    rows = [(fit.df_resid, fit.deviance if is_glm(fit) else fit.ssr) for fit in fits]
    table = pd.DataFrame(rows, range(1, len(fits) + 1), names)
    table[["Df", gain]] = -table.diff()
    use_f = test == "F" if test else largest.use_t
    tests = f_or_chi_squared(largest, table["Df"], table[gain], use_f)
    return table.assign(**tests).rename(columns={"F value": "F"})


def compare_likelihoods(*fits: Fit) -> Values:
    """R's anova() of glm.nb() fits, smallest first. Each has its own theta and deviance."""
    rows = [(fit.theta, fit.df_resid, 2 * fit.llf) for fit in fits]
    rows.sort(key=lambda row: -row[1])
    table = pd.DataFrame(rows, range(1, len(fits) + 1), ["theta", "Resid. df", "2 x log-lik."])
    table["df"], table["LR stat."] = -table["Resid. df"].diff(), table["2 x log-lik."].diff()
    return table.assign(**{"Pr(Chi)": stats.chi2.sf(table["LR stat."], table["df"])})


def vif(fit: Fit) -> Values:
    """car::vif(): one value for each term. statsmodels' has one for each column."""
    terms = {term: columns for term, columns in estimable_terms(fit).items() if term.factors}
    cov = fit.cov_params().to_numpy()

    def log_det(columns: Values) -> Values:
        return np.linalg.slogdet(cov[np.ix_(columns, columns)])[1]

    every, rows = [column for columns in terms.values() for column in columns], {}
    for term, columns in terms.items():
        others = [column for column in every if column not in columns]
        gvif = np.exp(log_det(columns) + log_det(others) - log_det(every))
        rows[r_term(fit, term)] = gvif, len(columns), gvif ** (0.5 / len(columns))
    return pd.DataFrame(rows.values(), list(rows), ["GVIF", "Df", "GVIF^(1/(2*Df))"])

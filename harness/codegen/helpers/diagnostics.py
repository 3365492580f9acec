"""Influence, robust covariances and tests of the residuals."""

from itertools import combinations

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy import stats

from harness.codegen.helpers import Fit, Values
from harness.codegen.helpers.fitting import independent, is_glm, prior_weights


def weighted(fit: Fit) -> Values:
    """The matrix and the residuals of the fit as an unweighted least-squares problem."""
    if not is_glm(fit):
        return fit.model.wexog, np.asarray(fit.wresid)
    root = np.sqrt(fit.model.var_weights * fit.family.weights(fit.mu))
    return fit.model.exog * np.c_[root], np.asarray(fit.resid_working) * root


def hatvalues(fit: Fit) -> Values:
    """R's hatvalues(). statsmodels' get_influence() mishandles weights and some links."""
    x = weighted(fit)[0]
    hat = np.sum(np.linalg.qr(x[:, x.any(axis=0)]).Q ** 2, axis=1)
    return pd.Series(hat, fit.fittedvalues.index)


def influence(fit: Fit) -> Values:
    """R's measures of each row's influence. A row of leverage 1 has none."""
    hat, working = hatvalues(fit), weighted(fit)[1]
    slack = (1 - hat).where(hat < 1 - 1e-12)
    residuals = np.asarray(fit.resid_deviance) if is_glm(fit) else working
    if uses_pearson := hasattr(fit, "pearson_influence"):
        residuals = np.copysign(working, residuals)
    sigma = np.sqrt((np.sum(residuals**2) - residuals**2 / slack) / (fit.df_resid - 1))
    deleted = np.sign(residuals) * np.sqrt(residuals**2 + hat * working**2 / slack)
    is_fixed = is_glm(fit) and not fit.use_t and not hasattr(fit, "theta")
    shift = (working if uses_pearson else residuals) * np.sqrt(hat) / slack
    columns = {
        "hat": hat,
        "rstandard": residuals / np.sqrt(fit.scale * slack),
        "rstudent": deleted if is_fixed else deleted / sigma,
        "cook.d": (working / slack) ** 2 * hat / (fit.scale * (fit.nobs - fit.df_resid)),
        "dffit": shift if is_fixed and uses_pearson else shift / sigma,
    }
    return pd.DataFrame(columns)


def shifts(fit: Fit) -> Values:
    """Each row's score times the bread of the sandwich."""
    x, residuals = weighted(fit)
    return x * np.c_[residuals] @ np.asarray(fit.normalized_cov_params)


def vcov_hc(fit: Fit, kind: str = "HC3") -> Values:
    """sandwich::vcovHC(). statsmodels gives HC0 for every kind in a GLM."""
    slack = 1 - hatvalues(fit).to_numpy()
    divisor = {"HC0": 1, "HC1": fit.df_resid / fit.nobs, "HC2": slack, "HC3": slack**2}[kind]
    return shifts(fit).T / divisor @ shifts(fit)


def vcov_cl(fit: Fit, clusters: Values, kind: str = "HC1") -> Values:
    """sandwich::vcovCL(), on the columns of `clusters`."""
    (x, residuals), bread = weighted(fit), np.asarray(fit.normalized_cov_params)
    power, cov = {"HC2": -0.5, "HC3": -1}.get(kind), 0
    basis = np.linalg.qr(x[:, x.any(axis=0)]).Q

    def shift(rows: Values) -> Values:
        errors = residuals[rows]
        if power:  # Each cluster's residuals are corrected for its leverage.
            vectors, roots, _ = np.linalg.svd(basis[rows], full_matrices=False)
            errors = errors + vectors @ (((1 - roots**2) ** power - 1) * (errors @ vectors))
        return errors @ x[rows] @ bread

    for count in range(1, clusters.shape[1] + 1):
        for names in combinations(clusters, count):
            sums = np.array([shift(rows) for rows in clusters.groupby([*names]).indices.values()])
            cov += (
                (-1) ** (count + 1) * sums.T @ sums * (1 if power else len(sums) / (len(sums) - 1))
            )
    return cov * ((fit.nobs - 1) / fit.df_resid if kind == "HC1" else 1)


def newey_west(fit: Fit, lag: int | None = None, prewhite: int = 1) -> Values:
    """sandwich::NeweyWest(). statsmodels' HAC has neither its prewhitening nor its default lag."""
    (x, residuals), each = weighted(fit), shifts(fit)
    n, k = each.shape
    summed = (fit.model.exog != 1).any(axis=0) | (fit.nobs - fit.df_resid == 1)
    series, recolor = (x[:, summed].sum(axis=1) * residuals)[prewhite:], np.eye(k)
    if prewhite:  # Andrews and Monahan (1992)
        past = np.hstack([each[prewhite - gap : -gap] for gap in range(1, prewhite + 1)])
        norms = np.linalg.norm(past, axis=0) + ~past.any(axis=0)
        inverse = np.linalg.pinv(past / norms) / np.c_[norms]
        slopes = inverse @ each[prewhite:]
        each, series = each[prewhite:] - past @ slopes, series - past @ (inverse @ series)
        recolor = np.linalg.inv(recolor - slopes.reshape(prewhite, k, k).sum(axis=0))
    if lag is None:  # Newey and West (1994)
        gaps = np.arange(1, int((3 if prewhite else 4) * (n / 100) ** (2 / 9)) + 1)
        sums = np.array([2 * series[gap:] @ series[:-gap] for gap in gaps])
        lag = int(1.1447 * np.cbrt(n * (gaps @ sums / (series @ series + sums.sum())) ** 2))
    cov = each.T @ each
    for gap in range(1, min(lag + 1, n)):
        lagged = each[gap:].T @ each[:-gap]
        cov += (1 - gap / (lag + 1)) * (lagged + lagged.T)
    return recolor.T @ cov @ recolor


def least_squares(fit: Fit, y: Values) -> Fit:
    """The linear fit on which lmtest bases its tests, even for a glm. It has no offset."""
    x = fit.model.exog[:, independent(fit.model.exog)]
    return sm.WLS(np.asarray(y), x / np.abs(x).max(axis=0), prior_weights(fit.model)).fit()


def bptest(fit: Fit, offset: Values = 0) -> Values:
    """lmtest::bptest(), which is studentised. het_breuschpagan() takes no weights."""
    linear = least_squares(fit, fit.model.endog + offset)
    excess = linear.resid**2 - linear.ssr / linear.nobs
    explained = least_squares(fit, excess).fittedvalues
    statistic = linear.nobs * (linear.model.weights @ explained**2) / (excess @ excess)
    df = len(linear.params) - 1
    return pd.Series({"BP": statistic, "df": df, "p-value": stats.chi2.sf(statistic, df)})


def dwtest(fit: Fit, offset: Values = 0) -> Values:
    """The statistic of lmtest::dwtest()."""
    return sm.stats.durbin_watson(least_squares(fit, fit.model.endog + offset).resid)

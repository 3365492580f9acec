"""Fitting where statsmodels' own `fit` would not give R's estimates."""

import warnings

import numpy as np
import statsmodels.api as sm
from scipy import optimize, special
from statsmodels.genmod.generalized_linear_model import GLMResults, GLMResultsWrapper
from statsmodels.regression.linear_model import RegressionResults, RegressionResultsWrapper

from harness.codegen.helpers import Fit, Model, Values
from harness.codegen.helpers.names import term_columns


def is_glm(fit: Fit) -> bool:
    """Whether R would fit it with glm() rather than lm()."""
    return hasattr(fit.model, "family")


def prior_weights(model: Model) -> Values:
    """The weights that were given, one for each row, or else ones."""
    weights = model.var_weights if hasattr(model, "family") else model.weights
    return weights * np.ones(len(model.endog))


def independent(x: Values, tol: float = 1e-7) -> list[int]:
    """The columns that the earlier ones do not explain."""
    basis, kept = x[:, :0], []
    for index, column in enumerate(x.T):
        rest = column - basis @ (basis.T @ column)
        rest -= basis @ (basis.T @ rest)
        if np.linalg.norm(rest) > tol * np.linalg.norm(column):
            basis = np.c_[basis, rest / np.linalg.norm(rest)]
            kept.append(index)
    return kept


def drop_aliased(model: Model, tol: float = 1e-7) -> Model:
    """Zero the columns that R drops as collinear. statsmodels would estimate them all."""
    order = np.concatenate(list(term_columns(model).values()))
    kept = independent(model.exog[:, order] * np.c_[np.sqrt(prior_weights(model))], tol)
    model.exog = model.exog * np.isin(range(len(order)), order[kept])
    model.initialize()
    warnings.filterwarnings("ignore", "The design matrix is rank-deficient")
    return model


def fit_scaled(model: Model, **options: Values) -> Fit:
    """Fit on columns of one size, since statsmodels' pseudoinverse loses the small ones."""
    exog, size = model.exog, np.abs(model.exog).max(axis=0)
    size[size == 0] = 1
    model.exog = exog / size
    model.initialize()
    fit = model.fit(**options)
    params, cov = np.asarray(fit.params) / size, fit.normalized_cov_params / np.outer(size, size)
    model.exog = exog
    if is_glm(fit):
        return GLMResultsWrapper(GLMResults(model, params, cov.values, fit.scale, use_t=fit.use_t))
    model.wexog = model.whiten(exog)
    return RegressionResultsWrapper(RegressionResults(model, params, cov.values, use_t=True))


def fit_theta(model: Model, **options: Values) -> Fit:
    """MASS's glm.nb(): estimate theta and the coefficients in turn. statsmodels fixes alpha."""
    y, weights, theta = model.endog, model.var_weights, 1.0

    def score(log_theta: float) -> Values:
        size = np.exp(log_theta)
        gained = special.digamma(y + size) - special.digamma(size) - np.log1p(mu / size)
        return weights @ (gained + (mu - y) / (mu + size))

    for _ in range(200):
        model.family = sm.families.NegativeBinomial(model.family.link, alpha=1 / theta)
        fit = model.fit(**options)
        mu, previous = fit.mu, theta
        high = next((each for each in range(-10, 20) if score(each) < 0), None)
        theta = np.exp(optimize.brentq(score, -20, high)) if high is not None else 1e6
        if abs(theta - previous) < 1e-10 * theta:
            break
    fit.theta = theta
    return fit


def refit(fit: Fit, x: Values, offset: Values = 0) -> Values:
    """The deviance and rank of the same response on other columns."""
    model, weights = fit.model, prior_weights(fit.model)
    x = x[:, independent(x * np.c_[np.sqrt(weights)], 1e-11)]
    if not is_glm(fit):
        q = np.linalg.qr(x * np.c_[np.sqrt(weights)]).Q
        return np.sum((model.wendog - q @ (q.T @ model.wendog)) ** 2), x.shape[1]
    x, fixed = np.linalg.qr(x).Q, offset + np.zeros(len(x))
    fixed += 0 if getattr(model, "offset", None) is None else model.offset
    if not x.size:
        return model.family.deviance(model.endog, model.family.fitted(fixed), weights), 0
    smaller = sm.GLM(model.endog, x, model.family, fixed, var_weights=weights)
    return smaller.fit(tol=1e-12, maxiter=500, scale=1.0).deviance, x.shape[1]

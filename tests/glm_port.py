"""A correct double-precision port of `glm`, from which tests derive faulty ones."""

import numpy as np
from scipy import special, stats

_DISTRIBUTIONS = {
    "logit": stats.logistic,
    "probit": stats.norm,
    "cauchit": stats.cauchy,
    "cloglog": stats.gumbel_l,
}


def get_link_functions(family):
    """Return the link function of `family`, its inverse, and the inverse's derivative."""
    if family.link in _DISTRIBUTIONS:
        distribution = _DISTRIBUTIONS[family.link]
        return distribution._ppf, distribution._cdf, distribution._pdf
    if not (power := family.link_power):
        return np.log, np.exp, np.exp
    return lambda m: m**power, lambda e: e ** (1 / power), lambda e: e ** (1 / power - 1) / power


def compute_variance(family, mu):
    if family.is_binomial:
        return mu * (1 - mu)
    return mu + mu**2 / family.theta if family.theta else mu**family.var_power


def compute_unit_deviances(family, y, mu):
    p, entropy = family.var_power, special.rel_entr
    if family.is_binomial:
        return 2 * (entropy(y, mu) + entropy(1 - y, 1 - mu))
    if family.theta:
        return 2 * (entropy(y, mu) - entropy(y + family.theta, mu + family.theta))
    if p == 0:
        return (y - mu) ** 2
    if p in (1, 2):
        return 2 * (special.kl_div(y, mu) if p == 1 else y / mu - 1 - np.log(y / mu))
    return 2 * (
        y ** (2 - p) / (1 - p) / (2 - p) - y * mu ** (1 - p) / (1 - p) + mu ** (2 - p) / (2 - p)
    )


def find_unaliased_columns(x, tol):
    kept = []
    for column in range(x.shape[1]):
        diagonal = np.abs(np.linalg.qr(x[:, [*kept, column]], mode="r").diagonal())
        if len(diagonal) > len(kept) and diagonal[-1] > tol * np.linalg.norm(x[:, column]):
            kept.append(column)
    return kept


@np.errstate(all="ignore")
def fit_irls(problem, *, max_iterations=2000, dispersion=None, ridge=0.0):
    """Fit `problem` by Fisher scoring from R's start, on orthonormal columns with step halving."""
    from harness import Unsupported

    family = problem.family
    if family is None or family.estimates_theta:
        raise Unsupported("only glm")
    prior = np.ones(len(problem.y)) if problem.weights is None else problem.weights
    offset = (np.zeros(len(prior)) if problem.offset is None else problem.offset)[prior > 0]
    x, y, w = problem.X.to_numpy()[prior > 0], problem.y[prior > 0], prior[prior > 0]
    kept = find_unaliased_columns(x * np.sqrt(w)[:, None], problem.tol)
    basis, triangle = np.linalg.qr(x[:, kept])
    to_beta = np.linalg.inv(triangle)
    penalty = np.sqrt(ridge) * to_beta[int(problem.intercept) :]
    link, mean, slope = get_link_functions(family)
    eta = link((w * y + 0.5) / (w + 1) if family.is_binomial else y + 0.1 * (y == 0))
    estimate, step_fraction, previous_step_norm = None, 1.0, np.inf
    for _ in range(max_iterations):
        root_weights = np.sqrt(w / compute_variance(family, mean(eta))) * np.abs(slope(eta))
        working = eta - offset + (y - mean(eta)) / slope(eta)
        q, r = np.linalg.qr(np.vstack([basis * root_weights[:, None], penalty]))
        proposal = np.linalg.solve(r, q[: len(y)].T @ (working * root_weights))
        step_norm = np.inf if estimate is None else np.linalg.norm(proposal - estimate)
        if step_norm <= 1e-15 * np.linalg.norm(
            proposal
        ) or previous_step_norm <= step_norm < 1e-10 * np.linalg.norm(eta):
            break
        step_fraction /= (
            2
            if previous_step_norm < step_norm and max_iterations > 25 and step_fraction > 0.1
            else 1
        )
        estimate, previous_step_norm = (
            proposal if estimate is None else estimate + step_fraction * (proposal - estimate),
            step_norm,
        )
        eta = basis @ estimate + offset
    mu, df = mean(eta), len(y) - len(kept)
    pearson, deviance = np.zeros((2, len(prior)))
    pearson[prior > 0] = (y - mu) * np.sqrt(w / compute_variance(family, mu))
    deviance[prior > 0] = w * compute_unit_deviances(family, y, mu)
    if dispersion is None:
        dispersion = pearson @ pearson / df if family.estimates_dispersion else 1.0
    beta, std_errors = np.full((2, x.shape[1]), np.nan)
    beta[kept] = to_beta @ estimate
    std_errors[kept] = np.sqrt(((to_beta @ np.linalg.inv(r)) ** 2).sum(axis=1) * dispersion)
    test_df = df if family.estimates_dispersion else np.inf
    return {
        "coefficients": beta,
        "std_errors": std_errors,
        "p_values": 2 * special.stdtr(test_df, -np.abs(beta / std_errors)),
        "deviance": deviance.sum(),
        "dispersion": dispersion,
        "df_residual": df,
        "mse": w @ (y - mu) ** 2 / w.sum(),
        "pearson_residuals": pearson,
        "deviance_residuals": np.sign(pearson) * np.sqrt(np.abs(deviance)),
    }


fit_irls.families = "all"

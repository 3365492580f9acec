"""Compares the native GLM with an independent solution of its score equations in mpmath."""

import mpmath as mp
import numpy as np
import pytest

from harness.casefile.reader import build_case
from harness.engines.native.engine import fit_native
from harness.engines.native.linalg import accumulators
from harness.formula.prepare import build_prepared_model

from support import to_plain_values

X = [1991.2, 1992, 1992.9, 1993.7, 1994.1, 1995.6, 1996.3, 1997, 1998.4, 1999.1]
W = [10, 20, 10, 5, 10, 20, 10, 5, 10, 20]
PROPORTIONS = [0.1, 0.2, 0.1, 0.4, 0.3, 0.55, 0.5, 0.8, 0.6, 0.85]
COUNTS = [3, 1, 4, 19, 2, 6, 32, 5, 47, 13]


def compute_binomial_variance(mu):
    return mu * (1 - mu)


# The response, the inverse link and the variance.
MODELS = {
    "binomial": (PROPORTIONS, lambda eta: 1 / (1 + mp.exp(-eta)), compute_binomial_variance),
    "binomial(probit)": (PROPORTIONS, mp.ncdf, compute_binomial_variance),
    "binomial(cauchit)": (
        PROPORTIONS,
        lambda eta: mp.atan(eta) / mp.pi + 0.5,
        compute_binomial_variance,
    ),
    "binomial(cloglog)": (
        PROPORTIONS,
        lambda eta: 1 - mp.exp(-mp.exp(eta)),
        compute_binomial_variance,
    ),
    "poisson(sqrt)": (COUNTS, lambda eta: eta**2, lambda mu: mu),
    "Gamma": (COUNTS, lambda eta: 1 / eta, lambda mu: mu**2),
    "inverse.gaussian(log)": (COUNTS, mp.exp, lambda mu: mu**3),
    "tweedie(1.7, 0)": (COUNTS, mp.exp, lambda mu: mu ** mp.mpf("1.7")),
    "negative.binomial": (COUNTS, mp.exp, None),
}


def solve_with_mpmath(family, start, to_mpf):
    """Return the parameters, standard errors and deviance of `family`, iterating from `start`.

    The deviance is integrated from its definition.
    """
    y, mean, variance = MODELS[family]
    data = list(zip(map(to_mpf, X), map(to_mpf, y), W, strict=True))

    def evaluate_rows(a, b, theta=None):
        variance_function = variance or (lambda mu: mu + mu**2 / theta)
        etas = [a + b * x for x, _, _ in data]
        score_factors = [
            w * mp.diff(mean, e) / variance_function(mean(e))
            for e, (_, _, w) in zip(etas, data, strict=True)
        ]
        return variance_function, [
            (*row, mean(e), mp.diff(mean, e), p)
            for row, e, p in zip(data, etas, score_factors, strict=True)
        ]

    def compute_scores(*unknowns):
        _, terms = evaluate_rows(*unknowns)
        sums = [mp.fsum(p * (y - mu) * x**k for x, y, _, mu, _, p in terms) for k in (0, 1)]

        def compute_likelihood(t):
            return mp.fsum(
                w * (mp.loggamma(y + t) - mp.loggamma(t) + t * mp.log(t) - (y + t) * mp.log(mu + t))
                for _, y, w, mu, _, _ in terms
            )

        return sums + [mp.diff(compute_likelihood, theta) for theta in unknowns[2:]]

    root = mp.findroot(compute_scores, start, tol=1e-50)
    variance_function, terms = evaluate_rows(*root)
    moment = [mp.fsum(p * slope * x**k for x, _, _, _, slope, p in terms) for k in range(3)]
    dispersion = (
        mp.fsum(w * (y - mu) ** 2 / variance_function(mu) for _, y, w, mu, _, _ in terms) / 8
    )
    if family.startswith(("binomial", "poisson", "negative")):
        dispersion = 1
    scale = dispersion / (moment[0] * moment[2] - moment[1] ** 2)
    with mp.workdps(25):
        deviance = mp.fsum(
            2 * w * mp.quad(lambda t, y=y: (y - t) / variance_function(t), [mu, y])
            for _, y, w, mu, _, _ in terms
        )
    std_errors = [mp.sqrt(scale * moment[2]), mp.sqrt(scale * moment[0])]
    return [float(value) for value in (*root, *std_errors, deviance)]


@pytest.mark.parametrize("family", MODELS)
@pytest.mark.parametrize(("path", "digits"), [("decimal", 15), ("large", 12)])
def test_glm_has_the_documented_number_of_correct_digits(family, path, digits, monkeypatch):
    if path == "large":
        monkeypatch.setattr(accumulators, "MAX_DECIMAL_CELLS", 0)
    case = {"data": {"x": X, "y": MODELS[family][0]}, "formula": "y ~ x", "weights": W}
    values = to_plain_values(
        fit_native(build_prepared_model(build_case(case | {"family": family}).models[""]))
    )
    unknowns = [*values["coefficients"].values(), *([values["theta"]] if "theta" in values else [])]
    with mp.workdps(40):
        expected = solve_with_mpmath(
            family, unknowns, (lambda v: mp.mpf(repr(v))) if path == "decimal" else mp.mpf
        )
    actual = [*unknowns, *values["std_errors"].values(), values["deviance"]]
    np.testing.assert_allclose(actual, expected, rtol=10.0**-digits / 2, atol=0)


@pytest.mark.parametrize("theta", [None, 2.5])
@pytest.mark.parametrize(("path", "digits"), [("decimal", 15), ("large", 12)])
def test_likelihood_of_repeated_weighted_counts_is_accurate(theta, path, digits, monkeypatch):
    if path == "large":
        monkeypatch.setattr(accumulators, "MAX_DECIMAL_CELLS", 0)
    counts = [0, 3, 0, 3, 1, 40, 3, 1, 0, 40]
    family = f"negative.binomial({theta})" if theta else "poisson"
    case = {"data": {"y": counts}, "formula": "y ~ 1", "weights": W, "family": family}
    values = to_plain_values(fit_native(build_prepared_model(build_case(case).models[""])))
    with mp.workdps(40):
        mu = mp.fdot(counts, W) / sum(W)

        def compute_density(y):
            if not theta:
                return mu**y * mp.exp(-mu) / mp.factorial(y)
            return (
                mp.binomial(y + theta - 1, y)
                * mu**y
                * mp.power(theta, theta)
                / (mu + theta) ** (y + theta)
            )

        expected = float(mp.fdot(W, [mp.log(compute_density(y)) for y in counts]))
    assert values["log_likelihood"] == pytest.approx(expected, rel=10.0**-digits / 2, abs=0)
    assert values["null_deviance"] == pytest.approx(values["deviance"], rel=10.0**-digits, abs=0)


@pytest.mark.parametrize("noise", [1e-4, 1e-8, 1e-12])
@pytest.mark.parametrize("centre", [0, 1e3, 1e9])
def test_nearly_perfect_fit_has_fifteen_correct_digits(noise, centre):
    x = centre + np.arange(8.0)
    y = np.exp(0.1 * np.arange(8) + noise * np.random.default_rng(5).normal(size=8))
    case = {"data": {"x": x, "y": y}, "formula": "y ~ x", "family": "Gamma(log)"}
    values = to_plain_values(fit_native(build_prepared_model(build_case(case).models[""])))
    with mp.workdps(80):
        responses = [mp.mpf(repr(each)) for each in y.tolist()]

        def compute_ratios(a, b):
            return [each / mp.exp(a + b * row) for row, each in enumerate(responses)]

        def compute_scores(a, b):
            residuals = [ratio - 1 for ratio in compute_ratios(a, b)]
            return mp.fsum(residuals), mp.fdot(residuals, range(8))

        ratios = compute_ratios(*mp.findroot(compute_scores, (0, 0.1), tol=1e-120))
        deviance = 2 * mp.fsum(ratio - 1 - mp.log(ratio) for ratio in ratios)
        expected = [float(deviance), float(mp.sqrt(deviance / 6))]
    np.testing.assert_allclose([values["deviance"], values["sigma"]], expected, rtol=5e-16, atol=0)

"""Prints the docs' table of correct digits in default GLM fits: python benchmarks/glm_digits.py"""
# ruff: noqa: E501

import numpy as np
import statsmodels.api as sm

import harness
from harness.statistics.agreement import count_correct_digits

LINKS = sm.families.links
CASES = [
    ("datasets::mtcars", "am ~ wt + hp", "binomial", sm.families.Binomial()),
    ("datasets::infert", "case ~ spontaneous + induced", "binomial", sm.families.Binomial()),
    ("MASS::birthwt", "low ~ age + lwt + smoke", "binomial(probit)", sm.families.Binomial(LINKS.Probit())),
    ("MASS::menarche", "cbind(Menarche, Total - Menarche) ~ Age", "binomial(cloglog)", sm.families.Binomial(LINKS.CLogLog())),
    ("datasets::warpbreaks", "breaks ~ wool + tension", "poisson", sm.families.Poisson()),
    ("MASS::Insurance", "Claims ~ District + Age + offset(log(Holders))", "poisson", sm.families.Poisson()),
    ("datasets::trees", "Volume ~ Girth + Height", "Gamma", sm.families.Gamma()),
    ("MASS::leuk", "time ~ ag + log(wbc)", "Gamma(log)", sm.families.Gamma(LINKS.Log())),
    ("datasets::cars", "dist ~ speed", "inverse.gaussian(log)", sm.families.InverseGaussian(LINKS.Log())),
]  # fmt: skip
STATISTICS = ("coefficients", "std_errors", "deviance")


def create_statsmodels_engine(family):
    def fit(problem):
        glm = sm.GLM(problem.y, problem.X, family, problem.offset, var_weights=problem.weights)
        results = glm.fit()
        return dict(zip(STATISTICS, (results.params, results.bse, results.deviance), strict=True))

    fit.families = "all"
    return fit


def count_digits(values, exact):
    """Of the coefficients, standard errors and deviance, each at its worst element."""

    def vector(value):
        return np.array(list(value.values()) if isinstance(value, dict) else value)

    return " / ".join(
        str(int(count_correct_digits(vector(values[n]), vector(exact[n])))) for n in STATISTICS
    )


print("| Data | Family | Default R | Default statsmodels | R, converged | Native |")
print("|---|---|--:|--:|--:|--:|")
for data, formula, family, theirs in CASES:
    case = {"data": data, "formula": formula, "family": family}
    report = harness.verify(
        **case, r="live", engines=create_statsmodels_engine(theirs), in_process=True
    )
    engines = report.to_dict()["cases"][0]["engines"]
    exact, r = engines["native"]["values"], engines["r"]
    columns = (r["as_printed"], engines["fit"]["values"], r["values"], exact)
    print(
        f"| `{data}` | `{family}` | {' | '.join(count_digits(each, exact) for each in columns)} |"
    )

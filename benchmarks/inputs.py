"""Writes the benchmarks' cases."""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from harness.casefile.writer import serialize_case

FAMILIES = ("binomial", "poisson", 'Gamma(link = "log")')


# The keys of each kind of model. {x} is the sum of the predictors, and g has two levels.
KINDS = frozendict(
    {
        "lm": {"formula": "y ~ {x}"},
        "logistic": {"formula": "I(y > 0) ~ x1 + g", "family": "binomial"},
        "t test": {"formula": "y ~ g", "htest": "t.test()"},
        "Wilcoxon test": {"formula": "y ~ g", "htest": "wilcox.test()"},
        "lasso path": {"formula": "y ~ {x}", "penalty": {"alpha": 1}},
        "best subsets": {"formula": "y ~ {x}", "selection": {"method": "exhaustive"}},
        "fixed effects": {"formula": "y ~ {x} | g + unit"},
    }
)


def generate_response(rng: np.random.Generator, x: np.ndarray, family: str) -> np.ndarray:
    """Drawn from the family, or from a linear model if there is none."""
    effect = rng.normal(size=len(x)) @ x
    if not family:
        return effect + rng.normal(size=len(effect))
    mean = np.exp((effect - effect.mean()) / effect.std() / 2)
    if family == "binomial":
        return rng.binomial(1, mean / (1 + mean))
    return rng.poisson(4 * mean) if family == "poisson" else 1 + rng.gamma(5, mean)


def write_suite(directory: Path, cases: int, seed: int, *, glm: bool = False) -> Path:
    """Cases of 10 to 60 rows and 1 to 4 predictors; a third also have a factor.

    GLMs have 40 to 90 rows, since fewer are often separated, which the script cannot check.
    """
    rng = np.random.default_rng(seed)
    directory.mkdir(parents=True, exist_ok=True)
    for number in range(cases):
        family = rng.choice(FAMILIES).item() if glm else ""
        rows, width = rng.integers(10, 61) + 30 * glm, rng.integers(1, 5)
        x = rng.normal(5, 2, (width, rows)).round(2)
        y = generate_response(rng, x, family).round(2)
        # The factor goes first, where patsy puts it, or the script's ANOVA would not match R's.
        terms = {"g": (list("abc") * 30)[:rows]} if number % 3 == 2 else {}
        terms |= {f"x{i}": column.tolist() for i, column in enumerate(x, 1)}
        keys = {"data": {"y": y.tolist(), **terms}, "formula": f"y ~ {' + '.join(terms)}"}
        keys |= {"family": family} if glm else {}
        (directory / f"{number:05}.yaml").write_text(serialize_case(keys))
    return directory


def write_large_case(
    directory: Path,
    rows: int,
    width: int,
    seed: int,
    levels: int = 0,
    extra: str = "",
    family: str = "",
) -> Path:
    """Full-precision normal deviates in a CSV file. `extra` is more YAML, over `w` and `fold`."""
    rng = np.random.default_rng(seed)
    directory.mkdir(parents=True, exist_ok=True)
    x = rng.normal(size=(width, rows))
    terms = {"g": np.char.add("L", rng.integers(0, levels, rows).astype(str))} if levels else {}
    terms |= {f"x{i}": column for i, column in enumerate(x, 1)}
    columns = {"y": generate_response(rng, x, family), **terms}
    if extra:
        columns |= {"w": rng.uniform(0.5, 2, rows), "fold": rng.integers(1, 11, rows)}
    extra += f"\nfamily: {family}" if family else ""
    csv.write_csv(pa.table(columns), directory / "data.csv")
    (directory / "case.yaml").write_text(
        f"data: data.csv\nformula: y ~ {' + '.join(terms)}\n{extra}"
    )
    return directory / "case.yaml"


def write_kind_suite(directory: Path, kind: str, cases: int, rows: int, seed: int) -> Path:
    """Cases of one of `KINDS`, each with a CSV file of `rows` rows and five predictors."""
    rng = np.random.default_rng(seed)
    directory.mkdir(parents=True, exist_ok=True)
    for number in range(cases):
        x = rng.normal(size=(5, rows)).round(3)
        predictors = {f"x{i}": column for i, column in enumerate(x, 1)}
        columns = predictors | {
            "y": generate_response(rng, x, "").round(3),
            "g": rng.choice(["a", "b"], rows),
            "unit": rng.integers(0, rows // 10, rows),
        }
        csv.write_csv(pa.table(columns), directory / f"{number:05}.csv")
        formula = KINDS[kind]["formula"].format(x=" + ".join(predictors))
        keys = {"data": f"{number:05}.csv", **KINDS[kind], "formula": formula}
        (directory / f"{number:05}.yaml").write_text(serialize_case(keys))
    return directory

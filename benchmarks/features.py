"""Each feature at one size and at ten times that: python benchmarks/features.py [SEED [TEXT]]

With a text, only the features that have it in their title.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import inputs
from measure import measure_commands

CLI = (sys.executable, "-m", "harness")
PYTEST = (sys.executable, "-m", "pytest", "-q", "--parity-r", "live")
ENGINE = """import numpy as np
def fit(problem):
    return {"coefficients": np.linalg.lstsq(problem.X, problem.y)[0]}
def forgets_df(problem):
    return {"residual_mse": np.linalg.lstsq(problem.X, problem.y)[1][0] / len(problem.y)}
"""
CHECK = """import numpy as np, pandas as pd
def test_reordered(r):
    x = pd.Series(np.arange({0}) / 7, [f"row{{i}}" for i in range({0})])
    r.check(2 * x.sample(frac=1, random_state=0), "2 * x", x=x)
"""
EVAL = """def test_eval(r):
    for index in range({0}):
        assert r.eval("sum(x)", x=[index, 1]) == index + 1
"""
VERIFY = """from ols import fit
def test_verify(r):
    for index in range({0}):
        r.verify(data=dict(x=[1, 2, 3, 5], y=[2, 1, 4, index]), formula="y ~ x", engines=fit)
"""
LESSON = "x <- rnorm({0}); y <- x + rnorm({0}); fit <- lm(y ~ x)\nsummary(fit)\nconfint(fit)\n"

Command = tuple[object, ...]
Features = dict[str, tuple[int, Callable[[int], Command]]]  # the smaller size; a size's command


def list_suite_features(directory: Path, seed: int) -> Features:
    @cache
    def suite(cases: int, glm: bool = False) -> Path:
        return inputs.write_suite(directory / f"suite-{cases}-{glm}", cases, seed, glm=glm)

    def recorded(cases: int) -> Command:
        own = inputs.write_suite(directory / f"recorded-{cases}", cases, seed)
        measure_commands(*CLI, "record", own, repeats=1)
        return *CLI, "run", "--r", "recorded", own

    def baseline(cases: int) -> Command:
        engine = "--engine", directory / "ols.py:forgets_df"
        command = *CLI, "run", suite(cases), *engine, "--baseline", directory / f"{cases}.json"
        measure_commands(*command, "--update-baseline", repeats=1)
        return command

    (directory / "ols.py").write_text(ENGINE)
    return {
        "`run --also all`, cases": (20, lambda n: (*CLI, "run", suite(n), "--also", "all")),
        "`run --also all`, GLM cases": (5, lambda n: (*CLI, "run", suite(n, True), "--also=all")),
        "`run --engine`, cases": (200, lambda n: (*CLI, "run", suite(n), "--engine", "ols:fit")),
        "`run --baseline`, differing cases": (50, baseline),
        "`run --html`, cases": (200, lambda n: (*CLI, "run", suite(n), "--html", "out.html")),
        "`run --r recorded`, cases": (200, recorded),
        "`fuzz`, examples": (20, lambda n: (*CLI, "fuzz", "--seed", seed, "--examples", n)),
    }


def list_table_features(directory: Path, seed: int) -> Features:
    def command(*words: str, extra: str = "", family: str = "") -> Callable[[int], Command]:
        def build_command(rows: int) -> Command:
            case = inputs.write_large_case(
                directory / "table", rows, 10, seed, extra=extra, family=family
            )
            return *CLI, *words, case

        return build_command

    return {
        "`run` with 10 folds, rows x 10": (50_000, command("run", extra="folds: fold")),
        "`run --also all`, rows x 10": (20_000, command("run", "--also", "all")),
        "`run` with clusters, rows x 10": (
            20_000,
            command("run", extra="vcov: {type: HC1, cluster: fold}"),
        ),
        "`run`, logistic rows x 10": (20_000, command("run", family="binomial")),
        "`explain --html`, rows x 10": (50_000, command("explain", "--html", "out.html")),
        "`export`, rows x 10": (5_000, command("export", "--to", "python")),
    }


def list_script_features(directory: Path) -> Features:
    def build_import_command(code: str, *options: object) -> Command:
        (directory / "script.R").write_text(code)
        return (
            *CLI,
            "import",
            directory / "script.R",
            "--out",
            tempfile.mkdtemp(dir=directory),
            *options,
        )

    def notebook(fits: int) -> Command:
        path = Path(tempfile.mkdtemp(dir=directory), "lesson.ipynb")
        return build_import_command(
            LESSON.format(50) * fits, "--notebook", path, "--html", "out.html"
        )

    def build_test_command(code: str, size: int) -> Command:
        (directory / "test_module.py").write_text(code.format(size))
        return *PYTEST, directory / "test_module.py"

    return {
        "`import`, fits": (20, lambda n: build_import_command(LESSON.format(50) * n)),
        "`import --notebook --html`, fits": (20, notebook),
        "`import`, rows": (20_000, lambda n: build_import_command(LESSON.format(n))),
        "`r.check` on a reordered Series, labels": (20_000, partial(build_test_command, CHECK)),
        "`r.eval`, calls": (200, partial(build_test_command, EVAL)),
        "`r.verify` with an engine, calls": (20, partial(build_test_command, VERIFY)),
    }


def main(directory: Path, seed: int, text: str) -> None:
    print(f"`--help`: {measure_commands(*CLI, '--help', repeats=9).seconds:.2f} s\n")
    print("| Feature | Size | At that size | At ten times |\n|---|--:|--:|--:|")
    features = (
        list_suite_features(directory, seed)
        | list_table_features(directory, seed)
        | list_script_features(directory)
    )
    for title, (size, command) in features.items():
        if text in title:
            small, large = (
                measure_commands(*command(n), repeats=1, cwd=directory) for n in (size, 10 * size)
            )
            print(f"| {title} | {size:,} | {small} | {large} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 0, "".join(sys.argv[2:]))

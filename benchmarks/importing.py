"""`import` in multiples of Rscript's CPU time: python benchmarks/importing.py [SCRIPT.R ...]

Each SCRIPT is timed as a further tutorial. The time of every process is counted (Linux only).
"""

import ctypes
import os
import resource
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from harness.engines.r.discovery import find_installations

PR_SET_CHILD_SUBREAPER = 36

TUTORIALS = {
    "regression": """
        library(MASS)
        fit <- lm(medv ~ lstat, Boston)
        summary(fit)
        confint(fit)
        predict(fit, data.frame(lstat = c(4, 8, 16)), interval = "prediction")
        plot(fit)
        full <- lm(medv ~ ., Boston)
        summary(full)
        car::vif(full)
        curved <- lm(medv ~ poly(lstat, 3) + rm, Boston)
        anova(fit, curved)
        AIC(fit, curved)
    """,
    "classification": """
        library(ggplot2)
        fit <- glm(type ~ glu + bmi + age, binomial, MASS::Pima.tr)
        summary(fit)
        exp(confint(fit))
        drop1(fit, test = "Chisq")
        scored <- transform(MASS::Pima.te, p = predict(fit, MASS::Pima.te, type = "response"))
        mean((scored$p > 0.5) != (scored$type == "Yes"))
        ggplot(scored, aes(glu, p, colour = type)) + geom_point()
    """,
    "resampling": """
        library(boot)
        set.seed(1)
        for (degree in 1:4) {
          print(cv.glm(MASS::Boston, glm(nox ~ poly(dis, degree), data = MASS::Boston))$delta[1])
        }
        boot(airquality, function(d, rows) coef(lm(Ozone ~ Temp + Wind, d[rows, ])), 1000)
    """,
}

SIMULATIONS = {
    "lm, slopes": """
        set.seed(1)
        x <- runif(50)
        slopes <- replicate(3000, coef(lm(2 * x + rnorm(50) ~ x))[2])
        c(mean(slopes), sd(slopes))
    """,
    "lm, p-values": """
        set.seed(1)
        p <- numeric(3000)
        for (i in seq_along(p)) {
          fit <- lm(mpg ~ wt + qsec, mtcars[sample(32, replace = TRUE), ])
          p[i] <- coef(summary(fit))["qsec", 4]
        }
        mean(p < 0.05)
    """,
    "glm": """
        set.seed(1)
        estimates <- sapply(1:3000, function(i) {
          x <- rnorm(80)
          coef(glm(rbinom(80, 1, plogis(x / 2)) ~ x, binomial))
        })
        rowMeans(estimates)
    """,
    "t.test": """
        set.seed(1)
        mean(replicate(3000, t.test(rnorm(20), rnorm(20, 0.5))$p.value) < 0.05)
    """,
}


def measure_cpu_seconds(command: list[object], cwd: Path, environment: dict[str, str]) -> float:
    start_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    words = list(map(str, command))
    subprocess.run(words, cwd=cwd, env=environment, capture_output=True, check=True)
    with suppress(ChildProcessError):
        while True:
            os.wait()  # for the workers that the command did not wait for
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start_seconds


def print_ratios(title: str, scripts: list[Path], output_directory: Path) -> None:
    installation = find_installations()[0]
    # Like `import`, Rscript continues after an error and writes no plots.
    options = "options(error = expression(), device = function(...) pdf(NULL))"
    environment = installation.build_environment() | {
        "R_PROFILE_USER": str(output_directory / "profile.R")
    }
    (output_directory / "profile.R").write_text(options + "\n")
    rows = {}
    for script in scripts:
        command = [sys.executable, "-m", "harness", "import", script, "--out", output_directory]
        rows[script.stem] = (
            measure_cpu_seconds([installation.rscript_path, script], script.parent, environment),
            measure_cpu_seconds(command, Path.cwd(), dict(os.environ)),
        )
    rows["All"] = sum(row[0] for row in rows.values()), sum(row[1] for row in rows.values())
    print(f"| {title} | Rscript | `import` | Ratio |\n|---|--:|--:|--:|")
    for name, (plain, imported) in rows.items():
        print(f"| {name} | {plain:.2f} s | {imported:.2f} s | {imported / plain:.1f} |")
    print(flush=True)


def main(directory: Path, extra_scripts: list[Path]) -> None:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    for name, code in (TUTORIALS | SIMULATIONS).items():
        (directory / f"{name}.R").write_text(code)
    tutorials = [directory / f"{name}.R" for name in TUTORIALS]
    print_ratios("Tutorial", tutorials + extra_scripts, directory)
    print_ratios("3,000 fits", [directory / f"{name}.R" for name in SIMULATIONS], directory)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), [Path(each).absolute() for each in sys.argv[1:]])

"""r-parity beside the hand-written scripts: python benchmarks/speed.py [SEED]

Needs `r-parity install-r`. The scripts use that R and its compiled rpy2, as r-parity does.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.engines.r.discovery import find_installations

import inputs
from measure import measure_commands

RUN_COMMAND = (sys.executable, "-m", "harness", "run", "--r", "live")
BENCHMARK_DIRECTORY = Path(__file__).parent


def build_script_environment(directory: Path) -> dict[str, str]:
    """Return an environment with the installed R's rpy2. One from pip uses the slower ABI mode."""
    installation = next(each for each in find_installations() if each.prefix)
    prefix = Path(str(installation.prefix))
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", str(directory)]
    subprocess.run([*install, "cffi", "tzlocal"], check=True)
    site = next(prefix.glob("lib/python*/site-packages"))
    for part in [*site.glob("rpy2*"), *site.glob("_rinterface_cffi_*")]:
        (directory / part.name).symlink_to(part)
    return installation.build_environment() | {
        "PYTHONPATH": str(directory),
        "LD_LIBRARY_PATH": f"{prefix}/lib/R/lib:{prefix}/lib",
        "RPY2_CFFI_MODE": "API",
    }


def compare_with_scripts(directory: Path, seed: int, million: Path) -> None:
    environment = build_script_environment(directory / "site")
    one, suite = (
        inputs.write_suite(directory / f"suite-{cases}", cases, seed) for cases in (1, 1000)
    )
    glms = inputs.write_suite(directory / "glms", 1000, seed, glm=True)
    print("| Work | Script | r-parity | Speed-up |\n|---|--:|--:|--:|")
    for title, script, path, repeats in [
        ("One small case, cold", "by_hand.py", one, 5),
        ("1,000 cases of 10 to 60 rows", "by_hand.py", suite, 3),
        ("1,000 GLM cases of 40 to 90 rows", "by_hand_glm.py", glms, 3),
        ("1,000,000 x 20 from CSV", "by_hand.py", million.parent, 3),
    ]:
        by_hand = sys.executable, BENCHMARK_DIRECTORY / script, path
        pairs = [  # They alternate, since a machine's speed can drift.
            (
                measure_commands(*by_hand, repeats=1, environment=environment),
                measure_commands(*RUN_COMMAND, path, repeats=3),
            )
            for _ in range(repeats)
        ]
        pairs.sort(key=lambda pair: pair[0].seconds / pair[1].seconds)
        baseline, product = pairs[repeats // 2]
        ratio = baseline.seconds / product.seconds
        print(f"| {title} | {baseline} | {product} | {ratio:.1f}x |", flush=True)


def measure_engine_seconds(case: Path, repeats: int) -> dict[str, float]:
    runs = []
    for _ in range(repeats):
        measure_commands(*RUN_COMMAND, case, "--json", case.with_suffix(".json"), repeats=1)
        runs.append(json.loads(case.with_suffix(".json").read_text())["cases"][0]["engines"])
    return {name: statistics.median(run[name]["seconds"] for run in runs) for name in runs[0]}


def compare_engines(directory: Path, seed: int, million: Path) -> None:
    logistic = inputs.write_large_case(
        directory / "logistic", 1_000_000, 20, seed, family="binomial"
    )
    levels = inputs.write_large_case(directory / "levels", 100_000, 2, seed, levels=200)
    print("\n| Fit | R | statsmodels | Native | Against the faster |\n|---|--:|--:|--:|--:|")
    for title, path, repeats in [
        ("1,000,000 x 20", million, 3),
        ("100,000 x 100", inputs.write_large_case(directory / "wide", 100_000, 100, seed), 3),
        ("100,000 rows, a 200-level factor", levels, 3),
        ("3,000 x 1,000", inputs.write_large_case(directory / "widest", 3_000, 999, seed), 3),
        ("Logistic, 1,000,000 x 20", logistic, 1),
    ]:
        seconds = measure_engine_seconds(path, repeats)
        times = " | ".join(f"{seconds[name]:.2f} s" for name in ("r", "statsmodels", "native"))
        ratio = min(seconds["r"], seconds["statsmodels"]) / seconds["native"]
        print(f"| {title} | {times} | {ratio:.1f}x |", flush=True)


def main(directory: Path, seed: int) -> None:
    million = inputs.write_large_case(directory / "million", 1_000_000, 20, seed)
    compare_with_scripts(directory, seed, million)
    compare_engines(directory, seed, million)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory), int(sys.argv[1]) if sys.argv[1:] else 0)

"""Each kind of model through each interface: python benchmarks/interfaces.py [SEED [TEXT]]

It prints the seconds for a suite of 200 cases of 60 rows, and for one case of 200,000 rows. With a
text, only for the kinds that have it in their name.
"""

import sys
import tempfile
from pathlib import Path

import inputs
from measure import measure_commands

VERIFY = "import harness, sys; harness.verify(sys.argv[1], r='live').assert_agrees()"
INTERFACES = (
    (sys.executable, "-m", "harness", "run", "--r", "live"),
    (sys.executable, "-c", VERIFY),
    (sys.executable, "-m", "pytest", "-q", "--parity-r", "live", "--parity-cases"),
)


def main(directory: Path, seed: int, text: str) -> None:
    print("| Kind | 200 cases of 60 rows | One case of 200,000 rows |\n|---|--:|--:|")
    for kind in (kind for kind in inputs.KINDS if text in kind):
        cells = []
        for cases, rows in [(200, 60), (1, 200_000)]:
            suite = inputs.write_kind_suite(directory / f"{kind}-{rows}", kind, cases, rows, seed)
            runs = (measure_commands(*each, suite, repeats=1, cwd=directory) for each in INTERFACES)
            cells.append(" / ".join(f"{run.seconds:.1f}" for run in runs))
        print(f"| {kind} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 0, "".join(sys.argv[2:]))

"""The R files that dispatch on the kind of model pass lintr."""

import subprocess

import pytest

from harness.engines.r.discovery import find_installations

from support import PROJECT_ROOT

CODE_DIRECTORY = PROJECT_ROOT / "harness/engines/r/code"
LINTED_PATTERNS = ("accelerators.R", "kinds.R", "matrix_fit.R", "shared_statistics.R", "models/*.R")

# The worker evaluates all files in one environment, so the usage linter must see all of them.
LINT_SCRIPT = """
paths <- commandArgs(TRUE)
all_paths <- list.files(paths[1], "[.]R$", full.names = TRUE, recursive = TRUE)
for (path in sort(all_paths, method = "radix")) {
  if (basename(path) != "serve.R") sys.source(path, globalenv())
}
for (path in paths[-1]) {
  lints <- c(lintr::lint(path), lintr::lint(path, lintr::object_usage_linter()))
  for (lint in lints) cat(lint$filename, lint$line_number, lint$message, "\\n")
}
"""


@pytest.mark.subprocess
def test_linted_r_files_have_no_lints(write):
    paths = [path for pattern in LINTED_PATTERNS for path in CODE_DIRECTORY.glob(pattern)]
    assert len(paths) > len(LINTED_PATTERNS)
    installation = find_installations()[0]
    process = subprocess.run(
        [installation.rscript_path, write("lint.R", LINT_SCRIPT), CODE_DIRECTORY, *paths],
        env=installation.build_environment(),
        capture_output=True,
        text=True,
    )
    assert (process.returncode, process.stdout) == (0, ""), process.stderr

"""The importer's R package passes lintr and its own unit tests."""

import subprocess

import pytest

from harness.engines.r.discovery import find_installations

from support import PROJECT_ROOT

pytestmark = pytest.mark.subprocess

PACKAGE_DIRECTORY = PROJECT_ROOT / "harness/importer/rpackage"

LOAD_SCRIPT = """
package_directory <- commandArgs(TRUE)[1]
namespace <- source(file.path(package_directory, "exec/load.R"))$value(package_directory)
"""

# The package is not installed, so the usage linter finds its functions on the search path.
LINT_SCRIPT = """
attach(namespace, name = "importer", warn.conflicts = FALSE)
paths <- list.files(package_directory, "[.]R$", full.names = TRUE, recursive = TRUE)
stopifnot(length(paths) > 1)
for (path in paths) {
  lints <- lintr::lint(path)
  if (basename(dirname(path)) == "R") {
    lints <- c(lints, lintr::lint(path, lintr::object_usage_linter()))
  }
  for (lint in lints) cat(basename(path), lint$line_number, lint$message, "\\n")
}
"""

TEST_SCRIPT = """
sys.source(commandArgs(TRUE)[2], list2env(mget("package_directory"), parent = namespace))
"""


@pytest.fixture
def run_r_script(write):
    """Runs R code after loading the package, and asserts that it succeeds and prints nothing."""

    def run(code, *arguments):
        installation = find_installations()[0]
        script_path = write("script.R", LOAD_SCRIPT + code)
        process = subprocess.run(
            [installation.rscript_path, script_path, PACKAGE_DIRECTORY, *arguments],
            env=installation.build_environment(),
            capture_output=True,
            text=True,
        )
        assert (process.returncode, process.stdout) == (0, ""), process.stdout + process.stderr

    return run


def test_package_has_no_lints(run_r_script):
    run_r_script(LINT_SCRIPT)


@pytest.mark.parametrize(
    "path", sorted(PACKAGE_DIRECTORY.glob("tests/test_*.R")), ids=lambda path: path.stem
)
def test_unit_tests_pass(run_r_script, path):
    run_r_script(TEST_SCRIPT, path)

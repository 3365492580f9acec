"""A user's own R: its library paths, and the hints about its packages and its rpy2."""

import os

import pytest

from harness.engines.r import discovery, session
from harness.engines.r.discovery import COMPLETION_MARKER, Installation
from harness.engines.r.source_package import read_source_package
from harness.errors import VerificationError

from support import LEAF_CASE_YAML

# Makes the installed R and its Python stand in for a user's own.
AS_OWN_R = """
from harness.engines.r import discovery
import os
managed = discovery.find_installations()[0]
os.environ.update(managed.build_environment(), R_ENVIRON_USER="")
discovery.Installation.python_command = managed.python_command
discovery.find_installations = lambda version=None: [discovery.Installation(None)]
"""


@pytest.fixture
def own_r(write):
    """The environment in which the command uses an R that `install-r` does not manage."""
    directory = write("site/sitecustomize.py", AS_OWN_R).parent
    return {"PYTHONPATH": os.pathsep.join([str(directory), os.getenv("PYTHONPATH", "")])}


@pytest.mark.parametrize(
    ("command", "file", "text"),
    [
        ("run", "a.yaml", "formula: y ~ x\ndata: nosuch::table\n"),
        ("import", "a.R", "library(nosuch)\nlm(y ~ x, table)\n"),
        ("import", "a.Rmd", "```{r}\nlibrary(nosuch)\nlm(y ~ x, table)\n```\n"),
    ],
)
def test_own_r_is_told_to_use_install_packages(cli, write, own_r, command, file, text):
    process = cli(command, write(file, text), **own_r)
    assert 'run `install.packages("nosuch")` in R' in process.output
    assert "--package" not in process.output


@pytest.mark.live_r
def test_r_code_that_lacks_a_package_has_a_hint():
    request = {"task": "evaluate", "code": "library(nosuch)", "values": {}, "folder": "."}
    with pytest.raises(VerificationError) as caught:
        session.get_shared_session(purpose="code").submit(request, 60)()
    assert caught.value.hint == "run `r-parity install-r --package nosuch`"


def test_package_hint_names_the_installation_that_lacks_it(write, tmp_path, monkeypatch):
    monkeypatch.setenv("R_PARITY_HOME", str(tmp_path))
    older, newer = (write(f"r-{v}/{COMPLETION_MARKER}", "").parent for v in ("4.3", "4.5"))
    assert [Installation(p).format_package_hint("a", "b") for p in (older, newer, None)] == [
        "run `r-parity install-r 4.3 --package a --package b`",
        "run `r-parity install-r --package a --package b`",
        'run `install.packages(c("a", "b"))` in R',
    ]


def test_own_r_gets_only_the_library_paths_of_renviron(cli, write, tmp_path, own_r):
    write("tiny/DESCRIPTION", "Package: tiny\nVersion: 1.0\n")
    write("tiny/NAMESPACE", "")
    write("tiny/data/leaf.R", "leaf <- data.frame(x = 1:5, y = c(2, 1, 4, 3, 6))\n")
    (library := tmp_path / "my library").mkdir()
    read_source_package(tmp_path / "tiny", tmp_path).install(
        discovery.find_installations()[0], library
    )
    write(".Renviron", '# R_LIBS=no\nR_LIBS_USER = "${UNSET:-~}/my library"\nR_HOME=/nowhere\n')
    case = write("a.yaml", "formula: y ~ x\ndata: tiny::leaf\n")
    process = cli(
        "run", case, HOME=tmp_path, R_PARITY_HOME=discovery.get_cache_directory(), **own_r
    )
    assert process.returncode == 0, process.output


@pytest.mark.parametrize(("version", "has_remedy"), [("4.4.3", True), ("4.6.1", False)])
def test_rpy2_failure_has_a_remedy_only_before_r_4_5(cli, write, tmp_path, version, has_remedy):
    write("R/bin/Rscript", f"#!/bin/sh\nprintf {version}\n").chmod(0o755)
    write("site/rpy2/__init__.py", "raise ImportError('undefined symbol: R_getVar')")
    path = os.pathsep.join([str(tmp_path / "site"), os.getenv("PYTHONPATH", "")])
    write("leaf.yaml", LEAF_CASE_YAML)
    for arguments in (["doctor"], ["run", "leaf.yaml", "--r", "live"]):
        process = cli(*arguments, PYTHONPATH=path, R_HOME=tmp_path / "R", R_PARITY_HOME=tmp_path)
        remedy = 'needs rpy2 before 3.6.7: pip install "rpy2<3.6.7" "rpy2-rinterface<3.6.6"'
        assert "undefined symbol: R_getVar" in process.output
        assert (remedy in process.output) == has_remedy

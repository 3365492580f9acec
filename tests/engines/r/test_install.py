"""`install-r`, against a loopback mirror that serves stub packages."""

import shlex
import shutil
import signal
import socket
import subprocess
import sys
import threading
import tomllib

import pytest
from packaging.requirements import Requirement

from harness.engines.r import install
from harness.engines.r.conda import RPY2_REQUIREMENT
from harness.engines.r.discovery import (
    COMPLETION_MARKER,
    find_installations,
    format_rpy2_command,
    get_install_prefix,
)
from harness.engines.r.source_package import read_source_package
from harness.errors import InvalidInputError, VerificationError

from conda_channel import DEFAULT_CONDA_PACKAGES, install_packages, read_package_versions
from support import PROJECT_ROOT, wait_for_process_exit, wait_until


@pytest.mark.parametrize(("r_version", "python_version"), [("4.3", "3.12.0"), ("4.5.0", "3.14.0")])
def test_new_installation_gets_the_newest_python_that_has_rpy2(mirror, r_version, python_version):
    prefix = install.install_r(r_version, [], lambda text: None)
    assert read_package_versions(prefix)["python"] == python_version


def test_existing_installation_keeps_its_python_when_a_package_is_added(
    mirror, start_server, monkeypatch
):
    install_packages()
    newer_mirror = start_server(rpy2_builds=[("4.5", "3.15")])
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", newer_mirror.url)
    assert "r-extra" in install_packages("extra")
    assert read_package_versions(get_install_prefix("4.5"))["python"] == "3.14.0"


@pytest.mark.parametrize(
    ("version", "rpy2_builds", "missing"),
    [
        ("4.6", [("4.5", "3.14")], "rpy2 for R 4.6"),
        ("4.6", [("4.6", "3.15")], "fixest for R 4.6"),
        ("4.9", [("4.5", "3.14")], "R 4.9"),
    ],
)
def test_version_without_builds_is_a_one_line_error(
    start_server, monkeypatch, tmp_path, version, rpy2_builds, missing
):
    server = start_server(rpy2_builds=rpy2_builds)
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.url)
    with pytest.raises(VerificationError) as caught:
        install.install_r(version, [], lambda text: None)
    (line,) = str(caught.value).splitlines()
    assert line.startswith(f"conda-forge has no {missing} on ")
    assert line.endswith("put it on PATH and run `pip install rpy2`")
    assert all("repodata" in path for path in server.request_counts)
    assert not list(tmp_path.glob("cache/r-*"))


def test_new_version_installs_once_its_builds_are_in_the_index(start_server, monkeypatch):
    server = start_server(rpy2_builds=[("4.6", "3.15")], fixest_r_version="4.6")
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", server.url)
    versions = read_package_versions(install.install_r("4.6", [], lambda text: None))
    assert (versions["r-base"], versions["python"]) == ("4.6.0", "3.15.0")
    assert "r-fixest" in versions


def test_request_is_retried_after_status_503(mirror):
    mirror.on_request = lambda path: 503 if mirror.request_counts[path] == 1 else None
    assert "r-base" in install_packages()


def test_request_is_retried_after_a_temporary_dns_failure(mirror, monkeypatch):
    resolve, failures = socket.getaddrinfo, [socket.gaierror(socket.EAI_AGAIN, "Temporary failure")]

    def resolve_after_failure(*arguments, **options):
        if failures:
            raise failures.pop()
        return resolve(*arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", resolve_after_failure)
    assert "r-base" in install_packages()
    assert not failures


def test_failed_download_is_an_error_and_the_next_run_succeeds(mirror, cli):
    mirror.on_request = lambda path: 403 if "r-base" in path else None
    process = cli("install-r")
    assert process.returncode == 3
    assert "r-base-4.5.0-0.tar.bz2: HTTP status 403" in process.stderr
    mirror.on_request = lambda path: None
    assert install_packages() == {"r-base", "rpy2", *DEFAULT_CONDA_PACKAGES}


def test_forbidden_package_does_not_block_later_runs(mirror):
    initial_packages = install_packages()
    mirror.on_request = lambda path: 403 if "r-extra" in path else None
    with pytest.raises(VerificationError, match="r-extra"):
        install_packages("extra")
    assert install_packages() == initial_packages


def test_r_extra_allows_the_rpy2_that_an_older_r_needs():
    project = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text())["project"]
    (requirement,) = map(Requirement, project["optional-dependencies"]["r"])
    advised = Requirement(shlex.split(format_rpy2_command("4.4.3"))[2])
    assert "3.6.6" in requirement.specifier & advised.specifier
    # conda's bound cannot follow pip's: the newest build of rpy2 for R 4.3 is 3.5.11.
    assert "3.5.11" in Requirement(RPY2_REQUIREMENT).specifier


def test_default_package_without_a_build_is_skipped_unless_requested(mirror):
    lines = []
    prefix = install.install_r("4.3", [], lines.append)
    assert DEFAULT_CONDA_PACKAGES - set(read_package_versions(prefix)) == {"r-fixest"}
    assert "Skipping fixest: no build for R 4.3" in lines
    mirror.request_counts.clear()
    install.install_r("4.3", [], lines.append)
    assert not mirror.request_counts
    with pytest.raises(VerificationError, match=r"no builds of these that work with R 4\.3"):
        install_packages("fixest")


def test_missing_default_packages_are_added_to_an_existing_installation(mirror, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(install, "DEFAULT_PACKAGES", ["MASS"])
        assert install_packages("extra", "splines") == {"r-base", "rpy2", "r-mass", "r-extra"}
    assert install_packages() == {"r-base", "rpy2", "r-extra", *DEFAULT_CONDA_PACKAGES}


@pytest.mark.parametrize(
    ("package", "message"),
    [("NoSuch", "has no R package NoSuch"), ("old", "no builds of these that work with R 4.5")],
)
def test_unavailable_package_is_an_error_without_credentials(
    mirror, tmp_path, monkeypatch, package, message
):
    monkeypatch.setenv("CONDA_CHANNEL_ALIAS", mirror.url.replace("//", "//me:secret@"))
    initial_packages = install_packages()
    with pytest.raises(VerificationError, match=message) as caught:
        install_packages(package)
    assert "secret" not in str(caught.value)
    assert install_packages() == initial_packages


def interrupt_install(mirror, url_part, *arguments, number=signal.SIGTERM):
    """Signal `install-r` twice while it waits for the file whose URL contains `url_part`."""
    requested, released = threading.Event(), threading.Event()

    def block_request(path):
        if url_part in path:
            requested.set()
            released.wait(60)

    mirror.on_request = block_request
    code = (
        "from harness.engines.r import install; install._probe_r_version = lambda prefix: '4.5.0'"
    )
    command = [sys.executable, "-c", f"{code}; import harness.__main__", "install-r", *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        assert requested.wait(60)
        process.send_signal(number)
        process.send_signal(number)
        released.set()
        assert (process.wait(60), set(process.stderr.read().split())) == (130, {b"interrupted"})


@pytest.mark.subprocess
@pytest.mark.parametrize(
    ("url_part", "number"),
    [("repodata", signal.SIGTERM), ("r-base", signal.SIGTERM), ("r-base", signal.SIGINT)],
)
def test_the_next_run_finishes_an_interrupted_installation(mirror, tmp_path, url_part, number):
    interrupt_install(mirror, url_part, number=number)
    assert not list(tmp_path.rglob(COMPLETION_MARKER))
    assert install_packages() == {"r-base", "rpy2", *DEFAULT_CONDA_PACKAGES}


def test_next_run_repairs_a_partially_installed_package(mirror, monkeypatch):
    install_packages()
    with monkeypatch.context() as patch:
        patch.setattr("rattler.install", lambda *arguments, **options: sys.exit(130))
        with pytest.raises(SystemExit):
            install_packages("extra")
    partial_file = get_install_prefix("4.5") / "lib/R/library/extra/Meta/whole"
    partial_file.parent.mkdir(parents=True)
    partial_file.write_text("tr")
    assert "r-extra" in install_packages()
    assert partial_file.read_text() == "true"


@pytest.fixture
def source(tmp_path):
    directory = tmp_path / "tiny-main"
    (directory / "R").mkdir(parents=True)
    (directory / "DESCRIPTION").write_text(
        "Package: tiny\nVersion: 1.0\nDepends: R (>= 3.5)\nImports: stats,\n    MASS (>= 7.0)\n"
    )
    (directory / "NAMESPACE").write_text("export(twice)\n")
    (directory / "R/twice.R").write_text("twice <- function(x) 2 * x\n")
    return directory


@pytest.mark.parametrize("form", ["", "gztar", "zip"])
def test_source_package_metadata_is_read_from_directory_or_archive(source, tmp_path, form):
    path = shutil.make_archive(str(source), form, tmp_path, source.name) if form else source
    package = read_source_package(tmp_path / path, tmp_path / "scratch")
    assert (package.name, package.dependencies) == ("tiny", ("stats", "MASS"))


@pytest.mark.subprocess
def test_source_package_installs_or_reports_the_r_error(source, tmp_path):
    installation, package = (
        find_installations()[0],
        read_source_package(source, tmp_path / "scratch"),
    )
    (library := tmp_path / "library").mkdir()
    package.install(installation, library)
    code = "library(tiny, lib.loc = commandArgs(TRUE)); cat(twice(21))"
    assert (
        subprocess.check_output(
            [installation.rscript_path, "-e", code, library], env=installation.build_environment()
        )
        == b"42"
    )
    (source / "R/twice.R").write_text("twice <- function(x) {\n")
    with pytest.raises(VerificationError, match="unable to collate and parse"):
        package.install(installation, library)


@pytest.mark.subprocess
def test_killed_installer_terminates_r_and_its_stale_lock_is_removed(source, tmp_path):
    (library := tmp_path / "library").mkdir()
    pid_path, slow_script = tmp_path / "pid", source / "R/slow.R"
    slow_script.write_text(f"cat(Sys.getpid(), '\\n', file = '{pid_path}'); Sys.sleep(100)\n")
    code = (
        "import sys; from harness.engines.r.install import *; _, source, library = sys.argv; "
        "read_source_package(Path(source), Path()).install(find_installations()[0], Path(library))"
    )
    with subprocess.Popen([sys.executable, "-c", code, source, library]) as process:
        wait_until(lambda: pid_path.exists() and pid_path.read_text().endswith("\n"))
        process.terminate()
    assert wait_for_process_exit(int(pid_path.read_text()))
    assert any(library.glob("00LOCK*"))
    slow_script.unlink()
    read_source_package(source, tmp_path).install(find_installations()[0], library)
    assert (library / "tiny/R/tiny.rdb").exists()


def test_source_package_dependencies_are_installed_from_conda_forge(mirror, source, monkeypatch):
    (source / "DESCRIPTION").write_text("Package: tiny\nImports: extra, utils\n")
    installed_sources = []
    monkeypatch.setattr(
        install.SourcePackage, "install", lambda self, *_: installed_sources.append(self.name)
    )
    assert "r-extra" in install_packages(str(source))
    assert installed_sources == ["tiny"]


def test_invalid_source_package_is_rejected_before_any_download(mirror, source, tmp_path):
    (source / "src").mkdir()
    (tmp_path / "cut.tar.gz").write_text("not an archive")
    expected_messages = {
        source: "tiny has compiled code",
        source / "R": "not one R package",
        tmp_path / "cut.tar.gz": "cannot unpack",
        tmp_path / "absent.zip": "no such directory or archive",
    }
    for path, message in expected_messages.items():
        with pytest.raises(InvalidInputError, match=message):
            install_packages(str(path))
    assert not mirror.request_counts

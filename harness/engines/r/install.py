"""Installs R and rpy2 from conda-forge in a private prefix, without conda or root access."""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from harness.data.files import write_atomically
from harness.engines.r.conda import (
    InstallRequest,
    ProgressCallback,
    install_packages,
    read_unfinished_packages,
)
from harness.engines.r.discovery import (
    COMPLETION_MARKER,
    DEFAULT_PACKAGES,
    DEFAULT_VERSION,
    Installation,
    find_installations,
    get_cache_directory,
    get_install_prefix,
    get_library_directory,
    require_posix,
)
from harness.engines.r.mirrors import redact_credentials
from harness.engines.r.session import RSession
from harness.engines.r.source_package import SourcePackage, is_source_path, read_source_package
from harness.errors import HarnessError, InvalidInputError, VerificationError, quote_text

_BASE_PACKAGES = frozenset(
    {
        *("base", "compiler", "datasets", "graphics", "grDevices", "grid", "methods", "parallel"),
        *("splines", "stats", "stats4", "tcltk", "tools", "utils"),
    }
)


def install_r(
    version: str | None, packages: Sequence[str], report_progress: ProgressCallback
) -> Path:
    """Install R and `packages`, and return the prefix.

    Args:
        version: The version of R. If None, `packages` go to the newest installed R, if any.
        packages: Each is a package's name or the path of its source.
        report_progress: Receives each line of progress.

    Raises:
        InvalidInputError: `version` or one of `packages` is malformed.
        VerificationError: The download or the installation failed, or the system is not POSIX.
    """
    require_posix()
    prefixes = [
        installation.prefix.name
        for installation in find_installations()
        if installation.prefix and packages
    ]
    version = version or (prefixes[0].removeprefix("r-") if prefixes else DEFAULT_VERSION)
    prefix = get_install_prefix(version)
    names = [package for package in packages if not is_source_path(package)]
    for name in names:
        if not re.fullmatch(r"[A-Za-z][\w.-]*", name, re.ASCII):
            raise InvalidInputError(
                f"{quote_text(name)} is not the name of an R package", "write it as MASS"
            )
    try:
        with _acquire_install_lock(report_progress), _create_unpack_directory() as unpack_directory:
            sources = [
                read_source_package(Path(path).expanduser(), unpack_directory / str(index))
                for index, path in enumerate(filter(is_source_path, packages))
            ]
            names += _list_missing_dependencies(sources, prefix)
            _ensure_installed(prefix, version, names, report_progress)
            for source in sources:
                source.install(Installation(prefix), get_library_directory(prefix))
                report_progress(f"{source.name} is installed")
    except HarnessError:
        raise
    except Exception as error:  # rattler's errors have no common base class
        message = f"cannot install R {version}: {redact_credentials(str(error).strip())}"
        hint = f"check the disk space and the permissions in {get_cache_directory()}"
        raise VerificationError(message, hint) from None
    return prefix


@contextmanager
def _acquire_install_lock(report_progress: ProgressCallback) -> Iterator[None]:
    get_cache_directory().mkdir(parents=True, exist_ok=True)
    lock = FileLock(get_cache_directory() / "install.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        report_progress("Waiting for another install-r to finish...")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _create_unpack_directory() -> Iterator[Path]:
    """Yield a temporary path. It is fixed, so the next run removes what a killed run leaves."""
    directory = get_cache_directory() / "unpacked"
    shutil.rmtree(directory, ignore_errors=True)
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def _list_missing_dependencies(sources: Sequence[SourcePackage], prefix: Path) -> list[str]:
    source_names = {source.name for source in sources}
    dependencies = [
        name for source in sources for name in source.dependencies if name not in source_names
    ]
    return [
        name
        for name in dependencies
        if not (get_library_directory(prefix) / name / "Meta").is_dir()
    ]


def _quote_paths(prefix: Path) -> None:
    """Quote `prefix` in conda's launcher script for R, which fails on a path with a space."""
    script = prefix / "lib" / "R" / "bin" / "R"
    if " " in str(prefix):
        text = re.sub(rf"(?m)^(\w+)=({re.escape(str(prefix))}.*)", r'\1="\2"', script.read_text())
        script.write_text(re.sub(r'(?<!")\$\{SED\}', '"${SED}"', text))


def _probe_r_version(prefix: Path) -> str:
    session = RSession(candidates=[Installation(prefix)])
    try:
        return session.get_version()
    finally:
        session.close()


def _to_conda_names(packages: Sequence[str]) -> dict[str, str]:
    return {f"r-{p.lower().removeprefix('r-')}": p for p in packages if p not in _BASE_PACKAGES}


def _ensure_installed(
    prefix: Path, version: str, packages: Sequence[str], report_progress: ProgressCallback
) -> None:
    """Install what `prefix` lacks of R, `packages`, and the default packages that have a build."""
    defaults, required = _to_conda_names(DEFAULT_PACKAGES), _to_conda_names(packages)
    marker = prefix / COMPLETION_MARKER
    marked_names: list[str] = []  # including the default packages that were skipped
    try:
        if marker.exists() and (actual_version := _probe_r_version(prefix)):
            marked_names = marker.read_text().split()
    except VerificationError:
        report_progress(f"The R in {prefix} does not start, so it is installed again.")
    unfinished = read_unfinished_packages(prefix) if marked_names else []
    installed_names = {path.name.rsplit("-", 2)[0] for path in prefix.glob("conda-meta/*.json")}
    if defaults.keys() <= {*marked_names} and required.keys() <= installed_names and not unfinished:
        report_progress(f"R {actual_version} is already installed in {prefix}")
        return
    if not marked_names:
        marker.unlink(missing_ok=True)
        shutil.rmtree(prefix, ignore_errors=True)
    names = {name: name.removeprefix("r-") for name in [*marked_names, *unfinished]}
    names |= defaults | required
    install_packages(
        InstallRequest(prefix, version, names, defaults.keys() - required), report_progress
    )
    if not marked_names:
        _quote_paths(prefix)
    actual_version = _probe_r_version(prefix)
    write_atomically(marker, "\n".join(sorted(names)) + "\n")
    report_progress(f"R {actual_version} is installed in {prefix}")

"""Reads and installs a pure-R source package from a local directory or archive."""

import re
import shutil
import subprocess
import tarfile
from contextlib import ExitStack
from dataclasses import dataclass
from email import message_from_string
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.engines.r.discovery import Installation
from harness.errors import InvalidInputError, SourceLocation, VerificationError
from harness.processes import posix

_ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar", ".tar.bz2", ".tar.xz", ".zip")
_LOG_TAIL_LINE_COUNT = 4


def is_source_path(text: str) -> bool:
    """Return whether the `--package` value `text` is a path rather than a package name."""
    return "/" in text or text in (".", "..") or text.endswith(_ARCHIVE_SUFFIXES)


@dataclass(frozen=True)
class SourcePackage:
    """An unpacked source package."""

    name: str
    directory: Path
    dependencies: tuple[str, ...]  # the packages in its Depends and Imports

    def install(self, installation: Installation, library: Path) -> None:
        """Install into `library` with `R CMD INSTALL` of `installation`, which runs package code.

        Raises `VerificationError`, with the end of R's log, if the command fails.
        """
        r_executable = Path(installation.rscript_path).with_name("R")
        command = [
            str(r_executable),
            "CMD",
            "INSTALL",
            "--no-docs",
            f"--library={library}",
            str(self.directory),
        ]
        # R fails if it finds the stale lock of an interrupted installation.
        for lock in library.glob("00LOCK*"):
            shutil.rmtree(lock)
        with ExitStack() as cleanup:
            temporary_directory = cleanup.enter_context(TemporaryDirectory(prefix="r-parity-"))
            process = posix.start_process_group(
                command,
                env=installation.build_environment() | {"TMPDIR": temporary_directory},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            posix.supervise_process_group(process, Path(temporary_directory), cleanup)
            output = process.communicate()[0].decode(errors="replace")
        if process.returncode:
            log = [line for line in output.splitlines() if not line.startswith("*")]
            message = f"R cannot install {self.name}: {' '.join(log[-_LOG_TAIL_LINE_COUNT:])}"
            raise VerificationError(message, "correct the package, or try another version of it")


def read_source_package(path: Path, unpack_directory: Path) -> SourcePackage:
    """Return the package at `path`. An archive is extracted into `unpack_directory`.

    Raises `InvalidInputError` unless `path` contains exactly one package, with no compiled code.
    """
    location, directory = SourceLocation(str(path)), path
    hint = "give a directory with a DESCRIPTION file, or a .tar.gz or .zip file of one"
    if not path.exists():
        raise InvalidInputError("there is no such directory or archive", hint, location)
    if path.is_file():
        directory = unpack_directory
        try:
            shutil.unpack_archive(path, directory, filter=None if path.suffix == ".zip" else "data")
        except OSError, EOFError, tarfile.TarError:
            raise InvalidInputError("cannot unpack this file", hint, location) from None
    description_paths = [*directory.glob("DESCRIPTION")] or [*directory.glob("*/DESCRIPTION")]
    text = (
        description_paths[0].read_text("utf-8-sig", "replace")
        if len(description_paths) == 1
        else ""
    )
    fields = message_from_string(text)
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9.]*", name := fields.get("Package", "").strip()):
        raise InvalidInputError("this is not one R package", hint, location)
    if (description_paths[0].parent / "src").is_dir() or (
        description_paths[0].parent / "libs"
    ).is_dir():
        hint = "only packages of R code alone are installed from source; try its name instead"
        raise InvalidInputError(f"{name} has compiled code", hint, location)
    dependency_text = re.sub(
        r"\([^)]*\)", "", f"{fields.get('Depends', '')},{fields.get('Imports', '')}"
    )
    dependencies = [package for package in re.findall(r"[\w.]+", dependency_text) if package != "R"]
    return SourcePackage(name, description_paths[0].parent.absolute(), tuple(dependencies))

"""Finds installations of R: the current interpreter's, and the prefixes made by `install-r`."""

import os
import re
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple
lazy import subprocess

lazy from platformdirs import user_cache_path

from harness.errors import InvalidInputError, VerificationError, quote_text
from harness.processes import posix

DEFAULT_VERSION = "4.5"
# The packages required by the bundled cases, the optional statistics and `import`.
DEFAULT_PACKAGES = (
    "MASS",
    "statmod",
    "car",
    "sandwich",
    "lmtest",
    "knitr",
    "glmnet",
    "leaps",
    "fixest",
)
COMPLETION_MARKER = "r-parity-finished"  # written last, so an interrupted install has none
_LIBRARY_VARIABLE = r"(?m)^\s*(R_LIBS(?:_USER|_SITE)?)\s*=(.*)"


class Installation(NamedTuple):
    """An installation in `prefix`, or the current interpreter's rpy2 and R if that is None."""

    prefix: Path | None

    def __str__(self) -> str:
        return str(self.prefix or f"rpy2 in {sys.executable}")

    @property
    def python_command(self) -> list[str]:
        return (
            [str(self.prefix / "bin" / "python"), "-I"] if self.prefix else [sys.executable, "-P"]
        )

    @property
    def rscript_path(self) -> str:
        home = self.build_environment().get("R_HOME")
        return str(Path(home, "bin", "Rscript")) if home else "Rscript"

    def build_environment(self) -> dict[str, str]:
        """Return R's environment, without start-up files: they can change a fit's options."""
        environment = dict(os.environ)
        if self.prefix:
            environment = {
                name: value
                for name, value in environment.items()
                if not name.startswith(("R_", "RPY2_"))
            }
            environment |= {
                "R_HOME": str(self.prefix / "lib" / "R"),
                "R_LIBS_USER": "NULL",
                "PATH": f"{self.prefix / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
            }
            environment.pop("LD_LIBRARY_PATH", None)
        else:
            _add_library_variables(environment)
        startup_variables = ["R_PROFILE", "R_PROFILE_USER", "R_ENVIRON", "R_ENVIRON_USER"]
        return environment | {
            **dict.fromkeys(startup_variables, os.devnull),
            "LC_ALL": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
            "LANGUAGE": "en",
            "TZ": "UTC",
        }

    def format_package_hint(self, *packages: str) -> str:
        """Return the instruction that adds `packages` to this R."""
        if self.prefix:
            # Without a version, `install-r` adds packages to the newest installation.
            is_newest = [self] == [each for each in find_installations() if each.prefix][:1]
            version = "" if is_newest else f" {self.prefix.name.removeprefix('r-')}"
            return f"run `r-parity install-r{version} --package {' --package '.join(packages)}`"
        names = ", ".join(f'"{package}"' for package in packages)
        return f"run `install.packages({names if len(packages) == 1 else f'c({names})'})` in R"

    def run_rscript(self, code: str) -> str:
        """Return the output of the R `code`, run without rpy2, or "" if R fails."""
        command, environment = (
            [self.rscript_path, "--vanilla", "-e", code],
            self.build_environment(),
        )
        try:
            return subprocess.check_output(
                command, env=environment, stderr=subprocess.DEVNULL, text=True, timeout=60
            )
        except OSError, subprocess.SubprocessError:
            return ""

    def explain_startup_failure(self, reason: str) -> str:
        """Return `reason`, with the remedy if this is a user's R that is too old for its rpy2."""
        version = "" if self.prefix else self.run_rscript("cat(format(getRversion()))")
        if not version or parse_version(version) >= [4, 5]:
            return reason
        return f"{reason}; R {version} needs rpy2 before 3.6.7: {format_rpy2_command(version)}"


def format_rpy2_command(version: str) -> str:
    """Return the command that installs an rpy2 that can start `version` of R."""
    # rpy2 sets no upper bound on rpy2-rinterface, which calls R 4.5's C API from 3.6.6 on.
    is_old = parse_version(version) < [4, 5]
    return "pip install " + ('"rpy2<3.6.7" "rpy2-rinterface<3.6.6"' if is_old else "rpy2")


def _add_library_variables(environment: dict[str, str]) -> None:
    """Copy the library paths, and nothing else, from the user's .Renviron to `environment`."""

    def expand_variable(match: re.Match[str]) -> str:
        return environment.get(match[1]) or match[2] or ""

    path = Path(environment.get("R_ENVIRON_USER") or "~/.Renviron")
    try:
        text = os.fsdecode(path.expanduser().read_bytes())
    except OSError, RuntimeError:
        return
    for name, value in re.findall(_LIBRARY_VARIABLE, text):
        expanded = re.sub(r"\$\{(\w+)(?::?-([^}]*))?\}", expand_variable, value.strip())
        environment[name] = re.sub(r"""(["'])(.*?)\1""", r"\2", expanded)


def get_cache_directory() -> Path:
    """Return the directory in which `install-r` installs each version of R."""

    return Path(os.environ.get("R_PARITY_HOME") or user_cache_path("r-parity")).absolute()


def validate_r_version(version: str) -> str:
    """Return `version`. Raises `InvalidInputError` unless it has the form 4.5 or 4.5.3."""
    if not re.fullmatch(r"\d{1,2}\.\d{1,2}(\.\d{1,2})?", version, re.ASCII):
        raise InvalidInputError(f"{quote_text(version)} is not a version of R", "write it as 4.5")
    return version


def matches_version(actual: str, expected: str | None) -> bool:
    """Return whether `actual` (4.5.3) belongs to `expected` (4.5). None matches any version."""
    return expected is None or f"{actual}.".startswith(f"{expected}.")


def to_minor_version(version: str) -> str:
    """Return the first two components of `version`: 4.5 for 4.5.3."""
    return ".".join(version.split(".")[:2])


def parse_version(version: str) -> list[int]:
    """Return the numeric components of `version`, so that 4.10 sorts after 4.9."""
    return [int(part) for part in re.findall(r"\d+", version)]


def require_posix() -> None:
    """Raise `VerificationError`, which says what works instead, if this system cannot run R."""
    if not posix.IS_AVAILABLE:
        raise VerificationError("live R needs Linux or macOS", format_install_hint())


def format_install_hint(version: str | None = None) -> str:
    """Return the instruction that gets `version` of R, or any, on this system."""
    command = f"run `r-parity install-r{f' {version}' if version else ''}`"
    if posix.IS_AVAILABLE:
        return command
    return (
        f"on Windows, {command} inside WSL (without it, `explain`, `export`, and `run` with "
        "recorded results and your Python engines work)"
    )


def get_install_prefix(version: str) -> Path:
    """Return the installation directory for `version` of R, whether or not it exists."""
    return get_cache_directory() / f"r-{validate_r_version(version)}"


def get_library_directory(prefix: Path) -> Path:
    """Return the directory of the R packages in `prefix`."""
    return prefix / "lib" / "R" / "library"


def find_installations(version: str | None = None) -> list[Installation]:
    """Return the candidates for `version` in order of preference, without starting any."""
    if not posix.IS_AVAILABLE:
        return []
    prefixes = [marker.parent for marker in get_cache_directory().glob(f"r-*/{COMPLETION_MARKER}")]
    prefixes.sort(key=lambda prefix: parse_version(prefix.name), reverse=True)
    minor_version = version and to_minor_version(version)
    managed = [
        Installation(p)
        for p in prefixes
        if matches_version(p.name.removeprefix("r-"), minor_version)
    ]
    system = [Installation(None)] if find_spec("rpy2") else []
    return managed + system if version else system + managed

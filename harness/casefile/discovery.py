"""Finds case files."""

import os
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from harness.errors import InvalidInputError, SourceLocation

_PACKAGE_DIRECTORY = Path(__file__).parent.parent
BUNDLED_DIRECTORY_NAME = "bundled"
CASE_FILE_SUFFIXES = (".yaml", ".yml")


@cache
def get_bundled_cases_directory() -> Path:
    """Return the wheel's copy of `cases/`, or in a checkout that directory itself."""
    in_wheel = _PACKAGE_DIRECTORY / BUNDLED_DIRECTORY_NAME
    return in_wheel if in_wheel.is_dir() else _PACKAGE_DIRECTORY.parent / "cases"


def resolve_bundled_path(path: Path) -> Path:
    """Return the bundled file that `path` names as `bundled/...`, unless `path` itself exists."""
    if path.parts[:1] == (BUNDLED_DIRECTORY_NAME,) and not os.path.lexists(path):
        bundled_path = get_bundled_cases_directory().joinpath(*path.parts[1:])
        return bundled_path if os.path.lexists(bundled_path) else path
    return path


def iterate_case_files(path: Path) -> Iterator[Path]:
    """Yield `path` if it is a file, or else the non-hidden YAML files below it, in sorted order."""
    if not path.is_dir():
        yield path
        return
    # An unreadable directory is yielded as a case, so that it is reported and not skipped.
    unreadable: list[OSError] = []
    visited = set()
    for directory, subdirectories, files in os.walk(
        path, onerror=unreadable.append, followlinks=True
    ):
        real_path = os.path.realpath(directory)
        if real_path in visited:
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        for name in sorted(files):
            if name.lower().endswith(CASE_FILE_SUFFIXES) and not name.startswith("."):
                yield Path(directory, name)
    yield from (Path(error.filename) for error in unreadable)


def find_cases(paths: Iterable[Path]) -> tuple[list[Path], list[InvalidInputError]]:
    """Return the distinct case files under `paths`, and an error for each directory with none."""
    case_paths: dict[str, Path] = {}
    errors = []
    for path in paths:
        files = list(iterate_case_files(path))
        for file in files:
            case_paths.setdefault(os.path.abspath(file), file)  # noqa: PTH100
        if not files:
            hint = "name a case file, or a directory that contains .yaml files"
            errors.append(
                InvalidInputError("no case was found here", hint, SourceLocation(str(path)))
            )
    return list(case_paths.values()), errors

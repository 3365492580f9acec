"""Lists the files that a command reads, and detects an output path that is one of them."""

import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
lazy import shlex
lazy import shutil

from harness.casefile.discovery import find_cases
from harness.casefile.references import find_data_files
from harness.errors import InvalidInputError

RECORDING_SUFFIX = ".r.json"

type FileIdentity = tuple[int, int] | str


class InputFile(NamedTuple):
    """A path that a command uses, and its role for error messages, such as "the baseline"."""

    path: Path
    role: str


def get_file_identity(path: Path) -> FileIdentity:
    """Return the device and inode, or the canonical path if the file does not exist."""
    with suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    canonical_path = os.path.realpath(path)
    with suppress(OSError):  # `missing/../file` is written as `file`.
        status = Path(canonical_path).stat()
        return status.st_dev, status.st_ino
    return canonical_path


def list_case_inputs(
    paths: Iterable[Path], file_names: Collection[str] | None = None, *, recordings: bool = True
) -> Iterator[InputFile]:
    """Yield the case files under `paths`, with their data files and optionally their recordings.

    `file_names` limits the search for data files, as in `find_data_files`.
    """
    for case_path in find_cases(paths)[0]:
        yield InputFile(case_path, "a case file")
        if recordings and case_path.name:
            yield InputFile(
                case_path.with_suffix(RECORDING_SUFFIX), f"the recording of {case_path}"
            )
        for data_path in find_data_files(case_path, file_names):
            yield InputFile(data_path, f"a data file of {case_path}")


def list_engine_inputs(engines: Iterable[str]) -> Iterator[InputFile]:
    """Yield the paths that each engine's name can refer to, without importing or running it."""
    for engine in engines:
        for path in _list_engine_paths(engine):
            yield InputFile(path, f"a file of the engine {engine}")


def _list_engine_paths(engine: str) -> Iterator[Path]:
    module = engine.rpartition(":")[0]
    if engine.startswith("exec:"):
        with suppress(ValueError):  # Loading the engine reports unbalanced quotes.
            for index, word in enumerate(shlex.split(engine.removeprefix("exec:"))):
                yield Path((index == 0 and shutil.which(word)) or word)
                if "=" in word:
                    yield Path(word.partition("=")[2])
    elif module.endswith(".py"):
        yield Path(module)
    elif module:
        parts = module.split(".")
        for directory in (".", *sys.path):
            yield Path(directory, "/".join(parts) + ".py")
            for count in range(1, len(parts) + 1):
                yield Path(directory, *parts[:count], "__init__.py")


def find_collisions(
    outputs: Mapping[str, Path], inputs: Iterable[InputFile]
) -> dict[str, InvalidInputError]:
    """Return an error for each output that is one of `inputs`, keyed like `outputs` by label."""
    labels: dict[FileIdentity, list[str]] = {}
    for label, path in outputs.items():
        labels.setdefault(get_file_identity(path), []).append(label)
    errors = {}
    for input_file in inputs if outputs else ():
        for label in labels.pop(get_file_identity(input_file.path), ()):
            alias = "" if input_file.path == outputs[label] else f" ({input_file.path})"
            errors[label] = InvalidInputError(
                f"{label} would overwrite {outputs[label]}, which is {input_file.role}{alias}",
                "give the output a file name of its own",
            )
    return errors


def check_outputs(outputs: Mapping[str, Path], inputs: Iterable[InputFile]) -> None:
    """Raise `InvalidInputError` if any of `outputs` is one of `inputs`."""
    for error in find_collisions(outputs, inputs).values():
        raise error


def check_recording_paths(case_paths: Collection[Path]) -> None:
    """Raise `InvalidInputError` if a case's recording is an input or another recording."""
    owners: dict[str, Path] = {}
    outputs = {}
    for case_path in (path for path in case_paths if path.name):
        recording_path = case_path.with_suffix(RECORDING_SUFFIX)
        owner = owners.setdefault(os.path.realpath(recording_path), case_path)
        if get_file_identity(owner) != get_file_identity(case_path):
            message = f"{owner} and {case_path} would both be recorded in {recording_path}"
            raise InvalidInputError(message, "rename one of the cases")
        outputs[f"the recording of {case_path}"] = recording_path
    check_outputs(outputs, list_case_inputs(case_paths, recordings=False))

"""Normalises engine names, so that `ols:fit`, `./ols.py:fit` and the function itself match."""

import re
import shlex
import sys
from pathlib import PurePath

from harness.engines.external.resolver import (
    PROGRAM_PREFIX,
    find_registered_engines,
    is_program_engine,
    parse_engine_command,
)

type NameParts = tuple[str, ...]  # from the outermost directory or package to the function

_FILE_EXTENSION = re.compile(r"\.[A-Za-z]+$")


def parse_engine_name(engine_spec: object) -> NameParts:
    """Return the parts of the name of `engine_spec`, without importing it.

    `old/ols.py:fit` and `old.ols:fit` both give `("old", "ols", "fit")`.
    """
    if not isinstance(engine_spec, str):
        module = getattr(engine_spec, "__module__", None) or ""
        if module == "__main__":
            module = PurePath(getattr(sys.modules[module], "__file__", "")).stem
        return parse_engine_name(f"{module}:{getattr(engine_spec, '__name__', 'engine')}")
    if is_program_engine(engine_spec):
        return _parse_command_parts(parse_engine_command(engine_spec))
    if ":" not in engine_spec and engine_spec in (entry_points := find_registered_engines()):
        engine_spec = entry_points[engine_spec].value
    module, _, function = engine_spec.rpartition(":")
    path_parts = re.split(r"[./]", module.removesuffix(".py"))
    return (*(part for part in path_parts if part not in ("", "__init__")), function)


def _parse_command_parts(command: list[str]) -> NameParts:
    """Return the interpreter in `command`, if any, and the script with its arguments.

    `perl lm.pl` thus matches `./lm.pl`. Interpreter options and directories are dropped, as they do
    not identify the program.
    """
    names = [word if word[:1] == "-" else PurePath(word).name for word in command]
    script_index = next((i for i, name in enumerate(names) if i and name[:1] != "-"), 0)
    if (
        script_index
        and _FILE_EXTENSION.search(names[script_index])
        and not _FILE_EXTENSION.search(names[0])
    ):
        return re.sub(r"[\d.]+$", "", names[0]), PROGRAM_PREFIX + shlex.join(names[script_index:])
    return (PROGRAM_PREFIX + shlex.join(names),)


def format_name_parts(parts: NameParts) -> str:
    """Return `parts` formatted as `module:function` or `exec:COMMAND`."""
    if is_program_engine(parts[-1]):
        return PROGRAM_PREFIX + " ".join((*parts[:-1], parts[-1].removeprefix(PROGRAM_PREFIX)))
    return f"{'.'.join(parts[:-1])}:{parts[-1]}".removeprefix(":")


def is_same_engine(first: NameParts, second: NameParts) -> bool:
    """Return whether the shorter of `first` and `second` is a suffix of the other."""
    return all(a == b for a, b in zip(reversed(first), reversed(second), strict=False))

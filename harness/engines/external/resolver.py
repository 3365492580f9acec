"""Resolves an external engine's name to an object, in the caller's process or in a worker."""

import shlex
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import TypeGuard
lazy from importlib.metadata import EntryPoint, entry_points

from harness.errors import InvalidInputError, SourceLocation, format_suggestion, quote_text

ENTRY_POINT_GROUP = "r_parity.engines"
PROGRAM_PREFIX = "exec:"  # of an engine name that is a command
# The module and the distribution that each built-in adapter requires.
BUILTIN_ADAPTERS = frozendict(
    {
        "statsmodels-formula": ("statsmodels", "statsmodels"),
        "sklearn": ("sklearn", "scikit-learn"),
    }
)
_PACKAGE_PREFIX = f"{Path(__file__).parents[2]}/"


def resolve_engine(name: str) -> object:
    """Import and return the object that `name` refers to.

    `name` is `module:function`, `path/file.py:function` or an entry point's name. Raises
    `InvalidInputError` if it is unknown or its import fails.
    """
    module, colon, attribute = name.rpartition(":")
    entry_point = None if colon else _get_entry_point(name)
    try:
        if entry_point:
            return entry_point.load()
        if module.endswith(".py"):
            imported = _import_file(Path(module).absolute())
        else:
            if str(Path.cwd()) not in sys.path:
                sys.path.insert(0, str(Path.cwd()))
            imported = import_module(module)
        return reduce(getattr, attribute.split("."), imported)
    except (Exception, SystemExit) as error:
        hint = "check the name, and run from the directory that contains the module, or install it"
        raise InvalidInputError(
            f"cannot load the engine {quote_text(name)}: {describe_exception(error)}", hint
        ) from None


def is_program_engine(engine_spec: object) -> TypeGuard[str]:
    """Return whether `engine_spec` has the form `exec:COMMAND`."""
    return isinstance(engine_spec, str) and engine_spec.startswith(PROGRAM_PREFIX)


def parse_engine_command(name: str) -> list[str]:
    """Return the arguments of the command in `name`, split by shell rules without a shell.

    Raises `InvalidInputError` if its quotes are unbalanced.
    """
    try:
        return shlex.split(name.removeprefix(PROGRAM_PREFIX))
    except ValueError as error:
        message = f"cannot read the engine {quote_text(name)}: {error}"
        raise InvalidInputError(message, "check its quotes") from None


def find_registered_engines() -> dict[str, EntryPoint]:
    """Return the installed entry points in `ENTRY_POINT_GROUP`, by name."""
    return {entry_point.name: entry_point for entry_point in entry_points(group=ENTRY_POINT_GROUP)}


def _get_entry_point(name: str) -> EntryPoint:
    entry_points_by_name = find_registered_engines()
    if name not in entry_points_by_name:
        suggestion = format_suggestion(name, [*BUILTIN_ADAPTERS, *entry_points_by_name])
        hint = f"write module:function; for a registered engine, {suggestion}"
        raise InvalidInputError(f"unknown engine {quote_text(name)}", hint)
    return entry_points_by_name[name]


def _import_file(path: Path) -> ModuleType:
    """Import `path`, even if another module has its name, with its directory first on the path."""
    if sys.path[:1] != [str(path.parent)]:
        sys.path.insert(0, str(path.parent))
    name = path.stem
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
        name += "_"
    spec = spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


@contextmanager
def isolate_imports(name: str, modules: dict[str, ModuleType]) -> Iterator[None]:
    """Isolate the imports of the in-process engine `name` from those of other engines.

    Two engines named by path may each have a sibling `helper.py`. A module imported from the
    engine's directory is in `sys.modules` only inside this block, and in `modules` between blocks.
    """
    file = Path(name.rpartition(":")[0]).absolute()
    if file.suffix != ".py":
        yield
        return
    search_path, previous_names = sys.path[:], set(sys.modules)
    sys.path.insert(0, str(file.parent))
    sys.modules.update(modules)
    try:
        yield
    finally:
        sys.path[:] = search_path
        for key in sys.modules.keys() - previous_names:
            origin = Path(getattr(sys.modules[key], "__file__", None) or "")
            package = file.parent / key.partition(".")[0]
            if origin.parent == file.parent or origin.is_relative_to(package):
                modules[key] = sys.modules.pop(key)


def describe_exception(error: BaseException) -> str:
    """Return the type and message of `error`, and its first frame outside this package."""
    frames = traceback.extract_tb(error.__traceback__)
    internal_prefixes = (_PACKAGE_PREFIX, "<frozen", import_module.__code__.co_filename)
    external_locations = [
        SourceLocation(f.filename, f.lineno)
        for f in frames
        if not f.filename.startswith(internal_prefixes)
    ]
    return f"{type(error).__name__}: {error}" + (
        f" (at {external_locations[0]})" if external_locations else ""
    )

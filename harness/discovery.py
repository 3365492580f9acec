"""Imports the modules that register kinds of model, statistics and their handlers."""

from importlib import import_module
from pkgutil import iter_modules


def list_submodules(package: str) -> list[str]:
    """Return the qualified names of the modules directly in `package`, in alphabetical order."""
    paths = import_module(package).__path__
    return sorted(module.name for module in iter_modules(paths, f"{package}."))


def import_submodules(package: str) -> None:
    """Import each module directly in `package`, in alphabetical order."""
    for name in list_submodules(package):
        import_module(name)

"""Keeps repeated runs fast, although each has a new worker that must import the engine again.

A worker reports the installed libraries that it had to import. The caller imports them before
that engine's next run, and later workers inherit them. The user's own files are left out, so that
an edit takes effect.
"""

import os
import sys
import time
from collections import defaultdict
from contextlib import suppress
from importlib import import_module
from importlib.util import cache_from_source
from itertools import islice
from pathlib import Path
from types import ModuleType

_STANDARD_LIBRARY = f"{Path(os.__file__).parent}/"
_BYTECODE_RESOLUTION_SECONDS = 2

_PENDING_MODULES: defaultdict[str, list[str]] = defaultdict(list)  # by engine name


class ImportTracker:
    """Tracks the modules that a worker imports."""

    def __init__(self) -> None:
        # Not a copy of the names: in a fork, each reference count that changes copies a page.
        self._known_count = len(sys.modules)
        self._environment = dict(os.environ)

    def collect_new_libraries(self) -> list[str]:
        """Return the installed modules imported since the last call, which may be preloaded."""
        if len(sys.modules) == self._known_count:
            return []
        modules, libraries = sys.modules.copy(), []
        for name, module in islice(modules.items(), self._known_count, None):
            if type(module) is not ModuleType:
                continue
            file = vars(module).get("__file__") or ""
            if "-packages/" in file or file.startswith(_STANDARD_LIBRARY):
                libraries.append(name)
            elif file.endswith(".py"):
                _discard_recent_bytecode(file)
        self._known_count = len(modules)
        # A library may read, on import, a variable that the engine has set for it.
        return libraries if self._has_same_settings() else []

    def _has_same_settings(self) -> bool:
        changed = {name for name, _ in os.environ.items() ^ self._environment.items()}
        return all(name.startswith("KMP_") for name in changed)  # scikit-learn sets these itself


def _discard_recent_bytecode(source_path: str) -> None:
    """Cached bytecode is validated by whole seconds, so it could hide the next edit."""
    with suppress(OSError):
        if time.time() - Path(source_path).stat().st_mtime < _BYTECODE_RESOLUTION_SECONDS:
            Path(cache_from_source(source_path)).unlink()


def defer_preload(engine_name: str, module_names: list[str]) -> None:
    """Schedule `module_names` for the next `preload_libraries(engine_name)`."""
    _PENDING_MODULES[engine_name] += module_names


def preload_libraries(engine_name: str) -> None:
    """Import into this process the libraries that the engine's previous workers imported."""
    for module_name in _PENDING_MODULES.pop(engine_name, ()):
        with suppress(Exception):  # The worker repeats a failed import, and reports its error.
            import_module(module_name)

"""Makes the imports inside SciPy and statsmodels lazy, which halves the command's start-up time.

It sets `__lazy_modules__` in their modules and not the interpreter's mode, so no other module is
affected. Only the command enables it, and loading an engine disables it.
"""

import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

_PACKAGES = frozenset(["scipy", "statsmodels"])
_LINKS_MODULE = "statsmodels.genmod.families.links"


class _EveryModule:
    def __contains__(self, name: str) -> bool:
        return True


class _LazyNormalDistribution:
    def __getattr__(self, name: str) -> Any:
        return getattr(import_module("scipy.stats").norm, name)


@contextmanager
def _defer_scipy_stats() -> Iterator[None]:
    """Stand in for `scipy.stats` while a module names `scipy.stats.norm` as a default argument."""
    namespace, placeholder = vars(import_module("scipy")), ModuleType("scipy.stats")
    vars(placeholder)["norm"] = _LazyNormalDistribution()
    namespace["stats"] = sys.modules["scipy.stats"] = placeholder
    try:
        yield
    finally:
        del namespace["stats"], sys.modules["scipy.stats"]


class _LazyImportLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__lazy_modules__"] = _EveryModule()
        would_import_stats = self.name == _LINKS_MODULE and "scipy.stats" not in sys.modules
        # A filter that the module adds would now override that of the code which first uses it.
        with (
            warnings.catch_warnings(),
            _defer_scipy_stats() if would_import_stats else nullcontext(),
        ):
            super().exec_module(module)


class _LazyImportFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] not in _PACKAGES:
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec and type(spec.loader) is SourceFileLoader:
            spec.loader = _LazyImportLoader(name, spec.loader.path)
        return spec


_FINDER = _LazyImportFinder()


def enable_lazy_libraries() -> None:
    """Defer each top-level import of the SciPy and statsmodels modules that load from now on."""
    sys.meta_path.insert(sys.meta_path.index(PathFinder), _FINDER)


def disable_lazy_libraries() -> None:
    """Load all further modules normally."""
    if _FINDER in sys.meta_path:
        sys.meta_path.remove(_FINDER)

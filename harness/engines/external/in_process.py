"""Runs an engine in the caller's own process."""

import contextvars
import threading
from concurrent.futures import Future, wait
from importlib import import_module
from types import ModuleType

from harness.engines.external.declarations import check_declarations
from harness.engines.external.invocation import (
    LoadedEngine,
    RawResult,
    get_engine_name,
    load_python_engine,
)
from harness.engines.external.resolver import BUILTIN_ADAPTERS, isolate_imports
from harness.errors import EngineTimeoutError, VerificationError
from harness.formula.prepare import PreparedModel
from harness.lazy_libraries import disable_lazy_libraries
lazy from harness.engines.libraries import sklearn, statsmodels_formula


class InProcessEngine:
    """The engine that `engine_spec`, a name or a callable, specifies. It is loaded on first use."""

    def __init__(self, engine_spec: object) -> None:
        self._engine_spec, self._name = engine_spec, get_engine_name(engine_spec)
        self._modules: dict[str, ModuleType] = {}
        self._loaded: LoadedEngine | None = None

    def load(self) -> LoadedEngine:
        """Return the loaded engine. Raises `InvalidInputError` if there is no such engine."""
        if self._loaded is None:
            disable_lazy_libraries()
            is_builtin = isinstance(self._engine_spec, str) and self._name in BUILTIN_ADAPTERS
            with isolate_imports(self._name, self._modules):
                self._loaded = (
                    _load_builtin_adapter(self._name)
                    if is_builtin
                    else load_python_engine(self._engine_spec)
                )
        return self._loaded

    def fit(self, prepared: PreparedModel) -> RawResult:
        """Return the raw result for `prepared`, computed in this thread with no timeout."""
        engine = self.load()
        with isolate_imports(self._name, self._modules):
            return engine.call(prepared)

    def fit_with_timeout(self, prepared: PreparedModel, timeout: float) -> RawResult:
        """Return the engine's raw result for `prepared`, computed in a daemon thread.

        Raises `EngineTimeoutError` after `timeout` seconds, and abandons the thread.
        """
        future: Future[RawResult] = Future()

        def run_fit() -> None:
            try:
                future.set_result(self.fit(prepared))
            except BaseException as error:
                future.set_exception(error)

        threading.Thread(target=contextvars.copy_context().run, args=[run_fit], daemon=True).start()
        if not wait([future], timeout).done:
            raise EngineTimeoutError(
                f"it timed out after {timeout:g} s", "fix it, or raise --timeout"
            )
        return future.result()


def _load_builtin_adapter(name: str) -> LoadedEngine:
    module, distribution = BUILTIN_ADAPTERS[name]
    try:
        version = import_module(module).__version__
    except ImportError:
        message = f"the engine {name} needs {distribution}"
        raise VerificationError(message, f"run `pip install {distribution}`") from None
    adapter = statsmodels_formula if name == "statsmodels-formula" else sklearn
    models = getattr(adapter, "MODELS", ())

    def fit(prepared: PreparedModel) -> object:
        check_declarations(prepared.model.spec, families="all", models=models)
        return adapter.fit(prepared)

    return LoadedEngine(fit, version)

"""Loads and calls a Python engine, in the caller's process or in a worker."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from harness.data.arrow_objects import convert_arrow_objects
from harness.engines.external.resolver import describe_exception, resolve_engine
from harness.errors import InvalidInputError, Unsupported, VerificationError, quote_text

# Deferred, so that a worker can be forked before the slow imports.
lazy from harness.engines.external.declarations import check_declarations
lazy from harness.engines.external.problem import Problem
lazy from harness.engines.external.regressor import fit_regressor, is_regressor
lazy from harness.formula.prepare import PreparedModel

# A dataclass evaluates its annotations, but not an alias, so the import stays deferred.
type _FitFunction = Callable[[PreparedModel], object]


class NotOfferedError(Unsupported):
    """The engine was not offered the model, as its `families` or `models` do not list it."""


class RawResult(NamedTuple):
    """An engine's return value for one model, before validation."""

    return_value: object
    version: str
    elapsed_seconds: float


@dataclass(frozen=True)
class LoadedEngine:
    """An imported engine's fit function, and the version of its package."""

    fit: _FitFunction
    version: str

    def call(self, prepared: PreparedModel) -> RawResult:
        """Fit `prepared`, and return the engine's return value with the elapsed time.

        Raises:
            Unsupported: The engine declined the model, or was not offered it.
            VerificationError: The engine raised any other exception except `KeyboardInterrupt`.
        """
        start_time = time.perf_counter()
        try:
            return_value = convert_arrow_objects(self.fit(prepared))
        except NotOfferedError:
            raise
        except Unsupported as refusal:
            raise Unsupported(str(refusal.message)) from None  # not the engine's subclass
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # sys.exit(0) must not end the run with status 0
            hint = "fix it, or raise harness.Unsupported to decline such a case"
            if type(error).__name__ == "BdbQuit":
                hint = "a debugger needs --in-process"
            raise VerificationError(f"it raised {describe_exception(error)}", hint) from None
        return RawResult(return_value, self.version, time.perf_counter() - start_time)


def get_engine_name(engine_spec: object) -> str:
    """Return the name of `engine_spec` in reports: the string itself, or its `__name__`."""
    return (
        engine_spec if isinstance(engine_spec, str) else getattr(engine_spec, "__name__", "engine")
    )


def load_python_engine(engine_spec: object) -> LoadedEngine:
    """Load `engine_spec`, which is an engine's name, a function or a regressor class.

    Raises `InvalidInputError` if it cannot be imported or is not callable.
    """
    target = resolve_engine(engine_spec) if isinstance(engine_spec, str) else engine_spec
    if not callable(target):
        name = quote_text(get_engine_name(engine_spec))
        message = f"the engine {name} is not a function or a regressor class"
        raise InvalidInputError(message, "name a function that takes a problem, as in mymodule:fit")

    def fit(prepared: PreparedModel) -> object:
        families, models = getattr(target, "families", ()), getattr(target, "models", ())
        check_declarations(spec := prepared.model.spec, families, models)
        if is_regressor(target):
            setting_names = list(spec.get_settings()) if spec.is_opt_in else []
            return fit_regressor(target, Problem(prepared), setting_names)
        return target(Problem(prepared))

    package = sys.modules.get(str(getattr(target, "__module__", "")).partition(".")[0])
    return LoadedEngine(fit, str(getattr(package, "__version__", "")))

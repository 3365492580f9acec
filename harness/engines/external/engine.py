"""The runner's interface to an external engine, in whichever process it runs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from harness.engines.external.in_process import InProcessEngine
from harness.engines.external.invocation import RawResult, get_engine_name
from harness.engines.external.process import needs_worker_process
from harness.engines.external.resolver import is_program_engine
from harness.engines.external.result_validation import validate_result
from harness.engines.protocol import EngineResult
from harness.formula.prepare import PreparedModel
lazy from harness.engines.external.program import ProgramSession
lazy from harness.engines.external.session import EngineSession

type SubmitFunction = Callable[[PreparedModel], Callable[[], RawResult]]


@dataclass(frozen=True)
class ExternalEngine:
    """An external engine whose return values are validated.

    Attributes:
        name: Its name in reports.
        submit: Starts one fit, and returns a function that waits for the raw result.
        close: Stops the engine's process, if it has one.
    """

    name: str
    submit: SubmitFunction
    close: Callable[[], None] = lambda: None

    def start_fit(self, prepared: PreparedModel) -> Callable[[], EngineResult]:
        """Submit `prepared`, and return a function that waits for the validated result."""
        wait_for_raw_result = self.submit(prepared)

        def get_result() -> EngineResult:
            return_value, version, fit_seconds = wait_for_raw_result()
            result = validate_result(return_value, prepared)
            return replace(
                result, version=version, elapsed_seconds=fit_seconds + prepared.preparation_seconds
            )

        return get_result


def load_engine(
    engine_spec: object, get_timeout: Callable[[PreparedModel], float], *, in_process: bool
) -> ExternalEngine:
    """Load an external engine, by default in a fork of this process.

    Args:
        engine_spec: `module:function`, `exec:COMMAND`, an entry point's name, or a callable.
        get_timeout: Returns the timeout in seconds for fitting a model.
        in_process: Run a Python engine in this process, with no timeout, as a debugger may
            pause it.

    Raises:
        InvalidInputError: `engine_spec` does not name an engine.
    """
    if is_program_engine(engine_spec):
        program = ProgramSession(engine_spec)
        return ExternalEngine(
            engine_spec, lambda model: program.fit(model, get_timeout(model)), program.close
        )
    if in_process or not needs_worker_process(engine_spec):
        engine = InProcessEngine(engine_spec)
        engine.load()
        return ExternalEngine(
            get_engine_name(engine_spec), lambda model: partial(engine.fit, model)
        )
    session = EngineSession(engine_spec)
    return ExternalEngine(
        get_engine_name(engine_spec),
        lambda model: session.fit(model, get_timeout(model)),
        session.close,
    )

"""The engine that calls statsmodels through its array interface."""

import warnings
from collections.abc import Callable

import numpy as np
lazy import statsmodels

from harness.engines.batching import FitSteps, SteppedFit, Stopwatch
from harness.engines.protocol import EngineResult
from harness.engines.statsmodels.models.lm import import_linear_model
from harness.engines.statsmodels.registry import STATSMODELS_HANDLERS
from harness.errors import VerificationError, format_list
from harness.formula.prepare import PreparedModel
from harness.statistics.quantity import Quantity


class StatsmodelsEngine:
    """Fits the prepared model matrix with statsmodels."""

    name = "statsmodels"

    def start_fit(self, prepared: PreparedModel) -> Callable[[], EngineResult]:
        """Return a function that fits `prepared`. No work is done until it is called."""
        return SteppedFit(self._generate_fit_steps(prepared))

    def _generate_fit_steps(self, prepared: PreparedModel) -> FitSteps[EngineResult]:
        import_linear_model()  # The slow import is deferred until now, when R is already busy.
        model, stopwatch = prepared.model, Stopwatch(prepared.preparation_seconds)
        handler = STATSMODELS_HANDLERS.get_handler(model.spec)
        # The warnings concern statistics that are undefined anyway.
        with stopwatch, warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            fit = handler.fit_class.from_design(model, prepared.design)
        yield
        with stopwatch, warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            computed = handler.compute_statistics(fit, prepared)
        yield
        if missing_names := [name for name in model.statistics if name not in computed]:
            raise VerificationError(
                f"the statsmodels engine does not compute {format_list(missing_names)} "
                f"for {model.spec.name} models",
                "add a calculator to the kind's StatsmodelsHandler",
            )
        quantities = {
            name: Quantity.from_values(statistic, list(values.values()), list(values))
            if isinstance(values := computed[name], dict)
            else Quantity.from_values(statistic, values, prepared.design.names)
            for name, statistic in model.statistics.items()
        }
        return EngineResult(quantities, statsmodels.__version__, stopwatch.seconds, notes=fit.notes)

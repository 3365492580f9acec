"""Hypothesis tests: from statsmodels where it has the test, and otherwise from SciPy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy
import statsmodels

from harness.data.table import FloatArray
from harness.engines.statsmodels.models.base import ComputedStatistics, StatsmodelsFit
from harness.engines.statsmodels.models.htest import samples, tables, wilcoxon
from harness.engines.statsmodels.models.htest.results import LibraryResult
from harness.engines.statsmodels.registry import STATSMODELS_HANDLERS, StatsmodelsHandler
from harness.formula.design import Design
from harness.formula.htest.design import get_test
from harness.formula.htest.inputs import HypothesisTest
from harness.formula.prepare import PreparedModel
from harness.models.case import Model
from harness.models.kinds.htest import HtestSpec
from harness.statistics.topics.htest import HTEST


def _find_runner(method: str) -> Callable[[HypothesisTest], LibraryResult]:
    return {
        "t.test": samples.run_t_test,
        "oneway.test": samples.run_oneway_test,
        "var.test": samples.run_variance_test,
        "kruskal.test": samples.run_omnibus_test,
        "bartlett.test": samples.run_omnibus_test,
        "shapiro.test": samples.run_omnibus_test,
        "pearson": samples.run_pearson_test,
        "spearman": samples.run_spearman_test,
        "kendall": samples.run_kendall_test,
        "wilcox.test": wilcoxon.run_wilcoxon_test,
        "chisq.test": tables.run_chi_squared_test,
        "mcnemar.test": tables.run_mcnemar_test,
        "prop.test": tables.run_proportion_test,
        "binom.test": tables.run_binomial_test,
        "fisher.test": tables.run_fisher_test,
    }[method]


@dataclass(frozen=True)
class HtestFit(StatsmodelsFit):
    """A library's `result` for a test."""

    result: LibraryResult

    @classmethod
    def from_design(cls, model: Model, design: Design) -> Self:
        test = get_test(design)
        return cls(model, design, _find_runner(test.method)(test))

    @property
    def coefficients(self) -> FloatArray:
        return np.empty(0)

    @property
    def notes(self) -> tuple[str, ...]:
        source, function = self.result.source, get_test(self.design).function
        if source.startswith("scipy"):
            return (
                f"statsmodels lacks {function}, so SciPy {scipy.__version__} computes it: {source}",
            )
        return (f"statsmodels {statsmodels.__version__} computes {function}: {source}",)


def _collect_statistics(fit: HtestFit, prepared: PreparedModel) -> ComputedStatistics:
    low, high = fit.result.interval
    values: dict[str, Any] = fit.result._asdict() | {"interval_low": low, "interval_high": high}
    return {
        name: dict(zip(labels, values[name], strict=True)) if labels else values[name]
        for name, labels in get_test(prepared.design).labels.items()
    }


STATSMODELS_HANDLERS.register(HtestSpec, StatsmodelsHandler(HtestFit, {HTEST: _collect_statistics}))

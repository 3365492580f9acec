"""Predictions that already exist, which are scored as `lm` with an offset and nothing else."""

from dataclasses import dataclass
from typing import Self

from harness.models.registry import register_kind
from harness.models.spec import ModelSpec, Setting, SettingsReader
from harness.statistics.capabilities import Capability

PREDICTION_FORMULA = "observed ~ 0 + offset(predicted)"


@register_kind
@dataclass(frozen=True, eq=False)
class PredictionsSpec(ModelSpec):
    """A case with `observed` and `predicted`."""

    name = "predictions"
    description = "a case without `formula`"
    selector_keys = frozenset({"observed", "predicted"})
    shared_keys = selector_keys | {"data", "weights", "subset"}
    capabilities = frozenset({Capability.RESIDUALS})
    example = frozendict(observed="y", predicted="x")
    is_opt_in = False

    @classmethod
    def read_settings(cls, reader: SettingsReader) -> Self:
        return cls()

    def get_fingerprint_inputs(self) -> frozendict[str, Setting]:
        return frozendict(only_errors="yes")

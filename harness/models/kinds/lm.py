"""The linear model, as R's `lm` fits it."""

from dataclasses import dataclass
from typing import Self

from harness.models.registry import register_kind
from harness.models.spec import FORMULA_KEYS, ModelSpec, Setting, SettingsReader
from harness.statistics.capabilities import REGRESSION_CAPABILITIES, Capability


@register_kind
@dataclass(frozen=True, eq=False)
class LinearSpec(ModelSpec):
    """A case with `formula`, and no key that selects another kind."""

    name = "lm"
    description = "a case with `formula` and no `family`"
    selector_keys = frozenset({"formula"})
    shared_keys = FORMULA_KEYS | {"tol"}
    capabilities = REGRESSION_CAPABILITIES | {Capability.SUMS_OF_SQUARES}
    example = frozendict(formula="y ~ x + g")
    is_opt_in = False
    synonyms = frozendict(deviance="sse")

    @classmethod
    def read_settings(cls, reader: SettingsReader) -> Self:
        return cls()

    def get_fingerprint_inputs(self) -> frozendict[str, Setting]:
        return frozendict()

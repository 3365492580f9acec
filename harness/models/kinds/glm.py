"""The generalised linear model, as R's `glm` and `MASS::glm.nb` fit it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Self

from harness.data.table import NumericColumn
from harness.errors import format_list
from harness.models.families import Family, parse_family
from harness.models.registry import register_kind
from harness.models.spec import CaseKey, InferenceOptions, ModelSpec, Setting, SettingsReader
from harness.statistics.capabilities import REGRESSION_CAPABILITIES, Capability

_FAMILY_PACKAGES = frozendict({"negative.binomial": ("MASS",), "tweedie": ("statmod",)})
# From this version of R, these statistics are built on Pearson residuals, not deviance residuals.
PEARSON_INFLUENCE_VERSION = (4, 6)
REDEFINED_INFLUENCE_MEASURES = ("standardized_residuals", "studentized_residuals", "dffits")


@register_kind
@dataclass(frozen=True, eq=False)
class GlmSpec(ModelSpec):
    """A case with `formula` and `family`.

    Attributes:
        family: The family and its link.
        start: R's starting value for each coefficient, if the case gives them.
    """

    family: Family
    start: NumericColumn | None = None

    name = "glm"
    description = "a case with `family`"
    selector_keys = frozenset({"formula", "family"})
    case_keys = frozendict(
        family=CaseKey(
            'Makes the case a glm: `binomial`, `Gamma(link = "log")` and so on', {"type": "string"}
        ),
        start=CaseKey(
            "glm's starting values, one for each coefficient",
            {"type": ["number", "string", "array"], "items": {"type": ["number", "string"]}},
        ),
    )
    capabilities = REGRESSION_CAPABILITIES | {Capability.DEVIANCE, Capability.PROFILE_LIKELIHOOD}
    example = frozendict(formula="k ~ x + h", family="negative.binomial", start=(1, 0, 0))
    is_opt_in = False  # An external engine lists its `families` instead.
    default_tol = 1e-11  # glm has no such argument: it takes 1/1000 of its convergence tolerance.
    iteration_count = 20  # both by default and to convergence

    @classmethod
    def read_settings(cls, reader: SettingsReader) -> Self:
        family = parse_family(reader.read_text("family"), reader.get_location("family"))
        return cls(family, reader.read_numbers("start") if "start" in reader else None)

    @property
    def response_family(self) -> Family:
        return self.family

    @property
    def r_packages(self) -> tuple[str, ...]:
        return _FAMILY_PACKAGES.get(self.family.name, ())

    def depends_on_r_version(self, statistics: Collection[str]) -> bool:
        return any(name in statistics for name in REDEFINED_INFLUENCE_MEASURES)

    def get_inference_options(self) -> InferenceOptions:
        return InferenceOptions(
            coefficients_use_t=self.family.estimates_dispersion,
            intervals_use_t=False,
            robust_tests_use_t=False,
            nested_tests_use_f=self.family.estimates_dispersion,
            marginal_tests_use_f=False,
        )

    def get_fingerprint_inputs(self) -> frozendict[str, Setting]:
        return frozendict[str, Setting](family=asdict(self.family), start=self.start)

    def has_setting(self, name: str) -> bool:
        return name == self.family.name or super().has_setting(name)

    def list_column_errors(self, names: Sequence[str]) -> Mapping[str, str]:
        if self.start is None or (
            len(self.start) == len(names) and not self.start.is_missing().any()
        ):
            return {}
        return {"start": f"`start` needs a number for each of {format_list(names)}"}

    def drop_column_settings(self) -> Self:
        return replace(self, start=None)

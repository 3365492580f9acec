"""Imports the fits of `glm` and `MASS::glm.nb`."""

from dataclasses import dataclass

from harness.importer.captured_fits import CapturedFit
from harness.importer.registry import FIT_IMPORTERS, CaseKeys, FitImporter
from harness.models.kinds.glm import GlmSpec
from harness.models.kinds.lm import LinearSpec
from harness.models.spec import ModelSpec

_GAUSSIAN = 'gaussian(link = "identity")'


@dataclass(frozen=True)
class _GlmSettings:
    family: str
    start: tuple[float, ...]


class GlmFitImporter(FitImporter):
    """A generalised linear model has a family, and may have starting values."""

    stops_early = True
    max_fold_count = 200  # Each fold is fitted to convergence in every engine.

    def build_model_keys(self, fit: CapturedFit) -> CaseKeys:
        settings = fit.decode_settings(_GlmSettings)
        return {"family": settings.family, "start": list(settings.start) or None}

    def select_kind_name(self, fit: CapturedFit, statistic: str) -> str:
        family = fit.decode_settings(_GlmSettings).family
        # Only `lm` can leave each row out without refitting.
        is_linear = family == _GAUSSIAN and statistic in ("loocv_mse", "cv_mse")
        return LinearSpec.name if is_linear else GlmSpec.name

    def build_canonical_keys(self, spec: ModelSpec) -> CaseKeys:
        return {"family": str(GlmSpec.narrow(spec).family)}


FIT_IMPORTERS.register(GlmSpec, GlmFitImporter())

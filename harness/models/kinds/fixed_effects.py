"""Fixed effects and instruments, as `fixest::feols` and `fixest::feglm` fit them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from harness.errors import InvalidInputError, format_suggestion, quote_text
from harness.models.families import Family, parse_family
from harness.models.kinds.glm import GlmSpec
from harness.models.registry import register_kind
from harness.models.spec import CaseKey, InferenceOptions, ModelSpec, Setting, SettingsReader
from harness.statistics.capabilities import Capability
from harness.statistics.definition import StatisticDefinition

type SmallSampleOptions = frozendict[str, str | float]

# The first choice is fixest's default.
_SSC_CHOICES = frozendict(
    {
        "K.adj": ("true", "false"),
        "K.fixef": ("nonnested", "none", "full"),
        "K.exact": ("false", "true"),
        "G.adj": ("true", "false"),
        "G.df": ("min", "conventional"),
        "t.df": ("min", "conventional"),
    }
)
_REMOVAL_CHOICES = ("perfect_fit", "singletons", "infinite_coef", "none")
_CONVENTION_CHOICES = ("fixest", "ivreg")
_LOGICALS = frozendict(true=True, false=False)
DEFAULT_SSC: SmallSampleOptions = frozendict(
    {key: _LOGICALS.get(default, default) for key, (default, *_) in _SSC_CHOICES.items()}
)
# The options under which fixest's errors are those of sandwich's vcovHC and vcovCL.
_SANDWICH_SSC = DEFAULT_SSC | {"G.df": "conventional", "t.df": "conventional"}

_LINEAR_STATISTICS = frozenset({"r_squared", "adj_r_squared", "within_r_squared"})
_BORROWED_STATISTICS = frozenset({"r_squared", "adj_r_squared", "deviance", "fitted"})
_FORMULA_PARTS = frozendict(
    fixed_effects="fixed effects in its formula", instruments="instruments in its formula"
)
_FORMULA_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|`[^`]*`|#[^\n]*|\|[|>]|\S""")


def _split_formula(text: str) -> list[str]:
    """Return the parts of the formula `text` between its top-level bars, without white space."""
    parts, depth = [""], 0
    for token in _FORMULA_TOKEN.findall(text):
        depth += (token == "(") - (token == ")")
        if token == "|" and not depth:
            parts.append("")
        elif not token.startswith("#"):
            parts[-1] += token if len(token) == 1 else "_"
    return parts


@register_kind
@dataclass(frozen=True, eq=False)
class FixedEffectsSpec(ModelSpec):
    """A case whose `formula` has a top-level `|`.

    Attributes:
        has_effects: Whether the formula has fixed effects.
        has_instruments: Whether it has a part `endogenous ~ instruments`.
        family: The Poisson or binomial family; None for a linear model.
        ssc: Every argument of `fixest::ssc`, by name.
        fixef_rm: fixest's `fixef.rm`: which rows are removed before the fit.
        conventions: `fixest`, or `ivreg` for the names, R² and robust errors of `ivreg::ivreg`.
    """

    has_effects: bool = True
    has_instruments: bool = False
    family: Family | None = None
    ssc: SmallSampleOptions = DEFAULT_SSC
    fixef_rm: str = _REMOVAL_CHOICES[0]
    conventions: str = _CONVENTION_CHOICES[0]

    name = "fixed_effects"
    description = "a case with fixed effects or instruments"
    selector_keys = frozenset({"formula"})
    is_selected_by_formula = True
    case_keys = frozendict(
        family=GlmSpec.case_keys["family"],
        ssc=CaseKey(
            "With fixed effects or instruments: fixest's small-sample options, as `{K.adj: false}`",
            {"type": "object", "propertyNames": {"enum": list(_SSC_CHOICES)}},
        ),
        fixef_rm=CaseKey(
            "Which rows that the fixed effects fit perfectly are removed: fixest's `fixef.rm`",
            {"enum": list(_REMOVAL_CHOICES)},
        ),
        conventions=CaseKey(
            "With instruments: the R package that is the reference, `fixest` or `ivreg`",
            {"enum": list(_CONVENTION_CHOICES)},
        ),
    )
    capabilities = frozenset(
        {
            Capability.RESIDUALS,
            Capability.COEFFICIENTS,
            Capability.RESIDUAL_DF,
            Capability.LIKELIHOOD,
            Capability.COVARIANCE,
            Capability.ROBUST_COVARIANCE,
            Capability.FIXED_EFFECTS,
        }
    )
    example = frozendict(formula="y ~ 1 | g + h | x ~ z + k")
    iteration_count = 20

    @classmethod
    def is_selected_by(cls, reader: SettingsReader) -> bool:
        return "formula" in reader and len(_split_formula(reader.read_text("formula"))) > 1

    @classmethod
    def read_settings(cls, reader: SettingsReader) -> Self:
        parts = _split_formula(reader.read_text("formula"))[1:]
        spec = cls(
            has_effects="~" not in parts[0] and not set(parts[0]) <= set("01+()"),
            has_instruments="~" in parts[-1],
            family=_read_family(reader),
            ssc=_read_ssc(reader) if "ssc" in reader else DEFAULT_SSC,
            fixef_rm=_read_choice(reader, "fixef_rm", _REMOVAL_CHOICES),
            conventions=_read_choice(reader, "conventions", _CONVENTION_CHOICES),
        )
        if spec.family and spec.has_instruments:
            message = "instruments need a linear model"
            raise InvalidInputError(message, "remove `family`", reader.get_location("family"))
        if spec.is_ivreg and (spec.has_effects or not spec.has_instruments or "ssc" in reader):
            raise InvalidInputError(
                "`conventions: ivreg` needs instruments, and takes no fixed effects or `ssc`",
                "write y ~ x + factor(firm) | price ~ cost",
                reader.get_location("conventions"),
            )
        return spec

    @classmethod
    def supports(cls, statistic: StatisticDefinition) -> bool:
        return statistic.name in _BORROWED_STATISTICS or super().supports(statistic)

    def describe_unmet_requirement(self, statistic: StatisticDefinition) -> str:
        if statistic.name in (_LINEAR_STATISTICS if self.family else {"deviance"}):
            return "a linear model" if self.family else "`family`"
        if (setting := statistic.required_setting) in _FORMULA_PARTS and not self.has_setting(
            setting
        ):
            return _FORMULA_PARTS[setting]
        if statistic.name == "fitted" and self.has_instruments and not self.is_ivreg:
            return "`conventions: ivreg`"  # fixest's are those of the second stage
        if self.is_ivreg and Capability.LIKELIHOOD in statistic.required_capabilities:
            return "`conventions: fixest`"
        return ""

    @property
    def is_ivreg(self) -> bool:
        """Whether the reference is `ivreg::ivreg`."""
        return self.conventions == "ivreg"

    @property
    def small_sample_options(self) -> SmallSampleOptions:
        """`ssc`, or the options that give ivreg's errors."""
        return _SANDWICH_SSC if self.is_ivreg else self.ssc

    @property
    def response_family(self) -> Family | None:
        return self.family

    @property
    def r_packages(self) -> tuple[str, ...]:
        return (self.conventions,)

    @property
    def clusters_default_to_hc1(self) -> bool:
        return True

    def get_inference_options(self) -> InferenceOptions:
        return InferenceOptions(*[self.family is None] * len(InferenceOptions._fields))

    def get_fingerprint_inputs(self) -> frozendict[str, Setting]:
        settings = self.get_settings() | {"family": str(self.family) if self.family else None}
        return frozendict[str, Setting](kind=self.name, settings=settings)

    def has_setting(self, name: str) -> bool:
        settings = {"fixed_effects": self.has_effects, "instruments": self.has_instruments}
        is_family = self.family is not None and name == self.family.name
        return settings.get(name, is_family or super().has_setting(name))


def _read_choice(reader: SettingsReader, key: str, choices: Sequence[str]) -> str:
    """Return the value of `key`, which is one of `choices`; by default the first."""
    text = reader.read_text(key) if key in reader else choices[0]
    if text.lower() not in choices:
        message = f"`{key}` cannot be {quote_text(text)}"
        raise InvalidInputError(message, format_suggestion(text, choices), reader.get_location(key))
    return text.lower()


def _read_family(reader: SettingsReader) -> Family | None:
    if "family" not in reader:
        return None
    family = parse_family(reader.read_text("family"), reader.get_location("family"))
    if str(family) not in ("gaussian", "poisson", "binomial"):
        raise InvalidInputError(
            f"with fixed effects `family` must be poisson or binomial (logit), not {family}",
            "for another family or link, write the effects as factors: y ~ x + factor(firm)",
            reader.get_location("family"),
        )
    return None if family.name == "gaussian" else family


def _read_ssc(case_reader: SettingsReader) -> SmallSampleOptions:
    reader = case_reader.read_mapping("ssc", _SSC_CHOICES)
    options: dict[str, str | float] = {}
    for key, choices in _SSC_CHOICES.items():
        if key == "t.df" and key in reader and re.fullmatch(r"[1-9]\d{0,8}", reader.read_text(key)):
            options[key] = reader.read_number(key)
        elif key == "t.df" and key in reader and not reader.read_text(key).isalpha():
            message = f"`t.df` must be an integer >= 1, not {quote_text(reader.read_text(key))}"
            raise InvalidInputError(
                message, "or write min or conventional", reader.get_location(key)
            )
        else:
            choice = _read_choice(reader, key, choices)
            options[key] = _LOGICALS.get(choice, choice)
    return frozendict(options)

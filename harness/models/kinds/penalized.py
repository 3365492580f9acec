"""Ridge, lasso and elastic net, as `glmnet` fits them, and the rules that define its path."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from harness import limits
from harness.data.number_format import DEFAULT_NUMBER_FORMAT
from harness.data.table import FloatArray, Mask
from harness.errors import (
    InvalidInputError,
    SourceLocation,
    format_list,
    format_suggestion,
    quote_text,
)
from harness.models.families import FAMILIES, Family, parse_family
from harness.models.kinds.glm import GlmSpec
from harness.models.registry import register_kind
from harness.models.spec import CaseKey, ModelSpec, Setting, SettingsReader, TrainingData
from harness.statistics.capabilities import Capability
from harness.statistics.definition import StatisticDefinition

MIN_PATH_ALPHA = 1e-3  # A path starts where the lasso term of this alpha zeroes every coefficient.
MIN_CV_PROBABILITY = 1e-5  # cv.glmnet keeps a predicted probability this far from 0 and 1.
MIN_GROUPED_FOLD_SIZE = 3  # With fewer rows per fold, cv.glmnet averages over rows.
DEFAULT_LAMBDA_COUNT = 100

_NUMBER = {"type": ["number", "string"]}
_NUMBERS = {"type": ["number", "string", "array"], "items": _NUMBER}
_PROPERTIES = {
    "alpha": _NUMBER,
    "lambda": _NUMBERS,
    "standardize": {"type": "boolean"},
    "factors": {"type": ["array", "object"], "items": _NUMBER, "additionalProperties": _NUMBER},
    "nlambda": _NUMBER,
    "lambda_min_ratio": _NUMBER,
    "thresh": _NUMBER,
}
_VALID_RANGES: Mapping[str, tuple[str, Callable[[float], bool]]] = frozendict(
    {
        "alpha": ("from 0 (ridge) to 1 (lasso)", lambda value: 0 <= value <= 1),
        "lambda": ("from 0 to 1e100", lambda value: 0 <= value <= 1e100),
        "factors": ("0 or more", lambda value: value >= 0),
        "nlambda": ("an integer, 3 or more", lambda value: value >= 3 and value.is_integer()),
        "lambda_min_ratio": ("from 1e-6 to below 1", lambda value: 1e-6 <= value < 1),
        "thresh": ("above 0 and below 1", lambda value: 0 < value < 1),
    }
)


@register_kind
@dataclass(frozen=True, eq=False)
class PenalizedSpec(ModelSpec):
    """A case with `formula` and `penalty`.

    Attributes:
        penalty: Every key of the case's `penalty`. `lambda` is a number, a decreasing tuple, or
            None for glmnet's own path. The other keys without a default are None if omitted.
            `thresh` affects only the values that R prints, and not the converged fit.
        family: The binomial or Poisson family; None for the Gaussian.
    """

    penalty: Mapping[str, Any]
    family: Family | None = None

    name = "penalized"
    description = "a case with `penalty`"
    selector_keys = frozenset({"formula", "penalty"})
    case_keys = frozendict(
        penalty=CaseKey(
            "Makes the case a ridge, lasso or elastic net: `{alpha: 1, lambda: 4.5}`",
            {"type": "object", "properties": _PROPERTIES, "additionalProperties": False},
        ),
        family=GlmSpec.case_keys["family"],
    )
    capabilities = frozenset(
        {
            Capability.RESIDUALS,
            Capability.COEFFICIENTS,
            Capability.PREDICTION,
            Capability.PENALTY,
            Capability.PENALTY_PATH,
        }
    )
    example = frozendict(formula="y ~ x + z + g", penalty={"alpha": 0.5, "lambda": 0.1})
    iteration_count = 100
    min_fit_cost = 6_000_000_000  # Coordinate descent can need millions of passes.
    has_shared_fold_matrix = True

    @classmethod
    def read_settings(cls, reader: SettingsReader) -> Self:
        settings = reader.read_mapping("penalty", _PROPERTIES)
        penalty: dict[str, Any] = dict.fromkeys(_PROPERTIES) | {"alpha": 1.0, "standardize": True}
        for key in filter(settings.__contains__, ("alpha", "nlambda", "lambda_min_ratio")):
            (penalty[key],) = _check_range(settings, key, [settings.read_number(key)])
            if key != "alpha" and "lambda" in settings:
                message = f"`{key}` defines glmnet's own path, which `lambda` replaces"
                raise InvalidInputError(message, "remove one of them", settings.get_location(key))
        if "thresh" in settings:
            (penalty["thresh"],) = _check_range(
                settings, "thresh", [settings.read_number("thresh")]
            )
        if "standardize" in settings:
            penalty["standardize"] = settings.read_boolean("standardize")
        if "lambda" in settings:
            lambdas = _check_range(settings, "lambda", settings.read_numbers("lambda").values)
            penalty["lambda"] = tuple(sorted(lambdas, reverse=True)) if lambdas[1:] else lambdas[0]
        if "factors" in settings:
            penalty["factors"] = _read_factors(settings)
        lambda_count = int(penalty["nlambda"] or np.size(penalty["lambda"]))
        limits.MAX_LAMBDAS.check(lambda_count, reader.get_location("penalty"))
        spec = cls(penalty, _read_family(reader))
        if spec.is_path and "predict" in reader:
            hint = "give one `lambda`, or score the rows under `test`"
            raise InvalidInputError(
                "`predict` has no meaning for a path", hint, reader.get_location("predict")
            )
        return spec

    @property
    def alpha(self) -> float:
        return float(self.penalty["alpha"])

    @property
    def lambdas(self) -> FloatArray | None:
        """The case's values of lambda in decreasing order; None for glmnet's own path."""
        values = self.penalty["lambda"]
        return None if values is None else np.array(values, float, ndmin=1)

    @property
    def is_path(self) -> bool:
        """Whether the case has several values of lambda, or none."""
        return self.lambdas is None or len(self.lambdas) > 1

    @property
    def family_name(self) -> str:
        return self.family.name if self.family else "gaussian"

    @property
    def response_family(self) -> Family | None:
        return self.family

    @property
    def r_packages(self) -> tuple[str, ...]:
        return ("glmnet",)

    def with_penalty(self, changes: Mapping[str, object]) -> Self:
        """Return the spec with `changes` to the keys of `penalty`."""
        return replace(self, penalty={**self.penalty, **changes})

    def get_fingerprint_inputs(self) -> frozendict[str, Setting]:
        family = None if self.family is None else str(self.family)
        settings: dict[str, Setting] = {"penalty": self.penalty, "family": family}
        return frozendict(kind=self.name, settings=settings)

    def describe_unmet_requirement(self, statistic: StatisticDefinition) -> str:
        if self.is_path == (Capability.PENALTY_PATH in statistic.required_capabilities):
            return ""
        return "a single `lambda`" if self.is_path else "a list of `lambda` values"

    def check_training_data(
        self, data: TrainingData, fold_count: int, locate_key: Callable[[str], SourceLocation]
    ) -> None:
        def require(condition: object, key: str, message: str, hint: str) -> None:
            if not condition:
                raise InvalidInputError(message, hint, locate_key(key))

        names, factors = data.names[data.has_intercept :], self.penalty["factors"]
        message = f"glmnet needs 2 or more columns beside the intercept, and has {len(names)}"
        require(len(names) > 1, "formula", message, "add a term, or remove `penalty`")
        if isinstance(factors, Mapping):
            for name in factors:
                message = f"`factors` names {quote_text(name)}, which is not a penalised column"
                require(name in names, "penalty", message, format_suggestion(name, names))
        elif factors is not None:
            message = f"`factors` has {len(factors)} values for {len(names)} columns"
            hint = f"give one for each of {format_list(names)}, or a mapping by name"
            require(len(factors) == len(names), "penalty", message, hint)
        x, weights = data.columns[: len(data.names)], data.weights_or_ones
        is_usable = self.find_usable_columns(data, np.ones(len(weights), bool))
        is_penalized = is_usable & (self.list_factors(data) > 0)
        message = "every column is constant, or has a penalty factor of 0 or Inf"
        require(is_penalized.any(), "penalty", message, "penalise at least one column that varies")
        y, *offset = data.columns[len(x) :, weights > 0]
        if self.family is None:
            y = y - sum(offset)
        is_degenerate = np.ptp(y) == 0 and (data.has_intercept or self.family or not y[0])
        message = f"the response is {y[0]:g} in every row, so glmnet has no deviance to explain"
        require(not is_degenerate, "formula", message, "check the response and `subset`")
        message = "`folds` has 2 folds, and cv.glmnet needs 3 or more"
        require(fold_count != 2 or not self.is_path, "folds", message, "use 10 folds")

    def list_factors(self, data: TrainingData) -> FloatArray:
        """Return the penalty factor of each column of `data`, unscaled; 0 for the intercept."""
        names, factors = data.names[data.has_intercept :], self.penalty["factors"] or {}
        if isinstance(factors, Mapping):
            factors = [factors.get(name, 1.0) for name in names]
        return np.array([0.0] * data.has_intercept + list(factors))

    def find_usable_columns(self, data: TrainingData, rows: Mask) -> Mask:
        """Return the columns whose coefficients can be nonzero in a fit to the `rows` of `data`.

        A column is excluded if it is constant, or has an infinite penalty factor.
        """
        if data.has_intercept or self.penalty["standardize"]:
            rows = rows & (data.weights_or_ones > 0)
        indices, x = np.flatnonzero(rows), data.columns[: len(data.names)]
        is_varying = np.ptp(x[:, indices[:50]], axis=1) > 0  # This settles most columns.
        is_varying[~is_varying] = np.ptp(x[~is_varying][:, indices], axis=1) > 0
        is_varying[: data.has_intercept] = True
        return np.asarray(is_varying & np.isfinite(self.list_factors(data)))

    def get_path_grid(self, row_count: int, predictor_count: int) -> tuple[int, float]:
        """Return the maximum length of glmnet's own path, and its last lambda over its first."""
        ratio = self.penalty["lambda_min_ratio"] or (0.01 if row_count < predictor_count else 1e-4)
        return int(self.penalty["nlambda"] or DEFAULT_LAMBDA_COUNT), ratio

    def starts_path_at_null_model(self, predictor_count: int) -> bool:
        """Return whether glmnet finds the first lambda without fitting unpenalised columns."""
        return self.alpha == 0 and (self.family is not None or predictor_count >= 500)

    def is_path_complete(self, deviance_ratios: Sequence[float]) -> bool:
        """Return whether glmnet ends its own path after the fits with `deviance_ratios`."""
        if len(deviance_ratios) < 5:
            return False
        last = deviance_ratios[-1]
        lag, min_gain = {
            "gaussian": (1, 1e-5 * last),
            "binomial": (1, 1e-5),
            "poisson": (4, 1e-4 * last),
        }[self.family_name]
        return last > 0.999 or last - deviance_ratios[-1 - lag] < min_gain


def _check_range(reader: SettingsReader, key: str, numbers: Iterable[float]) -> list[float]:
    """Return `numbers`, or raise `InvalidInputError` at `key` if one is invalid for it."""
    description, is_valid = _VALID_RANGES[key]
    values = [float(number) for number in numbers]
    for value in values or [math.nan]:
        if not is_valid(value):
            actual = "is missing or not a number" if math.isnan(value) else f"is {value:g}"
            message = f"`{key}` must be {description}, but a value {actual}"
            hint = "`alpha` mixes ridge and lasso; the penalty's size is `lambda`"
            raise InvalidInputError(
                message, hint if key == "alpha" else "correct the value", reader.get_location(key)
            )
    return values


def _read_factors(settings: SettingsReader) -> tuple[float, ...] | dict[str, float]:
    if names := settings.list_keys("factors"):
        texts: Iterable[str] = map(settings.read_mapping("factors", names).read_text, names)
    else:
        texts = settings.read_texts("factors")
    numbers = (
        math.inf if text.lower() in ("inf", ".inf") else DEFAULT_NUMBER_FORMAT.parse_number(text)
        for text in texts
    )
    values = _check_range(settings, "factors", [math.nan if x is None else x for x in numbers])
    return dict(zip(names, values, strict=True)) if names else tuple(values)


def _read_family(reader: SettingsReader) -> Family | None:
    if "family" not in reader:
        return None
    family = parse_family(reader.read_text("family"), reader.get_location("family"))
    if family.name not in ("gaussian", "binomial", "poisson") or (
        family.link != FAMILIES[family.name].link
    ):
        hint = "use gaussian, binomial or poisson, with its default link"
        raise InvalidInputError(
            f"`penalty` does not support the family {family}", hint, reader.get_location("family")
        )
    return None if family.name == "gaussian" else family

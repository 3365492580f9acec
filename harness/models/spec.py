"""The interface that each kind of model implements, in a module of `harness.models.kinds`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import ClassVar, NamedTuple, Protocol, Self

from harness.data.codec import Json
from harness.data.table import FloatArray, NumericColumn
from harness.errors import SourceLocation
from harness.models.families import Family
from harness.statistics.capabilities import Capability
from harness.statistics.catalogue import GROUPS
from harness.statistics.definition import StatisticDefinition

DEFAULT_TOL = 1e-7
FORMULA_KEYS = frozenset({"data", "formula", "weights", "offset", "subset", "factors"})

type JsonSchema = Mapping[str, Json]
type Setting = str | float | NumericColumn | Sequence[float] | Mapping[str, Setting] | None
type ArgumentValue = str | bool | float | tuple[float, ...] | None


class CaseKey(NamedTuple):
    """A key of the case file, as the schema and the docs give it.

    If its value names columns of the data, its `schema` has `"format": "r-expression"`.
    """

    description: str
    schema: JsonSchema


class InferenceOptions(NamedTuple):
    """The reference distributions of a model's tests.

    Attributes:
        coefficients_use_t: Coefficients are tested with t; otherwise with z.
        intervals_use_t: Their intervals use t; otherwise they are Wald's, from the normal.
        robust_tests_use_t: Tests with robust errors use t; otherwise z.
        nested_tests_use_f: `anova` tests with F; otherwise with chi-squared.
        marginal_tests_use_f: Type II and III tests use F; otherwise chi-squared.
    """

    coefficients_use_t: bool = True
    intervals_use_t: bool = True
    robust_tests_use_t: bool = True
    nested_tests_use_f: bool = True
    marginal_tests_use_f: bool = True


class SettingsReader(Protocol):
    """The keys of a case, or of one of its mappings. Each reader raises `InvalidInputError`."""

    def __contains__(self, key: str) -> bool: ...

    def get_location(self, key: str) -> SourceLocation:
        """Return the file and line of `key`."""

    def read_text(self, key: str) -> str:
        """Return the scalar under `key` as text."""

    def list_keys(self, key: str) -> Sequence[str]:
        """Return the keys of the mapping under `key`; none if its value is not a mapping."""

    def read_boolean(self, key: str) -> bool:
        """Return the true or false under `key`."""

    def read_number(self, key: str) -> float:
        """Return the number under `key`."""

    def read_texts(self, key: str) -> Sequence[str]:
        """Return the list of scalars under `key` as text."""

    def read_numbers(self, key: str) -> NumericColumn:
        """Return the list of numbers, or the single number, under `key`."""

    def read_call(self, key: str) -> tuple[str, Sequence[tuple[str, ArgumentValue]]]:
        """Return the function of the R call under `key`, and its named, constant arguments."""

    def read_mapping(self, key: str, allowed_keys: Collection[str]) -> SettingsReader:
        """Return a reader for the mapping under `key`, which may have only `allowed_keys`."""


class TrainingData(Protocol):
    """The part of a `Design` that a spec can validate."""

    names: tuple[str, ...]
    has_intercept: bool

    @property
    def columns(self) -> FloatArray: ...

    @property
    def weights_or_ones(self) -> FloatArray: ...


@dataclass(frozen=True, eq=False)
class ModelSpec(ABC):
    """A kind of model. An instance holds the settings that only this kind has, as its fields.

    Attributes:
        name: The kind's name in R requests, in the docs and in an engine's `models`.
        description: Completes "... has no meaning in".
        selector_keys: The case keys that together select this kind.
        is_selected_by_formula: `is_selected_by` reads the formula, and outranks any case key.
        shared_keys: The general case keys that it accepts, beside those of its statistics.
        case_keys: The case keys that it defines, and reads in `read_settings`.
        capabilities: What its fits provide, and so which statistics apply.
        example: A case's keys, other than `data`, for the conformance test. They may use the
            columns y, x, z (numbers), k (counts), g (three labels) and h (two labels).
        is_opt_in: An external engine is offered such a model only if its `models` list `name`.
        default_tol: The tolerance for aliasing a column, unless the case may set `tol`.
        iteration_count: The cost of a fit, in least-squares solves.
        min_fit_cost: The multiplications that a fit may need, however small its data is.
        has_shared_fold_matrix: Folds take rows of the whole model matrix, as in `cv.glmnet`.
            Otherwise each fold evaluates the formula on its own rows, as in `cv.glm`.
        synonyms: For each statistic of another kind that R also gives for this one, its name here.
    """

    name: ClassVar[str]
    description: ClassVar[str]
    selector_keys: ClassVar[frozenset[str]]
    is_selected_by_formula: ClassVar[bool] = False
    shared_keys: ClassVar[frozenset[str]] = FORMULA_KEYS
    case_keys: ClassVar[frozendict[str, CaseKey]] = frozendict()
    capabilities: ClassVar[frozenset[Capability]]
    example: ClassVar[frozendict[str, object]]
    is_opt_in: ClassVar[bool] = True
    default_tol: ClassVar[float] = DEFAULT_TOL
    iteration_count: ClassVar[int] = 1
    min_fit_cost: ClassVar[int] = 0
    has_shared_fold_matrix: ClassVar[bool] = False
    synonyms: ClassVar[frozendict[str, str]] = frozendict()

    @classmethod
    @abstractmethod
    def read_settings(cls, reader: SettingsReader) -> Self:
        """Return the spec for the `case_keys` in `reader`, or raise `InvalidInputError`."""

    @classmethod
    def narrow(cls, spec: ModelSpec) -> Self:
        """Return `spec`, for code that handles only this kind. Raises `TypeError` for another."""
        if not isinstance(spec, cls):
            raise TypeError(f"expected a {cls.name} model, got a {spec.name} model")
        return spec

    @classmethod
    def is_selected_by(cls, reader: SettingsReader) -> bool:
        """Return whether the case in `reader` asks for this kind."""
        return all(key in reader for key in cls.selector_keys)

    @classmethod
    def supports(cls, statistic: StatisticDefinition) -> bool:
        """Return whether `statistic` applies to this kind, given any case key that it needs."""
        return statistic.required_capabilities <= cls.capabilities

    @classmethod
    def list_accepted_keys(cls) -> frozenset[str]:
        """Return the case keys that describe a model of this kind or ask for its statistics."""
        group_keys = (
            key
            for group in GROUPS
            for key in group.keys
            if any(map(cls.supports, group.list_statistics_using(key)))
        )
        return cls.shared_keys.union(cls.case_keys, group_keys)

    @property
    def response_family(self) -> Family | None:
        """The family that sets the response's form and range; None for any number."""
        return None

    @property
    def r_packages(self) -> tuple[str, ...]:
        """The packages that R needs for the fit."""
        return ()

    @property
    def clusters_default_to_hc1(self) -> bool:
        """Whether a `vcov` with clusters and no type is HC1; otherwise it is HC0."""
        return self.get_inference_options().robust_tests_use_t

    def depends_on_r_version(self, statistics: Collection[str]) -> bool:
        """Return whether versions of R define any of `statistics` differently."""
        return False

    def get_inference_options(self) -> InferenceOptions:
        """Return the reference distributions of this model's tests."""
        return InferenceOptions()

    def get_settings(self) -> frozendict[str, Setting]:
        """Return the fields by name, as R and external engines receive them."""
        return frozendict({field.name: getattr(self, field.name) for field in fields(self)})

    def get_fingerprint_inputs(self) -> frozendict[str, Setting]:
        """Return all that R's fit depends on beside the data and the shared keys.

        R receives it, and recordings store its hash, so a released kind must keep its form.
        """
        return frozendict(kind=self.name, settings=self.get_settings())

    def has_setting(self, name: str) -> bool:
        """Return whether the model has `name`, which some statistic's `needs` gives."""
        return getattr(self, name, None) is not None

    def describe_unmet_requirement(self, statistic: StatisticDefinition) -> str:
        """Return what these settings lack for a `statistic` of the kind, such as "one `lambda`"."""
        return ""

    def check_training_data(
        self, data: TrainingData, fold_count: int, locate_key: Callable[[str], SourceLocation]
    ) -> None:
        """Raise `InvalidInputError` if R cannot fit `data`, or validate on `fold_count` folds."""
        return

    def list_column_errors(self, names: Sequence[str]) -> Mapping[str, str]:
        """Return a message for each case key whose setting does not suit the columns `names`."""
        return {}

    def drop_column_settings(self) -> Self:
        """Return the spec without its settings by column, for a model with other columns."""
        return self

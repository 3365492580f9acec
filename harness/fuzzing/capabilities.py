"""Probes external engines for the kinds, families and case keys that they support."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from harness.engines.external.invocation import NotOfferedError
from harness.engines.protocol import Engine
from harness.errors import EngineTimeoutError, Unsupported, VerificationError
from harness.formula.prepare import build_prepared_model
from harness.fuzzing.generate_glm import ALL_FAMILIES
from harness.fuzzing.generate_lm import ALL_VCOVS
from harness.models.case import Model
from harness.models.families import Family
from harness.models.registry import ModelKind, list_kinds
from harness.runner.runner import Runner
from harness.statistics.catalogue import STATISTICS
from harness.statistics.definition import StatisticRole
from harness.statistics.quantity import Quantities

_LOWER_BOUND_STATISTICS = {
    name for name, each in STATISTICS.items() if each.role is StatisticRole.INTERVAL_LOWER_BOUND
}
_PROBE_DATA = frozendict(
    {
        "y": [2, 5, 1, 7, 3, 12, 4, 15, 6, 9],
        "b": [0, 1, 0, 0, 1, 0, 1, 1, 0, 1],
        "x": list(range(1, 11)),
        "g": list("abcdeabcde"),
        "z": [3, 1, 4, 1, 5, 9, 2, 6, 5, 3],
        "k": [1, 0, 2, 4, 3, 7, 2, 9, 5, 6],
        "h": list("uvvuuvuvvu"),
        "fold": [1, 1, 2, 2, 3, 3, 4, 4, 1, 2],
    }
)
_POST_FIT_KEY_VALUES: frozendict[str, Sequence[object]] = frozendict(
    {
        "also": ["all"],
        "predict": [{"x": [2.5]}],
        "vcov": ALL_VCOVS,
        "versus": ["{} ~ 1"],
        "level": [0.8],
    }
)


@dataclass(frozen=True)
class EngineCapabilities:
    """The features that examples may use. With none of them, only `lm` examples are generated.

    Attributes:
        families: The supported families and links.
        supported_keys: The case keys that make an engine return further statistics.
        required_keys: The supported keys without which an engine declines a model.
        vcovs: The supported values of `vcov`.
        kinds: The kinds of model that an engine is offered.
    """

    families: tuple[Family, ...] = ALL_FAMILIES
    supported_keys: frozenset[str] = frozenset(_POST_FIT_KEY_VALUES)
    required_keys: frozenset[str] = frozenset()
    vcovs: tuple[object, ...] = ALL_VCOVS
    kinds: tuple[ModelKind, ...] = field(default_factory=list_kinds)

    @classmethod
    def probe_engines(cls, runner: Runner) -> EngineCapabilities:
        """Return what any external engine of `runner` supports, or everything if it has none."""
        if not runner.external_engines:
            return cls()
        families: set[Family] = set()
        required_keys: set[str] = set()
        supported_options: list[tuple[str, object]] = []
        prober = _EngineProber(runner)
        for engine in runner.external_engines:
            supported_families = list(prober.find_supported_families(engine))
            families.update(supported_families)
            for family in [None, *supported_families[:1]]:
                with suppress(VerificationError):  # The search itself will find any crash.
                    base_quantities = prober.fit_probe(engine, family)
                    for key, value in prober.find_supported_options(
                        engine, family, base_quantities
                    ):
                        supported_options.append((key, value))
                        required_keys.update(() if base_quantities or key == "level" else [key])
        return cls(
            tuple(each for each in ALL_FAMILIES if each in families),
            frozenset(key for key, _ in supported_options),
            frozenset(required_keys),
            tuple(each for each in ALL_VCOVS if ("vcov", each) in supported_options),
            tuple(filter(prober.is_kind_offered, list_kinds())),
        )


@dataclass(frozen=True)
class _EngineProber:
    """Runs engines on a small, well-conditioned data set."""

    runner: Runner

    def fit_probe(self, engine: Engine, family: Family | None, **keys: object) -> Quantities:
        """Return the quantities of `engine` for a model with `family` and the case `keys`.

        They are empty if it declines the model. Raises `NotOfferedError` if it does not
        declare `family`.
        """
        response = "b" if family and family.is_binomial else "y"
        case: dict[str, object] = {"data": dict(_PROBE_DATA), "formula": f"{response} ~ x"}
        case["family"] = family and str(family)
        case |= {k: v.format(response) if isinstance(v, str) else v for k, v in keys.items()}
        try:
            return engine.start_fit(
                build_prepared_model(self.runner.load(case).models[""])
            )().quantities
        except NotOfferedError:
            raise
        except Unsupported:
            return {}

    def is_kind_offered(self, kind: ModelKind) -> bool:
        """Return whether any external engine is offered models of `kind`."""
        if not kind.is_opt_in:
            return True
        prepared = build_prepared_model(load_example_model(self.runner, kind))
        for engine in self.runner.external_engines:
            try:
                engine.start_fit(prepared)()
            except NotOfferedError:
                continue
            except Unsupported, VerificationError:
                pass  # It may accept other examples, and the search reports any crash.
            return True
        return False

    def find_supported_families(self, engine: Engine) -> Iterator[Family]:
        """Yield the families that `engine` fits, with no post-fit key or with all of them."""
        all_keys = {key: values[0] for key, values in _POST_FIT_KEY_VALUES.items()}
        probes = [{}, *(all_keys | {"vcov": vcov} for vcov in ALL_VCOVS)]
        for family in ALL_FAMILIES:
            try:
                if any(self.fit_probe(engine, family, **keys) for keys in probes):
                    yield family
            except NotOfferedError:
                continue
            except VerificationError as error:
                yield family
                if isinstance(error, EngineTimeoutError):
                    return  # Each further probe could time out too.

    def find_supported_options(
        self, engine: Engine, family: Family | None, base_quantities: Quantities
    ) -> Iterator[tuple[str, object]]:
        """Yield each case key and value that changes the result from `base_quantities`."""
        for key, values in _POST_FIT_KEY_VALUES.items():
            for value in values:
                quantities = self.fit_probe(engine, family, **{key: value})
                if _has_additional_results(quantities, base_quantities):
                    yield key, value
                    if _LOWER_BOUND_STATISTICS & (quantities.keys() - base_quantities.keys()):
                        yield "level", None  # It applies to the additional intervals.


def load_example_model(runner: Runner, kind: ModelKind) -> Model:
    """Return the model of `kind.example`, on the data of the probes."""
    return runner.load({"data": dict(_PROBE_DATA), **kind.example}).models[""]


def _has_additional_results(quantities: Quantities, base_quantities: Quantities) -> bool:
    """Return whether `quantities` has a statistic or interval that `base_quantities` does not."""
    bound_names = _LOWER_BOUND_STATISTICS & base_quantities.keys() & quantities.keys()
    return bool(quantities.keys() - base_quantities.keys()) or any(
        not np.array_equal(base_quantities[name].values, quantities[name].values, equal_nan=True)
        for name in bound_names
    )

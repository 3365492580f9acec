"""A classical hypothesis test: one of R's functions, with its arguments other than the data."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, NamedTuple, Self

from harness.errors import InvalidInputError, format_list, format_suggestion, quote_text
from harness.models.registry import register_kind
from harness.models.spec import ArgumentValue, CaseKey, ModelSpec, SettingsReader
from harness.statistics.capabilities import Capability


class Layout(Enum):
    """How a formula arranges the data. Each value is the formula's form, for messages."""

    ONE_SAMPLE = "y ~ 1"
    PAIRED = "Pair(a, b) ~ 1"
    GROUPS = "y ~ group"
    TWO_VARIABLES = "~ a + b"
    ONE_WAY_TABLE = "~ a` or `count ~ a"
    TWO_WAY_TABLE = "~ a + b` or `count ~ a + b"


class Signature(NamedTuple):
    """The layouts that a test takes, and the default of each argument that changes its result."""

    layouts: tuple[Layout, ...]
    defaults: Mapping[str, Any] = frozendict()


_LOCATION_LAYOUTS = (Layout.GROUPS, Layout.ONE_SAMPLE, Layout.PAIRED)
_GROUPS, _TABLES = (Layout.GROUPS,), (Layout.TWO_WAY_TABLE, Layout.ONE_WAY_TABLE)
_SIDED = frozendict({"alternative": "two.sided", "conf.level": 0.95})
_RANKED = _SIDED | {"exact": None, "conf.int": False, "digits.rank": None, "tol.root": 1e-4}

SIGNATURES = frozendict(
    {
        "t.test": Signature(_LOCATION_LAYOUTS, _SIDED | {"mu": 0.0, "var.equal": False}),
        "wilcox.test": Signature(_LOCATION_LAYOUTS, _RANKED | {"mu": 0.0, "correct": True}),
        "shapiro.test": Signature((Layout.ONE_SAMPLE,)),
        "var.test": Signature(_GROUPS, _SIDED | {"ratio": 1.0}),
        "oneway.test": Signature(_GROUPS, {"var.equal": False}),
        "kruskal.test": Signature(_GROUPS),
        "bartlett.test": Signature(_GROUPS),
        "cor.test": Signature(
            (Layout.TWO_VARIABLES,),
            _SIDED | {"method": "pearson", "exact": None, "continuity": False},
        ),
        "chisq.test": Signature(_TABLES, {"correct": True, "p": None, "rescale.p": False}),
        "fisher.test": Signature(_TABLES[:1], _SIDED | {"or": 1.0, "conf.int": True}),
        "mcnemar.test": Signature(_TABLES[:1], {"correct": True}),
        "prop.test": Signature(_TABLES, _SIDED | {"p": None, "correct": True}),
        "binom.test": Signature(_TABLES[1:], _SIDED | {"p": (0.5,)}),
    }
)
# Arguments that are accepted as a tutorial has them. Only the check of the formula reads `paired`.
_INERT_ARGUMENTS = frozendict(
    {
        "t.test": ("paired",),
        "wilcox.test": ("paired",),
        "chisq.test": ("simulate.p.value", "B"),
        "fisher.test": ("simulate.p.value", "B", "hybrid", "workspace"),
    }
)
_UNVERIFIABLE = frozendict(
    {
        "simulate.p.value": "a simulated p-value depends on R's random numbers, so it has no "
        "exact value to verify",
        "hybrid": "a hybrid p-value depends on the path of R's algorithm, so it has no exact "
        "value to verify",
    }
)
_CHOICES = frozendict(
    alternative=("two.sided", "less", "greater"), method=("pearson", "kendall", "spearman")
)
_POSITIVE = ("above 0", lambda value: 0 < value < math.inf)
_NUMBER_RANGES: frozendict[str, tuple[str, Callable[[float], bool]]] = frozendict(
    {
        "mu": ("from -1e70 to 1e70", lambda value: abs(value) <= 1e70),
        "conf.level": ("between 0 and 1", lambda value: 0 < value < 1),
        "digits.rank": ("from 1", lambda value: value >= 1),
        "p": ("of 0 or more", lambda value: 0 <= value < math.inf),
        **dict.fromkeys(["ratio", "or", "tol.root", "B", "workspace"], _POSITIVE),
    }
)


@register_kind
@dataclass(frozen=True, eq=False)
class HtestSpec(ModelSpec):
    """A case with `formula` and `htest`.

    Attributes:
        htest: The test's `function`, and the `arguments` that the case gives, by their full R
            names. R receives no others, so it verifies the defaults too.
    """

    htest: Mapping[str, Any]

    name = "htest"
    description = "a case with `htest`"
    selector_keys = frozenset({"formula", "htest"})
    shared_keys = frozenset({"data", "formula", "subset", "factors"})
    case_keys = frozendict(
        htest=CaseKey(
            "Makes the case a hypothesis test: R's call without the data, as in "
            "`t.test(var.equal = TRUE)`",
            {"type": "string"},
        )
    )
    capabilities = frozenset({Capability.HYPOTHESIS_TEST})
    example = frozendict(formula="y ~ h", htest="t.test(mu = 0.5, var.equal = TRUE)")

    @classmethod
    def read_settings(cls, reader: SettingsReader) -> Self:
        function, arguments = reader.read_call("htest")
        try:
            return cls.from_call(function, arguments)
        except InvalidInputError as error:
            error.location = reader.get_location("htest")
            raise

    @classmethod
    def from_call(cls, function: str, arguments: Iterable[tuple[str, ArgumentValue]]) -> Self:
        """Return the spec of R's `function` with the named `arguments`, which may be abbreviated.

        Raises `InvalidInputError` if the function or an argument is unknown or invalid.
        """
        if function not in SIGNATURES:
            message = f"`htest` has the unknown test {quote_text(function)}"
            raise InvalidInputError(message, format_suggestion(function, SIGNATURES))
        names = [*SIGNATURES[function].defaults, *_INERT_ARGUMENTS.get(function, ())]
        parsed: dict[str, ArgumentValue] = {}
        for prefix, value in arguments:
            name = _complete_prefix(prefix, names, f"an argument of {function}")
            if name in parsed:
                raise InvalidInputError(f"`{name}` is given twice", "give it once")
            parsed[name] = None if value is None else _parse_argument(name, value)
            if name in _UNVERIFIABLE and value:
                raise InvalidInputError(_UNVERIFIABLE[name], f"remove `{name}`")
        kept = sorted(parsed.keys() - {*_UNVERIFIABLE, "B", "workspace"})
        given = frozendict({name: parsed[name] for name in kept if parsed[name] is not None})
        return cls(frozendict(function=function, arguments=given))

    @property
    def function(self) -> str:
        """The name of R's function, such as `t.test`."""
        return str(self.htest["function"])

    @property
    def arguments(self) -> frozendict[str, Any]:
        """Every argument that changes the result, with R's default for those not given."""
        defaults = SIGNATURES[self.function].defaults
        return frozendict({k: self.htest["arguments"].get(k, v) for k, v in defaults.items()})

    def depends_on_r_version(self, statistics: Collection[str]) -> bool:
        return self.function == "wilcox.test"


def _complete_prefix(prefix: str, names: Iterable[str], description: str) -> str:
    """Return the only one of `names` that is `prefix` or starts with it, as R matches."""
    names = list(names)
    matches = [prefix] if prefix in names else [name for name in names if name.startswith(prefix)]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise InvalidInputError(f"{quote_text(prefix)} is ambiguous", f"write {matches[0]} in full")
    hint = format_suggestion(prefix, names) if names else "it takes none"
    if prefix in ("x", "y", "g", "n", "data", "formula", "subset"):
        hint = "give the data with the case's `data`, `formula` and `subset`"
    raise InvalidInputError(f"{quote_text(prefix)} is not {description}", hint)


def _parse_argument(name: str, value: ArgumentValue) -> ArgumentValue:
    """Return the valid `value` of the argument `name`: only `p` is a tuple."""
    if name in _CHOICES:
        if not isinstance(value, str):
            raise InvalidInputError(f"`{name}` must be text", f"use {format_list(_CHOICES[name])}")
        return _complete_prefix(value, _CHOICES[name], f"a value of `{name}`")
    if name not in _NUMBER_RANGES:
        if not isinstance(value, bool):
            raise InvalidInputError(f"`{name}` must be TRUE or FALSE", f"write {name} = TRUE")
        return value
    description, is_valid = _NUMBER_RANGES[name]
    numbers = (value,) if isinstance(value, float) else value
    if not (isinstance(numbers, tuple) and (name == "p" or len(numbers) == 1)):
        raise InvalidInputError(f"`{name}` must be a number", f"write one {description}")
    for number in numbers:
        if not is_valid(number):
            message = f"`{name}` must be a number {description}, not {number:g}"
            raise InvalidInputError(message, "correct it")
    return numbers if name == "p" else numbers[0] if math.isfinite(numbers[0]) else None

"""R's families and links, as statsmodels objects or as the code that constructs them."""

import math
import sys
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
lazy from scipy import special
lazy from statsmodels.genmod import families

from harness.data.table import FloatArray
from harness.models.families import Family

_EPSILON = sys.float_info.epsilon
_LINKS = frozendict(
    {
        "logit": "Logit",
        "probit": "Probit",
        "cauchit": "Cauchy",
        "cloglog": "CLogLog",
        "log": "Log",
        "identity": "Identity",
        "sqrt": "Sqrt",
        "inverse": "InversePower",
        "1/mu^2": "InverseSquared",
    }
)
# statsmodels' class, and its default link.
_FAMILIES = frozendict(
    {
        "binomial": ("Binomial", "logit"),
        "poisson": ("Poisson", "log"),
        "gaussian": ("Gaussian", "identity"),
        "Gamma": ("Gamma", "inverse"),
        "inverse.gaussian": ("InverseGaussian", "1/mu^2"),
        "negative.binomial": ("NegativeBinomial", "log"),
        "tweedie": ("Tweedie", "log"),
    }
)


def _find_equivalent_family(family: Family, theta: float) -> tuple[str, str]:
    """Return statsmodels' class name for `family`, and that class's default link.

    A quasi family differs only in its scale, and an infinite `theta` gives the Poisson.
    """
    if family.name == "negative.binomial" and math.isinf(theta):
        return _FAMILIES["poisson"]
    return _FAMILIES["gaussian" if family.var_power == 0 else family.name.removeprefix("quasi")]


def build_statsmodels_family(family: Family, theta: float = math.inf) -> Any:
    """Return the statsmodels family for `family`, with alpha = 1 / `theta` if it has one."""
    name, _ = _find_equivalent_family(family, theta)
    link_name = _LINKS.get(family.link)
    link = (
        getattr(families.links, link_name)()
        if link_name
        else families.links.Power(family.link_power)
    )
    if not family.link_power:
        link_class: Any = type(link)
        link = _build_clipped_link(
            link_class, 1 - _EPSILON if family.link_power is None else math.inf
        )()
    # The public methods of `scipy.stats` spend most of their time on validating their arguments.
    if family.link == "probit":
        link.dbn = SimpleNamespace(cdf=special.ndtr, pdf=_compute_normal_pdf, ppf=special.ndtri)
    elif family.link == "cauchit":
        link.dbn = SimpleNamespace(cdf=link.dbn._cdf, pdf=link.dbn._pdf, ppf=link.dbn._ppf)
    options = {"var_power": family.var_power} if name == "Tweedie" else {}
    options |= {"alpha": 1 / theta} if name == "NegativeBinomial" else {}
    family_class = (
        _build_unclipped_gamma(families.Gamma) if name == "Gamma" else getattr(families, name)
    )
    return family_class(link, **options, check_link=False)


def _compute_normal_pdf(x: FloatArray) -> FloatArray:
    return np.asarray(np.exp(-x * x / 2) / math.sqrt(2 * math.pi))


def generate_family_code(family: Family, theta: float) -> str:
    """Return the Python expression for `family` and `theta`, omitting default arguments."""
    name, default_link = _find_equivalent_family(family, theta)
    link = f"{_LINKS[family.link]}()" if family.link in _LINKS else f"Power({family.link_power!r})"
    arguments = [f"sm.families.links.{link}"] * (family.link != default_link)
    arguments += [f"var_power={family.var_power!r}"] * (name == "Tweedie")
    arguments += [f"alpha=1 / {theta!r}".removesuffix(" / 1")] * (name == "NegativeBinomial")
    return f"sm.families.{name}({', '.join(arguments)})"


@cache
def _build_clipped_link(link_class: Any, max_mean: float) -> Any:
    """Return a subclass of `link_class` whose means lie between epsilon and `max_mean`.

    statsmodels clips the mean in only some formulas, which gives a tiny mean a huge weight.
    """

    def inverse(self: Any, eta: FloatArray) -> FloatArray:
        return np.asarray(np.minimum(np.maximum(link_class.inverse(self, eta), _EPSILON), max_mean))

    return type(link_class.__name__, (link_class,), {"inverse": inverse})


@cache
def _build_unclipped_gamma(gamma_class: Any) -> Any:
    """Return a subclass of `gamma_class` whose deviance does not clip y / μ at 2e-16."""

    def deviance(
        self: Any,
        y: FloatArray,
        mu: FloatArray,
        var_weights: FloatArray | float = 1.0,
        freq_weights: FloatArray | float = 1.0,
        scale: float = 1.0,
    ) -> float:
        unit_deviances = self._resid_dev(y, mu) + 2 * np.log(np.maximum(1, _EPSILON * mu / y))
        return float((unit_deviances * var_weights * freq_weights).sum() / scale)

    return type(gamma_class.__name__, (gamma_class,), {"deviance": deviance})

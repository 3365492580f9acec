"""The families of `glm`, as R writes them."""

import re
from dataclasses import dataclass, replace

from harness.errors import InvalidInputError, SourceLocation, format_suggestion, quote_text

# The links that are a power of the mean. By convention the log is the power 0.
POWER_LINKS = {"identity": 1.0, "sqrt": 0.5, "log": 0.0, "inverse": -1.0, "1/mu^2": -2.0}
LINKS = ("logit", "probit", "cauchit", "cloglog", *POWER_LINKS)

_CALL = re.compile(r"(?:\w+::)?([\w.]+)\s*(?:\((.*)\))?", re.DOTALL)
_ARGUMENT = re.compile(r"""\s*(?:([\w.]+)\s*=\s*)?["']?([^"']*?)["']?\s*""")


@dataclass(frozen=True)
class Family:
    """A family and its link, under R's names. External engines get it as `problem.family`."""

    name: str
    link: str
    var_power: float | None = None  # where the variance is a power of the mean
    link_power: float | None = None  # where the link is
    theta: float | None = None  # of a negative binomial; None if it is to be estimated

    @property
    def is_binomial(self) -> bool:
        """Whether the response is a proportion."""
        return self.name in ("binomial", "quasibinomial")

    @property
    def link_direction(self) -> int:
        """1 if the mean increases with the linear predictor, and -1 if it decreases."""
        return -1 if (self.link_power or 0) < 0 else 1

    @property
    def estimates_theta(self) -> bool:
        """Whether it is a negative binomial whose `theta` is not given."""
        return self.name == "negative.binomial" and self.theta is None

    @property
    def estimates_dispersion(self) -> bool:
        """Whether R's `summary` estimates the dispersion, and so tests with t and not z."""
        return not (self.name in ("binomial", "poisson") or self.estimates_theta)

    @property
    def has_likelihood(self) -> bool:
        """Whether R gives it a log-likelihood and an AIC."""
        return self.name not in ("quasibinomial", "quasipoisson", "tweedie")

    @property
    def extra_parameter_count(self) -> int:
        """The number of parameters that R's AIC counts beside the coefficients."""
        return int(self.name in ("gaussian", "Gamma", "inverse.gaussian") or self.estimates_theta)

    def __str__(self) -> str:
        """Return the family as R code."""
        if self.name == "tweedie":
            return f"tweedie(var.power = {self.var_power!r}, link.power = {self.link_power!r})"
        arguments = [f"{self.theta:.17g}"] if self.theta else []
        arguments += [f'link = "{self.link}"'] if self.link != FAMILIES[self.name].link else []
        return f"{self.name}({', '.join(arguments)})" if arguments else self.name


# With their default links.
FAMILIES = {
    family.name: family
    for family in [
        Family("binomial", "logit"),
        Family("quasibinomial", "logit"),
        Family("poisson", "log", 1.0),
        Family("quasipoisson", "log", 1.0),
        Family("gaussian", "identity", 0.0),
        Family("Gamma", "inverse", 2.0),
        Family("inverse.gaussian", "1/mu^2", 3.0),
        Family("negative.binomial", "log"),
        Family("tweedie", "identity", 0.0),
    ]
}
_PARAMETERS = {"negative.binomial": ("theta", "link"), "tweedie": ("var.power", "link.power")}


def parse_family(text: str, location: SourceLocation) -> Family:
    """Return the family in `text`, such as `Gamma(link = "log")`, which is never evaluated.

    Raises:
        InvalidInputError: At `location`, if the family, link or a parameter is invalid.
    """
    call = _CALL.fullmatch(text.strip())
    by_folded = {name.casefold(): family for name, family in FAMILIES.items()}
    if not call or call[1].casefold() not in by_folded:
        name = call[1] if call else text
        raise InvalidInputError(
            f"unknown family {quote_text(name)}", format_suggestion(name, FAMILIES), location
        )
    family = by_folded[call[1].casefold()]
    arguments = _parse_arguments(call[2] or "", _PARAMETERS.get(family.name, ("link",)), location)
    if family.name == "tweedie":
        power = _parse_number("var.power", arguments.get("var.power", "0"), location)
        link_power = _parse_number(
            "link.power", arguments.get("link.power", str(1 - power)), location
        )
        if power < 0:
            raise InvalidInputError(
                f"`var.power` must not be negative, but is {power:g}", "try 1.5", location
            )
        named = [link for link, each in POWER_LINKS.items() if each == link_power]
        return Family(family.name, (named or [f"mu^{link_power:g}"])[0], power, link_power)
    link = arguments.get("link", family.link)
    if link not in LINKS:
        raise InvalidInputError(
            f"unknown link {quote_text(link)}", format_suggestion(link, LINKS), location
        )
    theta = _parse_number("theta", arguments["theta"], location) if "theta" in arguments else None
    if theta is not None and theta <= 0:
        raise InvalidInputError(
            f"theta must be above zero, but is {theta:g}",
            "leave it out to have it estimated",
            location,
        )
    return replace(family, link=link, link_power=POWER_LINKS.get(link), theta=theta)


def _parse_arguments(
    text: str, parameters: tuple[str, ...], location: SourceLocation
) -> dict[str, str]:
    """Match the arguments as R does: by name, and then by position."""
    hint = f'this family takes {" and ".join(parameters)}, as in Gamma(link = "log")'
    matches = [_ARGUMENT.fullmatch(piece) for piece in text.split(",") if piece.strip()]
    named = {match[1]: match[2] for match in matches if match and match[1]}
    unnamed = [match[2] for match in matches if match and not match[1]]
    arguments = named | dict(zip((p for p in parameters if p not in named), unnamed, strict=False))
    if len(arguments) < len(matches) or not arguments.keys() <= set(parameters):
        raise InvalidInputError(
            f"cannot read the family's arguments {quote_text(text)}", hint, location
        )
    return arguments


def _parse_number(name: str, text: str, location: SourceLocation) -> float:
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?", text, re.ASCII):
        raise InvalidInputError(
            f"`{name}` must be a number, not {quote_text(text)}", "write it as 1.5", location
        )
    return float(text)

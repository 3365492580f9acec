"""The kinds of model, and the registries in which each feature finds its handler for one."""

from functools import cache
from importlib import import_module

from harness.discovery import import_submodules, list_submodules
from harness.errors import InvalidInputError, VerificationError
from harness.models.spec import ModelSpec

type ModelKind = type[ModelSpec]

_KINDS: list[ModelKind] = []


def register_kind[Kind: ModelKind](kind: Kind) -> Kind:
    """Class decorator that adds `kind` to those that a case can hold."""
    _KINDS.append(kind)
    return kind


@cache
def list_kinds() -> tuple[ModelKind, ...]:
    """Return every kind of model, from those with the fewest capabilities to the most."""
    import_submodules("harness.models.kinds")
    return tuple(sorted(_KINDS, key=lambda kind: (len(kind.capabilities), kind.name)))


class HandlerRegistry[Handler]:
    """One feature's handler for each kind of model. It never falls back on another kind's.

    Args:
        feature: What the handlers do, as an error names it.
        package: The package whose modules call `register`. They are imported on demand, starting
            with the one that has the kind's name.
        is_required: Every kind must have a handler. Otherwise one without is refused as input.
    """

    def __init__(self, feature: str, package: str, *, is_required: bool) -> None:
        self.feature, self.package, self.is_required = feature, package, is_required
        self._handlers: dict[ModelKind, Handler] = {}

    def register(self, kind: ModelKind, handler: Handler) -> None:
        """Make `handler` the one for `kind`. Raises `ValueError` if it already has one."""
        if kind in self._handlers:
            raise ValueError(f"{self.feature} already has a handler for {kind.name} models")
        self._handlers[kind] = handler

    def supports(self, kind: ModelKind) -> bool:
        """Return whether `kind` has a handler."""
        if kind not in self._handlers:
            own_module = f"{self.package}.{kind.name}"
            for name in sorted(list_submodules(self.package), key=own_module.__ne__):
                import_module(name)
                if kind in self._handlers:
                    break
        return kind in self._handlers

    def get_handler(self, spec: ModelSpec) -> Handler:
        """Return the handler for the kind of `spec`.

        Raises:
            VerificationError: A required handler is missing, which is a fault in r-parity.
            InvalidInputError: The feature does not support this kind.
        """
        if self.supports(type(spec)):
            return self._handlers[type(spec)]
        message = f"{self.feature} does not support {spec.name} models"
        if self.is_required:
            raise VerificationError(message, f"register a handler in {self.package}")
        raise InvalidInputError(message, "`r-parity run` verifies such a case")

    def get_handler_by_name(self, kind_name: str) -> Handler:
        """Return the handler for `kind_name`. Raises `InvalidInputError` if there is none."""
        for kind in list_kinds():
            if kind.name == kind_name and self.supports(kind):
                return self._handlers[kind]
        raise InvalidInputError(f"{self.feature} does not support {kind_name} models")

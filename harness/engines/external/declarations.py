"""Decides from an engine's `families` and `models` whether it is offered a model.

An engine that implements only least squares would fit any other model wrongly, rather than
decline it.
"""

from collections.abc import Collection, Iterable

from harness.engines.external.invocation import NotOfferedError
from harness.errors import format_suggestion
from harness.models.families import FAMILIES
from harness.models.registry import list_kinds
from harness.models.spec import ModelSpec


def requires_declaration(spec: ModelSpec) -> bool:
    """Return whether an engine without `families` or `models` is not offered `spec`."""
    return spec.is_opt_in or spec.response_family is not None


def check_declarations(
    spec: ModelSpec, families: str | Iterable[str] = (), models: object = ()
) -> None:
    """Check that an engine with these `families` and `models` may be offered `spec`.

    `models` is ignored unless it consists of strings, as a class may have an unrelated attribute
    of that name, such as an ensemble's members.

    Raises:
        ValueError: `families` or `models` contains an unknown name.
        NotOfferedError: The engine does not list the kind of `spec`, or its family.
    """
    family_names = [families] if isinstance(families, str) else list(families)
    _check_names("families", [name for name in family_names if name != "all"], FAMILIES)
    kind_names = _parse_kind_names(models)
    _check_names("models", kind_names, [kind.name for kind in list_kinds()])
    if spec.is_opt_in and spec.name not in kind_names:
        raise NotOfferedError(f"its `models` do not include {spec.name}")
    family = spec.response_family
    if family is not None and family.name not in family_names and "all" not in family_names:
        raise NotOfferedError(f"its `families` do not include {family.name}")


def _parse_kind_names(models: object) -> list[str]:
    if isinstance(models, list | tuple | set | frozenset):
        return list(models) if all(isinstance(name, str) for name in models) else []
    return [models] if isinstance(models, str) else []


def _check_names(attribute: str, names: Iterable[str], valid_names: Collection[str]) -> None:
    for name in names:
        if name not in valid_names:
            hint = format_suggestion(str(name), valid_names)
            raise ValueError(f"its `{attribute}` has {name!r}; {hint}")

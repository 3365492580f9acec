"""The reader and the JSON Schema accept the keys of a kind of model that they do not name."""

import importlib.util
from dataclasses import dataclass

import jsonschema
import pytest

from harness.casefile import reader, schema, settings
from harness.errors import InvalidInputError
from harness.models.registry import list_kinds
from harness.models.spec import CaseKey, ModelSpec
from harness.statistics.capabilities import Capability

CASE = {"data": "y;x;Site\n1;2;0,5\n3;4;1,5\n2;9;0,5\n", "formula": "y ~ x"}


@dataclass(frozen=True, eq=False)
class StratifiedSpec(ModelSpec):
    strata: str

    name = "stratified"
    description = "a case with `strata`"
    selector_keys = frozenset({"formula", "strata"})
    case_keys = frozendict(
        strata=CaseKey("A column", {"type": "string", "format": "r-expression"}),
        start=CaseKey("Starting values by name", {"type": "object"}),
    )
    capabilities = frozenset({Capability.RESIDUALS})

    @classmethod
    def read_settings(cls, reader):
        return cls(reader.read_text("strata"))


@pytest.fixture
def extended_schema(monkeypatch):
    """Add `StratifiedSpec` to the kinds, and return a copy of `schema` that was loaded with it."""
    kinds = (*list_kinds(), StratifiedSpec)
    monkeypatch.setattr("harness.models.registry.list_kinds", lambda: kinds)
    module = importlib.util.module_from_spec(schema.__spec__)
    schema.__spec__.loader.exec_module(module)
    monkeypatch.setattr(reader, "CASE_KEYS", module.CASE_KEYS)
    accepted_keys = {kind: kind.list_accepted_keys() for kind in kinds}
    monkeypatch.setattr(settings, "_get_accepted_keys", lambda: accepted_keys)
    return module


def test_key_of_a_new_kind_selects_it_and_names_a_column(extended_schema):
    model = reader.build_case({**CASE, "strata": "site"}).models[""]
    assert model.spec.strata == "site"
    assert model.data.get_column("site").values.tolist() == [0.5, 1.5, 0.5]


def test_key_that_the_new_kind_ignores_is_refused(extended_schema):
    with pytest.raises(InvalidInputError, match="`tol` has no meaning in a case with `strata`"):
        reader.build_case({**CASE, "strata": "site", "tol": 0.1})


def test_schema_accepts_each_form_of_a_shared_key(extended_schema):
    validator = jsonschema.Draft202012Validator(extended_schema.build_json_schema())
    assert validator.is_valid({**CASE, "strata": "site", "start": {"a": 1}})
    assert validator.is_valid({**CASE, "family": "poisson", "start": [0, 1]})
    assert not validator.is_valid({**CASE, "strata": 3})

"""The keys of a case file, for the reader and for the JSON Schema that editors use."""

from harness.data.codec import Json
from harness.models.registry import list_kinds
from harness.models.spec import CaseKey, JsonSchema
from harness.models.vcov import HC_TYPES, NEWEY_WEST
from harness.statistics.catalogue import STATISTICS
from harness.statistics.model_matrix import MODEL_MATRIX

CASE_FORMAT_VERSION = 1

type Schema = dict[str, Json]


def _build_array_schema(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def _build_map_schema(value: Schema) -> Schema:
    return {"type": "object", "additionalProperties": value}


def _build_union_schema(*choices: Schema) -> Schema:
    return {"anyOf": list(choices)}


def _build_object_schema(required: tuple[str, ...] = (), /, **properties: Schema) -> Schema:
    closed = {"type": "object", "properties": properties, "additionalProperties": False}
    return closed | ({"required": list(required)} if required else {})


def _build_per_table_schema(value: Schema) -> Schema:
    return _build_union_schema(value, _build_object_schema(data=value, test=value, predict=value))


TEXT_SCHEMA = {"type": "string"}
NUMBER_SCHEMA = {"type": ["number", "string"]}  # YAML 1.1 takes 1e-3 for text
CELL_SCHEMA = {"type": ["number", "string", "boolean", "null"]}
COLUMN_SCHEMA = _build_array_schema(CELL_SCHEMA)
VALUES_SCHEMA = _build_union_schema(NUMBER_SCHEMA, COLUMN_SCHEMA)
TABLE_SCHEMA = _build_union_schema(
    _build_map_schema(COLUMN_SCHEMA),
    _build_array_schema(_build_map_schema(CELL_SCHEMA)),
    TEXT_SCHEMA,
)
STATISTIC_SCHEMA = {"enum": list(STATISTICS)}
_FACTOR_SCHEMA = _build_object_schema(
    levels=COLUMN_SCHEMA,
    ordered={"type": "boolean"},
    contrasts=_build_union_schema(
        TEXT_SCHEMA,
        _build_array_schema(_build_array_schema(NUMBER_SCHEMA)),
        _build_map_schema(_build_array_schema(NUMBER_SCHEMA)),
    ),
)
_VCOV_SCHEMA = _build_object_schema(
    type={"enum": [*HC_TYPES, NEWEY_WEST]},
    cluster=_build_union_schema(TEXT_SCHEMA, _build_array_schema(TEXT_SCHEMA)),
    lag=_build_union_schema({"type": "integer", "minimum": 0}, {"const": "auto"}),
    prewhite={"type": ["boolean", "integer"], "minimum": 0},
)
_LINE_SCHEMA = {"type": "integer", "minimum": 1}
_COMPARED_NAME_SCHEMA = _build_union_schema(STATISTIC_SCHEMA, {"const": MODEL_MATRIX.name})
TOLERANCE_PROPERTIES: dict[str, Schema] = {
    "engine": TEXT_SCHEMA,
    "statistics": _build_union_schema(
        _COMPARED_NAME_SCHEMA, _build_array_schema(_COMPARED_NAME_SCHEMA)
    ),
    "rtol": NUMBER_SCHEMA,
    "atol": NUMBER_SCHEMA,
}
KNOWN_DIFFERENCE_SCHEMA = _build_object_schema(
    ("engine", "statistics", "reason"), **TOLERANCE_PROPERTIES, reason=TEXT_SCHEMA
)
_TOLERANCE_SCHEMA = _build_object_schema(**TOLERANCE_PROPERTIES)
_EXPECT_SCHEMA = _build_object_schema(
    **{
        name: {
            "description": statistic.definition,
            **_build_union_schema(CELL_SCHEMA, COLUMN_SCHEMA, {"type": "object"}),
        }
        for name, statistic in STATISTICS.items()
    }
)


def _collect_kind_keys() -> dict[str, tuple[str, JsonSchema]]:
    """Return the keys that the kinds of model define. A shared key accepts each kind's form."""
    definitions: dict[str, list[CaseKey]] = {}
    for kind in list_kinds():
        for key, definition in kind.case_keys.items():
            if definition not in definitions.setdefault(key, []):
                definitions[key].append(definition)
    return {
        key: (
            "; or ".join(dict.fromkeys(form.description for form in forms)),
            _build_union_schema(*(dict(form.schema) for form in forms))
            if forms[1:]
            else forms[0].schema,
        )
        for key, forms in definitions.items()
    }


CASE_KEYS: dict[str, tuple[str, JsonSchema]] = {
    "format": ("The file format's version; absent means 1", {"const": CASE_FORMAT_VERSION}),
    "name": ("The case's name in reports", CELL_SCHEMA),
    "about": ("What the case shows", TEXT_SCHEMA),
    "source": ("Where the data or the figures come from", TEXT_SCHEMA),
    "units": ("The response's units", TEXT_SCHEMA),
    "data": ("Columns, rows, a pasted table, a file, or an R data set", TABLE_SCHEMA),
    "na": (
        "Additional markers of a missing value",
        _build_union_schema(CELL_SCHEMA, COLUMN_SCHEMA),
    ),
    "encoding": (
        "A data file's encoding, by Python's name for it",
        _build_per_table_schema(TEXT_SCHEMA),
    ),
    "summary_rows": (
        "`none` if every row is an observation, or the data file's line numbers to leave out",
        _build_per_table_schema(
            _build_union_schema({"const": "none"}, _LINE_SCHEMA, _build_array_schema(_LINE_SCHEMA))
        ),
    ),
    "formula": ("The model, with R's syntax and R's meaning", TEXT_SCHEMA),
    **_collect_kind_keys(),
    "observed": ("Observed values: a list, or a column of `data`", VALUES_SCHEMA),
    "predicted": (
        "A list, a column, one constant, or several named ones",
        _build_union_schema(VALUES_SCHEMA, _build_map_schema(VALUES_SCHEMA)),
    ),
    "weights": ("As lm's argument: an R expression over the columns, or a list", VALUES_SCHEMA),
    "offset": ("As lm's argument: an R expression over the columns, or a list", VALUES_SCHEMA),
    "subset": ("An R expression over the columns, or a list of row numbers from 1", VALUES_SCHEMA),
    "tol": ("lm's tolerance for aliasing a column; 1e-7 by default", NUMBER_SCHEMA),
    "factors": (
        "Columns that are factors, with any `levels`, `ordered` and `contrasts`",
        _build_union_schema(
            _build_map_schema(_build_union_schema(_FACTOR_SCHEMA, COLUMN_SCHEMA, {"type": "null"})),
            _build_array_schema(TEXT_SCHEMA),
            TEXT_SCHEMA,
        ),
    ),
    "test": ("Hold-out rows, in any of `data`'s forms; gives `test_mse`", TABLE_SCHEMA),
    "folds": (
        "A column or a list of fold labels; gives `cv_mse`",
        _build_union_schema(TEXT_SCHEMA, COLUMN_SCHEMA),
    ),
    "predict": (
        "New rows to predict, in any of `data`'s forms; they need no response",
        TABLE_SCHEMA,
    ),
    "level": ("The level of every interval; 0.95 by default", NUMBER_SCHEMA),
    "vcov": (
        "Robust errors: `HC0` to `HC3`, `{type: HC1, cluster: site}`, `{type: NeweyWest, lag: 3}`",
        _build_union_schema({"enum": [*HC_TYPES, NEWEY_WEST]}, _VCOV_SCHEMA),
    ),
    "hypothesis": (
        "Linear equations in the coefficients, for a Wald test: `[x1 = x2, x3 = 0]`",
        _build_union_schema(TEXT_SCHEMA, _build_array_schema(TEXT_SCHEMA)),
    ),
    "versus": ("The formula of a nested model, smaller or larger, to test against", TEXT_SCHEMA),
    "also": (
        "Further statistics to compute, or `all`",
        _build_union_schema(
            STATISTIC_SCHEMA, {"const": "all"}, _build_array_schema(STATISTIC_SCHEMA)
        ),
    ),
    "expect": ("Published values, checked against every engine", _EXPECT_SCHEMA),
    "known": (
        "A declared difference: `engine`, `statistics` and `reason`; `rtol` and `atol` bound it",
        _build_union_schema(KNOWN_DIFFERENCE_SCHEMA, _build_array_schema(KNOWN_DIFFERENCE_SCHEMA)),
    ),
    "tolerance": (
        "For your own engines: `rtol`, `atol`, and optionally `engine` and `statistics`",
        _build_union_schema(_TOLERANCE_SCHEMA, _build_array_schema(_TOLERANCE_SCHEMA)),
    ),
}


def build_json_schema() -> Schema:
    """Return the JSON Schema of a case file, including the keys of every kind of model."""
    properties = {key: {"description": text, **form} for key, (text, form) in CASE_KEYS.items()}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "r-parity case",
        **_build_object_schema(**properties),
        "oneOf": [{"required": ["data", "formula"]}, {"required": ["observed", "predicted"]}],
    }

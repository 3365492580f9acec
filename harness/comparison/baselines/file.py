"""Reads and writes a baseline: sorted JSON with one entry per line, for short diffs."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from harness.comparison.baselines.records import (
    AcceptedDifference,
    CaseRecord,
    Digest,
    EngineRecord,
    ExampleRecord,
    FirstOccurrence,
    SeedRecord,
)
from harness.data.codec import Json, numbers_from_json, numbers_to_json
from harness.data.files import check_input_file, decode_source, write_atomically
from harness.errors import UNKNOWN_LOCATION, InvalidInputError, SourceLocation
from harness.limits import MAX_BASELINE_BYTES

BASELINE_FORMAT_VERSION = 2

_FORMAT_KEY = "r_parity_baseline"
_CRASH_KEY = "crash"  # among the statistics of a case
# For each section of an engine, the nesting depth at which a value is written on one line.
_LINE_DEPTHS = {"cases": 2, "compared": 1, "inexact": 1, "fuzz": 1, "seeds": 3}


class _Line(str):
    """JSON text that is already formatted."""

    __slots__ = ()


def read_baseline(path: Path, *, missing_ok: bool) -> dict[str, EngineRecord]:
    """Return the records by engine. Any other kind of file is refused, so is never overwritten."""
    location = SourceLocation(str(path))
    if not path.exists():
        if missing_ok:
            return {}
        hint = "create it with --update-baseline, or pytest's --parity-update-baseline"
        raise InvalidInputError("there is no such baseline", hint, location)
    check_input_file(path, MAX_BASELINE_BYTES, UNKNOWN_LOCATION)
    if not (text := decode_source(path.read_bytes(), location)).strip():
        return {}
    hint = "check the path; if it is a damaged baseline, restore it, or delete it and update it"
    try:
        stored = json.loads(text)
        if (version := stored[_FORMAT_KEY]) not in range(1, BASELINE_FORMAT_VERSION + 1):
            message = f"this baseline has format {version}, but the latest supported is "
            message += str(BASELINE_FORMAT_VERSION)
            raise InvalidInputError(message, "upgrade r-parity", location)
        return {name: parse_engine(each, version) for name, each in stored["engines"].items()}
    except json.JSONDecodeError as error:
        raise InvalidInputError(
            f"not a baseline: {error.msg}", hint, location.with_line(error.lineno)
        ) from None
    except TypeError, KeyError, ValueError, AttributeError, OverflowError, RecursionError:
        raise InvalidInputError(
            "not a baseline: it has other keys or values", hint, location
        ) from None


def write_baseline(
    path: Path, engines: Mapping[str, EngineRecord], version: int = BASELINE_FORMAT_VERSION
) -> None:
    """Replace the file atomically. The caller holds `lock_baseline`."""
    content = {
        engine: {
            name: _format_lines(section, _LINE_DEPTHS[name])
            for name, section in serialize_engine(engines[engine]).items()
        }
        for engine in sorted(engines)
    }
    write_atomically(path, _format_json({_FORMAT_KEY: version, "engines": content}) + "\n")


def parse_engine(stored: Json, version: int = BASELINE_FORMAT_VERSION) -> EngineRecord:
    """Parse one engine's JSON. Format 2 only adds keys to format 1."""
    record = EngineRecord(is_format_1=version == 1)
    for key, entries in stored.get("cases", {}).items():
        case = record.cases[key] = CaseRecord()
        for name, entry in entries.items():
            if name == _CRASH_KEY:
                case.crash = str.strip(entry["cause"])
            else:
                case.differences[name] = _parse_difference(entry)
    for key, counts in stored.get("compared", {}).items():
        compared = {name: int(count) for name, count in counts.items()}
        record.cases.setdefault(key, CaseRecord()).compared_counts = compared
    for key, digests in stored.get("inexact", {}).items():
        record.cases.setdefault(key, CaseRecord()).inexact = _parse_digests(digests)
    for cause, first in stored.get("fuzz", {}).items():
        record.fuzz_causes[cause] = FirstOccurrence(int(first["seed"]), int(first["example"]))
    record.seeds = {int(seed): _parse_seed(each) for seed, each in stored.get("seeds", {}).items()}
    return record


def serialize_engine(record: EngineRecord) -> dict[str, Json]:
    """Return one engine's JSON, by section."""
    cases = record.cases.items()
    sections: dict[str, Json] = {
        "cases": {key: entries for key, case in cases if (entries := _serialize_entries(case))},
        "compared": {key: case.compared_counts for key, case in cases if case.compared_counts},
        "inexact": {key: _serialize_digests(case.inexact) for key, case in cases if case.inexact},
        "fuzz": {cause: first._asdict() for cause, first in record.fuzz_causes.items()},
        "seeds": {str(seed): _serialize_seed(each) for seed, each in record.seeds.items()},
    }
    return {name: section for name, section in sections.items() if section or name == "cases"}


def _parse_difference(stored: Json) -> AcceptedDifference:
    return AcceptedDifference(
        str.strip(stored["cause"]),
        tuple(map(str.strip, stored.get("mistakes", ()))),
        _parse_values(stored.get("value", {})),
        _parse_values(stored.get("noise", {})),
    )


def _serialize_entries(case: CaseRecord) -> dict[str, Json]:
    entries: dict[str, Json] = {} if case.crash is None else {_CRASH_KEY: {"cause": case.crash}}
    for name, difference in case.differences.items():
        entries[name] = {
            "cause": difference.cause,
            **({"mistakes": list(difference.rule_names)} if difference.rule_names else {}),
            "value": _serialize_values(difference.values),
            **({"noise": _serialize_values(difference.noise)} if difference.noise else {}),
        }
    return entries


def _parse_values(stored: Json) -> dict[str, float]:
    by_label = stored if isinstance(stored, dict) else {"": stored}
    return dict(zip(by_label, numbers_from_json(by_label.values()).tolist(), strict=True))


def _serialize_values(values: Mapping[str, float]) -> Json:
    by_label = dict(zip(values, numbers_to_json(np.array([*values.values()])), strict=True))
    return by_label[""] if by_label.keys() == {""} else by_label


def _parse_digests(stored: Json) -> dict[str, Digest]:
    return {name: Digest(*numbers_from_json(each).tolist()) for name, each in stored.items()}


def _serialize_digests(digests: Mapping[str, Digest]) -> dict[str, Json]:
    return {
        name: numbers_to_json(np.array(digest if digest.noise else digest[:-1]))
        for name, digest in sorted(digests.items())
    }


def _parse_seed(stored: Json) -> SeedRecord:
    examples = {key: ExampleRecord() for key in stored.get("agreed", "").split()}
    for key, example in stored.get("examples", {}).items():
        examples[key] = ExampleRecord(
            _parse_digests(example.get("differences", {})),
            str.strip(example[_CRASH_KEY]) if _CRASH_KEY in example else None,
            _parse_digests(example.get("inexact", {})),
        )
    return SeedRecord(examples, set(map(str.strip, stored.get("mistakes", ()))))


def _serialize_seed(record: SeedRecord) -> dict[str, Json]:
    examples = {
        key: _omit_empty(
            differences=_serialize_digests(example.differences),
            crash=example.crash,
            inexact=_serialize_digests(example.inexact),
        )
        for key, example in record.examples.items()
    }
    return _omit_empty(
        agreed=" ".join(sorted(key for key, example in examples.items() if not example)),
        examples=_omit_empty(**examples),
        mistakes=sorted(record.rule_names),
    )


def _omit_empty(**fields: Json) -> dict[str, Json]:
    return {key: value for key, value in fields.items() if value}


def _format_lines(value: Json, depth: int) -> Json:
    """Sort the mappings above `depth`, and format each value at that depth as one line."""
    if depth and isinstance(value, dict):
        return {key: _format_lines(value[key], depth - 1) for key in sorted(value)}
    return _Line(json.dumps(value, ensure_ascii=False, allow_nan=False))


def _format_json(value: Json, indent: str = "") -> str:
    if isinstance(value, _Line):
        return value
    if not (isinstance(value, dict) and value):
        return json.dumps(value, ensure_ascii=False)
    lines = (
        f"{indent}  {_format_json(key)}: {_format_json(each, indent + '  ')}"
        for key, each in value.items()
    )
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"

"""Reads and stores the recording of R's results for a case."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.data.codec import Json, column_from_json, column_to_json
from harness.data.table import Table
from harness.engines.protocol import EngineResult
from harness.engines.r.discovery import format_install_hint
from harness.engines.r.request import build_group_inputs, build_model_inputs
from harness.errors import SourceLocation, VerificationError, format_list
from harness.formula.prepare import PreparedModel
from harness.models.case import Case
from harness.recordings.migration import migrate_labels
from harness.recordings.store import (
    compute_fingerprint,
    find_version_entries,
    get_recording_path,
    open_recording,
    update_recording,
)
from harness.statistics.catalogue import GROUP_BY_STATISTIC
from harness.statistics.definition import StatisticGroup
from harness.statistics.quantity import Quantities, Quantity


@dataclass(frozen=True)
class RecordedREngine:
    """The engine that reads R's results from the recording beside each case file."""

    name: str
    version: str | None  # None: the newest that is not stale
    is_r_missing: bool = False

    def start_fit(self, prepared: PreparedModel) -> Callable[[], EngineResult]:
        """Return a function that loads the recorded result for `prepared`."""
        return lambda: self.load_result(prepared)

    def format_hint(self, path: Path | None, options: str = "") -> str:
        """Return the hint for recording the case at `path`, with `options` for `record`."""
        install = format_install_hint(self.version)
        if path is None:
            return install
        option = f"--r-version {self.version} " if self.version else ""
        record = (
            f"run `r-parity record {option}{options}{shlex.quote(str(path))}` where R is installed"
        )
        return f"{install}, or {record}" if self.is_r_missing else record

    @contextmanager
    def _open_case_recording(self, case_path: Path | None) -> Iterator[Json]:
        if case_path is None:
            raise VerificationError(
                "only a case file can have a recording of R", self.format_hint(None)
            )
        try:
            with open_recording(
                get_recording_path(case_path), self.format_hint(case_path)
            ) as content:
                yield content
        except VerificationError as error:
            error.message = ("no R was found, and " if self.is_r_missing else "") + error.message
            raise

    def load_result(self, prepared: PreparedModel) -> EngineResult:
        """Return the result for `prepared`. Raises `VerificationError` if it is incomplete."""
        result, model = self.load_partial_result(prepared), prepared.model
        if missing_names := [name for name in model.statistics if name not in result.quantities]:
            assert model.path is not None
            names_by_group = {
                GROUP_BY_STATISTIC[name]: name
                for name in missing_names
                if GROUP_BY_STATISTIC[name].is_on_request
            }
            hint = self.format_hint(
                model.path, "".join(f"--also {name} " for name in names_by_group.values())
            )
            message = (
                f"not recorded: the recording of R {result.version} does not contain "
                f"{format_list(missing_names)}"
            )
            raise VerificationError(
                message, hint, SourceLocation(str(get_recording_path(model.path)))
            )
        return result

    def load_partial_result(self, prepared: PreparedModel) -> EngineResult:
        """Return those statistics of `prepared` that are recorded for its current inputs.

        Raises `VerificationError` if the recording is missing, corrupt or stale.
        """
        path = prepared.model.path
        with self._open_case_recording(path) as content:
            if not (entries := find_version_entries(content, self.version)):
                message = f"there is no recording of R {self.version or ''}".strip()
                raise VerificationError(message, self.format_hint(path))
            fingerprint = compute_fingerprint(build_model_inputs(prepared))
            results = [
                decode_result(stored, entry["r"], prepared)
                for entry in entries
                if (stored := entry["models"].get(prepared.model.label))
                and stored["inputs"] == fingerprint
            ]
            if not results:
                message = "the recording is stale: the case's inputs have changed"
                raise VerificationError(message, self.format_hint(path))
            return max(results, key=lambda result: len(result.quantities))

    def load_dataset(self, case_path: Path | None, name: str) -> Table:
        """Return R's data set `name` from the recording of the case at `case_path`."""
        try:
            with self._open_case_recording(case_path) as content:
                if name not in content.get("datasets", {}):
                    raise VerificationError(
                        f"the recording is stale: it does not contain {name}",
                        self.format_hint(case_path),
                    )
                stored = content["datasets"][name]
                columns = {key: column_from_json(encoded) for key, encoded in stored.items()}
                (row_count,) = set(map(len, columns.values()))
                return Table(columns, row_count)
        except VerificationError as error:
            if name not in error.message:
                error.message = f"cannot load R's data set {name}: {error.message}"
            raise


def _compute_group_fingerprint(prepared: PreparedModel, group: StatisticGroup) -> str | None:
    inputs = build_group_inputs(prepared, group)
    return compute_fingerprint(inputs) if inputs else None


def decode_result(
    stored: Json, version: str, prepared: PreparedModel, *, check_inputs: bool = True
) -> EngineResult:
    """Return the result in `stored`. With `check_inputs`, a group that is stale is left out."""
    current_entries = [
        entry
        for group in prepared.model.groups
        if (entry := stored["groups"].get(group.name))
        and (not check_inputs or entry.get("inputs") == _compute_group_fingerprint(prepared, group))
    ]

    def decode_quantities(key: str) -> Quantities:
        values = {
            name: each for entry in current_entries for name, each in entry.get(key, {}).items()
        }
        requested = prepared.model.statistics.items()
        decoded = (Quantity.from_json(s, values[name]) for name, s in requested if name in values)
        return {
            each.statistic.name: migrate_labels(each, prepared.design.names) for each in decoded
        }

    return EngineResult(
        decode_quantities("values"),
        version,
        0,
        "recorded",
        tuple(map(str, stored.get("notes", ()))),
        as_printed=decode_quantities("as_printed"),
        default_call=decode_quantities("default_call"),
        packages=dict(stored.get("packages", {})),
    )


def store_results(case: Case, results: Sequence[tuple[PreparedModel, EngineResult]]) -> bool:
    """Store `results`, all from one version of R, for `case`. Return whether the file changed."""
    assert case.path is not None
    (version,) = {result.version for _, result in results}

    def update_entry(entry: Json) -> Json:
        previous_models = entry.get("models", {})
        return {
            "models": {
                p.model.label: encode_result(p, a, previous_models.get(p.model.label))
                for p, a in results
            }
        }

    path = get_recording_path(case.path)
    return update_recording(path, version, update_entry, encode_datasets(case))


def encode_datasets(case: Case) -> Json:
    """Return R's data sets that `case` uses, by name, in the form that a recording stores."""
    return {
        name: {key: column_to_json(column) for key, column in table.get_valid_columns().items()}
        for name, table in case.datasets.items()
    }


def encode_result(prepared: PreparedModel, result: EngineResult, previous: Json) -> Json:
    """Return the entry for `result`, keeping the other groups of `previous` if it is not stale."""
    fingerprint = compute_fingerprint(build_model_inputs(prepared))
    groups = (
        dict(previous["groups"].items()) if previous and previous["inputs"] == fingerprint else {}
    )
    for group in prepared.model.groups:
        values, as_printed, default_call = (
            {
                name: each.to_json()
                for name, each in quantities.items()
                if GROUP_BY_STATISTIC[name] is group
            }
            for quantities in (result.quantities, result.as_printed, result.default_call)
        )
        entry = {
            "inputs": _compute_group_fingerprint(prepared, group),
            "values": values,
            "as_printed": as_printed,
            "default_call": default_call,
        }
        groups[group.name] = {key: each for key, each in entry.items() if each}
    optional = {"notes": list(result.notes), "packages": dict(result.packages)}
    return {"inputs": fingerprint, **{k: v for k, v in optional.items() if v}, "groups": groups}

"""Fits models and loads data sets in a live R session."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice

from harness.data.codec import column_from_json, numbers_from_json
from harness.data.table import Column, Table
from harness.engines.protocol import EngineResult
from harness.engines.r.discovery import Installation
from harness.engines.r.request import build_r_request
from harness.engines.r.session import Reply, RSession
from harness.errors import (
    UNKNOWN_LOCATION,
    InvalidInputError,
    ModelFitError,
    SourceLocation,
    VerificationError,
    format_suggestion,
    quote_text,
)
from harness.formula.prepare import PreparedModel
from harness.models.case import Model
from harness.statistics.catalogue import STATISTICS
from harness.statistics.definition import Axis
from harness.statistics.pairs import build_pair_labels
from harness.statistics.quantity import Quantities, Quantity, build_path_labels, deduplicate_names

_DATASET_TIMEOUT_SECONDS = 60
_MAX_DEPARSE_WIDTH = 500


class MissingPackageError(VerificationError):
    """R runs, but a required package is not installed."""

    def __init__(
        self, package: str, installation: Installation, location: SourceLocation = UNKNOWN_LOCATION
    ) -> None:
        hint = installation.format_package_hint(package)
        super().__init__(f"the R package {package} is not installed", hint, location)


@dataclass(frozen=True)
class LiveREngine:
    """The engine that sends each model to R in a worker process."""

    name: str
    session: RSession
    get_timeout: Callable[[PreparedModel], float]
    datasets: dict[str, Table] = field(default_factory=dict)

    def start_fit(self, prepared: PreparedModel) -> Callable[[], EngineResult]:
        """Send `prepared` to R, and return a function that waits for the result."""
        wait_for_reply = self.session.submit(build_r_request(prepared), self.get_timeout(prepared))
        return lambda: self._decode_result(wait_for_reply(), prepared.model)

    def _decode_result(self, reply: Reply, model: Model) -> EngineResult:
        if "no_package" in reply:
            raise MissingPackageError(reply["no_package"][0], self.session.installation)
        if "cannot_fit" in reply:
            message = f"R cannot fit this model: {reply['cannot_fit'][0]}"
            raise ModelFitError(message, reply["hint"][0], model.get_key_location(reply["key"][0]))
        names = deduplicate_names(map(_remove_line_breaks, reply["coefficients"]))
        as_printed, default_call = (
            _unpack_quantities(reply[key], names, model) if key in reply else {}
            for key in ("as_printed", "default_call")
        )
        return EngineResult(
            _unpack_quantities(reply, names, model),
            self.session.get_version(),
            numbers_from_json(reply["seconds"]).item(),
            notes=tuple(f"R warns: {warning}" for warning in reply.get("fit_warnings", ())),
            as_printed=as_printed,
            default_call=default_call,
            verbose_notes=tuple(f"R warns: {warning}" for warning in reply.get("warnings", ())),
            packages=decode_package_versions(reply),
        )

    def get_dataset(self, qualified_name: str, location: SourceLocation) -> Table:
        """Return the data set `qualified_name`, which is cached. Errors point to `location`."""
        if qualified_name not in self.datasets:
            self.datasets[qualified_name] = load_dataset(self.session, qualified_name, location)
        return self.datasets[qualified_name]


def decode_package_versions(reply: Reply) -> dict[str, str]:
    """Return the version of each R package that `reply` lists, by name."""
    return {name: version for name, (version,) in sorted(reply.get("packages", {}).items())}


def _unpack_quantities(packed: Reply, coefficient_names: Sequence[str], model: Model) -> Quantities:
    """Unpack the result of `compute_statistics` in R, keeping R's labels so they are compared."""
    values, terms = numbers_from_json(packed["values"]), map(_remove_line_breaks, packed["terms"])
    sizes = numbers_from_json(packed["sizes"]).astype(int).tolist()
    quantities, start = {}, 0
    for name, size in zip(packed["names"][0].split(), sizes, strict=True):
        statistic = STATISTICS[name]
        has_own_labels = statistic.axis in (Axis.TERM, Axis.NAME)
        labels = tuple(islice(terms, size)) if has_own_labels else coefficient_names
        labels = build_pair_labels(coefficient_names) if statistic.axis is Axis.PAIR else labels
        if statistic.is_coefficient_path:
            labels = build_path_labels(statistic, coefficient_names, size)
        quantities[name] = Quantity.from_values(statistic, values[start : start + size], labels)
        start += size
    return {name: quantities[name] for name in model.statistics if name in quantities}


def _remove_line_breaks(name: str) -> str:
    """Return `name` without the line breaks and indentation that R inserts in a long term."""
    return re.sub(r"(?<= )\s+", "", name) if len(name) > _MAX_DEPARSE_WIDTH else name


def load_dataset(session: RSession, qualified_name: str, location: SourceLocation) -> Table:
    """Return the data set `qualified_name`, such as `MASS::Boston`, from `session`.

    Raises `InvalidInputError` at `location` if the package has no such data set, and
    `VerificationError` if the package is missing or R fails.
    """
    package, name = qualified_name.split("::")
    request = {"task": "dataset", "package": package, "name": name}
    try:
        reply = session.submit(request, _DATASET_TIMEOUT_SECONDS)()
    except VerificationError as error:
        raise VerificationError(
            f"cannot load {qualified_name}: {error.message}", error.hint, location
        ) from None
    if "no_package" in reply:
        raise MissingPackageError(package, session.installation, location)
    if "choices" in reply:
        message = f"{package} has no data set {quote_text(name)}"
        raise InvalidInputError(message, format_suggestion(name, reply["choices"]), location)
    columns = {key: _decode_column(key, encoded) for key, encoded in reply["columns"].items()}
    row_count = max(
        (len(column) for column in columns.values() if not isinstance(column, InvalidInputError)),
        default=0,
    )
    return Table(columns, row_count)


def _decode_column(name: str, encoded: Reply) -> Column | InvalidInputError:
    if "class" in encoded:
        return InvalidInputError(
            f"{quote_text(name)} is a {encoded['class'][0]} in R", "use another column"
        )
    return column_from_json(encoded)

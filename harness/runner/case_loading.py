"""Loads a case for a command that needs R only for its data sets and its version."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from harness.casefile.reader import build_case, read_case
from harness.comparison.settings import Settings
from harness.data.table import Table
from harness.engines.r.engine import LiveREngine, load_dataset
from harness.engines.r.session import get_shared_session
from harness.errors import SourceLocation
from harness.models.case import Case
from harness.recordings.cases import RecordedREngine
from harness.runner.r_version import REngine, bind_r_version


def load_case(source: Path | Mapping[str, object], also: Collection[str] = ()) -> Case:
    """Return the case in the file or mapping `source`, with the statistics `also` requested.

    If no R is available, a data set and R's version are read from the case's recording.

    Raises:
        InvalidInputError: The case or its data is invalid.
        VerificationError: A data set is neither available nor recorded.
    """
    path = source if isinstance(source, Path) else None

    def load_r_dataset(name: str, location: SourceLocation) -> Table:
        if get_shared_session().is_available():
            return load_dataset(get_shared_session(), name, location)
        return RecordedREngine("r", None, is_r_missing=True).load_dataset(path, name)

    case = (
        read_case(source, load_r_dataset)
        if isinstance(source, Path)
        else build_case(source, load_r_dataset)
    ).with_statistics(also)
    if not any(model.depends_on_r_version for model in case.models.values()):
        return case
    r_engine: REngine = RecordedREngine("r", None)
    if (session := get_shared_session()).is_available():
        r_engine = LiveREngine("r", session, Settings().get_timeout)
    models = {label: bind_r_version(model, r_engine) for label, model in case.models.items()}
    return replace(case, models=models)

"""The options of a run. This module imports little, so that R can start before NumPy loads."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.engines.r.discovery import require_posix, validate_r_version
from harness.engines.r.session import get_shared_session
from harness.errors import InvalidInputError, format_suggestion, quote_text
lazy from harness.engines.external.process import prestart_worker
lazy from harness.formula.prepare import PreparedModel
lazy from harness.statistics.agreement import Tolerance

R_MODES = ("auto", "live", "recorded")


@dataclass(frozen=True)
class Settings:
    """The options that `run`, `fuzz`, pytest and `verify` share, under the same names."""

    r: str = "auto"
    r_versions: tuple[str, ...] = ()
    engines: tuple[Any, ...] = ()  # names, functions or regressor classes
    timeout: float | None = None  # seconds for one engine on one model; None grows with the data
    also: tuple[str, ...] = ()  # further statistics for every case, or `all`
    require: tuple[str, ...] = ()  # statistics that each external engine must return
    in_process: bool = False  # runs users' engines in this process, for a debugger
    # Together, a tolerance for users' engines and checks, in place of the agreement rule.
    rtol: float | None = None
    atol: float | None = None
    baseline: Path | None = None  # the file of accepted differences and crashes
    update_baseline: bool = False  # accepts what the run finds, and writes it there

    def __post_init__(self) -> None:
        if self.r not in R_MODES:
            raise InvalidInputError(
                f"unknown R mode {quote_text(self.r)}", format_suggestion(self.r, R_MODES)
            )
        if self.timeout is not None and not 0 < self.timeout <= 1e6:
            raise InvalidInputError(
                f"the timeout must be a number of seconds, up to 1e6, not {self.timeout:g}",
                "try 120",
            )
        for version in self.r_versions:
            validate_r_version(version)
        if self.update_baseline and self.baseline is None:
            raise InvalidInputError(
                "there is no baseline to update", "name its file, as in parity.json"
            )
        if self.baseline is not None and not self.engines:
            hint = "name your engine; a case's `known` declares a difference of a built-in engine"
            raise InvalidInputError("a baseline is for your own engines, and none is named", hint)
        if self.require and not self.engines:
            hint = "name your engine; to have a statistic computed, use `also`"
            raise InvalidInputError("`require` is for your own engines, and none is named", hint)
        self.tolerance  # noqa: B018  (validates `rtol` and `atol`)

    @property
    def tolerance(self) -> Tolerance | None:
        """The tolerance that `rtol` and `atol` define, or None if neither is set."""
        if self.rtol is None and self.atol is None:
            return None  # without importing NumPy

        return Tolerance.from_options(self.rtol, self.atol)

    @property
    def r_engines(self) -> dict[str, str | None]:
        """The requested version of each R engine, by its name."""
        versions = list(dict.fromkeys(self.r_versions))
        if len(versions) > 1:
            return {f"r-{version}": version for version in versions}
        return {"r": versions[0] if versions else None}

    def get_timeout(self, prepared: PreparedModel) -> float:
        """Return the seconds that one engine may spend on the model `prepared`."""
        return self.timeout or 60 + round(prepared.estimated_cost / 1e8)

    def exclude_baseline(self, files: Iterable[Path]) -> list[Path]:
        """Return `files` without the baseline, which may have a YAML name in a case directory."""
        baseline = self.baseline and self.baseline.resolve()
        return [file for file in files if not baseline or file.resolve() != baseline]

    def uses_live_r(self, version: str | None, purpose: str = "lm") -> bool:
        """Return whether to run R `version`, in the session for `purpose`, and not a recording."""
        if self.r == "auto":
            return get_shared_session(version, purpose).is_available()
        return self.r == "live"

    def start_engines(self) -> None:
        """Start R and the external engines' processes, without waiting for them."""
        self.start_r()
        if self.engines and not self.in_process:
            for engine in self.engines:
                prestart_worker(engine)

    def start_r(self) -> None:
        """Start each requested R without waiting for it, unless only recordings are used.

        Raises `VerificationError` if live R is required on a system that cannot run it.
        """
        if self.r == "live":
            require_posix()
        if self.r != "recorded":
            for version in self.r_engines.values():
                get_shared_session(version)

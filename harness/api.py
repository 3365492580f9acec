"""The Python API."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from harness.casefile.discovery import find_cases, get_bundled_cases_directory, resolve_bundled_path
from harness.comparison.settings import Settings
from harness.errors import InvalidInputError
from harness.reporting.explanation import Explanation
from harness.reporting.invocation import Invocation
from harness.reporting.report import Report
from harness.runner.case_loading import load_case
from harness.runner.jobs import run_suite
from harness.runner.runner import CaseSource, Runner

type PathLike = str | os.PathLike[str]


def verify(
    *paths: PathLike | Iterable[PathLike],
    engines: object = (),
    also: str | Iterable[str] = (),
    require: str | Iterable[str] = (),
    r: str = "auto",
    r_versions: Iterable[str] = (),
    timeout: float | None = None,
    in_process: bool = False,
    rtol: float | None = None,
    atol: float | None = None,
    baseline: PathLike | None = None,
    update_baseline: bool = False,
    jobs: int | None = None,
    **case: object,
) -> Report:
    """Verify case files or directories, or one case given by its keys; by default, bundled cases.

    Args:
        paths: Case files and directories.
        case: The keys of one case, in place of `paths`.
        engines: Further engines: names, functions or regressor classes.
        also: Further statistics for every case, or "all".
        require: Statistics that each of `engines` must return on every case to which they apply.
        r: "live", "recorded", or "auto", which runs R if there is one.
        r_versions: The versions of R to check against.
        timeout: Seconds for one engine on one fit.
        in_process: Run your engines in this process, as a debugger needs.
        rtol, atol: Hold your engines to |gap| <= atol + rtol x |exact value|.
        baseline: A file of their accepted differences and crashes.
        update_baseline: Accept what this run finds, and write it to that file.
        jobs: The most processes for a long suite. None uses every core, or is 1 with `engines`.

    Returns:
        The report. An invalid case does not raise: its verdict is `invalid`.

    Raises:
        InvalidInputError: An option, an engine's name or the baseline is invalid.
    """
    if paths and case:
        raise InvalidInputError(
            f"verify() got both paths and `{next(iter(case))}`", "give one or the other"
        )
    if jobs is not None and (not isinstance(jobs, int) or jobs < 1):
        raise InvalidInputError(f"`jobs` must be an integer >= 1, not {jobs!r}", "try 2")
    settings = Settings(
        r=r,
        r_versions=to_tuple(r_versions),
        engines=to_tuple(engines),
        timeout=timeout,
        also=to_tuple(also),
        require=to_tuple(require),
        in_process=in_process,
        rtol=rtol,
        atol=atol,
        baseline=None if baseline is None else Path(baseline),
        update_baseline=update_baseline,
    )
    settings.start_engines()
    case_paths = [resolve_bundled_path(Path(path)) for each in paths for path in to_tuple(each)]
    invocation = Invocation(settings, case_paths, has_case_keys=bool(case))
    runner = Runner(settings)
    sources: list[CaseSource] = [case]
    errors: list[InvalidInputError] = []
    if not case:
        files, errors = find_cases(case_paths if paths else [get_bundled_cases_directory()])
        sources = list(settings.exclude_baseline(files))
    results = list(run_suite(runner, sources, jobs))
    return Report(results, [*errors, *runner.finish_run(results)], invocation)


def explain(path: PathLike | None = None, **case: object) -> Explanation:
    """Return the worked solution of the case file `path`, or of the `case` given by its keys.

    It does not need R.

    Raises:
        InvalidInputError: The case is invalid, or its kind of model has no lesson.
    """
    if (path is None) == (not case):
        raise InvalidInputError("explain() takes a path or a case's keys", "give one or the other")
    return Explanation(load_case(case if path is None else resolve_bundled_path(Path(path))))


def to_tuple(value: Any) -> tuple[Any, ...]:
    """Return the items of the option `value`, which may also be a single item."""
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)

"""The pytest plug-in.

pytest loads it into every suite, and a project may have a `harness` module of its own. So this file
is outside the package, and imports it only when a run requests a case or `r`. The imports are in
functions, as pytest reads every attribute of a plug-in and would resolve a lazy one.
"""

import inspect
import sys
from collections.abc import Generator, Iterator
from functools import partial
from importlib.machinery import PathFinder
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from harness.comparison.settings import Settings
    from harness.pytest_plugin.fixture import RFixture

# The running test and the shared fixtures being set up for it: each one's module, and its name.
_CALLERS = pytest.StashKey[list[tuple[Path, str]]]()
# For each shared fixture, the parameters that it and its dependencies were last set up with.
_FIXTURE_PARAMETERS = pytest.StashKey[dict[str, str]]()
_MAX_PARAMETER_LENGTH = 80


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("r-parity", "verify statistical results against R")
    repeatable = {
        "cases": (
            "PATH",
            "make each case under PATH or `bundled` a test; PATH=ENGINE adds an engine",
        ),
        "engine": ("NAME", "an additional engine, such as mymodule:fit"),
        "also": ("NAME", "a further statistic for every case, or `all`"),
        "require": ("NAME", "a statistic that each of your engines must return"),
        "r-version": ("V", "a version of R"),
    }
    for name, (metavar, text) in repeatable.items():
        group.addoption(
            f"--parity-{name}", action="append", metavar=metavar, help=f"{text} (repeatable)"
        )
        parser.addini(f"parity_{name.replace('-', '_')}", text, type="args")
    mode = "live, recorded, or auto (the default: live if there is an R)"
    group.addoption("--parity-r", choices=["auto", "live", "recorded"], help=mode)
    parser.addini("parity_r", mode, default="auto")
    single = {
        "rtol": (
            "NUMBER",
            "for your engines and r.check, require |error| <= atol + rtol * |value|",
        ),
        "atol": ("NUMBER", "see rtol; if only one is given, the other is 0"),
        "timeout": ("SECONDS", "the timeout of one fit or check"),
        "baseline": ("FILE", "the accepted differences of your engines and r.check"),
    }
    for name, (metavar, text) in single.items():
        group.addoption(f"--parity-{name}", metavar=metavar, help=text)
        parser.addini(f"parity_{name}", text, str if name == "baseline" else str | float, "")
    group.addoption(
        "--parity-update-baseline",
        action="store_true",
        help="write this run's results to the baseline",
    )
    group.addoption("--parity-record", action="store_true", help="record live R's results")
    group.addoption(
        "--parity-in-process",
        action="store_true",
        help="run engines in pytest's process, for a debugger; --pdb and --trace imply it",
    )


def _describe_name_conflict() -> str | None:
    """Return an error message if the project has a module of its own named `harness`."""
    package_init = Path(__file__).resolve().with_name("harness") / "__init__.py"
    imported = getattr(sys.modules.get("harness"), "__file__", None)
    for file in (imported, getattr(PathFinder.find_spec("harness"), "origin", None)):
        if file and Path(file).resolve() != package_init.resolve():
            return (
                f"r-parity's package is named `harness`, and so is {file}; one run cannot use both"
                "\n  hint: rename yours, or check the cases with `r-parity run` instead"
            )
    return None


def _get_base_directory(config: pytest.Config, option: str) -> Path:
    """Return the directory for the paths of `option`: the current one, or the ini file's."""
    if config.inipath and not config.getoption(option):
        return config.inipath.parent
    return config.invocation_params.dir


def _get_option(config: pytest.Config, name: str) -> Any:
    return config.getoption(name) or config.getini(name)


def _get_baseline_path(config: pytest.Config) -> Path | None:
    name = _get_option(config, "parity_baseline")
    return _get_base_directory(config, "parity_baseline") / name if name else None


def _build_settings(config: pytest.Config, engines: tuple[Any, ...]) -> Settings:
    """Return the options for a run of `engines`. A baseline and requirements need an engine."""
    from harness.comparison.settings import Settings

    def get_number(name: str) -> float | None:
        text = _get_option(config, name)
        try:
            return None if text == "" else float(text)
        except ValueError:
            raise pytest.UsageError(f"{name} must be a number such as 1e-8, not {text!r}") from None

    return Settings(
        r="live" if config.getoption("parity_record") else _get_option(config, "parity_r"),
        r_versions=tuple(_get_option(config, "parity_r_version")),
        engines=engines,
        timeout=get_number("parity_timeout"),
        also=tuple(_get_option(config, "parity_also")),
        require=tuple(_get_option(config, "parity_require")) if engines else (),
        rtol=get_number("parity_rtol"),
        atol=get_number("parity_atol"),
        baseline=_get_baseline_path(config) if engines else None,
        update_baseline=bool(engines) and config.getoption("parity_update_baseline"),
        in_process=any(
            config.getoption(o, False) for o in ("parity_in_process", "usepdb", "trace")
        ),
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "parity: a case file verified by r-parity")
    config.stash[_CALLERS], config.stash[_FIXTURE_PARAMETERS] = [], {}
    case_paths, baseline = _get_option(config, "parity_cases"), _get_baseline_path(config)
    is_updating = config.getoption("parity_update_baseline")
    if is_updating and not baseline:
        raise pytest.UsageError("--parity-update-baseline needs --parity-baseline FILE")
    if config.getoption("parity_record") and not _describe_name_conflict():
        from harness.pytest_plugin.pruning import PruningPlugin

        config.pluginmanager.register(PruningPlugin(), "r-parity-pruning")
    if not case_paths:
        is_checking = not any(map(config.getoption, ("help", "collectonly", "parity_record")))
        for option in ("--parity-engine", "--parity-require"):
            if config.getoption(option):
                raise pytest.UsageError(f"{option} checks nothing without --parity-cases")
        if config.getini("parity_engine") and is_checking:
            raise pytest.UsageError("parity_engine checks nothing without parity_cases")
        if not baseline:
            return
    if conflict := _describe_name_conflict():
        raise pytest.UsageError(conflict)
    from harness.errors import HarnessError

    try:
        if case_paths:
            from harness.pytest_plugin.cases import CasePlugin

            base = _get_base_directory(config, "parity_cases")
            engines = tuple(_get_option(config, "parity_engine"))
            plugin = CasePlugin(base, case_paths, engines, partial(_build_settings, config))
            if config.getoption("parity_require") and not plugin.settings.engines:
                raise pytest.UsageError("--parity-require checks nothing without an engine")
            if baseline:
                plugin.exclude_file(baseline)
            config.pluginmanager.register(plugin, "r-parity-cases")
        if baseline:
            from harness.pytest_plugin.check_baseline import CheckBaselinePlugin

            # The ini file may name a baseline that only runs with an engine have created.
            missing_ok = not config.getoption("parity_baseline")
            checks = CheckBaselinePlugin(baseline, is_updating=is_updating, missing_ok=missing_ok)
            config.pluginmanager.register(checks, "r-parity-check-baseline")
    except HarnessError as error:
        raise pytest.UsageError(str(error)) from None


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(
    collector: pytest.Collector,
) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    """A test's directory joins `sys.path` only now, after `harness` was imported."""
    report = yield
    is_active = collector.config.pluginmanager.has_plugin("r-parity-cases")
    if (
        is_active
        and isinstance(collector, pytest.Module)
        and (conflict := _describe_name_conflict())
    ):
        report.outcome, report.longrepr = "failed", conflict
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item) -> None:
    item.config.stash[_CALLERS][:] = [(item.path, item.nodeid.partition("::")[2])]


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(
    fixturedef: pytest.FixtureDef[object], request: pytest.FixtureRequest
) -> Generator[None, object, object]:
    """A shared fixture's calls of `r` are its own, as any of its tests may be the first to run."""
    if request.scope == "function":
        return (yield)
    callers, parameters = request.config.stash[_CALLERS], request.config.stash[_FIXTURE_PARAMETERS]
    suffix = "".join(parameters.get(name, "") for name in fixturedef.argnames)
    if hasattr(request, "param"):
        text = str(request.param) if isinstance(request.param, str | int | float) else None
        is_short = text is not None and len(text) <= _MAX_PARAMETER_LENGTH
        suffix += f"[{text if is_short else getattr(request, 'param_index', 0)}]"
    parameters[fixturedef.argname] = suffix
    if request.scope in ("class", "module"):
        module = request.node.path
    else:
        code = getattr(inspect.unwrap(fixturedef.func), "__code__", None)
        module = Path(code.co_filename) if code else request.node.path
    class_name = request.node.nodeid.partition("::")[2]
    callers.append((module, f"fixture {fixturedef.argname}{suffix} {class_name}".strip()))
    try:
        return (yield)
    finally:
        callers.pop()


@pytest.fixture(scope="session")
def r(pytestconfig: pytest.Config) -> Iterator[RFixture]:
    """Compares Python with R: `r.check(mine, "mad(x)", x=x)`, `r.eval(...)` and `r.verify(...)`."""
    if conflict := _describe_name_conflict():
        pytest.fail(conflict, pytrace=False)
    from harness.pytest_plugin.fixture import RFixture

    build_settings = partial(_build_settings, pytestconfig)
    fixture = RFixture(pytestconfig, build_settings, pytestconfig.stash[_CALLERS])
    yield fixture
    fixture.save_recordings()

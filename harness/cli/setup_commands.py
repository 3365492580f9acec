"""The `install-r`, `doctor` and `schema` commands."""

import os
import signal
import sys
from typing import NoReturn
lazy import json
lazy from importlib import metadata
lazy from importlib.resources import files

import click

from harness.cli.streams import check_stdout
from harness.errors import HarnessError, VerificationError, escape_control_characters
from harness.version import __version__
lazy from harness.casefile.discovery import get_bundled_cases_directory, iterate_case_files
lazy from harness.casefile.schema import build_json_schema
lazy from harness.engines.r import discovery, install
lazy from harness.engines.r.session import RSession


def _exit_immediately(message: str, status: int) -> NoReturn:
    """Skip interpreter shutdown, which rattler's running threads would crash."""
    try:
        os.write(2, f"{message}\n".encode(errors="replace"))
    finally:
        os._exit(status)


@click.command("install-r")
@click.argument("version", required=False)
@click.option(
    "--package", "packages", multiple=True, metavar="NAME|PATH",
    help="An R package as well: its name, or a directory or archive of its source. Repeatable.",
)  # fmt: skip
def install_r(version: str | None, packages: tuple[str, ...]) -> None:
    """Put R and rpy2 from conda-forge in your cache directory. Needs no root and no conda."""
    # There is nothing to undo, as the next run repairs whatever this one leaves.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: _exit_immediately("\ninterrupted", 130))

    try:
        install.install_r(version, packages, click.echo)
    except HarnessError as error:
        _exit_immediately(f"error: {error}", error.exit_status)


@click.command()
def doctor() -> None:
    """Show what was found, what is missing, and the command that fixes it."""

    def print_status(state: str, text: str) -> None:
        click.echo(escape_control_characters(f"{state:<8} {text}"))

    print_status(
        "ok", f"r-parity {__version__} on Python {sys.version.split()[0]} ({sys.executable})"
    )
    for library, hint in {
        "statsmodels": "",
        "python-flint": "",
        "scikit-learn": "--engine sklearn",
    }.items():
        try:
            print_status("ok", f"{library} {metadata.version(library)}")
        except metadata.PackageNotFoundError:
            usage_note = f", which only {hint} needs" if hint else ""
            print_status(
                "absent" if hint else "missing", f"{library}{usage_note}: pip install {library}"
            )
    cases = list(iterate_case_files(get_bundled_cases_directory()))
    recorded_count = sum(case.with_suffix(".r.json").exists() for case in cases)
    print_status("ok", f"{len(cases)} bundled cases, {recorded_count} with R's recorded results")
    try:
        discovery.require_posix()
    except VerificationError as error:
        print_status("missing", f"{error.message}: {error.hint}")
        sys.exit(3)
    working_count, installations = 0, discovery.find_installations()
    for installation in installations:
        session = RSession(candidates=[installation])
        try:
            default_note = "" if working_count else " (the default)"
            r_version = session.get_version()
            home = installation.prefix or (
                f"{installation.run_rscript('cat(R.home())')}, through {installation}"
            )
            print_status("ok", f"R {r_version} in {home}{default_note}")
            working_count += 1
            if packages := _list_absent_packages(installation):
                hint = installation.format_package_hint(*packages)
                if installation.prefix:
                    hint = discovery.format_install_hint(installation.prefix.name[2:])
                print_status("absent", f"{', '.join(packages)}: {hint}")
        except VerificationError:
            print_status("broken", session.failures[0])
        finally:
            session.close()
    own = discovery.Installation(None)
    if own not in installations and (version := own.run_rscript("cat(format(getRversion()))")):
        command = discovery.format_rpy2_command(version)
        print_status("unused", f"your own R {version}, which needs rpy2: {command}")
    for prefix in sorted(discovery.get_cache_directory().glob("r-*")):
        if not (prefix / discovery.COMPLETION_MARKER).exists():
            print_status("unused", f"{prefix} is unfinished: r-parity install-r {prefix.name[2:]}")
    if not working_count:
        print_status("missing", "R, so only recorded results can be used: r-parity install-r")
        sys.exit(3)


def _list_absent_packages(installation: discovery.Installation) -> list[str]:
    """Return the default packages that `installation` lacks, unless `install-r` skipped them."""
    names = installation.run_rscript("cat(tolower(.packages(all.available = TRUE)))").split()
    if prefix := installation.prefix:
        marked_names = (prefix / discovery.COMPLETION_MARKER).read_text().split()
        names += [name.removeprefix("r-") for name in marked_names]
    return [name for name in discovery.DEFAULT_PACKAGES if name.lower() not in names]


@click.command()
@click.option("--protocol", is_flag=True, help="Print the schema of an exec: engine's messages.")
def schema(protocol: bool) -> None:
    """Print the case file's JSON Schema, for editors."""

    if protocol:
        text = (files("harness.engines.external") / "protocol.schema.json").read_text("utf-8")
        click.echo(text, nl=False)
    else:
        click.echo(json.dumps(build_json_schema(), indent=2))
    check_stdout()


COMMANDS = [install_r, doctor, schema]

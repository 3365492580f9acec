"""Installs packages from conda-forge, or from the user's mirror of it, into a prefix."""

import asyncio
import hashlib
import shutil
from collections.abc import Callable, Collection, Mapping, Sequence
from compression import bz2, zstd
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.request import getproxies

import rattler
from rattler import RepoDataRecord
from rattler.exceptions import GatewayError, SolverError

from harness.data.files import write_atomically
from harness.engines.r.discovery import (
    DEFAULT_VERSION,
    format_rpy2_command,
    get_cache_directory,
    parse_version,
)
from harness.engines.r.download import DownloadError, Mirror
from harness.engines.r.mirrors import CHANNEL, DEFAULT_URL, load_network_settings
from harness.errors import VerificationError, format_list

type ProgressCallback = Callable[[str], None]

RPY2_REQUIREMENT = "rpy2>=3.5.8"  # Older versions fail to start.
_PENDING_PACKAGES_FILE = "r-parity-unfinished"  # lists the packages that are being added
_MAX_CONCURRENT_DOWNLOADS = 8
_INDEX_READERS: Sequence[tuple[str, Callable[..., Any]]] = (
    ("repodata.json.zst", zstd.open),
    ("repodata.json.bz2", bz2.open),
    ("repodata.json", open),
)
_MISSING_PACKAGE_HINT = (
    "check the spelling; a package of R code alone can also be installed from its source, as in "
    "--package ./name_1.0.tar.gz"
)


@dataclass(frozen=True)
class InstallRequest:
    """A version of R and packages to install in `prefix`, which may already exist."""

    prefix: Path
    version: str
    packages: Mapping[str, str]  # the R name of each package, by its conda name
    optional_names: Collection[str]  # the conda names to skip if they have no build


def read_unfinished_packages(prefix: Path) -> list[str]:
    """Return the conda names of the packages whose installation in `prefix` was interrupted."""
    path = prefix / _PENDING_PACKAGES_FILE
    return path.read_text().split() if path.exists() else []


def install_packages(request: InstallRequest, report_progress: ProgressCallback) -> None:
    """Install R, rpy2 and R packages from the first mirror that delivers them all.

    The prefix is modified only after every download has succeeded.

    Raises `VerificationError` if a download fails, or the channel has no compatible builds.
    """
    settings = load_network_settings()
    directory = get_cache_directory() / "downloads"  # kept after a failure, for the next run
    for index, url in enumerate(settings.urls, 1):
        mirror = Mirror(url, settings)
        location = CHANNEL if url == DEFAULT_URL else f"{CHANNEL} (at {mirror.public_url})"
        report_progress(f"Looking up R {request.version} and its packages on {location}...")
        try:
            records = asyncio.run(_solve(request, mirror, directory / "index", report_progress))
            new_records = [each for each in records if not _is_installed(each, request.prefix)]
            _download_archives(new_records, mirror, directory, report_progress)
            break
        except DownloadError as error:
            if index == len(settings.urls):
                raise
            report_progress(f"{error.message}; trying the next mirror")
        finally:
            shutil.rmtree(directory / "index", ignore_errors=True)
    report_progress("Installing...")
    pending_path = request.prefix / _PENDING_PACKAGES_FILE
    write_atomically(pending_path, "\n".join(request.packages))
    cache = get_cache_directory() / "packages"
    asyncio.run(
        rattler.install(
            records, request.prefix, cache, execute_link_scripts=False, show_progress=False
        )
    )
    pending_path.unlink()
    shutil.rmtree(directory, ignore_errors=True)


def _is_installed(record: RepoDataRecord, prefix: Path) -> bool:
    name = f"{record.name.normalized}-{record.version}-{record.build}.json"
    return (prefix / "conda-meta" / name).exists()


def _download_index(mirror: Mirror, subdir: str, directory: Path) -> None:
    """Save the index of `subdir` under `directory`, from the smallest format that `mirror` has."""
    (directory / subdir).mkdir(parents=True, exist_ok=True)
    archive, index = directory / "archive", directory / subdir / "repodata.json"
    for name, open_archive in _INDEX_READERS:
        try:
            mirror.download(f"{subdir}/{name}", archive)
        except DownloadError as error:
            # Object stores answer 403 for a file that they do not have.
            if name != index.name and error.status in (HTTPStatus.NOT_FOUND, HTTPStatus.FORBIDDEN):
                continue
            if subdir != "noarch" and error.status == HTTPStatus.NOT_FOUND:
                return
            raise
        with open_archive(archive, "rb") as source, index.open("wb") as destination:
            shutil.copyfileobj(source, destination)
        return


async def _query_index(
    gateway: rattler.Gateway, specs: Sequence[str], mirror: Mirror, directory: Path
) -> tuple[str, list[RepoDataRecord]]:
    """Return the channel from which `gateway` read the index, and the builds related to `specs`."""
    subdirs = [rattler.Subdir.current(), rattler.Subdir("noarch")]
    if mirror.public_url == DEFAULT_URL and mirror.settings.proxies == getproxies():
        # conda-forge's sharded index, which only rattler reads, is far smaller than the full one.
        # If this anonymous request fails, `mirror` succeeds or reports the cause.
        with suppress(GatewayError, TimeoutError):
            async with asyncio.timeout(mirror.settings.timeout_seconds):
                return DEFAULT_URL, [*chain(*await gateway.query([DEFAULT_URL], subdirs, specs))]
    try:
        for subdir in subdirs:
            _download_index(mirror, str(subdir), directory)
        channel = directory.as_uri()
        return channel, [*chain(*await gateway.query([channel], subdirs, specs))]
    except GatewayError, zstd.ZstdError, EOFError:
        message = f"{mirror.public_url} did not return the index of a conda channel"
        raise DownloadError(message, "check the mirror's URL, and any proxy") from None


def _build_unavailable_error(missing: str, version: str) -> VerificationError:
    return VerificationError(
        f"{CHANNEL} has no {missing} on {rattler.Subdir.current()}; to use an R {version} of your "
        f"own, put it on PATH and run `{format_rpy2_command(version)}`"
    )


def _list_python_specs(version: str, candidates: Sequence[RepoDataRecord]) -> list[str]:
    """Return the spec, if any, of the newest Python that has an rpy2 for `version` of R.

    Raises `VerificationError` if `candidates` include no such R or rpy2.
    """
    if not (r_builds := [*filter(rattler.MatchSpec(f"r-base {version}.*").matches, candidates)]):
        raise _build_unavailable_error(f"R {version}", version)
    rpy2_builds = [
        record
        for record in candidates
        if record.name.normalized == "rpy2"
        and all(
            any(map(rattler.MatchSpec(spec).matches, r_builds))
            for spec in record.depends
            if spec.startswith("r-base ")
        )
    ]
    if not rpy2_builds:
        raise _build_unavailable_error(f"rpy2 for R {version}", version)
    dependencies = [spec.split() for record in rpy2_builds for spec in record.depends]
    specs = [f"python {words[1]}" for words in dependencies if words[0] == "python_abi"]
    return sorted(specs, key=parse_version)[-1:]


async def _solve(
    request: InstallRequest, mirror: Mirror, directory: Path, report_progress: ProgressCallback
) -> list[RepoDataRecord]:
    """Return the record of every package that the prefix of `request` must contain."""
    version, packages = request.version, request.packages
    gateway = rattler.Gateway(directory, client=rattler.Client())  # which has no credentials
    specs = [f"r-base {version}.*", RPY2_REQUIREMENT]
    channel, candidates = await _query_index(gateway, [*specs, *packages], mirror, directory)
    # These are pinned, so that adding a package never modifies an installed package's files.
    installed_records = [
        rattler.PrefixRecord.from_path(path) for path in request.prefix.glob("conda-meta/*.json")
    ]
    if not installed_records:
        specs += _list_python_specs(version, candidates)
    known_names = {record.name.normalized for record in candidates}
    required_names = [name for name in packages if name not in request.optional_names]
    if unknown := [packages[name] for name in required_names if name not in known_names]:
        message = f"{CHANNEL} has no R package {format_list(unknown)}"
        raise VerificationError(message, _MISSING_PACKAGE_HINT)
    solve = partial(
        rattler.solve,
        [channel],
        gateway=gateway,
        pinned_packages=installed_records,
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    with suppress(SolverError):
        return await solve([*specs, *packages])
    try:
        records = await solve(specs := specs + required_names)
    except SolverError as error:
        message = f"{CHANNEL} has no builds of these that work with R {version}"
        raise VerificationError(message, "try another version of R", excerpt=str(error)) from None
    skipped_names = []
    for name in sorted(request.optional_names):
        try:
            records = await solve([*specs, name])
            specs.append(name)
        except SolverError:
            skipped_names.append(name)
    skipped = format_list(packages[name] for name in skipped_names)
    # conda-forge rebuilds its packages one by one for a new R, so these are still to come.
    is_new = parse_version(version)[:2] > parse_version(DEFAULT_VERSION)
    if is_new and known_names.intersection(skipped_names):
        raise _build_unavailable_error(f"{skipped} for R {version}", version)
    report_progress(f"Skipping {skipped}: no build for R {version}")
    return records


def _has_checksum(path: Path, record: RepoDataRecord) -> bool:
    algorithm, expected = ("sha256", record.sha256) if record.sha256 else ("md5", record.md5)
    with path.open("rb") as file:
        return expected in (None, hashlib.file_digest(file, algorithm).digest())


def _download_archives(
    records: Sequence[RepoDataRecord],
    mirror: Mirror,
    directory: Path,
    report_progress: ProgressCallback,
) -> None:
    """Save the archive of each of `records` in `directory`, and point its `url` there."""

    def download_archive(record: RepoDataRecord) -> int:
        path = directory / Path(record.file_name).name
        if not (path.exists() and _has_checksum(path, record)):
            partial_path = path.with_name(f"{path.name}.partial")
            is_intact = partial(_has_checksum, partial_path, record)
            mirror.download(f"{record.subdir}/{path.name}", partial_path, is_intact)
            partial_path.replace(path)
        record.url, record.channel = path.as_uri(), mirror.public_url
        return record.size or 0

    directory.mkdir(exist_ok=True)
    total_bytes = sum(record.size or 0 for record in records)
    report_progress(f"{len(records)} packages, {total_bytes / 1e6:.0f} MB to download")
    executor, byte_count, reported_tenths = ThreadPoolExecutor(_MAX_CONCURRENT_DOWNLOADS), 0, 0
    try:
        for future in as_completed([executor.submit(download_archive, each) for each in records]):
            byte_count += future.result()
            if (tenths := 10 * byte_count // max(1, total_bytes)) > reported_tenths:
                reported_tenths = tenths
                report_progress(f"  [{'#' * tenths:-<10}] {10 * tenths:3}%")
    finally:
        mirror.cancelled.set()
        executor.shutdown(cancel_futures=True)

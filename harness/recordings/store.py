"""The file that stores R's results, beside the case or test module that uses them.

It has an entry for each minor version of R, with a case's `models` or a module's `tests`.
"""

import hashlib
import json
import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from functools import lru_cache
from pathlib import Path

import numpy as np

from harness import limits
from harness.data.codec import Json
from harness.data.files import get_file_signature, write_atomically
from harness.engines.r.discovery import matches_version, parse_version, to_minor_version
from harness.errors import SourceLocation, VerificationError
from harness.processes.posix import lock_for_update
from harness.recordings.migration import RECORDING_FORMAT_VERSION, migrate_recording

_CORRUPTION_ERRORS = (
    KeyError,
    TypeError,
    ValueError,
    AttributeError,
    OverflowError,
    RecursionError,
    OSError,
)


class UnreadableRecordingError(VerificationError):
    """The recording is missing or corrupt, so `record` may replace it."""


def get_recording_path(owner: Path) -> Path:
    """Return the path of the recording for `owner`, a case file or a test module."""
    return owner.with_suffix(".r.json")


def format_r_version(version: str, packages: Mapping[str, str]) -> str:
    """Return the `version` of R and those of its `packages`, as in `R 4.5.3 with MASS 7.3`."""
    names = ", ".join(f"{name} {each}" for name, each in packages.items())
    return f"R {version} with {names}" if names else f"R {version}"


@contextmanager
def open_recording(path: Path, hint: str) -> Iterator[Json]:
    """Yield the recording at `path` in the current format. It is cached: do not modify it.

    Raises `VerificationError` with `hint` if it cannot be read.
    """
    with translate_recording_errors(path, hint):
        limits.MAX_DATA_BYTES.check(path.stat().st_size, SourceLocation(str(path)))
        yield _load_content(path, get_file_signature(path))


@contextmanager
def translate_recording_errors(path: Path, hint: str) -> Iterator[None]:
    """Convert errors from reading `path` to `UnreadableRecordingError` with `hint`.

    Malformed content is detected only on access, as a built-in exception such as `KeyError`.
    """
    location = SourceLocation(str(path))
    try:
        yield
    except FileNotFoundError:
        raise UnreadableRecordingError(
            "there is no recording of R's results", hint, location
        ) from None
    except _CORRUPTION_ERRORS as error:
        raise UnreadableRecordingError(
            f"the recording is damaged: {error!r}", hint, location
        ) from None
    except VerificationError as error:
        error.location = location
        raise


@lru_cache(maxsize=4)
def _load_content(path: Path, _signature: object) -> Json:
    return migrate_recording(json.loads(path.read_bytes()))


def find_version_entries(content: Json, version: str | None) -> list[Json]:
    """Return the entries of `content` for `version` of R (any if None), newest first."""
    entries = [
        entry for entry in content["answers"].values() if matches_version(entry["r"], version)
    ]
    return sorted(entries, key=lambda entry: parse_version(entry["r"]), reverse=True)


def update_recording(
    path: Path,
    version: str,
    update_entry: Callable[[Json], Json],
    datasets: Json = None,
    *,
    keep_datasets: bool = False,
) -> bool:
    """Update the entry for one version of R, and return whether the file changed.

    Args:
        path: The recording. A missing or corrupt file is replaced.
        version: The version of R. Entries of other minor versions are kept.
        update_entry: Returns the new entry, given a copy of the old one.
        datasets: The encoded data sets to store with it.
        keep_datasets: Keep the file's other data sets, as other tests of a module need them.
    """

    # Under pytest-xdist, several processes share a module's file.
    with lock_for_update(path):
        try:
            with open_recording(path, "") as old_content:
                entries = dict(old_content["answers"].items())
                if keep_datasets:
                    datasets = dict(sorted((old_content.get("datasets", {}) | datasets).items()))
                entry = update_entry(deepcopy(entries.get(to_minor_version(version), {})))
        except UnreadableRecordingError:
            old_content, entries, entry = None, {}, update_entry({})
        entries[to_minor_version(version)] = {"r": version, **entry}
        sorted_entries = {key: entries[key] for key in sorted(entries, key=parse_version)}
        new_content = {"format": RECORDING_FORMAT_VERSION, "answers": sorted_entries} | (
            {"datasets": datasets} if datasets else {}
        )
        if new_content == old_content:
            return False
        # One value per line keeps diffs small.
        write_atomically(
            path, json.dumps(new_content, indent=1, ensure_ascii=False, allow_nan=False) + "\n"
        )
    return True


def compute_fingerprint(inputs: object) -> str:
    """Return a platform-independent hash of `inputs`, a request to R."""
    digest = hashlib.sha256()

    def update_digest(value: object) -> None:
        if isinstance(value, dict):
            digest.update(b"{%d" % len(value))
            for key, item in value.items():
                update_digest(key)
                update_digest(item)
        elif isinstance(value, pickle.PickleBuffer):
            numbers = np.frombuffer(value.raw())
            # NaN has many bit patterns.
            canonical = np.where(np.isnan(numbers), np.nan, numbers).astype("<f8")
            digest.update(b"[%d" % len(numbers) + canonical.tobytes())
        else:
            digest.update(json.dumps(value).encode())

    update_digest(inputs)
    return f"sha256:{digest.hexdigest()}"

"""Reads and writes whole files, and converts failures to `InvalidInputError`."""

import os
import shutil
import stat
from pathlib import Path

lazy import chardet

from harness.errors import InvalidInputError, SourceLocation
from harness.limits import Limit

ENCODING_HINT = "set `encoding` in the case, as in `encoding: cp1250`, or save the file as UTF-8"
# A table has too little prose to distinguish code pages, so any other needs the key `encoding`.
_DETECTED_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "latin1"]


def check_input_file(path: Path, limit: Limit, location: SourceLocation) -> int:
    """Return the size of `path` in bytes.

    Raises `InvalidInputError` unless it is a readable regular file within `limit`.
    """
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InvalidInputError(f"{path} is not an ordinary file", "name a file", location)
        path.open("rb").close()
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", error)
        raise InvalidInputError(
            f"cannot read {path}: {reason}", "check the path", location
        ) from None
    limit.check(status.st_size, SourceLocation(str(path)))
    return status.st_size


def get_file_signature(path: Path) -> tuple[int, ...]:
    """Return the modification time, inode and size of `path`, or () if it does not exist."""
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_ino, status.st_size


def decode_source(content: bytes, location: SourceLocation) -> str:
    """Decode the `content` of a case, script or baseline from UTF-8, UTF-16 or Windows-1252."""
    return decode_text(content, location)[0]


def decode_text(
    content: bytes,
    location: SourceLocation,
    encoding: str | None = None,
    hint: str = "save it as UTF-8",
) -> tuple[str, str]:
    """Return the text of `content` and its encoding, which is detected if `encoding` is None.

    Raises `InvalidInputError` with `hint` if `content` is invalid in that encoding.
    """
    encoding = encoding or _detect_encoding(content)
    try:
        return content.decode(encoding).removeprefix("\ufeff"), encoding
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InvalidInputError(
            f"the file is not {encoding} text", hint, location.with_line(line)
        ) from None


def _detect_encoding(content: bytes) -> str:
    if content.isascii() and b"\0" not in content:  # Avoids the import at start-up.
        return "utf-8"
    detected = chardet.detect(
        content,
        max_bytes=len(content),
        include_encodings=_DETECTED_ENCODINGS,
        prefer_superset=True,
        compat_names=False,
    )
    return detected["encoding"] or "utf-8"


def describe_encoding(path: Path, encoding: str, declared_encoding: str | None) -> list[str]:
    """Return the report's note on a data file's encoding; UTF-8 needs none."""
    if encoding.lower().startswith(("utf-8", "ascii")):
        return []
    advice = "" if declared_encoding else "; set `encoding` if that is wrong"
    return [f"{path.name} was read as {encoding}{advice}"]


def write_atomically(path: Path, text: str) -> None:
    """Write `text` to `path` so that a reader never sees partial content.

    Raises `InvalidInputError` if `path` cannot be written.
    """
    content = text.encode(errors="backslashreplace")
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(content)  # such as /dev/stdout, which must not be replaced
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary_path = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.partial")
        try:
            temporary_path.write_bytes(content)
            if target.exists():
                shutil.copymode(target, temporary_path)
            temporary_path.replace(target)
        finally:
            temporary_path.unlink(missing_ok=True)
    except OSError as error:
        raise InvalidInputError(
            f"cannot write {path}: {error.strerror}", "choose another path"
        ) from None


def write_without_overwriting(path: Path, text: str) -> Path:
    """Write `text` to `path`, or to a numbered sibling if `path` has other content.

    Returns the path that holds `text`.
    """
    candidate, number = path, 1
    while candidate.exists():
        if candidate.is_file() and candidate.read_bytes() == text.encode():
            return candidate
        number += 1
        candidate = path.with_stem(f"{path.stem}-{number}")
    write_atomically(candidate, text)
    return candidate

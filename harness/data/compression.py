"""Decompresses data files, up to a size limit. The format is identified by its magic number."""

import re
from io import BufferedIOBase
from pathlib import Path
from typing import IO
lazy from compression import bz2, gzip, lzma, zstd
lazy from zipfile import ZipFile

from harness import limits
from harness.errors import InvalidInputError, SourceLocation, format_list, quote_text

_MAGIC_NUMBER = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bz2>BZh[1-9]1AY&SY)|(?P<lzma>\xfd7zXZ)|(?P<zstd>\x28\xb5\x2f\xfd)"
    rb"|(?P<zip>PK\x03\x04)"
)


def detect_compression(content: bytes) -> str | None:
    """Return the compression format that `content` starts with, or None."""
    match = _MAGIC_NUMBER.match(content)
    return match.lastgroup if match else None


def decompress_file(path: Path, file_type: str) -> bytes | None:
    """Return the decompressed content of `path`, or None if the file is not compressed.

    Raises:
        InvalidInputError: The file is corrupt or too large. `file_type` names the expected content.
    """
    location = SourceLocation(str(path))
    with path.open("rb") as file:
        compression = detect_compression(file.read(16))
    if compression is None:
        return None
    try:
        with _open_stream(path, compression) as stream:
            content = stream.read(limits.MAX_DECOMPRESSED_BYTES.maximum + 1)
    except InvalidInputError, MemoryError:
        raise
    except Exception as error:  # Each codec raises its own exception types.
        message = f"cannot read it as {file_type}: invalid {compression} data: {error}"
        raise InvalidInputError(message, "write or download the file again", location) from None
    limits.MAX_DECOMPRESSED_BYTES.check(len(content), location)
    if detect_compression(content):
        message = f"cannot read it as {file_type}: it is compressed twice"
        raise InvalidInputError(message, "decompress it first", location)
    return content


def _open_stream(path: Path, compression: str) -> IO[bytes] | BufferedIOBase:
    match compression:
        case "gzip":
            return gzip.open(path)
        case "bz2":
            return bz2.open(path)
        case "lzma":
            return lzma.open(path)
        case "zstd":
            return zstd.open(path)
    with ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
        if len(names) != 1:
            message = (
                f"the archive must hold one file, but holds {format_list(map(quote_text, names))}"
            )
            hint = "extract the data file; if this is a workbook, give it the extension .xlsx"
            raise InvalidInputError(message, hint, SourceLocation(str(path)))
        return archive.open(names[0])

"""The process in which R runs. It imports only rpy2, so it runs under any Python that has it.

Requests and replies are pickled. A dict is a named list, a list of strings a character vector,
and bytes a raw vector of doubles.
"""

import os
import pickle
import socket
import sys
from functools import lru_cache
from pathlib import Path
from typing import Any


def start_r() -> Any:
    """Start R without its start-up files, and return rpy2's low-level interface."""
    # rpy2 runs Rscript to learn R's settings: on import, and again in initr. Most of that time
    # would be spent attaching packages, so each run gets only those that it needs.
    os.environ["R_DEFAULT_PACKAGES"] = "NULL"
    from rpy2 import situation

    # Both runs are needless if the variables that R's front end exports are already set.
    has_front_end_variables = "R_SHARE_DIR" in os.environ
    if has_front_end_variables:
        situation.r_ld_library_path_from_subprocess = lambda r_home: ""
    from rpy2 import rinterface
    from rpy2.rinterface_lib import callbacks, embedded

    if has_front_end_variables:
        rinterface._getrenvvars = lambda: ()
    # rpy2's own callbacks would ignore quit(), and wrap R's errors in log records.
    callbacks.cleanup = lambda save, status, run_last: os._exit(status)
    callbacks.consoleread = lambda prompt: ""
    callbacks.consolewrite_warnerror = sys.stderr.write
    embedded.set_initoptions(("r-parity", "--vanilla", "--quiet", "--no-echo"))
    os.environ["R_DEFAULT_PACKAGES"] = "utils"
    rinterface.initr(interactive=False)
    del os.environ["R_DEFAULT_PACKAGES"]
    rinterface.evalr("library(stats)")
    return rinterface


def read_r_code() -> str:
    """Return the concatenated R files. serve.R is last, as its value is the request handler."""
    files = Path(__file__).with_name("code").rglob("*.R")
    ordered = sorted(files, key=lambda file: (file.name == "serve.R", file))
    return "\n".join(file.read_text(encoding="utf-8") for file in ordered)


def convert_to_r(rinterface: Any, value: Any) -> Any:
    """Return `value` as an R object of `rinterface`. Any dict in `value` is emptied."""
    if isinstance(value, (bytes, bytearray)):
        view = memoryview(value).cast("d") if value else None
        return (
            rinterface.FloatSexpVector.from_memoryview(view)
            if view
            else rinterface.FloatSexpVector([])
        )
    if isinstance(value, dict):
        names = list(value)
        # Popping frees each large column as soon as R has its copy.
        named_list = rinterface.ListSexpVector(
            [convert_to_r(rinterface, value.pop(name)) for name in names]
        )
        named_list.names = convert_strings(rinterface, tuple(names))
        return named_list
    return convert_strings(rinterface, (value,) if isinstance(value, str) else tuple(value))


@lru_cache(maxsize=64)  # Most names recur in every request, and R copies a vector to modify it.
def convert_strings(rinterface: Any, strings: tuple[str, ...]) -> Any:
    """Return `strings` as a character vector of `rinterface`."""
    return rinterface.StrSexpVector(strings)


def convert_from_r(rinterface: Any, value: Any) -> Any:
    """Return the R object `value` of `rinterface` as bytes, a list of strings or a dict."""
    r_type = value.typeof
    if r_type == rinterface.RTYPES.REALSXP:
        return value.memoryview().tobytes() if len(value) else b""
    if r_type == rinterface.RTYPES.STRSXP:
        return [None if text is rinterface.NA_Character else text for text in value]
    if r_type == rinterface.RTYPES.VECSXP and len(value):
        return {name: convert_from_r(rinterface, value[i]) for i, name in enumerate(value.names)}
    return {}


def main() -> None:
    """Send R's version, and then reply to each request until the socket closes."""
    channel = socket.socket(fileno=int(sys.argv[1]))
    channel.set_inheritable(False)
    requests = channel.makefile("rb")
    rinterface = start_r()
    serve = rinterface.evalr(f"local({{{read_r_code()}}}, new.env(parent = asNamespace('stats')))")
    request = {"task": "version"}
    while True:
        channel.sendall(
            pickle.dumps(
                convert_from_r(rinterface, serve(convert_to_r(rinterface, request))), protocol=5
            )
        )
        request = pickle.load(requests)


if __name__ == "__main__":
    main()

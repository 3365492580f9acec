"""Serializes a notebook with a checksum of its content, which shows whether it has been edited.

This module imports no third-party library, since failure reports use it.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

_METADATA_KEY = "r_parity_checksum"


def _compute_checksum(cells: Sequence[Mapping[str, Any]]) -> str:
    """Hash what a user writes in `cells`, and nothing that running or saving them changes."""
    content = [
        (
            cell["cell_type"],
            source,
            cell["metadata"].get("tags") or [],
            cell["metadata"].get("slideshow", {}).get("slide_type") or "",
        )
        for cell in cells
        # Running the last cell appends an empty one.
        if (source := "".join(cell["source"]).rstrip())
    ]
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def serialize_notebook(cells: Sequence[Mapping[str, Any]], metadata: Mapping[str, Any]) -> str:
    """Return the JSON of a notebook of `cells`, with their checksum added to `metadata`."""
    metadata = {**metadata, _METADATA_KEY: _compute_checksum(cells)}
    notebook = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(notebook, indent=1) + "\n"


def has_valid_checksum(path: Path) -> bool:
    """Return whether `path` is a notebook from `serialize_notebook` whose cells are unedited."""
    try:
        notebook = json.loads(path.read_bytes())
        return bool(notebook["metadata"][_METADATA_KEY] == _compute_checksum(notebook["cells"]))
    except OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError:
        return False

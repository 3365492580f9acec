"""Migrates a recording of an earlier format in memory. The file is not modified."""

import re
from dataclasses import replace

from harness.data.codec import Json
from harness.errors import VerificationError
from harness.statistics.catalogue import GROUP_BY_STATISTIC
from harness.statistics.quantity import Quantity

RECORDING_FORMAT_VERSION = 2


def migrate_recording(content: Json) -> Json:
    """Return `content` in the current format.

    Raises `VerificationError` for a later format, and `ValueError`, `KeyError` or `TypeError` if
    `content` is corrupt.
    """
    format_version = content["format"]
    if isinstance(format_version, int) and format_version > RECORDING_FORMAT_VERSION:
        message = (
            f"the recording has format {format_version}; "
            f"this version reads up to {RECORDING_FORMAT_VERSION}"
        )
        raise VerificationError(message, "upgrade r-parity-harness")
    if format_version == 1:
        _group_values(content)
    elif format_version != RECORDING_FORMAT_VERSION:
        raise ValueError(f"unknown `format` {format_version}")
    return content | {"format": RECORDING_FORMAT_VERSION}


def _group_values(content: Json) -> None:
    """Split each model's values in `content` by group. Format 1 kept them in one mapping."""
    for entry in content["answers"].values():
        for model in entry.get("models", {}).values():
            groups = model.setdefault("groups", {})
            for name, value in model.pop("values").items():
                group = groups.setdefault(GROUP_BY_STATISTIC[name].name, {"values": {}})
                group["values"][name] = value


def migrate_labels(quantity: Quantity, names: tuple[str, ...]) -> Quantity:
    """Return `quantity` with the labels `names`, if they differ only in number notation.

    Format 1 sent integers to R as doubles, so R labelled the level 200000 as `2e+05`.
    """
    if quantity.labels == names or len(quantity.labels) != len(names):
        return quantity
    pairs = zip(quantity.labels, names, strict=True)
    is_equivalent = all(
        _expand_scientific_notation(old) == _expand_scientific_notation(new) for old, new in pairs
    )
    return replace(quantity, labels=names) if is_equivalent else quantity


def _expand_scientific_notation(label: str) -> str:
    return re.sub(r"\d(\.\d+)?e\+\d\d", lambda number: f"{float(number[0]):.0f}", label)

"""Adds to an example the case keys that request statistics beyond the fit's own."""

import random
from dataclasses import replace
from functools import cache

from harness.fuzzing.capabilities import EngineCapabilities
from harness.fuzzing.example import FuzzExample
from harness.fuzzing.generate_lm import ALL_VCOVS
from harness.models.registry import ModelKind
from harness.statistics.catalogue import GROUPS

_KEY_PROBABILITY = 0.2


def add_post_fit_options(
    rng: random.Random, example: FuzzExample, capabilities: EngineCapabilities
) -> FuzzExample:
    """Return `example` with the required keys of `capabilities`, and random supported ones."""
    rows = [rng.randrange(example.row_count) for _ in range(3)]
    optional_statistics = _list_optional_statistics(example.kind)
    candidates = {
        "also": rng.sample(optional_statistics, min(4, len(optional_statistics))),
        "predict": {name: [cells[row] for row in rows] for name, cells in example.columns.items()},
        "vcov": rng.choice(capabilities.vcovs or ALL_VCOVS),
        "versus": True,
        "level": rng.choice([0.5, 0.9, 0.99]),
    }
    accepted_keys = example.kind.list_accepted_keys() | {"also"}
    options = {
        key: value
        for key, value in candidates.items()
        if (rng.random() < _KEY_PROBABILITY and key in capabilities.supported_keys)
        or key in capabilities.required_keys
        if key in accepted_keys
    }
    return replace(example, options=example.options | options)


@cache
def _list_optional_statistics(kind: ModelKind) -> list[str]:
    """Return one statistic of `kind` from each group that `also: all` alone requests."""
    return [
        next(each.name for each in group.statistics if kind.supports(each))
        for group in GROUPS
        if group.is_on_request and not group.is_excluded_from_all
        if any(map(kind.supports, group.statistics)) and not group.statistics[0].required_setting
    ]

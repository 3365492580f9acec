"""Generates examples with the features that ports of `glm` often get wrong."""

import math
import random
import statistics
from dataclasses import replace

import numpy as np

from harness.engines.native.models.glm.links import apply_inverse_link, apply_link
from harness.errors import UNKNOWN_LOCATION
from harness.fuzzing.example import CellValue, Columns, FuzzExample
from harness.fuzzing.generate_lm import generate_lm_example_with_rows, round_to_significant_digits
from harness.fuzzing.registry import GENERATORS, KindGenerator
from harness.models.families import Family, parse_family
from harness.models.kinds.glm import GlmSpec

# Each family's links, as R's manual lists them.
_BINOMIAL_LINKS = ("logit", "probit", "cloglog", "cauchit", "log")
_COUNT_LINKS = ("log", "sqrt", "identity")
_LINKS = frozendict(
    {
        "binomial(": _BINOMIAL_LINKS,
        "quasibinomial(": _BINOMIAL_LINKS,
        "poisson(": _COUNT_LINKS,
        "quasipoisson(": _COUNT_LINKS,
        "gaussian(": ("identity", "log", "inverse"),
        "Gamma(": ("inverse", "log", "identity"),
        "inverse.gaussian(": ("1/mu^2", "log", "inverse", "identity"),
        "negative.binomial(": _COUNT_LINKS,
        "negative.binomial(2.5, ": _COUNT_LINKS,
    }
)
_TWEEDIE_POWERS = ((1.5, 0), (1.2, 0), (2.5, 0), (1.5, -0.5), (1.7, 1), (1.5, 0.5))
ALL_FAMILIES = tuple(
    parse_family(text, UNKNOWN_LOCATION)
    for text in [
        *(f'{call}link = "{link}")' for call, links in _LINKS.items() for link in links),
        *(f"tweedie({variance}, {link})" for variance, link in _TWEEDIE_POWERS),
    ]
)


def generate_glm_example(seed: int, index: int, families: tuple[Family, ...]) -> FuzzExample | None:
    """Return example `index` of `seed`, with a response from one of `families`, or None if empty.

    The predictors and options are those of an `lm` example with more rows.
    """
    if not families:
        return None
    rng = random.Random(f"{seed}/glm/{index}")
    name = rng.choice(list(dict.fromkeys(family.name for family in families)))
    choices = [family for family in families if family.name == name]
    family = choices[0] if rng.random() < 0.3 else rng.choice(choices)
    lm_example = generate_lm_example_with_rows(
        rng, rng.choice([rng.randint(8, 20), rng.randint(20, 60)])
    )
    has_offset = "offset" in lm_example.options or "offset(o)" in lm_example.terms
    means, offsets = _generate_means(rng, family, lm_example.columns, has_offset)
    columns = lm_example.columns | {"o": offsets}
    options = {"family": str(family), **lm_example.options}
    if family.is_binomial:
        response = _add_binomial_response(rng, means, columns, options)
    else:
        response, columns["y"] = "y", [_sample_response(rng, family, mean) for mean in means]
    columns["y"] = [
        None if old is None else new
        for old, new in zip(lm_example.columns["y"], columns["y"], strict=True)
    ]
    if "test" in options:
        test_rows = rng.sample(range(lm_example.row_count), 4)
        options["test"] = {
            name: [cells[row] for row in test_rows] for name, cells in columns.items()
        }
    return replace(lm_example, kind=GlmSpec, columns=columns, options=options, response=response)


def _generate_means(
    rng: random.Random, family: Family, columns: Columns, has_offset: bool
) -> tuple[list[float], list[CellValue]]:
    """Return means that are monotone in x and valid for `family`, and small offsets."""
    if family.is_binomial:
        mean_range = [rng.uniform(0.1, 0.4), rng.uniform(0.4, 0.6 if family.link == "log" else 0.9)]
    else:
        is_count = family.var_power in (None, 1)
        min_mean = rng.choice([0.5, 4, 4, 60] if is_count else [1, 1, 5, 0.02, 3000])
        mean_range = [min_mean, min_mean * rng.uniform(1.2, 4)]
    first, last = apply_link(np.array(rng.sample(mean_range, 2)), family).tolist()
    observed_x = [cell for cell in columns["x"] if isinstance(cell, float)]
    x = np.array([statistics.mean(observed_x) if cell is None else cell for cell in columns["x"]])
    eta = first + (last - first) * (x - x.min()) / (np.ptp(x) or 1)
    max_offset = min(abs(first), abs(last)) / 4 if family.link_power else 0.3
    offsets = [round_to_significant_digits(rng.uniform(-max_offset, max_offset), 2) for _ in x]
    return apply_inverse_link(eta + np.array(offsets) * has_offset, family).mu.tolist(), [*offsets]


def _add_binomial_response(
    rng: random.Random, means: list[float], columns: Columns, options: dict[str, object]
) -> str:
    """Add a response in one of R's forms to `columns`, and return the formula's left-hand side."""
    form = rng.choice(["0/1", "0/1", "logical", "labels", "proportion", "counts", "counts"])
    trial_counts = [1, 2, 4, 5, 10, 20] if form in ("proportion", "counts") else [1]
    trials = [rng.choice(trial_counts) for _ in means]
    successes = [
        sum(rng.random() < mean for _ in range(trial_count))
        for mean, trial_count in zip(means, trials, strict=True)
    ]
    # R rounds a binomial's weights in its likelihood, and warns.
    columns["w"] = [w if not w else float(rng.randint(1, 3)) for w in columns["w"]]
    if form == "proportion":
        columns["y"] = [
            success_count / trial_count
            for success_count, trial_count in zip(successes, trials, strict=True)
        ]
        columns["w"], options["weights"] = [*map(float, trials)], "w"
        return "y"
    encode_response = {"logical": bool, "labels": ["no", "yes"].__getitem__}.get(form, float)
    columns["y"] = [encode_response(success_count) for success_count in successes]  # type: ignore[operator]
    columns["f"] = [
        float(trial_count - success_count)
        for success_count, trial_count in zip(successes, trials, strict=True)
    ]
    return {"counts": "cbind(y, f)", "labels": "factor(y)"}.get(form, "y")


def _sample_response(rng: random.Random, family: Family, mean: float) -> float:
    power = family.var_power
    if power == 0:
        return round_to_significant_digits(mean * (1 + max(-0.9, rng.gauss(0, 0.2))), 3)
    if power is None or power == 1:
        rate = mean if family.name == "poisson" else rng.gammavariate(2.5, mean / 2.5)
        count, time = 0, rng.expovariate(1)
        while time < rate:
            count, time = count + 1, time + rng.expovariate(1)
        return float(count)
    is_zero = power < 2 and rng.random() < math.exp(-1.5)
    return 0.0 if is_zero else round_to_significant_digits(rng.gammavariate(6, mean / 6), 3)


GENERATORS.register(GlmSpec, KindGenerator(generate_glm_example, is_iterative=True))

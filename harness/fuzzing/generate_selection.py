"""Generates subset selections, including those with tied, constant or dependent columns."""

import random
from dataclasses import replace

from harness.fuzzing.example import FuzzExample
from harness.fuzzing.generate_lm import generate_lm_example_with_rows
from harness.fuzzing.registry import GENERATORS, KindGenerator
from harness.models.families import Family
from harness.models.kinds.selection import METHODS, SelectionSpec

_DEGENERATE_TERMS = ("k", "s", "I(-x)")  # a constant, the sum of x and z, and a copy of x


def add_candidate_terms(rng: random.Random, example: FuzzExample) -> FuzzExample:
    """Return `example` with at least two predictors, and sometimes one that adds nothing."""
    terms = [*example.terms, "x", *rng.sample(["z", "u", "g", "b"], rng.randint(1, 3))]
    terms += [rng.choice(_DEGENERATE_TERMS)] * (rng.random() < 0.25)
    options = example.options | ({"folds": "fold"} if rng.random() < 0.25 else {})
    return replace(example, terms=tuple(dict.fromkeys(terms)), options=options)


def generate_selection_example(seed: int, index: int, _: tuple[Family, ...]) -> FuzzExample:
    """Return example `index` of `seed`. The smallest have more columns than rows."""
    rng = random.Random(f"{seed}/selection/{index}")
    row_count = rng.choice([rng.randint(5, 12), rng.randint(12, 40), rng.randint(12, 40)])
    example = add_candidate_terms(rng, generate_lm_example_with_rows(rng, row_count))
    options = {key: value for key, value in example.options.items() if key != "offset"}
    options["selection"] = {"method": rng.choice(METHODS), "max_size": rng.choice([1, 2, 3, 8])}
    terms = tuple(term for term in example.terms if term != "offset(o)")
    # leaps fails on dependent columns without an intercept.
    has_intercept = example.has_intercept or rng.random() < 0.5
    return replace(
        example, kind=SelectionSpec, terms=terms, has_intercept=has_intercept, options=options
    )


GENERATORS.register(SelectionSpec, KindGenerator(generate_selection_example))

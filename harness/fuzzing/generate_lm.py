"""Generates examples with the features that ports of `lm` often get wrong."""

import random

from harness.fuzzing.example import CellValue, Columns, FuzzExample
from harness.fuzzing.registry import GENERATORS, KindGenerator
from harness.models.kinds.lm import LinearSpec
from harness.models.vcov import HC_TYPES, NEWEY_WEST

_SIMPLE_TERMS = ("x", "z", "u", "g", "h", "b")
_COMPOUND_TERMS = (
    *("x:z", "x:g", "g:h", "g:b", "I(x^2)", "I(x^3)", "I(x * z)", "log(abs(z) + 1)"),
    *("I(x > median(x, na.rm = TRUE))", "scale(z)", "poly(u, 2)", "ns(u, df = 2)", "bs(u, df = 4)"),
)
_CONTRASTS = ("sum", "helmert", "poly", "SAS")
ALL_VCOVS: tuple[object, ...] = (
    *HC_TYPES,
    *({"type": each, "cluster": by} for each in HC_TYPES for by in ("fold", "g")),
    *({"type": each, "cluster": ["fold", "g"]} for each in ("HC1", "HC3")),
    *({"type": NEWEY_WEST, "lag": lag} for lag in range(3)),
)


def generate_lm_example(seed: int, index: int) -> FuzzExample:
    """Return example `index` of `seed`. It has its own random stream, independent of the others."""
    rng = random.Random(f"{seed}/{index}")
    return generate_lm_example_with_rows(
        rng, rng.choice([rng.randint(3, 8), rng.randint(8, 20), rng.randint(15, 40)])
    )


def generate_lm_example_with_rows(rng: random.Random, row_count: int) -> FuzzExample:
    """Return a random `lm` example with `row_count` rows, drawn from `rng`."""
    columns = _generate_predictors(rng, row_count)
    terms = rng.sample(_SIMPLE_TERMS, rng.randint(1, min(4, 1 + row_count // 4)))
    if rng.random() < 0.4:
        terms += rng.sample(_COMPOUND_TERMS, rng.randint(1, 2))
    if rng.random() < 0.2:
        # Add a collinear term, at a random position among the terms that it depends on.
        terms = list(dict.fromkeys([*terms, "x", "z", rng.choice(["s", "k", "I(2 * x)"])]))
        rng.shuffle(terms)
    if rng.random() < 0.03:
        terms = []
    columns["y"] = _generate_response(rng, columns)
    options = _generate_options(rng, columns, terms)
    if rng.random() < 0.2:
        for name in rng.sample(["y", "x", "z", "g", "w"], 2):
            columns[name][rng.randrange(row_count)] = None
    return FuzzExample(LinearSpec, columns, tuple(terms), not terms or rng.random() < 0.8, options)


def round_to_significant_digits(value: float, digits: int = 12) -> float:
    """Return `value` rounded to `digits` significant digits."""
    return float(f"{value:.{digits}g}")


def _sample_scale(rng: random.Random) -> float:
    return 1.0 if rng.random() < 0.6 else 10.0 ** rng.randint(-9, 9)


def _generate_numeric_column(rng: random.Random, row_count: int) -> list[float]:
    """Return `row_count` numbers. A large mean, as of years, makes some designs ill-conditioned."""
    scale, decimals = _sample_scale(rng), rng.randint(0, 2)
    centre = 0 if rng.random() < 0.7 else 10 ** rng.randint(1, 5)
    return [
        round_to_significant_digits((centre + round(rng.gauss(3, 4), decimals)) * scale)
        for _ in range(row_count)
    ]


def _generate_predictors(rng: random.Random, row_count: int) -> Columns:
    x, z, u = (_generate_numeric_column(rng, row_count) for _ in range(3))
    if rng.random() < 0.1:
        noise_scale = (max(x) - min(x)) * 10 ** -rng.randint(2, 4)
        z = [
            round_to_significant_digits(value + round(rng.gauss(0, 1), 1) * noise_scale)
            for value in x
        ]
    levels = rng.choice([["a", "b", "c"], ["ash", "Birch", "cedar", "Elm"], ["control", "Treated"]])
    return {
        "y": [],
        "x": [*x],
        "z": [*z],
        "u": [*u],
        "s": [a + b for a, b in zip(x, z, strict=True)],
        "k": [4.0] * row_count,
        "g": [rng.choice(levels) for _ in range(row_count)],
        "h": [rng.choice(["lo", "hi"]) for _ in range(row_count)],
        "b": [rng.random() < 0.5 for _ in range(row_count)],
    }


def _generate_response(rng: random.Random, columns: Columns) -> list[CellValue]:
    x = [value for value in columns["x"] if isinstance(value, float)]
    slope = rng.choice([0, 2, -7]) / ((max(x) - min(x)) or 1)
    noise = rng.choices([1, 0.01, 0], [16, 3, 1])[0]
    intercept, scale = rng.choices([0, 10, 1e4, 1e7], [8, 8, 2, 2])[0], _sample_scale(rng)
    return [
        round_to_significant_digits(
            (intercept + slope * (value - x[0]) + noise * round(rng.gauss(0, 2), 2)) * scale
        )
        for value in x
    ]


def _generate_options(rng: random.Random, columns: Columns, terms: list[str]) -> dict[str, object]:
    row_count = len(columns["y"])
    response_scale = max(abs(value) for value in columns["y"] if isinstance(value, float)) or 1
    weight_scale = _sample_scale(rng) if rng.random() < 0.3 else 1
    weight_values = [0.5, 1, 2, 3, 10] + [0] * rng.choice([0, 0, 1, 2])
    columns["w"] = [
        round_to_significant_digits(rng.choice(weight_values) * weight_scale)
        for _ in range(row_count)
    ]
    columns["o"] = [
        round_to_significant_digits(rng.uniform(-0.3, 0.3) * response_scale, 2)
        for _ in range(row_count)
    ]
    columns["fold"] = [float(1 + row % 3) for row in range(row_count)]
    columns["keep"] = [rng.random() < 0.8 for _ in range(row_count)]
    options: dict[str, object] = {}
    if rng.random() < 0.35:
        options["weights"] = "w"
    if rng.random() < 0.12:
        options["offset"] = "o"
    elif rng.random() < 0.12:
        terms.append("offset(o)")
    # A basis such as poly() depends on all rows, which an engine given the subset does not see.
    if rng.random() < 0.1 and not any("(" in term for term in terms):
        options["subset"] = "keep"
    if rng.random() < 0.1:
        options["folds"] = "fold"
    if rng.random() < 0.1:
        shuffled = {name: rng.sample(cells, min(4, row_count)) for name, cells in columns.items()}
        options["test"] = shuffled
    if rng.random() < 0.15:
        coding = {"ordered": True} if rng.random() < 0.4 else {"contrasts": rng.choice(_CONTRASTS)}
        options["factors"] = {"g": coding}
    return options


GENERATORS.register(
    LinearSpec, KindGenerator(lambda seed, index, _: generate_lm_example(seed, index))
)

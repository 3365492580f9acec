"""fixest's rules for counting parameters and degrees of freedom, and for normalising effects."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse import csgraph

from harness.data.r_formatting import format_r_name
from harness.data.table import IntArray
from harness.formula.fixed_effects import FixedEffect, as_fixed_effects_design, cross_codes
from harness.formula.prepare import PreparedModel
from harness.models.kinds.fixed_effects import FixedEffectsSpec


class SandwichTerm(NamedTuple):
    """One term of a robust covariance matrix: the clusters' `codes`, and its multiplier."""

    codes: IntArray | None  # None if each row is its own cluster
    numerator: int
    denominator: int


class SmallSampleRule(NamedTuple):
    """How a covariance matrix is scaled and tested.

    Attributes:
        divisor: n - K, or what replaces it without `K.adj`. It divides the SSE of an iid matrix.
        test_df: The degrees of freedom of F, and in a linear model of t.
        terms: The terms of a robust matrix, with the adjustments for K and G in their multipliers.
    """

    divisor: int
    test_df: float
    terms: list[SandwichTerm]


def count_effect_parameters(effects: Sequence[FixedEffect]) -> int:
    """Return fixest's count for `effects`, which exceeds their rank unless they are connected."""
    return sum(effect.level_count - 1 for effect in effects) + bool(effects)


def build_small_sample_rule(
    prepared: PreparedModel, rank: int, *, is_robust: bool
) -> SmallSampleRule:
    """Return the rule for the iid errors of `prepared`, or if `is_robust` for its `vcov`.

    `rank` is the number of coefficients that are not aliased.
    """
    spec, vcov = FixedEffectsSpec.narrow(prepared.model.spec), prepared.model.vcov
    options, row_count = spec.small_sample_options, len(prepared.design.y)
    clusters = dict(zip(vcov.cluster, prepared.clusters, strict=True)) if vcov and is_robust else {}
    codes_by_name = {format_r_name(name): cluster.codes for name, cluster in clusters.items()}
    effects = as_fixed_effects_design(prepared.design).effects
    parameter_count = rank
    if options["K.fixef"] != "none":
        parameter_count += count_effect_parameters(effects)
        if options["K.exact"] and len(effects) == 2:
            parameter_count -= int(find_components(effects).max())
        if options["K.fixef"] == "nonnested" and clusters:
            nested = _find_nested_effects(effects, codes_by_name)
            parameter_count -= sum(effect.level_count - 1 for effect in nested)
    adjusts_k = options["K.adj"] and not (vcov and is_robust and vcov.type == "HC0")
    numerator = row_count - (bool(clusters) or not is_robust)
    divisor = row_count - parameter_count if adjusts_k else numerator
    min_cluster_count = min((len(each.levels) for each in clusters.values()), default=0)
    terms = [] if clusters else [SandwichTerm(None, numerator, divisor)]
    for size in range(1, len(clusters) + 1):
        for codes in map(cross_codes, combinations(codes_by_name.values(), size)):
            count = min_cluster_count if options["G.df"] == "min" else int(codes.max()) + 1
            signed_count, count_divisor = -((-1) ** size) * count, count - bool(options["G.adj"])
            terms.append(SandwichTerm(codes, signed_count * numerator, count_divisor * divisor))
    test_df = options["t.df"]
    if isinstance(test_df, str):
        uses_clusters = clusters and test_df == "min"
        test_df = min_cluster_count - 1 if uses_clusters else row_count - parameter_count
    return SmallSampleRule(divisor, test_df, terms)


def _find_nested_effects(
    effects: Sequence[FixedEffect], clusters: dict[str, IntArray]
) -> list[FixedEffect]:
    """If every cluster is itself an effect, fixest decides by name and reads no data."""

    def is_nested(effect: FixedEffect, cluster_codes: IntArray) -> bool:
        cluster_by_level = np.empty(effect.level_count, np.intp)
        cluster_by_level[effect.codes] = cluster_codes
        return np.array_equal(cluster_by_level[effect.codes], cluster_codes)

    if clusters.keys() <= {effect.name for effect in effects}:
        return [effect for effect in effects if clusters.keys() & effect.variables.keys()]
    return [each for each in effects if any(is_nested(each, codes) for codes in clusters.values())]


def find_components(effects: Sequence[FixedEffect]) -> IntArray:
    """Return for each row its connected component, from 0, in the graph of the two `effects`."""
    first, second = effects
    size = first.level_count + second.level_count
    edges = (first.codes, second.codes + first.level_count)
    graph = sparse.coo_array((np.ones(len(first.codes)), edges), shape=(size, size))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1][first.codes], np.intp)


def normalize_effects[Values: np.ndarray](
    effects: Sequence[FixedEffect], estimates: Sequence[Values]
) -> list[Values]:
    """Return `estimates`, one vector for each of `effects`, with fixest's references at zero.

    They are the levels of the first row in every effect but the first. With two effects, each
    connected component has its own first row.
    """
    first, *others = (values.copy() for values in estimates)
    components = find_components(effects) if len(effects) == 2 else np.zeros_like(effects[0].codes)
    reference_rows = np.unique(components, return_index=True)[1][components]
    for effect, values in zip(effects[1:], others, strict=True):
        shifts = values[effect.codes[reference_rows]]
        values[effect.codes] -= shifts
        first[effects[0].codes] += shifts
    return [first, *others]

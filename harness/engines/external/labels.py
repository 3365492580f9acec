"""Recognises an external engine's names for coefficients, columns and terms."""

from collections import Counter
from collections.abc import Sequence

from harness.formula.patsy_names import canonicalize_coefficient_name, strip_level_suffixes


def translate_names(names: Sequence[str], r_names: Sequence[str]) -> dict[str, str]:
    """Map each of `names` to the member of `r_names` that it equals or is patsy's name for.

    Names that have no unambiguous match are omitted.
    """
    common_names = set(names).intersection(r_names)
    translations = {name: name for name in names if name in common_names}
    if len(translations) == len(names):
        return translations
    canonical_names = {
        name: canonicalize_coefficient_name(name) for name in names if name not in common_names
    }
    canonical_r_names = {
        name: canonicalize_coefficient_name(name) for name in r_names if name not in common_names
    }
    counts, r_counts = Counter(canonical_names.values()), Counter(canonical_r_names.values())
    r_name_by_canonical = {canonical: name for name, canonical in canonical_r_names.items()}
    # patsy numbers a spline's columns from 0, so a term matches only if all its columns do.
    unmatched_terms = {
        strip_level_suffixes(name)
        for name, each in canonical_names.items()
        if each not in r_name_by_canonical
    }
    return translations | {
        name: r_name_by_canonical[canonical]
        for name, canonical in canonical_names.items()
        if counts[canonical] == r_counts[canonical] == 1
        and strip_level_suffixes(name) not in unmatched_terms
    }

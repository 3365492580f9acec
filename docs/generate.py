"""Fills the parts of the docs that come from the code: python docs/generate.py"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from harness import limits
from harness.casefile.reader import build_case
from harness.casefile.schema import CASE_KEYS
from harness.codegen.registry import CODE_GENERATORS
from harness.data.files import write_atomically
from harness.diagnosis.rule_set import RULE_SETS
from harness.formula.functions import FUNCTIONS
from harness.fuzzing.registry import GENERATORS
from harness.importer.registry import FIT_IMPORTERS
from harness.models.registry import ModelKind, list_kinds
from harness.statistics.catalogue import GROUPS, STATISTICS
from harness.statistics.definition import Axis, StatisticDefinition, UndefinedCondition
from harness.teaching.registry import LESSON_FIT_CLASSES

DOCS = Path(__file__).parent
_PART = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_KINDS = list_kinds()[::-1]
# The columns that `ModelSpec.example` may use.
_EXAMPLE_DATA = dict.fromkeys("yxzk", (1, 2, 4)) | dict.fromkeys("gh", ("a", "b", "a"))
_FEATURES: dict[str, Callable[[ModelKind], bool]] = {
    "causes": RULE_SETS.supports,
    "`export`": CODE_GENERATORS.supports,
    "`explain`": LESSON_FIT_CLASSES.supports,
    "`import`": FIT_IMPORTERS.supports,
    "notebooks": lambda kind: FIT_IMPORTERS.supports(kind) and CODE_GENERATORS.supports(kind),
    "`fuzz`": GENERATORS.supports,
}


def format_table(header: str, rows: Iterable[Iterable[object]]) -> str:
    rule = "|---" * (header.count("|") + 1) + "|"
    return "\n".join([f"| {header} |", rule, *(f"| {' | '.join(map(str, r))} |" for r in rows)])


def format_keys() -> str:
    return "\n".join(f"- `{key}`: {text}" for key, (text, _) in CASE_KEYS.items())


def _merge_support_rows(title: str, support: dict[str, Iterable[bool]]) -> list[list[str]]:
    """Return a row for each distinct set of kinds in `support`, with the names that have it."""
    names_by_flags = defaultdict(list)
    for name, flags in support.items():
        names_by_flags[tuple(flags)].append(name)
    return [
        [
            ("" if index else f"**{title}:** ") + ", ".join(names_by_flags[flags]),
            *("✓" if flag else "" for flag in flags),
        ]
        for index, flags in enumerate(sorted(filter(any, names_by_flags), key=sum, reverse=True))
    ]


def _format_r_packages(kind: ModelKind) -> str:
    (model,) = build_case({"data": _EXAMPLE_DATA, **kind.example}).models.values()
    return ", ".join(model.spec.r_packages)


def _format_opt_in(kind: ModelKind) -> str:
    if kind.is_opt_in:
        return "`models`"
    return "`families`" if "family" in kind.selector_keys else "always"


def format_support() -> str:
    features = {name: map(supports, _KINDS) for name, supports in _FEATURES.items()}
    keys = {f"`{key}`": [key in k.list_accepted_keys() for k in _KINDS] for key in CASE_KEYS}
    statistics = {f"`{name}`": [k.supports(s) for k in _KINDS] for name, s in STATISTICS.items()}
    rows = [
        ["**R package**", *map(_format_r_packages, _KINDS)],
        ["**Offered to your engine**", *map(_format_opt_in, _KINDS)],
        *_merge_support_rows("Features", features),
        *_merge_support_rows("Case keys", keys),
        *_merge_support_rows("Statistics", statistics),
    ]
    return format_table(" | ".join(["Kind of model", *(f"`{kind.name}`" for kind in _KINDS)]), rows)


def _list_qualifiers(statistic: StatisticDefinition) -> list[str]:
    axis = [] if statistic.axis is Axis.NONE else [statistic.axis.value]
    return axis + ([f"with `{statistic.required_setting}`"] if statistic.required_setting else [])


def _format_groups(*, on_request: bool) -> str:
    """Return a list for each group. What all its statistics share is stated once, in its title."""
    lines = []
    for group in (each for each in GROUPS if each.is_on_request == on_request):
        qualifiers = list(map(_list_qualifiers, group.statistics))
        shared = [each for each in qualifiers[0] if all(each in own for own in qualifiers)]
        packages = [f"R needs {' and '.join(group.r_packages)}"] if group.r_packages else []
        lines += ["", f"**{group.name}**{_parenthesize(shared + packages)}", ""]
        for statistic, own in zip(group.statistics, qualifiers, strict=True):
            note = _parenthesize([each for each in own if each not in shared])
            lines.append(f"- `{statistic.name}`{note}: {statistic.definition}")
    return "\n".join(lines)


def _parenthesize(texts: list[str]) -> str:
    return f" ({', '.join(texts)})" if texts else ""


def format_statistics() -> str:
    return _format_groups(on_request=False)


def format_on_request() -> str:
    return _format_groups(on_request=True)


def format_undefined() -> str:
    return "\n".join(f"- {condition.value}" for condition in UndefinedCondition)


def format_sizes() -> str:
    entries = (each for each in vars(limits).values() if isinstance(each, limits.Limit))
    return "\n".join(f"- {each.maximum:,} {each.description}" for each in entries)


def format_functions() -> str:
    groups: dict[str, list[str]] = {}
    for name, entry in FUNCTIONS.items():
        group = entry.implementation.__module__.rpartition(".")[2].capitalize()
        groups.setdefault(group, []).append(f"`{name}({', '.join(entry.parameters)})`")
    return format_table(
        "Kind | Functions", ((kind, ", ".join(each)) for kind, each in sorted(groups.items()))
    )


def fill_generated_parts(text: str) -> str:
    return _PART.sub(
        lambda match: f"{match[1]}{globals()[f'format_{match[2]}']()}\n{match[3]}", text
    )


if __name__ == "__main__":
    for page in DOCS.glob("*.md"):
        write_atomically(page, fill_generated_parts(page.read_text(encoding="utf-8")))

"""The representation of a generated example."""

import re
from dataclasses import dataclass, replace
from typing import Any

from harness.models.registry import ModelKind

type CellValue = float | str | bool | None
type Columns = dict[str, list[CellValue]]

_PER_COLUMN_KEYS = ("test", "predict", "factors")


@dataclass(frozen=True)
class FuzzExample:
    """A generated case, in parts that the shrinker can remove or shorten independently."""

    kind: ModelKind
    columns: Columns
    terms: tuple[str, ...]
    has_intercept: bool
    options: dict[str, Any]  # the case's other keys; `versus` drops the last term
    response: str = "y"

    @property
    def row_count(self) -> int:
        return len(self.columns["y"])

    def list_used_columns(self) -> list[str]:
        texts = [str(self.options.get(key)) for key in ("weights", "offset", "subset", "folds")]
        texts.append(str(self.options.get("vcov")))
        identifiers = set(re.findall(r"\w+", " ".join([self.response, *self.terms, *texts])))
        return [name for name in self.columns if name in identifiers]

    def with_column(self, name: str, cells: list[CellValue]) -> FuzzExample:
        return replace(self, columns=self.columns | {name: cells})

    def to_case_mapping(self) -> dict[str, Any]:
        """Return the example as the keys of a case file, with only the columns that it uses."""
        used_columns = self.list_used_columns()
        keys: dict[str, Any] = {"data": {name: self.columns[name] for name in used_columns}}
        keys["formula"] = self._format_formula(self.terms)
        for key, value in self.options.items():
            if key == "versus":
                last_terms = [term for term in self.terms if not term.startswith("offset")][-1:]
                value = self._format_formula(
                    tuple(term for term in self.terms if term not in last_terms)
                )
            elif key in _PER_COLUMN_KEYS:
                value = {name: each for name, each in value.items() if name in used_columns} or None
            keys[key] = value
        return keys

    def _format_formula(self, terms: tuple[str, ...]) -> str:
        return (
            f"{self.response} ~ {' + '.join(terms if self.has_intercept else ('0', *terms)) or 1}"
        )

"""Shrinks a failing example to the fewest terms, rows and digits that still fail."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

from harness.fuzzing.example import CellValue, FuzzExample

_MAX_ATTEMPTS = 4000


def shrink_example(example: FuzzExample, is_failing: Callable[[FuzzExample], bool]) -> FuzzExample:
    """Return the simplest variant of `example` that satisfies `is_failing`, in bounded attempts."""
    attempt_count, has_changed = 0, True
    while has_changed:
        has_changed = False
        for simplify in (_simplify_model, _remove_row_blocks, _round_columns, _round_cells):
            # After a success, resume at the same index in the new candidates.
            candidate_index = 0
            while candidate_index < len(candidates := list(simplify(example))):
                for candidate in candidates[candidate_index:]:
                    attempt_count += 1
                    if attempt_count > _MAX_ATTEMPTS:
                        return example
                    if is_failing(candidate):
                        example, has_changed = candidate, True
                        break
                    candidate_index += 1
    return example


def _simplify_model(example: FuzzExample) -> Iterator[FuzzExample]:
    for key in (key for key in example.options if key not in example.kind.selector_keys):
        yield replace(example, options={k: v for k, v in example.options.items() if k != key})
    if len(also := example.options.get("also", ())) > 1:
        yield from (replace(example, options=example.options | {"also": [name]}) for name in also)
    for term in example.terms:
        yield replace(example, terms=tuple(other for other in example.terms if other != term))
        if term != "x" and "x" not in example.terms:
            yield replace(example, terms=tuple("x" if t == term else t for t in example.terms))
    if not example.has_intercept:
        yield replace(example, has_intercept=True)


def _remove_row_blocks(example: FuzzExample) -> Iterator[FuzzExample]:
    block_size = example.row_count // 2
    while block_size:
        for start in range(0, example.row_count, block_size):
            columns = {n: c[:start] + c[start + block_size :] for n, c in example.columns.items()}
            yield replace(example, columns=columns)
        block_size //= 2


def _count_characters(cells: list[CellValue]) -> int:
    return sum(len(repr(cell).removesuffix(".0")) for cell in cells)


def _round_columns(example: FuzzExample) -> Iterator[FuzzExample]:
    for name in example.list_used_columns():
        cells = example.columns[name]
        numbers = [cell for cell in cells if isinstance(cell, float)]
        if not any(numbers):
            continue
        magnitude = 10.0 ** math.floor(math.log10(max(map(abs, numbers))))
        transforms = [(0.0, magnitude / 10, 2), (min(numbers), 1.0, 12), (0.0, magnitude, 12)]
        for shift, unit, digits in transforms + [(0.0, 1.0, digits) for digits in range(1, 10)]:
            shorter: list[CellValue] = [
                float(f"{(cell - shift) / unit:.{digits}g}") if isinstance(cell, float) else cell
                for cell in cells
            ]
            if _count_characters(shorter) < _count_characters(cells):
                yield example.with_column(name, shorter)


def _round_cells(example: FuzzExample) -> Iterator[FuzzExample]:
    for name in example.list_used_columns():
        cells = example.columns[name]
        for row, cell in enumerate(cells):
            if isinstance(cell, float):
                rounded = [float(f"{cell:.{digits}g}") for digits in (1, 2, 4, 6)]
                for shorter in dict.fromkeys([float(row % 9 + 1), *rounded]):
                    if _count_characters([shorter]) < _count_characters([cell]):
                        yield example.with_column(name, [*cells[:row], shorter, *cells[row + 1 :]])

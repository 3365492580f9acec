"""Shares NumPy's work on large arrays between cores."""

import os
from collections.abc import Callable, Sequence
lazy from concurrent.futures import ThreadPoolExecutor

import numpy as np

_MAX_THREADS = 4  # Each thread allocates its own buffers.


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], max_thread_count: int = _MAX_THREADS
) -> list[Result]:
    """Return `function` of each of `items`, in order. NumPy's warnings are off in the threads."""
    if len(items) < 2:
        return list(map(function, items))
    with ThreadPoolExecutor(min(max_thread_count, os.process_cpu_count() or 1)) as executor:
        return list(executor.map(np.errstate(all="ignore")(function), items))


def split_range(indices: slice, max_size: int) -> list[slice]:
    """Return consecutive slices that cover `indices`, each of at most `max_size` indices."""
    starts = range(indices.start, indices.stop, max_size)
    return [slice(start, min(start + max_size, indices.stop)) for start in starts]

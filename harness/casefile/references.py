"""Lists the data files that a case file names, without validating the case or reading its data."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

lazy import yaml

from harness import limits

TABLE_KEYS = ("data", "test", "predict")


def find_data_files(case_path: Path, file_names: Collection[str] | None = None) -> Iterator[Path]:
    """Yield the paths in the case's `TABLE_KEYS`, up to its first YAML syntax error.

    If `file_names` is given, a case that contains none of them is skipped without being parsed.
    An unreadable case yields nothing; the run reports it.
    """
    with suppress(OSError, ValueError):
        if not case_path.is_file() or case_path.stat().st_size > limits.MAX_CASE_BYTES.maximum:
            return
        content = case_path.read_bytes()
        if file_names is None or any(name.encode() in content for name in file_names):
            for value in _read_table_values(content):
                yield case_path.parent / value
                if "#" in value:  # selects a sheet or an R object
                    yield case_path.parent / value.rpartition("#")[0]


def _read_table_values(content: bytes) -> Iterator[str]:
    depth, node_count, key = 0, 0, ""
    with suppress(yaml.YAMLError):
        for event in yaml.parse(content, yaml.CBaseLoader):
            if depth == 1 and isinstance(event, yaml.NodeEvent):
                node_count += 1  # Top-level nodes alternate between keys and values.
                text = event.value.strip() if isinstance(event, yaml.ScalarEvent) else ""
                if node_count % 2:
                    key = text
                elif key in TABLE_KEYS and text and "\n" not in text and "\0" not in text:
                    yield text
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)

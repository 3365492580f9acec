"""The report as Markdown, for a CI summary or a pull request."""

import re
from collections.abc import Iterable, Sequence

from harness.comparison.results import CaseResult
from harness.errors import HarnessError, to_single_line
from harness.reporting import formatting, tables, terminal

_MARKUP_PATTERN = re.compile(r"[\\`*_\[\]|~#!$@:]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def render_markdown(cases: Sequence[CaseResult], errors: Sequence[HarnessError]) -> str:
    """Return the summary, the run's `errors`, a table of `cases`, and details of any problem."""
    versions = formatting.collect_engine_versions(cases)
    engines = formatting.format_engine_versions(cases)
    lines = ["# r-parity", "", f"**{formatting.format_run_summary(cases)}**", ""]
    lines += [f"- {_escape_markdown(line)}\n" for line in formatting.summarize_engines(cases)]
    lines += [f"- Error: {_escape_markdown(str(error))}\n" for error in errors]
    lines += [
        _format_row(["Verdict", "Case", "Statistic", *engines]),
        "|---" * 3 + "|--:" * len(engines) + "|",
    ]
    for case in cases:
        rows = [row for fit in case.fits for row in tables.build_headline_rows(fit)] or [
            tables.ScalarRow("", {}, "")
        ]
        for index, (label, cells, _) in enumerate(rows):
            leading_cells = ["", ""] if index else [formatting.describe_verdict(case), case.name]
            lines.append(
                _format_row([*leading_cells, label, *(cells.get(name, "-") for name in versions)])
            )
    for case in cases:
        if case.verdict != "agree" or any(fit.drift for fit in case.fits):
            details = [f"    {line}" for line in terminal.render_case(case).splitlines()]
            lines += ["", f"## {case.verdict}: {_escape_markdown(case.name)}", "", *details]
    return "\n".join(lines) + "\n"


def _format_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_escape_markdown, cells))} |"


def _escape_markdown(text: str) -> str:
    return _MARKUP_PATTERN.sub(r"\\\g<0>", to_single_line(text)).translate(_ENTITIES)

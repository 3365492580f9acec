"""The report file formats: how to recognise each, and its content for a run without results.

This module imports no third-party library. It runs before the engines start, and also when a
library fails to import.
"""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple
lazy from html import escape
lazy from xml.etree import ElementTree

from harness.errors import HarnessError, escape_control_characters
from harness.version import __version__
lazy from harness.codegen.notebook.checksum import has_valid_checksum, serialize_notebook

_HEADER_BYTES = 65_536
_TEMPLATE_DIRECTORY = Path(__file__).parent / "html" / "templates"
_FAILURE_SUMMARY = "0 cases reported: the run did not complete"


class ReportFormat(NamedTuple):
    """A report file format. `signature` is a regex for the start of such a file, of any release."""

    name: str
    signature: bytes
    render_failure: Callable[[Sequence[HarnessError]], str]
    is_editable: bool = False  # whether it is a notebook, which is ours only until it is edited

    def matches_file(self, path: Path) -> bool:
        """Return whether `path` is a readable report in this format."""
        if self.is_editable:
            return has_valid_checksum(path)
        return self.matches_signature(path)

    def matches_signature(self, path: Path) -> bool:
        """Return whether `path` is readable and starts as a report in this format does."""
        try:
            with path.open("rb") as file:
                return bool(re.match(self.signature, file.read(_HEADER_BYTES), re.DOTALL))
        except OSError:
            return False


def _render_json(errors: Sequence[HarnessError], list_keys: Sequence[str] = ("cases",)) -> str:
    entries = [
        {
            "message": e.message,
            "hint": e.hint,
            "path": e.location.path or None,
            "line": e.location.line,
        }
        for e in errors
    ]
    exit_status = max(error.exit_status for error in errors)
    report = {"format": 1, "exit_status": exit_status, "errors": entries, "engines": {}}
    return json.dumps(report | {key: [] for key in list_keys}) + "\n"


def _render_import_json(errors: Sequence[HarnessError]) -> str:
    return _render_json(errors, ("cases", "fits", "batches", "printed", "remarks"))


def _render_junit(errors: Sequence[HarnessError]) -> str:
    count = str(len(errors))
    counts = {"tests": count, "failures": "0", "errors": count, "skipped": "0", "time": "0.000"}
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", {"name": "r-parity", **counts})
    for error in errors:
        message = escape_control_characters(error.message)
        test = ElementTree.SubElement(suite, "testcase", classname="r-parity", name=message)
        ElementTree.SubElement(test, "error", message=message).text = str(error)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode", xml_declaration=True) + "\n"


def _format_code_block(errors: Sequence[HarnessError]) -> str:
    """Return an indented Markdown code block, in which no character is markup."""
    return "".join(f"    {line}\n" for error in errors for line in f"Error: {error}".splitlines())


def _render_markdown(errors: Sequence[HarnessError]) -> str:
    return f"# r-parity\n\n**{_FAILURE_SUMMARY}**\n\n{_format_code_block(errors)}"


def _render_html(errors: Sequence[HarnessError]) -> str:
    style = "".join((_TEMPLATE_DIRECTORY / n).read_text("utf-8") for n in ("base.css", "run.css"))
    findings = "\n".join(
        f'<div class="finding"><pre>Error: {escape(str(error))}</pre></div>' for error in errors
    )
    return f"""\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>✗ r-parity: {_FAILURE_SUMMARY}</title>
<link rel="icon" href="data:,">
</head>
<body>
<div class="r-parity page">
<style>body {{ margin: 0; }} {style}</style>
<header class="outcome fails"><h1>✗ The run failed</h1><p>{_FAILURE_SUMMARY}</p></header>
{findings}
<footer>Made by r-parity {__version__}.</footer>
</div>
</body>
</html>
"""


def _render_notebook(errors: Sequence[HarnessError]) -> str:
    heading = "*This notebook, made by r-parity, is empty: the import failed.*"
    source = f"{heading}\n\n{_format_code_block(errors)}"
    cell = {"cell_type": "markdown", "id": "cell-1", "metadata": {}, "source": [source]}
    return serialize_notebook([cell], {})


JSON = ReportFormat("JSON report", rb'\{\s*"format":\s*\d+,\s*"exit_status":', _render_json)
IMPORT_JSON = JSON._replace(render_failure=_render_import_json)
JUNIT = ReportFormat(
    "JUnit report",
    rb'<\?xml[^>]*>\s*<testsuites[^>]*>\s*<testsuite [^>]*name="r-parity"',
    _render_junit,
)
MARKDOWN = ReportFormat("Markdown report", rb"# r-parity\s+\*\*[\d,]+ case", _render_markdown)
HTML = ReportFormat(
    "HTML page", rb'\s*<!doctype html>.*?<body>\s*<div class="r-parity page">', _render_html
)
NOTEBOOK = ReportFormat(
    "notebook",
    rb'\{\s*"cells":.*?"source":[\s\[]*"\*This [^\n]*, made by r-parity',
    _render_notebook,
    is_editable=True,
)

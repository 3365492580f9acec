"""The Jinja environment that renders every HTML page."""

import re
from functools import cache, partial
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from harness.errors import escape_control_characters
from harness.reporting import formatting, tables
from harness.reporting.html import plots
from harness.teaching import document
from harness.version import __version__


def _escape_value(value: object) -> object:
    return (
        escape_control_characters(value).replace("\\xa0", "\xa0") if type(value) is str else value
    )


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_escape_value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        formatting=formatting, tables=tables, plots=plots, version=__version__
    )
    environment.tests.update(
        block_type=lambda block, kind: isinstance(block, getattr(document, kind))
    )
    environment.filters.update(typeset_minus=partial(re.compile(r"(?<![^\s(])-(?=\d)").sub, "−"))
    return environment


def render_template(name: str, *, embedded: bool = False, **context: object) -> str:
    """Return the template `name` rendered with `context`.

    If `embedded`, the result is a fragment for a notebook, without scripts.
    """
    return _get_environment().get_template(name).render(embedded=embedded, **context)

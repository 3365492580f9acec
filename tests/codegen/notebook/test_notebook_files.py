"""Writing a notebook and its helper module never overwrites a user's work."""

import json
from pathlib import Path

import pytest
from codegen.notebook_support import get_source

from harness.codegen.helper_library import generate_module_imports
from harness.codegen.notebook.builder import build_notebook
from harness.importer.pipeline import ImportResult
from harness.importer.tutorial import OutputCell, ProseCell, Tutorial
from harness.reporting import formats

DEFAULT_CELL = ProseCell(1, "Some prose.")
EMPTY_CELL = {"cell_type": "code", "metadata": {}, "source": [], "outputs": []}


def generate_notebook(directory, cell=DEFAULT_CELL):
    imported = ImportResult(Tutorial(Path("a.Rmd"), (cell,)), [], [], [])
    return json.loads(build_notebook(imported, directory / "a.ipynb"))


@pytest.mark.parametrize(
    "edit",
    [
        lambda notebook: notebook["cells"][1]["source"].append("\nx = 1"),
        lambda notebook: notebook["cells"][2].update(cell_type="raw"),
        lambda notebook: notebook["cells"][2]["metadata"].update(tags=["mine"]),
        lambda notebook: notebook["cells"].append(EMPTY_CELL | {"source": "x = 1"}),
        lambda notebook: notebook["cells"].pop(),
        lambda notebook: notebook["metadata"].clear(),
    ],
)
def test_edited_notebook_is_not_replaceable(tmp_path, edit):
    edit(notebook := generate_notebook(tmp_path))
    (tmp_path / "a.ipynb").write_text(json.dumps(notebook))
    assert not formats.NOTEBOOK.matches_file(tmp_path / "a.ipynb")


def test_executed_and_resaved_notebook_is_replaceable(tmp_path):
    notebook = generate_notebook(tmp_path)
    for cell in notebook["cells"]:
        cell["source"], cell["id"] = get_source(cell), "new"
        cell["metadata"] |= {"tags": [], "slideshow": {"slide_type": ""}, "scrolled": True}
    notebook["cells"][1] |= {"execution_count": 1, "outputs": [{"text": "1"}]}
    notebook["cells"].append(EMPTY_CELL)
    notebook["metadata"]["language_info"]["version"] = "3.15.0"
    (tmp_path / "a.ipynb").write_text(json.dumps(dict(reversed(notebook.items()))))
    assert formats.NOTEBOOK.matches_file(tmp_path / "a.ipynb")


@pytest.mark.parametrize("arguments", [["a.R"], ["missing.R"], ["a.R", "--unknown"]])
def test_import_keeps_edited_notebook(cli, write, tmp_path, arguments):
    write("a.R", "coef(lm(dist ~ speed, cars))\n")
    notebook = generate_notebook(tmp_path)
    notebook["cells"][2]["source"] = ["My notes."]
    path = write("a.ipynb", text := json.dumps(notebook))
    result = cli("import", *arguments, "--notebook", "a.ipynb")
    assert (result.returncode, path.read_text()) == (2, text)
    assert "--unknown" in arguments or "a.ipynb, which may have been edited" in result.stderr


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ('"<img src=x> & *y*"', r"# &lt;img src=x&gt; &amp; \*y\*"),
        (r"'[a](b) \(x\) $1 it''s #'", r"# \[a](b) \\(x\\) \$1 it's \#"),
        (">\n  Two\n  lines", "# Two lines"),
        ("[unclosed", "```yaml"),
    ],
)
def test_title_is_escaped(tmp_path, title, expected):
    cells = generate_notebook(tmp_path, ProseCell(1, f"---\ntitle: {title}\n---\nText"))["cells"]
    assert get_source(cells[2]).splitlines()[0] == expected


def test_long_documented_output_is_truncated(tmp_path):
    cells = generate_notebook(tmp_path, OutputCell(1, "1.5\n" * 5000))["cells"]
    assert "... and 4940 more lines" in get_source(cells[2])


def test_helper_module_is_reused_and_never_overwritten(tmp_path):
    for _ in range(2):
        imports = generate_module_imports("coef(np.e)", {"poly"}, tmp_path)
        assert imports == "import numpy as np\n\nfrom r_helpers import coef, poly"
    path = tmp_path / "r_helpers.py"
    path.write_text(edited := path.read_text() + "# mine\n")
    (tmp_path / "r_helpers_2").mkdir()
    assert "from r_helpers_3 import coef" in generate_module_imports("coef(1)", set(), tmp_path)
    assert path.read_text() == edited

"""Options, includes and the working directory of a document have their meaning in Quarto."""

import pytest
import yaml

from harness import limits
from harness.errors import InvalidInputError
from harness.importer.source_parser import read_source
from harness.importer.tutorial import CodeCell

DISABLED, ENABLED = "execute: {eval: false}\n", "execute: {eval: true}\n"
FIT = "lm(dist ~ speed, cars)"


@pytest.fixture(autouse=True)
def clear_profile(monkeypatch):
    monkeypatch.delenv("QUARTO_PROFILE", raising=False)


@pytest.fixture
def write_files(tmp_path):
    def write_all(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)

    return write_all


def format_chunk(code, options=""):
    return f"```{{r{options}}}\n{code}\n```\n"


def format_header(metadata):
    return f"---\n{metadata}---\n" if metadata else ""


def format_include(name):
    return f"{{{{< include {name} >}}}}\n"


def read_document(path):
    settings, _, text = read_source(path).text.partition("\n...\n")
    return yaml.safe_load(settings), text


def list_executed_statements(imported):
    assert [str(each) for each in (*imported.warnings, *imported.errors)] == []
    cells = [cell for cell in imported.tutorial.cells if isinstance(cell, CodeCell)]
    return [(each.line, each.code) for cell in cells for each in cell.statements]


@pytest.mark.parametrize(
    ("header", "files", "expected"),
    [
        ("eval: false\n", {}, False),
        ("format:\n  html:\n    execute:\n      eval: false\n", {}, False),
        ("format:\n  html: {eval: false}\n" + ENABLED, {}, False),
        ("format:\n  html: default\n  pdf: {eval: false}\n", {}, None),
        ("knitr: {opts_chunk: {eval: false}}\n" + ENABLED, {}, False),
        ("format: {html: {knitr: {opts_chunk: {eval: no}}}}\n", {}, False),
        ("shared: &shared {eval: false}\nexecute: {<<: *shared}\n", {}, False),
        ("metadata-files: [more.yml]\n", {"a/b/more.yml": DISABLED}, False),
        ("", {"_quarto.yml": DISABLED}, False),
        ("", {"_quarto.yaml": "eval: false\n"}, False),
        ("", {"_quarto.yml": DISABLED, "a/_quarto.yml": ""}, None),
        ("execute: {echo: false}\n", {"_quarto.yml": DISABLED}, False),
        ("output: asis\n", {"_quarto.yml": "format: {html: {eval: false}}\n"}, False),
        ("format: pdf\n", {"_quarto.yml": "format: {html: {eval: false}}\n"}, None),
        (ENABLED, {"_quarto.yml": "format: {html: {eval: false}}\n"}, True),
        ("", {"_quarto.yml": ENABLED, "a/_metadata.yml": DISABLED}, False),
        ("", {"_quarto.yml": "", "a/_metadata.yml": DISABLED, "a/b/_metadata.yml": ENABLED}, True),
        ("", {"a/b/_metadata.yml": DISABLED}, None),
        ("", {"_quarto.yml": "profile: {default: x}\n", "_quarto-x.yml": DISABLED}, False),
        ("", {"_quarto.yml": "profile: {group: [[x, z]]}\n", "_quarto-x.yml": DISABLED}, False),
        ("", {"_quarto.yml": "profile: {group: [z, x]}\n", "_quarto-x.yml": DISABLED}, None),
        ("", {"_quarto.yml": ENABLED, "_quarto.yml.local": DISABLED}, False),
    ],
)
def test_eval_follows_option_precedence(write_files, tmp_path, header, files, expected):
    write_files(files | {"a/b/doc.qmd": format_header(header) + format_chunk(FIT)})
    settings, _ = read_document(tmp_path / "a/b/doc.qmd")
    assert settings["chunk_options"].get("eval") is expected


def test_profile_variable_overrides_default_profile(write_files, tmp_path, monkeypatch):
    write_files({"_quarto.yml": "profile: {default: x}\n", "_quarto-z.yml": DISABLED, "a.qmd": ""})
    monkeypatch.setenv("QUARTO_PROFILE", "z")
    assert read_document(tmp_path / "a.qmd")[0]["chunk_options"] == {"eval": False}


@pytest.mark.parametrize(
    ("text", "is_enabled"),
    [
        (format_header("execute: false\n"), False),
        (format_header("engine: markdown\n"), False),
        ("<!-- a comment -->\n\n" + format_header("execute: {enabled: false}\n"), False),
        (format_header("enabled: false\n"), True),
        ("---\n\nProse: between: rules\n\n---\n", True),
    ],
)
def test_front_matter_can_disable_execution(write, text, is_enabled):
    assert read_document(write("a.qmd", text))[0]["is_enabled"] is is_enabled


@pytest.mark.subprocess
def test_chunk_cannot_enable_disabled_execution(run_import, tmp_path):
    text = format_header("execute: {enabled: false}\n") + "`r file.create('inline')`\n"
    imported = run_import(text + format_chunk("#| eval: true\nfile.create('chunk')"), "a.qmd")
    assert imported.exit_status == 2
    assert not (tmp_path / "inline").exists()
    assert not (tmp_path / "chunk").exists()


@pytest.mark.live_r
def test_project_options_and_includes_apply(run_import, write_files):
    write_files(
        {
            "_quarto.yml": "project: {execute-dir: project}\nknitr: {opts_chunk: {dev: absent}}\n"
            + DISABLED,
            "data/d.csv": "x,y\n1,2\n2,4.1\n3,5.7\n4,8.4\n",
            "shared/_read.qmd": format_chunk("#| eval: true\nd <- read.csv('data/d.csv')"),
            "ch/parts/_a.qmd": format_include("/shared/_read.qmd") + format_include("parts/_b.qmd"),
            "ch/parts/_b.qmd": format_chunk("stop()") + "`{r} nrow(d)` rows\n",
            "ch/child.qmd": format_chunk("#| eval: true\nx <- 1"),
        }
    )
    text = (
        "# Title\n"
        + format_include("parts/_a.qmd")
        + format_chunk("#| eval: true\nfit <- lm(y ~ x, d)")
        + format_chunk("#| eval: true\n#| child: ch/child.qmd")
    )
    imported = run_import(text, "ch/one.qmd")
    assert list_executed_statements(imported) == [
        (2, "d <- read.csv('data/d.csv')"),
        (5, "fit <- lm(y ~ x, d)"),
        (7, "x <- 1"),
    ]
    assert "4 rows" in [cell.text for cell in imported.tutorial.cells]
    assert [fit.status for fit in imported.fits] == ["verified"]


@pytest.mark.live_r
def test_option_expressions_use_parameters(run_import):
    header = "params: {slow: false, n: !expr 1 + 1}\nexecute:\n  eval: !expr params$slow\n"
    text = (
        format_header(header)
        + format_chunk("stop()")
        + format_chunk("#| eval: !expr params$n > 2\nstop()")
        + format_chunk(f"#| eval: !expr params$n == 2\n{FIT}")
    )
    assert list_executed_statements(run_import(text, "a.qmd")) == [(15, FIT)]


@pytest.mark.live_r
def test_disabled_chunks_do_not_run(run_import, write):
    write("child.Rmd", format_chunk("stop()"))
    text = "".join(
        [
            format_chunk("F <- 1"),
            format_chunk("a <- c(1,\n  2)\nstop(\n  'no')\nb <- 2", ", eval = c(1, 3)"),
            format_chunk("#| eval: [-1]\nstop()\nd <- 3"),
            *(format_chunk("stop()", f", eval={each}") for each in ("F", "FALSE", "'FALSE'", "0")),
            format_chunk("", ", child='child.Rmd', eval=FALSE"),
            "````{verbatim}\n" + format_chunk("stop()") + "````\n",
            "<!-- ```{r} -->\n<!-- stop() -->\n<!-- ``` -->\n",
            "```{{r}}\nstop()\n```\n",
            "```{bash}\nexit 1\n```\n",
            "<!--\n" + format_chunk("e <- 4") + "-->\n",
            format_chunk(FIT),
        ]
    )
    assert list_executed_statements(run_import(text, "a.Rmd")) == [
        (2, "F <- 1"),
        (5, "a <- c(1,\n  2)"),
        (9, "b <- 2"),
        (14, "d <- 3"),
        (47, "e <- 4"),
        (51, FIT),
    ]


@pytest.mark.live_r
def test_unclosed_chunk_ends_at_next_header(run_import):
    text = "# Title\n```{r}\na <- 1\n" + format_chunk("b <- 2") + format_chunk(FIT)
    expected = [(3, "a <- 1"), (5, "b <- 2"), (8, FIT)]
    assert list_executed_statements(run_import(text, "a.Rmd")) == expected


@pytest.mark.live_r
def test_knitr_error_names_included_file(run_import, write):
    write("_a.qmd", "Text\n" + format_chunk("#| eval: !expr absent\nstop()"))
    (error,) = run_import(format_chunk(FIT) + format_include("_a.qmd"), "a.qmd").errors
    assert error.location.line == 4
    assert error.message.endswith("object 'absent' not found (in _a.qmd:2)")


@pytest.mark.live_r
def test_failed_statement_names_included_file(run_import, write):
    write("_a.qmd", "Text\n" + format_chunk("stop('first')"))
    write("child.qmd", format_chunk("stop('second')"))
    text = format_include("_a.qmd") + format_chunk("#| child: child.qmd")
    imported = run_import(text + format_chunk(f"stop('third')\n{FIT}"), "a.qmd")
    assert [(each.location.line, each.message) for each in imported.warnings] == [
        (1, "this statement failed: first (in the chunk at _a.qmd:3)"),
        (2, "this statement failed: second (in the chunk at child.qmd)"),
        (6, "this statement failed: third"),
    ]


def test_escaped_includes_are_not_expanded(write):
    text = (
        "{{{< include a.qmd >}}}\n<!-- {{< include a.qmd >}} -->\n"
        "```{.markdown shortcodes=false}\n{{< include a.qmd >}}\n```\n"
    )
    write("_b c.qmd", "included")
    settings, expanded = read_document(write("doc.qmd", text + format_include('"_b c.qmd"') * 2))
    assert expanded.strip() == text + "included\nincluded"
    assert settings["origins"][5:7] == ["_b c.qmd:1"] * 2


@pytest.mark.parametrize(
    ("files", "message", "location"),
    [
        ({"_a.qmd": "\n" + format_include("_b.qmd")}, "_b.qmd does not exist", ("_a.qmd", 2)),
        ({"_a.qmd": format_include("doc.qmd")}, "doc.qmd -> _a.qmd -> doc.qmd", ("_a.qmd", 1)),
        ({"_a.qmd": "---\ntitle: a\nb: c: d\n---\n"}, "not valid YAML", ("_a.qmd", 3)),
        ({"_a.qmd": "", "_quarto.yml": "a: 1\n b: 2\n"}, "not valid YAML", ("_quarto.yml", 2)),
        (
            {"_a.qmd": "", "_quarto.yml": "metadata-files: [absent.yml]\n"},
            "cannot read .*absent.yml",
            ("_quarto.yml", None),
        ),
        (
            {"_a.qmd": format_include("_b.qmd") * limits.MAX_INCLUDES.maximum, "_b.qmd": ""},
            "too many includes",
            ("_a.qmd", limits.MAX_INCLUDES.maximum),
        ),
    ],
)
def test_invalid_input_names_file_and_line(write_files, tmp_path, files, message, location):
    write_files(files | {"doc.qmd": format_include("_a.qmd")})
    with pytest.raises(InvalidInputError, match=message) as raised:
        read_source(tmp_path / "doc.qmd")
    assert raised.value.location == (str(tmp_path / location[0]), location[1])

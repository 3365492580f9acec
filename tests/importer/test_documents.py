"""Each tutorial format is parsed into the code, prose and output that it contains."""

import pytest

from harness.importer.source_parser import read_source
from harness.importer.tutorial import CodeCell, OutputCell, ProseCell

from support import get_engine_values

LEAF = """thickness = c(5.5, 4.9, 6.8, 5.2, 5.7, 7, 3.6, 6.2, 4.4, 5.9)
weight = c(0.9, 1.1, 0.7, 0.8, 3, -1.7,
  3.5, 0.1, 2.7, 1.2)
mod = lm(weight~thickness)
summary(mod)
"""
TRANSCRIPT = "R version 4\n> " + LEAF.replace("\n  ", "|").replace("\n", "\n> ").replace(
    "|", "\n+ "
)
NOTEBOOK = "---\ntitle: a\n---\n> A quote (lm)\n```{r}\n%s```\n```{r, eval=FALSE}\nlm(a)\n```\n"
NOTEBOOK += "```{r}\n#| eval: false\nlm(b)\n```\n```{python}\nimport os\n```\n```\nlm(c)\n```\n"


@pytest.mark.live_r
@pytest.mark.parametrize(
    ("name", "code", "line"),
    [
        ("leaf.R", LEAF, 4),
        ("leaf.txt", TRANSCRIPT + "\nCall:\nlm(formula = weight ~ thickness)\n+ 1\n", 5),
        ("leaf.Rmd", NOTEBOOK % LEAF, 9),
        ("leaf.qmd", (NOTEBOOK % LEAF).replace("\n", "\r\n"), 9),
    ],
)
def test_leaf_tutorial_is_verified_in_each_format(run_import, name, code, line):
    imported = run_import(code, name)
    (fit,) = imported.fits
    assert (fit.status, fit.line, imported.warnings) == ("verified", line, [])
    assert round(get_engine_values(fit.results[0], "r")["residual_mse"], 4) == 1.0123


def test_multiline_comparison_is_parsed_as_script(write):
    code = "a <- (1\n  > abs(2))\nb <- 1\n"
    assert read_source(write("a.R", code)).form == "script"


def format_chunk(code, options=""):
    return f"```{{r{options}}}\n{code}\n```\n"


DATA, CUT, FIT = format_chunk("d <- mtcars"), "d <- d[1:10, ]", "lm(mpg ~ wt, d)"
DOCUMENTS = {
    "defaults.Rmd": (
        format_chunk("d <- mtcars; knitr::opts_chunk$set(eval = FALSE)")
        + format_chunk(CUT)
        + format_chunk(FIT, ", eval=TRUE"),
        (32, 8),
    ),
    "upper.qmd": (
        DATA + format_chunk(f"#| eval: FALSE\n{CUT}") + format_chunk(f"#| label: a\n{FIT}"),
        (32, 10),
    ),
    "header.qmd": (
        "---\nexecute:\n  eval: false\n---\n"
        + format_chunk("stop()")
        + format_chunk("#| eval: true\nlm(mpg ~ wt, mtcars)"),
        (32, 10),
    ),
    "child.Rmd": (DATA + '```{r, child="kid.Rmd"}\n```\n' + format_chunk(FIT), (10, 7)),
    "include.qmd": (DATA + "{{< include kid.Rmd >}}\n" + format_chunk(FIT), (10, 6)),
    "params.Rmd": (
        "---\nparams:\n  cyl: 4\n---\n"
        + format_chunk("lm(mpg ~ wt, subset(mtcars, cyl == params$cyl))"),
        (11, 6),
    ),
    "inline.Rmd": (DATA + f"Cut `r {CUT}`.\n" + format_chunk(FIT), (10, 6)),
    "reused.Rmd": (
        DATA + format_chunk(CUT, " cut, eval=FALSE") + format_chunk(f"<<cut>>\n{FIT}"),
        (10, 7),
    ),
    "on-purpose.Rmd": (
        DATA + format_chunk("lm(a ~ b)", ", error=TRUE") + format_chunk(FIT),
        (32, 8),
    ),
}


@pytest.mark.live_r
@pytest.mark.parametrize("name", DOCUMENTS)
def test_knitr_options_determine_evaluated_chunks(run_import, write, tmp_path, name):
    write("kid.Rmd", format_chunk(CUT))
    text, rows_and_line = DOCUMENTS[name]
    imported = run_import(text, name)
    (fit,) = imported.fits
    assert (get_engine_values(fit.results[0])["n"], fit.line) == rows_and_line
    assert imported.exit_status == 0
    assert {path.name for path in tmp_path.iterdir()} == {name, "kid.Rmd", "out"}


@pytest.mark.live_r
def test_document_is_split_into_prose_and_code_cells(run_import):
    text = (
        "# Cars\n"
        + format_chunk("fit <- lm(mpg ~ wt, mtcars)\nplot(fit, 1)")
        + format_chunk("x", ", eval=F")
    )
    tutorial = run_import(text + "\nThe slope is `r round(coef(fit)[2], 2)`.\n", "a.Rmd").tutorial
    title, code, skipped, prose = tutorial.cells
    assert (title, skipped) == (ProseCell(1, "# Cars"), CodeCell(7, "x"))
    fitting, plotting = code.statements
    assert (fitting.line, fitting.fits[0].variable, fitting.assigned_variables) == (
        3,
        "fit",
        ("fit",),
    )
    assert (plotting.has_plot, plotting.printed_result) == (True, None)
    assert prose.text == "The slope is -5.34."
    printed = prose.statements[0].printed_result
    assert (printed.line, printed.status, printed.function) == (10, "verified", "coef")
    assert (printed.matches[0].case_path, printed.matches[0].elements) == (
        fitting.fits[0].case_paths[0],
        ("wt",),
    )


@pytest.mark.parametrize(
    ("name", "text", "code"),
    [
        ("a.md", "Text.\n\n~~~\n> f(1)\n~~~\n\n~~~r\ng(2)\n~~~\n", {4: "f(1)", 8: "g(2)"}),
        ("a.md", "``` r\nf(1)\n```\n\n    ## [1] 2\n\n```python\nf(3)\n```\n", {2: "f(1)"}),
        (
            "a.txt",
            "> f(a +\n    b)\n[1] 2\n>g(1)\n> h(\n+ 2)\n",
            {1: "f(a +\n    b)", 4: "g(1)\nh(\n2)"},
        ),
        ("a.txt", "> for (i in 1:2)\n  f(i) # (\n[1] 1\n", {1: "for (i in 1:2)\n  f(i) # ("}),
    ],
)
def test_read_source_separates_code_from_output(write, name, text, code):
    cells = read_source(write(name, text.encode())).cells
    assert {cell.line: cell.text for cell in cells if isinstance(cell, CodeCell)} == code
    assert any(isinstance(cell, OutputCell) for cell in cells) == ("[1]" in text)


@pytest.mark.live_r
def test_latin_1_script_is_imported(run_import):
    assert run_import("# Größe café\nlm(dist ~ speed, cars)\n".encode("latin-1")).exit_status == 0


@pytest.mark.live_r
@pytest.mark.parametrize(("output", "response"), [("html_document", "mpg"), ("pdf_document", "hp")])
def test_chunk_sees_document_output_format(run_import, output, response):
    chunk = "if (knitr::is_html_output()) lm(mpg ~ wt, mtcars) else lm(hp ~ wt, mtcars)"
    (fit,) = run_import(f"---\noutput: {output}\n---\n```{{r}}\n{chunk}\n```\n", "a.Rmd").fits
    assert fit.call.startswith(f"lm(formula = {response} ~")


@pytest.mark.live_r
def test_tidy_option_preserves_line_numbers(run_import):
    text = "```{r, tidy = TRUE}\nfit <- lm(mpg ~ wt, mtcars)\n#line 40\ncoef(fit)\n```\n"
    assert [
        (each.line, each.status) for each in run_import(text, "tidy.Rmd").tutorial.printed_results
    ] == [(4, "verified")]

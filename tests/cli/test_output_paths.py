"""No command overwrites a file that it reads, another output, or a user's file."""

import json
import os
from pathlib import Path

import pytest

from harness.casefile.references import find_data_files

from support import CASES_DIRECTORY, LEAF_CASE_YAML

CASE = "formula: y ~ x\ndata: d.rds\ntest: held out\npredict: new.xlsx#Sheet1\n"
EARLIER_REPORT = '{"format": 1, "exit_status": 0, "errors": [], "cases": []}\n'
RECORDED_CASE = CASES_DIRECTORY / "tutorials/leaf.yaml"


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def project(write, tmp_path):
    write("suite/a.yaml", CASE)
    write("suite/invalid.yaml", "data: other.dat\nformula: [unclosed\n")
    write("leaf.case", LEAF_CASE_YAML)
    for name in ("d.rds", "held out", "new.xlsx", "other.dat"):
        write(f"suite/{name}", "x,y\n1,2\n")
    write("package/__init__.py", "")
    write("package/engine.py", "import helper\n")
    write("helper.py", "SCALE = 1\n")
    write("program", "#!/bin/sh\n")
    write("earlier.json", EARLIER_REPORT)
    write("README.md", "# r-parity\n\n**Notes** on our port.\n")
    write("script.R", 'read.csv("suite/other.dat")\n')
    (tmp_path / "symlink").symlink_to("suite/d.rds")
    (tmp_path / "hardlink").hardlink_to(tmp_path / "suite/d.rds")
    (tmp_path / "alias").symlink_to("suite")
    (tmp_path / "dangling").symlink_to("new.json")


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("run|suite|--json|suite/d.rds", "a data file of suite/a.yaml"),
        ("run|suite|--html|suite/held out", "a data file of suite/a.yaml"),
        ("run|suite|--junit|suite/new.xlsx", "a data file of suite/a.yaml"),
        ("run|suite|-k|nothing|--markdown|symlink", "a data file of suite/a.yaml (suite/d.rds)"),
        ("run|suite|--json|hardlink", "a data file"),
        ("run|suite|--json|alias/../missing/../suite/d.rds", "a data file"),
        ("run|suite|--json|suite/other.dat", "a data file of suite/invalid.yaml"),
        ("run|suite|--json|alias/a.r.json", "the recording of suite/a.yaml"),
        ("run|suite|--json|suite/new.yml", "would read as a case"),
        ("run|suite|--json|suite", "is a directory"),
        ("run|leaf.case|--json|leaf.case", "a case file"),
        ("run|leaf.case|--json|leaf.case|--timeout|soon", "not a valid float"),
        ("run|--json|suite/a.yaml", "not an r-parity JSON report"),
        ("run|--json|--html|page.html", "followed by the option --html"),
        ("run|--markdown|README.md", "not an r-parity Markdown report"),
        ("run|--html|earlier.json", "not an r-parity HTML page"),
        ("run|--engine|a:b|--baseline|new.json|--update-baseline|--json|dangling", "the baseline"),
        ("run|suite|--engine|a:b|--baseline|suite/a.r.json|--update-baseline", "the recording"),
        ("run|--engine|package.engine:fit|--json|package/__init__.py", "a file of the engine"),
        ("run|--engine|package/engine.py:fit|--json|package/engine.py", "a file of the engine"),
        ("run|--engine|package.engine:fit|--json|helper.py", "not an r-parity JSON report"),
        ("run|--engine|exec:./program|--json|program", "a file of the engine"),
        ("run|--engine|exec:./program --in=earlier.json|--json|earlier.json", "of the engine"),
        ("fuzz|--engine|package:f|--baseline|package/__init__.py|--update-baseline", "the engine"),
        ("import|script.R|--html|script.R", "the imported script"),
        ("import|script.R|--notebook|suite/other.dat", "not an r-parity notebook"),
        ("import|script.R|--json|imported", "the --out directory"),
        ("explain|suite/a.yaml|--html|hardlink", "a data file"),
        ("export|leaf.case|--to|r|--out|leaf.r.json", "the recording"),
        ("export|leaf.case|--to|r|--out|missing/../helper.py", "already exists"),
    ],
)
def test_colliding_output_is_refused_and_no_file_changes(cli, project, tmp_path, command, expected):
    files_before = read_files(tmp_path)
    result = cli(*command.split("|"))
    assert result.returncode == 2
    assert expected in result.stderr
    assert read_files(tmp_path) == files_before


def test_missing_data_file_is_not_created_as_a_report(cli, write, tmp_path):
    write("a.yaml", "formula: y ~ x\ndata: d.csv\n")
    assert "a data file of a.yaml" in cli("run", "a.yaml", "--json", "d.csv").stderr
    assert not (tmp_path / "d.csv").exists()


def test_two_reports_cannot_share_a_file(cli, write):
    report_path = write("out", EARLIER_REPORT)
    result = cli("run", "--html", "out", "--json", "./missing/../out")
    assert result.returncode == 2
    assert "--json and --html both name the file" in result.stderr
    assert json.loads(report_path.read_text())["exit_status"] == 2


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"a.yaml": "formula: y ~ x\ndata: a.r.json", "a.r.json": "x,y\n1,2\n2,3\n3,5"},
            "a data file",
        ),
        ({"a.yaml": LEAF_CASE_YAML, "a.yml": LEAF_CASE_YAML}, "would both be recorded in a.r.json"),
    ],
)
def test_record_refuses_a_colliding_recording(cli, write, tmp_path, files, expected):
    for name, content in files.items():
        write(name, content)
    files_before = read_files(tmp_path)
    result = cli("record", ".")
    assert result.returncode == 2
    assert expected in result.stderr
    assert read_files(tmp_path) == files_before


def test_empty_file_and_step_summary_are_replaced(cli, write):
    empty_path, summary_path = write("empty", ""), write("summary", "## Parity\n")
    options = ["--r", "recorded", "--json", empty_path, "--markdown", summary_path]
    assert cli("run", RECORDED_CASE, *options, GITHUB_STEP_SUMMARY=summary_path).returncode == 0
    assert json.loads(empty_path.read_text())["exit_status"] == 0
    assert "1 agree" in summary_path.read_text()


def test_reports_can_share_a_stream(cli):
    options = ["--json", "/dev/stdout", "--junit", "/dev/stdout", "--html", os.devnull]
    result = cli("run", RECORDED_CASE, "--r", "recorded", *options)
    assert result.returncode == 0
    assert result.stdout.count('"exit_status"') == result.stdout.count("<testsuites") == 1


def test_only_top_level_table_keys_name_data_files(write):
    path = write("a.yaml", "name: data\nabout: x.csv\nexpect: {data: y.csv}\n'test': z.csv\n")
    assert list(find_data_files(path)) == [Path(path.parent, "z.csv")]
    assert list(find_data_files(path, ["report.json"])) == []

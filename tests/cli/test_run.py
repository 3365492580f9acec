import json
import os
import pty
import subprocess
import sys
from xml.etree import ElementTree

import jsonschema
import numpy as np
import pytest
import yaml

import harness

from support import CASES_DIRECTORY, LEAF_CASE_YAML

HOSTILE = (
    'name: "<b>|\\e[2J`x`\\n# a"\nobserved: [1, 2]\npredicted: {"<i>\\a": 0}\nexpect: {mse: 9}'
)


@pytest.fixture
def suite(write):
    write("suite/a/leaf.yaml", LEAF_CASE_YAML)
    write("suite/b/wrong.YML", HOSTILE)
    write("suite/c.yaml", "observed: [1, oops]\npredicted: 1")
    write("suite/.hidden/d.yaml", "not a case")


def test_the_terminal_shows_both_mses_side_by_side(cli):
    done = cli("run", CASES_DIRECTORY / "tutorials/leaf.yaml")
    rows = [line.split() for line in done.stdout.splitlines()]
    assert done.returncode == 0
    assert rows[0] == ["engine", "native", "statsmodels", "R"]
    assert rows[1][-1] == "live"
    assert ["prediction", "MSE", *["0.8098"] * 3] in rows
    assert ["residual", "MSE", *["1.0123"] * 3] in rows
    verbose = cli("run", "-v", "-k", "LEAF weight").stdout
    assert ["thickness", "-1.1374"] in [line.split()[:2] for line in verbose.splitlines()]


def test_without_r_the_bundled_cases_use_recordings_and_others_exit_3(cli, write, no_r):
    bundled = cli("run", **no_r)
    assert bundled.returncode == 0
    assert "recorded" in bundled.stdout
    for arguments in ([write("leaf.yaml", LEAF_CASE_YAML)], ["--r", "live"]):
        done = cli("run", *arguments, **no_r)
        assert done.returncode == 3
        assert "r-parity install-r" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("suite/a", 0),
        ("suite/a suite/b", 1),
        ("suite", 2),
        ("suite --r recorded", 3),
        ("suite/a nosuch.yaml", 2),
        ("suite/a empty", 2),
        ("suite -k leaf", 0),
        ("suite -k nothing", 2),
        ("--r-version four", 2),
        ("--timeout nan", 2),
        ("--json suite/a/leaf.yaml", 2),
        ("suite/a --json suite/c.yaml/out.json", 2),
    ],
)
def test_exit_status_is_the_highest_of_the_cases(cli, suite, tmp_path, arguments, status):
    (tmp_path / "empty").mkdir()
    assert cli("run", *arguments.split()).returncode == status
    assert (tmp_path / "suite/a/leaf.yaml").read_text(encoding="utf-8") == LEAF_CASE_YAML


def test_every_report_lists_every_case_and_escapes_text(cli, suite, tmp_path):
    views = [
        word for view in ("json", "junit", "markdown") for word in (f"--{view}", f"out/{view}")
    ]
    done = cli("run", "suite", *views)
    assert "\x1b" not in done.stdout
    assert "\a" not in done.stdout
    report = json.loads((tmp_path / "out/json").read_text())
    assert [case["verdict"] for case in report["cases"]] == ["invalid", "agree", "differ"]
    assert report["cases"][0]["errors"][0]["line"] == 1
    junit = ElementTree.parse(tmp_path / "out/junit").getroot()[0]
    assert [junit.get(count) for count in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert "expected 9 on line 4" in junit.find("*/failure").text
    table = [
        line
        for line in (tmp_path / "out/markdown").read_text().splitlines()
        if line.startswith("|")
    ]
    assert {line.replace("\\|", "").count("|") for line in table} == {7}
    assert "<b>" not in "".join(table)


@pytest.mark.live_r
def test_the_json_report_follows_the_contract():
    paths = ["numerics/rank-deficient", "numerics/perfect-fit", "tutorials/service-counts"]
    text = harness.verify([CASES_DIRECTORY / f"{path}.yaml" for path in paths], r="live").to_json()
    report = json.loads(text, parse_constant=pytest.fail)
    aliased, perfect, several = report["cases"]
    assert report["format"] == 1
    for name in ("native", "statsmodels", "r"):
        engine = aliased["engines"][name]
        assert engine["source"] == "live"
        assert engine["seconds"] > 0
        assert engine["values"]["coefficients"]["s"] is None
        assert engine["values"]["residual_mse"] == pytest.approx(0.2026416735107974, rel=1e-13)
        assert engine["correct_digits"]["coefficients"] > 13
        assert perfect["engines"][name]["values"]["aic"] is None
        assert several["engines"][name]["values"]["mse"] == {"A": 1, "B": 6.5}
    assert "perfect" in perfect["undefined"]["aic"]


@pytest.mark.live_r
def test_assert_agrees_raises_on_a_difference():
    harness.verify(observed=[1, 2], predicted=0, expect={"mse": 2.5}).assert_agrees()
    with pytest.raises(AssertionError, match="expected 2, missed by every engine"):
        harness.verify(observed=[1, 2], predicted=0, expect={"mse": 2}).assert_agrees()
    assert not harness.verify([])
    with pytest.raises(harness.InvalidInputError):
        harness.verify("a.yaml", formula="y ~ x")


@pytest.mark.subprocess
def test_a_terminal_gets_a_progress_bar():
    controller, terminal = pty.openpty()
    command = [sys.executable, "-m", "harness", "run", "-k", "exercise"]
    subprocess.run(command, stderr=terminal, stdout=subprocess.DEVNULL, check=True)
    assert b"5/5" in os.read(controller, 10_000)


def test_doctor_finds_r(cli):
    done = cli("doctor")
    assert done.returncode == 0
    assert "(the default)" in done.stdout


def test_schema_accepts_bundled_cases_and_rejects_a_typo(cli):
    validator = jsonschema.Draft202012Validator(json.loads(cli("schema").stdout))
    for path in [
        *CASES_DIRECTORY.rglob("*.yaml"),
        *CASES_DIRECTORY.parent.glob("tests/format-1/*.yaml"),
    ]:
        validator.validate(yaml.safe_load(path.read_text(encoding="utf-8")))
    assert not validator.is_valid(yaml.safe_load(LEAF_CASE_YAML.replace("sse", "ssr")))


def test_a_report_goes_through_a_link_or_to_a_stream(cli, tmp_path):
    (tmp_path / "link").symlink_to("real")
    done = cli("run", "-k", "leaf", "--json", "link", "--markdown", "/dev/stdout")
    assert json.loads((tmp_path / "real").read_text())["format"] == 1
    assert "# r-parity" in done.stdout


@pytest.mark.live_r
def test_the_json_of_a_very_long_fit_has_only_the_worst_residual():
    report = harness.verify(observed=np.arange(200_001.0), predicted=1).to_dict()
    assert report["cases"][0]["engines"]["r"]["values"]["residuals"] == {"row 1": -1}

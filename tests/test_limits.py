"""Input past a limit is refused with status 2, under a memory cap, before any engine runs."""

import resource
import subprocess
import sys

import openpyxl
import pytest

from harness import limits
from harness.comparison.settings import Settings
from harness.formula.prepare import build_prepared_model
from harness.runner.runner import Runner

from support import SAMPLE_DATA, verify_with_live_r

WIDE_DATA = {f"x{i}": [i, 1, 2 * i] for i in range(30)} | {"y": [1, 2, 4]}
MEMORY_LIMIT_BYTES = 3_000_000_000


def format_case(formula, data=WIDE_DATA):
    return f"data: {data}\nformula: {formula}\n"


def format_nested_aliases():
    levels = [f"  k{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 9)}]" for i in range(1, 12)]
    return "\n".join(["data:", "  k0: &a0 [1, 2, 3]", *levels])


def write_identifier_case(write, row_count, level_count):
    write("d.csv", "y,id\n" + "".join(f"{i % 7},p{i % level_count}\n" for i in range(row_count)))
    return "data: d.csv\nformula: y ~ id"


def write_sparse_file_case(write):
    with write("d.csv", "y,x\n").open("r+b") as file:
        file.truncate(limits.MAX_DATA_BYTES.maximum + 1)
    return "data: d.csv\nformula: y ~ x"


def write_distant_cell_case(write):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(write("d.xlsx", ""))
    return "data: d.xlsx\nformula: y ~ x"


OVERSIZED_CASES = {
    "bytes in a case file": lambda _: "#" * (limits.MAX_CASE_BYTES.maximum + 1),
    "levels of nesting in a case": lambda _: "data: " + "[" * 50_000 + "]" * 50_000,
    "YAML aliases": lambda _: format_nested_aliases(),
    "bytes in a data file": write_sparse_file_case,
    "cells in a sheet": write_distant_cell_case,
    "characters in a formula": lambda _: format_case("y ~ " + "x1 + " * 20_000 + "1"),
    "levels of nesting in a formula": lambda _: format_case(
        "y ~ " + "(" * 9000 + "x1" + ")" * 9000
    ),
    "nesting in a formula": lambda _: format_case("y ~ I(x1" + "^1" * 9000 + ")"),
    "terms in a formula": lambda _: format_case("y ~ " + "*".join(f"x{i}" for i in range(25))),
    "many terms": lambda _: format_case("y ~ .^30"),
    "columns in a model matrix": lambda write: write_identifier_case(write, 100_000, 100_000),
    "many columns": lambda _: format_case("y ~ poly(x1, x2, x3, degree = 50, raw = TRUE)"),
    "cells in a model matrix": lambda write: write_identifier_case(write, 120_000, 900),
    "many cells": lambda _: format_case(f"y ~ I(x1 %in% c({', '.join(['1:9e6'] * 999)}))"),
    "too long": lambda _: format_case("y ~ I(x1 %in% 1:1e12)"),
    "many folds": lambda _: format_case("y ~ 1", {"y": list(range(3000))}) + "folds: y",
    "lags": lambda _: format_case("y ~ x1") + "vcov: {type: NeweyWest, lag: 999999999}",
    "cluster columns": lambda _: (
        format_case("y ~ 1") + "vcov: {cluster: [x2, x3, x4, x5, x6, x7, x8]}"
    ),
    "rows in one cluster": lambda write: (
        write_identifier_case(write, 70_000, 2) + "\nvcov: {type: HC2, cluster: y}"
    ),
    "multiplications": lambda write: (
        write_identifier_case(write, 5000, 500) + "\nfamily: poisson\nalso: all"
    ),
}


@pytest.mark.subprocess
@pytest.mark.parametrize("phrase", OVERSIZED_CASES)
def test_oversized_input_is_refused_before_any_comparison(write, phrase):
    process = subprocess.run(
        [
            sys.executable,
            "-m",
            "harness",
            "run",
            write("case.yaml", OVERSIZED_CASES[phrase](write)),
        ],
        preexec_fn=lambda: resource.setrlimit(
            resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES)
        ),
        capture_output=True,
        text=True,
    )
    assert process.returncode == 2, process.stdout + process.stderr
    assert phrase in process.stdout
    assert "(0 comparisons)" in process.stdout


@pytest.mark.live_r
def test_long_and_deep_formulas_within_the_limits_are_verified():
    deep = "abs(" * 20 + "x" + ")" * 20
    long = " + ".join(["z", "x"] * 400)
    assert (
        verify_with_live_r(
            data=SAMPLE_DATA, formula=f"y ~ {deep} + {' + '.join(['h'] * 1500)} + I({long})"
        ).verdict
        == "agree"
    )


def test_timeout_grows_with_the_refits_of_requested_statistics():
    runner, rows = Runner(Settings("live")), range(20_000)
    data = {"y": [i % 7 for i in rows], "g": [f"g{i % 40}" for i in rows]}
    model = runner.load({"data": data, "formula": "y ~ g", "family": "poisson"}).models[""]
    plain, profiled = (
        build_prepared_model(model.with_statistics(names)) for names in ([], ["profile_low"])
    )
    assert runner.settings.get_timeout(plain) < 70 < 500 < runner.settings.get_timeout(profiled)

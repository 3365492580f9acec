"""The tables in R's layouts, in the terminal and HTML reports."""

import numpy as np
import pandas as pd
import pytest

import harness
from harness.reporting.tables import build_r_tables

from support import CASES_DIRECTORY, SAMPLE_DATA, fit_lm_qr


def create_engine_with_one_error(name, index):
    def engine(problem):
        values = fit_lm_qr(problem)[name]
        values[index] += 1
        return {name: values}

    return engine


def get_tables_by_title(report):
    (case,) = report.cases
    return {table.title: table for table in build_r_tables(case.fits[0], case.case.models[""])}


def list_marked_cells(table):
    return [
        (label, name)
        for label, cells in table.rows
        for name, cell in zip(table.headings, cells, strict=True)
        if cell.mismatches
    ]


@pytest.mark.live_r
@pytest.mark.subprocess
def test_only_the_cells_that_differ_are_marked():
    report = harness.verify(
        data=SAMPLE_DATA,
        formula="y ~ x + z",
        level=0.9,
        expect={"coefficients": {"z": 7}},
        engines=create_engine_with_one_error("std_errors", 1),
    )
    table = get_tables_by_title(report)["Coefficients"]
    assert list(table.headings.values())[2:] == ["t value", "Pr(>|t|)", "5 %", "95 %"]
    assert list_marked_cells(table) == [("x", "std_errors"), ("z", "coefficients")]
    text = report.to_text(verbose=True)
    assert text.count("  * ") == 2
    assert "* Estimate: expected 7" in text
    assert report.to_html().partition("Every statistic")[2].count("<mark>") == 2


@pytest.mark.live_r
@pytest.mark.subprocess
def test_truncated_table_keeps_mismatched_and_largest_rows():
    x, y = np.random.default_rng(0).normal(size=(2, 500))
    y[300] = 50
    report = harness.verify(
        data={"x": x, "y": y},
        formula="y ~ x",
        engines=create_engine_with_one_error("residuals", 99),
    )
    table = get_tables_by_title(report)["Residuals"]
    assert [label for label, _ in table.rows][5:] == ["row 6", "row 100", "row 301"]
    assert (list_marked_cells(table), table.omitted_row_count) == ([("row 100", "residuals")], 492)


def create_shifted_engine(*offsets, **extra_results):
    def engine(problem):
        return {
            "coefficients": fit_lm_qr(problem)["coefficients"] + np.array(offsets),
            **extra_results,
        }

    return engine


def verify_engine(engine, **options):
    return harness.verify(
        data=SAMPLE_DATA, formula="y ~ x + z", engines=engine, in_process=True, **options
    )


@pytest.mark.live_r
def test_cells_are_marked_by_the_custom_tolerance():
    loose = get_tables_by_title(verify_engine(create_shifted_engine(0.01, 0, 1), atol=0.1))[
        "Coefficients"
    ]
    assert list_marked_cells(loose) == [("z", "coefficients")]
    tight = get_tables_by_title(verify_engine(create_shifted_engine(1e-7, 0, 1e-6), atol=1e-9))[
        "Coefficients"
    ]
    assert list_marked_cells(tight) == [("(Intercept)", "coefficients"), ("z", "coefficients")]
    cell = tight.rows[0][1][0]
    assert cell.text != cell.mismatches[0].text  # with enough digits to tell them apart


@pytest.mark.live_r
def test_bounded_known_difference_marks_only_cells_beyond_the_bound():
    known = [{"engine": "engine", "statistics": ["coefficients"], "reason": "why", "atol": 0.1}]
    table = get_tables_by_title(verify_engine(create_shifted_engine(0.01, 0, 1), known=known))[
        "Coefficients"
    ]
    assert list_marked_cells(table) == [("z", "coefficients")]


@pytest.mark.live_r
def test_an_absorbed_coefficient_is_not_marked():
    def engine(problem):
        _, x, z = fit_lm_qr(problem)["coefficients"]
        return {"coefficients": {"x": x, "z": z + 1}, "absorbed": ["(Intercept)"]}

    assert list_marked_cells(get_tables_by_title(verify_engine(engine))["Coefficients"]) == [
        ("z", "coefficients")
    ]


@pytest.mark.live_r
def test_coefficient_absent_from_r_gets_a_row():
    def engine(problem):
        names = ["(Intercept)", "x", "zed"]
        return {"coefficients": dict(zip(names, fit_lm_qr(problem)["coefficients"], strict=True))}

    table = get_tables_by_title(verify_engine(engine))["Coefficients"]
    assert list_marked_cells(table) == [("z", "coefficients"), ("zed", "coefficients")]


@pytest.mark.live_r
def test_mismatched_model_matrix_gets_a_table():
    def engine(problem):
        matrix = pd.DataFrame(
            {"(Intercept)": 1.0, "x": SAMPLE_DATA["x"], "z": SAMPLE_DATA["z"]}, dtype=float
        )
        matrix.loc[4, "z"] += 1
        return {"model_matrix": matrix}

    assert list_marked_cells(get_tables_by_title(verify_engine(engine))["Model matrix"]) == [
        ("row 5", "z")
    ]


def test_anova_table_has_df_column_and_residuals_row():
    report = harness.verify(CASES_DIRECTORY / "factors/ordered-factor.yaml", r="recorded")
    table, exact = get_tables_by_title(report)["Anova, type I"], report.cases[0].fits[0].reference
    df = {term: cells[0].text for term, cells in table.rows}
    assert df == {"x": "1", "g": "2", "Residuals": "8"}
    assert table.rows[-1][1][1].text == f"{float(exact.quantities['sse']):.4f}"

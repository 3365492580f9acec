"""The worker that runs a script, and the extension points of its R package."""

import pytest

from harness.engines.r.discovery import find_installations
from harness.importer.r_process import execute_script
from harness.importer.source_parser import read_source

RIDGE_SUPPORT = """
is_model.ridgelm <- function(x) TRUE
get_fit_signature.ridgelm <- function(fit) list(coefficients = fit$coef)
extract_pieces.ridgelm <- function(x, keyword) build_pieces(coef(x))
register_fit_candidates.ridgelm <- function(fit, record) {
  candidates <- list(new_candidate("coefficients", coef(fit)))
  record$results <- register_candidates(record$id, "", candidates)
}
register_fitters("lm.ridge")
register_function_hook("MASS", "lm.ridge", function(frame, fit) {
  describe <- function() list(event = list(kind = "ridge", penalty = fit$lambda))
  capture_fit(fit, quote(lm.ridge()), find_enclosing_function(frame), describe)
})
"""


@pytest.mark.subprocess
def test_one_file_adds_a_model_class(add_r_file, execute_code):
    add_r_file(RIDGE_SUPPORT)
    execution = execute_code("fit <- MASS::lm.ridge(mpg ~ wt + hp, mtcars, lambda = 2)\nfit\n")
    (fit,) = execution.filter_events("fit")
    assert fit["fit"] == {"kind": ["ridge"], "penalty": [2]}
    assigned, printed = execution.filter_events("ran")
    assert (assigned["holders"], assigned["other_models"]) == ([{"name": ["fit"], "fit": [1]}], [])
    assert [match["statistic"] for match in printed["printed"]["ties"]] == [["coefficients"]]
    assert printed["printed"]["untied"] == [0]
    assert execution.filter_events("internal_error") == []


@pytest.mark.subprocess
def test_hooks_receive_each_statement(add_r_file, execute_code):
    add_r_file("""
        register_hook("before_statement", function(record) report_event("before", id = record$id))
        register_hook("after_statement", function(record) {
          fit_count <- length(record$fits)
          report_event("after", assigned = record$assigned_variables, fit_count = fit_count)
        })
        register_hook("script_end", function() report_event("finished"))
    """)
    execution = execute_code("x <- 1\nfit <- lm(dist ~ speed, cars)\n")
    assert [event["id"] for event in execution.filter_events("before")] == [[1], [2]]
    actual = [(event["assigned"], event["fit_count"]) for event in execution.filter_events("after")]
    assert actual == [(["x"], [0]), (["fit"], [1])]
    assert len(execution.filter_events("finished")) == 1


@pytest.mark.subprocess
def test_events_arrive_while_the_script_runs(write, tmp_path):
    source = read_source(write("script.R", 'while (!file.exists("seen")) Sys.sleep(0.01)\n'))

    def handle_event(event):
        (tmp_path / "seen").touch()

    with execute_script(source, tmp_path, find_installations()[0], 60, handle_event) as execution:
        assert not execution.timed_out
        assert execution.filter_events("end")


@pytest.mark.subprocess
def test_crash_is_noticed_while_a_child_holds_the_pipe(execute_code):
    execution = execute_code('system("sleep 600", wait = FALSE)\ntools::pskill(Sys.getpid(), 9)\n')
    assert (execution.timed_out, execution.filter_events("end")) == (False, [])
    assert len(execution.filter_events("statement")) == 2


@pytest.mark.live_r
def test_package_data_is_followed(verify_statements):
    results = verify_statements(
        "fit <- lm(mpg ~ wt, datasets::mtcars); train <- seq(1, 32, 2)\n"
        "half <- lm(mpg ~ wt, datasets::mtcars, subset = train)",
        [
            "mean((datasets::mtcars$mpg - predict(half, datasets::mtcars))[-train]^2)",
            "mean((datasets::mtcars$mpg - predict(half, datasets::mtcars['wt']))[-train]^2)",
            "cor(datasets::mtcars$mpg, fitted(fit))",
            "coef(fit)[2] * sd(datasets::mtcars$wt)",
            "cbind(datasets::mtcars$qsec, fitted(fit))",
            "coef(lm(datasets::cars$dist ~ log(datasets::cars$speed)))",
        ],
    )
    assert {code: (each.status, each.reason) for code, each in results.items()} == dict.fromkeys(
        results, ("verified", "")
    )


@pytest.mark.subprocess
@pytest.mark.parametrize("predictor", ["datasets::cars$speed", "datasets::cars[['speed']]"])
def test_package_columns_become_case_columns(execute_code, predictor):
    (fit,) = execute_code(f"lm(datasets::cars$dist ~ log({predictor}))\n").filter_events("fit")
    assert [each["code"] for each in fit["fit"]["variables"]] == [["dist"], ["log(speed)"]]


@pytest.mark.subprocess
@pytest.mark.parametrize("repeat_count", [1, 100])
def test_short_and_long_vectors_arrive_exactly(add_r_file, execute_code, repeat_count):
    add_r_file(f"""
        register_hook("script_end", function() report_event(
          "vectors", doubles = rep(c(1 / 3, NA, -Inf, 2^60), {repeat_count}),
          integers = rep(-1:1, {repeat_count}), texts = c('"a\\\\b"\\n\\r', NA)
        ))
    """)
    (event,) = execute_code("1\n").filter_events("vectors")
    assert list(map(repr, event["doubles"])) == (
        [repr(1 / 3), "nan", "-inf", repr(2.0**60)] * repeat_count
    )
    assert list(map(repr, event["integers"])) == ["-1", "0", "1"] * repeat_count
    assert event["texts"] == ['"a\\b"\n\r', None]

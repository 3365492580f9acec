"""A case has a hold-out or k-fold score only if the script computed it."""

import pytest

from support import PROJECT_ROOT, get_engine_values

pytestmark = pytest.mark.live_r

HOLD_OUTS = {
    """attach(mtcars); train <- 1:20; fit <- lm(mpg ~ wt, subset = train)
    print(mean((mpg - predict(fit, mtcars))[-train]^2)); detach(mtcars)""": 11.89261,
    # Like a tibble, this frame numbers its rows afresh.
    """d <- mtcars; set.seed(1); i <- sample(32, 20); part <- d[i, ]; rownames(part) <- NULL
    fit <- lm(mpg ~ wt, part); mean((d$mpg - predict(fit, d))[-i]^2)""": 12.10258,
    """set.seed(1); i <- sample(32, 22); x <- mtcars[-i, c("wt", "hp")]; y <- mtcars$mpg[-i]
    fit <- lm(mpg ~ wt + hp, mtcars[i, ]); mean((y - predict(fit, x))^2)""": 9.894171,
    """library(boot); set.seed(17); fit <- glm(mpg ~ wt, data = mtcars)
    cv.glm(mtcars, fit, K = 4)$delta[1]""": 12.26214,
}


def list_validation_scores(result):
    return [
        value for name, value in get_engine_values(result).items() if name in ("test_mse", "cv_mse")
    ]


def test_holdout_has_the_rows_that_the_script_scored(run_import):
    imported = run_import("\n".join(HOLD_OUTS))
    assert [list_validation_scores(result) for result in imported.results] == [
        [pytest.approx(value, abs=5e-6)] for value in HOLD_OUTS.values()
    ]
    assert [each.status for each in imported.tutorial.printed_results] == ["verified"] * len(
        HOLD_OUTS
    )


def test_unscored_predictions_produce_no_holdout(run_import):
    imported = run_import("""
        fit <- lm(mpg ~ wt, mtcars)
        kept <- lm(mpg ~ wt, mtcars, subset = cooks.distance(fit) < 4/32)
        train <- mtcars[1:22, ]; test <- mtcars[23:32, ]
        unscored <- predict(lm(mpg ~ hp, train), test)
        fit <- lm(log(mpg) ~ wt, train)
        mean((test$mpg - exp(predict(fit, test)))^2)
        p <- predict(glm(vs ~ mpg, binomial, train), test, type = "response")
        mean(p[test$vs == 0])
        """)
    assert [list_validation_scores(result) for result in imported.results] == [[]] * 5
    for each in imported.tutorial.printed_results:
        assert (each.matches, [match.statistic for match in each.derived_from]) == (
            (),
            ["predictions"],
        )


def test_manually_computed_scores_are_verified(verify_statements):
    expected = {
        "sqrt(mean((test$mpg - p)^2))": ("test_mse", "sqrt"),
        "mean(abs(p - test$mpg))": ("test_mae", ""),
        "sum((test$mpg - p)^2) / nrow(test)": ("test_mse", ""),
        "errors <- test$mpg - p; mean(errors[1:5]^2)": ("test_mse", ""),
        "(function(a, b) sqrt(mean((a - b)^2)))(train$mpg, fitted(fit))": ("mse", "sqrt"),
        "mean(ifelse(q > 0.5, 1, 0) != test$vs)": ("test_error_rate", ""),
        "mean((fitted(logit) > 0.5) == train$vs)": ("error_rate", "1 -"),
        "mean(ifelse(q > 0.99, 1, 0) != test$vs)": None,
        "median(abs(test$mpg - p))": None,
    }
    setup_code = """train <- mtcars[1:22, ]; test <- mtcars[23:32, ]; fit <- lm(mpg ~ wt, train)
    logit <- glm(vs ~ mpg, binomial, train); p <- predict(fit, test)
    q <- predict(logit, test, type = "response")"""
    results = verify_statements(setup_code, list(expected))
    assert {each.status for each in results.values()} == {"verified"}
    assert {
        code: (each.matches[0].statistic, each.matches[0].transformation) if each.matches else None
        for code, each in results.items()
    } == expected


def test_predict_that_ignores_new_rows_gets_note(run_import):
    imported = run_import("""
        held <- mtcars[21:32, ]
        p <- predict(lm(mpg ~ hp, mtcars), data = held)
        p <- predict(lm(mtcars$mpg ~ mtcars$qsec), held)
        """)
    assert ["training predictions" in fit.notes[0] for fit in imported.fits] == [True, True]


def test_auto_example_reproduces_islr_values(run_import):
    imported = run_import((PROJECT_ROOT / "examples/auto.R").read_text())
    *held_out, full_fit = (get_engine_values(result, "r") for result in imported.results)
    assert [round(values["test_mse"], 5) for values in held_out] == [23.26601, 18.71646, 18.79401]
    assert round(full_fit["loocv_mse"], 5) == 24.23151
    assert [each.status for each in imported.tutorial.printed_results] == ["verified"] * 2


def test_attached_split_reproduces_islr_holdout_mse(run_import):
    """ISLR's second split, with the response and the data both attached."""
    imported = run_import("""
        attach(ISLR2::Auto); set.seed(2); train <- sample(392, 196)
        fit <- lm(mpg ~ horsepower, subset = train)
        mean((mpg - predict(fit, ISLR2::Auto))[-train]^2)
        """)
    assert round(list_validation_scores(imported.results[0])[0], 4) == 25.7265

"""Every fit that a result depends on is verified, even beyond the case-file limit."""

import json

import pytest
from importer.replay_support import assert_derived_from, scale_reference_values

from harness.engines.statsmodels.models import lm
from harness.importer import batches
from harness.importer.tutorial import BatchSummary
from harness.reporting.import_report import render_json, render_text

pytestmark = pytest.mark.live_r

SETUP_CODE = "set.seed(1); x <- runif(30); library(boot); noise <- function() rnorm(30)"
SLOPES = "b <- replicate(40, {y <- x + noise(); coef(lm(y ~ x))[2]}); mean(b)"


def test_simulation_summaries_are_verified_from_batches(verify_statements):
    expected = {
        SLOPES: "coefficients",
        "mean(replicate(40, summary(lm(noise() ~ x))$coef[2, 4] < 0.5))": "p_values",
        "f <- replicate(40, {y <- noise(); anova(lm(y ~ 1), lm(y ~ x))$F[2]}); sd(f)": "sse",
        "mean(sapply(1:50, function(i) {"
        "(cars$dist[i] - predict(lm(dist ~ speed, cars[-i, ]), cars[i, ]))^2}))": "coefficients",
        "mean(replicate(40, {y <- rpois(30, exp(x));"
        "confint.default(glm(y ~ x, poisson))[2, 1] < 0.5}))": "std_errors",
        "mean(sapply(1:50, function(i) predict(glm(dist ~ speed, poisson, cars[-i, ]),"
        "cars[i, ], type = 'response')))": "coefficients",
        "m <- replicate(40, mean(resid(lm(noise() ~ x))^2)); median(m)": "mse",
        "a <- replicate(40, AIC(lm(noise() ~ x))); median(a)": "aic",
        # The last fit also gets a case, because a variable holds it.
        "high <- 0; for (i in 1:50) {last <- lm(dist ~ speed, cars[-i, ]);"
        "if (predict(last, cars[i, ]) > cars$dist[i]) high <- high + 1}; high": "coefficients",
        "ends <- 0; for (i in 1:40) {last <- lm(noise() ~ x);"
        "ends <- ends + confint(last)[2, 1]}; ends": "std_errors",
        "drawn <- boot(mtcars, function(d, i) coef(lm(mpg ~ wt + offset(am), d, i, gear)), 50);"
        "drawn": "coefficients",
        "boot.ci(drawn, type = c('norm', 'perc'), index = 2)": "coefficients",
        # If a step cannot be replayed, each value is matched where it was stored.
        "s <- replicate(40, sigma(lm(jitter(x) ~ 0 + noise()))); median(s)": "sigma",
        "best <- step(lm(mpg ~ 1, mtcars), formula(terms(mpg ~ ., data = mtcars)))": "sse",
    }
    results = verify_statements(SETUP_CODE, list(expected))
    assert_derived_from(results, expected)
    for each in results.values():
        assert None in [match.case_path for match in each.matches + each.derived_from]


def test_fits_without_their_response_are_reported_as_skipped(run_import):
    code = "mean(replicate(40, coef(glm(rpois(30, 4) ~ x, poisson, y = FALSE))[2]))"
    imported = run_import(f"{SETUP_CODE}\n{code}")
    (printed,) = imported.tutorial.printed_results
    assert (printed.status, imported.errors) == ("r_only", [])
    assert "past the cap of 30" in str(*imported.warnings)


@pytest.mark.parametrize(
    ("family", "response"), [("gaussian", "rnorm(200, u)"), ("poisson", "rpois(200, exp(u))")]
)
def test_batch_of_larger_fits_detects_one_changed_response(
    run_import, monkeypatch, family, response
):
    generate_fits = batches._generate_fits

    def change_one_response(event):
        *others, last = generate_fits(event)
        last.case_keys["data"]["y"][0] += 1
        return [*others, last]

    code = f"u <- runif(200); mean(replicate(35, coef(glm({response} ~ u, {family}))[2]))"
    statuses = []
    for generate in (generate_fits, change_one_response):
        monkeypatch.setattr(batches, "_generate_fits", generate)
        (printed,) = run_import(f"set.seed(1); {code}").tutorial.printed_results
        statuses.append(printed.status)
    assert statuses == ["verified", "r_only"]


def test_report_counts_batched_fits(run_import):
    imported = run_import(f"{SETUP_CODE}\n{SLOPES}")
    assert [each.batch for each in imported.tutorial.statements if each.batch] == [
        BatchSummary(10, 10)
    ]
    assert (len(imported.results), imported.warnings) == (30, [])
    assert "verified        line 2: 10 more fits, with no case files" in render_text(imported)
    assert json.loads(render_json(imported))["batches"] == [{"line": 2, "fits": 10, "verified": 10}]


def test_batch_summary_is_unverified_when_one_fit_mismatches(run_import, monkeypatch):
    generate_fits = batches._generate_fits

    def perturb_last_fit(event):
        *others, last = generate_fits(event)
        last.case_keys["data"]["y"] *= 1.01
        return [*others, last]

    monkeypatch.setattr(batches, "_generate_fits", perturb_last_fit)
    (printed,) = run_import(f"{SETUP_CODE}\n{SLOPES}").tutorial.printed_results
    assert printed.status == "r_only"
    assert "coefficients" in printed.reason


def test_batched_fits_are_unverified_when_statsmodels_mismatches(run_import, monkeypatch):
    fit_least_squares, generate_fits = lm.fit_least_squares, batches._generate_fits

    def fit_scaled_response(x, y, *args, **kwargs):
        return fit_least_squares(x, y * 1.01, *args, **kwargs)

    def break_statsmodels(event):  # only after the fits with case files
        monkeypatch.setattr(lm, "fit_least_squares", fit_scaled_response)
        return generate_fits(event)

    monkeypatch.setattr(batches, "_generate_fits", break_statsmodels)
    imported = run_import(f"{SETUP_CODE}\n{SLOPES}")
    summaries = [each.batch for each in imported.tutorial.statements if each.batch]
    assert summaries == [BatchSummary(10, 0)]


def test_batched_fits_that_do_not_plainly_agree_follow_the_rules_of_a_case(verify_statements):
    expected = {
        "mean(replicate(35, coef(summary(lm(noise() ~ x + I(2 * x))))[2, 2]))": "std_errors",
        # R's default fit stops before its standard errors have four decimals.
        "mean(replicate(35, {y <- rbinom(30, 1, 0.5);"
        "coef(summary(glm(y ~ I(x / 1000), binomial('cloglog'))))[2, 2]}))": "std_errors",
    }
    assert_derived_from(verify_statements(SETUP_CODE, list(expected)), expected)


def test_batch_summary_is_unverified_when_reference_values_are_scaled(run_import, monkeypatch):
    scale_reference_values(monkeypatch, 1.002)
    (printed,) = run_import(f"{SETUP_CODE}\n{SLOPES}").tutorial.printed_results
    assert printed.status == "r_only"


def test_simulated_non_statistics_are_not_verified(verify_statements):
    expected = {
        "k <- replicate(40, kappa(lm(noise() ~ runif(30)))); mean(k)": "r_only",
        "m <- replicate(40, {y <- noise(); fit <- lm(y ~ x); mean(y)}); mean(m)": None,
        "both <- replicate(40, {y <- noise(); c(coef(lm(y ~ x))[2], mean(y) / mean(x))});"
        "rowMeans(both)": "partly",
        "{fit <- lm(noise() ~ x); c(rnorm(1), coef(fit))}": "partly",
    }
    results = verify_statements(SETUP_CODE, list(expected), warning_count=2)
    assert {code: each and each.status for code, each in results.items()} == expected


def test_fits_in_other_processes_are_listed_as_unsupported(run_import):
    imported = run_import("""
        fit <- lm(mpg ~ wt, mtcars)
        b <- parallel::mclapply(1:20, function(i) coef(lm(mpg ~ wt, mtcars[-i, ]))[2], mc.cores = 2)
        mean(unlist(b))
        """)
    assert [fit.status for fit in imported.fits] == ["verified", "not supported"]
    assert "other processes" in imported.fits[1].unsupported_reason
    assert [each.status for each in imported.tutorial.printed_results] == ["r_only"]

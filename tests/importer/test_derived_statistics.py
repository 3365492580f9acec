"""The values that R packages derive from a fit are recomputed from the reference values."""

import pytest
from importer.replay_support import assert_derived_from, scale_reference_values

pytestmark = pytest.mark.live_r

FITS = """set.seed(1); library(car); library(lmtest); library(sandwich); library(emmeans)
library(multcomp)
d <- transform(mtcars, cyl = factor(cyl)); line <- lm(mpg ~ wt + cyl + hp, d)
odds <- glm(am ~ wt + cyl, binomial, d); counts <- glm(carb ~ cyl * factor(am), poisson, d)"""

CONTRASTS = {
    "vcov(line)": "correlations std_errors",
    "vcov(odds)": "correlations std_errors",
    "vcov(lm(mpg ~ wt + I(2 * wt) + hp, d))": "correlations",
    "vcovHC(line, 'HC1')": "robust_correlations robust_std_errors",
    "linearHypothesis(line, c('cyl6 = cyl8', 'wt = -3'))": "coefficients correlations",
    "linearHypothesis(line, 'cyl6 = cyl8', white.adjust = 'hc1')": "robust_correlations",
    "linearHypothesis(odds, 'cyl6 = cyl8')": "coefficients correlations",
    "Anova(line, white.adjust = TRUE)": "robust_correlations",
    "waldtest(line, . ~ . - cyl, vcov = vcovHC(line))": "robust_correlations",
    "coefci(line, vcov. = vcovHC)": "robust_std_errors",
    "deltaMethod(line, 'wt / hp')": "coefficients correlations",
    "MASS::dose.p(glm(am ~ wt, binomial, d), p = 1:3 / 4)": "correlations",
    "means <- emmeans(line, 'cyl'); means": "coefficients correlations",
    "confint(pairs(means), level = 0.9)": "coefficients correlations",
    "emmeans(counts, pairwise ~ cyl | am, type = 'response')": "coefficients correlations",
    "summary(glht(line, mcp(cyl = 'Tukey')), test = adjusted('holm'))": "correlations",
    "joint_tests(line)": "coefficients",
    "effects::allEffects(odds)": "coefficients",
    "summary(margins::margins(glm(am ~ qsec + factor(vs), binomial, d)))": "correlations",
    "tables <- model.tables(aov(breaks ~ wool * tension, warpbreaks), 'means'); tables": "fitted",
    "TukeyHSD(aov(mpg ~ cyl * factor(am), d))": "fitted sigma",
    "TukeyHSD(aov(breaks ~ wool * tension, warpbreaks), 'tension', ordered = TRUE)": "sigma",
}
DIAGNOSTICS = {
    "drop1(line, test = 'Chisq')": "type3_ss",
    "add1(glm(mpg ~ wt, data = d), ~ . + hp, test = 'LRT')": "deviance",
    "summary(aov(mpg ~ cyl, d), split = list(cyl = list(six = 1, eight = 2)))": "fitted",
    "head(residuals(line, type = 'partial'))": "coefficients residuals",
    "qqPlot(lm(Ozone ~ Temp, airquality))": "studentized_residuals",
    "summary(aov(uptake ~ factor(conc) + Error(Plant), data.frame(CO2)))": "fitted",
    "sigma(update(counts, family = quasipoisson))": "dispersion",
    "r2 <- purrr::pluck(summary(line), 'r.squared'); 1 / (1 - r2)": "r_squared",
    "forecast::accuracy(line)": "residuals",
    "set.seed(1); boot::cv.glm(d, glm(am ~ wt, binomial, d), K = 4)$delta": "coefficients fitted",
    "boot::cv.glm(d, glm(am ~ qsec, binomial, d), function(y, p) mean(abs(y - p)))$delta": "fitted",
    "influence.measures(line)": "correlations hat_values",
    "dfbetas(odds)": "deviance_residuals",
    "ncvTest(line)": "residuals",
    "ncvTest(line, ~ wt + hp)": "residuals",
    "bptest(line, ~ wt + I(wt^2), data = d)": "residuals",
    "resettest(line)": "residuals",
    "bgtest(line, order = 2)": "residuals",
    "dwtest(line)": "durbin_watson",
    "dwtest(lm(mag ~ depth, head(quakes, 150)), alternative = 'two.sided')": "durbin_watson",
    "AER::dispersiontest(counts)": "fitted",
}


@pytest.mark.parametrize("expected", [CONTRASTS, DIAGNOSTICS], ids=["contrasts", "diagnostics"])
def test_package_results_are_derived_from_statistics(verify_statements, expected):
    assert_derived_from(verify_statements(FITS, list(expected)), expected)


def test_cross_validation_with_a_separated_fold_is_not_verified(verify_statements):
    # With seed 20 one fold's training rows are separated. With seed 6 they are only nearly so.
    template = "set.seed({}); boot::cv.glm(d, glm(am ~ wt, binomial, d), K = 4)$delta"
    separated, finite = verify_statements(
        "d <- mtcars", [template.format(20), template.format(6)]
    ).values()
    assert (separated.status, finite.status) == ("r_only", "verified")
    assert "no finite estimate" in separated.reason


def test_package_results_are_unverified_when_reference_values_are_scaled(
    verify_statements, monkeypatch
):
    scale_reference_values(monkeypatch, 1.05)
    # The other tests are ratios, which a change of scale leaves as they are.
    statements = [*CONTRASTS, "influence.measures(line)", "dwtest(line)", "drop1(line)"]
    results = verify_statements(FITS, statements)
    assert [code for code, each in results.items() if each.status == "verified"] == []


def test_unsupported_covariance_or_adjustment_is_not_verified(verify_statements):
    statements = [
        "emmeans(line, 'cyl', vcov. = 2 * vcov(line))",
        "summary(glht(line, mcp(cyl = 'Tukey')))",
        "waldtest(line, . ~ . - cyl, vcov = vcovHC(line, 'HC4'))",
        "changed <- emmeans(line, 'cyl'); changed@bhat[2] <- -3.1234567; changed",
    ]
    results = verify_statements(FITS, statements)
    assert [code for code, each in results.items() if each.status == "verified"] == []


def test_typeset_table_is_verified_from_unrounded_values(verify_statements):
    expected = {
        "stargazer(line, odds, type = 'text')": "verified",
        "stargazer(line, se = list(sqrt(diag(vcovHC(line)))))": "verified",
        "stargazer(line, type = 'html')": "verified",
        "h <- hatvalues(line); stargazer(line, se = list(sqrt(diag(vcov(line))) + 0 * h[1]))": (
            "verified"
        ),
        # These look the same as the fit's own errors, to the digits shown.
        "stargazer(line, se = list(sqrt(diag(vcov(line))) + kappa(line) / 1e12))": "partly",
        "stargazer(line, type = 'text', se = list(1:5 / 7))": "partly",
        "stargazer(line, type = 'text', add.lines = list(c('kappa', kappa(line))))": "partly",
        "stargazer(line, type = 'html', add.lines = list(c('Shapiro', '0.034')))": "partly",
        "stargazer(lm(mpg ~ wt, d), type = 'text', coef = list(c(37, -5)))": "partly",
        "stargazer(odds, type = 'text', p = list(rep(0.9, 4)), report = 'vcp')": "partly",
        "stargazer(lm(mpg ~ wt + hp, d), covariate.labels = c('hp', 'wt'))": "partly",
        "stargazer(lm(weight ~ group, PlantGrowth), title = 'Table 3.1')": "verified",
        "stargazer(glm(am ~ wt, binomial, d), type = 'text', ci = TRUE)": "verified",
    }
    results = verify_statements(FITS + "; library(stargazer)", list(expected))
    assert {code: each.status for code, each in results.items()} == expected
    assert "0.2857143" in results[list(expected)[5]].reason


def test_overwritten_model_value_prevents_full_verification(verify_statements):
    expected = {
        "a <- anova(line); a[1, 'Pr(>F)'] <- 0.01; a": "partly",
        "b <- broom::tidy(line); b$p.value[2] <- 0.2; b": "partly",
        "e <- resid(line); e[2] <- 1.2345678; mean(abs(e))": "r_only",
        "e <- resid(line); e[2] <- 1.2345678; mean(abs(e[-2]))": "verified",
        "k <- coef(line); k[2] <- mean(mtcars$wt); k": "partly",
        "f <- function() coef(line)[[2]] / 2; k <- coef(line); k[2] <- f(); k": "verified",
        "k <- coef(line); k[1] <- 0; sum(exp(k))": "verified",
        "v <- vcov(odds); dimnames(v) <- lapply(dimnames(v), rev); v": "partly",
        "p <- predict(line); p[p < 15] <- 15; head(sort(p), 9)": "verified",
    }
    results = verify_statements(FITS, list(expected))
    assert {code: each.status for code, each in results.items()} == expected


def test_statistic_that_a_call_overwrites_is_not_verified(verify_statements):
    overwriting = [
        "replace(coef(line), 2, -3.5)",
        "replace(coef(line), 2, 0)",
        "base::replace(round(coef(line), 2), 'wt', -3.5)",
        "k <- replace(coef(line), 2, mean(d$wt)); k",
        "k <- replace(coef(line), 2, -3.5); sum(exp(k))",
        "f <- function(k, value) { k[[2]] <- value; k }; f(coef(line), -3.5)",
        "k <- coef(line); for (term in c('wt', 'hp')) k[term] <- -3.5; k",
        "ifelse(names(coef(line)) == 'wt', -3.5, coef(line))",
        "replace(values = -3.5, list = 2, x = coef(line))",
        "ifelse(no = coef(line), yes = -3.5, test = names(coef(line)) == 'wt')",
        "k <- sapply(1:32, function(i) coef(lm(mpg ~ wt, d[-i, ]))[[2]]);"
        "mean(ifelse(seq_along(k) == 31, 1000, k))",
        "dplyr::mutate(broom::tidy(line), std.error = 1:5 / 4)",
        "transform(broom::tidy(line), estimate = 1:5 / 4)",
    ]
    arithmetic = [
        "pmin(coef(line), 3)",
        "p <- predict(line); ifelse(p < 15, 15, p)",
        "p <- predict(line); is_low <- p < 15; replace(p, is_low, 15)",
        "replace(coef(line), 2, round(coef(line)[2], 1))",
        "sum(exp(replace(coef(line), 1, 0)))",
        "p <- fitted(odds); weighted.mean(d$mpg, ifelse(d$am == 1, 1, p / (1 - p)))",
        "dplyr::mutate(broom::tidy(line), estimate = round(exp(estimate), 1))",
        "scale <- 10; transform(broom::tidy(line), estimate = scale * estimate)",
        "c(truth = -3.5, coef(line)[2])",
        "replace(d$qsec / 7, 2, 1)[1:5] * coef(line)",
        "x <- numeric(150); k <- coef(line); for (i in 1:150) x[i] <- i * k[2]; mean(x)",
    ]
    results = verify_statements(FITS, overwriting + arithmetic, warning_count=1)
    verified = {code for code, each in results.items() if each.status == "verified"}
    assert verified == set(arithmetic)
    for line, code in enumerate(overwriting, 2):
        assert f"line {line} overwrites a statistic" in results[code].reason


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_infinite_derived_value_is_verified_without_a_warning(verify_statements):
    statements = ["c(BIC(line), Inf)", "t.test(mtcars$mpg, alternative = 'less')$conf.int[1:2]"]
    assert {each.status for each in verify_statements(FITS, statements).values()} == {"verified"}


def test_contrast_is_not_matched_to_equal_residual(verify_statements):
    (results,) = verify_statements(
        FITS, ["pairs(emmeans(lm(breaks ~ wool + tension, warpbreaks), 'tension'))"]
    ).values()
    assert (results.status, "residuals" in [match.statistic for match in results.matches]) == (
        "verified",
        False,
    )


def test_custom_print_method_is_verified_by_printed_values(verify_statements):
    setup_code = """
    print.score <- function(x, ...) invisible(utils::write.table(round(x$shown, 2)))
    score <- function(shown) structure(list(shown = shown, unseen = pi), class = "score")"""
    expected = {
        "score(coef(line))": "verified",
        "score(c(coef(line), kappa(line)))": "partly",
        "score(coef(line) + kappa(line) / 1e12)": "r_only",
    }
    results = verify_statements(FITS + setup_code, list(expected))
    assert {code: each.status for code, each in results.items()} == expected


def test_comparison_across_cases_is_derived_from_statistics(verify_statements):
    setup_code = "; ozone <- lm(Wind ~ Temp + Ozone, airquality)"
    expected = {
        "anova(lm(Wind ~ Temp, subset(airquality, !is.na(Ozone))), ozone)": "sse",
        "anova(lm(mpg ~ qsec, d), line)": "sse",
        "anova(update(counts, . ~ cyl), counts, dispersion = 2, test = 'Chisq')": "deviance",
    }
    assert_derived_from(verify_statements(FITS + setup_code, list(expected)), expected)


def test_common_fit_measures_are_derived_from_statistics(verify_statements):
    setup_code = """; report <- function(x) structure(list(x), class = "report")
    print.report <- function(x) utils::write.table(x[[1]])"""
    expected = {
        "report(AIC(line) + 2 * 6 * 7 / (32 - 6 - 1))": "aic",
        "report(coef(line)[2] * sd(d$wt) / sd(d$mpg))": "coefficients",
        "report(pchisq(deviance(counts), 26, lower.tail = FALSE))": "deviance",
        "report(diff(tapply(fitted(odds), d$am, mean)))": "fitted",
        "report(1 / diag(solve(cor(model.matrix(line)[, -1]))))": "correlations",
    }
    assert_derived_from(verify_statements(FITS + setup_code, list(expected)), expected)


def test_fit_without_maximum_does_not_affect_other_fits(run_import):
    imported = run_import("""
        d <- data.frame(x = 1:6, y = c(0, 0, 0, 1, 4, 9))
        suppressWarnings(coef(glm(y ~ x, poisson("identity"), d, start = c(1, 1))))
        coef(lm(y ~ x, d))
        """)
    assert [each.status for each in imported.tutorial.printed_results] == ["r_only", "verified"]
    assert "no maximum" in imported.fits[0].unsupported_reason


def test_script_variable_names_do_not_affect_verification(verify_statements):
    setup_code = """; data <- transform(d, p = fitted(odds)); data(cars); class <- data$p > 0.5
    invisible(setGeneric("anova")); invisible(setGeneric("confint"))"""
    expected = {
        "head(cars)": None,
        "e2 <- d; e2 <- transform(e2, p = fitted(line)); xtabs(hp ~ cyl, data = e2)": None,
        "fligner.test(p ~ cyl, data = e2)": "r_only",
        "cor(e2$p, e2$hp)": "verified",
        "qqPlot(resid(line))": "verified",
        "MASS::dropterm(odds, sorted = TRUE)": "verified",
        "trees$p <- fitted(lm(Volume ~ Girth, trees)); trees$Height[1]": None,
        "e <- transform(d, p = 1); table <- data.frame(coef(summary(lm(mpg ~ wt, e))));"
        "names(table) <- c('b', 'se', 't', 'p'); table": "verified",
        "printCoefmat(coef(summary(lm(len ~ supp, ToothGrowth[c(1:2, 31:32), ]))))": "verified",
        "by_cyl <- aov(mpg ~ cyl, d); leveneTest(by_cyl)": "verified",
        "head(predict(lm(Ozone ~ Temp, airquality, na.action = na.exclude), interval = 'conf'))": (
            "verified"
        ),
        "invisible(pillar::dim_desc(d)); head(broom::augment(line))": "verified",
        "xtabs(~ d$am + class)": "verified",
        "anova(lm(mpg ~ wt, d), line)": "verified",
        "confint(odds)": "verified",
        # The last term takes all the deviance that the one before it leaves.
        "anova(glm(Freq ~ Sex * Eye, poisson, data.frame(HairEyeColor[1, , ])))": "verified",
    }
    results = verify_statements(FITS + setup_code, list(expected))
    assert {code: each and each.status for code, each in results.items()} == expected

# The test of one model against another that is nested in it.

groups$nested <- function(fit, job) {
  other <- tryCatch(fit_versus_model(job), cannot_refit = function(error) {
    stop(errorCondition(conditionMessage(error), class = "cannot_fit_versus"))
  })
  fits <- list(fit, other)
  fits <- fits[order(-vapply(fits, df.residual, 0))]
  family <- job$request$family
  is_fixed <- isTRUE(family$name %in% c("binomial", "poisson"))
  if (inherits(fit, "negbin")) {
    # MASS subtracts its p-value from 1, which leaves no digits of a small one.
    row <- anova(fits[[1]], fits[[2]])[2, c("LR stat.", "   df")]
    row[[2]] <- pchisq(row[[1]], row[[2]], lower.tail = FALSE)
  } else if (is_fixed) {
    row <- anova(fits[[1]], fits[[2]], test = "Chisq")[2, c("Deviance", "Pr(>Chi)")]
  } else if (!df.residual(fits[[2]])) {
    row <- c(NA, NA)
  } else {
    row <- anova(fits[[1]], fits[[2]], test = "F")[2, c("F", "Pr(>F)")]
  }
  list(nested_statistic = row[[1]], nested_p_value = row[[2]])
}

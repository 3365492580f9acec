# The sequential (type I) tests of anova(). The test is named, as R had no default before 4.4.

groups$anova <- function(fit, job) {
  labels <- attr(terms(fit), "term.labels")
  if (!inherits(fit, "glm")) {
    # A wholly aliased term has no line.
    labels <- labels[setdiff(fit$assign[!is.na(fit$coefficients)], 0)]
    return(anova_columns(anova(fit), seq_along(labels), labels, anova_f = "^F", anova_p = "^Pr"))
  }
  given <- job$request$family
  is_fixed <- given$name %in% c("binomial", "poisson") || estimates_theta(given)
  table <- unless_refused(anova(with_refits(fit, job), test = if (is_fixed) "Chisq" else "F"))
  anova_columns(table, seq_along(labels) + 1, labels,
                anova_deviance = "^Deviance", anova_f = "^F", anova_p = "^Pr")
}

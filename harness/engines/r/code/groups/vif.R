# Variance inflation factors. If a term has several columns, the first column of car's table.

groups$vif <- function(fit, job) {
  labels <- attr(terms(fit), "term.labels")
  factors <- unless_refused(suppressMessages(car::vif(fit)), otherwise = NA)
  list(vif = by_term(as.double(factors)[seq_along(labels)], labels))
}

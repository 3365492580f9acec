# Each row's leverage and influence.

groups$influence <- function(fit, job) {
  # With theta infinite the converged fit is a Poisson's, which rstudent() would treat differently.
  if (inherits(fit, "negbin")) {
    fit$family$family <- "Negative Binomial"
    fit$family$dispersion <- NULL
  }
  about <- influence(fit, do.coef = FALSE)
  values <- list(
    hat_values = hatvalues(fit, about), standardized_residuals = rstandard(fit, about),
    studentized_residuals = rstudent(fit, about), cooks_distance = cooks.distance(fit, about),
    dffits = dffits(fit, about)
  )
  # R leaves out the rows of weight zero.
  used <- prior_weights(fit) > 0
  lapply(values, function(each) replace(rep(NA_real_, length(used)), used, each))
}

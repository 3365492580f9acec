# lmtest's tests of constant variance and of serial correlation.

groups$assumptions <- function(fit, job) {
  values <- list(breusch_pagan = NA, breusch_pagan_p = NA, durbin_watson = NA)
  # lmtest would build the matrix anew, without the contrasts that the fit was given.
  fit$x <- x <- model.matrix(fit)
  if (ncol(x) > 1) values[1:2] <- lmtest::bptest(fit)[c("statistic", "p.value")]
  if (isTRUE(all.equal(prior_weights(fit), rep(1, nrow(x)))) && fit$rank && fit$df.residual) {
    # The p-value, which is not wanted, fails on an aliased column and is slow if exact.
    fit$x <- x[, !is.na(fit$coefficients), drop = FALSE]
    values$durbin_watson <- suppressWarnings(lmtest::dwtest(fit, exact = FALSE))$statistic
  }
  values
}

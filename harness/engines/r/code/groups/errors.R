# The errors on the training rows.

groups$errors <- function(fit, job) {
  errors <- response_residuals(fit)
  w <- prior_weights(fit)
  sse <- sum(w * errors^2)
  list(mse = sse / sum(w), rmse = sqrt(sse / sum(w)), n = nobs(fit), sse = sse, residuals = errors)
}

# Scores of the predictions other than the MSE.

groups$scores <- function(fit, job) {
  values <- list(mae = weighted.mean(abs(response_residuals(fit)), prior_weights(fit)))
  if (!is.null(job$request$holdout)) {
    values$test_mae <- with(test_rows(fit, job$request), weighted.mean(abs(y - predicted), w))
  }
  values
}

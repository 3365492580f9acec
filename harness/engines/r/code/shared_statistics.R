# The calculators that need only a fit's coefficients and predictions, and so serve every kind.

compute_coefficients <- function(fit, job) list(coefficients = fit$coefficients)

compute_predictions <- function(fit, job) {
  request <- job$request
  row_count <- request$predict$rows
  data <- list2DF(decode_table(request$predict$data, request$integers), row_count)
  # predict() would look up the offset's functions outside the formula's scope.
  fit$call$offset <- eval(argument(request$offset), data, job$scope)
  list(predictions = rep_len(predict(fit, data, type = "response"), row_count))
}

shared_calculators <- c(
  mget(c("errors", "scores", "classification", "fitted", "validation"), groups),
  list(summary = compute_coefficients, prediction = compute_predictions)
)

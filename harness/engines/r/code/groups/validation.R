# The MSE on rows that the model was not fitted to.

groups$validation <- function(fit, job) {
  values <- list()
  if (!is.null(job$request$holdout)) values$test_mse <- pooled_mse(list(test_rows(fit, job$request)))
  if (!is.null(job$request$folds)) values$cv_mse <- pooled_mse(cross_validate(fit, job))
  values
}

pooled_mse <- function(splits) {
  squares <- vapply(splits, function(rows) sum(rows$w * (rows$y - rows$predicted)^2), 0)
  sum(squares) / sum(vapply(splits, function(rows) sum(rows$w), 0))
}

cross_validate <- function(fit, job) {
  request <- job$request
  data <- job$data
  rows <- rows_used(fit, job)
  folds <- request$folds[rows]
  lapply(unique(folds), function(fold) {
    inside <- rows[folds != fold]
    outside <- rows[folds == fold]
    held_out(
      job$fit_on(data[inside, , drop = FALSE], inside), data[outside, , drop = FALSE],
      argument(request$weights, outside), argument(request$offset, outside)
    )
  })
}

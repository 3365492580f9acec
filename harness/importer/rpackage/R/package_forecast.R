# forecast

# The mean error, the mean percentage errors, and the mean absolute scaled error.
handle_accuracy <- function(frame, table) {
  fit_id <- require_fit_id(get_entry_value(frame, "fit"))
  measures <- function(lookup) {
    y <- get_fit(fit_id)$model[[1]]
    errors <- lookup(get_results(fit_id), "residuals")
    percentages <- 100 * errors / y
    scaled_error <- mean(abs(errors)) / mean(abs(y - mean(y)))
    c(mean(errors), mean(percentages), mean(abs(percentages)), scaled_error)
  }
  register_derived_statistics(fit_id, function() list(measures))
}

register_function_hook(
  "forecast", c("accuracy.lm", "accuracy.default"), handle_accuracy, alist(fit = object)
)

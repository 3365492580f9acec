# boot

get_printed_columns.boot <- function(x) {
  list(x$t0, colMeans(x$t, na.rm = TRUE) - x$t0, apply(x$t, 2, sd, na.rm = TRUE))
}

get_printed_columns.bootci <- function(x) {
  lapply(Filter(is.matrix, unclass(x)), function(interval) tail(c(interval), 2))
}

# cv.glm() returns two estimates of the prediction error, but not the folds. If its local variable
# stops holding each row's fold, the values will differ and stay unverified.
handle_cross_validation <- function(frame, result) {
  statement <- session$statement
  fold_fits <- statement$fold_fits
  statement$fold_fits <- NULL
  record_call_result("cv.glm", result["delta"])
  fit_id <- require_fit_id(frame$glmfit)
  folds <- get_local_variable(frame, "s")
  is_squared_error <- is_argument_missing(frame, "cost")
  if (is_squared_error && result$K == nrow(frame$data) && is_gaussian(frame$glmfit)) {
    register_adjusted_loocv(fit_id)
    return(register_candidates(fit_id, "delta", build_mse_candidates("loocv_mse", result$delta[1])))
  }
  if (is_squared_error) {
    candidates <- build_mse_candidates("cv_mse", result$delta[1])
    register_candidates(fit_id, "delta", candidates, list(folds = folds))
  }
  has_all_folds <- length(fold_fits) == max(folds)
  is_pure <- all(analyze_flow(body(frame$cost))$function_names %in% arithmetic_functions)
  if (has_all_folds && is_pure && all(vapply(fold_fits, add_to_batch, NA))) {
    fold_ids <- vapply(fold_fits, function(fit) max(find_fit_ids(fit)), 0)
    register_fold_costs(fit_id, fold_ids, folds, frame$data, frame$cost)
  }
}

register_function_hook("boot", "cv.glm", handle_cross_validation)

# The second estimate subtracts what leaving a row out adds to the MSE over all rows.
register_adjusted_loocv <- function(fit_id) {
  adjusted_mse <- function(lookup) {
    leverages <- lookup(get_results(fit_id), "hat_values")
    errors <- lookup(get_results(fit_id), "residuals") / (1 - leverages)
    mean(errors^2) - mean(leverages * errors^2) / length(errors)
  }
  register_derived_candidates(fit_id, "delta", function() list(new_derived_candidate(adjusted_mse)))
}

# Both estimates for any `cost` function, from the coefficients of each fold's fit.
register_fold_costs <- function(fit_id, fold_ids, folds, data, cost) {
  y <- get_fit(fit_id)$y
  compute_cost <- function(y, predicted) if (anyNA(predicted)) NA else cost(y, predicted)
  estimates <- function(lookup) {
    costs <- vapply(seq_along(fold_ids), function(fold) {
      record <- get_fit_record(fold_ids[fold])
      fit <- replace_coefficients(record$fit, lookup(record$estimates, "coefficients"))
      predicted <- predict(fit, data, type = "response")
      is_held_out <- folds == fold
      mean(is_held_out) *
        c(compute_cost(y[is_held_out], predicted[is_held_out]), compute_cost(y, predicted))
    }, c(0, 0))
    error <- sum(costs[1, ])
    c(error, error + compute_cost(y, lookup(get_results(fit_id), "fitted")) - sum(costs[2, ]))
  }
  register_derived_statistics(fit_id, function() list(estimates))
}

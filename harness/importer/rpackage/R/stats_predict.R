# predict() for "lm" and "glm".

# predict.glm() calls predict.lm(), whose result is then only an intermediate value.
handle_lm_prediction <- function(frame, result) {
  if (inherits(frame$object, "glm")) return()
  handle_prediction(frame, result, frame$interval, frame$level)
}

handle_prediction <- function(frame, result, interval = "none", level = NULL) {
  fit <- frame$object
  fit_id <- find_fit_id(fit)
  if (frame$type == "terms" || !can_register_candidates(fit_id)) return()
  newdata <- if (!is_argument_missing(frame, "newdata")) frame$newdata
  has_newdata <- !is.null(newdata)
  report_ignored_newdata(fit_id, has_newdata)
  table <- as.matrix(if (is.list(result)) result$fit else result)
  errors <- if (is.list(result)) result$se.fit
  has_intervals <- ncol(table) == 3
  if (!nrow(table) || !(has_newdata || has_intervals || length(errors))) return()
  # na.exclude pads the training rows.
  is_kept <- has_newdata | !is.na(table[, 1])
  table <- table[is_kept, , drop = FALSE]
  is_link <- frame$type == "link"
  predicted <- if (is_link) fit$family$linkinv(table[, 1]) else table[, 1]
  errors <- errors[is_kept]
  if (is_link && length(errors)) errors <- errors * abs(fit$family$mu.eta(table[, 1]))

  # This evaluates the script's formula on its data, which need not be a data frame.
  description <- try_or_default(
    describe_new_rows(get_fit_record(fit_id), if (has_newdata) as.data.frame(newdata), nrow(table))
  )
  session$prediction_count <- session$prediction_count + 1
  if (is.null(description)) return()
  rows <- new_record(
    id = session$prediction_count, event = description$event, data = newdata, is_reported = FALSE
  )
  prefix <- if (identical(interval, "prediction")) "prediction" else "mean"
  candidates <- c(
    list(new_candidate("predictions", predicted), new_candidate("prediction_se", errors)),
    if (has_intervals) build_interval_candidates(prefix, table[, 2:3, drop = FALSE])
  )
  case_keys <- list(predict = rows, level = if (has_intervals) level)
  predictions <- register_candidates(fit_id, "predict", candidates, case_keys)
  if (is_link) register_link_predictions(fit_id, newdata, predictions)
  if (length(errors)) register_prediction_intervals(fit_id, predictions)
  if (has_newdata) record_prediction(fit_id, rows, unname(predicted), description$response)
}

register_function_hook("stats", "predict.lm", handle_lm_prediction)
register_function_hook("stats", "predict.glm", handle_prediction)

# Reports the two usual mistakes that make predict() return the training rows.
report_ignored_newdata <- function(fit_id, has_newdata) {
  calls_with_data <- Filter(function(call) "data" %in% names(call), sys.calls())
  has_data <- any(startsWith(vapply(calls_with_data, get_function_name, ""), "predict"))
  cause <- if (!has_newdata && has_data) {
    "it was given `data =`; the argument is `newdata =`"
  } else if (has_newdata && !all(vapply(list_predictor_sources(fit_id), is.name, NA))) {
    "the formula names its data frame; write lm(y ~ x, data = ...)"
  }
  if (is.null(cause)) return()
  message <- paste("predict() returned the training predictions, because", cause)
  report_event("advice", fit = fit_id, message = message)
}

list_predictor_sources <- function(fit_id) {
  record <- get_fit_record(fit_id)
  predictor_names <- all.vars(delete.response(record$fit$terms))
  Filter(function(source) all(all.vars(source) %in% predictor_names), record$column_sources)
}

# Predictions on the link scale. The set `predictions` has them on the response scale.
register_link_predictions <- function(fit_id, newdata, predictions) {
  fit <- get_fit(fit_id)
  links <- function(lookup) {
    # This lookup adds the new rows to the case. The link is not computed from its values, because a
    # probability near 1 has too few digits left.
    if (!is.null(newdata)) lookup(predictions, "predictions")
    predict(replace_coefficients(fit, lookup(get_results(fit_id), "coefficients")), newdata)
  }
  errors <- function(lookup) {
    lookup(predictions, "prediction_se") / abs(fit$family$mu.eta(links(lookup)))
  }
  register_derived_candidates(fit_id, "predict", function() {
    lapply(c(links, errors), new_derived_candidate)
  })
}

# The usual 95% intervals from predictions and their standard errors, computed on the link scale.
register_prediction_intervals <- function(fit_id, predictions) {
  fit <- get_fit(fit_id)
  intervals <- function(lookup) {
    means <- lookup(predictions, "predictions")
    if (anyNA(means)) return(NA)
    family <- get_family(fit)
    links <- family$linkfun(means)
    quantiles <- c(qt(0.975, c(df.residual(fit), Inf)) %o% c(-1, 1))
    errors <- lookup(predictions, "prediction_se") / abs(family$mu.eta(links))
    bounds <- links + errors %o% quantiles
    c(family$linkinv(bounds), if (is.null(fit$family)) exp(cbind(links, bounds)))
  }
  register_derived_statistics(fit_id, function() list(intervals))
}

# The sandbox's versions of the operations in which a classic mistake is made.
#
# Each compares its operands with the samples. On a match it records a finding and, in any variant
# other than "actual", returns the corrected value.

# Records a finding of `kind`, and returns whether the caller must apply the correction.
record_finding <- function(kind, description, ...) {
  if (suspect_state$variant != "actual") return(TRUE)
  suspect_state$new_findings[[kind]] <- list(kind = kind, description = description, ...)
  FALSE
}

is_finite_scalar <- function(x) is.numeric(x) && length(x) == 1 && is.finite(x)

# Records that the statement compares two vectors row by row, as every score does.
record_row_comparison <- function(arguments) {
  lengths <- lengths(Filter(is.atomic, arguments))
  if (length(lengths) > 1 && lengths[1] > 1 && lengths[1] == lengths[2]) {
    suspect_state$compares_rows <- TRUE
  }
}

wrap_scoring_function <- function(actual) {
  force(actual)
  function(...) {
    count_sandbox_call("calls")
    record_row_comparison(list(...))
    actual(...)
  }
}

# Registers the sample whose errors are `first - second`, if its new rows lack the response or the
# script has transformed its predictions back to the scale of the response's column.
register_subtracted_sample <- function(first, second) {
  if (!is.numeric(first) || !is.numeric(second) || length(first) < 2) return()
  for (sample in Filter(function(each) !each$is_training, suspect_state$samples)) {
    for (pair in list(list(first, second), list(second, first))) {
      completed <- complete_sample(sample, as.double(pair[[1]]), as.double(pair[[2]]))
      if (!is.null(completed)) return(register_sample(completed))
    }
  }
}

# Returns `sample` with `observed` and `predicted` if one identifies it and the other is new to it.
complete_sample <- function(sample, observed, predicted) {
  if (length(observed) != length(predicted)) return(NULL)
  response <- sample$fit$terms[[2]]
  lacks_response <- all(is.na(sample$observed)) && is_numerically_equal(predicted, sample$predicted)
  is_rescaled <- is.call(response) && length(all.vars(response)) == 1 &&
    is_numerically_equal(observed, sample$newdata[[all.vars(response)]]) &&
    isTRUE(cor(predicted, sample$predicted, method = "spearman")^2 > 1 - 1e-9)
  if (!lacks_response && !is_rescaled) return(NULL)
  sample[c("observed", "predicted", "is_rescaled")] <- list(observed, predicted, is_rescaled)
  sample
}

describe_wrong_divisor <- function(sample, divisor) {
  row_count <- count_scored_rows(sample)
  expected <- if (has_training_rows(sample)) {
    sprintf("the %d residual degrees of freedom (or the %d rows)",
            as.integer(sample$fit$df.residual), row_count)
  } else {
    sprintf("the %d rows that were scored", row_count)
  }
  sprintf("the sum of squared errors is divided by %.0f, not by %s", divisor, expected)
}

# Returns the divisor to use in place of `divisor`, if `dividend` is a fit's SSE or its terms.
correct_sse_divisor <- function(dividend, divisor) {
  if (!is.double(dividend) || !is_finite_scalar(divisor) || divisor < 2) return(divisor)
  if (!is_numerically_equal(divisor, round(divisor))) return(divisor)
  has_sse <- function(sample) {
    has_training_rows(sample) && is_numerically_equal(sum(dividend), compute_sample_sse(sample))
  }
  samples <- Filter(has_sse, suspect_state$samples)
  if (!length(samples) || round(divisor) %in% unlist(lapply(samples, list_mse_divisors))) {
    return(divisor)
  }
  fit <- samples[[1]]$fit
  # Any other divisor is not a miscount of the degrees of freedom.
  if (divisor > nobs(fit) || divisor < fit$df.residual - fit$rank - 1) return(divisor)
  is_corrected <- record_finding(
    "wrong_divisor", describe_wrong_divisor(samples[[1]], divisor),
    mistaken_values = c(sum(dividend) / divisor, sqrt(sum(dividend) / divisor)),
    is_sample_variance = round(divisor) == nobs(fit) - 1
  )
  if (is_corrected) fit$df.residual else divisor
}

# Returns the sum or mean of the squared errors if `value` is that of the errors, or else NULL.
correct_squared_aggregate <- function(value) {
  if (!is_finite_scalar(value)) return(NULL)
  aggregate <- Find(function(each) each$value == value, suspect_state$aggregates)
  if (is.null(aggregate)) return(NULL)
  squared <- unname(value)^2
  is_corrected <- record_finding(
    "squared_mean",
    sprintf("it squares the %1$s of the errors, in place of taking the %1$s of their squares",
            aggregate$name),
    mistaken_values = c(squared / c(1, aggregate$count), sqrt(squared / aggregate$count))
  )
  if (is_corrected) aggregate$of_squares
}

# Returns the subset of a sample whose errors give `values` under `loss`, or NULL.
match_sample_losses <- function(values, loss) {
  for (sample in suspect_state$samples) {
    losses <- loss(sample$observed - sample$predicted)
    indices <- locate_sample_values(values, losses, !is.na(sample$fitted_indices))
    if (length(indices) == count_scored_rows(sample) && length(indices)) return(sample)
    if (length(indices)) return(c(subset_sample(sample, indices), is_new = TRUE))
  }
}

describe_fitted_rows <- function(sample) {
  sprintf("the model was fitted to %d of the %d test rows",
          sum(!is.na(sample$fitted_indices)), length(sample$fitted_indices))
}

# Returns the linear predictor from a fit without the rows of `sample` if it is to be used.
correct_fitted_rows <- function(sample, is_named_holdout) {
  if (all(is.na(sample$fitted_indices)) || has_training_rows(sample)) return(NULL)
  link <- predict_without_sample(sample)
  if (is.null(link)) return(NULL)
  is_corrected <- record_finding(
    "fitted_test_rows", describe_fitted_rows(sample), is_named_holdout = is_named_holdout,
    correction = "fitted without them"
  )
  if (is_corrected) link
}

# Whether `code` selects the rows outside a training set, as `errors[-train]` does.
excludes_training_rows <- function(code) {
  if (!is.call(code)) return(FALSE)
  is_negation <- length(code) == 2 && is_call_to(code, c("-", "!"))
  (is_negation && any(grepl("train", all.vars(code), ignore.case = TRUE))) ||
    any(vapply(as.list(code)[-1], excludes_training_rows, NA))
}

# Returns the vector that `name`, "mean" or "sum", is to receive in place of `values`.
inspect_aggregated_values <- function(name, values, code) {
  for (power in 2:1) {
    if (power == 2 && any(values < 0, na.rm = TRUE)) next
    loss <- function(errors) abs(errors)^power
    sample <- match_sample_losses(abs(values), loss)
    if (is.null(sample)) next
    if (power == 1) {
      aggregate <- baseenv()[[name]]
      suspect_state$aggregates <- c(utils::tail(suspect_state$aggregates, 50), list(list(
        name = name, value = aggregate(values, na.rm = TRUE), count = sum(!is.na(values)),
        of_squares = aggregate(values^2, na.rm = TRUE)
      )))
    }
    if (is.null(sample$is_new) || any(values < 0, na.rm = TRUE)) break
    sample$is_new <- NULL
    register_sample(sample)
    is_holdout <- excludes_training_rows(code) || is_holdout_name(all.vars(code))
    link <- correct_fitted_rows(sample, is_holdout)
    if (!is.null(link)) values <- loss(sample$observed - family(sample$fit)$linkinv(link))
    break
  }
  values
}

intercept_aggregate <- function(name) {
  aggregate <- baseenv()[[name]]
  function(x, ...) {
    count_sandbox_call("calls")
    if (is.double(x) && length(x) > 1) x <- inspect_aggregated_values(name, x, substitute(x))
    aggregate(x, ...)
  }
}

# Returns the binomial sample whose `field`, "link" or "predicted", has `values`, or NULL.
match_binomial_sample <- function(values, field) {
  if (!is.double(values) || !length(values) || has_few_digits(values)) return(NULL)
  rounded <- signif(values[!is.na(values)], 8)
  Find(function(sample) {
    is_binomial_fit(sample$fit) && sample$fit$family$link != "identity" &&
      all(rounded %in% signif(sample[[field]], 8))
  }, suspect_state$samples)
}

# Returns `values` as probabilities if they are linear predictors and `cutoff` is a probability.
correct_cutoff_scale <- function(values, cutoff) {
  if (!is_finite_scalar(cutoff)) return(values)
  if (!is.null(match_binomial_sample(values, "predicted"))) {
    suspect_state$cutoffs <- c(suspect_state$cutoffs, cutoff)
    return(values)
  }
  sample <- match_binomial_sample(values, "link")
  if (is.null(sample)) return(values)
  family <- sample$fit$family
  # A cut-off such as qlogis(0.6) or median(values) is on the link scale.
  is_probability <- cutoff > 0 && cutoff < 1 &&
    (has_few_digits(cutoff, 2) || is_numerically_equal(cutoff, mean(sample$fit$y)))
  suspect_state$cutoffs <- c(suspect_state$cutoffs, family$linkinv(cutoff))
  is_corrected <- is_probability && record_finding(
    "link_cutoff",
    sprintf(
      "the cut-off %s is applied on the %s scale, where it is a probability of %s",
      format_suspect_values(cutoff), family$link, signif(family$linkinv(cutoff), 3)
    ),
    correction = "with `type = \"response\"`"
  )
  if (!is_corrected) return(values)
  probabilities <- family$linkinv(values)
  # This variant inverts every class, which shows the outputs that depend on the classes even if
  # the correction changes none of them.
  if (suspect_state$variant == "perturbed") ifelse(values > cutoff, 0, 1) else probabilities
}

# round() turns probabilities into classes, with a cut-off of 0.5.
intercept_round <- function(x, digits = 0) {
  record_formatted_values(list(x))
  sample <- if (identical(as.double(digits), 0)) match_binomial_sample(x, "link")
  is_corrected <- !is.null(sample) && record_finding(
    "link_rounding",
    sprintf("predictions on the %s scale are rounded as probabilities", sample$fit$family$link),
    correction = "with `type = \"response\"`"
  )
  round(if (is_corrected) sample$fit$family$linkinv(x) else x, digits)
}

intercept_inequality <- function(name) {
  compare <- baseenv()[[name]]
  function(e1, e2) {
    count_sandbox_call("calls")
    compare(correct_cutoff_scale(e1, e2), correct_cutoff_scale(e2, e1))
  }
}

intercept_fitter <- function(name) {
  function(...) {
    count_sandbox_call("fits")
    call <- sys.call()
    call[[1]] <- getExportedValue("stats", name)
    # model.frame() is called by its qualified name, in an environment that cannot resolve it.
    caller <- list2env(list("::" = `::`, list = list), parent = parent.frame())
    fit <- eval(call, caller)
    fit$call[[1]] <- as.name(name)
    if (is_sample_fit(fit)) register_sample(build_training_sample(fit))
    fit
  }
}

intercept_predict <- function(object, ...) {
  if (!is_sample_fit(object)) return(predict(object, ...))
  arguments <- list(...)
  codes <- as.list(substitute(list(...)))[-1]
  names <- if (is.null(names(arguments))) character(length(arguments)) else names(arguments)
  index <- which(startsWith("newdata", names) & (nzchar(names) | !"newdata" %in% names))[1]
  ignored_index <- Position(is.data.frame, arguments)
  if (is.na(index) && !is.na(ignored_index)) {
    is_corrected <- record_finding(
      "ignored_data",
      sprintf("predict() ignores `%s =` and returns the predictions for the training rows",
              names[ignored_index]),
      correction = "with `newdata =`"
    )
    if (is_corrected) names(arguments)[ignored_index] <- "newdata"
  }
  value <- do.call(predict, c(list(object), arguments))
  if (is.na(index) || !is.data.frame(arguments[[index]])) return(value)
  known <- Find(function(each) identical(each$fit$qr, object$qr), suspect_state$samples)
  sample <- build_prediction_sample(if (is.null(known)) object else known$fit, arguments[[index]])
  if (is.null(sample)) return(value)
  register_sample(sample)
  code <- codes[[index]]
  is_holdout <- excludes_training_rows(code) || is_holdout_name(all.vars(code))
  link <- correct_fitted_rows(sample, is_holdout)
  if (!is.null(link) && is.double(value) && is.null(dim(value))) {
    is_link <- is_numerically_equal(unname(value), sample$link)
    value[] <- if (is_link) link else family(object)$linkinv(link)
  }
  value
}

suspect_interceptors <- c(
  list(
    round = intercept_round,
    predict = intercept_predict,
    predict.lm = intercept_predict,
    predict.glm = intercept_predict,
    "-" = function(e1, e2) {
      if (missing(e2)) return(-e1)
      count_sandbox_call("calls")
      record_row_comparison(list(e1, e2))
      register_subtracted_sample(e1, e2)
      e1 - e2
    },
    "/" = function(e1, e2) {
      count_sandbox_call("calls")
      e1 / correct_sse_divisor(e1, e2)
    },
    "^" = function(e1, e2) {
      count_sandbox_call("calls")
      corrected <- if (is_numerically_equal(e2, 2)) correct_squared_aggregate(e1)
      if (is.null(corrected)) e1^e2 else corrected
    },
    "*" = function(e1, e2) {
      count_sandbox_call("calls")
      corrected <- if (identical(e1, e2)) correct_squared_aggregate(e1)
      if (is.null(corrected)) e1 * e2 else corrected
    },
    table = function(...) {
      record_row_comparison(list(...))
      table(...)
    }
  ),
  lapply(list("==" = `==`, "!=" = `!=`, cor = cor), wrap_scoring_function),
  sapply(c("<", ">", "<=", ">="), intercept_inequality, simplify = FALSE),
  sapply(c("mean", "sum"), intercept_aggregate, simplify = FALSE),
  sapply(c("lm", "glm"), intercept_fitter, simplify = FALSE)
)

# Decides whether an output is suspect, and gives the reason with the right value.

error_statistic_names <- c("MSE", "RMSE", "residual standard error", "residual variance")

# Returns, for each sample, whether `value` is a legitimate value of its statistic `name`.
find_source_samples <- function(value, name, context) {
  vapply(context$statistics, is_value_of_statistic, NA, value = value, name = name)
}

# Whether `finding` is a mistake in `output`, which depends on it. `context` describes the
# statement with its ancestors: the `names` in their code, whether one `compares_rows`, and the
# `statistics` of each sample.
is_finding_applicable <- function(finding, output, context) {
  statistic <- parse_statistic_name(output$label)
  words <- normalize_label(output$label)
  is_error_statistic <- statistic %in% c(error_statistic_names, "SSE")
  is_bare_value <- !is.na(find_equal_value(output$values[1], finding$mistaken_values)) &&
    (!grepl("[a-z]", words) || isTRUE(output$is_identifier) || grepl("error|sigma", words))
  is_arithmetic <- finding$kind %in% c("wrong_divisor", "squared_mean")
  if (is_arithmetic && any(find_source_samples(output$values[1], statistic, context))) return(FALSE)
  switch(finding$kind,
    wrong_divisor = if (finding$is_sample_variance) {
      statistic %in% c("MSE", "RMSE", "residual standard error")
    } else {
      nzchar(statistic) || is_bare_value
    },
    # The squared bias is a legitimate statistic, and a term of the MSE and of the variance.
    squared_mean = !grepl("bias|mean err", words) && !any(c("var", "sd") %in% context$names) &&
      (is_error_statistic || (is_bare_value && !any(grepl("bias", tolower(context$names))))),
    fitted_test_rows = context$compares_rows && !grepl(training_name_pattern, words) &&
      (finding$is_named_holdout || is_holdout_name(words)),
    link_cutoff = !grepl("log odds|link|linear predictor|logit (scale|[<>])", words),
    link_rounding = context$compares_rows,
    ignored_data = TRUE
  )
}

# Returns the reason why `output` is suspect given `findings`, or NULL. `corrected` and `perturbed`
# are the values in those variants, or NULL if the statement failed in them.
explain_findings <- function(findings, output, corrected, perturbed, context) {
  is_unchanged <- function(values) {
    is.null(values) || isTRUE(all.equal(output$values, values, tolerance = 1e-9))
  }
  if (is_unchanged(corrected) && is_unchanged(perturbed)) return(NULL)
  findings <- Filter(function(each) is_finding_applicable(each, output, context), findings)
  if (!length(findings) || is.null(corrected)) return(NULL)
  get_field <- function(name) unique(unlist(lapply(findings, `[[`, name)))
  sprintf(
    "%s; %s %s %s%s", paste(get_field("description"), collapse = ", and "),
    paste(c(get_field("correction"), "the right"), collapse = ", "),
    if (length(corrected) > 1) "values are" else "value is", format_suspect_values(corrected),
    if (is_unchanged(corrected)) ", which is the same on these rows" else ""
  )
}

# Returns a reason if `value`, printed as `statistic`, is an SSE over a wrong whole number.
explain_wrong_divisor <- function(value, statistic, sample) {
  if (!statistic %in% setdiff(error_statistic_names, "residual variance")) return(NULL)
  sse <- compute_sample_sse(sample)
  power <- if (statistic == "MSE") 1 else 2
  divisor <- sse / value^power
  if (!is.finite(divisor) || has_few_digits(sse) || divisor < 1.5 || divisor > 1e7) return(NULL)
  if (abs(divisor - round(divisor)) > 1e-11 * divisor) return(NULL)
  sprintf(
    "%s; the right value is %s", describe_wrong_divisor(sample, divisor),
    format_suspect_values((sse / list_mse_divisors(sample)[1])^(1 / power))
  )
}

# Returns a reason if `value`, printed as `statistic`, is another of `statistics`.
explain_wrong_name <- function(value, statistic, statistics, decimals) {
  is_rate <- statistic %in% c("accuracy", "error rate")
  if (!length(statistics[[statistic]]) || (has_few_digits(value) && !is_rate)) return(NULL)
  # "Slope" may head any statistic of the slope, so it is only compared with the intercept.
  term_names <- c("slope", "intercept")
  for (name in if (statistic %in% term_names) term_names else names(statistics)) {
    index <- find_equal_value(value, statistics[[name]])
    if (is.na(index)) next
    expected <- statistics[[statistic]]
    term <- names(statistics[[name]])[index]
    is_paired <- all(c(name, statistic) %in% error_statistic_names) || !is.null(term)
    if (is_paired || (is.null(names(expected)) && statistic != "slope")) {
      expected <- expected[if (is_paired && index <= length(expected)) index else 1]
    }
    # The printed digits are those of the named statistic too.
    if (length(decimals) && any(round(expected, decimals) == round(value, decimals))) return(NULL)
    return(sprintf(
      "the value printed as the %s is the %s%s; the %s is %s", statistic, name,
      if (is.null(term)) "" else paste(" of", term), statistic, format_suspect_values(expected)
    ))
  }
}

# Returns a reason if a score of `sample`, which has fitted rows, is printed as a test score.
explain_training_score <- function(statistic, sample) {
  unfitted_indices <- which(is.na(sample$fitted_indices))
  if (length(unfitted_indices)) {
    right_sample <- subset_sample(sample, unfitted_indices)
    source <- sprintf("on the other %d rows", length(unfitted_indices))
  } else {
    right_sample <- Find(function(each) {
      identical(each$fit$qr, sample$fit$qr) && all(is.na(each$fitted_indices))
    }, suspect_state$samples)
    source <- "on the rows that were not fitted"
  }
  if (is.null(right_sample) && !inherits(sample$fit, "glm")) {
    right_sample <- build_training_sample(sample$fit)
    leverages <- hatvalues(sample$fit)[names(sample$fit$residuals)]
    right_sample$predicted <- right_sample$observed - unname(sample$fit$residuals) / (1 - leverages)
    source <- "by leave-one-out cross-validation"
  }
  expected <- if (!is.null(right_sample)) compute_sample_scores(right_sample)[[statistic]]
  paste0(describe_fitted_rows(sample), "; ", if (is.null(expected)) {
    sprintf("this is the training %s, and a test %s needs other rows", statistic, statistic)
  } else {
    sprintf("%s, the %s is %s", source, statistic, format_suspect_values(expected[1]))
  })
}

# Returns the reason why `output` is not the statistic that its label names, or NULL.
explain_label <- function(output, context) {
  statistic <- parse_statistic_name(output$label)
  if (!nzchar(statistic) || length(output$values) > 20) return(NULL)
  samples <- suspect_state$samples
  statistics <- context$statistics
  for (value in output$values[is.finite(output$values)]) {
    # A rate may be printed as a percentage.
    if (statistic %in% c("accuracy", "error rate") && value > 1) value <- value / 100
    is_source <- find_source_samples(value, statistic, context)
    reasons <- if (any(is_source)) {
      is_fitted <- vapply(samples[is_source], function(each) !all(is.na(each$fitted_indices)), NA)
      is_score <- statistic %in% c("MSE", "RMSE", "MAE", "accuracy", "error rate")
      if (is_score && all(is_fitted) && is_holdout_name(output$label)) {
        explain_training_score(statistic, samples[is_source][[1]])
      }
    } else {
      c(
        lapply(statistics, explain_wrong_name, value = value, statistic = statistic,
               decimals = output$decimals),
        lapply(samples, explain_wrong_divisor, value = value, statistic = statistic)
      )
    }
    if (length(unlist(reasons))) return(unlist(reasons)[[1]])
  }
}

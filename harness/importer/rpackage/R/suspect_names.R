# The names under which scripts print statistics, and the values that each name may stand for.

# A specific pattern precedes any general one that matches a part of the same name.
statistic_name_patterns <- c(
  "adjusted R-squared" = paste0(
    "adj(usted)? ?r ?(2|sq(uared?)?)|r ?(2|sq(uared?)?) ?adj(usted)?|",
    "adj(usted)? coefficient of determination"
  ),
  "R-squared" = "r ?(2|sq(uared?)?)|coefficient of determination",
  "RMSE" = "rmsp?e|root mean squared? (prediction )?error|root mse",
  "MSE" = "msp?e|mean squared? (prediction )?error|(residual|error) mean square",
  "MAE" = "mae|mean absolute error",
  "SSE" = "sse|rss|(residual|error) sum of squares|sum of squared (errors|residuals)",
  "residual standard error" = "rse|residual (standard|std) (error|deviation)|residual s[ed]",
  "residual variance" = "(residual|error) variance|sigma ?(2|sq(uared)?)",
  "AIC" = "aic",
  "BIC" = "bic",
  "log-likelihood" = "log ?lik(elihood)?",
  "null deviance" = "null deviance",
  "residual deviance" = "resid(ual)? deviance",
  "F statistic" = "f (stat(istic)?|value)",
  "error rate" = "(mis)?classification error( rate)?|(error|misclassification) rate",
  "accuracy" = "accuracy",
  "standard error" = "(standard|std) err(or)?s?|se",
  "t or z value" = "[tz] (stat(istic)?|value)s?",
  "p-value" = "p ?val(ue)?s?",
  "odds ratio" = "odds ratios?",
  "slope" = "slope",
  "intercept" = "intercept"
)
holdout_name_pattern <- paste0(
  "\\b([xyd]|df|data)?(test(ing)?|hold ?out|held ?out|valid(ation)?|out of sample|unseen|oos|cv)",
  "(data|set|df|[xy])?[0-9]*\\b"
)
# These uses of the same words do not describe rows.
non_holdout_name_pattern <- paste0(
  "\\b([ftz]|wald|anova|ratio|squared?|hypothesis|pre|post) test\\b|",
  "\\b(test|validation) (of|for|that|scores?|statistic)\\b"
)
training_name_pattern <- "train|in sample|resubst|apparent"
# A label with one of these describes a function of the statistic, or another statistic.
transformed_name_pattern <- paste0(
  "\\b(sqrt|root|squared?|log|ln|exp|diff\\w*|delta|change|ratio|times|minus|per|sum|total|not|",
  "[tzpf]|pr|prob|sd|vs|versus|than|from|without|null|pseudo|mcfadden\\w*|bias|gain|drop|",
  "increase|decrease)\\b|[*/^+\u221a]| - \\w+$|1 ?-"
)

# Returns `label` as lower-case words, whether it is prose or an identifier.
normalize_label <- function(label) {
  label[is.na(label) | !validUTF8(label)] <- ""
  label <- gsub("\u00b2", "^2", gsub("([a-z])([A-Z])", "\\1 \\2", label))
  label <- gsub("(^|[^a-z])(r|sigma) ?\\^2", "\\1\\2 2", tolower(label))
  label <- gsub("[^a-z0-9*/^+\u221a-]+", " ", label)
  trimws(gsub("([a-z])-([a-z])", "\\1 \\2", label))
}

# Returns the one statistic that `label` names, or "" if it names none or several.
parse_statistic_name <- function(label) {
  text <- normalize_label(label)
  found <- character()
  for (name in names(statistic_name_patterns)) {
    pattern <- paste0("\\b(", statistic_name_patterns[[name]], ")[0-9]*\\b")
    if (grepl(pattern, text, perl = TRUE)) found <- c(found, name)
    text <- gsub(pattern, "", text, perl = TRUE)
  }
  # "p-value of the slope" names a p-value.
  if (length(found) > 1) found <- setdiff(found, c("slope", "intercept"))
  if (length(found) == 1 && !grepl(transformed_name_pattern, text, perl = TRUE)) found else ""
}

is_holdout_name <- function(text) {
  text <- gsub(non_holdout_name_pattern, "", normalize_label(text))
  any(grepl(holdout_name_pattern, text)) && !any(grepl(training_name_pattern, text))
}

# Returns the prediction errors of `sample` by name. Each has all of its legitimate values.
compute_sample_scores <- function(sample) {
  errors <- sample$observed - sample$predicted
  if (all(is.na(errors))) return(list())
  sse <- compute_sample_sse(sample)
  mse <- unique(c(mean(errors^2, na.rm = TRUE), sse / list_mse_divisors(sample)))
  scores <- list(MSE = mse, RMSE = sqrt(mse), MAE = mean(abs(errors), na.rm = TRUE), SSE = sse)
  # The mean of a fit's own residuals is rounding error.
  if (!has_training_rows(sample)) scores[["mean error"]] <- c(1, -1) * mean(errors, na.rm = TRUE)
  if (is_binomial_fit(sample$fit) && length(suspect_state$cutoffs)) {
    scores$accuracy <- vapply(unique(suspect_state$cutoffs), function(cutoff) {
      mean((sample$predicted > cutoff) == sample$observed, na.rm = TRUE)
    }, 0)
    scores[["error rate"]] <- 1 - scores$accuracy
  }
  scores
}

# Returns the statistics of `fit` by name. Those by coefficient are named vectors.
compute_named_statistics <- function(fit) {
  is_glm <- inherits(fit, "glm")
  fit_summary <- if (is_glm) summary(fit) else summary.lm(fit)
  table <- fit_summary$coefficients
  get_column <- function(index) setNames(table[, index], rownames(table))
  variance <- deviance(fit) / c(fit$df.residual, nobs(fit))
  statistics <- list(
    coefficient = get_column(1), "standard error" = get_column(2),
    "t or z value" = get_column(3), "p-value" = get_column(4),
    "residual standard error" = sqrt(variance), "residual variance" = variance,
    AIC = AIC(fit), BIC = BIC(fit), "log-likelihood" = c(logLik(fit)),
    "residual deviance" = deviance(fit), "null deviance" = fit$null.deviance,
    "R-squared" = fit_summary$r.squared, "adjusted R-squared" = fit_summary$adj.r.squared,
    "F statistic" = unname(fit_summary$fstatistic[1])
  )
  is_intercept <- rownames(table) == "(Intercept)"
  statistics$intercept <- unname(table[is_intercept, 1])
  statistics$slope <- unname(table[!is_intercept, 1])
  if (!is_glm) statistics$correlation <- c(1, -1) * sqrt(fit_summary$r.squared)
  if (is_binomial_fit(fit)) statistics[["odds ratio"]] <- exp(get_column(1))
  statistics
}

# Returns the scores of `sample`, followed by its fit's statistics if it is the training set.
compute_sample_statistics <- function(sample) {
  is_whole_fit <- sample$is_training && is.null(sample$is_subset)
  c(compute_sample_scores(sample), if (is_whole_fit) compute_named_statistics(sample$fit))
}

# Returns the index of `value` in `candidates`, or NA.
find_equal_value <- function(value, candidates) {
  which(abs(value - candidates) <= 1e-10 * abs(value))[1]
}

# Whether `value` is a legitimate value of the statistic `name` among `statistics`.
is_value_of_statistic <- function(value, name, statistics) {
  # "Standard error" is also the usual short name of the residual standard error.
  names <- c(name, if (name == "standard error") "residual standard error")
  !is.na(find_equal_value(value, unlist(statistics[names])))
}

format_suspect_values <- function(values) {
  text <- paste(as.character(signif(utils::head(values, 6), 6)), collapse = ", ")
  if (length(values) > 6) paste0(text, ", ...") else text
}

# anova(): the sequential tests of one model, and comparisons of several.

# Registers a `table` with a row for each term. `prefix` starts the names of the statistics.
register_term_tests <- function(fit_id, prefix, table) {
  # An indented row is a part of a term.
  is_term <- !trimws(rownames(table)) %in% c("Residuals", "NULL") & !grepl("^ ", rownames(table))
  terms <- table[is_term, , drop = FALSE]
  squares <- get_column(terms, "^Sum Sq")
  deviances <- get_column(terms, "^Deviance|^LR Chisq")
  build_candidate <- function(suffix, ...) new_candidate(paste0(prefix, suffix), ...)
  register_candidates(fit_id, "anova", list(
    build_candidate("_ss", squares),
    build_candidate("_ss", squares, NULL, get_column(terms, "^Mean Sq"), "table"),
    build_candidate("_deviance", deviances),
    build_candidate("_deviance", deviances, NULL, get_column(terms, "^Resid. Dev"), "table"),
    build_candidate("_f", get_column(terms, "^F")),
    build_candidate("_p", get_column(terms, "^Pr"))
  ))
}

handle_anova <- function(frame, table) {
  models <- Filter(is_model, c(list(get_entry_value(frame, "fit")), eval(quote(list(...)), frame)))
  dispersion <- get_entry_value(frame, "dispersion")
  fit_ids <- vapply(models, require_fit_id, 0, USE.NAMES = FALSE)
  if (length(models) > 1) {
    register_model_comparisons(fit_ids, table, dispersion)
  } else if (length(models) && inherits(models[[1]], "glm")) {
    register_glm_term_tests(fit_ids, table, dispersion)
  } else if (length(models)) {
    register_term_tests(fit_ids, "anova", table)
  }
}

register_function_hook("stats", "anova.lm", handle_anova, alist(fit = object))
register_function_hook(
  "stats", "anova.glm", handle_anova, alist(fit = object, dispersion = dispersion)
)

# A case tests with chi-squared if the dispersion is fixed, and otherwise with F. Any other test is
# derived.
register_glm_term_tests <- function(fit_id, table, dispersion) {
  has_f <- "F" %in% names(table)
  is_standard <- is.null(dispersion) && has_fixed_dispersion(get_fit(fit_id)) != has_f
  is_kept <- is_standard | !grepl("^F|^Pr", names(table))
  tests <- register_term_tests(fit_id, "anova", table[is_kept])
  if (is_standard) return()
  reductions <- function(lookup) lookup(tests, "anova_deviance")
  dispersion <- build_dispersion_formula(dispersion, fit_id)
  register_scaled_tests(fit_id, reductions, table$Df[-1], dispersion)
}

register_model_comparisons <- function(fit_ids, table, dispersion) {
  df <- vapply(fit_ids, function(id) df.residual(get_fit(id)), 0)
  # anova.negbin() sorts its models by size.
  if (inherits(get_fit(fit_ids[1]), "negbin")) {
    fit_ids <- fit_ids[order(-df)]
    df <- sort(df, decreasing = TRUE)
  }
  largest_id <- fit_ids[which.min(df)]
  if (!is.null(dispersion)) dispersion <- build_dispersion_formula(dispersion, largest_id)
  register_derived_statistics(largest_id, function() {
    c(build_model_comparisons(fit_ids, dispersion), build_likelihood_ratio_tests(fit_ids))
  })

  # A case compares two models with F, unless the dispersion is fixed.
  get_values <- function(pattern) as.double(table[[grep(pattern, names(table))[1]]])
  uses_f <- !has_fixed_dispersion(get_fit(largest_id))
  if (!is.null(dispersion) || uses_f != "F" %in% names(table)) return()
  statistics <- if (uses_f) get_values("^F$") else abs(get_values("^Sum of Sq|^Deviance|^LR"))
  for (row in seq_along(fit_ids)[-1]) {
    pair <- fit_ids[row - 1:0][order(df[row - 1:0])]
    # Each row uses the largest model's variance, so only a row with that model compares two.
    if (min(df[row - 1:0]) > min(df) || !is_nested_fit(pair[1], pair[2])) next
    register_nested_test(pair[1], pair[2], statistics[row], get_values("^Pr")[row])
  }
}

register_nested_test <- function(larger_id, smaller_id, statistic, p_value) {
  candidates <- list(
    new_candidate("nested_statistic", statistic), new_candidate("nested_p_value", p_value)
  )
  register_candidates(larger_id, "anova", candidates, list(versus = smaller_id))
}

# Whether the smaller model is nested in the larger, on the same rows of one data frame.
is_nested_fit <- function(larger_id, smaller_id) {
  records <- lapply(c(larger_id, smaller_id), get_fit_record)
  if (!identical(records[[1]]$row_selection, records[[2]]$row_selection)) return(FALSE)
  # A fit with `model = FALSE` needs its data, which may have changed.
  ranks <- try_or_default({
    designs <- lapply(records, function(record) model.matrix(record$fit))
    vapply(c(designs, list(do.call(cbind, designs))), function(x) qr(x)$rank, 0)
  })
  !is.null(ranks) && ranks[1] > ranks[2] && ranks[1] == ranks[3]
}

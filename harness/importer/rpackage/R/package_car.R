# car

extract_pieces.outlierTest <- function(x, keyword) extract_fields(x, c("rstudent", "p", "bonf.p"))

handle_type_anova <- function(frame, table) {
  fit_id <- require_fit_id(frame$mod)
  # Any other table has Wald tests, which are derived from a covariance matrix.
  if (!any(c("Sum Sq", "LR Chisq") %in% names(table))) return()
  prefix <- if (any(grepl("Type III", attr(table, "heading")))) "type3" else "type2"
  if (inherits(frame$mod, "glm") && "Sum Sq" %in% names(table)) {
    register_glm_f_tests(fit_id, prefix, table)
  } else {
    register_term_tests(fit_id, prefix, table)
  }
}

register_function_hook("car", "Anova", handle_type_anova)

# Anova(test = "F") labels the reductions in deviance "Sum Sq". Its last row has their divisor.
register_glm_f_tests <- function(fit_id, prefix, table) {
  last_row <- nrow(table)
  statistic <- paste0(prefix, "_deviance")
  scaled <- get_column(table[-last_row, ], "^Sum Sq") / summary(get_fit(fit_id))$dispersion
  tests <- register_candidates(fit_id, "anova", list(new_candidate(statistic, scaled)))
  reductions <- function(lookup) {
    lookup(tests, statistic) * lookup(get_results(fit_id), "dispersion")
  }
  dispersion <- build_dispersion_formula(table[last_row, "Sum Sq"] / table$Df[last_row], fit_id)
  register_scaled_tests(fit_id, reductions, table$Df[-last_row], dispersion)
}

handle_car_vif <- function(frame, result) {
  fit_id <- require_fit_id(frame$mod)
  # With `type = "predictor"`, the result is a data frame of other values.
  if (!is.numeric(result)) return()
  factors <- if (is.matrix(result)) result[, 1] else result
  scaled <- if (is.matrix(result)) new_candidate("vif", factors, NULL, result[, 3], "table")
  register_candidates(fit_id, "vif", list(new_candidate("vif", factors), scaled))
}

register_function_hook("car", "vif", handle_car_vif)

handle_hccm <- function(frame, covariance) {
  fit_id <- require_fit_id(frame$model)
  register_robust_covariance(fit_id, covariance, list(type = toupper(frame$type)))
}

register_function_hook("car", "hccm.lm", handle_hccm)

# The result has the hypothesis only as text.
handle_linear_hypothesis <- function(frame, table) {
  fit_id <- require_fit_id(frame$model)
  coefficients <- get_local_variable(frame, "b")
  contrasts <- get_local_variable(frame, "L")
  record_hypothesis(names(coefficients), contrasts, frame$rhs)
  covariances <- list_reachable_covariances(fit_id)
  register_derived_statistics(fit_id, function() {
    covariance <- require_covariance(covariances, coefficients, get_local_variable(frame, "V"))
    build_wald_test(covariance, contrasts, frame$rhs)
  })
}

register_function_hook("car", "linearHypothesis.default", handle_linear_hypothesis)

handle_delta_method <- function(frame, table) {
  coefficients <- get_entry_value(frame, "coefficients")
  matrix <- get_entry_value(frame, "matrix")
  covariance <- require_covariance(list_reachable_covariances(), coefficients, matrix)
  rename_intercept <- function(text) gsub("(Intercept)", "Intercept", text, fixed = TRUE)
  register_derived_statistics(covariance$fit_id, function() {
    parameter_names <- rename_intercept(names(coefficients))
    derivative <- deriv(str2lang(rename_intercept(get_entry_value(frame, "text"))), parameter_names)
    evaluate <- function(lookup) {
      parameters <- setNames(lookup_estimable(lookup, covariance$fit_id), parameter_names)
      eval(derivative, as.list(parameters))
    }
    errors <- function(lookup) {
      compute_delta_errors(attr(evaluate(lookup), "gradient"), covariance$formula(lookup))
    }
    estimate <- function(lookup) c(evaluate(lookup))
    build_inferences(estimate, errors, Inf, frame$level, 1, null_values = sum(frame$rhs))
  })
}

register_function_hook(
  "car", "deltaMethod.default", handle_delta_method,
  alist(coefficients = object, text = g., matrix = vcov.)
)

handle_variance_score_test <- function(frame, test) {
  fit_id <- require_fit_id(frame$model)
  uses_fitted <- is_argument_missing(frame, "var.formula")
  columns <- function(lookup) {
    if (uses_fitted) return(lookup(get_results(fit_id), "fitted"))
    model.matrix(get_local_variable(frame, "mod"))
  }
  register_variance_tests(fit_id, columns, test$Df)
}

register_function_hook("car", "ncvTest.lm", handle_variance_score_test)

# qqPlot() returns the indices of the rows with the largest studentized residuals.
handle_quantile_plot <- function(frame, rows) {
  fit_id <- require_fit_id(get_entry_value(frame, "fit"))
  omitted <- get_fit(fit_id)$na.action
  extreme_rows <- function(lookup) {
    sizes <- abs(lookup(get_results(fit_id), "studentized_residuals"))
    largest <- head(order(-sizes, na.last = NA), length(rows))
    row_numbers <- setdiff(seq_len(length(sizes) + length(omitted)), omitted)
    if (length(largest)) sort(row_numbers[largest]) else NA * rows
  }
  register_derived_statistics(fit_id, function() list(extreme_rows))
}

register_function_hook("car", "qqPlot.lm", handle_quantile_plot, alist(fit = x))

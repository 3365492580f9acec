# lmtest. Its tests take a fit or a formula as the argument `formula`.

max_durbin_watson_rows <- 2000

# lrtest() and waldtest() also accept formulas and term names, from which they fit the models.
get_compared_models <- function(frame) get_local_variable(frame, "objects")

handle_likelihood_ratio_test <- function(frame, table) {
  fit_ids <- vapply(get_compared_models(frame), require_fit_id, 0)
  register_derived_statistics(fit_ids[1], function() build_likelihood_ratio_tests(fit_ids))
}

register_function_hook("lmtest", "lrtest.default", handle_likelihood_ratio_test)

# waldtest() does not keep its covariance matrix, so each one of the larger model is tried.
handle_wald_test <- function(frame, table) {
  models <- get_compared_models(frame)
  if (!all(vapply(models, is_model, NA))) return()
  lapply(seq_along(models)[-1], function(row) {
    pair <- models[row - 1:0]
    pair <- pair[order(vapply(pair, df.residual, 0))]
    fit_id <- find_fit_id(pair[[1]])
    if (!has_case(fit_id)) return()
    larger_names <- names(na.omit(coef(pair[[1]])))
    is_tested <- !larger_names %in% names(na.omit(coef(pair[[2]])))
    contrasts <- diag(length(larger_names))[is_tested, , drop = FALSE]
    record_hypothesis(larger_names, contrasts, 0)
    covariances <- list_reachable_covariances(fit_id)
    register_derived_statistics(fit_id, function() {
      do.call(c, lapply(covariances, build_wald_test, contrasts))
    })
  })
}

register_function_hook("lmtest", "waldtest.default", handle_wald_test)

handle_breusch_pagan_test <- function(frame, test) {
  fit_id <- require_fit_id(frame$formula)
  if (is.null(frame$varformula) && frame$studentize) {
    register_candidates(fit_id, "test", list(
      new_candidate("breusch_pagan", test$statistic), new_candidate("breusch_pagan_p", test$p.value)
    ))
  } else {
    register_variance_tests(fit_id, function(lookup) get_local_variable(frame, "Z"), test$parameter)
  }
}

register_function_hook("lmtest", "bptest", handle_breusch_pagan_test)

# The F and score tests of more columns. `build_columns(value)` returns them, where
# `value(statistic)` returns one of the fit's statistics.
register_added_column_tests <- function(fit_id, build_columns) {
  fit <- get_fit(fit_id)
  tests <- function(lookup) {
    errors <- lookup(get_results(fit_id), "residuals")
    columns <- build_columns(bind_lookup(lookup, get_results(fit_id)))
    if (anyNA(c(errors, columns))) return(NA)
    reduction <- sum(qr.fitted(qr(cbind(model.matrix(fit), columns)), errors)^2)
    df <- ncol(columns)
    df_residual <- df.residual(fit) - df
    f <- reduction / df / ((sum(errors^2) - reduction) / df_residual)
    score <- length(errors) * reduction / sum(errors^2)
    c(f, pf(f, df, df_residual, lower.tail = FALSE), score, pchisq(score, df, lower.tail = FALSE))
  }
  register_derived_statistics(fit_id, function() list(tests))
}

# Ramsey's test adds powers of the fitted values, or of the regressors.
handle_reset_test <- function(frame, test) {
  register_added_column_tests(require_fit_id(frame$formula), function(value) {
    if (frame$type == "fitted") return(outer(value("fitted"), frame$power, "^"))
    as.matrix(get_local_variable(frame, "Z"))
  })
}

register_function_hook("lmtest", "resettest", handle_reset_test)

# The Breusch-Godfrey test adds lagged residuals.
handle_breusch_godfrey_test <- function(frame, test) {
  register_added_column_tests(require_fit_id(frame$formula), function(value) {
    errors <- value("residuals")
    vapply(seq_len(test$parameter[1]), function(lag) head(c(numeric(lag), errors), -lag), errors)
  })
}

register_function_hook("lmtest", "bgtest", handle_breusch_godfrey_test)

handle_durbin_watson_test <- function(frame, test) {
  fit_id <- require_fit_id(frame$formula)
  tests <- register_candidates(fit_id, "test", list(new_candidate("durbin_watson", test$statistic)))
  fit <- get_fit(fit_id)
  if (nobs(fit) > max_durbin_watson_rows) return()
  register_derived_statistics(fit_id, function() list(build_durbin_watson_p_values(fit, tests)))
}

register_function_hook("lmtest", "dwtest", handle_durbin_watson_test)

# The statistic is a ratio of quadratic forms in the errors. Its distribution follows from their
# eigenvalues: exactly by Imhof's (1961) integral, or approximately from its mean and variance.
build_durbin_watson_p_values <- function(fit, tests) {
  basis <- qr.Q(fit$qr, complete = TRUE)[, -seq_len(fit$rank), drop = FALSE]
  eigenvalues <- eigen(crossprod(diff(basis)), symmetric = TRUE, only.values = TRUE)$values
  deviation <- sqrt(2 * mean((eigenvalues - mean(eigenvalues))^2) / (length(eigenvalues) + 2))
  function(lookup) {
    statistic <- lookup(tests, "durbin_watson")
    if (is.na(statistic)) return(NA)
    integrand <- function(u) {
      terms <- u %o% (eigenvalues - statistic)
      sin(rowSums(atan(terms)) / 2) / u / exp(rowSums(log1p(terms^2)) / 4)
    }
    exact <- 0.5 + c(-1, 1) * integrate(integrand, 0, Inf, rel.tol = 1e-12)$value / pi
    one_sided <- c(exact, pnorm(c(-1, 1) * (statistic - mean(eigenvalues)) / deviation))
    c(one_sided, 2 * one_sided)
  }
}

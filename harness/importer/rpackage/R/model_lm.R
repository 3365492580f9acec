# Class "lm": its capture, its description and its statistics. The generics here are those that a
# subclass such as "glm" overrides.

is_model.lm <- function(x) TRUE

get_fit_signature.lm <- function(fit) {
  fit <- unclass(fit)
  list(
    coefficients = fit[["coefficients"]], residuals = fit[["residuals"]],
    weights = fit[["weights"]], response = fit[["terms"]][[2]], family = fit[["family"]]$family
  )
}

get_unsupported_reason.mlm <- function(fit) "it has several responses"

get_batch_cost.lm <- function(fit) {
  is_complete <- !is.null(fit$model) && !is.null(fit$qr)
  if (is_complete && is.null(get_unsupported_reason(fit))) 1 else NA
}

# The kind of model, as a case file names it.
get_model_kind <- function(fit) UseMethod("get_model_kind")

get_model_kind.lm <- function(fit) "lm"

# The statistic that the fit minimizes.
get_loss_statistic <- function(fit) UseMethod("get_loss_statistic")

get_loss_statistic.lm <- function(fit) "sse"

# The statistic that scales the covariance matrix.
get_variance_statistic <- function(fit) UseMethod("get_variance_statistic")

get_variance_statistic.lm <- function(fit) "residual_mse"

has_fixed_dispersion <- function(fit) UseMethod("has_fixed_dispersion")

has_fixed_dispersion.lm <- function(fit) FALSE

# The `family` of the case, as R code.
describe_family <- function(fit) UseMethod("describe_family")

describe_family.lm <- function(fit) NULL

# Whether the fitter took the iterations that it takes by default, and so stopped at the same point.
has_default_iterations <- function(fit) UseMethod("has_default_iterations")

has_default_iterations.lm <- function(fit) TRUE

# The `y` and `weights` of the rows that were fitted. Either may be NULL.
get_training_values <- function(fit) UseMethod("get_training_values")

get_training_values.lm <- function(fit) list(y = fit$model[[1]], weights = fit$weights)

get_family <- function(fit) if (is.null(fit$family)) gaussian() else fit$family

is_gaussian <- function(fit) {
  is.null(fit$family) || (fit$family$family == "gaussian" && fit$family$link == "identity")
}

get_prior_weights <- function(fit) {
  if (is.null(weights(fit))) rep(1, length(fit$residuals)) else weights(fit)
}

# With na.exclude, accessors would pad their results to the length of the data.
drop_na_action <- function(fit) {
  if (!is.null(.subset2(fit, "na.action"))) fit$na.action <- NULL
  fit
}

# For each column that is not aliased, in the order of the fit's QR, the index of its term.
get_effect_terms <- function(fit) fit$assign[fit$qr$pivot[seq_len(fit$rank)]]

# Capture ----

# The hook for lm(), and for any fitter that returns a subclass of "lm".
capture_lm <- function(frame, fit) {
  if (!inherits(fit, "lm")) return()
  # aov() always passes this argument.
  aov_frame <- if (!is.null(fit$call$singular.ok)) find_aov_frame()
  is_aov <- !is.null(aov_frame)
  if (is_aov && has_error_strata(aov_frame)) return()
  call <- if (is_aov) get_aov_call(aov_frame) else fit$call
  if (!is.name(call[[1]]) && !is_call_to(call[[1]], "::")) {
    call[[1]] <- as.name(if (is_aov) "aov" else sub("negbin", "glm.nb", class(fit)[1]))
  }
  model_frame <- session$last_model_frame
  if (!is.null(fit$model) && !identical(fit$model, model_frame$model)) {
    model_frame <- get_reused_model_frame(fit)
    fit <- drop_na_action(fit)
  }
  start <- if (!is.null(call$start)) frame$start
  enclosing <- find_enclosing_function(if (is_aov) aov_frame else frame)
  capture_fit(
    fit, call, enclosing, function() describe_lm(fit, model_frame, start),
    model_matrix = get_local_variable(frame, if (inherits(fit, "glm")) "X" else "x")
  )
}

register_fitters("lm")
register_function_hook("stats", "lm", capture_lm)

describe_lm <- function(fit, model_frame, start = NULL) {
  results <- describe_results(fit)
  describe_formula_fit(fit, model_frame, list(
    kind = get_model_kind(fit), family = describe_family(fit), tol = fit$qr$tol, start = start,
    has_default_steps = has_default_iterations(fit),
    coefficient_names = names(results$coefficients), results = results
  ))
}

# The statistics with which Python confirms that the case reproduces the script's fit.
describe_results <- function(fit) UseMethod("describe_results")

describe_results.lm <- function(fit) {
  # The case's formula puts main effects before interactions, even after terms(keep.order = TRUE).
  term_orders <- c(0, attr(fit$terms, "order"))[fit$assign + 1]
  list(
    n = nobs(fit), df_residual = df.residual(fit), sse = deviance(fit),
    residual_mse = deviance(fit) / df.residual(fit),
    r_squared = if (!is.null(fit$qr)) summary.lm(fit)$r.squared, aic = AIC(fit),
    coefficients = fit$coefficients[order(term_orders)]
  )
}

# Printing ----

extract_pieces.lm <- function(x, keyword) extract_fields(x, "coefficients")

extract_pieces.mlm <- extract_pieces.lm

extract_pieces.summary.lm <- function(x, keyword) {
  f <- x$fstatistic
  c(
    extract_fields(x, c("coefficients", "sigma", "correlation")),
    build_pieces(quantile(x$residuals), "residuals"), build_pieces(x$df[2], "df.residual"),
    if (!is.null(f)) extract_fields(x, c("r.squared", "adj.r.squared")),
    if (!is.null(f)) build_pieces(c(f[1], compute_f_p_value(f)), "fstatistic")
  )
}

# `f` has the statistic and its two degrees of freedom.
compute_f_p_value <- function(f) if (!is.null(f)) pf(f[1], f[2], f[3], lower.tail = FALSE)

# Statistics, in groups of increasing cost ----

coefficient_keywords <- c("coef", "coefficients", "coeftest", "tidy")
residual_keywords <- c("resid", "residuals")

register_fit_candidates.lm <- function(fit, record) {
  # A script may compute the usual interval by hand.
  register_candidates(
    record$id, "", function() build_interval_candidates("conf", confint.lm(fit)), list(level = 0.95)
  )
  register_linear_candidates(fit, record)
}

register_linear_candidates <- function(fit, record) {
  fit <- drop_na_action(fit)
  record$results <- record$estimates <- register_candidates(record$id, "", function() {
    build_linear_candidates(fit)
  })
  register_derived_candidates(record$id, "", function() {
    build_derived_candidates(fit, record$results)
  })
  register_model_covariance(record)
}

build_linear_candidates <- function(fit) {
  builders <- c(list_fit_statistic_builders(), build_row_candidates, build_diagnostic_candidates)
  do.call(c, lapply(unname(builders), function(builder) builder(fit)))
}

# The builders of the statistics that are not by row. Most simulations need only the first.
list_fit_statistic_builders <- function() {
  list(
    estimates = build_estimate_candidates, losses = build_loss_candidates,
    summary = build_summary_candidates, likelihood = build_likelihood_candidates
  )
}

build_estimate_candidates <- function(fit) {
  list(new_candidate("coefficients", fit$coefficients, coefficient_keywords))
}

build_loss_candidates <- function(fit) {
  weights <- get_prior_weights(fit)
  sse <- sum(weights * residuals(fit, "response")^2)
  loss <- deviance(fit)
  # In R 4.5, sigma() of a glm is the square root of its dispersion instead.
  sigma <- sqrt(loss / fit$df.residual)
  list(
    new_candidate("df_residual", fit$df.residual, c("df.residual", "df", "glance")),
    new_candidate("n", nobs(fit), c("nobs", "glance")),
    new_candidate("sigma", sigma, "sigma"),
    new_candidate(get_loss_statistic(fit), loss, c("deviance", "anova", "Anova")),
    new_candidate("sse", sse),
    new_candidate("residual_mse", sigma^2, "anova"),
    new_candidate("mse", sse / sum(weights)),
    new_candidate("rmse", sqrt(sse / sum(weights)))
  )
}

build_summary_candidates <- function(fit) UseMethod("build_summary_candidates")

build_summary_candidates.lm <- function(fit) build_table_candidates(try_or_default(summary.lm(fit)))

build_table_candidates <- function(fit_summary) {
  fit_summary <- unclass(fit_summary)
  table <- fit_summary$coefficients
  f <- fit_summary$fstatistic
  list(
    new_candidate("std_errors", get_column(table, "Std"), coefficient_keywords),
    new_candidate("t_values", get_column(table, "value"), coefficient_keywords),
    new_candidate("p_values", get_column(table, "Pr"), coefficient_keywords),
    new_candidate("r_squared", fit_summary$r.squared, "r.squared"),
    new_candidate("adj_r_squared", fit_summary$adj.r.squared, "adj.r.squared"),
    new_candidate("f_statistic", f[1], "fstatistic"),
    new_candidate("f_p_value", compute_f_p_value(f), c("fstatistic", "glance"))
  )
}

build_likelihood_candidates <- function(fit) {
  log_likelihood <- try_or_default(logLik(fit))
  list(
    new_candidate("aic", try_or_default(AIC(log_likelihood)), c("AIC", "aic")),
    new_candidate("bic", try_or_default(BIC(log_likelihood)), "BIC"),
    new_candidate("log_likelihood", log_likelihood, "logLik"),
    new_candidate("log_likelihood", log_likelihood, "twologlik", fit$twologlik, "table")
  )
}

build_row_candidates <- function(fit) UseMethod("build_row_candidates")

build_row_candidates.lm <- function(fit) {
  errors <- residuals(fit, "response")
  quartiles <- quantile(sqrt(get_prior_weights(fit)) * errors)
  c(
    build_response_candidates(fit),
    list(new_candidate("residuals", errors, residual_keywords, quartiles, "quantile"))
  )
}

build_response_candidates <- function(fit) {
  list(
    new_candidate("residuals", residuals(fit, "response"), residual_keywords),
    new_candidate("fitted", fit$fitted.values, c("fitted", "fitted.values", "predict"))
  )
}

build_diagnostic_candidates <- function(fit) UseMethod("build_diagnostic_candidates")

build_diagnostic_candidates.lm <- function(fit) {
  squares <- if (!is_stratum(fit)) try_or_default(head(get_column(anova(fit), "^Sum"), -1))
  loocv_mse <- try_or_default(mean((residuals(fit, "response") / (1 - hatvalues(fit)))^2))
  c(
    build_influence_candidates(fit),
    list(new_candidate("anova_ss", squares, "anova"), new_candidate("loocv_mse", loocv_mse))
  )
}

build_influence_candidates <- function(fit) {
  y <- if (!is_stratum(fit)) get_training_values(fit)$y
  if (is.null(y)) y <- fit$fitted.values + residuals(fit, "response")
  c(
    build_recipe_candidates(fit, y, fit$fitted.values, get_prior_weights(fit), is_holdout = FALSE),
    list(
      new_candidate("hat_values", try_or_default(hatvalues(fit)), "hatvalues"),
      new_candidate("standardized_residuals", try_or_default(rstandard(fit))),
      new_candidate("studentized_residuals", try_or_default(rstudent(fit))),
      new_candidate("cooks_distance", try_or_default(cooks.distance(fit))),
      new_candidate("dffits", try_or_default(dffits(fit)))
    )
  )
}

# Derived statistics. Here, `value(statistic)` is a `lookup` for the fit's own results ----

build_derived_candidates <- function(fit, results) UseMethod("build_derived_candidates")

build_derived_candidates.lm <- function(fit, results) {
  derive <- function(formula) derive_from_results(results, formula)
  compute_criterion <- function(value, penalty) {
    value("n") * log(value("sse") / value("n")) + penalty * compute_rank(value)
  }
  # Each term's contribution to the fitted values, and the partial residuals.
  compute_term_values <- function(value) {
    contributions <- predict_terms(value, fit)
    c(contributions, contributions + value("residuals"))
  }
  measures <- c(compute_effect_sizes, function(value, fit) value("loocv_mse") * value("n"))
  c(build_shared_derived(fit, results, compute_term_values, measures), list(
    derive(function(value) compute_leave_one_out_sigma(value, "sse", "residuals")),
    # The p-values of car::outlierTest(), without and with Bonferroni's correction.
    derive(function(value) {
      2 * pt(-abs(value("studentized_residuals")), value("df_residual") - 1) %o% c(1, value("n"))
    }),
    derive(function(value) {
      c(compute_criterion(value, 2), compute_criterion(value, log(value("n"))))
    })
  ))
}

derive_from_results <- function(results, formula, keywords = NULL) {
  new_derived_candidate(function(lookup) formula(bind_lookup(lookup, results)), keywords)
}

# `measures` are functions of `value` and the fit, as in fit_measures.R.
build_shared_derived <- function(fit, results, compute_term_values, measures) {
  derive <- function(...) derive_from_results(results, ...)
  measures <- c(compute_corrected_aic, standardize_coefficients, compute_wald_intervals, measures)
  intercept_count <- attr(fit$terms, "intercept")
  c(
    list(
      derive(compute_rank, c("rank", "extractAIC", "df")),
      derive(function(value) compute_rank(value) - intercept_count, c("fstatistic", "df")),
      derive(function(value) value("df_residual"), "fstatistic"),
      derive(function(value) value("std_errors")^2),
      derive(function(value) abs(value("t_values"))),
      # The diagonal of a summary's cov.unscaled.
      derive(function(value) value("std_errors")^2 / value(get_variance_statistic(fit))),
      derive(compute_term_values)
    ),
    lapply(measures, function(measure) derive(function(value) measure(value, fit)))
  )
}

compute_rank <- function(value) value("n") - value("df_residual")

predict_terms <- function(value, fit) {
  c(predict(replace_coefficients(fit, value("coefficients")), type = "terms"))
}

# The residual standard error without each row, which broom::augment() calls .sigma.
compute_leave_one_out_sigma <- function(value, loss_statistic, residual_statistic) {
  losses <- value(loss_statistic) - value(residual_statistic)^2 / (1 - value("hat_values"))
  sqrt(losses / (value("df_residual") - 1))
}

# Class "glm", where it differs from "lm".

register_fitters("glm")
register_function_hook("stats", "glm", function(frame, fit) capture_lm(frame, fit))

get_unsupported_reason.glm <- function(fit) {
  if (!identical(fit$method, "glm.fit")) "it has its own fitting method"
}

get_batch_cost.glm <- function(fit) if (is.null(fit$y)) NA else 3 * NextMethod()

get_model_kind.glm <- function(fit) "glm"

get_loss_statistic.glm <- function(fit) "deviance"

get_variance_statistic.glm <- function(fit) "dispersion"

has_fixed_dispersion.glm <- function(fit) fit$family$family %in% c("binomial", "poisson")

get_training_values.glm <- function(fit) list(y = fit$y, weights = fit$prior.weights)

describe_family.glm <- function(fit) {
  family <- fit$family
  link <- sprintf('link = "%s"', family$link)
  # These two families keep their parameters only in their closures.
  parameters <- environment(family$variance)
  if (startsWith(family$family, "Negative Binomial")) {
    sprintf("negative.binomial(%.17g, %s)", parameters$.Theta, link)
  } else if (family$family == "Tweedie") {
    sprintf("tweedie(%.17g, %.17g)", parameters$var.power, parameters$link.power)
  } else {
    sprintf("%s(%s)", family$family, link)
  }
}

has_default_iterations.glm <- function(fit) {
  !any(c("etastart", "mustart") %in% names(fit$call)) && fit$control$epsilon == 1e-8 &&
    (fit$control$maxit == 25 || (fit$converged && fit$iter <= 25))
}

describe_results.glm <- function(fit) {
  list(
    n = nobs(fit), df_residual = df.residual(fit), deviance = fit$deviance,
    null_deviance = fit$null.deviance, theta = fit$theta,
    residual_mse = fit$deviance / df.residual(fit),
    # With weights of zero, the AIC of a Gaussian glm() differs from that of lm().
    aic = if (all(fit$prior.weights != 0) || !is_gaussian(fit)) fit$aic,
    coefficients = fit$coefficients
  )
}

# Printing ----

printed_glm_fields <- c(
  "coefficients", "df.null", "df.residual", "null.deviance", "deviance", "aic"
)

extract_pieces.glm <- function(x, keyword) extract_fields(x, printed_glm_fields)

extract_pieces.summary.glm <- function(x, keyword) {
  extract_fields(x, c(printed_glm_fields, "dispersion", "correlation"))
}

# Statistics ----

register_fit_candidates.glm <- function(fit, record) register_linear_candidates(fit, record)

build_summary_candidates.glm <- function(fit) {
  fit_summary <- try_or_default(summary(fit))
  c(build_table_candidates(fit_summary), list(
    new_candidate("null_deviance", fit$null.deviance, c("null.deviance", "anova")),
    new_candidate("df_null", fit$df.null, "df.null"),
    new_candidate("dispersion", fit_summary$dispersion, "dispersion"),
    new_candidate("theta", fit$theta, "theta"),
    new_candidate("pearson_chi2", sum(residuals(fit, "pearson")^2))
  ))
}

build_row_candidates.glm <- function(fit) {
  c(build_response_candidates(fit), list(
    new_candidate("deviance_residuals", residuals(fit), residual_keywords),
    new_candidate("pearson_residuals", residuals(fit, "pearson"), residual_keywords)
  ))
}

build_diagnostic_candidates.glm <- function(fit) {
  auc <- compute_auc(fit, fit$y, fit$fitted.values)
  c(build_influence_candidates(fit), list(new_candidate("auc", auc)))
}

compute_auc <- function(fit, y, predicted) {
  if (!identical(fit$family$family, "binomial") || !all(y %in% 0:1)) return(NULL)
  (mean(rank(predicted)[y == 1]) - (sum(y) + 1) / 2) / sum(y == 0)
}

build_derived_candidates.glm <- function(fit, results) {
  derive <- function(...) derive_from_results(results, ...)
  compute_predictor <- function(value) {
    coefficients <- ifelse(is.na(fit$coefficients), 0, value("coefficients"))
    drop(model.matrix(fit) %*% coefficients) + if (is.null(fit$offset)) 0 else fit$offset
  }
  uses_pearson <- getRversion() >= "4.6"
  measures <- c(compute_pseudo_r_squared, compute_prediction_r_squared, compute_goodness_of_fit)
  c(build_shared_derived(fit, results, function(value) predict_terms(value, fit), measures), list(
    derive(compute_predictor),
    derive(function(value) exp(value("coefficients"))),
    derive(function(value) value("residuals") / fit$family$mu.eta(compute_predictor(value))),
    # From R 4.6 the hook on lm.influence() gives sigma, and weighted.residuals() has changed.
    derive(function(value) {
      if (uses_pearson) return(to_weighted_residuals(fit, value("pearson_residuals")))
      compute_leave_one_out_sigma(value, "deviance", "deviance_residuals")
    }),
    # rstandard() of the type that is not its default.
    derive(function(value) {
      residuals <- value(if (uses_pearson) "deviance_residuals" else "pearson_residuals")
      residuals / sqrt(value("dispersion") * (1 - value("hat_values")))
    }),
    derive(function(value) sqrt(value("dispersion")), c("residual.scale", "sigma")),
    # The criteria of step(), which do not count theta as a parameter.
    derive(function(value) {
      c(2, log(value("n"))) * compute_rank(value) - 2 * value("log_likelihood")
    })
  ))
}

# A dispersion that the script chooses ----

# A formula for the dispersion, as estimated by `statistic`: "dispersion", or else a sum of squares.
build_dispersion_estimate <- function(fit_id, statistic) {
  results <- get_results(fit_id)
  force(statistic)
  function(lookup) {
    divisor <- if (statistic == "dispersion") 1 else lookup(results, "df_residual")
    lookup(results, statistic) / divisor
  }
}

# A formula for `value`: a usual estimate from one of the fits, or else a constant if `value` has
# few digits. Any other value is unknown, and the formula returns NA.
identify_dispersion <- function(value, fit_ids) {
  for (fit_id in fit_ids) {
    for (statistic in c("dispersion", "pearson_chi2", "deviance")) {
      estimate <- build_dispersion_estimate(fit_id, statistic)
      ratio <- try_or_default(estimate(lookup_r_values)) / value
      if (isTRUE(abs(ratio - 1) < match_tolerance)) return(estimate)
    }
  }
  function(lookup) if (is_low_precision(value)) value else NA
}

# A formula for a function's `dispersion` argument, whose default is the fit's own dispersion.
build_dispersion_formula <- function(value, fit_id) {
  if (!isTRUE(value > 0)) return(build_dispersion_estimate(fit_id, "dispersion"))
  fit_ids <- unique(c(fit_id, list_fit_ids(list_reachable_sets())))
  formula <- NULL
  function(lookup) {
    if (is.null(formula)) formula <<- identify_dispersion(as.double(value), fit_ids)
    formula(lookup)
  }
}

handle_glm_summary <- function(frame, fit_summary) {
  if (is.null(get_entry_value(frame, "dispersion"))) return()
  fit_id <- require_fit_id(frame$object)
  results <- get_results(fit_id)
  dispersion <- build_dispersion_formula(fit_summary$dispersion, fit_id)
  scale <- function(lookup) sqrt(dispersion(lookup) / lookup(results, "dispersion"))
  z_values <- function(lookup) lookup(results, "t_values") / scale(lookup)
  register_derived_candidates(fit_id, "", function() {
    list(
      new_derived_candidate(dispersion, "dispersion"), new_derived_candidate(z_values),
      new_derived_candidate(function(lookup) lookup(results, "std_errors") * scale(lookup)),
      new_derived_candidate(function(lookup) 2 * pnorm(-abs(z_values(lookup))))
    )
  })
}

register_function_hook("stats", "summary.glm", handle_glm_summary, alist(dispersion = dispersion))

# lm.influence(): the effect of leaving out each row on the coefficients and their covariance.

# A glm's weighted working residuals are its Pearson residuals, but for the sign of the link's slope
# and for the weights, which are from the penultimate iteration.
to_weighted_residuals <- function(fit, pearson_residuals) {
  variances <- fit$family$variance(fit$fitted.values)
  slopes <- fit$family$mu.eta(fit$linear.predictors)
  weight_ratios <- ifelse(fit$prior.weights > 0, fit$weights / fit$prior.weights, 0)
  pearson_residuals * sqrt(weight_ratios * variances) / slopes
}

build_influence_formulas <- function(record) {
  fit <- record$fit
  results <- record$results
  is_glm <- inherits(fit, "glm")
  x <- model.matrix(fit)[, !is.na(fit$coefficients), drop = FALSE]
  compute_working_weights <- function(means) {
    fit$family$mu.eta(fit$family$linkfun(means))^2 / fit$family$variance(means)
  }
  # A glm's weights are from its penultimate iteration, so they are rescaled and not recomputed.
  weights <- function(lookup) {
    if (!is_glm) return(get_prior_weights(drop_na_action(fit)))
    means <- lookup(results, "fitted")
    if (anyNA(means)) return(NA)
    fit$weights * compute_working_weights(means) / compute_working_weights(fit$fitted.values)
  }
  # From R 4.6, a glm's measures start from its weighted working residuals.
  uses_pearson <- is_glm && getRversion() >= "4.6"
  errors <- function(lookup) {
    if (uses_pearson) return(to_weighted_residuals(fit, lookup(results, "pearson_residuals")))
    if (is_glm) return(lookup(results, "deviance_residuals"))
    sqrt(weights(lookup)) * lookup(results, "residuals")
  }
  complements <- function(lookup) 1 - lookup(results, "hat_values")
  loss <- function(lookup) {
    if (uses_pearson) sum(errors(lookup)^2) else lookup_losses(lookup, record$id)
  }
  variances <- function(lookup) {
    (loss(lookup) - errors(lookup)^2 / complements(lookup)) / (df.residual(fit) - 1)
  }
  dfbeta <- function(lookup) {
    x %*% record$unscaled_covariance(lookup) * sqrt(weights(lookup)) * errors(lookup) /
      complements(lookup)
  }
  dfbetas <- function(lookup) {
    dfbeta(lookup) / sqrt(variances(lookup) %o% diag(record$unscaled_covariance(lookup)))
  }
  covratio <- function(lookup) {
    (variances(lookup) * df.residual(fit) / loss(lookup))^fit$rank / complements(lookup)
  }
  dffits <- function(lookup) {
    errors(lookup) * sqrt((1 - complements(lookup)) / variances(lookup)) / complements(lookup)
  }
  # dfbetas() and covratio() then keep a fixed dispersion, though influence.measures() does not.
  fixed_dfbetas <- function(lookup) dfbetas(lookup) * sqrt(variances(lookup))
  fixed_covratio <- function(lookup) {
    scale <- 1 + (errors(lookup)^2 / complements(lookup) - 1) / df.residual(fit)
    1 / (scale^fit$rank * complements(lookup))
  }
  c(
    dfbeta, dfbetas, function(lookup) sqrt(variances(lookup)), covratio, dffits,
    if (uses_pearson) c(fixed_dfbetas, fixed_covratio)
  )
}

handle_influence <- function(frame, result) {
  record <- get_fit_record(require_fit_id(frame$model))
  register_derived_statistics(record$id, function() build_influence_formulas(record))
}

register_function_hook("stats", "lm.influence", handle_influence)

extract_pieces.infl <- function(x, keyword) extract_pieces(x$infmat)

# What summary() prints of any fit: its variance, its likelihood and the table of coefficients.

groups$summary <- function(fit, job) {
  about <- job$summary()
  is_glm <- inherits(fit, "glm")
  table <- matrix(NA_real_, length(fit$coefficients), 6)
  if (fit$rank) {
    # By position: two coefficients can have one name.
    names(fit$coefficients) <- seq_along(fit$coefficients)
    table[!is.na(fit$coefficients), 1:4] <- about$coefficients
    level <- interval_level(job$request)
    # confint.default() would compute a glm's summary again, to multiply the same standard errors.
    table[, 5:6] <- if (is_glm) {
      table[, 1] + tcrossprod(table[, 2], qnorm(c((1 - level) / 2, 1 - (1 - level) / 2)))
    } else {
      fit$covariance <- vcov(about)
      dimnames(fit$covariance) <- rep(list(names(fit$coefficients)), 2)
      compute_t_intervals(fit, level = level)
    }
  }
  variance <- if (is_glm) deviance(fit) / df.residual(fit) else about$sigma^2
  likelihood <- logLik(fit)
  list(
    residual_mse = variance, sigma = sqrt(variance), df_residual = fit$df.residual,
    log_likelihood = as.double(likelihood), aic = AIC(likelihood), bic = BIC(likelihood),
    coefficients = table[, 1], std_errors = table[, 2], t_values = table[, 3],
    p_values = table[, 4], conf_low = table[, 5], conf_high = table[, 6]
  )
}

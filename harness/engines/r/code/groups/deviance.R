# What only a glm has.

groups$deviance <- function(fit, job) {
  # A row of weight zero can have a mean with no variance, and then R gives NaN.
  pearson <- replace(compute_glm_residuals(fit, "pearson"), fit$prior.weights == 0, 0)
  values <- list(
    deviance = deviance(fit), null_deviance = fit$null.deviance, df_null = fit$df.null,
    dispersion = job$summary()$dispersion, pearson_chi2 = sum(pearson^2),
    deviance_residuals = compute_glm_residuals(fit, "deviance"), pearson_residuals = pearson
  )
  values$theta <- c(fit$theta, job$request$family$theta)
  values
}

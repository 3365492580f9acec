# Measures of fit that packages report. `value(statistic)` returns one of the fit's statistics.
#
# They are candidates for every fit and are matched by value, whichever package computed them.

# The null model's log-likelihood, the test against it, and the usual pseudo R-squared values.
compute_pseudo_r_squared <- function(value, fit) {
  n <- value("n")
  reduction <- value("null_deviance") - value("deviance")
  null_likelihood <- value("log_likelihood") - reduction / 2
  cox_snell <- 1 - exp(-reduction / n)
  mcfadden <- 1 - (value("log_likelihood") - c(0, fit$rank, fit$rank - 1)) / null_likelihood
  nagelkerke <- cox_snell / (1 - exp(c(2 * null_likelihood, -value("null_deviance")) / n))
  aldrich_nelson <- reduction / (reduction + n) * c(1, 1 - n / (2 * null_likelihood))
  c(
    null_likelihood, reduction, mcfadden, cox_snell, nagelkerke, aldrich_nelson,
    reduction / value("null_deviance")
  )
}

# Tjur's and Efron's R-squared, the expected accuracy, the log loss, and McKelvey and Zavoina's.
compute_prediction_r_squared <- function(value, fit) {
  means <- value("fitted")
  tjur <- mean(means[fit$y == 1]) - mean(means[fit$y == 0])
  efron <- 1 - sum(value("residuals")^2) / sum((fit$y - mean(fit$y))^2)
  explained <- mean(scale(model.matrix(fit) %*% value("coefficients"), scale = FALSE)^2)
  c(
    tjur, efron, 1 - mean(abs(value("residuals"))), -value("log_likelihood") / value("n"),
    explained / (explained + c(1, pi^2 / 3))
  )
}

compute_goodness_of_fit <- function(value, fit) {
  totals <- c(value("deviance"), value("pearson_chi2"))
  reduction <- value("null_deviance") - value("deviance")
  df <- c(rep(value("df_residual"), 2), value("df_null") - value("df_residual"))
  c(totals / value("df_residual"), pchisq(c(totals, reduction), df, lower.tail = FALSE))
}

# Wald intervals and tests, also on the scale of odds ratios or rate ratios.
compute_wald_intervals <- function(value, fit) {
  estimates <- c(na.omit(value("coefficients")))
  bounds <- estimates + value("std_errors") %o% qnorm(c(0.025, 0.975))
  z_values <- value("t_values")
  # Some packages subtract the distribution function from 1, and so lose the last digits.
  p_values <- c(1 - pchisq(z_values^2, 1), 2 * (1 - pnorm(abs(z_values))))
  c(bounds, exp(bounds), exp(estimates) * value("std_errors"), p_values, z_values^2)
}

compute_corrected_aic <- function(value, fit) {
  parameter_count <- attr(logLik(fit), "df")
  value("aic") + 2 * parameter_count * (parameter_count + 1) / (value("n") - parameter_count - 1)
}

# Includes their standard errors and intervals.
standardize_coefficients <- function(value, fit) {
  is_estimable <- !is.na(fit$coefficients)
  response_sd <- if (is_gaussian(fit)) sd(fit$model[[1]]) else 1
  scales <- apply(model.matrix(fit), 2, sd)[is_estimable] / response_sd
  quantiles <- qt(0.975, if (is_gaussian(fit)) df.residual(fit) else Inf) * c(0, -1, 1)
  values <- (value("coefficients")[is_estimable] + value("std_errors") %o% quantiles) * scales
  c(values, exp(values), value("std_errors") * scales)
}

# Eta squared, its partial form, Cohen's f and omega squared, for each term.
compute_effect_sizes <- function(value, fit) {
  squares <- value("anova_ss")
  total <- sum(squares, value("sse"))
  variance <- value("residual_mse")
  df <- head(anova(fit)$Df, -1)
  c(
    squares / total, squares / (squares + value("sse")), sqrt(squares / value("sse")),
    (squares - df * variance) / (total + variance)
  )
}

# The variance inflation factor of each term and column, with square roots, intervals and inverses.
compute_inflation_factors <- function(fit, covariance) {
  terms <- attr(model.matrix(fit), "assign")[!is.na(fit$coefficients)]
  if (anyNA(covariance)) return(NA)
  correlations <- cov2cor(covariance)[terms > 0, terms > 0, drop = FALSE]
  terms <- terms[terms > 0]
  compute_minor <- function(is_included) det(correlations[is_included, is_included, drop = FALSE])
  compute_factor <- function(term) {
    compute_minor(terms == term) * compute_minor(terms != term) / det(correlations)
  }
  factors <- c(vapply(unique(terms), compute_factor, 0), diag(solve(correlations)))
  # The interval is Marcoulides and Raykov's (2019), on the logit of R-squared.
  r_squared <- 1 - 1 / factors
  n <- nobs(fit)
  errors <- (1 + r_squared) * (n - length(fit$coefficients) - 1) / sqrt((n^2 - 1) * (n + 3)) /
    r_squared
  bounds <- 1 / (1 - plogis(qlogis(r_squared) + errors %o% qnorm(c(0.025, 0.975))))
  c(factors, sqrt(factors), 1 / factors, bounds, 1 / bounds)
}

# For the models that the current statement reads: each criterion's differences from the best
# model, and the Akaike weights.
register_rankings <- function() {
  flatten <- function(x) if (is.list(x) && !is.object(x)) x else list(x)
  inputs <- do.call(c, unname(lapply(session$statement$inputs, flatten)))
  fit_ids <- unique(na.omit(vapply(Filter(is_model, inputs), find_fit_id, 0)))
  if (length(fit_ids) < 2) return()
  build_ranking <- function(criterion) {
    function(lookup) {
      compute_criterion <- function(id) criterion(bind_lookup(lookup, get_results(id)), get_fit(id))
      values <- vapply(fit_ids, compute_criterion, 0)
      differences <- sort(values - min(values), na.last = TRUE)
      weights <- exp(-differences / 2) / sum(exp(-differences / 2))
      c(differences, exp(-differences / 2), weights, cumsum(weights))
    }
  }
  criteria <- c(
    compute_corrected_aic, function(value, fit) value("aic"), function(value, fit) value("bic")
  )
  register_derived_statistics(fit_ids[1], function() lapply(criteria, build_ranking))
}

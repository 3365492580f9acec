# How lm() divides the response's sum of squares, and its leave-one-out errors.

groups$squares <- function(fit, job) {
  about <- job$summary()
  f <- if (is.null(about$fstatistic)) rep(NA_real_, 3) else about$fstatistic
  squares <- rbind(compute_anova_matrix(fit))[, "Sum Sq"]
  terms <- attr(terms(fit), "term.labels")[unique(fit$assign[!is.na(fit$coefficients)])]
  w <- prior_weights(fit)
  list(
    r_squared = about$r.squared, adj_r_squared = about$adj.r.squared,
    f_statistic = f[1], f_p_value = pf(f[1], f[2], f[3], lower.tail = FALSE),
    anova_ss = by_term(squares[-length(squares)], terms), loocv_mse = press(fit, w) / sum(w)
  )
}

press <- function(fit, w) {
  used <- w > 0
  slack <- 1 - if (fit$rank) to_doubles(compute_leverage(fit, do.coef = FALSE)$hat) else 0
  errors <- to_doubles(fit$residuals)[used] / slack
  # Near a leverage of 1, e / (1 - h) loses digits, so those rows are really left out.
  if (min(slack) < 1e-3 && min(slack) > 1e-15 && fit$df.residual > 0) {
    x <- model.matrix(fit)[used, !is.na(coef(fit)), drop = FALSE]
    y <- as.double(model.response(fit$model))
    y <- (if (is.null(fit$offset)) y else y - fit$offset)[used]
    for (i in which(slack < 1e-3)) {
      refit <- lm.wfit(x[-i, , drop = FALSE], y[-i], w[used][-i], tol = 0)
      errors[i] <- y[i] - sum(x[i, ] * refit$coefficients)
    }
  }
  sum(w[used] * errors^2)
}

# glm(), as it is called by default and at convergence.
#
# glm() stops once the deviance changes by less than 1e-8 of itself, and its standard errors use the
# weights of the step before the last. A smaller epsilon would also change which columns it aliases.
# So R's own scoring steps are repeated until they stop moving, and glm.fit() is started from there.

family_of <- function(given, theta = given$theta) {
  if (given$name == "tweedie") return(statmod::tweedie(given$var_power, given$link_power))
  if (given$name != "negative.binomial") return(do.call(given$name, list(link = given$link)))
  if (is.infinite(theta)) return(do.call(poisson, list(link = given$link)))
  do.call(MASS::negative.binomial, list(theta, link = given$link))
}

estimates_theta <- function(given) given$name == "negative.binomial" && is.null(given$theta)

# `problem` has x, y, weights, offset and family. On nearly collinear columns, rounding can keep the
# steps from converging, and then they are repeated on orthonormal columns.
converge <- function(problem, beta) {
  tryCatch(iterate_scoring(problem, beta), error = function(error) {
    triangle <- qr.R(qr(problem$x * sqrt(problem$weights), tol = 0))
    if (!all(is.finite(1 / diag(triangle)))) stop(error)
    problem$x <- t(backsolve(triangle, t(problem$x), transpose = TRUE))
    state <- iterate_scoring(problem, drop(triangle %*% beta))
    state$beta <- backsolve(triangle, state$beta)
    state
  })
}

# Returns the Newton step from `state`, whose scoring step is `step`. Returns NULL unless the
# observed information is positive definite.
compute_newton_step <- function(problem, state, step, is_unitless) {
  family <- problem$family
  compute_score_factor <- function(eta) family$mu.eta(eta) / family$variance(family$linkinv(eta))
  delta <- 1e-5 * (abs(state$eta) + is_unitless)
  change <- compute_score_factor(state$eta + delta) - compute_score_factor(state$eta - delta)
  # Each row's observed information, as a multiple of its expected information.
  ratios <- 1 - (problem$y - state$mu) / state$slope * change /
    (2 * delta * compute_score_factor(state$eta))
  ratios[!is.finite(ratios) | state$w == 0] <- 1
  tryCatch(
    {
      decomposition <- qr(problem$x * sqrt(state$working_weights), tol = 0)
      basis <- qr.Q(decomposition)
      triangle <- qr.R(decomposition)
      inverse <- chol2inv(chol(crossprod(basis, basis * ratios)))
      drop(backsolve(triangle, inverse %*% (triangle %*% step)))
    },
    error = function(error) NULL
  )
}

# Repeats glm.fit()'s step until it stops moving.
iterate_scoring <- function(problem, beta) {
  family <- unclass(problem$family)
  dimnames(problem$x) <- NULL
  problem$family$aic <- function(...) NA  # No step needs it, and on large data it is slow.
  step_from <- function(beta) {
    fit <- do.call(glm.fit, c(problem, list(start = beta, control = list(maxit = 1), intercept = FALSE)))
    replace(fit$coefficients, is.na(fit$coefficients), 0)
  }
  # The same step without glm.fit()'s set-up, unless it would alias a column or reject a row.
  compute_step <- function(state) {
    root_weights <- sqrt(state$working_weights)
    target <- (problem$y - state$mu) / state$slope * root_weights
    if (is.finite(sum(target))) {
      fit <- .lm.fit(problem$x * root_weights, target, tol = 1e-11)
      if (!fit$pivoted && fit$rank == length(state$beta)) return(fit$coefficients)
    }
    step_from(state$beta) - state$beta
  }
  # Unlike R's own sqrt link, statmod's powers let the predictor cross zero to a second maximum.
  is_one_sided <- startsWith(family$link, "mu^") && !family$link %in% paste0("mu^", -1:1)
  at <- function(beta) {
    eta <- drop(problem$x %*% beta) + problem$offset
    mu <- family$linkinv(eta)
    is_valid <- family$valideta(eta) && family$validmu(mu) && (!is_one_sided || all(eta > 0))
    deviance <- if (is_valid) sum(family$dev.resids(problem$y, mu, problem$weights)) else Inf
    # R puts a floor under a mean's slope. A row that has reached it can do no better.
    slope <- family$mu.eta(eta)
    is_floored <- abs(slope) == .Machine$double.eps
    working_weights <- problem$weights * slope^2 / family$variance(mu)
    list(
      beta = beta, eta = eta, mu = mu, deviance = if (is.na(deviance)) Inf else deviance,
      slope = slope, working_weights = working_weights, w = working_weights * !is_floored,
      is_stuck = any(is_floored & abs(problem$y - mu) * problem$weights > 1e-6)
    )
  }
  here <- at(beta)
  if (!ncol(problem$x)) return(here)
  # glm() never shortens a step that raises the deviance, and so can run away. Then begin again.
  if (here$deviance == Inf || here$is_stuck) here <- at(step_from(NULL))
  if (here$deviance == Inf) {
    level <- family$linkfun(weighted.mean(problem$y, problem$weights))
    here <- at(qr.coef(qr(problem$x, tol = 0), level - problem$offset))
  }
  # Under these links, rounding a mean moves its eta by about an epsilon, even if eta is zero.
  is_unitless <- family$link %in% c("log", "mu^0", "logit", "probit", "cauchit", "cloglog")
  is_zero_or_one <- problem$y == 0 | problem$y == 1
  share <- 1
  least <- Inf
  previous_drift <- Inf
  for (i in 1:500) {
    step <- compute_step(here)
    moved <- drop(problem$x %*% step)
    size <- sqrt(sum(here$w * moved^2))
    scale <- sqrt(sum(here$w * (here$eta^2 + is_unitless)) + abs(here$deviance))
    # With no finite estimate the steps stay long, but only on rows that no longer count. glm()
    # will take one more whole step from here, which must not throw such a row to the wrong side.
    is_leaving <- abs(moved) > 0.01 & is_zero_or_one & abs(problem$y - here$mu) < 1e-3
    is_long <- any(is_leaving)
    # Steps that shrink are converging to a finite estimate, however small those rows' weights.
    drift <- max(0, abs(moved[is_leaving]))
    is_steady_drift <- is_long && drift > 0.8 * min(1, previous_drift)
    previous_drift <- drift
    is_drifting <- is_steady_drift && size < 3e-6 * sqrt(min(1, problem$weights[problem$weights > 0])) &&
      at(here$beta + step)$deviance < here$deviance + 1e-9
    # If every row is separated, stretching the coefficients goes straight to the limit.
    if (is_long && (far <- at(here$beta * 1e12))$deviance < min(here$deviance, 1e-9)) return(far)
    stalls <- if (size < least) 0 else stalls + 1
    least <- min(least, size)
    if (size <= 2e-14 * scale || is_drifting || (stalls && size < min(1e-8, 1e-13 * 10^stalls) * scale)) {
      return(here)
    }
    # Slow scoring is not monotonic, so it would pass the test of `stalls` far from the optimum.
    newton_step <- if (i > 20 && !is_long) compute_newton_step(problem, here, step, is_unitless)
    if (length(newton_step) &&
      (there <- at(here$beta + newton_step))$deviance <= here$deviance + 1e-12 * scale^2) {
      here <- there
      previous <- moved
      next
    }
    if (i > 1) {
      # Scoring can overshoot or creep at a steady rate, which the last two steps show.
      w <- here$w * !is_leaving
      rate <- sum(w * moved * previous) / sum(w * previous^2)
      is_steady <- isTRUE(rate < 1) && (!is_long || sum(w * moved^2) > size^2 / 10)
      share <- if (is_steady) min(if (is_long) 1 else 8, max(1 / 64, share / (1 - rate))) else 1
    }
    while ((there <- at(here$beta + share * step))$deviance > here$deviance + 1e-12 * scale^2) {
      if ((share <- share / 2) < 1e-9) break
    }
    if (share < 1e-9) break
    here <- there
    previous <- moved
  }
  stop("glm.fit: algorithm did not converge", call. = FALSE)
}

# Infinite if the counts vary no more than a Poisson's.
theta_for <- function(y, mu, w) {
  if (sum(w * ((y - mu)^2 - y)) <= 1e-12 * sum(w * y) || all(y == 0)) return(Inf)
  # theta.ml() stops at a step of 1e-4, and can run away if the likelihood is nearly flat.
  slope <- function(log_theta) {
    theta <- exp(log_theta)
    sum(w * (digamma(y + theta) - digamma(theta) - log1p(mu / theta) - (y - mu) / (mu + theta)))
  }
  if (slope(20) >= 0 && slope(15) >= 0) return(Inf)
  exp(uniroot(slope, c(-20, if (slope(15) < 0) 15 else 20), tol = 1e-14)$root)
}

# Returns the default fit `first` after glm.fit() from `start`, on its model frame and matrix.
restart_glm <- function(first, family, start) {
  x <- first$x
  # Rounding or weights near zero can hide that a column is aliased, but not if it is all zeros.
  if (anyNA(first$coefficients)) x[, is.na(first$coefficients)] <- 0
  fit <- fit_glm_matrix(
    x, model.response(first$model), as.vector(model.weights(first$model)), start,
    offset = first$offset, family = family, intercept = attr(first$terms, "intercept") > 0
  )
  first[names(fit)] <- fit
  first
}

# `first` is what the default call gave.
converged_glm <- function(first, given) {
  kept <- !is.na(first$coefficients)
  x <- if (all(kept)) first$x else first$x[, kept, drop = FALSE]
  offset <- if (is.null(first$offset)) 0 * first$y else first$offset
  get_family <- function(theta) {
    if (estimates_theta(given)) family_of(given, theta) else first$family
  }
  settle <- function(x, theta, beta) {
    family <- get_family(theta)
    converge(list(x = x, y = first$y, weights = first$prior.weights, offset = offset, family = family), beta)
  }
  theta <- if (estimates_theta(given)) min(first$theta, 1e6) else given$theta
  state <- settle(x, theta, first$coefficients[kept])
  for (i in seq_len(200 * estimates_theta(given))) {
    previous <- theta
    theta <- theta_for(first$y, state$mu, first$prior.weights)
    state <- settle(x, theta, state$beta)
    if (theta == previous || abs(1 / theta - 1 / previous) < 1e-14 + 1e-12 / theta) break
  }
  fit <- restart_glm(first, get_family(theta), replace(numeric(length(kept)), kept, state$beta))
  # Rounding can hide a redundant column from the default call. `state` is not the fit without it.
  if (anyNA(fit$coefficients[kept])) return(converged_glm(fit, given))
  fit$deviance <- max(0, fit$deviance)  # Rounding can take a perfect fit's below zero.
  if (!is.null(fit$offset) && attr(fit$terms, "intercept")) {
    ones <- x[, 1, drop = FALSE]
    level <- fit$family$linkfun(weighted.mean(fit$fitted.values, fit$prior.weights)) - mean(offset)
    fit$null.deviance <- settle(ones, theta, level)$deviance
  }
  if (estimates_theta(given)) {
    # As glm.nb() marks its fit, so that MASS's own methods apply. It cannot be told to converge.
    fit[c("theta", "SE.theta", "twologlik")] <- list(theta, first$SE.theta, 2 * fit$rank - fit$aic)
    fit$aic <- fit$aic + 2
  }
  fit
}

default_glm <- function(request, fit_with) {
  given <- request$family
  if (!estimates_theta(given)) {
    family <- get_shared_family(given)
    return(fit_with(quote(fit_glm_formula), family = family, start = request$start, x = TRUE))
  }
  fit_with(
    MASS::glm.nb, link = given$link, start = request$start, control = glm.control(), x = TRUE
  )
}

# Profile-likelihood intervals. confint() interpolates between a few fits that stop early, so for
# the converged fit its equation is solved: the deviance rises by z^2 times the dispersion.

groups$profile <- function(fit, job) {
  level <- interval_level(job$request)
  ends <- matrix(NA_real_, length(fit$coefficients), 2)
  kept <- !is.na(fit$coefficients)
  if (any(kept) && job$is_default) {
    ends[] <- unless_refused(suppressMessages(confint(fit, level = level)), otherwise = NA)
  } else if (any(kept)) {
    ends[kept, ] <- suppressWarnings(profile_ends(fit, job$summary(), qnorm((1 + level) / 2)))
  }
  list(profile_low = ends[, 1], profile_high = ends[, 2])
}

profile_ends <- function(fit, about, z) {
  kept <- !is.na(fit$coefficients)
  x <- model.matrix(fit)[, kept, drop = FALSE]
  eta <- fit$linear.predictors
  is_separated <- fit$y %in% 0:1 & fit$weights < 1e-7 * fit$prior.weights
  end <- function(column, side) {
    covariances <- about$cov.scaled[, column]
    wald <- side * z * sqrt(covariances[column])
    # To first order, the other coefficients follow as their covariances with this one say.
    path <- drop(x %*% covariances) * wald / covariances[column]
    # A coefficient has no finite estimate if what is known of it comes from separated rows.
    information <- fit$weights * path^2
    if (!isTRUE(sum(information[is_separated]) < sum(information) / 2)) return(NA)
    others <- x[, -column, drop = FALSE]
    shares <- 0
    solved <- matrix(0, 1, ncol(others))
    excess <- function(share) {
      state <- converge_on(fit, others, eta + share * path, on_line(shares, solved, share))
      if (state$deviance == Inf) return(NA)
      solved <<- rbind(solved, state$beta, deparse.level = 0)
      shares <<- c(shares, share)
      sqrt(max(0, state$deviance - fit$deviance) / about$dispersion) - z
    }
    fit$coefficients[kept][column] + wald * first_root(excess, -z)
  }
  outer(seq_len(ncol(x)), c(-1, 1), Vectorize(end))
}

# From the two rows of `y` whose `x` lie around `at`, or else the last two. Between two fits that are
# in the family's range, every mean is in range too.
on_line <- function(x, y, at) {
  distinct <- sort(unique(x))
  if (length(distinct) == 1) return(y[1, ])
  two <- match(distinct[findInterval(at, distinct, all.inside = TRUE) + 0:1], x)
  y[two[1], ] + (y[two[2], ] - y[two[1], ]) * (at - x[two[1]]) / diff(x[two])
}

# The first root above 0 of an `f` that is nearly linear, with its root near 1. Each value costs a
# fit, so secant steps are taken, and halved where one fails, gains little or overshoots.
first_root <- function(f, at_zero) {
  inside <- before <- 0
  outside <- Inf
  at_before <- at_zero
  here <- 1
  for (i in 1:50) {
    at_here <- tryCatch(f(here), error = function(error) NA)
    if (!is.finite(at_here)) {
      here <- (inside + here) / 2
      next
    }
    secant <- here - at_here * (here - before) / (at_here - at_before)
    # The secant misses by about the product of the last two misses.
    if (abs(at_here * at_before) < 1e-12) return(if (is.finite(secant)) secant else here)
    if (at_here < 0) inside <- here else outside <- here
    if (inside > 1000) break
    is_slow <- is.finite(outside) && abs(at_here) > abs(at_before) / 2
    before <- here
    at_before <- at_here
    farthest <- if (is.finite(outside)) outside else 4 * inside
    is_useful <- isTRUE(inside < secant && secant < farthest) && !is_slow
    here <- if (is_useful) secant else (inside + farthest) / 2
  }
  # A mean near 0 or 1 makes `f` too rough for the misses to vanish.
  if (outside - inside < 1e-5) (inside + outside) / 2 else NA
}

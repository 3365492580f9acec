# What the groups that test terms and coefficients share.

# Where R refuses one statistic the others still count, and its reason becomes a warning.
unless_refused <- function(value, otherwise = NULL) {
  tryCatch(value, error = function(error) {
    warning(conditionMessage(error), call. = FALSE)
    otherwise
  })
}

# Each of `...` is a pattern for a column's heading. A missing table or column gives NA.
anova_columns <- function(table, lines, labels, ...) {
  lapply(list(...), function(heading) {
    column <- grep(heading, names(table))
    by_term((if (length(column)) table[[column[1]]] else NA)[lines], labels)
  })
}

# A glm's response on other columns. Rows of weight zero are left out, as their means need no range.
converge_on <- function(fit, x, offset, beta) {
  used <- fit$prior.weights > 0
  converge(list(
    x = x[used, , drop = FALSE], y = fit$y[used], weights = fit$prior.weights[used],
    offset = offset[used], family = fit$family
  ), beta)
}

# The converged coefficients of a glm's response on other columns, with zero for an aliased one.
refit_glm <- function(fit, x, offset) {
  w <- fit$prior.weights
  from <- function(beta) {
    kept <- !is.na(beta)
    state <- converge_on(fit, x[, kept, drop = FALSE], offset, beta[kept])
    replace(numeric(ncol(x)), kept, state$beta)
  }
  # Where glm.fit()'s own start leaves the family's range, a constant mean may not.
  level <- fit$family$linkfun(weighted.mean(fit$fitted.values, w))
  suppressWarnings(tryCatch(
    from(glm.fit(x, fit$y, w, offset = offset, family = fit$family)$coefficients),
    error = function(error) from(lm.wfit(x, level - offset, w, tol = 1e-11)$coefficients)
  ))
}

# anova() and car::Anova() fit their smaller models with glm.fit(), which stops early. It takes its
# starting values from the family's `initialize`, so this family starts each one at its optimum.
with_refits <- function(fit, job) {
  if (!inherits(fit, "glm") || job$is_default) return(fit)
  plain <- fit
  optimum <- function(x, offset) if (any(x != 0)) refit_glm(plain, x, offset)
  first <- bquote(start <- .(optimum)(x, offset))
  fit$family$initialize <- c(as.expression(first), fit$family$initialize)
  fit
}

# car tests an lm with aliased coefficients as a glm, but cannot refit it in the formula's sandbox.
as_gaussian_glm <- function(fit, job) {
  call <- fit$call
  call[[1]] <- quote(glm)
  call$tol <- NULL
  call$control <- list(epsilon = 1000 * max(job$request$tol, 1e-15)) # glm's `tol` is a thousandth
  eval(call, list(data = job$data))
}

# car's type II tests of an lm set the containing terms aside through vcov(fit), unscaled, and can be
# far out, as with dollars times years. Its method for a glm refits, which is sound but slow. So the
# sums of squares are first checked against small fits to the triangular factor.
car_misses_type2 <- function(fit) {
  if (all(attr(fit$terms, "order") == 1) || anyNA(fit$coefficients)) return(FALSE)
  crossing <- attr(fit$terms, "factors") > 0
  r <- qr.R(fit$qr)
  left_without <- function(terms) {
    qr.resid(qr(r[, !fit$assign %in% terms, drop = FALSE], tol = 0), fit$effects[seq_len(fit$rank)])
  }
  squares <- vapply(seq_len(ncol(crossing)), function(term) {
    containing <- which(colSums(crossing[, term] & !crossing) == 0)
    sum((left_without(containing) - left_without(setdiff(containing, term)))^2)
  }, 0)
  by_car <- tryCatch(car::Anova(fit)[seq_along(squares), "Sum Sq"], error = function(error) NA)
  !isTRUE(all(abs(by_car - squares) <= 1e-7 * squares + 1e-14 * deviance(fit)))
}

# For a glm the test is car's default, the likelihood ratio; its F test is that statistic over its df.
car_anova <- function(fit, job, type) {
  is_glm <- inherits(fit, "glm")
  has_intercept_line <- type == 3 && !is_glm && attr(terms(fit), "intercept")
  labels <- c(if (has_intercept_line) "(Intercept)", attr(terms(fit), "term.labels"))
  needs_refits <- type == 2 && !is_glm &&
    (anyNA(fit$coefficients) || !isTRUE(job$is_default) && car_misses_type2(fit))
  table <- if (length(labels)) unless_refused(
    if (needs_refits) {
      car::Anova(as_gaussian_glm(fit, job), test.statistic = "F")
    } else {
      car::Anova(with_refits(fit, job), type = type)
    }
  )
  if (is_glm && !is.null(table)) table$F <- table[["LR Chisq"]] / table$Df
  values <- anova_columns(table, seq_along(labels), labels,
                          ss = "^Sum Sq", deviance = "^LR", f = "^F", p = "^Pr")
  setNames(values, paste0("type", type, "_", names(values)))
}

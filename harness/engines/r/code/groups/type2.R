# The type II tests of car::Anova().

groups$type2 <- function(fit, job) correct_car_tests(car_anova(fit, job, 2), fit, job, 2)

# car tests a term of an lm by inverting its block of vcov(fit), which fails or loses digits on nearly
# collinear columns, such as raw powers of a year. Such a line is recomputed from the triangular
# factor. `values` has the sums of squares, deviances, F statistics and p-values, in that order.
correct_car_tests <- function(values, fit, job, type) {
  is_refused <- !fit$df.residual || deviance(fit) < sqrt(.Machine$double.eps)
  if (inherits(fit, "glm") || isTRUE(job$is_default) || is_refused) return(values)
  if (!length(values[[1]]) || anyNA(fit$coefficients)) return(values)
  triangle <- qr.R(fit$qr)
  scaled <- sweep(triangle, 2, apply(abs(triangle), 2, max), "/")
  if (!anyNA(values[[1]]) && rcond(scaled, triangular = TRUE) > 1e-4) return(values)
  crossing <- attr(fit$terms, "factors") > 0
  get_residuals_without <- function(terms) {
    columns <- triangle[, !fit$assign %in% terms, drop = FALSE]
    qr.resid(qr(columns, tol = 0), fit$effects[seq_len(fit$rank)])
  }
  terms <- tail(unique(fit$assign), length(values[[1]]))
  squares <- vapply(terms, function(term) {
    omitted <- if (type == 2) which(colSums(crossing[, term] & !crossing) == 0) else term
    sum((get_residuals_without(omitted) - get_residuals_without(setdiff(omitted, term)))^2)
  }, 0)
  df <- vapply(terms, function(term) sum(fit$assign == term), 0)
  f <- squares / df / (deviance(fit) / fit$df.residual)
  is_wrong <- is.na(values[[1]]) | abs(values[[1]] - squares) > 1e-7 * squares
  values[[1]][is_wrong] <- squares[is_wrong]
  values[[3]][is_wrong] <- f[is_wrong]
  values[[4]][is_wrong] <- pf(f, df, fit$df.residual, lower.tail = FALSE)[is_wrong]
  values
}

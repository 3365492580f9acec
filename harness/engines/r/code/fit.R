# Fits a model, and has each group of statistics computed from it.

# Each file in groups/ adds a function(fit, job) that gives a list of numeric vectors. The job has
# the `request`, its decoded `data`, `summary()` of the fit, and `fit_on`, which fits other rows.
groups <- new.env()

by_term <- function(values, terms) `attr<-`(as.double(values), "terms", as.character(terms))

# With NA for an aliased coefficient. By position, as two coefficients can have one name.
by_coefficient <- function(fit, values) {
  replace(rep(NA_real_, length(fit$coefficients)), !is.na(fit$coefficients), values)
}

# as.double() would first copy the names, which creates a string for every row.
to_doubles <- function(values) as.double(c(values, use.names = FALSE))

# Like weights(fit), but never NULL.
prior_weights <- function(fit) {
  w <- if (inherits(fit, "glm")) fit$prior.weights else fit$weights
  if (is.null(w)) rep(1, length(fit$residuals)) else to_doubles(w)
}

response_residuals <- function(fit) {
  to_doubles(if (inherits(fit, "glm")) compute_glm_residuals(unclass(fit), "response") else fit$residuals)
}

interval_level <- function(request) if (is.null(request$level)) 0.95 else request$level

# The rows of the data that the fit used, with those of weight zero.
rows_used <- function(fit, job) {
  subset <- job$request$subset
  rows <- seq_len(nrow(job$data))
  if (!is.null(subset)) rows <- rows[eval(argument(subset), job$data, job$scope)]
  if (is.null(fit$na.action)) rows else rows[-fit$na.action]
}

# A factor for each of `vcov`'s cluster columns, on those rows. The default call keeps unused levels.
clusters_of <- function(fit, job) {
  given <- job$request$vcov
  unused <- if (isTRUE(job$is_default) && !is.null(given$unused_levels)) given$unused_levels else 0
  list2DF(Map(function(codes, unused) {
    cluster <- factor(codes[rows_used(fit, job)])
    factor(as.integer(cluster), levels = seq_len(nlevels(cluster) + unused))
  }, given$cluster, unused))
}

# The observed and predicted values and the weights, of those rows of `data` that are complete.
held_out <- function(fit, data, weights, offset, type = "response") {
  frame <- eval(as.call(list(
    quote(model.frame), terms(fit), quote(data), weights = weights, offset = offset,
    xlev = fit$xlevels, na.action = na.pass
  )))
  fit$call$offset <- if (!is.null(offset)) frame[["(offset)"]]
  # An aliased column does not enter the prediction, but a row without it is still incomplete.
  crossing <- attr(fit$terms, "factors")
  is_used <- if (length(crossing)) rowSums(crossing) > 0 else FALSE
  has_terms <- if (any(is_used)) complete.cases(frame[which(is_used)]) else TRUE
  y <- model.response(frame)
  w <- if (is.null(weights)) rep(1, nrow(data)) else as.double(model.weights(frame))
  if (is.factor(y)) {
    y <- as.character(y) != levels(model.response(fit$model))[1]
  } else if (NCOL(y) == 2) {
    w <- w * rowSums(y)
    y <- ifelse(rowSums(y) == 0, 0, y[, 1] / rowSums(y))
  }
  rows <- list(y = to_doubles(y), predicted = to_doubles(predict(fit, data, type = type)), w = w)
  lapply(rows, `[`, has_terms & !is.na(rows$w * (rows$y - rows$predicted)))
}

test_rows <- function(fit, request, ...) {
  test <- request$holdout
  data <- decode_table(test$data, request$integers)
  held_out(fit, data, argument(test$weights), argument(request$offset), ...)
}

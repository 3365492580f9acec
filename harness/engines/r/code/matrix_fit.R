# A fit for a kind of model that estimates its coefficients from the model matrix.

# Returns the model frame. With this `method`, lm() fits nothing.
build_model_frame <- function(call_fitter) call_fitter(quote(lm), method = "model.frame")

# Returns a fit with the components of a glm that the shared calculators read.
#
# `estimate` is function(x, y, weights, offset) and returns one coefficient for each column of `x`,
# with NA for an aliased one. `family` supplies the link.
fit_model_matrix <- function(call_fitter, job, estimate, family = gaussian()) {
  frame <- build_model_frame(call_fitter)
  x <- model.matrix(terms(frame), frame, job$contrasts)
  response <- extract_response(frame)
  offset <- extract_offset(frame)
  coefficients <- as.double(estimate(x, response$y, response$weights, offset))
  names(coefficients) <- colnames(x)
  eta <- multiply_coefficients(x, coefficients) + offset
  fit <- list(
    coefficients = coefficients, rank = sum(!is.na(coefficients)), family = family,
    y = response$y, prior.weights = response$weights,
    linear.predictors = eta, fitted.values = family$linkinv(eta),
    model = frame, terms = terms(frame), xlevels = .getXlevels(terms(frame), frame),
    contrasts = attr(x, "contrasts"), na.action = attr(frame, "na.action"), call = list()
  )
  structure(fit, class = c("matrix_fit", "glm"))
}

# Returns the numeric response and the weights. A factor or two columns of counts are binomial.
extract_response <- function(frame) {
  y <- model.response(frame)
  weights <- if (is.null(model.weights(frame))) rep(1, nrow(frame)) else model.weights(frame)
  if (is.factor(y)) y <- y != levels(y)[1]
  if (NCOL(y) == 2) {
    trial_counts <- rowSums(y)
    weights <- weights * trial_counts
    y <- ifelse(trial_counts == 0, 0, y[, 1] / trial_counts)
  }
  list(y = as.double(y), weights = as.double(weights))
}

# Returns the sum of the offsets in `frame`, which is zero if it has none.
extract_offset <- function(frame) {
  offset <- model.offset(frame)
  if (is.null(offset)) numeric(nrow(frame)) else as.double(offset)
}

# Returns x %*% coefficients over the columns that are not aliased.
multiply_coefficients <- function(x, coefficients) {
  is_estimated <- !is.na(coefficients)
  as.double(x[, is_estimated, drop = FALSE] %*% coefficients[is_estimated])
}

# The predict() method. With `newdata`, object$call$offset holds the values of any `offset` key.
predict_matrix_fit <- function(object, newdata = NULL, type = "link", ...) {
  eta <- object$linear.predictors
  if (!is.null(newdata)) {
    predictors <- delete.response(object$terms)
    frame <- model.frame(predictors, newdata, na.action = na.pass, xlev = object$xlevels)
    x <- model.matrix(predictors, frame, object$contrasts)
    eta <- multiply_coefficients(x, object$coefficients) + extract_offset(frame)
    if (!is.null(object$call$offset)) eta <- eta + object$call$offset
  }
  if (type == "response") object$family$linkinv(eta) else eta
}

registerS3method("predict", "matrix_fit", predict_matrix_fit)

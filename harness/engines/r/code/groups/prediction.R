# Predictions for new rows, with their standard errors and intervals.

groups$prediction <- function(fit, job) {
  request <- job$request
  rows <- request$predict$rows
  data <- list2DF(decode_table(request$predict$data, request$integers), rows)
  # predict() would look the offset's functions up outside the formula's scope.
  fit$call$offset <- eval(argument(request$offset), data, job$scope)
  level <- interval_level(request)
  # predict() inverts the fit's triangle at a tolerance of 1e-7, whatever the fit's own was, and so
  # gives no standard errors for an ill-conditioned or separated glm.
  is_refused <- fit$rank && qr(triangle_of(fit))$rank < fit$rank
  values <- if (is_refused) {
    by_back_substitution(fit, data, level, job$summary())
  } else {
    by_predict(fit, data, level)
  }
  # For a glm with no coefficient, predict() recycles these to the number of training rows.
  lapply(values, rep_len, rows)
}

triangle_of <- function(fit) qr.R(fit$qr)[seq_len(fit$rank), seq_len(fit$rank), drop = FALSE]

by_predict <- function(fit, data, level) {
  if (inherits(fit, "glm")) {
    mean <- predict.glm(fit, data, type = "response", se.fit = TRUE)
    return(list(predictions = mean$fit, prediction_se = mean$se.fit))
  }
  scale <- sqrt(deviance(fit) / df.residual(fit))
  # With no coefficient, predict() makes one interval for each residual, and not each new row.
  if (!fit$rank) fit$residuals <- numeric(nrow(data))
  interval <- function(kind, ...) {
    predict(fit, data, scale = scale, df = df.residual(fit), interval = kind, level = level, ...)
  }
  mean <- interval("confidence", se.fit = TRUE)
  new <- interval("prediction", weights = 1)
  list(
    predictions = mean$fit[, "fit"], prediction_se = mean$se.fit,
    mean_low = mean$fit[, "lwr"], mean_high = mean$fit[, "upr"],
    prediction_low = new[, "lwr"], prediction_high = new[, "upr"]
  )
}

by_back_substitution <- function(fit, data, level, about) {
  terms <- delete.response(terms(fit))
  frame <- model.frame(terms, data, na.action = na.pass, xlev = fit$xlevels)
  x <- model.matrix(terms, frame, fit$contrasts)[, fit$qr$pivot[seq_len(fit$rank)], drop = FALSE]
  spread <- sqrt(colSums(backsolve(triangle_of(fit), t(x), transpose = TRUE)^2))
  eta <- predict(fit, data)
  if (inherits(fit, "glm")) {
    se <- spread * sqrt(about$dispersion) * abs(fit$family$mu.eta(eta))
    return(list(predictions = fit$family$linkinv(eta), prediction_se = se))
  }
  reach <- qt((1 + level) / 2, df.residual(fit)) * about$sigma
  list(
    predictions = eta, prediction_se = about$sigma * spread,
    mean_low = eta - reach * spread, mean_high = eta + reach * spread,
    prediction_low = eta - reach * sqrt(1 + spread^2), prediction_high = eta + reach * sqrt(1 + spread^2)
  )
}

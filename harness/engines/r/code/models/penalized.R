# Ridge, lasso and elastic net by glmnet, both at convergence and as its default call fits them.

# Rounding can prevent convergence at the first threshold, so it gets fewer multiplications.
glmnet_attempts <- list(c(threshold = 1e-28, cost = 3e8), c(threshold = 1e-24, cost = 3e10))

# Returns glmnet's arguments for the model of `job`, on the rows that the arguments give.
build_glmnet_arguments <- function(job, x, y, weights, offset) {
  penalty <- job$request$settings$penalty
  family <- get_penalized_family(job)$family
  has_intercept <- identical(colnames(x)[1], "(Intercept)")
  if (has_intercept) x <- x[, -1, drop = FALSE]
  factors <- penalty$factors
  if (is.list(factors)) {
    factors <- replace(rep(1, ncol(x)), match(names(factors), colnames(x)), unlist(factors))
  }
  arguments <- list(
    x = x, y = if (family == "binomial") cbind(1 - y, y) else y, family = family,
    weights = weights, offset = if (any(offset != 0)) offset, intercept = has_intercept,
    alpha = penalty$alpha, lambda = penalty[["lambda"]], standardize = penalty$standardize == 1,
    penalty.factor = factors, nlambda = penalty$nlambda, lambda.min.ratio = penalty$lambda_min_ratio
  )
  Filter(Negate(is.null), arguments)
}

get_penalized_family <- function(job) {
  name <- job$request$settings$family
  if (is.null(name)) gaussian() else getExportedValue("stats", name)()
}

# Returns `fitter` applied to `arguments`, under the settings in the list `control`.
call_glmnet <- function(fitter, arguments, control) {
  if ("control" %in% names(formals(glmnet::glmnet))) {
    return(do.call(fitter, c(arguments, list(control = control))))
  }
  # Before version 5, glmnet silently ignores `control`, and `pmin` is a setting of the session.
  if (!is.null(control$pmin)) {
    glmnet::glmnet.control(pmin = control$pmin)
    on.exit(glmnet::glmnet.control(factory = TRUE))
  }
  do.call(fitter, c(arguments, control[names(control) != "pmin"]))
}

# Returns `fitter` applied to `arguments`: with glmnet's defaults, or to convergence.
run_glmnet <- function(fitter, arguments, job) {
  fail <- function(message) stop(errorCondition(message, class = "glmnet_failure"))
  if (job$is_default) {
    control <- as.list(c(thresh = job$request$settings$penalty$thresh))
    return(suppressWarnings(call_glmnet(fitter, arguments, control)))
  }
  size <- dim(arguments$x)
  pass_cost <- size[2] * if (arguments$family == "gaussian" && size[2] < 500) size[2] else size[1]
  for (attempt in glmnet_attempts) {
    max_passes <- max(1e5, round(attempt[["cost"]] / (pass_cost + 100)))
    # By default glmnet takes a probability below 1e-9 as zero.
    control <- list(thresh = attempt[["threshold"]], maxit = max_passes, pmin = 1e-15)
    fit <- tryCatch(
      withCallingHandlers(call_glmnet(fitter, arguments, control), warning = function(condition) {
        if (!grepl("error code", conditionMessage(condition))) invokeRestart("muffleWarning")
      }),
      warning = identity, error = function(error) fail(conditionMessage(error))
    )
    if (!inherits(fit, "warning")) return(fit)
  }
  fail(sub("; solutions for.*", "", conditionMessage(fit)))
}

# Returns the fit. Its `path` has a column of coefficients for each lambda.
fit_penalized <- function(call_fitter, job) {
  state <- new.env()
  estimate <- function(x, y, weights, offset) {
    state$arguments <- build_glmnet_arguments(job, x, y, weights, offset)
    state$glmnet <- run_glmnet(glmnet::glmnet, state$arguments, job)
    state$path <- extract_glmnet_path(state$glmnet, state$arguments)
    state$path[, 1]
  }
  fit <- fit_model_matrix(call_fitter, job, estimate, get_penalized_family(job))
  fit[names(state)] <- mget(names(state), state)
  # As in glm(), a proportion of weight zero becomes 0.
  if (fit$family$family == "binomial" && NCOL(fit$model[[1]]) == 1) fit$y[!fit$prior.weights] <- 0
  fit
}

extract_glmnet_path <- function(glmnet_fit, arguments) {
  rbind(if (arguments$intercept) glmnet_fit$a0, as.matrix(glmnet_fit$beta))
}

get_fold_ids <- function(fit, job) as.integer(factor(job$request$folds[rows_used(fit, job)]))

# The folds take rows of the whole model matrix, as in cv.glmnet.
compute_penalized_validation <- function(fit, job) {
  values <- list()
  if (!is.null(job$request$holdout)) values$test_mse <- compute_path_test_mse(fit, job)
  if (is.null(job$request$folds)) return(values)
  x <- model.matrix(fit$terms, fit$model, job$contrasts)
  offset <- extract_offset(fit$model)
  weights <- fit$prior.weights
  splits <- lapply(split(seq_len(nrow(x)), get_fold_ids(fit, job)), function(rows) {
    arguments <- build_glmnet_arguments(
      job, x[-rows, , drop = FALSE], fit$y[-rows], weights[-rows], offset[-rows]
    )
    beta <- extract_glmnet_path(run_glmnet(glmnet::glmnet, arguments, job), arguments)
    eta <- drop(x[rows, , drop = FALSE] %*% beta) + offset[rows]
    list(y = fit$y[rows], predicted = fit$family$linkinv(eta), w = weights[rows])
  })
  c(values, cv_mse = pooled_mse(splits))
}

compute_path_test_mse <- function(fit, job) {
  apply(fit$path, 2, function(coefficients) {
    fit$coefficients[] <- coefficients
    pooled_mse(list(test_rows(fit, job$request)))
  })
}

compute_penalty_path <- function(fit, job) {
  values <- list(
    lambdas = fit$glmnet$lambda, coefficient_path = fit$path,
    nonzero_count_path = fit$glmnet$df, deviance_ratio_path = fit$glmnet$dev.ratio
  )
  if (!is.null(job$request$holdout)) values$test_mse_path <- compute_path_test_mse(fit, job)
  if (is.null(job$request$folds)) return(values)
  cv <- run_glmnet(glmnet::cv.glmnet, c(fit$arguments, list(foldid = get_fold_ids(fit, job))), job)
  c(values, list(
    cv_error_path = cv$cvm, cv_se_path = cv$cvsd,
    lambda_min = cv$lambda.min, lambda_1se = cv$lambda.1se
  ))
}

# Returns the statistics at convergence, and under `as_printed` those of the default call.
build_penalized_reply <- function(job) {
  reply <- tryCatch(fit_and_compute(job), glmnet_failure = identity)
  if (inherits(reply, "error")) {
    hint <- "raise the smallest lambda, or remove nearly collinear columns"
    return(list(cannot_fit = conditionMessage(reply), hint = hint, key = "penalty"))
  }
  reply$as_printed <- fit_and_compute(set_fit_mode(job, is_default = TRUE))
  reply
}

register_model_kind(
  "penalized", fit_penalized,
  calculators = list(
    penalty = function(fit, job) {
      list(nonzero_count = fit$glmnet$df, deviance_ratio = fit$glmnet$dev.ratio)
    },
    penalty_path = compute_penalty_path, validation = compute_penalized_validation
  ),
  build_reply = build_penalized_reply
)

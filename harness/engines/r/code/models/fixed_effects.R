# Fixed effects and instruments, by fixest or ivreg.
#
# fixest's default call decides the rows, the columns and their names, and gives `as_printed`. It
# stops demeaning at 1e-6, and finds collinear columns with an absolute tolerance on X'X. So the
# compared values come from a second call, with tight tolerances, on an orthonormal basis.

min_fixef_tol <- 2.3e-12
max_fixef_iterations <- 100000

# Returns fixest's fit of `formula`: linear, or of the family in `settings`.
call_fixest <- function(formula, data, settings, ...) {
  arguments <- Filter(Negate(is.null), list(formula, data, notes = FALSE, data.save = TRUE, ...))
  if (is.null(settings$family)) return(do.call(fixest::feols, arguments))
  do.call(fixest::feglm, c(arguments, family = settings$family))
}

# Returns fixest's `vcov` and `ssc` for iid errors, or for the `vcov` of `request` if `is_robust`.
build_vcov_arguments <- function(request, clusters, is_robust) {
  options <- request$settings$ssc
  flags <- c("K.adj", "K.exact", "G.adj")
  options[flags] <- lapply(options[flags], as.logical)
  type <- if (is_robust) "hetero" else "iid"
  if (is_robust && request$vcov$type == "HC0") options$K.adj <- FALSE
  if (is_robust && length(clusters)) type <- reformulate(sprintf("`%s`", clusters))
  list(vcov = type, ssc = do.call(fixest::ssc, options))
}

# Returns the indices of the rows that `subset` selects.
select_subset_rows <- function(job) {
  rows <- seq_len(nrow(job$data))
  subset <- job$request$subset
  if (is.null(subset)) rows else c(na.omit(rows[eval(argument(subset), job$data, job$scope)]))
}

# Returns the expressions that the fixed effect `expression` crosses with `^`.
split_crossed_effect <- function(expression) {
  if (!is.call(expression) || !identical(expression[[1]], quote(`^`))) return(list(expression))
  unlist(lapply(as.list(expression)[-1], split_crossed_effect))
}

# Returns fixest's default fit as `model`, with its inputs on the rows that it uses. `basis` maps
# its coefficients to those of all columns, and `clusters` has the names of the cluster columns.
fit_default_fixest <- function(job) {
  request <- job$request
  rows <- select_subset_rows(job)
  clusters <- request$vcov$cluster_names
  data <- job$data
  cluster_codes <- lapply(request$vcov$cluster, function(codes) replace(codes, codes < 0, NA))
  data[setdiff(clusters, names(data))] <- cluster_codes[!clusters %in% names(data)]
  data <- data[rows, , drop = FALSE]
  for (name in names(job$contrasts)) attr(data[[name]], "contrasts") <- job$contrasts[[name]]
  evaluate_argument <- function(given) {
    if (!is.null(given)) as.double(eval(argument(given, rows), data, job$scope))
  }
  # fixest evaluates its own calls in the formula's environment.
  functions <- as.list(job$scope)
  environment(job$formula) <- list2env(functions[names(functions) != "list"], parent = topenv())
  given <- build_vcov_arguments(request, clusters, !is.null(request$vcov))
  model <- call_fixest(
    job$formula, data, request$settings, vcov = given$vcov, ssc = given$ssc,
    weights = evaluate_argument(request$weights), offset = evaluate_argument(request$offset),
    fixef.rm = request$settings$fixef_rm, fixef.keep_names = TRUE
  )
  get_columns <- function(type) {
    columns <- model.matrix(model, type = type, collin.rm = FALSE, as.matrix = TRUE)
    if (is.null(columns)) matrix(0, nobs(model), 0) else columns
  }
  is_iv <- request$settings$has_instruments == 1
  types <- if (is_iv) c(x = "iv.exo", e = "iv.endo", z = "iv.inst") else c(x = "rhs")
  columns <- lapply(types, get_columns)
  if (!is_iv) columns$e <- matrix(0, nobs(model), 0)
  names <- c(sprintf("fit_%s", colnames(columns$e)), colnames(columns$x))
  names <- names[order(names != "(Intercept)")]
  basis <- diag(length(names))[, match(names(coef(model)), names), drop = FALSE]
  rownames(basis) <- names
  evaluate_factor <- function(expression) {
    factor(text_as_factor(request$labels)(eval(expression, data, job$scope))[fixest::obs(model)])
  }
  crossings <- lapply(model$fixef_vars, function(name) split_crossed_effect(str2lang(name)))
  crossings <- setNames(crossings, model$fixef_vars)
  variables <- unique(c(unlist(crossings), lapply(clusters, as.name)))
  list(
    model = model, columns = columns, basis = basis, y = as.double(get_columns("lhs")),
    y_scale = 1, y_shift = 0, is_default = TRUE, clusters = clusters,
    factors = lapply(variables, evaluate_factor),
    # Both are indices in `factors`.
    effect_indices = lapply(crossings, match, variables),
    cluster_indices = match(lapply(clusters, as.name), variables)
  )
}

# Returns a function of indices in `columns`. It gives the matrix that maps all `columns` to a basis
# of those, which is orthonormal after the effects of `model` are removed and omits aliased columns.
bind_within_basis <- function(columns, model, tol) {
  weights <- if (is.null(model$weights)) rep(1, nrow(columns)) else model$weights
  compute_norms <- function(x) sqrt(colSums(weights * x^2) / sum(weights))
  scales <- 1 / pmax(compute_norms(columns), 1e-300)
  within <- sweep(columns, 2, scales, "*")
  if (length(model$fixef_id) && ncol(columns)) {
    within <- fixest::demean(
      within, lapply(model$fixef_id, c),
      weights = weights, tol = min_fixef_tol, iter = max_fixef_iterations, notes = FALSE
    )
  }
  within[, compute_norms(within) <= tol] <- 0
  function(indices) {
    factored <- qr(within[, indices, drop = FALSE] * sqrt(weights / sum(weights)), tol = tol)
    rank <- factored$rank
    kept <- indices[factored$pivot[seq_len(rank)]]
    basis <- matrix(0, ncol(columns), rank)
    if (rank) basis[kept, ] <- scales[kept] * backsolve(qr.R(factored), diag(rank), rank)
    basis
  }
}

# Returns `default`, the result of fit_default_fixest(), refitted to convergence.
converge_fixest <- function(default, job) {
  model <- default$model
  settings <- job$request$settings
  columns <- do.call(cbind, default$columns)
  parts <- rep(names(default$columns), vapply(default$columns, ncol, 0L))
  indices <- split(seq_along(parts), factor(parts, c("x", "e", "z")))
  has_intercept <- "(Intercept)" %in% colnames(default$columns$x)
  find_basis <- bind_within_basis(columns, model, job$request$tol)
  x_basis <- find_basis(indices$x)
  if (has_intercept) x_basis[1, 1] <- 1
  # Removing the exogenous regressors from the others changes none of the tests.
  extend_basis <- function(added) {
    basis <- find_basis(c(indices$x, added))
    basis[, seq_len(ncol(basis)) > ncol(x_basis), drop = FALSE]
  }
  e_basis <- do.call(cbind, c(list(x_basis[, 0, drop = FALSE]), lapply(indices$e, extend_basis)))
  is_slope <- seq_len(ncol(x_basis)) > has_intercept
  bases <- list(x = x_basis[, is_slope, drop = FALSE], e = e_basis, z = extend_basis(indices$z))
  blocks <- lapply(bases, function(basis) columns %*% basis)
  # fixest's tolerance for demeaning is absolute on small values.
  y_scale <- if (is.null(settings$family)) min(1, sd(default$y)) else 1
  # Without effects, fixest adds the offset to each first stage's fitted values.
  is_shifted <- !is.null(model$offset) && length(indices$e) && !length(model$fixef_id)
  y_shift <- if (is_shifted) model$offset else 0
  scaled_offset <- if (!is.null(model$offset) && !is_shifted) model$offset / y_scale
  data <- data.frame(y = (default$y - y_shift) / y_scale)
  data[sprintf("f%d", seq_along(default$factors))] <- default$factors
  sums <- list()
  for (name in names(blocks)) {
    terms <- sprintf("%s%d", name, seq_len(ncol(blocks[[name]])))
    data[terms] <- as.data.frame(blocks[[name]])
    sums[[name]] <- paste(c(if (name == "x") as.integer(has_intercept), terms), collapse = " + ")
  }
  effects <- lapply(default$effect_indices, function(indices) paste0("f", indices, collapse = "^"))
  sides <- c(
    sums$x, if (length(effects)) paste(effects, collapse = " + "),
    if (ncol(e_basis)) paste(sums$e, "~", sums$z)
  )
  converged <- default
  converged$is_default <- FALSE
  converged[c("y_scale", "y_shift")] <- list(y_scale, y_shift)
  converged$clusters <- sprintf("f%d", default$cluster_indices)
  # In both fits the endogenous regressors follow any intercept.
  rows <- append(indices$x, indices$e, has_intercept)
  intercept_basis <- x_basis[, !is_slope, drop = FALSE]
  converged$basis <- y_scale * cbind(intercept_basis, e_basis, bases$x)[rows, , drop = FALSE]
  rownames(converged$basis) <- rownames(default$basis)
  refit <- function(offset = scaled_offset, ...) {
    call_fixest(
      as.formula(paste("y ~", paste(sides, collapse = " | "))), data, settings,
      weights = model$weights, offset = offset, fixef.rm = "none", fixef.keep_names = TRUE,
      fixef.tol = min_fixef_tol, fixef.iter = max_fixef_iterations, collin.tol = 1e-300, ...
    )
  }
  converged$model <- if (is.null(settings$family)) {
    refit()
  } else {
    # feglm's covariance has the weights of the step before the last, so it is restarted.
    restart <- function(fit, ...) refit(etastart = fit$linear.predictors, glm.tol = 1e-12, ...)
    fit <- restart(restart(restart(model)))
    # It halves a first step towards its offset if that step fits worse than a predictor of zero.
    # With the solution as the offset, the halved step is still at the solution.
    if (fit$iterations > 2) {
      fields <- c("hessian", "cov.iid", "cov.unscaled", "scores")
      fit[fields] <- unclass(restart(fit, offset = fit$linear.predictors))[fields]
    }
    fit
  }
  converged
}

# Returns an object that the shared calculators take for the result of lm().
build_lm_like_fit <- function(coefficients, y, residuals, weights, ...) {
  structure(class = "lm", list(
    coefficients = coefficients, residuals = residuals, fitted.values = y - residuals,
    weights = weights, rank = sum(!is.na(coefficients)), model = model.frame(y ~ 1), ...
  ))
}

# Returns the covariance matrix of the kept coefficients of `result`, with the df of t as `df`.
compute_fixest_covariance <- function(result, job, is_robust) {
  basis <- result$basis[rowSums(result$basis != 0) > 0, , drop = FALSE]
  if (!length(basis)) return(structure(basis, df = NA))
  given <- build_vcov_arguments(job$request, result$clusters, is_robust)
  raw <- vcov(result$model, given$vcov, ssc = given$ssc, vcov_fix = result$is_default)
  covariance <- basis %*% raw %*% t(basis)
  # fixest's repair of a matrix that is not positive definite depends on the basis.
  if (is_robust && length(result$clusters) > 1 && all(is.finite(covariance))) {
    spectrum <- eigen(covariance, symmetric = TRUE)
    covariance <- covariance - with(spectrum, vectors %*% (pmin(values, 0) * t(vectors)))
  }
  structure(covariance, df = attr(raw, "df.t"))
}

# Returns the tests of the instruments in `result`.
compute_fixest_diagnostics <- function(result) {
  model <- result$model
  get_test <- function(name) {
    test <- fixest::fitstat(model, name)[[1]]
    if (is.list(test)) test else list(stat = NA, p = NA)
  }
  hausman <- get_test("wh")
  sargan <- get_test("sargan")
  # fixest divides a weighted sum of squares by an unweighted one.
  if (!result$is_default && !is.null(model$weights) && !is.na(sargan$stat)) {
    errors <- resid(model)
    weighted_squares <- sum(model$weights * (errors - weighted.mean(errors, model$weights))^2)
    ratio <- sum((errors - mean(errors))^2) / weighted_squares
    sargan$stat <- nobs(model) - (nobs(model) - sargan$stat) * ratio
    sargan$p <- pchisq(sargan$stat, sargan$df, lower.tail = FALSE)
  }
  first_stages <- vapply(fixest::fitstat(model, "ivf1"), `[[`, 0, "stat")
  list(
    first_stage_f = by_term(first_stages, colnames(result$columns$e)),
    wu_hausman = hausman$stat, wu_hausman_p = hausman$p, sargan = sargan$stat, sargan_p = sargan$p
  )
}

# Returns the estimates of the effects in `result`, labelled by effect and level.
compute_fixest_effects <- function(result) {
  model <- result$model
  estimates <- fixest::fixef(model, notes = FALSE, sorted = FALSE, fixef.tol = min_fixef_tol)
  tables <- Map(function(name, indices, values, codes) {
    factors <- lapply(result$factors[indices], `[`, match(seq_along(values), codes))
    labels <- paste0(name, ".", do.call(paste, c(factors, sep = "_")))
    data.frame(labels, values = unname(values))[do.call(order, factors), ]
  }, names(result$effect_indices), result$effect_indices, estimates, model$fixef_id)
  with(do.call(rbind, unname(tables)), by_term(result$y_scale * values, labels))
}

# Returns fixest's R² of each of `types`.
compute_fixest_r_squared <- function(result, types) {
  model <- result$model
  r_squared <- fixest::r2(model, types)
  # With as many effect parameters as rows, fixest multiplies the unexplained fraction by 0 / 0.
  if (!result$is_default && identical(types, "wr2") && is.nan(r_squared)) {
    weights <- if (is.null(model$weights)) 1 else model$weights
    return(1 - sum(weights * (result$y / result$y_scale - fitted(model))^2) / model$ssr_fe_only)
  }
  if (result$is_default || is.null(model$weights) || !ncol(result$columns$e)) return(r_squared)
  # With instruments, fixest divides an unweighted sum of squares by a weighted one.
  squares <- ((result$y - result$y_shift) / result$y_scale - fitted(model))^2
  1 - (1 - r_squared) * sum(model$weights * squares) / sum(squares)
}

# Returns the fit that the calculators take, from a result of fixest.
wrap_fixest_result <- function(result, job) {
  model <- result$model
  coefficients <- drop(result$basis %*% as.double(coef(model)))
  coefficients[rowSums(result$basis != 0) == 0] <- NA
  names(coefficients) <- rownames(result$basis)
  build_lm_like_fit(
    coefficients, result$y, result$y_scale * resid(model), model$weights,
    df.residual = nobs(model) - model$nparams,
    squares = result$y_scale^2 * deviance(model),
    get_likelihood = function() {
      c(logLik(model), AIC(model), BIC(model)) + c(-1, 2, 2) * nobs(model) * log(result$y_scale)
    },
    get_r_squared = function(types) compute_fixest_r_squared(result, types),
    get_covariance = function(is_robust) compute_fixest_covariance(result, job, is_robust),
    get_diagnostics = function() compute_fixest_diagnostics(result),
    get_effects = function() compute_fixest_effects(result)
  )
}

# Returns the fit that the calculators take, from ivreg::ivreg().
fit_ivreg <- function(job) {
  formula <- job$formula
  parts <- formula[[2]][[3]]
  endogenous <- parts[[3]]
  exogenous <- parts[[2]]
  if (is.call(exogenous) && identical(exogenous[[1]], quote(`|`))) exogenous <- exogenous[[2]]
  two_part <- bquote(
    .(formula[[2]][[2]]) ~ .(exogenous) + (.(endogenous)) | .(exogenous) + (.(formula[[3]]))
  )
  job$formula <- structure(two_part, class = "formula", .Environment = job$scope)
  rows <- select_subset_rows(job)
  if (!is.null(job$request$weights)) {
    weights <- eval(argument(job$request$weights), job$data, job$scope)
    rows <- rows[!weights[rows] %in% 0]
  }
  model <- bind_fit_arguments(job, subset = rows)(ivreg::ivreg)
  if (!is.null(model$na.action)) rows <- rows[-model$na.action]
  names <- names(coef(model))
  coefficients <- coef(model)[order(names != "(Intercept)", !names %in% names(model$endogenous))]
  about <- summary(model, diagnostics = TRUE)
  tests <- about$diagnostics
  is_first_stage <- startsWith(rownames(tests), "Weak")
  get_covariance <- function(is_robust) {
    given <- job$request$vcov
    covariance <- if (!is_robust) {
      vcov(model, complete = FALSE)
    } else if (is.null(given$cluster)) {
      sandwich::vcovHC(model, type = given$type)
    } else {
      sandwich::vcovCL(model, list2DF(lapply(given$cluster, `[`, rows)), type = given$type)
    }
    kept <- names(coefficients)[!is.na(coefficients)]
    structure(covariance[kept, kept, drop = FALSE], df = df.residual(model))
  }
  build_lm_like_fit(
    coefficients, as.double(model$y), as.double(residuals(model)), model$weights,
    df.residual = df.residual(model), squares = about$sigma^2 * df.residual(model),
    get_likelihood = function() rep(NA, 3),
    get_r_squared = function(types) c(about$r.squared, about$adj.r.squared),
    get_covariance = get_covariance,
    get_diagnostics = function() {
      list(
        first_stage_f = by_term(tests[is_first_stage, 3], names(model$endogenous)),
        wu_hausman = tests["Wu-Hausman", 3], wu_hausman_p = tests["Wu-Hausman", 4],
        sargan = tests["Sargan", 3], sargan_p = tests["Sargan", 4]
      )
    }
  )
}

# Returns the coefficient table of `fit` under its iid or its robust covariance matrix.
build_coefficient_table <- function(fit, job, is_robust) {
  covariance <- fit$get_covariance(is_robust)
  df <- if (is.null(job$request$settings$family)) attr(covariance, "df") else Inf
  errors <- by_coefficient(fit, sqrt(diag(covariance)))
  margins <- errors * qt((1 + interval_level(job$request)) / 2, df)
  list(
    std_errors = errors, t_values = fit$coefficients / errors,
    p_values = 2 * pt(-abs(fit$coefficients / errors), df),
    conf_low = fit$coefficients - margins, conf_high = fit$coefficients + margins
  )
}

fixed_effects_calculators <- list(
  summary = function(fit, job) {
    variance <- fit$squares / fit$df.residual
    c(
      list(residual_mse = variance, sigma = sqrt(variance), df_residual = fit$df.residual),
      setNames(as.list(fit$get_likelihood()), c("log_likelihood", "aic", "bic")),
      list(coefficients = fit$coefficients), build_coefficient_table(fit, job, FALSE)
    )
  },
  robust = function(fit, job) {
    table <- build_coefficient_table(fit, job, TRUE)[1:3]
    setNames(table, paste0("robust_", names(table)))
  },
  squares = function(fit, job) {
    setNames(as.list(fit$get_r_squared(c("r2", "ar2"))), c("r_squared", "adj_r_squared"))
  },
  within = function(fit, job) list(within_r_squared = fit$get_r_squared("wr2")),
  deviance = function(fit, job) list(deviance = fit$squares),
  effects = function(fit, job) list(fixed_effect_estimates = fit$get_effects()),
  instruments = function(fit, job) fit$get_diagnostics(),
  wald = function(fit, job) {
    covariance <- fit$get_covariance(!is.null(job$request$vcov))
    compute_wald_statistics(fit, job, covariance, attr(covariance, "df"))
  },
  correlations = function(fit, job) {
    list(correlations = correlations_in(fit$get_covariance(FALSE), fit))
  },
  robust_correlations = function(fit, job) {
    list(robust_correlations = correlations_in(fit$get_covariance(TRUE), fit))
  }
)

# Returns the statistics at convergence, and under `as_printed` those of fixest's default call.
build_fixed_effects_reply <- function(job) {
  is_ivreg <- job$request$settings$conventions == "ivreg"
  if (!is_ivreg && package_version(getNamespaceVersion("fixest")) < "0.13") {
    message <- "fixest before 0.13 has other conventions, and this R has such a version"
    return(list(cannot_fit = message, hint = "use a later R or fixest", key = "formula"))
  }
  # fixest prints a first stage before it rejects the instruments.
  utils::capture.output(
    default <- tryCatch(if (is_ivreg) fit_ivreg(job) else fit_default_fixest(job), error = identity)
  )
  describe_refusal <- function(error) {
    message <- gsub("\\s+", " ", sub("^in [^\n]*\n", "", conditionMessage(error)))
    list(cannot_fit = message, hint = "change the formula", key = "formula")
  }
  if (inherits(default, "error")) return(describe_refusal(default))
  if (is_ivreg) return(compute_statistics(default, job))
  # The later calls' arguments are not the user's, and checking them takes a third of the time.
  previous_options <- options(dreamerr_check = FALSE)
  on.exit(options(previous_options))
  # Only with tight tolerances may fixest see that a first stage fits perfectly.
  keep_iv_error <- function(error) {
    if (grepl("[IV error]", conditionMessage(error), fixed = TRUE)) error else stop(error)
  }
  utils::capture.output(converged <- tryCatch(converge_fixest(default, job), error = keep_iv_error))
  if (inherits(converged, "error")) return(describe_refusal(converged))
  reply <- compute_statistics(wrap_fixest_result(converged, job), job)
  reply$as_printed <- compute_statistics(wrap_fixest_result(default, job), job)
  reply
}

register_model_kind(
  "fixed_effects", function(call_fitter, job) stop("a fixed_effects model is never refitted"),
  calculators = fixed_effects_calculators, build_reply = build_fixed_effects_reply
)

# Subset selection by leaps::regsubsets.

# The tolerance in a regsubsets fit is this fraction of a bound on each column's norm.
leaps_tol <- 5e-10
max_enumerated_subsets <- 5000

stop_leaps <- function(message) stop(errorCondition(message, class = "leaps_failure"))

# Returns `value`, a call to leaps. Its warnings are about dependent columns, which are handled.
call_leaps <- function(value) {
  tryCatch(suppressWarnings(value), error = function(error) {
    stop_leaps(paste("regsubsets fails:", conditionMessage(error)))
  })
}

has_leaps_dependency <- function(x, weights) qr(x * sqrt(weights), tol = leaps_tol)$rank < ncol(x)

# Returns the indices of the best columns at each size, by a QR fit of each candidate subset.
# `compute_rss` gives Inf for dependent columns, and `kept` has those that lm() does not alias.
search_subsets <- function(compute_rss, column_count, kept, size_count, method) {
  select_best <- function(subsets) subsets[[which.min(vapply(subsets, compute_rss, 0))]]
  add_column <- function(subset, ...) {
    select_best(lapply(setdiff(seq_len(column_count), subset), c, subset))
  }
  drop_column <- function(subset, ...) select_best(lapply(subset, setdiff, x = subset))
  sizes <- seq_len(size_count)
  switch(method,
    exhaustive = lapply(sizes, function(size) {
      select_best(utils::combn(column_count, size, simplify = FALSE))
    }),
    forward = Reduce(add_column, sizes, integer(), accumulate = TRUE)[-1],
    backward = rev(as.list(Reduce(drop_column, kept[-1], kept, accumulate = TRUE)))[sizes]
  )
}

# Returns the criteria of summary.regsubsets from search_subsets(). With dependent or nearly
# dependent columns, leaps can omit sizes or miss the best subset.
compute_dependent_criteria <- function(x, fit, has_intercept, settings, tol) {
  triangle <- qr.R(qr(cbind(x, fit$y) * sqrt(fit$prior.weights), tol = 0))
  list_columns <- function(subset) c(seq_len(has_intercept), sort(subset) + has_intercept)
  fit_columns <- function(subset) {
    .lm.fit(triangle[, list_columns(subset), drop = FALSE], triangle[, ncol(triangle)], tol = tol)
  }
  compute_rss <- function(subset) {
    result <- fit_columns(subset)
    if (result$rank < length(subset) + has_intercept) Inf else sum(result$residuals^2)
  }
  column_count <- ncol(x) - has_intercept
  full <- fit_columns(seq_len(column_count))
  kept <- setdiff(full$pivot[seq_len(full$rank)] - has_intercept, 0)
  if (!length(kept)) stop_leaps("regsubsets has no column that varies in the rows used")
  size_count <- min(settings$max_size, length(kept))
  subsets <- search_subsets(compute_rss, column_count, kept, size_count, settings$method)
  rss <- vapply(subsets, compute_rss, 0)
  fraction <- rss / compute_rss(integer())
  n <- nrow(x)
  k <- lengths(subsets) + has_intercept
  is_member <- function(subset) setNames(seq_len(ncol(x)) %in% list_columns(subset), colnames(x))
  list(
    which = t(vapply(subsets, is_member, logical(ncol(x)))), rss = rss, rsq = 1 - fraction,
    adjr2 = 1 - fraction * (n - has_intercept) / (n - k),
    cp = rss / sum(full$residuals^2) * (n - ncol(x)) + 2 * k - n,
    bic = n * log(fraction) + k * log(n)
  )
}

# Returns a matrix fit with `path`, which has a column of coefficients for each size, and the
# `criteria` of summary.regsubsets.
fit_subsets <- function(call_fitter, job) {
  settings <- job$request$settings$selection
  fit <- fit_model_matrix(call_fitter, job, function(x, ...) numeric(ncol(x)))
  x <- model.matrix(fit$terms, fit$model, job$contrasts)
  has_intercept <- attr(fit$terms, "intercept") == 1
  # leaps matches columns by name, and its formula method drops the first even without an intercept.
  colnames(x) <- paste0("column", seq_len(ncol(x)))
  if (has_intercept) colnames(x)[1] <- "(Intercept)"
  candidates <- if (has_intercept) x[, -1, drop = FALSE] else x
  if (!has_intercept && has_leaps_dependency(candidates, fit$prior.weights)) {
    stop_leaps("regsubsets fails on linearly dependent columns if there is no intercept")
  }
  run_leaps <- function(columns) {
    utils::capture.output(search <- call_leaps(leaps::regsubsets(
      columns, fit$y,
      weights = fit$prior.weights, nvmax = min(settings$max_size, ncol(columns)),
      intercept = has_intercept, method = settings$method, really.big = TRUE
    )))
    search
  }
  search <- run_leaps(candidates)
  # The exhaustive search aborts if a column's squared residual norm is below a tolerance for the
  # norm itself. Large columns prevent that, and no criterion depends on their scale.
  if (search$ier != 0 && !job$is_default) {
    magnitudes <- pmax(apply(abs(candidates), 2, max), 1e-250)
    search <- run_leaps(sweep(candidates, 2, 2^(40 - round(log2(magnitudes))), "*"))
    job$log$is_corrected <- TRUE
  }
  # Without an intercept, leaps leaves the weights out of the total sum of squares.
  if (!has_intercept && !job$is_default) search$nullrss <- sum(fit$prior.weights * fit$y^2)
  fit$criteria <- call_leaps(summary(search))
  tol <- job$request$tol
  subset_count <- sum(choose(ncol(candidates), seq_len(min(settings$max_size, ncol(x)))))
  is_feasible <- settings$method != "exhaustive" || subset_count <= max_enumerated_subsets
  is_dependent <- any(search$lindep | sqrt(search$d) <= search$tol / leaps_tol * max(tol, 1e-6))
  if (is_dependent && is_feasible && !job$is_default) {
    fit$criteria <- compute_dependent_criteria(x, fit, has_intercept, settings, tol)
    job$log$is_corrected <- TRUE
  }
  sizes <- seq_len(min(settings$max_size, length(fit$criteria$rss)))
  fit$path <- vapply(sizes, function(size) {
    # coef.regsubsets names the wrong columns once leaps has reordered dependent ones.
    columns <- colnames(x) %in% names(which(fit$criteria$which[size, ]))
    estimates <- lm.wfit(x[, columns, drop = FALSE], fit$y, fit$prior.weights, tol = 1e-12)
    replace(numeric(ncol(x)), columns, estimates$coefficients)
  }, numeric(ncol(x)))
  fit
}

# Returns the rows that `predict_rows(fit)` gives, for the subset of `size`; NA if there is none.
predict_with_subset <- function(fit, size, predict_rows) {
  if (size > ncol(fit$path)) {
    return(list(y = NA_real_, predicted = NA_real_, w = 1))
  }
  fit$coefficients[] <- fit$path[, size]
  predict_rows(fit)
}

compute_subset_statistics <- function(fit, job) {
  request <- job$request
  sizes <- seq_len(ncol(fit$path))
  values <- lapply(fit$criteria[c("rss", "rsq", "adjr2", "cp", "bic")], `[`, sizes)
  names(values) <- paste0("subset_", c("rss", "r_squared", "adj_r_squared", "cp", "bic"))
  values$subset_coefficients <- fit$path
  predict_by_size <- function(fit, ...) {
    lapply(sizes, predict_with_subset, fit = fit, predict_rows = function(each) held_out(each, ...))
  }
  pool_by_size <- function(splits) {
    vapply(sizes, function(size) pooled_mse(lapply(splits, `[[`, size)), 0)
  }
  if (!is.null(request$holdout)) {
    data <- decode_table(request$holdout$data, request$integers)
    splits <- list(predict_by_size(fit, data, argument(request$holdout$weights), NULL))
    values$subset_test_mse <- pool_by_size(splits)
  }
  if (!is.null(request$folds)) {
    rows <- rows_used(fit, job)
    values$subset_cv_mse <- pool_by_size(lapply(split(rows, request$folds[rows]), function(fold) {
      training <- setdiff(rows, fold)
      refit <- job$fit_on(job$data[training, , drop = FALSE], training)
      predict_by_size(refit, job$data[fold, , drop = FALSE], argument(request$weights, fold), NULL)
    }))
  }
  values
}

build_selection_reply <- function(job) {
  job$log <- new.env()
  job <- set_fit_mode(job, is_default = FALSE) # so that a fold's refit has the log too
  reply <- tryCatch(fit_and_compute(job), leaps_failure = identity)
  if (inherits(reply, "error")) {
    hint <- "add an intercept, or remove the dependent columns"
    return(list(cannot_fit = conditionMessage(reply), hint = hint, key = "formula"))
  }
  omits_weights <- !is.null(job$request$weights) && !"(Intercept)" %in% reply$coefficients
  if (omits_weights || isTRUE(job$log$is_corrected)) {
    reply$as_printed <- fit_and_compute(set_fit_mode(job, is_default = TRUE))
  }
  reply
}

register_model_kind(
  "selection", fit_subsets, list(subsets = compute_subset_statistics), build_selection_reply
)

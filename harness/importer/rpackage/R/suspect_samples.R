# Samples: the predictions of one fit for a set of rows, with their observed responses.
#
# The rules for suspect results recognize a script's values by comparing them with samples.

suspect_state <- list2env(list(
  samples = list(), cutoffs = numeric(), aggregates = list(),
  statement_summaries = list(), formatted_values = numeric(),
  variants = list(corrected = new.env(), perturbed = new.env())
))
suspect_limits <- list(samples = 40, fits = 25, calls = 5000, formatted_values = 500, outputs = 200)

# Whether the numeric vectors `actual` and `expected` are equal apart from rounding error.
is_numerically_equal <- function(actual, expected) {
  is.numeric(actual) && is.numeric(expected) && length(actual) == length(expected) &&
    isTRUE(all(
      actual == expected | abs(actual - expected) <= 1e-10 * abs(expected) |
        (is.na(actual) & is.na(expected))
    ))
}

# Whether `value` has at most `digits` significant digits, so that a match may be a coincidence.
has_few_digits <- function(value, digits = 6) {
  is_numerically_equal(value, signif(value, digits))
}

# Returns the indices in `pool` of the non-missing `values`, or NULL if one is not in `pool`.
# Each index is used once. Among equal values, those that are not `is_fitted` are used first.
locate_sample_values <- function(values, pool, is_fitted = logical(length(pool))) {
  if (length(values) == length(pool) && isTRUE(all.equal(c(values), pool, 1e-9, NULL, FALSE,
                                                         check.attributes = FALSE))) {
    return(which(!is.na(values)))
  }
  values <- values[!is.na(values)]
  if (length(values) < 2 || length(values) > length(pool) || has_few_digits(values)) return(NULL)
  values <- signif(values, 8)
  pool_order <- order(is_fitted)
  pool <- signif(pool, 8)[pool_order]
  if (!all(values %in% pool)) return(NULL)
  build_keys <- function(x) make.unique(as.character(match(x, pool)))
  indices <- pool_order[match(build_keys(values), build_keys(pool))]
  if (!anyNA(indices)) indices
}

is_binomial_fit <- function(fit) isTRUE(fit$family$family %in% c("binomial", "quasibinomial"))

is_sample_fit <- function(fit) {
  inherits(fit, "lm") && class(fit)[1] %in% c("lm", "aov", "glm", "negbin") &&
    is.data.frame(fit$model) && inherits(fit$qr, "qr")
}

build_training_sample <- function(fit) {
  predicted <- unname(fit$fitted.values)
  observed <- if (inherits(fit, "glm")) fit$y else fit$model[[1]]
  list(
    fit = fit, is_training = TRUE, predicted = predicted, link = unname(fit$linear.predictors),
    observed = if (is.numeric(observed)) as.double(observed) else predicted + NA,
    fitted_indices = seq_along(predicted)
  )
}

# Returns the response of `fit` in `newdata`, coded as the fit codes it, or NA for each row.
evaluate_sample_response <- function(fit, newdata) {
  code <- fit$terms[[2]]
  response <- if (all(all.vars(code) %in% names(newdata))) {
    tryCatch(eval(code, newdata, environment(fit$terms)), error = function(error) NULL)
  }
  if (is.factor(response) || is.character(response)) {
    response <- response != levels(factor(fit$model[[1]]))[1]
  }
  if (length(response) == nrow(newdata)) as.double(response) else rep(NA_real_, nrow(newdata))
}

# Returns the sample for `newdata`, or NULL if `fit` does not give one prediction for each row.
build_prediction_sample <- function(fit, newdata) {
  link <- unname(predict(fit, newdata))
  if (length(link) != nrow(newdata)) return(NULL)
  is_glm <- inherits(fit, "glm")
  list(
    fit = fit, is_training = FALSE, newdata = newdata, link = if (is_glm) link,
    predicted = if (is_glm) fit$family$linkinv(link) else link,
    observed = evaluate_sample_response(fit, newdata),
    fitted_indices = find_fitted_rows(fit, newdata)
  )
}

subset_sample <- function(sample, indices) {
  for (field in c("predicted", "link", "observed", "fitted_indices")) {
    sample[field] <- list(sample[[field]][indices])
  }
  if (!sample$is_training) sample$newdata <- sample$newdata[indices, , drop = FALSE]
  sample$is_subset <- TRUE
  sample
}

# Returns the rows that `fit` was fitted to, with the other columns of its data if it is known.
get_fitted_table <- function(fit) {
  table <- fit$model
  data <- attr(fit, "source_data")
  if (is.data.frame(data) && all(rownames(table) %in% rownames(data))) {
    table <- as.data.frame(data)[rownames(table), , drop = FALSE]
  }
  table[get_sample_weights(list(fit = fit)) > 0, , drop = FALSE]
}

# Returns, for each row of `newdata`, its index in the model frame of `fit`, or NA.
#
# Row names identify rows if the rows that share a name also share their values. Otherwise the
# values identify them, provided that duplicates among the fitted rows cannot explain the matches.
find_fitted_rows <- function(fit, newdata) {
  no_indices <- rep(NA_integer_, nrow(newdata))
  table <- get_fitted_table(fit)
  is_vector <- function(name) is.atomic(table[[name]]) && is.null(dim(table[[name]]))
  columns <- Filter(is_vector, intersect(names(table), names(newdata)))
  if (!length(columns)) return(no_indices)
  keys <- build_row_keys(table[columns], as.list(newdata)[columns])
  fitted_keys <- keys[seq_len(nrow(table))]
  new_keys <- keys[nrow(table) + seq_len(nrow(newdata))]
  indices <- match(rownames(newdata), rownames(table))
  has_row_names <- .row_names_info(newdata) > 0 ||
    (!all(is.na(indices)) && all(all.vars(fit$terms[[2]]) %in% columns))
  is_consistent <- all(new_keys == fitted_keys[indices], na.rm = TRUE)
  if (!is_consistent || !has_row_names) {
    indices <- match(new_keys, fitted_keys)
    duplicate_fraction <- mean(fitted_keys %in% fitted_keys[duplicated(fitted_keys)])
    min_match_count <- max(3, 5 * duplicate_fraction * length(indices))
    if (length(columns) < 2 || sum(!is.na(indices)) < min_match_count) return(no_indices)
  }
  match(rownames(table), rownames(fit$model))[indices]
}

# Returns the linear predictor for `sample` from a fit without its rows, or NULL if too few remain.
predict_without_sample <- function(sample) {
  fit <- sample$fit
  is_kept <- !seq_len(nrow(fit$model)) %in% sample$fitted_indices
  if (sum(is_kept) <= fit$rank || isTRUE(sample$is_rescaled)) return(NULL)
  design <- model.matrix(fit)
  response <- model.response(fit$model)
  refit <- glm.fit(
    design[is_kept, , drop = FALSE],
    if (is.matrix(response)) response[is_kept, ] else response[is_kept],
    weights = model.weights(fit$model)[is_kept], offset = model.offset(fit$model)[is_kept],
    family = family(fit)
  )
  if (refit$rank < fit$rank) return(NULL)
  fit$coefficients <- refit$coefficients
  rows <- sample$fitted_indices
  if (!sample$is_training) return(unname(predict(fit, sample$newdata)))
  change <- ifelse(is.na(coef(fit)), 0, coef(fit) - coef(sample$fit))
  c(design[rows, , drop = FALSE] %*% change) + family(fit)$linkfun(sample$predicted)
}

# Adds `sample` to those of the statement that is being evaluated again.
register_sample <- function(sample) {
  samples <- c(list(sample), suspect_state$samples)
  suspect_state$samples <- utils::head(samples, suspect_limits$samples)
  suspect_state$new_samples <- c(list(sample), suspect_state$new_samples)
}

# Returns the SSE of `sample`, with the prior weights if it is a fit's whole training set.
compute_sample_sse <- function(sample) {
  weights <- if (sample$is_training && is.null(sample$is_subset)) get_sample_weights(sample) else 1
  sum(weights * (sample$observed - sample$predicted)^2, na.rm = TRUE)
}

get_sample_weights <- function(sample) {
  weights <- if (inherits(sample$fit, "glm")) sample$fit$prior.weights else sample$fit$weights
  if (is.null(weights)) 1 else weights
}

count_scored_rows <- function(sample) sum(!is.na(sample$observed - sample$predicted))

# Whether `sample` has exactly the rows that its fit was fitted to.
has_training_rows <- function(sample) {
  identical(sort(sample$fitted_indices, na.last = TRUE), seq_len(nrow(sample$fit$model)))
}

# Returns the legitimate divisors of the SSE of `sample`.
list_mse_divisors <- function(sample) {
  if (!has_training_rows(sample)) return(count_scored_rows(sample))
  fit <- sample$fit
  weights <- get_sample_weights(sample)
  c(fit$df.residual, nobs(fit), if (length(weights) > 1) sum(weights) - c(0, fit$rank))
}

# Returns a number for each row of `first` and then of `second`, which is the same for equal rows.
build_row_keys <- function(first, second) {
  keys <- 0
  for (name in names(first)) {
    pair <- list(first[[name]], second[[name]])
    is_numeric <- all(vapply(pair, is.numeric, NA))
    values <- if (is_numeric) signif(unlist(pair), 15) else unlist(lapply(pair, as.character))
    keys <- keys * length(values) + match(values, values)
    keys <- as.double(match(keys, keys))
  }
  keys
}

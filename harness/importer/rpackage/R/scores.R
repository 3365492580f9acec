# Scores that a script computes by hand from predictions.
#
# No hold-out set is guessed. In mean((y - predict(fit, d))[-train]^2), the wrapper of mean() sees
# its argument. If each element is one row's squared error, those rows are the hold-out set.

max_score_attempts <- 500 # in one statement
# Against unchanged predictions. A simulation's later fits have no case, so no attempt can succeed.
max_score_misses <- 50

# Encodes a response as the fit does: the first level of a binomial's factor is 0, and the others 1.
encode_response <- function(y, fit) {
  if (is.factor(y) || is.character(y)) y <- as.character(y) != levels(fit$model[[1]])[1]
  if (is.atomic(y) && NCOL(y) == 1) as.double(y)
}

# Records predictions for new `rows`. `observed` is their response, or NULL.
record_prediction <- function(fit_id, rows, predicted, observed) {
  statement <- session$statement
  prediction <- list(fit_id = fit_id, rows = rows, predicted = predicted, observed = observed)
  statement$predictions <- c(statement$predictions, list(prediction))
  # These candidates are for functions such as caret::RMSE(), which do not call the wrappers.
  fit <- get_fit(fit_id)
  y <- encode_response(observed, fit)
  indices <- which(!is.na(y - predicted))
  if (!length(indices)) return()
  register_scores(prediction, observed, indices, "", function() {
    y <- y[indices]
    predicted <- predicted[indices]
    c(
      build_mse_candidates("test_mse", mean((y - predicted)^2)),
      build_recipe_candidates(fit, y, predicted, rep(1, length(y)), is_holdout = TRUE),
      list(new_candidate("test_auc", compute_auc(fit, y, predicted)))
    )
  })
}

# `indices` are the rows that were scored.
register_scores <- function(prediction, observed, indices, keyword, candidates) {
  case_keys <- if (!is.null(prediction$rows)) {
    list(test = prediction$rows, scored = indices, observed = describe_column(observed[indices]))
  }
  register_candidates(prediction$fit_id, keyword, candidates, case_keys)
}

# The atomic values of the variables and subscripts in `code`. No other call is evaluated again.
list_referenced_vectors <- function(code, frame) {
  if (!is.language(code) || identical(code, quote(expr = ))) return(NULL)
  value <- if (calls_only(code, c("$", "[[", "[", "-", "!", "(", ":", "c"))) {
    try_or_default(eval(code, frame))
  }
  if (is.data.frame(value) && ncol(value) == 1) value <- value[[1]]
  arguments <- if (is.call(code) && !is_call_to(code, "::")) as.list(code)[-1]
  c(
    if (is.atomic(value) && !is.null(value)) list(value),
    do.call(c, lapply(arguments, list_referenced_vectors, frame))
  )
}

# The indices of the `losses` that `x` consists of, or NULL if it has other values.
find_scored_rows <- function(x, losses) {
  # all.equal() is slow to describe a difference, so it gets only vectors that are close.
  is_close <- length(x) == length(losses) &&
    sum(abs(x - losses), na.rm = TRUE) <= 1e-9 * sum(abs(x), length(x), na.rm = TRUE)
  if (is_close && isTRUE(all.equal(x, losses, 1e-10))) return(which(!is.na(x)))
  if (!is.double(x)) return(NULL)
  indices <- match(x[!is.na(x)], losses)
  if (!anyNA(indices) && !all(is_low_precision(x))) indices
}

# If `x` holds the losses of `prediction` against `observed`, registers and returns its score.
register_matching_score <- function(x, prediction, observed) {
  y <- encode_response(observed, get_fit(prediction$fit_id))
  if (!length(y) || length(y) != length(prediction$predicted)) return(NULL)
  losses <- if (is.logical(x)) {
    is_wrong <- (prediction$predicted > 0.5) != y
    list(error_rate = is_wrong, accuracy = !is_wrong)
  } else {
    errors <- y - prediction$predicted
    list(mse = errors^2, mae = abs(errors))
  }
  is_holdout <- !is.null(prediction$rows)
  for (kind in names(losses)) {
    indices <- find_scored_rows(x, losses[[kind]])
    if (!length(indices) || (!is_holdout && length(indices) < length(y))) next
    statistic <- paste0(if (is_holdout) "test_", sub("accuracy", "error_rate", kind))
    value <- mean(x, na.rm = TRUE)
    candidates <- switch(kind,
      mse = build_mse_candidates(statistic, value),
      mae = list(new_candidate(statistic, value)),
      accuracy = list(new_candidate(statistic, 1 - value, NULL, value, "1 -")),
      error_rate = list(
        new_candidate(statistic, value), new_candidate(statistic, value, NULL, 1 - value, "1 -")
      )
    )
    return(register_scores(prediction, observed, indices, "score", candidates))
  }
}

# The fitted values of the latest reachable fits, and then their predictions for new rows.
list_reachable_predictions <- function() {
  fit_ids <- head(list_fit_ids(list_reachable_sets()), max_fits_per_call_site)
  in_sample <- lapply(fit_ids, function(fit_id) {
    fit <- get_fit(fit_id)
    observed <- if (is.null(fit$y)) fit$model[[1]] else fit$y
    list(fit_id = fit_id, predicted = unname(fit$fitted.values), observed = observed)
  })
  c(in_sample, head(rev(collect_from_lineage("predictions")), max_fits_per_call_site))
}

# The vectors that went into `code`, among which is the response if `newdata` lacks it.
list_possible_responses <- function(code, frame) {
  ancestors <- Filter(function(ancestor) ancestor$reads_model, list_ancestors())
  earlier <- lapply(ancestors, function(each) list_referenced_vectors(each$code, globalenv()))
  c(list_referenced_vectors(code, frame), do.call(c, earlier))
}

# `x` is the value of `code`, the argument of mean() or sum() in `frame`.
detect_score <- function(x, code, frame, is_mean) {
  statement <- session$statement
  statement$score_attempt_count <- statement$score_attempt_count + 1
  x <- as.vector(x)
  if (any(x < 0, na.rm = TRUE)) return()
  delayedAssign("possible_responses", list_possible_responses(code, frame))
  key <- c(session$candidate_set_count, session$prediction_count)
  search <- memoize(key, new_record(predictions = list_reachable_predictions(), miss_count = 0))
  if (search$miss_count >= max_score_misses) return()
  for (prediction in search$predictions) {
    # The mean prediction among the failures equals their MAE, but is not a score.
    if (is.double(x) && all(x %in% prediction$predicted)) next
    responses <- if (is.null(prediction$observed)) possible_responses else list(prediction$observed)
    for (observed in responses) {
      scores <- register_matching_score(x, prediction, observed)
      if (is.null(scores)) next
      # A hold-out set goes into a case, whether or not its score is printed.
      if (is_mean) {
        report_event("scored", tie = describe_match(scores, get_candidates(scores)[[1]], 1))
      }
      return()
    }
  }
  search$miss_count <- search$miss_count + 1
}

# Decides which of the script's fits get a case, and reports them.

max_fits_per_call_site <- 30
max_fits_per_resampler <- 3
max_fits_per_script <- 500
max_fold_fits <- 2000
max_memoized_values <- 200

# Returns `value`, which is evaluated once for each `key` in the current statement.
memoize <- function(key, value) {
  table <- session$memoized_values
  known <- gethash(table, key)
  if (!is.null(known)) return(known)
  if (numhash(table) < max_memoized_values) sethash(table, key, value)
  value
}

get_frame_index <- function(frame) do.call(sys.nframe, list(), envir = frame)

# The package of each frame at `indices`, named by its function.
list_stack_packages <- function(indices) {
  packages <- vapply(indices, function(index) {
    scope <- environment(sys.function(index))
    if (isTRUE(scope$.r_parity_is_instrumented)) scope <- parent.env(scope)
    if (isNamespace(scope)) environmentName(scope) else ""
  }, "")
  setNames(packages, vapply(sys.calls()[indices], get_function_name, ""))
}

# The outermost function that makes the fit in `frame` for its own purposes, as step() does.
# Returns its package, named by the function, or an empty vector if the script made the fit.
find_enclosing_function <- function(frame) {
  frame_index <- get_frame_index(frame)
  indices <- min(session$statement$frame_depth, frame_index):frame_index
  calls <- sys.calls()[indices]
  call <- calls[[length(calls)]]
  # A simulation makes thousands of fits through the same functions.
  key <- c(lapply(calls, `[[`, 1), elide_data_arguments(call))
  memoize(key, select_enclosing_function(list_stack_packages(indices), call))
}

# do.call() and cv.glm() put whole data frames in a call.
elide_data_arguments <- function(call) {
  for (index in seq_along(call)[-1]) if (is.list(call[[index]])) call[[index]] <- quote(...)
  call
}

select_enclosing_function <- function(packages, call) {
  attr(call, "srcref") <- NULL
  is_search <- names(packages) %in% c("step", "add1.lm", "add1.glm")
  is_enclosing <- (!packages %in% transparent_packages | is_search) & !is_fitter(names(packages))
  # In vif(lm(y ~ x)), lm() runs inside vif(), and yet the call is the script's.
  is_in_script <- any(vapply(session$statement$flow$calls, identical, NA, call))
  is_resampler <- packages %in% resampling_packages & names(packages) != "cv.glm"
  head(packages[is_enclosing & (!is_in_script | is_resampler)], 1)
}

# Counts a fit against the limits, and returns the reason to skip it, or NULL.
count_fit <- function(call, enclosing) {
  statement <- session$statement
  is_resampled <- any(enclosing %in% resampling_packages)
  limit <- if (is_resampled) max_fits_per_resampler else max_fits_per_call_site
  call_site <- if (is_resampled) enclosing else memoize(call, substr(deparse_code(call), 1, 200))
  if (statement$is_refitting) call_site <- "<refit>"
  count <- statement$fit_counts[[call_site]] <- sum(statement$fit_counts[[call_site]], 1)
  if (count > limit) {
    sprintf("past the cap of %d from one call", limit)
  } else if (length(session$fit_records) >= max_fits_per_script) {
    sprintf("past the cap of %d for a script", max_fits_per_script)
  }
}

report_skipped_fits <- function(statement) {
  # The warning is dropped if the batch with this id is verified, and has every skipped fit.
  batch_id <- if (!statement$has_lost_fits) statement$id
  counts <- statement$skipped_fit_counts
  for (reason in names(counts)) {
    report_event("capped", id = batch_id, count = counts[[reason]], reason = reason)
  }
}

# Evaluates `code`, a hook's own call to a fitter, with hooks enabled so that the fit is captured.
capture_refit <- function(code) {
  statement <- session$statement
  session$is_in_hook <- FALSE
  statement$is_refitting <- TRUE
  on.exit({
    session$is_in_hook <- TRUE
    statement$is_refitting <- FALSE
  })
  code
}

# Saves a call's result for replays, with the state of the random number generator after it.
record_call_result <- function(kind, value) {
  calls <- session$statement$recorded_calls
  count <- calls[[kind]] <- sum(calls[[kind]], 1)
  calls[[paste(kind, count)]] <- list(value = value, seed = get_random_seed())
}

# Gives `fit` a case, adds it to the statement's batch, or ignores it.
#
# `enclosing` is from find_enclosing_function(). `describe()` returns a list with `event`, the
# description that Python reads, and optionally `data` and `column_sources`. `suffix` follows the
# call in reports. `model_matrix` saves a batch from building it again.
capture_fit <- function(fit, call, enclosing, describe, suffix = "", model_matrix = NULL) {
  statement <- session$statement
  if (any(names(enclosing) == "cv.glm") && length(statement$fold_fits) < max_fold_fits) {
    statement$fold_fits[[length(statement$fold_fits) + 1]] <- fit
  }
  if (is_incidental_fit(enclosing) && !statement$is_refitting) return()
  statement$makes_model <- TRUE
  if (!length(enclosing)) statement$makes_direct_fit <- TRUE
  call <- elide_data_arguments(call)
  store <- function(function_name) {
    store_fit(fit, paste0(substr(deparse_code(call), 1, 300), suffix), function_name, describe)
  }
  skip_reason <- count_fit(call, enclosing)
  is_lost <- !is.null(skip_reason) && !add_to_batch(fit, model_matrix)
  if (!is_lost && all(names(enclosing) == "boot")) record_call_result("fit", fit)
  if (is.null(skip_reason)) return(store(sub("\\.g?lm$", "", names(enclosing))))
  statement$skipped_fit_counts[[skip_reason]] <- sum(statement$skipped_fit_counts[[skip_reason]], 1)
  statement$last_skipped_fit <- list(
    fit = fit, store = store, reason = skip_reason, is_batched = !is_lost
  )
  if (is_lost) {
    statement$has_lost_fits <- TRUE
    statement$unverified_reason <- "it draws on more fits than can be verified"
  }
}

# Whether `enclosing` fits only for a plot, or for a result that is checked as a whole.
is_incidental_fit <- function(enclosing) {
  is_for_plot <- any(enclosing %in% plotting_packages) &&
    !(session$statement$reads_model && names(enclosing) == "leveneTest")
  is_for_plot || any(names(enclosing) %in% c("cv.glm", "boot.ci"))
}

store_fit <- function(fit, call_text, enclosing_name, describe) {
  reason <- get_unsupported_reason(fit)
  description <- if (is.null(reason)) try_or_default(describe(), identity)
  if (inherits(description, "error")) {
    reason <- paste("it could not be captured:", conditionMessage(description))
    description <- NULL
  }
  id <- length(session$fit_records) + 1
  record <- session$fit_records[[id]] <- new_fit_record(id, fit, is.null(reason), description)
  index_fit(fit, id)
  report_event(
    "fit", call = call_text, within = enclosing_name, unsupported = reason, fit = description$event
  )
  if (record$is_supported) register_fit_candidates(fit, record)
}

# The variables among `keys` that hold fits. A skipped fit gets a case if a variable holds it.
list_fit_variables <- function(keys) {
  statement <- session$statement
  variables <- list()
  for (name in unique(keys)) {
    value <- get0(name, globalenv(), inherits = FALSE)
    fit <- unwrap_fit(value)
    skipped <- statement$last_skipped_fit
    if (!is.null(skipped) && is.na(find_fit_id(fit)) && is_same_fit(fit, skipped$fit)) {
      skipped$store(NULL)
      record <- get_last(session$fit_records)
      record$was_batched <- skipped$is_batched && record$is_supported
      count <- sum(statement$skipped_fit_counts[[skipped$reason]], -1)
      statement$skipped_fit_counts[[skipped$reason]] <- if (count > 0) count
    }
    id <- find_fit_id(value)
    if (!is.na(id)) variables <- c(variables, list(list(name = name, fit = id)))
  }
  variables
}

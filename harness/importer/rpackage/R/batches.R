# Fits beyond the limits, such as those of a simulation. They get no case files, but if a result
# depends on them, all are verified as a batch.
#
# A statement's batch has one candidate for each statistic, which concatenates its fits' values. The
# candidates of a single fit are slices of those.

max_batch_cost <- 25000
max_batch_cells <- 2e7
# Influence measures take longer to compute than a fit does.
max_diagnosed_fits <- 1000

# Returns whether `fit` was added to the current statement's batch.
add_to_batch <- function(fit, model_matrix = NULL) {
  cost <- get_batch_cost(fit)
  if (is.na(cost)) return(FALSE)
  shape <- dim(fit$qr$qr)
  totals <- session$batch_totals + c(1, cost, prod(shape))
  if (totals[["cost"]] > max_batch_cost || totals[["cells"]] > max_batch_cells) return(FALSE)
  session$batch_totals <- totals
  number <- totals[["fits"]]
  statement <- session$statement
  if (is.null(statement$batch)) statement$batch <- new_batch(statement, number)
  batch <- statement$batch
  batch$fit_count <- batch$fit_count + 1
  if (!identical(dim(model_matrix), shape)) model_matrix <- NULL
  set_batch_entry(-number, list(fit = fit, model_matrix = model_matrix, batch = batch))
  index_fit(fit, -number)
  TRUE
}

new_batch <- function(statement, first_number) {
  batch <- new_record(
    id = statement$id, line = statement$line, first_number = first_number, fit_count = 0,
    candidate_sets = NULL, is_reported = FALSE
  )
  builders <- c(list_fit_statistic_builders(), function(fit) {
    is_diagnosed <- batch$fit_count <= max_diagnosed_fits
    c(build_row_candidates(fit), if (is_diagnosed) build_diagnostic_candidates(fit))
  })
  batch$candidate_sets <- lapply(builders, function(builder) {
    build_candidates <- function() concatenate_candidates(lapply(list_batch_fits(batch), builder))
    new_candidate_set(-first_number, "", build_candidates, list(batch = batch))
  })
  batch
}

# An entry has a `fit`, its `batch`, and perhaps its `model_matrix` and its `record`. The table
# compares keys with identical(), so `id` must lose any name.
get_batch_entry <- function(id) gethash(session$batch_entries, as.double(id))

set_batch_entry <- function(id, entry) sethash(session$batch_entries, as.double(id), entry)

list_batch_entries <- function(batch) {
  lapply(1 - batch$first_number - seq_len(batch$fit_count), get_batch_entry)
}

list_batch_fits <- function(batch) {
  lapply(list_batch_entries(batch), function(entry) drop_na_action(entry$fit))
}

# Returns a candidate for each statistic. Its `counts` has the number of values from each fit.
concatenate_candidates <- function(candidates_by_fit) {
  candidates <- do.call(c, candidates_by_fit)
  fit_indices <- rep(seq_along(candidates_by_fit), lengths(candidates_by_fit))
  is_plain <- lengths(candidates) > 0 & !lengths(lapply(candidates, `[[`, "transformation"))
  statistics <- vapply(candidates[is_plain], `[[`, "", "statistic")
  unname(lapply(split(which(is_plain), factor(statistics, unique(statistics))), function(indices) {
    indices <- indices[!duplicated(fit_indices[indices])]
    values <- lapply(candidates[indices], `[[`, "values")
    counts <- replace(numeric(length(candidates_by_fit)), fit_indices[indices], lengths(values))
    first <- candidates[[indices[1]]]
    joined <- new_candidate(first$statistic, unlist(values, use.names = FALSE), first$keywords)
    sort_order <- order(joined$displayed, na.last = NA)
    c(joined, list(counts = counts, end_indices = cumsum(counts), sort_order = sort_order))
  }))
}

# The slice of each candidate in `batch_set` that belongs to the batch's fit at `fit_index`.
slice_candidates <- function(batch_set, fit_index) {
  lapply(get_candidates(batch_set), function(joined) {
    count <- joined$counts[fit_index]
    if (!count) return(NULL)
    indices <- seq_len(count) + joined$end_indices[fit_index] - count
    formula <- function(lookup) lookup(batch_set, joined$statistic)[indices]
    c(new_candidate(joined$statistic, joined$values[indices], joined$keywords), formula = formula)
  })
}

# The record of a fit with a negative id.
get_batched_record <- function(id) {
  entry <- get_batch_entry(id)
  if (!is.null(entry$record)) return(entry$record)
  batch <- entry$batch
  fit_index <- 1 - id - batch$first_number
  record <- entry$record <- new_fit_record(id, entry$fit)
  set_batch_entry(id, entry)
  slices <- lapply(batch$candidate_sets, function(batch_set) {
    new_candidate_set(id, "", function() slice_candidates(batch_set, fit_index))
  })
  record$estimates <- slices[[1]]
  record$results <- new_candidate_set(id, "", function() {
    do.call(c, lapply(unname(slices), get_candidates))
  })
  record$batch_sets <- c(slices, new_candidate_set(id, "", function() {
    build_derived_candidates(drop_na_action(record$fit), record$results)
  }))
  record
}

# No hook registers candidates for a batch's fits, so a replay builds them when it calls the
# accessor `name`: anova(), predict() or confint().
build_batch_accessor_set <- function(name, arguments, fit_id) {
  new_candidate_set(fit_id, name, function() {
    lapply(build_accessor_formulas(name, arguments, get_fit_record(fit_id)), new_derived_candidate)
  })
}

build_accessor_formulas <- function(name, arguments, record) {
  estimates <- function(lookup) lookup(record$estimates, "coefficients")
  if (name == "anova") {
    fit_ids <- vapply(Filter(is.list, arguments), function(fit) max(find_fit_ids(fit)), 0)
    return(build_model_comparisons(fit_ids))
  }
  if (startsWith(name, "predict")) {
    return(list(function(lookup) {
      arguments[[1]] <- replace_coefficients(record$fit, estimates(lookup))
      as.matrix(do.call(predict, arguments, quote = TRUE))[, 1]
    }))
  }
  level <- c(arguments$level, 0.95)[1]
  summary_set <- if (record$id > 0) record$results else record$batch_sets$summary
  lapply(qt((1 + level) / 2, c(df.residual(record$fit), Inf)), function(quantile) {
    function(lookup) {
      estimates(lookup) + lookup(summary_set, "std_errors") %o% c(-quantile, quantile)
    }
  })
}

# The symbolic value of the variable `name`, if `statement` stored only its batch's statistics in
# it, as most simulations do; otherwise NULL. The statement then needs no replay.
get_stored_statistics <- function(statement, name) {
  value <- statement$outputs[[name]]
  if (is.null(statement$batch) || !is_plain_value(value) || !is.numeric(unlist(value))) return(NULL)
  build_cache_entry <- function() {
    numbers <- as.double(unlist(value))
    if (!isTRUE(mean(is_low_precision(numbers)) < 0.5)) return(list(NULL))
    list(if (is_fully_matched(numbers, match_statistics(numbers))) build_symbolic_value(value))
  }
  with_statement(statement, get_cached(paste("stored", name), build_cache_entry))[[1]]
}

# Writes each fit to one file of doubles: its response, weights, offset, model matrix and
# coefficients. Returns the batch's id.
report_batch <- function(batch) {
  if (batch$is_reported) return(batch$id)
  batch$is_reported <- TRUE
  fits <- list_batch_fits(batch)
  matrices <- lapply(list_batch_entries(batch), `[[`, "model_matrix")
  is_missing <- !lengths(matrices)
  matrices[is_missing] <- lapply(fits[is_missing], model.matrix)
  numbers <- unlist(Map(list_batched_numbers, fits, matrices), use.names = FALSE)
  writeBin(as.double(numbers), get_scratch_path(paste0("batch-", batch$id)))
  shapes <- vapply(matrices, dim, integer(2))
  report_event(
    "batch", id = batch$id, rows = shapes[1, ], columns = shapes[2, ],
    intercepts = vapply(fits, function(fit) attr(fit$terms, "intercept"), 0),
    families = vapply(fits, function(fit) c(describe_family(fit), "")[1], ""), line = batch$line
  )
  batch$id
}

list_batched_numbers <- function(fit, x) {
  training <- get_training_values(fit)
  fit <- unclass(fit)
  weights <- if (is.null(training$weights)) rep(1, nrow(x)) else training$weights
  offset <- if (is.null(fit$offset)) numeric(nrow(x)) else fit$offset
  list(training$y, weights, offset, x, fit$coefficients)
}

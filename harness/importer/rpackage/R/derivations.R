# Decides by replay which printed numbers follow from statistics. Once Python has verified the
# cases, those replays run on the reference engine's values, and Python compares the results.

# The numbers that the current statement yields when every statistic is unknown.
replay_without_statistics <- function(uses_sentinels) {
  get_values <- function(input) NA * input$candidate$values
  replay_statement(session$statement, "unknown", get_values, uses_sentinels)$observed
}

# Whether the `observed` numbers at `indices` are the same whatever the statistics are.
is_constant_output <- function(observed, indices) {
  values <- observed[indices]
  is_unchanged <- function(...) identical(replay_without_statistics(...)[indices], values)
  all(values != 0) && is_unchanged(FALSE) && is_unchanged(TRUE)
}

# Whether each of `values` was computed with no statistic, as an estimate by hand is. One with few
# digits is taken for a label, a count or a literal.
is_independent_estimate <- function(values) {
  is_independent <- !is_low_precision(values)
  for (uses_sentinels in c(FALSE, TRUE)) {
    if (!any(is_independent)) break
    is_independent <- is_independent & values %in% replay_without_statistics(uses_sentinels)
  }
  is_independent
}

# Numbers that are printed for comparison and estimate nothing that the model does: the location
# and spread of each column of its data, and the mean response by group.
list_descriptive_statistics <- function(record) {
  columns <- c(as.list(record$fit$model), if (is.data.frame(record$data)) as.list(record$data))
  columns <- Filter(function(column) is.atomic(column) && is.null(dim(column)), columns)
  summaries <- lapply(Filter(is.numeric, columns), function(column) {
    vapply(c(mean, median, sd, var), function(summarize) summarize(column, na.rm = TRUE), 0)
  })
  response <- encode_response(record$fit$model[[1]], record$fit)
  is_grouping <- function(column) length(column) == length(response) && length(unique(column)) <= 20
  means <- lapply(Filter(is_grouping, columns), function(groups) tapply(response, groups, mean))
  as.double(unlist(c(summaries, means)))
}

# Critical values at the usual levels, for about the residual degrees of freedom of these fits.
list_critical_values <- function(fit_ids) {
  tails <- c(0.1, 0.05, 0.025, 0.01, 0.005, 0.001)
  df_residual <- as.double(unlist(lapply(head(fit_ids, 10), \(id) df.residual(get_fit(id)))))
  nearby_df <- unique(c(outer(df_residual, -5:5, "+")))
  grid <- expand.grid(level = c(tails, 1 - tails), df1 = 1:20, df2 = nearby_df[nearby_df > 0])
  c(
    qnorm(grid$level), qt(grid$level, grid$df2), qchisq(grid$level, grid$df1),
    qchisq(grid$level, grid$df2), qf(grid$level, grid$df1, grid$df2)
  )
}

is_comparison_value <- function(values) {
  fit_ids <- list_fit_ids(list_reachable_sets())
  records <- lapply(head(fit_ids, max_fits_per_call_site), get_fit_record)
  is_among(values, unlist(lapply(records, list_descriptive_statistics))) |
    is_among(values, list_critical_values(fit_ids))
}

# Returns `is_explained` for each of the current statement's printed `values`, or NULL if none is.
# If some follow from statistics, it also returns the `replay_id` and those statistics'
# `input_keys`. `has_matches` says that other printed numbers are statistics themselves.
trace_derivation <- function(values, has_matches) {
  statement <- session$statement
  observed <- compute_determined_values(statement, "r", function(input) input$candidate$values)
  replacing_statement <- find_replacing_statement(values)
  if (!is.null(replacing_statement)) {
    statement$unverified_reason <- describe_overwrite(replacing_statement)
    return(NULL)
  }
  is_explained <- values %in% observed
  if (!any(is_explained)) return(NULL)
  indices <- which(observed %in% values)
  takes_model <- any(vapply(statement$inputs, is_model, NA))
  # As in mean(d$x), where d also has a column of predictions.
  is_only_data <- !length(statement$used_input_keys) ||
    (!takes_model && is_constant_output(observed, indices))
  if (is_only_data && !has_matches) return(list(is_explained = is_explained))
  is_independent <- is_independent_estimate(values)
  has_result <- has_matches || any(is_explained & !is_independent & !is_low_precision(values))
  if (any(is_independent) && has_result) {
    is_independent <- is_independent & !is_comparison_value(values)
  }
  if (any(is_independent)) {
    reason <- "it also prints numbers that the model did not give"
    statement$unverified_reason <- c(statement$unverified_reason, reason)[1]
    is_explained <- is_explained & !is_independent
    indices <- which(observed %in% values[is_explained])
  }
  if (is_only_data || !length(indices)) return(list(is_explained = is_explained))
  session$pending_replays[[as.character(statement$id)]] <- list(
    statement = statement, observed = observed, indices = indices
  )
  input_keys <- statement$used_input_keys
  for (input in mget(input_keys, session$replay_inputs)) report_replay_input(input)
  list(is_explained = is_explained, replay_id = statement$id, input_keys = input_keys)
}

report_replay_input <- function(input) {
  if (input$is_reported) return()
  input$is_reported <- TRUE
  positions <- seq_along(input$candidate$displayed)
  match <- describe_match(input$candidate_set, input$candidate, positions)
  report_event("input", key = input$key, tie = match)
}

replay_on_reference_values <- function() {
  if (!length(session$pending_replays)) return()
  reference_values <- receive_reference_values()
  get_values <- function(input) reference_values[[input$key]]
  for (pending in list_by_statement_id(session$pending_replays)) {
    statement <- session$statement <- pending$statement
    values <- run_guarded(try_or_default(compute_determined_values(statement, "exact", get_values)))
    if (length(values) != length(pending$observed)) values <- NaN * pending$observed
    report_event(
      "replayed", id = statement$id, own = pending$observed[pending$indices],
      exact = values[pending$indices]
    )
  }
}

# Describes what a statement printed: which numbers are statistics, which follow from them, and
# which are neither.

max_reported_values <- 5000

# As in d[which.max(hatvalues(fit)), ], where the model only selects rows.
is_data_subset <- function(code) {
  if (!is_call_to(code, c("[", "subset")) || length(code) < 2) return(FALSE)
  is_unrelated_to_models(code[[2]], globalenv()) || is_data_subset(code[[2]])
}

# The `printed` field of the current statement's `ran` event; NULL if it printed no result.
describe_printed_result <- function() {
  statement <- session$statement
  if (!length(statement$pieces)) return(NULL)
  # The time between these two events does not count against the script's timeout.
  report_event("checks_start")
  on.exit(report_event("checks_end"))
  function_name <- try_or_default(find_producing_function(statement$code, statement), "")
  # As in length(which(hatvalues(fit) > 0.2)).
  is_count <- function_name %in% c("length", "nrow") &&
    length(filter_lineage("compares_model_values"))
  if (function_name %in% inspection_functions && !is_count) return(NULL)
  if (is_data_subset(statement$code)) return(NULL)
  statement$pieces <- try_or_default(resolve_opaque_pieces(statement$pieces), statement$pieces)
  pieces <- unique(statement$pieces)
  values <- get_piece_values(pieces)

  # Even after an internal error, the result is counted.
  matched <- tryCatch(match_pieces(pieces), error = function(error) {
    report_internal_error(error)
    list(matches = list(), unmatched = NA)
  })
  matches <- matched$matches
  unmatched <- matched$unmatched[!is.na(matched$unmatched)]
  has_sources <- length(list_reachable_sets()) || length(filter_lineage("batch"))
  # The replay runs the script's code on placeholder values, which may fail in any way.
  derivation <- if (length(unmatched) && has_sources) {
    try_or_default(trace_derivation(unmatched, has_matches = length(matches) > 0))
  }
  if (!is.null(derivation)) unmatched <- unmatched[!derivation$is_explained]
  has_statistics <- length(matches) > 0 || !is.null(derivation$replay_id)
  if (statement$is_text_parsed && has_statistics) statement$unverified_reason <- NULL
  unmatched <- c(find_overwritten_values(values), unmatched)
  unmatched_count <- length(unmatched) + sum(is.na(matched$unmatched))
  if (!has_statistics && !unmatched_count) return(NULL)

  inputs <- mget(as.character(derivation$input_keys), session$replay_inputs)
  labels <- c(
    lapply(matches, function(match) match$labels[match$positions]),
    lapply(inputs, function(input) input$candidate$labels)
  )
  list(
    name = if (is_fitter(function_name)) "print" else function_name, untied = unmatched_count,
    left = head(unique(unmatched), 3), ties = matches, replay = derivation$replay_id,
    inputs = derivation$input_keys, blame = statement$unverified_reason,
    hypothesis = statement$hypothesis, misnaming = describe_mislabelling(unlist(labels)),
    model_names = list_reachable_term_names(), values = head(values, max_reported_values),
    is_regression = has_statistics || !length(filter_lineage("makes_other_model"))
  )
}

# Those of `values` with which the script overwrote a statistic.
find_overwritten_values <- function(values) {
  found <- NULL
  for (statement in list_lineage()) {
    if (!length(statement$overwritten_values)) next
    overwritten <- intersect(statement$overwritten_values, values)
    if (!length(overwritten)) next
    session$statement$unverified_reason <- describe_overwrite(statement)
    found <- c(overwritten, found)
  }
  found
}

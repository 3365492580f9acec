# Matches each printed number to a statistic.
#
# It must equal, to eleven digits, a candidate in the statement's lineage. A number with few digits,
# such as 2 or 0.25, could do so by chance. So the script must also have named that statistic and
# done no arithmetic on it, or else have printed all of its values in order.

match_tolerance <- 1e-11
row_statistics <- c("fitted", "residuals", "deviance_residuals", "pearson_residuals")

# For each of `values`, its index in the displayed values of `candidate`, or NA.
find_positions <- function(values, candidate) {
  displayed <- candidate$displayed
  if (length(values) == length(displayed) && isTRUE(all(values == displayed))) {
    return(seq_along(values))
  }
  sort_order <- candidate$sort_order
  if (is.null(sort_order)) sort_order <- order(displayed, na.last = NA)
  sorted <- displayed[sort_order]
  # predict() and fitted() round differently, which shows in values near zero.
  is_fitted <- candidate$statistic %in% c("fitted", "residuals")
  min_size <- if (is_fitted) max(abs(sorted), 0) / 100 else 0
  sizes <- pmax.int(pmin.int(abs(values), .Machine$double.xmax), min_size)
  tolerances <- max(match_tolerance, candidate$tolerance) * sizes
  # A value computed as 1 - p, or as a sum that should be zero, has no digits below these.
  if (isTRUE(candidate$is_requested)) tolerances <- pmax(tolerances, 4e-15)
  if (!is.null(candidate$formula)) tolerances <- pmax(tolerances, 3e-16 * (sizes > 1e-13))
  indices <- findInterval(values + tolerances, sorted)
  indices[indices == 0] <- NA
  positions <- ifelse(sorted[indices] >= values - tolerances, sort_order[indices], NA)
  if (anyNA(positions) || !anyDuplicated(positions)) return(positions)
  # A repeated value, such as a lasso's zero, is located by its neighbours if they form a run.
  anchor <- which.min(is_low_precision(values))
  run <- positions[anchor] - anchor + seq_along(values)
  is_run <- run[1] > 0 && isTRUE(all(abs(displayed[run] - values) <= tolerances))
  if (is_run) run else positions
}

# The candidates of `candidate_set` that may hold one of `sorted_values`. One search covers them
# all, with wider tolerances than those of find_positions().
list_near_candidates <- function(candidate_set, sorted_values) {
  candidates <- get_candidates(candidate_set)
  if (is.null(candidate_set$ranges)) candidate_set$ranges <- build_match_ranges(candidates)
  ranges <- candidate_set$ranges
  is_near <- findInterval(ranges$high, sorted_values) >
    findInterval(ranges$low, sorted_values, left.open = TRUE)
  candidates[unique(ranges$owners[which(is_near)])]
}

# The `low` and `high` ends of a range around each displayed value, and its index in `candidates`.
build_match_ranges <- function(candidates) {
  displayed <- lapply(candidates, `[[`, "displayed")
  radii <- lapply(candidates, function(candidate) {
    sizes <- pmin.int(abs(candidate$displayed), .Machine$double.xmax)
    if (candidate$statistic %in% c("fitted", "residuals")) {
      sizes <- pmax.int(sizes, max(abs(candidate$displayed), 0, na.rm = TRUE) / 100)
    }
    4 * max(match_tolerance, candidate$tolerance) * sizes + 1e-14
  })
  centres <- as.double(unlist(displayed))
  radii <- pmin.int(as.double(unlist(radii)), .Machine$double.xmax)
  owners <- rep(seq_along(candidates), lengths(displayed))
  list(low = centres - radii, high = centres + radii, owners = owners)
}

# Whether each of `values` is in `references`, within the tolerance.
is_among <- function(values, references) {
  !is.na(find_positions(values, list(statistic = "", displayed = as.double(references))))
}

# Returns matches, each with its `candidate_set` and `candidate`, the `indices` of the `values` that
# it covers, and their `positions` in the candidate. `keywords` are the names with which the script
# asked for the values, and `is_direct` says that it did no arithmetic on them.
find_matches <- function(values, keywords, is_direct, candidate_sets, include_derived = FALSE) {
  if (!include_derived) candidate_sets <- Filter(function(each) !each$is_derived, candidate_sets)
  matches <- list()
  remaining <- which(!is.na(values))
  keywords <- keywords[nzchar(keywords)]
  sorted_values <- sort.int(as.double(values), method = "quick")
  for (is_named_pass in c(TRUE, FALSE)) {
    for (candidate_set in candidate_sets) {
      if (!length(remaining)) return(matches)
      for (candidate in list_near_candidates(candidate_set, sorted_values)) {
        # A value that a hook saw being computed needs no keyword.
        is_observed <- candidate_set$keyword == "score" || isTRUE(candidate$is_requested)
        is_named <- is_observed || any(c(candidate_set$keyword, candidate$keywords) %in% keywords)
        if (is_named != is_named_pass || !length(remaining)) next
        positions <- find_positions(values[remaining], candidate)
        is_matched <- !is.na(positions)
        indices <- remaining[is_matched]
        if (!length(indices)) next
        # Among many rows, one may equal a contrast or a mean by chance.
        is_coincidence <- !is_named && candidate$statistic %in% row_statistics &&
          length(indices) < length(values) / 2
        if (is_coincidence && !include_derived) next
        is_complete <- length(values) > 1 && identical(positions, seq_along(candidate$displayed))
        is_requested <- (is_named && (is_direct || is_observed)) ||
          (is_complete && any(values %% 1 != 0, na.rm = TRUE))
        if (!is_requested && all(is_low_precision(values[indices]))) next
        matches <- c(matches, list(list(
          candidate_set = candidate_set, candidate = candidate, indices = indices,
          positions = positions[is_matched]
        )))
        remaining <- remaining[!is_matched]
      }
    }
  }
  matches
}

get_matched_indices <- function(matches) unlist(lapply(matches, `[[`, "indices"))

is_fully_matched <- function(values, matches) {
  length(get_matched_indices(matches)) == sum(!is.na(values))
}

# The `keywords` and `is_direct` of find_matches(), for what the current statement prints.
get_request <- function() {
  statement <- session$statement
  if (statement$flow$computes || length(filter_lineage("computes_on_model"))) {
    return(list(keywords = statement$flow$tokens, is_direct = FALSE))
  }
  steps <- c(Filter(is_downstream_of_model, list_ancestors()), statement)
  list(keywords = unlist(lapply(steps, function(step) step$flow$tokens)), is_direct = TRUE)
}

# Returns the descriptions of the `matches` for `pieces`, and the `unmatched` numbers.
match_pieces <- function(pieces) {
  request <- get_request()
  candidate_sets <- list_reachable_sets()
  # A computed column that is printed alone is a result, even if it looks like data.
  may_be_data <- length(pieces) > 1 || !session$statement$flow$computes
  merged <- list()
  unmatched <- NULL
  # Numbers with many digits determine which fit is meant, so they go first.
  is_ambiguous <- vapply(pieces, function(piece) all(is_low_precision(piece$values)), NA)
  for (piece in pieces[order(is_ambiguous)]) {
    has_keyword <- !is.null(piece$keyword)
    keywords <- if (has_keyword) piece$keyword else request$keywords
    is_direct <- has_keyword || request$is_direct
    matches <- find_matches(piece$values, keywords, is_direct, candidate_sets)
    for (match in matches) {
      candidate <- match$candidate
      key <- paste(match$candidate_set$id, candidate$statistic, candidate$transformation)
      match$positions <- c(merged[[key]]$positions, match$positions)
      merged[[key]] <- match
      fit_id <- match$candidate_set$fit_id
      is_other_fit <- vapply(candidate_sets, function(each) each$fit_id != fit_id, NA)
      candidate_sets <- candidate_sets[order(is_other_fit)]
    }
    remaining <- piece$values[setdiff(seq_along(piece$values), get_matched_indices(matches))]
    if (length(remaining) && !(may_be_data && is_data_column(piece$values, candidate_sets))) {
      unmatched <- c(unmatched, remaining)
    }
  }
  describe <- function(match) describe_match(match$candidate_set, match$candidate, match$positions)
  list(matches = lapply(unname(merged), describe), unmatched = unmatched)
}

# Whether `values` are row numbers, or data that is printed beside the results.
is_data_column <- function(values, candidate_sets) {
  if (length(values) < 2 || anyNA(values)) return(FALSE)
  if (values[1] %in% 0:1 && isTRUE(all(diff(values) == 1))) return(TRUE)
  is_source <- function(column) {
    column <- as.double(unclass(column))
    identical(head(column, length(values)), values) ||
      (length(unique(values)) > 2 && all(values %in% column))
  }
  is_numeric_vector <- function(column) is.numeric(column) && is.atomic(column)
  any(vapply(Filter(is_numeric_vector, list_data_columns(candidate_sets)), is_source, NA))
}

# The columns of data in the current statement's lineage that no model or procedure produced.
list_data_columns <- function(candidate_sets) {
  lineage <- list_lineage()
  is_data <- function(key) {
    ancestor_ids <- get_ancestor_ids(key)
    !any_makes_model(ancestor_ids) && !any_runs_procedure(ancestor_ids)
  }
  list_variable_columns <- function(name) {
    value <- get0(name, globalenv())
    if (is.data.frame(value)) {
      as.list(value)[vapply(sprintf("%s$%s", name, names(value)), is_data, NA)]
    } else if (is.numeric(value) && all(is_low_precision(value))) {
      # A vector of numbers with many digits may hold estimates that were computed by hand.
      list(value)
    }
  }
  keys <- unique(unlist(lapply(lineage, `[[`, "defined_keys")))
  data_keys <- Filter(function(key) is_data(paste0(key, "$")), keys)
  package_data <- do.call(c, lapply(lineage, function(each) list_package_data(each$flow)))
  c(
    do.call(c, lapply(list_fits(candidate_sets), function(fit) as.list(fit$model))),
    do.call(c, lapply(candidate_sets, function(each) as.list(each$case_keys$predict$data))),
    do.call(c, lapply(unique(get_variable_name(data_keys)), list_variable_columns)),
    split_into_columns(package_data)
  )
}

# Replaces each data frame in `values` with its columns.
split_into_columns <- function(values) {
  do.call(c, lapply(unname(values), function(x) if (is.data.frame(x)) as.list(x) else list(x)))
}

# The form in which Python reads a match. Reports the rows or the batch that it refers to.
describe_match <- function(candidate_set, candidate, positions) {
  batch <- candidate_set$case_keys$batch
  case_keys <- lapply(if (is.null(batch)) candidate_set$case_keys, function(value) {
    if (is.environment(value)) report_rows(value) else value
  })
  list(
    fit = candidate_set$fit_id, keys = if (length(case_keys)) case_keys,
    statistic = candidate$statistic, values = candidate$values, labels = candidate$labels,
    through = candidate$transformation, positions = sort(unique(positions)),
    counts = candidate$counts, batch = if (!is.null(batch)) report_batch(batch)
  )
}

# Reports the new rows of a prediction once, and returns their id.
report_rows <- function(rows) {
  if (!rows$is_reported) report_event("rows", id = rows$id, rows = rows$event)
  rows$is_reported <- TRUE
  rows$id
}

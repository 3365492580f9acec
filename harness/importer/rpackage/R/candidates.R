# Candidates: the values that R computed from a fit, under the names of the catalogue's statistics.
#
# Each hook registers a set of them with the current statement. A printed number can match only a
# candidate in a set that the statement or one of its ancestors holds.

max_sets_per_statement <- 2000

# Returns a candidate, or NULL if `values` is empty. `keywords` are the names by which a script asks
# for the statistic. If R displays a function of the values, `transformation` names that function
# and `transformed` is its result.
new_candidate <- function(statistic, values, keywords = NULL, transformed = NULL,
                          transformation = NULL) {
  if (!length(values)) return(NULL)
  list(
    statistic = statistic, values = as.double(values), labels = names(values), keywords = keywords,
    displayed = as.double(if (is.null(transformation)) values else transformed),
    transformation = transformation
  )
}

# `candidates` is a list, or a function that returns one when it is first needed. `keyword` applies
# to all of them. `case_keys` are the settings that the case needs in order to compute them.
# `is_derived` says that they are formulas (derived_statistics.R).
new_candidate_set <- function(fit_id, keyword, candidates, case_keys = list(), is_derived = FALSE) {
  session$candidate_set_count <- session$candidate_set_count + 1
  new_record(
    id = session$candidate_set_count, fit_id = fit_id, keyword = keyword, source = candidates,
    candidates = NULL, ranges = NULL, case_keys = case_keys, is_derived = is_derived
  )
}

can_register_candidates <- function(fit_id) {
  has_case(fit_id) && length(session$statement$candidate_sets) < max_sets_per_statement
}

# Adds a set to the current statement and returns it; or returns NULL if the fit has no case.
# The arguments are those of new_candidate_set().
register_candidates <- function(fit_id, ...) {
  if (can_register_candidates(fit_id)) add_candidate_set(new_candidate_set(fit_id, ...))
}

add_candidate_set <- function(candidate_set) {
  statement <- session$statement
  statement$candidate_sets <- c(statement$candidate_sets, candidate_set)
  candidate_set
}

# A set is empty if its values cannot be computed for this fit; its numbers then stay unverified.
get_candidates <- function(candidate_set) {
  if (is.null(candidate_set$candidates)) {
    source <- candidate_set$source
    candidates <- if (is.function(source)) try_or_default(source()) else source
    candidate_set$candidates <- Filter(Negate(is.null), as.list(candidates))
  }
  candidate_set$candidates
}

get_candidate <- function(candidate_set, statistic) {
  if (is.null(candidate_set)) stop_unsupported("no candidate set has ", statistic)
  for (candidate in get_candidates(candidate_set)) {
    if (candidate$statistic == statistic && is.null(candidate$transformation)) return(candidate)
  }
  stop_unsupported("the candidate set has no ", statistic)
}

# The sets in the current statement's lineage, the latest first.
list_reachable_sets <- function() rev(collect_from_lineage("candidate_sets"))

# The ids of the fits with cases to which `candidate_sets` belong.
list_fit_ids <- function(candidate_sets) {
  ids <- unique(vapply(candidate_sets, function(candidate_set) candidate_set$fit_id, 0))
  ids[ids > 0]
}

list_fits <- function(candidate_sets) lapply(list_fit_ids(candidate_sets), get_fit)

# The non-missing values, named by row, of the first column whose name matches `pattern`.
get_column <- function(table, pattern) {
  index <- grep(pattern, colnames(table))[1]
  if (is.na(index)) return(NULL)
  labels <- as.character(rownames(table))
  if (any(startsWith(labels, " "), endsWith(labels, " "), na.rm = TRUE)) labels <- trimws(labels)
  values <- setNames(as.matrix(table)[, index], labels)
  values[!is.na(values)]
}

# The statistics `prefix`_low and `prefix`_high, from the two columns of `table`.
build_interval_candidates <- function(prefix, table) {
  statistics <- paste0(prefix, c("_low", "_high"))
  lapply(1:2, function(index) {
    new_candidate(statistics[index], setNames(table[, index], rownames(table)))
  })
}

# A mean squared error, and its square root.
build_mse_candidates <- function(statistic, value) {
  list(
    new_candidate(statistic, value), new_candidate(statistic, value, NULL, sqrt(value), "sqrt")
  )
}

# The catalogue's R expressions (recipes.py), on the training rows or on a hold-out set.
build_recipe_candidates <- function(fit, y, predicted, weights, is_holdout) {
  kind <- get_model_kind(fit)
  is_applicable <- function(recipe) recipe$is_holdout == is_holdout && kind %in% recipe$kinds
  lapply(Filter(is_applicable, recipes), function(recipe) {
    new_candidate(recipe$name, try_or_default(recipe$compute(fit, y, predicted, weights)))
  })
}

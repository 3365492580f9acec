# The captured fits by id. A fit with a case has a positive id, and a fit in a batch a negative one.

new_fit_record <- function(id, fit, is_supported = TRUE, description = NULL) {
  new_record(
    id = id, fit = fit, is_supported = is_supported, data = description$data,
    column_sources = description$column_sources,
    row_selection = description$event[c("count", "subset", "omitted")],
    # Candidate sets: of all its standard statistics, and of at least its coefficients.
    results = NULL, estimates = NULL,
    unscaled_covariance = NULL, # a formula
    was_batched = id < 0, # so no hook has registered the results of its accessors
    batch_sets = NULL # for a negative id, its candidate sets in order of cost
  )
}

get_fit_record <- function(id) if (id > 0) session$fit_records[[id]] else get_batched_record(id)

get_fit <- function(id) (if (id > 0) session$fit_records[[id]] else get_batch_entry(id))$fit

get_results <- function(id) get_fit_record(id)$results

get_fingerprint <- function(signature) as.double(signature$coefficients)[1:5]

# The ids of the fits whose fingerprint is that of `signature`, or NULL.
get_indexed_ids <- function(signature) {
  gethash(session$fit_ids_by_fingerprint, get_fingerprint(signature))
}

# A loop may repeat one fit thousands of times, so only its last few negative ids are kept.
index_fit <- function(fit, id) {
  key <- get_fingerprint(get_fit_signature(fit))
  ids <- gethash(session$fit_ids_by_fingerprint, key)
  if (length(ids)) ids <- c(ids[ids > 0], tail(ids[ids < 0], 5))
  sethash(session$fit_ids_by_fingerprint, key, c(ids, id))
}

is_same_fit <- function(x, fit) {
  is_model(x) && identical(get_fit_signature(x), get_fit_signature(fit))
}

# Every positive id of `fit`, as a script may fit one model several times; or else its last
# negative id.
find_fit_ids <- function(fit) {
  if (!is_model(fit)) return(NULL)
  signature <- get_fit_signature(fit)
  ids <- get_indexed_ids(signature)
  for (id in ids) if (!identical(signature, get_fit_signature(get_fit(id)))) ids <- ids[ids != id]
  if (any(ids > 0)) ids[ids > 0] else ids[length(ids)]
}

# The last positive id of `x`, or NA.
find_fit_id <- function(x) {
  ids <- find_fit_ids(x)
  if (any(ids > 0)) max(ids) else NA
}

has_case <- function(id) !is.na(id) && session$fit_records[[id]]$is_supported

# For a hook on a function that accepts any model: leaves the hook unless `x` has a case.
require_fit_id <- function(x) {
  id <- find_fit_id(x)
  if (!has_case(id)) stop_unsupported("the object is not a fit with a case")
  id
}

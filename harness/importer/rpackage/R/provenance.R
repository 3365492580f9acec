# Reports what each statement's output depends on: a model or test, random draws, a failed
# statement, or the clock and the machine. Python needs these to count and to compare any output.

# Functions and variables whose value differs between runs or machines.
volatile_names <- c(
  "system.time", "proc.time", "Sys.time", "Sys.Date", "date", "now", "today", "timestamp", "toc",
  "microbenchmark", "benchmark", "mark", "gc", "object.size", "tracemem", "detectCores",
  "getwd", "tempfile", "tempdir", "normalizePath", "path.expand", "system.file", "here", "R.home",
  ".libPaths", "list.files", "list.dirs", "dir", "ls", "search", "Sys.info", "Sys.getenv",
  "Sys.getlocale", "Sys.timezone", "Sys.getpid", "sessionInfo", "session_info", "packageVersion",
  "packageDescription", "installed.packages", "citation", "getRversion", "R.Version", "methods"
)
volatile_variables <- c("version", "R.version", "R.version.string", ".Platform")
volatile_classes <- c(
  "proc_time", "difftime", "POSIXt", "sessionInfo", "session_info", "numeric_version", "citation",
  "microbenchmark", "bench_mark", "packageDescription", "simple.list"
)
# These describe an object, and print none of its results.
metadata_functions <- c("str", "names", "attributes", "class", "dim", "length", "nrow", "ncol")

# `draws` is indexed by statement id, as are the logical vectors.
provenance_state <- list2env(list(
  seed = NULL, is_seeded = FALSE, draws = list(), is_inference = logical(), is_failed = logical(),
  volatile_variables = character()
))

list_called_functions <- function(code) setdiff(all.names(code), all.vars(code))

# Whether `value` is a test, or a model of a kind that has no case.
is_inference_object <- function(value) {
  excluded <- c("lm", "data.frame", "density", "trellis", "ggplot", "histogram")
  if (!is.object(value) || !is.list(value) || inherits(value, excluded)) return(FALSE)
  if (is_model(value)) return(FALSE)
  has_method <- function(generic) {
    any(vapply(class(value), function(name) !is.null(utils::getS3method(generic, name, TRUE)), NA))
  }
  any(c("call", "p.value", "power") %in% names(unclass(value))) ||
    has_method("predict") || has_method("fitted")
}

# Whether `value` could be a timing, a path or a version, as opposed to data that was read with one.
is_volatile_value <- function(value) {
  inherits(value, volatile_classes) || is.null(value) || is.character(value) ||
    (is.atomic(value) && length(value) <= 12)
}

# Updates the volatile variables, and returns whether the output of `record` is volatile.
track_volatility <- function(record, calls) {
  globals <- intersect(record$read_variables, names(globalenv()))
  is_read <- globals %in% provenance_state$volatile_variables
  reads_system <- any(calls %in% volatile_names) ||
    any(setdiff(record$read_variables, globals) %in% volatile_variables)
  is_exposed <- reads_system || any(is_read)
  assigned <- mget(record$assigned_variables, globalenv(), ifnotfound = list(0L))
  # In `elapsed <- system.time(mse <- f())`, only the outer assignment takes a timing.
  is_outer <- is_call_to(record$code, c("<-", "=")) &
    vapply(assigned, identical, NA, record$value)
  provenance_state$volatile_variables <- union(
    setdiff(provenance_state$volatile_variables, names(assigned)),
    names(Filter(is_volatile_value, assigned[is_exposed & is_outer]))
  )
  if (!is_exposed || !is_volatile_value(record$value)) return(FALSE)
  # A statement may print a model's results beside a timing.
  !length(record$printed_pieces) || (!reads_system && all(is_read))
}

record_draws <- function(record, calls) {
  if ("set.seed" %in% calls) provenance_state$is_seeded <- TRUE
  is_random <- !identical(provenance_state$seed, globalenv()$.Random.seed) &&
    !is_call_to(record$code, c("set.seed", "library", "require"))
  provenance_state$draws[record$id] <- list(if (is_random) {
    list(
      line = record$line, is_seeded = provenance_state$is_seeded, calls = calls,
      uses_rounding_sampler = RNGkind()[3] == "Rounding"
    )
  })
}

report_provenance <- function(record) {
  calls <- list_called_functions(record$code)
  # The script's own functions run their calls here, and not where they are defined.
  functions <- Filter(is.function, mget(record$read_variables, globalenv(), ifnotfound = list(0L)))
  calls <- unique(c(calls, unlist(lapply(lapply(functions, body), list_called_functions))))
  record_draws(record, calls)
  assigned <- mget(record$assigned_variables, globalenv(), ifnotfound = list(0L))
  is_other_test <- grepl("[a-z]([._]test|Test)$", calls) & !is_fitter(calls)
  provenance_state$is_inference[record$id] <- any(is_other_test) ||
    any(vapply(c(list(record$value), assigned), is_inference_object, NA))
  provenance_state$is_failed[record$id] <- !is.null(record$error)
  ancestor_ids <- record$ancestor_ids
  lineage_ids <- c(ancestor_ids, record$id)
  draws <- provenance_state$draws[lineage_ids]
  report_event(
    "provenance",
    statement_id = record$id,
    draws = draws[lengths(draws) > 0],
    failed_ancestor_ids = ancestor_ids[which(provenance_state$is_failed[ancestor_ids])],
    has_inference = any(provenance_state$is_inference[lineage_ids], na.rm = TRUE),
    is_description = is_call_to(record$code, metadata_functions),
    is_volatile = track_volatility(record, calls)
  )
}

register_hook("before_statement", function(record) {
  provenance_state$seed <- globalenv()$.Random.seed
})
register_hook("after_statement", report_provenance)

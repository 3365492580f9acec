# Lists the models that a statement fits and that no hook captures.

parallel_function_pattern <- "^(mc[lm]apply|par[LSRC]?[aA]pply|cluster[A-Z]|%dopar%|future|boot$)"

# Whether `value`, of the current statement, looks like a model by the call that it stores.
is_unknown_model <- function(value) {
  statement <- session$statement
  call <- if (isS4(value)) attr(value, "call") else if (is.list(value)) unclass(value)[["call"]]
  is.object(value) && is.call(call) && !statement$reads_model && !statement$makes_direct_fit &&
    !is_model(value) && !inherits(value, c("density", "trellis", "boot"))
}

# The current statement's calls that fit another kind of model, or fit in another process.
list_other_models <- function(value) {
  statement <- session$statement
  flow <- statement$flow
  other_calls <- flow$calls[is_other_fitter(flow$function_names)]
  if (!length(other_calls) && is_unknown_model(value)) other_calls <- head(flow$calls, 1)
  is_parallel <- !statement$makes_model && is.null(statement$error) &&
    any(grepl(parallel_function_pattern, flow$function_names))
  parallel_calls <- if (is_parallel) flow$calls[is_fitter(flow$function_names)]
  if (length(parallel_calls)) statement$makes_model <- TRUE
  if (length(other_calls)) statement$makes_model <- statement$makes_other_model <- TRUE
  lapply(unique(c(other_calls, parallel_calls)), function(call) {
    name <- get_function_name(call)
    reason <- if (is_fitter(name)) {
      "its fits are made in other processes, which are not instrumented; run them in one"
    } else {
      paste(name, "is not a model that we verify")
    }
    list(call = substr(deparse_code(call), 1, 300), reason = reason)
  })
}

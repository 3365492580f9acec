# Distinguishes data from the output of a procedure that only R has run, such as optim() or rnorm().
#
# After `best <- optim(...)`, the numbers in `best` are unverified, so rbind(best$par, coef(fit)) is
# only partly verified. They become data once a fit uses them.

# Whether `function_names` includes a function that a replay could not call.
has_procedure_call <- function(function_names) {
  is_procedure <- function(name) {
    closure <- get0(name, globalenv(), mode = "function")
    if (is.null(closure)) return(TRUE)
    !identical(environment(closure), globalenv()) && !is_arithmetic_function(name, closure)
  }
  known_names <- c(
    "", "<<-", "while", "repeat", "break", "next", loading_functions, data_accessor_functions,
    names(session$sandbox_functions)
  )
  any(vapply(setdiff(function_names, known_names), is_procedure, NA))
}

# Labels and integers are data, such as the row indices from sample().
holds_estimates <- function(key) {
  name <- get_variable_name(key)
  value <- get0(name, globalenv())
  if (key != name && is.list(value)) value <- value[[sub("^[^$]*\\$", "", key)]]
  isS4(value) || any(flatten_numbers(value) %% 1 != 0, na.rm = TRUE)
}

runs_procedure <- function(statement) {
  flow <- statement$flow
  reads_file <- any(grepl("^f?read|^import$", flow$function_names))
  length(flow$assigns) && !depends_on_model() && !reads_file &&
    has_procedure_call(flow$function_names) &&
    try_or_default(any(vapply(flow$assigns, holds_estimates, NA)), FALSE)
}

# Whether one of these statements ran a procedure whose output no fit has used as data.
any_runs_procedure <- function(ids) any(session$trait_index$runs_procedure[ids])

# Whatever a statement is about to fit or predict from is data, however it was produced.
mark_fit_inputs_as_data <- function(flow) {
  consumer_names <- c("update", "train", "predict", "augment", "add_predictions")
  is_consumer <- is_fitter(flow$function_names) | flow$function_names %in% consumer_names
  if (!any(is_consumer)) return()
  # Inside a loop or a function, the call may refer to its data by another name.
  is_nested <- length(c(flow$loop_variables, flow$inlined_functions)) || flow$has_function
  keys <- if (is_nested) {
    flow$reads
  } else {
    unlist(lapply(flow$calls[is_consumer], function(call) analyze_flow(call)$reads))
  }
  ids <- get_ancestor_ids(keys)
  if (length(ids)) session$trait_index$runs_procedure[ids] <- FALSE
}

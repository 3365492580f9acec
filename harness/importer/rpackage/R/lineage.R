# Which earlier statements each statement depends on, by the variables that it reads.
#
# After `fit <- lm(y ~ x, d); p <- predict(fit, new)`, the statement `mean(p)` has both as
# ancestors. A column counts as a variable of its own, so `d$p <- p` leaves `mean(d$x)` unrelated.

# The fields of a statement that are indexed, so that a long chain of ancestors is quick to search.
indexed_traits <- c(
  "makes_model", "makes_other_model", "computes_on_model", "compares_model_values", "error",
  "candidate_sets", "batch", "covariances", "predictions", "roundings", "formatted_vectors",
  "table_pieces", "runs_procedure"
)

get_ancestor_ids <- function(keys) {
  ids <- lapply(keys, function(key) {
    name <- get_variable_name(key)
    ids_by_key <- session$ancestors_by_variable[[name]]
    if (key == name) ids_by_key else ids_by_key[c(key, name)]
  })
  ids <- unique(unlist(ids, use.names = FALSE))
  if (is.unsorted(ids)) sort(ids) else ids
}

has_trait <- function(statement, trait) {
  length(statement[[trait]]) > 0 && !isFALSE(statement[[trait]])
}

# The finished statements among `ids` that have `trait`.
filter_history <- function(trait, ids) session$history[ids[session$trait_index[[trait]][ids]]]

any_makes_model <- function(ids) any(session$trait_index$makes_model[ids])

list_ancestors <- function(statement = session$statement) session$history[statement$ancestor_ids]

# The current statement's ancestors, followed by the statement itself.
list_lineage <- function() c(list_ancestors(), session$statement)

filter_lineage <- function(trait) {
  statement <- session$statement
  c(filter_history(trait, statement$ancestor_ids), if (has_trait(statement, trait)) statement)
}

# Concatenates the field `trait` over the current statement's lineage.
collect_from_lineage <- function(trait) do.call(c, lapply(filter_lineage(trait), `[[`, trait))

# Whether the current statement's numbers may come from a model.
depends_on_model <- function() session$statement$makes_model || session$statement$reads_model

# Analyzes `statement`, and makes it the current one.
begin_statement <- function(statement) {
  flow <- statement$flow <- analyze_flow(statement$code)
  statement$id <- length(session$history) + 1
  statement$ancestor_ids <- get_ancestor_ids(flow$reads)
  statement$reads_model <- any_makes_model(statement$ancestor_ids)
  is_defined <- vapply(get_variable_name(flow$reads), exists, NA, globalenv())
  statement$defined_keys <- flow$reads[is_defined]
  statement$seed_before <- get_random_seed()
  session$statement <- statement
  run_guarded({
    instrument_called_packages(flow)
    mark_fit_inputs_as_data(flow)
    record_input_variables(statement)
  })
}

# Adds the current statement to the history.
end_statement <- function() {
  statement <- session$statement
  flow <- statement$flow
  # If it ran although a name was undefined, that name was a column, as in a formula.
  if (is.null(statement$error)) statement$ancestor_ids <- get_ancestor_ids(statement$defined_keys)
  assigned_keys <- list_assigned_keys(statement)
  for (key in assigned_keys) update_variable_ancestors(statement, key)
  is_downstream <- is_downstream_of_model(statement)
  statement$computes_on_model <- is_downstream && flow$computes
  statement$compares_model_values <- is_downstream &&
    any(c("<", ">", "<=", ">=") %in% flow$function_names)
  statement$runs_procedure <- isTRUE(run_guarded(runs_procedure(statement)))
  for (trait in indexed_traits) {
    session$trait_index[[trait]][statement$id] <- has_trait(statement, trait)
  }
  session$history[[statement$id]] <- statement
  run_guarded(record_output_variables(statement, unique(get_variable_name(assigned_keys))))
}

is_downstream_of_model <- function(statement) statement$reads_model && !statement$makes_model

list_assigned_keys <- function(statement) {
  if (is_call_to(statement$code, "attach") && is.null(statement$error)) {
    return(setdiff(ls(as.environment(2)), ls(globalenv())))
  }
  # A loop over models leaves the last of them in its variable.
  holds_model <- function(name) is_model(globalenv()[[name]])
  unique(c(statement$flow$assigns, Filter(holds_model, statement$flow$loop_variables)))
}

update_variable_ancestors <- function(statement, key) {
  name <- get_variable_name(key)
  if (!nzchar(name)) return()
  is_replaced <- key == name && is.null(statement$error)
  added_columns <- if (is_replaced && statement$reads_model) {
    try_or_default(list_added_columns(statement$inputs[[name]], globalenv()[[name]]))
  }
  is_reset <- is_replaced && !length(added_columns)
  ids_by_key <- if (is_reset) list() else as.list(session$ancestors_by_variable[[name]])
  changed_keys <- if (length(added_columns)) paste0(name, "$", added_columns) else key
  ids_by_key[changed_keys] <- list(c(statement$ancestor_ids, statement$id))
  session$ancestors_by_variable[[name]] <- ids_by_key
}

# After `d <- mutate(d, p = predict(fit))`, the new columns, if all others are unchanged.
list_added_columns <- function(before, after) {
  if (!is.data.frame(before) || !is.data.frame(after)) return(NULL)
  is_kept <- vapply(names(after), function(column) identical(after[[column]], before[[column]]), NA)
  if (all(names(before) %in% names(after)[is_kept])) names(after)[!is_kept]
}

is_renaming_assignment <- function(code) {
  is_call_to(code, c("<-", "=")) &&
    paste0(get_function_name(code[[2]]), "<-") %in% renaming_functions
}

# The name of the function that produced the value of `code`, ignoring presentation functions.
find_producing_function <- function(code, statement) {
  code <- expand_pipe(code)
  if (is.name(code)) {
    defines_variable <- function(ancestor) {
      as.character(code) %in% ancestor$flow$assigns && !is_renaming_assignment(ancestor$code)
    }
    definition <- Find(defines_variable, list_ancestors(statement), right = TRUE)
    name <- if (is.null(definition)) "" else find_producing_function(definition$code, definition)
    return(if (name %in% c("", "update") || is_fitter(name)) "print" else name)
  }
  name <- get_function_name(code)
  if (name %in% c("<-", "=", "{", "for")) {
    return(find_producing_function(code[[length(code)]], statement))
  }
  arguments <- Filter(is.language, as.list(code)[-1])
  if (!name %in% presentation_functions || !length(arguments)) return(name)
  if (name %in% c("cat", "message", "paste", "paste0", "sprintf")) {
    producers <- vapply(arguments, find_producing_function, "", statement)
    return(c(setdiff(producers, c("print", inspection_functions)), "print")[1])
  }
  producer <- find_producing_function(arguments[[1]], statement)
  if (name == "$" && (producer == "print" || is_fitter(producer))) "$" else producer
}

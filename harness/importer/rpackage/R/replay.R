# Runs a script's arithmetic again, on other values of the statistics that it uses.
#
# exp(coef(fit)) is not a statistic of the catalogue, but it follows from one. To show that, the
# statement and its dependencies are run again in a sandbox (sandbox.R), where each number that they
# read from a model is replaced (symbolic_values.R).

# Evaluates `code` with `statement` as the current statement.
with_statement <- function(statement, code) {
  force(statement)
  previous <- session$statement
  on.exit(session$statement <- previous)
  session$statement <- statement
  code
}

record_input_variables <- function(statement) {
  masked_names <- as.character(unique(statement$flow$masked_function_names))
  functions <- mget(masked_names, globalenv(), "function", list(NULL), inherits = TRUE)
  statement$masked_functions <- Filter(is.function, functions)
  variable_names <- unique(get_variable_name(statement$flow$reads))
  if (!length(variable_names)) return()
  # A variable may be a promise or an active binding that fails.
  values <- try_or_default(mget(variable_names, globalenv(), "any", list(NULL), inherits = TRUE))
  statement$inputs <- Filter(Negate(is.null), values)
  is_derived <- function(name) {
    definition <- session$definitions[[name]]
    !is.null(definition) && (definition$is_from_model || any_runs_procedure(get_ancestor_ids(name)))
  }
  statement$input_definitions <- mget(Filter(is_derived, variable_names), session$definitions)
}

record_output_variables <- function(statement, variable_names) {
  definitions <- statement$input_definitions
  statement$is_from_model <- depends_on_model() ||
    any(vapply(definitions, `[[`, NA, "is_from_model"))
  is_derived <- depends_on_model() || length(definitions) || statement$runs_procedure
  if (!is_derived) statement$inputs <- NULL
  for (name in variable_names[nzchar(variable_names)]) {
    session$definitions[[name]] <- if (is_derived) statement
    if (is_derived) statement$outputs[name] <- list(get0(name, globalenv()))
  }
  if (statement$is_from_model) {
    statement$overwritten_values <- try_or_default(list_overwriting_values(statement))
  }
}

# The numbers that `table[1, "p"] <- 0.01` or `b[2] <- mean(d$x)` put in place of computed ones.
list_overwriting_values <- function(statement) {
  code <- statement$code
  is_replacement <- is_call_to(code, c("<-", "=")) && is.call(code[[2]]) &&
    !statement$compares_model_values && !statement$makes_model
  if (!is_replacement) return(NULL)
  if (any_makes_model(get_ancestor_ids(analyze_flow(code[[3]])$reads))) return(NULL)
  name <- names(statement$outputs)[1]
  before <- flatten_numbers(statement$inputs[[name]])
  after <- flatten_numbers(statement$outputs[[name]])
  if (length(before) != length(after)) return(NULL)
  indices <- which(before != after & !is_low_precision(before))
  # Data that shares a table with results may be recoded, unless the new values are literals.
  if (length(indices) && !all(all.names(code[[3]]) %in% c("c", "-"))) {
    indices <- indices[get_matched_indices(match_statistics(before[indices]))]
  }
  after[indices]
}

describe_overwrite <- function(statement) {
  sprintf("line %d overwrites a statistic with a value that is not from the model", statement$line)
}

# Whether the input `name` is not a model, and has the value that its definition gave it.
is_unmodified_input <- function(statement, name) {
  value <- statement$inputs[[name]]
  !is_model(value) && identical(statement$input_definitions[[name]]$outputs[[name]], value)
}

# By variable name, the statements that must be replayed before `statement`.
list_replay_dependencies <- function(statement) {
  definitions <- statement$input_definitions
  needs_replay <- function(name) {
    is_unmodified_input(statement, name) &&
      is.null(get_stored_statistics(definitions[[name]], name))
  }
  definitions[Filter(needs_replay, names(definitions))]
}

# `statement` and its transitive dependencies that have not run in `scenario`, in script order.
plan_replay <- function(statement, scenario) {
  steps <- new.env()
  queue <- list(statement)
  while (length(queue)) {
    step <- queue[[1]]
    queue <- queue[-1]
    key <- as.character(step$id)
    if (!is.null(step$replays[[scenario$name]]) || !is.null(steps[[key]])) next
    steps[[key]] <- step
    if (is.null(step$replay_error)) queue <- c(queue, list_replay_dependencies(step))
  }
  list_by_statement_id(steps)
}

list_by_statement_id <- function(table) mget(as.character(sort(as.integer(names(table)))), table)

# Runs the code of `statement`. Returns its output `values` and its `observed` numbers.
rerun_statement <- function(statement, scenario) {
  dependencies <- list_replay_dependencies(statement)
  get_input <- function(name, value) {
    definition <- statement$input_definitions[[name]]
    if (name %in% names(dependencies)) {
      definition$replays[[scenario$name]]$values[[name]]
    } else if (!is.null(definition) && is_unmodified_input(statement, name)) {
      get_stored_statistics(definition, name)(scenario)
    } else if (!is.null(definition) || is_model(value)) {
      get_cached(paste("input", name), function() build_symbolic_value(value))(scenario)
    } else {
      value
    }
  }
  variables <- Map(get_input, names(statement$inputs), statement$inputs)
  seed <- get_random_seed()
  on.exit(set_random_seed(seed))
  set_random_seed(statement$seed_before)
  code <- statement$code
  # What follows from an overwritten statistic does not follow from the model.
  if (any(statement$overwritten_values != 0)) {
    make_unknown <- function(x) build_symbolic_numbers(x, list(), list())(scenario)
    code[[3]] <- as.call(list(make_unknown, code[[3]]))
    statement$unverified_reason <- describe_overwrite(statement)
  }
  result <- run_in_sandbox(code, c(statement$masked_functions, variables), scenario)
  if (!identical(statement$seed_after, get_random_seed()) && !length(statement$replays)) {
    stop_unsupported("the replay draws other random numbers")
  }
  values <- mget(as.character(names(statement$outputs)), result$scope, ifnotfound = list(NULL))
  # A function may return NULL for a proxy, and not fail.
  is_lost <- function(original, value) is.numeric(original) && length(original) && is.null(value)
  if (any(unlist(Map(is_lost, statement$outputs, values)))) {
    stop_unsupported("the replay cannot read the model")
  }
  list(values = values, observed = result$observed)
}

# For a statement that cannot be run again: each of its numbers is matched by value, or is unknown.
substitute_by_value <- function(statement, scenario) {
  printed <- get_cached("printed", function() {
    build_symbolic_value(lapply(statement$pieces, `[[`, "values"))
  })
  outputs <- get_cached("outputs", function() build_symbolic_value(statement$outputs))
  list(values = outputs(scenario), observed = flatten_numbers(printed(scenario)))
}

# Replays `step`, the current statement, whose dependencies have been replayed. Returns an empty
# list if it fails in `scenario`. `is_target` says that it is the statement whose output is checked.
replay_step <- function(step, scenario, is_target) {
  sandbox <- session$sandbox
  is_first_replay <- !length(step$replays)
  sandbox$has_unknown <- FALSE
  handle_error <- function(error) {
    if (is_first_replay) {
      step$replay_error <- conditionMessage(error)
      step$used_input_keys <- NULL
    }
    NULL
  }
  result <- if (is.null(step$replay_error)) {
    try_or_default(suppressMessages(rerun_statement(step, scenario)), handle_error)
  }
  can_rerun <- is.null(step$replay_error)
  if (!can_rerun) {
    sandbox$has_unknown <- FALSE
    result <- substitute_by_value(step, scenario)
  }
  dependencies <- if (can_rerun) unname(list_replay_dependencies(step))
  collect <- function(items, field) unlist(lapply(items, `[[`, field))
  if (is_first_replay) {
    inherited_keys <- collect(dependencies, "used_input_keys")
    step$used_input_keys <- unique(c(step$used_input_keys, inherited_keys))
    own_reason <- if (sandbox$has_unknown || is_target) step$unverified_reason
    step$unverified_reason <- c(own_reason, collect(dependencies, "unverified_reason"))[1]
  }
  earlier <- lapply(dependencies, function(each) each$replays[[scenario$name]])
  if (is.null(result) || !all(lengths(earlier) > 0)) return(list())
  computes <- can_rerun &&
    !all(step$flow$function_names %in% c(pass_through_functions, accessor_functions))
  list(
    values = result$values,
    # What one statement rounded or formatted, the next may print.
    observed = as.double(c(result$observed, if (!step$flow$computes) collect(earlier, "observed"))),
    has_unknown = any(sandbox$has_unknown, collect(earlier, "has_unknown")),
    computes = any(computes, collect(earlier, "computes"))
  )
}

# The result of replay_step() for `statement`, in the scenario that the other arguments define.
replay_statement <- function(statement, name, get_values, uses_sentinels) {
  scenario <- list(
    name = paste(name, uses_sentinels), get_values = get_values, uses_sentinels = uses_sentinels
  )
  for (step in plan_replay(statement, scenario)) {
    result <- with_statement(step, replay_step(step, scenario, identical(step, statement)))
    step$replays[[scenario$name]] <- result
  }
  statement$replays[[scenario$name]]
}

# The observed numbers of a replay, with NaN for each one that changes when the unknowns do. NULL if
# the replay fails.
compute_determined_values <- function(statement, name, get_values) {
  result <- replay_statement(statement, name, get_values, uses_sentinels = FALSE)
  values <- result$observed
  if (!isTRUE(result$has_unknown)) return(values)
  perturbed <- replay_statement(statement, name, get_values, uses_sentinels = TRUE)$observed
  if (length(perturbed) != length(values)) return(NULL)
  # A computed number with few digits, such as a count of 0, may be unchanged by chance.
  ifelse(perturbed == values & !(result$computes & is_low_precision(values)), values, NaN)
}

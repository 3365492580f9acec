# Runs each statement, and reports what it did.

# Runs `lines`, whose numbers in the user's file are `line_numbers`, and returns the last value.
# Other arguments go to run_statement().
run_lines <- function(lines, line_numbers, ...) {
  value <- NULL
  for (parsed in parse_statements(lines)) {
    line_range <- line_numbers[c(parsed$first_index, parsed$last_index)]
    value <- run_statement(parsed$code, parsed$text, line_range, ...)
  }
  value
}

# The value of inline code is displayed without print(). `may_fail` says that an error is intended.
run_statement <- function(code, text, line_range, is_inline = FALSE, may_fail = FALSE) {
  statement <- new_statement(line_range[1])
  statement$last_line <- line_range[2]
  statement$code <- code
  statement$text <- text
  statement$is_inline <- is_inline
  statement$frame_depth <- sys.nframe()
  clrhash(session$memoized_values)
  begin_statement(statement)
  report_event("statement")
  run_extension_hooks("before_statement", build_statement_record(statement))

  existing_names <- names(globalenv())
  statement$output_start <- statement$output_offset <- get_output_size()
  value <- evaluate_statement(statement)
  session$hook_call_count <- 0
  statement$seed_after <- get_random_seed()
  if (!is.null(statement$error)) statement$cause_line <- find_cause_line(statement)
  record_implicit_assignments(statement, existing_names)
  if (any(c("library", "require") %in% statement$flow$function_names)) wrap_masking_generics()
  record_unwrapped_output(value)

  fit_variables <- run_guarded(list_fit_variables(statement$flow$assigns))
  other_models <- run_guarded(list_other_models(value))
  run_guarded(check_assigned_labels(statement))
  if (length(statement$pieces) || length(statement$flow$assigns)) run_guarded(register_rankings())
  end_statement()
  printed <- run_guarded(describe_printed_result())
  report_skipped_fits(statement)
  report_event(
    "ran", id = statement$id, last_line = statement$last_line, code = text, is_inline = is_inline,
    output = c(statement$output_start, get_output_size()),
    assigns = unique(get_variable_name(statement$flow$assigns)),
    error = statement$error, package = statement$missing_package, cause = statement$cause_line,
    conditions = statement$condition_texts, may_fail = may_fail,
    lacks_fit = is_fit_missing(statement),
    lacks_result = !may_fail && is_result_missing(statement),
    spoiled_by = find_failed_dependency_line(statement), holders = fit_variables,
    chosen = statement$chosen_fit_id, other_models = other_models, printed = printed,
    draws = statement$has_plot || any(plot_annotation_functions %in% statement$flow$function_names)
  )
  run_extension_hooks("after_statement", build_statement_record(statement, value))
  value
}

# Evaluates and prints `statement` as the R console would, and returns its value.
evaluate_statement <- function(statement) {
  was_compiling <- set_compiler_enabled(may_iterate(statement$flow))
  on.exit(set_compiler_enabled(was_compiling))
  value <- NULL
  tryCatch(
    withCallingHandlers(
      {
        result <- withVisible(eval(statement$code, globalenv()))
        value <- result$value
        statement$is_visible <- result$visible
        if (result$visible && statement$is_inline) record_displayed_values(list(value))
        if (result$visible && !statement$is_inline) record_printing(list(value), print(value))
      },
      warning = function(warning) {
        statement$last_warning <- conditionMessage(warning)
        record_condition_text(statement, warning)
        # require() only warns.
        if (length(get_missing_package(warning))) record_failure(statement, warning)
      },
      message = function(message) record_condition_text(statement, message)
    ),
    error = function(error) record_failure(statement, error)
  )
  value
}

max_condition_count <- 100

record_condition_text <- function(statement, condition) {
  is_full <- length(statement$condition_texts) >= max_condition_count
  if (is_full || inherits(condition, "packageStartupMessage")) return()
  statement$condition_texts <- union(statement$condition_texts, conditionMessage(condition))
}

# source(), load() and the like create variables that their code does not name.
record_implicit_assignments <- function(statement, existing_names) {
  flow <- statement$flow
  explicit_names <- c(get_variable_name(flow$assigns), flow$loop_variables, ".Random.seed")
  new_names <- setdiff(names(globalenv()), c(existing_names, explicit_names))
  flow$assigns <- union(flow$assigns, new_names)
}

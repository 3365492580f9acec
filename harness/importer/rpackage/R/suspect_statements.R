# Reports the statements whose output is a classic mistake, as "suspect" events.
#
# A statement that depends on a fit is evaluated again, which finds the mistakes in it. If it or an
# ancestor has one, it is also evaluated with the corrections, which gives the right value.

# Keeps the variables that the statement may read, before it changes them.
capture_suspect_inputs <- function(record) {
  suspect_state$inputs <- NULL
  names <- list_reachable_names(record$code)
  if (!length(record$fits) && !any(c("lm", "glm") %in% names)) return()
  # data.table's `:=` changes a table in place.
  if (":=" %in% names) return()
  names <- union(names, filter_variable_names(record$read_variables))
  variables <- mget(intersect(names, names(globalenv())), globalenv())
  # Attached columns and the data sets of packages.
  for (name in setdiff(names, names(variables))) {
    value <- get0(name, parent.env(globalenv()))
    if (!is.function(value)) variables[[name]] <- value
  }
  suspect_state$inputs <- list(
    names = names, variables = variables, seed = globalenv()$.Random.seed,
    is_inline = record$is_inline
  )
}

# Sets the samples and cut-offs to those of the statement's ancestors, and returns their summaries.
load_ancestor_summaries <- function(record) {
  summaries <- suspect_state$statement_summaries[as.character(record$ancestor_ids)]
  summaries <- unname(summaries[lengths(summaries) > 0])
  collect_field <- function(name) do.call(c, lapply(rev(summaries), `[[`, name))
  fits <- Filter(function(each) is_sample_fit(each$fit), record$fits)
  training_samples <- lapply(utils::head(fits, suspect_limits$fits), function(each) {
    attr(each$fit, "source_data") <- if (is.data.frame(each$data)) each$data
    build_training_sample(each$fit)
  })
  suspect_state$samples <- c(
    utils::head(collect_field("samples"), suspect_limits$samples), training_samples
  )
  suspect_state$cutoffs <- collect_field("cutoffs")
  suspect_state$formatted_values <- as.double(collect_field("formatted_values"))
  suspect_state$new_samples <- suspect_state$new_findings <- list()
  suspect_state$compares_rows <- FALSE
  summaries
}

# Evaluates the statement on the values that its variables have in `variant`, and stores those that
# it assigns. Returns its outputs, or NULL if it fails.
evaluate_statement_variant <- function(record, variant) {
  inputs <- suspect_state$inputs
  stored <- suspect_state$variants[[variant]]
  for (name in intersect(names(inputs$variables), names(stored))) {
    if (identical(stored[[name]]$actual, inputs$variables[[name]])) {
      inputs$variables[[name]] <- stored[[name]]$value
    }
  }
  result <- evaluate_in_suspect_sandbox(record$code, inputs, variant)
  for (name in if (!is.null(result)) record$assigned_variables) {
    stored[[name]] <- list(actual = globalenv()[[name]], value = result$sandbox[[name]])
  }
  result$outputs
}

# Returns the outputs of the statement, from a second evaluation if that reproduces the first.
collect_statement_outputs <- function(record) {
  result <- evaluate_in_suspect_sandbox(record$code, suspect_state$inputs, "actual")
  is_reproduced <- function(name) {
    expected <- globalenv()[[name]]
    !is.numeric(expected) || is_numerically_equal(result$sandbox[[name]], expected)
  }
  if (!is.null(result) && all(vapply(record$assigned_variables, is_reproduced, NA))) {
    return(result$outputs)
  }
  suspect_state$new_findings <- list()
  if (record$is_visible) list_value_outputs(record$value, find_value_name(record$code))
}

# Returns the reasons why the statement's `outputs` are suspect. `summaries` includes its own.
list_suspect_reasons <- function(record, outputs, summaries) {
  findings <- unname(do.call(c, lapply(summaries, `[[`, "findings")))
  context <- new.env()
  delayedAssign("names", unlist(lapply(summaries, `[[`, "names")), assign.env = context)
  delayedAssign(
    "compares_rows", any(vapply(summaries, `[[`, NA, "compares_rows")), assign.env = context
  )
  state <- mget(c("samples", "cutoffs"), suspect_state)
  variants <- lapply(if (length(findings)) c("corrected", "perturbed"), function(variant) {
    on.exit(list2env(state, suspect_state))
    variant_outputs <- evaluate_statement_variant(record, variant)
    if (length(variant_outputs) == length(outputs)) variant_outputs
  })
  delayedAssign(
    "statistics", lapply(state$samples, compute_sample_statistics), assign.env = context
  )
  unlist(lapply(seq_along(outputs), function(index) {
    output <- outputs[[index]]
    reason <- if (length(findings)) {
      values <- lapply(variants, function(each) each[[index]]$values)
      explain_findings(findings, output, values[[1]], values[[2]], context)
    }
    if (is.null(reason)) explain_label(output, context) else reason
  }))
}

report_suspect_statement <- function(record) {
  if (is.null(suspect_state$inputs) || !length(record$fits) || !is.null(record$error)) return()
  # A statement whose value is a fit prints no score, and fitting again would be slow.
  if (inherits(record$value, c("lm", "summary.lm", "summary.glm"))) return()
  summaries <- load_ancestor_summaries(record)
  inherited_count <- length(suspect_state$formatted_values)
  outputs <- collect_statement_outputs(record)
  formatted_values <- suspect_state$formatted_values
  summary <- list(
    samples = utils::head(suspect_state$new_samples, suspect_limits$samples),
    findings = suspect_state$new_findings, cutoffs = unique(suspect_state$cutoffs),
    names = suspect_state$inputs$names, compares_rows = suspect_state$compares_rows,
    formatted_values = utils::head(
      formatted_values, max(0, length(formatted_values) - inherited_count)
    )
  )
  if (length(record$assigned_variables)) {
    suspect_state$statement_summaries[[as.character(record$id)]] <- summary
  }
  reasons <- unique(list_suspect_reasons(record, outputs, c(summaries, list(summary))))
  if (length(reasons)) {
    reason <- paste(utils::head(reasons, 3), collapse = ". Also, ")
    report_event("suspect", statement_id = record$id, reason = reason)
  }
}

register_hook("before_statement", capture_suspect_inputs)
register_hook("after_statement", report_suspect_statement)

# Runs the callbacks that register_hook() added.

run_extension_hooks <- function(point, ...) {
  for (callback in registry$extension_hooks[[point]]) run_guarded(callback(...))
}

# The view of `statement` that extension hooks receive.
build_statement_record <- function(statement, value = NULL) {
  list(
    id = statement$id, line = statement$line, last_line = statement$last_line,
    code = statement$code, text = statement$text, is_inline = statement$is_inline,
    ancestor_ids = as.integer(statement$ancestor_ids),
    read_variables = unique(get_variable_name(statement$flow$reads)),
    assigned_variables = unique(get_variable_name(statement$flow$assigns)),
    value = value, is_visible = statement$is_visible, error = statement$error,
    printed_pieces = lapply(statement$pieces, function(piece) {
      list(values = piece$values, label = piece$keyword)
    }),
    fits = lapply(list_fit_ids(list_reachable_sets()), function(id) {
      record <- get_fit_record(id)
      list(id = id, fit = record$fit, data = record$data)
    })
  )
}

# faraway

handle_faraway_vif <- function(frame, factors) {
  register_candidates(require_fit_id(frame$object), "vif", list(new_candidate("vif", factors)))
}

register_function_hook("faraway", "vif.lm", handle_faraway_vif)

# sumary() prints the main parts of the summary that it returns.
wrap_faraway_summary <- function() {
  original <- asNamespace("faraway")$sumary
  replace_functions("faraway", "sumary", function(object, ...) {
    if (!is_model(object)) return(original(object, ...))
    record_printing(list(summary(object, ...)), original(object, ...))
  })
}

register_load_hook("faraway", wrap_faraway_summary)

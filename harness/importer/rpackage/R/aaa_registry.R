# What other files register at top level. This file is loaded first, and no other file's top-level
# code depends on the order of loading.

# Returns an environment with exactly these fields. Assigning any other field is an error.
new_record <- function(...) {
  record <- list2env(list(...), parent = emptyenv(), hash = TRUE)
  lockEnvironment(record)
  record
}

registry <- new_record(
  extension_hooks = list(before_statement = list(), after_statement = list(), script_end = list()),
  function_hooks = list(),
  load_hooks = list(),
  fitter_names = character(),
  container_classes = character()
)

# Adds `callback` to an extension point. A statement hook receives the result of
# build_statement_record(); a `script_end` hook receives no argument.
register_hook <- function(point, callback) {
  point <- match.arg(point, names(registry$extension_hooks))
  registry$extension_hooks[[point]] <- c(registry$extension_hooks[[point]], callback)
}

# Calls `callback(frame, result)` whenever one of these functions of `package` returns a value.
#
# `frame` is the function's environment, from which the callback reads arguments as `frame$name`.
# `entry_values` is an alist() of expressions that are evaluated before the function's body, for
# arguments that the body modifies; see get_entry_value(). `entry_callback()` runs at that point.
# A callback that only stores values can skip run_guarded(), with `is_guarded = FALSE`.
register_function_hook <- function(package, function_names, callback, entry_values = NULL,
                                   entry_callback = NULL, is_guarded = TRUE) {
  for (name in function_names) {
    registry$function_hooks[[paste0(package, "::", name)]] <- list(
      package = package, name = name, callback = callback, entry_values = entry_values,
      entry_callback = entry_callback, is_guarded = is_guarded
    )
  }
}

# Calls `callback()` once the namespace of `package` is loaded.
register_load_hook <- function(package, callback) {
  registry$load_hooks <- c(registry$load_hooks, list(list(package = package, callback = callback)))
}

# Declares functions whose fits are captured, so that a statement that fails to call one is noticed.
register_fitters <- function(function_names) {
  registry$fitter_names <- c(registry$fitter_names, function_names)
}

# Declares classes of lists whose print method prints each element.
register_container_classes <- function(class_names) {
  registry$container_classes <- c(registry$container_classes, class_names)
}

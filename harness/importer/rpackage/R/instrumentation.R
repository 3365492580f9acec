# Patches functions of other packages.

# Replaces the functions in the namespace, the attached package and the table of S3 methods.
replace_functions <- function(package, function_names, replacement) {
  attached <- lapply(intersect(paste0("package:", package), search()), as.environment)
  namespace <- asNamespace(package)
  for (scope in c(namespace, namespace[[".__S3MethodsTable__."]], attached)) {
    for (name in intersect(function_names, names(scope))) {
      unlockBinding(name, scope)
      assign(name, replacement, scope)
    }
  }
}

run_when_loaded <- function(package, callback) {
  force(callback)
  run_callback <- function(...) tryCatch(callback(), error = report_internal_error)
  if (isNamespaceLoaded(package)) return(run_callback())
  setHook(packageEvent(package, "onLoad"), run_callback)
}

install_registered_hooks <- function() {
  lapply(registry$function_hooks, function(hook) {
    force(hook)
    run_when_loaded(hook$package, function() install_hook(hook))
  })
  for (hook in registry$load_hooks) run_when_loaded(hook$package, hook$callback)
}

# Like trace(), but for callers inside and outside the package alike, and match.call() is unchanged.
# `hook` is an element of `registry$function_hooks`.
install_hook <- function(hook) {
  target <- asNamespace(hook$package)[[hook$name]]
  # Methods move between packages from one version to the next.
  if (is.null(target)) return()
  handle_exit <- function(frame, result) {
    force(frame)
    if (is.null(result) || session$is_in_hook) return()
    if (hook$is_guarded) run_guarded(hook$callback(frame, result)) else hook$callback(frame, result)
  }
  prologue <- c(
    if (length(hook$entry_values)) {
      call("<-", quote(.r_parity_entry_values), as.call(c(list, hook$entry_values)))
    },
    if (!is.null(hook$entry_callback)) as.call(list(hook$entry_callback)),
    call("on.exit", bquote(.(handle_exit)(environment(), returnValue())))
  )
  body(target) <- as.call(c(as.name("{"), prologue, make_exit_handlers_additive(body(target))))
  replace_functions(hook$package, hook$name, target)
}

# Rewrites on.exit() calls in `code` so that they do not cancel the hook's.
make_exit_handlers_additive <- function(code) {
  if (!"on.exit" %in% all.names(code)) return(code)
  if (is_call_to(code, "on.exit")) code$add <- TRUE
  map_arguments(code, make_exit_handlers_additive)
}

# One of the hook's `entry_values`, or NULL if it has none of that name.
get_entry_value <- function(frame, name) frame[[".r_parity_entry_values"]][[name]]

# A variable that is private to the hooked function, or NULL. It may change in any release of the
# package, so use it only for what neither the arguments nor the result hold.
get_local_variable <- function(frame, name) frame[[name]]

is_argument_missing <- function(frame, name) eval(call("missing", as.name(name)), frame)

# The name of the package that defines a function; NULL for a primitive.
get_package_name <- function(closure) {
  if (!is.primitive(closure)) environmentName(topenv(environment(closure)))
}

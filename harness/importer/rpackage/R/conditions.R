# Separates the importer's own defects, which are reported, from expected failures.
#
# Within run_guarded(), every error is a defect unless it comes from stop_unsupported(). Code that
# may fail on an unusual model or script is wrapped in try_or_default().

package_namespace <- environment()

# Reports each distinct error once for each line of the script.
report_internal_error <- function(error) {
  message <- conditionMessage(error)
  key <- paste(session$statement$line, message)
  if (!key %in% session$reported_errors) {
    session$reported_errors <- c(session$reported_errors, key)
    report_event("internal_error", message = message)
  }
  NULL
}

# Leaves the current hook or replay, because the importer cannot follow what the script does.
stop_unsupported <- function(...) stop(errorCondition(paste0(...), class = "unsupported_input"))

# Evaluates `code` with all hooks disabled, without warnings, and without advancing the script's
# random number stream. Returns NULL after an error, or at once if a hook is already running.
run_guarded <- function(code) {
  if (session$is_in_hook) return(NULL)
  seed <- get_random_seed()
  session$is_in_hook <- TRUE
  session$hook_call_count <- session$hook_call_count + 1
  was_compiling <- set_compiler_enabled(is_hook_heavy())
  on.exit({
    session$is_in_hook <- FALSE
    set_compiler_enabled(was_compiling)
    set_random_seed(seed)
  })
  tryCatch(suppressWarnings(code), error = function(error) {
    is_expected <- inherits(error, c("unsupported_input", "stackOverflowError"))
    if (!is_expected) report_internal_error(error)
  })
}

# Evaluates `code`, which may fail on an unusual model or script, and returns `default` if it does.
# `default` may be a function of the error. A defect in a function that `code` calls is reported.
try_or_default <- function(code, default = NULL) {
  depth <- sys.nframe()
  is_defect <- FALSE
  tryCatch(
    withCallingHandlers(code, error = function(error) {
      is_defect <<- is_raised_by_package(error, seq(depth + 1, sys.nframe() - 1))
    }),
    error = function(error) {
      if (is_defect || is_programming_error(error)) report_internal_error(error)
      if (is.function(default)) default(error) else default
    }
  )
}

# Whether the call that raised `error` is to base R or to this package, and is in the body of one of
# this package's functions among the stack's `frame_numbers`. Other errors come from the script's
# code, from another package, or from the call that try_or_default() was given.
is_raised_by_package <- function(error, frame_numbers) {
  call <- conditionCall(error)
  if (inherits(error, c("unsupported_input", "stackOverflowError")) || !is.call(call)) return(FALSE)
  name <- get_function_name(call)
  # These parse or evaluate the script's code. is_programming_error() handles undefined names.
  is_undefined <- grepl(undefined_name_pattern, error$message[1], perl = TRUE, useBytes = TRUE)
  if (name %in% c("eval", "force", "parse") || isTRUE(is_undefined)) return(FALSE)
  closures <- Filter(is_package_closure, lapply(frame_numbers, sys.function))
  name %in% c(names(baseenv()), names(package_namespace)) &&
    any(vapply(closures, function(closure) contains_call(body(closure), call), NA))
}

is_package_closure <- function(closure) {
  scope <- environment(closure)
  while (is.environment(scope) && !nzchar(environmentName(scope))) {
    if (identical(scope, package_namespace)) return(TRUE)
    scope <- parent.env(scope)
  }
  FALSE
}

contains_call <- function(code, call) {
  is.call(code) && (identical(code, call) || any(vapply(as.list(code), contains_call, NA, call)))
}

undefined_name_pattern <- "^(?:object|could not find function) ['\"](.+?)['\"]"

# Whether `error` is about an undefined name in this package, or a call to one of its functions
# with an unknown argument. No input can cause either.
is_programming_error <- function(error) {
  message <- conditionMessage(error)[1]
  if (grepl("^unused argument", message, useBytes = TRUE)) {
    name <- get_function_name(conditionCall(error))
    return(name %in% names(package_namespace) && !exists(name, globalenv()))
  }
  match <- regexec(undefined_name_pattern, message, perl = TRUE, useBytes = TRUE)
  name <- regmatches(message, match)[[1]][2]
  if (is.na(name) || exists(name, package_namespace)) return(FALSE)
  # One missing variable can fail dozens of a script's statements.
  if (is.null(session$undefined_names[[name]])) {
    session$undefined_names[[name]] <- is_undefined_in_package(name)
  }
  session$undefined_names[[name]]
}

# Whether a function of this package reads `name`, which nothing defines for it.
is_undefined_in_package <- function(name) {
  if (is.null(session$closure_index)) {
    closures <- rapply(as.list(package_namespace), list, "function", how = "unlist")
    used_names <- lapply(closures, function(closure) all.names(body(closure)))
    session$closure_index <- list(
      closures = rep(unname(closures), lengths(used_names)),
      used_names = unlist(used_names, use.names = FALSE)
    )
  }
  reads_name <- function(closure) {
    !exists(name, environment(closure)) &&
      name %in% list_free_names(call("function", formals(closure), body(closure)))
  }
  closures <- unique(session$closure_index$closures[session$closure_index$used_names == name])
  any(vapply(closures, reads_name, NA))
}

# The names that `code` reads and does not bind itself.
list_free_names <- function(code) {
  used_names <- bound_names <- character()
  visit <- function(node) {
    if (is.name(node)) used_names <<- c(used_names, as.character(node))
    if (!is.call(node) || is_call_to(node, c("quote", "bquote", "::", ":::", "~"))) return()
    if (is_call_to(node, c("$", "@"))) return(visit(node[[2]]))
    if (is_call_to(node, "function")) bound_names <<- c(bound_names, names(node[[2]]))
    if (is_call_to(node, c("<-", "for", "delayedAssign")) && !is.call(node[[2]])) {
      bound_names <<- c(bound_names, as.character(node[[2]]))
    }
    lapply(as.list(node), visit)
  }
  visit(code)
  setdiff(used_names, bound_names)
}

# Rules that hold for every file of the package.

paths <- list.files(file.path(package_directory, "R"), full.names = TRUE)
expressions <- do.call(c, lapply(paths, function(path) as.list(parse(path, keep.source = FALSE))))

# The names that follow `owner$` anywhere in `code`.
list_accessed_fields <- function(code, owner) {
  if (!is.call(code)) return(NULL)
  field <- if (is_call_to(code, "$") && identical(code[[2]], owner)) as.character(code[[3]])
  c(field, unlist(lapply(as.list(code), list_accessed_fields, owner)))
}

assert_none <- function(problem, names) {
  if (length(names)) stop(problem, ": ", toString(names), call. = FALSE)
}

assignments <- Filter(function(code) is_call_to(code, "<-") && is.name(code[[2]]), expressions)
defined_names <- vapply(assignments, function(code) as.character(code[[2]]), "")
assert_none("defined twice", defined_names[duplicated(defined_names)])

# Otherwise a script that reads the same undefined name would cause an internal error.
list_undefined_names <- function(closure) {
  if (is.primitive(closure) || isNamespace(environment(closure))) return()
  free_names <- list_free_names(call("function", formals(closure), body(closure)))
  is_undefined <- function(name) !exists(name, environment(closure))
  Filter(is_undefined, grep("^[^.]", free_names, value = TRUE))
}
definitions <- mget(defined_names, package_namespace)
assert_none("undefined", rapply(definitions, list_undefined_names, "function"))

# If compilation fails, R runs a full garbage collection for every closure that it tries to compile.
stopifnot(is.function(compiler::cmpfun(find_matches)))

# Reading an undeclared field returns NULL, so it is checked here.
records <- list(
  session = session, registry = registry, `session$statement` = session$statement,
  `session$sandbox` = session$sandbox, `statement$flow` = analyze_flow(quote(x))
)
for (owner in names(records)) {
  fields <- unlist(lapply(expressions, list_accessed_fields, str2lang(owner)))
  stopifnot(length(fields) > 0)
  assert_none(paste("undeclared in", owner), setdiff(fields, names(records[[owner]])))
}
assert_none("undeclared traits", setdiff(indexed_traits, names(session$statement)))
stopifnot(inherits(try(session$statement$undeclared <- 1, silent = TRUE), "try-error"))

# A hook reads only documented arguments from `frame`, unless it calls get_local_variable().
for (hook in registry$function_hooks) {
  if (!hook$package %in% c("stats", "MASS", "boot", "lmtest", "sandwich", "glue")) next
  target <- asNamespace(hook$package)[[hook$name]]
  # capture_lm() also serves lm(), which has no `start`.
  fields <- list_accessed_fields(body(hook$callback), quote(frame))
  unknown_names <- if (!is.null(target)) setdiff(fields, c(names(formals(target)), "start"))
  assert_none(paste("not arguments of", hook$name), unknown_names)
}

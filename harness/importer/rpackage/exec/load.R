# The value of this file is a function that loads the package in `directory` without installing it,
# and returns its namespace.
function(directory) {
  # With these imports, no variable of the script's can mask a function that the package calls.
  imports <- new.env(parent = asNamespace("stats"))
  directives <- parseNamespaceFile(basename(directory), dirname(directory))
  for (import in Filter(is.list, directives$imports)) {
    list2env(mget(import[[2]], asNamespace(import[[1]])), imports)
  }
  namespace <- new.env(parent = imports)
  paths <- c(
    # The encoding of columns is shared with the R engine.
    file.path(directory, "../../engines/r/code/columns.R"),
    sort(list.files(file.path(directory, "R"), "[.]R$", full.names = TRUE), method = "radix")
  )
  for (path in paths) sys.source(path, namespace)
  # Every function that is named like a method of one of these generics is registered as one. The
  # table is that of stats, the generics' top-level environment.
  pattern <- paste0("^(", paste(directives$S3methods[, 1], collapse = "|"), ")[.]")
  method_names <- grep(pattern, names(namespace), value = TRUE)
  list2env(mget(method_names, namespace), asNamespace("stats")[[".__S3MethodsTable__."]])
  namespace
}

# Loaded last. Its value is the function that serves one request.

if (capabilities("ICU")) icuSetCollate(locale = "en_US")
options(device = function(...) grDevices::pdf(NULL))
tasks <- list(
  version = function(request) list(version = as.character(getRversion())),
  fit = fit_model, matrix = model_matrix, dataset = dataset, evaluate = evaluate
)

function(request) {
  started <- unclass(Sys.time())
  warnings <- character()
  keep <- function(warning) {
    warnings <<- c(warnings, conditionMessage(warning))
    invokeRestart("muffleWarning")
  }
  reply <- tryCatch(
    withCallingHandlers(tasks[[request$task]](request), warning = keep),
    error = function(error) list(error = conditionMessage(error))
  )
  if (length(warnings)) reply$warnings <- unique(warnings)
  loaded <- if (length(request$packages)) Filter(isNamespaceLoaded, unique(request$packages))
  if (length(loaded)) reply$packages <- sapply(loaded, getNamespaceVersion, simplify = FALSE)
  reply$seconds <- unclass(Sys.time()) - started
  reply
}

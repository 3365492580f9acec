# Evaluates a statement again, in an environment that has only functions without side effects.
#
# The operators and functions in `suspect_interceptors` replace R's own. Functions that print
# record their output in its place.

pure_function_names <- list(
  base = strsplit(paste(
    "{ ( <- = if for function return break next switch && || & | ! + - * / ^ %% %/% %*% %in% :",
    "== != < > <= >= [ [[ $ [<- [[<- $<- ~ names<- colnames<- rownames<- dimnames<- levels<-",
    "abs sqrt exp log log2 log10 log1p expm1 sign floor ceiling trunc sum mean min max range prod",
    "cumsum diff pmin pmax rowSums colSums rowMeans colMeans crossprod solve t diag drop c list",
    "cbind rbind matrix array data.frame vector numeric double integer character logical rep seq",
    "seq_len seq_along length nrow ncol NROW NCOL dim names colnames rownames dimnames levels",
    "factor table prop.table proportions cut ifelse which which.min which.max any all is.na",
    "is.null sort order rev unique setdiff unname unlist as.numeric as.double as.integer as.vector",
    "as.character as.logical as.factor as.matrix as.data.frame with within transform subset split",
    "apply sapply lapply vapply mapply Map Reduce tapply replicate do.call identity invisible",
    "sample sample.int set.seed summary noquote toupper tolower strrep suppressWarnings local",
    "missing stopifnot match scale"
  ), " ")[[1]],
  stats = strsplit(paste(
    "coef coefficients residuals resid fitted fitted.values deviance df.residual nobs sigma AIC",
    "BIC logLik anova confint vcov hatvalues rstandard rstudent model.matrix model.frame formula",
    "model.response as.formula reformulate update poly binomial poisson gaussian Gamma var sd cor",
    "cov median quantile weighted.mean plogis qlogis pnorm qnorm pt qt pf qf pchisq qchisq xtabs",
    "addmargins setNames na.omit complete.cases rnorm runif rbinom"
  ), " ")[[1]],
  utils = c("head", "tail"),
  magrittr = c("%>%", "%$%", "extract", "extract2", "use_series"),
  dplyr = c(
    "%>%", "mutate", "transmute", "summarise", "summarize", "select", "filter", "pull", "n",
    "group_by", "ungroup", "arrange", "count", "if_else", "case_when", "bind_cols", "bind_rows",
    "rename", "slice"
  ),
  tibble = c("tibble", "as_tibble"),
  purrr = c("map", "map_dbl", "pluck"),
  broom = c("tidy", "glance", "augment"),
  glue = "glue",
  stringr = "str_glue",
  caret = c("RMSE", "MAE", "R2", "postResample", "confusionMatrix"),
  Metrics = c("mse", "rmse", "mae", "accuracy"),
  ModelMetrics = c("mse", "rmse", "mae", "auc")
)
# The packages above whose functions compare predictions with observed values.
metric_package_names <- c("caret", "Metrics", "ModelMetrics")
ignored_function_names <- c("plot", "lines", "points", "abline", "legend", "hist", "par")
formatter_names <- c(
  "signif", "format", "formatC", "prettyNum", "sprintf", "paste", "paste0", "toString"
)

# Ends the evaluation once it has made more than `suspect_limits[[counter]]` calls of one kind.
count_sandbox_call <- function(counter) {
  count <- suspect_state$call_counts[[counter]] + 1
  suspect_state$call_counts[[counter]] <- count
  if (count > suspect_limits[[counter]]) stop_unsupported("it exceeds the limit of ", counter)
}

# Keeps the numbers in `arguments`, so that printed digits can be resolved to full precision.
record_formatted_values <- function(arguments) {
  values <- unlist(Filter(function(x) is.numeric(x) && length(x) <= 50, arguments), TRUE, FALSE)
  values <- c(as.double(values), suspect_state$formatted_values)
  suspect_state$formatted_values <- utils::head(values, suspect_limits$formatted_values)
}

wrap_formatter <- function(name) {
  formatter <- baseenv()[[name]]
  function(...) {
    record_formatted_values(list(...))
    formatter(...)
  }
}

# Records text that the statement prints. `code` is the call that prints it.
record_printed_text <- function(arguments, separator, code) {
  record_formatted_values(arguments)
  text <- paste(unlist(lapply(arguments, as.character)), collapse = separator)
  record_outputs(parse_text_outputs(text, find_value_name(code)))
}

sandbox_printers <- list(
  cat = function(..., sep = " ", fill = FALSE) {
    record_printed_text(list(...), sep[1], sys.call())
  },
  message = function(...) record_printed_text(list(...), "", sys.call()),
  writeLines = function(text) record_printed_text(list(text), "\n", sys.call()),
  print = function(x, ...) {
    record_outputs(list_value_outputs(x, find_value_name(substitute(x))))
    invisible(x)
  },
  kable = function(x, ...) {
    has_names <- "col.names" %in% ...names()
    if (has_names) colnames(x) <- utils::tail(list(...)$col.names, ncol(x))
    x
  }
)

# Returns the sandbox's version of the function `name`, which is `actual` in the script, or NULL.
resolve_sandbox_function <- function(name, actual) {
  if (name %in% ignored_function_names) return(function(...) invisible())
  if (name %in% names(sandbox_printers)) return(sandbox_printers[[name]])
  if (name %in% names(suspect_interceptors)) return(suspect_interceptors[[name]])
  if (name %in% formatter_names) return(wrap_formatter(name))
  if (name == "::") return(resolve_qualified_name)
  for (package in names(pure_function_names)) {
    if (!name %in% pure_function_names[[package]] || !isNamespaceLoaded(package)) next
    if (!identical(actual, getExportedValue(package, name))) next
    return(if (package %in% metric_package_names) wrap_scoring_function(actual) else actual)
  }
}

resolve_qualified_name <- function(package, name) {
  name <- as.character(substitute(name))
  value <- getExportedValue(as.character(substitute(package)), name)
  if (is.function(value)) value <- resolve_sandbox_function(name, value)
  if (is.null(value)) stop_unsupported("`", name, "` is not available in the sandbox")
  value
}

is_script_function <- function(value) {
  is.function(value) && identical(environment(value), globalenv())
}

# Returns `names` without "", `...` and `..1`, which cannot be looked up.
filter_variable_names <- function(names) names[!grepl("^([.][.]([.]|[0-9]+))?$", names)]

# Returns the names in `code` and in the script's functions that it calls, directly or not.
list_reachable_names <- function(code) {
  # An assignment such as `names(x) <- y` calls a function that `code` does not name.
  found <- c("[<-", "[[<-", "$<-", "names<-", "colnames<-", "rownames<-", "dimnames<-", "levels<-")
  pending <- c(all.names(code), "{", "(", "<-", "function", "list", "c")
  while (length(pending <- filter_variable_names(pending))) {
    found <- union(found, pending)
    functions <- Filter(is_script_function, mget(pending, globalenv(), ifnotfound = list(NULL)))
    codes <- do.call(c, lapply(functions, function(each) c(body(each), as.list(formals(each)))))
    pending <- setdiff(unlist(lapply(codes, all.names)), found)
  }
  found
}

# Whether `value` holds no function or reference through which the script's state could change.
is_inert_value <- function(value, depth = 0) {
  if (is.function(value) || is.environment(value) || isS4(value) || depth > 10) return(FALSE)
  !is.list(value) || inherits(value, c("lm", "summary.lm", "summary.glm", "family", "train")) ||
    all(vapply(unclass(value), is_inert_value, NA, depth + 1))
}

# Returns an environment with `variables` and the permitted functions among `names`.
build_suspect_sandbox <- function(names, variables) {
  functions <- new.env(parent = emptyenv())
  sandbox <- new.env(parent = functions)
  for (name in names) {
    actual <- get0(name, parent.env(globalenv()), "function")
    if (!is.null(actual)) functions[[name]] <- resolve_sandbox_function(name, actual)
  }
  for (name in names(variables)) {
    value <- variables[[name]]
    if (is_script_function(value)) environment(value) <- sandbox
    is_rebound <- is.function(value) && identical(environment(value), sandbox)
    if (is_rebound || is_inert_value(value)) sandbox[[name]] <- value
  }
  sandbox
}

# Evaluates `code` on `inputs`. `variant` is "actual", or a name in `suspect_state$variants`.
# Returns `outputs` and `sandbox`, or NULL if `code` fails or calls a function that is absent.
evaluate_in_suspect_sandbox <- function(code, inputs, variant) {
  suspect_state$variant <- variant
  suspect_state$outputs <- list()
  suspect_state$call_counts <- list(calls = 0, fits = 0)
  sandbox <- build_suspect_sandbox(inputs$names, inputs$variables)
  if (!is.null(inputs$seed)) list2env(list(.Random.seed = inputs$seed), globalenv())
  result <- try_or_default(suppressMessages(withVisible(eval(code, sandbox))))
  if (is.null(result)) return(NULL)
  if (result$visible || inputs$is_inline) {
    record_outputs(list_value_outputs(result$value, find_value_name(code)))
  }
  list(outputs = suspect_state$outputs, sandbox = sandbox)
}

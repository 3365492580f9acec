# Runs a statement where it can only read a model's results and do arithmetic on them.
#
# The code finds only the functions that function_names.R allows and the script's own, so it can
# neither write files nor fit again. This limits side effects; it is not a security boundary.

initialize_sandbox <- function() {
  registerS3method("$", "r_parity_proxy", get_proxy_element)
  registerS3method("[[", "r_parity_proxy", get_proxy_element)
  registerS3method("[", "r_parity_proxy", subset_proxy)
  registerS3method("with", "r_parity_proxy", evaluate_with_proxy)
  function_names <- c(
    arithmetic_functions, accessor_functions, printing_functions, formatting_functions
  )
  # Promises, because most imports need few of these functions.
  define <- function(name, scope) {
    force(scope)
    delayedAssign(name, build_sandbox_function(name, scope[[name]]), assign.env = functions)
  }
  functions <- session$sandbox_functions
  for (scope in list(asNamespace("utils"), baseenv(), asNamespace("stats"))) {
    lapply(intersect(function_names, names(scope)), define, scope)
  }
  functions[["::"]] <- function(package, name) {
    name <- as.character(substitute(name))
    value <- getExportedValue(as.character(substitute(package)), name)
    if (is.function(value)) build_sandbox_function(name, value) else require_copyable(name, value)
  }
}

# A replay would modify an object with reference semantics for the script too.
require_copyable <- function(name, value) {
  if (is.environment(value) || inherits(value, "data.table")) stop_unsupported(name, " is mutable")
  value
}

# All numbers in `x`. Unlike extract_pieces(), it keeps missing values, and so each number's index.
flatten_numbers <- function(x) {
  if (is_proxy(x)) x <- read_proxy(x, "print", extract_values_by_keyword)
  x <- get_printed_columns(x)
  if (is.list(x)) return(unlist(lapply(unname(unclass(x)), flatten_numbers)))
  if (is.numeric(x)) as.double(x)
}

extract_values_by_keyword <- function(x) {
  pieces <- extract_pieces(x)
  values <- lapply(pieces, function(piece) {
    if (length(piece$hidden_vectors)) piece$hidden_vectors else piece$values
  })
  setNames(values, vapply(pieces, function(piece) c(piece$keyword, "")[1], ""))
}

# Records numbers that the code prints, rounds or formats.
observe_values <- function(...) {
  values <- as.double(flatten_numbers(list(...)))
  sandbox <- session$sandbox
  sandbox$observed_values[[length(sandbox$observed_values) + 1]] <- values
}

# Evaluates, in the current scenario, the symbolic value for the code's next read from a model.
evaluate_next_read <- function(build) {
  sandbox <- session$sandbox
  sandbox$read_count <- sandbox$read_count + 1
  limit <- max_piece_count + 20 * sum(session$statement$recorded_calls$fit)
  if (sandbox$read_count > limit) stop_unsupported("the code reads more than ", limit, " results")
  get_cached(paste("read", sandbox$read_count), build)(sandbox$scenario)
}

read_proxy <- function(proxy, keyword, read) {
  evaluate_next_read(function() {
    value <- read(unwrap_proxy(proxy))
    build_symbolic_value(value, keyword, attr(proxy, "fit_ids"), is_from_accessor = TRUE)
  })
}

get_proxy_element <- function(x, name, ...) {
  # `$` matches partially, as in fit$coef.
  element_names <- names(unwrap_proxy(x))
  full_name <- element_names[pmatch(name, element_names, 0)]
  # The path of a search is about every model on it.
  if (identical(full_name, "anova")) attr(x, "fit_ids") <- NULL
  read_proxy(x, full_name, function(target) target[[name, exact = FALSE]])
}

subset_proxy <- function(x, i) read_proxy(x, i, function(target) unclass(target)[i])

evaluate_with_proxy <- function(data, expr, ...) {
  code <- substitute(expr)
  used_names <- intersect(all.vars(code), names(unwrap_proxy(data)))
  eval(code, lapply(setNames(nm = used_names), function(name) data[[name]]), parent.frame())
}

build_sandbox_accessor <- function(name, original) {
  # In coeftest(fit, vcovHC(fit)), the accessor needs the matrix with no unknown elements.
  get_real_value <- function(x) {
    if (is.null(attr(x, "real_value"))) unwrap_proxy(x) else attr(x, "real_value")
  }
  function(...) {
    arguments <- list(...)
    proxies <- Filter(is_proxy, arguments)
    if (!length(proxies)) return(original(...))
    # A method that the script defines is replayed like its other functions.
    method_name <- paste0(name, ".", class(unwrap_proxy(..1))[1])
    if (is.function(session$statement$inputs[[method_name]])) {
      return(get(method_name, parent.frame(), mode = "function")(...))
    }
    evaluate_next_read(function() {
      real_arguments <- lapply(arguments, get_real_value)
      value <- do.call(original, real_arguments, quote = TRUE)
      if (name %in% data_accessor_functions) return(build_constant(value))
      fit_ids <- unlist(lapply(proxies, attr, "fit_ids"))
      was_batched <- function(id) get_fit_record(id)$was_batched
      needs_formulas <- grepl("^(anova|predict|confint)", name) &&
        any(vapply(fit_ids, was_batched, NA))
      accessor_set <- if (needs_formulas) {
        build_batch_accessor_set(name, real_arguments, fit_ids[1])
      }
      symbolic_value <- build_symbolic_value(value, name, fit_ids, TRUE, accessor_set)
      if (!is.matrix(value)) return(symbolic_value)
      function(scenario) structure(symbolic_value(scenario), real_value = value)
    })
  }
}

# Returns a function that returns the next result from record_call_result().
build_recorded_function <- function(name) {
  kind <- if (name == "cv.glm") name else "fit"
  function(...) {
    sandbox <- session$sandbox
    count <- sandbox$reuse_counts[kind] <- sum(sandbox$reuse_counts[kind], 1, na.rm = TRUE)
    recorded <- session$statement$recorded_calls[[paste(kind, count)]]
    if (is.null(recorded)) stop_unsupported("the script did not make this call to ", name)
    set_random_seed(recorded$seed)
    evaluate_next_read(function() build_symbolic_value(recorded$value, "delta"))
  }
}

build_sandbox_printer <- function(name) {
  function(...) {
    if (name %in% c("cat", "message", "etable")) observe_values(...) else observe_values(..1)
    invisible(if (...length()) ..1)
  }
}

build_sandbox_formatter <- function(name, original) {
  function(...) {
    if (name %in% rounding_functions) observe_values(..1) else observe_values(...)
    original(...)
  }
}

build_forbidden_function <- function(name) {
  function(...) {
    statement <- session$statement
    reason <- sprintf("it goes through %s(), which only R has run", name)
    statement$unverified_reason <- c(statement$unverified_reason, reason)[1]
    stop_unsupported(name, " is not an arithmetic function")
  }
}

# What car::qqPlot() returns: the indices of the two most extreme points.
find_extreme_indices <- function(x, ...) {
  if (!is.numeric(x)) stop_unsupported("`x` is not a numeric vector")
  order(-abs(x - mean(x)), na.last = NA)[1:2]
}

# What the sandbox calls in place of `original`, which the script knows as `name`.
build_sandbox_function <- function(name, original) {
  force(original)
  if (name %in% c(accessor_functions, data_accessor_functions)) {
    return(build_sandbox_accessor(name, original))
  }
  if (is_recorded_function(name)) return(build_recorded_function(name))
  if (name %in% renaming_functions) return(build_checked_renamer(original))
  if (name == "sumary") {
    return(function(...) invisible(observe_values(session$sandbox_functions$summary(...))))
  }
  if (name == "qqPlot") return(find_extreme_indices)
  if (name %in% c("plot", "str", plot_annotation_functions)) return(return_invisible_null)
  if (name %in% printing_functions || identical(get_package_name(original), "kableExtra")) {
    return(build_sandbox_printer(name))
  }
  if (name %in% names(wrapper_factories)) original <- baseenv()[[name]]
  if (name %in% formatting_functions) return(build_sandbox_formatter(name, original))
  is_sampler <- name %in% sampling_functions && !is.null(session$statement$recorded_calls$fit)
  is_allowed <- is_sampler || is_arithmetic_function(name, original)
  if (!is_allowed) return(build_forbidden_function(name))
  if (name %in% replacement_functions) build_checked_replacer(name, original) else original
}

# Runs `code` with these `variables`. Returns the `scope` as the code left it, and the `observed`
# numbers that it printed, rounded or formatted.
run_in_sandbox <- function(code, variables, scenario) {
  function_scope <- new.env(parent = session$sandbox_functions)
  scope <- new.env(parent = function_scope)
  for (index in seq_along(variables)) {
    name <- names(variables)[index]
    value <- require_copyable(name, variables[[index]])
    if (is.function(value) && identical(environment(value), globalenv())) {
      environment(value) <- scope
    } else if (is.function(value)) {
      value <- do.call(build_sandbox_function, list(name, value))
    }
    assign(name, value, if (is.function(value)) function_scope else scope)
  }
  scope[["%>%"]] <- get0("%>%", globalenv())
  sandbox <- session$sandbox
  sandbox$scenario <- scenario
  sandbox$observed_values <- list()
  sandbox$read_count <- sandbox$replacement_count <- 0
  sandbox$function_scope <- function_scope
  sandbox$reuse_counts <- numeric()
  result <- withVisible(eval(code, scope))
  if (result$visible) observe_values(result$value)
  list(scope = scope, observed = unlist(sandbox$observed_values))
}

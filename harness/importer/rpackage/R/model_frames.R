# Captures the variables of a model frame, and describes them as plain columns.
#
# The hook reads only what model.frame() has already evaluated: evaluating `data` or `subset` again
# could draw other random rows. The returned frame lacks the rows that were dropped.

record_model_frame <- function(frame, result) {
  variables <- get_local_variable(frame, "variables")
  session$last_model_frame <- list(
    model = result, data = get_entry_value(frame, "data"), variables = variables,
    variable_names = get_local_variable(frame, "varnames"),
    extras = get_local_variable(frame, "extras"), subset = if (!is.null(variables)) frame$subset
  )
}

register_function_hook(
  "stats", "model.frame.default", record_model_frame, alist(data = data), is_guarded = FALSE
)

# In aov(fit), no frame is built: the new fit reuses the rows of the old one.
get_reused_model_frame <- function(fit) {
  variables <- as.list(fit$model)[seq_len(length(attr(fit$terms, "variables")) - 1)]
  list(
    data = fit$model, variables = unname(variables), variable_names = names(variables),
    extras = list(weights = fit$model[["(weights)"]], offset = fit$model[["(offset)"]])
  )
}

# `x` may be a matrix, as poly() returns.
describe_column <- function(x) {
  c(encode_column(x), list(width = NCOL(x), names = if (length(dim(x)) > 1) colnames(x)))
}

# `sources` has the code for each column, by name.
describe_columns <- function(sources, data, scope) {
  lapply(seq_along(sources), function(index) {
    c(list(name = names(sources)[index]), describe_column(eval(sources[[index]], data, scope)))
  })
}

# Returns an object whose `rewrite(code)` expresses code in plain columns: d$x becomes x, and a
# variable that holds a constant becomes its value. `get_sources()` returns the columns' code.
# Only names and extractions are evaluated, so no random number is drawn again.
new_column_resolver <- function(data, scope, row_count) {
  sources <- list()
  rewrite <- function(code) {
    symbol <- if (is_call_to(code, "::")) as.name(code[[3]]) else code
    name <- if (is.name(symbol)) as.character(symbol) else get_extracted_name(code)
    if (is.null(name)) return(map_arguments(code, rewrite))
    value <- if (calls_only(code, c("$", "[[", "["))) try_or_default(eval(code, data, scope))
    if (!is.atomic(value) || is.null(value) || NCOL(value) > 1) return(code)
    if (length(value) != row_count) {
      is_kept <- length(value) > 50 || is.object(value) || name %in% c("pi", "T", "F")
      return(if (is_kept) code else if (is.integer(value)) as.double(value) else as.vector(value))
    }
    if (!is.null(sources[[name]]) && !identical(eval(sources[[name]], data, scope), value)) {
      name <- make.names(deparse_code(code))
    }
    sources[[name]] <<- code
    as.name(name)
  }
  list(rewrite = rewrite, get_sources = function() sources)
}

# The formula with the placeholders {1}, {2} and so on for its variables.
build_formula_template <- function(terms) {
  variables <- as.list(attr(terms, "variables"))[-1]
  insert_placeholders <- function(code) {
    index <- Position(function(variable) identical(variable, code), variables)
    if (is.na(index)) map_arguments(code, insert_placeholders) else as.name(sprintf("{%d}", index))
  }
  gsub("`", "", deparse_code(insert_placeholders(as.call(as.list(formula(terms))))))
}

describe_contrasts <- function(fit, variable_name) {
  contrasts <- fit$contrasts[[variable_name]]
  if (is.null(contrasts)) return(NULL)
  levels <- fit$xlevels[[variable_name]]
  if (is.null(levels)) levels <- c("FALSE", "TRUE")
  function_name <- if (is.character(contrasts)) contrasts
  if (is.character(contrasts)) contrasts <- get(contrasts, globalenv(), mode = "function")(levels)
  c(list(name = function_name, levels = level_names(levels)), describe_column(as.matrix(contrasts)))
}

get_subset_indices <- function(model_frame, row_count) {
  if (is.null(model_frame$subset)) return(NULL)
  indices <- seq_len(row_count)
  if (is.character(model_frame$subset)) names(indices) <- row.names(model_frame$data)
  indices <- indices[model_frame$subset]
  unname(indices[!is.na(indices)])
}

# The code and columns of each of `subset`, `weights` and `offset` that contains a comparison.
describe_comparisons <- function(fit, data, row_count) {
  operators <- c("==", "!=", "%in%", "<", "<=", ">", ">=")
  has_comparison <- function(code) is.call(code) && any(all.names(code) %in% operators)
  arguments <- as.list(fit$call)[intersect(c("subset", "weights", "offset"), names(fit$call))]
  scope <- environment(fit$terms)
  lapply(Filter(has_comparison, arguments), function(code) {
    resolver <- new_column_resolver(data, scope, row_count)
    code <- deparse1(resolver$rewrite(code), backtick = TRUE)
    list(code = code, columns = describe_columns(resolver$get_sources(), data, scope))
  })
}

# Describes the formula and data of `fit`, in the form that capture_fit() expects: each variable's
# code, its raw columns, and its values in R. `model_fields` are added to the event.
describe_formula_fit <- function(fit, model_frame, model_fields) {
  if (!length(model_frame$variables)) stop_unsupported("its model frame was not built by R's stats")
  terms <- fit$terms
  row_count <- NROW(model_frame$variables[[1]])
  resolver <- new_column_resolver(model_frame$data, environment(terms), row_count)
  variables <- lapply(seq_along(model_frame$variables), function(index) {
    code <- attr(terms, "variables")[[index + 1]]
    list(
      written = deparse_code(code), code = deparse1(resolver$rewrite(code), backtick = TRUE),
      value = describe_column(model_frame$variables[[index]]),
      contrasts = describe_contrasts(fit, model_frame$variable_names[index])
    )
  })
  factors <- attr(terms, "factors")
  event <- list(
    skeleton = build_formula_template(terms), variables = variables,
    intercept = attr(terms, "intercept"), offsets = attr(terms, "offset"),
    terms = lapply(seq_along(attr(terms, "order")), function(term) which(factors[, term] > 0)),
    columns = describe_columns(resolver$get_sources(), model_frame$data, environment(terms)),
    weights = model_frame$extras$weights, offset = model_frame$extras$offset,
    subset = get_subset_indices(model_frame, row_count), omitted = unclass(fit$na.action),
    count = row_count, comparisons = describe_comparisons(fit, model_frame$data, row_count)
  )
  list(
    event = c(event, model_fields), data = model_frame$data, column_sources = resolver$get_sources()
  )
}

# Describes the `row_count` rows of `newdata` for predict(), with their response if they have one.
# `newdata` is NULL for the training rows. Returns NULL if the predictions are not for these rows.
describe_new_rows <- function(record, newdata, row_count) {
  if (is.null(newdata)) return(list())
  fit <- record$fit
  scope <- environment(fit$terms)
  variables <- as.list(attr(fit$terms, "predvars"))[-1]
  has_response <- all(all.vars(variables[[1]]) %in% names(newdata))
  sources <- record$column_sources[names(record$column_sources) %in% names(newdata)]
  values <- lapply(variables[-1], eval, newdata, scope)
  if (any(c(nrow(newdata), vapply(values, NROW, 0)) != row_count)) return(NULL)
  list(
    response = if (has_response) eval(variables[[1]], newdata, scope),
    event = list(
      count = row_count, values = lapply(values, describe_column),
      offset = eval(fit$call$offset, newdata, scope),
      columns = describe_columns(sources, newdata, scope)
    )
  )
}

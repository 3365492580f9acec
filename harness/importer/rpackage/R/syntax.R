# Helpers for R's syntax trees.

deparse_code <- function(code) paste(trimws(deparse(code, width.cutoff = 500)), collapse = " ")

is_call_to <- function(code, names) {
  is.call(code) && is.name(code[[1]]) && as.character(code[[1]]) %in% names
}

# Whether the element of `code` at `index` is an omitted argument, as the first is in d[, 1].
is_empty_argument <- function(code, index) identical(code[[index]], quote(expr = ))

map_arguments <- function(code, transform) {
  if (!is.call(code)) return(code)
  for (index in seq_along(code)[-1]) {
    if (is_empty_argument(code, index) || is.null(code[[index]])) next
    code[[index]] <- transform(code[[index]])
  }
  code
}

# The name of the function that `code` calls, without its package; "" if it has none.
get_function_name <- function(code) {
  if (!is.call(code)) return("")
  callee <- if (is_call_to(code[[1]], c("::", ":::"))) code[[1]][[3]] else code[[1]]
  if (is.name(callee)) as.character(callee) else ""
}

# Rewrites x %>% f(y) as f(x, y).
expand_pipe <- function(code) {
  if (!is_call_to(code, "%>%") || length(code) != 3) return(code)
  right <- code[[3]]
  if (!is.call(right) || is_call_to(right, "::")) right <- as.call(list(right))
  as.call(append(as.list(right), list(code[[2]]), 1))
}

# The column's name in d$x, d[["x"]] or d[, "x"]; otherwise NULL.
get_extracted_name <- function(code) {
  if (!is_call_to(code, c("$", "[[", "["))) return(NULL)
  last <- as.list(code)[length(code)]
  is_column <- !is_call_to(code, "[") || (length(code) == 4 && is_empty_argument(code, 3))
  if (is_column && (is.character(last[[1]]) || is_call_to(code, "$"))) as.character(last[[1]])
}

# Whether `code` calls no function but these operators and `::`.
calls_only <- function(code, operators) {
  if (!is.call(code) || is_call_to(code, "::")) return(TRUE)
  is_call_to(code, operators) && all(vapply(as.list(code)[-1], calls_only, NA, operators))
}

# A key identifies a variable or one of its columns: "d" for d, and "d$x" for d$x or d[["x"]].
get_variable_key <- function(code) {
  if (is.name(code) || is.character(code)) return(as.character(code)[1])
  column <- get_extracted_name(code)
  if (length(column) == 1 && is.name(code[[2]])) paste0(as.character(code[[2]]), "$", column)
}

get_variable_name <- function(keys) {
  # Compiling the pattern takes longer than the search.
  if (is.character(keys) && !any(grepl("$", keys, fixed = TRUE))) keys else sub("\\$.*", "", keys)
}
